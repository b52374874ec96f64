"""Streams whose policy and task never change, chosen to look as if they did."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tdstream.tasks import Task, Walk, make_task
from tdstream_schemas.batch import TERMINATED
from tdstream_service.learners.steps import CUT, ENDS, NONE, Steps, join
from tdstream_service.studies.sampling import steps_of

task_named = cache(make_task)


class Steady(NamedTuple):
    draw: Callable[[int, int], Steps]  # (steps, seed)
    gamma: float
    markov: bool = True


def interleaved(agents: list[Steps], turns: np.ndarray) -> Steps:
    """The agents' steps, each in its own slot; `turns` names the agent for each step."""
    steps = join([agent._replace(slot=np.full(agent.size, k, np.int32)) for k, agent in enumerate(agents)])
    order = np.argsort(np.argsort(turns, kind="stable"))
    return Steps(*(column[order] for column in steps[:6]), steps.states, len(agents))


def in_lockstep(agents: list[Steps]) -> Steps:
    return interleaved(agents, np.tile(np.arange(len(agents)), agents[0].size))


def alone(name: str, steps: int, seed: object) -> Steps:
    return steps_of(task_named(name).sample(steps, seed))


def together(draw: Callable[..., Steps], agents: int, burst: int, steps: int, seed: int) -> Steps:
    """Agents that take `burst` steps at a time in a random order, or with 0, one step each in turn."""
    each = steps // agents // (burst or 1)
    parts = [draw(each * (burst or 1), (seed, agent)) for agent in range(agents)]
    if not burst:
        return in_lockstep(parts)
    return interleaved(
        parts, np.random.default_rng(seed).permutation(np.arange(agents).repeat(each)).repeat(burst)
    )


def rewarded(name: str, reward: Callable[..., np.ndarray], steps: int, seed: int) -> Steps:
    drawn = alone(name, steps, seed)
    return drawn._replace(reward=reward(np.random.default_rng([seed, 1]), steps).astype(np.float64))


def blurred(name: str, seen: Callable[[np.ndarray], np.ndarray], steps: int, seed: object) -> Steps:
    """A task of whose state the agent reports only a part."""
    drawn = alone(name, steps, seed)
    next_state = np.where(drawn.next_state == NONE, NONE, seen(drawn.next_state))
    return drawn._replace(state=seen(drawn.state), next_state=next_state)


def episodes_of(length: int, state: np.ndarray, reward: np.ndarray) -> Steps:
    return ending(np.arange(len(state)) % length == length - 1, state, reward)


def ending(ends: np.ndarray, state: np.ndarray, reward: np.ndarray) -> Steps:
    state, zeros = state.astype(np.int32), np.zeros(len(state), np.int32)
    next_state = np.where(ends, NONE, np.roll(state, -1)).astype(np.int32)
    flags = (ends * TERMINATED).astype(np.uint8)
    return Steps(state, zeros, reward.astype(np.float64), next_state, zeros, flags, int(state.max()) + 1, 1)


def corridor(steps: int, seed: object) -> Steps:
    """The same 37 steps again and again."""
    return episodes_of(37, np.arange(steps) % 37, np.full(steps, -0.1))


def hidden_clock(length: int, noise: float, steps: int, seed: object) -> Steps:
    """Rewards grow through an episode of fixed length, and the state doesn't tell the time."""
    random = np.random.default_rng(seed)
    reward = np.arange(steps) % length / length + random.normal(0, noise, steps)
    return episodes_of(length, random.integers(5, size=steps) * (noise > 0), reward)


