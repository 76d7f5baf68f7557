"""The kernel of any operator and domain, as a Fourier series."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from physkern.assembly.integrals import over_domain
from physkern.inference.problem import Problem
from physkern.kernels.base import FixedKernel
from physkern.kernels.space import NO_SHIFT, KernelSpace
from physkern.model.domains import Domain
from physkern.model.domains.base import as_domain
from physkern.model.operators import IDENTITY, Operator, check_same_order
from physkern.results.field import Field
from physkern.solvers.dense import factorise
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.arguments import number
from physkern.support.rows import Rows


class PhysicsInformedKernel(FixedKernel):
    """The reproducing kernel of the squared norm λ‖f‖² + μ ∫_Ω (D f)², for use with scikit-learn.

    The penalty is factorised at first use, and again only if a parameter changes. On a box that is periodic on every
    axis, constant coefficients need no factorisation.

    Parameters
    ----------
    operator, domain, smoothness, lambda_sobolev, lambda_pde, modes, length_scale, norm
        As for `PhysicsInformedRegressor`. None may be "auto".
    conditions : list of Condition
        They add their terms to the norm, so their values must be zero and their weights given.

    Raises
    ------
    ValueError
        For a bad argument, or a point far outside the domain.
    IllConditionedError
        If the weights are too far apart for double precision.

    Examples
    --------
    >>> kernel = pk.PhysicsInformedKernel(
    ...     pk.laplacian(2), domain=pk.Box([0, 0], [1, 1]), smoothness=2, lambda_sobolev=1e-3, lambda_pde=1, modes=8
    ... )
    >>> kernel([[0.2, 0.3], [0.7, 0.5], [0.9, 0.1]]).shape
    (3, 3)
    """

    def __init__(
        self,
        operator: Operator | None,
        *,
        domain: Domain,
        smoothness: int,
        lambda_sobolev: float,
        lambda_pde: float,
        modes: Any,
        length_scale: Any = 1.0,
        norm: str = "periodic",
        conditions: Any = (),
    ) -> None:
        self.operator = operator
        self.domain = domain
        self.smoothness = smoothness
        self.lambda_sobolev = lambda_sobolev
        self.lambda_pde = lambda_pde
        self.modes = modes
        self.length_scale = length_scale
        self.norm = norm
        self.conditions = conditions

    @property
    def space(self) -> KernelSpace:
        key = [np.asarray(value, dtype=object).tolist() for value in self.get_params(deep=False).values()]
        cached = vars(self).get("_cache")
        if cached is None or cached[0] != key:
            self._cache = cached = key, self._build_space()
        return cached[1]

    def _build_space(self) -> KernelSpace:
        problem = Problem.checked(self.operator, as_domain(self.domain), conditions=self.conditions, norm=self.norm)
        settings = problem.settings(self.smoothness, self.lambda_sobolev, self.lambda_pde, self.length_scale)
        if not settings.resolved:
            raise ValueError('a kernel has no data to choose from: give numbers in place of "auto" and of any Unknown')
        if any(condition.values.any() for condition in problem.conditions):
            raise ValueError("a kernel's conditions must have zero values")
        return KernelSpace(problem, settings, Basis.from_setting(Torus.around(problem.domain), self.modes))

    def __getstate__(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    def __sklearn_clone__(self) -> PhysicsInformedKernel:
        """A clone shares the factorisation until its parameters change."""
        clone = copy.deepcopy(self)
        if "_cache" in vars(self):
            clone._cache = self._cache
        return clone

    @property
    def dimension(self) -> int:
        return self.space.problem.domain.dimension

    def check(self, rows: Rows, columns: tuple[str, ...] | None) -> None:
        super().check(rows, columns)
        check_same_order(columns, self.space.problem.names, f"the columns of {rows.name}")

    def _gram(self, left: Rows, right: Rows | None) -> np.ndarray:
        return self.space.gram(left, right)

    def diag(self, X: Any) -> np.ndarray:
        """K(x, x) for each row."""
        return self.space.diagonal(rows) if len(rows := self.read(X)) else np.empty(0)

    def is_stationary(self) -> bool:
        return self.space.penalty.is_diagonal

    def sections(self, X: Any) -> Field:
        """The functions K(x, ·), one for each row of X."""
        return self.space.field(self.space.sections(self.read(X)))

    def rkhs_inner(self, first: Field, second: Field) -> Any:
        """λ⟨f, g⟩ + μ ∫_Ω (D f)(D g), for fields on the kernel's torus. Several functions give a matrix."""
        space = self.space
        if not all(
            isinstance(f, Field) and f.space.is_fourier and f.basis.torus == space.basis.torus for f in (first, second)
        ):
            raise ValueError(
                "the norm takes Fourier series whose domain has the same bounding box as the kernel's; "
                "pass any other Field through extend first"
            )
        basis = first.basis.union(second.basis.frequencies)
        left, right = first.coefficients_in(basis), second.coefficients_in(basis)
        products = left.T @ multiplier(space.problem.penalty(basis, space.settings, NO_SHIFT), right.shape[1])(right)
        return products.reshape(first.coefficients.shape[1:] + second.coefficients.shape[1:])[()]

    def rkhs_norm(self, field: Field) -> Any:
        squares = self.rkhs_inner(field, field)
        return np.sqrt(np.maximum(0, np.diagonal(squares) if squares.ndim else squares))

    def extend(self, function: Field | Callable[[np.ndarray], Any], stiffness: float = 100.0) -> Field:
        """The field of least norm on the torus that agrees with `function` on the domain.

        No finite series can bend freely outside while it agrees exactly inside. So agreement is a penalty, with
        `stiffness` times the weight that the norm puts on the highest frequency; the misfit vanishes as modes grow.
        """
        space = self.space
        if not callable(function):
            raise ValueError(f"function must be a Field or a function of points, got {function!r}")
        shape = function.coefficients.shape[1:] if isinstance(function, Field) else ()
        misfit = over_domain(space.basis, IDENTITY, space.problem.domain, function, np.zeros(shape or 1))
        diagonal = space.penalty.diagonal()
        weight = min(number(stiffness, "stiffness") * diagonal.max(), 1e12 * diagonal.min())  # within double precision
        total = space.penalty + weight * misfit
        return space.field(factorise(total).solve(total.rhs).reshape(-1, *shape))
