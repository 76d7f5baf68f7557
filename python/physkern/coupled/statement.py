"""What a user stated, as relations between fields that should each be zero."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from physkern.model.atoms import THE_FIELD, Delta, Jet, Variable, axis_numbers
from physkern.model.axes import Axes
from physkern.model.conditions import Condition, as_conditions
from physkern.model.domains import Box, Domain
from physkern.model.domains.region import part_of
from physkern.model.expressions import Composition, Expression, as_expression, as_factor, on_the_only_field
from physkern.model.operators import Bounds, Operator, coefficient
from physkern.spaces.singular import FundamentalSolution
from physkern.spaces.torus import Torus
from physkern.spaces.warps import NO_WARP, Warp
from physkern.support.arguments import is_auto
from physkern.support.rows import Rows

_EXACT = 1e10  # the weight of a relation between numbers of unit size that must hold


class Relation(NamedTuple):
    """An expression that should equal the values of some rows; or with no rows, zero all over the domain."""

    name: str
    expression: Expression
    rows: Rows | None = None
    weight: float | None = None  # if the user gave one
    solved_sources: tuple[int, ...] = ()  # whose singular fields obey it exactly, and are left out of it

    def within(self, box: Box) -> Relation:
        return self._replace(rows=rows_of(self).take(rows_of(self).within(box.lower, box.upper)))


def rows_of(relation: Relation) -> Rows:
    assert relation.rows is not None
    return relation.rows


class PointSource(NamedTuple):
    """One whose field is known in closed form. Its strength is an unknown, which a relation ties to the stated rate."""

    variable: Variable
    delta: Delta
    axes: list[int]
    constants: Mapping[tuple[int, ...], Expression]  # of the operator, by the orders of its derivatives
    strength: Bounds
    rate: Expression

    def field(self, torus: Torus, unknowns: Mapping[str, float]) -> tuple[FundamentalSolution, float] | None:
        """With its coefficient. None unless the operator is elliptic, and of second order, across the source."""
        table = np.zeros((torus.dimension + 3, torus.dimension))
        for orders, constant in self.constants.items():
            along = np.repeat(np.arange(len(orders)), orders).astype(int).tolist()
            value = constant.number(unknowns)
            if not set(along) <= set(self.axes):
                continue
            if len(along) > 2:
                return None
            if len(along) == 2:
                table[along[0], along[1]] -= value / 2
                table[along[1], along[0]] -= value / 2
            else:
                table[(-3, along[0]) if along else -1] = value
        sign = float(np.sign(table.diagonal().sum()))
        table *= sign
        table[-2, self.axes] = place_of(self.delta, unknowns)
        if not (np.linalg.eigvalsh(table[np.ix_(self.axes, self.axes)]) > 0).all():
            return None
        return FundamentalSolution(torus, table), sign * unknowns[self.strength.name]


def place_of(delta: Delta, unknowns: Mapping[str, float]) -> list[float]:
    return [unknowns[at.name] if isinstance(at, Bounds) else at for at in delta.place]


def range_of(rate: Expression) -> tuple[float, float]:
    """Over the corners of its unknowns' ranges, and their middle."""
    names = [unknown.name for unknown in rate.unknowns]
    corners = itertools.product(*((unknown.low, unknown.high) for unknown in rate.unknowns))
    values = np.array(
        [rate.number(middles(rate.unknowns)), *(rate.number(dict(zip(names, own, strict=True))) for own in corners)]
    )
    return float(values[np.isfinite(values)].min()), float(values[np.isfinite(values)].max())


def middles(unknowns: Sequence[Bounds]) -> dict[str, float]:
    return {name: float(np.sqrt(low * high)) if low > 0 else (low + high) / 2 for name, low, high in unknowns}


