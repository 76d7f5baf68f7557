"""The minimiser of the risk, and its spread when the penalty is read as a Gaussian prior."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from physkern.assembly.forms import Form
from physkern.assembly.integrals import mean_square
from physkern.covariance import Covariance, SplitCovariance
from physkern.data.sums import Sums, boxes_fit
from physkern.model.operators import IDENTITY, Operator
from physkern.prior import Prior, Settings
from physkern.results.field import Field
from physkern.solvers.cg import ConjugateGradients
from physkern.solvers.dense import ADVICE, Cholesky, factorise
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.stationary import Density, local_penalties
from physkern.support.cache import cached_property
from physkern.support.errors import ConvergenceError, ConvergenceWarning, IllConditionedError, warn
from physkern.support.memory import require_memory, row_blocks
from physkern.support.rows import Rows

# Conjugate gradients are usually the faster above this many functions, unless their FFTs are large beside the basis.
_MOST_FACTORED = 6000
_MOST_FACTORED_SPARSE = 16_000
_CUBE_PER_GRID_POINT = 2e6

# Errors of the field in the domain, as root mean squares and relative to its variation.
_CG_TOLERANCE = 1e-6
_ERROR_LIMIT = 1e-3

_CACHES = ("_data", "_penalty", "_risk", "_factor", "_covariance")


def resolve_solver(solver: str, basis: Basis) -> str:
    if solver != "auto":
        return solver
    cheaper = basis.size > _MOST_FACTORED_SPARSE or basis.size**3 > _CUBE_PER_GRID_POINT * basis.product_box
    return "cg" if basis.size > _MOST_FACTORED and cheaper and boxes_fit(basis) else "cholesky"


class Posterior:
    def __init__(
        self, prior: Prior, settings: Settings, basis: Basis, sums: Sums, solver: str, target_shape: tuple[int, ...]
    ) -> None:
        self.prior, self.settings, self.basis, self.sums = prior, settings, basis, sums
        self.solver, self._target_shape = resolve_solver(solver, basis), target_shape
        self._theta = self._by_factor() if self.solver == "cholesky" else self._by_iteration()
        self.field = self._as_field(self._theta.copy(), target_shape)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    def _as_field(self, theta: np.ndarray, shape: tuple[int, ...]) -> Field:
        """Takes over `theta`."""
        theta[0] += self.sums.shift
        return Field(self.basis, theta.reshape(self.basis.size, *shape), self.prior.names)

    @cached_property
    def _data(self) -> Form:
        return self.sums.form(self.basis)

    @cached_property
    def _penalty(self) -> Form:
        return self.prior.penalty(self.basis, self.settings, self.sums.shift)

    @cached_property
    def _risk(self) -> Form:
        return self._data + self._penalty

    @cached_property
    def _factor(self) -> Cholesky:
        return factorise(self._risk)

    def _by_factor(self) -> np.ndarray:
        theta = self._factor.solve(self._risk.rhs)
        self._check_rounding(theta, self._factor.solve)
        return theta

    def _by_iteration(self) -> np.ndarray:
        solver = ConjugateGradients(self._risk, mean_square(self.basis, self.prior.domain))
        scale = np.maximum(np.sqrt(self.sums.variance), self._size_on_domain(solver.coarse_solution(self._risk.rhs)))
        theta, error, iterations = solver.solve(self._risk.rhs, _CG_TOLERANCE * scale)
        if not (error <= _CG_TOLERANCE * scale).all():
            message = (
                f"conjugate gradients stopped after {iterations} iterations with an error of about "
                f'{error.max():.1e} in the field; lower lambda_pde or modes, or use solver="cholesky"'
            )
            if not (error <= _ERROR_LIMIT * scale).all():
                raise ConvergenceError(message)
            warn(message, ConvergenceWarning)
        self._check_rounding(theta, solver.precondition)
        return theta

    def _check_rounding(self, theta: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> None:
        """A solution is exact for a matrix that is off by about ε sqrt(A_kk A_ll). Solving for what that does to the
        right-hand side shows the rounding error in the field, which a condition number would far overstate.
        """
        roots = np.sqrt(self._risk.diagonal())[:, None]
        signs = np.sign(np.sin(np.arange(1.0, self.basis.size + 1) ** 2))[:, None]
        error = solve(np.finfo(float).eps * signs * roots * _norms(roots * theta))
        allowed = _ERROR_LIMIT * np.sqrt(self.sums.variance)
        if not (_norms(error) <= allowed).all():  # that is over the torus, but only the domain matters
            allowed = np.maximum(allowed, _ERROR_LIMIT * self._size_on_domain(theta))
            if not (self._size_on_domain(error) <= allowed).all():
                raise IllConditionedError(f"rounding errors would swamp the solution; {ADVICE}")

    def _size_on_domain(self, coefficients: np.ndarray) -> np.ndarray:
        points = self.prior.domain.scatter(256)
        values = Field(self.basis, coefficients).at(Rows.at(points), IDENTITY)
        return _norms(values) / np.sqrt(max(1, len(points)))

    @cached_property
    def noise_variance(self) -> np.ndarray:
        fitted = multiplier(self._data, self._theta.shape[1])(self._theta)
        mean = self.prior.mean(self._penalty, self.settings)
        return self.sums.noise_variance(self._data.rhs, fitted, self._theta, mean)

    @cached_property
    def _covariance(self) -> Covariance:
        prior, basis, settings = self.prior, self.basis, self.settings
        if self.solver == "cholesky" or not self.sums.boxed:
            return Covariance(self._data, self._factor)
        physics = prior.physics(basis, settings.unknowns, self.sums.shift).diagonal() if settings.lambda_pde else None
        penalty = np.add(*local_penalties(prior, basis, settings, physics))
        return SplitCovariance(self._data, self._risk, penalty, Density(prior, basis, self.sums))

    @cached_property
    def effective_dimension(self) -> float:
        return self._covariance.effective_dimension()

    def std(self, rows: Rows, operator: Operator) -> np.ndarray:
        if len(rows):
            self.basis.torus.check(rows)
        require_memory(len(rows) * (2 + self._theta.shape[1]), f"error bars at {len(rows):,} rows", "take fewer rows")
        spread = np.sqrt(self._covariance.variance(rows, operator))
        return np.outer(spread, np.sqrt(self.noise_variance / self.sums.count)).reshape(len(rows), *self._target_shape)

    def draw(self, count: int, rng: np.random.Generator) -> Field:
        size, targets = self._theta.shape
        require_memory(size * count * targets, f"count={count:,} draws of {size:,} functions", "lower count")
        theta = np.empty((size, count, targets))
        for part in row_blocks(count, size * targets):
            noise = self._covariance.draw((part.stop - part.start) * targets, rng).reshape(size, -1, targets)
            theta[:, part] = self._theta[:, None] + noise * np.sqrt(self.noise_variance / self.sums.count)
        return self._as_field(theta, (count, *self._target_shape))


def _norms(columns: np.ndarray) -> np.ndarray:
    return np.sqrt((columns**2).sum(axis=0))
