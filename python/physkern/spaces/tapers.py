"""Smooth weights that confine functions to a part of the domain."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import Polynomial

from physkern.model.operators import Piece
from physkern.spaces.block import Block
from physkern.spaces.faces import DampedWaves
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

_STEP = Polynomial([0, 0, 0, 0, 0, 126, -420, 540, -315, 70])  # from 0 to 1, with four derivatives zero at both ends


class Taper:
    """1 on an inner box and 0 outside an outer one. Two tapers that meet across the same ramp add up to 1 there.

    `corners` has four rows: on each axis, where the rise starts and ends, and where the fall starts and ends. An
    infinite pair means no ramp.
    """

    def __init__(self, corners: np.ndarray) -> None:
        self.corners = corners
        self.lower = corners[0]
        self.upper = corners[3]

    @classmethod
    def around(cls, lower: np.ndarray, upper: np.ndarray, flat: np.ndarray, reach: np.ndarray) -> Taper:
        """1 up to `flat` beyond a box, and 0 from `reach` beyond it."""
        return cls(np.array([lower - reach, lower - flat, upper + flat, upper + reach]))

    def support(self, rows: Rows) -> np.ndarray:
        """The positions of the rows at which it is not zero."""
        return rows.within(self.lower, self.upper)

    def __call__(self, rows: Rows) -> np.ndarray:
        return math.prod(self._along(axis, column, 0) for axis, column in enumerate(rows.x))  # type: ignore[return-value]

    def _along(self, axis: int, x: np.ndarray, order: int) -> np.ndarray:
        """A derivative of one axis's factor."""
        start, top, edge, end = self.corners[:, axis]
        values = np.where((top <= x) & (x <= edge), float(order == 0), 0.0)
        for zero, one in ((start, top), (end, edge)):
            if math.isfinite(zero):
                shares = (x - zero) / (one - zero)
                on_ramp = (shares > 0) & (shares < 1)
                values[on_ramp] = _STEP.deriv(order)(shares[on_ramp]) / (one - zero) ** order
        return values

    def leibniz(self, rows: Rows, piece: Piece) -> Iterator[tuple[np.ndarray, Piece]]:
        """Columns of weights and operators, such that D(taper · f) is the sum of weights · (operator f)."""
        parts: dict[tuple[int, ...], dict[tuple[int, ...], float]] = defaultdict(lambda: defaultdict(float))
        for orders, factor in piece.polynomial.items():
            orders = orders or (0,) * len(rows.x)
            for taken in itertools.product(*(range(order + 1) for order in orders)):
                left = tuple(order - own for order, own in zip(orders, taken, strict=True))
                parts[taken][left if any(left) else ()] += factor * math.prod(
                    map(math.comb, orders, taken, strict=True)
                )
        for taken, polynomial in parts.items():
            weights = np.prod([self._along(axis, rows.x[axis], order) for axis, order in enumerate(taken)], axis=0)
            if weights.any():
                yield weights[:, None], Piece((), dict(polynomial))

    def times(
        self, block: Block, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """As `Block.values`, for the product with a function."""
        out = np.zeros((len(rows), len(pieces) * coefficients.shape[1]))
        for piece, own in zip(pieces, np.split(out, len(pieces), axis=1), strict=True):
            for weights, part in self.leibniz(rows, piece):
                own += weights * block.values(rows, [part], coefficients, True, tolerance)
        return out


class TaperedWaves(Block):
    """The cosines of some real wavenumbers and then their sines, times a taper."""

    def __init__(self, omega: np.ndarray, taper: Taper) -> None:
        self.omega = omega
        self.taper = taper
        self.torus = Torus(taper.lower, taper.upper, np.zeros(len(taper.lower), bool))
        self._waves = DampedWaves(self.torus, omega.astype(complex))
        self.size = self._waves.size

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        features, inside = np.zeros((len(rows), self.size), order="F"), self.taper.support(rows)
        own = rows.take(inside)
        for weights, part in self.taper.leibniz(own, piece):
            features[inside] += weights * self._waves.piece_features(own, part, True)
        return features

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        out, inside = np.zeros((len(rows), len(pieces) * coefficients.shape[1])), self.taper.support(rows)
        out[inside] = self.taper.times(self._waves, rows.take(inside), pieces, coefficients, tolerance)
        return out
