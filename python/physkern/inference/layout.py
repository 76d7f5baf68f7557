"""Where windows go: around clumps of rows, or on a grid of overlapping cells."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from physkern.inference import constants
from physkern.model.domains import Domain
from physkern.spaces.tapers import Taper
from physkern.support.rows import Rows

_CANDIDATES = 9
_MOST_GAPS = 64  # on one axis
_CLUMP_MARGIN = 0.02  # of its width, for the rows that a sample missed


class Window(NamedTuple):
    """A box whose rows are fitted together, and the weight of that fit."""

    lower: np.ndarray
    upper: np.ndarray
    taper: Taper

    def near(self, lower: np.ndarray, upper: np.ndarray, domain: Domain) -> Window:
        """Faded out soon after the box of its rows, where they stop short at a gap within the domain."""
        start, top, edge, end = self.taper.corners
        step = (self.upper - self.lower) / 8
        is_late = (lower - 2 * step > top) & (self.lower > domain.lower)
        is_early = (upper + 2 * step < edge) & (self.upper < domain.upper)
        rise = np.where(is_late, np.minimum([lower - 2 * step, lower - step], [edge - step, edge]), [start, top])
        fall = np.where(is_early, np.maximum([upper + step, upper + 2 * step], [top, top + step]), [edge, end])
        return self._replace(taper=Taper(np.vstack([rise, fall])))


def around_clumps(sample: Rows, domain: Domain) -> list[Window]:
    """One for each clump of rows, if together they fill only a sliver of the bounding box."""
    boxes = [rows.bounds() for rows in _clumps(sample, domain.periodic)]
    windows, filled = [], 0.0
    for lower, upper in boxes:
        is_whole = domain.periodic | (lower == upper)
        margin = _CLUMP_MARGIN * (upper - lower)
        lower = np.where(is_whole, domain.lower, lower - margin)
        upper = np.where(is_whole, domain.upper, upper + margin)
        width = np.where(is_whole, np.inf, upper - lower)
        windows.append(Window(lower, upper, Taper.around(lower, upper, width / 8, width / 4)))
        filled += float(np.prod((upper - lower) / domain.width))
    return windows if filled < constants.SLIVER else []


def _clumps(rows: Rows, periodic: np.ndarray) -> list[Rows]:
    """Groups that lie further apart than they are wide. Those of too few rows are dropped."""
    if len(rows) < constants.FEWEST_WINDOW_ROWS:
        return []
    for axis in np.flatnonzero(~periodic):
        places = np.unique(rows.x[axis]).astype(float)
        gaps = np.diff(places)
        widest = np.argsort(-gaps)[:_MOST_GAPS]
        for count, gap in enumerate(gaps[widest], start=1):
            cuts = np.sort(widest[:count])
            starts, ends = np.r_[0, cuts + 1], np.r_[cuts, len(places) - 1]
            if (places[ends] - places[starts]).max() > gap:
                continue
            # A few sensors on an axis are no clumps: the field between them is what is wanted.
            groups = np.searchsorted(places[cuts], rows.x[axis])
            is_wide = ends - starts >= constants.FEWEST_WINDOW_ROWS // 2
            if np.mean(is_wide[groups]) < 0.9:
                break
            parts = (rows.take(np.flatnonzero(groups == group)) for group in np.flatnonzero(is_wide))
            return [clump for part in parts for clump in _clumps(part, periodic)]
    return [rows]


class Grid:
    """Cells over the bounding box of some rows. The axes on which the rows have the most places are cut the most."""

    def __init__(self, sample: Rows, count: int, domain: Domain, uncut: np.ndarray | bool = False) -> None:
        """`sample` is drawn from `count` rows. `uncut` is a mask of axes that must stay whole."""
        self._domain = domain
        self._sample = sample
        self._lower, self._upper = sample.bounds()
        places = np.array([len(np.unique(column)) for column in sample.x], float)
        places = np.where(places > len(sample) / 4, places * count / len(sample), places)
        self._places = np.where(domain.periodic | uncut, 1, places)

    def shape(self, windows: float) -> np.ndarray:
        """The cells on each axis, such that a window holds about one part in `windows` of the rows."""
        widening = 1 + 2 * constants.WINDOW_MARGIN
        cells = np.ones(len(self._places))
        while np.prod(np.maximum(cells / widening, 1)) < windows and (self._places / cells).max() > 2:
            axis = (self._places / cells).argmax()
            cells[axis] = math.ceil(1.05 * cells[axis])
        return cells.astype(int)

    def typical_window(self, shape: np.ndarray) -> Window:
        """Of those around a few rows, the one with the median count of rows."""
        spans = np.where(shape > 1, self._upper - self._lower, 1)
        cells = np.clip((self._sample.sample(_CANDIDATES).points - self._lower) / spans * shape, 0, shape - 1)
        windows = [self._window(shape, cell) for cell in cells.astype(int)]
        windows.sort(key=lambda window: len(self._sample.within(window.lower, window.upper)))
        return windows[len(windows) // 2]

    def windows(self, shape: np.ndarray) -> list[Window]:
        return [self._window(shape, np.array(cell)) for cell in itertools.product(*map(range, shape))]

    def _window(self, shape: np.ndarray, cell: np.ndarray) -> Window:
        """All have the same widths, but for those at an end beyond which the domain goes on."""
        domain, step = self._domain, (self._upper - self._lower) / shape
        start, end = self._lower + step * cell, self._lower + step * (cell + 1)
        margin, ramp = constants.WINDOW_MARGIN * step, constants.WINDOW_RAMP * step
        width = step + 2 * margin
        lower = np.clip(start - margin, self._lower, np.maximum(self._upper - width, self._lower))
        is_first, is_last, is_whole = cell == 0, cell == shape - 1, shape == 1
        # An end window carries the field on into the domain, for up to its own width.
        upper = np.where(is_last, np.clip(domain.upper, self._upper, self._upper + width), lower + width)
        lower = np.where(is_first, np.clip(domain.lower, self._lower - width, self._lower), lower)
        corners = np.array([start - ramp, start + ramp, end - ramp, end + ramp])
        corners[:2] = np.where(is_first, [lower - width / 4, lower - width / 8], corners[:2])
        corners[2:] = np.where(is_last, [upper + width / 8, upper + width / 4], corners[2:])
        corners = np.where(is_whole, np.array([[-np.inf], [-np.inf], [np.inf], [np.inf]]), corners)
        return Window(np.where(is_whole, domain.lower, lower), np.where(is_whole, domain.upper, upper), Taper(corners))
