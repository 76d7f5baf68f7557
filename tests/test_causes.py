"""Point sources, layers, unknown fields, covariances, and where to measure next."""

import numpy as np
import physkern as pk
import pytest
import scipy.special
import unknowns
from physkern.spaces.singular import FundamentalSolution
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

ISLAND = pk.Ball([0, 0], 500)
SHORE = pk.Condition.dirichlet(ISLAND, 20)


def head(X):
    return 20 + 600 / (2 * np.pi * 200) * np.log(np.hypot(*X.T) / 500)


def holds(model, name, truth, share):
    return abs(model.unknowns_[name] - truth) < 3 * model.unknowns_std_[name] < share * abs(truth)


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("drift, decay", [(0, 0), (0.7, 0), (0, 2), (0.3, -3)])
def test_a_fundamental_solution_obeys_its_equation_and_has_unit_flux(dimension, drift, decay):
    rng, d = np.random.default_rng(0), pk.partials(dimension)
    diffusion, ball = np.eye(dimension) + 0.2, pk.Ball(np.zeros(dimension), 1e-3)
    table = np.vstack([diffusion, *np.outer([drift, 0, decay], np.ones(dimension))])
    green = FundamentalSolution(Torus.around(pk.Ball(np.zeros(dimension), 1)), table)
    fluxes = [sum(-float(a) * each for a, each in zip(row, d, strict=True)) for row in diffusion]
    operator = sum(each * (flux + drift) for each, flux in zip(d, fluxes, strict=True)) + decay
    assert abs(green.features(Rows.at(rng.uniform(0.2, 1, (20, dimension))), operator)).max() < 1e-10
    points, normals = ball.boundary(4000)
    outwards = sum(
        green.features(Rows.at(points), flux)[:, 0] * own for flux, own in zip(fluxes, normals.T, strict=True)
    )
    assert outwards.mean() * dimension * ball.volume / 1e-3 == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize("rate", [600, 2000, pk.Unknown("rate", 0, 5000)], ids=["right", "wrong", "unknown"])
def test_a_well(rate, tmp_path):
    rng, points = np.random.default_rng(1), ISLAND.scatter(300)
    X = rng.permutation(points)[:30]
    model = pk.PhysicsInformedRegressor(200 * pk.laplacian(2), domain=ISLAND, conditions=[SHORE])
    model.set_params(source=rate * pk.point_source(0, 0)).fit(X, head(X) + rng.normal(0, 0.02, len(X)))
    mean, std = model.predict(points, return_std=True)
    assert np.sqrt(np.mean((mean - head(points)) ** 2)) < 0.015
    assert np.mean(abs(mean - head(points)) < 1.96 * std) > 0.8
    assert not model.unknowns_ or holds(model, "rate", 600, 0.15)
    model.field_.save(tmp_path / "well.npz")
    np.testing.assert_array_equal(pk.Field.load(tmp_path / "well.npz")(points), mean)


def test_a_hidden_source():
    rng, (dx, dy) = np.random.default_rng(2), pk.partials("x", "y")
    X = rng.uniform(0, 10, (80, 2))
    y = 5 / (2 * np.pi) * scipy.special.k0(np.hypot(*(X - [7, 2]).T) / 3) + rng.normal(0, 0.01, len(X))
    leak = pk.Unknown("rate", 0, 50) * pk.point_source(x=pk.Unknown("east", 0, 10), y=pk.Unknown("north", 0, 10))
    model = pk.PhysicsInformedRegressor(1 / 9 - dx**2 - dy**2, source=leak, domain=pk.Box([0, 0], [10, 10])).fit(X, y)
    assert holds(model, "rate", 5, 0.1) and holds(model, "east", 7, 0.03) and holds(model, "north", 2, 0.1)


def test_the_place_of_a_source_with_no_closed_form():
    for error, std in unknowns.hot_wire(np.random.default_rng(2)).values():
        assert abs(error) < 3 * std < 0.1


