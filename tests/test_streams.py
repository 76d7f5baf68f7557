"""Streams."""

import io
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import physkern as pk
import pytest
from physkern.support import progress
from reference import problem
from test_defaults import GRID, HEAT, SLAB, readings, squared_error

REFERENCE = problem(2, fit_intercept=True)


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_any_chunking_gives_the_batch_fit(d):
    reference = problem(d, fit_intercept=True)
    X, y = reference.sample(30_000)
    y, w, model = 101_325 + y, np.arange(30_000) % 4.0, reference.regressor()
    for rows in np.split(np.argsort(y), [1, 2, 300, 25_000]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[rows], y[rows], w[rows])))
        with pytest.raises(ValueError, match="row 2"):
            model.partial_fit(X[:3], [0, 0, np.nan])
    batch = reference.regressor().fit(X, y, w)
    np.testing.assert_allclose(model.predict(X[:99]), batch.predict(X[:99]), rtol=0, atol=1e-8)
    assert model.noise_std_ == pytest.approx(batch.noise_std_, rel=1e-8)
    assert model.n_samples_seen_ == 22_500


def test_a_stream_solves_only_when_asked(monkeypatch):
    X, y = REFERENCE.sample(200)
    model = REFERENCE.regressor().fit(X[:50], y[:50])
    with monkeypatch.context() as patch:
        patch.delattr(pk.support.native.core, "cholesky")
        model.partial_fit(X[50:], y[50:])
    np.testing.assert_allclose(model.predict(X), REFERENCE.fit(X, y)(X), atol=1e-8)


def test_defaults_on_a_stream():
    (X, y), model = readings(6000), pk.PhysicsInformedRegressor(HEAT)
    for rows in np.split(np.arange(6000), 6):
        model.partial_fit(X[rows], y[rows])
    assert model.domain_ == pk.Box(X[:1000].min(axis=0), X[:1000].max(axis=0))
    batch = pk.PhysicsInformedRegressor(HEAT, domain=model.domain_).fit(X, y)
    np.testing.assert_allclose(model.predict(GRID), batch.predict(GRID), atol=1e-5)
    assert squared_error(model) < 5e-5


def test_a_stream_in_order_of_time_needs_no_domain():
    (X, y), model = readings(3000), pk.PhysicsInformedRegressor(HEAT)
    X, y = X[order := np.argsort(X[:, 0])], y[order]
    for rows in np.split(np.arange(3000), 30):
        model.partial_fit(X[rows], y[rows])
        with pytest.raises(ValueError, match="y has NaN"):
            model.partial_fit([[1e6, 0]], [np.nan])
    batch = pk.PhysicsInformedRegressor(HEAT).fit(X, y)
    assert model.domain_ == batch.domain_
    np.testing.assert_allclose(model.predict(GRID), batch.predict(GRID), atol=1e-9)
    with pytest.raises(ValueError, match=r"row 0 of X .* domain="):
        model.set_params(domain=batch.domain_).partial_fit([[1e6, 0]], [0])


@pytest.mark.parametrize("kept", [False, True])
def test_outliers_keep_their_numbers_as_chunks_join_the_sums(kept, monkeypatch):
    monkeypatch.setattr("physkern.inference.fitting.outgrows_a_stream", lambda *_: kept)
    monkeypatch.setattr("physkern.inference.constants.BATCH_ROWS", 100_000)
    monkeypatch.setattr("physkern.data.screening._BLOCK", 30_000)
    (X, y), model = readings(150_000), pk.PhysicsInformedRegressor(HEAT, domain=SLAB)
    bad, weights = [7, 40_001, 95_002, 149_999], np.arange(len(y)) % 3
    y[bad] = -9999
    for rows in np.split(np.arange(len(y)), 25):
        model.partial_fit(X[rows], y[rows], weights[rows] > 0)
    assert set(bad) <= set(model.outliers_) and len(model.outliers_) < 7
    assert model.n_samples_seen_ == 100_000


@pytest.mark.parametrize("change", [{"modes": 20}, {"domain": SLAB}, {"lambda_sobolev": 1e-20}])
def test_a_change_that_the_sums_cannot_serve_is_refused(change):
    X, y = REFERENCE.sample(9)
    with pytest.raises(ValueError, match=f"{next(iter(change))}.*stream began"):
        REFERENCE.regressor().partial_fit(X, y).set_params(**change).partial_fit(X, y)


