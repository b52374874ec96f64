import json
import random

import pytest

from tdstream.files import pieces
from tests.clients.files.reading import read

SHAPES = {
    "transitions": ["agent", "episode", "state", "action", "reward", "next_state", "done"],
    "flat arrays": ["agent", "state", "action", "reward", "done", "timeout"],
    "events": ["episode", "time", "state", "action", "reward"],
}


def messy_log(names):
    """Rows that change from numbers to names, with bad cells among them."""
    rng = random.Random(0)

    def cell(name, row):
        if name in ("done", "timeout"):
            return rng.random() < 0.15
        if name in ("state", "next_state", "reward") and rng.random() < 0.07:
            return None
        return rng.choice([1, 2, "x"][: 2 + (row > 12 and name not in ("reward", "time"))])

    return [{name: cell(name, row) for name in names} for row in range(30)]


@pytest.mark.parametrize("shape", SHAPES)
def test_neither_the_format_nor_the_size_of_pieces_changes_what_is_read(save, monkeypatch, shape):
    records = messy_log(SHAPES[shape])
    rows = [SHAPES[shape], *(["" if cell is None else str(cell) for cell in row.values()] for row in records)]
    table = save("\n".join(map(",".join, rows)) + "\n" * 200)
    lines = save("".join(json.dumps(record) + "\n" for record in records) + "\n" * 900)
    monkeypatch.setattr(pieces, "CHARACTERS", 10_000)
    whole, notes = read(table, skip_bad_rows=True)
    assert len(whole) > 10 and "skipped" in notes
    for path, size in ((table, 70), (lines, 400)):
        monkeypatch.setattr(pieces, "CHARACTERS", size)
        assert read(path, skip_bad_rows=True)[0] == whole


def test_continuous_observations_are_pointed_out(save):
    path = save("obs,reward,done\n" + "".join(f"[{n}.5 1.],1,1\n" for n in range(1000)))
    assert "nearly every row has a state of its own" in read(path)[1]
