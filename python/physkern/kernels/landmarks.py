"""Landmarks by randomly pivoted Cholesky: each is drawn in proportion to what those before it leave unexplained."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from physkern.kernels.dimension import smoother_trace
from physkern.kernels.expansion import cross
from physkern.kernels.fourier import PhysicsInformedKernel
from physkern.solvers.dense import Cholesky, gram, product
from physkern.support.memory import require_memory
from physkern.support.native import core
from physkern.support.rows import Rows

_SURVEY = 1 << 15  # rows looked at to find where the data are
_POOL_PER_LANDMARK = 4
_PROPOSALS = 64  # pivots drawn at once
_EXHAUSTED = 1e-12  # a residual this small, relative to K(x, x), is rounding error

# With this many landmarks per effective dimension, the fit differs from the exact one by under 1% of its squared error.
_PER_DIMENSION = 8
_FEWEST = 128


class Landmarks(NamedTuple):
    points: np.ndarray
    factor: Cholesky  # of their Gram matrix
    effective_dimension: float


def choose_landmarks(
    kernel: Kernel, rows: Rows, count: int, alpha: float | None, rng: np.random.Generator
) -> Landmarks:
    """Up to `count` rows: fewer if the kernel's rank runs out. With `alpha`, also estimates the effective dimension."""
    count = min(count, len(rows))
    pool_size = min(len(rows), max(1024, _POOL_PER_LANDMARK * count))
    require_memory(2 * pool_size * count, f"n_components={count}", "lower n_components")
    points, weights = _pool(rows, pool_size, rng)
    diagonal, columns = _entries(kernel, points)
    chosen, factor, residual = _pivot(diagonal, columns, weights, min(count, len(points)), rng)
    if not chosen:
        raise ValueError("the kernel is zero on every row of X")
    dimension = np.nan
    if alpha is not None:  # the part that the landmarks span, and the most that the rest can add
        spanned = smoother_trace(gram((np.sqrt(weights)[:, None] * factor).T), alpha)
        dimension = spanned + float(np.sum(weights * residual / (alpha + weights * residual)))
    return Landmarks(points[chosen], Cholesky.of_factor(factor[chosen]), dimension)


def enough_landmarks(kernel: Kernel, rows: Rows, alpha: float, most: int, rng: np.random.Generator) -> Landmarks | None:
    """As many as the effective dimension calls for, or None if that is more than `most`."""
    count = 2 * _FEWEST
    while count <= most:
        landmarks = choose_landmarks(kernel, rows, count, alpha, rng)
        wanted = _FEWEST + _PER_DIMENSION * landmarks.effective_dimension
        if wanted <= count or len(landmarks.points) < count:
            return landmarks
        count = int(min(4 * count, 1.1 * wanted))
    return None


def _pool(rows: Rows, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Candidates, with weights that stand for all the rows. Dense places are thinned, so that sparse ones get in."""
    draws = max(_SURVEY, 2 * size)
    if len(rows) <= draws:
        picked = rng.permutation(len(rows))
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights[picked].astype(float)
    else:
        picked, counts = np.unique(_draw_rows(rows, draws, rng), return_counts=True)
        shuffle = rng.permutation(len(picked))
        picked, weights = picked[shuffle], counts[shuffle].astype(float)
    points = rows.take(picked[weights > 0]).points
    weights = weights[weights > 0]
    if len(points) > size:
        cells = _cells(points, size // 2)
        order = np.argsort(cells, kind="stable")
        rank = np.empty(len(points))
        rank[order] = np.arange(len(points)) - np.searchsorted(cells[order], cells[order])
        kept = np.argsort(rank, kind="stable")[:size]  # the first of every cell, then the second, and so on
        own = cells[kept]
        points, weights = points[kept], np.bincount(cells, weights)[own] / np.bincount(own)[own]
    return points, weights / weights.sum()


def _draw_rows(rows: Rows, count: int, rng: np.random.Generator) -> np.ndarray:
    """Row numbers in proportion to their weights, without an array as long as the rows."""
    if rows.weights is None:
        return rng.integers(len(rows), size=count)
    starts = range(0, len(rows), _SURVEY)
    blocks = [rows.weights[start : start + _SURVEY] for start in starts]
    totals = np.array([block.sum(dtype=float) for block in blocks])
    shares = zip(starts, blocks, totals, rng.multinomial(count, totals / totals.sum()), strict=True)
    return np.concatenate([at + rng.choice(len(w), n, p=w.astype(float) / total) for at, w, total, n in shares if n])


def _cells(points: np.ndarray, count: int) -> np.ndarray:
    """Each point's cell in a grid of about this many, over the first few axes."""
    points = points[:, :8]
    side = max(2, round(count ** (1 / points.shape[1])))
    spans = np.maximum(np.ptp(points, axis=0), np.finfo(float).tiny)
    indices = ((points - points.min(axis=0)) / spans * side).astype(int)
    return np.ravel_multi_index(tuple(indices.T), (side,) * points.shape[1], mode="clip")


def _entries(kernel: Kernel, points: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The diagonal of the points' Gram matrix, and a function that gives some of its columns."""
    if isinstance(kernel, PhysicsInformedKernel) and not kernel.space.prefers_differences:
        whitened = kernel.space.whitened(kernel.read(points), anywhere=True)
        return np.einsum("ik,ik->i", whitened, whitened), lambda at: product(whitened, whitened[at].T)
    return np.array(kernel.diag(points), dtype=float), lambda at: cross(kernel, points, points[at])


def _pivot(
    diagonal: np.ndarray,
    columns: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The pivots, F with K ≈ F Fᵀ, and the diagonal of K − F Fᵀ."""
    factor, residual, floor = np.zeros((len(diagonal), count), order="F"), diagonal.copy(), _EXHAUSTED * diagonal
    chosen: list[int] = []
    while len(chosen) < count and (scores := np.where(residual > floor, weights * residual, 0)).any():
        size = min(_PROPOSALS, int(np.count_nonzero(scores)))
        proposed = rng.choice(len(scores), size, replace=False, p=scores / scores.sum())
        done = factor[:, : len(chosen)]
        block = np.asfortranarray(columns(proposed))
        core.add_product(block, -1.0, done, done[proposed].T, False)
        residual[proposed] = block[proposed, np.arange(size)]
        # A proposal is kept with the probability that it would still have been drawn, given those kept before it.
        shares = rng.uniform(0.01, 1, size)
        bars = shares * residual[proposed]
        thresholds = np.maximum(floor[proposed], bars)
        kept, lower = _accept(block[proposed], thresholds, count - len(chosen))
        new = Cholesky.of_factor(lower).whiten(np.asfortranarray(block[:, kept]).T).T
        factor[:, len(chosen) : len(chosen) + len(kept)] = new
        chosen += proposed[kept].tolist()
        residual = np.maximum(0, residual - np.einsum("ik,ik->i", new, new))
        residual[chosen] = 0
    return chosen, factor[:, : len(chosen)], residual


def _accept(square: np.ndarray, thresholds: np.ndarray, most: int) -> tuple[list[int], np.ndarray]:
    """Cholesky that skips each pivot at or below its threshold: the pivots kept, and their factor."""
    kept: list[int] = []
    for j, threshold in enumerate(thresholds):
        if square[j, j] > threshold and len(kept) < most:
            square[j:, j] /= np.sqrt(square[j, j])
            square[j + 1 :, j + 1 :] -= np.outer(square[j + 1 :, j], square[j + 1 :, j])
            kept.append(j)
    return kept, square[np.ix_(kept, kept)]
