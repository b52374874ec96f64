import json

import numpy as np
import pytest
from gymnasium import spaces

from tdstream import BadInput
from tests.clients.files.reading import steps

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author, a licence...


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path / "made" / "set-v0"


def write(observation_space, *episodes):
    """Have Minari write episodes of two steps, given as their observations and whether they terminate."""
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations=observations,
            actions=[0, 1],
            rewards=[1.0, 2.0],
            terminations=[False, terminated],
            truncations=[False, False],
        )
        for observations, terminated in episodes
    ]
    minari.create_dataset_from_buffers(
        "made/set-v0", buffers, observation_space=observation_space, action_space=spaces.Discrete(2)
    )


def test_a_set_is_read_by_its_folder_or_its_id_with_each_episodes_true_end(folder):
    write(spaces.Discrete(9), ([0, 1, 2], False), ([5, 6, 7], True))
    expected = [
        ("0", 1, "1", ""),
        ("1", 2, "2", "truncated"),
        ("5", 1, "6", ""),
        ("6", 2, None, "terminated"),
    ]
    assert steps(folder) == steps("made/set-v0") == steps(folder / "data" / "main_data.hdf5") == expected


def test_dict_and_tuple_observations_have_the_keys_that_publishing_them_gives(folder):
    space = spaces.Dict(hand=spaces.Tuple([spaces.Discrete(9)] * 2), at=spaces.Box(0, 9, (2,)))
    write(space, ({"hand": ([1, 2, 3], [4, 5, 6]), "at": np.eye(3, 2, dtype=np.float32)}, True))
    assert steps(folder)[0] == ('{"at":[1,0],"hand":[1,4]}', 1, '{"at":[0,1],"hand":[2,5]}', "")


def test_a_set_that_would_have_minari_run_its_environment_is_refused(folder):
    write(spaces.Discrete(9), ([0, 1, 2], True))
    path = folder / "data" / "metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(BadInput, match="doesn't record its observation and action spaces"):
        steps(folder)
