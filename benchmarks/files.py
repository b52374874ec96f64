"""How fast `tdstream feed` takes in a file, and in how much memory: python -m benchmarks.files [ROWS]

Each figure is the whole command, from its start until every default learner has learnt every row, against a
service that already runs on the same machine. Memory is the peak resident size of the command.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from tdstream import Client
from tdstream_service.evaluator import compile_kernels
from tdstream_service.server import Server

# Episodes of 20 steps over 10,000 states, and sessions of 5 events that interleave.
_STEPS = """SELECT i // 20 AS episode, {name}({state}) AS state, i % 4 AS action, hash(-i) % 100 / 100 AS reward,
              CASE WHEN i % 20 < 19 THEN {name}({next_state}) END AS next_state,
              i % 20 = 19 AS terminated FROM range($rows) AS t(i)"""
_FEW = "(7 * ({i}) + hash({i}) % 4) % 10000"  # a state has a few successors
_ANY = "hash({i}) % 10000"  # nearly every transition is new, which is batch_td's worst case


def _steps(state: str, name: str = "") -> str:
    return _STEPS.format(name=name, state=state.format(i="i"), next_state=state.format(i="i + 1"))


_EVENTS = """SELECT 'u' || (i // 1000 * 200 + i % 200) AS session, TIMESTAMP '2026-01-01' + to_seconds(i) AS time,
               'page' || hash(i) % 100 AS event FROM range($rows) AS t(i)"""
_CASES = {
    "numbers.parquet": (_steps(_FEW), []),
    "numbers.csv": (_steps(_FEW), []),
    "names.csv": (_steps(_FEW, "'s' || "), []),
    "dense.parquet": (_steps(_ANY), []),
    "dense.csv": (_steps(_ANY), []),
    "dense-names.csv": (_steps(_ANY, "'s' || "), []),
    "events.csv": (_EVENTS, ["--goal", "page0"]),
}
# A child's peak memory includes its parent's at the fork, so the command is started by a small process.
_MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(client: Client, path: Path, options: list[str]) -> tuple[float, float]:
    """The seconds and the megabytes that feeding `path` takes."""
    command = [
        sys.executable,
        "-m",
        "tdstream_service",
        "feed",
        "bench",
        str(path),
        "--url",
        client.url,
        *options,
    ]
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", _MEASURED, *command]))
    while client.query("bench", limit=1)["behind"]:
        pass
    seconds = time.perf_counter() - start
    client.delete("bench")
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def main(most: int = 10_000_000) -> None:
    compile_kernels()
    print(f"{os.cpu_count()} cores\n{'file':16} {'rows':>11} {'seconds':>8} {'rows/s':>10} {'MB':>5}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data"), http_port=0, mqtt_port=0) as server,
        Client(server.url) as client,
    ):
        for name, (query, options) in _CASES.items():
            for rows in (most // 10, most):
                path = Path(folder, name)
                with duckdb.connect() as database:
                    database.execute(f"COPY ({query}) TO '{path}'", {"rows": rows})
                seconds, megabytes = measure(client, path, options)
                print(
                    f"{name:16} {rows:11,} {seconds:8.1f} {rows / seconds:10,.0f} {megabytes:5.0f}",
                    flush=True,
                )
                path.unlink()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
