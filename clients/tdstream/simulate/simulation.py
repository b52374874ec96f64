"""Many agents taking turns, paced or flat out."""

import contextlib
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tdstream.client import Client
from tdstream.simulate.agents import Agent
from tdstream.simulate.scores import exact_values
from tdstream.simulate.worlds import World
from tdstream_schemas.errors import BadInput, Conflict, NotFound
from tdstream_schemas.topics import stream_name

_NO_LIMIT = 2**62
_CHANGE_AFTER = 10_000  # steps, for a task that changes in a run with no limit
_UNCONFIRMED = 2**23  # each producer bounds its own buffer, so a thousand of them need a common bound
_EXACT_STATES = 100_000  # more don't fit in one request
_FILES_PER_AGENT = 3
_SHORTEST_PAUSE = 0.002
_PARTING = 2.0  # seconds


@dataclass
class _Turn:
    """An agent, and what it has left to do."""

    agent: Agent
    steps: int
    episodes: int


class Simulation:
    """`agents` agents in `world`, publishing to `stream`. A run ends when its steps are on disk.

    A new stream gets `gamma`, or the task's usual one. `seed` fixes each agent's steps.
    """

    def __init__(
        self,
        world: World,
        stream: str,
        client: Client,
        *,
        agents: int = 1,
        seed: int | None = None,
        gamma: float | None = None,
        broker: str | None = None,
        token: str | None = None,
    ) -> None:
        self.world, self.stream, self._client = world, stream_name(stream), client
        self.steps = self.episodes = 0
        self.stop = threading.Event()  # set it to end a run early
        self.gamma = self._open_stream(gamma)
        if world.known_from_start:
            self._share_exact()
        _allow_files(_FILES_PER_AGENT * agents + 256)
        self._agents: list[Agent] = []
        with contextlib.ExitStack() as stack:
            for each in np.random.SeedSequence(seed).spawn(agents):
                self._agents.append(world.agent(self.stream, each, broker=broker, token=token))
                stack.enter_context(self._agents[-1].producer)
            self._stack = stack.pop_all()

    def run(self, steps: int | None = None, episodes: int | None = None, rate: float | None = None) -> None:
        """Take that many steps or episodes in all, shared evenly, at `rate` steps a second in all.

        With neither count it runs until `stop` is set. A task that changes does so halfway.
        """
        if episodes is not None and not self.world.ends:
            raise BadInput("this task has no end, so it has no episodes to count; use --steps")
        if self.world.changes:
            unlimited = steps is None and episodes is None
            first = _CHANGE_AFTER if unlimited else steps and steps // 2, episodes and episodes // 2
            self.advance(*first, rate)
            if not self.stop.is_set():
                self.world.change()
                self._share_exact()
            steps, episodes = steps and steps - steps // 2, episodes and episodes - episodes // 2
        self.advance(steps, episodes, rate, last=True)
        if not self.world.known_from_start:
            self._share_exact()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            for agent in self._agents:  # or each would wait its own turn for a service that has gone
                agent.producer.timeout = _PARTING / len(self._agents)
        self._stack.__exit__(*failure)

    def advance(
        self, steps: int | None, episodes: int | None = None, rate: float | None = None, last: bool = False
    ) -> None:
        """Part of a run. Unfinished episodes go on in the next part, unless this is the `last`."""
        count = len(self._agents)
        shares = zip(self._agents, _shares(steps, count), _shares(episodes, count), strict=True)
        turns = deque(_Turn(*share) for share in shares if all(share))
        began, before, confirmed = time.monotonic(), self.steps, self.steps
        while turns and not self.stop.is_set():
            burst = self.world.burst
            if rate is not None:
                due = (time.monotonic() - began) * rate + 1 - (self.steps - before)
                if due < 1:
                    self.stop.wait(min(max((1 - due) / rate, _SHORTEST_PAUSE), 60))
                    continue
                burst = int(min(burst, max(due / len(turns), 1)))
            turn = turns.popleft()
            burst = min(burst, turn.steps)
            taken, ended = turn.agent.advance(burst, turn.episodes, last and burst == turn.steps)
            turn.steps, turn.episodes = turn.steps - taken, turn.episodes - ended
            self.steps, self.episodes = self.steps + taken, self.episodes + ended
            if turn.steps and turn.episodes:
                turns.append(turn)
            if count > 1 and self.steps - confirmed > _UNCONFIRMED:
                self._flush()
                confirmed = self.steps
        self._flush()

    def _flush(self) -> None:
        for agent in self._agents:
            agent.producer.flush()

    def _open_stream(self, gamma: float | None) -> float:
        try:
            status = self._client.stream(self.stream)
        except NotFound:
            gamma = self.world.gamma if gamma is None else gamma
            status = self._client.configure(self.stream, gamma=gamma, bins=self.world.edges)
        if gamma not in (None, status["gamma"]):
            raise Conflict(
                f"the stream {self.stream} has γ = {status['gamma']:g}, not {gamma:g}; choose another "
                f"--stream, or change it with `tdstream stream set {self.stream} --gamma {gamma:g}`"
            )
        if status["bins"] != self.world.edges:
            raise Conflict(f"the stream {self.stream} has other bins; choose another --stream")
        return float(status["gamma"])

    def _share_exact(self) -> None:
        task = self.world.task
        if task is not None and task.states <= _EXACT_STATES:
            self._client.set_exact(self.stream, self.gamma, exact_values(task, self.gamma))


def _shares(total: int | None, count: int) -> list[int]:
    total = _NO_LIMIT if total is None else min(total, _NO_LIMIT)
    return [(total + count - 1 - each) // count for each in range(count)]


def _allow_files(needed: int) -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < needed:
            if 0 <= hard < needed:
                raise BadInput(f"these agents need {needed:,} open files, but `ulimit -Hn` allows {hard:,}")
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
