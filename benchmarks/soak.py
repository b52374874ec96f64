"""Ten minutes of steady traffic through Mosquitto: is the rate held, and does memory stay flat?

Run `python -m benchmarks.soak`. Four producers feed one stream that has the default learners.
"""

import argparse
import tempfile
import time
from pathlib import Path

import psutil

from tdstream import Client
from tests.operations.traffic import Agents
from tests.programs import Mosquitto, Service

STREAM = "soak"
PRODUCERS = 4
REPORTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument(
        "--rate", type=float, help="steps a second, by all producers together; default: flat out"
    )
    parser.add_argument("--keep", type=int, default=2**28, help="the bytes of journal to keep")
    options = parser.parse_args()
    batch = 30_000 if options.rate is None else max(round(options.rate / PRODUCERS / 100), 1)
    pause = 0 if options.rate is None else batch * PRODUCERS / options.rate
    with (
        tempfile.TemporaryDirectory() as folder,
        Mosquitto(Path(folder, "mosquitto")) as broker,
        Service(Path(folder, "data"), broker.url) as service,
        Client(service.url) as client,
    ):
        client.configure(STREAM, keep=options.keep)
        processes = psutil.Process(service.process.pid), psutil.Process()
        print(
            f"{'seconds':>8}{'stored/s':>12}{'lag':>10}{'service MB':>12}{'producers MB':>14}{'disk MB':>9}"
        )
        with Agents(STREAM, broker.url, PRODUCERS, batch, pause) as agents:
            began = then = time.monotonic()
            stored = 0
            for _ in range(REPORTS):
                time.sleep(options.seconds / REPORTS)
                (status,), now = client.streams(), time.monotonic()
                service_bytes, producer_bytes = (process.memory_info().rss for process in processes)
                disk = sum(file.stat().st_size for file in (service.data / STREAM).iterdir())
                print(
                    f"{now - began:>8.0f}{(status['transitions'] - stored) / (now - then):>12,.0f}"
                    f"{status['lag']:>10,}{service_bytes / 1e6:>12.0f}{producer_bytes / 1e6:>14.0f}{disk / 1e6:>9.0f}",
                    flush=True,
                )
                stored, then = status["transitions"], now
        status = client.stream(STREAM)
        print(f"sent {sum(agents.sent):,}, stored {status['transitions']:,}, cuts {status['cuts']}")
        if (status["transitions"], status["cuts"]) != (sum(agents.sent), 0):
            raise SystemExit("steps were lost or doubled")


if __name__ == "__main__":
    main()
