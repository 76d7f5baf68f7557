"""Boundary and initial conditions."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.spatial

from physkern.model.axes import Axes
from physkern.model.domains.base import Boundary, Domain, as_domain
from physkern.model.expressions import Composition, Expression, as_expression, as_factor
from physkern.model.operators import Operator, as_operator, check_same_order, coefficient, partials
from physkern.support.arguments import is_auto, number
from physkern.support.rows import Rows
from physkern.support.tables import as_points, call_on, column_names, evaluate_function, in_named_order
from physkern.support.times import check_kinds

_Where = Callable[[np.ndarray], Any] | None


class Condition:
    """The belief that `operator` applied to the field takes `values` at `points`.

    Parameters
    ----------
    points : table
        A row per point. A fit refuses points far outside its domain.
    values : number, vector, function of points, Unknown, or Expression
        What the operator gives there.
    operator : Operator, Expression, or None
        None is the field itself.
    weight : float or "auto"
        That of the mean squared misfit in the risk. "auto" lets the rows turn a wrong condition down.

    Examples
    --------
    >>> insulated = pk.Condition([0.0], 0.0, pk.partials("x")[0])
    >>> cold_edge = pk.Condition.dirichlet(pk.Ball([0, 0], 1), 273.15)
    """

    def __init__(self, points: Any, values: Any, operator: Any = None, weight: float | str = "auto") -> None:
        label = "a condition's operator"
        if isinstance(values, Operator | Expression):
            operator, values = as_expression(operator, label) - as_factor(values), 0.0
        is_formula = isinstance(operator, Expression | Composition)
        self.operator: Any = as_expression(operator) if is_formula else as_operator(operator, label)
        points = in_named_order(points, self.operator.names)
        rows = as_points(points, self.operator.dimension, "points", takes_vector=True, times=True)
        rows.check_finite()
        self.points = rows.points
        self.kinds = rows.kinds
        if not len(self.points):
            raise ValueError("a condition needs at least one point")
        given = call_on(values, self.points) if callable(values) else values
        targets = np.shape(given)[1] if np.ndim(given) == 2 else 1
        self.values = evaluate_function(given, self.points, "values", targets)
        self.weight = weight if is_auto(weight) else number(weight, "weight", zero=True)
        self._names = column_names(points)
        self.points.flags.writeable = self.values.flags.writeable = False

    @classmethod
    def dirichlet(
        cls,
        domain: Domain,
        values: Any,
        *,
        where: _Where = None,
        count: int | None = None,
        weight: float | str = "auto",
    ) -> Condition:
        """f = values on the boundary, or on the part of it for which `where(points)` is True."""
        return cls(_as_rows(_part_of_boundary(domain, where, count).points, domain), values, weight=weight)

    @classmethod
    def neumann(
        cls,
        domain: Domain,
        values: Any,
        *,
        robin: float | Operator = 0.0,
        where: _Where = None,
        count: int | None = None,
        weight: float | str = "auto",
    ) -> Condition:
        """∂f/∂n + robin · f = values, with n the outward normal, on the boundary or on part of it."""
        points, normals = _part_of_boundary(domain, where, count)
        operator = as_operator(robin, "robin")
        for component, partial in zip(normals.T, partials(domain.dimension), strict=True):
            operator += (
                component[0] if (component == component[0]).all() else coefficient(_Normal(points, component))
            ) * partial
        return cls(_as_rows(points, domain), values, operator, weight)

    @property
    def rows(self) -> Rows:
        return Rows(list(self.points.T), [], name="a condition's points")

    def resolved(self, weight: float | str, unknowns: dict[str, float], units: np.ndarray) -> Condition:
        """As the user would state it, with numbers."""
        condition = copy.copy(self)
        condition.weight, condition.operator = weight, self.operator.substitute(unknowns).in_units(1 / units)
        return condition

    def on_axes(self, axes: Axes, label: str) -> Condition:
        """With its columns in their order, and its operator as a linear one in their units."""
        condition = self.in_order_of(axes, label)
        condition.operator = axes.operator(self.operator, self.points.shape[1], f"the operator of {label}")
        return condition

    def in_order_of(self, axes: Axes, label: str) -> Condition:
        condition, names = copy.copy(self), self._names
        if names and axes.names and set(names) == set(axes.names) and not self.operator.names:
            order = [names.index(name) for name in axes.names]
            condition.points, condition._names = self.points[:, order], axes.names
            condition.kinds = tuple(self.kinds[axis] for axis in order if self.kinds)
        check_same_order(condition._names, axes.names, f"the columns of {label}")
        check_kinds(condition.kinds, axes.kinds, label)
        return condition

    def within(self, lower: np.ndarray, upper: np.ndarray) -> Condition:
        """At those of its points that lie in a box."""
        condition, kept = copy.copy(self), self.rows.within(lower, upper)
        condition.points, condition.values = self.points[kept], self.values[kept]
        return condition

    def of_targets(self, targets: np.ndarray) -> Condition:
        condition = copy.copy(self)
        condition.values = self.values if self.values.shape[1] == 1 else self.values[:, targets]
        return condition

    def __deepcopy__(self, memo: object) -> Condition:
        return self

    def __repr__(self) -> str:
        return f"<Condition on {self.operator!r} at {len(self.points)} points, weight={self.weight!r}>"


@dataclass(frozen=True, eq=False)
class _Normal:
    """A component of the normal, known only at its condition's points, which is where it is asked for."""

    points: np.ndarray
    values: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if np.array_equal(points, self.points):
            return self.values
        width = np.where(spans := np.ptp(self.points, axis=0), spans, 1)
        return self.values[scipy.spatial.KDTree(self.points / width).query(points / width)[1]]


def _as_rows(points: np.ndarray, domain: Domain) -> Rows:
    return replace(Rows.at(points), kinds=domain.kinds)


def _part_of_boundary(domain: Domain, where: _Where, count: int | None) -> Boundary:
    points, normals = as_domain(domain).boundary(count)
    chosen = np.ones(len(points), bool) if where is None else evaluate_function(where, points, "where")[:, 0] != 0
    if not chosen.any():
        raise ValueError("where is False on the whole boundary" if len(points) else "the domain has no boundary")
    return Boundary(points[chosen], normals[chosen])


def as_conditions(given: Any, dimension: int, targets: int) -> tuple[Condition, ...]:
    conditions = tuple(given) if isinstance(given, Iterable) else () if given is None else (given,)
    for i, condition in enumerate(conditions):
        if not isinstance(condition, Condition):
            raise ValueError(f"conditions[{i}] must be a Condition, got {condition!r}")
        if condition.points.shape[1] != dimension:
            raise ValueError(
                f"conditions[{i}] has {condition.points.shape[1]} dimensions, but the problem has {dimension}"
            )
        if condition.values.shape[1] not in (1, targets):
            raise ValueError(
                f"conditions[{i}] has values for {condition.values.shape[1]} targets, but there are {targets}"
            )
    return conditions
