"""Decorators for a module's functions."""

import functools
import sys
from typing import Any, Callable, ClassVar, Dict, List, MutableMapping, Tuple

from salt.utils.versions import compare


class Depends:
    """Hides a function, or replaces it with `fallback_function`, unless each dependency is met.

    A dependency is a boolean, or the name of a global of the module, which `version` may give a
    minimum for. With `retcode` or `nonzero_retcode`, it is a command.
    """

    # For each kind and name of a module: the decorator, its function's name, and their globals.
    _uses: ClassVar[Dict[Tuple[str, ...], List[Tuple["Depends", str, Dict[str, Any]]]]] = {}

    def __init__(self, *dependencies: Any, **kwargs: Any) -> None:
        self.dependencies = dependencies
        self.params = kwargs

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        # The function may be another decorator's wrapper, whose globals are not the module's.
        scope = sys._getframe(1).f_globals
        module = tuple(scope["__name__"].split(".")[-2:])
        self._uses.setdefault(module, []).append((self, function.__name__, scope))
        return function

    @classmethod
    def enforce_dependencies(
        cls, functions: MutableMapping[str, Any], kind: str, tgt_mod: str
    ) -> None:
        """The loader calls this after it has put the module `tgt_mod` into `functions`."""
        for use, name, scope in cls._uses.get((kind, tgt_mod), []):
            key = tgt_mod + "." + scope.get("__func_alias__", {}).get(name, name)
            if key in functions and not all(use._is_met(each, scope) for each in use.dependencies):
                if use.params.get("fallback_function") is None:
                    del functions[key]
                else:
                    functions[key] = use.params["fallback_function"]

    def _is_met(self, dependency: Any, scope: Dict[str, Any]) -> bool:
        if "retcode" in self.params:
            return bool(_exit_status(dependency) == self.params["retcode"])
        if "nonzero_retcode" in self.params:
            return bool(_exit_status(dependency)) == bool(self.params["nonzero_retcode"])
        found = scope.get(dependency)
        if found and "version" in self.params:
            return compare(getattr(found, "__version__", None), ">=", self.params["version"])
        return dependency is True or bool(found)


depends = Depends


def _exit_status(command: str) -> int:
    import shlex
    from subprocess import DEVNULL, call

    try:
        return call(shlex.split(command), stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
    except OSError:
        return -1


def memoize(func: Callable[..., Any]) -> Callable[..., Any]:
    """Caches results by the text of the arguments, so that lists and maps may be arguments."""
    results: Dict[Any, Any] = {}

    @functools.wraps(func)
    def cached(*args: Any, **kwargs: Any) -> Any:
        key = (*map(str, args), *sorted((name, str(value)) for name, value in kwargs.items()))
        if key not in results:
            results[key] = func(*args, **kwargs)
        return results[key]

    return cached
