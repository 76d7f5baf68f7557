"""The posterior covariance (T + P)⁻¹, in units of the noise variance over n."""

from __future__ import annotations

import itertools

import numpy as np

from physkern.assembly.forms import Form
from physkern.model.operators import Operator, multipliers
from physkern.solvers.dense import Cholesky, factorise
from physkern.stationary import Density
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.variance import variances

_EXACT_FUNCTIONS = 4000


class Covariance:
    """Exact, from a factor."""

    def __init__(self, data: Form, factor: Cholesky) -> None:
        self._data, self._basis, self._factor = data, data.basis, factor

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        return variances(self._basis, self._factor, rows, operator)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._factor.colour(rng.standard_normal((self._basis.size, count)))

    def effective_dimension(self) -> float:
        require_memory(4 * self._basis.size**2, "the effective dimension", "lower modes")
        return float(self._factor.whiten_both_sides(self._data.matrix()).trace())


class SplitCovariance(Covariance):
    """Exact on the least penalised frequencies, and locally stationary on the others."""

    def __init__(self, data: Form, risk: Form, penalty: np.ndarray, density: Density) -> None:
        basis = data.basis
        low = basis.lowest(_EXACT_FUNCTIONS, penalty[: len(basis.frequencies)])
        super().__init__(data.restricted(low), factorise(risk.restricted(low)))
        self._whole, self._high, self._density = basis, ~basis.per_function(low), density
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

    def effective_dimension(self) -> float:
        return super().effective_dimension() + float(
            self._density.average(lambda rho: rho / (rho + self._penalty)).sum()
        )
