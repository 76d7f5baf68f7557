"""Linear readings that are known only by their Fourier sums."""

from dataclasses import dataclass, replace

import numpy as np

from physkern.assembly.linearised import Linearised, Squares
from physkern.assembly.sums import Sums
from physkern.coupled.measures import Measure, Pull
from physkern.coupled.state import State
from physkern.coupled.statement import Relation
from physkern.inference import constants
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.spaces.warps import Warp
from physkern.support.rows import Rows


@dataclass(frozen=True)
class Summer:
    """Takes the sums of one observed quantity, less the plane that the fields' trends make of it."""

    ceiling: Basis
    warp: Warp
    slopes: np.ndarray

    def __call__(self, rows: Rows) -> Sums:
        if self.slopes.any():
            rows = replace(rows, y=[rows.y[0] - rows.points_from(self.ceiling.torus.center) @ self.slopes])
        return Sums.of(self.warp.forward(rows), self.ceiling, constants.SUMS_TOLERANCE)


@dataclass(frozen=True, kw_only=True)
class SummedMeasure(Measure):
    """Its rows are only a sample."""

    sums: Sums
    summer: Summer

    def with_rows(self, rows: Rows) -> Measure:
        sums = self.sums + self.summer(rows)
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
        return self.sums.about(np.array([plane_of(state, self.relation)[0]]))

    def _misfit(self, state: State, basis: Basis) -> tuple[float, np.ndarray]:
        """Σ w r², and Σ w r φ for each function of a basis that holds the state's."""
        coefficients, theta = state.in_basis(basis).coefficients, np.zeros((basis.size, 1))
        for field, piece, factor in state.linearised(self.relation, self.rows[:1]).parts:
            series = basis.series([piece], coefficients[:, [field]]) / basis.scale[:, None]
            theta += factor * basis.to_real(series.conj())
        form = self.sums.weight * self._of_targets(state).form(basis)
        force = multiplier(form, 1)(theta) - form.rhs
        return float(np.sum((force - form.rhs) * theta) + form.constant[0]), force[:, 0]


def plane_of(state: State, relation: Relation) -> tuple[float, np.ndarray]:
    """What the fields' levels and trends make of an observed quantity: its value at the centre, and its slopes."""
    torus = state.basis.torus
    points = torus.center + np.vstack([0 * torus.width, np.diag(torus.width / 2)])
    values = replace(state, coefficients=0 * state.coefficients).residuals(relation, Rows.at(points))
    return float(values[0]), (values[1:] - values[0]) / (torus.width / 2)
