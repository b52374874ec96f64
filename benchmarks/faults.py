"""The long fault run: SIGKILL at seeded moments, half with Mosquitto and half with the embedded broker.

Run `python -m benchmarks.faults`. It fails unless each journal ends with every step once and in order,
and every learner agrees with an undisturbed replay. Linux only.
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests.operations.havoc import survive

TOLERANCE = 1e-9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for embedded, broker in enumerate(("Mosquitto", "embedded broker")):
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            outcome = survive(
                Path(folder), embedded, (options.kills + embedded) // 2, options.seed + embedded
            )
        print(f"{broker}, {time.monotonic() - began:.0f} s")
        for kind, count in sorted(outcome.faults.items()):
            print(f"  {kind:<28}{count:>12}")
        print(f"  {'steps sent, each stored once':<28}{outcome.transitions:>12,}")
        print(f"  {'frames known as duplicates':<28}{outcome.resent:>12,}")
        print(f"  {'largest gap to a replay':<28}{outcome.gap:>12.1e}", flush=True)
        if outcome.gap > TOLERANCE:
            raise SystemExit(f"the values differ from a replay's by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
