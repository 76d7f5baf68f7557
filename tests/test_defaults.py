"""What a user gets who sets nothing."""

import re

import numpy as np
import physkern as pk
import pytest
import random_problems
import scipy.stats
from physkern.inference import constants
from reference import problem

Regressor = pk.PhysicsInformedRegressor
(dz,), (dt, dx) = pk.partials(1), pk.partials(2)
SLAB, HEAT = pk.Box([0, 0], [1, 3]), dt - 0.2 * dx**2
GRID = SLAB.scatter(500)


def heat(X):
    return np.exp(-0.2 * X[:, 0]) * np.sin(X[:, 1] + 1) + np.exp(-1.8 * X[:, 0]) * np.cos(3 * X[:, 1])


def readings(n, field=heat, noise=0.1, seed=0, domain=SLAB):
    rng = np.random.default_rng(seed)
    X = rng.uniform(domain.lower, domain.upper, (n, domain.dimension))
    return X, field(X) + noise * rng.normal(size=n)


def squared_error(model, field=heat):
    points = model.domain_.scatter(1000)
    return np.mean((model.predict(points) - field(points)) ** 2)


def test_right_physics_helps_and_wrong_physics_does_no_harm():
    X, y = readings(800)
    right, plain, wrong = (Regressor(operator, domain=SLAB).fit(X, y) for operator in (HEAT, None, dt + 3 * dx))
    assert squared_error(right) < 0.5 * squared_error(plain)
    assert squared_error(wrong) < 1.15 * squared_error(plain)
    helped, idle = right.summary(), wrong.summary()
    assert helped.physics_gain > 10 > 3 > idle.physics_gain > -3
    assert helped.relative_residual < 0.02 < 0.5 < idle.relative_residual
    assert "the equation helped" in str(helped) and "physics" not in str(plain.summary())
    assert right.noise_std_ == pytest.approx(0.1, rel=0.06)


def test_exact_physics_nears_the_parametric_limit():
    """Two solutions span the answer, so least squares on them, with the same rows, is the limit."""

    def field(X):
        return np.sin(4 * X[:, 0] + 1)

    def solutions(X):
        return np.hstack([np.sin(4 * X), np.cos(4 * X)])

    line, errors, limits = pk.Box([0], [3]), [], []
    points = line.scatter(1000)
    for X, y in (readings(400, field, 0.3, seed, line) for seed in range(40)):
        errors.append(squared_error(Regressor(dz**2 + 16, domain=line).fit(X, y), field))
        limits.append(np.mean((solutions(points) @ np.linalg.lstsq(solutions(X), y)[0] - field(points)) ** 2))
    assert np.mean(errors) < 1.5 * np.mean(limits)


def test_nothing_depends_on_units():
    (X, y), w = readings(300), np.arange(300) % 3 + 1.0
    mean, std = Regressor(HEAT).fit(X, y, w).predict(X, return_std=True)
    moved, operator = X * [3e7, 1e-6] + [1.7e9, 4e-3], 1e5 * (3e7 * dt - 0.2e-12 * dx**2)
    other_mean, other_std = Regressor(operator).fit(moved, 1e-3 * y + 101_325, 1e20 * w).predict(moved, return_std=True)
    np.testing.assert_allclose(1e3 * (other_mean - 101_325), mean, atol=1e-5)
    np.testing.assert_allclose(1e3 * other_std, std, rtol=1e-4)


SETTINGS = ["lambda_sobolev", "lambda_pde", "length_scale", "smoothness", "modes"]


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"lambda_sobolev": 1e-5},
        {"lambda_pde": 1e-3},
        {"lambda_pde": 0.0, "smoothness": 4},
        {"length_scale": ["auto", 0.5]},
        {"modes": (5, 7)},
        {"modes": 30},
        {"norm": "domain", "fit_intercept": False},
        {"lambda_sobolev": 1e-5, "lambda_pde": 1e-2, "length_scale": 0.3, "smoothness": 2},
    ],
)
def test_any_mix_of_auto_and_given_refits_to_the_same_model(given):
    X, y = readings(300)
    start = pk.Condition.dirichlet(SLAB, heat, where=lambda X: X[:, 0] == 0, count=100)
    model = Regressor(HEAT, domain=SLAB, conditions=[start], **given).fit(X, y)
    assert squared_error(model) < 2e-3
    for name in set(given) & {"lambda_sobolev", "lambda_pde", "smoothness"}:
        assert getattr(model, name + "_") == given[name]
    np.testing.assert_allclose(Regressor(**model.settings_).fit(X, y).predict(GRID), model.predict(GRID), atol=1e-5)
    resolved = {name: getattr(model, name + "_") for name in [*SETTINGS, "domain", "conditions", "operator", "solver"]}
    assert squared_error(Regressor(**(given | resolved)).fit(X, y)) < 2e-3


