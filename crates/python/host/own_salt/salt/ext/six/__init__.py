"""The Python 3 half of `six`. Salt dropped its copy in 3006, but older trees still import it."""

import io
from typing import Any, Callable, Iterator, Mapping, Optional, Tuple

PY2 = False
PY3 = True
string_types = (str,)
integer_types = (int,)
text_type = str
binary_type = bytes
StringIO = io.StringIO
BytesIO = io.BytesIO


def iteritems(d: Mapping[Any, Any]) -> Iterator[Tuple[Any, Any]]:
    return iter(d.items())


def iterkeys(d: Mapping[Any, Any]) -> Iterator[Any]:
    return iter(d.keys())


def itervalues(d: Mapping[Any, Any]) -> Iterator[Any]:
    return iter(d.values())


def raise_from(value: BaseException, from_value: Optional[BaseException]) -> None:
    raise value from from_value


def add_metaclass(metaclass: type) -> Callable[[type], Any]:
    def rebuild(cls: type) -> Any:
        # Python makes the descriptors of slots, `__dict__` and `__weakref__` anew for each class.
        slots = vars(cls).get("__slots__", ())
        remade = {"__dict__", "__weakref__", *([slots] if isinstance(slots, str) else slots)}
        body = {name: value for name, value in vars(cls).items() if name not in remade}
        return metaclass(cls.__name__, cls.__bases__, dict(body, __qualname__=cls.__qualname__))

    return rebuild
