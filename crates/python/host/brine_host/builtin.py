"""Brine's own functions and states, as modules call them through `__salt__` and `__states__`."""

from typing import Any, Callable, Dict, Optional

from . import api
from .loader import Function
from .values import NotData

# Keywords of Salt's `cmd` functions that Brine lacks, each with the values that ask for no more
# than Brine does anyway.
NEEDLESS = {
    "clean_env": (False,),
    "encoded_cmd": (False,),
    "output_encoding": ("utf-8", "utf8"),
    "raise_err": (False,),
    "redirect_stderr": (False,),
    "reset_system_locale": (True, False),
    "rstrip": (True,),
    "use_vt": (False,),
    "with_communicate": (True,),
}
CHANGE_GRAINS = ("grains.set", "grains.del", "grains.append", "grains.remove", "saltutil.sync_")


def _for_brine(name: str, kwargs: Dict[str, Any]) -> Dict[str, Any]:
    """Modules pass their own `**kwargs` on, with Salt's `__pub_*` among them."""
    kept = {key: value for key, value in kwargs.items() if not key.startswith("__")}
    if not name.startswith("cmd."):
        return kept
    if name != "cmd.script":
        kept.pop("saltenv", None)
    given = ((key, value) for key, value in kept.items() if value is not None)
    return {key: value for key, value in given if value not in NEEDLESS.get(key, ())}


def function(
    name: str,
    context: Dict[str, Any],
    grains: Dict[str, Any],
    in_library: Callable[[str], Optional[Function]],
) -> Function:
    """If Brine rejects the arguments, nothing has happened yet, so Salt's library may try."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            reply = api.call_function(name, args, _for_brine(name, kwargs))
        except (api.Rejected, NotData) as error:
            of_salt = in_library(name)
            if of_salt is None:
                raise api.failure(f"{name}: {error}") from None
            return of_salt(*args, **kwargs)
        # As in Salt, the last command's exit code becomes that of the module's function.
        if name.startswith("cmd.") and "retcode" in reply:
            context["retcode"] = 0 if kwargs.get("ignore_retcode") else reply["retcode"]
        if name.startswith(CHANGE_GRAINS) or name == "saltutil.refresh_grains":
            fresh = api.call("grains.items")
            grains.clear()
            grains.update(fresh)
        return reply["value"]

    call.__name__ = name.partition(".")[2]
    return call


def state(
    name: str, opts: Dict[str, Any], in_library: Callable[[str], Optional[Function]]
) -> Function:
    def apply(*args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) > 1:
                raise api.Rejected("give all arguments but `name` as keywords")
            given = dict(kwargs, name=args[0]) if args else kwargs
            return api.ask("state", name=name, kwargs=given, test=bool(opts["test"]))["value"]
        except (api.Rejected, NotData) as error:
            of_salt = in_library(name)
            if of_salt is None:
                raise api.failure(f"{name}: {error}") from None
            return of_salt(*args, **kwargs)

    apply.__name__ = name.partition(".")[2]
    return apply
