"""Spaces that differ from place to place: beyond the bounding box, and within windows."""

import itertools
from collections.abc import Sequence

import numpy as np

from physkern.model.operators import Piece
from physkern.spaces.basis import Basis
from physkern.spaces.covariates import CovariateColumns
from physkern.spaces.space import Space
from physkern.spaces.tapers import Taper
from physkern.support.rows import Rows
from physkern.support.threads import in_parallel


class OpenSpace(Space):
    """It takes any point. Before the waves come round the torus they fade out, and leave the constant."""

    extrapolates = True

    @property
    def taper(self) -> Taper:
        gaps = np.min([block.torus.period for block in self.blocks if isinstance(block, Basis)], axis=0)
        gaps = np.where(self.torus.periodic, np.inf, gaps - self.torus.width)
        return Taper.around(self.torus.lower, self.torus.upper, gaps / 4, gaps / 2)

    def is_beyond(self, rows: Rows) -> bool:
        """Whether any row is where the waves fade."""
        lower, upper = rows.bounds()
        return bool((lower < self.taper.corners[1]).any() or (upper > self.taper.corners[2]).any())

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        if not self.is_beyond(rows):
            return super().values(rows, pieces, coefficients, True, tolerance)
        pairs = zip(self.blocks, self.slices, strict=True)
        constants = [own.start for block, own in pairs if isinstance(block, Basis) and block.constants]
        waves = coefficients.copy()
        waves[constants] = 0
        mean = coefficients[constants].sum(axis=0)
        out = np.tile(np.concatenate([piece.on_constants * mean for piece in pieces]), (len(rows), 1))
        for block, own in zip(self.blocks, self.slices, strict=True):
            if isinstance(block, CovariateColumns):  # they are no functions of the place
                out += block.values(rows, pieces, coefficients[own], True, tolerance)
                waves[own] = 0
        near = self.taper.support(rows)
        out[near] += self.taper.times(Space(self.basis, *self.blocks[1:]), rows.take(near), pieces, waves, tolerance)
        return out


class WindowedSpace(Space):
    """coarse + Σ taper · (window − coarse). The coarse coefficients come first, and then those of each window."""

    def __init__(self, coarse: Space, tapers: Sequence[Taper], windows: Sequence[Space], extrapolates: bool) -> None:
        super().__init__(coarse.basis)
        self.coarse = coarse
        self.tapers = tapers
        self.windows = windows
        self.extrapolates = extrapolates
        ends = np.cumsum([0, coarse.size, *(window.size for window in windows)]).tolist()
        self.slices = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.size = ends[-1]

    @property
    def is_fourier(self) -> bool:
        return False

    @property
    def turns(self) -> np.ndarray:
        own = (window.turns * self.torus.width / window.torus.width for window in self.windows)
        return np.max([self.coarse.turns, *own], axis=0)

    def supports(self, rows: Rows) -> list[np.ndarray]:
        return rows.within_each([taper.lower for taper in self.tapers], [taper.upper for taper in self.tapers])

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        coarse = coefficients[self.slices[0]]
        if not anywhere:
            self.check(rows)
        out = self.coarse.values(rows, pieces, coarse, True, tolerance)
        supports = self.supports(rows)
        busy = [index for index, support in enumerate(supports) if len(support)]

        def change(index: int) -> np.ndarray:
            taper, own = self.tapers[index], rows.take(supports[index])
            fine = taper.times(self.windows[index], own, pieces, coefficients[self.slices[index + 1]], tolerance)
            return fine - taper.times(self.coarse, own, pieces, coarse, tolerance)

        for index, values in zip(busy, in_parallel(change, busy, "evaluating windows"), strict=True):
            out[supports[index]] += values
        return out
