from functools import partial

import numpy as np
import pytest

from benchmarks.steady_streams import alone, together
from tdstream.tasks import make_task
from tdstream_schemas.batch import TRUNCATED
from tdstream_service.learners.steps import NONE
from tdstream_service.studies.sampling import steps_of
from tests.service.learners.streams import all_values, columns, taught

FIRST = np.array([0], np.int32)
RETURNS = np.random.default_rng(0).normal(5, 2, 400)


def test_without_truncation_auto_is_the_mean_and_its_error_the_textbooks():
    learner = taught(columns(0, RETURNS, NONE), 1.0, kind="mc")
    assert learner.values(FIRST) == pytest.approx(RETURNS.mean(), rel=1e-12)
    assert learner.stderr(FIRST)() == pytest.approx(RETURNS.std(ddof=1) / 20, rel=1e-12)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(columns(0, RETURNS[:10], NONE), id="few returns"),
        pytest.param(columns(0, np.arange(10_000) % 1000 == 0, NONE), id="few rewarding events"),
        pytest.param(columns(0, np.zeros(10_000), NONE), id="no rewarding event"),
        pytest.param(columns(0, np.full(10_000, 0.1), NONE), id="equal returns"),
        pytest.param(columns(0, RETURNS, 0, flags=TRUNCATED), id="bootstrapped returns"),
    ],
)
def test_an_error_that_would_mislead_is_withheld(steps):
    learner = taught(steps, 0.9, kind="mc")
    assert np.isfinite(learner.values(FIRST)).all()
    assert np.isnan(learner.stderr(FIRST)()).all()


@pytest.mark.parametrize("settings", [{"visit": "every"}, {"alpha": 0.1}])
def test_only_the_mean_of_first_visits_has_an_error(settings):
    assert taught(columns(0, RETURNS, NONE), 1.0, kind="mc", **settings).stderr(FIRST) is None


def test_an_error_is_that_of_the_moment_it_was_asked_for():
    learner = taught(columns(0, RETURNS, NONE), 1.0, kind="mc")
    stderr = learner.stderr(FIRST)
    before = stderr()
    learner.learn(columns(0, RETURNS, NONE))
    assert stderr() == before > learner.stderr(FIRST)()


def test_nominal_95_percent_intervals_cover_the_exact_value_as_often():
    task, states, misses = make_task("random-walk"), np.arange(5, dtype=np.int32), []
    for seed in range(1000):
        learner = taught(steps_of(task.sample(2000, seed)), 1.0, kind="mc")
        misses.extend((learner.values(states) - task.exact(1.0)) / learner.stderr(states)())
    given = np.array(misses)[~np.isnan(misses)]
    assert len(given) > 3000
    assert 0.93 <= np.mean(np.abs(given) <= 1.96) <= 0.97


def test_it_holds_an_open_episodes_steps_and_has_no_value_until_the_end():
    learner = taught(columns([0, 0, 1], 1, [1, 1, 2], slot=[0, 1, 0]), 1.0, kind="mc")
    assert learner.held == 3
    assert np.isnan(all_values(learner, 3)).all()
    learner.learn(columns([2], 1, NONE))
    assert learner.held == 1
    assert all_values(learner, 3).tolist() == [3, 2, 1]


def test_no_error_is_given_while_only_the_short_episodes_of_many_agents_have_ended():
    def errors(agents):
        steps = together(partial(alone, "random-walk"), agents, 0, 20_000, 0)
        return taught(steps, 1, kind="mc").stderr(np.arange(5, dtype=np.int32))()

    assert np.isfinite(errors(2)).all()
    assert np.isnan(errors(1000)).all()
