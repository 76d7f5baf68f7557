"""The reproducing kernel Hilbert space of a penalty P in a basis φ, whose kernel is φ(x)ᵀ P⁻¹ φ(y)."""

from functools import cached_property

import numpy as np

from physkern.assembly.forms import Form
from physkern.inference.problem import Problem, Settings
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.solvers.dense import Cholesky, factorise, gram
from physkern.solvers.variance import Variances
from physkern.spaces.basis import Basis
from physkern.spaces.space import Space
from physkern.support.memory import row_blocks
from physkern.support.native import core
from physkern.support.rows import Rows

NO_SHIFT = np.zeros(1)
_SERIES_BEATS_PRODUCTS = 1500  # functions, above which an entry is cheaper as a series in x − y than as a dot product


class KernelSpace:
    def __init__(self, problem: Problem, settings: Settings, basis: Basis) -> None:
        self.problem, self.settings, self.basis = problem, settings, basis

    @cached_property
    def penalty(self) -> Form:
        return self.problem.penalty(self.basis, self.settings, NO_SHIFT)

    @cached_property
    def factor(self) -> Cholesky:
        return factorise(self.penalty)

    @property
    def prefers_differences(self) -> bool:
        return self.basis.size > _SERIES_BEATS_PRODUCTS and self.penalty.is_diagonal

    def field(self, coefficients: np.ndarray) -> Field:
        return Field(self.basis, coefficients, self.problem.axes)

    def whitened(self, rows: Rows, anywhere: bool = False) -> np.ndarray:
        """A row per point, such that the kernel is their dot product."""
        factor = self.factor
        return factor.whiten(self.basis.features(rows, anywhere=anywhere).T).T

    def sections(self, rows: Rows) -> np.ndarray:
        """The coefficients of K(x, ·), with a column per point."""
        return self.factor.colour(self.whitened(rows).T)

    def diagonal(self, rows: Rows) -> np.ndarray:
        self.basis.torus.check(rows)
        if self.penalty.is_diagonal:
            return np.full(len(rows), self._profile.coefficients @ self.basis.per_function(self.basis.scale))
        return Variances(Space(self.basis), self.factor)(rows, IDENTITY)

    def gram(self, left: Rows, right: Rows | None) -> np.ndarray:
        if self.prefers_differences:
            return self._by_differences(left, right)
        if right is None:
            return gram(self.whitened(left)).T
        if len(left) < len(right):
            return self.gram(right, left).T
        self.basis.torus.check(left)
        sections, out = self.sections(right), np.zeros((len(left), len(right)), order="F")
        for part in row_blocks(len(left), self.basis.size):
            core.add_product(out[part], 1.0, self.basis.features(left[part], anywhere=True), sections, False)
        return out

    @cached_property
    def _profile(self) -> Field:
        """On the whole torus, K(x, y) is this function at center + x − y."""
        coefficients = np.zeros(self.basis.size)
        coefficients[: len(self.basis.scale)] = self.basis.scale
        return self.field(self.factor.solve(coefficients[:, None])[:, 0])

    def _by_differences(self, left: Rows, right: Rows | None) -> np.ndarray:
        for rows in (left, right or left):
            self.basis.torus.check(rows)
        x, y = left.points, (right or left).points
        out = np.empty((len(x), len(y)), order="F")
        step = max(1, (1 << 23) // (x.size))
        for first in range(0, len(y), step):
            top = first if right is None else 0
            block = out[top:, first : first + step]
            centers = zip(x[top:].T, y[first : first + step].T, self.basis.torus.center, strict=True)
            differences = Rows([(a - b[:, None] + center).ravel() for a, b, center in centers], [])
            block.T[:] = self._profile.at(differences, IDENTITY, tolerance=1e-14).reshape(block.T.shape)
        if right is None:
            core.mirror_lower(out)
        return out
