"""Replaces a file in one step, so that no reader sees it half written."""

import os
from typing import Any

from salt.utils import files


class _Replacement:
    """An open temporary file, which takes the place of the target when it is closed."""

    def __init__(self, target: str, mode: str) -> None:
        self._target = target
        self._draft = files.mkstemp(prefix=".___atomic_write", dir=os.path.dirname(target))
        self._file = files.fopen(self._draft, mode)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            files.safe_rm(self._draft)
            self._file.close()

    def close(self) -> None:
        if self._file.closed:
            return
        try:
            with self._file:
                self._file.flush()
                if os.path.isfile(self._target):
                    old = os.stat(self._target)
                    os.chown(self._draft, old.st_uid, old.st_gid)
                    os.chmod(self._draft, old.st_mode)
                else:
                    os.chmod(self._draft, 0o666 & ~files.get_umask())
                os.fsync(self._file.fileno())
            os.replace(self._draft, self._target)
        except BaseException:
            files.safe_rm(self._draft)
            raise


def atomic_open(filename: str, mode: str = "w") -> _Replacement:
    if "r" in mode or "a" in mode:
        raise TypeError(f"atomic_open replaces the whole file, so its mode cannot be {mode!r}")
    return _Replacement(filename, mode)
