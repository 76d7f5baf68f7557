"""Weight schedules and bounds, from Doumèche, Bach, Biau and Boyer, "Physics-informed machine learning as a kernel
method" (COLT 2024). The schedules are for unit scales, and every function broadcasts over arrays.
"""

from typing import Any, NamedTuple

import numpy as np

from physkern.kernels import ClosedFormKernel, PhysicsInformedKernel, effective_dimension_path
from physkern.support.arguments import integer, number
from physkern.support.tables import numeric


class Weights(NamedTuple):
    lambda_sobolev: Any
    lambda_pde: Any


class ErrorBound(NamedTuple):
    """The terms whose sum bounds the expected squared error, up to a constant. Each carries its factor log² n."""

    smoothness_bias: Any
    physics_bias: Any
    noise_tail: Any
    variance: Any

    @property
    def total(self) -> Any:
        return sum(self)


class EigenvalueBounds(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray


def _at_least(values: Any, least: float, name: str) -> np.ndarray:
    array = numeric(values, name).astype(float)
    if not ((least <= array) & (array < np.inf)).all():
        raise ValueError(f"{name} must be finite and at least {least:g}, got {values!r}")
    return array


def minimax_weights(n: Any, smoothness: int, dimension: int) -> Weights:
    """λ = n^(−2s/(2s+d)) log n and the largest μ with which no physics, however wrong, can spoil the minimax rate."""
    n, s, d = _at_least(n, 2, "n"), integer(smoothness, "smoothness"), integer(dimension, "dimension")
    if 2 * s <= d:
        raise ValueError(f"smoothness must exceed half the dimension, {d}/2, got {s}")
    rate = n ** (-2 * s / (2 * s + d))
    return Weights(rate * np.log(n), rate)


def speedup_weights(n: Any, mismatch: float = 0.0) -> Weights:
    """λ = log(n) / n, with μ = 1 / log n if the physics is exact, and n^(−2/3) / `mismatch` if ‖D f*‖ = mismatch.

    For d = s = 1 and D = d/dx, the error is then O(log³(n) / n) + mismatch · O(n^(−2/3) log³ n).
    """
    n, mismatch = _at_least(n, 2, "n"), number(mismatch, "mismatch", zero=True)
    return Weights(np.log(n) / n, n ** (-2 / 3) / mismatch if mismatch else 1 / np.log(n))


def error_bound(
    n: Any,
    lambda_sobolev: Any,
    lambda_pde: Any,
    effective_dimension: Any,
    *,
    sobolev_norm: float,
    mismatch: float,
    noise_std: float,
    noise_scale: float,
) -> ErrorBound:
    """log²(n) (λ‖f*‖² + μ‖D f*‖² + M² / (n² λ) + σ² N / n), term by term, for (M, σ)-sub-Gamma noise.

    `sobolev_norm` is ‖f*‖, `mismatch` is ‖D f*‖, `noise_std` is σ and `noise_scale` is M.
    """
    n, weight = _at_least(n, 2, "n"), _at_least(lambda_sobolev, np.finfo(float).tiny, "lambda_sobolev")
    terms = (
        weight * _at_least(sobolev_norm, 0, "sobolev_norm") ** 2,
        _at_least(lambda_pde, 0, "lambda_pde") * _at_least(mismatch, 0, "mismatch") ** 2,
        _at_least(noise_scale, 0, "noise_scale") ** 2 / (n**2 * weight),
        _at_least(noise_std, 0, "noise_std") ** 2 * _at_least(effective_dimension, 0, "effective_dimension") / n,
    )
    return ErrorBound(*(np.log(n) ** 2 * term for term in terms))


def effective_dimension_bound(kernel: PhysicsInformedKernel | ClosedFormKernel, density: Any) -> Any:
    """The most that N can be for inputs whose density is at most κ = `density`: Σ κa / (1 + κa) over C O C."""
    if getattr(kernel, "conditions", ()):
        raise ValueError("the density bound is for kernels without conditions")
    density = _at_least(density, np.finfo(float).tiny, "density")
    return effective_dimension_path(kernel, kernel.lambda_sobolev / density, kernel.lambda_pde / density, "lebesgue")[
        ()
    ]


def eigenvalue_bounds(index: Any, half_width: float, lambda_sobolev: float, lambda_pde: float) -> EigenvalueBounds:
    """Bounds on the eigenvalue a_j of C O C for `ClosedFormKernel`, with j = `index` counted from 0.

    For j ≥ 3, a_j ≤ 4L² / ((λ + μ)(j − 2)² π²). Also a_j ≥ 4L² / ((λ + μ)(j + 4)² π²), provided that
    λ / (λ + μ) ≤ (6j + 15) π² / 4L². Where one does not apply, the bound is the trivial one, 0 or infinity.
    """
    j, rod = _at_least(index, 0, "index"), ClosedFormKernel(half_width, lambda_sobolev, lambda_pde).rod
    unit = (2 * rod.half_width / np.pi) ** 2
    holds = (j >= 3) & (rod.decay**2 <= (6 * j + 15) / unit)
    upper = np.where(j >= 3, unit / (rod.stiffness * np.maximum(j - 2, 1) ** 2), np.inf)
    return EigenvalueBounds(np.where(holds, unit / (rod.stiffness * (j + 4) ** 2), 0.0), upper)
