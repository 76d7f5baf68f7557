"""Least squares in square-root form, which keeps the digits that normal equations lose."""

from __future__ import annotations

import numpy as np
import scipy.linalg

_FLOPS_PER_CALL = 2e10  # Ctrl-C is heard between calls


class SquareRoot:
    """The triangle R of the QR factorisation of [ridge, 0; rows, targets], updated as rows are added."""

    def __init__(self, ridge: np.ndarray) -> None:
        self._triangle = np.diag(np.append(ridge, 0.0)).T

    def add(self, rows: np.ndarray, targets: np.ndarray) -> None:
        size = len(self._triangle)
        step = max(256, int(_FLOPS_PER_CALL / (2 * size**2)))
        for first in range(0, len(rows), step):
            block = np.empty((len(rows[first : first + step]), size), order="F")
            block[:, :-1], block[:, -1] = rows[first : first + step], targets[first : first + step]
            panel = min(size, 32 if size < 1500 else 64)
            self._triangle = scipy.linalg.lapack.dtpqrt(0, panel, self._triangle, block, True, True)[0]

    @property
    def misfit(self) -> float:
        return abs(float(self._triangle[-1, -1]))

    def solution(self) -> np.ndarray:
        return self.substitute(self._triangle[:-1, -1:])[:, 0]

    def substitute(self, columns: np.ndarray, transposed: bool = False) -> np.ndarray:
        """R⁻¹ columns, or R⁻ᵀ columns."""
        leading = self._triangle[:, :-1]  # LAPACK reads its top square in place
        return scipy.linalg.lapack.dtrtrs(leading, columns, trans=int(transposed))[0]

    def cost_of_dropping(self, solution: np.ndarray, dropped: np.ndarray) -> float:
        """The root of what the squared misfit would gain if these coefficients had to be zero."""
        units = np.zeros((len(solution), len(dropped)), order="F")
        units[dropped, np.arange(len(dropped))] = 1
        # The gain is θᵀ C⁻¹ θ over those coefficients, with C their block of R⁻¹ R⁻ᵀ.
        root = np.linalg.qr(self.substitute(units, transposed=True), mode="r")
        return float(np.linalg.norm(scipy.linalg.solve_triangular(root, solution[dropped], trans="T")))
