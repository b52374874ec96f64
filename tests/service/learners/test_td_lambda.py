from collections import Counter, defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tdstream_service.learners.steps import NONE
from tests.service.learners.literal import events, literal_values
from tests.service.learners.streams import all_values, columns, resumed, settings_of, taught, wandering


def true_online(steps, gamma, lambda_, alpha):
    """True online TD(λ) for one agent (van Seijen and Sutton, 2014), with one-hot features."""
    values, trace, old = np.zeros(steps.states), np.zeros(steps.states), 0.0
    for _, step in events(steps):
        if not step:
            trace[:], old = 0, 0.0
            continue
        state, reward, next_state = step
        value, next_value = values[state], 0.0 if next_state is None else values[next_state]
        trace *= gamma * lambda_
        trace[state] += 1 - alpha * trace[state]
        values += alpha * (reward + gamma * next_value - old) * trace
        values[state] -= alpha * (value - old)
        old = next_value
    return values


def dutch_step_by_step(steps, gamma, lambda_, alpha):
    values, traces, old = np.zeros(steps.states), defaultdict(Counter), {}
    for slot, step in events(steps):
        if not step:
            traces[slot].clear()
            continue
        state, reward, next_state = step
        next_value = 0.0 if next_state is None else values[next_state]
        target = reward + gamma * next_value
        for traced, trace in traces[slot].items():
            values[traced] += trace * (target - old[slot])
        values[state] += alpha * (target - values[state])
        for trace in traces.values():
            trace[state] *= 1 - alpha
        traces[slot][state] += alpha
        for traced in traces[slot]:
            traces[slot][traced] *= gamma * lambda_
        old[slot] = next_value
    return values


def lockstep(agents, length):
    """Every agent takes each step of a chain before any takes the next. The last step earns 1."""
    state = np.arange(length).repeat(agents)
    last = state == length - 1
    return columns(state, last, np.where(last, NONE, state + 1), np.tile(np.arange(agents), length))


@pytest.mark.parametrize("alpha", [0.1, 1.0])
@pytest.mark.parametrize("lambda_", [0.0, 0.9, 1.0])
def test_with_one_agent_dutch_traces_are_true_online_td_lambda(alpha, lambda_):
    steps = wandering(seed=1, size=3000, states=30, agents=1, ending=0.001)
    learner = taught(steps, 0.95, kind="td_lambda", alpha=alpha, lambda_=lambda_)
    assert_allclose(all_values(learner, 30), true_online(steps, 0.95, lambda_, alpha), rtol=1e-9)


@pytest.mark.parametrize("lambda_", [0.0, 0.9, 1.0])
def test_dutch_traces_of_many_agents_follow_the_forward_view_at_a_step_size_of_one(lambda_):
    steps = wandering(seed=2, size=600, states=8, agents=9, ending=0.03)
    settings = {"kind": "td_lambda", "alpha": 1.0, "lambda": lambda_}
    expected = literal_values(steps, settings_of(settings), 1.0)
    assert_allclose(all_values(taught(steps, 1.0, **settings), 8), expected, rtol=1e-9)


@pytest.mark.parametrize("alpha", [1e-5, 0.1])
def test_a_trace_survives_100_000_visits_to_its_state_by_other_agents(alpha):
    random = np.random.default_rng(0)
    slot = np.concatenate([[3], random.integers(3, size=100_000), [3]])
    steps = columns(0, random.normal(1, size=len(slot)), 0, slot)
    learner = taught(steps, 0.9, kind="td_lambda", alpha=alpha)
    assert_allclose(all_values(learner, 1), dutch_step_by_step(steps, 0.9, 0.9, alpha), rtol=1e-9)


@pytest.mark.parametrize("alpha", [0.1, "mean", "auto"])
def test_a_thousand_agents_in_lockstep_stay_within_the_returns(alpha):
    values = all_values(taught(lockstep(1000, 3), 1.0, kind="td_lambda", alpha=alpha, lambda_=0.9), 3)
    assert_allclose(values, [0.81, 0.9, 1], rtol=1e-9)


@pytest.mark.parametrize("gamma", [0.6, 0.999, 1.0])
def test_auto_follows_its_definition_as_visits_mount_and_traces_fade(gamma):
    steps = wandering(seed=3, size=2500, states=2, agents=3, ending=0.001)
    expected = literal_values(steps, settings_of({"kind": "td_lambda"}), gamma)
    assert_allclose(all_values(taught(steps, gamma, kind="td_lambda"), 2), expected, rtol=1e-9)


def test_auto_keeps_each_visits_share_when_its_running_product_is_rescaled():
    steps = wandering(seed=3, size=2000, states=2, agents=100, ending=0.0)
    learner = taught(steps, 0.99, kind="td_lambda")
    assert learner.dump()["table"].view(learner.ROW)["epoch"].max() >= 2
    expected = literal_values(steps, settings_of({"kind": "td_lambda"}), 0.99)
    assert_allclose(all_values(learner, 2), expected, rtol=1e-9)


def test_by_default_many_agents_on_a_task_without_end_reach_its_value():
    agents = 1000
    state = np.random.default_rng(0).integers(100, size=201 * agents)
    steps = columns(state[:-agents], 1, state[agents:], np.arange(200 * agents) % agents)
    assert_allclose(all_values(taught(steps, 0.99, kind="td_lambda"), 100), 100, rtol=0.01)


def test_by_default_states_met_for_the_first_time_pass_on_all_the_credit():
    values = all_values(taught(lockstep(1, 500), 0.99, kind="td_lambda"), 500)
    assert_allclose(values, 0.99 ** np.arange(500)[::-1], rtol=1e-9)


@pytest.mark.parametrize("lambda_", [0.0, 0.5, 0.9])
def test_under_auto_a_state_visited_once_shows_the_credit_of_its_whole_episode(lambda_):
    values = all_values(taught(lockstep(1, 37), 0.99, kind="td_lambda", lambda_=lambda_), 37)
    assert_allclose(values, (0.99 * lambda_) ** np.arange(37)[::-1], rtol=1e-9)


@pytest.mark.parametrize(("alpha", "trace"), [("auto", "dutch"), (1.0, "dutch"), (1.0, "accumulating")])
def test_undecayed_credit_crosses_an_episode_of_a_million_states(alpha, trace):
    learner = taught(lockstep(1, 10**6), 1.0, kind="td_lambda", alpha=alpha, trace=trace, lambda_=1.0)
    assert_allclose(all_values(learner, 10**6), 1)


def test_a_learner_that_diverges_stops_says_why_and_stays_stopped_after_a_restart():
    settings = {"kind": "td_lambda", "trace": "accumulating", "alpha": 0.9, "lambda": 1.0}
    steps = wandering(seed=4, size=2000, states=3, agents=1, ending=0.01)
    learner, largest = taught(steps.rows(0, 1), 0.99, **settings), 0.0
    for row in range(1, steps.size):
        learner.learn(steps.rows(row, row + 1))
        largest = max(largest, np.nan_to_num(np.abs(all_values(learner, 3))).max())
    assert largest <= 100 * np.abs(steps.reward).max() / (1 - 0.99)
    for stopped in learner, resumed(learner, 0.99, **settings), taught(steps, 0.99, **settings):
        stopped.learn(steps)
        assert "accumulating traces overshoot at alpha 0.9" in stopped.diverged
        assert stopped.why_null(0) == stopped.diverged
        assert np.isnan(all_values(stopped, 3)).all()
