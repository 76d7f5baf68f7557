"""Whether a basis resolves a fit, and if not, where it falls short. A basis is an ellipsoid with semi-axes `reach`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from physkern.data.sums import Sums
from physkern.selection.evidence import Point
from physkern.selection.sources import Survey

SHELL = 0.78  # an axis is judged by what is lost if it shrinks to this share
_MOST_SENSORS = 100


class Losses(NamedTuple):
    """For each axis, what dropping its outermost frequencies would cost."""

    evidence: np.ndarray  # in −2 log evidence
    share: np.ndarray  # of the posterior variance on the domain: moved in the mean, or lost from the error bars
    moved: np.ndarray  # in the mean, relative to the field


def shell_losses(point: Point, reach: np.ndarray) -> Losses:
    basis, losses = point.evidence.basis, []
    for axis, shrunk in enumerate(reach * np.where(np.eye(len(reach)), SHELL, 1)):
        outer = (basis.radii(shrunk) > 1) | (abs(basis.frequencies[:, axis]) == basis.extent[axis])
        losses.append(point.shell_loss(np.flatnonzero(basis.per_function(outer))))
    return Losses(*np.transpose(losses))


def _line_power(point: Point, survey: Survey) -> tuple[np.ndarray, float]:
    """The residuals' spectrum as χ² with two degrees of freedom, and the level that noise does not reach."""
    power = (survey.sums.count * abs(survey.basis.to_complex(survey.residuals)) ** 2 / point.noise).max(axis=1)
    return power, 3 * math.log(len(power)) + 14


def ignored_line(point: Point) -> int | None:
    """The frequency of the fit's own basis at which the residuals have their strongest line, if it is clear."""
    evidence = point.evidence
    residuals = evidence.data.rhs - evidence.data.times(point.theta)
    power, clear = _line_power(point, Survey(evidence.sums, evidence.basis, residuals))
    return int(power.argmax()) if power.max() > clear else None


def missed_lines(point: Point, reach: np.ndarray, survey: Survey) -> np.ndarray | None:
    """A reach that takes in the strongest lines of the residuals' spectrum, if they stand clear of the noise."""
    wide, (power, clear) = survey.basis, _line_power(point, survey)
    inside = wide.radii(reach) <= 1
    outside = ~inside & (abs(wide.frequencies) <= np.maximum(reach, _nyquist(survey.sums))).all(axis=1)
    if not outside.any() or power[outside].max() < max(clear, 1.5 * power[inside].max()):
        return None
    # Rows on a few sensors show each line at every frequency across them, and the nearest copy will do.
    has_copies = sensor_record(point.evidence.sums) is not None
    lines = abs(wide.frequencies[outside & (power >= max(clear, (0.7 if has_copies else 0.15) * power[outside].max()))])
    reaches = np.maximum(reach, 1.1 * lines + 3)
    for _ in range(20):  # a line off the axes needs more than its own frequency on each
        shares = (lines / reaches) ** 2
        reaches *= np.where(
            (shares.sum(axis=1, keepdims=True) > 0.8) & (shares > 0.5 * shares.max(axis=1, keepdims=True)), 1.04, 1
        )
    return reaches[reaches.prod(axis=1).argmin()] if has_copies else reaches.max(axis=0)


def _nyquist(sums: Sums) -> np.ndarray:
    """For each axis, half the frequency at which regular sampling makes the spectrum repeat, if it does."""
    limits, centre = [], [size // 2 for size in sums.of_weights.shape]
    for axis, middle in enumerate(centre):
        along = abs(sums.of_weights[(*centre[:axis], slice(middle, None), *centre[axis + 1 :])]) / sums.weight
        repeats = np.flatnonzero((along > 0.6) & (np.minimum.accumulate(along) < 0.3))
        # Bursts at regular times repeat too, but only up to the frequency that one burst can show.
        limits.append(repeats[0] / 2 + 1 if len(repeats) and along[-repeats[0] :].max() > 0.3 else np.inf)
    return np.array(limits)


def sensor_record(sums: Sums) -> tuple[int, float] | None:
    """If the rows are series from a few fixed sensors: the axis along which they run, and their length.

    Across D equal sensors, the mean square of the Fourier sums at high frequencies is 1 / D.
    """
    if not sums.boxed or sums.of_weights.ndim == 1:
        return None
    sensors = []
    for axis, size in enumerate(sums.of_weights.shape):
        across = np.take(sums.of_weights, size // 2, axis) / sums.weight
        sensors.append(across.size / np.sum(abs(across) ** 2))
    axis = int(np.argmin(sensors))
    uniform = across.size / 2 ** (across.ndim)  # what rows spread evenly would give
    return (axis, sums.count / sensors[axis]) if sensors[axis] < min(_MOST_SENSORS, uniform / 3) else None
