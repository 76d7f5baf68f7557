"""The rows of a fit, wherever they are held, as the few things that are asked of them."""

from __future__ import annotations

import functools
import operator
from typing import Any, Protocol

import numpy as np

from physkern._inputs import Rows, as_readings
from physkern._progress import progress
from physkern.basis import Basis
from physkern.domains import Box
from physkern.sums import Sums

_ROWS_PER_CALL = 1 << 26  # between updates of the progress bar


class Readings(Protocol):
    dimension: int
    target_shape: tuple[int, ...]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the rows of non-zero weight."""

    def sums(self, basis: Basis, tolerance: float) -> Sums: ...

    def sample(self, count: int) -> Rows | None:
        """Up to this many rows, spread over all; or None if rows cannot be had."""


class LocalReadings:
    def __init__(self, X: Any, y: Any, sample_weight: Any, takes_vector: bool) -> None:
        self._rows = as_readings(X, y, sample_weight, takes_vector)
        self.dimension, self.target_shape = len(self._rows.x), self._rows.target_shape

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return Box.bounds_of(self._rows)

    def sums(self, basis: Basis, tolerance: float) -> Sums:
        if len(self._rows) <= _ROWS_PER_CALL:
            return Sums.of(self._rows, basis, tolerance)
        starts = progress(range(0, len(self._rows), _ROWS_PER_CALL), "reading rows", "block")
        parts = (Sums.of(self._rows[start : start + _ROWS_PER_CALL], basis, tolerance) for start in starts)
        return functools.reduce(operator.add, parts)

    def sample(self, count: int) -> Rows:
        return self._rows.sample(count)
