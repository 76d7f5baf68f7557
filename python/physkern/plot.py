"""Pictures, with Matplotlib (the extra `physkern[plot]`). Each function takes an Axes, or makes one, and returns it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from physkern import theory
from physkern.data.cluster import as_row_set
from physkern.kernels import ClosedFormKernel, PhysicsInformedKernel, Spectrum, effective_dimension_path
from physkern.model.domains import Box, Domain
from physkern.model.operators import Operator
from physkern.regressor import PhysicsInformedRegressor
from physkern.results.field import Field
from physkern.support.arguments import integer
from physkern.support.rows import Rows
from physkern.support.tables import columns_of, evaluate_function
from physkern.support.times import as_times, check_kinds

_MOST_MARKERS = 3000
_SLICE_DEPTH = 0.03  # of the width: readings this near a slice are drawn on it


class _Slice:
    """A line or a plane of points through a domain."""

    def __init__(self, field: Field, domain: Domain | None, at: Mapping[int | str, Any] | None) -> None:
        torus = field.basis.torus
        self.names = list(field.names or (f"x{axis}" for axis in range(field.dimension)))
        self.domain = domain or Box(torus.lower, torus.upper)
        self._axes = field.axes
        self._kinds = field.axes.kinds or ("",) * field.dimension
        self.fixed: dict[int, float] = {}
        for axis, value in (at or {}).items():
            if axis not in (*self.names, *range(field.dimension)):
                raise ValueError(f"at has the axis {axis!r}, but the axes are {self.names}")
            index, table = self.names.index(axis) if isinstance(axis, str) else axis, columns_of([value], "at", True)
            check_kinds(table.kinds, self._kinds[index : index + 1], "at")
            self.fixed[index] = float(table.columns[0][0])
        self.shown = [axis for axis in range(field.dimension) if axis not in self.fixed]
        while len(self.shown) > 2:
            axis = self.shown.pop(0)
            self.fixed[axis] = float(torus.center[axis])
        if not self.shown:
            raise ValueError("at must leave one or two axes free")
        # Eight points to the shortest wave, so that it does not beat against them.
        fewest, most = (600, 50_000) if len(self.shown) == 1 else (250, 700)
        counts = np.clip(8 * field.space.turns, fewest, most).astype(int)
        lines = [np.linspace(torus.lower[j], torus.upper[j], counts[j]) for j in self.shown]
        self.axes = list(map(self._as_drawn, lines, self.shown))
        self._targets = math.prod(field.shape)
        along = dict(zip(self.shown, np.meshgrid(*lines), strict=True)) | self.fixed
        self._points = np.stack(np.broadcast_arrays(*(along[j] for j in range(field.dimension))), axis=-1)

    def _as_drawn(self, coordinates: np.ndarray, axis: int) -> np.ndarray:
        """Dates as dates, and durations in the operator's unit."""
        if self._kinds[axis] == "duration":
            return coordinates / (self._axes.time_unit or 1.0)
        return as_times(coordinates, self._kinds[axis])

    def values(self, function: Callable[[Rows], np.ndarray], target: int) -> np.ndarray:
        """NaN outside the domain."""
        if integer(target, "target", 0) >= self._targets:
            raise ValueError(f"target is {target}, but they count from 0 and the fit has {self._targets}")
        points = self._points.reshape(-1, self._points.shape[-1])
        inside, out = self.domain.contains(points), np.full(len(points), np.nan)
        if not inside.any():
            raise ValueError("the slice misses the domain; choose another with at=")
        out[inside] = function(Rows(list(points[inside].T), [], kinds=self._axes.kinds)).reshape(inside.sum(), -1)[
            :, target
        ]
        return out.reshape(self._points.shape[:-1])

    def readings(self, X: Any, y: Any, target: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The coordinates along the axes shown, and the values, of those near the slice."""
        rows = as_row_set(self._axes.bound(X), y, None, len(self.names) == 1, times=True).gather()
        rows = self._axes.checked(rows).sample(_MOST_MARKERS * 16 ** len(self.fixed))
        points, near = rows.points, np.ones(len(rows), bool)
        for axis, value in self.fixed.items():
            near &= abs(points[:, axis] - value) <= _SLICE_DEPTH * self.domain.width[axis]
        return [self._as_drawn(points[near, axis], axis) for axis in self.shown], rows.values[near, target]

    def _place(self, axis: int) -> str:
        """With enough digits to place a slice within a thousandth of the width."""
        value = self._as_drawn(np.array(self.fixed[axis]), axis)
        if value.dtype.kind == "M":
            return str(np.datetime_as_string(value, "auto"))
        return f"{value:.{4 + int(np.log10(max(1, abs(self.fixed[axis]) / self.domain.width[axis])))}g}"

    def draw(self, ax: Axes, values: np.ndarray, label: str, **colours: Any) -> Any:
        """Names are the user's text, so a dollar sign in one starts no formula."""
        ax.set_xlabel(self.names[self.shown[0]], parse_math=False)
        if self.fixed:
            ax.set_title(", ".join(f"{self.names[j]} = {self._place(j)}" for j in self.fixed), parse_math=False)
        if len(self.shown) == 1:
            ax.set_ylabel(label, parse_math=False)
            return ax.plot(self.axes[0], values)[0]
        ax.set_ylabel(self.names[self.shown[1]], parse_math=False)
        mesh = ax.pcolormesh(*self.axes, values, rasterized=True, **colours)
        ax.figure.colorbar(mesh, ax=ax).set_label(label, parse_math=False)
        return mesh


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _require(value: object, name: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        raise ValueError(f"{name} must be a {' or a '.join(k.__name__ for k in kinds)}, got a {type(value).__name__}")


def field(
    fit: PhysicsInformedRegressor | Field,
    X: Any = None,
    y: Any = None,
    *,
    operator: Operator | None = None,
    domain: Domain | None = None,
    at: Mapping[int | str, Any] | None = None,
    target: int = 0,
    label: str = "field",
    ax: Axes | None = None,
) -> Axes:
    """A fitted model or a `Field` on its domain, with the readings X and y if they are given.

    A curve has a band of two standard deviations; for a map, see `uncertainty`. `at` fixes axes, by name or number, to
    take a slice, and by default the leading ones are fixed at their middle. A bare `Field` knows only its bounding
    box, so give its `domain`.
    """
    _require(fit, "fit", PhysicsInformedRegressor, Field)
    if (X is None) != (y is None):
        raise ValueError("readings need both X and y")
    if X is not None and operator is not None:
        raise ValueError("readings are of the field itself, and cannot be drawn with operator=")
    model = None if isinstance(fit, Field) else fit
    function = fit if isinstance(fit, Field) else fit.field_
    cut = _Slice(function, domain or (model.domain_ if model else None), at)
    values, ax = cut.values(lambda points: function(points, operator), target), _axes(ax)
    drawn = cut.draw(ax, values, label)
    if len(cut.shown) == 1 and model:
        std = cut.values(lambda points: model.predict(points, True, operator)[1], target)
        ax.fill_between(
            cut.axes[0], values - 2 * std, values + 2 * std, color=drawn.get_color(), alpha=0.25, linewidth=0
        )
    if X is not None:
        points, readings = cut.readings(X, y, target)
        size = float(np.clip(4000 / max(len(readings), 1), 3, 25))
        if len(cut.shown) == 1:
            ax.scatter(points[0], readings, s=size, color="0.35", linewidths=0, zorder=0.5)
        else:
            ax.scatter(points[0], points[1], c=readings, s=size, norm=drawn.norm, edgecolors="k", linewidths=size / 50)
    return ax


def uncertainty(
    model: PhysicsInformedRegressor,
    *,
    operator: Operator | None = None,
    at: Mapping[int | str, Any] | None = None,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The posterior standard deviation of the field, or of an operator applied to it."""
    _require(model, "model", PhysicsInformedRegressor)
    cut = _Slice(model.field_, model.domain_, at)
    std, ax = cut.values(lambda points: model.predict(points, True, operator)[1], target), _axes(ax)
    cut.draw(ax, std, "standard deviation", cmap="magma", norm=Normalize(0))
    return ax


def residual(
    model: PhysicsInformedRegressor,
    *,
    at: Mapping[int | str, Any] | None = None,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """D f − g: where the data overrule the physics."""
    _require(model, "model", PhysicsInformedRegressor)
    if model.operator_ is None:
        raise ValueError("the model has no operator, and so no residual")

    def misfit(rows: Rows) -> np.ndarray:
        values = model.field_(rows, model.operator_).reshape(len(rows), -1)
        return values - evaluate_function(model.source or 0.0, rows.points, "source", values.shape[1])

    cut = _Slice(model.field_, model.domain_, at)
    values, ax = cut.values(misfit, target), _axes(ax)
    cut.draw(ax, values, "PDE residual", cmap="RdBu_r", norm=CenteredNorm())
    return ax


def spectrum(found: Spectrum, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Eigenvalues against their rank, counted from 1."""
    _require(found, "found", Spectrum)
    ax = _axes(ax)
    ax.loglog(np.arange(1, len(found.values) + 1), found.values, ".", label=label)
    return _finished(ax, "rank", "eigenvalue", label)


def effective_dimension(
    kernel: PhysicsInformedKernel | ClosedFormKernel,
    n: Any,
    schedule: Callable[[Any], theory.Weights] = theory.speedup_weights,
    *,
    measure: Any = "uniform",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """N against the number of rows, with the kernel's weights replaced by `schedule(n)`."""
    dimensions, ax = effective_dimension_path(kernel, *schedule(n), measure), _axes(ax)
    ax.loglog(n, dimensions, "o-", markersize=3, label=label)
    return _finished(ax, "rows", "effective dimension", label)


def _finished(ax: Axes, xlabel: str, ylabel: str, label: str | None) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]  # the labelled ones
    for text in ax.legend(lines, [str(line.get_label()) for line in lines]).get_texts() if label else ():
        text.set_parse_math(False)
    return ax
