"""The mean of (D f − g)² over a set of points or a domain, as a quadratic form.

The field is f = shift + h, and forms are in the coefficients of h. So their target is g − shift · D1.
"""

import functools
import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from physkern.assembly.forms import Convolution, Dense, Diagonal, Form
from physkern.assembly.linearised import Layout, Linearised, sums_against_tests
from physkern.assembly.sums import LeastSquares, boxes_fit, transforms_of
from physkern.model.domains import Domain
from physkern.model.domains.rules import Rule
from physkern.model.operators import IDENTITY, Operator, Piece
from physkern.spaces.basis import Basis
from physkern.support.memory import row_blocks
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function

_EXTRA_MODES = {1: 64, 2: 24, 3: 8}  # resolved by quadrature beyond the basis's, for coefficients and sources
_TAPER = 8  # the power at which test functions fall off towards a face
_MERGED_BOX = 1 << 18  # a product of transforms this small is multiplied out, which speeds up assembly


def over_points(basis: Basis, operator: Operator, rows: Rows, values: np.ndarray, shift: np.ndarray) -> Form:
    """Weighted by the rows' weights, if they have any. `values` has a row per point."""
    pieces, points = operator.pieces(), rows.points
    multipliers = [piece.multiplier(points) for piece in pieces]
    targets = values - shift * sum(piece.on_constants * p for piece, p in zip(pieces, multipliers, strict=True))
    weights = np.full(len(rows), 1 / len(rows)) if rows.weights is None else rows.weights / rows.weights.sum()
    rows = replace(rows, weights=weights)
    if not boxes_fit(basis):
        return _by_features(basis, pieces, multipliers, rows, targets)

    # One measure for each product of two multipliers, and for each multiplier times the target.
    pairs = list(itertools.combinations_with_replacement(range(len(pieces)), 2))
    products = [multipliers[a][:, 0] * multipliers[b][:, 0] for a, b in pairs]
    transforms = dict(zip(pairs, transforms_of(basis, rows, products, 2), strict=True))
    symbols = [piece.symbol(basis.omega) * basis.scale for piece in pieces]
    parts = [
        Convolution(symbols[a], symbols[b], [transforms[min(a, b), max(a, b)]])
        for a, b in itertools.product(range(len(pieces)), repeat=2)
    ]
    rhs = np.zeros((basis.size, targets.shape[1]))
    for symbol, multiplier in zip(symbols, multipliers, strict=True) if targets.any() else ():
        rhs += basis.to_real(
            symbol[:, None] * basis.pick(transforms_of(basis, rows, list((multiplier * targets).T), 1))
        )
    return Form(basis, [*parts], rhs, np.einsum("i,it,it->t", weights, targets, targets))


def _by_features(
    basis: Basis, pieces: list[Piece], multipliers: list[np.ndarray], rows: Rows, targets: np.ndarray
) -> Form:
    basis.torus.check(rows)
    total = LeastSquares(basis.size, targets.shape[1])
    for part in row_blocks(len(rows), basis.size):
        block = rows[part]
        total.add(
            basis.combine(block, pieces, [p[part] for p in multipliers], anywhere=True), targets[part], block.weights
        )
    return Form(basis, [Dense(total.gram())], total.rhs, total.squares)


def over_domain(basis: Basis, operator: Operator, domain: Domain, source: Any, shift: np.ndarray) -> Form:
    """In closed form where the coefficients and the source are constant and the domain has one; else by quadrature."""
    piece, *others = operator.pieces()
    doubled = tuple(2 * m for m in basis.extent)
    constant = not others and not piece.functions and not callable(source)
    if constant and domain.periodic.all():
        return over_torus(basis, operator, source, shift)
    if constant and (transform := _transform(domain, doubled, basis.torus.stretch)) is not None:
        symbol, target = piece.symbol(basis.omega), source - shift * piece.on_constants
        convolution = Convolution(symbol * basis.scale, symbol * basis.scale, transform)
        rhs = np.zeros((basis.size, len(target)))
        if target.any():
            means = math.prod(box.ravel()[box.size // 2 + offsets] for box, offsets in convolution.factors(basis))
            rhs = np.outer(basis.to_real(convolution.left * means), target)
        return Form(basis, [convolution], rhs, target**2)

    nodes, weights = _quadrature(basis, domain)
    values = evaluate_function(source, nodes, "source", len(shift))
    return over_points(basis, operator, Rows(list(nodes.T), [], weights), values, shift)


def _quadrature(basis: Basis, domain: Domain) -> Rule:
    extra = _EXTRA_MODES.get(domain.dimension, 0)
    return domain.quadrature(tuple(2 * m + extra for m in basis.extent), basis.torus.stretch)


def averaged_residual(
    basis: Basis, operator: Operator, domain: Domain, source: Any, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """J and c, such that Jθ − c holds the means of D f − g against smooth test functions.

    A finite basis cannot obey an equation pointwise where the field has finer detail, but it can on average. The test
    functions are the basis's own, faded out towards its highest frequencies and towards the faces of the box.
    """
    rows = fading_nodes(basis, domain)
    nodes = rows.points
    relation = replace(Linearised.of_operator(nodes, operator, np.zeros(len(rows))), rows=rows)
    on_constants = sum(part.piece.on_constants * part.multiplier for part in relation.parts)
    targets = evaluate_function(source, nodes, "source", len(shift)) - np.outer(on_constants, shift)
    design = relation.tested(Layout(basis, [np.ones(domain.dimension, bool)]))[0]
    return design, sums_against_tests(basis, rows, list(targets.T))


def nodes_of(basis: Basis, domain: Domain) -> Rows:
    """With the weights of a mean over the domain."""
    nodes, weights = _quadrature(basis, domain)
    grid = [np.unique(column) for column in nodes.T] if domain.dimension > 1 else []
    is_grid = math.prod(map(len, grid)) == len(nodes) and np.array_equal(np.lexsort(nodes.T[::-1]), range(len(nodes)))
    return Rows(list(nodes.T), [], weights, grid=grid if is_grid else None)


def fading_nodes(basis: Basis, domain: Domain) -> Rows:
    """The same, with weights that fade out towards the faces of the box."""
    rows = nodes_of(basis, domain)
    across = np.where(domain.periodic, 0, 2 * rows.points_from(domain.center) / domain.width)
    return replace(rows, weights=rows.all_weights * np.prod((1 - across**_TAPER) ** 2, axis=1))


def over_torus(basis: Basis, operator: Operator, source: float, shift: np.ndarray) -> Form:
    """With constant coefficients and a constant source, each wave is on its own."""
    (piece,) = operator.pieces()
    target = source - shift * piece.on_constants
    rhs = np.zeros((basis.size, len(target)))
    rhs[: basis.constants] = piece.on_constants * target
    return Form(basis, [Diagonal(basis.per_function(abs(piece.symbol(basis.omega)) ** 2))], rhs, target**2)


def mean_square(basis: Basis, domain: Domain) -> Form:
    """The mean of f² over the domain."""
    return over_domain(basis, IDENTITY, domain, 0.0, np.zeros(1))


def _transform(domain: Domain, modes: tuple[int, ...], stretch: np.ndarray) -> list[np.ndarray] | None:
    factors = domain.transform(modes, stretch)
    if factors is not None and math.prod(box.size for box in factors) <= _MERGED_BOX:
        return [functools.reduce(np.multiply.outer, factors)]
    return factors
