"""Decorators that look for a program at each call, since a state may install it during the run."""

import functools
from typing import Any, Callable, Sequence

import salt.utils.path
from salt.exceptions import CommandNotFoundError

_Function = Callable[..., Any]


def which(exe: str) -> Callable[[_Function], _Function]:
    return which_bin([exe])


def which_bin(exes: Sequence[str]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if not salt.utils.path.which_bin(exes):
                raise CommandNotFoundError(f"there is no program {' or '.join(exes)} in $PATH")
            return function(*args, **kwargs)

        return checked

    return decorate
