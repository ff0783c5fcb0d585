"""Submits a job and follows its events: run_job.py SOCKET_DIR GLOB FUNCTION [ARG...]"""

import sys
import uuid

import zmq
from brine.v1.control_pb2 import Reply, Request, Submit
from brine.v1.events_pb2 import Event
from brine.v1.job_pb2 import STATUS_SUCCEEDED, Call, Status, Target


def main(socket_dir: str, glob: str, function: str, *words: str) -> int:
    context = zmq.Context()
    context.setsockopt(zmq.LINGER, 0)

    # Subscribe first, and wait until the master confirms it, so that no event is missed.
    events = context.socket(zmq.SUB)
    events.connect(f"ipc://{socket_dir}/events.sock")
    events.subscribe("brine/job/")
    events.subscribe("brine/subscribed")
    if not events.poll(10_000):
        sys.exit("no master answers")
    while events.recv_multipart()[0] != b"brine/subscribed":
        pass

    control = context.socket(zmq.DEALER)
    control.connect(f"ipc://{socket_dir}/control.sock")
    submit = Submit(
        request_id=str(uuid.uuid4()),
        target=Target(expression=glob),
        call=Call(function=function, words=words),
    )
    control.send(Request(id=1, submit=submit).SerializeToString())
    reply = Reply.FromString(control.recv())
    if reply.HasField("error"):
        sys.exit(reply.error.message)

    runs = sum(count.runs for count in reply.job.counts)
    statuses: list[int] = []
    while len(statuses) < runs:
        topic, payload = events.recv_multipart()
        if not topic.startswith(f"brine/job/{reply.job.jid}/".encode()):
            continue
        event = Event.FromString(payload)
        if event.HasField("started"):
            print(event.started.minion, "started")
        elif event.HasField("output"):
            print(event.output.minion, "printed", b"".join(c.data for c in event.output.chunks))
        elif event.HasField("ret"):
            print(event.ret.minion, Status.Name(event.ret.status), event.ret.outcome.reason)
            statuses.append(event.ret.status)
    return 0 if set(statuses) == {STATUS_SUCCEEDED} else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
