"""The types of the globals that Salt gives its modules, such as `__salt__` and `__opts__`."""

from typing import Any, Callable, Dict, Iterable, Iterator, List, MutableMapping, Optional, Sequence

from . import api
from .errors import NoSuchFunction
from .loader import Function


class Data(Dict[Any, Any]):
    """`__opts__`, `__grains__`, `__pillar__` or `__context__`."""

    def value(self) -> "Data":
        """Salt's globals are proxies, and this gives what one stands for."""
        return self


class Functions(MutableMapping[str, Function]):
    """`__salt__`, `__states__` or `__utils__`: functions by name, found when first asked for."""

    def __init__(
        self, find: Callable[[str], Optional[Function]], names: Callable[[], Iterable[str]]
    ) -> None:
        self._find = find
        self._names = names
        self._assigned: Dict[str, Function] = {}

    def __getitem__(self, name: str) -> Function:
        is_name = isinstance(name, str) and "." in name
        function = self._assigned.get(name) or (self._find(name) if is_name else None)
        if function is None:
            raise NoSuchFunction(name)
        return function

    def __contains__(self, name: object) -> bool:
        try:
            return super().__contains__(name)
        except api.failure_type():
            return False  # Its module is broken.

    def __setitem__(self, name: str, function: Function) -> None:
        self._assigned[name] = function

    def __delitem__(self, name: str) -> None:
        del self._assigned[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self._names(), *self._assigned}))

    def __len__(self) -> int:
        return len(list(iter(self)))

    # These three would otherwise load every module.
    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return self is other

    def __deepcopy__(self, memo: object) -> "Functions":
        return self

    def __getattr__(self, module: str) -> "_Module":
        if module.startswith("_"):
            raise AttributeError(module)
        return _Module(self, module)

    def value(self) -> "Functions":
        return self

    def missing_fun_string(self, name: str) -> str:
        return f"'{name}' is not available."


class _Module:
    """`__salt__.cmd`, for `__salt__.cmd.run(...)`."""

    def __init__(self, functions: Functions, name: str) -> None:
        self._functions = functions
        self._name = name

    def __getattr__(self, function: str) -> Function:
        try:
            return self._functions[f"{self._name}.{function}"]
        except KeyError as error:
            raise AttributeError(f"there is no function {error}") from None


class Running(MutableMapping[str, Any]):
    """`__running__`: the results so far. Sending them with each state would take quadratic time,
    so they are fetched at first use."""

    def __init__(self) -> None:
        self._results: Optional[Dict[str, Any]] = None

    def _fetched(self) -> Dict[str, Any]:
        if self._results is None:
            self._results = api.ask("results")["value"]
        assert self._results is not None
        return self._results

    def __getitem__(self, key: str) -> Any:
        return self._fetched()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._fetched()[key] = value

    def __delitem__(self, key: str) -> None:
        del self._fetched()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fetched())

    def __len__(self) -> int:
        return len(self._fetched())


class LowState(Sequence[Any]):
    """`__lowstate__`: all states of the run, fetched at first use."""

    def __init__(self) -> None:
        self._chunks: Optional[List[Any]] = None

    def _fetched(self) -> List[Any]:
        if self._chunks is None:
            self._chunks = api.ask("low_state")["value"]
        assert self._chunks is not None
        return self._chunks

    def __getitem__(self, index: Any) -> Any:
        return self._fetched()[index]

    def __len__(self) -> int:
        return len(self._fetched())
