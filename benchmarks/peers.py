"""The alternatives that tdstream is measured against, each given the same steps."""

import subprocess
import sys
import time

import httpx
import msgspec
import redis
import sqlite_utils

from benchmarks import floors
from benchmarks.obvious import TOPIC
from benchmarks.workloads import ALPHA, GAMMA
from tests.programs import Process, free_port, listening, program

# The whole batch arrives as one JSON argument, and each state is read and written once.
TD0 = f"""
local steps, values = cjson.decode(ARGV[1]), {{}}
local function value(state)
  values[state] = values[state] or tonumber(redis.call('HGET', KEYS[1], state)) or 0
  return values[state]
end
for _, step in ipairs(steps) do
  local target, old = step[3] + (step[5] and 0 or {GAMMA} * value(step[4])), value(step[1])
  values[step[1]] = old + {ALPHA} * (target - old)
end
for state, v in pairs(values) do redis.call('HSET', KEYS[1], state, string.format('%.17g', v)) end
"""


def publish_lines(broker, topic, bodies):
    """Publish each as JSON at QoS 1. With a Python publisher, the publisher would be what is measured."""
    command = [
        program("mosquitto_pub"),
        "-h",
        "127.0.0.1",
        "-p",
        str(broker.port),
        "--nodelay",
        "-q",
        "1",
        "-l",
    ]
    with subprocess.Popen([*command, "-t", topic], stdin=subprocess.PIPE) as publisher:
        for body in bodies:
            publisher.stdin.write(msgspec.json.encode(body) + b"\n")


def _seconds_to_receive(module, arguments, broker, topic, bodies):
    """From the first body until the program, which says "ready" and then "done", has taken in the last."""
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout.readline() == "ready\n"
        began = time.perf_counter()
        publish_lines(broker, topic, bodies)
        assert server.stdout.readline() == "done\n"
        return time.perf_counter() - began


def parse_only_rate(broker, folder, work):
    arguments = (broker.url, folder / "floor.bin", work.steps)
    return work.steps / _seconds_to_receive("benchmarks.floors", arguments, broker, floors.TOPIC, work.arrays)


def obvious_rate(broker, folder, work):
    path = folder / f"obvious-{time.monotonic_ns()}.db"
    took = _seconds_to_receive(
        "benchmarks.obvious", (broker.port, path, work.steps), broker, TOPIC, work.objects
    )
    work.check_td0({row["state"]: row["value"] for row in sqlite_utils.Database(path)["state_values"].rows})
    return work.steps / took


class _Listener(Process):
    def is_ready(self):
        return listening(self.port)


class Redis(_Listener):
    """Redis with every write on disk before its reply."""

    def __init__(self, folder):
        self.port = free_port()
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        command = [
            program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--dir",
            folder,
            *durable,
        ]
        super().__init__(command, folder / "redis.log")
        self.client = redis.Redis("127.0.0.1", self.port, protocol=2)
        self.td0 = self.client.register_script(TD0)

    def rate(self, work, batch):
        self.client.delete("values")
        rows = work.rows
        began = time.perf_counter()
        for start in range(0, work.steps, batch):
            self.td0(["values"], [msgspec.json.encode(rows[start : start + batch])])
        took = time.perf_counter() - began
        work.check_td0({int(state): float(value) for state, value in self.client.hgetall("values").items()})
        return work.steps / took

    def write_and_read_seconds(self, times, pause=0.0):
        def once(n):
            self.td0(["one"], [msgspec.json.encode([[n, 0, 1.0, 0, True]])])
            assert self.client.hget("one", n) is not None

        return timings(once, times, pause)


class EmptyRoute(_Listener):
    def __init__(self, folder):
        self.port = free_port()
        command = [sys.executable, "-m", "uvicorn", "benchmarks.floors:app", "--no-access-log"]
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([*command, "--port", self.port], folder / "empty.log")

    def seconds(self, times, pause=0.0):
        with httpx.Client(verify=False, trust_env=False) as http:
            return timings(lambda _: http.get(f"{self.url}/").json(), times, pause)


def timings(call, times, pause=0.0):
    """The seconds that each of `call(0)`, `call(1)`... takes."""
    took = []
    for n in range(times):
        began = time.perf_counter()
        call(n)
        took.append(time.perf_counter() - began)
        if pause:
            time.sleep(pause)
    return took
