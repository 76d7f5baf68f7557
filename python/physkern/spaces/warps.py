"""Coordinates that are stretched around a thin layer, so that a few waves in them follow it."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from physkern.model.operators import Piece
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.support.rows import Rows

type Orders = tuple[int, ...]

_OVERHANG = 0.099  # of the box's width, beyond which no point is sent; every torus has that much room


@dataclass(frozen=True)
class Layer:
    """On one axis, ξ is linear in asinh((x − centre) / width), and equals x at both ends of the box."""

    axis: int
    centre: float
    width: float
    lower: float
    upper: float

    def _angle(self, x: Any) -> Any:
        return np.arcsinh((x - self.centre) / self.width)

    @property
    def _rate(self) -> float:
        """Of ξ along the angle."""
        return (self.upper - self.lower) / (self._angle(self.upper) - self._angle(self.lower))

    @property
    def magnification(self) -> float:
        return self._rate / self.width

    def forward(self, x: np.ndarray) -> np.ndarray:
        room = _OVERHANG * (self.upper - self.lower)
        stretched = self.lower + self._rate * (self._angle(x.astype(float)) - self._angle(self.lower))
        return np.clip(stretched, self.lower - room, self.upper + room)

    def back(self, stretched: np.ndarray) -> np.ndarray:
        return self.centre + self.width * np.sinh((stretched - self.lower) / self._rate + self._angle(self.lower))

    def chain(self, order: int, x: np.ndarray) -> dict[int, Any]:
        """The derivative of this order in x is the sum of these factors times those of each order in ξ."""
        if not order:
            return {0: 1.0}
        offsets = x.astype(float) - self.centre
        distances = np.hypot(offsets, self.width)
        polynomials = enumerate(_chain_polynomials(order), 1)
        return {own: self._rate**own * each(offsets / distances) / distances**order for own, each in polynomials}


@functools.cache
def _chain_polynomials(order: int) -> list[Polynomial]:
    """With x = sinh z, (d/dx)ⁿ = sechⁿ z · Σ P_m(tanh z) (d/dz)ᵐ. These are P_1 to P_n."""
    if order == 1:
        return [Polynomial([1.0])]
    tanh, before = Polynomial([0.0, 1.0]), _chain_polynomials(order - 1)
    same = [(1 - tanh**2) * each.deriv() - (order - 1) * tanh * each for each in before]
    return [own + lower for own, lower in zip([*same, 0 * tanh], [0 * tanh, *before], strict=True)]


@dataclass(frozen=True)
class Warp:
    """At most one layer on each axis. With none, it changes nothing."""

    layers: tuple[Layer, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.layers)

    def forward(self, rows: Rows) -> Rows:
        return self._mapped(rows, Layer.forward)

    def back(self, rows: Rows) -> Rows:
        return self._mapped(rows, Layer.back)

    def _mapped(self, rows: Rows, function: Callable[[Layer, np.ndarray], np.ndarray]) -> Rows:
        x, grid = list(rows.x), rows.grid and list(rows.grid)
        for layer in self.layers:
            x[layer.axis] = function(layer, x[layer.axis])
            if grid:
                grid[layer.axis] = function(layer, grid[layer.axis])
        return replace(rows, x=x, grid=grid) if self else rows

    def chain(self, piece: Piece, rows: Rows) -> dict[Orders, Any]:
        """Its derivatives in x, as a factor at the rows for each derivative in ξ."""
        found: dict[Orders, Any] = defaultdict(float)
        for orders, factor in piece.polynomial.items():
            chains = [layer.chain(orders[layer.axis] if orders else 0, rows.x[layer.axis]) for layer in self.layers]
            for terms in itertools.product(*(chain.items() for chain in chains)):
                changed = {layer.axis: order for layer, (order, _) in zip(self.layers, terms, strict=True)}
                stretched = tuple(changed.get(axis, order) for axis, order in enumerate(orders))
                found[stretched] = found[stretched] + math.prod((own for _, own in terms), start=factor)
        return found

    def values(
        self, rows: Rows, pieces: list[Piece], evaluate: Callable[[Rows, list[Piece]], np.ndarray]
    ) -> np.ndarray:
        """The columns of each piece in turn, from a function that gives them in the stretched coordinates."""
        if not self:
            return evaluate(rows, pieces)
        chains = [self.chain(piece, rows) for piece in pieces]
        needed = list(dict.fromkeys(orders for chain in chains for orders in chain))
        values = evaluate(self.forward(rows), [Piece((), {orders: 1.0}) for orders in needed])
        columns = dict(zip(needed, np.split(values, len(needed), axis=1), strict=True))
        terms = ([np.reshape(factor, (-1, 1)) * columns[orders] for orders, factor in own.items()] for own in chains)
        return np.hstack([functools.reduce(np.add, each) for each in terms])


NO_WARP = Warp()


class WarpedWaves(Block):
    """A basis in stretched coordinates."""

    def __init__(self, basis: Basis, warp: Warp) -> None:
        self.basis = basis
        self.warp = warp
        self.torus = basis.torus
        self.size = basis.size
        self.omega = basis.omega.copy()  # within the layers
        for layer in warp.layers:
            self.omega[:, layer.axis] *= layer.magnification

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        def features(stretched: Rows, pieces: list[Piece]) -> np.ndarray:
            return np.hstack([self.basis.piece_features(stretched, each, True) for each in pieces])

        return np.asfortranarray(self.warp.values(rows, [piece], features))

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        evaluate = functools.partial(self.basis.values, coefficients=coefficients, anywhere=True, tolerance=tolerance)
        return self.warp.values(rows, pieces, evaluate)
