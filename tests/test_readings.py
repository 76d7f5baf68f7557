"""Readings as instruments give them: outliers, shared errors, several kinds at once, gaps and dates."""

import dask.array as da
import matplotlib.figure
import numpy as np
import pandas as pd
import physkern as pk
import pytest
import scipy.signal
import xarray
from test_field import DATA

Regressor = pk.PhysicsInformedRegressor
SQUARE = pk.Box([0, 0], [1, 1])
POINTS = 0.05 + 0.9 * SQUARE.scatter(400)


def hills(X):
    return 15 + np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]) + X[:, 1]


def readings(n, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, hills(X) + rng.normal(0, noise, n)


def error(model, truth=hills, points=POINTS):
    return np.sqrt(np.mean((model.predict(points) - truth(points)) ** 2))


def coverage(model, truth=hills, points=POINTS):
    mean, std = model.predict(points, return_std=True)
    return np.mean(abs(mean - truth(points)) < 1.96 * std)


def spoiled(y, share, seed=1):
    rng = np.random.default_rng(seed)
    bad = np.sort(rng.choice(len(y), max(1, round(share * len(y))), replace=False))
    y = y.copy()
    y[bad] += rng.choice([-1, 1], len(bad)) * 10 ** rng.uniform(0.3, 4, len(bad))
    return y, bad


def streamed(X, y):
    model = Regressor(domain=SQUARE)
    for part in np.array_split(np.arange(len(y)), 10):
        model.partial_fit(X[part], y[part])
    return model


WAYS_IN = {
    "arrays": lambda X, y: Regressor(domain=SQUARE).fit(X, y),
    "dask": lambda X, y: Regressor(domain=SQUARE).fit(da.from_array(X, (30_000, 2)), da.from_array(y, 30_000)),
    "stream": streamed,
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize("n, share", [(300, 0.01), (300, 0.1), (200_000, 0), (200_000, 0.01), (200_000, 0.1)])
def test_outliers_are_listed_and_do_no_harm(n, share, way):
    X, clean = readings(n)
    y, bad = spoiled(clean, share)
    model, sound = WAYS_IN[way](X, y), np.setdiff1d(np.arange(n), bad)
    assert set(bad) <= set(model.outliers_)
    assert len(model.outliers_) <= len(bad) + 2 + 0.02 * len(bad)
    assert error(model) < 1.25 * error(Regressor(domain=SQUARE, noise="white").fit(X[sound], y[sound]))
    assert "outliers" in str(model.summary())


def test_clean_rows_are_kept():
    assert sum(len(Regressor().fit(*readings(200, seed=seed)).outliers_) for seed in range(20)) <= 2


def test_white_noise_keeps_every_row():
    X, y = readings(200)
    y[5] = -9999
    assert not len(Regressor(noise="white").fit(X, y).outliers_)


def test_a_real_peak_stays_and_widens_the_error_bars_around_it():
    def peak(X):
        return 20 * np.exp(-(((X[:, 0] - 0.5) / 0.012) ** 2))

    rng = np.random.default_rng(0)
    X = rng.random((300, 1))
    model = Regressor().fit(X, peak(X) + rng.normal(0, 0.1, 300))
    near = np.linspace(0.47, 0.53, 50)[:, None]
    assert not len(model.outliers_)
    assert error(model, peak, near) < 0.5
    assert coverage(model, peak, near) > 0.75


@pytest.mark.parametrize("is_labelled", [True, False])
def test_sensors_with_offsets_and_drift(is_labelled):
    covered = []
    for rng in map(np.random.default_rng, range(6)):
        X = np.column_stack([np.tile(np.linspace(0, 1, 60), 10), np.repeat(np.linspace(0, 1, 10), 60)])
        drift = scipy.signal.lfilter([0.05], [1, -0.8], rng.normal(size=(10, 60)))
        y = hills(X) + (rng.normal(0, 0.2, (10, 1)) + drift + rng.normal(0, 0.03, (10, 60))).ravel()
        model = Regressor().fit(X, y, sensors=X[:, 1] if is_labelled else None)
        assert error(model) < 0.2
        covered.append(coverage(model))
    assert np.mean(covered) > 0.85


def test_offsets_are_reported_by_label():
    (X, y), offsets = readings(600, 0.02), {"north": 0.5, "south": -0.8, "mast": 0.3}
    labels = np.resize(list(offsets), 600)
    model = Regressor().fit(X, y + [offsets[label] for label in labels], sensors=labels)
    assert model.offsets_ == pytest.approx(offsets, abs=0.02)


def test_repeats_at_a_station_that_share_its_error_count_as_little_more_than_one():
    X, y = readings(80)
    once = Regressor().fit(X, y)
    again = Regressor().fit(np.tile(X, (20, 1)), np.tile(y, 20) + np.random.default_rng(1).normal(0, 0.01, 1600))
    assert error(again) < 1.2 * error(once)
    assert coverage(again) > 0.85


def test_each_instrument_has_its_own_noise():
    rng, (dx,) = np.random.default_rng(0), pk.partials(1)
    x, places = rng.uniform(0, 3, (2, 300))
    values = pk.Readings(x, np.sin(2 * x) + rng.normal(0, 0.3, 300))
    slopes = pk.Readings(places, 2 * np.cos(2 * places) + rng.normal(0, 0.02, 300), dx)
    model = Regressor().fit([values, slopes])
    assert model.noise_std_ == pytest.approx([0.3, 0.02], rel=0.12)
    assert abs(model.predict(x, operator=dx) - 2 * np.cos(2 * x)).max() < 0.03
    assert abs(model.predict(x) - np.sin(2 * x)).max() < 3 * 0.3 / 300**0.5


def test_a_known_noise_level_gives_the_textbook_error_of_a_mean():
    std = np.array([0.1, 0.2, 0.4])
    model = Regressor().fit([pk.Readings(np.ones((3, 1)), [5.0, 5.1, 4.9], std=std)])
    mean, spread = model.predict([[1.0]], return_std=True)
    assert mean == pytest.approx(np.average([5.0, 5.1, 4.9], weights=std**-2), abs=1e-3)
    assert spread == pytest.approx(np.sum(std**-2) ** -0.5, rel=0.02)


def test_integrals_along_rays():
    starts, ends = np.random.default_rng(0).random((2, 150, 2))
    wave = np.array([3.0, -2.0])
    means = (np.sin(ends @ wave) - np.sin(starts @ wave)) / ((ends - starts) @ wave)
    rays = pk.Readings.along(starts, ends, np.linalg.norm(ends - starts, axis=1) * (2 + means), std=1e-3)
    assert error(Regressor().fit([rays]), lambda X: 2 + np.cos(X @ wave)) < 3e-3


def test_means_over_areas():
    centres = 0.15 + 0.7 * SQUARE.scatter(40)
    means = (centres**2).sum(axis=1) + 0.15**2 / 2
    model = Regressor().fit([pk.Readings.over([pk.Ball(centre, 0.15) for centre in centres], means, std=1e-4)])
    assert error(model, lambda X: (X**2).sum(axis=1), centres) < 1e-3


def test_covariates_have_slopes_and_standard_errors():
    (X, y), extra = readings(400), np.random.default_rng(1).normal([1000, 0], [300, 1], (400, 2))
    table = pd.DataFrame(extra, columns=["height", "shade"])
    model = Regressor().fit(X, y + extra @ [-0.0065, 0.3], covariates=table)
    assert model.effects_std_ == pytest.approx({"height": 0.1 / 20 / 300, "shade": 0.1 / 20}, rel=0.15)
    for name, slope in {"height": -0.0065, "shade": 0.3}.items():
        assert abs(model.effects_[name] - slope) < 3 * model.effects_std_[name]
    assert np.std(model.predict(X, covariates=table[["shade", "height"]]) - y - extra @ [-0.0065, 0.3]) < 0.11


def test_masked_rows_and_gaps_in_a_grid_are_left_out():
    t, x = np.linspace(0, 1, 20), np.linspace(0, 1, 15)
    X = np.stack(np.meshgrid(t, x, indexing="ij"), axis=-1).reshape(-1, 2)
    y, is_gap = hills(X) + np.random.default_rng(0).normal(0, 0.1, 300), np.arange(300) % 7 == 3
    expected = Regressor().fit(X[~is_gap], y[~is_gap]).predict(POINTS)
    masked = np.ma.masked_array(np.where(is_gap, -1, y), is_gap)
    grid = xarray.DataArray(np.where(is_gap, np.nan, y).reshape(20, 15), {"t": t, "x": x})
    np.testing.assert_allclose(Regressor().fit(X, masked).predict(POINTS), expected, atol=1e-6)
    np.testing.assert_allclose(Regressor().fit(grid).field_(POINTS), expected, atol=1e-6)


def soil(days, depths):
    return np.exp(-4 * depths) * np.cos(2 * np.pi * days - 4 * depths)


SOIL = pk.partials("t", "z")[0] - np.pi / 16 * pk.partials("t", "z")[1] ** 2
DAYS, DEPTHS = np.random.default_rng(0).uniform([[0], [0]], [[2], [0.5]], (2, 200))
KELVIN = soil(DAYS, DEPTHS) + np.random.default_rng(1).normal(0, 0.02, 200)
STARTS = [pd.Timestamp("2024-03-30", tz="Europe/Oslo"), pd.Timestamp("2024-03-30"), pd.Timedelta(0)]


def log(start, days=DAYS, depths=DEPTHS):
    return pd.DataFrame({"z": depths, "t": start + pd.to_timedelta(days, "D")})


@pytest.mark.parametrize("start", STARTS, ids=str)
def test_dates_and_durations_are_fitted_in_the_operators_unit(start, tmp_path):
    table, (dt, _) = log(start), pk.partials("t", "z")
    with pytest.raises(ValueError, match="time_unit"):
        Regressor(SOIL).fit(table, KELVIN)
    domain = pk.Box([start, 0], [start + pd.Timedelta(days=2), 0.5])
    top = pk.Condition(log(start, DAYS[:30], 0.0), soil(DAYS[:30], 0.0))
    model = Regressor(SOIL, domain=domain, conditions=[top], time_unit="D").fit(table, KELVIN)
    model.field_.save(tmp_path / "soil.npz")
    field = pk.Field.load(tmp_path / "soil.npz")
    assert np.std(field(table) - soil(DAYS, DEPTHS)) < 0.01
    assert np.std(field(table, dt) - 2 * np.pi * soil(DAYS + 0.25, DEPTHS)) < 0.1
    np.testing.assert_allclose(field.grid(table.t[:3], DEPTHS[:3]).diagonal(), model.predict(table[:3]), atol=1e-9)
    assert field.to_xarray(5, 4).t.dtype.kind == ("m" if isinstance(start, pd.Timedelta) else "M")
    with pytest.raises(ValueError, match="plain numbers on axis 0"):
        model.predict([[1.0, 0.1]])


@pytest.mark.parametrize("start", STARTS, ids=str)
def test_pictures_have_dates_on_their_axes(start):
    table = log(start)
    model = Regressor(SOIL, time_unit="D").fit(table, KELVIN)
    ax, other, third = matplotlib.figure.Figure().subplots(3)
    pk.plot.field(model, table, KELVIN, ax=ax)
    assert np.ptp(ax.get_xlim()) == pytest.approx(2, rel=0.12)  # days, which are also Matplotlib's unit of dates
    pk.plot.field(model, table, KELVIN, at={"t": start + pd.Timedelta(days=1)}, ax=other)
    depths, values = other.lines[0].get_data()
    np.testing.assert_allclose(values, soil(1, depths), atol=0.02)
    assert other.get_title() in ("t = 2024-03-31", "t = 2024-03-30T23:00", "t = 1")
    assert abs(pk.plot.residual(model, ax=third).collections[0].get_array()).max() < 0.5


def test_format_2():
    """The soil above, with exact solutions among its functions and with dates."""
    field, (dt, _) = pk.Field.load(DATA / "format_2.npz"), pk.partials("t", "z")
    assert len(field.space.blocks) > 1
    assert np.std(field(log(STARTS[0])) - soil(DAYS, DEPTHS)) < 0.01
    assert np.std(field(log(STARTS[0]), dt) - 2 * np.pi * soil(DAYS + 0.25, DEPTHS)) < 0.1


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda model, X, y: model.fit(X, y, sensors=["a"] * 3), "sensors"),
        (lambda model, X, y: model.fit(X, y, covariates=np.full((50, 1), np.nan)), "covariates"),
        (lambda model, X, y: model.fit([pk.Readings(X, y, std=-1)]), "std"),
        (lambda model, X, y: model.fit([pk.Readings(X, y), pk.Readings(X[:, :1], y)]), "Readings 1 has other axes"),
        (lambda model, X, y: model.fit([pk.Readings.along(X, X[:3], y)]), "ends"),
        (lambda model, X, y: model.fit([pk.Readings.over([SQUARE], y)]), "y"),
        (lambda model, X, y: model.fit([pk.Readings(X, y)], y), "Readings alone"),
    ],
)
def test_bad_readings_are_named_and_the_last_fit_survives(call, message):
    X, y = readings(50)
    model = Regressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        call(model, X, y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_blunders_that_lie_close_together_do_not_vouch_for_each_other():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.random((170, 2))
        y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + rng.normal(0, 0.02, 170)
        bad = np.argsort(np.hypot(*(X - 0.5).T))[[0, 4, 12]]
        y[bad] += [1.5, 5, -5]
        assert set(bad) <= set(Regressor().fit(X, y).outliers_)


def test_a_patch_does_not_pass_a_blunder_off_as_a_feature():
    """So few rows show so fast a wave that only the equation can tell a blunder."""
    (dt,), times = pk.partials("t"), np.linspace(0, 1, 300)[:, None]
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.random((70, 1))
        y = np.cos(60 * X[:, 0]) + rng.normal(0, 0.02, 70)
        y[0] += 2.5
        model = Regressor(dt**2 + 3600, domain=pk.Box([0], [1])).fit(X, y)
        assert 0 in model.outliers_
        assert abs(model.predict(times) - np.cos(60 * times[:, 0])).max() < 0.1


@pytest.mark.parametrize("seed", range(5))
def test_a_lone_row_at_the_top_of_a_sudden_rise_stays(seed):
    rng = np.random.default_rng(seed)
    t = np.r_[rng.uniform(0, 0.4, 25), 0.46, rng.uniform(0.52, 1, 25)]
    y = (t > 0.44) * np.exp((0.44 - t) / 0.3) + rng.normal(0, 0.005, len(t))
    assert 25 not in Regressor().fit(t[:, None], y).outliers_


def test_a_blunder_among_the_few_rows_of_a_second_instrument():
    rng, few = np.random.default_rng(0), np.linspace(0.3, 3.7, 6)[:, None]
    many, values = rng.uniform(0, 4, (300, 1)), np.sin(few[:, 0]) + rng.normal(0, 0.02, 6)
    values[2] += 1
    first = pk.Readings(many, np.sin(many[:, 0]) + rng.normal(0, 0.01, 300))
    assert Regressor().fit([first, pk.Readings(few, values, std=0.02)]).outliers_.tolist() == [302]


def test_a_slope_among_sparse_rows_is_no_step_and_settings_repeat_the_verdict():
    missed = 0
    for seed in range(16):
        rng = np.random.default_rng(seed)
        X, bad = rng.random((80, 2)), rng.choice(80, 3, replace=False)
        y = np.sin(6 * X[:, 0]) * np.cos(2 * X[:, 1]) + rng.normal(0, 0.01, 80)
        y[bad] += rng.choice([-1, 1], 3) * rng.uniform(0.4, 2, 3)
        model = Regressor().fit(X, y)
        missed += len(set(bad) - set(model.outliers_))
        np.testing.assert_allclose(Regressor(**model.settings_).fit(X, y).predict(X), model.predict(X), atol=1e-6)
    assert missed <= 3  # of 48


def test_a_stream_finds_outliers_too_rare_for_its_sample_and_within_the_range_of_values():
    X, y = readings(400_000)
    bad = [70_001, 210_002, 390_003]
    y[bad] += 3 * y.std()
    assert streamed(X, y).outliers_.tolist() == bad


def test_a_stream_that_begins_with_rows_of_no_weight_still_screens_the_later_ones():
    X, y = readings(120_000)
    model = Regressor(domain=SQUARE).partial_fit(X[:60_000], y[:60_000], np.zeros(60_000))
    y[90_000] = -9999
    assert model.partial_fit(X[60_000:], y[60_000:]).outliers_.tolist() == [90_000]
