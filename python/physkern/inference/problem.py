"""What is believed before the data: the physics, its conditions, and the weights that they are given."""

import numbers
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from physkern.assembly.forms import Diagonal, Form
from physkern.assembly.integrals import over_domain, over_points, over_torus
from physkern.assembly.sobolev import SobolevNorm
from physkern.model.axes import Axes
from physkern.model.conditions import Condition, as_conditions
from physkern.model.domains import Box, Domain
from physkern.model.domains.region import part_of
from physkern.model.operators import HIGHEST_ORDER, Bounds, Operator, Piece
from physkern.results.field import Field
from physkern.solvers.dense import factorise
from physkern.spaces.basis import Basis
from physkern.support.arguments import choice, integer, is_auto, number, per_axis
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function
from physkern.support.times import check_kinds

_MEAN_FUNCTIONS = 6000


@dataclass(frozen=True)
class Settings:
    """The numbers in the risk. Until they are resolved, NaN (or 0, for the smoothness) stands for "auto"."""

    smoothness: int
    lambda_sobolev: float
    lambda_pde: float
    length_scale: np.ndarray
    condition_weights: tuple[float, ...] = ()
    unknowns: dict[str, float] = field(default_factory=dict)

    @property
    def resolved(self) -> bool:
        values = [
            self.lambda_sobolev,
            self.lambda_pde,
            *self.length_scale,
            *self.condition_weights,
            *self.unknowns.values(),
        ]
        return self.smoothness > 0 and not np.isnan(values).any()


@dataclass(frozen=True)
class _SomeTargets:
    source: Any
    targets: np.ndarray
    count: int

    def __call__(self, points: np.ndarray) -> np.ndarray:
        values = evaluate_function(self.source, points, "source", self.count)
        return values if values.shape[1] == 1 else values[:, self.targets]


