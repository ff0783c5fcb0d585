"""Paths, and the search for programs."""

import os
from typing import Any, Iterable, Optional

# A service's $PATH is often short, so these folders are searched after it.
_SYSTEM_FOLDERS = ["/sbin", "/bin", "/usr/sbin", "/usr/bin", "/usr/local/sbin", "/usr/local/bin"]

islink = os.path.islink
readlink = os.readlink


def which(exe: Optional[str] = None) -> Optional[str]:
    """Returns a program's path. As in Salt, `exe` is first tried as a path itself."""
    if not exe:
        return None
    folders = os.environ.get("PATH", "").split(":") + _SYSTEM_FOLDERS
    paths = [exe] + [join(os.path.expandvars(folder), exe) for folder in folders]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def which_bin(exes: Any) -> Optional[str]:
    """Returns the path of the first of the programs that is installed."""
    names = [exes] if isinstance(exes, str) else exes if isinstance(exes, Iterable) else []
    return next(filter(None, map(which, names)), None)


def join(*parts: Any, use_posixpath: bool = False) -> str:
    """Unlike in `os.path.join`, a part that starts with `/` does not discard those before it.

    `use_posixpath` matters only on Windows.
    """
    if not parts:
        return ""
    first, *rest = (os.path.normpath(os.fsdecode(part)) for part in parts)
    return os.path.normpath(os.path.join(first, *(part.lstrip("/") for part in rest)))


def os_walk(top: Any, *args: Any, **kwargs: Any) -> Iterable[Any]:
    """Like `os.walk`, except that changing a list of folders does not prune the walk."""
    for folder, folders, files in os.walk(os.fsdecode(top), *args, **kwargs):
        yield folder, list(folders), files
