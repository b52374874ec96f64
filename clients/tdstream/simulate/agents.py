"""One simulated agent: a connection, and a source of steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import Discrete

from tdstream.gym import Publish
from tdstream.producer import Producer
from tdstream.tasks import Task, Walk
from tdstream_schemas.batch import TERMINATED, TRUNCATED, Keyed
from tdstream_schemas.errors import BadInput
from tdstream_schemas.keys import state_key

Policy = Callable[[Any], Any]

# A batch is a message of its own, while single steps join up when the broker is slow.
_FEW = 64


class Agent(Protocol):
    def advance(self, steps: int, episodes: int, last: bool) -> tuple[int, int]:
        """Send steps until either count is met, and return both counts. `last` says that no more follow."""

    @property
    def producer(self) -> Producer: ...


class WalkAgent:
    """Walks a built-in task in compiled code, and sends whole batches."""

    def __init__(self, task: Task, seed: np.random.SeedSequence, producer: Producer) -> None:
        self.walk, self.producer = Walk(task, seed), producer
        self._states, self._actions = (
            None if labels is None else list(map(state_key, labels))
            for labels in (task.labels, task.action_labels)
        )

    def advance(self, steps: int, episodes: int, last: bool) -> tuple[int, int]:
        batch = self.walk.take(steps, episodes)
        assert batch.next_state is not None and batch.action is not None
        ended = int(np.count_nonzero(batch.flags))
        # A task with no end stays open, so that Monte Carlo is seen to wait.
        if last and not batch.flags[-1] and self.walk.task.ends:
            batch.flags[-1] = TRUNCATED
        state, next_state = (
            Keyed(batch.state.codes, self._states),
            Keyed(batch.next_state.codes, self._states),
        )
        action = Keyed(batch.action.codes, self._actions)
        if len(batch) > _FEW:
            self.producer.send_columns(replace(batch, state=state, next_state=next_state, action=action))
        else:
            rows = _keys(state), _keys(action), batch.reward.tolist(), _keys(next_state), batch.flags.tolist()
            for s, a, r, s_next, flags in zip(*rows, strict=True):
                self.producer.send(s, a, r, s_next, flags == TERMINATED, flags == TRUNCATED)
        return len(batch), ended


class GymAgent:
    """Drives a wrapped Gymnasium environment, at random unless it has a policy."""

    def __init__(self, env: Publish, seed: np.random.SeedSequence, policy: Policy | None) -> None:
        env_seed, action_seed = seed.generate_state(2).tolist()
        env.action_space.seed(action_seed)
        self._env, self._policy, self.producer = env, policy, env.producer
        self._observation, _ = env.reset(seed=env_seed)

    def advance(self, steps: int, episodes: int, last: bool) -> tuple[int, int]:
        taken = ended = 0
        while taken < steps and ended < episodes:
            self._observation, _, terminated, truncated, _ = self._env.step(self._action())
            taken += 1
            if terminated or truncated:
                ended += 1
                self._observation, _ = self._env.reset()
        if last:
            self._env.reset()  # which marks an unfinished episode as truncated
        return taken, ended

    def _action(self) -> Any:
        space = self._env.action_space
        if self._policy is None:
            return space.sample()
        action = self._policy(self._observation)
        if isinstance(space, Discrete) and action not in space:
            raise BadInput(f"the policy returned {action!r:.60}, which is not an action of {space}")
        return action


def _keys(column: Keyed) -> list[Any]:
    codes: list[int] = column.codes.tolist()
    return codes if column.keys is None else [column.keys[code] for code in codes]
