"""Kernel ridge regression in sample space."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel, WhiteKernel

from physkern.assembly.sums import LeastSquares, Sums
from physkern.data.cluster import as_row_set
from physkern.estimator import Regressor
from physkern.kernels.base import FixedKernel, as_kernel
from physkern.kernels.closed_form import ClosedFormKernel
from physkern.kernels.dimension import smoother_trace
from physkern.kernels.expansion import KernelExpansion, cross, cross_blocks
from physkern.kernels.fourier import PhysicsInformedKernel
from physkern.kernels.landmarks import Landmarks, choose_landmarks, enough_landmarks
from physkern.kernels.measures import weighted_gram
from physkern.kernels.splines import Knots
from physkern.model.operators import Operator
from physkern.results.field import Field
from physkern.solvers.dense import Cholesky, product
from physkern.solvers.products import multiplier
from physkern.support.arguments import choice, generator, integer, is_auto, number
from physkern.support.errors import IllConditionedError
from physkern.support.memory import require_memory, row_blocks
from physkern.support.rows import Rows
from physkern.support.tables import as_points, column_names

_USE_NYSTROM = 'use solver="nystrom"'
_ROWS_PER_LANDMARK = 4  # at which the two solvers cost about the same
_MOST_AUTOMATIC = 8192


@dataclass
class _Fit:
    solver: str
    expansion: KernelExpansion
    function: Field | KernelExpansion  # the same, in the form that is faster to evaluate
    alpha: float
    roots: np.ndarray | None = None  # of the normalised weights, for the exact solver
    reduced: np.ndarray | None = None  # the data's Gram matrix in orthonormal coordinates, for Nyström

    @functools.cached_property
    def effective_dimension(self) -> float:
        if self.reduced is not None:
            return smoother_trace(self.reduced, self.alpha)
        gram = weighted_gram(self.expansion.kernel, self.expansion.centres, np.asarray(self.roots), _USE_NYSTROM)
        return smoother_trace(gram, self.alpha)


class KernelRegressor(Regressor):
    """Minimises the weighted mean squared error plus `alpha` times the squared RKHS norm of any scikit-learn kernel.

    With a physics-informed kernel, the weights are in the kernel, and `alpha=1` is `PhysicsInformedRegressor` without
    an intercept.

    Parameters
    ----------
    kernel : a scikit-learn Kernel
    alpha : float
        The weight of the squared norm, beside the mean of the squared errors.
    solver : "auto", "cholesky" or "nystrom"
        "cholesky" is exact, in O(n²) memory. "nystrom" is the minimiser over the span of `landmarks_`, in memory that
        does not depend on n. "auto" takes the cheaper one.
    n_components : int or "auto"
        The most landmarks; there are fewer if the kernel's rank runs out. "auto" takes 128 and eight per effective
        dimension.
    random_state : int, Generator or None
        For drawing landmarks.

    Attributes
    ----------
    landmarks_, dual_coef_ : arrays
        The fit is `K(·, landmarks_) @ dual_coef_`. For "cholesky", the landmarks are all rows.
    solver_, n_components_ : as resolved.
    effective_dimension_ : the trace of the fit's hat matrix, computed when asked for.

    Raises
    ------
    IllConditionedError
        If `alpha` is too small for double precision.
    MemoryError
        Before allocating, if the solver needs more memory than the machine has.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 2000)
    >>> model = pk.KernelRegressor(pk.ClosedFormKernel(1, 1e-5, 1e-5), random_state=0).fit(x, np.cos(x))
    >>> model.predict([0.5]).round(2)
    array([0.88])
    """

    def __init__(
        self,
        kernel: Kernel,
        *,
        alpha: float = 1.0,
        solver: str = "auto",
        n_components: int | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.solver = solver
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        alpha = number(self.alpha, "alpha")
        rows = as_row_set(X, y, sample_weight, self._is_on_a_line()).gather()
        kernel = clone(as_kernel(self.kernel))
        if isinstance(kernel, FixedKernel):
            kernel.check(rows, column_names(X))
        rows.check_finite()
        if rows.weights is not None and not rows.weights.any():
            raise ValueError("sample_weight is zero for every row")
        if isinstance(kernel, PhysicsInformedKernel):
            kernel.space.basis.torus.check(rows)
        kernel, rows, alpha = _without_noise(kernel, rows, alpha)
        landmarks = self._landmarks(kernel, rows, alpha)
        self._fit = _exact(kernel, rows, alpha) if landmarks is None else _nystrom(kernel, rows, alpha, landmarks)
        self._target_shape = rows.target_shape
        self._remember_columns(column_names(X), len(rows.x))
        return self

    def _is_on_a_line(self) -> bool:
        domain = getattr(self.kernel, "domain", None)
        return isinstance(self.kernel, ClosedFormKernel) or getattr(domain, "dimension", None) == 1

    def _landmarks(self, kernel: Kernel, rows: Rows, alpha: float) -> Landmarks | None:
        """None where the exact solver is to be used."""
        solver = choice(self.solver, "solver", "auto", "cholesky", "nystrom")
        count = None if is_auto(self.n_components) else integer(self.n_components, "n_components")
        rng = generator(self.random_state)
        if solver == "cholesky" or (solver == "auto" and len(rows) <= _ROWS_PER_LANDMARK * (count or 0)):
            return None
        if count:
            return choose_landmarks(kernel, rows, count, None, rng)
        most = len(rows) // _ROWS_PER_LANDMARK if solver == "auto" else len(rows)
        if landmarks := enough_landmarks(kernel, rows, alpha, min(most, _MOST_AUTOMATIC), rng):
            return landmarks
        if most > _MOST_AUTOMATIC:
            raise ValueError(
                f"the effective dimension calls for over {_MOST_AUTOMATIC} landmarks; set n_components, or raise alpha"
            )
        return None if solver == "auto" else choose_landmarks(kernel, rows, most, None, rng)

    def predict(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        """The fit at the rows of X. With a `PhysicsInformedKernel`, also an operator applied to it."""
        self._require_fit()
        rows = as_points(X, takes_vector=self._is_on_a_line())
        self._check_columns(X, len(rows.x))
        return self._predictor(X, operator)(rows).reshape(len(rows), *self._target_shape)

    def _predictor(self, X: Any, operator: Operator | None = None) -> Callable[[Rows], np.ndarray]:
        function = self._fitted.function
        if isinstance(function, Field):
            return functools.partial(function.at, operator=function.check_axes(X, operator))
        return functools.partial(function.at, operator=operator)

    @property
    def _fitted(self) -> _Fit:
        self._require_fit()
        return self._fit

    @property
    def solver_(self) -> str:
        return self._fitted.solver

    @property
    def landmarks_(self) -> np.ndarray:
        return self._fitted.expansion.centres

    @property
    def n_components_(self) -> int:
        return len(self.landmarks_)

    @property
    def dual_coef_(self) -> np.ndarray:
        return self._fitted.expansion.coefficients.reshape(-1, *self._target_shape)

    @property
    def effective_dimension_(self) -> float:
        return self._fitted.effective_dimension


def _without_noise(kernel: Kernel, rows: Rows, alpha: float) -> tuple[Kernel, Rows, float]:
    """The same problem with no `WhiteKernel`. That is noise on each row, and so lowers the row's weight."""
    levels = {
        f"{name}__noise_level": 0.0 for name, part in kernel.get_params().items() if isinstance(part, WhiteKernel)
    }
    if not levels:
        return kernel, rows, alpha
    signal = clone(kernel).set_params(**levels)
    rows = rows.counted()
    blocks = (rows[part].points for part in row_blocks(len(rows), len(rows.x)))
    noise = np.concatenate([kernel.diag(points) - signal.diag(points) for points in blocks])
    shares = rows.all_weights / rows.all_weights.sum()
    weights = shares / (1 + shares * noise / alpha)
    return signal, replace(rows, weights=weights), alpha / weights.sum()


