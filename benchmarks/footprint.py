"""What a stream costs beside its rate: memory, disk, restarts, relearning, and reading it all."""

import os
import statistics
import subprocess
import sys
import time

import gymnasium
import psutil

from benchmarks.paths import new_stream, send_batches, wait_until_learned
from benchmarks.peers import timings
from benchmarks.workloads import Workload
from tdstream import Client
from tdstream.gym import Publish
from tdstream.tasks import make_task
from tdstream_schemas.settings import StreamSettings
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.tally import Tally
from tdstream_service.studies.sampling import steps_of
from tests.programs import Service, eventually


def _seconds(call):
    return timings(lambda _: call(), 1)[0]


def _table_bytes(states, steps):
    """The default learners' arrays and the visit counts, but for batch_td's."""
    sample = make_task(f"random-mdp-{states}").sample(steps, 0)
    sample.flags[999::1000] = 1
    learners = [
        make_learner(settings, 0.99)
        for name, settings in StreamSettings().learners.items()
        if name != "batch_td"
    ]
    total = 0
    for fold in [Tally(), *learners]:
        fold.learn(steps_of(sample))
        total += sum(array.nbytes for array in fold.dump().values())
    return total / states


def stream_costs(folder, states, steps):
    work, stream = Workload(steps, states), "footprint"
    with Service(folder / f"footprint-{states}") as service, Client(service.url) as client:
        empty = psutil.Process(service.process.pid).memory_info().rss
        send_batches(service, stream, work)

        def current():
            eventually(lambda: not client.query(stream, [0])["behind"], timeout=600)

        current()
        visited = client.stream(stream)["states"]
        costs = {
            "the learners' tables, bytes a state": _table_bytes(states, min(steps, 10 * states)),
            "the whole process, bytes a state": (
                psutil.Process(service.process.pid).memory_info().rss - empty
            )
            / visited,
            "journal, bytes a transition": client.stream(stream)["journal_bytes"] / steps,
            "`Client.values`, the whole table, s": _seconds(lambda: client.values(stream)),
            "relearning under a new γ, s": _seconds(lambda: (client.configure(stream, gamma=0.9), current())),
            "stopping, with a checkpoint, s": _seconds(service.stop),
            "restarting, until `/healthz`, s": _seconds(service.start),
            "then until every learner answers, s": _seconds(current),
        }
        service.stop()
    return costs


def wrapper_seconds(service, steps=200_000):
    """What `Publish` adds to a step of FrozenLake, with the service running beside it."""

    def play(env):
        env.reset(seed=0)
        began = time.perf_counter()
        for step in range(steps):
            if any(env.step(step % 4)[2:4]):
                env.reset()
        env.close()
        return (time.perf_counter() - began) / steps

    with new_stream(service) as (client, stream):
        bare = play(gymnasium.make("FrozenLake-v1"))
        wrapped = play(Publish(gymnasium.make("FrozenLake-v1"), stream, broker=service.broker_url))
        wait_until_learned(client, stream, steps)
    return bare, wrapped - bare


def command_seconds(service):
    def median(*command):
        return statistics.median(timings(lambda _: subprocess.check_output(command), 9))

    tdstream = os.path.join(os.path.dirname(sys.executable), "tdstream")
    with new_stream(service) as (_, stream):
        send_batches(service, stream, Workload(10_000, states=20))
        return {
            '`python -c "import httpx"`': median(sys.executable, "-c", "import httpx"),
            "`tdstream --help`": median(tdstream, "--help"),
            "`tdstream query`": median(tdstream, "query", stream, "--url", service.url),
        }


def compiled_at_start(folder):
    """How many kernels a start of `serve` compiles, when there has been one before."""
    service = Service(folder / "second-start")
    service.env = os.environ | {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    with service:
        log = service.log.read_text()
    assert "data loaded" in log
    return log.count("data saved")


def report(folder, service):
    sizes = [(10_000, 2_000_000), (100_000, 20_000_000), (1_000_000, 20_000_000)]
    costs = [stream_costs(folder, *size) for size in sizes]
    print("\n| |", " | ".join(f"{states:,} states, {steps // 10**6}M steps" for states, steps in sizes), "|")
    print("|---" * 4 + "|")
    for name in costs[0]:
        print(
            f"| {name} |", " | ".join(f"{each[name]:,.{2 if each[name] < 10 else 0}f}" for each in costs), "|"
        )
    bare, added = wrapper_seconds(service)
    print(f"\n`Publish` adds {added * 1e6:.1f} µs to a FrozenLake step of {bare * 1e6:.1f} µs.")
    print("; ".join(f"{name} takes {took * 1e3:.0f} ms" for name, took in command_seconds(service).items()))
    print(f"A second start of `serve` compiles {compiled_at_start(folder)} kernels.")
