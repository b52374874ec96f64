"""Solving Ax = b for a chain's matrix, in time and memory close to its number of entries.

A direct solve fills in on well-connected chains, and plain iteration crawls on slowly mixing ones.
So this is flexible conjugate gradients, orthogonalised for an unsymmetric A and preconditioned
by Gauss-Seidel sweeps and, once those prove slow, by ever coarser chains of merged states
(aggregation multigrid with K-cycles).

Merging relies on states being entered about as often as they are left, as they are in trajectories.
For counts that are far from that, sweeps alone take over, and then an incomplete factorisation.
"""

from typing import Any

import numpy as np

from tdstream_service.learners.compiled import in_place
from tdstream_service.learners.graph import Matrix, sums
from tdstream_service.learners.steps import NONE, Floats, Ids

DENSE = 64  # a matrix up to this size is inverted
DIRECTIONS = 10  # kept before a restart
SLOW = 0.03  # a restart that leaves more of the residual than this calls for coarser chains
PATIENCE = 10  # restarts in a row that may fail to halve the residual
CYCLES, SWEEPS, FACTORS = range(3)  # the preconditioners, in the order tried


class Solver:
    """Fastest when each row comes after those that it leads to: without loops, one sweep is then exact."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        rows = matrix.rows()
        diagonal = matrix.leak + sums(rows, matrix.weight, matrix.size)
        self._scale = 1 / np.maximum(diagonal, 1e-100)
        self._coarse: Solver | None = None
        self._twice = self._deep = False
        self._factors: Any = None
        self._stage = CYCLES
        if matrix.size <= DENSE:
            dense = np.diag(diagonal * (1 + 1e-15) + 1e-100)  # never singular
            dense[rows, matrix.column] = -matrix.weight
            self._inverse = np.linalg.inv(dense)
        else:
            # One state for all removes the slowest error of a chain that mixes well: a constant.
            self._label = np.zeros(matrix.size, np.int32)
            self._coarse = Solver(matrix.merged(self._label, 1))

    def times(self, x: Floats) -> Floats:
        product = np.empty(len(x))
        _multiply(self.matrix, x, product)
        return product

    def solve(self, b: Floats, tolerance: Floats) -> tuple[Floats, bool]:
        """An x, and whether every row's residual came within its `tolerance`, rounding aside."""
        with np.errstate(over="ignore", invalid="ignore"):  # a stage that fails may diverge
            x, converged = self._iterate(b, tolerance)
            while not converged and self._stage < FACTORS:
                self._stage += 1
                x, converged = self._iterate(b, tolerance)
        return x, converged

    def _iterate(self, b: Floats, tolerance: Floats) -> tuple[Floats, bool]:
        x, residual = np.zeros(len(b)), b.copy()
        best, stalled = np.inf, 0
        before = self._norm(residual)
        while stalled < PATIENCE:
            if self._improve(x, residual, DIRECTIONS, tolerance):
                # Huge steps on the way can leave the running residual with no tie to the true one.
                missed = np.abs(b - self.times(x)) - tolerance
                return x, bool((missed * self._scale).max() <= 1e-3 * np.abs(b * self._scale).max())
            after = self._norm(residual)
            if not after < SLOW * before:
                self._deepen(len(self.matrix.column))
            best, stalled = (after, 0) if after < best / 2 else (best, stalled + 1)
            before = after
        return x, False

    def _norm(self, residual: Floats) -> float:
        return float(np.sqrt((residual * residual * self._scale).sum()))

    def _improve(self, x: Floats, residual: Floats, steps: int, tolerance: Floats) -> bool:
        directions, images = np.empty((2, steps, len(x)))
        pivots = np.empty(steps)
        for step in range(steps):
            directions[step] = (self._cycle, self._swept, self._factored)[self._stage](residual)
            _multiply(self.matrix, directions[step], images[step])
            if _descend(directions, images, pivots, step, x, residual, tolerance):
                return True
        return False

    def _cycle(self, b: Floats) -> Floats:
        """A rough x: sweep, correct by the coarser chain, sweep back."""
        coarse = self._coarse
        if coarse is None:
            return self._inverse @ b
        x = np.zeros(len(b))
        _sweep(self.matrix, self._scale, b, x, 1)
        residual = sums(self._label, b - self.times(x), coarse.matrix.size)
        if self._twice:
            correction = np.zeros(len(residual) + 1)
            coarse._improve(correction[:-1], residual, 2, np.zeros(len(residual)))
        else:
            correction = np.append(coarse._cycle(residual), 0.0)
        x += correction[self._label]  # NONE reads the 0 at the end
        _sweep(self.matrix, self._scale, b, x, -1)
        return x

    def _swept(self, b: Floats) -> Floats:
        x = np.zeros(len(b))
        for direction in 1, -1, 1, -1:
            _sweep(self.matrix, self._scale, b, x, direction)
        return x

    def _factored(self, b: Floats) -> Floats:
        """By an incomplete LU whose size is capped, and which is exact for narrow chains."""
        if self._factors is None:
            from scipy import sparse
            from scipy.sparse.linalg import spilu

            starts, column, weight, _ = self.matrix
            moves = sparse.csr_array(
                (weight * self._scale[self.matrix.rows()], column, starts), (len(b), len(b))
            )
            system = (1 + 1e-14) * sparse.eye_array(len(b)) - moves  # never singular
            self._factors = spilu(system.tocsc(), drop_tol=1e-10, fill_factor=30, diag_pivot_thresh=0)
        return np.asarray(self._factors.solve(b * self._scale))

    def _deepen(self, allowance: float) -> None:
        """Build the coarser chains. One is visited twice only if that keeps a cycle's cost linear."""
        if self._deep or self._coarse is None:
            return
        matrix, label = self.matrix, np.arange(self.matrix.size, dtype=np.int32)
        while matrix.size > self.matrix.size / 3:
            pair = np.full(matrix.size + 1, NONE, np.int32)
            size = _pair(matrix, pair)
            matrix, label = matrix.merged(pair[:-1], size), pair[label]
        self._label, self._coarse, self._deep = label, Solver(matrix), True
        self._twice = matrix.size > DENSE and 2.2 * len(matrix.column) <= allowance
        self._coarse._deepen(allowance / 2.2 if self._twice else allowance)


