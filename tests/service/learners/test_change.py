import numpy as np
import pytest

from benchmarks.changing_streams import q_learning
from benchmarks.following import moves
from benchmarks.steady_streams import alone, corridor, steady_streams
from tdstream_service.learners.change import ChangeDetector
from tdstream_service.learners.history import ROWS
from tdstream_service.learners.steps import join
from tests.service.learners.streams import columns

STEADY = steady_streams()


def raised(steps, *positions):
    """`steps` with rewards that rise by 1 at each of `positions`."""
    return steps._replace(reward=steps.reward + np.searchsorted(positions, np.arange(steps.size), "right"))


def after_one_test(steps, gamma=1.0):
    detector = ChangeDetector(gamma)
    detector.learn(steps)
    detector.solver()()
    return detector


@pytest.mark.parametrize("name", STEADY)
def test_a_steady_stream_never_moves(name):
    draw, gamma, _ = STEADY[name]
    assert not any(moves(ChangeDetector(gamma), draw(20_000, 0)))


def test_a_sudden_change_is_found_soon_and_placed_closely():
    detector = ChangeDetector(1.0)
    (moved_at,) = moves(detector, raised(alone("random-walk", 30_000, 0), 20_000))
    assert moved_at < 22_500
    assert 20_000 <= detector.start < 20_600


def test_a_change_in_a_deterministic_task_is_found():
    assert 6000 <= after_one_test(raised(corridor(10_000, 0), 6000)).start < 6600


def test_a_change_among_many_agents_is_found():
    steps = raised(STEADY["16 agents in bursts"].draw(40_000, 0), 30_000)
    assert 30_000 <= after_one_test(steps).start < 32_000


def test_one_test_moves_past_every_change():
    steps = raised(alone("random-walk", 100_000, 0), 30_000, 60_000, 85_000)
    assert 85_000 <= after_one_test(steps).start < 88_000


def test_an_agent_in_training_is_followed_at_a_bounded_cost():
    steps, detector = join([stage for stage, _ in q_learning("Taxi", 1000, seed=0)]), ChangeDetector(0.99)
    relearned = sum(fed - detector.start for fed in moves(detector, steps))
    assert detector.start > steps.size / 2
    assert relearned <= 3 * detector.start


def test_neither_batches_nor_checkpoints_change_what_it_keeps_or_finds():
    steps = raised(alone("gridworld", 20_000, 0), 12_000)
    detector = ChangeDetector(1.0)
    for first in range(0, steps.size, 777):
        detector.learn(steps.rows(first, first + 777))
        arrays, detector = detector.dump(), ChangeDetector(1.0)
        detector.restore({name: array.copy() for name, array in arrays.items()})
    detector.solver()()
    whole, resumed = after_one_test(steps), ChangeDetector(1.0)
    for name, array in whole.dump().items():
        assert np.array_equal(detector.dump()[name], array), name
    resumed.restore(detector.dump())
    assert resumed.start == whole.start >= 12_000


def test_few_single_steps_call_for_a_test():
    steps, detector, tests = alone("random-walk", 3000, 0), ChangeDetector(1.0), 0
    for step in range(steps.size):
        detector.learn(steps.rows(step, step + 1))
        if test := detector.solver():
            test()
            tests += 1
    assert 0 < tests <= 15


def test_it_keeps_a_small_part_of_steps_that_never_repeat():
    random, detector = np.random.default_rng(0), ChangeDetector(0.9)
    steps = columns(random.integers(10**6, size=10**6), 0, random.integers(10**6, size=10**6))
    for _ in range(5):
        detector.learn(steps)
    assert len(detector.dump()["keys"]) < 100 * ROWS
