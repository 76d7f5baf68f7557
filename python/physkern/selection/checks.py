"""Checks on the rows themselves, for what their Fourier sums cannot show."""

from __future__ import annotations

import numpy as np
import scipy.spatial

from physkern.model.operators import IDENTITY
from physkern.selection.coordinates import PHYSICS
from physkern.selection.evidence import Point
from physkern.support.errors import ResolutionWarning, warn
from physkern.support.rows import Rows

_ROWS = 3000
_NOISE_SHARE = 0.1  # of the variance of y, under which the fit is good whatever is left
_CORRELATION = 0.5
_DISOBEDIENT = 0.15  # a residual relative to the terms of the equation
_CROWDED = 0.02  # of the width, that holds nine rows in ten


def check_neighbours(point: Point, sample: Rows) -> None:
    """What the fit takes for noise should differ between neighbouring rows."""
    sums, width = point.evidence.sums, point.evidence.basis.torus.width
    noisy = point.noise > _NOISE_SHARE * sums.variance + 2 * sums.noise_floor
    if not noisy.any() or len(rows := _distinct(sample)) < 2:
        return
    roots = 1 if rows.weights is None else np.sqrt(rows.weights, dtype=float)[:, None]
    residuals = (roots * (rows.values - point.field.at(rows, IDENTITY, anywhere=True)))[:, noisy]
    low, high = _bulk(rows)
    scaled = (rows.points - low) / np.where(high > low, high - low, width)
    nearest = scipy.spatial.KDTree(scaled).query(scaled, 2)[1][:, 1]
    least = max(_CORRELATION, 6 / np.sqrt(len(rows)))  # chance gives about 1.3 / √n
    if ((residuals * residuals[nearest]).sum(axis=0) > least * (residuals**2).sum(axis=0)).any():
        warn(
            "neighbouring rows share much of what the fit takes for noise, so the field has finer detail than the "
            f"automatic modes resolve, or the noise is correlated: {crowding(sample, width) or 'set modes'}",
            ResolutionWarning,
        )


def check_forecast(point: Point, sample: Rows) -> None:
    """An equation that holds at the rows should not be given up beyond them."""
    prior = point.evidence.prior
    if prior.operator is None or not point.evidence.coordinates.free[PHYSICS] or point.disobedience < _DISOBEDIENT:
        return
    points = _distinct(sample).points
    points, domain = points[prior.domain.contains(points)], prior.domain.scatter(2000)
    if not len(points):
        return
    beyond = domain[((domain < points.min(axis=0)) | (domain > points.max(axis=0))).any(axis=1)]
    far = point.disobedience_at(beyond) if len(beyond) > len(domain) / 5 else 0
    if far > _DISOBEDIENT and point.disobedience_at(points) < min(_DISOBEDIENT, far / 5):
        warn(
            f"the fit obeys the equation at the rows, but beyond them its residual is {far:.0%} of its terms, so do "
            "not trust a forecast. The solution may grow too much there, or need more modes: shorten the domain, or "
            "set modes",
            ResolutionWarning,
        )


def crowding(sample: Rows, width: np.ndarray) -> str | None:
    """Advice, if most rows lie in a sliver of the domain."""
    if not len(rows := _distinct(sample)):
        return None
    low, high = _bulk(rows)
    shares = np.where(high > low, (high - low) / width, 1)
    if shares[axis := int(shares.argmin())] > _CROWDED:
        return None
    return (
        f"on axis {axis}, nine rows in ten lie in [{low[axis]:.10g}, {high[axis]:.10g}], which is {shares[axis]:.1e} "
        "of the domain; drop any stray rows, or fit a smaller domain"
    )


def _distinct(sample: Rows) -> Rows:
    """A few rows that count, each at a point of its own."""
    rows = sample.sample(_ROWS)
    counted = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    return rows.take(counted[np.unique(rows.points[counted], axis=0, return_index=True)[1]])


def _bulk(rows: Rows) -> np.ndarray:
    return np.quantile(rows.points, [0.05, 0.95], axis=0)
