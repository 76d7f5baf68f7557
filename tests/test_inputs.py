"""Data as users hold it, and mistakes as they make them."""

import numpy as np
import pandas as pd
import physkern as pk
import pint
import polars as pl
import pyarrow
import pytest
import scipy.interpolate
from reference import problem
from sklearn.gaussian_process.kernels import RBF

REFERENCE = problem(2)


def whole_numbers(n):
    rng = np.random.default_rng(0)
    return rng.integers(0, 60, (n, 2)).astype(float), rng.integers(0, 9, n).astype(float)


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(float).reshape(array.shape)
    moved[...] = array
    return moved


FORMS = {
    "list": lambda a: a.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 3, axis=0)[::3],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "unaligned": unaligned,
    "masked": np.ma.masked_invalid,
    "pandas": lambda a: pd.DataFrame(a, columns=["t", "x"]).astype({"t": "Int64"}) if a.ndim == 2 else pd.Series(a),
    "polars": lambda a: pl.DataFrame(a, schema=["t", "x"]).cast({"x": pl.Float32}) if a.ndim == 2 else pl.Series(a),
    "lazy": lambda a: pl.LazyFrame(a, schema=["t", "x"]) if a.ndim == 2 else pl.Series(a),
    "arrow": lambda a: pyarrow.table({"t": a[:, 0], "x": a[:, 1]}) if a.ndim == 2 else pyarrow.chunked_array([a]),
} | {dtype: lambda a, dtype=dtype: a.astype(dtype) for dtype in ("f2", "f4", ">f8", "i8", "i4", "u1", "O")}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", [70, 9000])
def test_every_form_gives_the_same_bits(form, n):
    (X, y), convert = whole_numbers(n), FORMS[form]
    model = REFERENCE.regressor(domain=None)
    expected = model.fit(X, y, y + 1).predict(X)
    np.testing.assert_array_equal(model.fit(convert(X), convert(y), convert(y + 1)).predict(convert(X)), expected)


def test_a_vector_serves_as_x_on_a_line():
    X, y = problem(1).sample(50)
    model = problem(1).regressor()
    np.testing.assert_array_equal(model.fit(X[:, 0], y).predict(X[:, 0]), model.fit(X, y).predict(X))
    assert model.predict(X[:0]).shape == (0,)


def test_columns_are_bound_by_their_names():
    X, y = REFERENCE.sample(50)
    table, (dt, dx) = pd.DataFrame(X, columns=["t", "x"]).assign(site="A"), pk.partials("t", "x")
    model = REFERENCE.regressor(domain=None).set_params(operator=dt - dx**2)
    expected = model.fit(X, y).predict(X)
    for fitted_on in (table[["x", "site", "t"]], X):
        np.testing.assert_array_equal(model.fit(fitted_on, y).predict(table[["x", "t"]]), expected)
        np.testing.assert_array_equal(model.field_(table), expected)
        with pytest.raises(ValueError, match="order"):
            model.predict(X, operator=pk.partials("x", "t")[0])
    with pytest.raises(ValueError, match="order"):
        model.fit(table.rename(columns={"t": "x", "x": "depth"})[["depth", "x"]].iloc[:, ::-1], y)


@pytest.mark.parametrize("n", [40, 100_000])
@pytest.mark.parametrize("d", [1, 2, 4])
@pytest.mark.parametrize("inferred", [False, True])
@pytest.mark.parametrize(
    "argument, value",
    [("X", np.nan), ("X", -np.inf), ("y", np.nan), ("y", np.inf), ("sample_weight", -1), ("sample_weight", np.nan)],
)
def test_a_bad_row_is_named_and_the_last_fit_survives(n, d, inferred, argument, value):
    reference = problem(d)
    X, y = reference.sample(n)
    model = reference.regressor(**({"domain": None} if inferred else {})).fit(X[:40], y[:40])
    before = model.predict(X[:40])
    arguments = {"X": X.copy(), "y": y, "sample_weight": np.ones(n)}
    arguments[argument][n - 3] = value
    with pytest.raises(ValueError, match=f"^{argument} .* row {n - 3}($|;)"):
        model.fit(**arguments)
    np.testing.assert_array_equal(model.predict(X[:40]), before)


