"""How well `follow` tracks a changing stream, and how seldom it moves on a steady one.

Run `python -m benchmarks.following`. An error is the RMS distance from the exact values of the policy
and task of the moment, weighted by that policy's visits, and averaged over seeds and ten moments.
Hindsight picks the best window for each learner at each moment, the same for all seeds.
"""

import argparse
from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np

from benchmarks.changing_streams import CHANGING, Stages
from benchmarks.steady_streams import steady_streams
from tdstream_schemas.settings import LearnerSettings, StreamSettings
from tdstream_service.learners.change import ChangeDetector
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.steps import Floats, Ids, Steps, join

LEARNERS = StreamSettings().learners
WINDOWS = [2 ** (-k / 2) for k in range(15)]  # as shares of the steps so far


def moves(detector: ChangeDetector, steps: Steps) -> Iterator[int]:
    """Feed `steps`, running every test that falls due; yield the number fed at each move."""
    for first in range(0, steps.size, 100):
        detector.learn(steps.rows(first, first + 100))
        if test := detector.solver():
            start = detector.start
            test()
            if detector.start > start:
                yield min(first + 100, steps.size)


def learned(settings: LearnerSettings, gamma: float, steps: Steps, states: Ids) -> Floats:
    learner = make_learner(settings, gamma)
    learner.learn(steps)
    if solve := learner.solver():
        solve()
    return learner.values(states)


def follow(stages: Stages) -> tuple[Floats, int, float]:
    """Errors by moment, learner and window (the detector's last); the moves; the journals relearned."""
    detector, parts, errors, relearned = None, [], [], []
    for stage, task in stages:
        detector = detector or ChangeDetector(task.gamma)
        before = sum(part.size for part in parts)
        relearned += [before + fed - detector.start for fed in moves(detector, stage)]
        parts.append(stage)
        steps = join(parts)
        visits = np.bincount(task.sample(20_000, 0).state.codes)
        states = np.flatnonzero(visits).astype(np.int32)
        exact = task.exact()[states]
        starts = [*(int(steps.size * (1 - share)) for share in WINDOWS), detector.start]
        for settings in LEARNERS.values():
            values = np.array([learned(settings, task.gamma, steps.rows(start), states) for start in starts])
            # A state that a window lacks keeps an earlier estimate.
            values = np.where(np.isnan(values), np.nan_to_num(values[0]), values)
            errors.append(np.sqrt(np.average((values - exact) ** 2, axis=1, weights=visits[states])))
    return np.reshape(errors, (len(parts), len(LEARNERS), -1)), len(relearned), sum(relearned) / steps.size


def changing(seeds: int) -> None:
    print(f"| task | last error: whole / following / best | {' | '.join(LEARNERS)} | moves | relearned |")
    print("|---" * (len(LEARNERS) + 4) + "|")
    ratios = []
    for name, stages in CHANGING.items():
        runs = [follow(stages(seed)) for seed in range(seeds)]
        errors, count, relearned = (np.mean(column, axis=0) for column in zip(*runs, strict=True))
        whole, followed, best = errors[..., 0], errors[..., -1], errors[..., :-1].min(axis=2)
        ratios.append(followed.mean(axis=0) / best.mean(axis=0))
        last = " / ".join(f"{error[-1, 0]:.2g}" for error in (whole, followed, best))
        cells = [last, *(f"{ratio:.2f}×" for ratio in ratios[-1])]
        print(f"| {name} | {' | '.join(cells)} | {count:.1f} | {relearned:.1f}× |", flush=True)
    means = " | ".join(f"{geometric_mean(column):.2f}×" for column in zip(*ratios, strict=True))
    print(f"| geometric mean (target: 1.5× at most) | | {means} | | |\n")


def steady(runs: int, steps: int) -> None:
    moved, streams = 0, steady_streams()
    for name, stream in streams.items():
        count = sum(
            any(moves(ChangeDetector(stream.gamma), stream.draw(steps, seed))) for seed in range(runs)
        )
        moved += count
        print(f"{name}: {count} of {runs} runs moved", flush=True)
    print(f"In all {moved} of {runs * len(streams)}: {moved / runs / len(streams):.1%} (target: under 2%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="runs of each changing stream")
    parser.add_argument("--runs", type=int, default=10, help="runs of each steady stream")
    parser.add_argument("--steps", type=int, default=100_000, help="in a steady run")
    options = parser.parse_args()
    if options.seeds:
        changing(options.seeds)
    if options.runs:
        steady(options.runs, options.steps)


if __name__ == "__main__":
    main()
