"""Calls into Brine. Brine's own `salt` package uses `call` too."""

from typing import Any, Callable, Dict, Optional, Sequence, Type

from .channel import Message

# Set by the server.
send: Optional[Callable[[Message], Message]] = None
# The modules' `__opts__`, which the session sets.
opts: Dict[str, Any] = {}


class Rejected(Exception):
    """Brine would not begin: it has no such function, or the arguments are wrong."""


def failure_type() -> Type[Exception]:
    """The exception that modules expect from a function which has failed."""
    from salt.exceptions import CommandExecutionError

    return CommandExecutionError


def failure(reason: str) -> Exception:
    return failure_type()(reason)


def ask(op: str, **fields: Any) -> Message:
    assert send is not None
    reply = send(dict(fields, op=op))
    if "error" not in reply:
        return reply
    raise Rejected(reply["error"]) if reply.get("is_rejected") else failure(reply["error"])


def call_function(name: str, args: Sequence[Any], kwargs: Dict[str, Any]) -> Message:
    return ask("function", name=name, args=args, kwargs=kwargs, test=bool(opts.get("test")))


def call(function: str, *args: Any, **kwargs: Any) -> Any:
    """Calls one of Brine's built-in functions."""
    try:
        return call_function(function, args, kwargs)["value"]
    except Rejected as error:
        raise failure(str(error)) from None
