"""Each way into and out of tdstream, timed end to end: a step counts when it is on disk and learned."""

import itertools
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

from benchmarks.peers import publish_lines, timings
from benchmarks.workloads import EPISODE, Workload
from tdstream import Client, Producer
from tdstream.sender import BATCH_ROWS
from tdstream_schemas.packing import as_array

BATCH = 100_000
PROBE_PAUSE = 0.005  # a core that has slept is slower for a while
LOADED_QUERY_PAUSE = 0.002
_numbers = itertools.count()


@contextmanager
def new_stream(service):
    with Client(service.url) as client:
        stream = f"bench-{next(_numbers)}"
        client.configure(stream)
        yield client, stream
        client.delete(stream)


def wait_until_learned(client, stream, steps):
    """Until all four learners have taken in every step; batch_td's solves keep their own pace."""
    while True:
        status = client.request("GET", f"/v1/streams/{stream}?wait=false").json()
        if status["transitions"] >= steps and not status["lag"]:
            return
        time.sleep(0.002 if status["transitions"] >= steps - 5000 else 0.02)


def _rate(service, work, send):
    with new_stream(service) as (client, stream):
        began = time.perf_counter()
        send(client, stream)
        wait_until_learned(client, stream, work.steps)
        took = time.perf_counter() - began
        work.check_service(client, stream)
    return work.steps / took


def send_batches(service, stream, work):
    with Producer(stream, service.broker_url) as producer:
        for start in range(0, work.steps, BATCH):
            producer.send_batch(*work.columns(start, start + BATCH))


def send_batch_rate(service, work):
    return _rate(service, work, lambda _, stream: send_batches(service, stream, work))


def send_rate(service, work):
    rows = work.rows

    def send(_, stream):
        with Producer(stream, service.broker_url) as producer:
            for state, action, reward, next_state, terminated in rows:
                producer.send(state, action, reward, next_state, terminated)

    return _rate(service, work, send)


def bare_loop_rate(service, work):
    """The least that a call a step can cost: no check, only a list that goes to `send_batch` when full."""
    rows, fields = work.rows, []

    def keep(*step):
        fields.extend(step)

    def send(_, stream):
        with Producer(stream, service.broker_url) as producer:
            for start in range(0, work.steps, BATCH_ROWS):
                for state, action, reward, next_state, terminated in rows[start : start + BATCH_ROWS]:
                    keep(state, action, reward, next_state, terminated)
                producer.send_batch(*(as_array(fields[place::5], code) for place, code in enumerate("qqdq?")))
                fields.clear()

    return _rate(service, work, send)


def mqtt_json_rate(service, broker, work, arrays=False):
    bodies = work.arrays if arrays else work.objects
    return _rate(
        service, work, lambda _, stream: publish_lines(broker, f"tdstream/{stream}/transitions", bodies)
    )


def _post_arrays(client, stream, arrays, senders):
    """Each sender waits for one reply before its next post. An array is a whole episode, so order is free."""
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(partial(client.post, stream), arrays))


def http_json_rate(service, work, senders=1):
    return _rate(service, work, partial(_post_arrays, arrays=work.arrays, senders=senders))


def discarded_json_rate(empty, work, senders=1):
    with Client(empty.url) as client:
        arrays, began = work.arrays, time.perf_counter()
        _post_arrays(client, "floor", arrays, senders)
        return work.steps / (time.perf_counter() - began)


def simulate_rate(service, steps):
    """From the first step committed, which leaves out the command's own start."""
    with new_stream(service) as (client, stream):
        command = [
            sys.executable,
            "-m",
            "tdstream_service",
            "simulate",
            "random-mdp-10000",
            "--stream",
            stream,
        ]
        where = ["--url", service.url, "--broker", service.broker_url]
        with subprocess.Popen([*command, "--steps", str(steps), *where], stdout=subprocess.DEVNULL) as agents:
            while not (
                first := client.request("GET", f"/v1/streams/{stream}?wait=false").json()["transitions"]
            ):
                assert agents.poll() is None
                time.sleep(0.01)
            began = time.perf_counter()
            wait_until_learned(client, stream, steps)
            took = time.perf_counter() - began
        assert agents.returncode == 0 and client.stream(stream)["transitions"] == steps
    return (steps - first) / took


def _load(broker_url, stream, rate, running, stop):
    work, batch = Workload(2_000_000), 10 * EPISODE if rate else BATCH
    with Producer(stream, broker_url) as producer:
        began = time.perf_counter()
        for sent in itertools.count(0, batch):
            if stop.is_set():
                return
            if rate:
                time.sleep(max(began + sent / rate - time.perf_counter(), 0))
            producer.send_batch(*work.columns(sent % work.steps, sent % work.steps + batch))
            running.set()


@contextmanager
def loaded(service, stream, rate):
    """Another process sends `rate` steps a second to the same stream; with 0, all it can; with None, none."""
    if rate is None:
        yield
        return
    context = multiprocessing.get_context("spawn")
    running, stop = context.Event(), context.Event()
    process = context.Process(target=_load, args=(service.broker_url, stream, rate, running, stop))
    process.start()
    assert running.wait(120)
    time.sleep(1)
    yield
    stop.set()
    process.join()


def visible_seconds(service, times, load=None):
    """From `send` until `Client.value` shows it."""
    with new_stream(service) as (client, stream), Producer(stream, service.broker_url) as producer:

        def once(n):
            producer.send(f"probe {n}", None, 1.0, terminated=True)
            while (value := client.value(stream, f"probe {n}")) is None:
                pass
            assert value == 1

        once(-1)
        with loaded(service, stream, load):
            return np.array(timings(once, times, pause=PROBE_PAUSE))


def value_seconds(service, times, load=None):
    with new_stream(service) as (client, stream):
        send_batches(service, stream, Workload(200_000))
        client.query(stream, limit=1)
        with loaded(service, stream, load):
            return np.array(
                timings(
                    lambda n: client.value(stream, n), times, pause=LOADED_QUERY_PAUSE * (load is not None)
                )
            )


def p99_beside(service, load, probes):
    """Of a peer in a process of its own, while the service takes in `load`."""
    with new_stream(service) as (_, stream), loaded(service, stream, load):
        return np.quantile(probes(), 0.99)
