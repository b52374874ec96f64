import time

import gymnasium
import numpy as np
import pytest

from tdstream.simulate import Simulation, make_world, scores
from tdstream_schemas.errors import BadInput, Conflict
from tests.clients.journal import trajectories


@pytest.fixture
def simulation(service, client, name):
    def make(env, stream=name, agents=1, seed=0, gamma=None, **options):
        world = make_world(env, **options)
        return Simulation(
            world, stream, client, agents=agents, seed=seed, gamma=gamma, broker=service.broker_url
        )

    return make


def errors(client, run):
    return {score.learner: score.rms for score in scores(client, run.stream, run.world.task)}


def test_agents_bring_every_learner_to_the_walks_exact_values(simulation, client, name):
    with simulation("random-walk", agents=7) as run:
        run.run(episodes=20_000)
    status = client.stream(name)
    assert (status["episodes"], status["transitions"], status["cuts"]) == (20_000, run.steps, 0)
    assert max(errors(client, run).values()) < 0.02
    assert client.value(name, "E") == pytest.approx(5 / 6, abs=0.03)


def test_agents_in_frozen_lake_reach_the_values_of_its_own_table(simulation, client, name):
    table, values = gymnasium.make("FrozenLake-v1").unwrapped.P, np.zeros(16)
    for _ in range(500):
        for state in table:
            outcomes = [outcome for action in table[state].values() for outcome in action]
            values[state] = sum(p * (r + 0.99 * values[to] * (not end)) for p, to, r, end in outcomes) / 4
    with simulation("FrozenLake-v1", agents=4) as run:
        run.run(steps=80_000)
    assert max(errors(client, run).values()) < 0.025  # all zeros would score 0.15
    assert [client.value(name, state) for state in (0, 14)] == pytest.approx(values[[0, 14]], rel=0.2)


@pytest.mark.parametrize("env", ["gridworld", "FrozenLake-v1"])
def test_a_seed_fixes_each_agents_steps_whatever_the_pace(env, simulation, client, name):
    def steps(stream, seed, rate):
        with simulation(env, stream, agents=3, seed=seed) as run:
            run.run(steps=200, rate=rate)
        assert (client.stream(stream)["transitions"], client.stream(stream)["open_episodes"]) == (200, 0)
        return sorted(map(str, trajectories(client, stream)))

    assert steps(f"{name}-a", 1, None) == steps(f"{name}-b", 1, 2000) != steps(f"{name}-c", 2, None)


def test_a_rate_holds_the_agents_back(simulation):
    with simulation("gridworld", agents=2) as run:
        began = time.monotonic()
        run.run(steps=31, rate=100)
    assert time.monotonic() - began >= 0.3


def test_a_drifting_task_is_scored_as_it_is_at_the_end(simulation, client, name):
    client.configure(name, gamma=1, learners={"moving": {"kind": "mc", "alpha": 0.02}})
    with simulation("drift") as run:
        run.run(steps=40_000)
    assert run.steps == 40_000
    assert run.world.task.exact()[0] == pytest.approx(5 / 6)
    assert errors(client, run)["moving"] < 0.15  # the earlier values are 0.47 away


def test_monte_carlo_has_no_score_on_a_task_with_no_end(simulation, client):
    with simulation("random-mdp-20") as run:
        with pytest.raises(BadInput, match="use --steps"):
            run.run(episodes=1)
        run.run(steps=50_000)
    found = errors(client, run)
    assert found["mc"] is None
    assert found["batch_td"] < 0.2


def test_a_policy_has_exact_values_only_if_it_never_varies(simulation, client, name):
    along_the_cliff = {36: 0, 35: 2} | dict.fromkeys(range(24, 35), 1)
    with simulation("CliffWalking", gamma=1, policy=along_the_cliff.__getitem__) as run:
        run.run(episodes=3)
    assert run.world.task.exact(1)[36] == pytest.approx(-13)
    assert errors(client, run)["mc"] == pytest.approx(0, abs=1e-9)

    random = np.random.default_rng(0)
    with simulation("FrozenLake-v1", f"{name}-b", policy=lambda _: random.integers(4)) as run:
        run.run(episodes=20)
    assert run.world.task is None


def test_a_stream_keeps_its_gamma_and_another_is_refused(simulation, client, name):
    client.configure(name, gamma=0.5)
    with simulation("gridworld") as run:
        assert run.gamma == 0.5
    with pytest.raises(Conflict, match=r"γ = 0\.5, not 0\.9"):
        simulation("gridworld", gamma=0.9)
