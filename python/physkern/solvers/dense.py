"""Products and Cholesky factors by the core. NumPy's BLAS would set a second pool of threads against ours."""

import numpy as np

from physkern.assembly.forms import Form
from physkern.support.errors import IllConditionedError
from physkern.support.native import core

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


def trace_of_product(a: np.ndarray, b: np.ndarray) -> float:
    """For symmetric matrices."""
    return float(np.einsum("ij,ij", a, b))


class Cholesky:
    """A = L Lᵀ. Methods whose argument is a matrix of columns overwrite it, apart from `solve`."""

    def __init__(self, lower: np.ndarray, advice: str = ADVICE, split: int | None = None) -> None:
        """Takes over a column-major matrix whose lower triangle is set, and which is block diagonal at `split`."""
        self._hold(lower, split)
        if not all(core.cholesky(lower[block, block]) for block in self._blocks):
            raise IllConditionedError(f"the system is singular in double precision; {advice}")

    @classmethod
    def of_factor(cls, lower: np.ndarray) -> Cholesky:
        factor = cls.__new__(cls)
        factor._hold(lower if lower.strides[0] == lower.itemsize else np.asfortranarray(lower), None)
        return factor

    def _hold(self, lower: np.ndarray, split: int | None) -> None:
        self.order = len(lower)
        self._lower, self._blocks = lower, [slice(split), slice(split, None)] if split else [slice(None)]

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """L⁻¹ columns"""
        return self._substitute(columns, False)

    def colour(self, columns: np.ndarray) -> np.ndarray:
        """L⁻ᵀ columns, which has covariance A⁻¹ if the columns are white noise."""
        return self._substitute(columns, True)

    def _substitute(self, columns: np.ndarray, transposed: bool) -> np.ndarray:
        for block in self._blocks:
            core.solve_triangular(self._lower[block, block], columns[block], transposed)
        return columns

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(np.array(columns, dtype=float, order="F")))

    def variances(self, columns: np.ndarray) -> np.ndarray:
        """cᵀA⁻¹c for each column."""
        whitened = self.whiten(columns)
        return np.einsum("kc,kc->c", whitened, whitened)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Columns with the covariance A⁻¹."""
        return self.colour(rng.standard_normal((self.order, count)))

    def whiten_both_sides(self, symmetric: np.ndarray) -> np.ndarray:
        """L⁻¹ B L⁻ᵀ. Its trace keeps digits that the trace of B against an ill-conditioned A⁻¹ loses."""
        return self.whiten(self.whiten(symmetric).T)

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._lower.diagonal()).sum())

    def inverse(self) -> np.ndarray:
        inverse = np.zeros(self._lower.shape, order="F")
        for block in self._blocks:
            core.invert_from_factor(self._lower[block, block], inverse[block, block])
            core.mirror_lower(inverse[block, block])
        return inverse


class DiagonalCholesky(Cholesky):
    def __init__(self, diagonal: np.ndarray) -> None:
        if not (np.isfinite(diagonal) & (diagonal > 0)).all():
            raise IllConditionedError(f"the system is singular in double precision; {ADVICE}")
        self.order = len(diagonal)
        self._root = np.sqrt(diagonal)[:, None]

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return np.divide(columns, self._root, out=columns)

    colour = whiten

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._root).sum())

    def inverse(self) -> np.ndarray:
        return np.diag(self._root[:, 0] ** -2).T


def factorise(form: Form) -> Cholesky:
    return DiagonalCholesky(form.diagonal()) if form.is_diagonal else Cholesky(form.lower(), split=form.split)
