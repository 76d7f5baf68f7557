"""The residuals of a fit, laid out so that what it missed stands out."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import scipy.stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from physkern.assembly.sums import Sums
from physkern.data.cluster import as_row_set
from physkern.data.series import in_series
from physkern.data.stated import numbered_labels
from physkern.plot.slices import as_drawn, checked_target, name_of, plain_ticks, require
from physkern.regressor import PhysicsInformedRegressor
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

_MOST_ROWS = 200_000
_MOST_MARKERS = 4000
_MOST_SENSORS = 12
_BINS = 30
_SHOWN = 6.0  # noise levels, beyond which a residual is drawn at the edge


def check(model: PhysicsInformedRegressor, X: Any, y: Any, *, sensors: Any = None, target: int = 0) -> Figure:
    """The residuals along each axis, their spectrum, their trend for each sensor, and their distribution.

    A right fit leaves a level band, a flat spectrum, level sensors and a bell.

    Parameters
    ----------
    model : PhysicsInformedRegressor
    X, y : tables
        Those of the fit, in its order; for a stream, its chunks joined. The outliers are marked by their positions.
    sensors : vector or None
        A label per row. Without it, the layout of the rows suggests them.
    target : int
        Which column of y.
    """
    require(model, "model", PhysicsInformedRegressor)
    field = model.field_
    everything = as_row_set(field.axes.bound(X), y, None, field.dimension == 1, times=True).gather()
    rows = field.axes.checked(everything).sample(_MOST_ROWS).counted()
    target = checked_target(target, len(rows.y))
    rows = rows.take(np.flatnonzero(np.isfinite(rows.y[target])))
    residuals = rows.y[target] - model.predict(rows).reshape(len(rows), -1)[:, target]
    is_aside = np.isin(np.asarray(rows.numbers), model.outliers_) & (len(everything) >= model.n_samples_seen_)
    spread = max(float(np.ravel(model.noise_std_)[target]), float(np.median(abs(residuals)))) or 1.0
    names = field.names or [f"x{axis}" for axis in range(field.dimension)]

    figure, panels = plt.subplots(-(-(len(names) + 3) // 3), 3, squeeze=False, layout="constrained")
    figure.set_size_inches(13, 3.4 * len(panels))
    figure.suptitle(f"Residuals of {name_of(y, target, 'the readings')}; {is_aside.sum()} set aside", parse_math=False)
    spectrum, trends, histogram, *others = np.roll(panels.ravel(), -len(names))
    drawn = [as_drawn(field.axes, column.astype(float), axis) for axis, column in enumerate(rows.x)]
    for ax, name, coordinates in zip(panels.flat, names, drawn, strict=False):
        _along_an_axis(ax, coordinates, residuals, is_aside, spread)
        ax.set_xlabel(name, parse_math=False)
    for ax in others[: len(others) - len(names)]:
        ax.set_axis_off()

    kept, residuals = rows.take(np.flatnonzero(~is_aside)), residuals[~is_aside]
    longest = int(np.argmax([len(np.unique(column)) for column in kept.x]))
    _spectrum(spectrum, kept.x[longest] / field.axes.units(len(names))[longest], residuals)
    spectrum.set_xlabel(f"period along {names[longest]}", parse_math=False)
    labels, numbers = _sensors(kept, sensors, len(everything), names)
    _trends(trends, drawn[longest][~is_aside], residuals, labels, numbers)
    trends.set_xlabel(names[longest], parse_math=False)
    _histogram(histogram, residuals, float(np.ravel(model.noise_std_)[target]), spread)
    return figure


def _along_an_axis(
    ax: Axes, coordinates: np.ndarray, residuals: np.ndarray, is_aside: np.ndarray, spread: float
) -> None:
    shown = np.clip(residuals, -_SHOWN * spread, _SHOWN * spread)
    few = np.random.default_rng(0).permutation(np.flatnonzero(~is_aside))[:_MOST_MARKERS]
    ax.scatter(coordinates[few], shown[few], s=5, color="0.55", linewidths=0, rasterized=True)
    ax.scatter(coordinates[is_aside], shown[is_aside], marker="x", color="C3", s=20)
    ax.plot(*_running_mean(coordinates[~is_aside], residuals[~is_aside]), color="C0")
    ax.axhline(0, color="k", linewidth=0.5)
    ax.set_ylabel("residual")
    plain_ticks(ax.xaxis, coordinates)


def _running_mean(coordinates: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(coordinates, kind="stable")
    places, starts = np.unique(coordinates[order], return_index=True)
    bins = (
        np.split(order, starts[1:])
        if len(places) <= _BINS
        else np.array_split(order, min(_BINS, len(order) // _BINS + 1))
    )
    return coordinates[[own[len(own) // 2] for own in bins]], np.array([residuals[own].mean() for own in bins])


def _spectrum(ax: Axes, coordinates: np.ndarray, residuals: np.ndarray) -> None:
    """The amplitude of each period, beside the largest that chance would give."""
    ax.set(title="a peak above the line is a lost cycle", ylabel="amplitude", xscale="log")
    if (places := len(np.unique(coordinates))) < 4:
        return
    torus = Torus(np.array([coordinates.min()]), np.array([coordinates.max()]), np.array([False]))
    basis = Basis.box(torus, [places - 1])
    sums = Sums.of(Rows([coordinates], [residuals - residuals.mean()]), basis, 1e-6).about(np.zeros(1))
    ax.plot(
        torus.period / basis.frequencies[1:], 2 * abs(basis.pick(sums.of_values)[1:]) / len(residuals), linewidth=0.7
    )
    ax.axhline(2 * residuals.std() * np.sqrt(np.log(100 * places) / len(residuals)), color="C3", linestyle="--")


def _sensors(rows: Rows, given: Any, count: int, names: Any) -> tuple[list[str], np.ndarray]:
    """Their labels, and each row's number among them."""
    if given is not None:
        labels, numbers = numbered_labels(given, count, np.asarray(rows.numbers))
        return list(map(str, labels)), numbers
    order, series = in_series(rows)
    if series is None or series.times is None:
        return ["all rows"], np.zeros(len(rows), int)
    numbers = np.empty(len(rows), int)
    numbers[order] = series.sensors
    longest = int(np.argmax([len(np.unique(column)) for column in rows.x]))
    places = (zip(names, point, strict=True) for point in rows.take(order[series.starts]).points)
    return [", ".join(f"{n} = {x:.6g}" for j, (n, x) in enumerate(own) if j != longest) for own in places], numbers


