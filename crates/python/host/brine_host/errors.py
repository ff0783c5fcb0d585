"""Words an exception for the operator."""

import os
from typing import Iterable, List

HOST_FOLDER = os.path.dirname(__file__)
SHOWN_FRAMES = 6
# The packages that come with Salt's library, and that modules therefore take for granted.
OF_SALT = (
    "cryptography", "dateutil", "distro", "jinja2", "jmespath", "looseversion", "markupsafe",
    "msgpack", "packaging", "psutil", "requests", "salt", "tornado", "urllib3", "yaml", "zmq",
)  # fmt: skip


class NoSuchFunction(KeyError):
    """Neither the tree, nor Brine, nor Salt's library has a name."""


class Wording:
    def __init__(self, tree_folders: Iterable[str], has_library: bool, is_on_master: bool) -> None:
        self._tree_folders = [folder + "/" for folder in tree_folders]
        self._has_library = has_library
        # An error in the pillar goes to a minion, and a message or a line of source may hold another
        # minion's secret.
        self._is_on_master = is_on_master

    def summary(self, error: BaseException) -> str:
        """The exception's type and message, and how to get an import that is missing."""
        if isinstance(error, SyntaxError):
            return f"SyntaxError: {error.msg}, at {self._shown(error.filename)}:{error.lineno}"
        is_shown = not self._is_on_master or isinstance(error, (ImportError, NoSuchFunction))
        # The message may quote the error of a nested call, whose cause is at its end.
        message = str(error).partition("\nTraceback")[0] if is_shown else ""
        message = message if len(message) <= 900 else f"{message[:300]} … {message[-600:]}"
        text = f"{type(error).__name__}: {message}".rstrip(": ")
        if not self._has_library and _is_missing_import(error):
            text += ". Installing Salt's library supplies it"
        if not self._has_library and isinstance(error, NoSuchFunction):
            text += ". If it is one of Salt's, installing Salt's library supplies it"
        return text

    def with_traceback(self, error: BaseException) -> str:
        import traceback

        frames = traceback.extract_tb(error.__traceback__)
        frames[:] = [it for it in frames if not it.filename.startswith((HOST_FOLDER, "<frozen"))]
        lines: List[str] = []
        if len(frames) > SHOWN_FRAMES:
            lines.append(f"  ({len(frames) - SHOWN_FRAMES} earlier calls)")
        for frame in frames[-SHOWN_FRAMES:]:
            lines.append(f"  {self._shown(frame.filename)}:{frame.lineno}, in {frame.name}")
            if frame.line and not self._is_on_master:
                lines.append(f"    {frame.line[:160]}")
        head = ["Traceback (most recent call last):"] if lines else []
        return "\n".join([self.summary(error), *head, *lines])

    def _shown(self, path: object) -> str:
        """A file of the tree goes by its path in the tree, which is the same on every minion."""
        text = str(path)
        return next((text[len(it) :] for it in self._tree_folders if text.startswith(it)), text)


def _is_missing_import(error: BaseException) -> bool:
    if isinstance(error, ImportError):
        return (error.name or "").split(".")[0] in OF_SALT
    # Before Python 3.10, only the text says whose attribute is missing.
    return isinstance(error, AttributeError) and str(error).startswith("module 'salt")
