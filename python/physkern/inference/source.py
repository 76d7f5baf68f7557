"""What a search can ask of the rows: their sums in a basis, a sample, and all of them if they are few."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from physkern.assembly.sums import Sums
from physkern.data.instrument import Instrument
from physkern.data.rowset import LocalRows, RowSet, SomeTargets
from physkern.data.sample import Sample
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.spaces.basis import Basis
from physkern.support.rows import Rows


class Source:
    """Sums that were taken once, as on a long stream. Its subclasses can take more."""

    instruments: Sequence[Instrument] = ()  # all the rows, where they are held one by one
    is_rereadable = False
    is_whole = False  # whether the sample is all the rows
    covariates = 0

    def __init__(self, sums: Sums | None, sample: Rows | None) -> None:
        self.sample = sample
        self.held_back: list[Rows] = []  # by a gate, once a pass has shown them
        self._sums = [] if sums is None else [sums]  # the latest first
        self._targets: np.ndarray | slice = slice(None)

    @property
    def is_plain(self) -> bool:
        """Whether Fourier sums say all there is to say."""
        return len(self.instruments) <= 1 and all(instrument.is_plain for instrument in self.instruments)

    def of_targets(self, targets: np.ndarray) -> Source:
        """It shares our sums."""
        source = copy.copy(self)
        source._targets = targets
        source.instruments = [instrument.of_targets(targets) for instrument in self.instruments]
        if self.sample is not None:
            source.sample = replace(self.sample, y=[self.sample.y[target] for target in targets])
        return source

    def without_rows(self) -> Source:
        """What a fitted model keeps. The caller's rows may be large, and may change."""
        return self

    def latest_sums(self) -> Sums:
        """Of all targets."""
        return self._sums[0]

    def sums(self, basis: Basis) -> Sums:
        """Every result has one shift."""
        found = next((sums for sums in self._sums if sums.covers(basis)), None)
        if found is None:
            found = self._read(basis)
            found = found.about(self._sums[0].shift) if self._sums else found
            self._sums.insert(0, found)
        found.require_weight()
        return found.of_targets(self._targets)

    def _read(self, basis: Basis) -> Sums:
        raise ValueError(f"modes exceed {self.latest_sums().basis.extent}, which is all that the stream kept")


class HeldSource(Source):
    """Its sums are those of the first instrument's values. Unless it is plain, they serve only as a scale."""

    is_rereadable = True
    is_whole = True

    def __init__(self, instruments: Sequence[Instrument]) -> None:
        super().__init__(None, replace(instruments[0].rows, covariates=None))
        self.instruments = instruments
        covariates = instruments[0].rows.covariates
        self.covariates = 0 if covariates is None else covariates.shape[1]

    def of_targets(self, targets: np.ndarray) -> Source:
        return HeldSource([instrument.of_targets(targets) for instrument in self.instruments])

    def _read(self, basis: Basis) -> Sums:
        assert self.sample is not None
        return Sums.of(self.sample, _with_room(basis, 0, 1.0), constants.SUMS_TOLERANCE)


class RowSource(Source):
    """Many rows, read again when a basis outgrows their sums. A gate holds suspects back, but for `admitted`."""

    is_rereadable = True

    def __init__(
        self, rows: RowSet, sample: Rows, heaviest: float, gate: Gate | None = None, admitted: Rows | None = None
    ) -> None:
        self.whole_sample = sample
        if gate is not None:
            sample = sample.take(np.delete(np.arange(len(sample)), gate.suspects(sample)))
        super().__init__(None, sample)
        self.rows = rows
        self.heaviest = heaviest
        self._gate = gate
        self._admitted = admitted

    def of_targets(self, targets: np.ndarray) -> Source:
        """Each target has outliers of its own, and so has passes of its own."""
        sample = replace(self.whole_sample, y=[self.whole_sample.y[target] for target in targets])
        return RowSource(SomeTargets(self.rows, targets), sample, self.heaviest)

    def without_rows(self) -> Source:
        source = Source(None, self.sample)
        source._sums, source._targets = self._sums, self._targets
        source.held_back = self.held_back
        return source

    def _read(self, basis: Basis) -> Sums:
        roomy = _with_room(basis, constants.FIRST_PASS.get(basis.torus.dimension, 0), constants.SPARE_MODES)
        if self._gate is None:
            return self.rows.sums(roomy, constants.SUMS_TOLERANCE, self.heaviest)
        screened = self.rows.screened(self._gate, roomy, constants.SUMS_TOLERANCE, self.heaviest)
        self.held_back[:] = [screened.suspects]
        assert screened.sums is not None
        if self._admitted is None or not len(self._admitted):
            return screened.sums
        return screened.sums + Sums.of(self._admitted, roomy, constants.SUMS_TOLERANCE, self.heaviest)


def source_of(rows: RowSet | None, sample: Sample, heaviest: float, shares_errors: bool) -> Source:
    """`rows` are needed only if the sample is not all of them."""
    own = _without_copies(sample.rows) if sample.is_whole else sample.rows
    capped = own if own.weights is None else replace(own, weights=np.minimum(own.weights, heaviest, dtype=float))
    if sample.is_whole and len(own) <= constants.MOST_HELD_ROWS:
        return HeldSource([Instrument.of(capped, shares_errors)])
    if rows is None or len(own) < len(sample.rows):
        rows = LocalRows(own)
    return RowSource(rows, capped, heaviest)


def _with_room(basis: Basis, least: int, factor: float) -> Basis:
    """A box of frequencies, unless there are too many axes for one."""
    if basis.torus.dimension not in constants.FIRST_PASS:
        return basis
    return Basis.box(basis.torus, np.maximum(least, factor * np.array(basis.extent)).astype(int).tolist())


def _without_copies(rows: Rows) -> Rows:
    """If all rows that share a point share their values too, as in a resample, the repeats are no new readings."""
    if len(np.unique(rows.y[0])) == len(rows):
        return rows
    distinct, first = np.unique(np.column_stack([rows.points_from(rows.points[0]), rows.values]), True, axis=0)
    return rows.take(np.sort(first)) if np.diff(distinct[:, : len(rows.x)], axis=0).any(axis=1).all() else rows
