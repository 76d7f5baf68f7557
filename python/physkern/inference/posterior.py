"""A fitted field and its spread. Targets that were fitted apart are put side by side."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from physkern.inference.covariance import products_with
from physkern.inference.doubts import Doubts
from physkern.inference.systems import System
from physkern.model.axes import Axes
from physkern.model.operators import Operator, multipliers
from physkern.results.field import Applied, Field
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.spaces.covariates import CovariateColumns
from physkern.spaces.space import Space
from physkern.spaces.windows import OpenSpace
from physkern.support.memory import require_memory, row_blocks
from physkern.support.rows import Rows


class Group(NamedTuple):
    """Targets that share a prior."""

    targets: np.ndarray
    system: System
    doubts: Doubts
    extrapolates: bool = False  # whether points far from the rows get the mean and the prior's spread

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

    def far_variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        """Where no row has a say: that of the prior, and that of the mean."""
        assert self.doubts.spectrum is not None
        covariance, pieces = self.system.covariance, operator.pieces()
        of_mean = covariance.factor.variances(np.eye(covariance.exact_size, 1, order="F"))
        on_constants = sum(piece.on_constants * p for piece, p in zip(pieces, multipliers(pieces, rows), strict=True))
        common = _stationary_variance(*self.doubts.spectrum, rows, operator) + of_mean * np.ravel(on_constants) ** 2
        return np.outer(np.broadcast_to(common, len(rows)), self.doubts.inflation * self.scale**2)

    def between(self, left: Rows, right: Rows, operator: Operator) -> np.ndarray:
        doubts = self.doubts
        common = doubts.inflation * self.system.covariance.between(left, right, operator)
        if doubts.tail is not None:
            basis, variances = doubts.tail
            common += products_with(basis, basis.features(left, operator, True) * variances, right, operator)
        covariance = common[:, :, None] * self.scale**2
        if doubts.deviations is not None:
            ends = (doubts.deviations.at(rows, operator, anywhere=True) for rows in (left, right))
            covariance += np.einsum("ajt,bjt->abt", *ends, optimize=True)
        return covariance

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


class Posterior(ABC):
    field: Field
    solver = "cholesky"

    @property
    @abstractmethod
    def noise_variance(self) -> np.ndarray:
        """Of each target."""

    @property
    @abstractmethod
    def effective_dimension(self) -> float:
        """The mean over the targets."""

    @abstractmethod
    def variance(self, rows: Rows, operator: Any) -> np.ndarray:
        """With a column per target."""

    @abstractmethod
    def between(self, left: Rows, right: Rows, operator: Any) -> np.ndarray:
        """Covariances, as (left, right, target). They may leave out a part that is taken to be independent."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Field: ...

    def forget_factors(self) -> None:  # noqa: B027
        """They are made again when they are needed."""

    def std(self, rows: Rows, operator: Applied) -> np.ndarray:
        if len(rows):
            self.field.space.check(rows)
        shape = self.field.shape_of(operator)
        require_memory(len(rows) * (2 + 2 * math.prod(shape)), f"error bars at {len(rows):,} rows", "take fewer rows")
        variance = self.variance(rows, self.field.tangent(operator))
        return np.sqrt(variance, out=variance).reshape(len(rows), *shape)

    def covariance(self, rows: Rows, operator: Applied) -> np.ndarray:
        shape = (len(rows), len(rows), *self.field.shape_of(operator))
        require_memory(4 * math.prod(shape), f"the covariance of {len(rows):,} rows", "take fewer rows")
        variance = self.std(rows, operator).reshape(len(rows), math.prod(shape[2:])) ** 2
        covariance = self.between(rows, rows, self.field.tangent(operator))
        covariance = (covariance + covariance.transpose(1, 0, 2)) / 2
        # Scaled down where it is the larger, and topped up on the diagonal, it stays positive definite.
        scales = np.sqrt(np.minimum(1, variance / (np.einsum("iit->it", covariance) + np.finfo(float).tiny)))
        covariance *= scales * scales[:, None]
        np.einsum("iit->it", covariance)[:] = variance
        return covariance.reshape(shape)


