"""What an open dashboard costs the intake, and what an idle service spends on history.

One producer sends flat out while a real Chromium, on the same machine, shows the stream. The tab is
shown and hidden in turn, so that drift in the machine's speed meets both alike. Its polls come due while it
is hidden, which overstates the cost.
"""

import argparse
import itertools
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.workloads import Workload
from tdstream import Client, Producer
from tests.browser import chromium
from tests.programs import Mosquitto, Service

STEPS = 5_000_000
CHUNK = 100_000
IDLE_STREAMS = 200


@contextmanager
def flood(stream, broker, workload):
    stop = threading.Event()

    def send():
        with Producer(stream, broker, timeout=300) as producer:
            for start in itertools.cycle(range(0, STEPS, CHUNK)):
                if stop.is_set():
                    return
                producer.send_batch(*workload.columns(start, start + CHUNK))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def cost(service, client, browser, states, rounds, seconds):
    stream = f"states-{states}"
    client.configure(stream, keep=2**29)
    server = [psutil.Process(service.process.pid)]

    def clocks(tab):
        steps = client.request("GET", f"/v1/streams/{stream}?wait=false").json()["transitions"]
        return time.monotonic(), steps, cpu_seconds(server), cpu_seconds(tab)

    with flood(stream, service.broker_url, Workload(STEPS, states)), browser.new_page() as page:
        page.goto(f"{service.url}/#stream={stream}")
        page.wait_for_selector("#legend .held", timeout=120_000)
        page.wait_for_timeout(10_000)
        tab = [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()]
        spent = {False: [], True: []}
        for hidden in [False, True, True, False] * rounds:
            page.evaluate(
                "value => Object.defineProperty(document, 'hidden', { value, configurable: true }) && null",
                hidden,
            )
            before = clocks(tab)
            page.wait_for_timeout(1000 * seconds)
            spent[hidden].append([now - then for now, then in zip(clocks(tab), before, strict=True)])
    client.delete(stream)

    rates = {}
    for hidden, turns in spent.items():
        elapsed, steps, served, drawn = map(sum, zip(*turns, strict=True))
        rates[hidden] = steps / elapsed
        stderr = statistics.stdev(turn[1] / turn[0] for turn in turns) / len(turns) ** 0.5
        print(
            f"{states:>9,} states, tab {'hidden' if hidden else 'shown '}: "
            f"{rates[hidden] / 1e6:.2f} ± {stderr / 1e6:.2f}M steps/s, "
            f"service {1e9 * served / steps:.0f} ns of CPU a step, browser {drawn / elapsed:.1%} of a core"
        )
    print(
        f"{states:>9,} states: an open dashboard costs {1 - rates[False] / rates[True]:.1%} (target: under 5%)"
    )


def idle_cost(service, client, seconds):
    for number in range(IDLE_STREAMS):
        client.post(f"idle-{number}", [{"state": "A", "reward": 1, "terminated": True}])
    time.sleep(8)  # for the checkpoints
    server = [psutil.Process(service.process.pid)]
    before = cpu_seconds(server)
    time.sleep(seconds)
    print(f"{IDLE_STREAMS} idle streams: {(cpu_seconds(server) - before) / seconds:.2%} of a core")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, nargs="*", default=[10_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=4, help="each has two turns shown and two hidden")
    parser.add_argument("--seconds", type=float, default=5, help="of a turn")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder) / "broker") as broker,
        Service(Path(folder) / "data", broker.url) as service,
        Client(service.url) as client,
        chromium() as browser,
    ):
        for states in options.states:
            cost(service, client, browser, states, options.rounds, options.seconds)
        idle_cost(service, client, 2 * options.seconds)


if __name__ == "__main__":
    main()
