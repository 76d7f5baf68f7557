"""Data on which the evidence has a peak that takes the signal for noise. Defaults must get past it."""

import numpy as np
import physkern as pk
import pytest
import scipy.stats

Regressor = pk.PhysicsInformedRegressor
(dt,), SQUARE = pk.partials(1), pk.Box([0, 0], [1, 1])


def noisy(values, noise, seed=1):
    return values + np.random.default_rng(seed).normal(0, noise, values.shape)


def times(n, end):
    return np.random.default_rng(0).uniform(0, end, (n, 1))


def error(model, X, truth, noise):
    return np.sqrt(np.mean((model.fit(X, noisy(truth, noise)).predict(X) - truth) ** 2, axis=0))


@pytest.mark.parametrize("cycles", [9, 11, 14, 16.5, 21, 30, 38])
def test_an_unknown_frequency_just_beyond_the_first_basis(cycles):
    t, model = times(300, 2 * np.pi), Regressor(dt**2 + pk.Unknown("w", 1, 40) ** 2)
    assert error(model, t, np.cos(cycles * t[:, 0]), 0.05) < 0.015
    assert model.unknowns_["w"] == pytest.approx(cycles, abs=0.01)


@pytest.mark.parametrize("period, modes", [*((period, "auto") for period in (30, 14, 7, 5, 3)), (30, 800), (3, 800)])
def test_a_weak_fast_wave_beside_a_strong_slow_one(period, modes):
    t, slow, fast = np.arange(1095.0), 2 * np.pi / 365, 2 * np.pi / period
    truth = 10 * np.sin(slow * t) + np.sin(fast * t)
    assert error(Regressor(modes=modes), t[:, None], truth, 0.3) < 0.2
    assert error(Regressor((dt**2 + slow**2) * (dt**2 + fast**2), modes=modes), t, truth, 0.3) < 0.05


def test_the_same_on_a_plane():
    X = np.random.default_rng(0).random((3000, 2))
    assert error(Regressor(), X, 10 * np.sin(X @ [2, 1]) + np.sin(X @ [40, 25]), 0.3) < 0.15


def test_a_smooth_target_does_not_erase_a_rough_one():
    t = times(300, 10)
    assert (error(Regressor(), t, np.hstack([t, np.cos(10 * t)]), 0.05) < 0.04).all()


def test_bursts_at_regular_times_are_not_a_coarse_grid():
    t = times(400, 1) + 100 * (np.arange(400) % 4)[:, None]
    assert error(Regressor(), t, np.cos(9 * t[:, 0]), 0.05) < 0.02


def test_a_known_wave_that_turns_between_rows():
    t, w = times(100, 1), 2 * np.pi * 100
    assert error(Regressor(dt**2 + w**2), t, np.sin(w * t[:, 0] + 1), 0.05) < 0.02


@pytest.mark.parametrize("end", [10, 11, 14, 25, 50])
def test_a_forecast_of_growth_keeps_its_physics(end):
    t = times(200, 5)
    model = Regressor(dt - 0.8, domain=pk.Box([0], [end])).fit(t, noisy(np.exp(0.8 * t[:, 0]), 0.5))
    assert model.predict([10, end]) == pytest.approx(np.exp([8, 0.8 * end]), rel=0.01)


def test_a_daily_cycle_on_a_few_sensors():
    X = np.array([(t, x) for t in np.arange(126) / 6 for x in (0, 0.2, 0.5, 1)])
    assert error(Regressor(), X, 5 * np.exp(-4 * X[:, 1]) * np.cos(X @ [2 * np.pi, -4]), 0.1) < 0.1