class GlobalPosterior(Posterior):
    """One prior holds all over the domain."""

    def __init__(self, groups: Sequence[Group], axes: Axes, target_shape: tuple[int, ...]) -> None:
        self.groups = groups
        self.solver = groups[0].system.solver
        self._axes = axes
        self._target_shape = target_shape
        self._targets = sum(len(group.targets) for group in groups)
        space = self._joined([block for group in groups for block in group.system.space.blocks])
        coefficients, first = np.zeros((space.size, self._targets)), 0
        for targets, system, *_ in groups:
            coefficients[first : first + system.space.size, targets] = system.theta
            coefficients[first, targets] += system.shift
            first += system.space.size
        self.with_covariates = Field(space, coefficients.reshape(space.size, *target_shape), axes)
        self.field = self._without_covariates(self.with_covariates)

    @property
    def noise_variance(self) -> np.ndarray:
        variance = np.empty(self._targets)
        for group in self.groups:
            variance[group.targets] = group.system.noise_variance
        return variance

    @property
    def effective_dimension(self) -> float:
        return sum(len(group.targets) * group.system.effective_dimension for group in self.groups) / self._targets

    def variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        variance, space = np.empty((len(rows), self._targets)), self.field.space
        for group in self.groups:
            variance[:, group.targets] = group.variance(rows, operator)
        if isinstance(space, OpenSpace) and len(rows) and space.is_beyond(rows):
            near = space.taper(rows)[:, None]
            variance = near * variance + (1 - near) * self.far_variance(rows, operator)
        return variance

    def between(self, left: Rows, right: Rows, operator: Operator) -> np.ndarray:
        covariance, space = np.empty((len(left), len(right), self._targets)), self.field.space
        for group in self.groups:
            covariance[:, :, group.targets] = group.between(left, right, operator)
        if isinstance(space, OpenSpace):
            covariance *= np.sqrt(np.outer(space.taper(left), space.taper(right)))[:, :, None]
        return covariance

    def far_variance(self, rows: Rows, operator: Operator) -> np.ndarray:
        variance = np.empty((len(rows), self._targets))
        for group in self.groups:
            variance[:, group.targets] = group.far_variance(rows, operator)
        return variance

    def forget_factors(self) -> None:
        for group in self.groups:
            group.system.forget_factors()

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
        blocks = [block for group in self.groups for block in group.blocks()]
        space = Space(self.field.basis, *blocks[1:])
        what = f"count={count:,} draws of {space.size:,} functions"
        require_memory(space.size * count * self._targets, what, "lower count")
        coefficients, first = np.zeros((space.size, count, self._targets)), 0
        for group in self.groups:
            own = coefficients[first : first + sum(block.size for block in group.blocks())]
            for part in row_blocks(count, len(own) * len(group.targets)):
                own[:, part, group.targets] = group.draw(part.stop - part.start, rng)
            first += len(own)
        draws = Field(space, coefficients.reshape(space.size, count, *self._target_shape), self._axes)
        return self._without_covariates(draws)

    def _joined(self, blocks: list[Block]) -> Space:
        assert isinstance(blocks[0], Basis)
        return (OpenSpace if self.groups[0].extrapolates else Space)(blocks[0], *blocks[1:])

    @staticmethod
    def _without_covariates(field: Field) -> Field:
        space = field.space
        kept = [index for index, block in enumerate(space.blocks) if not isinstance(block, CovariateColumns)]
        if len(kept) == len(space.blocks):
            return field
        coefficients = np.concatenate([field.coefficients[space.slices[index]] for index in kept])
        return Field(type(space)(space.basis, *(space.blocks[index] for index in kept[1:])), coefficients, field.axes)


def _stationary_variance(basis: Basis, variances: np.ndarray, rows: Rows, operator: Operator) -> np.ndarray:
    """Of an operator applied to independent waves."""
    pieces, omega = operator.pieces(), basis.per_function(basis.omega)
    sides = [(piece.symbol(omega), np.ravel(p)) for piece, p in zip(pieces, multipliers(pieces, rows), strict=True)]
    pairs = itertools.product(sides, repeat=2)
    return sum((p * q * np.sum((left.conj() * right).real * variances) for (left, p), (right, q) in pairs), np.zeros(1))