X, y = REFERENCE.sample(6)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((X[:, 0], y), "X must have a row per point"),
        ((X[:, :1], y), "X has 1 columns, but domain has 2"),
        ((X[:0], y[:0]), "X has no rows"),
        (([[1, 2], [1]], y), "X is not a rectangular"),
        ((X, y[1:]), r"y has shape \(5,\)"),
        ((X, y, np.ones(5)), "sample_weight has shape"),
        ((X, y, np.zeros(6)), "sample_weight is zero"),
        ((X, y + 1j), "y must be real"),
        ((X, np.ma.masked_array(y, True)), "zero for every row"),
        ((X, y * 1e200), "too large"),
        ((pd.DataFrame({"t": pd.date_range("2020", periods=6), "x": 0}), y), "holds dates .* on axis 0"),
        ((pd.DataFrame({"t": pd.date_range("2020", periods=6, tz="UTC"), "x": 0}), y), "holds dates .* on axis 0"),
        ((pd.DataFrame({"t": y, "x": "0.5"}), y), "column 'x' of X holds text"),
        (([[np.datetime64("2020-01-01"), 1.0]] * 6, y), "holds dates .* on axis 0"),
        (([[0.0, 1.0]] * 5 + [[np.timedelta64(1, "s"), 1.0]], y), "X holds dates"),
        ((X, pint.Quantity(y, "km")), "y has units"),
        ((X, list(pint.Quantity(y, "km"))), "y has units"),
        ((X, [*y[:5], pd.NA]), "y has NaN or infinity in row 5"),
        ((pd.DataFrame({"t": pd.array([1, 1, None, 1, 1, 1]), "x": 0}), y), "X has NaN or infinity in row 2"),
        ((pd.DataFrame({"t": [1, 1, pd.NA, 1, 1, 1], "x": 0}), y), "X has NaN or infinity in row 2"),
        ((X, y * 1e-200), "too little"),
        ((X + 5, y), "row 0 of X lies outside"),
    ],
)
def test_bad_data_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        REFERENCE.regressor().fit(*arguments)


