"""Standard errors of the unknowns. The objective is −2 log p, so it rises by k² at k of them."""

from __future__ import annotations

import itertools
import math

import numpy as np

from physkern.selection.objective import Candidate, curvature, evaluate, minimise
from physkern.support.errors import RangeWarning, warn

_ERRORS = 4  # k; nearer in, the best value can lie in a narrow well of a broad valley
_WIDENINGS = 4


def standard_errors(best: Candidate) -> dict[str, float]:
    coordinates, unknowns = best.point.evidence.coordinates, best.point.settings.unknowns
    if not unknowns:
        return {}
    at_end = ((best.x <= coordinates.lower) | (best.x >= coordinates.upper))[coordinates.unknowns]
    for name in itertools.compress(unknowns, at_end):
        warn(f"the unknown {name!r} is at the end of its range, {unknowns[name]:g}; widen the range", RangeWarning)

    # Where the data say nothing, a coordinate keeps the spread of its range.
    free = np.flatnonzero(coordinates.free)
    ranges = np.minimum(coordinates.upper - coordinates.lower, 20)[free]
    spread = np.zeros(len(best.x))
    spread[free] = np.sqrt(np.linalg.inv(curvature(best, free)[1] / 2 + np.diag(12 / ranges**2)).diagonal())
    for index in range(coordinates.unknowns.start, len(spread)):
        spread[index] = (
            max(_distance_to_rise(best, index, side * _ERRORS * spread[index]) for side in (-1, 1)) / _ERRORS
        )
    return coordinates.standard_errors(best.x, spread)


def _distance_to_rise(best: Candidate, index: int, step: float) -> float:
    """At least |step|. Other settings can make up for a wrong value far better than the curvature foresees."""
    evidence, latest = best.point.evidence, best
    others = evidence.movable & (np.arange(len(best.x)) != index)
    for _ in range(_WIDENINGS):
        x = latest.x.copy()
        x[index] = best.x[index] + step
        inside = evidence.coordinates.lower[index] <= x[index] <= evidence.coordinates.upper[index]
        if not inside or (start := evaluate(evidence, x, best.point.settings.smoothness)) is None:
            break
        latest = minimise(start, others, 1.0)
        if (rise := latest.value - best.value) > 0.8 * _ERRORS**2:
            break
        step *= min(2, _ERRORS / math.sqrt(max(rise, 1)))
    return abs(step)
