"""Agents whose every step is known in advance, so that a journal can be checked step by step."""

import contextlib
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tdstream import Producer
from tdstream_schemas.messages import Query
from tdstream_service.queries import table_reply
from tdstream_service.stream import JOURNAL, Stream

STATES = 500
EPISODE = 37
LEARNERS = {kind: {"kind": kind} for kind in ("td_lambda", "td0", "nstep", "mc", "lambda_return", "batch_td")}


def _scrambled(numbers, agent):
    mixed = (numbers.astype(np.uint64) + np.uint64(agent << 40)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(33)).astype(np.int64)


def walk(agent, start, stop):
    """The agent's steps from `start` to `stop`, as `send_batch` takes them. The action names the agent."""
    numbers = np.arange(start, stop + 1)
    scrambled = _scrambled(numbers, agent)
    states, rewards = scrambled % STATES, scrambled[:-1] / 2**31
    return states[:-1], np.full(stop - start, agent), rewards, states[1:], numbers[1:] % EPISODE == 0


class Agents:
    """`count` producers, each sending `batch` steps every `pause` seconds while the block lasts."""

    def __init__(self, stream, broker, count=3, batch=100, pause=0.01, **options):
        self.stream, self.sent = stream, [0] * count
        self._batch, self._pause, self._stop = batch, pause, threading.Event()
        self._options = {"broker": broker, "timeout": 120} | options

    def _send(self, agent):
        with Producer(self.stream, agent=agent, **self._options) as producer:
            due = time.monotonic()
            while not self._stop.wait((due := due + self._pause) - time.monotonic()):
                producer.send_batch(*walk(agent, self.sent[agent], self.sent[agent] + self._batch))
                self.sent[agent] += self._batch

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self.sent))
        self._running = [self._pool.submit(self._send, agent) for agent in range(len(self.sent))]
        return self

    def __exit__(self, kind, *_):
        self._stop.set()
        self._pool.shutdown(wait=False)
        for agent in self._running if kind is None else ():
            agent.result()

    def check(self, client):
        """The journal has each step that was sent, once and in its agent's order."""
        status = client.stream(self.stream)
        assert (status["transitions"], status["cuts"], status["rejected"]) == (sum(self.sent), 0, 0), status
        for agent, rewards in enumerate(rewards_by_agent(client, self.stream, len(self.sent))):
            assert np.array_equal(rewards, walk(agent, 0, self.sent[agent])[2])


def rewards_by_agent(client, stream, count):
    found = [[np.zeros(0)] for _ in range(count)]
    for batch in client.journal(stream):
        codes, keys = batch.action.spelled()
        agents = np.array(keys, np.int64)[codes]
        for agent, rewards in enumerate(found):
            rewards.append(batch.reward[agents == agent])
    return [np.concatenate(rewards) for rewards in found]


def settled(client, stream):
    """The table of values, once every learner has caught up."""
    while client.query(stream, limit=1)["behind"]:
        pass
    return client.values(stream)


def replayed(folder):
    """The table that the journal in a stopped service's `folder` gives, learned in one undisturbed run."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(folder / JOURNAL, scratch)
        with contextlib.closing(Stream(folder.name, Path(scratch))) as stream:
            return table_reply(stream, Query(limit=100_000), None)["columns"]


def gap(table, other):
    """The largest difference between two tables' values, which must have the same states and visits."""
    assert (table["state"], table["visits"]) == (other["state"], other["visits"])
    learners = sorted(table.keys() - {"state", "visits"})
    ours, theirs = (np.array([each[name] for name in learners], np.float64) for each in (table, other))
    assert np.array_equal(np.isnan(ours), np.isnan(theirs))
    return float(np.nanmax(np.abs(ours - theirs)))
