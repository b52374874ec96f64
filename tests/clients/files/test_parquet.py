import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tdstream import BadInput, state_key
from tests.clients.files.reading import CLEAN, CLICKS, INPUTS, read, sessions, steps


def test_what_pandas_and_polars_write_reads_as_the_table_did(tmp_path, save, small_pieces):
    pd.read_csv(INPUTS / "clean.csv").to_parquet(tmp_path / "a")
    pl.read_csv(INPUTS / "clean.csv").write_parquet(tmp_path / "b")
    for path in (tmp_path / "a", tmp_path / "b", save(gzip.compress((tmp_path / "a").read_bytes()))):
        assert steps(path) == CLEAN


@pytest.mark.parametrize(
    "states",
    [
        [np.array([0.1, 2], np.float32), np.array([1, 0], np.float32)],
        [{"y": 1, "x": True}, {"y": 2, "x": False}],
        ["(1, 0)", "", "NaN", " 01"],
        pd.Categorical(["a", "b"]),
        np.array([0.5, 1e300]),
        np.array([2**64 - 1, 1], np.uint64),
        np.array([-(2**63), -(2**63) + 1, 2**63 - 1]),
        [True, False],
    ],
)
def test_a_typed_state_has_the_key_that_publishing_it_gives(tmp_path, states):
    pd.DataFrame({"obs": states, "reward": 1, "done": 1}).to_parquet(tmp_path / "log")
    assert [row[0] for row in steps(tmp_path / "log")] == [state_key(state) for state in states]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_typed_times_order_events(tmp_path, zone):
    frame = pd.read_csv(INPUTS / "clicks.csv", parse_dates=["timestamp"])
    frame["timestamp"] = frame["timestamp"].dt.tz_localize(zone)
    frame.to_parquet(tmp_path / "log")
    assert sessions(tmp_path / "log") == CLICKS


def test_a_bad_row_is_named_by_its_number(tmp_path, small_pieces):
    pl.DataFrame({"s": range(5), "r": [1.0] * 4 + [np.inf], "done": True}).write_parquet(tmp_path / "log")
    with pytest.raises(BadInput, match="row 5, column 'r': 'inf' must be a finite"):
        read(tmp_path / "log")


def test_names_of_files_and_columns_are_never_patterns_or_sql(tmp_path, save):
    column = "x\"; DROP TABLE piece; --'"
    folder = tmp_path / "reward=9"
    folder.mkdir()
    for state, name in enumerate(["a[1]*'.parquet", "a1x'.parquet"]):
        pl.DataFrame({column: [state], "r": 1, "done": True}).write_parquet(tmp_path / "made")
        (tmp_path / "made").rename(folder / name)
    assert steps(folder / "a[1]*'.parquet", columns={"state": column}) == [("0", 1, None, "terminated")]
    with pytest.raises(BadInput, match="No such file"):
        read(folder / "*.parquet")
