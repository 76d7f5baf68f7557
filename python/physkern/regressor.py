"""The main estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from physkern._estimator import Regressor
from physkern._inputs import as_readings, choice, column_names
from physkern._memory import require_memory
from physkern.basis import Basis
from physkern.domains import Box, Domain
from physkern.domains.base import as_domain
from physkern.field import Field
from physkern.operators import Operator
from physkern.posterior import Posterior
from physkern.prior import Prior, Settings
from physkern.sobolev import sobolev_weights
from physkern.sums import COARSEST_TOLERANCE, FINEST_TOLERANCE, Sums


class PhysicsInformedRegressor(Regressor):
    """Reconstructs a field from noisy readings and a linear PDE that roughly holds."""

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
        rows = as_readings(X, y, sample_weight, self._is_on_a_line())
        domain = Box.spanning(*Box.bounds_of(rows)) if self.domain is None else as_domain(self.domain)
        if domain.dimension != len(rows.x):
            raise ValueError(f"X has {len(rows.x)} columns, but domain has {domain.dimension} dimensions")
        prior = Prior.checked(
            self.operator,
            domain,
            self.source,
            self.conditions,
            self.norm,
            self.fit_intercept,
            column_names(X),
            len(rows.y),
        )
        settings = prior.settings(self.smoothness, self.lambda_sobolev, self.lambda_pde, self.length_scale)
        choice(self.solver, "solver", "auto", "cholesky")
        basis = Basis.from_setting(domain.torus, self.modes)
        basis = basis.with_constant() if self.fit_intercept else basis
        require_memory(basis.size**2, f"the matrix for modes with {basis.size:,} functions", "lower modes")
        sums = Sums.of(rows, basis, _tolerance(basis, settings))
        self._posterior = Posterior(prior, settings, basis, sums, rows.target_shape)
        self._remember_columns(X, domain.dimension)
        return self

    def _is_on_a_line(self) -> bool:
        return any(getattr(given, "dimension", None) == 1 for given in (self.operator, self.domain))

    def predict(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        return self.field_.at(self._read_points(X, self._is_on_a_line()), self.field_.check_axes(X, operator))

    @property
    def field_(self) -> Field:
        self._require_fit()
        return self._posterior.field

    @property
    def effective_dimension_(self) -> float:
        self._require_fit()
        return self._posterior.effective_dimension

    @property
    def domain_(self) -> Domain:
        self._require_fit()
        return self._posterior.prior.domain


def _tolerance(basis: Basis, settings: Settings) -> float:
    corner = (2 * np.pi * np.array(basis.extent) * settings.length_scale / basis.torus.period)[None] ** 2
    penalty = settings.lambda_sobolev * basis.torus.volume * sobolev_weights(corner, settings.smoothness)[0]
    return float(np.clip(1e-5 * penalty, FINEST_TOLERANCE, COARSEST_TOLERANCE))