def hidden_mood(length: int, steps: int, seed: object) -> Steps:
    """Each episode draws a mean reward, which the state doesn't show."""
    random = np.random.default_rng(seed)
    reward = random.normal(size=steps // length + 1).repeat(length)[:steps] + random.normal(size=steps)
    return episodes_of(length, random.integers(20, size=steps), reward)


def sessions(steps: int, seed: int) -> Steps:
    """Hidden moods in episodes that are mostly of a step or two, and now and then of a thousand."""
    random = np.random.default_rng(seed)
    episode = np.arange(steps).repeat(np.minimum(random.zipf(2, steps), 1000))[: steps + 1]
    reward = random.normal(size=steps + 1)[episode[:-1]] + random.normal(size=steps)
    return ending(np.diff(episode) > 0, random.integers(20, size=steps), reward)


def ring(steps: int, seed: int) -> Steps:
    """An endless walk round 60 places, seen in thirds, that takes some 200 steps to forget where it was."""
    place = np.random.default_rng(seed).choice([-1, 1], steps).cumsum() % 60
    return ending(np.zeros(steps, bool), place // 20, np.cos(place / 60 * 2 * np.pi))


def new_starts(name: str, steps: int, seed: int) -> Steps:
    """Episodes start in the lowest fifth of the states at first, and in the highest from half way."""
    task: Task = task_named(name)
    usable = np.flatnonzero(np.isfinite(task.exact(0.9)))
    walk, parts = Walk(task, seed), []
    for starts in np.array_split(usable, 5)[::4]:
        walk.task = replace(task, start=np.bincount(starts, minlength=len(task.start)) / len(starts))
        parts.append(steps_of(walk.take(steps // 2)))
    return join(parts)


def shuffled(name: str, steps: int, seed: int) -> Steps:
    """A replay buffer's order, in which every step is a cut."""
    drawn, order = alone(name, steps, seed), np.random.default_rng(seed).permutation(steps)
    drawn = Steps(*(column[order] for column in drawn[:6]), drawn.states, 1)
    return drawn._replace(flags=drawn.flags & ENDS | CUT)


def _tasks(*names: str) -> dict[str, Steady]:
    return {name: Steady(partial(alone, name), task_named(name).gamma) for name in names}


def steady_streams() -> dict[str, Steady]:
    walk, lake, taxi = "random-walk-19", "FrozenLake-v1", "Taxi"
    return {
        **_tasks("random-walk", walk, "gridworld", "continuing", "random-mdp", "random-mdp-10000"),
        **_tasks(lake, "FrozenLake8x8-v1", "CliffWalking", taxi),
        "Taxi, γ = 1": Steady(partial(alone, taxi), 1),
        "no end, γ = 1": Steady(partial(alone, "continuing"), 1),
        "deterministic": Steady(corridor, 1),
        "Cauchy rewards": Steady(partial(rewarded, walk, lambda random, n: random.standard_cauchy(n)), 0.9),
        "lognormal rewards": Steady(
            partial(rewarded, walk, lambda random, n: random.lognormal(0, 2, n)), 0.9
        ),
        "a reward in 2,000 steps": Steady(
            partial(rewarded, walk, lambda random, n: random.random(n) < 5e-4), 1
        ),
        "new starts, walk": Steady(partial(new_starts, walk), 1),
        "new starts, Taxi": Steady(partial(new_starts, taxi), 0.99),
        "shuffled": Steady(partial(shuffled, lake), 0.99),
        "16 agents in bursts": Steady(partial(together, partial(alone, lake), 16, 50), 0.99),
        "100 agents in lockstep": Steady(partial(together, partial(alone, "gridworld"), 100, 0), 1),
        "aliasing": Steady(partial(alone, "aliasing"), 1, markov=False),
        "walk seen in thirds": Steady(partial(blurred, walk, lambda state: state // 7), 1, markov=False),
        "queue seen in halves": Steady(
            partial(blurred, "continuing", lambda state: state // 5), 0.9, markov=False
        ),
        "Taxi's place only": Steady(partial(blurred, taxi, lambda state: state // 20), 0.99, markov=False),
        "hidden mood": Steady(partial(hidden_mood, 100), 0.99, markov=False),
        "hidden mood, heavy-tailed lengths": Steady(sessions, 0.99, markov=False),
        "ring seen in thirds": Steady(ring, 0.99, markov=False),
        "hidden mood, 20 agents": Steady(
            partial(together, partial(hidden_mood, 50), 20, 1), 0.99, markov=False
        ),
        "hidden clock, no noise": Steady(partial(hidden_clock, 200, 0), 1, markov=False),
        "hidden clock, lockstep": Steady(
            partial(together, partial(hidden_clock, 25, 0.1), 100, 0), 1, markov=False
        ),
    }