@pytest.mark.parametrize(
    "name, value",
    [
        ("lambda_sobolev", 0),
        ("lambda_pde", -1),
        ("lambda_pde", "none"),
        ("length_scale", [1, 2, 3]),
        ("length_scale", np.inf),
        ("smoothness", 1),
        ("smoothness", 2.5),
        ("smoothness", 10**6),
        ("length_scale", np.timedelta64(1, "s")),
        ("modes", -1),
        ("modes", [[0, 0], [1, 0]]),
        ("norm", "l2"),
        ("solver", "lu"),
        ("domain", (0, 1)),
        ("operator", "laplace"),
        ("operator", pk.laplacian(3)),
        ("operator", pk.laplacian(2) ** 2),
        ("fit_intercept", "no"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        REFERENCE.regressor().set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize("modes", [600, 10**6, 10**30])
def test_a_basis_too_large_is_refused_with_its_size(modes):
    with pytest.raises(MemoryError, match=r"modes.* needs [\d,.]+ GB"):
        REFERENCE.regressor(modes=modes, solver="cholesky").fit(X, y)


def test_a_query_whose_order_varies_is_not_paired():
    X, y = REFERENCE.sample(500)
    shuffled = pl.LazyFrame(X, schema=["t", "x"]).select(pl.all().shuffle())
    with pytest.raises(ValueError, match="another order each time"):
        REFERENCE.regressor().fit(shuffled, y)


def test_the_corners_of_a_box_agree_on_which_axes_hold_dates():
    with pytest.raises(ValueError, match="upper holds plain numbers on axis 0"):
        pk.Box([np.datetime64("2020-01-01"), 0.0], [2e9, 1.0])


def test_an_enormous_power_is_refused():
    with pytest.raises(ValueError, match="at most 100"):
        pk.partials(1)[0] ** 10**9
    with pytest.raises(ValueError, match="at most 100,000 terms"):
        (pk.laplacian(9) ** 4) ** 2


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("n", [300, 100_000])
def test_large_integers_keep_their_digits(dtype, n):
    start, ticks = 1_700_000_000_000_000_000, np.random.default_rng(0).integers(2048, size=(n, 1))
    model, y = problem(1).regressor(length_scale=10.0, lambda_pde=0.0, modes=30), np.sin(ticks[:, 0] / 50)
    expected = model.set_params(domain=pk.Box([0], [2048])).fit(ticks, y).predict(ticks)
    X = (start + ticks).astype(dtype)
    found = model.set_params(domain=pk.Box([start], [start + 2048])).fit(X, y).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert np.std(model.set_params(domain=None).fit(X, y).predict(X) - y) < 2 * np.std(expected - y)


@pytest.mark.parametrize(
    "model, d",
    [
        (REFERENCE.regressor(domain=None), 2),
        (problem(4).regressor(), 4),
        (pk.PhysicsInformedRegressor(), 2),
        (pk.KernelRegressor(RBF(), alpha=1e-3, solver="cholesky"), 2),
        (pk.KernelRegressor(RBF(), alpha=1e-3, solver="nystrom", n_components=300, random_state=0), 2),
    ],
)
def test_a_row_of_no_weight_may_hold_anything(model, d):
    X, y = problem(d).sample(300)
    expected = model.fit(X, y).predict(X)
    rubbish = np.array([np.nan, np.inf, -1e308, 9.97e36])
    arguments = np.r_[np.outer(rubbish, np.ones(d)), X], np.r_[rubbish[::-1], y], np.arange(304) >= 4
    np.testing.assert_allclose(model.fit(*arguments).predict(X), expected, atol=1e-5)
    assert model.score(*arguments) == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("amplitude", [1e-100, 1e-72, 1e100])
def test_any_amplitude_fits_alike(amplitude):
    X, y = REFERENCE.sample(300)
    model = pk.PhysicsInformedRegressor(pk.laplacian(2))
    expected = model.fit(X, y).predict(X, return_std=True)
    found = model.fit(X, amplitude * y).predict(X, return_std=True)
    np.testing.assert_allclose(np.divide(found, amplitude), expected, atol=1e-5)


@pytest.mark.parametrize("heavy, weight", [(1, 1e12), (1, 1e30), (5, 1e15), (200, 1e12)])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_readings_of_enormous_weight_are_met_and_drown_no_others(heavy, weight, call):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    truth, exact = np.exp(-2 * X[:, 0]) * np.sin(3 * X[:, 1]), np.arange(2000) < heavy
    model = pk.PhysicsInformedRegressor()
    getattr(model, call)(X, truth + rng.normal(0, 0.05, 2000) * ~exact, np.where(exact, weight, 1))
    mean, std = model.predict(X, return_std=True)
    assert np.std(mean - truth) < 0.01 and abs(mean - truth)[exact].max() < 3e-4
    assert np.mean(abs(mean - truth) < 1.96 * std) > 0.8
    assert model.noise_std_ == pytest.approx(0.05 / np.sqrt(heavy * weight / 2000), rel=0.1)


def test_a_legacy_random_state():
    model = REFERENCE.regressor().fit(X, y)
    first, second = (model.sample_fields(3, np.random.RandomState(0))(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_bivariate_spline_is_a_coefficient():
    knots = np.linspace(-5, 5, 9)
    spline = scipy.interpolate.RectBivariateSpline(knots, knots, np.add.outer(knots, 2 * knots))
    field = REFERENCE.regressor().fit(X, y).field_
    np.testing.assert_allclose(field(X, pk.coefficient(spline)), X @ [1, 2] * field(X), atol=1e-10)


@pytest.mark.parametrize(
    "call",
    [
        lambda: REFERENCE.regressor(modes=1500, solver="cg").fit(X, y),
        lambda: REFERENCE.regressor().fit(X, y).sample_fields(10**7),
        lambda: REFERENCE.regressor().fit(X, np.outer(y, np.ones(1000))).predict(np.broadcast_to(X[0], (10**6, 2))),
    ],
)
def test_large_work_is_refused_before_it_starts(call, monkeypatch):
    monkeypatch.setattr("physkern.support.memory._installed_memory", lambda: 2e9)
    with pytest.raises(MemoryError, match=r"may take 2\.0 GB"):
        call()
