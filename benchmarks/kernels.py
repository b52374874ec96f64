"""The learners' kernels against rlax and JAX, on the same steps, in float64, with the values compared.

Run `python -m benchmarks.kernels`. Ours are timed through `learn`, in batches, from an empty table.
A peer gets all its steps in one jitted call, compiled beforehand, with its arrays already on the device.
"""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import rlax

from tdstream_schemas.batch import TERMINATED
from tdstream_schemas.settings import (
    LambdaReturnSettings,
    LearnerSettings,
    StreamSettings,
    TD0Settings,
    TDLambdaSettings,
)
from tdstream_service.learners.registry import make_learner
from tdstream_service.learners.steps import NONE, Floats, Steps

jax.config.update("jax_enable_x64", True)

STATES, EPISODE, BATCH = 10_000, 1000, 65_536
GAMMA, LAMBDA, ALPHA = 0.99, 0.9, 0.1
STEPS = 2_000_000
DENSE_STEPS = 50_000  # a dense trace is too slow for more


class Row(NamedTuple):
    """Steps a second in each round, in which we and the peer run one after the other."""

    work: str
    peer: str
    target: float
    ours: list[float]
    theirs: list[float]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]


def episodes(states: int = STATES, agents: int = 1) -> Steps:
    """Episodes of agents that move in turn. None revisits a state, so a peer may apply one in one scatter."""
    random = np.random.default_rng(0)
    state = np.array(
        [random.choice(states, EPISODE, replace=False) for _ in range(STEPS // EPISODE)], np.int32
    )
    next_state = np.column_stack([state[:, 1:], np.full(len(state), NONE, np.int32)])
    state, next_state = (a.reshape(-1, agents, EPISODE).swapaxes(1, 2).ravel() for a in (state, next_state))
    slot = np.arange(STEPS, dtype=np.int32) % agents
    flags = np.where(next_state == NONE, TERMINATED, 0).astype(np.uint8)
    return Steps(
        state, np.zeros_like(state), random.normal(size=STEPS), next_state, slot, flags, states, agents
    )


def learn(settings: LearnerSettings, steps: Steps) -> Any:
    learner = make_learner(settings, GAMMA)
    for start in range(0, steps.size, BATCH):
        learner.learn(steps.rows(start, start + BATCH))
    return learner


@jax.jit
def rlax_td0(state: Any, reward: Any, discount: Any, next_state: Any) -> Any:
    def step(values: Any, transition: Any) -> Any:
        s, r, d, s_next = transition
        return values.at[s].add(ALPHA * rlax.td_learning(values[s], r, d, values[s_next])), None

    return jax.lax.scan(step, jnp.zeros(STATES), (state, reward, discount, next_state))[0]


@jax.jit
def rlax_lambda_return(*columns: Any) -> Any:
    def episode(values: Any, transitions: Any) -> Any:
        s, r, d, s_next = transitions
        return values.at[s].add(ALPHA * rlax.td_lambda(values[s], r, d, values[s_next], LAMBDA)), None

    return jax.lax.scan(episode, jnp.zeros(STATES), [column.reshape(-1, EPISODE) for column in columns])[0]


@partial(jax.jit, static_argnames="dutch")
def dense_trace(*columns: Any, dutch: bool) -> Any:
    def step(carry: Any, transition: Any) -> Any:
        (values, trace, old), (s, r, d, s_next) = carry, transition
        value, next_value = values[s], values[s_next]
        trace = trace.at[s].add(1 - ALPHA * trace[s] if dutch else 1)
        values += ALPHA * (r + d * next_value - (old if dutch else value)) * trace
        if dutch:
            values = values.at[s].add(-ALPHA * (value - old))
        return (values, d * LAMBDA * trace, next_value), None

    return jax.lax.scan(step, (jnp.zeros(STATES), jnp.zeros(STATES), 0.0), columns)[0][0]


def rate(run: Callable[[], Any], steps: int) -> float:
    start = time.perf_counter()
    run()
    return steps / (time.perf_counter() - start)


def race(
    settings: LearnerSettings, peer: Callable[..., Any], steps: Steps, peer_steps: int, rounds: int
) -> tuple[list[float], list[float]]:
    shared = steps.rows(0, peer_steps)
    discount = np.where(shared.next_state == NONE, 0, GAMMA)
    columns = jax.device_put((shared.state, shared.reward, discount, np.maximum(shared.next_state, 0)))
    values: Floats = learn(settings, shared).values(np.arange(STATES, dtype=np.int32))
    np.testing.assert_allclose(np.nan_to_num(values), peer(*columns), rtol=0, atol=1e-9)
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(rate(lambda: learn(settings, steps), steps.size))
        theirs.append(rate(lambda: peer(*columns).block_until_ready(), peer_steps))
    return ours, theirs


def rows(rounds: int = 7) -> list[Row]:
    """Each kernel against its peer. Raises AssertionError if their values differ."""
    run = partial(race, steps=episodes(), rounds=rounds)
    traces = [
        Row(
            f"TD(λ), {trace} traces",
            "a dense trace in jitted JAX",
            target,
            *run(
                TDLambdaSettings(alpha=ALPHA, lambda_=LAMBDA, trace=trace),
                partial(dense_trace, dutch=trace == "dutch"),
                peer_steps=DENSE_STEPS,
            ),
        )
        for trace, target in (("accumulating", 150), ("dutch", 100))
    ]
    td0 = run(TD0Settings(alpha=ALPHA), rlax_td0, peer_steps=STEPS)
    offline = run(LambdaReturnSettings(alpha=ALPHA, lambda_=LAMBDA), rlax_lambda_return, peer_steps=STEPS)
    return [
        Row("TD(0)", "rlax td_learning in a jitted scan", 2, *td0),
        *traces,
        Row("offline λ-return", "rlax td_lambda in a jitted scan", 2, *offline),
    ]


def print_default_learners() -> None:
    defaults = StreamSettings().learners
    print(f"\n| ns a step | {' | '.join(defaults)} |\n" + "|---" * (1 + len(defaults)) + "|")
    for states, agents in (STATES, 1), (STATES, 1000), (10**6, 1), (10**6, 1000):
        steps = episodes(states, agents)
        runs = [partial(learn, settings, steps) for settings in defaults.values()]
        cells = " | ".join(f"{1e9 / median(rate(run, STEPS) for _ in range(3)):.0f}" for run in runs)
        print(f"| {states:,} states, {agents:,} interleaved | {cells} |")


def main() -> None:
    print("| kernel | steps/s | against | steps/s | ratio (range) | target |\n" + "|---" * 6 + "|")
    for row in rows():
        ratio = median(row.ratios)
        print(
            f"| {row.work} | {median(row.ours):,.0f} | {row.peer} | {median(row.theirs):,.0f} "
            f"| {ratio:.1f}× ({min(row.ratios):.1f}–{max(row.ratios):.1f}) "
            f"| {row.target}×, {'met' if ratio >= row.target else 'NOT met'} |"
        )
    print_default_learners()


if __name__ == "__main__":
    main()
