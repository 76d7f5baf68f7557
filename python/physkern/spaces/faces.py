"""Exact solutions of an equation with constant coefficients: a wave along a face of the box, carried inwards.

exp(iω·x) solves D f = 0 where the symbol σ(ω) vanishes. Given a real frequency along the face, that is a polynomial
equation for the wavenumber across it. A complex root is a wave that dies away from one face, as a daily cycle does in
soil, and a real root is one that travels through.
"""

import math

import numpy as np

from physkern.model.operators import Piece
from physkern.spaces.block import Block
from physkern.spaces.torus import Torus
from physkern.support.memory import row_blocks
from physkern.support.native import core
from physkern.support.rows import Rows

_TILT = 0.01  # orders real roots by their value, whose imaginary parts are only rounding errors


def root_count(equation: Piece, axis: int) -> int:
    return max((orders[axis] for orders in equation.polynomial if orders), default=0)


def wavenumbers(equation: Piece, torus: Torus, axis: int, root: int, along: np.ndarray) -> np.ndarray:
    """Complete the real wavenumbers `along` the other axes with one root. A row is zero where that does not exist."""
    omega = np.insert(along, axis, 0, axis=1).astype(complex)
    degree = root_count(equation, axis)
    if degree <= root:
        return 0 * omega
    # Coefficients of the powers of (i ω width) on this axis, the highest first.
    polynomial = np.zeros((len(omega), degree + 1), complex)
    for orders, factor in equation.polynomial.items():
        own = orders[axis] if orders else 0
        others = ((1j * omega[:, j]) ** order for j, order in enumerate(orders) if j != axis)
        polynomial[:, degree - own] += math.prod(others, start=factor / torus.width[axis] ** own)
    exists = polynomial[:, 0] != 0
    companion = np.zeros((exists.sum(), degree, degree), complex)
    companion[:, 0] = -polynomial[exists, 1:] / polynomial[exists, :1]
    companion[:, 1:, :-1] = np.eye(degree - 1)
    roots = np.linalg.eigvals(companion) / (1j * torus.width[axis])
    chosen = np.argsort(roots.imag + _TILT * roots.real, axis=1)[:, root]
    omega[exists, axis] = roots[np.arange(len(roots)), chosen]
    return omega * exists[:, None]


class DampedWaves(Block):
    """The real parts of exp(iω·x) for complex ω, then their imaginary parts. Each is at most 1 in the bounding box."""

    def __init__(self, torus: Torus, omega: np.ndarray) -> None:
        self.torus = torus
        self.omega = omega
        self.size = 2 * len(omega)

    @property
    def fades(self) -> bool:
        """Whether any of them falls by a factor of e across the box."""
        return bool((abs(self.omega.imag) * self.torus.width > 1).any())

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        if not anywhere:
            self.torus.check(rows)
        points = rows.points_from(self.torus.center)
        return core.damped_waves(points, self.omega, self.torus.width / 2, piece.symbol(self.omega))

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        columns = np.asfortranarray(coefficients)
        out = np.zeros((len(rows), len(pieces) * columns.shape[1]))
        for part in row_blocks(len(rows), 8 * self.size):
            for piece, own in zip(pieces, np.split(out[part], len(pieces), axis=1), strict=True):
                core.add_product(own, 1.0, self.piece_features(rows[part], piece, anywhere), columns, False)
        return out
