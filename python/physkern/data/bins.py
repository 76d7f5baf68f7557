"""Means over short stretches of each sensor's series. Many rows become few, and keep the errors that they share."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.ndimage

from physkern.data.rowset import RowSet
from physkern.data.screening import Gate
from physkern.data.series import in_series
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

_MEDIAN_ROWS = 9
_SPACING = 3  # of series of unit length that are laid on one axis
_BLOCK = 1 << 20  # rows that are placed at once


class Sensors:
    """The places at which the rows of a sample stand still: on all axes but one, or at stations on all."""

    def __init__(self, sample: Rows, axis: int | None) -> None:
        self.axis = axis
        self._origin, upper = sample.bounds()
        self._length = 1.0 if axis is None else float(upper[axis] - self._origin[axis])
        self._tables: list[tuple[int, np.ndarray, np.ndarray]] = []  # an axis, its places, and the combinations so far
        points, numbers = sample.points_from(self._origin), np.zeros(len(sample), np.intp)
        for fixed in (own for own in range(len(sample.x)) if own != axis):
            places, codes = np.unique(points[:, fixed], return_inverse=True)
            combinations, numbers = np.unique(numbers * len(places) + codes, return_inverse=True)
            self._tables.append((fixed, places, combinations))
        self.count = int(numbers.max()) + 1
        self._places = sample.take(np.unique(numbers, return_index=True)[1])
        self._sample = sample

    @classmethod
    def suggested(cls, sample: Rows, count: int) -> Sensors | None:
        """If this many of the rows show a layout."""
        few = sample.sample(count)
        order, series = in_series(few)
        if series is None:
            return None
        if series.times is None:
            return cls(sample, None)
        first = few.take(order[series.sensors == np.bincount(series.sensors).argmax()])
        lower, upper = first.bounds()
        return cls(sample, int(np.argmax(upper > lower)))

    def locate(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sensor, or −1; and how far along the series it is, from 0 to 1 over the sample."""
        points, numbers = rows.points_from(self._origin), np.zeros(len(rows), np.intp)
        is_known = np.ones(len(rows), bool)
        for fixed, places, combinations in self._tables:
            codes = np.searchsorted(places[:-1], points[:, fixed])
            combined = numbers * len(places) + codes
            numbers = np.searchsorted(combinations[:-1], combined)
            is_known &= (places[codes] == points[:, fixed]) & (combinations[numbers] == combined)
        along = np.zeros(len(rows)) if self.axis is None else points[:, self.axis] / self._length
        return np.where(is_known, numbers, -1), along

    def at(self, numbers: np.ndarray, along: np.ndarray) -> list[np.ndarray]:
        """The inverse, as columns."""
        columns = self._places.take(numbers).x
        if self.axis is not None:
            columns[self.axis] = self._origin[self.axis] + self._length * along
        return columns

    def medians(self, rows: Rows) -> np.ndarray:
        """Of the sample's values around each row, on its own sensor. A row of no sensor gets its own values."""
        numbers, along = self.locate(rows)
        keys, medians = self._running_medians
        found = [np.interp(_SPACING * numbers + along.clip(0, 1), keys, column) for column in medians.T]
        return np.where(numbers[:, None] < 0, rows.values, np.transpose(found))

    @functools.cached_property
    def _running_medians(self) -> tuple[np.ndarray, np.ndarray]:
        """On one axis that holds every series, with a gap between them."""
        numbers, along = self.locate(self._sample)
        order = np.lexsort([along, numbers])
        keys, medians = [], []
        for number, own in enumerate(np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)):
            values = self._sample.take(own).values
            if self.axis is None:
                running = np.broadcast_to(np.median(values, axis=0), values.shape)
            else:
                running = scipy.ndimage.median_filter(values, (_MEDIAN_ROWS, 1), mode="mirror")
            keys.append(_SPACING * number + np.r_[-0.5, along[own], 1.5])
            medians.append(np.vstack([running[0], running, running[-1]]))
        return np.concatenate(keys), np.concatenate(medians)


@dataclass(frozen=True)
class Bins:
    """Each sensor has `count`: equal stretches of its series, or at a station, shares that take the rows in turn."""

    sensors: Sensors
    count: int

    def __len__(self) -> int:
        return self.sensors.count * self.count

    def totals(
        self, rows: RowSet, torus: Torus, gate: Gate, heaviest: float, dropped: np.ndarray | None = None
    ) -> Totals:
        """In one pass. The rows of bins that are `dropped` are left out, as are those that the gate holds back."""
        return rows.reduce(functools.partial(self._of_rows, torus, gate, heaviest, dropped), operator.add)

    def _of_rows(self, torus: Torus, gate: Gate, heaviest: float, dropped: np.ndarray | None, rows: Rows) -> Totals:
        rows.check_finite()
        torus.check(rows)
        blocks = (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK))
        return functools.reduce(operator.add, (self._of_block(own, gate, heaviest, dropped) for own in blocks))

    def _of_block(self, block: Rows, gate: Gate, heaviest: float, dropped: np.ndarray | None) -> Totals:
        rows = block.numbered(np.flatnonzero(block.all_weights))
        bins, along = self.locate(rows)
        is_left_out = (bins < 0) if dropped is None else (bins < 0) | np.isin(bins, dropped)
        is_left_out[gate.suspects(rows)] = True
        weights = np.where(is_left_out, 0, np.minimum(rows.all_weights, heaviest))
        table = self.sums(bins, weights, np.column_stack([along, rows.values]))
        return Totals(table, rows.take(np.flatnonzero(is_left_out)), len(block))

    def locate(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's bin, which is negative if it has none; and how far along its series it is."""
        numbers, along = self.sensors.locate(rows)
        if self.sensors.axis is None:
            order, turns = np.argsort(numbers, kind="stable"), np.empty(len(rows), np.intp)
            turns[order] = np.arange(len(rows)) % self.count
            return numbers * self.count + turns, along
        return numbers * self.count + np.clip(along * self.count, 0, self.count - 1).astype(np.intp), along

    def sums(self, bins: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each bin: its weight, and then the weighted sum of each column."""
        return np.transpose([np.bincount(bins.clip(0), weights * own, len(self)) for own in (1, *columns.T)])

    def means(self, table: np.ndarray) -> Rows:
        """A row for each bin that has any weight, with the bin's number."""
        bins = np.flatnonzero(table[:, 0])
        along, *values = (table[bins, 1:] / table[bins, :1]).T
        return Rows(self.sensors.at(bins // self.count, along), values, table[bins, 0], numbers=bins)

    def blur(self, rows: Rows, field: Callable[[Rows], np.ndarray]) -> np.ndarray:
        """For each target, the mean square of a field's mean over the rows of a bin, less its value at their middle."""
        bins, along = self.locate(rows)
        values = field(replace(rows, weights=None)).reshape(len(rows), -1)
        means = self.means(self.sums(bins, rows.all_weights * (bins >= 0), np.column_stack([along, values])))
        errors = means.values - field(replace(means, weights=None)).reshape(len(means), -1)
        return np.average(errors**2, axis=0, weights=means.weights)


@dataclass(frozen=True)
class Totals:
    table: np.ndarray  # for each bin: the weight, and the weighted sums of the place along the series and of the values
    left_out: Rows  # with their numbers
    length: int

    def __add__(self, other: Totals) -> Totals:
        left_out = Rows.joined([self.left_out, other.left_out.renumbered(self.length)])
        return Totals(self.table + other.table, left_out, self.length + other.length)
