"""The intake's trajectories and sessions against literal versions of their definitions."""

import random

import pytest

from tdstream_schemas.batch import TERMINATED, TRUNCATED, make_batch
from tdstream_schemas.settings import new_settings
from tdstream_service.intake.assembler import Assembler
from tdstream_service.intake.trajectories import Limits
from tdstream_service.learners.steps import CUT
from tdstream_service.storage.journal import Journal


class Replay:
    """Assembles batches, sometimes starting again from the journal, and collects what learners would see."""

    def __init__(self, path, limits, **settings):
        Journal.new(path)
        self.journal, self.limits, self.settings = Journal(path), limits, new_settings(settings)
        self.steps, self._last = [], {}
        self.reload()

    def reload(self):
        self.assembler = Assembler(self.journal)
        self.assembler.episodes.limits = self.limits

    def take(self, batch):
        steps = self.assembler.assemble(batch, "", self.settings, 0.0)
        with self.journal.commit():
            self.assembler.save()
        keys = [*self.assembler.states.keys, None]
        for state, _, reward, next_state, slot, flags in zip(*(c.tolist() for c in steps[:6]), strict=True):
            before = None if flags & CUT else self._last[slot]
            self._last[slot] = len(self.steps)
            self.steps.append((keys[state], reward, keys[next_state], flags & ~CUT, before))


def in_batches(rng, rows):
    while rows:
        size = rng.choice([1, 1, 3, 40])
        yield [list(column) for column in zip(*rows[:size], strict=True)]
        rows = rows[size:]


@pytest.mark.parametrize("limits", [Limits(99, 99, 9999), Limits(4, 99, 9999), Limits(99, 3, 9999)])
@pytest.mark.parametrize("seed", range(3))
def test_each_step_follows_the_right_one_whatever_the_batches_and_restarts(tmp_path, limits, seed):
    rng = random.Random(seed)
    rows, at = [], {}
    for _ in range(1500):
        label = rng.choice([None, "x", "y"]), rng.choice([None, 1, 2])
        state = at.get(label, 0) if rng.random() < 0.9 else rng.randrange(4)
        at[label] = rng.randrange(4)
        rows.append((state, rng.random(), at[label], rng.random() < 0.1, rng.random() < 0.1, *label))

    expected, open_episodes, cuts = [], {}, 0  # label → (its last step, its length), the longest idle first
    for state, reward, next_state, terminated, truncated, *label in rows:
        if tuple(label) not in open_episodes and len(open_episodes) == limits.open_episodes:
            del open_episodes[next(iter(open_episodes))]
            cuts += 1
        before, length = open_episodes.pop(tuple(label), (None, 0))
        if before is not None and expected[before][2] != str(state):
            before, length, cuts = None, 0, cuts + 1
        flags = TERMINATED if terminated else TRUNCATED if truncated else 0
        if not flags and length + 1 == limits.episode_steps:
            flags, cuts, open_episodes[tuple(label)] = TRUNCATED, cuts + 1, (None, 0)
        elif not flags:
            open_episodes[tuple(label)] = len(expected), length + 1
        expected.append((str(state), reward, None if terminated else str(next_state), flags, before))

    replay = Replay(tmp_path / "journal.db", limits)
    for states, rewards, next_states, terminated, truncated, agent, episode in in_batches(rng, rows):
        flags = {"terminated": terminated, "truncated": truncated}
        replay.take(make_batch(states, rewards, next_states, agent=agent, episode=episode, **flags))
        if rng.random() < 0.2:
            replay.reload()
    assert replay.steps == expected
    assert (replay.assembler.episodes.total["cuts"], replay.assembler.episodes.total["open"]) == (
        cuts,
        len(open_episodes),
    )


@pytest.mark.parametrize("goal", [[], ["3"]])
@pytest.mark.parametrize("seed", range(3))
def test_each_event_is_paired_with_the_next_of_its_session(tmp_path, goal, seed):
    rng = random.Random(seed)
    rows = [
        (rng.randrange(4), rng.random(), rng.random() < 0.1, rng.random() < 0.1, rng.randrange(6))
        for _ in range(1500)
    ]

    expected, waiting, reached = [], {}, set()
    for state, reward, terminated, truncated, session in rows:
        state, hit = str(state), str(state) in goal
        reward, before = float(hit) if goal else reward, None
        if session not in reached:
            if session in waiting:
                *event, before = waiting.pop(session)
                expected.append(
                    (*event, state, TRUNCATED if truncated and not (terminated or hit) else 0, before)
                )
                before = len(expected) - 1
            if terminated or hit:
                expected.append((state, reward, None, TERMINATED, before))
                reached.add(session)
            elif not truncated:
                waiting[session] = state, reward, before
        if terminated or truncated:
            reached.discard(session)

    replay = Replay(tmp_path / "journal.db", Limits(99, 999, 9999), goal=goal)
    for states, rewards, terminated, truncated, session in in_batches(rng, rows):
        replay.take(make_batch(states, rewards, terminated=terminated, truncated=truncated, episode=session))
        if rng.random() < 0.2:
            replay.reload()
    assert replay.steps == expected
    assert replay.assembler.episodes.total["open"] == len(waiting)


def test_the_steps_held_in_all_open_episodes_stay_bounded(tmp_path):
    replay = Replay(tmp_path / "journal.db", Limits(99, 9999, 100))
    replay.take(make_batch([0] * 2000, [0] * 2000, [0] * 2000, episode=list(range(10)) * 200))
    assert len(replay.steps) == 2000
    assert 50 < replay.assembler.episodes.total["open_steps"] <= 110


def test_the_log_of_open_episodes_does_not_grow_with_finished_ones(tmp_path):
    replay = Replay(tmp_path / "journal.db", Limits(99, 999, 9999))
    for episode in range(600):
        replay.take(
            make_batch([0, 0], [0, 0], [0, 0], terminated=[True, False], episode=[episode, episode + 1])
        )
    assert len(list(replay.journal.entries("open_episodes"))) < 260
    replay.reload()
    replay.take(make_batch([0], [0], [0], episode=600))
    assert replay.steps[-1][-1] == len(replay.steps) - 2