def _ridge(matrix: np.ndarray, alpha: float, rhs: np.ndarray) -> np.ndarray:
    """(matrix + alpha)⁻¹ rhs, overwriting the matrix."""
    advice = "raise alpha, or the kernel's weights"
    # Rounding perturbs the matrix by about ε times its trace, and the ridge alone keeps that out of the fit.
    if alpha < 10 * np.finfo(float).eps * np.trace(matrix):
        raise IllConditionedError(f"rounding errors would swamp the solution; {advice}")
    matrix[np.diag_indices(len(matrix))] += alpha
    return Cholesky(matrix, advice).solve(rhs)


def _exact(kernel: Kernel, rows: Rows, alpha: float) -> _Fit:
    rows = rows.counted()
    require_memory(len(rows) ** 2, f"the Gram matrix of {len(rows):,} rows", _USE_NYSTROM)
    points, values = rows.points, rows.values
    roots = np.sqrt(rows.all_weights / rows.all_weights.sum())
    dual = roots[:, None] * _ridge(weighted_gram(kernel, points, roots, _USE_NYSTROM), alpha, roots[:, None] * values)
    expansion = KernelExpansion(kernel, points, dual)
    if not isinstance(kernel, PhysicsInformedKernel):
        return _Fit("cholesky", expansion, expansion, alpha, roots=roots)
    space = kernel.space
    sums = Sums.of(Rows(list(points.T), list(dual.T)), space.basis).about(np.zeros(len(rows.y)))
    field = space.field(space.factor.solve(sums.weight * sums.form(space.basis).rhs))
    return _Fit("cholesky", expansion, field, alpha, roots=roots)


def _nystrom(kernel: Kernel, rows: Rows, alpha: float, landmarks: Landmarks) -> _Fit:
    """Ridge regression on the functions L⁻¹ K(landmarks, ·), which are orthonormal if L Lᵀ is their Gram matrix."""
    points, factor, _ = landmarks
    if isinstance(kernel, PhysicsInformedKernel):
        space = kernel.space
        require_memory(3 * space.basis.size * len(points), f"n_components={len(points)}", "lower n_components")
        data = Sums.of(rows, space.basis, 1e-12).about(np.zeros(len(rows.y))).form(space.basis)
        span = space.factor.colour(factor.whiten(space.whitened(kernel.read(points), anywhere=True)).T)
        reduced, rhs = product(span.T, multiplier(data, len(points))(span)), product(span.T, data.rhs)
    elif isinstance(kernel, ClosedFormKernel):
        knots = Knots(kernel.rod, points)
        diagonal, beside, sums = knots.normal_equations(rows)
        at_knots = factor.whiten(cross(kernel, points, knots.places[:, None]))
        weighted = scipy.sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1]) @ at_knots.T
        reduced, rhs = product(at_knots, weighted), product(at_knots, sums)
    else:
        total = LeastSquares(len(points), len(rows.y))
        for block, gram in cross_blocks(kernel, rows, points):
            total.add(factor.whiten(gram.T).T, block.values, block.weights)
        reduced, rhs = total.gram() / total.weight, total.rhs / total.weight
    solution = _ridge(reduced.copy("F"), alpha, rhs)
    expansion = KernelExpansion(kernel, points, factor.colour(solution.copy("F")))
    function = space.field(product(span, solution)) if isinstance(kernel, PhysicsInformedKernel) else expansion
    return _Fit("nystrom", expansion, function, alpha, reduced=reduced)
