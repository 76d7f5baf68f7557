"""Where selection gets its Fourier sums: from rows that can be read again, or from a stream's fixed ceiling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.data.rowset import RowSet
from physkern.data.sample import Sample
from physkern.data.sums import Sums
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.cache import cached_property
from physkern.support.rows import Rows

SELECTION_TOLERANCE = 1e-11  # of sums whose weights are not yet known; the search keeps the penalty well above it

_FIRST_PASS = {1: 512, 2: 40, 3: 10}  # modes
_STREAM = {1: 2048, 2: 64, 3: 14}
_STREAM_FUNCTIONS = 2000  # in more dimensions
_SURVEY_ROWS = 50_000
_SURVEY_FUNCTIONS = 1 << 15
_MOST_COMPARED = 20_000  # rows; no basis with exact evidence can interpolate many more
_SURVEY_WIDTH = 2  # modes on the other axes


class Survey(NamedTuple):
    sums: Sums
    basis: Basis
    residuals: np.ndarray  # their mean product with each function of the basis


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

    @cached_property
    def sample(self) -> Rows | None:
        return None

    def allows(self, basis: Basis) -> bool:
        return self._sums.covers(basis)

    def limit(self) -> np.ndarray | float:
        """The reach beyond which no basis is allowed."""
        return np.array(self._sums.basis.extent) + 0.99

    def sums(self, basis: Basis) -> Sums:
        return self._sums

    def surveys(self, fit: Field) -> Iterator[Survey]:
        """Spectra of the residuals of a fit, which is about the sums' shift, that reach beyond its basis."""
        if fit.dimension in _FIRST_PASS and self._sums.boxed:
            data = self._sums.form(self._sums.basis)
            theta = fit.coefficients_in(data.basis)
            yield Survey(self._sums, data.basis, data.rhs - multiplier(data, theta.shape[1])(theta))


class RowSource(Source):
    """Reads the rows again, which is seldom needed, when the basis outgrows its sums."""

    def __init__(self, readings: RowSet, sample: Sample, heaviest: float) -> None:
        self._readings, self._sample, self._heaviest = readings, sample, heaviest

    def allows(self, basis: Basis) -> bool:
        return True

    def limit(self) -> float:
        return np.inf

    @cached_property
    def sample(self) -> Rows | None:
        rows = self._sample.rows
        return rows if rows.weights is None else replace(rows, weights=np.minimum(rows.weights, self._heaviest))

    @cached_property
    def _copies(self) -> int:
        """Only among so few rows that the sample is all of them. A larger one repeats rows by chance."""
        return _count_copies(self.sample) if self.sample and self._sample.drawn_from <= _MOST_COMPARED else 0

    def sums(self, basis: Basis) -> Sums:
        torus, first = basis.torus, not hasattr(self, "_sums")
        if first or not self._sums.covers(basis):
            if torus.dimension in _FIRST_PASS:
                least = min(_FIRST_PASS[torus.dimension], len(self.sample) if self.sample else _SURVEY_ROWS)
                extent = np.maximum(least if first else self._sums.basis.extent, 1.5 * np.array(basis.extent))
                basis = Basis.box(torus, extent.astype(int).tolist())
            sums = self._readings.sums(basis, SELECTION_TOLERANCE, self._heaviest)
            self._sums = replace(sums, count=sums.count - self._copies, copies=self._copies)
        return self._sums

    def surveys(self, fit: Field) -> Iterator[Survey]:
        """Then from a sample of the rows: a long box on each axis, and as wide a one as the sample can fill."""
        yield from super().surveys(fit)
        rows, d = self.sample, fit.dimension
        if rows is None or d not in _FIRST_PASS or (rows.weights is not None and not rows.weights.any()):
            return
        # Rows that crowd into a part of the domain can show that much finer detail.
        sums = self._sums
        crowding = np.sum(abs(sums.of_weights / sums.weight) ** 2 - 1 / sums.count) / 2**d
        # On a line, physics can afford one wave that turns several times between rows.
        longest = min(
            int(len(rows) * max(1, crowding, 8 * (d == 1)) / 2),
            _SURVEY_FUNCTIONS // (2 * (2 * _SURVEY_WIDTH + 1) ** (d - 1)),
        )
        shapes = [*np.where(np.eye(d), longest, _SURVEY_WIDTH), np.full(d, int(len(rows) ** (1 / d) / 2))][
            : d + (d > 1)
        ]
        if shapes := [modes for modes in shapes if (modes > 1.3 * np.array(self._sums.basis.extent)).any()]:
            rows = replace(rows, y=list((rows.values - self._sums.shift - fit.at(rows, IDENTITY, anywhere=True)).T))
        for modes in shapes:
            box = Basis.box(fit.basis.torus, modes.tolist())
            sums = Sums.of(rows, box, 1e-2).about(np.zeros(len(rows.y)))
            yield Survey(sums, box, sums.form(box).rhs)


def _count_copies(rows: Rows) -> int:
    """How many rows repeat another, if all that share a point share their values too, as in a resample.

    Counted as readings, they would prove that there is no noise.
    """
    if len(np.unique(rows.y[0])) == len(rows):
        return 0
    table = np.column_stack([rows.points, rows.values])[slice(None) if rows.weights is None else rows.weights > 0]
    distinct = np.unique(table, axis=0)
    return len(table) - len(distinct) if np.diff(distinct[:, : len(rows.x)], axis=0).any(axis=1).all() else 0
