"""The field of a unit point source under an operator of second order with constant coefficients."""

import math
from collections import defaultdict

import numpy as np
import scipy.special

from physkern.model.operators import Piece
from physkern.spaces.block import Block
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

_CORE = 1e-7  # of the width; it keeps the value at the source itself finite

_Terms = dict[tuple[int, tuple[int, ...]], float]  # the factor of h_n(ρ²) x^e exp(β·x), by n and e


class FundamentalSolution(Block):
    """G with −∇·A∇G + b·∇G + cG = δ(x − place), on the axes along which A is not zero.

    G = exp(β·x) h(ρ²), with β = A⁻¹b / 2 and ρ² = xᵀA⁻¹x. Each derivative h_n of h is a Bessel function.
    """

    size = 1

    def __init__(self, torus: Torus, table: np.ndarray) -> None:
        """The table has the rows of A, then b, then the place, then a row filled with c."""
        self.torus = torus
        self.table = table
        self._axes = np.flatnonzero(table.diagonal())
        diffusion, drift = table[np.ix_(self._axes, self._axes)], table[-3, self._axes]
        self._inverse = np.linalg.inv(diffusion)
        self._beta = self._inverse @ drift / 2
        self._decay = float(table[-1, 0] + self._beta @ drift / 2)  # κ²
        self._factor = float((2 * np.pi) ** (-len(self._axes) / 2) / np.sqrt(np.linalg.det(diffusion)))

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        x, width = rows.points_from(self.table[-2])[:, self._axes], self.torus.width[self._axes]
        span = math.sqrt(width**2 @ self._inverse.diagonal())
        rho = np.sqrt(np.einsum("ij,jk,ik->i", x, self._inverse, x) + (_CORE * span) ** 2)
        total = np.zeros(len(rows))
        for orders, factor in piece.polynomial.items():
            for (n, powers), own in self._derivative(orders).items():
                total += factor * own * self._radial(n, rho, span, x @ self._beta) * np.prod(x**powers, axis=1)
        return self._factor * total[:, None]

    def _derivative(self, orders: tuple[int, ...]) -> _Terms:
        if sum(orders) > sum(orders[axis] for axis in self._axes if orders):
            return {}
        units = np.eye(len(self._axes), dtype=int)
        terms: _Terms = {(0, (0,) * len(units)): 1.0}
        for j, axis in enumerate(self._axes):
            for _ in range(orders[axis] if orders else 0):
                higher: _Terms = defaultdict(float)
                for (n, powers), factor in terms.items():
                    higher[n, powers] += factor * self._beta[j]
                    higher[n, tuple(powers - units[j])] += factor * powers[j]
                    for unit, entry in zip(units, self._inverse[j], strict=True):
                        higher[n + 1, tuple(powers + unit)] += 2 * factor * entry
                terms = {key: factor for key, factor in higher.items() if factor}
        return terms

    def _radial(self, n: int, rho: np.ndarray, span: float, exponent: np.ndarray) -> np.ndarray:
        """h_n exp(exponent). The two are taken together, since either alone may overflow."""
        order, rate = len(self._axes) / 2 - 1 + n, math.sqrt(abs(self._decay))
        if self._decay > 0:
            values = (rate / rho) ** order * scipy.special.kve(order, rate * rho)
            exponent = exponent - rate * rho
        elif self._decay < 0:
            values = -np.pi / 2 * (rate / rho) ** order * scipy.special.yv(order, rate * rho)
        else:
            values = math.gamma(order) * 2 ** (order - 1) * rho ** (-2 * order) if order else -np.log(rho / span)
        return (-0.5) ** n * values * np.exp(exponent)

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        return np.hstack([self.piece_features(rows, piece, anywhere) * coefficients for piece in pieces])
