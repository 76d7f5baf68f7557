"""Maps and curves of a fit."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from physkern.model.domains import Domain
from physkern.plot.slices import Slice, axes_or_new, name_of, require
from physkern.regressor import PhysicsInformedRegressor
from physkern.results.field import CoupledField, Field
from physkern.support.arguments import integer
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function


def field(
    fit: PhysicsInformedRegressor | Field,
    X: Any = None,
    y: Any = None,
    *,
    operator: Any = None,
    domain: Domain | None = None,
    at: Mapping[int | str, Any] | None = None,
    target: int = 0,
    label: str | None = None,
    contours: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """A fitted model or a `Field` on its domain: a curve with a band of two standard deviations, or a map.

    Parameters
    ----------
    fit : PhysicsInformedRegressor or Field
    X, y : tables or None
        Readings to draw on top.
    operator : Operator, Expression or None
        What to draw in the field's place.
    domain : Domain or None
        Outside which nothing is drawn; by default that of the fit.
    at : dict or None
        Axes to fix, by name or number, and their values. By default the leading ones are fixed at their middle.
    target : int
        Which column of y.
    label : str or None
        By default the name of y.
    contours : int
        About how many lines to draw on a map.
    ax : Axes or None
        Where to draw. It is returned.
    """
    require(fit, "fit", PhysicsInformedRegressor, Field)
    if (X is None) != (y is None):
        raise ValueError("readings need both X and y")
    if X is not None and operator is not None:
        raise ValueError("readings are of the field itself, and cannot be drawn with operator=")
    model = None if isinstance(fit, Field) else fit
    function = fit if isinstance(fit, Field) else fit.field_
    cut = Slice(function, domain or (model.domain_ if model else None), at)
    values, ax = cut.values(lambda points: function(points, operator), target), axes_or_new(ax)
    points, readings = ([], np.empty(0)) if X is None else cut.readings(X, y, target)
    # Colours take in the readings, but not the blunders among them.
    low, high = np.nanmin(values), np.nanmax(values)
    sound = readings[abs(readings - (low + high) / 2) <= 2 * (high - low)]
    norm = Normalize(sound.min(initial=low), sound.max(initial=high))
    drawn = cut.draw(ax, values, name_of(y, target, "field") if label is None else label, norm=norm)
    if contours and len(cut.shown) == 2:
        ax.clabel(ax.contour(*cut.axes, values, contours, colors="k", linewidths=0.5, linestyles="solid"), fontsize=7)
    if len(cut.shown) == 1 and model:
        std = cut.values(lambda points: model.predict(points, True, operator)[1], target)
        ax.fill_between(
            cut.axes[0], values - 2 * std, values + 2 * std, color=drawn.get_color(), alpha=0.25, linewidth=0
        )
    if X is not None:
        size = float(np.clip(4000 / max(len(readings), 1), 3, 25))
        if len(cut.shown) == 1:
            ax.scatter(points[0], readings, s=size, color="0.35", linewidths=0, zorder=0.5)
            if len(sound) < len(readings):
                ax.set_ylim(low - (high - low) / 4, high + (high - low) / 4)
        else:
            ax.scatter(points[0], points[1], c=readings, s=size, norm=drawn.norm, edgecolors="k", linewidths=size / 50)
    return ax


def arrows(
    fit: PhysicsInformedRegressor | Field,
    components: Sequence[Any] | None = None,
    *,
    at: Mapping[int | str, Any] | None = None,
    count: int = 20,
    color: Any = "k",
    ax: Axes | None = None,
) -> Axes:
    """A vector or a flux on a map.

    Parameters
    ----------
    fit : PhysicsInformedRegressor or Field
    components : list or None
        An operator or an expression for each axis shown, such as `[-dx, -dy]`. By default, the first two observed
        quantities.
    at, ax
        As for `field`.
    count : int
        Arrows along each axis.
    color : a Matplotlib colour
    """
    require(fit, "fit", PhysicsInformedRegressor, Field)
    function: Field = fit if isinstance(fit, Field) else fit.field_
    cut = Slice(function, None, at, integer(count, "count", 2))
    if len(cut.shown) != 2 or (components is not None and len(components) != 2):
        raise ValueError("arrows need a slice with two axes, and a component for each")
    if components is None:
        parts = [cut.values(function, target) for target in range(2)]
    else:
        parts = [cut.values(functools.partial(function, operator=each), 0) for each in components]
    ax = axes_or_new(ax)
    ax.quiver(*cut.axes, *parts, color=color, angles="xy", pivot="middle")
    if cut.is_map:
        ax.set_aspect("equal")
    return ax


def uncertainty(
    model: PhysicsInformedRegressor,
    *,
    operator: Any = None,
    at: Mapping[int | str, Any] | None = None,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The posterior standard deviation of the field, or of an operator applied to it. See `field`."""
    require(model, "model", PhysicsInformedRegressor)
    cut = Slice(model.field_, model.domain_, at)
    std, ax = cut.values(lambda points: model.predict(points, True, operator)[1], target), axes_or_new(ax)
    cut.draw(ax, std, "standard deviation", cmap="magma", norm=Normalize(0))
    return ax


def residual(
    model: PhysicsInformedRegressor,
    *,
    at: Mapping[int | str, Any] | None = None,
    target: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """D f − g: where the data overrule the physics. For a system, `target` picks the equation."""
    require(model, "model", PhysicsInformedRegressor)
    if model.operator_ is None:
        raise ValueError("the model has no operator, and so no residual")

    def misfit(rows: Rows) -> np.ndarray:
        values = model.field_(rows, model.operator_).reshape(len(rows), -1)
        if isinstance(model.field_, CoupledField):
            return values
        return values - evaluate_function(model._fit.request.problem.source, rows.points, "source", values.shape[1])

    cut = Slice(model.field_, model.domain_, at)
    values, ax = cut.values(misfit, target), axes_or_new(ax)
    cut.draw(ax, values, "PDE residual", cmap="RdBu_r", norm=CenteredNorm())
    return ax
