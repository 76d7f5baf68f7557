"""Where selection gets its Fourier sums: from rows that can be read again, or from a stream's fixed ceiling."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from physkern._inputs import Rows
from physkern.basis import Basis
from physkern.readings import Readings
from physkern.sums import COARSEST_TOLERANCE, Sums
from physkern.torus import Torus

SELECTION_TOLERANCE = 1e-11  # of sums whose weights are not yet known; the search keeps the penalty well above it

_FIRST_PASS = {1: 512, 2: 40, 3: 10}  # modes
_STREAM = {1: 2048, 2: 64, 3: 14}
_STREAM_FUNCTIONS = 2000  # in more dimensions
_SURVEY_ROWS = 50_000
_SURVEY_FUNCTIONS = 1 << 14


def reach_for(torus: Torus, functions: int) -> np.ndarray:
    """The largest ball with at most this many functions, or else the one with just the first on each axis."""
    reach = np.full(torus.dimension, 1.1)
    while Basis.ellipsoid(torus, 1.1 * reach).size <= functions:
        reach *= 1.1
    return reach


def stream_ceiling(torus: Torus) -> Basis:
    if torus.dimension in _STREAM:
        return Basis.box(torus, [_STREAM[torus.dimension]] * torus.dimension)
    return Basis.ellipsoid(torus, reach_for(torus, _STREAM_FUNCTIONS))


class Source:
    """Sums that were taken once."""

    def __init__(self, sums: Sums) -> None:
        self._sums = sums

    def allows(self, basis: Basis) -> bool:
        return self._sums.covers(basis)

    def limit(self) -> np.ndarray | float:
        """The reach beyond which no basis is allowed."""
        return np.array(self._sums.basis.extent) + 0.99

    def sums(self, basis: Basis) -> Sums:
        return self._sums

    def surveys(self, basis: Basis) -> Iterator[Sums]:
        """Sums that reach beyond a basis, in which to look for what it misses."""
        if self._sums.boxed:
            yield self._sums


class RowSource(Source):
    """Reads the rows again, which is seldom needed, when the basis outgrows its sums."""

    def __init__(self, readings: Readings) -> None:
        self._readings = readings

    def allows(self, basis: Basis) -> bool:
        return True

    def limit(self) -> float:
        return np.inf

    @cached_property
    def _sample(self) -> Rows | None:
        return self._readings.sample(_SURVEY_ROWS)

    def sums(self, basis: Basis) -> Sums:
        torus, first = basis.torus, not hasattr(self, "_sums")
        if first or not self._sums.covers(basis):
            if torus.dimension in _FIRST_PASS:
                least = min(_FIRST_PASS[torus.dimension], len(self._sample) if self._sample else _SURVEY_ROWS)
                basis = Basis.box(torus, [max(least, int(1.5 * m)) for m in basis.extent])
            self._sums = self._readings.sums(basis, SELECTION_TOLERANCE)
        return self._sums

    def surveys(self, basis: Basis) -> Iterator[Sums]:
        """A long record can hold far more periods along one axis than any box of equal sides would show."""
        yield from super().surveys(basis)
        rows, count = self._sample, self._sums.count
        for axis, seen in enumerate(self._sums.basis.extent if basis.torus.dimension in _FIRST_PASS else ()):
            modes = list(basis.extent)
            modes[axis] = 0
            modes[axis] = min(count // 2, _SURVEY_FUNCTIONS // (2 * math.prod(2 * m + 1 for m in modes)))
            if modes[axis] > 1.5 * seen:
                long = Basis.box(basis.torus, modes)
                sums = (
                    Sums.of(rows, long, COARSEST_TOLERANCE) if rows else self._readings.sums(long, COARSEST_TOLERANCE)
                )
                if sums.weight > 0:
                    yield sums.about(self._sums.shift)
