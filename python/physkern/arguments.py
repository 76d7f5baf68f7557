"""From the arguments of the estimator to a fit: of one linear equation where that serves, and else of a system."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.coupled.fitting import CoupledFit
from physkern.coupled.statement import System, as_linear
from physkern.data.cluster import as_row_set
from physkern.data.rowset import MeasuredRows, RowSet
from physkern.data.stated import Covariates, StatedReadings
from physkern.inference.fitting import Fit
from physkern.inference.problem import Problem
from physkern.inference.request import ChosenPrior, Request
from physkern.model.axes import Axes
from physkern.model.domains import Box, Domain
from physkern.model.domains.base import as_domain
from physkern.model.expressions import linear_form
from physkern.model.operators import IDENTITY, check_same_order
from physkern.model.readings import Readings
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.arguments import choice, is_auto
from physkern.support.tables import in_named_order
from physkern.support.times import check_kinds, unit_in_seconds

type Names = tuple[str, ...] | None

# With the values that a system requires of them.
_FOR_ONE_LINEAR_EQUATION: dict[str, Any] = {
    "smoothness": "auto",
    "lambda_sobolev": "auto",
    "lambda_pde": "auto",
    "length_scale": "auto",
    "norm": "periodic",
    "fit_intercept": True,
    "solver": "auto",
    "prior": None,
}


@dataclass(frozen=True, eq=False)
class Arguments:
    """Those of `PhysicsInformedRegressor`, as they were given."""

    operator: Any
    domain: Domain | None
    source: Any
    conditions: Any
    observed: Any
    smoothness: Any
    lambda_sobolev: Any
    lambda_pde: Any
    length_scale: Any
    modes: Any
    norm: str
    fit_intercept: bool
    solver: str
    noise: str
    time_unit: Any
    prior: ChosenPrior | None

    @property
    def names(self) -> Names:
        return next((names for given in self._with_axes if (names := getattr(given, "names", None))), None)

    @property
    def is_on_a_line(self) -> bool:
        return any(getattr(given, "dimension", None) == 1 for given in self._with_axes)

    @property
    def _with_axes(self) -> list[Any]:
        return [*_listed(self.operator), *_listed(self.observed), self.domain]

    @property
    def linear_equation(self) -> tuple[Any, Any]:
        """The operator and the source, with each term on its own side."""
        equation = self._linear()
        assert equation is not None
        return equation

    def rows(self, X: Any, y: Any, sample_weight: Any) -> RowSet:
        rows = as_row_set(X, self.in_observed_order(y), sample_weight, self.is_on_a_line, times=True)
        if self.observed is None or self._linear() is None:
            return rows
        if math.prod(rows.target_shape) != 1:
            raise ValueError(f"y has {math.prod(rows.target_shape)} columns, but observed has one expression")
        return MeasuredRows(rows)

    def in_observed_order(self, y: Any) -> Any:
        """A frame that has a column named for each observed field gives those."""
        return y if self.observed is None else in_named_order(y, tuple(map(str, _listed(self.observed))))

    def fit(self, rows: RowSet, columns: Names) -> Fit | CoupledFit:
        if self._linear() is None:
            return CoupledFit.of(*self._coupled(rows, columns, _listed(self.observed)), rows)
        return Fit.of(self._request(rows, columns), rows)

    def fit_readings(
        self, readings: Sequence[Readings], stated: StatedReadings
    ) -> tuple[Fit | CoupledFit, Covariates | None]:
        if self._linear(readings) is None:
            measured, at_points = stated.at_points()
            observed = measured if self.observed is None else _listed(self.observed)
            return CoupledFit.of_instruments(*self._coupled(stated, stated.names, observed), at_points), None
        request = self._request(stated, stated.names)
        instruments, covariates = stated.instruments(request.problem.axes, request.problem.domain, request.is_robust)
        problem = replace(request.problem, observed=tuple(instrument.operator for instrument in instruments))
        settings = replace(request.settings, unknowns={unknown.name: np.nan for unknown in problem.unknowns})
        request = replace(request, problem=problem, settings=settings)
        return Fit.of_instruments(request, instruments, stated.count), covariates

    def begin(self, rows: RowSet, columns: Names) -> Fit | CoupledFit:
        """Starts a stream from its first chunk."""
        if self._linear() is None:
            request, system = self._coupled(rows, columns, _listed(self.observed))
            return CoupledFit(request, system).extended(request, system, rows)
        request = self._request(rows, columns)
        return Fit(request).extended(request, rows)

    def extend(self, fit: Fit | CoupledFit, before: Arguments, rows: RowSet, columns: Names) -> Fit | CoupledFit:
        """Adds a chunk. The request is reused if the arguments are as `before`, since it costs more than few rows."""
        last = fit.request
        if isinstance(fit, CoupledFit):
            earlier = last.problem if fit.tallies or self.domain is not None else _covering(last.problem, rows)
            return fit.extended(*self._coupled(rows, columns, _listed(self.observed), earlier), rows)
        is_same = all(map(_is_unchanged, vars(before).values(), vars(self).values(), strict=True))
        if is_same and (rows.target_shape, rows.kinds) == (last.target_shape, last.problem.axes.kinds):
            return fit.extended(last, rows)
        if self._linear() is None:
            raise ValueError("the stream began with one linear equation, read directly; call fit to start again")
        return fit.extended(self._request(rows, columns, last.problem), rows)

    def _linear(self, readings: Sequence[Readings] = ()) -> tuple[Any, Any] | None:
        """The operator and the source, unless the problem needs Gauss-Newton steps or has several fields."""
        measured = [each.operator for each in readings]
        if self.observed is not None:
            if readings and any(each is not None for each in measured):
                raise ValueError("each Readings says what it measures, so leave out observed")
            measured = _listed(self.observed)
            if len(measured) != 1 or linear_form(measured[0], "observed") != IDENTITY:
                return None
        return as_linear(self.operator, self.source, self.conditions, measured)

    def _coupled(
        self, rows: RowSet | StatedReadings, columns: Names, observed: list[Any], earlier: Problem | None = None
    ) -> tuple[Request, System]:
        request = self._request(rows, columns, earlier, without_physics=True)
        for name, default in _FOR_ONE_LINEAR_EQUATION.items():
            if not np.array_equal(getattr(self, name), default):
                raise ValueError(f"{name} is for one linear equation; a system chooses its own settings")
        problem = request.problem
        system = System.checked(self.operator, self.source, self.conditions, observed, problem.domain, problem.axes)
        return request, system

    def _request(
        self,
        rows: RowSet | StatedReadings,
        columns: Names,
        earlier: Problem | None = None,
        without_physics: bool = False,
    ) -> Request:
        """One without physics gives a system its domain and its axes."""
        operator, source = (None, None) if without_physics else self.linear_equation
        if self.domain is not None:
            domain = as_domain(self.domain)
        else:
            domain = earlier.domain if earlier else Box.spanning(*rows.bounds(), rows.kinds)
        if domain.dimension != rows.dimension:
            raise ValueError(f"X has {rows.dimension} columns, but domain has {domain.dimension} dimensions")
        check_kinds(rows.kinds, domain.kinds, "X, beside its domain,")
        columns = columns or (earlier.names if earlier else None)
        check_same_order(self.names, columns, "the axes of operator")
        axes = Axes(self.names or columns, rows.kinds, unit_in_seconds(self.time_unit))
        problem = Problem.checked(
            operator,
            domain,
            source,
            () if without_physics else self.conditions,
            self.norm,
            self.fit_intercept,
            axes,
            math.prod(rows.target_shape),
        )
        settings = problem.settings(self.smoothness, self.lambda_sobolev, self.lambda_pde, self.length_scale)
        basis = None if is_auto(self.modes) else Basis.from_setting(Torus.around(domain), self.modes)
        if basis is not None and problem.fit_intercept:
            basis = basis.with_constant()
        solver = choice(self.solver, "solver", "auto", "cholesky", "cg")
        noise = choice(self.noise, "noise", "auto", "white", "robust")
        return Request(problem, settings, basis, solver, rows.target_shape, self.prior, noise, self.domain is None)


def _covering(problem: Problem, rows: RowSet) -> Problem:
    """While a system holds its rows, a domain that was not given can grow with them."""
    (lower, upper), domain = rows.bounds(), problem.domain
    if ((domain.lower <= lower) & (upper <= domain.upper)).all():
        return problem
    box = Box.spanning(np.minimum(lower, domain.lower), np.maximum(upper, domain.upper), domain.kinds)
    return replace(problem, domain=box)


def _is_unchanged(before: Any, now: Any) -> bool:
    """A list or an array may have been changed in place."""
    return before is now and not isinstance(now, list | np.ndarray)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
