"""A fitted function as a value."""

import copy
import functools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
lazy import xarray

from physkern.model.atoms import Jet, Variable
from physkern.model.axes import Axes
from physkern.model.domains import Box, Domain
from physkern.model.expressions import Expression, as_expression, linear_form, on_the_only_field
from physkern.model.operators import Function, Monomial, Operator, Piece, multipliers
from physkern.results import storage
from physkern.spaces.basis import Basis
from physkern.spaces.grids import on_grid, separates_well
from physkern.spaces.space import Space
from physkern.spaces.windows import OpenSpace, WindowedSpace
from physkern.support.arguments import integer
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.tables import column_names, columns_of, frozen_vector
from physkern.support.times import as_times, check_kinds

# The polynomials that stand in for the series on large inputs are within this share of Σ |coefficient|.
_TOLERANCE = 1e-11

Applied = Operator | Expression | tuple[Expression, ...]


class Field:
    """A fitted function, or several that share a basis. Call it on points: `field(X, operator=None)`.

    `coefficients` has a row per basis function, and a column per function if there are several.

    You get one from a model's `field_`, from `solve` or from `Field.load`.

    Examples
    --------
    >>> line = pk.Box([0], [1])
    >>> field = pk.solve(pk.laplacian(1), line, [pk.Condition.dirichlet(line, 0)], source=-2)
    >>> field([0.5]).round(6), field([0.0], operator=pk.partials(1)[0]).round(6)
    (array([0.25]), array([1.]))
    """

    def __init__(self, space: Space | Basis, coefficients: np.ndarray, axes: Axes | None = None) -> None:
        self.space = space if isinstance(space, Space) else Space(space)
        self.basis = self.space.basis
        self.axes = axes or Axes()
        self.names = self.axes.names
        self.domain: Domain | None = None  # if it is known, and is not the whole bounding box
        self.unknowns: Mapping[str, float] = {}  # that an expression may use
        self.coefficients = np.asarray(coefficients, dtype=float).view()
        self.coefficients.flags.writeable = False

    @property
    def dimension(self) -> int:
        return self.basis.torus.dimension

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its value at one point."""
        return self.coefficients.shape[1:]

    def __repr__(self) -> str:
        spans = " × ".join(
            f"[{a:g}, {b:g}]" for a, b in zip(self.basis.torus.lower, self.basis.torus.upper, strict=True)
        )
        return f"<Field on {spans}, {self.space.size} basis functions>"

    def __call__(self, X: Any, operator: Any = None) -> np.ndarray:
        """The field, or an operator applied to it, at the rows of X.

        Points up to a quarter of the width outside the domain's bounding box get the smooth continuation, with a
        warning past a tenth. Further out is a `ValueError`. A default fit with no equation takes any point, and far
        from its rows gives their mean.
        """
        return self.at(self.axes.points(X, self.dimension), self.check_axes(X, operator))

    def on_torus(self, X: Any, operator: Any = None) -> np.ndarray:
        """The field at any points. Outside the domain it is an extension, and no prediction."""
        return self.at(self.axes.points(X, self.dimension), self.check_axes(X, operator), anywhere=True)

    def like(self, space: Space, coefficients: np.ndarray) -> Self:
        """Of the same kind, on the same axes."""
        field = copy.copy(self)
        Field.__init__(field, space, coefficients, self.axes)
        field.unknowns = self.unknowns
        return field

    def on(self, domain: Domain) -> Self:
        """The same field, whose grids leave out what is not in a domain."""
        field = copy.copy(self)
        field.domain = None if isinstance(domain, Box) else domain
        return field

    def grid(self, *axes: Any, operator: Any = None, mask: bool = True) -> np.ndarray:
        """The values on a grid, given the coordinates along each axis, or how many to spread over the bounding box.

        Points outside a shaped domain get NaN, unless `mask` is False.
        """
        return self._masked_grid(self._coordinates(axes), operator, mask)

    def _masked_grid(self, coordinates: list[np.ndarray], operator: Any, mask: bool) -> np.ndarray:
        values = self._on_grid(coordinates, self.check_axes(None, operator))
        if mask and self.domain is not None:
            values[~self.domain.contains(_mesh(coordinates)).reshape(values.shape[: self.dimension])] = np.nan
        return values

    def _on_grid(self, coordinates: list[np.ndarray], applied: Applied) -> np.ndarray:
        shape = (*map(len, coordinates), *self.shape_of(applied))
        require_memory(math.prod(shape), f"a grid of shape {shape}", "take fewer points")
        if not isinstance(applied, Operator):
            return self.at(_mesh(coordinates), applied, anywhere=True).reshape(shape)
        pieces = applied.pieces()
        basis, own = self.basis, self.coefficients.reshape(self.space.size, -1)
        is_uniform = not isinstance(self.space, WindowedSpace) and not (
            isinstance(self.space, OpenSpace) and self.space.is_beyond(_corners(coordinates))
        )
        if self.dimension == 1 or applied.has_functions or not separates_well(basis) or not is_uniform:
            return self.at(_mesh(coordinates), applied, anywhere=True).reshape(shape)
        values = on_grid(basis, basis.series(pieces, own[: basis.size]), coordinates).reshape(shape)
        for block, part in zip(self.space.blocks[1:], self.space.slices[1:], strict=True):
            values += block.values(_mesh(coordinates), pieces, own[part], True, _TOLERANCE).reshape(shape)
        return values

    def to_xarray(self, *axes: Any, operator: Any = None, mask: bool = True) -> xarray.DataArray:
        """`grid` as a labelled array, with the names of the operator's axes or of the data's columns."""
        names, coordinates = self.names or [f"x{axis}" for axis in range(self.dimension)], self._coordinates(axes)
        values = self._masked_grid(coordinates, operator, mask)
        extra = [f"function{i or ''}" for i in range(values.ndim - self.dimension)]
        labels = map(as_times, coordinates, self.axes.kinds or [""] * self.dimension, strict=True)
        return xarray.DataArray(values, dict(zip(names, labels, strict=True)), [*names, *extra])

    def _coordinates(self, axes: tuple[Any, ...]) -> list[np.ndarray]:
        torus = self.basis.torus
        if len(axes) != self.dimension:
            raise ValueError(
                f"a grid takes coordinates or a count for each of the {self.dimension} axes, got {len(axes)}"
            )
        coordinates = [
            self._axis(given, j) if np.ndim(given) else np.linspace(a, b, integer(given, f"the count on axis {j}"))
            for j, (given, a, b) in enumerate(zip(axes, torus.lower, torus.upper, strict=True))
        ]
        self.space.check(_corners(coordinates))
        return coordinates

    def _axis(self, given: Any, axis: int) -> np.ndarray:
        table = columns_of(given, f"axis {axis}", times=True)
        check_kinds(table.kinds, self.axes.kinds[axis : axis + 1], f"the grid's axis {axis}")
        return frozen_vector(table.columns[0] if len(table.shape) == 1 else given, f"axis {axis}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, which every later release can load. An existing file is replaced whole or not at all."""
        storage.write(path, self._contents())

    def _contents(self) -> storage.Contents:
        facts = {name: getattr(self, name) for name in storage.FACTS if hasattr(self, name)}
        return storage.Contents(self.space, self.coefficients, self.axes, facts, self.domain)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Field:
        """Read what `save` wrote. Nothing in the file is executed."""
        space, coefficients, axes, facts, domain, system = storage.read(path)
        if system is None:
            field = (Solution if facts else Field)(space, coefficients, axes)
        else:
            field = (CoupledSolution if facts else CoupledField)(space, coefficients, axes, *system)
        field.__dict__.update(facts, domain=domain)
        return field

    def check_axes(self, X: Any, operator: Any) -> Applied:
        """What to apply, once its axes and the columns of X are known to agree with ours."""
        applied = self._applied(operator)
        for each in applied if isinstance(applied, tuple) else [applied]:
            each.check_axes(self.dimension, column_names(self.axes.bound(X)))
        return applied

    def _applied(self, given: Any) -> Applied:
        if linear_form(given) is not None:
            return self.axes.operator(given, self.dimension)
        expression = as_expression(given)
        self.axes.check(expression, self.dimension, "operator")
        if len(expression.variables) > 1 or any(own.definition is not None for own in expression.variables):
            raise ValueError("operator has several fields or a derivative of a coefficient, but this is one field")
        return expression

    def shape_of(self, applied: Applied) -> tuple[int, ...]:
        return self.shape

    def tangent(self, applied: Applied) -> Applied:
        """What a small change of the field changes it by."""
        if not isinstance(applied, Expression):
            return applied
        if self.shape:
            raise ValueError("error bars of a nonlinear expression need a fit of one target")
        terms = []
        for symbol, jet in applied.jets.items():
            slope = Function(functools.partial(self._at_points, applied.along(symbol)))
            terms.append((Monomial(jet.orders, (), (slope,)), self.axes.derivative(jet.orders).polynomial[jet.orders]))
        return Operator(terms, self.dimension)

    def _at_points(self, expression: Expression, points: np.ndarray) -> np.ndarray:
        return self.at(Rows.at(points), expression, anywhere=True)

    def at(self, rows: Rows, operator: Applied, anywhere: bool = False, tolerance: float = _TOLERANCE) -> np.ndarray:
        if not len(rows):
            return np.empty((0, *self.shape_of(operator)))
        if isinstance(operator, Operator):
            pieces = operator.pieces()
            return self.combine(rows, pieces, multipliers(pieces, rows), anywhere, tolerance)
        if not anywhere:
            self.space.check(rows)
        if isinstance(operator, tuple):
            return np.stack([self.at(rows, each, True, tolerance) for each in operator], axis=-1)
        shape = (len(rows), *self.shape_of(operator))
        arguments = {atom: np.reshape(own, (-1, 1)) for atom, own in operator.arguments(rows, self.unknowns).items()}
        arguments |= {jet: self.jet(rows, jet, tolerance) for jet in operator.jets.values()}
        return (
            np.broadcast_to(operator.evaluate(arguments), (len(rows), math.prod(shape[1:])))
            .reshape(shape)
            .astype(float)
        )

    def jet(self, rows: Rows, jet: Jet, tolerance: float = _TOLERANCE) -> np.ndarray:
        """With a column per function."""
        own = self._coefficients_of(jet.variable).reshape(self.space.size, -1)
        return self.space.values(rows, [self.axes.derivative(jet.orders)], own, True, tolerance)

    def _coefficients_of(self, variable: Variable) -> np.ndarray:
        return self.coefficients

    def combine(
        self, rows: Rows, pieces: list[Piece], factors: list[Any], anywhere: bool, tolerance: float
    ) -> np.ndarray:
        """The values of an operator whose coefficient functions have been evaluated at the rows."""
        space, functions = self.space, self.coefficients[0].size
        # The values, with a copy for each coefficient function; and the series, in the core's boxes and in ours.
        needed = functions * (len(rows) * (2 * len(pieces) - 1) + 6 * len(pieces) * space.size)
        require_memory(needed, f"{functions:,} functions at {len(rows):,} rows", "take fewer rows at a time")
        values = space.values(rows, pieces, self.coefficients.reshape(space.size, -1), anywhere, tolerance)
        if any(piece.functions for piece in pieces):
            parts = np.split(values, len(pieces), axis=1)
            for factor, part in zip(factors, parts, strict=True):
                part *= factor
            values = functools.reduce(np.add, parts)
        return values.reshape(len(rows), *self.coefficients.shape[1:])

    def coefficients_in(self, larger: Basis) -> np.ndarray:
        """A column per function, in a basis that holds ours."""
        coefficients = np.zeros((larger.size, self.coefficients[0].size))
        coefficients[self.basis.positions_in(larger)] = self.coefficients.reshape(self.basis.size, -1)
        return coefficients


