"""Rows that can be cut into windows, wherever they are held."""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from physkern.data.instrument import Instrument
from physkern.data.rowset import LocalRows, RowSet
from physkern.data.sample import SAMPLE_ROWS, Sample
from physkern.inference import constants
from physkern.inference.layout import Window
from physkern.inference.source import HeldSource, Source, source_of
from physkern.support.rows import Rows


@dataclass(frozen=True)
class Record:
    """Plain rows, or those of one instrument. A part of a record numbers its rows from zero."""

    rows: RowSet
    sample: Sample
    heaviest: float
    shares_errors: bool
    instrument: Instrument | None = None
    numbers: np.ndarray | None = None  # of a part's rows, in the whole

    @classmethod
    def of_instrument(cls, instrument: Instrument) -> Record:
        own = replace(instrument, rows=replace(instrument.rows, numbers=np.arange(len(instrument))))
        return replace(cls.held(instrument.rows, np.inf, False), instrument=own)

    @classmethod
    def held(cls, rows: Rows, heaviest: float, shares_errors: bool) -> Record:
        own = replace(rows, numbers=None)
        sample = Sample(own.sample(SAMPLE_ROWS), len(own))
        return cls(LocalRows(own), sample, heaviest, shares_errors, None, rows.numbers)

    def __len__(self) -> int:
        return len(self.sample.rows) if self.sample.is_whole else self.sample.drawn_from

    def source(self) -> Source:
        if self.instrument is not None:
            return HeldSource([self.instrument])
        return source_of(self.rows, self.sample, self.heaviest, self.shares_errors)

    def thinned(self, count: int) -> Source:
        """At most this many, as independent rows."""
        rows = self.sample.rows.sample(count)
        return source_of(None, Sample(rows, len(rows)), self.heaviest, False)

    def in_the_whole(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.numbers is None else self.numbers[numbers]

    def cut(self, windows: Sequence[Window]) -> Iterator[list[Record]]:
        """The rows of each window, in batches that each take one pass."""
        if self.instrument is not None and windows:
            places = self.instrument.rows.within_each(*_corners(windows))
            yield [Record.of_instrument(self.instrument.take(own)) for own in places]
            return
        step = max(1, len(windows) // (1 + len(self) // constants.BATCH_ROWS))
        for first in range(0, len(windows), step):
            work = functools.partial(_Cut.of, *_corners(windows[first : first + step]))
            parts = self.rows.reduce(work, operator.add).parts
            yield [Record.held(Rows.joined(pieces), self.heaviest, self.shares_errors) for pieces in parts]


def _corners(windows: Sequence[Window]) -> tuple[np.ndarray, np.ndarray]:
    """With room for rounding errors."""
    lowers, uppers = np.array([window.lower for window in windows]), np.array([window.upper for window in windows])
    room = 1e-9 * (uppers - lowers)
    return lowers - room, uppers + room


@dataclass(frozen=True)
class _Cut:
    parts: list[list[Rows]]  # the pieces of each window, with their numbers
    length: int

    @classmethod
    def of(cls, lowers: np.ndarray, uppers: np.ndarray, rows: Rows) -> _Cut:
        parts = [rows.numbered(own).counted() for own in rows.within_each(lowers, uppers)]
        if any(not np.isfinite(part.values).all() or not (part.all_weights < np.inf).all() for part in parts):
            rows.check_finite()
        return cls([[part] for part in parts], len(rows))

    def __add__(self, other: _Cut) -> _Cut:
        later = ([piece.renumbered(self.length) for piece in pieces if len(piece)] for pieces in other.parts)
        return _Cut(list(map(operator.add, self.parts, later, strict=True)), self.length + other.length)
