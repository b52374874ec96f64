"""A task under a policy, and an agent's walk through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tdstream.tasks.model import END, Chain, Floats, Ints, Model
from tdstream.tasks.sampler import Tables, draw
from tdstream_schemas.batch import Batch, Keyed
from tdstream_schemas.errors import BadInput

Seed = int | Sequence[int] | np.random.SeedSequence | None


@dataclass(frozen=True, eq=False)
class Task:
    """A finite task and the policy that is followed in it. States are numbered from 0."""

    name: str
    gamma: float  # its usual one
    model: Model
    start: Floats  # the chance of starting in each state
    policy: Floats | None = None  # [state, action]; None for uniform
    time_limit: int | None = None  # an episode this long is truncated
    labels: Sequence[Any] | None = None  # what a simulated agent calls each state, if not its number
    action_labels: Sequence[str] | None = None
    seen_as: Ints | None = None  # where states look alike: the one that the agent reports for each
    later: "Task | None" = None  # what it turns into, if it changes

    @property
    def states(self) -> int:
        """How many states an agent can tell apart."""
        return len(self.start) if self.seen_as is None else int(self.seen_as.max()) + 1

    @property
    def actions(self) -> int:
        return int(self.model.action.max()) + 1

    @property
    def ends(self) -> bool:
        """Whether every episode comes to an end."""
        return self.time_limit is not None or not (self._chain.endless & self._chain.visited).any()

    def under(self, policy: ArrayLike) -> "Task":
        """The same task under `policy[state, action]`."""
        table, shape = np.array(policy, np.float64), (len(self.start), self.actions)
        if table.shape != shape or (table < 0).any() or not np.allclose(table.sum(axis=1), 1):
            raise BadInput(f"a policy for {self.name} needs the shape {shape}, and chances that sum to 1")
        return replace(self, policy=table, later=self.later and self.later.under(table))

    def exact(self, gamma: float | None = None) -> Floats:
        """V(s) for each state; NaN for one that is never acted in, or that may never end when γ = 1.

        States that look alike get the mean return of a visit. For a task that changes these are
        the values at first, and `later.exact` gives those after.
        """
        values = self._chain.values(self.gamma if gamma is None else gamma)
        if self.seen_as is None:
            return values
        visits = self._chain.visits()
        return np.asarray(np.bincount(self.seen_as, visits * values) / np.bincount(self.seen_as, visits))

    def sample(self, steps: int, seed: Seed = None) -> Batch:
        """One agent's first `steps` steps under this task as it is at first."""
        return Walk(self, seed).take(steps)

    @cached_property
    def _weight(self) -> Floats:
        state, action, chance, *_ = self.model
        weight = chance if self.policy is None else chance * self.policy[state, action]
        return np.asarray(weight / np.bincount(state, weight)[state])

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self.model, self._weight, self.start)

    @cached_property
    def tables(self) -> Tables:
        first = np.searchsorted(self.model.state, np.arange(len(self.start) + 1))
        total = np.concatenate([[0], np.cumsum(self._weight)])
        before, after = total[first[self.model.state]], total[first[self.model.state + 1]]
        starts = np.cumsum(self.start)
        cumulative = (total[1:] - before) / (after - before)
        return Tables(first, cumulative, self.model.next_state, starts / starts[-1], self.time_limit or 0)


class Walk:
    """One agent in a task. Its seed fixes its steps, however many it takes at a time.

    To change the task or the policy under way, assign `task`.
    """

    def __init__(self, task: Task, seed: Seed = None) -> None:
        self.task = task
        self._random = np.random.default_rng(seed)
        self._state, self._age = END, 0

    def take(self, steps: int, episodes: int | None = None) -> Batch:
        """The next `steps` steps, or fewer if that many `episodes` end first.

        A terminated step's next state means nothing.
        """
        model, seen_as = self.task.model, self.task.seen_as
        episodes = steps if episodes is None else episodes
        rows, flags, self._state, self._age = draw(
            self.task.tables, self._random, self._state, self._age, steps, episodes
        )
        state, next_state = model.state[rows], np.maximum(model.next_state[rows], 0)
        if seen_as is not None:
            state, next_state = seen_as[state], seen_as[next_state]
        return Batch(Keyed(state), model.reward[rows], flags, Keyed(next_state), Keyed(model.action[rows]))
