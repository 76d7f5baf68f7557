"""(Dφ)(x)ᵀ A⁻¹ (Dφ)(x) at many points: a posterior's variance, or a kernel's diagonal."""

from __future__ import annotations

import numpy as np

from physkern.model.operators import IDENTITY, Operator
from physkern.solvers.dense import Cholesky
from physkern.solvers.gaussian import Solver
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.spaces.space import Space
from physkern.support.memory import row_blocks
from physkern.support.progress import progress
from physkern.support.rows import Rows

_PROBES = 64
_TOLERANCE = 1e-7  # of each value


def variances(space: Space, factor: Cholesky | Solver, rows: Rows, operator: Operator) -> np.ndarray:
    """A point costs M². But the result is a series with twice the modes, which that many points determine."""
    basis = space.basis
    if operator.has_functions or not space.is_fourier or len(rows) < 1.2 * (basis.product_box + _PROBES):
        return _by_solves(space, factor, rows, operator)
    doubled, coefficients = _as_series(basis, factor, operator)
    values = doubled.values(rows, IDENTITY.pieces(), coefficients[:, None], True, 1e-15)[:, 0]
    # Its rounding errors are of one size everywhere, so they can swamp a value that is small beside those elsewhere.
    probes = rows[:: len(rows) // _PROBES]
    seen = abs(values[:: len(rows) // _PROBES] - _by_solves(basis, factor, probes, operator)).max()
    small = np.flatnonzero(_TOLERANCE * values <= max(seen, 1e-15 * abs(coefficients).sum()))
    values[small] = _by_solves(basis, factor, rows.take(small), operator)
    return values


def _by_solves(block: Block, factor: Cholesky | Solver, rows: Rows, operator: Operator) -> np.ndarray:
    out = np.empty(len(rows))
    for part in progress(list(row_blocks(len(rows), block.size)), "variances", "block"):
        out[part] = factor.variances(block.features(rows[part], operator, anywhere=True).T)
    return out


def _as_series(basis: Basis, factor: Cholesky | Solver, operator: Operator) -> tuple[Basis, np.ndarray]:
    torus, doubled = basis.torus, Basis.box(basis.torus, [2 * m for m in basis.extent])
    shape = [2 * m + 1 for m in doubled.extent]
    turns = np.indices(shape).reshape(len(shape), -1).T / shape
    grid = Rows(list((torus.center + turns * torus.period).T), [])
    transform = np.fft.fftshift(np.fft.ifftn(_by_solves(basis, factor, grid, operator).reshape(shape)))
    return doubled, doubled.to_real(doubled.scale * doubled.pick(transform[None])[:, 0])
