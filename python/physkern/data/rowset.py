"""The rows of a fit, wherever they are held. All that is asked of them is one kind of pass."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from physkern.assembly.sums import Sums
from physkern.data.sample import Sample
from physkern.data.screening import Gate, Screened
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.progress import progress
from physkern.support.rows import Rows
from physkern.support.threads import in_parallel

_ROWS_PER_CALL = 1 << 26  # between updates of the progress bar


class RowSet(ABC):
    dimension: int
    target_shape: tuple[int, ...]
    kinds: tuple[str, ...]

    @abstractmethod
    def reduce[Result](self, work: Callable[[Rows], Result], combine: Callable[[Result, Result], Result]) -> Result:
        """Does `work` on each block of rows, and combines the results in the order of the rows."""

    @abstractmethod
    def gather(self) -> Rows:
        """All of them, in memory."""

    def each[Job, Result](self, work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> list[Result]:
        """Does independent jobs on the cores that hold the rows."""
        return in_parallel(work, jobs, label)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the rows of non-zero weight."""
        return self.reduce(Rows.bounds, _widest)

    def sums(self, basis: Basis, tolerance: float, heaviest: float = np.inf) -> Sums:
        work = functools.partial(Sums.of, basis=basis, tolerance=tolerance, heaviest=heaviest)
        return self.reduce(work, operator.add)

    def screened(
        self, gate: Gate, basis: Basis | None = None, tolerance: float = 0.0, heaviest: float = np.inf
    ) -> Screened:
        """With sums if there is a basis."""
        summed = None
        if basis is not None:
            summed = functools.partial(Sums.of, basis=basis, tolerance=tolerance, heaviest=heaviest)
        return self.reduce(functools.partial(Screened.of, gate=gate, summed=summed), operator.add)

    def sample(self, torus: Torus) -> Sample:
        return self.reduce(functools.partial(Sample.of, torus=torus), operator.add)


class LocalRows(RowSet):
    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.dimension = len(rows.x)
        self.target_shape = rows.target_shape
        self.kinds = rows.kinds

    def reduce[Result](self, work: Callable[[Rows], Result], combine: Callable[[Result, Result], Result]) -> Result:
        if len(self._rows) <= _ROWS_PER_CALL:
            return work(self._rows)
        starts = progress(range(0, len(self._rows), _ROWS_PER_CALL), "reading rows", "block")
        return functools.reduce(combine, (work(self._rows[start : start + _ROWS_PER_CALL]) for start in starts))

    def gather(self) -> Rows:
        return self._rows


class _Changed(RowSet):
    """Other rows, each block of which passes through a function."""

    def __init__(self, rows: RowSet, change: Callable[[Rows], Rows], target_shape: tuple[int, ...]) -> None:
        self._rows = rows
        self._change = change
        self.dimension = rows.dimension
        self.target_shape = target_shape
        self.kinds = rows.kinds

    def reduce[Result](self, work: Callable[[Rows], Result], combine: Callable[[Result, Result], Result]) -> Result:
        return self._rows.reduce(functools.partial(_after, self._change, work), combine)

    def gather(self) -> Rows:
        return self._change(self._rows.gather())

    def each[Job, Result](self, work: Callable[[Job], Result], jobs: Sequence[Job], label: str) -> list[Result]:
        return self._rows.each(work, jobs, label)


class SomeTargets(_Changed):
    def __init__(self, rows: RowSet, targets: np.ndarray) -> None:
        super().__init__(rows, functools.partial(_with_targets, targets), (len(targets),))


class MeasuredRows(_Changed):
    """Without the rows in which a target is NaN, which means that it was not measured."""

    def __init__(self, rows: RowSet) -> None:
        super().__init__(rows, _without_nan, rows.target_shape)


def measured_column(rows: Rows, target: int) -> Rows:
    """One target, with no weight where it is NaN."""
    return _without_nan(replace(rows, y=[rows.y[target]], target_shape=()))


class MeasuredColumn(_Changed):
    def __init__(self, rows: RowSet, target: int) -> None:
        super().__init__(rows, functools.partial(measured_column, target=target), ())


def _after[Result](change: Callable[[Rows], Rows], work: Callable[[Rows], Result], rows: Rows) -> Result:
    return work(change(rows))


def _with_targets(targets: np.ndarray, rows: Rows) -> Rows:
    return replace(rows, y=[rows.y[target] for target in targets])


def _without_nan(rows: Rows) -> Rows:
    is_missing = np.any([np.isnan(column) for column in rows.y], axis=0)
    return replace(rows, weights=np.where(is_missing, 0, rows.all_weights)) if is_missing.any() else rows


def _widest(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.minimum(a[0], b[0]), np.maximum(a[1], b[1])