def test_a_memory_map_is_not_copied(tmp_path):
    X, y = REFERENCE.sample(1_000_000)
    np.save(tmp_path / "table.npy", np.column_stack([X, y]).astype(np.float32))
    table = np.load(tmp_path / "table.npy", mmap_mode="r")
    tracemalloc.start()
    model = REFERENCE.regressor(domain=None).fit(table[:, :2], table[:, 2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 6 and model.n_samples_seen_ == 1_000_000


@pytest.mark.parametrize("terminal, patience, shown", [(True, 0, True), (False, 0, False), (True, 60, False)])
def test_only_long_work_on_a_terminal_shows_a_bar(monkeypatch, terminal, patience, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    assert list(progress.progress(range(5), "working")) == list(range(5))
    assert ("working" in stream.getvalue()) == shown


def test_threads_may_feed_one_stream():
    (X, y), model = REFERENCE.sample(200_000), REFERENCE.regressor()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, np.split(X, 40), np.split(y, 40)))
    assert model.n_samples_seen_ == 200_000
    np.testing.assert_allclose(model.predict(X[:99]), REFERENCE.regressor().fit(X, y).predict(X[:99]), atol=1e-8)


def test_small_chunks_wait_and_a_bad_one_is_still_refused_at_once():
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((3000, 2)), rng.normal(size=3000), rng.integers(0, 3, 3000).astype(float)
    settings = {
        "domain": pk.Box([0, 0], [1, 1]),
        "smoothness": 2,
        "lambda_sobolev": 1e-4,
        "length_scale": 1,
        "modes": 6,
    }
    model, buffer = pk.PhysicsInformedRegressor(**settings), np.empty((100, 2))
    for part in np.split(np.arange(3000), 30):
        buffer[:] = X[part]  # the caller may reuse its array
        model.partial_fit(buffer, y[part], weights[part])
        for bad in ((buffer + 9, y[part]), (buffer, np.nan * y[part]), (buffer, y[part], -weights[part])):
            with pytest.raises(ValueError, match="row"):
                model.partial_fit(*bad)
    assert model.n_samples_seen_ == np.count_nonzero(weights)
    expected = pk.PhysicsInformedRegressor(**settings).fit(X, y, weights).predict(X[:50])
    np.testing.assert_allclose(model.predict(X[:50]), expected, atol=1e-7)


def spiky_rows(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(count)
    y = np.sin(6 * x) + rng.normal(0, 0.1, count)
    y[::1000] = 50
    return x, y


def test_a_fit_keeps_its_outliers_when_a_chunk_is_added():
    x, y = spiky_rows(60_000, 0)
    model = pk.PhysicsInformedRegressor().fit(x[:, None], y).partial_fit(x[1:900, None], y[1:900])
    assert set(range(0, 60_000, 1000)) <= set(model.outliers_) and len(model.outliers_) < 65
    assert model.n_samples_seen_ == 60_899


def test_rows_that_were_held_back_count_once_the_noise_is_white():
    x, y = spiky_rows(60_000, 1)
    model = pk.PhysicsInformedRegressor(domain=pk.Box([0], [1])).partial_fit(x[:-10, None], y[:-10])
    model.set_params(noise="white").partial_fit(x[-10:, None], y[-10:])
    assert model.predict(x).mean() == pytest.approx(y.mean(), abs=1e-3)


def test_what_the_rows_measure_cannot_change_along_a_stream():
    (dx,), (u,), x = pk.partials("x"), pk.fields("u"), np.linspace(0, 1, 30)
    for equation in (dx(u) + u, dx(u) + u**2):
        model = pk.PhysicsInformedRegressor(equation, observed=u).partial_fit(x, 1 / (1 + x))
        with pytest.raises(ValueError, match="call fit to start again"):
            model.set_params(observed=dx(u)).partial_fit(x, -1 / (1 + x) ** 2)
        assert model.n_samples_seen_ == 30
    model = pk.PhysicsInformedRegressor(dx(u) + u**2).fit([pk.Readings(x, 1 / (1 + x))])
    with pytest.raises(ValueError, match="cannot add to a fit of Readings"):
        model.partial_fit(x, 1 / (1 + x))
