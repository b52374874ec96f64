"""From a batch of keyed rows to steps: ids for its keys, the stream's rewards, and slots for its labels."""

from itertools import repeat

import numpy as np

from tdstream_schemas import limits
from tdstream_schemas.batch import TERMINATED, Batch, Keyed
from tdstream_schemas.errors import BadInput
from tdstream_schemas.settings import StreamSettings
from tdstream_service.intake.key_table import KeyTable
from tdstream_service.intake.open_episodes import Label, OpenEpisodes
from tdstream_service.intake.trajectories import GOAL, Rows
from tdstream_service.learners.steps import NONE, Flags, Floats, Ids, Steps
from tdstream_service.storage.journal import Journal


class Assembler:
    """Holds what one batch must know of those before it, as the journal has it plus what is unsaved."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.states = KeyTable("states", limits.STATES, journal.entries("state_keys"))
        self.actions = KeyTable("actions", limits.ACTIONS, journal.entries("action_keys"))
        self.episodes = OpenEpisodes(journal.entries("open_episodes"))

    def assemble(self, batch: Batch, sender: str, settings: StreamSettings, now: float) -> Steps:
        """The steps of a checked batch that has rows. If it raises, no episode has changed."""
        events = batch.next_state is None
        reward: Floats = np.require(batch.reward, requirements=("C", "W"))
        flags: Flags = np.require(batch.flags, requirements=("C", "W"))
        if not events and (settings.goal or settings.rewards):
            raise BadInput("this stream has a goal or rewards, which apply to events; send it events")
        action = (
            np.full(len(batch), NONE, np.int32) if batch.action is None else self.actions.intern(batch.action)
        )
        state = self.states.intern(batch.state)
        if batch.next_state is None:
            next_state = state
            reward, flags = self._rewarded(state, reward, flags, settings)
        else:
            codes, keys = batch.next_state
            if keys is None and batch.state.keys is None:  # a last step's may be a placeholder, such as -1
                codes = np.where(flags & TERMINATED, batch.state.codes, codes)
            next_state = self.states.intern(Keyed(codes, keys))
        label, labels = _labels(batch, sender)
        rows = Rows(label, state, action, reward, next_state, flags)
        return self.episodes.admit(labels, rows, events, now, len(self.states.keys))

    def _rewarded(
        self, state: Ids, reward: Floats, flags: Flags, settings: StreamSettings
    ) -> tuple[Floats, Flags]:
        """With a goal, V(s) is the chance of reaching it, so the events' own rewards don't count."""
        ids = self.states.ids
        if settings.goal:
            reached = np.isin(state, [ids[key] for key in settings.goal if key in ids])
            reward, flags = reached.astype(np.float64), flags | reached * np.uint8(GOAL)
        if known := sorted((ids[key], value) for key, value in settings.rewards.items() if key in ids):
            named, values = (np.array(column) for column in zip(*known, strict=True))
            place = np.searchsorted(named, state).clip(max=len(named) - 1)
            reward = np.where(named[place] == state, values[place], reward)
        return reward, flags

    def save(self) -> None:
        """Write what changed, inside a commit."""
        for log, table in (("state_keys", self.states), ("action_keys", self.actions)):
            if new := table.unsaved():
                self._journal.add_entry(log, new)
        if change := self.episodes.log_entry():
            self._journal.add_entry("open_episodes", change[0], alone=change[1])


def _labels(batch: Batch, sender: str) -> tuple[Ids, list[Label]]:
    """Each row's index among the batch's distinct labels, and those."""
    events = batch.next_state is None
    agent, agents = _distinct(None if events else batch.agent, None if events else sender, len(batch))
    episode, episodes = _distinct(batch.episode, None, len(batch))
    if len(agents) == 1:
        return episode, list(zip(repeat(agents[0]), episodes))
    if len(episodes) == 1:
        return agent, list(zip(agents, repeat(episodes[0])))
    pairs, label = np.unique(agent.astype(np.int64) * len(episodes) + episode, return_inverse=True)
    labels = [(agents[pair // len(episodes)], episodes[pair % len(episodes)]) for pair in pairs.tolist()]
    return label.astype(np.int32), labels


def _distinct(column: Keyed | None, default: str | None, size: int) -> tuple[Ids, list[str | None]]:
    if column is None:
        return np.zeros(size, np.int32), [default]
    codes, keys = column.spelled()
    if column.keys is None:
        return codes.astype(np.int32), list(keys)
    spelled: list[str | None] = [*keys, default] if codes.min() < 0 else list(keys)
    index = {key: place for place, key in enumerate(dict.fromkeys(spelled))}
    return np.fromiter(map(index.__getitem__, spelled), np.int32, len(spelled))[codes], list(index)
