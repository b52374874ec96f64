"""What every learner promises."""

from functools import cache
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tdstream_schemas import limits
from tdstream_schemas.settings import LearnerSettings
from tdstream_service.learners.registry import LEARNERS, make_learner
from tdstream_service.learners.steps import NONE
from tests.service.learners.literal import literal_values
from tests.service.learners.streams import all_values, columns, resumed, settings_of, taught, wandering

FORMS = [
    {"kind": "td0"},
    *({"kind": "nstep", "n": n} for n in (1, 4, 11)),
    *(
        {"kind": "td_lambda", "trace": trace, "lambda": lambda_}
        for trace in ("dutch", "accumulating", "replacing")
        for lambda_ in (0.0, 0.5, 1.0)
    ),
    {"kind": "mc", "visit": "first"},
    {"kind": "mc", "visit": "every"},
    {"kind": "lambda_return", "lambda": 0.7},
]
SETTINGS = [form | {"alpha": alpha} for form in FORMS for alpha in (0.1, "mean", "auto")]
SETTINGS += [{"kind": "batch_td"}, {"kind": "td_lambda"}]
STREAMS = {
    "short episodes of many agents": (1.0, {"states": 6, "agents": 7, "ending": 0.07}),
    "long episodes of two agents": (0.9, {"states": 40, "agents": 2, "ending": 0.006}),
    "one agent among many states": (0.99, {"states": 300, "agents": 1, "ending": 0.02}),
    "no future": (0.0, {"states": 5, "agents": 3, "ending": 0.05}),
}

every_learner = pytest.mark.parametrize("settings", SETTINGS, ids=lambda s: "-".join(map(str, s.values())))
every_stream = pytest.mark.parametrize("name", STREAMS)


@cache
def stream(name):
    gamma, shape = STREAMS[name]
    return wandering(seed=len(name), size=500, **shape), gamma


def test_every_kind_of_settings_is_registered_and_under_this_contract():
    kinds = {model().kind for model in get_args(get_args(LearnerSettings)[0])}
    assert kinds == set(LEARNERS) == {settings["kind"] for settings in SETTINGS}


@every_learner
@every_stream
def test_it_equals_its_literal_definition(settings, name):
    (steps, gamma), settings = stream(name), settings | {"initial": 0.5}
    learner = taught(steps, gamma, **settings)
    expected = literal_values(steps, settings_of(settings), gamma)
    assert_allclose(all_values(learner, steps.states), expected, rtol=1e-9, atol=1e-9)
    assert_array_equal(learner.visits(np.arange(steps.states, dtype=np.int32)) > 0, ~np.isnan(expected))


@every_learner
@every_stream
def test_where_batches_and_checkpoints_fall_changes_nothing(settings, name):
    steps, gamma = stream(name)
    learner = make_learner(settings_of(settings), gamma)
    edges = np.sort(np.random.default_rng(0).integers(steps.size, size=60)).tolist()
    for count, (start, stop) in enumerate(pairwise([0, *edges, steps.size])):
        if count % 3 == 0:
            learner = resumed(learner, gamma, **settings)
        met = int(max(steps.state[:stop].max(initial=0), steps.next_state[:stop].max(initial=0))) + 1
        learner.learn(
            steps.rows(start, stop)._replace(states=met, slots=int(steps.slot[: stop + 1].max()) + 1)
        )
    whole = taught(steps, gamma, **settings)
    assert_allclose(all_values(learner, steps.states), all_values(whole, steps.states), rtol=1e-9, atol=1e-9)
    assert learner.held == whole.held


@every_learner
def test_reading_changes_nothing(settings):
    steps, gamma = stream("long episodes of two agents")
    learner, states = taught(steps, gamma, **settings), np.arange(steps.states + 9, dtype=np.int32)
    values = all_values(learner, len(states))
    before = {name: array.tobytes() for name, array in learner.dump().items()}
    learner.values(states).fill(7)
    learner.visits(states).fill(7)
    learner.why_null(0)
    if stderr := learner.stderr(states):
        stderr()
    assert {name: array.tobytes() for name, array in learner.dump().items()} == before
    assert_array_equal(learner.values(states), values)


@every_learner
def test_a_state_with_no_update_behind_it_has_no_value(settings):
    learner = make_learner(settings_of(settings | {"initial": 3.0}), 0.9)
    states = np.array([0, 1, 3, limits.STATES], np.int32)
    assert np.isnan(learner.values(states)).all()
    learner.learn(columns([2], 1, NONE))
    assert not np.isnan(all_values(learner, 3)[2])
    assert np.isnan(learner.values(states)).all()
    assert not learner.visits(states).any()


@every_learner
def test_the_largest_rewards_give_finite_values(settings):
    steps, gamma = stream("short episodes of many agents")
    learner = taught(steps._replace(reward=np.sign(steps.reward) * limits.REWARD), gamma, **settings)
    assert np.isfinite(all_values(learner, steps.states)).all()


def test_a_learners_own_gamma_overrides_the_streams():
    learner = taught(columns([1, 0], [8, 0], [NONE, 1]), 0.9, kind="td0", gamma=0.5)
    assert learner.gamma == 0.5
    assert all_values(learner, 2).tolist() == [4, 8]
