"""Sends the warnings and errors that modules log to stderr, which is the run's stderr."""

import logging
from typing import Any

TRACE, GARBAGE, PROFILE = 5, 1, 15


class _Logger(logging.Logger):
    """Has the levels and the keywords that Salt adds."""

    def trace(self, message: object, *args: Any, **kwargs: Any) -> None:
        self.log(TRACE, message, *args, **kwargs)

    def garbage(self, message: object, *args: Any, **kwargs: Any) -> None:
        self.log(GARBAGE, message, *args, **kwargs)

    def profile(self, message: object, *args: Any, **kwargs: Any) -> None:
        self.log(PROFILE, message, *args, **kwargs)

    def _log(self, *args: Any, **kwargs: Any) -> None:
        for name in ("exc_info_on_loglevel", "once"):
            kwargs.pop(name, None)
        super()._log(*args, **kwargs)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.lower()}: {record.message}"


def set_up() -> None:
    logging.setLoggerClass(_Logger)
    take_over()


def take_over() -> None:
    """Call it again after importing Salt, which adds handlers of its own."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.setLevel(logging.WARNING)
    logging.root.handlers[:] = [handler]
    logging.root.setLevel(logging.WARNING)
