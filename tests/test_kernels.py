"""Gram matrices and the sample-space solvers."""

import pickle

import numpy as np
import physkern as pk
import pytest
from physkern.support.native import core
from reference import build, problem
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge


def kernel_of(reference, **changes):
    return pk.PhysicsInformedKernel(build(reference.terms), **(reference.settings() | changes))


@pytest.mark.parametrize(
    "reference",
    [
        *(problem(d) for d in (1, 2, 3, 4)),
        problem(2, terms={(2, 0): 1.0, (0, 2): 1.0}),
        problem(2, terms={(1, 0): 1.0, (0, 1): 2.0}),
        problem(2, periodic=True),
        problem(1, norm="domain", lambda_sobolev=1e-2),
    ],
)
def test_gram_matrices(reference):
    (X, _), (Y, _), kernel = reference.sample(60), reference.sample(7, 1), kernel_of(reference)
    gram = reference.kernel(X, X)
    atol = 1e-8 * gram.max()
    np.testing.assert_allclose(kernel(X), gram, atol=atol)
    np.testing.assert_array_equal(kernel(X), kernel(X).T)
    np.testing.assert_allclose(kernel.diag(X), gram.diagonal(), atol=atol)
    np.testing.assert_allclose(kernel(X, Y), reference.kernel(X, Y), atol=atol)
    np.testing.assert_allclose(kernel(Y, X), reference.kernel(Y, X), atol=atol)


def test_the_whole_torus_needs_no_factorisation():
    """With s = 1 and D = d/dx on a ring of length 2, the series sums to a hyperbolic cosine."""
    ring, x = pk.Box([-1], [1], periodic=True), np.linspace(-1, 1, 41)
    settings = {"smoothness": 1, "lambda_sobolev": 1.0, "lambda_pde": 3.0, "modes": 200_000}
    kernel = pk.PhysicsInformedKernel(pk.partials(1)[0], domain=ring, **settings)
    expected = np.cosh((1 - abs(x - x[:, None])) / 2) / (4 * np.sinh(0.5))
    np.testing.assert_allclose(kernel(x), expected, atol=2e-7)
    np.testing.assert_allclose(kernel(x, x[:5]), expected[:, :5], atol=2e-7)
    np.testing.assert_allclose(kernel.diag(x), expected[0, 0], atol=2e-7)
    values = 0.5 / (1 + 4 * (np.pi * np.array([0, 1, 1, 2, 2])) ** 2)
    np.testing.assert_allclose(pk.spectrum(kernel, 5).values, values, rtol=1e-12)
    assert pk.effective_dimension(kernel, "lebesgue") == pytest.approx(1 / (8**0.5 * np.tanh(0.5**0.5)), rel=1e-6)
    sample = np.linalg.eigvalsh(expected / 41)[::-1]
    np.testing.assert_allclose(pk.spectrum(kernel, 5, x).values, sample[:5], atol=1e-7)
    assert pk.effective_dimension(kernel, x) == pytest.approx(np.sum(sample / (1 + sample)), rel=1e-5)


def test_one_factorisation_that_never_goes_stale(monkeypatch):
    calls, cholesky = [], core.cholesky
    monkeypatch.setattr(core, "cholesky", lambda matrix: calls.append(1) or cholesky(matrix))
    reference = problem(2, length_scale=[0.7, 0.7])
    (X, _), kernel = reference.sample(9), kernel_of(reference)
    kernel(X), kernel.diag(X), clone(kernel)(X, X[:2])
    assert len(calls) == 1
    kernel.set_params(lambda_pde=1.0).length_scale[0] = 0.2
    expected = problem(2, lambda_pde=1.0, length_scale=[0.2, 0.7]).kernel(X, X)
    np.testing.assert_allclose(kernel(X), expected, rtol=1e-7)
    assert len(pickle.dumps(kernel)) < 3000


