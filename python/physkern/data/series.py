"""Which rows come from one sensor, and in what order: as they are labelled, or as their layout suggests."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from physkern.support.rows import Rows

_FEWEST_PER_SERIES = 4  # on average
_ROUNDED_SHARE = 0.5  # of the steps along a series that repeat a value, and of the others that are one unit
_IN_STEP = 0.95  # the mean of a wave at the rate of a lattice, over places that jitter a little about it
_LONGEST_RUN = 2  # times the typical run of one rounded value; a longer one counts as several readings


@dataclass(frozen=True)
class Series:
    """For rows that are sorted by sensor, and then along the series."""

    sensors: np.ndarray  # each row's, numbered from 0
    times: np.ndarray | None  # in typical steps; None for repeats at stations, which have no order
    labels: list[object] | None = None  # of the sensors, if the user gave them

    def take(self, at: np.ndarray) -> Series:
        return replace(self, sensors=self.sensors[at], times=None if self.times is None else self.times[at])

    @cached_property
    def starts(self) -> np.ndarray:
        """The first row of each sensor that has any."""
        return np.flatnonzero(np.diff(self.sensors, prepend=-1))

    @cached_property
    def gaps(self) -> np.ndarray:
        """From the row before, which is infinitely far at the start of a series."""
        assert self.times is not None
        gaps = np.diff(self.times, prepend=0)
        gaps[self.starts] = np.inf
        return gaps


def in_series(
    rows: Rows, sensors: np.ndarray | None = None, labels: list[object] | None = None
) -> tuple[np.ndarray, Series | None]:
    """The order in which to take the rows, and their series.

    With no labels, rows that agree on all axes but one are a series along it, and rows that agree on all are repeats.
    """
    dimension, count = len(rows.x), len(rows)
    codes = [np.unique(column, return_inverse=True)[1] for column in rows.x]
    if sensors is None:
        by_axis = [_groups(codes[:axis] + codes[axis + 1 :], count) for axis in range(dimension)]
        axis = int(np.argmin([groups.max() for groups in by_axis]))
        stations = _groups(codes, count)
        is_series = count >= _FEWEST_PER_SERIES * (by_axis[axis].max() + 1)
        if count >= 2 * (stations.max() + 1) and (
            dimension == 1 or not is_series or stations.max() == by_axis[axis].max()
        ):
            order = np.argsort(stations, kind="stable")
            return order, Series(stations[order], None) if stations.max() else None
        if not is_series:
            return np.arange(count), None
        sensors, times = by_axis[axis], rows.points_from(rows.points[0])[:, axis]
    else:  # along the one axis on which a sensor moves, or else in the order given
        moving = [axis for axis in range(dimension) if _groups([sensors, codes[axis]], count).max() > sensors.max()]
        times = rows.points_from(rows.points[0])[:, moving[0]] if len(moving) == 1 else np.arange(float(count))
    order = np.lexsort([times, sensors])
    series = Series(sensors[order], times[order], labels)
    steps = series.gaps[(series.gaps > 0) & (series.gaps < np.inf)]
    return order, replace(series, times=times[order] / np.median(steps) if len(steps) else None)


def _groups(codes: list[np.ndarray], count: int) -> np.ndarray:
    groups = np.zeros(count, np.intp)
    for own in codes:
        groups = np.unique(groups * (own.max() + 1) + own, return_inverse=True)[1]
    return groups


def nyquist(places: np.ndarray) -> float:
    """Half the rate of the lattice on which distinct, sorted places lie, gaps and all; infinite if there is none."""
    if len(places) <= _FEWEST_PER_SERIES:
        return np.inf
    gaps = np.diff(places)
    step = gaps.sum() / np.rint(gaps / np.quantile(gaps, 0.1)).sum()
    return 0.5 / step if abs(np.exp(2j * np.pi * places / step).mean()) > _IN_STEP else np.inf


def one_per_run(rows: Rows, series: Series) -> np.ndarray:
    """The rows to keep. Where coarse rounding makes values come in runs, a run is one reading at its middle."""
    everything = np.arange(len(rows))
    if series.times is None or len(rows.y) > 1:
        return everything
    steps = abs(np.diff(rows.values[:, 0], prepend=np.nan))
    steps[series.starts] = np.nan
    changes = steps[steps > 0]
    if len(changes) < _FEWEST_PER_SERIES or np.mean(steps == 0) < _ROUNDED_SHARE:
        return everything
    if np.mean(changes < 1.001 * changes.min()) < _ROUNDED_SHARE:
        return everything
    starts = np.flatnonzero(steps != 0)
    lengths = np.diff(starts, append=len(rows))
    typical = np.median(np.repeat(lengths, lengths))
    parts = np.ceil(lengths / (_LONGEST_RUN * typical)).astype(int)
    return np.concatenate(
        [
            start + ((np.arange(n) + 0.5) * length / n).astype(int)
            for start, length, n in zip(starts, lengths, parts, strict=True)
        ]
    )
