"""Small streams with known values, one for each mistake that is common in this field."""

import json
from pathlib import Path

import pytest

from tests.service.learners.streams import all_values, from_transitions, taught

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_learner_gives_the_values_worked_out_for_the_case(case):
    steps, ids = from_transitions(case["transitions"])
    values = all_values(taught(steps, case["gamma"], **case["learner"]), steps.states)
    assert {state: values[ids[state]] for state in case["values"]} == pytest.approx(case["values"], abs=1e-12)