@pytest.mark.parametrize("norm", ["periodic", "domain"])
def test_the_series_converges_to_the_closed_form(norm):
    x, exact = np.linspace(-2, 2, 9), pk.ClosedFormKernel(2.0, 0.3, 0.5, norm=norm)
    settings = {"domain": pk.Box([-2], [2]), "smoothness": 1, "lambda_sobolev": 0.3, "lambda_pde": 0.5, "norm": norm}
    errors = [
        abs(pk.PhysicsInformedKernel(pk.partials(1)[0], modes=m, **settings)(x) - exact(x)).max() for m in (100, 400)
    ]
    assert errors[1] < 0.3 * errors[0] < 0.02
    np.testing.assert_allclose(exact.diag(x), exact(x).diagonal(), rtol=1e-14)


def test_the_closed_form_at_extreme_lengths():
    x, y = 0.3, -0.5
    assert pk.ClosedFormKernel(1, 0.01, 1, "domain")([x], [y]).item() == pytest.approx(49.854, abs=1e-3)
    assert pk.ClosedFormKernel(1, 0.01, 1)([x], [y]).item() == pytest.approx(28.304, abs=1e-3)
    assert pk.ClosedFormKernel(1e6, 2, 0)([x], [y]).item() == pytest.approx(np.exp(-0.8) / 4, rel=1e-14)
    assert pk.ClosedFormKernel(1e-9, 1, 1, "domain").diag([0.0]).item() == pytest.approx(0.5e9, rel=1e-12)
    with pytest.raises(ValueError, match="row 1 of X"):
        pk.ClosedFormKernel(1, 1, 1)([0, 1.01])


@pytest.mark.parametrize("kernel", [kernel_of(problem(1, lambda_sobolev=1e-3)), pk.ClosedFormKernel(3, 1e-3, 1e-2)])
def test_inside_scikit_learn(kernel):
    X, y = problem(1).sample(40)
    gram = kernel(X)
    expected = gram @ np.linalg.solve(gram + 40 * np.eye(40), y)
    for model in (
        KernelRidge(40, kernel=kernel),
        GaussianProcessRegressor(kernel, alpha=40),
        pk.KernelRegressor(kernel),
    ):
        np.testing.assert_allclose(clone(model).fit(X, y).predict(X), expected, atol=1e-9)
    features = Nystroem(kernel, n_components=40).fit_transform(X)
    np.testing.assert_allclose(features @ features.T, gram, atol=1e-9 * gram.max())
    assert GaussianProcessRegressor(1.0 * kernel, alpha=0.01).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("solver", ["cholesky", "nystrom", "auto"])
def test_both_views_give_one_estimator(solver):
    reference = problem(2)
    (X, y), w = reference.sample(1500), np.arange(1500) % 4
    model = pk.KernelRegressor(kernel_of(reference), solver=solver, n_components=300, random_state=0)
    model.fit(X, np.column_stack([y, -y]), w)
    expected, basis = reference.fit(X, y, w), reference.regressor().fit(X, y, w)
    np.testing.assert_allclose(model.predict(X), np.outer(expected(X), [1, -1]), atol=1e-5)
    np.testing.assert_allclose(model.kernel(X, model.landmarks_) @ model.dual_coef_, model.predict(X), atol=1e-5)
    values = reference.spectrum(X, w / w.sum())
    for fitted in (model, basis):
        assert fitted.effective_dimension_ == pytest.approx(np.sum(values / (1 + values)), rel=1e-5)


@pytest.mark.parametrize("kernel", [kernel_of(problem(2, lambda_sobolev=1.0)), Matern(0.5)])
def test_nystrom_minimises_over_its_landmarks(kernel):
    (X, y), w = problem(2).sample(40_000), np.arange(40_000) % 3
    model = pk.KernelRegressor(kernel, alpha=1e-5, solver="nystrom", n_components=15, random_state=1).fit(X, y, w)
    block = kernel(X, model.landmarks_)
    rows = np.vstack([np.sqrt(w / w.sum())[:, None] * block, np.linalg.cholesky(1e-5 * kernel(model.landmarks_)).T])
    dual = np.linalg.lstsq(rows, np.r_[np.sqrt(w / w.sum()) * y, np.zeros(15)])[0]
    np.testing.assert_allclose(model.predict(X), block @ dual, atol=1e-7)


