"""Answers the request to apply a state. It is called once, with the real `test`, as in Salt."""

import contextlib
import os
from typing import Any, Dict, Set

from . import channel
from .channel import Message
from .dunders import LowState, Running
from .functions import call_checked, parameter_names, takes_other_keywords
from .loader import Function
from .session import Refusal, Session

REQUISITES = ("listen", "onchanges", "onfail", "prereq", "require", "use", "watch")
# A state gets one of these arguments only if it has a parameter of that name.
OF_THE_ENGINE = {
    "__env__", "__id__", "__prereq__", "__prerequiring__", "__sls__", "__sls_included_from__",
    "__umask__", "aggregate", "check_cmd", "cmd_opts_exclude", "creates", "failhard", "fire_event",
    "force_reload_modules", "fun", "name_order", "no_log", "onfail_all", "onlyif", "order",
    "parallel", "prerequired", "reload_grains", "reload_modules", "reload_pillar", "retry", "runas",
    "runas_password", "saltenv", "state", "umask", "unless",
    *(requisite + ending for requisite in REQUISITES for ending in ("", "_any", "_in")),
}  # fmt: skip

# The modules whose `mod_init` has returned true, and so is not called again.
_initialized: Set[str] = set()
_low_state = LowState()
_INSTANCE = os.urandom(8).hex()


def _arguments(function: Function, low: Dict[str, Any]) -> Dict[str, Any]:
    named = parameter_names(function)
    return {key: value for key, value in low.items() if key in named or key not in OF_THE_ENGINE}


def _initialize(session: Session, low: Dict[str, Any], place: str) -> None:
    module = low["state"]
    if module not in _initialized:
        mod_init = session.find("_states", f"{module}.mod_init", place)
        if mod_init is None or mod_init(low):
            _initialized.add(module)


def _text(comment: Any) -> str:
    return "\n".join(map(str, comment)) if isinstance(comment, list) else str(comment)


def _add_part(result: Dict[str, Any], part: Dict[str, Any]) -> None:
    """A state may report states that it has applied itself. They become part of its own result."""
    if part["result"] is False or (part["result"] is None and result["result"]):
        result["result"] = part["result"]
    if part["changes"]:
        result["changes"][part["low"]["name"]] = part["changes"]
    if part["changes"] or not part["result"]:
        result["comment"] = f"{_text(result['comment'])}\n{_text(part.get('comment', ''))}".strip()


def _checked(result: Any) -> Message:
    if not isinstance(result, dict):
        raise Refusal(f"The state must return a dict, and has returned {type(result).__name__}.")
    missing = [key for key in ("result", "changes", "comment") if key not in result]
    if missing:
        raise Refusal(f"The state's result lacks {', '.join(missing)}.")
    if not isinstance(result["changes"], dict):
        raise Refusal("The state's changes must be a dict.")
    for part in result.get("sub_state_run") or []:
        _add_part(result, part)
    comment, warnings = result["comment"], result.get("warnings") or []
    return {
        "result": None if result["result"] is None else bool(result["result"]),
        "changes": result["changes"],
        "comment": _text(comment),
        "warnings": [warnings] if isinstance(warnings, str) else [str(it) for it in warnings],
        "wants_mod_watch": not result.get("skip_watch")
        and (bool(result.get("force_mod_watch")) or None),
    }


def _remove_accumulators(session: Session) -> None:
    """Salt's `file.accumulated` keeps its text in this file, for the other states of the run."""
    with contextlib.suppress(OSError):
        os.remove(os.path.join(session.opts["cachedir"], "accumulator", _INSTANCE))


def apply(session: Session, request: Message) -> Message:
    low, name, place = request["low"], request["name"], request["place"]
    function = session.require("_states", name, place)
    if request["watched"] is not None:
        name = f"{low['state']}.mod_watch"
        function = session.find("_states", name, "tree") or session.require("_states", name, place)
        low.update(sfun=low["fun"], fun="mod_watch", __reqs__={"watch": request["watched"]})
    if low.get("__prereq__"):
        low["__prereq__"] = request["test"]
    channel.before_exit[_INSTANCE] = lambda: _remove_accumulators(session)
    arguments = _arguments(function, low)
    if request["watched"] is not None and not takes_other_keywords(function):
        # Such a `mod_watch` has no use for the arguments of the state itself.
        arguments = {key: low[key] for key in parameter_names(function) if key in low}

    was_test = session.opts["test"]
    session.set_test(request["test"])
    session.context["runas"] = low.get("runas")
    session.inject_into_states(
        {
            "__env__": request["saltenv"],
            "__instance_id__": _INSTANCE,
            "__low__": low,
            "__lowstate__": _low_state,
            "__running__": Running(),
            "__user__": session.grains.get("username", "root"),
        }
    )
    umask = os.umask(request["umask"])
    try:
        _initialize(session, low, place)
        return {"value": _checked(call_checked(name, function, [], arguments))}
    finally:
        os.umask(umask)
        session.context.pop("runas", None)
        session.set_test(was_test)