@dataclass(frozen=True)
class System:
    domain: Domain
    axes: Axes
    variables: tuple[Variable, ...]
    stated: tuple[Expression, ...]  # the user's equations, with which the beliefs begin
    beliefs: tuple[Relation, ...]
    observed: tuple[Expression, ...]
    unknowns: tuple[Bounds, ...]  # the user's
    sources: tuple[PointSource, ...] = ()
    warp: Warp = NO_WARP  # of the coordinates in which the fields are waves

    @classmethod
    def checked(
        cls, operator: Any, source: Any, conditions: Any, observed: Sequence[Any], domain: Domain, axes: Axes
    ) -> System:
        equations = equations_of(operator, source)
        stated = as_conditions(conditions, domain.dimension, 1)
        stated = tuple(each.in_order_of(axes, f"conditions[{index}]") for index, each in enumerate(stated))
        everything = [*equations, *(as_expression(each.operator) for each in stated)]
        everything += [as_expression(each, "observed") for each in observed]
        named = dict.fromkeys(own for each in everything for own in each.variables if own != THE_FIELD)
        if any(own.definition is None and own.axes is None for own in named):
            everything = [on_the_only_field(each, list(named)) for each in everything]
        variables = _variables(everything)
        fluxes = [Expression.of_atom(Jet(own)) - own.definition for own in variables if own.definition is not None]
        for each in (*everything, *fluxes):
            axes.check(each, domain.dimension, "an expression")
        unknowns = tuple(sorted({unknown for each in (*everything, *fluxes) for unknown in each.unknowns}))
        if len({unknown.name for unknown in unknowns}) < len(unknowns):
            raise ValueError(f"two unknowns share a name but not their range: {unknowns}")

        equations, on_points = everything[: len(equations)], everything[len(equations) :]
        beliefs = [Relation(f"equation {index}", each) for index, each in enumerate([*equations, *fluxes])]
        beliefs += map(_of_condition, range(len(stated)), stated, on_points, strict=False)
        for relation in beliefs:
            if not relation.expression.jets:
                raise ValueError(f"{relation.name} has no field in it")
            if relation.rows is not None:
                Torus.around(domain).check(relation.rows)
        beliefs = [relation for relation in beliefs if relation.weight != 0]
        system = cls(
            domain, axes, variables, tuple(equations), tuple(beliefs), tuple(on_points[len(stated) :]), unknowns
        )
        for variable in variables:
            system.depends(variable)
        return system._with_singular_fields()

    @property
    def torus(self) -> Torus:
        return Torus.around(self.domain)

    @property
    def equations(self) -> list[Relation]:
        return [relation for relation in self.beliefs if relation.rows is None]

    @property
    def numbers(self) -> tuple[Bounds, ...]:
        """The unknowns, and the strengths of the sources."""
        return (*self.unknowns, *(source.strength for source in self.sources))

    def depends(self, variable: Variable) -> np.ndarray:
        """A mask of the axes on which a field depends."""
        everywhere = np.arange(self.domain.dimension)
        return np.isin(everywhere, everywhere if variable.axes is None else self.numbered(variable.axes, variable.name))

    def within(self, box: Box) -> System:
        """With the conditions' points that lie there."""
        beliefs = (each if each.rows is None else each.within(box) for each in self.beliefs)
        kept = tuple(each for each in beliefs if each.rows is None or len(each.rows))
        return replace(self, domain=part_of(self.domain, box), beliefs=kept)

    @property
    def gauged_axes(self) -> np.ndarray:
        """A mask of the axes along which a field appears only through its derivatives, and so has a free constant."""
        expressions = [*self.observed, *(each.expression for each in self.equations)]
        jets = [jet for expression in expressions for jet in expression.jets.values()]
        plain = {jet.variable for jet in jets if not jet.orders}
        gauged = [jet.orders for jet in jets if jet.variable not in plain]
        return np.reshape(gauged, (-1, self.domain.dimension)).sum(axis=0) > 0

    def numbered(self, axes: tuple[int | str, ...], label: str) -> list[int]:
        return axis_numbers(axes, self.domain.dimension, self.axes.names, label)

    def _with_singular_fields(self) -> System:
        """No basis can follow a field to its source. So where that part is known, it takes the source's place."""
        sources: list[PointSource] = []
        beliefs, ties = [], []
        for relation in self.beliefs:
            for symbol, delta in relation.expression.deltas.items():
                if source := self._point_source(relation, symbol, delta, len(sources)):
                    smooth = relation.expression.like(relation.expression.formula.subs(symbol, 0))
                    relation = relation._replace(
                        expression=smooth, solved_sources=(*relation.solved_sources, len(sources))
                    )
                    ties.append(self._tie(source, len(sources)))
                    sources.append(source)
            beliefs.append(relation)
        return replace(self, beliefs=(*beliefs, *ties), sources=tuple(sources))

    def _tie(self, source: PointSource, number: int) -> Relation:
        """A stated rate is a belief, which the rows may turn down. An unknown one is the strength itself."""
        anywhere = Rows(list(self.domain.center[:, None]), [np.zeros(1)])
        weight = _EXACT / source.strength.high**2 if source.rate.unknowns else None
        return Relation(f"source {number}", Expression.of_atom(source.strength) - source.rate, anywhere, weight)

    def _point_source(self, relation: Relation, symbol: Any, delta: Delta, number: int) -> PointSource | None:
        axes, rate = self.numbered(delta.axes, "a point source"), -relation.expression.along(symbol)
        if relation.rows is not None or rate.deltas:
            raise ValueError("a point source belongs in an equation, as a term of its own")
        place = np.array(place_of(delta, middles(self.unknowns)))
        if not ((self.domain.lower[axes] <= place) & (place <= self.domain.upper[axes])).all():
            raise ValueError(f"the point source at {place.tolist()} lies outside the domain")
        slopes = [slope for slope in relation.expression.slopes if max(map(sum, slope.constants)) >= 2]
        if len(slopes) != 1 or rate.jets or rate.has_functions or self.domain.periodic[axes].any() or self.axes.kinds:
            return None
        own = [slope for slope in relation.expression.slopes if slope.variable == slopes[0].variable]
        if len(own) > 1 or own[0].varying.atoms or own[0].variable.axes is not None:
            return None
        most = 3 * max(map(abs, range_of(rate))) or 1.0
        source = PointSource(
            own[0].variable, delta, axes, own[0].constants, Bounds(f"strength {number} ", -most, most), rate
        )
        at_middles = middles([*self.unknowns, source.strength])
        return source if source.field(Torus.around(self.domain), at_middles) else None


