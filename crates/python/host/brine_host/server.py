"""Sets the process up, and passes each of Brine's requests to the function that answers it."""

import contextlib
import os
import sys
from typing import Callable, Dict, Iterator, Optional

from . import api, functions, inspection, log, rendering, states
from .channel import Channel, Message, flush_output
from .session import Refusal, Session

HANDLERS: Dict[str, Callable[[Session, Message], Message]] = {
    "call": functions.call,
    "classify_imports": inspection.classify_imports,
    "describe_file": inspection.describe_file,
    "describe_library": inspection.describe_library,
    "ext_pillar": functions.ext_pillar,
    "find": inspection.find,
    "grains": functions.grains,
    "jinja": rendering.call_extension,
    "library_declares": inspection.library_declares,
    "library_has_jinja": rendering.library_has_extension,
    "render": rendering.render,
    "state": states.apply,
}


@contextlib.contextmanager
def _output_dropped(is_dropped: bool) -> Iterator[None]:
    """For a state with `no_log`."""
    if not is_dropped:
        yield
        return
    kept = os.dup(2)
    with open(os.devnull, "wb") as null:
        for descriptor in 1, 2:
            os.dup2(null.fileno(), descriptor)
    try:
        yield
    finally:
        flush_output()
        for descriptor in 1, 2:
            os.dup2(kept, descriptor)
        os.close(kept)


class _Server:
    def __init__(self) -> None:
        self._session: Optional[Session] = None

    def answer(self, request: Message) -> Message:
        if self._session is None:
            return self._start(request)
        session = self._session
        try:
            with _output_dropped(request["is_secret"]):
                if request["facts"] is not None:
                    session.set_facts(request["facts"])
                if request["reloads"]:
                    session.reload()
                reply = HANDLERS[request["op"]](session, request)
        except Refusal as refusal:
            reply = {"error": str(refusal), "is_rejected": True}
        except BaseException as error:  # noqa: BLE001 (even `exit()` is only this call's failure)
            subject = request.get("path") or request.get("name", "Python")
            reply = {"error": f"{subject} has raised {session.wording.with_traceback(error)}"}
        return dict(reply, library=session.take_library_use())

    def _start(self, request: Message) -> Message:
        if request["memory_limit"] is not None:
            import resource

            resource.setrlimit(resource.RLIMIT_DATA, (request["memory_limit"],) * 2)
        self._session = Session(request)
        return {"value": self._session.library_folder is not None}


def serve() -> None:
    # Modules get no stdin, and all that they print goes to stderr. So nothing that they do with the
    # standard streams can reach the protocol.
    socket = os.dup(0)
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout, sys.stderr = (
        open(it, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115
        for it in (1, 2)
    )
    log.set_up()
    channel = Channel(socket, _Server().answer)
    api.send = channel.ask
    channel.serve()