def _trends(ax: Axes, coordinates: np.ndarray, residuals: np.ndarray, labels: list[str], numbers: np.ndarray) -> None:
    """Of the sensors that stray the furthest."""
    order = np.argsort(numbers, kind="stable")
    own_rows = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    trends = [_running_mean(coordinates[own], residuals[own]) for own in own_rows]
    worst = np.sort(np.argsort([-abs(means).max() for _, means in trends])[:_MOST_SENSORS])
    lines = [ax.plot(*trends[index], marker=".", markersize=3, linewidth=1)[0] for index in worst]
    for text in ax.legend(lines, [labels[index] for index in worst], fontsize=7, ncols=2).get_texts():
        text.set_parse_math(False)
    ax.axhline(0, color="k", linewidth=0.5)
    ax.set(title="a sensor that leaves zero drifts", ylabel="mean residual")
    plain_ticks(ax.xaxis, coordinates)


def _histogram(ax: Axes, residuals: np.ndarray, noise: float, spread: float) -> None:
    edges = np.linspace(-_SHOWN * spread, _SHOWN * spread, 4 * _BINS + 1)
    ax.hist(np.clip(residuals, edges[0], edges[-1]), edges[::3].tolist(), density=True, color="0.7")
    ax.plot(edges, scipy.stats.norm.pdf(edges, 0, noise or spread), color="C0")
    ax.set(title="beside the noise that the fit assumes", xlabel="residual", yticks=[])
