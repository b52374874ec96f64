"""The service under each load that docs/operations.md promises, through Mosquitto.

Run `python -m benchmarks.scale [LOAD...]`. Each load has a new service, and checks its own results.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import psutil

from tdstream import Client
from tests.operations import loads
from tests.programs import Mosquitto, Service

SIZES = {
    "agents": (loads.many_agents, 1000),
    "open-episodes": (loads.open_episodes, 100_000),
    "streams": (loads.many_streams, 200),
    "states": (loads.many_states, 5_000_000),
}
SLOW_LEARNERS = {f"slow{n}": {"kind": "td_lambda", "lambda": 0.99 - n / 1000} for n in range(32)}
IDLE_SECONDS = 5


def idle_share(process: psutil.Process) -> float:
    """The share of a core that it uses, after up to a minute to finish its checkpoints and solves."""
    for _ in range(60 // IDLE_SECONDS):
        if (percent := process.cpu_percent(IDLE_SECONDS)) < 1:
            break
    return percent / 100


def measure(name: str, service: Service, client: Client) -> None:
    load, size = SIZES[name]
    process, began = psutil.Process(service.process.pid), time.monotonic()
    load(client, service.broker_url, size)
    took, idle = time.monotonic() - began, idle_share(process)
    memory, began = process.memory_info().rss, time.monotonic()
    assert service.stop() == 0
    service.start()
    print(
        f"{size:,} {name}: {took:.1f} s to load, then {memory / 1e6:,.0f} MB and {idle:.1%} of a core; "
        f"stopped and started in {time.monotonic() - began:.1f} s",
        flush=True,
    )


def overload(service: Service, client: Client, seconds: float) -> None:
    client.configure("slow", learners=SLOW_LEARNERS)
    print("4 producers flat out against 32 TD(λ) learners")
    print(f"{'seconds':>8}{'stored/s':>12}{'waiting':>12}{'lag':>10}{'service MB':>12}{'producers MB':>14}")
    with loads.flooding(client, service.broker_url, service.process.pid, "slow", producers=4) as sample:
        last = sample()
        for tick in range(1, 7):
            time.sleep(seconds / 6)
            now = sample()
            print(
                f"{tick * seconds / 6:>8.0f}{(now.stored - last.stored) * 6 / seconds:>12,.0f}"
                f"{now.sent - now.stored:>12,}{now.lag:>10,}"
                f"{now.service_bytes / 1e6:>12.0f}{now.producer_bytes / 1e6:>14.0f}",
                flush=True,
            )
            last = now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "loads", nargs="*", default=[*SIZES, "overload"], help=f"{', '.join(SIZES)}, overload"
    )
    parser.add_argument("--seconds", type=float, default=60, help="of overload")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 2**14), most_files))  # three for each agent
    for name in options.loads:
        with (
            tempfile.TemporaryDirectory() as folder,
            Mosquitto(Path(folder, "mosquitto")) as broker,
            Service(Path(folder, "data"), broker.url) as service,
            Client(service.url) as client,
        ):
            if name == "overload":
                overload(service, client, options.seconds)
            else:
                measure(name, service, client)


if __name__ == "__main__":
    main()
