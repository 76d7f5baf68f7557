"""How well a function matches rows, as sums that add over blocks."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from physkern.support.memory import row_blocks
from physkern.support.rows import Rows


@dataclass(frozen=True)
class Misfit:
    weight: float
    mean: np.ndarray  # of each target
    variation: np.ndarray  # Σ w (y − mean)²
    squares: np.ndarray  # Σ w (y − f)²

    @classmethod
    def of(cls, function: Callable[[Rows], np.ndarray], rows: Rows) -> Misfit:
        rows.check_finite()
        blocks = (cls._of_block(function, rows[part]) for part in row_blocks(len(rows), len(rows.y)))
        return functools.reduce(operator.add, blocks)

    @classmethod
    def _of_block(cls, function: Callable[[Rows], np.ndarray], block: Rows) -> Misfit:
        rows = block.counted()
        weights, values = rows.all_weights[:, None], rows.values
        if not len(rows):
            return cls(0.0, *np.zeros((3, len(rows.y))))
        found = function(replace(rows, weights=None)).reshape(len(rows), -1)
        if found.shape != values.shape:
            raise ValueError(f"y has {values.shape[1]} targets, but the fit has {found.shape[1]}")
        mean = values[0] + (weights * (values - values[0])).sum(axis=0) / weights.sum()
        variation = (weights * (values - mean) ** 2).sum(axis=0)
        return cls(weights.sum(), mean, variation, (weights * (values - found) ** 2).sum(axis=0))

    def __add__(self, other: Misfit) -> Misfit:
        weight = self.weight + other.weight
        share = other.weight / weight if weight else 0.0
        step = other.mean - self.mean
        variation = self.variation + other.variation + self.weight * share * step**2
        return Misfit(weight, self.mean + share * step, variation, self.squares + other.squares)

    def r_squared(self) -> float:
        """As in scikit-learn, a constant target scores 1 if it is met exactly, and else 0."""
        if not self.weight:
            raise ValueError("sample_weight is zero for every row")
        missed = (self.squares > 0).astype(float)
        return float(np.mean(1 - np.divide(self.squares, self.variation, out=missed, where=self.variation > 0)))
