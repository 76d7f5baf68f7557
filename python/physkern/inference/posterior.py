"""A fitted field and its spread. Targets that were fitted apart are put side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from physkern.inference.doubts import Doubts
from physkern.inference.systems import System
from physkern.model.axes import Axes
from physkern.model.operators import Operator, multipliers
from physkern.results.field import Field
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.spaces.covariates import CovariateColumns
from physkern.spaces.space import Space
from physkern.support.memory import require_memory, row_blocks
from physkern.support.rows import Rows


class Group(NamedTuple):
    """Targets that share a prior."""

    targets: np.ndarray
    system: System
    doubts: Doubts

    @property
    def scale(self) -> np.ndarray:
        """The unit of each target's prior and posterior spreads."""
        return np.sqrt(self.system.noise_variance / self.system.count)

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        doubts = self.doubts
        common = doubts.inflation * self.system.covariance.variance(rows, operator)
        if doubts.tail is not None and len(rows):
            common += _stationary_variance(*doubts.tail, rows, operator)
        variance = np.outer(common, self.scale**2)
        if doubts.deviations is not None:
            for part in row_blocks(len(rows), doubts.deviations.coefficients[0].size):
                variance[part] += (doubts.deviations.at(rows[part], operator, anywhere=True) ** 2).sum(axis=1)
        return variance

    def blocks(self) -> list[Block]:
        """Those of a draw."""
        doubts = self.doubts
        moved = () if doubts.deviations is None else doubts.deviations.space.blocks
        return [*self.system.space.blocks, *moved, *(doubts.tail or ())[:1]]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Coefficients, as (function, draw, target)."""
        system, doubts, shape = self.system, self.doubts, (count, len(self.targets))
        noise = system.covariance.draw(count * len(self.targets), rng).reshape(-1, *shape)
        parts = [system.theta[:, None] + np.sqrt(doubts.inflation) * self.scale * noise]
        parts[0][0] += system.shift
        if doubts.deviations is not None:
            changes = doubts.deviations.coefficients
            parts.append(np.einsum("kjt,jc->kct", changes, rng.standard_normal((changes.shape[1], count))))
        if doubts.tail is not None:
            roots = np.sqrt(doubts.tail[1])[:, None, None]
            parts.append(roots * self.scale * rng.standard_normal((len(roots), *shape)))
        return np.concatenate(parts)


class Posterior:
    def __init__(self, groups: Sequence[Group], axes: Axes, target_shape: tuple[int, ...]) -> None:
        self.groups = groups
        self._axes = axes
        self._target_shape = target_shape
        self._targets = sum(len(group.targets) for group in groups)
        space = _joined([block for group in groups for block in group.system.space.blocks])
        coefficients, first = np.zeros((space.size, self._targets)), 0
        for targets, system, _ in groups:
            coefficients[first : first + system.space.size, targets] = system.theta
            coefficients[first, targets] += system.shift
            first += system.space.size
        self.with_covariates = Field(space, coefficients.reshape(space.size, *target_shape), axes)
        self.field = _without_covariates(self.with_covariates)

    @property
    def noise_variance(self) -> np.ndarray:
        variance = np.empty(self._targets)
        for group in self.groups:
            variance[group.targets] = group.system.noise_variance
        return variance

    @property
    def effective_dimension(self) -> float:
        """The mean over the targets."""
        return sum(len(group.targets) * group.system.effective_dimension for group in self.groups) / self._targets

    def std(self, rows: Rows, operator: Operator) -> np.ndarray:
        if len(rows):
            self.field.basis.torus.check(rows)
        require_memory(len(rows) * (2 + 2 * self._targets), f"error bars at {len(rows):,} rows", "take fewer rows")
        variance = np.empty((len(rows), self._targets))
        for group in self.groups:
            variance[:, group.targets] = group.variance(rows, operator)
        return np.sqrt(variance, out=variance).reshape(len(rows), *self._target_shape)

    def effects(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The slope on each of `count` covariates and its standard error, with a column per target."""
        slopes, errors = np.empty((2, count, self._targets))
        for group in self.groups:
            units = np.eye(group.system.space.size, count, count - group.system.space.size, order="F")
            slopes[:, group.targets] = group.system.theta[-count:]
            variances = group.doubts.inflation * group.system.covariance.factor.variances(units)
            errors[:, group.targets] = np.outer(np.sqrt(variances), group.scale)
        return slopes, errors

    def draw(self, count: int, rng: np.random.Generator) -> Field:
        space = _joined([block for group in self.groups for block in group.blocks()])
        what = f"count={count:,} draws of {space.size:,} functions"
        require_memory(space.size * count * self._targets, what, "lower count")
        coefficients, first = np.zeros((space.size, count, self._targets)), 0
        for group in self.groups:
            own = coefficients[first : first + sum(block.size for block in group.blocks())]
            for part in row_blocks(count, len(own) * len(group.targets)):
                own[:, part, group.targets] = group.draw(part.stop - part.start, rng)
            first += len(own)
        return _without_covariates(
            Field(space, coefficients.reshape(space.size, count, *self._target_shape), self._axes)
        )


def _without_covariates(field: Field) -> Field:
    space = field.space
    kept = [index for index, block in enumerate(space.blocks) if not isinstance(block, CovariateColumns)]
    if len(kept) == len(space.blocks):
        return field
    coefficients = np.concatenate([field.coefficients[space.slices[index]] for index in kept])
    return Field(_joined([space.blocks[index] for index in kept]), coefficients, field.axes)


def _joined(blocks: list[Block]) -> Space:
    assert isinstance(blocks[0], Basis)
    return Space(blocks[0], *blocks[1:])


def _stationary_variance(basis: Basis, variances: np.ndarray, rows: Rows, operator: Operator) -> np.ndarray:
    """Of an operator applied to independent waves."""
    pieces, omega = operator.pieces(), basis.per_function(basis.omega)
    sides = [(piece.symbol(omega), np.ravel(p)) for piece, p in zip(pieces, multipliers(pieces, rows), strict=True)]
    pairs = itertools.product(sides, repeat=2)
    return sum((p * q * np.sum((left.conj() * right).real * variances) for (left, p), (right, q) in pairs), np.zeros(1))
