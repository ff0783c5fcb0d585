"""What this package has that Salt's does not: calls to Brine, and the error for a gap."""

from typing import Any


def call(function: str, *args: Any, **kwargs: Any) -> Any:
    """Calls a built-in function of Brine, and raises `CommandExecutionError` if that fails."""
    from brine_host import api

    return api.call(function, *args, **kwargs)


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"Brine's own `salt` package does not implement {what}: install Salt's library to use it"
    )
