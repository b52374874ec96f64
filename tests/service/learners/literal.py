"""Slow, literal versions of the learners. Each takes steps, settings and γ, and gives {state: value}."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from tdstream_service.learners.steps import CUT, ENDS, NONE


def events(steps):
    """Each step as (slot, (state, reward, next state or None)), and each end as (slot, None)."""
    columns = steps.state, steps.reward, steps.next_state, steps.slot, steps.flags
    for state, reward, next_state, slot, flags in zip(*(column.tolist() for column in columns), strict=True):
        if flags & CUT:
            yield slot, None
        yield slot, (state, reward, None if next_state == NONE else next_state)
        if flags & ENDS:
            yield slot, None


class Table(dict):
    def __init__(self, settings):
        self.settings = settings
        self.bootstraps = defaultdict(list)

    def __missing__(self, state):
        return 0.0 if state is None else self.settings.initial

    def move(self, state, target, bootstrap=0.0):
        self.bootstraps[state].append(bootstrap)
        alpha, n = self.settings.alpha, len(self.bootstraps[state])
        if alpha == "mean":
            alpha = 1 / n
        elif alpha == "auto":
            b = min(sum(self.bootstraps[state]) / n, 0.99)
            c = (1 + b) / (1 - b)
            alpha = c / (c + n - 1)
        self[state] += alpha * (target - self[state])
        return alpha


def n_step_return(trail, table, gamma):
    """The return of a trail's first visit, and the weight of the estimate that completes it."""
    last = trail[-1][2]
    bootstrap = 0.0 if last is None else gamma ** len(trail)
    return sum(gamma**k * reward for k, (_, reward, _) in enumerate(trail)) + bootstrap * table[
        last
    ], bootstrap


def td0(steps, settings, gamma):
    table = Table(settings)
    for _, step in events(steps):
        if step:
            state, reward, next_state = step
            table.move(state, reward + gamma * table[next_state], gamma * (next_state is not None))
    return table


def nstep(steps, settings, gamma):
    table, trails = Table(settings), defaultdict(list)
    for slot, step in events(steps):
        trail = trails[slot]
        trail += [step] if step else []
        while len(trail) >= (settings.n if step else 1):
            table.move(trail[0][0], *n_step_return(trail, table, gamma))
            del trail[0]
    return table


def episodes(steps):
    trails = defaultdict(list)
    for slot, step in events(steps):
        if step:
            trails[slot].append(step)
        elif slot in trails:
            yield trails.pop(slot)


def mc(steps, settings, gamma):
    table = Table(settings)
    for episode in episodes(steps):
        states = [state for state, _, _ in episode]
        returns = [n_step_return(episode[k:], table, gamma) for k in range(len(episode))]
        for k, (target, bootstrap) in enumerate(returns):
            if settings.visit == "every" or states[k] not in states[:k]:
                table.move(states[k], target, float(np.float32(bootstrap)))  # as precise as it is held
    return table


def lambda_return(steps, settings, gamma):
    table, lambda_ = Table(settings), settings.lambda_
    for episode in episodes(steps):
        returns = []
        for k in range(len(episode)):
            lengths = range(1, len(episode) - k + 1)
            weights = [(1 - lambda_ * (n < lengths[-1])) * lambda_ ** (n - 1) for n in lengths]
            returns.append(
                np.dot(weights, [n_step_return(episode[k : k + n], table, gamma) for n in lengths])
            )
        for (state, _, _), (target, bootstrap) in zip(episode, returns, strict=True):
            table.move(state, target, float(np.float32(bootstrap)))
    return table


def backward_view(steps, settings, gamma):
    table, visits, alphas, traces = Table(settings), Counter(), {}, defaultdict(Counter)
    for slot, step in events(steps):
        trace = traces[slot]
        if not step:
            trace.clear()
            continue
        state, reward, next_state = step
        visits[state] += 1
        named = {"mean": 1 / visits[state], "auto": 10 / (9 + visits[state])}
        alphas[state] = named.get(settings.alpha, settings.alpha)
        trace[state] = 1 if settings.trace == "replacing" else trace[state] + 1
        if settings.alpha == "auto":
            trace[state] = min(trace[state], 1 / alphas[state])
        error = reward + gamma * table[next_state] - table[state]
        for traced in trace:
            table[traced] += alphas[traced] * trace[traced] * error
            trace[traced] *= gamma * settings.lambda_
    return table


