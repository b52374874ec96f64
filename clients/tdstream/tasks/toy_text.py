"""Gymnasium environments, as tasks where they publish a transition table."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import find_highest_version

from tdstream.tasks.built_in import BUILT_IN
from tdstream.tasks.model import END, model_of
from tdstream.tasks.task import Task
from tdstream_schemas.errors import BadInput


def make_env(name: str) -> gymnasium.Env[Any, Any]:
    """The environment with this id. An id without a version means the latest."""
    version = find_highest_version(None, name)
    try:
        return gymnasium.make(name if version is None else f"{name}-v{version}", disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise BadInput(
            f"{name} is not a built-in task ({', '.join(BUILT_IN)}), and Gymnasium says: {error}"
        ) from None


def table_task(env: gymnasium.Env[Any, Any]) -> Task | None:
    """The task that the environment's table `P` describes, under the uniform policy; None if it has none."""
    table = getattr(env.unwrapped, "P", None)
    start = getattr(env.unwrapped, "initial_state_distrib", None)
    if table is None or start is None or env.spec is None:
        return None
    model = model_of(
        (state, action, chance, reward, END if terminated else next_state)
        for state, actions in table.items()
        for action, outcomes in actions.items()
        for chance, next_state, reward, terminated in outcomes
    )
    return Task(
        env.spec.id, 0.99, model, np.asarray(start, np.float64), time_limit=env.spec.max_episode_steps
    )
