import subprocess
import sys
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from tdstream.gym import Publish, PublishVector
from tdstream_schemas.errors import BadInput
from tests.clients.journal import trajectories

ENDED = [("[0]", "[1]", "on"), ("[1]", "[2]", "on"), ("[2]", None, "terminated")]
TIMED_OUT = [("[0]", "[1]", "on"), ("[1]", "[2]", "truncated")]


class Corridor(gymnasium.Env):
    """Three steps to the end, worth 1 each. It writes every observation into the same array."""

    metadata: ClassVar = {}
    observation_space = gymnasium.spaces.MultiDiscrete([4])
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, limit=None, reuse=True):
        self.place, self.limit, self.reuse = np.zeros(1, np.int64), limit, reuse

    def reset(self, *, seed=None, options=None):
        self.place[0] = 0
        return self.place, {}

    def step(self, action):
        self.place += 1
        place = int(self.place[0])
        return self.place if self.reuse else self.place.copy(), 1.0, place == 3, place == self.limit, {}


@pytest.fixture
def to(service, name):
    return {"stream": name, "broker": service.broker_url, "gamma": 1}


@pytest.fixture
def published(client, name):
    def read():
        status = client.stream(name)
        assert (status["cuts"], status["open_episodes"]) == (0, 0)
        return trajectories(client, name)

    return read


def play(env, steps):
    env.reset()
    for _ in range(steps):
        env.step(1)


def test_terminated_and_truncated_stay_apart_though_the_array_is_reused(to, published, client, name):
    with Publish(Corridor(), **to) as env:
        play(env, 3)
        env.unwrapped.limit = 2
        play(env, 2)
    assert published() == [ENDED, TIMED_OUT]
    assert client.value(name, [0], "mc") == 3


def test_a_reset_or_a_close_in_mid_episode_truncates(to, published):
    with Publish(Corridor(), **to) as env:
        play(env, 2)
        play(env, 0)
        play(env, 2)
    assert published() == [TIMED_OUT, TIMED_OUT]


def test_after_a_flush_the_episode_goes_on_or_is_truncated_by_a_reset(to, published, client, name):
    with Publish(Corridor(), **to) as env:
        play(env, 2)
        env.flush()
        assert client.stream(name)["transitions"] == 1
        env.step(1)
        play(env, 2)
        env.flush()
        env.reset()
    assert published() == [ENDED, TIMED_OUT]


def test_an_autoreset_inside_the_wrapper_is_no_step(to, published):
    with Publish(gymnasium.wrappers.Autoreset(Corridor()), **to) as env:
        play(env, 7)
    assert published() == [ENDED, ENDED]


def test_a_program_that_never_closes_loses_nothing(to, client, name):
    program = (
        "import gymnasium; from tdstream.gym import Publish;"
        f"env = Publish(gymnasium.make('FrozenLake-v1'), **{to}); env.reset(); env.step(0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert [step[2] for (step,) in trajectories(client, name)] == ["truncated"]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_every_autoreset_mode_gives_whole_episodes_and_nothing_between(vector, mode, to, published):
    reuse = vector is SyncVectorEnv
    makers = [lambda: Corridor(None, reuse), lambda: Corridor(2, reuse)]
    env = PublishVector(vector(makers, autoreset_mode=mode), **to)
    env.reset()
    for _ in range(12):
        _, _, terminated, truncated, _ = env.step(np.array([0, 1]))
        if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
            env.reset(options={"reset_mask": terminated | truncated})
    env.close()
    ended, timed_out = (3, 4) if mode is AutoresetMode.NEXT_STEP else (4, 6)
    assert sorted(published(), key=len) == [TIMED_OUT] * timed_out + [ENDED] * ended


def test_a_final_observation_that_was_written_over_is_never_published(to, published):
    env = PublishVector(AsyncVectorEnv([lambda: Corridor(2)], autoreset_mode=AutoresetMode.SAME_STEP), **to)
    env.reset()
    env.step(np.array([0]))
    with pytest.warns(UserWarning, match="reuses its array"):
        env.step(np.array([0]))
    env.close()
    assert published() == [[("[0]", "[1]", "truncated")]]


def test_any_process_can_ask_about_a_raw_observation_of_a_binned_stream(to, client, name):
    env = PublishVector(gymnasium.make_vec("CartPole-v1", 4), bins=3, low=-1, high=1, **to)
    env.action_space.seed(0)
    observations, _ = env.reset(seed=0)
    for _ in range(100):
        env.step(env.action_space.sample())
    env.close()
    (row,) = client.query(name, [observations[0]])["values"]
    assert row["state"] == "bin[1,1,1,1]"
    assert row["value"] > 5
    assert client.stream(name)["cuts"] == 0


def test_encode_names_the_states(to, published):
    with Publish(Corridor(), encode=lambda place: "far" if place[0] else "near", **to) as env:
        play(env, 2)
    assert published() == [[("near", "far", "on"), ("far", "far", "truncated")]]


def test_a_reward_that_is_not_a_number_raises_at_its_own_step(to):
    with Publish(gymnasium.wrappers.TransformReward(Corridor(), lambda _: np.nan), **to) as env:
        env.reset()
        with pytest.raises(BadInput, match="reward must be a finite number"):
            env.step(0)


def test_the_wrong_wrapper_names_the_right_one(to):
    with pytest.raises(BadInput, match="PublishVector"):
        Publish(SyncVectorEnv([Corridor]), **to)
    with pytest.raises(BadInput, match=r"in Publish$"):
        PublishVector(Corridor(), **to)
