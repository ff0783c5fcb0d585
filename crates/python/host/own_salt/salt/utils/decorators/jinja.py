"""Decorators that offer a function to templates. The first function to take a name keeps it."""

from typing import Any, Callable, ClassVar, Dict, Optional

_Registry = Dict[str, Callable[..., Any]]


class _Registration:
    _registry: ClassVar[_Registry]

    def __init__(self, name: Optional[str] = None) -> None:
        self.name = name

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self._registry.setdefault(self.name or function.__name__, function)
        return function


class JinjaFilter(_Registration):
    salt_jinja_filters: ClassVar[_Registry] = {}
    _registry = salt_jinja_filters


class JinjaTest(_Registration):
    salt_jinja_tests: ClassVar[_Registry] = {}
    _registry = salt_jinja_tests


class JinjaGlobal(_Registration):
    salt_jinja_globals: ClassVar[_Registry] = {}
    _registry = salt_jinja_globals


jinja_filter = JinjaFilter
jinja_test = JinjaTest
jinja_global = JinjaGlobal
