"""Where the squares of each relation are summed, and the term that this gives about a state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from physkern.assembly.integrals import fading_nodes, nodes_of
from physkern.assembly.linearised import Linearised, Part, Squares, filtered, sums_against_tests
from physkern.assembly.sums import boxes_fit, transforms_of
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, System
from physkern.solvers.dense import gram, product
from physkern.spaces.basis import Basis
from physkern.support.rows import Rows

AVERAGED = " on average"
_PULL_TOLERANCE = 1e-6


class Pull(NamedTuple):
    """What the residuals r ask of the waves of one part, whose multiplier is m."""

    part: Part
    sums: np.ndarray  # Σ w m r e_k, for each frequency
    weight: float  # Σ w m²


@dataclass(frozen=True)
class Measure:
    """A relation, and the rows over which its squares are summed; or against which its averages are taken."""

    name: str
    relation: Relation
    rows: Rows
    readings: int = 0  # their count

    @property
    def is_averaged(self) -> bool:
        return self.name.endswith(AVERAGED)

    def is_fixed(self, state: State) -> bool:
        """Whether its linearisation is the same at every state."""
        return self.relation.expression.is_linear and not state.numbers_in(self.relation)

    def with_rows(self, rows: Rows) -> Measure:
        """With more readings."""
        return replace(self, rows=Rows.joined([self.rows, rows]), readings=self.readings + len(rows))

    def squares(self, state: State, linear: Linearised) -> Squares:
        if not self.is_averaged:
            return linear.squares(state.layout)
        design, target = linear.tested(state.layout)
        rhs = product(design.T, target[:, None])[:, 0]
        return Squares(slice(0, state.layout.size), gram(design.T), rhs, float(target @ target))

    def value(self, state: State) -> float:
        """The true sum of squares, which is infinite if any is NaN."""
        residuals = state.residuals(self.relation, self.rows)
        if not np.isfinite(residuals).all():
            return np.inf
        if self.is_averaged:
            rows = state.system.warp.forward(self.rows)
            return float(np.sum(sums_against_tests(state.basis, rows, [residuals]) ** 2))
        return float(np.sum(self.rows.all_weights * residuals**2))

    def pulls(self, state: State, box: Basis) -> list[Pull]:
        linear = state.linearised(self.relation, self.rows)
        parts, weights = linear.parts, self.rows.all_weights
        residuals = state.residuals(self.relation, self.rows)
        products = [part.multiplier * residuals for part in parts]
        sums = box.pick(transforms_of(box, linear.rows, products, 1, _PULL_TOLERANCE)).T
        return [Pull(part, own, float(weights @ part.multiplier**2)) for part, own in zip(parts, sums, strict=True)]

    def force(self, state: State, linear: Linearised) -> np.ndarray:
        """Half the gradient of that, with the slopes of a linearisation about another state."""
        residuals = state.residuals(self.relation, self.rows)
        if not np.isfinite(residuals).all():
            return np.full(state.layout.size, np.nan)
        residuals = filtered(state.basis, linear.rows, residuals) if self.is_averaged else residuals
        return linear.transposed_times(state.layout, residuals[:, None])[:, 0]


def of_beliefs(system: System, basis: Basis) -> list[Measure]:
    """A finite basis may be unable to obey an equation at every point, and yet obey it on average."""
    measures = []
    for relation in system.beliefs:
        if (rows := relation.rows) is not None:
            measures.append(Measure(relation.name, relation, replace(rows, weights=np.full(len(rows), 1 / len(rows)))))
            continue
        measures.append(Measure(relation.name, relation, system.warp.back(nodes_of(basis, system.domain))))
        if boxes_fit(basis):
            nodes = system.warp.back(fading_nodes(basis, system.domain))
            measures.append(Measure(relation.name + AVERAGED, relation, nodes))
    return measures


def are_fixed(state: State, measures: Sequence[Measure]) -> bool:
    return all(measure.is_fixed(state) for measure in measures)
