"""Tasks that know their exact values, for simulated agents, studies and benchmarks.

>>> walk = make_task("random-walk")
>>> (walk.exact(1.0) * 6).round(9).tolist()
[1.0, 2.0, 3.0, 4.0, 5.0]
>>> len(walk.sample(1000, seed=0))
1000
"""

from numpy.typing import ArrayLike

from tdstream.tasks.built_in import BUILT_IN, built_in_task
from tdstream.tasks.task import Task, Walk
from tdstream.tasks.toy_text import make_env, table_task
from tdstream_schemas.errors import BadInput

__all__ = ["BUILT_IN", "Task", "Walk", "make_task"]


def make_task(name: str, policy: ArrayLike | None = None) -> Task:
    """A built-in task, or a Gymnasium one that has a transition table.

    `policy[state, action]` is the chance of each action; without it all are equally likely.
    """
    task = built_in_task(name)
    if task is None:
        with make_env(name) as env:
            task = table_task(env)
    if task is None:
        raise BadInput(f"{name} has no transition table, so its exact values are unknown")
    return task if policy is None else task.under(policy)
