"""The objective of the automatic settings, against dense Gaussian algebra and finite differences."""

from dataclasses import replace

import numpy as np
import physkern as pk
import pytest
import scipy.linalg
from physkern.data.instrument import Instrument
from physkern.data.series import in_series
from physkern.inference.exact import ExactPoint
from physkern.inference.model import Model
from physkern.inference.noise import SharedError, Whitener
from physkern.inference.objective import evaluate
from physkern.solvers.gaussian import ByFunctions, ByRows, Prior
from physkern.spaces.faces import DampedWaves
from physkern.support.rows import Rows

dt, dx = pk.partials(2)
SQUARE = pk.Box([0, 0], [1, 1])


def heat(X):
    return np.exp(-2 * X[:, 1]) * np.cos(8 * X[:, 0] - 2 * X[:, 1])


def chosen(model, X, **options):
    """The task and the hypothesis that a fit arrived at."""
    model.fit(X, heat(X) + np.random.default_rng(1).normal(0, 0.05, len(X)), **options)
    return model._answer._fitted[0]


@pytest.mark.parametrize("n", [40, 400])
def test_the_evidence_is_the_likelihood_of_a_gaussian_process(n):
    X = np.random.default_rng(0).random((n, 2))
    y = heat(X) + np.random.default_rng(1).normal(0, 0.05, n)
    task, hypothesis = chosen(pk.PhysicsInformedRegressor(domain=SQUARE, fit_intercept=False, noise="white"), X)
    model, differences = Model(task, hypothesis), []
    features = pk.Field(hypothesis.basis, np.eye(hypothesis.size))(X)
    for change in (0.0, 0.7, -1.1):
        values = {name: value + change * (name in model.index) for name, value in hypothesis.values.items()}
        covariance = np.eye(n) + features * model.variances(values) @ features.T / n
        expected = (n - 1) * np.log(y @ np.linalg.solve(covariance, y) / n) + np.linalg.slogdet(covariance)[1]
        differences.append(ExactPoint(model, values).evidence - expected)
    np.testing.assert_allclose(differences, 0, atol=1e-3)


@pytest.mark.parametrize("layout", ["few rows", "many rows", "sensors"])
@pytest.mark.parametrize("operator", [None, dt - dx**2, dt - pk.Unknown("a", 0.1, 10) * dx**2])
def test_the_gradient_is_the_slope_of_the_objective(layout, operator):
    rng = np.random.default_rng(0)
    X = rng.random((600 if layout == "many rows" else 90, 2))
    if layout == "sensors":
        X[:, 1] = np.arange(90) % 5 / 4
    task, hypothesis = chosen(pk.PhysicsInformedRegressor(operator, domain=SQUARE), X)
    if layout == "sensors":
        hypothesis = hypothesis.with_errors((SharedError("offset", 0), SharedError("drift", 0)))
    model = Model(task, hypothesis)
    values = {name: value - 0.1 * (name in model.index) for name, value in hypothesis.values.items()}
    slopes = []
    for name in model.index:
        ahead, behind = (evaluate(model, values | {name: values[name] + step}).value for step in (1e-3, -1e-3))
        slopes.append((ahead - behind) / 2e-3)
    np.testing.assert_allclose(evaluate(model, values).slopes.gradient, slopes, rtol=0.01, atol=0.02)


@pytest.mark.parametrize("has_free_constant", [False, True])
def test_both_solvers_give_the_dense_posterior(has_free_constant):
    rng = np.random.default_rng(0)
    features, values = np.asfortranarray(rng.normal(size=(12, 20))), rng.normal(size=(12, 2))
    root, diagonal, pull = rng.normal(size=(8, 8)), rng.uniform(0.5, 2, 20), rng.normal(size=(20, 2))
    if has_free_constant:
        root[:, 0], diagonal[0], pull[0] = 0, 0, 0
    readings = np.asfortranarray(features.T @ features)
    total = scipy.linalg.block_diag(root.T @ root, np.zeros((12, 12))) + np.diag(diagonal) + readings
    covariance, squares = np.linalg.inv(total), (values**2).sum(axis=0)

    def prior():
        return Prior(np.asfortranarray(root.T @ root), diagonal, has_free_constant, None)

    by_functions = ByFunctions(prior(), total.copy("F"), readings, features.T @ values, squares, pull)
    by_rows = ByRows(prior(), features, values, pull)
    for solver in (by_functions, by_rows):
        np.testing.assert_allclose(solver.theta, covariance @ (features.T @ values + pull), atol=1e-10)
        np.testing.assert_allclose(solver.variances(np.eye(20, order="F")), covariance.diagonal())
        np.testing.assert_allclose(np.cov(solver.draw(40_000, rng)), covariance, atol=0.04 * covariance.max())
        assert solver.dimension == pytest.approx(np.trace(covariance @ readings))
    np.testing.assert_allclose(by_rows.excess, by_functions.excess)
    assert by_rows.log_determinant == pytest.approx(by_functions.log_determinant)


def test_shared_errors_are_whitened():
    rng = np.random.default_rng(0)
    rows = Rows([rng.random(30), np.arange(30.0) % 3], [np.zeros(30)], rng.uniform(0.3, 3, 30))
    order, series = in_series(rows)
    instrument = replace(Instrument(rows.take(order)), series=series)
    errors = [SharedError("offset", 0), SharedError("drift", 0)]
    whitener = Whitener(instrument, errors, {"offset 0": np.log(2), "drift 0": np.log(0.7), "memory 0": np.log(3)})
    shared = 2 + 0.7 * np.exp(-abs(np.subtract.outer(series.times, series.times)) / 3)
    weights = instrument.relative_weights
    covariance = np.diag(1 / weights) + np.equal.outer(series.sensors, series.sensors) * shared
    matrix = whitener(np.eye(30))
    np.testing.assert_allclose(matrix @ covariance @ matrix.T, np.eye(30), atol=1e-10)
    assert whitener.log_determinant == pytest.approx(np.linalg.slogdet(covariance * weights)[1])


@pytest.mark.parametrize("operator", [dt - dx**2, dt - dx**2 + 0.01 * dx**3 + 0.1, dt**2 - 16 * dx**2 + 0.5 * dt])
def test_waves_from_the_faces_solve_the_equation(operator):
    task, hypothesis = chosen(pk.PhysicsInformedRegressor(dt - dx**2, domain=SQUARE), SQUARE.scatter(200))
    model = Model(replace(task, problem=replace(task.problem, operator=operator)), hypothesis)
    space, points = model.space(hypothesis.values), SQUARE.scatter(50)
    assert any(isinstance(block, DampedWaves) for block in space.blocks)
    waves = pk.Field(space, np.eye(space.size)[:, hypothesis.basis.size :])
    assert abs(waves(points, operator)).max() < 1e-9 * abs(waves(points, dx**2)).max()
    step = np.array([0, 1e-6])
    slopes = (waves(points + step) - waves(points - step)) / 2e-6
    np.testing.assert_allclose(waves(points, dx), slopes, atol=1e-6 * abs(slopes).max())
