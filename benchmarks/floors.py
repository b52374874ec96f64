"""What the same senders reach with little or none of tdstream's work to wait for: the limits on its rows.

As a program, it is the bare MQTT receiver: python -m benchmarks.floors BROKER FILE STEPS
"""

import os
import sys
import threading

import msgspec
from fastapi import FastAPI, Request

from tdstream.brokers import parse_brokers
from tdstream.link import Link

TOPIC = "floor/transitions"
JOURNAL_BYTES = 14  # a step, as in tdstream's

app = FastAPI()


@app.get("/")
async def nothing():
    return {}


@app.post("/v1/streams/{stream}/transitions")
async def discard(request: Request):
    await request.body()
    return {}


class Step(msgspec.Struct, gc=False):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool


def receive(broker, path, steps):
    """Parse each array, append as many bytes as a journal would, and acknowledge after an fsync."""
    parse, arrived, done = msgspec.json.Decoder(list[Step]).decode, [], threading.Event()

    def commit():
        file.write(bytes(JOURNAL_BYTES * sum(len(parse(message.payload)) for _, message in arrived)))
        os.fsync(file.fileno())
        for connection, message in arrived:
            connection.ack(message.mid, message.qos)
        arrived.clear()
        if file.tell() >= JOURNAL_BYTES * steps:
            done.set()

    with open(path, "wb", buffering=0) as file:
        link = Link(
            parse_brokers(broker), "floor", {TOPIC: 1}, lambda *both: arrived.append(both), on_read=commit
        )
        link.start()
        link.ready.wait()
        print("ready", flush=True)
        done.wait()
        print("done", flush=True)
        link.close()


if __name__ == "__main__":
    receive(sys.argv[1], sys.argv[2], int(sys.argv[3]))
