"""Newton's method with a trust region, on the free parameters of one model."""

import itertools
from typing import Protocol, Self

import numpy as np

from physkern.inference import constants
from physkern.inference.evidence import Slopes

_SECANTS = 2  # steps whose gradients mend the Hessian
_LEAST_CURVATURE = 0.01  # flatter directions would be stepped along at the whim of rounding errors
_GRAIN = 0.1
_SMALLEST_RADIUS = 1e-9


class Trial(Protocol):
    """An objective at one point."""

    x: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    converged: bool
    steps: int  # of the optimiser, that led here
    tolerance: float  # a gain that is too small to be worth a step
    step_cost: float  # in multiplications

    @property
    def value(self) -> float: ...

    @property
    def slopes(self) -> Slopes: ...

    def moved_to(self, x: np.ndarray) -> Self | None:
        """None where the objective cannot be found."""


def minimise[T: Trial](
    start: T, steps: int = constants.MOST_STEPS, tolerance: float = constants.TOLERANCE, rival: float = np.inf
) -> T:
    """The best point found. It has `converged` if no step from it promises more than the tolerance.

    It gives up once it has no hope of getting under the value of a rival.
    """
    best, radius = start, constants.LONGEST_STEP
    tolerance = max(tolerance, start.tolerance)
    visited: list[tuple[np.ndarray, np.ndarray]] = []
    if not len(start.x):
        start.converged = True
        return start
    # Among equal curvatures, rounding errors would choose the directions.
    tie_break = np.diag(np.linspace(0, _LEAST_CURVATURE, len(start.x)))
    for _ in range(steps):
        gradient, hessian, _ = best.slopes
        tolerance *= 2 ** min(1, start.step_cost / constants.MOST_WORK)  # costly steps must promise ever more
        visited.append((best.x, gradient))
        hessian = _with_secants(hessian, visited[-1 - _SECANTS :])
        movable = ~(((best.x <= start.lows) & (gradient > 0)) | ((best.x >= start.highs) & (gradient < 0)))
        curvatures, directions = np.linalg.eigh(hessian * np.outer(movable, movable) + tie_break)
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE)
        along = (gradient * movable) @ directions
        while True:
            # Damping each direction by its own slope caps the step along it, and leaves well-curved ones alone.
            step = -along / np.maximum(curvatures, abs(along) / radius)
            promised = -(along @ step + curvatures @ step**2 / 2)
            is_hopeless = radius == constants.LONGEST_STEP and best.value - constants.HOPE * promised > rival
            if not promised > tolerance or radius < _SMALLEST_RADIUS or is_hopeless:
                best.converged = bool(promised <= tolerance)
                return best
            x = np.clip(best.x + movable * _rounded(directions @ step, hessian), start.lows, start.highs)
            trial = best.moved_to(x)
            if trial and trial.value < best.value:
                break
            radius = min(radius, abs(step).max()) / 3
        trial.steps = best.steps + 1
        gained, best = best.value - trial.value, trial
        if gained > promised / 2:
            radius = min(constants.LONGEST_STEP, 2 * radius)
        elif gained < promised / 5:
            radius = min(radius, abs(step).max()) / 2
    return best


def _rounded(step: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """To a small share of each parameter's spread. Rounding errors, as from a change of units, then grow no further."""
    grain = 2 ** np.floor(np.log2(_GRAIN / np.sqrt(np.maximum(hessian.diagonal(), 1))))
    return grain * np.rint(step / grain)


def _with_secants(hessian: np.ndarray, visited: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The information is the Hessian only if the model is right. BFGS updates mend it along the last steps."""
    for (before, old), (after, new) in itertools.pairwise(visited):
        step = after - before
        change = new - old
        image = hessian @ step
        expected = step @ image
        if expected > 0:
            if (seen := step @ change) < 0.2 * expected:  # Powell's damping keeps the matrix positive
                change = image + 0.8 * expected / (expected - seen) * (change - image)
            hessian = hessian - np.outer(image, image) / expected + np.outer(change, change) / (step @ change)
    return hessian
