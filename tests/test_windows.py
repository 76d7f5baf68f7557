"""Long records, wide maps and local detail."""

import pickle

import dask.array as da
import numpy as np
import physkern as pk
import pytest
from physkern.inference.layout import Grid
from physkern.support.rows import Rows

dt, dz = pk.partials("t", "z")


def mesh(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def judge(model, points, truth, error, coverage=0.8, operator=None):
    mean, std = model.predict(points, return_std=True, operator=operator)
    assert np.sqrt(np.mean((mean - truth) ** 2)) < error
    assert np.mean(abs(mean - truth) < 1.96 * std) > coverage


def soil(X, order=0):
    """Its derivative of this order in time."""
    waves = zip((4, 1, 2, 8), (6.283, 5.9, 0.7, 0.05), strict=True)
    return sum(
        ((1j * w) ** order * a * np.exp(1j * w * X[:, 0] - np.sqrt(1j * w / 0.04) * X[:, 1])).real for a, w in waves
    )


@pytest.fixture(scope="module")
def logger():
    X = mesh(np.arange(0, 150, 1 / 24), [0.05, 0.1, 0.2, 0.4, 0.8, 1.5])
    X = X[abs(X[:, 0] - 75) > 18]
    y = soil(X) + np.random.default_rng(0).normal(0, 0.05, len(X))
    y[[5, 9000]] = -9999
    return X, y, pk.PhysicsInformedRegressor(dt - pk.Unknown("D", 1e-3, 1) * dz**2).fit(X, y)


def test_a_long_logger_record(logger):
    model, points = logger[2], mesh(np.r_[1:55:0.07, 95:149:0.07], [0.14])
    assert "windows" in model.summary().settings
    judge(model, points, soil(points), 0.02)
    judge(model, points, soil(points, 1), 0.12, operator=dt)
    assert abs(model.unknowns_["D"] - 0.04) < 4 * model.unknowns_std_["D"] < 1e-3
    assert {5, 9000} <= set(model.outliers_) and len(model.outliers_) < 6
    assert model.noise_std_ == pytest.approx(0.05, rel=0.05)


def test_an_outage_of_all_sensors_has_wide_bars(logger):
    shallow, deep = (mesh(np.arange(70, 80, 0.07), [depth]) for depth in (0.06, 1.4))
    judge(logger[2], shallow, soil(shallow), 5, 0.9)
    judge(logger[2], shallow, soil(shallow, 1), 15, 0.9, operator=dt)
    near, far = (logger[2].predict(points, True, dt)[1].mean() for points in (shallow, deep))
    assert far < near / 5


def test_close_points_in_an_outage_err_together(logger):
    points = mesh([74.9, 75.0, 75.1], [1.4])
    covariance = logger[2].predict(points, return_cov=True)[1]
    np.testing.assert_allclose(covariance.diagonal(), logger[2].predict(points, return_std=True)[1] ** 2)
    assert covariance.min() > 0
    assert np.linalg.eigvalsh(covariance).min() > 0


def test_derivatives_are_those_of_the_blended_field(logger):
    field, points, step = logger[2].field_, mesh(np.linspace(1, 149, 2000), [0.3]), np.array([1e-4, 0])
    ahead, behind = field(points + step), field(points - step)
    np.testing.assert_allclose(field(points, dt), (ahead - behind) / 2e-4, atol=1e-4)
    np.testing.assert_allclose(field(points, dt**2), (ahead + behind - 2 * field(points)) / 1e-8, atol=2e-2)


def test_windows_are_saved_pickled_and_reproduced(logger, tmp_path):
    X, y, model = logger
    times, depths = np.linspace(0, 149, 40), [0.1, 0.5]
    points = mesh(times, depths)
    mean, std = model.predict(points, return_std=True)
    model.field_.save(tmp_path / "field.npz")
    np.testing.assert_array_equal(pk.Field.load(tmp_path / "field.npz")(points), mean)
    np.testing.assert_allclose(model.field_.grid(times, depths).ravel(), mean, atol=1e-9)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(points, return_std=True)[1], std, rtol=1e-5)
    np.testing.assert_allclose(
        pk.PhysicsInformedRegressor(**model.settings_).fit(X, y).predict(points), mean, atol=1e-3
    )
    with pytest.raises(ValueError, match="outside the domain"):
        model.predict([[400, 0.1]])


def test_draws_from_windows(logger):
    points = mesh(np.linspace(1, 50, 30), [0.14])
    mean, std = logger[2].predict(points, return_std=True)
    draws = logger[2].sample_fields(100, 0)(points)
    assert (abs(draws.mean(axis=1) - mean) < 0.5 * std).all()
    assert np.median(draws.std(axis=1) / std) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("way", ["batch", "dask", "stream"])
