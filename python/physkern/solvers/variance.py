"""(Dφ)(x)ᵀ A⁻¹ (Dφ)(x) at many points: a posterior's variance, or a kernel's diagonal."""

from typing import NamedTuple

import numpy as np

from physkern.model.operators import IDENTITY, Operator, Piece
from physkern.solvers.dense import Cholesky
from physkern.solvers.gaussian import Solver
from physkern.spaces.basis import Basis
from physkern.spaces.space import Space
from physkern.support.memory import machine_memory, row_blocks
from physkern.support.progress import progress
from physkern.support.rows import Rows

_PROBES = 64
_TOLERANCE = 1e-7  # of each value
_ROWS_PER_SERIES = 2000  # that cost as much as adding up the inverse does; the inverse itself costs 2 M / 3 more
_COSTLY_ORDER = 1500  # from which the rows of several calls count together


class _Series(NamedTuple):
    piece: Piece  # the operator whose variance it is
    basis: Basis
    coefficients: np.ndarray


class Variances:
    """A point costs M². But the result is a series with twice the modes, which enough points repay."""

    def __init__(self, space: Space, factor: Cholesky | Solver) -> None:
        self._space = space
        self._factor = factor
        self._rows_so_far = 0
        self._series: _Series | None = None  # for the latest operator

    def __call__(self, rows: Rows, operator: Operator) -> np.ndarray:
        series = self._as_series(len(rows), operator)
        if series is None:
            return self._by_solves(rows, operator)
        values = series.basis.values(rows, IDENTITY.pieces(), series.coefficients[:, None], True, 1e-15)[:, 0]
        # Its rounding errors are of one size everywhere, so they can swamp a value that is small beside the others.
        probes = slice(None, None, max(len(rows) // _PROBES, _PROBES))
        seen = abs(values[probes] - self._by_solves(rows.take(probes), operator)).max()
        small = np.flatnonzero(_TOLERANCE * values <= max(seen, 1e-15 * abs(series.coefficients).sum()))
        values[small] = self._by_solves(rows.take(small), operator)
        return values

    def _by_solves(self, rows: Rows, operator: Operator) -> np.ndarray:
        out = np.empty(len(rows))
        for part in progress(list(row_blocks(len(rows), self._space.size)), "variances", "block"):
            out[part] = self._factor.variances(self._space.features(rows[part], operator, anywhere=True).T)
        return out

    def _as_series(self, rows: int, operator: Operator) -> _Series | None:
        """None where it does not exist, or would not pay."""
        basis, pieces = self._space.basis, operator.pieces()
        exists = len(pieces) == 1 and not operator.has_functions and self._space.is_fourier
        if not exists or basis.product_box > rows * basis.size / 8:
            return None
        if (latest := self._series) is not None and latest.piece == pieces[0]:
            return latest
        self._rows_so_far = rows + self._rows_so_far * (basis.size > _COSTLY_ORDER)
        if self._rows_so_far < _ROWS_PER_SERIES + basis.size or 64 * basis.size**2 > machine_memory():
            return None
        self._series = series = _sum_of_products(basis, self._factor.inverse(), pieces[0])
        self._rows_so_far = 0
        return series


def _sum_of_products(basis: Basis, covariance: np.ndarray, piece: Piece) -> _Series:
    """The variance of Re Σ z_k e_k is Re Σ (E z_k z_l e_(k+l) + E z_k z̄_l e_(k−l)) / 2."""
    symbol = piece.symbol(basis.omega) * basis.scale
    doubled = Basis.box(basis.torus, [2 * m for m in basis.extent])
    offsets = basis.offsets(tuple(4 * m + 1 for m in basis.extent))
    box, middle, count = np.zeros(doubled.size, complex), doubled.size // 2, len(symbol)
    for part in row_blocks(count, 32 * count, least=8):
        own = np.arange(part.start, part.stop)
        with_cosines = symbol[:, None] * basis.to_complex(covariance[:, part])
        with_sines = 1j * symbol[:, None] * basis.to_complex(covariance[:, own + count - basis.constants])
        with_sines[:, own < basis.constants] = 0
        sums = (with_cosines - with_sines) * symbol[part]
        differences = (with_cosines + with_sines) * symbol[part].conj()
        np.add.at(box, (middle + offsets[:, None] + offsets[part]).ravel(), sums.ravel())
        np.add.at(box, (middle + offsets[:, None] - offsets[part]).ravel(), differences.ravel())
    halves = (box[middle:].conj() + box[middle::-1]) / 2
    return _Series(piece, doubled, doubled.to_real(halves * doubled.scale / 2))
