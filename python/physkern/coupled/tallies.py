"""Many rows of linear readings, which are read once and kept as Fourier sums, a sample and the suspects."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from physkern.coupled import start
from physkern.coupled.growth import likely_basis
from physkern.coupled.layers import sketched
from physkern.coupled.measures import Measure
from physkern.coupled.statement import Relation, System, rows_of
from physkern.coupled.summed import SummedMeasure, Summer, plane_of
from physkern.data.rowset import RowSet, measured_column
from physkern.data.sample import SAMPLE_ROWS, Sample
from physkern.data.screening import Gate, Screened
from physkern.inference import constants
from physkern.inference.request import Request
from physkern.inference.review import still_suits
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.spaces.warps import Warp
from physkern.support.rows import Rows

_SPARE_REACH = 1.5  # of the sums, over the basis that the first spectrum would choose within the budget


def can_be_summed(system: System) -> bool:
    """Whether each observed quantity is linear in the fields, with constant and known coefficients."""
    is_plain = all(each.is_linear and not (each.has_functions or each.unknowns) for each in system.observed)
    return is_plain and not system.sources and system.domain.dimension in constants.STREAM_MODES


@dataclass(frozen=True)
class Census:
    """What a first pass shows, which also checks the rows. A NaN means that a quantity was not measured there."""

    samples: list[Sample]  # of the rows in which each observed quantity was measured
    length: int
    count: int  # rows of non-zero weight

    @classmethod
    def of(cls, rows: RowSet, torus: Torus) -> Census:
        return rows.reduce(functools.partial(cls._of_block, torus), operator.add)

    @classmethod
    def _of_block(cls, torus: Torus, rows: Rows) -> Census:
        samples = []
        for own in (measured_column(rows, index) for index in range(len(rows.y))):
            own.check_finite()
            torus.check(own)
            counted = own.counted()
            samples.append(Sample(counted.sample(SAMPLE_ROWS), len(counted)))
        return cls(samples, len(rows), len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights)))

    def __add__(self, other: Census) -> Census:
        return Census(_added(self.samples, other.samples), self.length + other.length, self.count + other.count)

    @property
    def longest(self) -> int:
        return int(np.argmax([sample.drawn_from for sample in self.samples]))

    @property
    def unmeasured(self) -> int | None:
        return next((index for index, sample in enumerate(self.samples) if not sample.drawn_from), None)

    def readings(self, system: System) -> list[Relation]:
        pairs = enumerate(zip(system.observed, self.samples, strict=True))
        return [Relation(f"readings {index}", expression, sample.rows) for index, (expression, sample) in pairs]


@dataclass(frozen=True)
class Tallies:
    """Lists have an entry for each observed quantity. The first rows fix the torus, the warp and the trends."""

    ceiling: Basis
    warp: Warp
    trends: np.ndarray | None
    summers: list[Summer]
    census: Census
    screened: list[Screened]
    gates: list[Gate]  # about the latest sketches
    sketches: list[start.Sketch] | None = None  # of the samples, until more rows come

    @classmethod
    def of(cls, request: Request, system: System, rows: RowSet, census: Census) -> Tallies:
        readings = census.readings(system)
        # A derivative in stretched coordinates has a coefficient that varies.
        may_warp = request.basis is None and not any(each.order for each in system.observed)
        system, sketches = sketched(system, readings, request.is_robust, may_warp)
        ceiling = _ceiling(system, sketches, request.basis)
        sound = [_sound(*pair) for pair in zip(readings, sketches, strict=True)]
        level = start.first_state(system, Basis.box(ceiling.torus, [0] * rows.dimension), sound)
        flat = start.with_trends(level, sound)
        summers = [Summer(ceiling, system.warp, plane_of(flat, each)[1]) for each in readings]
        gates = [each.gate for each in sketches]
        return cls(ceiling, system.warp, flat.trends, summers, census, _screened(rows, summers, gates), gates, sketches)

    def extended(self, request: Request, system: System, rows: RowSet, own: Census) -> Tallies:
        """Later rows may lie where the first did not. If a gate holds back more of them, they get a new one."""
        census, gates = self.census + own, list(self.gates)
        for index, recent in enumerate(sample.rows for sample in own.samples):
            share = len(self.screened[index].suspects) / self.census.samples[index].drawn_from
            if not still_suits(gates[index], recent, share):
                shown = recent if len(recent) >= constants.SCREENED_ROWS else census.samples[index].rows
                gates[index] = start.sketch(replace(system, warp=self.warp), shown, request.is_robust).gate
        screened = _added(self.screened, _screened(rows, self.summers, gates))
        return replace(self, census=census, screened=screened, gates=gates, sketches=None)

    def measure(self, index: int, relation: Relation, sketch: start.Sketch) -> Measure:
        sums = self.screened[index].sums
        assert sums is not None
        rows = rows_of(_sound(relation, sketch)).sample(constants.START_ROWS)
        return SummedMeasure(relation.name, relation, rows, sums.count, sums=sums, summer=self.summers[index])


def _ceiling(system: System, sketches: Sequence[start.Sketch], modes: Basis | None) -> Basis:
    if modes is not None:
        return Basis.box(modes.torus, modes.extent)
    torus = start.first_torus(system, sketches)
    priors, values = start.first_priors(system, sketches)
    likely = likely_basis(torus, priors[0], values, start.budget(system))
    reach = np.maximum(_SPARE_REACH * np.array(likely.extent), constants.STREAM_MODES[torus.dimension])
    return Basis.box(torus, reach.astype(int).tolist())


def _sound(relation: Relation, sketch: start.Sketch) -> Relation:
    return relation._replace(rows=rows_of(relation).take(np.flatnonzero(~sketch.suspects)))


def _screened(rows: RowSet, summers: list[Summer], gates: list[Gate]) -> list[Screened]:
    return rows.reduce(functools.partial(_screened_block, summers, gates), _added)


def _screened_block(summers: list[Summer], gates: list[Gate], rows: Rows) -> list[Screened]:
    columns = (measured_column(rows, index) for index in range(len(rows.y)))
    return list(map(Screened.of, columns, gates, summers, strict=True))


def _added[Item: (Sample, Screened)](left: list[Item], right: list[Item]) -> list[Item]:
    return list(map(operator.add, left, right, strict=True))
