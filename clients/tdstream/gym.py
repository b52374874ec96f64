"""Wrappers that publish every step of a Gymnasium environment, whoever drives it."""

import warnings
from copy import deepcopy
from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from tdstream.observations import Bins, Bound, Encode, make_encoder
from tdstream.recorder import Recorder
from tdstream_schemas.errors import BadInput

__all__ = ["Publish", "PublishVector"]

_OVERWRITTEN = (
    "tdstream left out the last step of a truncated episode: every final observation so far has equalled the "
    "next episode's first, as when an environment reuses its array. Have it return a copy"
)


class Publish(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Publish each step of `env` to `stream`, and change nothing that the caller sees.

    Continuous observations need `bins` (a count, or for each number a count or its edges; `low` and
    `high` bound the counts) or `encode` (a function from an observation to its state). Other options,
    such as `gamma`, `broker`, `agent` and `token`, are the Producer's.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        stream: str,
        *,
        bins: Bins | None = None,
        low: Bound | None = None,
        high: Bound | None = None,
        encode: Encode | None = None,
        **options: Any,
    ) -> None:
        if isinstance(env, VectorEnv):
            raise BadInput("this is a vector environment; wrap it in PublishVector")
        super().__init__(env)
        encoder = make_encoder(env.observation_space, bins, low, high, encode)
        self.producer = Recorder(stream, encoder, env.action_space, 1, **options)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.producer.begin(0, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = result = self.env.step(action)
        self.producer.step(0, action, reward, observation, terminated, truncated)
        return result

    def flush(self) -> None:
        """Wait until the steps are on the service's disk, but for the latest of an unfinished episode."""
        self.producer.flush()

    def close(self) -> None:
        """End an unfinished episode as truncated, wait for the service, and close the environment."""
        try:
            self.producer.close()
        finally:
            self.env.close()


class PublishVector(VectorWrapper):
    """`Publish` for a vector environment, in any autoreset mode, over one connection."""

    def __init__(
        self,
        env: VectorEnv,
        stream: str,
        *,
        bins: Bins | None = None,
        low: Bound | None = None,
        high: Bound | None = None,
        encode: Encode | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise BadInput("this is not a vector environment; wrap it in Publish")
        super().__init__(env)
        # The attribute comes first, since environments of one class can share their metadata dict.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._same_step = mode is AutoresetMode.SAME_STEP
        encoder = make_encoder(env.single_observation_space, bins, low, high, encode)
        self.producer = Recorder(stream, encoder, env.single_action_space, env.num_envs, **options)
        # Gymnasium resets before it copies `final_obs`, which a reused array then no longer holds.
        self._finals_hold = isinstance(env.single_observation_space, gymnasium.spaces.Discrete)
        if self._same_step and isinstance(inner := env.unwrapped, SyncVectorEnv) and not self._finals_hold:
            inner.envs = [_KeepFinal(each) for each in inner.envs]
            self._finals_hold = True

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask")  # read first: Gymnasium pops it
        observations, info = self.env.reset(seed=seed, options=options)
        for index, observation in enumerate(iterate(self.observation_space, observations)):
            if mask is None or mask[index]:
                self.producer.begin(index, observation)
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = result = self.env.step(actions)
        rows = zip(
            iterate(self.action_space, actions),
            rewards.tolist(),
            iterate(self.observation_space, observations),
            terminated.tolist(),
            truncated.tolist(),
            strict=True,
        )
        for index, (action, reward, observation, ends, stops) in enumerate(rows):
            if self._same_step and (ends or stops):
                final = info["final_obs"][index]
                self._finals_hold = self._finals_hold or not data_equivalence(final, observation, exact=True)
                if ends or self._finals_hold:
                    self.producer.step(index, action, reward, final, ends, stops)
                else:
                    warnings.warn(_OVERWRITTEN, stacklevel=2)
                self.producer.begin(index, observation)
            else:
                self.producer.step(index, action, reward, observation, ends, stops)
        return result

    def flush(self) -> None:
        """Wait until the steps are on the service's disk, but for the latest of an unfinished episode."""
        self.producer.flush()

    def close(self, **kwargs: Any) -> None:
        """End unfinished episodes as truncated, wait for the service, and close the environments."""
        try:
            self.producer.close()
        finally:
            self.env.close(**kwargs)


class _KeepFinal(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Copies an episode's last observation, before a reset can write over it."""

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        kept = deepcopy(observation) if terminated or truncated else observation
        return kept, reward, terminated, truncated, info
