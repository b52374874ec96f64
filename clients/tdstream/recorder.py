"""The resets and steps of Gymnasium environments, as transitions."""

from typing import Any

from gymnasium import Space

from tdstream.observations import Encoder, action_encoder
from tdstream.producer import Producer
from tdstream_schemas import limits

Key = int | str


class Recorder(Producer):
    """A producer for `environments` that run side by side, each known by its index.

    An environment's latest step is held until its next call shows whether the episode went on,
    so that a reset in mid-episode can still mark that step as truncated.
    """

    def __init__(
        self, stream: str, encoder: Encoder, actions: Space[Any], environments: int, **options: Any
    ) -> None:
        self._state, self._action = encoder.state, action_encoder(actions)
        self._episodes = list(range(environments)) if environments > 1 else [None]
        super().__init__(stream, bins=encoder.edges, **options)

    def begin(self, index: int, observation: Any) -> None:
        self._release(index, truncated=True)
        self._states[index] = None  # and so it stays, if the observation is refused
        self._states[index] = self._state(observation)

    def step(
        self, index: int, action: Any, reward: Any, observation: Any, terminated: Any, truncated: Any
    ) -> None:
        state = self._states[index]
        if state is None:
            # A call to `step` between episodes is an autoreset: its action was ignored.
            if not (terminated or truncated):
                self.begin(index, observation)
            return
        self._states[index] = None
        reward, next_state = float(reward), self._state(observation)
        step = state, self._action(action), reward, next_state
        self._release(index)
        self._held[index] = step
        if terminated or truncated or not abs(reward) <= limits.REWARD:  # a bad reward raises at its own call
            self._release(index, bool(terminated), bool(truncated))
        else:
            self._states[index] = next_state

    def close(self) -> None:
        try:
            for index in range(len(self._held)):
                self._release(index, truncated=True)
        finally:
            super().close()

    def _begin_run(self) -> None:
        super()._begin_run()
        self._states: list[Key | None] = [None] * len(self._episodes)  # None between episodes
        self._held: list[tuple[Key, Key | None, float, Key] | None] = [None] * len(self._episodes)

    def _release(self, index: int, terminated: bool = False, truncated: bool = False) -> None:
        if (step := self._held[index]) is not None:
            self._held[index] = None
            self.send(*step, terminated, truncated, self._episodes[index])
