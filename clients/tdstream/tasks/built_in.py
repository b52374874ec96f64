"""The built-in tasks. Example numbers are those of Sutton and Barto, second edition."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tdstream.tasks.model import END, Floats, Model, model_of
from tdstream.tasks.task import Task
from tdstream_schemas import limits
from tdstream_schemas.errors import BadInput


def random_walk() -> Task:
    """Example 6.2: from C, left or right along A to E; leaving on the right earns 1."""
    return replace(_walk("random-walk", 5, left=0, right=1), labels="ABCDE")


def random_walk_19() -> Task:
    """Example 7.1: nineteen states; leaving on the left earns −1 and on the right 1."""
    return _walk("random-walk-19", 19, left=-1, right=1)


def drift() -> Task:
    """The five-state walk, whose reward moves from the right end to the left."""
    later = replace(_walk("drift", 5, left=1, right=0), labels="ABCDE")
    return replace(random_walk(), name="drift", later=later)


def gridworld() -> Task:
    """Example 4.1: a 4 × 4 grid in which each move costs 1 until one of two opposite corners is reached."""
    side, moves = 4, {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
    cells = [(row, column) for row in range(side) for column in range(side)]
    corners = cells[0], cells[-1]
    outcomes = []
    for state, (row, column) in enumerate(cells):
        for action, (down, right) in enumerate(moves.values()):
            cell = (row + down, column + right) if (row + down, column + right) in cells else (row, column)
            outcomes.append((state, action, 1.0, -1.0, END if cell in corners else cells.index(cell)))
    start = np.array([cell not in corners for cell in cells]) / (len(cells) - len(corners))
    return Task("gridworld", 1.0, model_of(outcomes), start, labels=cells, action_labels=list(moves))


def random_mdp(size: int = 100) -> Task:
    """Two actions a state, with two random outcomes each, and no end. A size always gives the same task."""
    random = np.random.default_rng(size)
    next_state = random.integers(size, size=(size, 4))
    next_state[:, 0] = (np.arange(size) + 1) % size  # a ring, so that every state leads to every other
    chance = random.uniform(0.2, 0.8, 2 * size)
    model = Model(
        state=np.arange(size).repeat(4),
        action=np.tile([0, 0, 1, 1], size),
        chance=np.column_stack([chance, 1 - chance]).ravel(),
        reward=(random.uniform(0, 1, (size, 1)) + random.normal(0, 0.5, (size, 4))).ravel(),
        next_state=next_state.ravel(),
    )
    return Task(f"random-mdp-{size}", 0.9, model, np.full(size, 1 / size))


def aliasing() -> Task:
    """Visitors from an ad buy one time in ten and those from a search nine, but their carts look alike."""
    ad, search, ad_cart, search_cart = range(4)
    outcomes = [(ad, 0, 1.0, 0.0, ad_cart), (search, 0, 1.0, 0.0, search_cart)]
    for cart, buys in (ad_cart, 0.1), (search_cart, 0.9):
        outcomes += [(cart, 0, buys, 1.0, END), (cart, 0, 1 - buys, 0.0, END)]
    start, seen_as = np.array([0.5, 0.5, 0, 0]), np.array([0, 1, 2, 2])
    return Task("aliasing", 1.0, model_of(outcomes), start, labels=["ad", "search", "cart"], seen_as=seen_as)


def continuing() -> Task:
    """A queue of up to nine jobs that never closes. Each waiting job costs 0.1 a step."""
    longest, arrives = 9, 0.45
    outcomes = []
    for jobs in range(longest + 1):
        outcomes.append((jobs, 0, arrives, -jobs / 10, min(jobs + 1, longest)))
        outcomes.append((jobs, 0, 1 - arrives, -jobs / 10, max(jobs - 1, 0)))
    return Task("continuing", 0.9, model_of(outcomes), _only(0, longest + 1))


def _walk(name: str, size: int, left: float, right: float) -> Task:
    exits = {-1: left, size: right}
    outcomes = [
        (state, action, 1.0, exits.get(to, 0.0), END if to in exits else to)
        for state in range(size)
        for action, to in enumerate((state - 1, state + 1))
    ]
    return Task(name, 1.0, model_of(outcomes), _only(size // 2, size), action_labels=["left", "right"])


def _only(state: int, size: int) -> Floats:
    return np.array(np.arange(size) == state, np.float64)


BUILT_IN: dict[str, Callable[[], Task]] = {
    "random-walk": random_walk,
    "random-walk-19": random_walk_19,
    "gridworld": gridworld,
    "random-mdp": random_mdp,
    "drift": drift,
    "aliasing": aliasing,
    "continuing": continuing,
}


def built_in_task(name: str) -> Task | None:
    """The task of that name, or `random-mdp-N` with N states; None for any other name."""
    if sized := re.fullmatch(r"random-mdp-(\d{1,18})", name):
        if not 1 <= int(sized[1]) <= limits.STATES:
            raise BadInput(f"{name}: the size must be from 1 to {limits.STATES:,}")
        return random_mdp(int(sized[1]))
    return BUILT_IN[name]() if name in BUILT_IN else None
