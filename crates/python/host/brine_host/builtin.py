"""Brine's own functions and states, as modules call them through `__salt__` and `__states__`."""

from typing import Any, Callable, Dict, Optional, Tuple

from . import api
from .channel import Message
from .loader import Function
from .values import NotData

# Keywords of Salt's `cmd` functions that Brine lacks, each with the values that ask for no more
# than Brine does anyway, or that `_run_command` deals with.
NEEDLESS = {
    "clean_env": (False,),
    "cwd": ("",),
    "encoded_cmd": (False,),
    "output_encoding": ("utf-8", "utf8"),
    "raise_err": (True, False),
    "redirect_stderr": (True, False),
    "reset_system_locale": (True, False),
    "rstrip": (True,),
    "runas": ("",),
    "use_vt": (False,),
    "with_communicate": (True,),
}
LOOK_UPS = ("config.get", "config.option", "grains.get", "pillar.fetch", "pillar.get")
MERGE_IN_PLACE = ("defaults.merge", "defaults.update", "slsutil.update")
# Brine gets this for the default of a look-up, which may be any object.
NOT_FOUND = "\0not found"

Arguments = Tuple[Any, ...]


def _run_command(name: str, args: Arguments, kwargs: Dict[str, Any]) -> Message:
    given = {key: value for key, value in kwargs.items() if value is not None}
    given = {key: value for key, value in given.items() if value not in NEEDLESS.get(key, ())}
    if name != "cmd.script":
        given.pop("saltenv", None)
    if isinstance(given.get("env"), dict):
        given["env"] = {key: str(value) for key, value in given["env"].items()}
    if args and isinstance(args[0], list) and len(args[0]) == 1 and given.get("python_shell"):
        args = (args[0][0], *args[1:])
    if name == "cmd.run_all" and kwargs.get("redirect_stderr"):
        reply = api.call_function("cmd.run", args, given)
        merged = {"pid": 0, "retcode": reply["retcode"], "stdout": reply["value"], "stderr": ""}
        reply["value"] = merged
    else:
        reply = api.call_function(name, args, given)
    if kwargs.get("raise_err") and reply.get("retcode"):
        raise api.failure(str(reply["value"]))
    return reply


def _look_up(name: str, args: Arguments, kwargs: Dict[str, Any]) -> Message:
    """Modules tell a missing key by a default such as `object()`, and `is`."""
    kwargs.pop("unmask", None)  # A module always gets the real values.
    default = args[1] if len(args) > 1 else kwargs.get("default")
    if default is None or isinstance(default, (str, int, float, list, dict)):
        return api.call_function(name, args, kwargs)
    kwargs.pop("default", None)
    reply = api.call_function(name, (*args[:1], NOT_FOUND, *args[2:]), kwargs)
    if reply["value"] == NOT_FOUND and default is KeyError and name.startswith("pillar."):
        raise KeyError(f"Pillar key not found: {args[0]}")
    return {"value": default} if reply["value"] == NOT_FOUND else reply


def _call(name: str, args: Arguments, kwargs: Dict[str, Any]) -> Message:
    # Modules pass their own `**kwargs` on, with Salt's `__pub_*` among them.
    kwargs = {key: value for key, value in kwargs.items() if not key.startswith("__")}
    if name.startswith("cmd."):
        return _run_command(name, args, kwargs)
    if name in LOOK_UPS and args:
        return _look_up(name, args, kwargs)
    if name == "file.read" and args:
        open(args[0], "rb").close()  # Salt's raises the `OSError`.
    reply = api.call_function(name, args, kwargs)
    if (
        name in MERGE_IN_PLACE
        and args
        and isinstance(args[0], dict)
        and kwargs.get("in_place", True)
    ):
        args[0].update(reply["value"])
        return {"value": args[0]}
    return reply


def function(
    name: str,
    context: Dict[str, Any],
    grains: Dict[str, Any],
    in_library: Callable[[str], Optional[Function]],
) -> Function:
    """If Brine rejects the arguments, nothing has happened yet, so Salt's library may try."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            reply = _call(name, args, kwargs)
        except (api.Rejected, NotData) as error:
            of_salt = in_library(name)
            if of_salt is None:
                raise api.failure(f"{name}: {error}") from None
            return of_salt(*args, **kwargs)
        # As in Salt, the last command's exit code becomes that of the module's function.
        if name.startswith("cmd.") and "retcode" in reply:
            context["retcode"] = 0 if kwargs.get("ignore_retcode") else reply["retcode"]
        if "grains" in reply:
            grains.clear()
            grains.update(reply["grains"])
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
