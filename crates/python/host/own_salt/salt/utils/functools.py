"""Copies of functions."""

from types import FunctionType
from typing import Any, Dict, Optional


def alias_function(fun: FunctionType, name: str, doc: Optional[str] = None) -> FunctionType:
    alias = _copy(fun, fun.__globals__, name)
    note = f"\nThis function is an alias of ``{fun.__name__}``.\n"
    alias.__doc__ = doc or note + (fun.__doc__ or "")
    return alias


def namespaced_function(function: FunctionType, global_dict: Dict[str, Any]) -> FunctionType:
    """Moves a copy of a function into another module, whose `__salt__` it then uses."""
    global_dict.update({**function.__globals__, **global_dict})
    return _copy(function, global_dict, function.__name__)


def _copy(original: FunctionType, scope: Dict[str, Any], name: str) -> FunctionType:
    copy = FunctionType(original.__code__, scope, name, original.__defaults__, original.__closure__)
    copy.__kwdefaults__ = original.__kwdefaults__
    vars(copy).update(vars(original))
    return copy
