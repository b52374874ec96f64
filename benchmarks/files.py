"""How fast `tdstream feed` takes in a file, and in how much memory: python -m benchmarks.files [ROWS]

Each figure is the whole command, from its start until every default learner has learnt every row, against a
service that already runs on the same machine. Memory is the peak resident size of the command.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from tdstream import Client
from tdstream_service.evaluator import compile_kernels
from tdstream_service.server import Server


def _steps(rows: int, dense: bool = False, named: bool = False) -> pl.DataFrame:
    """Episodes of 20 steps over 10,000 states, each with a few successors.

    If `dense`, with any: nearly every transition is then new, which is batch_td's worst case.
    """
    rng, i = np.random.default_rng(0), np.arange(rows + 1)
    path = pl.Series(
        rng.integers(10_000, size=len(i)) if dense else (7 * i + rng.integers(4, size=len(i))) % 10_000
    )
    path, i = "s" + path.cast(pl.String) if named else path, i[:-1]
    last = pl.Series(i % 20 == 19)
    return pl.DataFrame(
        {
            "episode": i // 20,
            "state": path[:-1],
            "action": i % 4,
            "reward": rng.integers(100, size=rows) / 100,
            "next_state": path[1:].set(last, None),
            "terminated": last,
        }
    )


def _events(rows: int) -> pl.DataFrame:
    """Sessions of 5 events, of which 200 interleave."""
    i = np.arange(rows)
    return pl.DataFrame(
        {
            "session": "u" + pl.Series(i // 1000 * 200 + i % 200).cast(pl.String),
            "time": np.datetime64("2026-01-01", "ms") + 1000 * i,
            "event": "page" + pl.Series(np.random.default_rng(0).integers(100, size=rows)).cast(pl.String),
        }
    )


_CASES = {
    "numbers.parquet": (_steps, []),
    "numbers.csv": (_steps, []),
    "names.csv": (partial(_steps, named=True), []),
    "dense.parquet": (partial(_steps, dense=True), []),
    "dense.csv": (partial(_steps, dense=True), []),
    "dense-names.csv": (partial(_steps, dense=True, named=True), []),
    "events.csv": (_events, ["--goal", "page0"]),
    "shuffled.csv": (lambda rows: _events(rows).sample(rows, shuffle=True, seed=0), ["--goal", "page0"]),
    "numbers.jsonl": (_steps, []),
}
_WRITERS = {
    ".parquet": pl.DataFrame.write_parquet,
    ".csv": partial(pl.DataFrame.write_csv, datetime_format="%Y-%m-%d %H:%M:%S"),
    ".jsonl": pl.DataFrame.write_ndjson,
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
        for name, (table, options) in _CASES.items():
            for rows in (most // 10, most):
                path = Path(folder, name)
                _WRITERS[path.suffix](table(rows), path)
                os.sync()  # or writing the file would be part of what is timed
                seconds, megabytes = measure(client, path, options)
                print(
                    f"{name:16} {rows:11,} {seconds:8.1f} {rows / seconds:10,.0f} {megabytes:5.0f}",
                    flush=True,
                )
                path.unlink()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
