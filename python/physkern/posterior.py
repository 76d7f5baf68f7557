"""The minimiser of the risk, and its spread when the penalty is read as a Gaussian prior."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from physkern._inputs import Rows
from physkern.basis import Basis
from physkern.errors import IllConditionedError
from physkern.field import Field
from physkern.forms import Form
from physkern.operators import IDENTITY
from physkern.prior import Prior, Settings
from physkern.solvers.dense import ADVICE, Cholesky, factorise, trace_of_product
from physkern.sums import Sums

_ROUNDING_LIMIT = 1e-3  # of the field's variation


class Posterior:
    def __init__(
        self, prior: Prior, settings: Settings, basis: Basis, sums: Sums, target_shape: tuple[int, ...]
    ) -> None:
        self.prior, self.settings, self.basis, self.sums = prior, settings, basis, sums
        self._theta = self._solve()
        coefficients = self._theta.copy()
        coefficients[0] += sums.shift
        self.field = Field(basis, coefficients.reshape(basis.size, *target_shape), prior.names)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_risk", "_factor")}

    @cached_property
    def _risk(self) -> Form:
        return self.sums.form(self.basis) + self.prior.penalty(self.basis, self.settings, self.sums.shift)

    @cached_property
    def _factor(self) -> Cholesky:
        return factorise(self._risk)

    @cached_property
    def effective_dimension(self) -> float:
        return trace_of_product(self._factor.inverse(), self.sums.form(self.basis).matrix())

    def _solve(self) -> np.ndarray:
        theta = self._factor.solve(self._risk.rhs)
        # A Cholesky factor is exact for a matrix that is off by about ε sqrt(A_kk A_ll). Solving for what that does to
        # the right-hand side shows the rounding error in the field, which a condition number would far overstate.
        roots = np.sqrt(self._risk.diagonal())[:, None]
        signs = np.sign(np.sin(np.arange(1.0, self.basis.size + 1) ** 2))[:, None]
        error = self._factor.solve(np.finfo(float).eps * signs * roots * _norms(roots * theta))
        allowed = _ROUNDING_LIMIT * np.sqrt(self.sums.squares / self.sums.weight)
        if not (_norms(error) <= allowed).all():  # over the torus; only the domain matters
            allowed = np.maximum(allowed, _ROUNDING_LIMIT * self._size_on_domain(theta))
            if not (self._size_on_domain(error) <= allowed).all():
                raise IllConditionedError(f"rounding errors would swamp the solution; {ADVICE}")
        return theta

    def _size_on_domain(self, coefficients: np.ndarray) -> np.ndarray:
        points = self.prior.domain.scatter(1024)
        return _norms(Field(self.basis, coefficients).at(Rows(list(points.T), []), IDENTITY)) / np.sqrt(len(points))


def _norms(columns: np.ndarray) -> np.ndarray:
    return np.sqrt((columns**2).sum(axis=0))
