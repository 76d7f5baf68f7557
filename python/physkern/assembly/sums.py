"""All that a fit needs of its rows: sums that add over chunks and do not grow with n."""

import math
from dataclasses import dataclass, replace

import numpy as np

from physkern.assembly.forms import Convolution, Dense, Form
from physkern.spaces.basis import Basis
from physkern.spaces.grids import sums_on_grid
from physkern.support.memory import require_memory, row_blocks
from physkern.support.native import core
from physkern.support.rows import Rows

FINEST_TOLERANCE = 1e-14
COARSEST_TOLERANCE = 1e-7
_LEAST_SPREAD = 1e-130  # of y; below it, the squares of its noise would underflow


def boxes_fit(basis: Basis) -> bool:
    """Whether a box of Fourier sums is smaller than the matrix itself. It is not for few frequencies in many axes."""
    entries = basis.size**2
    return basis.product_box <= (max(2048, entries // 4) if basis.torus.dimension > 3 else max(1 << 16, entries))


def transforms_of(
    basis: Basis, rows: Rows, values: list[np.ndarray], multiple: int, tolerance: float = 10 * FINEST_TOLERANCE
) -> np.ndarray:
    """Σ w v e_k for each v, up to a multiple of the basis's extent."""
    none, modes, shift = [0] * len(rows.x), [multiple * m for m in basis.extent], [0.0] * len(values)
    if rows.grid is not None:
        weights = rows.all_weights
        return np.array([sums_on_grid(basis.torus, weights * own, rows.grid, modes) for own in values])
    return basis.torus.run(
        rows, lambda axes: core.fourier_sums(rows.x, axes, rows.weights, values, shift, none, modes, tolerance)
    )[1]


@dataclass(frozen=True)
class Sums:
    """Weighted sums over rows, with the values taken about `shift` so that a large mean costs no digits.

    If `boxed`, `of_weights` is Σ w e_k up to twice the basis's extent, and `of_values` is Σ w (y − shift) e_k, a box
    per target. Otherwise they are Σ w φφᵀ and Σ w (y − shift) φ.
    """

    basis: Basis
    boxed: bool
    of_weights: np.ndarray
    of_values: np.ndarray
    count: int  # rows of non-zero weight
    weight: float
    squares: np.ndarray  # Σ w (y − shift)²
    shift: np.ndarray
    tolerance: float  # of each wave in the sums
    unused_weight: float = 0.0  # what was stated beyond the heaviest that a row may be

    @classmethod
    def of(cls, rows: Rows, basis: Basis, tolerance: float = FINEST_TOLERANCE, heaviest: float = np.inf) -> Sums:
        """One pass over the rows, which also checks them. Weights over `heaviest` count as that."""
        if rows.weights is not None and heaviest < np.inf and heaviest < rows.weights.max() < np.inf:
            capped = np.minimum(rows.weights, heaviest, dtype=float)
            unused = float(np.sum(rows.weights - capped))
            return replace(cls.of(replace(rows, weights=capped), basis, tolerance), unused_weight=unused)
        shift = _typical_values(rows) if basis.constants else np.zeros(len(rows.y))
        if not boxes_fit(basis):
            return cls._of_features(rows, basis, shift)
        modes, doubled = basis.extent, [2 * m for m in basis.extent]
        size = basis.product_box + len(rows.y) * math.prod(2 * m + 1 for m in modes)
        require_memory(8 * size, f"the pass over the rows for modes={modes}", "lower modes")
        of_weights, of_values, count, weight, squares = basis.torus.run(
            rows,
            lambda axes: core.fourier_sums(
                rows.x, axes, rows.weights, rows.y, shift.tolist(), doubled, modes, tolerance
            ),
        )
        if not math.isfinite(weight):
            raise ValueError("the sum of sample_weight is too large for double precision; rescale it")
        return cls(basis, True, of_weights, of_values, int(count), weight, np.array(squares), shift, tolerance)

    @classmethod
    def _of_features(cls, rows: Rows, basis: Basis, shift: np.ndarray) -> Sums:
        require_memory(2 * basis.size**2, f"modes with {basis.size:,} functions", "lower modes")
        rows.check_finite()
        basis.torus.check(rows)
        total = LeastSquares(basis.size, len(rows.y))
        for part in row_blocks(len(rows), basis.size):
            block = rows[part].counted()
            total.add(basis.features(block, anywhere=True), block.values - shift, block.weights)
        return cls(basis, False, total.gram(), total.rhs.T, total.count, total.weight, total.squares, shift, 0.0)

    def of_targets(self, targets: np.ndarray | slice) -> Sums:
        return replace(
            self, of_values=self.of_values[targets], squares=self.squares[targets], shift=self.shift[targets]
        )

    @property
    def variance(self) -> np.ndarray:
        """Of each target about its shift."""
        return self.squares / self.weight

    @property
    def noise_floor(self) -> np.ndarray:
        """The variance below which these sums cannot tell noise from their own rounding."""
        return 1e-12 * self.variance + (1e-14 * self.shift) ** 2 + 1e-290

    def noise_variance(self, rhs: np.ndarray, fitted: np.ndarray, theta: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """R_min − Q_min, from the data's b and Tθ and the prior's mean θ₀.

        It is the data term plus (θ − θ₀)ᵀP(θ − θ₀), and P(θ − θ₀) = b − Tθ. So no large penalty has to cancel.
        """
        excess = self.variance - np.einsum("kt,kt->t", theta, rhs) - np.einsum("kt,kt->t", mean, rhs - fitted)
        return np.maximum(excess, 0) + self.noise_floor

    def covers(self, basis: Basis) -> bool:
        if basis.torus != self.basis.torus:
            return False
        if self.boxed:
            return all(m <= own for m, own in zip(basis.extent, self.basis.extent, strict=True))
        return self.basis.union(basis.frequencies).size == self.basis.size

    def about(self, shift: np.ndarray) -> Sums:
        """The same sums, taken about another shift."""
        step = self.shift - shift
        if not step.any():
            return self
        if self.boxed:
            ones = self.of_weights[tuple(slice(m, 3 * m + 1) for m in self.basis.extent)]
            totals = self.basis.pick(self.of_values)[0].real
        else:
            ones, totals = self.of_weights[0], self.of_values[:, 0]
        return replace(
            self,
            of_values=self.of_values + np.multiply.outer(step, ones),
            squares=self.squares + step * (2 * totals + step * self.weight),
            shift=shift,
        )

    def __add__(self, other: Sums) -> Sums:
        # The heavier side's shift is the nearer to the mean of both.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        light = light.about(heavy.shift)
        return replace(
            heavy,
            of_weights=heavy.of_weights + light.of_weights,
            of_values=heavy.of_values + light.of_values,
            count=heavy.count + light.count,
            unused_weight=heavy.unused_weight + light.unused_weight,
            weight=heavy.weight + light.weight,
            squares=heavy.squares + light.squares,
            tolerance=max(heavy.tolerance, light.tolerance),
        )

    def require_weight(self) -> None:
        if self.weight == 0:
            raise ValueError("sample_weight is zero for every row")

    def form(self, basis: Basis) -> Form:
        """The weighted mean of (h − (y − shift))², for h in our basis or in any part of it."""
        self.require_weight()
        if self.boxed:
            part = Convolution(basis.scale, basis.scale, [self.of_weights / self.weight])
            rhs = basis.to_real(basis.scale[:, None] * basis.pick(self.of_values)) / self.weight
            return Form(basis, [part], rhs, self.squares / self.weight)
        at = basis.positions_in(self.basis)
        matrix = Dense(self.of_weights[np.ix_(at, at)].T / self.weight)
        return Form(basis, [matrix], self.of_values.T[at] / self.weight, self.squares / self.weight)


class LeastSquares:
    """The normal equations of Σ w (θ·features − y)², a block of rows at a time."""

    def __init__(self, size: int, targets: int) -> None:
        self._lower = np.zeros((size, size), order="F")
        self.rhs = np.zeros((size, targets), order="F")
        self.squares, self.weight, self.count = np.zeros(targets), 0.0, 0

    def add(self, features: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> None:
        """Overwrites `features`."""
        if weights is not None:
            root = np.sqrt(weights, dtype=float)[:, None]
            features *= root
            values = values * root
        core.add_product(self._lower, 1.0, features.T, features, True)
        core.add_product(self.rhs, 1.0, features.T, np.asfortranarray(values), False)
        self.squares += (values**2).sum(axis=0)
        self.weight += len(features) if weights is None else float(weights.sum(dtype=float))
        self.count += len(features) if weights is None else int(np.count_nonzero(weights))

    def gram(self) -> np.ndarray:
        core.mirror_lower(self._lower)
        return self._lower


def _typical_values(rows: Rows) -> np.ndarray:
    """A median of each target over a few rows that count. Constant values get their exact value."""
    step = max(1, len(rows) // 32)
    picked: slice | np.ndarray = slice(None, None, step)
    if rows.weights is not None:
        picked = step * np.flatnonzero(rows.weights[picked] > 0)
        if not len(picked):
            if (first := rows.find(lambda part: np.asarray(part.weights) > 0)) is None:
                return np.zeros(len(rows.y))
            picked = np.array([first])
    samples = [np.sort(column[picked]) for column in rows.y]
    if any(0 < abs(float(sample[-1]) - float(sample[0])) < _LEAST_SPREAD for sample in samples):
        raise ValueError(f"y varies by under {_LEAST_SPREAD:g}, which is too little for double precision; rescale it")
    return np.array([sample[len(sample) // 2] for sample in samples], dtype=float)
