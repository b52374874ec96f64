import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tdstream_service.learners.steps import NONE
from tests.service.learners.streams import all_values, columns, dumped_bytes, resumed, taught

HOLDERS = [
    {"kind": "mc"},
    {"kind": "lambda_return", "lambda": 1.0},
    {"kind": "nstep", "n": 300},
    {"kind": "td_lambda", "lambda": 1.0},
]


@pytest.mark.parametrize("settings", HOLDERS, ids=lambda settings: settings["kind"])
def test_interleaved_episodes_keep_their_own_steps_as_the_pool_is_repacked(settings):
    agents, length = 200, 300
    random = np.random.default_rng(0)
    reward = random.normal(size=(agents, length))
    slot = random.permutation(np.arange(agents).repeat(length))
    state = np.argsort(np.argsort(slot, kind="stable"))  # agent × length + its steps so far
    steps = columns(state, reward.ravel()[state], np.where((state + 1) % length, state + 1, NONE), slot)
    learner = resumed(taught(steps.rows(0, 30_000), 1.0, **settings), 1.0, **settings)
    learner.learn(steps.rows(30_000))
    returns = reward[:, ::-1].cumsum(axis=1)[:, ::-1]
    assert_allclose(all_values(learner, steps.states), returns.ravel(), atol=1e-9)
    assert learner.held == 0


def test_one_long_episode_among_many_short_ones_takes_only_its_own_room():
    slot = np.concatenate([np.arange(10_000), np.zeros(200_000, int)])
    learner = taught(columns(0, 1, 0, slot), 1.0, kind="mc")
    assert learner.held == len(slot)
    assert dumped_bytes(learner) < 64 * len(slot)


def test_memory_is_given_back_when_episodes_end():
    long_episode, end = columns(0, np.ones(500_000), 0), columns([0], 1, NONE)
    learner = taught(long_episode, 1.0, kind="mc")
    learner.learn(end)
    tracemalloc.start()
    try:
        learner.learn(long_episode)
        learner.learn(end)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 200_000 < 8_000_000 < peak


@pytest.mark.parametrize(
    "settings", [{"kind": "td_lambda"}, {"kind": "td_lambda", "alpha": 0.1}, {"kind": "nstep"}], ids=str
)
def test_an_online_learners_memory_is_bounded_on_a_task_without_end(settings):
    state = np.random.default_rng(0).integers(1000, size=300_001)
    assert dumped_bytes(taught(columns(state[:-1], 1, state[1:]), 0.9, **settings)) < 200_000


def test_the_default_online_and_episodic_learners_take_112_bytes_a_state():
    steps = columns([10**5], 1, NONE)
    total = sum(dumped_bytes(taught(steps, 0.99, kind=kind)) for kind in ("td_lambda", "td0", "mc"))
    assert total / steps.states == pytest.approx(112, abs=0.1)
