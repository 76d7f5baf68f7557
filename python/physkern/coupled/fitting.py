"""All that a model of a system keeps of its rows."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.coupled.answer import CoupledAnswer, SystemAnswer
from physkern.coupled.statement import Relation, System, rows_of
from physkern.coupled.tallies import Census, Tallies, can_be_summed
from physkern.coupled.windows import WindowedSystem, windows_for
from physkern.data.rowset import LocalRows, MeasuredColumn, RowSet, measured_column
from physkern.data.sample import SAMPLE_ROWS
from physkern.inference import constants
from physkern.inference.layout import Window
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.inference.windowing import outgrows_a_stream
from physkern.model.domains import Box
from physkern.spaces.torus import Torus
from physkern.support.memory import require_memory
from physkern.support.rows import Rows

type Instruments = Sequence[tuple[Rows, bool]]  # with whether their weights are the true inverse variances


@dataclass(frozen=True)
class CoupledFit:
    """Chunks wait until there are enough to repay a pass, and then join the tallies. Nonlinear readings and long
    records have to be read again, and so they all wait.
    """

    request: Request
    system: System
    row_count: int = 0  # of non-zero weight
    tallies: Tallies | None = None
    waiting: tuple[Rows, ...] = ()
    keeps_rows: bool = False
    accepts_rows: bool = True
    used_weight = 1.0

    @classmethod
    def of(cls, request: Request, system: System, rows: RowSet) -> CoupledFit:
        """Solved at once, so that any error comes before a model is changed."""
        _check_columns(system, math.prod(rows.target_shape))
        answer, kept = _solved(request, system, rows)
        if isinstance(kept, Tallies):
            return cls(request, system, kept.census.count, kept)._answered(answer)
        return cls(request, system, len(kept.counted()), None, (kept.copied(),))._answered(answer)

    @classmethod
    def of_instruments(cls, request: Request, system: System, instruments: Instruments) -> CoupledFit:
        _check_columns(system, sum(len(rows.y) for rows, _ in instruments))
        for rows, _ in instruments:
            system.torus.check(rows)
        readings = _readings(system, instruments)
        longest = replace(max(map(rows_of, readings), key=len), target_shape=())
        windows = windows_for(request, system, Record.held(longest, np.inf, False))
        observed = system.observed[0] if len(instruments) > 1 else _observed(request, system)
        count = sum(len(rows.counted()) for rows, _ in instruments)
        answer = _of_held_rows(request, system, readings, observed, windows)
        return cls(request, system, count, accepts_rows=False)._answered(answer)

    def _answered(self, answer: SystemAnswer) -> CoupledFit:
        vars(self)["answer"] = answer.warned()
        return self

    def extended(self, request: Request, system: System, rows: RowSet) -> CoupledFit:
        """With one more chunk, which is checked at once. The equations may change along a stream."""
        self._check_change(request, system)
        _check_columns(system, request.targets)
        census = Census.of(rows, self.tallies.ceiling.torus if self.tallies else system.torus)
        fit = replace(self, request=request, system=system, row_count=self.row_count + census.count)
        length = sum(map(len, self.waiting)) + census.length
        if self.tallies and length >= constants.MOST_WAITING_ROWS:
            return replace(fit, tallies=fit._all_tallied().extended(request, system, rows, census), waiting=())
        _require_room(rows, length)
        fit = replace(fit, waiting=(*self.waiting, rows.gather().copied()))
        return fit._tallied() if length >= constants.MOST_WAITING_ROWS and not self.keeps_rows else fit

    def _check_change(self, request: Request, system: System) -> None:
        if not self.accepts_rows:
            raise ValueError("partial_fit cannot add to a fit of Readings; begin the stream with partial_fit")
        if system.observed != self.system.observed:
            raise ValueError("observed has changed since the stream began; call fit to start again")
        if request.target_shape != self.request.target_shape:
            before = self.request.target_shape
            raise ValueError(f"y has rows of shape {request.target_shape}, but earlier ones had {before}")
        if self.tallies and not self._has_the_same_sums(request, system):
            raise ValueError(
                "the domain, modes, fields or point sources have changed since the rows were summed; "
                "call fit to start again"
            )

    def _has_the_same_sums(self, request: Request, system: System) -> bool:
        extents = [each.basis and each.basis.extent for each in (request, self.request)]
        has_the_same_fields = system.torus == self.system.torus and system.variables == self.system.variables
        return extents[0] == extents[1] and has_the_same_fields and can_be_summed(system)

    def _tallied(self) -> CoupledFit:
        """With the first rows as tallies, unless they show that the stream will need windows."""
        request, system, rows = self.request, self.system, Rows.joined(self.waiting)
        census = Census.of(LocalRows(rows), system.torus)
        early = rows[: len(rows) // 2].bounds()
        is_moving = request.infers_domain and not Torus.around(Box.spanning(*early)).is_near(*rows.bounds())
        sample = census.samples[census.longest].rows
        if is_moving or not can_be_summed(system) or census.unmeasured is not None:
            return replace(self, keeps_rows=True)
        if not system.gauged_axes.all() and outgrows_a_stream(replace(request, target_shape=()), sample):
            return replace(self, keeps_rows=True)
        return replace(self, tallies=Tallies.of(request, system, LocalRows(rows), census), waiting=())

    def _all_tallied(self) -> Tallies:
        assert self.tallies is not None
        if not self.waiting:
            return self.tallies
        rows = LocalRows(Rows.joined(self.waiting))
        return self.tallies.extended(self.request, self.system, rows, Census.of(rows, self.tallies.ceiling.torus))

    @functools.cached_property
    def answer(self) -> SystemAnswer:
        if self.tallies:
            return _of_tallies(self.request, self.system, self._all_tallied()).warned()
        return _solved(self.request, self.system, LocalRows(Rows.joined(self.waiting)))[0].warned()


def _solved(request: Request, system: System, rows: RowSet) -> tuple[SystemAnswer, Tallies | Rows]:
    """With what has to be kept of the rows."""
    census = Census.of(rows, system.torus)
    if census.unmeasured is not None:
        raise ValueError(f"observed[{census.unmeasured}] has no reading")
    longest = Record(MeasuredColumn(rows, census.longest), census.samples[census.longest], np.inf, False)
    windows = windows_for(request, system, longest)
    if not windows and census.length > SAMPLE_ROWS and can_be_summed(system):
        tallies = Tallies.of(request, system, rows, census)
        return _of_tallies(request, system, tallies), tallies
    _require_room(rows, census.length)
    held = rows.gather()
    readings = _readings(system, [(held, False)])
    return _of_held_rows(request, system, readings, _observed(request, system), windows), held


def _of_tallies(request: Request, system: System, tallies: Tallies) -> SystemAnswer:
    return CoupledAnswer(request, system, tallies.census.readings(system), _observed(request, system), tallies)


def _of_held_rows(
    request: Request, system: System, readings: list[Relation], observed: Any, windows: list[Window]
) -> SystemAnswer:
    if windows:
        return WindowedSystem(request, system, readings, observed, windows)
    return CoupledAnswer(request, system, readings, observed)


def _readings(system: System, instruments: Instruments) -> list[Relation]:
    """One for each column, without the rows in which it was not measured. Rows are numbered one after another."""
    readings: list[Relation] = []
    first = 0
    for rows, is_known in instruments:
        numbered = replace(rows, numbers=first + np.arange(len(rows)))
        for column in range(len(rows.y)):
            index, own = len(readings), measured_column(numbered, column).counted()
            readings.append(Relation(f"readings {index}", system.observed[index], own, 1.0 if is_known else None))
        first += len(rows)
    return readings


def _observed(request: Request, system: System) -> Any:
    """What `predict` returns."""
    return system.observed if request.target_shape else system.observed[0]


def _check_columns(system: System, columns: int) -> None:
    if columns != len(system.observed):
        raise ValueError(f"y has {columns} columns, but observed has {len(system.observed)} expressions")


def _require_room(rows: RowSet, length: int) -> None:
    require_memory(8 * length * (rows.dimension + math.prod(rows.target_shape)), "a system's rows", "take fewer")
