"""The real Fourier basis 1, √2 cos(ω·x), √2 sin(ω·x), which is orthonormal for the mean over the torus."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from physkern.model.operators import Piece
from physkern.spaces.block import Block
from physkern.spaces.torus import Torus
from physkern.support.arguments import integer, per_axis
from physkern.support.memory import require_memory
from physkern.support.native import core
from physkern.support.rows import Rows
from physkern.support.tables import numeric

_WORKING_COPIES = 16  # doubles per function and axis that any use of a basis needs


def within_ellipsoid(reach: np.ndarray) -> np.ndarray:
    """The integer points with Σ (k_j / reach_j)² ≤ 1, in lexicographic order."""
    frequencies, room = np.empty((1, 0), np.intp), np.ones(1)
    for semi_axis in reach:  # an axis at a time, since in many dimensions the box is far too large to filter
        most = (semi_axis * np.sqrt(room)).astype(np.intp)
        counts = 2 * most + 1
        k = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - most - 1, counts)
        frequencies = np.column_stack([np.repeat(frequencies, counts, axis=0), k])
        room = np.maximum(0, np.repeat(room, counts) - (k / semi_axis) ** 2)
    return frequencies


def lexicographic(frequencies: np.ndarray) -> np.ndarray:
    """The positive one of each pair ±k, once and in order."""
    if not frequencies.size:
        return frequencies[:1]
    leading = np.take_along_axis(frequencies, (frequencies != 0).argmax(axis=1)[:, None], axis=1)
    positive = np.where(leading < 0, -frequencies, frequencies)
    positive = positive[np.lexsort(positive.T[::-1])]
    return positive[np.r_[True, np.diff(positive, axis=0).any(axis=1)]]


def is_new(frequencies: np.ndarray, known: np.ndarray) -> np.ndarray:
    both = np.concatenate([known, frequencies])
    order = np.lexsort(both.T)  # it is stable, so a known frequency comes just before its copy
    repeats = np.zeros(len(both), bool)
    repeats[order[1:]] = (both[order[1:]] == both[order[:-1]]).all(axis=1)
    return ~repeats[len(known) :]


def ball_of_size(dimension: int, functions: int) -> np.ndarray:
    """The frequencies of the largest ball with at most this many functions, or else the first on each axis."""
    reach = np.full(dimension, 1.1)
    while dimension and len(within_ellipsoid(1.1 * reach)) <= functions:
        reach *= 1.1
    return lexicographic(within_ellipsoid(reach))


class Basis(Block):
    """`frequencies` holds one of each pair ±k, the lexicographically positive one, in lexicographic order.

    The functions are the cosines of all of them, then the sines of those that are not zero.
    """

    def __init__(self, torus: Torus, frequencies: np.ndarray) -> None:
        self.torus, self.frequencies = torus, np.ascontiguousarray(frequencies, dtype=np.intp)
        self.constants = int(not frequencies[0].any())
        self.size = 2 * len(frequencies) - self.constants
        self.extent: tuple[int, ...] = tuple(abs(self.frequencies).max(axis=0).tolist())

    @classmethod
    def box(cls, torus: Torus, modes: Sequence[int]) -> Basis:
        shape = [2 * m + 1 for m in modes]
        size = math.prod(shape)
        require_memory(_WORKING_COPIES * len(modes) * size, f"modes={tuple(modes)}, {size:,} functions,", "lower modes")
        rest, columns = np.arange(size // 2, size), []
        for m in reversed(modes):
            rest, digit = np.divmod(rest, 2 * m + 1)
            columns.append(digit - m)
        return cls(torus, np.array(columns[::-1]).T)

    @classmethod
    def ellipsoid(cls, torus: Torus, reach: np.ndarray) -> Basis:
        """The corners of a box add functions but no resolution."""
        frequencies = within_ellipsoid(reach)
        return cls(torus, frequencies[len(frequencies) // 2 :])

    def radii(self, reach: np.ndarray) -> np.ndarray:
        """How far out each frequency lies, as a share of that ellipsoid."""
        return np.sqrt(((self.frequencies / reach) ** 2).sum(axis=1))

    def lowest(self, functions: int, sizes: np.ndarray | None = None) -> np.ndarray:
        """A mask of the frequencies of least size that make up about this many functions."""
        sizes = self.radii(np.maximum(self.extent, 1)) if sizes is None else sizes
        mask = np.zeros(len(sizes), bool)
        mask[np.argsort(sizes, kind="stable")[: functions // 2 + 1]] = True
        return mask

    @classmethod
    def from_setting(cls, torus: Torus, modes: Any) -> Basis:
        """From the `modes` that a user gave: a number, one per axis, or a set of frequencies as rows."""
        if np.ndim(modes) < 2:
            return cls.box(torus, [integer(m, "modes", 0) for m in per_axis(modes, torus.dimension, "modes")])
        given = numeric(modes, "modes")
        if (
            given.shape[1:] != (torus.dimension,)
            or not len(given)
            or not (abs(given) < 2**31).all()
            or (given % 1).any()
        ):
            raise ValueError(f"modes as a set must have rows of {torus.dimension} integers, got shape {given.shape}")
        unique = np.unique(given.astype(np.intp), axis=0)
        if not np.array_equal(unique, -unique[::-1]):
            raise ValueError("modes as a set must hold -k for each frequency k")
        return cls(torus, unique[len(unique) // 2 :])

    def union(self, frequencies: np.ndarray) -> Basis:
        return Basis(self.torus, lexicographic(np.concatenate([self.frequencies, frequencies])))

    def intersection(self, other: Basis) -> Basis:
        return Basis(self.torus, self.frequencies[~is_new(self.frequencies, other.frequencies)])

    def with_constant(self) -> Basis:
        return self if self.constants else self.union(np.zeros((1, self.torus.dimension), np.intp))

    @property
    def setting(self) -> tuple[int, ...] | np.ndarray:
        """The inverse of `from_setting`."""
        if self.size == math.prod(2 * m + 1 for m in self.extent):
            return self.extent
        return np.concatenate([-self.frequencies[self.constants :][::-1], self.frequencies])

    @property
    def product_box(self) -> int:
        """How many frequencies the box has that holds all products of two of our functions."""
        return math.prod(4 * m + 1 for m in self.extent)

    def __reduce__(self) -> tuple[Any, ...]:
        return Basis, (self.torus, self.frequencies)

    @cached_property
    def omega(self) -> np.ndarray:
        return self.frequencies * (2 * np.pi / self.torus.period)

    @cached_property
    def scale(self) -> np.ndarray:
        scale = np.full(len(self.frequencies), math.sqrt(2))
        scale[: self.constants] = 1
        return scale

    def per_function(self, per_frequency: np.ndarray) -> np.ndarray:
        return np.concatenate([per_frequency, per_frequency[self.constants :]])

    def to_real(self, values: np.ndarray) -> np.ndarray:
        """The real parts, which belong to the cosines, above the imaginary parts, which belong to the sines."""
        return np.concatenate([values.real, values.imag[self.constants :]])

    def to_complex(self, coefficients: np.ndarray) -> np.ndarray:
        """The z for which θ·φ = Re Σ z_k scale_k e_k."""
        values = coefficients[: len(self.frequencies)].astype(complex)
        values.imag[self.constants :] = -coefficients[len(self.frequencies) :]
        return values

    def offsets(self, shape: tuple[int, ...], first_axis: int = 0) -> np.ndarray:
        """Where each frequency lies in a flattened box over some of the axes, from the centre of that box."""
        strides = [math.prod(shape[j + 1 :]) for j in range(len(shape))]
        return self.frequencies[:, first_axis : first_axis + len(shape)] @ np.array(strides)

    def pick(self, boxes: np.ndarray) -> np.ndarray:
        """Our frequencies out of a stack of centred boxes, with a column per box."""
        flat = boxes.reshape(len(boxes), math.prod(boxes.shape[1:]))
        return flat[:, flat.shape[1] // 2 + self.offsets(boxes.shape[1:])].T

    def positions_in(self, larger: Basis) -> np.ndarray:
        """The index of each of our functions in a basis that holds them all."""
        both = np.concatenate([larger.frequencies, self.frequencies])
        cosines = np.unique(both, axis=0, return_inverse=True)[1].ravel()[len(larger.frequencies) :]
        return np.concatenate([cosines, cosines[self.constants :] + len(larger.frequencies) - larger.constants])

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        symbol = piece.symbol(self.omega) * self.scale
        return self.torus.run(rows, lambda axes: core.features(rows.x, axes, self.frequencies, symbol), anywhere)

    def series(self, pieces: list[Piece], coefficients: np.ndarray) -> np.ndarray:
        """Complex coefficients, with a column for each piece of an operator and each function."""
        own = self.to_complex(coefficients) * self.scale[:, None]
        return np.concatenate([piece.symbol(self.omega)[:, None] * own for piece in pieces], axis=1)

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        series = self.series(pieces, coefficients)
        return self.torus.run(
            rows, lambda axes: core.evaluate(rows.x, axes, self.frequencies, series, tolerance), anywhere
        )
