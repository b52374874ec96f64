"""The steps that the speed benchmarks send, and their right values, computed without tdstream."""

from functools import cache, cached_property

import numpy as np

from tdstream.tasks import make_task

GAMMA = 0.99
ALPHA = 0.1  # of the peers' TD(0)
EPISODE = 1000
ARRAY = 1000


class Workload:
    """A random MDP's steps, in episodes of 1,000, of which `interleaved` take turns at a time."""

    def __init__(self, steps, states=10_000, strings=False, interleaved=1):
        sample = _task(states).sample(steps, seed=steps % 97)
        order = np.arange(steps).reshape(-1, interleaved, EPISODE).transpose(0, 2, 1).ravel()
        self.steps, self.states, self._sample = steps, states, sample
        self.state, self.next_state = sample.state.codes[order], sample.next_state.codes[order]
        self.action, self.reward = sample.action.codes[order], sample.reward[order]
        self.terminated = order % EPISODE == EPISODE - 1
        self.episode = order // EPISODE if interleaved > 1 else None
        if strings:
            names = np.array([f"page/{state}" for state in range(states)], object)
            self.state, self.next_state = names[self.state], names[self.next_state]

    def columns(self, start=0, stop=None):
        """The arguments of `send_batch`."""
        rows = slice(start, stop)
        columns = (self.state, self.action, self.reward, self.next_state, self.terminated)
        return (
            *(column[rows] for column in columns),
            False,
            None if self.episode is None else self.episode[rows],
        )

    @cached_property
    def rows(self):
        """(s, a, r, s', terminated), as Python's own numbers."""
        return list(zip(*(column.tolist() for column in self.columns()[:5]), strict=True))

    @cached_property
    def objects(self):
        names = ("state", "action", "reward", "next_state", "terminated")
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    @cached_property
    def arrays(self):
        return [self.objects[start : start + ARRAY] for start in range(0, self.steps, ARRAY)]

    @cached_property
    def _first_visit_means(self):
        returns = self._sample.reward.reshape(-1, EPISODE).T.copy()
        for step in range(EPISODE - 2, -1, -1):
            returns[step] += GAMMA * returns[step + 1]
        states = self._sample.state.codes.reshape(-1, EPISODE)
        by_state = np.argsort(states, axis=1, kind="stable")
        states, returns = np.take_along_axis(states, by_state, 1), np.take_along_axis(returns.T, by_state, 1)
        first = np.diff(states, axis=1, prepend=-1) != 0
        counts = np.bincount(states[first], minlength=self.states)
        return np.bincount(states[first], returns[first], self.states) / np.maximum(counts, 1)

    def check_service(self, client, stream):
        status = client.stream(stream)
        assert (status["transitions"], status["cuts"], status["window"]["start"]) == (self.steps, 0, 0), (
            status
        )
        table = client.query(stream, learners=["mc"], limit=2000)["values"]
        expected = self._first_visit_means[[int(row["state"].removeprefix("page/")) for row in table]]
        np.testing.assert_allclose([row["value"] for row in table], expected, rtol=1e-9, atol=1e-9)

    def check_td0(self, values):
        """`values` maps each state to a peer's V(s)."""
        expected = {}
        for state, _, reward, next_state, terminated in self.rows:
            value = expected.get(state, 0.0)
            target = reward + (0.0 if terminated else GAMMA * expected.get(next_state, 0.0))
            expected[state] = value + ALPHA * (target - value)
        np.testing.assert_allclose([values[state] for state in expected], list(expected.values()), atol=1e-9)


_task = cache(lambda states: make_task(f"random-mdp-{states}"))
