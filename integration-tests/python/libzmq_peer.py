"""Holds the master's ZMTP codec to libzmq: libzmq_peer.py SOCKET_DIR"""

import socket
import sys

import zmq
from brine.v1.control_pb2 import Error, Follow, GetInfo, Reply, Request, Submit
from brine.v1.job_pb2 import Call, Target, Value

context = zmq.Context()
context.setsockopt(zmq.LINGER, 0)
context.setsockopt(zmq.RCVTIMEO, 100_000)
# Far more often than any reply comes, so that PINGs fall between the frames of real traffic.
context.setsockopt(zmq.HEARTBEAT_IVL, 1)
context.setsockopt(zmq.HEARTBEAT_TIMEOUT, 100_000)
CONTROL, EVENTS = (f"{sys.argv[1]}/{name}.sock" for name in ("control", "events"))


def connect(kind, path):
    peer = context.socket(kind)
    peer.connect(f"ipc://{path}")
    return peer


def ask(peer, **body):
    peer.send(Request(**body).SerializeToString())
    return Reply.FromString(peer.recv())


def echo(request_id, text):
    call = Call(function="test.echo", args=[Value(text=text)])
    submit = Submit(request_id=request_id, target=Target(expression="m1"), call=call)
    submit.delivery_wait_ms = 100_000
    jid = ask(dealer, submit=submit).job.jid
    runs = ask(dealer, follow=Follow(jid=jid, wait_ms=60_000)).progress.runs
    assert runs[0].outcome.value.text == text
    return jid


def confirm():
    """Returns the topics that came before the confirmation."""
    subscriber.unsubscribe("brine/subscribed")
    subscriber.subscribe("brine/subscribed")
    return list(iter(lambda: subscriber.recv_multipart()[0].decode(), "brine/subscribed"))


# REQ sends an empty frame first, and a DEALER may send any envelope.
assert ask(connect(zmq.REQ, CONTROL), id=7, get_info=GetInfo()).id == 7
dealer = connect(zmq.DEALER, CONTROL)
dealer.send_multipart([b"route", b"", Request(get_info=GetInfo()).SerializeToString()])
*envelope, reply = dealer.recv_multipart()
assert envelope == [b"route", b""] and Reply.FromString(reply).info.port > 0

dealer.send(b"\xff not protobuf")
assert Reply.FromString(dealer.recv()).error.kind == Error.INVALID
assert "newer" in ask(dealer, protocol=99, get_info=GetInfo()).error.message

# SUBSCRIBE and CANCEL, and frames too long for one length byte.
subscriber = connect(zmq.SUB, EVENTS)
subscriber.subscribe("brine/job/")
confirm()
jid = echo("first", "x" * 300_000)
assert confirm() == [f"brine/job/{jid}/new", f"brine/job/{jid}/ret/m1"]
subscriber.unsubscribe("brine/job/")
confirm()
echo("second", "y")
assert confirm() == []

# libzmq hides the PONG, so look for it on a bare socket.
bare = socket.socket(socket.AF_UNIX)
bare.settimeout(100)
bare.connect(CONTROL)
bare.sendall((b"\xff" + bytes(8) + b"\x7f\x03\x01NULL").ljust(64, b"\0"))
bare.sendall(b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06DEALER" + b"\x04\x0a\x04PING\0\0abc")
seen = b""
while not seen.endswith(b"\x04\x08\x04PONGabc"):
    more = bare.recv(1000)
    assert more
    seen += more

print("ok")
