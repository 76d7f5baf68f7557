"""The coefficients that minimise all terms together, and their covariance: by a factor or by conjugate gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from physkern.assembly.forms import Form
from physkern.assembly.integrals import mean_square
from physkern.assembly.sobolev import sobolev_weights
from physkern.assembly.sums import Sums, boxes_fit
from physkern.inference.covariance import Covariance, SplitCovariance
from physkern.inference.evidence import Point
from physkern.inference.exact import ExactPoint
from physkern.inference.large import local_precisions, prior_form
from physkern.inference.model import Model, Task
from physkern.inference.problem import Problem, Settings, prior_mean
from physkern.inference.stationary import Density
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.solvers.cg import ConjugateGradients
from physkern.solvers.dense import ADVICE, Cholesky, factorise
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.spaces.space import Space
from physkern.support.errors import ConvergenceError, ConvergenceWarning, IllConditionedError, warn
from physkern.support.memory import require_memory
from physkern.support.rows import Rows

# Conjugate gradients are usually the faster above this many functions, unless their FFTs are large beside the basis.
_MOST_FACTORED = 6000
_MOST_FACTORED_SPARSE = 16_000
_CUBE_PER_GRID_POINT = 2e6

# Errors of the field in the domain, as root mean squares and relative to its variation.
_CG_TOLERANCE = 1e-6
_ERROR_LIMIT = 1e-3
_ERROR_BAR_SHARE = 0.1  # of the error bar at the rows, that an automatic solve may add; its estimate is far too high

_CACHES = ("covariance", "_data", "_prior", "_risk", "_factor", "_model")


def resolve_solver(solver: str, basis: Basis) -> str:
    if solver != "auto":
        return solver
    cheaper = basis.size > _MOST_FACTORED_SPARSE or basis.size**3 > _CUBE_PER_GRID_POINT * basis.product_box
    return "cg" if basis.size > _MOST_FACTORED and cheaper and boxes_fit(basis) else "cholesky"


class System(ABC):
    """Its factors are caches, and are not pickled."""

    space: Space
    solver: str
    theta: np.ndarray  # (functions, targets), about the shift
    shift: np.ndarray
    count: int

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHES}

    def forget_factors(self) -> None:
        for name in _CACHES:
            vars(self).pop(name, None)

    @property
    @abstractmethod
    def noise_variance(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def covariance(self) -> Covariance: ...

    @property
    @abstractmethod
    def effective_dimension(self) -> float: ...


class FactoredSystem(System):
    """That of the point at which a search ended."""

    def __init__(self, point: ExactPoint) -> None:
        model = point.model
        self.space = model.space(point.values)
        self.solver = "cholesky"
        self.theta = point.theta
        self.shift = model.shift
        self.count = model.count
        self._noise = point.noise
        self._dimension = point.dimension
        self._task = model.task.without_rows()
        self._hypothesis = point.hypothesis
        vars(self)["covariance"] = Covariance(self.space, point.solver)

    @property
    def noise_variance(self) -> np.ndarray:
        return self._noise

    @property
    def effective_dimension(self) -> float:
        return self._dimension

    @cached_property
    def covariance(self) -> Covariance:  # type: ignore[override]
        return Covariance(self.space, ExactPoint(Model(self._task, self._hypothesis), self._hypothesis.values).solver)


class FourierSystem(System):
    """In a Fourier basis alone, where every term is a form that needs no matrix."""

    _sample: Rows | None = None
    _start: np.ndarray | None = None  # of an iteration
    _harmless_error: np.ndarray | float = 0.0  # of the field

    def __init__(self, problem: Problem, basis: Basis, sums: Sums, solver: str, has_free_constant: bool) -> None:
        self.problem = problem
        self.basis = basis
        self.sums = sums
        self.space = Space(basis)
        self.shift = sums.shift
        self.count = sums.count
        self.solver = resolve_solver(solver, basis)
        self._has_free_constant = has_free_constant
        self.theta = self._by_factor() if self.solver == "cholesky" else self._by_iteration()

    @abstractmethod
    def _prior_form(self) -> Form: ...

    @abstractmethod
    def _local_precisions(self) -> np.ndarray:
        """What each wave would pay if the physics held all over the torus."""

    @cached_property
    def _data(self) -> Form:
        return self.sums.form(self.basis)

    @cached_property
    def _prior(self) -> Form:
        return self._prior_form()

    @cached_property
    def _risk(self) -> Form:
        return self._data + self._prior

    @cached_property
    def _factor(self) -> Cholesky:
        return factorise(self._risk)

    def _by_factor(self) -> np.ndarray:
        theta = self._factor.solve(self._risk.rhs)
        self._check_rounding(theta, self._factor.solve)
        return theta

    def _by_iteration(self) -> np.ndarray:
        solver = ConjugateGradients(self._risk, mean_square(self.basis, self.problem.domain))
        scale = np.maximum(np.sqrt(self.sums.variance), self._size_on_domain(solver.coarse_solution(self._risk.rhs)))
        tolerance = np.maximum(_CG_TOLERANCE * scale, self._harmless_error)
        theta, error, iterations = solver.solve(self._risk.rhs, tolerance, self._start)
        if not (error <= tolerance).all():
            message = (
                f"conjugate gradients stopped after {iterations} iterations with an error of about "
                f'{error.max():.1e} in the field; lower lambda_pde or modes, or use solver="cholesky"'
            )
            if not (error <= np.maximum(_ERROR_LIMIT * scale, 3 * tolerance)).all():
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
        points = self.problem.domain.scatter(256)
        values = Field(self.basis, coefficients).at(Rows.at(points), IDENTITY)
        return _norms(values) / np.sqrt(max(1, len(points)))

    @cached_property
    def noise_variance(self) -> np.ndarray:  # type: ignore[override]
        fitted = multiplier(self._data, self.theta.shape[1])(self.theta)
        mean = prior_mean(self._prior, self._has_free_constant)
        return self.sums.noise_variance(self._data.rhs, fitted, self.theta, mean)

    @cached_property
    def covariance(self) -> Covariance:  # type: ignore[override]
        if self.solver == "cholesky" or not self.sums.boxed:
            return Covariance(self.space, self._factor)
        density = Density(self.problem.domain, self.basis, self.sums)
        return SplitCovariance(self._risk, self._local_precisions(), density, self._sample)

    @cached_property
    def effective_dimension(self) -> float:  # type: ignore[override]
        require_memory(4 * self.covariance.exact_size**2, "the effective dimension", "lower modes")
        return self.covariance.effective_dimension(self._data)


class StatedSystem(FourierSystem):
    """The risk with numbers for all its settings."""

    def __init__(self, problem: Problem, settings: Settings, basis: Basis, sums: Sums, solver: str) -> None:
        self.settings = settings
        super().__init__(problem, basis, sums, solver, problem.leaves_constant_free(settings))

    def _prior_form(self) -> Form:
        return self.problem.penalty(self.basis, self.settings, self.shift)

    def _local_precisions(self) -> np.ndarray:
        basis, settings = self.basis, self.settings
        sobolev = sobolev_weights((basis.omega * settings.length_scale) ** 2, settings.smoothness)
        local = settings.lambda_sobolev * basis.per_function(sobolev)
        if settings.lambda_pde:
            physics = self.problem.physics(basis, settings.unknowns, self.shift).diagonal()
            local += settings.lambda_pde * physics / self.problem.domain.volume
        return basis.torus.volume * local


class ChosenSystem(FourierSystem):
    """That of a hypothesis whose evidence was approximate."""

    def __init__(self, point: Point, solver: str) -> None:
        model = point.model
        self._task: Task = model.task.without_rows()
        self._hypothesis = point.hypothesis
        self._sample = model.task.source.sample
        self._start = point.theta
        if solver != "cg":
            self._harmless_error = _ERROR_BAR_SHARE * np.sqrt(point.noise * point.dimension / model.count)
        vars(self)["_model"] = model
        super().__init__(model.problem, model.basis, model.sums, solver, model.has_free_constant)

    @cached_property
    def _model(self) -> Model:
        return Model(self._task, self._hypothesis)

    def _prior_form(self) -> Form:
        return prior_form(self._model, self._hypothesis.values)

    def _local_precisions(self) -> np.ndarray:
        return local_precisions(self._model, self._hypothesis.values)


def _norms(columns: np.ndarray) -> np.ndarray:
    return np.sqrt((columns**2).sum(axis=0))
