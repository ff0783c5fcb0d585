"""The arguments of functions."""

from collections import namedtuple
from typing import Any, Callable, Dict, List, Optional, Tuple

from salt.exceptions import SaltInvocationError

ArgSpec = namedtuple("ArgSpec", "args varargs keywords defaults")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def clean_kwargs(**kwargs: Any) -> Dict[str, Any]:
    """Drops the keywords that Salt adds to a call, such as `__pub_jid`."""
    return {name: value for name, value in kwargs.items() if name[:2] != "__"}


def invalid_kwargs(invalid_kwargs: Any, raise_exc: bool = True) -> str:
    is_map = isinstance(invalid_kwargs, dict)
    listed = (f"{name}={invalid_kwargs[name]}" if is_map else name for name in invalid_kwargs)
    message = "The following keyword arguments are not valid: " + ", ".join(listed)
    if raise_exc:
        raise SaltInvocationError(message)
    return message


def get_function_argspec(func: Any, is_class_method: Optional[bool] = None) -> ArgSpec:
    """Describes a function's parameters. Those that are keyword-only count among `args`."""
    import inspect

    parameters = inspect.signature(inspect.unwrap(func)).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return ArgSpec(
        args=[p.name for p in named[1 if is_class_method else 0 :]],
        varargs=next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None),
        keywords=next((p.name for p in parameters if p.kind == p.VAR_KEYWORD), None),
        defaults=tuple(p.default for p in named if p.default is not p.empty) or None,
    )


def shlex_split(s: Any, **kwargs: Any) -> Any:
    import shlex

    return shlex.split(s, **kwargs) if isinstance(s, str) else s


def split_input(val: Any, mapper: Optional[Callable[[Any], Any]] = None) -> List[Any]:
    """Returns the items of a list, or of a text that has commas between them."""
    items = val if isinstance(val, list) else map(str.strip, str(val).split(","))
    return [mapper(item) if mapper else item for item in items]


def parse_function(s: str) -> Tuple[Any, Any, Any]:
    """Splits `name(a, key=b)` into a name, a list and a map of texts, or else three `None`s."""
    import shlex

    tokens = shlex.shlex(s, posix=True)
    tokens.escapedquotes = "'\""
    name = "".join(iter(lambda: next(tokens, "("), "("))
    args: List[str] = []
    kwargs: Dict[str, str] = {}
    keyword = value = unclosed = ""
    for token in tokens if name else ():
        if not unclosed and token == "=":
            keyword, value = value, ""
        elif not unclosed and token in (",", ")"):
            if keyword:
                kwargs[keyword] = value
            elif value:
                args.append(value)
            if token == ")":
                return name, args, kwargs
            keyword = value = ""
        elif token in _CLOSING.values():
            if token != unclosed[-1:]:
                break
            value, unclosed = value + token, unclosed[:-1]
        else:
            value, unclosed = value + token, unclosed + _CLOSING.get(token, "")
    return None, None, None
