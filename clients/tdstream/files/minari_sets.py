"""Minari data sets on this machine, by folder or by id."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tdstream.files.rows import Rows
from tdstream_schemas.batch import make_batch
from tdstream_schemas.errors import BadInput

_STEPS = 20_000


def find(name: str) -> Path | None:
    """The folder with the data of the set that `name` is the path or the id of."""
    path = Path(name)
    if not os.path.exists(name):
        path = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets", name)
    elif path.name == "main_data.hdf5":
        path = path.parent
    return next(
        (folder for folder in (path / "data", path) if os.path.isfile(folder / "metadata.json")), None
    )


def read(folder: Path) -> Iterator[tuple[Rows, float]]:
    """Whole episodes as transitions, with the share of the set that has been read."""
    try:
        from minari.dataset.minari_storage import MinariStorage
    except ImportError:
        raise BadInput("is a Minari data set; to read it, pip install 'minari[hdf5]' pillow") from None
    try:
        # Without its spaces Minari would make the environment, running whatever code the set names.
        if (
            not {"observation_space", "action_space"}
            <= json.loads((folder / "metadata.json").read_bytes()).keys()
        ):
            raise BadInput("doesn't record its observation and action spaces; save it again with Minari")
        storage = MinariStorage.read(folder)
        total, steps = storage.total_episodes, 0
        group: list[dict[str, Any]] = []
        for number, episode in enumerate(storage.get_episodes(range(total)), 1):
            group.append(episode)
            steps += len(episode["rewards"])
            if steps >= _STEPS or number == total:
                yield _rows(group), number / total
                group, steps = [], 0
    except BadInput:
        raise
    except (ImportError, ValueError, KeyError, AttributeError) as error:
        raise BadInput(f"is a data set that Minari can't read: {error}") from None


def _rows(episodes: list[dict[str, Any]]) -> Rows:
    observations = [_steps(episode["observations"]) for episode in episodes]
    lengths = [len(episode["rewards"]) for episode in episodes]
    terminated, truncated, rewards = (
        np.concatenate([np.ravel(episode[name]) for episode in episodes])
        for name in ("terminations", "truncations", "rewards")
    )
    truncated[np.cumsum(lengths) - 1] = True  # a stored episode has stopped, flagged or not
    try:
        batch = make_batch(
            [state for states in observations for state in states[:-1]],
            rewards,
            [state for states in observations for state in states[1:]],
            actions=[action for episode in episodes for action in _steps(episode["actions"])],
            terminated=terminated,
            truncated=np.logical_and(truncated, np.logical_not(terminated)),
        )
    except BadInput as error:
        if len(episodes) == 1:
            raise BadInput(f"episode {episodes[0]['id']}: {error}") from None
        for episode in episodes:
            _rows([episode])
        raise
    return Rows.whole(batch)


def _steps(values: Any) -> list[Any]:
    """One value a step, where Minari keeps a Dict or Tuple space as one array a part."""
    if isinstance(values, dict):
        return [dict(zip(values, step, strict=True)) for step in _steps(tuple(values.values()))]
    if isinstance(values, tuple):
        return list(zip(*map(_steps, values), strict=True))
    return values.tolist() if isinstance(values, np.ndarray) else list(values)
