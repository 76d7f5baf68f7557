"""The main estimator."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from physkern.data.cluster import as_row_set, map_rows, no_rows
from physkern.data.rowset import RowSet
from physkern.estimator import Regressor
from physkern.fitting import Fit, Request
from physkern.model.conditions import Condition
from physkern.model.domains import Box, Domain
from physkern.model.domains.base import as_domain
from physkern.model.operators import Operator
from physkern.posterior import Posterior
from physkern.prior import Prior
from physkern.results.field import Field
from physkern.spaces.basis import Basis
from physkern.summary import Summary
from physkern.support.arguments import choice, generator, integer, is_auto
from physkern.support.rows import Rows
from physkern.support.tables import as_points, column_names, is_dask

# Kept outside the models, so that those can be pickled and copied.
_LOCKS: WeakKeyDictionary[Regressor, threading.Lock] = WeakKeyDictionary()


def _turn_of(model: Regressor) -> threading.Lock:
    """Calls that change a model take turns."""
    return _LOCKS.setdefault(model, threading.Lock())


class PhysicsInformedRegressor(Regressor):
    """Reconstructs a field from noisy, scattered readings and a linear PDE, D f = g, that roughly holds.

    The fit minimises

        Σ w (f(x) − y)² / Σ w  +  λ ‖f‖²  +  μ ∫_Ω (D f − g)²  +  Σ_c weight_c · mean (B_c f − v)²

    where ‖f‖² = Σ_{|α| ≤ s} ℓ^{2α} ∫ (∂^α f)². Integrals are in your own units. Whatever is left "auto" is chosen from
    the data, and each setting comes back as an attribute with a trailing underscore, in a form that the constructor
    takes: `lambda_pde_`, `modes_`, `domain_`, `conditions_`, `operator_` and so on.

    Parameters
    ----------
    operator : Operator or None
        D. None gives plain Sobolev smoothing.
    domain : Domain or None
        Ω, where the physics holds. None takes the bounding box of the rows of non-zero weight. Rows and predictions
        may lie up to a quarter of its width outside it, so a forecast needs a domain that covers it.
    source : number, function of points, or None
        g.
    conditions : Conditions
    smoothness : int or "auto"
        s, which must exceed d/2 and be at least the order of every operator.
    lambda_sobolev, lambda_pde : float or "auto"
        λ and μ.
    length_scale : float, one per axis, or "auto"
        ℓ. Single axes may be "auto".
    modes : int, one per axis, array of frequencies, or "auto"
        The highest frequency on each axis, in turns per twice the domain's width (per width on a periodic axis); or
        rows of integer frequencies, with −k for each k.
    norm : "periodic" or "domain"
        Whether ‖f‖² is integrated over the torus around Ω, or over Ω.
    fit_intercept : bool
        Whether a constant is exempt from ‖f‖².
    solver : "auto", "cholesky" or "cg"

    Raises
    ------
    ValueError
        For bad input, naming the argument and the row. A failed call leaves the last fit intact.
    MemoryError
        Before allocating, if the modes need more memory than the machine has.
    IllConditionedError, ConvergenceError
        If given weights make the system too hard to solve in double precision.
    """

    def __init__(
        self,
        operator: Operator | None = None,
        *,
        domain: Domain | None = None,
        source: Any = None,
        conditions: Any = (),
        smoothness: int | str = "auto",
        lambda_sobolev: float | str = "auto",
        lambda_pde: float | str = "auto",
        length_scale: Any = "auto",
        modes: Any = "auto",
        norm: str = "periodic",
        fit_intercept: bool = True,
        solver: str = "auto",
    ) -> None:
        self.operator = operator
        self.domain = domain
        self.source = source
        self.conditions = conditions
        self.smoothness = smoothness
        self.lambda_sobolev = lambda_sobolev
        self.lambda_pde = lambda_pde
        self.length_scale = length_scale
        self.modes = modes
        self.norm = norm
        self.fit_intercept = fit_intercept
        self.solver = solver

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to arrays, lists, DataFrames or Dask collections. Weights are relative inverse variances."""
        readings = as_row_set(X, y, sample_weight, self._is_on_a_line())
        with _turn_of(self):
            self._fit = Fit.of(self._request(X, readings, None), readings)
            self._remember_columns(X, readings.dimension)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a chunk of rows. Nothing is solved until a result is asked for, and a bad chunk is refused whole.

        Unless `domain` and `modes` are given, the first chunk fixes the domain and a ceiling on the modes.
        """
        readings = as_row_set(X, y, sample_weight, self._is_on_a_line())
        with _turn_of(self):
            if hasattr(self, "_fit"):
                self._check_columns(X, readings.dimension)
                self._fit = self._fit.extended(self._request(X, readings, self._fit.request.prior), readings)
            else:
                self._fit = Fit.begun(self._request(X, readings, None), readings)
                self._remember_columns(X, readings.dimension)
        return self

    def _is_on_a_line(self) -> bool:
        return any(getattr(given, "dimension", None) == 1 for given in (self.operator, self.domain))

    def _predictor(self, X: Any) -> Callable[[Rows], np.ndarray]:
        return functools.partial(self.field_.at, operator=self.field_.check_axes(X, None))

    def _request(self, X: Any, readings: RowSet, earlier: Prior | None) -> Request:
        if self.domain is not None:
            domain = as_domain(self.domain)
        else:
            domain = earlier.domain if earlier else Box.spanning(*readings.bounds())
        if domain.dimension != readings.dimension:
            raise ValueError(f"X has {readings.dimension} columns, but domain has {domain.dimension} dimensions")
        columns, targets = column_names(X) or (earlier.names if earlier else None), math.prod(readings.target_shape)
        prior = Prior.checked(
            self.operator, domain, self.source, self.conditions, self.norm, self.fit_intercept, columns, targets
        )
        settings = prior.settings(self.smoothness, self.lambda_sobolev, self.lambda_pde, self.length_scale)
        basis = None if is_auto(self.modes) else Basis.from_setting(domain.torus, self.modes)
        if basis is not None and prior.fit_intercept:
            basis = basis.with_constant()
        return Request(
            prior, settings, basis, choice(self.solver, "solver", "auto", "cholesky", "cg"), readings.target_shape
        )

    def predict(self, X: Any, return_std: bool = False, operator: Operator | None = None) -> Any:
        """The field, or an operator applied to it, at the rows of X. Dask input gives lazy output.

        With `return_std`, also its posterior standard deviation, which leaves out the noise of a new reading.
        """
        posterior, lazy = self._posterior, is_dask(X)
        rows = no_rows(X, self._is_on_a_line()) if lazy else as_points(X, takes_vector=self._is_on_a_line())
        self._check_columns(X, len(rows.x))
        if isinstance(operator, Operator) and set(operator.unknowns) <= set(posterior.prior.unknowns):
            operator = operator.substitute(posterior.settings.unknowns)
        applied, shape = posterior.field.check_axes(X, operator), self._fit.request.target_shape
        functions = (
            functools.partial(f, operator=applied) for f in (posterior.field.at, posterior.std)[: 1 + bool(return_std)]
        )
        results = tuple(map_rows(function, X, shape) if lazy else function(rows) for function in functions)
        return results if return_std else results[0]

    def sample_fields(self, count: int, random_state: Any = None) -> Field:
        """Draws from the posterior, as one `Field` whose values have a column per draw."""
        return self._posterior.draw(integer(count, "count"), generator(random_state))

    def summary(self) -> Summary:
        """The resolved settings, the noise, the effective dimension, the PDE's residual and how much it helped."""
        return Summary.of(self._posterior, self.unknowns_std_)

    @property
    def _posterior(self) -> Posterior:
        self._require_fit()
        return self._fit.solution[0]

    @property
    def field_(self) -> Field:
        return self._posterior.field

    @property
    def noise_std_(self) -> Any:
        """Of a reading of average weight, for each target."""
        sums = self._posterior.sums
        variance = self._posterior.noise_variance * (sums.weight / (sums.weight + sums.unused_weight))
        return np.sqrt(variance).reshape(self._fit.request.target_shape)[()]

    @property
    def effective_dimension_(self) -> float:
        """The degrees of freedom that the fit spends: the trace of its hat matrix."""
        return self._posterior.effective_dimension

    @property
    def unknowns_(self) -> dict[str, float]:
        return dict(self._posterior.settings.unknowns)

    @property
    def unknowns_std_(self) -> dict[str, float]:
        self._require_fit()
        return dict(self._fit.solution[1])

    @property
    def n_samples_seen_(self) -> int:
        """Rows of non-zero weight."""
        self._require_fit()
        return self._fit.sums.rows

    @property
    def domain_(self) -> Domain:
        self._require_fit()
        return self._fit.request.prior.domain

    @property
    def operator_(self) -> Operator | None:
        operator = self._posterior.prior.operator
        return None if operator is None else operator.substitute(self.unknowns_)

    @property
    def conditions_(self) -> tuple[Condition, ...]:
        pairs = zip(self._posterior.prior.conditions, self._posterior.settings.condition_weights, strict=True)
        return tuple(condition.resolved(weight, self.unknowns_) for condition, weight in pairs)

    @property
    def smoothness_(self) -> int:
        return self._posterior.settings.smoothness

    @property
    def lambda_sobolev_(self) -> float:
        return self._posterior.settings.lambda_sobolev

    @property
    def lambda_pde_(self) -> float:
        return self._posterior.settings.lambda_pde

    @property
    def length_scale_(self) -> np.ndarray:
        return self._posterior.settings.length_scale.copy()

    @property
    def modes_(self) -> tuple[int, ...] | np.ndarray:
        return self._posterior.basis.setting

    @property
    def solver_(self) -> str:
        return self._posterior.solver