def test_a_place_that_the_rows_cannot_decide_has_a_wide_interval():
    """On one line, they cannot tell a source from its mirror image."""
    rng, (dx, dy), x = np.random.default_rng(2), pk.partials("x", "y"), np.linspace(0, 10, 60)
    y = 5 / (2 * np.pi) * scipy.special.k0(np.hypot(x - 7, 2) / 3) + rng.normal(0, 0.01, len(x))
    leak = 5 * pk.point_source(x=pk.Unknown("east", 0, 10), y=pk.Unknown("north", -5, 5))
    model = pk.PhysicsInformedRegressor(1 / 9 - dx**2 - dy**2, source=leak, domain=pk.Box([0, -5], [10, 5]))
    model.fit(np.c_[x, 0 * x], y)
    assert holds(model, "east", 7, 0.3)
    assert all(abs(model.unknowns_["north"] - side) < 1.96 * model.unknowns_std_["north"] for side in (-2, 2))


@pytest.mark.parametrize("seed", range(3))
def test_a_well_too_narrow_to_resolve_does_no_harm(seed):
    rng, points = np.random.default_rng(seed), ISLAND.scatter(400)
    points = points[np.hypot(*points.T) > 50]
    X = rng.permutation(points)[:15]
    y, errors = head(X) + rng.normal(0, 0.03, len(X)), []
    for source in (None, lambda X: 600 * np.exp(-(X**2).sum(axis=1) / 2) / (2 * np.pi)):
        model = pk.PhysicsInformedRegressor(200 * pk.laplacian(2), domain=ISLAND, source=source, conditions=[SHORE])
        errors.append(np.std(model.fit(X, y).predict(points) - head(points)))
    assert errors[1] < 1.3 * errors[0]


def test_a_point_source_whose_rate_is_a_field_of_time():
    (dt, dx), (u,), (q,) = pk.partials("t", "x"), pk.fields("u"), pk.fields("q", axes=["t"])
    X = np.stack(np.meshgrid(np.linspace(0, 3, 80), [0, 0.15, 0.3, 0.7, 0.85, 1]), -1).reshape(-1, 2)
    k = np.sqrt(4j / 0.2)
    y = (np.exp(4j * X[:, 0] - k * abs(X[:, 1] - 0.5)) / (0.4 * k)).real + np.random.default_rng(3).normal(
        0, 0.005, len(X)
    )
    model = pk.PhysicsInformedRegressor(dt(u) - 0.2 * dx(dx(u)), source=q * pk.point_source(x=0.5), observed=[u]).fit(
        X, y
    )
    t = np.linspace(0.3, 2.7, 30)
    np.testing.assert_allclose(model.predict(np.c_[t, 0 * t], operator=q), np.cos(4 * t), atol=0.1)


def test_unknowns_in_a_source_and_in_a_condition():
    (d,), x = pk.partials("x"), np.linspace(0.1, 0.9, 30)
    ends = [pk.Condition([0], 0), pk.Condition([1], pk.Unknown("level", -10, 10))]
    model = pk.PhysicsInformedRegressor(
        -(d**2), domain=pk.Box([0], [1]), source=pk.Unknown("rain", 0, 50), conditions=ends
    )
    model.fit(x, 4 * x * (1 - x) + 2 * x + np.random.default_rng(4).normal(0, 0.01, len(x)))
    assert holds(model, "rain", 8, 0.1) and holds(model, "level", 2, 0.1)