def test_a_conditions_weight_follows_its_truth():
    X, y = readings(200)
    errors = []
    for offset in (0, 1):
        start = pk.Condition.dirichlet(SLAB, lambda X, by=offset: heat(X) + by, where=lambda X: X[:, 0] == 0)
        errors.append(squared_error(Regressor(HEAT, domain=SLAB, conditions=start).fit(X, y)))
    plain = squared_error(Regressor(HEAT, domain=SLAB).fit(X, y))

    assert errors[0] < 0.6 * plain and errors[1] < 2 * plain


@pytest.mark.parametrize(
    "turns, n",
    [((60,), 2000), ((900,), 20_000), ((30, 1), 3000), ((8, 9), 4000), ((24, 26), 50_000), ((0.3, 5, 0.3), 4000)],
)
def test_modes_follow_each_axis(turns, n):
    def field(X):
        return np.sin(2 * np.pi * X @ turns)

    cube = pk.Box([0] * len(turns), [1] * len(turns))
    model = Regressor(domain=cube).fit(*readings(n, field, domain=cube))
    assert squared_error(model, field) < 0.1**2
    assert all(modes <= 12 for modes, needed in zip(model.field_.basis.extent, turns, strict=True) if needed <= 1)


def test_the_end_of_the_budget_says_how_much_detail_is_lost(monkeypatch):
    monkeypatch.setattr(constants, "MOST_EXACT", 500)
    rng = np.random.default_rng(0)
    waves, phases = rng.normal(0, [[60], [20]], (2, 300)), rng.uniform(0, 7, 300)
    X, y = readings(30_000, lambda X: np.cos(X @ waves + phases).sum(axis=1), 0.01)
    with pytest.warns(pk.ResolutionWarning, match="detail of about") as caught:
        model = Regressor(domain=SLAB, solver="cholesky").fit(X, y)
    stated = float(re.search(r"about (\S+),", str(caught[0].message))[1])
    assert stated == pytest.approx(np.std(model.predict(X) - y), rel=0.4)


def test_many_dimensions():
    def field(X):
        return np.sin(3 * X[:, 1]) + X[:, 4] * X[:, 5]

    cube = pk.Box([0] * 6, [1] * 6)
    assert squared_error(Regressor(domain=cube).fit(*readings(1500, field, domain=cube)), field) < 2e-3


def test_error_bars_are_the_posteriors():
    reference = problem(2)
    (X, y), (Z, _) = reference.sample(80), reference.sample(10, 1)
    model, terms = reference.regressor().fit(X, y), {(0, 1): 1.0}
    scale = y @ np.linalg.solve(reference.kernel(X, X) + 80 * np.eye(80), y)
    rows = np.vstack([reference.penalty_rows(), reference.features(X) / 80**0.5])
    draws = model.sample_fields(4000, random_state=0)
    for operator, features in ((None, reference.features(Z)), (dx, reference.features(Z, terms))):
        expected = np.linalg.norm(features @ np.linalg.pinv(rows), axis=1) * np.sqrt(scale / 80)
        mean, std = model.predict(Z, return_std=True, operator=operator)
        np.testing.assert_allclose(std, expected, rtol=1e-6)
        np.testing.assert_allclose(draws(Z, operator).std(axis=1), expected, rtol=0.05)
        assert (abs(draws(Z, operator).mean(axis=1) - mean) < 0.07 * std).all()
    assert model.noise_std_ == pytest.approx(scale**0.5, rel=1e-6)


@pytest.mark.parametrize("operator", [None, dx, pk.coefficient(lambda X: X[:, 0]) * dx])
@pytest.mark.parametrize("lambda_sobolev", [1e-5, 1e-15])  # the second puts variances ten orders apart on the torus
def test_error_bars_do_not_depend_on_how_many_are_asked_for(operator, lambda_sobolev):
    reference = problem(2, lambda_sobolev=lambda_sobolev, lambda_pde=0.0, modes=(5, 7))
    model, Z = reference.regressor().fit(*reference.sample(5000)), reference.sample(4000, 1)[0]
    few = np.concatenate([model.predict(part, True, operator)[1] for part in np.split(Z, 10)])
    np.testing.assert_allclose(model.predict(Z, True, operator)[1], few, rtol=1e-6)


def test_unknowns_come_with_honest_errors():
    def field(X):
        return np.exp(-0.15 * X[:, 0]) * np.cos(5 * X[:, 0])

    operator = dz**2 + 2 * pk.Unknown("damping", -1, 1) * dz + pk.Unknown("frequency", 0.5, 30) ** 2
    truth, scores = {"damping": 0.15, "frequency": np.hypot(5, 0.15)}, []
    for seed in range(12):
        model = Regressor(operator).fit(*readings(300, field, seed=seed, domain=pk.Box([0], [8])))
        assert model.unknowns_std_["frequency"] < 0.03
        scores += [(model.unknowns_[name] - value) / model.unknowns_std_[name] for name, value in truth.items()]
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.6
    assert not model.operator_.unknowns


