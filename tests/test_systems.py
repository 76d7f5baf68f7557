"""Expressions, systems and nonlinear equations, against closed forms."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import physkern as pk
import pytest
import scipy.integrate
from physkern.assembly.linearised import Layout, Linearised, Part
from physkern.model.operators import Piece
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows
from sklearn.base import clone

dx, dy = pk.partials("x", "y")
u, v, p = pk.fields("u", "v", "p")
SQUARE = pk.Box([0, 0], [1, 1])
POINTS = 0.1 + 0.8 * SQUARE.scatter(200)


def judge(model, points, truth, error, operator=None):
    mean, std = model.predict(points, return_std=True, operator=operator)
    assert np.sqrt(np.mean((mean - truth) ** 2)) < error
    assert np.mean(abs(mean - truth) < 1.96 * std) > 0.8


def vortices(X):
    """Taylor and Green's, which solve Euler's equations."""
    x, y = 3 * X.T
    return np.c_[np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)], (np.cos(2 * x) + np.cos(2 * y)) / 4


EULER = [u * dx(w) + v * dy(w) + d(p) for w, d in ((u, dx), (v, dy))] + [dx(u) + dy(v)]


@pytest.fixture(scope="module")
def flow():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = vortices(X)[0] + rng.normal(0, 0.03, (300, 2))
    y[:100, 1] = np.nan
    y[200, 0] = 50
    return X, y, pk.PhysicsInformedRegressor(EULER, observed=[u, v], domain=SQUARE).fit(X, y)


def test_expressions_read_as_on_paper():
    assert repr(u * dx(u) - 0.1 * (dx**2)(u)) == "u*u_x - 0.1*u_xx"
    assert dx(np.sin(u * v)) == np.cos(u * v) * u * dx(v) + np.cos(u * v) * v * dx(u)
    assert (dx(u) / pk.Unknown("nu", 1, 2))._repr_latex_() == r"$\frac{u_{x}}{\nu}$"
    assert (dx(dx(u)) - 2 * dy(u)).as_operator() == dx**2 - 2 * dy


def test_a_name_stays_text():
    (odd,) = pk.fields("a); import os #$")
    solution = pk.solve(odd**3 - 8, pk.Box([0], [1]), [pk.Condition([0.5], 2, odd)])
    assert solution([0.2], odd**2) == pytest.approx(4)
    assert "#" not in odd._repr_latex_()


@pytest.mark.parametrize("count", [7, 400])
def test_the_squares_of_a_relation_are_those_of_its_features(count):
    rng = np.random.default_rng(1)
    layout = Layout(Basis.box(Torus.around(SQUARE), [3, 2]), [np.array([True, True]), np.array([True, False])], 2)
    pieces = [(0, {(1, 0): 1.0, (0, 2): -0.3}), (0, {(): 1.0}), (1, {(1, 0): 2.0})]
    parts = [Part(field, Piece((), terms), rng.normal(size=count)) for field, terms in pieces]
    rows = Rows(list(rng.random((2, count))), [], rng.random(count))
    relation = Linearised(rows, parts, rng.normal(size=(count, 2)), rng.normal(size=count))
    features, (_, matrix, rhs, constant) = relation.features(layout), relation.squares(layout)
    np.testing.assert_allclose(matrix, features.T * rows.weights @ features, atol=1e-7)
    np.testing.assert_allclose(rhs, features.T @ (rows.weights * relation.target), atol=1e-8)
    assert constant == pytest.approx(rows.weights @ relation.target**2)


def test_a_linear_expression_is_its_operator():
    rng = np.random.default_rng(2)
    X, y = rng.random((100, 2)), rng.normal(size=100)
    settings = {"smoothness": 2, "lambda_sobolev": 1e-4, "lambda_pde": 0.1, "length_scale": 1, "modes": 5}
    short = pk.PhysicsInformedRegressor(dx - dy**2, source=lambda X: X[:, 0] + 1, **settings).fit(X, y)
    long = pk.PhysicsInformedRegressor(dx(u) - dy(dy(u)) - pk.coefficient(lambda X: X[:, 0]) - 1, **settings).fit(X, y)
    mean, std = short.predict(X, return_std=True)
    np.testing.assert_allclose(long.predict(X, True, np.exp(u)), [np.exp(mean), np.exp(mean) * std], rtol=1e-7)


def test_pressure_from_velocities(flow):
    model, (velocity, pressure) = flow[2], vortices(POINTS)
    judge(model, POINTS, velocity, 0.01)
    found, std = model.predict(POINTS, return_std=True, operator=p)
    assert np.std(found - pressure) < 0.01
    assert std.min() > 0.1  # its level is anyone's guess
    judge(model, POINTS, -1.5 * np.sin(6 * POINTS[:, 0]), 0.06, dx(p))
    assert list(model.outliers_) == [200]
    np.testing.assert_allclose(model.noise_std_, 0.03, rtol=0.15)
    assert model.summary().relative_residual.max() < 0.02


def test_a_system_is_saved_pickled_drawn_and_gridded(flow, tmp_path):
    model, speed = flow[2], np.sqrt(u**2 + v**2)
    mean, std = model.predict(POINTS, True, speed)
    model.field_.save(tmp_path / "flow.npz")
    loaded = pk.Field.load(tmp_path / "flow.npz")
    np.testing.assert_array_equal(loaded(POINTS), model.predict(POINTS))
    np.testing.assert_array_equal(loaded(POINTS, speed), mean)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(POINTS, True, speed)[1], std)
    assert np.median(model.sample_fields(400, 0)(POINTS, speed).std(axis=1) / std) == pytest.approx(1, abs=0.1)
    assert model.field_.to_xarray([0.5], [0.25, 0.5], operator=[p, u]).values[0, 0, 0] == pytest.approx(
        model.predict([[0.5, 0.25]], operator=p)[0]
    )
    covariance = model.predict(POINTS[:20], operator=speed, return_cov=True)[1]
    np.testing.assert_allclose(covariance.diagonal(), std[:20] ** 2)


@pytest.mark.parametrize("way", ["frame", "stream", "dask", "readings", "units"])
def test_every_way_in_gives_one_fit(way):
    rng = np.random.default_rng(3)
    X = rng.random((200, 2))
    y = vortices(X)[0] + rng.normal(0, 0.05, (200, 2))
    model = pk.PhysicsInformedRegressor(dx(u) + dy(v), observed=[u, v], domain=SQUARE)
    expected, points, scale = clone(model).fit(X, y).predict(POINTS, operator=v), POINTS, 1
    if way == "frame":
        model.fit(pd.DataFrame({"y": X[:, 1], "x": X[:, 0], "other": 0}), pd.DataFrame(y))
    elif way == "stream":
        model.partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    elif way == "dask":
        model.fit(da.from_array(X, (70, 2)), da.from_array(y, (70, 2)))
    elif way == "readings":
        model.set_params(observed=None).fit([pk.Readings(X, y[:, 0], u), pk.Readings(X, y[:, 1], v)])
    else:
        points, scale = 1e3 * POINTS + 5e6, 1e-6
        model.set_params(domain=pk.Box([5e6] * 2, [5e6 + 1e3] * 2)).fit(1e3 * X + 5e6, scale * y)
    np.testing.assert_allclose(model.predict(points, operator=v) / scale, expected, atol=1e-3)


def test_a_false_equation_does_no_harm():
    rng = np.random.default_rng(4)
    X, spreading = rng.random((300, 2)), lambda X: np.sin(3 * X)
    model = pk.PhysicsInformedRegressor(dx(u) + dy(v), observed=[u, v])
    judge(model.fit(X, spreading(X) + rng.normal(0, 0.05, (300, 2))), POINTS, spreading(POINTS), 0.015)


@pytest.mark.parametrize("seed", range(4))
def test_unknowns_in_a_divisor_and_an_exponent_through_a_nonlinear_gauge(seed):
    (dt,), t = pk.partials("t"), np.linspace(0, 12, 150)
    truth = scipy.integrate.solve_ivp(
        lambda _, n: 0.8 * n * (1 - (n / 50) ** 1.5), (0, 12), [1], t_eval=t, rtol=1e-9
    ).y[0]
    rate, room, power = pk.Unknown("rate", 0.05, 5), pk.Unknown("room", 5, 500), pk.Unknown("power", 0.3, 4)
    model = pk.PhysicsInformedRegressor(dt(u) - rate * u * (1 - (u / room) ** power), observed=[np.log(u)])
    model.fit(t, np.log(truth) + np.random.default_rng(seed).normal(0, 0.02, len(t)))
    for name, value in {"rate": 0.8, "room": 50, "power": 1.5}.items():
        assert abs(model.unknowns_[name] - value) < 3 * model.unknowns_std_[name] < 0.3 * value


def test_a_system_on_dates():
    (dt,), hours = pk.partials("t"), np.linspace(0, 10, 100)
    table = pd.DataFrame({"t": pd.Timestamp("2025-01-01") + pd.to_timedelta(hours, "h")})
    omega = pk.Unknown("omega", 0.1, 10)
    model = pk.PhysicsInformedRegressor([dt(u) - v, dt(v) + omega**2 * u], observed=[u], time_unit="h")
    model.fit(table, np.cos(2 * hours) + np.random.default_rng(5).normal(0, 0.05, 100))
    assert model.unknowns_["omega"] == pytest.approx(2, rel=0.005)
    judge(model, table, -2 * np.sin(2 * hours), 0.04, v)


@pytest.mark.parametrize(
    "settings, columns, message",
    [
        ({"operator": EULER}, 1, "say which of the fields"),
        ({"operator": EULER, "observed": [u]}, 2, "2 columns"),
        ({"operator": EULER, "observed": [u], "source": 1}, 1, "single equation"),
        ({"operator": u * dx(u), "lambda_pde": 1}, 1, "lambda_pde"),
        ({"operator": dx(u) - pk.fields("q", axes=["t"])[0]}, 1, "axis 't'"),
        ({"operator": dx**2, "source": pk.point_source(7, 7)}, 1, "outside the domain"),
    ],
)
def test_a_bad_statement_leaves_the_last_fit(settings, columns, message):
    model = pk.PhysicsInformedRegressor().fit(POINTS, POINTS[:, 0])
    before = model.predict(POINTS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(POINTS, POINTS[:, :columns])
    np.testing.assert_array_equal(model.predict(POINTS), before)


def test_an_operator_is_called_and_not_multiplied():
    with pytest.raises(TypeError, match="call it"):
        dx * u


def test_bratus_problem_has_a_solution_only_below_its_fold():
    (d,), line, ends = pk.partials("x"), pk.Box([0], [1]), pk.Condition([0, 1], 0)
    theta, x = 3.0, np.linspace(0, 1, 11)
    solution = pk.solve(d(d(u)) + theta**2 / 2 / np.cosh(theta / 4) ** 2 * np.exp(u), line, [ends])
    np.testing.assert_allclose(
        solution(x), -2 * np.log(np.cosh((x - 0.5) * theta / 2) / np.cosh(theta / 4)), atol=1e-10
    )
    with pytest.raises(pk.ConvergenceError, match="did not settle"):
        pk.solve(d(d(u)) + 5 * np.exp(u), line, [ends])


def test_a_forward_system_in_unlike_units(tmp_path):
    (d,), x = pk.partials("x"), np.linspace(0, 1, 11)
    starts = [pk.Condition([0], 0, u), pk.Condition([0], 1e9, v)]
    pk.solve([d(u) - 4e-9 * v, d(v) + 4e9 * u], pk.Box([0], [1]), starts).save(tmp_path / "both.npz")
    solution = pk.Field.load(tmp_path / "both.npz")
    np.testing.assert_allclose(solution(x) / [1, 1e9], np.c_[np.sin(4 * x), np.cos(4 * x)], atol=1e-9)
    assert solution.error_estimate < 1e-10


@pytest.mark.parametrize("other", [pk.Condition.dirichlet(SQUARE, 1), pk.Condition.neumann(SQUARE, 1)])
def test_conditions_that_disagree_are_told_in_a_small_basis(other):
    with pytest.warns(pk.ResolutionWarning, match="disagree with each other"):
        assert pk.solve(pk.laplacian(2), SQUARE, [pk.Condition.dirichlet(SQUARE, 0), other]).basis.size < 1000


def test_a_reactant_that_nobody_measured_leaves_zero():
    (dt,), t = pk.partials("t"), np.linspace(0, 6, 80)
    truth = scipy.integrate.solve_ivp(
        lambda _, c: [-2 * c[0] ** 2, c[0] ** 2 - 0.4 * c[1]], (0, 6), [1, 0], t_eval=t, rtol=1e-9
    ).y
    first, second = pk.Unknown("first", 0.01, 100), pk.Unknown("second", 0.01, 100)
    model = pk.PhysicsInformedRegressor([dt(u) + 2 * first * u**2, dt(v) - first * u**2 + second * v], observed=[v])
    model.fit(t, truth[1] + np.random.default_rng(0).normal(0, 0.002, len(t)))
    assert abs(model.unknowns_["second"] - 0.4) < 3 * model.unknowns_std_["second"] < 0.1


def test_slips_in_a_statement_are_refused():
    with pytest.raises(ValueError, match="no =="):
        pk.PhysicsInformedRegressor(dx(u) == u).fit(POINTS, POINTS[:, 0])
    model = pk.PhysicsInformedRegressor().fit(POINTS, POINTS[:, 0])
    with pytest.raises(ValueError, match="derivative of a coefficient"):
        model.predict(POINTS, operator=dx(pk.coefficient(np.linalg.norm)))


def test_columns_of_y_go_by_name_and_a_score_skips_gaps(flow):
    X, y, model = flow
    sound = np.arange(len(X)) != 200
    assert model.score(X[sound], pd.DataFrame({"v": y[sound, 1], "u": y[sound, 0]})) > 0.99


def test_a_long_record_of_a_driven_pendulum_as_a_stream(tmp_path):
    rng, (dt,), (angle,) = np.random.default_rng(0), pk.partials("t"), pk.fields("angle")
    rates, phases, t = rng.uniform(0.3, 1.6, 40), rng.uniform(0, 7, 40), np.arange(0, 900, 0.15)

    def torque(points):
        return 0.08 * np.cos(points * rates + phases).sum(axis=-1)

    def slopes(time, state):
        return state[1], torque(time) - 0.5 * state[1] - np.sin(state[0])

    truth = scipy.integrate.solve_ivp(slopes, (0, 900), [0, 0], "DOP853", t, rtol=1e-8, atol=1e-8).y
    y = truth[0] + rng.normal(0, 0.03, len(t))
    y[4000] = 99
    swing = dt(dt(angle)) + pk.Unknown("friction", 0.05, 5) * dt(angle) + np.sin(angle)
    model = pk.PhysicsInformedRegressor(swing, source=torque)
    for chunk in zip(np.split(t, 8), np.split(y, 8), strict=True):
        model.partial_fit(*chunk)
    assert "windows" in model.summary().settings and 4000 in model.outliers_ and len(model.outliers_) < 9
    assert abs(model.unknowns_["friction"] - 0.5) < 4 * model.unknowns_std_["friction"] < 0.01
    speed, std = model.predict(t, return_std=True, operator=dt(angle))
    assert np.std(speed - truth[1]) < 0.005 and np.mean(abs(speed - truth[1]) < 1.96 * std) > 0.85
    assert model.noise_std_ == pytest.approx(0.03, rel=0.05)
    model.field_.save(tmp_path / "swing.npz")
    np.testing.assert_array_equal(pk.Field.load(tmp_path / "swing.npz")(t), model.predict(t))
    assert model.sample_fields(5, 0)(t[::100]).shape == (60, 5)


def test_a_steady_flow_costs_its_stream_function_no_waves(tmp_path):
    rng, (dx, dy), (psi,) = np.random.default_rng(0), pk.partials("x", "y"), pk.fields("psi")
    k, phases, X = rng.normal(0, 14, (40, 2)), rng.uniform(0, 7, 40), rng.random((2000, 2))
    eddies = np.cos(X @ k.T + phases) @ np.c_[k[:, 1], -k[:, 0]] / 60
    noise, errors = rng.normal(0, 0.05, eddies.shape), []
    for steady in ([0, 0], [300, -100]):
        model = pk.PhysicsInformedRegressor(observed=[dy(psi), -dx(psi)]).fit(X, eddies + steady + noise)
        model.field_.save(tmp_path / "flow.npz")
        errors.append(np.sqrt(np.mean((pk.Field.load(tmp_path / "flow.npz")(X) - eddies - steady) ** 2)))
    assert errors[1] < 1.05 * errors[0] < 0.025


def test_settings_keep_each_term_of_an_equation_once():
    (dt,), (u,), t = pk.partials("t"), pk.fields("u"), np.linspace(0, 3, 40)
    y = 3 - np.exp(-t) + np.random.default_rng(0).normal(0, 0.05, 40)
    for equation, source in ((dt(u) + u - 3, None), (dt(u), 3 - u)):
        model = pk.PhysicsInformedRegressor(equation, source=source, lambda_sobolev=1e-6).fit(t, y)
        again = pk.PhysicsInformedRegressor(**model.settings_).fit(t, y)
        np.testing.assert_allclose(again.predict(t), model.predict(t), atol=1e-6)


def test_windows_use_a_kind_of_reading_of_which_each_has_few():
    rng, (tank, pipe) = np.random.default_rng(0), pk.fields("tank", "pipe")
    rates, phases = rng.uniform(0.3, 1.6, 40), rng.uniform(0, 7, 40)
    t, seldom = np.arange(0, 900, 0.15), np.linspace(5, 895, 25)

    def level(times):
        return 0.2 * np.cos(times[:, None] * rates + phases).sum(axis=1)

    gauge = pk.Readings(t[:, None], level(t) + rng.normal(0, 0.03, len(t)), operator=tank)
    meter = pk.Readings(seldom[:, None], 2 * level(seldom) + 1 + rng.normal(0, 0.03, 25), operator=pipe, std=0.03)
    model = pk.PhysicsInformedRegressor(pipe - 2 * tank - pk.Unknown("bias", -5, 5)).fit([gauge, meter])
    assert "windows" in model.summary().settings
    assert abs(model.unknowns_["bias"] - 1) < 4 * model.unknowns_std_["bias"] < 0.1


def test_a_gain_from_four_readings_of_the_field_that_it_scales():
    (pipe, tank), t, errors = pk.fields("pipe", "tank"), np.linspace(0, 10, 150)[:, None], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = [3, 1] * (2 + np.sin(rng.uniform(0.7, 1.5) * t + rng.uniform(0, 6))) + rng.normal(0, 0.05, (150, 2))
        y[np.arange(150) % 37 != 3, 1] = np.nan
        model = pk.PhysicsInformedRegressor(pipe - pk.Unknown("gain", 0.01, 100) * tank, observed=[pipe, tank])
        errors.append(abs(model.fit(t, y).unknowns_["gain"] - 3))
        assert errors[-1] < 4 * model.unknowns_std_["gain"]
    assert np.median(errors) < 0.06
