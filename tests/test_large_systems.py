"""Systems on more rows than they hold: as arrays, on Dask and as streams."""

import pickle

import dask.array as da
import numpy as np
import physkern as pk
import pytest
from physkern.coupled import start
from physkern.coupled.measures import Measure
from physkern.coupled.tallies import Census, Tallies
from physkern.data.rowset import LocalRows
from physkern.inference import constants
from physkern.spaces.basis import Basis
from physkern.support.rows import Rows

dx, dy = pk.partials("x", "y")
u, v = pk.fields("u", "v")
SQUARE = pk.Box([0, 0], [1, 1])
POINTS = SQUARE.scatter(300)
NOISE = 0.05


def velocity(X):
    x, y = 3 * X.T
    return np.c_[2 + np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)]


def readings(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((count, 2))
    return X, velocity(X) + rng.normal(0, NOISE, (count, 2))


def flow(**settings):
    return pk.PhysicsInformedRegressor(dx(u) + dy(v), observed=[u, v], domain=SQUARE, **settings)


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(constants, "MOST_WAITING_ROWS", 60_000)


def streamed(model, X, y):
    for first in range(0, len(X), 25_000):
        model.partial_fit(X[first : first + 25_000], y[first : first + 25_000])
    return model


WAYS_IN = {
    "arrays": lambda X, y: flow().fit(X, y),
    "dask": lambda X, y: flow().fit(da.from_array(X, (45_000, 2)), da.from_array(y, (45_000, 2))),
    "stream": lambda X, y: streamed(flow(), X, y),
    "fit and more": lambda X, y: streamed(flow().fit(X[:100_000], y[:100_000]), X[100_000:], y[100_000:]),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_outliers_and_gaps_among_many_rows(way, short_batches):
    X, y = readings(200_000)
    bad = np.arange(17, len(X), 500)
    y[bad, 0] = -9999
    bad = np.union1d(bad, [160_001, 190_001])
    y[[160_001, 190_001], 1] += 1  # within the field's range
    y[40_000:150_000, 1] = np.nan
    model = WAYS_IN[way](X, y)
    mean, std = model.predict(POINTS, return_std=True)
    errors = mean - velocity(POINTS)
    assert np.sqrt(np.mean(errors**2)) < NOISE * np.sqrt(60 / len(X))  # as of 60 parameters
    assert np.mean(abs(errors) < 1.96 * std) > 0.8
    np.testing.assert_array_equal(model.outliers_, bad)
    np.testing.assert_allclose(model.noise_std_, NOISE, rtol=0.01)


def test_a_quantity_that_few_of_many_rows_have():
    X, y = readings(300_000)
    y[12:, 1] = np.nan
    assert abs(flow().fit(X, y).predict(POINTS) - velocity(POINTS)).max() < 0.1


def test_a_stream_keeps_no_more_as_it_goes_on(short_batches):
    model = streamed(flow(), *readings(150_000))
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(streamed(model, *readings(600_000, 1)))) < 1.1 * size


@pytest.mark.parametrize(
    ("settings", "shift", "message"),
    [
        ({}, 3, "outside the domain"),
        ({"domain": pk.Box([0, 0], [2, 2])}, 0, "since the rows were summed"),
        ({"modes": 4}, 0, "since the rows were summed"),
    ],
)
def test_a_bad_chunk_leaves_a_summed_stream_as_it_was(settings, shift, message, short_batches):
    X, y = readings(75_000)
    model = streamed(flow(), X, y)
    before = model.predict(POINTS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).partial_fit(X[:10] + shift, y[:10])
    np.testing.assert_array_equal(model.predict(POINTS), before)


def test_sums_say_what_their_rows_say(monkeypatch):
    """On a narrow torus, where the fields have trends, and for readings that mix fields and derivatives."""
    monkeypatch.setattr(start, "is_crowded", lambda sketches: True)
    (X, y), rng = readings(2000), np.random.default_rng(1)
    fit = pk.PhysicsInformedRegressor(observed=[u + 3, 2 * v - dx(u)], domain=SQUARE, noise="white").fit(X, y)._fit
    rows = LocalRows(Rows(list(X.T), list(y.T), rng.uniform(0.5, 2, len(X)), target_shape=(2,)))
    census = Census.of(rows, fit.system.torus)
    tallies, relations = Tallies.of(fit.request, fit.system, rows, census), census.readings(fit.system)
    basis, box = Basis.box(tallies.ceiling.torus, [3, 4]), Basis.box(tallies.ceiling.torus, [6, 5])
    state = start.with_trends(start.first_state(fit.system, basis, relations), relations)
    state = state.towards(rng.normal(size=state.layout.size), 1)
    assert state.trends is not None
    for index, relation in enumerate(relations):
        pair = tallies.measure(index, relation, tallies.sketches[index]), Measure("", relation, relation.rows)
        summed, held = (each.squares(state, state.linearised(relation, each.rows)) for each in pair)
        np.testing.assert_allclose(summed.matrix, held.matrix, atol=1e-8 * held.matrix.max())
        np.testing.assert_allclose(summed.rhs, held.rhs, atol=1e-8 * abs(held.rhs).max())
        assert pair[0].value(state) == pytest.approx(pair[1].value(state))
        for ours, theirs in zip(*(each.pulls(state, box) for each in pair), strict=True):
            np.testing.assert_allclose(ours.sums, theirs.sums, atol=1e-5 * abs(theirs.sums).max())
            assert ours.weight == pytest.approx(theirs.weight)


def test_a_large_level_that_is_read_through_a_gain():
    X = readings(60_000)[0]
    y = 1e7 + np.sin(3 * (X[:, 0] - X[:, 1])) + np.random.default_rng(1).normal(0, NOISE, len(X))
    model = pk.PhysicsInformedRegressor(dx(u) + dy(u), observed=[2 * u], domain=SQUARE).fit(X, y)
    assert model.noise_std_ == pytest.approx(NOISE, rel=0.02)


def test_a_quantity_that_is_exactly_zero():
    X = readings(60_000)[0]
    y = np.c_[np.sin(3 * X[:, 1]) + np.random.default_rng(1).normal(0, NOISE, len(X)), 0 * X[:, 0]]
    assert abs(flow().fit(X, y).predict(POINTS) - np.c_[np.sin(3 * POINTS[:, 1]), 0 * POINTS[:, 0]]).max() < 0.005
