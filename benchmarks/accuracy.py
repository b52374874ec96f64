"""How close the untuned learners come, against the best constant (α, λ) picked with hindsight.

Run `python -m benchmarks.accuracy`. An error is the RMS distance from the exact values, weighted by
visits, and averaged over seeds. The `auto` schedule was chosen on TUNING alone.
"""

import argparse
from itertools import product
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

from tdstream.tasks import make_task
from tdstream_schemas.settings import LearnerSettings, StreamSettings, TDLambdaSettings
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.steps import Floats, Steps
from tdstream_service.studies.sampling import steps_of

# Tasks with their γ. Each half has short and long episodes, no end, sparse rewards and toy-text tasks.
TUNING = {
    "random-walk": 1.0,
    "random-walk-19": 1.0,
    "gridworld": 1.0,
    "continuing": 0.99,
    "random-mdp-100": 0.99,
    "random-mdp-1000": 0.9,
    "FrozenLake-v1": 0.99,
    "FrozenLake8x8-v1": 0.99,
    "CliffWalking-v1": 0.99,
    "Taxi-v4": 0.99,
}
HELD_OUT = {
    "random-walk": 0.9,
    "random-walk-19": 0.95,
    "gridworld": 0.9,
    "continuing": 0.999,
    "random-mdp-20": 0.9,
    "random-mdp-300": 0.99,
    "FrozenLake-v1": 1.0,
    "FrozenLake8x8-v1": 0.95,
    "CliffWalkingSlippery-v1": 0.99,
    "Taxi-v4": 0.9,
}
FIRST_SEED = 1000  # the schedule was chosen on lower ones
SIZES = 5_000, 100_000
ALPHAS = [2 ** (-k * 2 / 3) for k in range(18)]
LAMBDAS = 0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 1.0
DEFAULTS = StreamSettings().learners
TARGETS = {"td_lambda": 0.8, "batch_td": 0.6}


class Trial(NamedTuple):
    gamma: float
    exact: Floats
    samples: list[Steps]


def trial(name: str, gamma: float, size: int, seeds: int) -> Trial:
    task = make_task(name)
    return Trial(
        gamma, task.exact(gamma), [steps_of(task.sample(size, FIRST_SEED + seed)) for seed in range(seeds)]
    )


def crowd(name: str, gamma: float, agents: int, seeds: int) -> Trial:
    """The larger size of steps, shared among agents that move in turn."""
    task, size, samples = make_task(name), SIZES[-1], []
    slot = np.arange(size, dtype=np.int32) % agents
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        walks = [steps_of(task.sample(size // agents, [seed, agent]))[:6] for agent in range(agents)]
        columns = [np.column_stack(column).ravel() for column in zip(*walks, strict=True)]
        samples.append(Steps(*columns, task.states, agents)._replace(slot=slot))
    return Trial(gamma, task.exact(gamma), samples)


def error(settings: LearnerSettings, trial: Trial) -> float:
    """A visited state that has no estimate, as when no episode has ended, counts as `initial`."""
    errors = []
    for steps in trial.samples:
        learner = make_learner(settings, trial.gamma)
        learner.learn(steps)
        if solve := learner.solver():
            solve()
        visits = np.bincount(steps.state)
        states = np.flatnonzero(visits).astype(np.int32)
        misses = np.nan_to_num(learner.values(states), nan=settings.initial) - trial.exact[states]
        errors.append(np.sqrt(np.average(misses**2, weights=visits[states])))
    return fmean(errors)


def best_constant(trial: Trial) -> tuple[float, float, float]:
    """The least error of true online TD(λ) over the grid, with its α and λ."""
    return min(
        (error(TDLambdaSettings(alpha=alpha, lambda_=lambda_), trial), alpha, lambda_)
        for alpha, lambda_ in product(ALPHAS, LAMBDAS)
    )


def report(title: str, tasks: dict[str, float], seeds: int) -> dict[str, float]:
    """Print a table of each default learner's error over the best constant's; give the geometric means."""
    print(f"\n{title}\n\n| task | γ | steps | best α, λ | its error | {' | '.join(DEFAULTS)} |")
    print("|---" * (5 + len(DEFAULTS)) + "|")
    ratios: dict[str, list[float]] = {name: [] for name in DEFAULTS}
    for (task, gamma), size in product(tasks.items(), SIZES):
        runs = trial(task, gamma, size, seeds)
        least, alpha, lambda_ = best_constant(runs)
        for name, settings in DEFAULTS.items():
            ratios[name].append(error(settings, runs) / least)
        cells = " | ".join(f"{column[-1]:.2f}" for column in ratios.values())
        print(
            f"| {task} | {gamma:g} | {size:,} | {alpha:.2g}, {lambda_:g} | {least:.3g} | {cells} |",
            flush=True,
        )
    means = {name: geometric_mean(column) for name, column in ratios.items()}
    print("| geometric mean | | | | | " + " | ".join(f"{mean:.2f}" for mean in means.values()) + " |")
    return means


def report_crowds(seeds: int) -> None:
    """Constant step sizes are too slow to search with many agents, so batch_td is the measure here."""
    print("\nThe held-out tasks with interleaved agents, as multiples of batch_td's error (geometric mean)")
    for agents in 1, 10, 100:
        trials = [crowd(task, gamma, agents, seeds) for task, gamma in HELD_OUT.items()]
        means = {
            name: geometric_mean(error(settings, runs) for runs in trials)
            for name, settings in DEFAULTS.items()
        }
        print(
            f"{agents}:", ", ".join(f"{name} {mean / means['batch_td']:.2f}" for name, mean in means.items())
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    report("The tasks on which the schedule was chosen", TUNING, seeds)
    means = report("The held-out tasks", HELD_OUT, seeds)
    report_crowds(seeds)
    print()
    for name, target in TARGETS.items():
        print(f"{name}: {means[name]:.2f}, target {target}: {'met' if means[name] <= target else 'NOT met'}")


if __name__ == "__main__":
    main()
