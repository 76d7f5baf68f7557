"""What the search minimises: the evidence, and mild preferences where the data say little."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from physkern.selection.coordinates import SOBOLEV
from physkern.selection.evidence import Evidence, Point
from physkern.support.errors import ConvergenceError, IllConditionedError

TYPICAL_LENGTH = 0.25  # in widths of the domain, give or take a factor of e
_PER_ORDER = 3.0  # the cost of each order of smoothness
_CONDITION_LIMIT = 1e12  # of Σ_k A_kk / (λ S_k), which times ε bounds the rounding error in a determinant
_STIFFEST = 1e6  # λ V at which the field is a constant anyway

_LONGEST_STEP = 3.0
_MOST_STEPS = 30
_MOST_FAILURES = 4  # beyond them, the search would only creep along the edge of what can be solved
_SECANTS = 2


@dataclass(frozen=True)
class Candidate:
    point: Point
    value: float

    @property
    def x(self) -> np.ndarray:
        return self.point.x


def evaluate(evidence: Evidence, x: np.ndarray, smoothness: int) -> Candidate | None:
    """None where the system is singular in double precision."""
    try:
        point = evidence.at(x, smoothness)
    except (IllConditionedError, ConvergenceError):
        return None
    return Candidate(point, point.value + _preferences(point, np.empty(0, int))[0])


def _preferences(point: Point, indices: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Their value, and their gradient and Hessian along some coordinates."""
    evidence, x = point.evidence, point.x
    coordinates, torus = evidence.coordinates, evidence.basis.torus
    gradient, curvature = np.zeros(len(x)), np.zeros(len(x))

    # Length scales stay near the domain's own unless the data insist.
    lengths, free = coordinates.lengths, coordinates.free[coordinates.lengths]
    away = free * (x[lengths] - np.log(TYPICAL_LENGTH * torus.width))
    value, gradient[lengths], curvature[lengths] = float(away @ away), 2 * away, 2
    # Too smooth a prior errs far worse between and beyond the rows than too rough a one.
    value += _PER_ORDER * point.settings.smoothness
    if coordinates.free[SOBOLEV] and (excess := x[SOBOLEV] + math.log(torus.volume / _STIFFEST)) > 0:
        value, gradient[SOBOLEV], curvature[SOBOLEV] = value + excess**2, 2 * excess, 2
    gradient, hessian = gradient[indices], np.diag(curvature[indices])

    # A soft wall keeps the system well within double precision.
    diagonals = {index: weight * term.diagonal for index, (weight, term) in point.terms.items()}
    sobolev = diagonals.pop(SOBOLEV)
    inverse = np.divide(1, sobolev, out=np.zeros(len(sobolev)), where=evidence.penalised)
    ratios = sum(diagonals.values(), evidence.data.diagonal) * inverse
    if (total := ratios.sum()) > _CONDITION_LIMIT:
        slopes = np.reshape([weight * term.diagonal for weight, term in map(point.slope, indices)], (-1, len(sobolev)))
        of_sobolev = (indices == SOBOLEV) | ((lengths.start <= indices) & (indices < lengths.stop))
        direction = np.einsum("ik,ik->i", slopes, np.where(of_sobolev[:, None], -ratios * inverse, inverse)) / total
        # The evidence pushes with up to one unit for each function that the data decide.
        excess, stiffness = (
            math.log(total / _CONDITION_LIMIT),
            2 + 0.2 * min(point.count, len(sobolev)) * len(point.noise),
        )
        value += stiffness * excess**2
        gradient += 2 * stiffness * excess * direction
        hessian += 2 * stiffness * np.outer(direction, direction)
    return value, gradient, hessian


def curvature(candidate: Candidate, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gradient, hessian = candidate.point.derivatives(indices)
    _, own_gradient, own_hessian = _preferences(candidate.point, indices)
    return gradient + own_gradient, hessian + own_hessian


def minimise(start: Candidate, movable: np.ndarray, tolerance: float = 0.1) -> Candidate:
    """Newton's method with damping, which ends when a step promises less than `tolerance`."""
    evidence, smoothness, indices = start.point.evidence, start.point.settings.smoothness, np.flatnonzero(movable)
    lower, upper = evidence.coordinates.lower[indices], evidence.coordinates.upper[indices]
    best, radius, failures = start, _LONGEST_STEP, 0
    visited: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(_MOST_STEPS if len(indices) else 0):
        gradient, hessian = curvature(best, indices)
        here = best.x[indices]
        visited.append((here, gradient.copy()))
        hessian = _with_secants(hessian, visited[-1 - _SECANTS :])
        pinned = ((here <= lower) & (gradient > 0)) | ((here >= upper) & (gradient < 0))
        gradient[pinned], hessian[pinned], hessian[:, pinned] = 0, 0, 0
        values, vectors = np.linalg.eigh(hessian)
        values, along = np.maximum(values, 0), gradient @ vectors
        while True:
            # Damping each direction by its own slope caps the step along it, and leaves well-curved ones alone.
            step = -along / np.maximum(values, abs(along) / radius + 1e-12)
            promised = -(along @ step + values @ step**2 / 2)
            if not promised > tolerance:
                return best
            x = best.x.copy()
            x[indices] = np.clip(here + vectors @ step, lower, upper)
            trial = evaluate(evidence, x, smoothness)
            if trial and trial.value < best.value:
                break
            radius, failures = min(radius, abs(step).max()) / 3, failures + (trial is None)
            if failures == _MOST_FAILURES:
                return best
        gained, best = best.value - trial.value, trial
        if gained < tolerance / 2 and promised < 10 * tolerance:
            break
        if gained > promised / 2:
            radius = min(_LONGEST_STEP, 2 * radius)
        elif gained < promised / 5:
            radius = min(radius, abs(step).max()) / 2
    return best


def _with_secants(hessian: np.ndarray, visited: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The information is the Hessian only if the model is right. BFGS updates mend it along the last steps."""
    for (before, old), (after, new) in itertools.pairwise(visited):
        step, change = after - before, new - old
        image = hessian @ step
        if step @ image > 0:
            expected, seen = step @ image, step @ change
            if seen < 0.2 * expected:  # Powell's damping keeps the matrix positive
                change = image + 0.8 * expected / (expected - seen) * (change - image)
            hessian = hessian - np.outer(image, image) / expected + np.outer(change, change) / (step @ change)
    return hessian
