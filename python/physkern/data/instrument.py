"""Readings that are held one by one: what each measures, and what is known of its errors."""

from dataclasses import dataclass, replace

import numpy as np

from physkern.data.series import Series, in_series, one_per_run
from physkern.model.domains import Domain
from physkern.model.domains.rules import Rule
from physkern.model.operators import IDENTITY, Operator
from physkern.spaces.space import Space
from physkern.support.memory import require_memory, row_blocks
from physkern.support.rows import Rows

_FACE_PHASE = 20.0  # that quadrature resolves beyond the basis, for the waves from faces and for coefficients


@dataclass(frozen=True)
class Instrument:
    """Its values are divided by `gain`, the size of its response to a smooth field, to have the field's units."""

    rows: Rows  # for segments and areas, at their middles
    operator: Operator = IDENTITY
    is_known: bool = False  # whether the weights are the true inverse variances
    series: Series | None = None
    spans: np.ndarray | None = None  # from the start of each segment to its end
    areas: np.ndarray | None = None  # of domains
    gain: float = 1.0
    pooled: float = 1.0  # the rows of which each reading is the mean

    @classmethod
    def of(cls, rows: Rows, shares_errors: bool) -> Instrument:
        """Plain readings, with no labels."""
        return cls(rows).sorted_by_sensor() if shares_errors else cls(rows)

    def sorted_by_sensor(self, sensors: np.ndarray | None = None, labels: list[object] | None = None) -> Instrument:
        order, series = in_series(self.rows, sensors, labels)
        instrument = replace(self.take(order), series=series)
        return instrument if series is None else instrument.take(one_per_run(instrument.rows, series))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_at_points(self) -> bool:
        return self.spans is None and self.areas is None

    @property
    def is_plain(self) -> bool:
        """Whether Fourier sums of its rows say all there is to say."""
        return self.reads_values and not self.is_known

    @property
    def reads_values(self) -> bool:
        return self.is_at_points and self.operator == IDENTITY and self.rows.covariates is None

    @property
    def relative_weights(self) -> np.ndarray:
        return self.rows.all_weights / self.rows.all_weights.mean()

    @property
    def variance(self) -> np.ndarray:
        """Of each target; about zero, if no constant in the field could explain their mean."""
        values = self.rows.values
        return np.mean(values**2, axis=0) if self.operator.annihilates_constants else values.var(axis=0)

    def take(self, at: np.ndarray) -> Instrument:
        return replace(
            self,
            rows=self.rows.take(at),
            series=self.series and self.series.take(at),
            spans=None if self.spans is None else self.spans[at],
            areas=None if self.areas is None else self.areas[at],
        )

    def of_targets(self, targets: np.ndarray) -> Instrument:
        return replace(self, rows=replace(self.rows, y=[self.rows.y[target] for target in targets]))

    def features(self, space: Space, unknowns: dict[str, float]) -> np.ndarray:
        """What it would read of each function, with a row per reading."""
        what = f"holding {len(self):,} readings of {space.size:,} functions one by one"
        require_memory(6 * len(self) * space.size, what, "take fewer rows")
        operator = self.operator.substitute(unknowns) / self.gain
        if self.is_at_points:
            features = space.features(replace(self.rows, weights=None), operator, anywhere=True)
        else:
            features = np.empty((len(self), space.size), order="F")
            rules = self._rules(space)
            for part in row_blocks(len(self), space.size * max(len(rule.weights) for rule in rules), least=1):
                nodes, weights = Rule.join(rules[part])
                starts = np.cumsum([0, *(len(rule.weights) for rule in rules[part])])[:-1]
                at_nodes = space.features(Rows.at(nodes), operator, anywhere=True)
                at_nodes *= weights[:, None]
                integrals = np.add.reduceat(at_nodes, starts)
                features[part] = integrals
        if self.rows.covariates is not None:
            features[:, -self.rows.covariates.shape[1] :] = self.rows.covariates / self.gain
        return features

    def _rules(self, space: Space) -> list[Rule]:
        """A quadrature rule for each reading."""
        wavenumbers = abs(space.basis.omega).max(axis=0) + (0 if space.is_fourier else _FACE_PHASE) / space.torus.width
        if self.spans is None:
            assert self.areas is not None
            return [_over(area, wavenumbers) for area in self.areas]
        rules = []
        for middle, span in zip(self.rows.points, self.spans, strict=True):
            nodes, weights = Rule.for_phase(-0.5, 0.5, abs(span) @ wavenumbers / 2)
            rules.append(Rule(middle + nodes * span, weights * np.linalg.norm(span)))
        return rules


def _over(area: Domain, wavenumbers: np.ndarray) -> Rule:
    modes = np.ceil(wavenumbers * area.width / np.pi).astype(int)
    return area.quadrature(tuple(modes.tolist()), np.full(area.dimension, 2.0))
