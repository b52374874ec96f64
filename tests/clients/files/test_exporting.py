import pandas as pd
import pytest

import tdstream
from tdstream import BadInput
from tests.clients.files.reading import INPUTS


def assert_round_trip(client, name, path):
    rows = tdstream.export(name, path, url=client.url)
    assert tdstream.feed(f"{name}-copy", path, url=client.url).added == rows
    original, copy = (
        pd.DataFrame(client.values(stream)).set_index("state") for stream in (name, f"{name}-copy")
    )
    assert len(original)
    pd.testing.assert_frame_equal(copy, original, check_like=True)
    for count in ("transitions", "episodes", "gamma"):
        assert client.stream(f"{name}-copy")[count] == client.stream(name)[count]


def test_an_export_keeps_odd_keys_interleaving_cuts_open_episodes_and_settings(client, name, tmp_path):
    learners = {
        "td": {"kind": "td_lambda", "alpha": 0.5},
        "mc": {"kind": "mc"},
        "late": {"kind": "mc", "since": 4},
    }
    client.configure(name, gamma=0.5, learners=learners, follow=False)
    steps = [
        ("w", "left open", "2.0", {}),
        ("x", "2.0", "(1, 0)", {"action": "=1+1"}),
        ("y", "", " padded ", {}),
        ("x", "(1, 0)", "NaN", {}),
        ("y", "after a cut", "a\0b", {"truncated": True}),
        ("x", "NaN", None, {"terminated": True}),
        ("y", "a\0b", 7, {}),
        ("y", 7, [1, 0], {"terminated": True}),
    ]
    rows = [
        {"agent": agent, "state": state, "reward": 0.1 + n, "next_state": after, **more}
        for n, (agent, state, after, more) in enumerate(steps)
    ]
    client.post(name, rows)
    assert_round_trip(client, name, tmp_path / "it's [1].parquet")
    actions = pd.read_parquet(tmp_path / "it's [1].parquet")["action"]
    assert actions.dropna().to_dict() == {1: "=1+1"}


@pytest.mark.parametrize(("file", "goal"), [("clicks.csv", "purchase"), ("clean.csv", ())])
def test_an_export_of_a_fed_file_gives_the_same_values(client, name, tmp_path, file, goal):
    tdstream.feed(name, INPUTS / file, goal=goal, url=client.url)
    assert_round_trip(client, name, tmp_path / "out.parquet")


def test_an_export_replaces_a_file_only_when_told_to(client, name, save, tmp_path):
    tdstream.feed(name, INPUTS / "clean.csv", url=client.url)
    path = save("precious", "out.parquet")
    with pytest.raises(BadInput, match="--overwrite"):
        tdstream.export(name, path, url=client.url)
    assert path.read_text() == "precious"
    assert tdstream.export(name, path, overwrite=True, url=client.url) == len(pd.read_parquet(path)) == 4
    assert list(tmp_path.iterdir()) == [path]
