"""Streams whose policy or task changes, with the task as it stands at each of several moments."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from random import Random

import numpy as np

from benchmarks.steady_streams import task_named
from tdstream.tasks import Task, Walk
from tdstream.tasks.model import END
from tdstream_schemas.batch import make_batch
from tdstream_service.learners.steps import Steps, join
from tdstream_service.studies.sampling import steps_of

MOMENTS = 10
Stages = Iterator[tuple[Steps, Task]]  # the steps up to each moment, and the task at that moment


def q_learning(name: str, episodes: int, seed: int, alpha: float = 0.5, epsilon: float = 0.1) -> Stages:
    """An ε-greedy agent in training on a task whose actions have one outcome each."""
    task, random = task_named(name), Random(seed)
    shape = task.states, task.actions
    rewards, next_states = (
        task.model.reward.reshape(shape).tolist(),
        task.model.next_state.reshape(shape).tolist(),
    )
    q = np.zeros(shape).tolist()
    for _ in range(MOMENTS):
        rows = []
        for state in random.choices(range(task.states), task.start, k=episodes // MOMENTS):
            for age in count(1):
                best = max(q[state]) if random.random() > epsilon else -np.inf
                action = random.choice([action for action, value in enumerate(q[state]) if value >= best])
                reward, after = rewards[state][action], next_states[state][action]
                target = reward + (0 if after == END else task.gamma * max(q[after]))
                q[state][action] += alpha * (target - q[state][action])
                rows.append((state, action, reward, after, after == END, age == task.time_limit))
                if after == END or age == task.time_limit:
                    break
                state = after
        state, action, reward, after, ended, cut_short = np.array(rows).T
        batch = make_batch(
            state, reward, after, actions=action, terminated=ended, truncated=cut_short > ended
        )
        greedy = np.equal(q, np.max(q, axis=1, keepdims=True))
        policy = (1 - epsilon) * greedy / greedy.sum(axis=1, keepdims=True) + epsilon / task.actions
        yield steps_of(batch), task.under(policy)


def scheduled(task_at: Callable[[float], Task], steps: int, seed: int) -> Stages:
    """`task_at` gives the task at each share of the run, from 0 to 1; it is asked 100 times."""
    walk = Walk(task_at(0), seed)
    for moment in range(MOMENTS):
        parts = []
        for part in range(10):
            walk.task = task_at((moment + part / 10) / MOMENTS)
            parts.append(steps_of(walk.take(steps // MOMENTS // 10)))
        yield join(parts), walk.task


def leaning(name: str, action: int, extra: float) -> Task:
    """The task under a policy that takes `action` with the chance `extra`, and otherwise any."""
    task = task_named(name)
    policy = np.full((task.states, task.actions), (1 - extra) / task.actions)
    policy[:, action] += extra
    return task.under(policy)


def _switch(share: float) -> Task:
    return leaning("gridworld", 0, 0.5 * (share >= 0.35))


def _new_rewards(share: float) -> Task:
    task = task_named("drift")
    return task.later if share >= 0.45 else task


def _lake_switch(share: float) -> Task:
    return leaning("FrozenLake-v1", 1, 0.8 * (share >= 0.25))


def _drifting_policy(share: float) -> Task:
    return leaning("random-walk-19", 1, 0.15 * share)


def _drifting_rewards(share: float) -> Task:
    task = task_named("random-mdp")
    slope = np.random.default_rng(0).normal(size=task.states)[task.model.state]
    return replace(task, model=task.model._replace(reward=task.model.reward + share * slope))


CHANGING: dict[str, Callable[[int], Stages]] = {
    "Q-learning on Taxi": partial(q_learning, "Taxi", 2000),
    "Q-learning on CliffWalking": partial(q_learning, "CliffWalking", 500),
    "a switch of policy, gridworld": partial(scheduled, _switch, 100_000),
    "a switch of policy, FrozenLake": partial(scheduled, _lake_switch, 100_000),
    "a change of rewards, walk": partial(scheduled, _new_rewards, 100_000),
    "a drifting policy, walk": partial(scheduled, _drifting_policy, 100_000),
    "drifting rewards, 100 states": partial(scheduled, _drifting_rewards, 100_000),
}
