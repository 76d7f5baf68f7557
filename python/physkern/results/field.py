"""A fitted function as a value."""

from __future__ import annotations

import functools
import math
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from physkern.model.axes import Axes
from physkern.model.operators import Operator, Piece, multipliers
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

if TYPE_CHECKING:
    import xarray

# The polynomials that stand in for the series on large inputs are within this share of Σ |coefficient|.
_TOLERANCE = 1e-11


class Field:
    """A fitted function, or several that share a basis. Call it on points: `field(X, operator=None)`.

    `coefficients` has a row per basis function, and a column per function if there are several.
    """

    def __init__(self, space: Space | Basis, coefficients: np.ndarray, axes: Axes | None = None) -> None:
        self.space = space if isinstance(space, Space) else Space(space)
        self.basis = self.space.basis
        self.axes = axes or Axes()
        self.names = self.axes.names
        self.coefficients = np.asarray(coefficients, dtype=float).view()
        self.coefficients.flags.writeable = False

    @property
    def dimension(self) -> int:
        return self.basis.torus.dimension

    def __repr__(self) -> str:
        spans = " × ".join(
            f"[{a:g}, {b:g}]" for a, b in zip(self.basis.torus.lower, self.basis.torus.upper, strict=True)
        )
        return f"<Field on {spans}, {self.space.size} basis functions>"

    def __call__(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        """The field, or an operator applied to it, at the rows of X.

        Points up to a quarter of the width outside the domain's bounding box get the smooth continuation, with a
        warning past a tenth. Further out is a `ValueError`. A default fit with no equation takes any point, and far
        from its rows gives their mean.
        """
        return self.at(self.axes.points(X, self.dimension), self.check_axes(X, operator))

    def on_torus(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        """The field at any points. Outside the domain it is an extension, and no prediction."""
        return self.at(self.axes.points(X, self.dimension), self.check_axes(X, operator), anywhere=True)

    def grid(self, *axes: Any, operator: Operator | None = None) -> np.ndarray:
        """The values on a grid, given the coordinates along each axis, or how many to spread over the bounding box."""
        return self._on_grid(self._coordinates(axes), self.check_axes(None, operator))

    def _on_grid(self, coordinates: list[np.ndarray], applied: Operator) -> np.ndarray:
        shape, pieces = (*map(len, coordinates), *self.coefficients.shape[1:]), applied.pieces()
        require_memory(math.prod(shape), f"a grid of shape {shape}", "take fewer points")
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

    def to_xarray(self, *axes: Any, operator: Operator | None = None) -> xarray.DataArray:
        """`grid` as a labelled array, with the names of the operator's axes or of the data's columns."""
        import xarray

        names, coordinates = self.names or [f"x{axis}" for axis in range(self.dimension)], self._coordinates(axes)
        extra = [f"function{i or ''}" for i in range(self.coefficients.ndim - 1)]
        values = self._on_grid(coordinates, self.check_axes(None, operator))
        labels = map(as_times, coordinates, self.axes.kinds or [""] * self.dimension)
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
        facts = {name: getattr(self, name) for name in storage.FACTS if hasattr(self, name)}
        storage.write(path, storage.Contents(self.space, self.coefficients, self.axes, facts))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Field:
        """Read what `save` wrote. Nothing in the file is executed."""
        space, coefficients, axes, facts = storage.read(path)
        field = (Solution if facts else Field)(space, coefficients, axes)
        field.__dict__.update(facts)
        return field

    def check_axes(self, X: Any, operator: Operator | None) -> Operator:
        """The operator to apply, once its axes and the columns of X are known to agree with ours."""
        applied = self.axes.operator(operator, self.dimension)
        applied.check_axes(self.dimension, column_names(self.axes.bound(X)))
        return applied

    def at(self, rows: Rows, operator: Operator, anywhere: bool = False, tolerance: float = _TOLERANCE) -> np.ndarray:
        if not len(rows):
            return np.empty((0, *self.coefficients.shape[1:]))
        pieces = operator.pieces()
        return self.combine(rows, pieces, multipliers(pieces, rows), anywhere, tolerance)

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