@dataclass
class Visit:
    reward: float
    next_value: float  # as read when its step arrived
    alpha: float
    lambda_: float
    target: float = 0.0  # its λ-return


def refresh(trail, gamma):
    """Make each visit's target its λ-return up to the trail's latest step."""
    target = trail[-1].next_value if trail else None
    for visit in reversed(trail):
        onward = (1 - visit.lambda_) * visit.next_value + visit.lambda_ * target
        target = visit.target = visit.reward + gamma * onward


def average(visits, value):
    for visit in visits:
        value += visit.alpha * (visit.target - value)
    return value


def dutch(steps, settings, gamma):
    """The forward view: V(s) is at all times the moving average of the λ-returns of all visits to s."""
    visits, trails = defaultdict(list), defaultdict(list)
    for slot, step in events(steps):
        if not step:
            trails[slot] = []
            continue
        state, reward, next_state = step
        next_value = 0.0 if next_state is None else average(visits[next_state], settings.initial)
        alpha = 1 / (len(visits[state]) + 1) if settings.alpha == "mean" else settings.alpha
        visits[state].append(Visit(reward, next_value, alpha, settings.lambda_))
        trails[slot].append(visits[state][-1])
        refresh(trails[slot], gamma)
    return {state: average(own, settings.initial) for state, own in visits.items() if own}


@dataclass
class Trajectory:
    age: int = 0
    trail: list = field(default_factory=list)


def dutch_auto(steps, settings, gamma):
    """As `dutch`, but old returns are refreshed less often, and a weighted mean of them is served."""
    visits, trajectories, terminated = defaultdict(list), defaultdict(Trajectory), []
    for slot, step in events(steps):
        if not step:
            refresh(trajectories.pop(slot, Trajectory()).trail, gamma)
            continue
        state, reward, next_state = step
        terminated.append(next_state is None)
        next_value = 0.0 if next_state is None else average(visits[next_state], settings.initial)
        lambda_, seen = settings.lambda_, len(visits[next_state])
        own = trajectories[slot]
        ending = 1 - gamma + sum(terminated) / len(terminated)
        c = 30 + min(3 * (len(trajectories) - 1), 10 / ending if ending else np.inf)
        if lambda_ == "auto":
            least = max(0.5, 1 - 50 * ending)
            lambda_ = least + (1 - least) * 1000 / (1000 + seen * 30 / c)
        visits[state].append(Visit(reward, next_value, c / (c + len(visits[state])), lambda_))
        own.trail.append(visits[state][-1])
        own.age += 1
        depth = max(4, *(2 * 4**k for k in range(12) if own.age % 4**k == 0))
        refresh(own.trail[-depth:], gamma)
        if depth >= len(own.trail):
            traces = np.cumprod([gamma * visit.lambda_ for visit in reversed(own.trail)])
            del own.trail[: np.sum(traces < 1e-12)]
    return {
        state: np.average([visit.target for visit in own], weights=np.sqrt(21 + np.arange(len(own))))
        for state, own in visits.items()
        if own
    }


def td_lambda(steps, settings, gamma):
    if settings.trace != "dutch":
        return backward_view(steps, settings, gamma)
    return (dutch_auto if settings.alpha == "auto" else dutch)(steps, settings, gamma)


def batch_td(steps, settings, gamma):
    """The values at which each visited state's TD errors sum to 0."""
    system, rewards = np.zeros((steps.states, steps.states)), np.zeros(steps.states)
    for _, step in events(steps):
        if step:
            state, reward, next_state = step
            system[state, state] += 1
            rewards[state] += reward
            if next_state is not None:
                system[state, next_state] -= gamma
    visited = set(steps.state.tolist())
    for state in set(range(steps.states)) - visited:
        system[state, state], rewards[state] = 1, settings.initial
    values = np.linalg.solve(system, rewards)
    return {state: values[state] for state in visited}


def literal_values(steps, settings, gamma):
    """Every state's value by the version for `settings.kind`; NaN for one without an update."""
    values = globals()[settings.kind](steps, settings, gamma)
    return np.array([values.get(state, np.nan) for state in range(steps.states)])