@pytest.mark.parametrize("n", [300, 3000, 30_000])
def test_rows_on_the_boundary_cannot_refute_the_equation_inside(n):
    """They would allow a string that never moves."""

    def string(X):
        t, x = np.pi * X.T
        return np.sin(x) * np.cos(2 * t) + 0.5 * np.sin(4 * x) * np.cos(8 * t)

    X, (time, space), points = np.random.default_rng(0).random((n, 2)), pk.partials(2), SQUARE.scatter(500)
    X[::3, 0], X[1::3, 1], X[2::3, 1] = 0, 0, 1
    rest = pk.Condition.neumann(SQUARE, 0, where=lambda X: X[:, 0] == 0)
    model = Regressor(time**2 - 4 * space**2, domain=SQUARE, conditions=[rest]).fit(X, noisy(string(X), 0.1))
    assert np.std(model.predict(points) - string(points)) < 3 * 0.1 * np.sqrt(model.effective_dimension_ / n)


def test_a_known_inflow_after_the_last_row():
    def field(X):
        return np.exp(-(((X[:, 1] - X[:, 0] + 0.6) / 0.1) ** 2)) + 0.3 * np.sin(5 * (X[:, 1] - X[:, 0]))

    X, points = np.random.default_rng(0).random((100, 2)) * [0.4, 1], SQUARE.scatter(500)
    inflow = pk.Condition.dirichlet(SQUARE, field, where=lambda X: X[:, 1] == 0)
    model = Regressor(sum(pk.partials(2)), domain=SQUARE, conditions=[inflow]).fit(X, noisy(field(X), 0.02))
    assert abs(model.predict(points) - field(points)).max() < 0.06


def test_a_known_source_that_few_rows_see():
    def squares(X):
        return ((X - [0.4, 0.55]) ** 2).sum(axis=1) / 0.06**2

    X = np.random.default_rng(0).random((100, 2))
    source = lambda X: (squares(X) - 2) * np.exp(-squares(X) / 2) / 0.06**2  # noqa: E731
    model = Regressor(pk.laplacian(2), domain=SQUARE, source=source).fit(X, noisy(np.exp(-squares(X) / 2), 0.02))
    assert model.predict([[0.4, 0.55]]) == pytest.approx(1, abs=0.05)  # the misfit allowed to a source


def test_an_unknown_in_four_dimensions_gets_a_basis_that_can_obey_the_equation():
    X, (time, *space) = np.random.default_rng(0).random((2000, 4)), pk.partials(4)
    model = Regressor(time - pk.Unknown("diffusivity", 0.01, 1) * sum(axis**2 for axis in space))
    model.fit(X, noisy(np.exp(-1.2 * X[:, 0]) * np.sin(2 * X[:, 1:]).prod(axis=1), 0.02))
    assert model.unknowns_["diffusivity"] == pytest.approx(0.1, rel=0.06)


def test_the_error_of_a_stiffness_allows_for_what_the_prior_can_make_up():
    (time, space), scores = pk.partials(2), []
    for seed in range(20):
        X = np.random.default_rng(seed).random((150, 2))
        y = noisy(np.sin(np.pi * X[:, 1]) * np.cos(0.3 * np.pi**2 * X[:, 0]), 0.03, 99 + seed)
        model = Regressor(time**2 + pk.Unknown("a", 0.001, 10) * space**4, domain=SQUARE).fit(X, y)
        scores.append((model.unknowns_["a"] - 0.09) / model.unknowns_std_["a"])
    assert np.sqrt(np.mean(np.square(scores))) < 1.5


def test_copies_of_rows_are_not_taken_for_exact_readings():
    X = np.random.default_rng(0).random((100, 2))
    y = noisy(np.exp(X[:, 0]) * np.sin(X[:, 1]), 0.1)
    once, twice = Regressor().fit(X, y), Regressor().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    np.testing.assert_allclose(twice.predict(X, return_std=True), once.predict(X, return_std=True), atol=1e-4)
    assert twice.n_samples_seen_ == 200


def test_many_weightless_rows_make_no_copies_of_the_others():
    X, y = np.ones((60_000, 1)).cumsum(axis=0), np.round(noisy(np.zeros(60_000), 1), 2)
    model = Regressor().fit(X, y, np.arange(60_000) % 10 == 0)
    assert model.n_samples_seen_ == 6000
    assert model.predict([[30_000]], True)[1] < 2 / 6000**0.5


