"""Least squares in square-root form, which keeps the digits that normal equations lose."""

import numpy as np

from physkern.solvers.dense import Cholesky
from physkern.support.native import core


class SquareRoot:
    """The transposed triangle of the QR factorisation of [ridge, 0; rows, targets], updated as rows are added."""

    def __init__(self, ridge: np.ndarray) -> None:
        self._lower = np.diag(np.append(ridge, 0.0)).T
        self.factor = Cholesky.of_factor(self._lower[:-1, :-1])  # of the normal equations; a view, so it stays current

    def add(self, *groups: tuple[np.ndarray, np.ndarray, float]) -> None:
        """Each group is rows, their targets and a scale for both. One update of many rows is cheaper than several."""
        block, first = np.empty((sum(len(rows) for rows, _, _ in groups), len(self._lower)), order="F"), 0
        for rows, targets, scale in groups:
            part, first = block[first : first + len(rows)], first + len(rows)
            np.multiply(rows, scale, out=part[:, :-1])
            part[:, -1] = scale * targets
        core.add_rows_to_factor(self._lower, block)

    @property
    def misfit(self) -> float:
        return abs(float(self._lower[-1, -1]))

    def solution(self) -> np.ndarray:
        return self.factor.colour(self._lower[-1:, :-1].T.copy())[:, 0]

    def cost_of_dropping(self, solution: np.ndarray, dropped: np.ndarray) -> float:
        """The root of what the squared misfit would gain if these coefficients had to be zero."""
        units = np.zeros((len(solution), len(dropped)), order="F")
        units[dropped, np.arange(len(dropped))] = 1
        # The gain is θᵀ C⁻¹ θ over those coefficients, with C their block of the inverse normal matrix.
        block = SquareRoot(np.zeros(len(dropped)))
        block.add((self.factor.whiten(units), np.zeros(len(solution)), 1.0))
        return float(np.linalg.norm(block.factor.whiten(solution[dropped, None])))
