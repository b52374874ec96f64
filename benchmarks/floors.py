"""What the same senders reach with nearly none of tdstream's work to wait for: the limits on its rows.

As a program, it is the MQTT floor's receiver: python -m benchmarks.floors BROKER FILE STEPS
"""

import os
import sys
import threading

import msgspec
from fastapi import FastAPI, Request

from tdstream.brokers import parse_brokers
from tdstream.link import Link

TOPIC = "floor/transitions"


class Step(msgspec.Struct, gc=False):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool


parse = msgspec.json.Decoder(list[Step]).decode
app = FastAPI()


@app.get("/")
async def nothing():
    return {}


@app.post("/v1/streams/floor/transitions")
async def discard(request: Request):
    await request.body()
    return {}


def receive(broker, path, steps):
    """Parse each array, append it to a file, and acknowledge after an fsync."""
    arrived, done, count = [], threading.Event(), 0

    def commit():
        nonlocal count
        for _, message in arrived:
            count += len(parse(message.payload))
            file.write(b"x" * 14000)
        os.fdatasync(file.fileno())
        for connection, message in arrived:
            connection.ack(message.mid, message.qos)
        arrived.clear()
        if count >= steps:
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
