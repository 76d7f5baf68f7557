"""The compiled core against NumPy, across the sizes at which it changes route."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from physkern.support.native import core


def unit_axes(d, wraps=False):
    return np.array([[0.0, 4, -1, 1, wraps]] * d)


def points(layout, n, d, rng):
    X = rng.uniform(-1, 1, (n, d))
    return {"random": X, "sorted": np.sort(X, axis=0), "corners": np.sign(X), "one point": X[:1].repeat(n, 0)}[layout]


SIZES = [(1, 0, 9), (1, 7, 1), (1, 50, 257), (1, 50, 140_001), (1, 4000, 20_000), (2, 3, 31), (2, 8, 3000)]
SIZES += [(2, 5, 150_000), (2, 150, 3000), (3, 2, 255), (3, 4, 30_000), (4, 2, 700), (5, 1, 3000)]


@pytest.mark.parametrize("d, m, n", SIZES)
@pytest.mark.parametrize("layout", ["random", "sorted", "corners", "one point"])
@pytest.mark.parametrize("tolerance", [1e-7, 1e-11])
def test_sums_keep_their_tolerance(d, m, n, layout, tolerance):
    rng = np.random.default_rng(n)
    X, y = points(layout, n, d, rng), rng.uniform(0, 1, (2, n))
    w = rng.uniform(0, 2, n) if layout != "sorted" else None
    weights, values, count, total, squares = core.fourier_sums(
        list(X.T), unit_axes(d), w, list(y), [0.25, 0], [2 * m] * d, [m] * d, tolerance
    )
    w, y = np.ones(n) if w is None else w, y - [[0.25], [0]]
    k = np.vstack([rng.integers(-m, m + 1, (6, d)), [m] * d, [-m] * d])
    waves, rounding = np.exp(0.5j * np.pi * k @ X.T), 1e-15 * (m + 1000)
    np.testing.assert_allclose(weights[*(2 * k + 2 * m).T], waves**2 @ w, rtol=0, atol=(tolerance + rounding) * total)
    np.testing.assert_allclose(
        values[:, *(k + m).T], w * y @ waves.T, rtol=0, atol=(tolerance / 100 + rounding) * total
    )
    np.testing.assert_allclose([count, total, *squares], [n, w.sum(), *(y**2 @ w)], rtol=1e-12)


@pytest.mark.parametrize("d, m, n", SIZES)
@pytest.mark.parametrize("wraps", [False, True])
def test_series_keep_their_tolerance(d, m, n, wraps):
    rng = np.random.default_rng(n)
    X = rng.uniform(-1, 1, (n, d)) * (9 if wraps else 1)
    k = np.array(list(itertools.product(range(-m, m + 1), repeat=d)))
    c = rng.normal(size=(len(k), 2)) + 1j * rng.normal(size=(len(k), 2))
    some = rng.integers(n, size=20)
    found = core.evaluate(list(X.T), unit_axes(d, wraps), k, c, 1e-11)[some]
    np.testing.assert_allclose(
        found, (np.exp(0.5j * np.pi * X[some] @ k.T) @ c).real, rtol=0, atol=1e-11 * abs(c).sum()
    )


def test_a_table_too_large_for_one_slab():
    rng = np.random.default_rng(0)
    X, m = rng.uniform(-1, 1, (40_000, 3)), 14
    weights = core.fourier_sums(list(X.T), unit_axes(3), None, [], [], [2 * m] * 3, [m] * 3, 1e-12)[0]
    k = rng.integers(-2 * m, 2 * m + 1, (20, 3))
    np.testing.assert_allclose(weights[*(k + 2 * m).T], np.exp(0.5j * np.pi * k @ X.T).sum(axis=1), atol=1e-7)


@pytest.mark.parametrize("n", [1, 2, 47, 48, 49, 200, 385, 900])
@pytest.mark.parametrize("columns, order", [(1, "F"), (3, "C"), (101, "F"), (400, "C")])
def test_dense_algebra(n, columns, order):
    rng = np.random.default_rng(n)
    root, B = rng.normal(size=(n, 2 * n)), np.array(rng.normal(size=(n, columns)), order=order)
    L = np.zeros((n, n), order="F")
    core.add_product(L, 0.5, root, root.T, True)
    core.mirror_lower(L)
    A = 0.5 * root @ root.T
    np.testing.assert_allclose(L, A, atol=1e-11)
    assert core.cholesky(L)
    np.testing.assert_allclose(np.tril(L), np.linalg.cholesky(A), atol=1e-11)
    inverse = np.empty_like(L)
    core.invert_from_factor(L, inverse)
    np.testing.assert_allclose(np.tril(inverse), np.tril(np.linalg.inv(A)), atol=1e-11)
    for transposed in (False, True):
        solved = B.copy(order)
        core.solve_triangular(L, solved, transposed)
        expected = scipy.linalg.solve_triangular(np.tril(L), B, lower=True, trans=int(transposed))
        np.testing.assert_allclose(solved, expected, atol=1e-11)


@pytest.mark.parametrize("rows, n", [(0, 3), (1, 1), (5, 13), (300, 49), (3500, 100), (200, 800)])
def test_rows_added_to_a_factor(rows, n):
    rng = np.random.default_rng(n)
    L, B = np.asfortranarray(np.tril(rng.normal(size=(n, n)))), np.asfortranarray(rng.normal(size=(rows, n)))
    expected = L @ L.T + B.T @ B
    core.add_rows_to_factor(L, B)
    np.testing.assert_allclose(np.tril(L) @ np.tril(L).T, expected, atol=1e-10)


@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_cholesky_reports_a_bad_pivot(value):
    A = np.eye(300, order="F")
    A[250, 250] = value
    assert not core.cholesky(A)


@pytest.mark.parametrize("values", [np.repeat(0.8 ** np.arange(30), 20), np.r_[5.0, 3, 3, np.zeros(300)], np.ones(70)])
def test_lanczos_keeps_every_copy_of_an_eigenvalue(values):
    found, vectors = core.largest_eigenpairs(lambda v: values[:, None] * v, len(values), 50, len(values))
    np.testing.assert_allclose(found, values[:50], atol=1e-12)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(50), atol=1e-12)
    np.testing.assert_allclose(values[:, None] * vectors, vectors * found, atol=1e-8)


def test_lanczos_reports_that_it_has_not_converged():
    values = np.linspace(1, 2, 2000)
    with pytest.raises(RuntimeError, match="of 5 eigenvalues"):
        core.largest_eigenpairs(lambda v: values[:, None] * v, 2000, 5, 40)