def test_rounded_readings_that_happen_to_agree_all_count():
    y = np.round(noisy(np.full(400, 5.0), 2))
    student = scipy.stats.t.ppf(0.975, 399) / scipy.stats.norm.ppf(0.975)
    expected = student * np.sqrt(400 * y.var() / 398) / 20  # the prior on the noise spares one row
    assert Regressor().fit(np.ones((400, 1)), y).predict([[1]], True)[1] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("d, n", [(1, 20), (1, 5000), (2, 200), (3, 5000)])
def test_pure_noise_is_not_reported(d, n):
    rng = np.random.default_rng(0)
    assert Regressor().fit(rng.random((n, d)), rng.normal(size=n)).noise_std_ == pytest.approx(1, abs=3 / n**0.5)


def test_an_unknown_at_the_end_of_its_range_is_reported():
    t = times(300, 10)
    with pytest.warns(pk.RangeWarning, match="'w' is at the end of its range, 3.8"):
        Regressor(dt**2 + pk.Unknown("w", 0.5, 3.8) ** 2).fit(t, noisy(np.cos(4 * t[:, 0]), 0.05))


@pytest.mark.parametrize("seed", range(3))
def test_a_band_of_cycles_on_regular_rows_is_not_taken_for_its_alias(seed):
    rng, t = np.random.default_rng(seed), np.delete(np.arange(0, 300, 0.2), np.s_[500:510])[:, None]
    rates, phases = rng.uniform(0.6, 1.3, 30), rng.uniform(0, 7, 30)
    model = pk.PhysicsInformedRegressor().fit(t, np.cos(t * rates + phases).sum(axis=1) + rng.normal(0, 0.2, len(t)))
    assert np.std(model.predict(t + 0.1) - np.cos((t + 0.1) * rates + phases).sum(axis=1)) < 0.1


@pytest.mark.filterwarnings("ignore::physkern.ResolutionWarning")
def test_an_unknowns_error_allows_for_a_basis_at_its_budget(monkeypatch):
    monkeypatch.setattr("physkern.inference.constants.MOST_EXACT", 1300)
    X, (time, east, north) = np.random.default_rng(0).random((30_000, 3)), pk.partials(3)
    spread = 0.01 + 4 * 0.024 * X[:, 0]
    y = noisy(0.3 / spread * np.exp(-((X[:, 1:] - [0.4, 0.6]) ** 2).sum(axis=1) / spread), 0.1)
    model = Regressor(time - pk.Unknown("D", 0.001, 1) * (east**2 + north**2), solver="cholesky")
    model.fit(X, y)
    assert abs(model.unknowns_["D"] - 0.024) < 2 * model.unknowns_std_["D"] < 0.01


def level_survey(seed):
    rng = np.random.default_rng(seed)
    masses = np.c_[rng.uniform(0.2, 0.8, (4, 2)), -rng.uniform(0.15, 0.25, 4)]
    sizes = rng.choice([-1, 1], 4)

    def potential(X):
        return (sizes / np.linalg.norm(X[:, None] - masses, axis=2)).sum(axis=1)

    X, above = np.c_[rng.random((200, 2)), np.zeros(200)], np.c_[rng.uniform(0.1, 0.9, (200, 2)), np.full(200, 0.08)]
    model = pk.PhysicsInformedRegressor(pk.laplacian(3), domain=pk.Box([0, 0, 0], [1, 1, 0.1]))
    mean, std = model.fit(X, potential(X) + rng.normal(0, 0.02, 200)).predict(above, return_std=True)
    return abs(mean - potential(above)), std


def test_a_potential_above_a_level_survey():
    """No row shows how it changes with height. Taken as level, it would err by about 1."""
    errors, stds = np.array([level_survey(seed) for seed in range(8)]).transpose(1, 0, 2)
    assert np.median(errors.mean(axis=1)) < 0.25
    assert np.mean(errors < 1.96 * stds) > 0.8
