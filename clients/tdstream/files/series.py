"""From a column of cells to arrays, whatever its role."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tdstream.files.rows import Mask
from tdstream_schemas.batch import MISSING


def mask(conditions: pl.Series) -> Mask:
    """False where unknown."""
    return conditions.cast(pl.Boolean).fill_null(False).to_numpy(writable=True)


def floats(cells: pl.Series) -> NDArray[np.float64]:
    """NaN where a cell is not a number as programs write them."""
    numbers = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and numbers.null_count() > cells.null_count():
        numbers = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers.to_numpy()


def distinct(cells: pl.Series) -> tuple[NDArray[np.int32], pl.Series]:
    """Each row's place among the distinct cells, or MISSING; and those, in the order of their first rows."""
    if cells.dtype == pl.String:
        groups = cells.cast(pl.Categorical(pl.Categories.random())).to_physical()
    else:
        groups = (
            cells.to_frame("cell").with_row_index().select(pl.col("index").first().over("cell")).to_series()
        )
    group = groups.cast(pl.Int32).fill_null(MISSING).to_numpy()
    rows = np.arange(len(group), dtype=np.int32)
    first = np.full(group.max(initial=0) + 2, len(group), np.int32)  # MISSING lands on the extra last place
    np.minimum.at(first, group, rows)
    firsts = np.sort(first[first < len(group)])
    firsts = firsts[mask(cells.gather(firsts).is_not_null())]
    place = np.full(len(first), MISSING, np.int32)
    place[group[firsts]] = rows[: len(firsts)]
    return place.take(group), cells.gather(firsts)
