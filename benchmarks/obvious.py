"""The obvious implementation: a JSON message a step, pydantic, TD(0), a sqlite-utils commit every 1,000.

It acknowledges on receipt, so a crash loses what it has not committed.
"""

import asyncio
import socket
import sys

import aiomqtt
import pydantic
import sqlite_utils

from benchmarks.workloads import ALPHA, GAMMA

TOPIC = "obvious/transitions"


class Transition(pydantic.BaseModel):
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool


async def serve(port, path, steps):
    db = sqlite_utils.Database(path)
    db.enable_wal()
    values, changed, count = {}, set(), 0
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe(TOPIC, qos=1)
        print("ready", flush=True)
        async for message in client.messages:
            step = Transition.model_validate_json(message.payload)
            value = values.get(step.state, 0.0)
            target = step.reward + (0.0 if step.terminated else GAMMA * values.get(step.next_state, 0.0))
            values[step.state] = value + ALPHA * (target - value)
            changed.add(step.state)
            count += 1
            if count % 1000 == 0 or count == steps:
                db["state_values"].upsert_all(({"state": s, "value": values[s]} for s in changed), pk="state")
                changed.clear()
            if count == steps:
                print("done", flush=True)
                return


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
