"""A pass that holds back the rows that are far from a reference. It judges each row by its content alone, so it needs
no order of rows, and serves Dask and streams alike.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from physkern.assembly.sums import Sums
from physkern.support.rows import Rows

_BLOCK = 1 << 21  # rows whose residuals are held at once


@dataclass(frozen=True)
class Gate:
    """Admits the rows with √weight |y − reference| ≤ limit for every target. No reference means a constant."""

    limit: np.ndarray
    centre: np.ndarray
    reference: Callable[[Rows], np.ndarray] | None = None
    heaviest: float = np.inf

    @classmethod
    def open(cls, targets: int) -> Gate:
        return cls(np.full(targets, np.inf), np.zeros(targets))

    def excesses(self, rows: Rows) -> np.ndarray:
        """Each row's largest residual as a multiple of its limit, with its sign."""
        residuals = rows.values - self.centre
        if self.reference is not None:
            residuals -= self.reference(replace(rows, weights=None)).reshape(len(rows), -1)
        if rows.weights is not None:
            residuals *= np.sqrt(np.minimum(rows.weights, self.heaviest, dtype=float))[:, None]
        residuals /= self.limit
        return residuals[:, 0] if len(rows.y) == 1 else residuals[np.arange(len(rows)), abs(residuals).argmax(axis=1)]

    def is_sure_to_admit(self, rows: Rows) -> bool:
        """A test that needs no memory."""
        if self.reference is not None or rows.weights is not None:
            return False
        ends = np.array([[column.min(), column.max()] for column in rows.y], dtype=float).T
        return bool((abs(ends - self.centre) <= self.limit).all())

    def suspects(self, rows: Rows) -> np.ndarray:
        """Their positions. Rows that are not finite are left for the pass to report."""
        counted = slice(None) if rows.weights is None else np.flatnonzero(rows.weights > 0)
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = abs(self.excesses(rows.take(counted))) if len(rows.take(counted)) else np.empty(0)
        found = np.flatnonzero(sizes > 1)
        found = found if isinstance(counted, slice) else counted[found]
        return found[np.isfinite(rows.take(found).values).all(axis=1)]


@dataclass(frozen=True)
class Screened:
    sums: Sums | None  # of the rows that passed, if they were asked for
    suspects: Rows  # with their numbers
    length: int

    @classmethod
    def of(cls, rows: Rows, gate: Gate, summed: Callable[[Rows], Sums] | None) -> Screened:
        if gate.is_sure_to_admit(rows):
            return cls(None if summed is None else summed(rows), rows.numbered(np.empty(0, np.intp)), len(rows))
        blocks = (cls._of_block(rows[start : start + _BLOCK], gate, summed) for start in range(0, len(rows), _BLOCK))
        return functools.reduce(operator.add, blocks)

    @classmethod
    def _of_block(cls, rows: Rows, gate: Gate, summed: Callable[[Rows], Sums] | None) -> Screened:
        found = gate.suspects(rows)
        suspects = rows.numbered(found)
        suspects.check_finite()
        if len(found) and summed is not None:
            weights = rows.all_weights
            weights[found] = 0
            rows = replace(rows, weights=weights)
        return cls(None if summed is None else summed(rows), suspects, len(rows))

    def __add__(self, other: Screened) -> Screened:
        sums = None if self.sums is None or other.sums is None else self.sums + other.sums
        suspects = Rows.joined([self.suspects, other.suspects.renumbered(self.length)])
        return Screened(sums, suspects, self.length + other.length)
