import gymnasium
import numpy as np
import pytest

from tdstream.tasks import BUILT_IN, Walk, make_task
from tdstream_schemas.batch import TERMINATED, TRUNCATED
from tdstream_schemas.errors import BadInput


def test_the_walks_have_the_textbook_values():
    assert make_task("random-walk").exact(1) == pytest.approx(np.arange(1, 6) / 6)
    assert make_task("random-walk-19").exact(1) == pytest.approx(np.arange(-9, 10) / 10)
    assert make_task("drift").later.exact(1) == pytest.approx(np.arange(5, 0, -1) / 6)


def test_the_gridworld_has_the_textbook_values():
    top = [np.nan, -14, -20, -22, -14, -18, -20, -20]
    assert make_task("gridworld").exact(1) == pytest.approx(top + top[::-1], nan_ok=True)


def test_states_that_look_alike_are_worth_the_mean_return_of_a_visit():
    assert make_task("aliasing").exact(1) == pytest.approx([0.1, 0.9, 0.5])


def test_a_task_with_no_end_has_no_values_at_gamma_one():
    task = make_task("continuing")
    assert not task.ends
    assert np.isnan(task.exact(1)).all()


def test_only_states_that_may_never_end_lose_their_value_at_gamma_one():
    policy = np.full((5, 2), 0.5)
    policy[:2] = [[0, 1], [1, 0]]  # A and B lead to each other
    policy[3] = [0, 1]  # D leads away from them
    values = make_task("random-walk", policy).exact(1)
    assert values == pytest.approx([np.nan, np.nan, np.nan, 1, 1], nan_ok=True)


def test_a_large_task_is_solved_as_exactly_as_a_small_one():
    task = make_task("random-mdp-5000")
    state, _, chance, reward, next_state = task.model
    values = task.exact(0.99)
    assert np.bincount(state, chance / 2 * (reward + 0.99 * values[next_state])) == pytest.approx(
        values, abs=1e-9
    )


@pytest.mark.parametrize(
    "name", [*sorted(set(BUILT_IN) - {"aliasing"}), "FrozenLake-v1", "CliffWalking", "Taxi"]
)
def test_sampled_steps_join_up_and_agree_with_the_exact_values(name):
    task = make_task(name)
    batch, values = task.sample(200_000, seed=1), task.exact(0.9)
    state, next_state = batch.state.codes, batch.next_state.codes
    going_on = batch.flags[:-1] == 0
    assert (state[1:] == next_state[:-1])[going_on].all()
    errors = batch.reward + 0.9 * np.where(batch.flags == TERMINATED, 0, values[next_state]) - values[state]
    assert (np.abs(np.bincount(state, errors)) <= 5 * np.sqrt(np.bincount(state, errors**2)) + 1e-6).all()


def test_a_seed_fixes_the_steps_however_they_are_taken():
    task = make_task("Taxi")
    walk = Walk(task, 3)
    parts = [walk.take(7), walk.take(1000, episodes=1), walk.take(500)]
    states = np.concatenate([part.state.codes for part in parts])
    assert (states == task.sample(len(states), 3).state.codes).all()
    assert (states != task.sample(len(states), 4).state.codes).any()


def test_a_time_limit_truncates():
    always_south = np.eye(6)[[0] * 500]
    flags = make_task("Taxi", always_south).sample(400, 0).flags
    limit = gymnasium.spec(make_task("Taxi").name).max_episode_steps
    assert np.flatnonzero(flags).tolist() == [limit - 1, 2 * limit - 1]
    assert set(flags) == {0, TRUNCATED}


@pytest.mark.parametrize(
    ("name", "policy", "message"),
    [
        ("random-wlak", None, "not a built-in task .random-walk"),
        ("CartPole-v1", None, "no transition table"),
        ("random-mdp-0", None, "size must be"),
        ("random-walk", np.ones((5, 2)), "sum to 1"),
    ],
)
def test_a_bad_name_or_policy_is_explained(name, policy, message):
    with pytest.raises(BadInput, match=message):
        make_task(name, policy)