def equations_of(operator: Any, source: Any) -> list[Expression]:
    """Each should be zero."""
    given = [] if operator is None else list(operator) if isinstance(operator, list | tuple) else [operator]
    equations = [as_expression(each) for each in given]
    if source is None:
        return equations
    if len(equations) != 1:
        raise ValueError("source goes with a single equation; write each source into its own equation")
    if not (callable(source) or isinstance(source, Expression | numbers.Real)):
        raise ValueError(f"source must be a number, a function of points or an expression, got {source!r}")
    is_function = callable(source) and not isinstance(source, Operator)
    return [equations[0] - as_factor(coefficient(source) if is_function else source)]


def _variables(expressions: Sequence[Expression]) -> tuple[Variable, ...]:
    found = dict.fromkeys(variable for expression in expressions for variable in expression.variables)
    names = [variable.name for variable in found if variable.definition is None]
    if len(set(names)) < len(names):
        raise ValueError(f"two fields share a name but not their axes: {sorted(names)}")
    return tuple(sorted(found, key=lambda own: (own.definition is not None, own.axes is not None, own.rank, own.name)))


def _of_condition(index: int, condition: Condition, expression: Expression) -> Relation:
    rows = replace(condition.rows, y=[condition.values[:, 0]])
    return Relation(
        f"condition {index}", expression, rows, None if is_auto(condition.weight) else float(condition.weight)
    )


class _Source(NamedTuple):
    """The part of an equation that has no field, as a function of points."""

    expression: Expression

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return -np.broadcast_to(self.expression.evaluate(self.expression.arguments(Rows.at(points), {})), len(points))


def as_linear(operator: Any, source: Any, conditions: Any, measured: Sequence[Any]) -> tuple[Any, Any] | None:
    """The operator and the source, if all that is stated is linear operators on one field, equal to known values."""
    stated = conditions if isinstance(conditions, list | tuple) else [conditions]
    others = [getattr(condition, "operator", None) for condition in stated] + list(measured)
    formulas = [each for each in others if isinstance(each, Expression | Composition)]
    is_formula = isinstance(operator, Expression | Composition | list | tuple) or isinstance(
        source, Expression | Operator
    )
    if not is_formula and not formulas:
        return operator, source
    # A function stays as it is where it can, since it may have a column for each of several targets.
    is_apart = not isinstance(source, Expression | Operator)
    equations = equations_of(operator, None if is_apart else source)
    expressions = [*equations, *map(as_expression, formulas)]
    if len({own for each in expressions for own in each.variables} - {THE_FIELD}) > 1 or len(equations) > 1:
        return None
    if any(as_expression(each).as_operator() is None for each in formulas):
        return None
    if not equations:
        return None, source
    if not equations[0].is_linear:
        return None
    if is_apart and (linear := equations[0].as_operator()) is not None:
        return linear, source
    (equation,) = equations_of(operator, source)
    rest = equation.without_fields
    if rest.unknowns or rest.deltas or (linear := (equation - rest).as_operator()) is None:
        return None
    return linear, _Source(rest) if rest.atoms else -rest.number({})
