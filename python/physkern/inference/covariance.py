"""The posterior covariance (T + P)⁻¹, in units of the noise variance over n."""

from __future__ import annotations

import itertools

import numpy as np

from physkern.assembly.forms import Form
from physkern.inference.stationary import Density
from physkern.model.operators import Operator, multipliers
from physkern.solvers.dense import Cholesky, factorise
from physkern.solvers.gaussian import Solver
from physkern.solvers.variance import variances
from physkern.spaces.space import Space
from physkern.support.rows import Rows

_EXACT_FUNCTIONS = 4000


class Covariance:
    """Exact, from a factor."""

    def __init__(self, space: Space, factor: Cholesky | Solver) -> None:
        self._space = space
        self.factor = factor
        self.exact_size = space.size

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        return variances(self._space, self.factor, rows, operator)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.factor.draw(count, rng)

    def effective_dimension(self, data: Form) -> float:
        assert isinstance(self.factor, Cholesky)
        return float(self.factor.whiten_both_sides(data.matrix()).trace())


class SplitCovariance(Covariance):
    """Exact on the least penalised frequencies, and locally stationary on the others."""

    def __init__(self, risk: Form, penalty: np.ndarray, density: Density) -> None:
        basis = risk.basis
        self._low = basis.lowest(_EXACT_FUNCTIONS, penalty[: len(basis.frequencies)] * basis.frequencies.any(axis=1))
        exact = risk.restricted(self._low)
        super().__init__(Space(exact.basis), factorise(exact))
        self._whole, self._high, self._density = basis, ~basis.per_function(self._low), density
        self._omega, self._penalty = basis.per_function(basis.omega)[self._high], penalty[self._high]

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        out, pieces = super().variance(rows, operator), operator.pieces()
        if not len(rows) or not len(self._penalty):
            return out
        # The sum over frequencies depends on a row only through its density, so it is tabulated.
        floor = self._penalty.min()
        logs = np.log(self._density.at(rows) + floor)
        knots = np.arange(np.floor(4 * logs.min()), np.ceil(4 * logs.max()) + 1) / 4
        sides = [
            (piece.symbol(self._omega), np.ravel(p)) for piece, p in zip(pieces, multipliers(pieces, rows), strict=True)
        ]
        for (left, p), (right, q) in itertools.product(sides, repeat=2):
            products = (left.conj() * right).real
            table = [np.sum(products / (np.exp(knot) - floor + self._penalty)) for knot in knots]
            out += p * q * np.interp(logs, knots, table)
        return out

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        out, typical = np.empty((self._whole.size, count)), np.median(self._density.on_domain)
        out[~self._high] = super().draw(count, rng)
        out[self._high] = rng.standard_normal((len(self._penalty), count)) / np.sqrt(typical + self._penalty)[:, None]
        return out

    def effective_dimension(self, data: Form) -> float:
        high = self._density.average(lambda rho: rho / (rho + self._penalty)).sum()
        return super().effective_dimension(data.restricted(self._low)) + float(high)
