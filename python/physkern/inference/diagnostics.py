"""Warnings about a finished search. They only read: nothing here changes a fit."""

from __future__ import annotations

import numpy as np
import scipy.spatial

from physkern.data.screening import Gate
from physkern.inference.evidence import Point
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.objective import Candidate
from physkern.inference.parameters import unknown_parameter
from physkern.model.operators import IDENTITY
from physkern.support.errors import ConvergenceWarning, RangeWarning, ResolutionWarning, warn
from physkern.support.rows import Rows

_ROWS = 3000  # of the sample, that are compared with their neighbours
_NOISE_SHARE = 0.01  # of the variance of y, under which the fit is good whatever is left
_CORRELATION = 0.5
_CLEAR_EXCESS = 1.6  # times the threshold for outliers, which the normal law never reaches
_CROWDED = 0.02  # of the width, that holds nine rows in ten


def diagnose(best: Candidate, lost: Hypothesis | None) -> None:
    """`lost` is what the search would have tried next, if a budget had not ended it."""
    point = best.point
    if not best.converged:
        warn(
            "the search for settings stopped short of its tolerance, so the fit may not be the best", ConvergenceWarning
        )
    for unknown in point.model.problem.unknowns:
        parameter = unknown_parameter(unknown)
        if not parameter.low < point.values[parameter.name] < parameter.high:
            value = point.model.unknowns(point.values)[unknown.name]
            warn(f"the unknown {unknown.name!r} is at the end of its range, {value:g}; widen the range", RangeWarning)
    _check_detail(point, lost is not None)


def check_stream(sample: Rows, gate: Gate, count: int) -> None:
    """Outliers that a stream let through are in its sums for good. Its sample shows whether there are any."""
    if found := np.count_nonzero(abs(gate.excesses(sample)) > _CLEAR_EXCESS):
        warn(
            f"about {round(found * count / len(sample)):,} rows that look like outliers passed into the stream's sums "
            "before anything could show it, and cannot be taken out; pass larger chunks, or fit all the rows at once",
            ResolutionWarning,
        )


def _check_detail(point: Point, is_cut_short: bool) -> None:
    """What the fit takes for noise should differ between neighbouring rows. What they share is lost detail."""
    model, sample = point.model, point.model.task.source.sample
    is_noisy = (point.noise > _NOISE_SHARE * model.variance + 2 * model.noise_floor).any()
    if not (is_noisy or is_cut_short) or point.hypothesis.errors or not model.task.source.is_plain:
        return
    rows = None if sample is None else _distinct(sample)
    if rows is None or len(rows) < 2:
        share = 1.0 if is_cut_short else 0.0
    else:
        share = _shared_with_neighbours(point, rows)
        if share < max(0 if is_cut_short else _CORRELATION, 6 / np.sqrt(len(rows))):  # chance gives about 1.3 / √n
            share = 0.0
    if share:
        size = f"{np.sqrt(share * point.noise.max()):.2g}"
        advice = rows and _crowding(rows, model.basis.torus.width)
        warn(
            f"the field has detail of about {size}, in the units of y, that is finer than the automatic modes "
            f"{model.basis.extent} and is taken for noise; {advice or 'fit a smaller domain, or set modes'}",
            ResolutionWarning,
        )


def _shared_with_neighbours(point: Point, rows: Rows) -> float:
    residuals = np.sqrt(rows.all_weights)[:, None] * (rows.values - point.field.at(rows, IDENTITY, anywhere=True))
    low, high = _bulk(rows)
    scaled = (rows.points - low) / np.where(high > low, high - low, point.model.basis.torus.width)
    nearest = scipy.spatial.KDTree(scaled).query(scaled, 2)[1][:, 1]
    squares = (residuals**2).sum(axis=0) + np.finfo(float).tiny
    return float(((residuals * residuals[nearest]).sum(axis=0) / squares).max())


def _crowding(rows: Rows, width: np.ndarray) -> str | None:
    """Advice, if most rows lie in a sliver of the domain."""
    low, high = _bulk(rows)
    shares = np.where(high > low, (high - low) / width, 1)
    if shares[axis := int(shares.argmin())] > _CROWDED:
        return None
    return (
        f"on axis {axis}, nine rows in ten lie in [{low[axis]:.10g}, {high[axis]:.10g}], which is {shares[axis]:.1e} "
        "of the domain; drop any stray rows, or fit a smaller domain"
    )


def _distinct(sample: Rows) -> Rows:
    """A few rows, each at a point of its own."""
    rows = sample.sample(_ROWS)
    return rows.take(np.unique(rows.points, axis=0, return_index=True)[1])


def _bulk(rows: Rows) -> np.ndarray:
    return np.quantile(rows.points, [0.05, 0.95], axis=0)
