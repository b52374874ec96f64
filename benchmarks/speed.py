"""`make bench`: every path against its alternative, side by side, with the values checked."""

import argparse
import statistics
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import footprint, paths
from benchmarks.peers import EmptyRoute, Redis, obvious_rate, parse_only_rate
from benchmarks.workloads import Workload
from tests.programs import Mosquitto, Service

# (our measurement, what it is held against, the target for the ratio)
RATES = [
    ("`send_batch`", "the obvious implementation", 400),
    ("`send_batch`, built-in broker", "the obvious implementation", 250),
    ("`send_batch`, a million states", "`send_batch`", 1 / 3),
    ("`send_batch`, 10,000 string states", "`send_batch`", 1 / 3),
    ("`send_batch`, 1,000 interleaved episodes", "`send_batch`", 1 / 3),
    ("`send` in a loop", "Redis, batches of 1,000", 8),
    ("`send` in a loop", "Redis, batches of 50,000", 8),
    ("bare JSON, a message a step", "the obvious implementation", 1.5),
    ("JSON arrays of 1,000, MQTT", "Redis, batches of 1,000", 6),
    ("JSON arrays of 1,000, HTTP", "Redis, batches of 1,000", 6),
    ("JSON arrays of 1,000, HTTP, four senders", "Redis, batches of 1,000", 6),
    ("`simulate`", "`send_batch`", 1 / 2),
]
DELAYS = [
    ("`send` until visible, idle, median", "a durable Redis write and read", 10),
    ("`send` until visible, half load, p99", "a durable Redis write and read", 100),
    ("`Client.value`, idle, median", "an empty FastAPI route", 1.5),
    ("`Client.value`, full load, p99", "an empty FastAPI route", 20),
]
# (a limit, what it is held against): no row that does more can reach a higher ratio
LIMITS = [
    ("a loop that only keeps its arguments, then `send_batch`", "Redis, batches of 50,000"),
    ("JSON arrays over MQTT, only parsed and synced", "Redis, batches of 1,000"),
    ("JSON arrays over HTTP, thrown away unread", "Redis, batches of 1,000"),
    ("JSON arrays over HTTP, thrown away unread, four senders", "Redis, batches of 1,000"),
]
# (a peer, probed as tdstream is; the same peer in a tight loop on an idle machine)
PROBED_ALIKE = [
    ("the Redis write and read, with the probes' pauses, median", "a durable Redis write and read"),
    ("the Redis write and read beside a half load, p99", "a durable Redis write and read"),
    ("the empty route beside a full load, p99", "an empty FastAPI route"),
]


def measure(folder, broker, service, rounds):
    """Each measurement's result in each round. A round runs them all, so that drift meets all alike."""
    found = defaultdict(list)
    large, middle, small = Workload(20_000_000), Workload(1_000_000), Workload(50_000)
    variants = {
        "a million states": Workload(20_000_000, states=1_000_000),
        "10,000 string states": Workload(10_000_000, strings=True),
        "1,000 interleaved episodes": Workload(20_000_000, interleaved=1000),
    }
    with Service(folder / "embedded") as embedded, Redis(folder) as redis, EmptyRoute(folder) as empty:
        redis_probes = partial(redis.write_and_read_seconds, 300, paths.PROBE_PAUSE)
        empty_probes = partial(empty.seconds, 300, paths.LOADED_QUERY_PAUSE)
        for _ in range(rounds):
            results = {
                "the obvious implementation": obvious_rate(broker, folder, small),
                "`send_batch`": (full := paths.send_batch_rate(service, large)),
                "`send_batch`, built-in broker": paths.send_batch_rate(embedded, large),
                **{
                    f"`send_batch`, {name}": paths.send_batch_rate(service, work)
                    for name, work in variants.items()
                },
                "Redis, batches of 1,000": redis.rate(middle, 1000),
                "Redis, batches of 50,000": redis.rate(middle, 50_000),
                "`send` in a loop": paths.send_rate(service, middle),
                "bare JSON, a message a step": paths.mqtt_json_rate(service, broker, small),
                "JSON arrays of 1,000, MQTT": paths.mqtt_json_rate(service, broker, middle, arrays=True),
                "JSON arrays of 1,000, HTTP": paths.http_json_rate(service, middle),
                "JSON arrays of 1,000, HTTP, four senders": paths.http_json_rate(service, middle, senders=4),
                "`simulate`": paths.simulate_rate(service, 20_000_000),
                "a durable Redis write and read": np.median(redis.write_and_read_seconds(300)),
                "`send` until visible, idle, median": np.median(paths.visible_seconds(service, 300)),
                "`send` until visible, half load, p99": np.quantile(
                    paths.visible_seconds(service, 300, full / 2), 0.99
                ),
                "an empty FastAPI route": np.median(empty.seconds(1000)),
                "`Client.value`, idle, median": np.median(paths.value_seconds(service, 1000)),
                "`Client.value`, full load, p99": np.quantile(paths.value_seconds(service, 300, 0), 0.99),
                PROBED_ALIKE[0][0]: np.median(redis_probes()),
                PROBED_ALIKE[1][0]: paths.p99_beside(service, full / 2, redis_probes),
                PROBED_ALIKE[2][0]: paths.p99_beside(service, 0, empty_probes),
                LIMITS[0][0]: paths.bare_loop_rate(service, middle),
                LIMITS[1][0]: parse_only_rate(broker, folder, middle),
                LIMITS[2][0]: paths.discarded_json_rate(empty, middle),
                LIMITS[3][0]: paths.discarded_json_rate(empty, middle, senders=4),
            }
            for name, result in results.items():
                found[name].append(result)
    return found


def _row(work, against, ours, theirs, target, is_delay=False):
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    ratio = statistics.median(ratios)

    def shown(results):
        middle = statistics.median(results)
        return f"{middle * 1e3:.2f} ms" if is_delay else f"{float(f'{middle:.3g}'):,.0f}/s"

    def times(number):
        return f"{float(f'{number:.3g}'):g}"

    verdict = "none"
    if target is not None:
        met = ratio <= target if is_delay else ratio >= target
        verdict = f"{'≤' if is_delay else '≥'} {target:.3g}×{'' if met else ', **short**'}"
    print(
        f"| {work} | {shown(ours)} | {against} | {shown(theirs)} "
        f"| {times(ratio)}× ({times(min(ratios))}–{times(max(ratios))}) "
        f"| {verdict} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["paths", "kernels", "footprint"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as scratch:  # /tmp may be memory, not a disk
        folder = Path(scratch).absolute()
        with Mosquitto(folder / "broker") as broker, Service(folder / "data", broker.url) as service:
            print("| work | tdstream | against | theirs | ratio (range) | target |\n" + "|---" * 6 + "|")
            if options.only in (None, "paths"):
                found = measure(folder, broker, service, options.rounds)
                for row in RATES + DELAYS:
                    work, against, target = row
                    _row(work, against, found[work], found[against], target, is_delay=row in DELAYS)
                for row in LIMITS + PROBED_ALIKE:
                    _row(*row, found[row[0]], found[row[1]], None, is_delay=row in PROBED_ALIKE)
            if options.only in (None, "kernels"):
                from benchmarks import kernels  # JAX's threads must not run beside the rows above

                for row in kernels.rows():
                    _row(f"kernel: {row.work}", row.peer, row.ours, row.theirs, row.target)
            if options.only in (None, "footprint"):
                footprint.report(folder, service)


if __name__ == "__main__":
    main()