@dataclass(frozen=True)
class Problem:
    operator: Operator | None
    domain: Domain
    source: Any  # a number or a function
    conditions: tuple[Condition, ...]
    norm: str
    fit_intercept: bool
    axes: Axes
    observed: tuple[Operator, ...] = ()  # by instruments that do not read the field itself

    @classmethod
    def checked(
        cls,
        operator: Any,
        domain: Domain,
        source: Any = None,
        conditions: Any = (),
        norm: str = "periodic",
        fit_intercept: bool = False,
        axes: Axes | None = None,
        targets: int = 1,
    ) -> Problem:
        """From what a user gave."""
        if axes is None:
            axes = Axes(getattr(operator, "names", None))
            check_kinds(domain.kinds, (), "domain")
        if operator is not None:
            operator = axes.operator(operator, domain.dimension)
        elif source is not None:
            raise ValueError("source needs an operator")
        if not (
            source is None or callable(source) or (isinstance(source, numbers.Real) and np.isfinite(float(source)))
        ):
            raise ValueError(f"source must be a finite number or a function of points, got {source!r}")
        if not isinstance(fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, got {fit_intercept!r}")
        conditions = as_conditions(conditions, domain.dimension, targets)
        conditions = tuple(condition.on_axes(axes, f"conditions[{i}]") for i, condition in enumerate(conditions))
        source = source if callable(source) else float(source or 0)
        norm = choice(norm, "norm", "periodic", "domain")
        return cls(operator, domain, source, conditions, norm, bool(fit_intercept), axes)

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.axes.names

    @cached_property
    def operators(self) -> list[Operator]:
        return [
            operator for operator in (self.operator, *(c.operator for c in self.conditions)) if operator is not None
        ]

    @cached_property
    def unknowns(self) -> tuple[Bounds, ...]:
        found = tuple(
            sorted({unknown for operator in (*self.operators, *self.observed) for unknown in operator.unknowns})
        )
        if len({unknown.name for unknown in found}) < len(found):
            raise ValueError(f"two unknowns share a name but not their range: {found}")
        return found

    @property
    def least_smoothness(self) -> int:
        return max([self.domain.dimension // 2 + 1, *(operator.order for operator in self.operators)])

    def settings(self, smoothness: Any, lambda_sobolev: Any, lambda_pde: Any, length_scale: Any) -> Settings:
        """From what a user gave."""

        def weight(value: Any, name: str, zero: bool = False) -> float:
            return np.nan if is_auto(value) else number(value, name, zero=zero)

        dimension = self.domain.dimension
        order = 0 if is_auto(smoothness) else integer(smoothness, "smoothness", most=HIGHEST_ORDER)
        if 0 < 2 * order <= dimension:
            raise ValueError(f"smoothness must exceed half the dimension, {dimension}/2, got {order}")
        if 0 < order < self.least_smoothness:
            raise ValueError(f"smoothness must be at least the operator's order, {self.least_smoothness}, got {order}")
        units = self.axes.units(dimension)
        physics = weight(lambda_pde, "lambda_pde", zero=True) / float(units.prod())
        return Settings(
            order,
            weight(lambda_sobolev, "lambda_sobolev") / float(units.prod()),
            0.0 if self.operator is None else physics,
            units
            * np.array([weight(value, "length_scale") for value in per_axis(length_scale, dimension, "length_scale")]),
            tuple(weight(condition.weight, "weight", zero=True) for condition in self.conditions),
            {unknown.name: np.nan for unknown in self.unknowns},
        )

    def of_targets(self, targets: np.ndarray, count: int) -> Problem:
        """For some of `count` targets."""
        source = _SomeTargets(self.source, targets, count) if callable(self.source) else self.source
        return replace(
            self, source=source, conditions=tuple(condition.of_targets(targets) for condition in self.conditions)
        )

    def without_beliefs(self) -> Problem:
        return replace(self, operator=None, source=0.0, conditions=(), fit_intercept=True, norm="periodic", observed=())

    def within(self, lower: np.ndarray, upper: np.ndarray) -> Problem:
        """In a box, with the conditions' points that lie there."""
        box = Box(lower, upper, self.domain.periodic)
        domain = box if self.operator is None else part_of(self.domain, box)
        conditions = (condition.within(lower, upper) for condition in self.conditions)
        return replace(self, domain=domain, conditions=tuple(each for each in conditions if len(each.points)))

    def with_unknowns(self, values: dict[str, float]) -> Problem:
        """With these numbers in their place."""
        units = np.ones(self.domain.dimension)
        conditions = tuple(condition.resolved(condition.weight, values, units) for condition in self.conditions)
        return replace(self, operator=self.operator and self.operator.substitute(values), conditions=conditions)

    def leaves_constant_free(self, settings: Settings) -> bool:
        """Whether the penalty vanishes on constants, so that the intercept has no prior."""
        weights = [settings.lambda_pde] * (self.operator is not None) + list(settings.condition_weights)
        active = (operator for operator, weight in zip(self.operators, weights, strict=True) if weight != 0)
        return self.fit_intercept and all(operator.annihilates_constants for operator in active)

    def residuals(self, field: Field, unknowns: dict[str, float], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The root mean square of D f − g at points of the domain, and that over the size of the equation's terms."""
        assert self.operator is not None
        rows, parts = (
            Rows.at(points),
            [-evaluate_function(self.source, points, "source", field.coefficients[0].size)],
        )
        for piece in self.operator.substitute(unknowns).pieces():
            multiplier = piece.multiplier(points)
            for orders, factor in piece.polynomial.items():
                term = field.combine(rows, [Piece(piece.functions, {orders: factor})], [multiplier], False, 1e-13)
                parts.append(term.reshape(len(points), -1))
        residual = np.sqrt(np.mean(np.square(sum(parts)), axis=0))
        size = np.sqrt(sum(np.mean(part**2, axis=0) for part in parts))
        return residual, residual / np.maximum(size, np.finfo(float).tiny)

    def sobolev(self, basis: Basis, shift: np.ndarray) -> SobolevNorm:
        return SobolevNorm(basis, self.domain, self.norm, self.fit_intercept, shift)

    def physics(self, basis: Basis, unknowns: dict[str, float], shift: np.ndarray) -> Form:
        """∫ (D f − g)² over the domain."""
        assert self.operator is not None
        return self.domain.volume * over_domain(
            basis, self.operator.substitute(unknowns), self.domain, self.source, shift
        )

    def stationary_physics(self, basis: Basis, unknowns: dict[str, float], shift: np.ndarray) -> Form:
        """The same for a constant source and constant coefficients, as if the equation held all over the torus."""
        assert self.operator is not None
        return basis.torus.volume * over_torus(basis, self.operator.substitute(unknowns), self.source, shift)

    def condition(self, index: int, basis: Basis, unknowns: dict[str, float], shift: np.ndarray) -> Form:
        """The mean of (B f − v)² over a condition's points."""
        condition = self.conditions[index]
        return over_points(basis, condition.operator.substitute(unknowns), condition.rows, condition.values, shift)

    def penalty(self, basis: Basis, settings: Settings, shift: np.ndarray) -> Form:
        """The risk without its data term."""
        total = settings.lambda_sobolev * self.sobolev(basis, shift).form(settings.smoothness, settings.length_scale)
        if settings.lambda_pde > 0:
            total += settings.lambda_pde * self.physics(basis, settings.unknowns, shift)
        for index, weight in enumerate(settings.condition_weights):
            if weight > 0:
                total += weight * self.condition(index, basis, settings.unknowns, shift)
        return total


def prior_mean(prior: Form, has_free_constant: bool) -> np.ndarray:
    """The minimiser of the prior's form; in a large basis, among the lowest frequencies."""
    basis, mean = prior.basis, np.zeros_like(prior.rhs)
    if prior.rhs.any():
        low = basis.lowest(_MEAN_FUNCTIONS)
        functions, block = basis.per_function(low), prior.restricted(low)
        pivot = np.zeros(block.basis.size)
        pivot[0] = has_free_constant
        mean[functions] = factorise(block + Form(block.basis, [Diagonal(pivot)])).solve(prior.rhs[functions])
    return mean
