"""The posterior covariance (T + P)⁻¹, in units of the noise variance over n."""

import itertools

import numpy as np
import scipy.spatial

from physkern.assembly.forms import Form
from physkern.inference.stationary import Density
from physkern.model.operators import Operator, multipliers
from physkern.solvers.dense import Cholesky, factorise, product
from physkern.solvers.gaussian import Solver
from physkern.solvers.variance import Variances
from physkern.spaces.block import Block
from physkern.spaces.space import Space
from physkern.support.memory import row_blocks
from physkern.support.rows import Rows

_EXACT_FUNCTIONS = 4000
_FORGOTTEN_PHASE = 1 / np.pi  # radians; it gives the exact variance beyond the end of a random walk


def products_with(block: Block, coefficients: np.ndarray, rows: Rows, operator: Operator) -> np.ndarray:
    """Of each row of coefficients, with the features of each of some rows."""
    out = np.empty((len(coefficients), len(rows)))
    for part in row_blocks(len(rows), block.size):
        out[:, part] = product(coefficients, block.features(rows[part], operator, anywhere=True).T)
    return out


class Covariance:
    """Exact, from a factor."""

    def __init__(self, space: Space, factor: Cholesky | Solver) -> None:
        self._space = space
        self.factor = factor
        self.exact_size = space.size
        self._variances = Variances(space, factor)

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        return self._variances(rows, operator)

    def between(self, left: Rows, right: Rows, operator: Operator) -> np.ndarray:
        gains = self.factor.solve(self._space.features(left, operator, anywhere=True).T)
        return products_with(self._space, gains.T, right, operator)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.factor.draw(count, rng)

    def effective_dimension(self, data: Form) -> float:
        assert isinstance(self.factor, Cholesky)
        return float(self.factor.whiten_both_sides(data.matrix()).trace())


class SplitCovariance(Covariance):
    """Exact on the least penalised frequencies, and locally stationary on the others.

    The density is too smooth to show the edge of a gap. So with a sample of the rows, a wave keeps its prior variance
    wherever it has turned through a good part of a radian since the last row.
    """

    def __init__(self, risk: Form, penalty: np.ndarray, density: Density, sample: Rows | None) -> None:
        basis = risk.basis
        self._sample = sample
        self._low = basis.lowest(_EXACT_FUNCTIONS, penalty[: len(basis.frequencies)] * basis.frequencies.any(axis=1))
        exact = risk.restricted(self._low)
        super().__init__(Space(exact.basis), factorise(exact))
        self._whole, self._high, self._density = basis, ~basis.per_function(self._low), density
        self._penalty = penalty[self._high]

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        out, pieces = super().variance(rows, operator), operator.pieces()
        if not len(rows) or not len(self._penalty):
            return out
        # The sum over frequencies depends on a row only through its density, so it is tabulated.
        floor = self._penalty.min()
        logs = np.log(self._density.at(rows) + floor)
        knots = np.arange(np.floor(4 * logs.min()), np.ceil(4 * logs.max()) + 1) / 4
        whole = self._whole
        radii = whole.per_function(whole.radii(np.maximum(whole.extent, 1)))
        order = np.argsort(-radii)
        # The exact block takes the rows to show its waves alone. They cannot tell them from others at its edge.
        forgotten = np.full(whole.size, 1 / floor)
        forgotten[self._high] = 1 / self._penalty
        with np.errstate(divide="ignore"):
            unseen = np.searchsorted(-radii[order], -_FORGOTTEN_PHASE / self._phases_from_rows(rows))
        omega = whole.per_function(whole.omega)
        sides = [(piece.symbol(omega), np.ravel(p)) for piece, p in zip(pieces, multipliers(pieces, rows), strict=True)]
        for (left, p), (right, q) in itertools.product(sides, repeat=2):
            products = (left.conj() * right).real
            table = [np.sum(products[self._high] / (np.exp(knot) - floor + self._penalty)) for knot in knots]
            in_gaps = np.cumsum(np.r_[0, (products * forgotten)[order]])[unseen]
            stationary = np.interp(logs, knots, table)
            out += p * q * np.where(abs(in_gaps) > abs(stationary), in_gaps, stationary)
        return out

    def _phases_from_rows(self, rows: Rows) -> np.ndarray:
        """What the fastest wave turns through from the nearest row, beyond the spacing of the rows there."""
        if self._sample is None:
            return np.zeros(len(rows))
        torus = self._whole.torus
        rates = 2 * np.pi * np.maximum(self._whole.extent, 1) / torus.period
        tree = scipy.spatial.KDTree(rates * self._sample.points_from(torus.center), balanced_tree=False)
        distances, nearest = tree.query(rates * rows.points_from(torus.center))
        spacings = tree.query(tree.data[nearest], [1 + torus.dimension])[0][:, 0]
        return np.maximum(distances - spacings, 0)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        out, typical = np.empty((self._whole.size, count)), np.median(self._density.on_domain)
        out[~self._high] = super().draw(count, rng)
        out[self._high] = rng.standard_normal((len(self._penalty), count)) / np.sqrt(typical + self._penalty)[:, None]
        return out

    def effective_dimension(self, data: Form) -> float:
        high = self._density.average(lambda rho: rho / (rho + self._penalty)).sum()
        return super().effective_dimension(data.restricted(self._low)) + float(high)
