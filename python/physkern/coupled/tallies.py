"""Many rows of linear readings, which are read once and kept as Fourier sums, a sample and the suspects."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from physkern.assembly.linearised import Linearised, Squares
from physkern.assembly.sums import Sums
from physkern.coupled import start
from physkern.coupled.growth import likely_basis
from physkern.coupled.measures import Measure, Pull
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, System, rows_of
from physkern.data.rowset import RowSet, measured_column
from physkern.data.sample import SAMPLE_ROWS, Sample
from physkern.data.screening import Gate, Screened
from physkern.inference import constants
from physkern.inference.request import Request
from physkern.inference.review import first_gate
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

_SPARE_REACH = 1.5  # of the sums, over the basis that the first spectrum would choose within the budget


def can_be_summed(system: System) -> bool:
    """Whether each observed quantity is linear in the fields, with constant and known coefficients."""
    is_plain = all(each.is_linear and not (each.has_functions or each.unknowns) for each in system.observed)
    return is_plain and not system.sources and system.domain.dimension in constants.STREAM_MODES


@dataclass(frozen=True)
class Survey:
    """What a first pass shows, which also checks the rows. A NaN means that a quantity was not measured there."""

    samples: list[Sample]  # of the rows in which each observed quantity was measured
    length: int
    count: int  # rows of non-zero weight

    @classmethod
    def of(cls, rows: RowSet, torus: Torus) -> Survey:
        return rows.reduce(functools.partial(cls._of_block, torus), operator.add)

    @classmethod
    def _of_block(cls, torus: Torus, rows: Rows) -> Survey:
        samples = []
        for own in (measured_column(rows, index) for index in range(len(rows.y))):
            own.check_finite()
            torus.check(own)
            counted = own.counted()
            samples.append(Sample(counted.sample(SAMPLE_ROWS), len(counted)))
        return cls(samples, len(rows), len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights)))

    def __add__(self, other: Survey) -> Survey:
        return Survey(_added(self.samples, other.samples), self.length + other.length, self.count + other.count)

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
    """Lists have an entry for each observed quantity. The torus and the fields' trends are fixed by the first rows."""

    ceiling: Basis
    trends: np.ndarray | None
    slopes: list[np.ndarray]  # of the plane that those trends make of it, which is taken off before the sums
    survey: Survey
    screened: list[Screened]
    sketches: list[start.Sketch] | None = None  # of the samples, until more rows come

    @classmethod
    def of(cls, request: Request, system: System, rows: RowSet, survey: Survey) -> Tallies:
        readings = survey.readings(system)
        sketches = [start.sketch(system, rows_of(each), request.is_robust) for each in readings]
        ceiling = _ceiling(system, sketches, request.basis)
        sound = [_sound(*pair) for pair in zip(readings, sketches, strict=True)]
        flat = start.with_trends(
            start.first_state(system, Basis.box(ceiling.torus, [0] * rows.dimension), sound), sound
        )
        slopes = [_plane(flat, each)[1] for each in readings]
        screened = _screened(rows, ceiling, slopes, [each.gate for each in sketches])
        return cls(ceiling, flat.trends, slopes, survey, screened, sketches)

    def extended(self, request: Request, rows: RowSet, own: Survey) -> Tallies:
        """Later rows may lie where the first did not, so their own sample screens them."""
        survey, gates = self.survey + own, []
        for recent, whole in zip(own.samples, survey.samples, strict=True):
            reference = recent.rows if len(recent.rows) >= constants.SCREENED_ROWS else whole.rows
            gates.append(first_gate(request.problem, reference, np.inf) if request.is_robust else Gate.open(1))
        screened = _added(self.screened, _screened(rows, self.ceiling, self.slopes, gates))
        return replace(self, survey=survey, screened=screened, sketches=None)

    def serve(self, request: Request, system: System, before: System) -> bool:
        """Whether they can stand for their rows in another system than the one that they were made for."""
        sums, modes = self.screened[0].sums, request.basis
        is_covered = modes is None or (sums is not None and sums.covers(modes))
        return (
            is_covered
            and can_be_summed(system)
            and (system.torus, system.variables) == (before.torus, before.variables)
        )

    def measure(self, index: int, relation: Relation, sketch: start.Sketch) -> Measure:
        sums = self.screened[index].sums
        assert sums is not None
        rows = rows_of(_sound(relation, sketch)).sample(constants.START_ROWS)
        return SummedMeasure(relation.name, relation, rows, sums.count, sums=sums, slopes=self.slopes[index])


