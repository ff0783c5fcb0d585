"""The socket to Brine's worker. Each message is JSON, after its length (u32 LE).

Requests go both ways, and nest like the calls on a stack: while one side works on a request it may
send one of its own, and a reply always belongs to the latest request that has none. So only one
thread may talk at a time, and only while Brine is waiting for Python.
"""

import os
import sys
import threading
from typing import Any, Callable, Dict, NoReturn

from . import values

Message = Dict[str, Any]
MAX_MESSAGE = 64 << 20
# What to do once Brine has closed the socket.
before_exit: Dict[str, Callable[[], None]] = {}


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass  # A module has closed or replaced the stream.


def leave() -> NoReturn:
    """Exits without waiting for the threads that modules have left running."""
    flush_output()
    os._exit(0)


# The environment as Brine knows it.
_environment = dict(os.environ)


def _frame(message: Message) -> bytes:
    """Tells Brine of any change to `os.environ` too."""
    now = dict(os.environ)
    if now != _environment:
        names = [it for it in {*now, *_environment} if now.get(it) != _environment.get(it)]
        message = dict(message, env={name: now.get(name) for name in names})
    body = values.encode(message)
    if len(body) > MAX_MESSAGE:
        raise values.NotData(f"it is over {MAX_MESSAGE >> 20} MiB")
    if "env" in message:
        _environment.clear()
        _environment.update(now)
    return len(body).to_bytes(4, "little") + body


class Channel:
    def __init__(self, descriptor: int, answer: Callable[[Message], Message]) -> None:
        self._reader = open(descriptor, "rb", closefd=False)  # noqa: SIM115
        self._writer = open(descriptor, "wb", closefd=False)  # noqa: SIM115
        self._answer = answer
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._is_our_turn = False
        # How many of Brine's requests have no reply yet.
        self._depth = 0

    def serve(self) -> None:
        """Answers requests until Brine closes the socket."""
        self._await_reply()

    def ask(self, request: Message) -> Message:
        if os.getpid() != self._pid:
            raise RuntimeError("a forked process cannot call Brine: use a thread")
        frame = _frame(request)
        with self._changed:
            self._changed.wait_for(lambda: self._is_our_turn)
            self._is_our_turn = False
        self._send(frame)
        return self._await_reply()

    def _await_reply(self) -> Message:
        while True:
            message = self._receive()
            is_request = "op" in message
            with self._changed:
                self._depth += is_request
                depth = self._depth
                self._is_our_turn = True
                self._changed.notify_all()
            if not is_request:
                return message
            self._reply(message, depth)

    def _reply(self, request: Message, depth: int) -> None:
        reply = self._answer(request)
        # A module has forked, and its child has returned too.
        if os.getpid() != self._pid:
            leave()
        try:
            frame = _frame(reply)
        except BaseException as error:  # noqa: BLE001 (a generator can raise anything)
            subject = request.get("name", "A module")
            cause = error if isinstance(error, values.NotData) else repr(error)
            frame = _frame({"error": f"{subject} has returned a value that is not data: {cause}."})
        with self._changed:
            self._changed.wait_for(lambda: self._is_our_turn and self._depth == depth)
            self._depth -= 1
            self._is_our_turn = False
        self._send(frame)

    def _send(self, frame: bytes) -> None:
        flush_output()
        self._writer.write(frame)
        self._writer.flush()

    def _receive(self) -> Message:
        header = self._reader.read(4)
        if len(header) < 4:
            for clean_up in before_exit.values():
                clean_up()
            leave()
        return values.decode(self._reader.read(int.from_bytes(header, "little")))
