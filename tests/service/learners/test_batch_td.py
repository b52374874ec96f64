import numpy as np
import pytest

from tdstream.tasks import make_task
from tdstream_schemas.settings import BatchTDSettings
from tdstream_service.learners.batch_td import TRAPPED, UNSOLVED, BatchTD
from tdstream_service.learners.steps import NONE
from tdstream_service.studies.sampling import steps_of
from tests.service.learners.streams import columns


def solved(steps, gamma, **settings):
    learner = BatchTD(BatchTDSettings(**settings), gamma)
    learner.learn(steps)
    learner.solver()()
    return learner


def ids(*states):
    return np.array(states, np.int32).ravel()


def walk(size, hops):
    state = np.arange(size).repeat(len(hops))
    after = state + np.tile(hops, size)
    return state, np.where((after < 0) | (after >= size), NONE, after)


def grid(side):
    state = np.arange(side * side).repeat(4)
    row = np.clip(state // side + np.tile([1, -1, 0, 0], side * side), 0, side - 1)
    after = row * side + np.clip(state % side + np.tile([0, 0, 1, -1], side * side), 0, side - 1)
    return state, np.where(after == 0, NONE, after)


def tangle(size):
    after = np.random.default_rng(0).integers(size, size=4 * size)
    after[:3] = NONE
    return np.arange(size).repeat(4), after


def lopsided(size):
    state, after = walk(size, [-2, -1, 1, 2])
    repeats = np.minimum(np.random.default_rng(0).zipf(1.5, len(state)), 300)
    return state.repeat(repeats), after.repeat(repeats)


@pytest.mark.parametrize(
    ("chain", "gamma"),
    [
        pytest.param(walk(20_000, [1]), 1.0, id="long chain"),
        pytest.param(walk(3000, [-1, 1]), 1.0, id="slow walk"),
        pytest.param(grid(60), 1.0, id="grid"),
        pytest.param(tangle(20_000), 1.0, id="random graph"),
        pytest.param(tangle(500), 0.0, id="no future"),
        pytest.param(lopsided(2000), 0.9999, id="counts that no trajectory gives"),
    ],
)
def test_values_are_exact_on_chains_that_are_hard_to_solve(chain, gamma):
    state, after = chain
    random, size = np.random.default_rng(1), state.max() + 1
    name = np.append(random.permutation(size), NONE)
    # Whole values make rewards that are exact, and so a solution that is known.
    exact = np.append(random.integers(-1000, 1000, size), 0)
    reward = exact[state] - gamma * exact[after]
    values = solved(columns(name[state], reward, name[after]), gamma).values(ids(name[:-1]))
    assert values == pytest.approx(exact[:-1], abs=1e-6)


def test_a_slow_walk_lasts_as_long_as_theory_says():
    state, after = walk(5000, [-1, 1])
    place = np.arange(1, 5001)
    values = solved(columns(state, 1, after), 1.0).values(ids(range(5000)))
    assert values == pytest.approx(place * (5001 - place), rel=1e-10)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_scale_of_rewards_costs_no_precision(unit):
    state, after = walk(200, [-1, 1])
    assert solved(columns(state, unit, after), 1.0).values(ids(0)) / unit == pytest.approx(200)


def test_only_states_that_can_reach_a_closed_loop_lose_their_value():
    steps = columns([0, 0, 1, 2, 3], 1, [1, 3, 2, 1, NONE])
    learner = solved(steps, 1.0)
    assert learner.values(ids(0, 1, 2, 3)) == pytest.approx([np.nan, np.nan, np.nan, 1], nan_ok=True)
    assert [learner.why_null(state) for state in (0, 3, 99)] == [TRAPPED, None, None]
    learner.learn(columns([2], 1, NONE))
    learner.solver()()
    assert learner.values(ids(0, 1, 2, 3)) == pytest.approx([3.5, 4, 3, 1])


def test_a_value_beyond_floating_point_is_null_and_not_wrong():
    state = np.arange(200).repeat(3)
    after = np.minimum(state + np.tile([-1, 1, 1], 200), 199)  # some 2^200 steps to get out
    learner = solved(columns([*state, 200], 1, [*after, NONE]), 1.0)
    assert np.isnan(learner.values(ids(range(200)))).all()
    assert learner.why_null(100) == UNSOLVED


def test_a_state_never_left_counts_as_initial_and_has_no_value():
    learner = solved(columns([0], 1, [1]), 0.5, initial=10)
    assert learner.values(ids(0, 1, 7)) == pytest.approx([6, np.nan, np.nan], nan_ok=True)


def test_a_solve_answers_for_the_steps_counted_when_it_was_asked_for():
    learner = BatchTD(BatchTDSettings(), 1.0)
    assert learner.solver() is None
    learner.learn(columns([0], 1, NONE))
    first = learner.solver()
    learner.learn(columns([0, 1], 3, NONE))
    first()
    assert learner.values(ids(0, 1)) == pytest.approx([1, np.nan], nan_ok=True)
    learner.solver()()
    assert learner.values(ids(0, 1)) == pytest.approx([2, 3])
    assert learner.solver() is None


def test_each_action_has_its_count_q_and_advantage():
    steps = columns([0, 0, 0, 0, 1], [1, 3, 0, 4, 8], [NONE, NONE, 1, NONE, NONE])
    learner = solved(steps._replace(action=ids(5, 5, 2, NONE, NONE)), 0.5)
    first, second, unknown = learner.actions(ids(0, 1, 9))
    assert np.array(first) == pytest.approx(np.array([(2, 1, 4, 1), (5, 2, 2, -1)]))
    assert second == unknown == []


def test_the_error_of_a_one_step_episode_is_that_of_a_mean():
    reward = np.random.default_rng(0).normal(1e6, 1, 400)
    learner = solved(columns(0, reward, NONE), 1.0)
    assert learner.stderr(ids(0))() == pytest.approx([reward.std() / 20])


def test_errors_match_the_spread_of_values_over_runs():
    task, states = make_task("random-walk"), ids(range(5))
    runs = [solved(steps_of(task.sample(2000, seed)), 1.0) for seed in range(300)]
    spread = np.std([run.values(states) for run in runs], axis=0)
    assert np.mean([run.stderr(states)() for run in runs], axis=0) == pytest.approx(spread, rel=0.12)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(columns(0, np.arange(10), NONE), id="few visits"),
        pytest.param(columns(0, np.arange(10_000) < 5, NONE), id="few rewards"),
        pytest.param(columns(0, np.zeros(1000), NONE), id="no reward yet"),
        pytest.param(columns(0, np.arange(1000) % 2, [0] * 995 + [NONE] * 5), id="few episodes"),
        pytest.param(columns(0, np.arange(1000) % 2, 1), id="rests on initial"),
    ],
)
def test_an_error_that_would_mislead_is_withheld(steps):
    assert np.isnan(solved(steps, 1.0).stderr(ids(0, 50))()).all()
