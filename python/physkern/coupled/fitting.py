"""All that a model of a system keeps of its rows."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from physkern.coupled.answer import SystemAnswer
from physkern.coupled.statement import Relation, System
from physkern.coupled.windows import answered
from physkern.inference.request import Request
from physkern.model.expressions import Expression
from physkern.support.memory import require_memory
from physkern.support.rows import Rows


@dataclass(frozen=True)
class CoupledFit:
    """It holds all its rows, since a larger basis or a nonlinear reading has to read them again."""

    request: Request
    system: System
    instruments: tuple[tuple[Rows, bool], ...]  # with whether their weights are the true inverse variances
    later: tuple[Rows, ...] = ()  # chunks of a stream, which follow the first instrument's rows
    accepts_rows: bool = True
    used_weight = 1.0

    @property
    def row_count(self) -> int:
        return sum(len(rows.counted()) for rows in (*(rows for rows, _ in self.instruments), *self.later))

    def extended(self, chunk: CoupledFit) -> CoupledFit:
        """The equations and the domain may change along a stream."""
        rows = chunk.instruments[0][0]
        earlier = self.instruments[0][0]
        if not self.accepts_rows:
            raise ValueError("partial_fit cannot add to a fit of Readings; begin the stream with partial_fit")
        if chunk.system.observed != self.system.observed:
            raise ValueError("observed has changed since the stream began; call fit to start again")
        if rows.target_shape != earlier.target_shape:
            raise ValueError(f"y has rows of shape {rows.target_shape}, but earlier ones had {earlier.target_shape}")
        length = sum(map(len, (earlier, *self.later, rows)))
        require_memory(8 * length * (len(rows.x) + len(rows.y)), "a system's rows", "take fewer")
        return replace(chunk, instruments=self.instruments, later=(*self.later, rows))

    def checked(self) -> CoupledFit:
        """A NaN means that a quantity was not measured there."""
        columns = sum(len(rows.y) for rows, _ in self.instruments)
        if columns != len(self.system.observed):
            raise ValueError(f"y has {columns} columns, but observed has {len(self.system.observed)} expressions")
        for rows, _ in self.instruments:
            replace(rows, y=[np.where(np.isnan(column), 0, column) for column in rows.y]).check_finite()
            self.system.torus.check(rows)
        return self

    def solved(self) -> CoupledFit:
        """Solve now, so that any error comes before a model is changed."""
        _ = self.answer
        return self

    @functools.cached_property
    def answer(self) -> SystemAnswer:
        readings: list[Relation] = []
        first = 0
        instruments = self.instruments
        if self.later:
            instruments = ((Rows.joined([instruments[0][0], *self.later]), False),)
        for rows, is_known in instruments:
            for column in rows.y:
                own = replace(rows, y=[column], numbers=first + np.arange(len(rows)))
                is_measured = ~np.isnan(column) & (rows.all_weights > 0)
                if not is_measured.any():
                    raise ValueError(f"observed[{len(readings)}] has no reading")
                own = own if is_measured.all() else own.take(np.flatnonzero(is_measured))
                expression = self.system.observed[len(readings)]
                readings.append(Relation(f"readings {len(readings)}", expression, own, 1.0 if is_known else None))
            first += len(rows)
        observed: Expression | tuple[Expression, ...] = self.system.observed
        if len(self.instruments) > 1 or not self.request.target_shape:
            observed = self.system.observed[0]
        return answered(self.request, self.system, readings, observed).warned()