class CoupledField(Field):
    """Several fields that were found together. `operator=` takes any expression of them, or a list of expressions.

    With none it gives the observed quantities. The last axis of `coefficients` runs over `variables`.
    """

    def __init__(
        self,
        space: Space | Basis,
        coefficients: np.ndarray,
        axes: Axes,
        variables: Sequence[Variable],
        observed: Expression | tuple[Expression, ...],
        unknowns: Mapping[str, float],
    ) -> None:
        super().__init__(space, coefficients, axes)
        self.variables = tuple(variables)
        self.observed = observed
        self.unknowns = unknowns

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shape_of(self.observed)

    def shape_of(self, applied: Applied) -> tuple[int, ...]:
        return (*self.coefficients.shape[1:-1], *([len(applied)] if isinstance(applied, tuple) else []))

    def tangent(self, applied: Applied) -> Applied:
        return applied

    def _applied(self, given: Any) -> Applied:
        if given is None:
            return self.observed
        if isinstance(given, list | tuple) and given:
            return tuple(self._expression(each) for each in given)
        return self._expression(given)

    def _expression(self, given: Any) -> Expression:
        expression = on_the_only_field(as_expression(given), self.variables)
        self.axes.check(expression, self.dimension, "operator")
        for variable in expression.variables:
            if variable not in self.variables:
                raise ValueError(f"operator has the field {variable.name}, which is not among those that were found")
        # A flux is smooth where its definition has a jump, so it is the better estimate of that.
        for flux in (variable for variable in self.variables if variable.definition is not None):
            ratio = expression / flux.definition
            if not (ratio := ratio.like(ratio.formula.cancel())).atoms:
                return ratio * Expression.of_atom(Jet(flux))
        return expression

    def _coefficients_of(self, variable: Variable) -> np.ndarray:
        return self.coefficients[..., self.variables.index(variable)]

    def _contents(self) -> storage.Contents:
        return super()._contents()._replace(system=(self.variables, self.observed, dict(self.unknowns)))


def _corners(coordinates: list[np.ndarray]) -> Rows:
    return Rows([np.array([x.min(), x.max()]) for x in coordinates], [], name="the grid's two corners")


def _mesh(coordinates: list[np.ndarray]) -> Rows:
    return Rows([part.ravel() for part in np.meshgrid(*coordinates, indexing="ij")], [])


class Solution(Field):
    """A `Field` that solves a forward problem.

    `residual` is the misfit of the equation and the conditions, balanced and relative to the field, on many more
    points than were used to solve. `error_estimate` is that times how much the problem amplifies a misfit: an estimate
    of the relative error in the domain, which is commonly 10 to 100 times too high.
    """

    residual: float
    error_estimate: float


class CoupledSolution(CoupledField, Solution):
    """Of a system, or of a nonlinear equation. With no operator it gives each field in turn."""
