"""Thin layers, which a system follows in stretched coordinates."""

import numpy as np
import physkern as pk
import pytest
import sympy
from physkern.model.operators import Piece
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.spaces.warps import Layer, Warp, WarpedWaves
from physkern.support.rows import Rows

(dt, dx), (u,) = pk.partials("t", "x"), pk.fields("u")
SQUARE = pk.Box([0, 0], [1, 1])
BURGERS = dt(u) + u * dx(u) - pk.Unknown("nu", 1e-4, 1) * dx(dx(u))


@pytest.mark.parametrize("orders", [(), (1, 0), (0, 2), (2, 1), (1, 4)])
def test_derivatives_of_a_stretched_wave(orders):
    layers = Layer(0, 0.3, 0.05, 0, 1), Layer(1, 0.9, 0.1, 0, 1)
    waves = WarpedWaves(Basis(Torus.around(SQUARE), np.array([[1, 2]])), Warp(layers))
    axes, phase = sympy.symbols("t x"), 0
    for axis, layer, frequency in zip(axes, layers, (1, 2), strict=True):
        here, first, last = (sympy.asinh((at - layer.centre) / layer.width) for at in (axis, 0, 1))
        phase += sympy.pi * frequency * ((here - first) / (last - first) - 0.5)
    wave = sympy.sqrt(2) * sympy.cos(phase)
    points, piece = SQUARE.scatter(20), Piece((), {orders: 1.0})
    expected = sympy.lambdify(axes, wave.diff(*zip(axes, orders or (0, 0), strict=True)))(*points.T)
    np.testing.assert_allclose(waves.piece_features(Rows.at(points), piece, True)[:, 0], expected, rtol=1e-8)
    values = waves.values(Rows.at(points), [piece], np.eye(2), True, 1e-14)
    np.testing.assert_allclose(values[:, 0], expected, rtol=1e-8)


def shock(X):
    return -np.tanh((X[:, 1] - 0.6) / 0.006)


@pytest.mark.parametrize("count", [1500, 100_000])
def test_the_viscosity_of_a_standing_shock(count, tmp_path):
    rng, points = np.random.default_rng(0), pk.Box([0, 0.57], [1, 0.63]).scatter(300)
    X = rng.random((count, 2))
    model = pk.PhysicsInformedRegressor(BURGERS, domain=SQUARE).fit(X, shock(X) + rng.normal(0, 0.01, count))
    assert abs(model.unknowns_["nu"] - 0.003) < 3.5 * model.unknowns_std_["nu"] < 2e-4
    mean, std = model.predict(points, return_std=True)
    assert abs(mean - shock(points)).max() < 0.03
    assert 0.3 < np.sqrt(np.mean(((mean - shock(points)) / std) ** 2)) < 2  # of two numbers: its place and its width
    assert model.predict([[0.5, 0.6]], operator=dx) == pytest.approx(-1 / 0.006, rel=0.05)
    assert model.sample_fields(400, 0)(points).std(axis=1) == pytest.approx(std, rel=0.25)
    model.field_.save(tmp_path / "shock.npz")
    np.testing.assert_allclose(pk.Field.load(tmp_path / "shock.npz")(points), mean, atol=1e-10)


def test_the_few_rows_in_a_boundary_layer_are_no_outliers():
    def truth(X):
        t, x = X.T
        return np.log(2 + np.exp(-0.08 * t) * np.sin(4 * (x - t)) + 5 * np.exp((x - 1) / 0.005))

    rng, wall = np.random.default_rng(0), pk.Box([0, 0.98], [1, 1]).scatter(100)
    X = rng.random((1000, 2))
    equation = dt(u) + dx(u) - pk.Unknown("nu", 1e-4, 1) * (dx(dx(u)) + dx(u) ** 2)
    model = pk.PhysicsInformedRegressor(equation, domain=SQUARE).fit(X, truth(X) + rng.normal(0, 0.01, len(X)))
    assert not len(model.outliers_)
    assert np.sqrt(np.mean((model.predict(wall) - truth(wall)) ** 2)) < 0.03