@dataclass(frozen=True, kw_only=True)
class SummedMeasure(Measure):
    """Its rows are only a sample."""

    sums: Sums
    slopes: np.ndarray

    def with_rows(self, rows: Rows) -> Measure:
        sums = self.sums + _sums_off_a_plane(self.sums.basis, self.slopes, rows)
        return replace(self, sums=sums, readings=sums.count)

    def squares(self, state: State, linear: Linearised) -> Squares:
        return linear.squares_from(self._of_targets(state), state.layout)

    def value(self, state: State) -> float:
        return self._misfit(state, state.basis)[0]

    def pulls(self, state: State, box: Basis) -> list[Pull]:
        sums = box.to_complex(self._misfit(state, box)[1]).conj() / box.scale
        parts = state.linearised(self.relation, self.rows[:1]).parts
        return [Pull(part, part.multiplier * sums, part.multiplier[0] ** 2 * self.sums.weight) for part in parts]

    def _of_targets(self, state: State) -> Sums:
        """Of what is left for the waves to explain."""
        return self.sums.about(np.array([_plane(state, self.relation)[0]]))

    def _misfit(self, state: State, basis: Basis) -> tuple[float, np.ndarray]:
        """Σ w r², and Σ w r φ for each function of a basis that holds the state's."""
        coefficients, theta = state.in_basis(basis).coefficients, np.zeros((basis.size, 1))
        for field, piece, factor in state.linearised(self.relation, self.rows[:1]).parts:
            series = basis.series([piece], coefficients[:, [field]]) / basis.scale[:, None]
            theta += factor * basis.to_real(series.conj())
        form = self.sums.weight * self._of_targets(state).form(basis)
        force = multiplier(form, 1)(theta) - form.rhs
        return float(np.sum((force - form.rhs) * theta) + form.constant[0]), force[:, 0]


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


def _plane(state: State, relation: Relation) -> tuple[float, np.ndarray]:
    """What the fields' levels and trends make of an observed quantity: its value at the centre, and its slopes."""
    torus = state.basis.torus
    points = torus.center + np.vstack([0 * torus.width, np.diag(torus.width / 2)])
    values = replace(state, coefficients=0 * state.coefficients).residuals(relation, Rows.at(points))
    return float(values[0]), (values[1:] - values[0]) / (torus.width / 2)


def _samples(torus: Torus, rows: Rows) -> list[Sample]:
    found = []
    for own in (measured_column(rows, index) for index in range(len(rows.y))):
        own.check_finite()
        torus.check(own)
        counted = own.counted()
        found.append(Sample(counted.sample(SAMPLE_ROWS), len(counted)))
    return found


def _screened(rows: RowSet, ceiling: Basis, slopes: list[np.ndarray], gates: list[Gate]) -> list[Screened]:
    return rows.reduce(functools.partial(_screened_block, ceiling, slopes, gates), _added)


def _screened_block(ceiling: Basis, slopes: list[np.ndarray], gates: list[Gate], rows: Rows) -> list[Screened]:
    return [
        Screened.of(measured_column(rows, index), gate, functools.partial(_sums_off_a_plane, ceiling, own))
        for index, (gate, own) in enumerate(zip(gates, slopes, strict=True))
    ]


def _sums_off_a_plane(ceiling: Basis, slopes: np.ndarray, rows: Rows) -> Sums:
    if slopes.any():
        rows = replace(rows, y=[rows.y[0] - rows.points_from(ceiling.torus.center) @ slopes])
    return Sums.of(rows, ceiling, constants.SUMS_TOLERANCE)


def _added[Item: (Sample, Screened)](left: list[Item], right: list[Item]) -> list[Item]:
    return list(map(operator.add, left, right, strict=True))