def test_the_heat_flux_through_two_layers():
    (d,), x, points = pk.partials("x"), np.linspace(0, 1, 12), np.linspace(0, 1, 41)
    k = 1 + 4 * pk.coefficient(lambda X: 1.0 * (X[:, 0] < 0.4))
    flux, wall = 10 / (0.4 / 5 + 0.6), lambda x: np.where(x < 0.4, x / 5, 0.08 + x - 0.4)
    errors = []
    for seed in range(8):
        model = pk.PhysicsInformedRegressor(d * k * d)
        model.fit(x, 10 - flux * wall(x) + np.random.default_rng(seed).normal(0, 0.02, 12))
        np.testing.assert_allclose(model.predict(points), 10 - flux * wall(points), atol=0.05)
        mean, std = model.predict(points, return_std=True, operator=-k * d)
        assert (abs(mean - flux) < 2.5 * std).all()
        errors.append(abs(mean / flux - 1).max())
    assert np.sqrt(np.mean(np.square(errors))) < 0.01


def test_a_map_of_recharge():
    rng, (dx, dy), (h, rain) = np.random.default_rng(6), pk.partials("x", "y"), pk.fields("h", "rain")
    X, points = rng.random((500, 2)), rng.uniform(0.2, 0.8, (100, 2))
    y = np.sin(np.pi * X).prod(axis=1) + rng.normal(0, 0.01, len(X))
    model = pk.PhysicsInformedRegressor((dx**2 + dy**2)(h) + rain, observed=[h]).fit(X, y)
    mean, std = model.predict(points, True, rain)
    errors = mean - 2 * np.pi**2 * np.sin(np.pi * points).prod(axis=1)
    assert errors.std() < 0.4 and np.mean(abs(errors) < 1.96 * std) > 0.8


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(7)
    X = rng.uniform(0, [0.6, 1], (60, 2))
    y = np.sin(5 * X[:, 0]) * np.cos(4 * X[:, 1]) + rng.normal(0, 0.05, 60)
    return pk.PhysicsInformedRegressor(domain=pk.Box([0, 0], [1, 1])).fit(X, y), rng.random((150, 2))


def test_the_covariance_is_that_of_the_draws(survey):
    model, points = survey
    covariance, draws = model.predict(points, return_cov=True)[1], model.sample_fields(4000, 0)(points)
    sizes = np.sqrt(covariance.diagonal())
    assert (abs(np.cov(draws) - covariance) < 0.1 * np.outer(sizes, sizes)).all()
    with pytest.raises(ValueError, match="not for both"):
        model.predict(points, return_std=True, return_cov=True)


def test_each_suggestion_is_the_best_after_those_before_it(survey):
    model, points = survey
    covariance = model.predict(points, return_cov=True)[1]
    for chosen in model.suggest(points, 4):
        spreads = covariance.diagonal() + model.noise_std_**2
        assert chosen == ((covariance**2).sum(axis=0) / spreads).argmax()
        covariance = covariance - np.outer(covariance[chosen], covariance[chosen]) / spreads[chosen]
    with pytest.raises(ValueError, match="count"):
        model.suggest(points, 151)


def test_draws_move_a_source_whose_place_is_unknown():
    rng, points = np.random.default_rng(8), ISLAND.scatter(200)
    X = rng.permutation(ISLAND.scatter(500))[:40]
    well = pk.Unknown("rate", 0, 5000) * pk.point_source(pk.Unknown("east", -300, 300), 0)
    model = pk.PhysicsInformedRegressor(200 * pk.laplacian(2), domain=ISLAND, source=well)
    std = model.fit(X, head(X) + rng.normal(0, 0.02, len(X))).predict(points, return_std=True)[1]
    np.testing.assert_allclose(model.sample_fields(2000, 0)(points).std(axis=1), std, rtol=0.1)


def test_a_rate_of_the_wrong_sign_is_reported():
    island = pk.Ball([0, 0], 1000)
    X = island.scatter(30)
    heads = 100 + 0.6 * np.log(np.hypot(*X.T) / 1000) + np.random.default_rng(0).normal(0, 0.02, 30)
    well = pk.Unknown("rate", 0, 5000) * pk.point_source(0, 0)
    with pytest.warns(pk.RangeWarning, match="check its sign"):
        pk.PhysicsInformedRegressor(-400 * pk.laplacian(2), source=well, domain=island).fit(X, heads)
