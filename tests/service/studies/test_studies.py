import math
from typing import get_args

import numpy as np
import pytest

from tdstream.tasks import make_task
from tdstream_service.cli.study import Name
from tdstream_service.studies.registry import STUDIES
from tdstream_service.studies.sweeps import ALPHAS
from tdstream_service.studies.trials import Runs


def test_the_command_offers_every_study():
    assert list(get_args(Name)) == list(STUDIES)


def test_runs_that_share_a_table_do_not_touch_each_other():
    # With α = 1 a state's value is the return of its run's latest episode, which all its states share.
    task = make_task("random-walk")
    values = Runs(task, 400, 1, seed=0).errors({"kind": "mc", "alpha": 1, "initial": 0.5})[0] + task.exact()
    won = np.isclose(values[:, 2], 1)
    assert 0.4 < won.mean() < 0.6
    assert values[won].min() == pytest.approx(0.5)
    assert values[~won].max() == pytest.approx(0.5)


def test_td_beats_monte_carlo_on_the_random_walk():
    report = STUDIES["random-walk"](runs=100)
    assert report.cell("TD(0), α = 0.05", "after 100") == pytest.approx(0.035, abs=0.006)
    assert report.cell("Monte Carlo, α = 0.02", "after 100") == pytest.approx(0.08, abs=0.012)


def test_batch_td_beats_batch_monte_carlo():
    report = STUDIES["batch"](runs=50)
    assert report.cell("batch TD", "after 100") < 0.8 * report.cell("batch Monte Carlo", "after 100")


def error_at(panel, name, alpha):
    return next(line.y for line in panel.lines if line.name == name)[ALPHAS.tolist().index(alpha)]


def test_n_step_errors_are_the_textbook_ones():
    (panel,) = STUDIES["n-step"](runs=50).panels
    assert error_at(panel, "n = 1", 0.8) == pytest.approx(0.34, abs=0.02)
    assert error_at(panel, "n = 4", 0.4) == pytest.approx(0.26, abs=0.02)


def test_lambda_errors_are_the_textbook_ones_and_only_accumulating_traces_blow_up():
    offline, accumulating, dutch = STUDIES["lambda"](runs=40).panels
    assert error_at(offline, "λ = 0.8", 0.35) == pytest.approx(0.26, abs=0.02)
    assert not error_at(accumulating, "λ = 1", 1) < 2
    assert error_at(dutch, "λ = 1", 1) < 2


def test_lambda_trades_bias_for_variance():
    _, bias, variance, total = zip(*STUDIES["bias-variance"](runs=100).rows, strict=True)
    assert bias[0] > 10 * bias[-1]
    assert list(variance) == sorted(variance)
    assert min(total) < min(total[0], total[-1]) / 3


def test_after_a_change_the_running_mean_is_left_behind_and_following_catches_up():
    report = STUDIES["drift"](runs=2)
    at_end = {name: errors[-1] for name, *errors in report.rows}
    assert at_end["mc, running mean"] > 0.2
    assert at_end["mc, moving average"] < 0.1
    assert at_end["default, follow on"] < 0.05 < at_end["default, follow off"]


def test_only_monte_carlo_is_right_when_states_look_alike():
    report = STUDIES["aliasing"](runs=2)
    assert report.cell("mc", "V(ad)") == pytest.approx(0.1, abs=0.01)
    assert report.cell("batch_td", "V(ad)") == pytest.approx(0.5, abs=0.01)


def test_only_td_learns_when_nothing_ends():
    report = STUDIES["continuing"](runs=2)
    assert math.isnan(report.cell("mc", "after 100,000"))
    assert report.cell("td0", "after 100,000") < 0.1