def test_a_diffusivity_and_a_velocity():
    X, y = readings(2000, lambda X: heat(X - np.outer(X[:, 0], [0, 0.7])))
    model = Regressor(dt + pk.Unknown("u", -3, 3) * dx - pk.Unknown("k", 1e-3, 10) * dx**2).fit(X, y)
    assert model.unknowns_ == pytest.approx({"u": 0.7, "k": 0.2}, rel=0.06)


@pytest.mark.parametrize(
    "X, y",
    [
        (GRID[:40], np.full(40, 7.0)),
        (GRID[:40], np.zeros(40)),
        (GRID[:1], [7.0]),
        (GRID[:2], [7.0, 7.0]),
        (GRID[:1].repeat(9, axis=0), np.full(9, -2.0)),
        (GRID[:60] * [1, 0], np.sin(3 * GRID[:60, 0])),
        (GRID, heat(GRID)),
    ],
)
@pytest.mark.parametrize("operator", [None, HEAT])
def test_degenerate_and_noise_free_data(X, y, operator):
    model = Regressor(operator).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    np.testing.assert_allclose(mean, y, atol=1e-4)
    assert (std < 1e-3).all() and "nan" not in str(model.summary())


def test_repeated_readings_at_one_point_give_their_mean():
    y = np.random.default_rng(0).normal(5, 2, 400)
    mean, std = Regressor(HEAT).fit(np.ones((400, 2)), y).predict([[1, 1]], return_std=True)
    student = scipy.stats.t.ppf(0.975, 399) / scipy.stats.norm.ppf(0.975)
    assert mean == pytest.approx(y.mean()) and std == pytest.approx(student * y.std(ddof=1) / 20, rel=0.01)


def test_a_few_sensors_with_biases_keep_the_physics():
    def wave(X):
        return np.exp(-1.2 * X[:, 1]) * np.cos(9 * X[:, 0] - 1.2 * X[:, 1])

    X = np.array([(t, x) for t in np.linspace(0, 2, 50) for x in (0, 1, 3)])
    y = wave(X) + np.tile([0.02, -0.03, 0.01], 50) + 0.003 * np.random.default_rng(0).normal(size=150)
    assert squared_error(Regressor(dt - 9 / 2.88 * dx**2).fit(X, y), wave) < 0.03**2


@pytest.mark.parametrize("offset", [1e4, 101_325])
def test_an_unknown_beside_a_large_offset(offset):
    X, y = readings(300, lambda X: offset + np.sin(20 * X[:, 0]), 0.05, domain=pk.Box([0], [1]))
    operator = dz**2 + pk.Unknown("k", 10, 1000)
    model = Regressor(operator, source=400 * offset).fit(X, y)
    assert model.noise_std_ == pytest.approx(0.05, rel=0.15)
    np.testing.assert_allclose(model.predict(X, operator=operator), 400 * offset, atol=20)


@pytest.mark.parametrize("seed", [0, 2, 8])
def test_an_unknown_frequency_beyond_the_first_basis(seed):
    X, y = readings(500, lambda X: np.sin(7 * X[:, 0]), 0.05, seed, pk.Box([0], [60]))
    assert Regressor(dz**2 + pk.Unknown("w", 1, 20) ** 2).fit(X, y).unknowns_["w"] == pytest.approx(7, abs=0.002)


def test_a_stray_row_does_not_hide_the_detail_of_the_rest():
    rng = np.random.default_rng(0)
    X = np.append(rng.random(300), 300)[:, None]
    model = Regressor().fit(X, np.sin(10 * X[:, 0]) + rng.normal(0, 0.05, 301))
    assert np.std(model.predict(X[:300]) - np.sin(10 * X[:300, 0])) < 0.03


def test_a_coarse_grid_keeps_its_noise():
    t = np.linspace(0, 1, 40)[:, None]
    fits = (Regressor().fit(t, np.sin(40 * t[:, 0]) + np.random.default_rng(s).normal(0, 0.02, 40)) for s in range(5))
    assert 0.01 < np.median([model.noise_std_ for model in fits]) < 0.03


def test_error_and_coverage_over_random_problems():
    """Each field with each kind of noise."""
    ratios, covered = np.array([random_problems.score(random_problems.problem(seed)) for seed in range(18)]).T
    assert np.exp(np.log(ratios).mean()) < 0.6
    assert ratios.max() < 1.5
    assert 0.92 < covered.mean() < 0.98


@pytest.mark.parametrize("operator", [None, HEAT, dt - pk.Unknown("a", 0.01, 1) * dx**2])
@pytest.mark.parametrize("given", [{}, {"smoothness": 3}])
@pytest.mark.parametrize("n", [200, 30_000])
def test_the_settings_give_the_same_field_again(operator, given, n):
    X, y = readings(n)
    y[7] = 50
    model = Regressor(operator, **given).fit(X, y)
    again = Regressor(**model.settings_).fit(X, y)
    np.testing.assert_allclose(again.predict(X[:200]), model.predict(X[:200]), atol=1e-5)