def test_a_cycle_beyond_any_one_basis(way):
    t = np.arange(0, 10_000, 1 / 12)[:, None]
    truth = (np.sin(t / 900) + np.sin(2 * np.pi * t))[:, 0]
    y = truth + np.random.default_rng(1).normal(0, 0.1, len(t))
    y[100_001] = 50
    model = pk.PhysicsInformedRegressor(domain=pk.Box([0], [10_000]))
    if way == "stream":
        for chunk in zip(np.array_split(t, 7), np.array_split(y, 7), strict=True):
            model.partial_fit(*chunk)
    else:
        model.fit(*((t, y) if way == "batch" else (da.from_array(t, (25_000, 1)), da.from_array(y, 25_000))))
    judge(model, t[::97], truth[::97], 0.01)
    assert 100_001 in model.outliers_ and len(model.outliers_) < 4
    assert model.n_samples_seen_ == len(t)


def hills(X):
    return np.sin(5 * X[:, 0]) * np.cos(4 * X[:, 1]) + X[:, 0] % 100


def test_clumps_far_apart_and_a_stray_row():
    rng, points = np.random.default_rng(2), mesh(*[np.linspace(0.1, 0.9, 12)] * 2)
    X = np.r_[rng.random((250, 2)), rng.random((250, 2)) + 100, [[-999, -999]]]
    model = pk.PhysicsInformedRegressor().fit(X, hills(X) + rng.normal(0, 0.05, len(X)))
    for own in (points, points + 100):
        judge(model, own, hills(own), 0.03)
    assert model.predict([[50, 50]], return_std=True)[1] > 0.3


def test_far_from_the_rows_a_fit_with_no_equation_gives_the_mean():
    rng = np.random.default_rng(3)
    x = rng.random((300, 1))
    model = pk.PhysicsInformedRegressor().fit(
        x, 7 + np.sin(30 * x[:, 0]) * np.cos(17 * x[:, 0]) + rng.normal(0, 0.1, 300)
    )
    mean, std = model.predict([[-50], [1e6]], return_std=True)
    assert mean[0] == mean[1] == pytest.approx(7, abs=0.3)
    assert 0.3 < std[0] < 2
    line = np.linspace(-3, 4, 14_001)
    slope = model.predict(line[:, None], operator=pk.partials(1)[0])
    np.testing.assert_allclose(slope, np.gradient(model.field_.grid(line), line), atol=0.02)
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[np.nan]])


def test_a_sharp_peak_leaves_the_rest_of_a_map_smooth(tmp_path):
    rng, points = np.random.default_rng(4), mesh(*[np.linspace(0.05, 0.95, 30)] * 2)

    def field(X):
        return X[:, 1] + 10 * np.exp(-((X - 0.4) ** 2).sum(axis=1) / 0.005)

    calm, covered = points[np.hypot(*(points - 0.4).T) > 0.25], []
    for X in rng.random((5, 700, 2)):
        model = pk.PhysicsInformedRegressor().fit(X, field(X) + rng.normal(0, 0.1, len(X)))
        judge(model, calm, field(calm), 0.02, 0)
        mean, std = model.predict(points, return_std=True)
        covered.append(abs(mean - field(points)) < 1.96 * std)
    assert np.mean(covered) > 0.85
    model.field_.save(tmp_path / "field.npz")
    np.testing.assert_array_equal(pk.Field.load(tmp_path / "field.npz")(points), model.predict(points))


@pytest.mark.parametrize("shape", [(1, 5), (2, 2), (7, 3)])
def test_the_tapers_of_a_grid_add_up_to_one(shape):
    rows = Rows.at(np.random.default_rng(5).uniform([3, -1], [9, 0], (500, 2)))
    windows = Grid(rows, 500, pk.Box([3, -1], [9, 0])).windows(np.array(shape))
    np.testing.assert_allclose(sum(window.taper(rows) for window in windows), 1, atol=1e-12)


def test_sensors_offsets_do_not_take_the_seasons_gradient():
    X, rng = mesh(np.arange(0, 90, 1 / 32), [0.05, 0.15, 0.3, 0.6]), np.random.default_rng(6)
    offsets, sensors = np.array([0.1, -0.2, 0.15, -0.05]), np.arange(len(X)) % 4
    model = pk.PhysicsInformedRegressor(dt - 0.04 * dz**2)
    model.fit(X, soil(X) + offsets[sensors] + rng.normal(0, 0.05, len(X)), sensors=sensors)
    judge(model, X[::7], soil(X[::7]), 0.12)
    np.testing.assert_allclose([model.offsets_[sensor] for sensor in range(4)], offsets, atol=0.12)


def test_a_covariate_counts_far_from_the_rows_too():
    rng = np.random.default_rng(7)
    x, height = rng.random((2, 100, 1))
    model = pk.PhysicsInformedRegressor().fit(
        x, np.ravel(np.sin(9 * x) + 5 * height) + rng.normal(0, 0.01, 100), covariates=height
    )
    assert np.diff(model.predict([[30], [30]], covariates=[[0], [1]])) == pytest.approx(5, rel=0.01)
