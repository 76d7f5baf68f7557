"""A forward problem in one given basis, by least-squares collocation."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.inference.problem import Problem
from physkern.model.operators import IDENTITY, Operator, Piece, as_operator
from physkern.results.field import Field, Solution
from physkern.solvers.qr import SquareRoot
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.arguments import is_auto
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function

SHELL = 2  # outermost modes by which an axis is judged; one alone may be idle by symmetry
_RIDGE = 1e-15  # the basis is redundant on the domain, and this picks the smallest coefficients
_ROWS_PER_FUNCTION = 1.2
_MOST_CANDIDATES = 8  # per function
_ENRICHMENTS = 3
_FINE_POINTS = 10_000


@dataclass(frozen=True)
class Attempt:
    solution: Solution
    amplification: float
    needs: np.ndarray  # the factor by which each axis's outermost modes cut the misfit; zero once that is small enough
    at_rounding: bool  # the coefficients are so large that their rounding errors are the misfit

    @property
    def error(self) -> float:
        return self.solution.error_estimate


@dataclass(frozen=True)
class _Equations:
    """An operator's values at some points."""

    pieces: list[Piece]
    points: np.ndarray
    multipliers: list[np.ndarray]
    values: np.ndarray
    weight: float

    @classmethod
    def at(cls, points: np.ndarray, operator: Operator, values: np.ndarray, weight: float = 1.0) -> _Equations:
        pieces = operator.pieces()
        return cls(pieces, points, [piece.multiplier(points) for piece in pieces], values[:, 0], weight)

    def __getitem__(self, at: Any) -> _Equations:
        return replace(
            self, points=self.points[at], multipliers=[p[at] for p in self.multipliers], values=self.values[at]
        )

    @property
    def rows(self) -> Rows:
        return Rows.at(self.points)

    def features(self, basis: Basis) -> np.ndarray:
        return basis.combine(self.rows, self.pieces, self.multipliers, anywhere=False)

    def misfits(self, field: Field) -> np.ndarray:
        return field.combine(self.rows, self.pieces, self.multipliers, False, 1e-15) - self.values


class Collocation:
    def __init__(self, problem: Problem) -> None:
        self._problem, self.domain = problem, problem.domain
        self._inside = Rows.at(self.domain.scatter(500))
        self._varies = callable(problem.source) or as_operator(problem.operator).has_functions
        self._fine: list[_Equations] = []
        self._conditions = []
        for condition in problem.conditions:
            Torus.around(self.domain).check(condition.rows)
            weight = 1.0 if is_auto(condition.weight) else float(condition.weight)
            self._conditions.append(_Equations.at(condition.points, condition.operator, condition.values, weight))

    def attempt(self, basis: Basis, tolerance: float) -> Attempt:
        """A narrow source or coefficient can slip between a small basis's points. So a success is checked on far more,
        and if it fails there, those points are candidates from then on.
        """
        attempt, scale = self._attempt(basis, tolerance)
        if attempt.error <= tolerance and self._varies and not self._fine:
            fine = self._physics_at(self.domain.scatter(_FINE_POINTS))
            if attempt.amplification * scale * _rms(fine.misfits(attempt.solution)) > tolerance:
                self._fine = [fine]
                return self._attempt(basis, tolerance)[0]
        return attempt

    def _attempt(self, basis: Basis, tolerance: float) -> tuple[Attempt, float]:
        """Also the factor that takes a misfit of the equation to a relative residual."""
        require_memory(5 * basis.size**2, f"a solve with modes of {basis.size:,} functions", "lower modes")
        blocks = [self._physics(basis), *self._conditions, *self._fine]
        counts = [int(_ROWS_PER_FUNCTION * basis.size) + 30] + [basis.size // 4 + 60] * (len(blocks) - 1)
        root, scales, groups = SquareRoot(np.full(basis.size, _RIDGE)), [], []
        # Each term is measured against its size on smooth functions, which takes out its units.
        waves = 1 + ((basis.omega * basis.torus.width / np.pi) ** 2).sum(axis=1)
        smooth = basis.per_function(waves ** -(self._problem.least_smoothness + basis.torus.dimension / 2))
        samples = [block[_sample(len(block.values), count)] for block, count in zip(blocks, counts, strict=True)]
        for sample in samples:
            rows = sample.features(basis)
            size = math.sqrt(np.einsum("ik,ik,k", rows, rows, smooth))
            scales.append(math.sqrt(sample.weight) / size if size else 0.0)
            groups.append((rows, sample.values, scales[-1]))

        # A sample leaves gaps. Where the misfit between its points is well above that on them, the worst points join.
        for round_ in range(_ENRICHMENTS + 1):
            root.add(*groups)
            groups.clear()
            solution = Solution(basis, root.solution(), self._problem.axes)
            misfits = [scale * block.misfits(solution) for scale, block in zip(scales, blocks, strict=True)]
            parts = [_rms(m) * math.sqrt(len(sample.values)) for m, sample in zip(misfits, samples, strict=True)]
            if round_ == _ENRICHMENTS or max(parts) < 3 * root.misfit:
                break
            for block, misfit, scale, count, part in zip(blocks, misfits, scales, counts, parts, strict=True):
                if part > root.misfit:
                    worst = block[np.argsort(-abs(misfit))[: count // 6]]
                    groups.append((worst.features(basis), worst.values, scale))

        noise = np.random.default_rng(0).standard_normal((basis.size, 3))
        values = Field(basis, np.column_stack([solution.coefficients, root.factor.colour(noise)])).at(
            self._inside, IDENTITY
        )
        amplification = _rms(values[:, 1:])
        field_size = _rms(values[:, 0]) or 1.0
        solution.residual = math.hypot(*parts) / field_size
        solution.error_estimate = amplification * solution.residual
        at_rounding = bool(_RIDGE * np.linalg.norm(solution.coefficients) > 0.1 * root.misfit)
        needs = np.zeros(basis.torus.dimension) if solution.error_estimate <= tolerance else _needs(root, solution)
        attempt = Attempt(solution, amplification, needs, at_rounding)
        return attempt, scales[0] * math.sqrt(len(samples[0].values)) / field_size

    def _physics(self, basis: Basis) -> _Equations:
        """At quadrature nodes, which crowd towards the boundary as collocation points must."""
        nodes = self.domain.quadrature(tuple(2 * m for m in basis.extent), Torus.around(self.domain).stretch).nodes
        return self._physics_at(nodes[_sample(len(nodes), _MOST_CANDIDATES * basis.size)])

    def _physics_at(self, nodes: np.ndarray) -> _Equations:
        return _Equations.at(
            nodes, as_operator(self._problem.operator), evaluate_function(self._problem.source, nodes, "source")
        )


def _needs(root: SquareRoot, solution: Solution) -> np.ndarray:
    basis, needs = solution.basis, []
    for axis in np.eye(basis.torus.dimension, dtype=int):
        shell = np.flatnonzero(basis.per_function(basis.radii(np.maximum(0, basis.extent - SHELL * axis) + 0.5) > 1))
        needs.append(root.cost_of_dropping(solution.coefficients, shell) / (root.misfit or 1.0) if len(shell) else 0.0)
    return np.array(needs)


def _sample(size: int, count: int) -> np.ndarray | slice:
    return slice(None) if size <= count else np.sort(np.random.default_rng(0).choice(size, count, replace=False))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
