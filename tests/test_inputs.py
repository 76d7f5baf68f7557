"""Data as users hold it, and mistakes as they make them."""

import numpy as np
import pandas as pd
import physkern as pk
import polars as pl
import pytest
from reference import problem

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


def test_names_in_another_order_are_never_misread():
    X, y = REFERENCE.sample(50)
    table, (dt, dx) = pd.DataFrame(X, columns=["t", "x"]), pk.partials("t", "x")
    model = REFERENCE.regressor(domain=None).set_params(operator=dt - dx**2)
    with pytest.raises(ValueError, match="order"):
        model.fit(table[["x", "t"]], y)
    for fitted_on in (table, X):
        model.fit(fitted_on, y)
        with pytest.raises(ValueError, match="columns"):
            model.predict(table[["x", "t"]])
        with pytest.raises(ValueError, match="order"):
            model.predict(X, operator=pk.partials("x", "t")[0])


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
    with pytest.raises(ValueError, match=f"^{argument} .* row {n - 3}$"):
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
        ((X, np.ma.masked_less(y, y.max())), "y has NaN"),
        ((X, y * 1e200), "too large"),
        ((pd.DataFrame({"t": pd.date_range("2020", periods=6), "x": 0}), y), "column 't' of X holds dates"),
        ((pd.DataFrame({"t": pd.date_range("2020", periods=6, tz="UTC"), "x": 0}), y), "column 't' of X holds dates"),
        ((pd.DataFrame({"t": y, "x": "0.5"}), y), "column 'x' of X holds text"),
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
