"""Products and Cholesky factors by the core. Mixing in NumPy's BLAS would set two pools of threads against each other."""

from __future__ import annotations

import numpy as np

from physkern._native import core
from physkern.errors import IllConditionedError
from physkern.forms import Form

ADVICE = "raise lambda_sobolev, or lower lambda_pde, smoothness or modes"


def product(a: np.ndarray, b: np.ndarray, order: str = "F") -> np.ndarray:
    out = np.zeros((len(a), b.shape[1]), order=order)  # type: ignore[call-overload]
    core.add_product(out, 1.0, a, b, False)
    return out


def gram(a: np.ndarray) -> np.ndarray:
    """a aᵀ, exactly symmetric."""
    out = np.zeros((len(a), len(a)), order="F")
    core.add_product(out, 1.0, a, a.T, True)
    core.mirror_lower(out)
    return out


class Cholesky:
    """A = L Lᵀ. Methods whose argument is a matrix of columns overwrite it, apart from `solve`."""

    def __init__(self, lower: np.ndarray, advice: str = ADVICE) -> None:
        """Takes over a column-major matrix whose lower triangle is set."""
        if not core.cholesky(lower):
            raise IllConditionedError(f"the system is singular in double precision; {advice}")
        self._lower = lower

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """L⁻¹ columns"""
        core.solve_triangular(self._lower, columns, False)
        return columns

    def colour(self, columns: np.ndarray) -> np.ndarray:
        """L⁻ᵀ columns, which has covariance A⁻¹ if the columns are white noise."""
        core.solve_triangular(self._lower, columns, True)
        return columns

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(np.array(columns, dtype=float, order="F")))

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._lower.diagonal()).sum())

    def inverse(self) -> np.ndarray:
        inverse = core.invert_from_factor(self._lower)
        core.mirror_lower(inverse)
        return inverse


class DiagonalCholesky(Cholesky):
    def __init__(self, diagonal: np.ndarray) -> None:
        if not (np.isfinite(diagonal) & (diagonal > 0)).all():
            raise IllConditionedError(f"the system is singular in double precision; {ADVICE}")
        self._root = np.sqrt(diagonal)[:, None]

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return np.divide(columns, self._root, out=columns)

    colour = whiten

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._root).sum())

    def inverse(self) -> np.ndarray:
        return np.diag(self._root[:, 0] ** -2).T


def factorise(form: Form) -> Cholesky:
    return DiagonalCholesky(form.diagonal()) if form.is_diagonal else Cholesky(form.lower())
