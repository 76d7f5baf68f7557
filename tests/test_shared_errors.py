"""Errors that the rows of a sensor share, where nobody says which rows those are."""

import dask.array as da
import numpy as np
import physkern as pk
import pytest
import scipy.signal
from test_readings import SQUARE, Regressor, coverage, error, hills


def stations(repeats):
    rng = np.random.default_rng(0)
    X, shared = np.tile(rng.random((120, 2)), (repeats, 1)), np.tile(rng.normal(0, 0.1, 120), repeats)
    return X, hills(X) + shared + rng.normal(0, 0.05, len(X))


@pytest.mark.parametrize("way", ["batch", "dask", "stream"])
def test_more_repeats_at_stations_do_no_harm(way, monkeypatch):
    (X, y), model = stations(600), Regressor(domain=SQUARE)
    y[[5, 60_000]] = -9999
    if way == "stream":
        monkeypatch.setattr("physkern.inference.constants.BATCH_ROWS", 60_000)
        for rows in np.split(np.arange(len(y)), 9):
            model.partial_fit(X[rows], y[rows])
        with pytest.warns(pk.ResolutionWarning, match="sample of"):
            model.predict(X[:1])
    else:
        model.fit(*((X, y) if way == "batch" else (da.from_array(X, (20_000, 2)), da.from_array(y, 20_000))))
    few = Regressor(domain=SQUARE).fit(*stations(20))
    assert error(model) < 1.1 * error(few) and coverage(model) > coverage(few) - 0.03
    assert model.outliers_.tolist() == [5, 60_000]
    assert model.noise_std_ == pytest.approx(0.05, rel=0.03)


def test_long_series_with_offsets_a_burst_and_a_stray_row():
    rng = np.random.default_rng(1)
    X = np.c_[np.repeat(np.linspace(0, 1, 20), 3000), np.tile(np.linspace(0, 1, 3000), 20)]
    X[-1] = 0.52, 0.5
    offsets = rng.normal(0, 0.1, 20)
    y = hills(X) + np.repeat(offsets - offsets.mean(), 3000) + rng.normal(0, 0.05, len(X))
    y[7000:7120] = -99
    model = Regressor().fit(X, y)
    assert error(model) < 0.06 and coverage(model) > 0.88
    assert set(range(7000, 7120)) <= set(model.outliers_) and len(model.outliers_) < len(y) / 100
    np.testing.assert_allclose(Regressor(**model.settings_).fit(X, y).predict(X), model.predict(X), atol=1e-6)
    assert model.partial_fit(X[:10], y[:10]).n_samples_seen_ == len(y) + 10


@pytest.mark.parametrize("count", [1000, 30_000])
def test_the_field_does_not_follow_a_drift(count):
    t, (dt,) = np.linspace(0, 20, count), pk.partials("t")
    drift = scipy.signal.lfilter([0.03], [1, -0.8], np.random.default_rng(2).normal(size=count))
    swing = dt**2 + 2 * pk.Unknown("damping", 0.001, 2) * dt + 9.01
    model = Regressor(swing).fit(t, np.exp(-0.1 * t) * np.cos(3 * t) + drift)
    # A least-squares fit of the formula has a standard error of 0.18 / √count.
    assert abs(model.unknowns_["damping"] - 0.1) < 3 * model.unknowns_std_["damping"] < 1 / np.sqrt(count)
