"""Loads that check their own results. The tests run them small, and benchmarks/scale.py at full size."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import psutil

from tdstream import Producer
from tests.operations.traffic import walk


def caught_up(client, stream, states):
    while (reply := client.query(stream, states))["behind"]:
        pass
    return reply


def many_agents(client, broker, count):
    """All connected at once, each sending episodes of ten steps, a step at a time."""
    client.configure("agents", gamma=1)
    with contextlib.ExitStack() as stack:
        producers = [stack.enter_context(Producer("agents", broker, timeout=300)) for _ in range(count)]
        for step in range(100):
            for producer in producers:
                producer.send(step % 10, None, 1.0, step % 10 + 1, terminated=step % 10 == 9)
        for producer in producers:
            producer.flush()
    status = client.stream("agents")
    assert (status["transitions"], status["episodes"], status["cuts"]) == (100 * count, 10 * count, 0)
    assert caught_up(client, "agents", [0])["values"][0]["estimates"]["mc"]["value"] == 10


def open_episodes(client, broker, count, while_open=lambda: None):
    """Episodes of ten steps that advance in lockstep, so that all are open at once."""
    client.configure("episodes", gamma=1)
    episodes = np.arange(count)
    with Producer("episodes", broker, timeout=300) as producer:
        for step in range(10):
            if step == 9:
                producer.flush()
                while_open()
                assert client.stream("episodes")["open_episodes"] == count
            states = episodes % 100 * 10 + step
            producer.send_batch(states, None, np.ones(count), states + 1, step == 9, episode=episodes)
    status = client.stream("episodes")
    assert (status["episodes"], status["open_episodes"], status["cuts"]) == (count, 0, 0)
    assert caught_up(client, "episodes", [0])["values"][0]["estimates"]["mc"]["value"] == 10


def many_streams(client, broker, count):
    """Each made by its first transition, and all at once."""
    with contextlib.ExitStack() as stack:
        for number in range(count):
            producer = stack.enter_context(Producer(f"task-{number}", broker, timeout=300))
            producer.send_batch(*walk(number, 0, 1000))
            producer.send("last", None, float(number), terminated=True, episode="last")
    assert [client.value(f"task-{number}", "last", "mc") for number in range(count)] == list(range(count))


def many_states(client, broker, count):
    """Episodes of ten steps, none of which meets a state that another has."""
    client.configure("states", gamma=1)
    with Producer("states", broker, timeout=300) as producer:
        for start in range(0, count, 100_000):
            states = np.arange(start, min(start + 100_000, count))
            producer.send_batch(states, None, np.ones(len(states)), states + 1, states % 10 == 9)
    estimates = caught_up(client, "states", [count - 10])["values"][0]["estimates"]
    assert client.stream("states")["states"] == count
    assert np.allclose([estimates["mc"]["value"], estimates["batch_td"]["value"]], 10)


class Sample(NamedTuple):
    sent: int
    stored: int
    lag: int
    service_bytes: int
    producer_bytes: int


@contextlib.contextmanager
def flooding(client, broker, service_pid, stream, producers):
    """Producers send flat out while the block lasts. It is given a function that takes a Sample."""
    steps, sent, stop = walk(0, 0, 37 * 1000), [0] * producers, threading.Event()

    def flood(index):
        with Producer(stream, broker, timeout=300) as producer:
            while not stop.is_set():
                producer.send_batch(*steps)
                sent[index] += len(steps[0])

    def sample():
        status = client.request("GET", f"/v1/streams/{stream}?wait=false").json()
        memory = (psutil.Process(pid).memory_info().rss for pid in (service_pid, None))
        return Sample(sum(sent), status["transitions"], status["lag"], *memory)

    with ThreadPoolExecutor(producers) as pool:
        running = [pool.submit(flood, index) for index in range(producers)]
        try:
            yield sample
        finally:
            stop.set()
    for each in running:
        each.result()
    assert sample().stored == sum(sent)
