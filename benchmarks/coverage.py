"""How often 95% intervals hold the exact value, and how often a steady Markov stream raises a notice.

Run `python -m benchmarks.coverage`. Coverage is pooled over runs, sizes and up to 20 states a run,
drawn from those visited, so that rarely visited states count as much as common ones.
"""

import argparse

import numpy as np

from benchmarks.following import moves
from benchmarks.steady_streams import alone, steady_streams, task_named
from tdstream_schemas.settings import BatchTDSettings, MonteCarloSettings
from tdstream_service.learners.batch_td import BatchTD
from tdstream_service.learners.change import ChangeDetector
from tdstream_service.learners.disagreement import disagreement
from tdstream_service.learners.mc import MonteCarlo
from tdstream_service.learners.steps import Steps

TASKS = (
    *("random-walk", "random-walk-19", "gridworld", "continuing", "random-mdp"),
    *("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking", "Taxi"),
)
SIZES = 500, 2_000, 10_000, 100_000


def learners(gamma: float) -> tuple[MonteCarlo, BatchTD]:
    return MonteCarlo(MonteCarloSettings(), gamma), BatchTD(BatchTDSettings(), gamma)


def feed(mc: MonteCarlo, batch: BatchTD, steps: Steps) -> None:
    mc.learn(steps)
    batch.learn(steps)
    if solve := batch.solver():
        solve()


def intervals(name: str, size: int, runs: int) -> np.ndarray:
    """For `mc` and for `batch_td`: the intervals asked for, given and right."""
    task = task_named(name)
    exact, tally = task.exact(), np.zeros((2, 3), np.int64)
    for seed in range(runs):
        steps, both = alone(name, size, (seed, size)), learners(task.gamma)
        feed(*both, steps)
        states = np.random.default_rng(seed).permutation(np.unique(steps.state))[:20]
        for row, learner in zip(tally, both, strict=True):
            errors = learner.stderr(states)()
            right = np.abs(learner.values(states) - exact[states]) <= 1.96 * errors
            row += len(states), np.isfinite(errors).sum(), right.sum()
    return tally


def coverage(runs: int) -> None:
    sizes = " / ".join(f"{size:,}" for size in SIZES)
    print(f"| task | `mc` covers | withheld at {sizes} steps | `batch_td` covers | withheld |")
    print("|---" * 5 + "|")
    for name in TASKS:
        cells = []
        for asked, given, right in np.stack([intervals(name, size, runs) for size in SIZES], axis=2):
            cells.append(
                f"{right.sum() / given.sum():.1%} of {given.sum():,}" if given.any() else "none given"
            )
            cells.append(" / ".join(f"{share:.0%}" for share in 1 - given / asked))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def disagrees(steps: Steps, gamma: float, looks: int = 20) -> bool:
    """Whether the two learners are found to disagree at any of `looks` moments through the run."""
    both, done = learners(gamma), 0
    for stop in np.geomspace(200, steps.size, looks).astype(int):
        feed(*both, steps.rows(done, stop))
        done = stop
        busiest = np.argsort(-both[1].visits(np.arange(steps.states, dtype=np.int32)))[:20]
        if disagreement(*both, busiest.astype(np.int32))():
            return True
    return False


def notices(runs: int, size: int = 50_000) -> None:
    print("\n| stream | Markov | runs that disagree | runs that raise either notice |\n|---|---|---|---|")
    false = []
    for name, (draw, gamma, markov) in steady_streams().items():
        raised = []
        for seed in range(runs):
            steps = draw(size, seed)
            disagree = disagrees(steps, gamma)
            raised.append((disagree, disagree or any(moves(ChangeDetector(gamma), steps))))
        disagreed, either = np.sum(raised, axis=0)
        false += [either / runs] * markov
        print(f"| {name} | {'yes' if markov else 'no'} | {disagreed} of {runs} | {either} |", flush=True)
    print(f"\nSteady Markov runs that raise a notice: {np.mean(false):.1%} (target: under 5%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="of each task and size, for coverage")
    parser.add_argument("--notice-runs", type=int, default=6, help="of each stream, for notices")
    options = parser.parse_args()
    if options.runs:
        coverage(options.runs)
    if options.notice_runs:
        notices(options.notice_runs)


if __name__ == "__main__":
    main()