def test_nystrom_with_repeated_rows():
    X, y = problem(2).sample(6)
    X, y = np.tile(X, (500, 1)), np.tile(y, 500)
    model = pk.KernelRegressor(RBF(), alpha=1e-3, solver="nystrom", n_components=50, random_state=0).fit(X, y)
    assert model.n_components_ == 6
    np.testing.assert_allclose(
        model.predict(X), KernelRidge(6e-3, kernel=RBF()).fit(X[:6], y[:6]).predict(X), atol=1e-9
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_automatic_landmarks_are_well_inside_the_statistical_error(clustered):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (4000, 2))
    X[200:] *= 0.02 if clustered else 1
    truth = np.sin(3 * X[:, 0]) * X[:, 1]
    y = truth + 0.1 * rng.normal(size=4000)
    auto, exact = (
        pk.KernelRegressor(Matern(1.0), alpha=1e-4, solver=solver, random_state=0).fit(X, y)
        for solver in ("auto", "cholesky")
    )
    assert auto.solver_ == "nystrom"
    assert np.mean((auto.predict(X) - exact.predict(X)) ** 2) < 0.01 * np.mean((exact.predict(X) - truth) ** 2)


def test_refusals():
    X, y = problem(2).sample(300)
    with pytest.raises(MemoryError, match="nystrom"):
        pk.KernelRegressor(RBF(), solver="cholesky").fit(np.zeros((10**6, 1)), np.zeros(10**6))
    with pytest.raises(pk.IllConditionedError, match="alpha"):
        pk.KernelRegressor(RBF(), alpha=1e-18).fit(X, y)
    with pytest.raises(ValueError, match="kernel must be"):
        pk.KernelRegressor("rbf").fit(X, y)
    with pytest.raises(ValueError, match="auto"):
        kernel_of(problem(2), lambda_pde="auto")(X)
    with pytest.raises(ValueError, match="row 0 of X lies outside"):
        pk.KernelRegressor(kernel_of(problem(2))).fit(X + 9, y)


@pytest.mark.parametrize("solver", ["cholesky", "nystrom"])
def test_a_white_kernel_is_noise_on_each_row(solver):
    (X, y), w = problem(2).sample(400), 1.0 + np.arange(400) % 3
    kernel = RBF(1.0) + kernels.DotProduct() * kernels.WhiteKernel(0.1)
    hat = kernel(X, X) @ np.linalg.inv(kernel(X) + np.diag(1e-4 * w.sum() / w))
    model = pk.KernelRegressor(kernel, alpha=1e-4, solver=solver, random_state=0).fit(X, y, w)
    np.testing.assert_allclose(model.predict(X), hat @ y, atol=1e-6)
    assert model.effective_dimension_ == pytest.approx(hat.trace(), rel=1e-5)


@pytest.mark.parametrize("lambda_pde, half_width", [(0, 300), (1e-2, 1), (1e3, 1)])
def test_nystrom_with_the_closed_form_is_that_with_any_kernel(lambda_pde, half_width):
    rng, kernel = np.random.default_rng(0), pk.ClosedFormKernel(half_width, 1e-3, lambda_pde)
    x = half_width * np.r_[-1, 1, rng.uniform(-1, 1, 40_000)][:, None]
    y, weights = np.c_[np.sin(5 * x), x**2] + rng.normal(0, 0.1, (len(x), 2)), np.arange(len(x)) % 3
    model = pk.KernelRegressor(kernel, solver="nystrom", n_components=60, random_state=0).fit(x, y, weights)
    whitened = np.linalg.solve(np.linalg.cholesky(kernel(model.landmarks_)), kernel(model.landmarks_, x))
    weighted = whitened * weights / weights.sum()
    expected = whitened.T @ np.linalg.solve(weighted @ whitened.T + np.eye(len(whitened)), weighted @ y)
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-8 * abs(expected).max())
