"""Answers the requests to call an execution function, a file of grains or an `ext_pillar`."""

import os
from typing import Any, Dict, List

from . import api
from .channel import Message
from .loader import Function
from .session import Refusal, Session

# The flag in a code object for a parameter such as `**kwargs`.
TAKES_OTHER_KEYWORDS = 0x08


def _code(function: Function) -> Any:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return getattr(function, "__code__", None)


def parameter_names(function: Function) -> List[str]:
    code = _code(function)
    return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) if code else []


def takes_other_keywords(function: Function) -> bool:
    code = _code(function)
    return code is None or bool(code.co_flags & TAKES_OTHER_KEYWORDS)


def _check_arguments(
    name: str, function: Function, args: List[Any], kwargs: Dict[str, Any]
) -> None:
    code = _code(function)
    named = parameter_names(function)
    # Importing `inspect` takes longer than most calls, so it is left out where all is surely well.
    if code is not None and not kwargs and len(args) == len(named) == code.co_argcount:
        return
    import inspect

    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise Refusal(f"{name}{signature} cannot take these arguments: {error}.") from None


def call_checked(name: str, function: Function, args: List[Any], kwargs: Dict[str, Any]) -> Any:
    """Tells wrong arguments from a `TypeError` inside the function."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        _check_arguments(name, function, args, kwargs)
        raise


def _job_keywords(session: Session, request: Message) -> Dict[str, Any]:
    keywords = [dict(request["kwargs"], __kwarg__=True)] if request["kwargs"] else []
    return {
        "__pub_arg": request["args"] + keywords,
        "__pub_fun": request["name"],
        "__pub_jid": request["jid"],
        "__pub_pid": os.getpid(),
        "__pub_tgt": session.opts["id"],
    }


def call(session: Session, request: Message) -> Message:
    name, kwargs = request["name"], request["kwargs"]
    function = session.require("_modules", name, request["place"])
    is_job = request["jid"] is not None
    if is_job:
        _check_arguments(name, function, request["args"], kwargs)
        if takes_other_keywords(function):
            kwargs = dict(kwargs, **_job_keywords(session, request))
        api.ask("begun")
    session.context["retcode"] = 0
    value = call_checked(name, function, request["args"], kwargs)
    retcode = session.context.get("retcode") or 0
    if is_job and not retcode and isinstance(value, dict):
        retcode = not (value.get("result", True) and value.get("success", True))
    return {"value": value, "retcode": retcode + 0 if retcode in range(-255, 256) else 1}


def grains(session: Session, request: Message) -> Message:
    """Calls each function of one file. A function that fails costs only its own grains."""
    loader = session.tree["_grains"]
    file = next(file for file in loader.files if file.path == request["name"])
    found: Dict[str, Any] = {}
    errors: List[str] = []
    for name, function in loader.load(file).items():
        offered = {"grains": {**session.grains, **found}, "proxy": None}
        try:
            result = function(
                **{it: offered[it] for it in parameter_names(function) if it in offered}
            )
        except BaseException as error:  # noqa: BLE001
            errors.append(f"{name} has raised {session.wording.with_traceback(error)}")
        else:
            found.update(result if isinstance(result, dict) else {})
    if file.path in loader.broken:
        errors.append(loader.failures[file.path])
    return {"value": {"grains": found, "errors": errors}}


def ext_pillar(session: Session, request: Message) -> Message:
    """As in Salt, a source's config is its keywords, its arguments or its one argument."""
    name, config = request["name"], request["config"]
    function = session.require("_pillar", f"{name}.ext_pillar", request["place"])
    args = [] if isinstance(config, dict) else config if isinstance(config, list) else [config]
    kwargs = dict(config) if isinstance(config, dict) else {}
    if "extra_minion_data" in parameter_names(function):
        kwargs["extra_minion_data"] = {}
    session.pillar.clear()
    session.pillar.update(request["pillar"])
    args = [session.opts["id"], request["pillar"], *args]
    return {"value": call_checked(name, function, args, kwargs)}
