import gzip
from decimal import Decimal
from uuid import UUID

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


@pytest.mark.parametrize(
    ("states", "keys"),
    [
        ([Decimal(10**30 + 1), Decimal("1.50")], [str(10**30 + 1), "1.5"]),
        ([b"caf\xc3\xa9", b"\xff", UUID(int=7).bytes], ["café", "ff", str(UUID(int=7))]),
        ([pd.Timestamp("2026-03-01").date()], ["2026-03-01"]),
    ],
)
def test_types_that_only_parquet_has_are_numbers_or_text(tmp_path, states, keys):
    pd.DataFrame({"obs": states, "reward": 1, "done": 1}).to_parquet(tmp_path / "log")
    assert [row[0] for row in steps(tmp_path / "log")] == keys


@pytest.mark.parametrize("reward", [pd.Timestamp("2026-03-01"), pd.Timedelta(days=1), [1.0]])
def test_a_typed_reward_that_is_no_number_is_refused(tmp_path, reward):
    pd.DataFrame({"obs": "a", "reward": [reward], "done": 1}).to_parquet(tmp_path / "log")
    with pytest.raises(BadInput, match="column 'reward'"):
        read(tmp_path / "log")


def test_nanoseconds_order_events(tmp_path):
    times = pd.to_datetime([1772355600000000002, 1772355600000000001], utc=True)
    pd.DataFrame({"session": 1, "time": times, "event": ["b", "a"]}).to_parquet(tmp_path / "log")
    assert sessions(tmp_path / "log") == ["a b"]


def test_a_bad_row_is_named_by_its_number(tmp_path, small_pieces):
    pl.DataFrame({"s": range(5), "r": [1.0] * 4 + [np.inf], "done": True}).write_parquet(tmp_path / "log")
    with pytest.raises(BadInput, match="row 5, column 'r': 'inf' must be a finite"):
        read(tmp_path / "log")


def test_names_of_files_and_columns_are_never_patterns(tmp_path, save):
    column = "^.*$"
    folder = tmp_path / "reward=9"
    folder.mkdir()
    for state, name in enumerate(["a[1]*'.parquet", "a1x'.parquet"]):
        pl.DataFrame({column: [state], "r": 1, "done": True}).write_parquet(tmp_path / "made")
        (tmp_path / "made").rename(folder / name)
    assert steps(folder / "a[1]*'.parquet", columns={"state": column}) == [("0", 1, None, "terminated")]
    with pytest.raises(BadInput, match="No such file"):
        read(folder / "*.parquet")