@in_place
def _multiply(matrix: Matrix, x: Floats, product: Floats) -> None:
    starts, column, weight, leak = matrix
    for i in range(len(x)):
        total = leak[i] * x[i]
        for entry in range(starts[i], starts[i + 1]):
            total += weight[entry] * (x[i] - x[column[entry]])
        product[i] = total


@in_place
def _sweep(matrix: Matrix, scale: Floats, b: Floats, x: Floats, direction: int) -> None:
    starts, column, weight, _ = matrix
    for k in range(len(x)):
        i = k if direction > 0 else len(x) - 1 - k
        total = b[i]
        for entry in range(starts[i], starts[i + 1]):
            total += weight[entry] * x[column[entry]]
        x[i] = total * scale[i]


@in_place
def _descend(
    directions: Floats,
    images: Floats,
    pivots: Floats,
    step: int,
    x: Floats,
    residual: Floats,
    tolerance: Floats,
) -> bool:
    """Move along the newest direction so that the residual is orthogonal to every direction so far."""
    direction, image = directions[step], images[step]
    for earlier in range(step):
        overlap = 0.0
        for i in range(len(x)):
            overlap += directions[earlier, i] * image[i]
        overlap *= pivots[earlier]
        for i in range(len(x)):
            image[i] -= overlap * images[earlier, i]
            direction[i] -= overlap * directions[earlier, i]
    curvature = share = 0.0
    for i in range(len(x)):
        curvature += direction[i] * image[i]
        share += direction[i] * residual[i]
    pivots[step] = 1 / curvature if curvature else 0.0
    share *= pivots[step]
    within = True
    for i in range(len(x)):
        x[i] += share * direction[i]
        residual[i] -= share * image[i]
        within &= abs(residual[i]) <= tolerance[i]
    return within


@in_place
def _pair(matrix: Matrix, label: Ids) -> int:
    """Pair each row with its strongest free neighbour, or else join it to its strongest one's group.

    A row that mostly leaks is left out, as sweeps settle it. So there are at most half as many groups.
    """
    starts, column, weight, leak = matrix
    size = 0
    for i in range(len(leak)):
        if label[i] != NONE:
            continue
        total, strongest, free = 0.0, -1, -1
        for entry in range(starts[i], starts[i + 1]):
            total += weight[entry]
            if strongest < 0 or weight[entry] > weight[strongest]:
                strongest = entry
            if label[column[entry]] == NONE and (free < 0 or weight[entry] > weight[free]):
                free = entry
        if strongest < 0 or leak[i] > 4 * total:
            continue
        if free >= 0 and 4 * weight[free] >= weight[strongest]:
            label[i] = label[column[free]] = size
            size += 1
        else:
            label[i] = label[column[strongest]]
    return size
