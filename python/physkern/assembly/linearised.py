"""A linear relation between several fields and some numbers, at points; and its mean square as a matrix."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from physkern.assembly.forms import Convolution, Form
from physkern.assembly.sums import LeastSquares, Sums, boxes_fit, transforms_of
from physkern.model.operators import IDENTITY, Operator, Piece
from physkern.spaces.basis import Basis
from physkern.spaces.grids import on_grid
from physkern.spaces.warps import Orders, Warp
from physkern.support.memory import row_blocks
from physkern.support.native import core
from physkern.support.rows import Rows

_FAINTEST_TEST = 1e-3
_TOLERANCE = 1e-14


class Layout:
    """The coefficients of some fields in one basis, one field after another, and then some numbers."""

    def __init__(self, basis: Basis, depends: Sequence[np.ndarray], numbers: int = 0) -> None:
        """`depends` has for each field a mask of the axes on which it depends."""
        self.basis = basis
        self.masks = [basis.per_function(abs(basis.frequencies[:, ~axes]).sum(axis=1) == 0) for axes in depends]
        ends = np.cumsum([0, *map(np.count_nonzero, self.masks), numbers]).tolist()
        *self.slices, self.numbers = (slice(*pair) for pair in itertools.pairwise(ends))
        self.size = ends[-1]

    def unpacked(self, theta: np.ndarray) -> np.ndarray:
        """As (function, ..., field), from a vector or from columns."""
        coefficients = np.zeros((self.basis.size, *theta.shape[1:], len(self.masks)))
        for field, (mask, own) in enumerate(zip(self.masks, self.slices, strict=True)):
            coefficients[mask, ..., field] = theta[own]
        return coefficients

    def packed(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse, with zeros for the numbers."""
        parts = [column[mask] for column, mask in zip(coefficients.T, self.masks, strict=True)]
        return np.concatenate([*parts, np.zeros(self.size - self.numbers.start)])

    def of_field(self, field: int, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """Those of the basis's functions that a field has."""
        return values if self.masks[field].all() else np.compress(self.masks[field], values, axis)


class Part(NamedTuple):
    """multiplier · (an operator with constant coefficients, on one field)"""

    field: int
    piece: Piece
    multiplier: np.ndarray


class Squares(NamedTuple):
    """θᵀ matrix θ − 2 rhs·θ + constant, where the matrix is zero outside `span`."""

    span: slice
    matrix: np.ndarray
    rhs: np.ndarray
    constant: float


@dataclass(frozen=True)
class Linearised:
    """Σ parts + columns · numbers − target, at some rows."""

    rows: Rows
    parts: list[Part]
    columns: np.ndarray
    target: np.ndarray

    @classmethod
    def of_operator(cls, points: np.ndarray, operator: Operator, target: np.ndarray) -> Linearised:
        parts = [Part(0, piece, piece.multiplier(points)[:, 0]) for piece in operator.pieces()]
        return cls(Rows.at(points), parts, np.empty((len(points), 0)), target)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, at: np.ndarray | slice) -> Linearised:
        parts = [part._replace(multiplier=part.multiplier[at]) for part in self.parts]
        return Linearised(self.rows.take(at), parts, self.columns[at], self.target[at])

    def warped(self, warp: Warp) -> Linearised:
        """The same relation, between fields that are waves in stretched coordinates."""
        if not warp:
            return self
        multipliers: dict[tuple[int, Orders], np.ndarray] = defaultdict(lambda: np.zeros(len(self)))
        for field, piece, multiplier in self.parts:
            for orders, factor in warp.chain(piece, self.rows).items():
                multipliers[field, orders] += multiplier * factor
        parts = [Part(field, Piece((), {orders: 1.0}), own) for (field, orders), own in multipliers.items()]
        return replace(self, rows=warp.forward(self.rows), parts=parts)

    def features(self, layout: Layout) -> np.ndarray:
        features, rows = np.zeros((len(self), layout.size), order="F"), replace(self.rows, weights=None)
        for field, piece, multiplier in self.parts:
            own = layout.of_field(field, layout.basis.piece_features(rows, piece, True), 1)
            own *= multiplier[:, None]
            features[:, layout.slices[field]] += own
        features[:, layout.numbers] = self.columns
        return features

    def misfits(self, basis: Basis, coefficients: np.ndarray) -> np.ndarray:
        """With a column of coefficients per field, and the numbers at zero."""
        return sum(self._terms(basis, coefficients), -self.target)

    def size_of_terms(self, basis: Basis, coefficients: np.ndarray) -> float:
        """The root mean square of the largest."""
        return max(float(np.sqrt(np.mean(term**2))) for term in (self.target, *self._terms(basis, coefficients)))

    def _terms(self, basis: Basis, coefficients: np.ndarray) -> Iterator[np.ndarray]:
        for field, piece, multiplier in self.parts:
            yield multiplier * basis.values(self.rows, [piece], coefficients[:, [field]], True, 1e-15)[:, 0]

    def squares(self, layout: Layout) -> Squares:
        """The sum over the rows, with their weights."""
        basis, rows = layout.basis, self.rows
        if not boxes_fit(basis) or len(self) <= 4 * len(self.parts) ** 2 or not self.parts:
            return self._by_features(layout)
        pairs = list(itertools.combinations_with_replacement(range(len(self.parts)), 2))
        products = [self.parts[a].multiplier * self.parts[b].multiplier for a, b in pairs]
        boxes = dict(zip(pairs, transforms_of(basis, rows, products, 2), strict=True))
        span, matrix = self._matrix(layout, boxes)
        products_with = self.transposed_times(layout, np.column_stack([self.columns, self.target]))
        if self.columns.any():
            matrix[layout.numbers.start - span.start :] = products_with[span, :-1].T
        core.mirror_lower(matrix)
        return Squares(span, matrix, products_with[span, -1], float(np.sum(rows.all_weights * self.target**2)))

    def squares_from(self, sums: Sums, layout: Layout) -> Squares:
        """The same over other rows, from the sums of their targets. The multipliers must be the same at every row."""
        basis, factors = layout.basis, [float(part.multiplier[0]) for part in self.parts]
        pairs = itertools.combinations_with_replacement(range(len(self.parts)), 2)
        span, matrix = self._matrix(layout, {(a, b): factors[a] * factors[b] * sums.of_weights for a, b in pairs})
        core.mirror_lower(matrix)
        rhs = np.zeros(layout.size)
        for (field, piece, _), factor in zip(self.parts, factors, strict=True):
            own = factor * piece.symbol(basis.omega) * basis.scale * basis.pick(sums.of_values)[:, 0]
            rhs[layout.slices[field]] += layout.of_field(field, basis.to_real(own))
        return Squares(span, matrix, rhs[span], float(sums.squares[0]))

    def _matrix(self, layout: Layout, boxes: dict[tuple[int, int], np.ndarray]) -> tuple[slice, np.ndarray]:
        """Its span, and its lower triangle among the fields. `boxes` has the sums for each pair of parts."""
        basis, fields = layout.basis, sorted({part.field for part in self.parts})
        stop = layout.size if self.columns.any() else layout.slices[fields[-1]].stop
        span = slice(layout.slices[fields[0]].start, stop)
        within = [slice(own.start - span.start, own.stop - span.start) for own in layout.slices]
        matrix = np.zeros((span.stop - span.start,) * 2, order="F")
        symbols = [part.piece.symbol(basis.omega) * basis.scale for part in self.parts]
        for left, right in itertools.combinations_with_replacement(fields[::-1], 2):
            convolutions = [
                Convolution(symbols[a], symbols[b], [boxes[min(a, b), max(a, b)]])
                for a, b in itertools.product(range(len(self.parts)), repeat=2)
                if (self.parts[a].field, self.parts[b].field) == (left, right)
            ]
            block = Form(basis, [*convolutions]).lower() if left == right else unsymmetric(basis, convolutions)
            matrix[within[left], within[right]] = layout.of_field(right, layout.of_field(left, block), 1)
        return span, matrix

    def transposed_times(self, layout: Layout, values: np.ndarray) -> np.ndarray:
        """The weighted sum of each feature times each column of values."""
        basis, out = layout.basis, np.zeros((layout.size, values.shape[1]))
        if not boxes_fit(basis):
            for part in row_blocks(len(self), layout.size):
                own = self.take(part)
                out += np.einsum("ik,i,ib->kb", own.features(layout), own.rows.all_weights, values[part])
            return out
        for field, piece, multiplier in self.parts:
            sums = basis.pick(transforms_of(basis, self.rows, list(values.T * multiplier), 1))
            symbol = piece.symbol(basis.omega) * basis.scale
            out[layout.slices[field]] += layout.of_field(field, basis.to_real(symbol[:, None] * sums))
        out[layout.numbers] = np.einsum("i,ia,ib->ab", self.rows.all_weights, self.columns, values)
        return out

    def _by_features(self, layout: Layout) -> Squares:
        total = LeastSquares(layout.size, 1)
        for own in map(self.take, row_blocks(len(self), layout.size)):
            total.add(own.features(layout), own.target[:, None], own.rows.weights)
        return Squares(slice(0, layout.size), total.gram(), total.rhs[:, 0], float(total.squares[0]))

    def tested(self, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
        """J and c, such that Jθ − c holds the relation's sums against the test functions."""
        basis = layout.basis
        tests = test_sizes(basis)
        kept = basis.per_function(tests > _FAINTEST_TEST)
        design = np.zeros((np.count_nonzero(kept), layout.size), order="F")
        boxes = transforms_of(basis, self.rows, [part.multiplier for part in self.parts], 2)
        for field in {part.field for part in self.parts}:
            convolutions = [
                Convolution(tests, part.piece.symbol(basis.omega) * basis.scale, [box])
                for part, box in zip(self.parts, boxes, strict=True)
                if part.field == field
            ]
            design[:, layout.slices[field]] = layout.of_field(field, unsymmetric(basis, convolutions).T[:, kept].T, 1)
        others = sums_against_tests(basis, self.rows, [*self.columns.T, self.target])
        design[:, layout.numbers] = others[:, :-1]
        return design, others[:, -1]


def test_sizes(basis: Basis) -> np.ndarray:
    """The test functions are the basis's own, faded out towards its highest frequencies."""
    return basis.scale * np.exp(-((2 * basis.radii(np.maximum(basis.extent, 1))) ** 4))


def sums_against_tests(basis: Basis, rows: Rows, values: list[np.ndarray]) -> np.ndarray:
    tests = test_sizes(basis)
    sums = basis.to_real(tests[:, None] * basis.pick(transforms_of(basis, rows, values, 1)))
    return sums[basis.per_function(tests > _FAINTEST_TEST)]


def filtered(basis: Basis, rows: Rows, values: np.ndarray) -> np.ndarray:
    """The test functions at the rows, each times its sum against the values."""
    tests = np.where((sizes := test_sizes(basis)) > _FAINTEST_TEST, sizes, 0)[:, None]
    coefficients = basis.to_real(tests**2 / basis.scale[:, None] * basis.pick(transforms_of(basis, rows, [values], 1)))
    return values_at(basis, rows, IDENTITY.pieces(), coefficients)[:, 0]


def values_at(basis: Basis, rows: Rows, pieces: list[Piece], coefficients: np.ndarray) -> np.ndarray:
    """With a column for each piece."""
    if rows.grid is not None:
        return on_grid(basis, basis.series(pieces, coefficients), rows.grid).reshape(len(rows), -1)
    return basis.values(rows, pieces, coefficients, True, _TOLERANCE)


def unsymmetric(basis: Basis, convolutions: list[Convolution]) -> np.ndarray:
    """Their whole matrix, with a row for each function on the left."""
    matrix = Form(basis, [*convolutions]).lower()
    above = Form(basis, [Convolution(right, left, boxes) for left, right, boxes in convolutions]).lower()
    for start in range(0, basis.size, 256):  # in strips, which keeps the transposition in the cache
        stop = start + 256
        corner = matrix[start:stop, start:stop]
        corner[:] = np.tril(corner) + np.tril(above[start:stop, start:stop], -1).T
        matrix[start:stop, stop:] = above[stop:, start:stop].T
    return matrix
