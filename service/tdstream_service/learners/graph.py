"""Sparse matrices of a Markov chain, and what is done with their graphs. No kernel holds the GIL."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.steps import NONE, Counts, Floats, Ids


class Matrix(NamedTuple):
    """(Ax)ᵢ = leakᵢ·xᵢ + Σⱼ weightᵢⱼ·(xᵢ − xⱼ), in compressed rows.

    Written as differences, a product keeps its precision however small the leak, which is what
    discounting and the ends of episodes take out of the chain.
    """

    starts: Counts  # row i's entries are starts[i]:starts[i + 1]
    column: Ids
    weight: Floats
    leak: Floats

    @property
    def size(self) -> int:
        return len(self.leak)

    def rows(self) -> Ids:
        """The row of each entry."""
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.starts))

    def transposed(self) -> "Matrix":
        rows = self.rows()
        surplus = sums(rows, self.weight, self.size) - sums(self.column, self.weight, self.size)
        return from_entries(self.column, rows, self.weight, self.leak + surplus)

    def merged(self, label: Ids, size: int) -> "Matrix":
        """The matrix for an x that is equal wherever `label` is, and 0 where that is NONE."""
        entries = len(self.column)
        out = Matrix(
            np.zeros(size + 1, np.int64), np.empty(entries, np.int32), np.empty(entries), np.zeros(size)
        )
        _merge(self, label, *grouped(label, size), np.full(size, -1), out)
        return out._replace(column=out.column[: out.starts[-1]], weight=out.weight[: out.starts[-1]])

    def reached(self, roots: Ids) -> Ids:
        """The rows that `roots` lead to, depth first: each after those it leads to, but for loops."""
        found, stack = np.empty((2, self.size), np.int32)
        return found[: _postorder(self.starts, self.column, roots, np.full(self.size, -1), stack, found)]


def sums(label: Ids, terms: Floats, size: int) -> Floats:
    """The sum of `terms` for each label below `size`, leaving out NONE."""
    total = np.zeros(size)
    _add(label, np.ascontiguousarray(terms), total)
    return total


def grouped(label: Ids, size: int, items: NDArray[Any] | None = None) -> tuple[Counts, NDArray[Any]]:
    """A counting sort: `found[starts[k]:starts[k + 1]]` are the `items` labelled k, by default their places.

    NONE is left out.
    """
    items = np.arange(len(label), dtype=np.int32) if items is None else np.ascontiguousarray(items)
    starts, found = np.zeros(size + 2, np.int64), np.empty_like(items)
    _group(label, items, starts, found)
    return starts[:-1], found[: starts[-1]]


def from_entries(row: Ids, column: Ids, weight: Floats, leak: Floats) -> Matrix:
    starts, column = grouped(row, len(leak), column)
    return Matrix(starts, column, grouped(row, len(leak), weight)[1], leak)


def where(mask: NDArray[np.bool_]) -> Ids:
    return np.flatnonzero(mask).astype(np.int32)


@in_place
def _add(label: Ids, terms: Floats, total: Floats) -> None:
    for place in range(len(label)):
        if label[place] != NONE:
            total[label[place]] += terms[place]


@in_place
def _group(label: Ids, items: NDArray[Any], starts: Counts, found: NDArray[Any]) -> None:
    for place in range(len(label)):
        if label[place] != NONE:
            starts[label[place] + 2] += 1
    for k in range(2, len(starts)):
        starts[k] += starts[k - 1]
    for place in range(len(label)):
        if label[place] != NONE:
            found[starts[label[place] + 1]] = items[place]
            starts[label[place] + 1] += 1


@in_place
def _merge(matrix: Matrix, label: Ids, groups: Counts, members: Ids, latest: Counts, out: Matrix) -> None:
    """`latest` holds each column's last entry in `out`, which tells whether this row has one yet."""
    starts, column, weight, leak = matrix
    out_starts, out_column, out_weight, out_leak = out
    size = 0
    for i in range(len(out_leak)):
        for member in range(groups[i], groups[i + 1]):
            row = members[member]
            out_leak[i] += leak[row]
            for entry in range(starts[row], starts[row + 1]):
                j = NONE if column[entry] == NONE else label[column[entry]]
                if j == NONE:
                    out_leak[i] += weight[entry]
                elif latest[j] >= out_starts[i]:
                    out_weight[latest[j]] += weight[entry]
                elif j != i:
                    latest[j], out_column[size], out_weight[size] = size, j, weight[entry]
                    size += 1
        out_starts[i + 1] = size


@in_place
def _postorder(starts: Counts, column: Ids, roots: Ids, cursor: Counts, stack: Ids, found: Ids) -> int:
    """`cursor` is -1 for a row not yet met, then the next of its entries to follow."""
    size = 0
    for root in roots:
        if cursor[root] >= 0:
            continue
        depth, stack[0], cursor[root] = 0, root, starts[root]
        while depth >= 0:
            row = stack[depth]
            if cursor[row] == starts[row + 1]:
                found[size] = row
                size += 1
                depth -= 1
                continue
            j = column[cursor[row]]
            cursor[row] += 1
            if j != NONE and cursor[j] < 0:
                depth += 1
                stack[depth], cursor[j] = j, starts[j]
    return size
