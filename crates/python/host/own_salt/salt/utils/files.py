"""Opening, making and removing files."""

import os
from contextlib import contextmanager, suppress
from typing import IO, Any, Iterator, Optional

TEMPFILE_PREFIX = "__salt.tmp."


def fopen(file: Any, mode: str = "r", *args: Any, binary: bool = False, **kwargs: Any) -> IO[Any]:
    """Like `open`, except that text is UTF-8 in any locale and keeps its line endings."""
    if file in (0, 1, 2):
        raise TypeError(f"fopen does not take the standard stream {file}")
    if binary and "b" not in mode:
        mode = mode.replace("t", "") + "b"
    if "b" not in mode:
        kwargs.setdefault("encoding", "utf-8")
        kwargs["newline"] = kwargs.get("newline") or ""
    return open(file, mode, *args, **kwargs)


@contextmanager
def flopen(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Iterator[IO[Any]]:
    """Like `fopen`, with a lock: exclusive for the modes `w` and `a`, and otherwise shared."""
    import fcntl

    with fopen(file, mode, *args, **kwargs) as opened:
        fcntl.flock(opened, fcntl.LOCK_EX if "w" in mode or "a" in mode else fcntl.LOCK_SH)
        yield opened


@contextmanager
def fpopen(
    *args: Any, uid: int = -1, gid: int = -1, mode: Optional[int] = None, **kwargs: Any
) -> Iterator[IO[Any]]:
    """Like `fopen`, and sets the owner and the permissions `mode` before anything is written."""
    with fopen(*args, **kwargs) as opened:
        status = os.fstat(opened.fileno())
        if uid not in (-1, status.st_uid) or gid not in (-1, status.st_gid):
            os.fchown(opened.fileno(), uid, gid)
        if mode is not None and mode != status.st_mode & 0o7777:
            os.fchmod(opened.fileno(), mode)
        yield opened


def mkstemp(*args: Any, prefix: str = TEMPFILE_PREFIX, close_fd: bool = True, **kwargs: Any) -> Any:
    """Returns the path of a new file, or with `close_fd=False` its descriptor and path."""
    import tempfile

    options: Any = dict(kwargs, prefix=prefix)
    descriptor, path = tempfile.mkstemp(*args, **options)
    if not close_fd:
        return descriptor, path
    os.close(descriptor)
    return path


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(path)


def safe_rm(tgt: str) -> None:
    with suppress(OSError):
        os.remove(tgt)


def rm_rf(path: str) -> None:
    """Unlike the command, this fails if `path` does not exist."""
    import shutil

    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.remove(path)


def get_umask() -> int:
    # The mask can only be read by setting it. A strict one is safe for other threads meanwhile.
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


@contextmanager
def set_umask(mask: Optional[int]) -> Iterator[None]:
    previous = get_umask() if mask is None else os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous)


def normalize_mode(mode: Any) -> Optional[str]:
    """Returns permissions as four digits, such as `0644` for the number 644 or the text `0o644`."""
    if mode is None:
        return None
    return str(mode).strip("\"'").replace("0o", "", 1).lstrip("0").rjust(4, "0")
