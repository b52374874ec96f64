"""What agents are simulated in: a built-in task or a Gymnasium environment."""

import copy
from typing import Any

import gymnasium
import numpy as np

from tdstream.gym import Publish
from tdstream.observations import Bins, Bound, Encode, make_encoder
from tdstream.producer import Producer
from tdstream.simulate.agents import Agent, GymAgent, Policy, WalkAgent
from tdstream.tasks import Task
from tdstream.tasks.built_in import built_in_task
from tdstream.tasks.model import END
from tdstream.tasks.toy_text import make_env, table_task
from tdstream_schemas.errors import BadInput


class TaskWorld:
    """A built-in task."""

    burst = 2**16  # the steps that an agent takes at a time when nothing paces it
    edges = None
    known_from_start = True

    def __init__(self, task: Task) -> None:
        self.task, self.gamma, self.ends = task, task.gamma, task.ends
        self._agents: list[WalkAgent] = []
        task.sample(0)  # compiles now, so that a paced run doesn't begin in arrears

    def agent(self, stream: str, seed: np.random.SeedSequence, **connection: Any) -> Agent:
        self._agents.append(WalkAgent(self.task, seed, Producer(stream, **connection)))
        return self._agents[-1]

    @property
    def changes(self) -> bool:
        return self.task.later is not None

    def change(self) -> None:
        self.task = self.task.later or self.task
        for agent in self._agents:
            agent.walk.task = self.task


class GymWorld:
    """A Gymnasium environment. Its `task` is known if it has a table and states are its observations."""

    burst = 256
    gamma = 0.99
    ends = True
    changes = False

    def __init__(self, name: str, policy: Policy | None, **encoding: Any) -> None:
        self._name, self._policy, self._encoding = name, policy, encoding
        with make_env(name) as env:
            self.edges = make_encoder(env.observation_space, **encoding).edges
            self._table = table_task(env) if encoding["encode"] is None else None
        self._template = make_env(name) if self._table else None
        self.known_from_start = policy is None
        self._chosen: dict[int, int] = {}

    def agent(self, stream: str, seed: np.random.SeedSequence, **connection: Any) -> Agent:
        env = Publish(self._new_env(), stream, **self._encoding, **connection)
        return GymAgent(env, seed, self._watched if self._policy and self._table else self._policy)

    def change(self) -> None:
        """An environment's changes are its own affair."""

    @property
    def task(self) -> Task | None:
        """A user's policy counts as known if it has never chosen two actions in one state."""
        table = self._table
        if self._policy is None or table is None:
            return table
        # Follow the policy outward, so that it is asked only about states that it can reach.
        policy = np.full((table.states, table.actions), 1 / table.actions)
        model, seen = table.model, set[int]()
        waiting = set(np.flatnonzero(table.start).tolist())
        while waiting:
            seen.add(state := waiting.pop())
            action = self._watched(state)
            if self._table is None or action not in range(table.actions):
                return None
            policy[state] = np.arange(table.actions) == action
            outcomes = (model.state == state) & (model.action == action) & (model.chance > 0)
            waiting |= set(model.next_state[outcomes].tolist()) - seen - {END}
        return table.under(policy)

    def _new_env(self) -> gymnasium.Env[Any, Any]:
        if self._template is None:
            return make_env(self._name)
        # Copies share the table, which for Taxi would cost each agent a megabyte and most of its start.
        table = self._template.get_wrapper_attr("P")
        return copy.deepcopy(self._template, {id(table): table})

    def _watched(self, state: int) -> Any:
        assert self._policy is not None
        action = self._policy(state)
        if self._chosen.setdefault(int(state), action) != action:
            self._table = None
        return action


World = TaskWorld | GymWorld


def make_world(
    name: str,
    *,
    policy: Policy | None = None,
    bins: Bins | None = None,
    low: Bound | None = None,
    high: Bound | None = None,
    encode: Encode | None = None,
) -> World:
    """The built-in task or Gymnasium environment of that name. The options are for the latter."""
    task = built_in_task(name)
    if task is None:
        return GymWorld(name, policy, bins=bins, low=low, high=high, encode=encode)
    if any(option is not None for option in (policy, bins, low, high, encode)):
        raise BadInput(
            f"{name} is built in; --policy, --bins, --low, --high and --encode are for Gymnasium ids"
        )
    return TaskWorld(task)
