"""Streams and clusters."""

import io
import os
import pickle
import signal
import sys
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import physkern as pk
import pytest
from distributed import Client, LocalCluster
from physkern import _progress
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
        patch.delattr(pk._native.core, "cholesky")
        model.partial_fit(X[50:], y[50:])
    np.testing.assert_allclose(model.predict(X), REFERENCE.fit(X, y)(X), atol=1e-8)


def test_defaults_on_a_stream():
    (X, y), model = readings(6000), pk.PhysicsInformedRegressor(HEAT)
    for rows in np.split(np.arange(6000), 6):
        model.partial_fit(X[rows], y[rows])
    with pytest.raises(ValueError, match=r"row 0 of X .* domain="):
        model.partial_fit([[2, 1]], [0])
    assert model.domain_ == pk.Box(X[:1000].min(axis=0), X[:1000].max(axis=0))
    batch = pk.PhysicsInformedRegressor(HEAT, domain=model.domain_).fit(X, y)
    np.testing.assert_allclose(model.predict(GRID), batch.predict(GRID), atol=1e-5)
    assert squared_error(model) < 5e-5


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
    monkeypatch.setattr(_progress, "_PATIENCE", patience)
    assert list(_progress.progress(range(5), "working")) == list(range(5))
    assert ("working" in stream.getvalue()) == shown


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def test_arrays_on_a_cluster(client):
    (X, y), w = REFERENCE.sample(20_000), np.arange(20_000) % 3
    expected = REFERENCE.regressor(domain=None).fit(X, y, w).predict(X, return_std=True)
    lazy = da.from_array(X, (1500, 1))
    model = REFERENCE.regressor(domain=None).fit(lazy, da.from_array(y, 7000), w)
    found = model.predict(lazy, return_std=True)
    assert isinstance(found[0], da.Array)
    np.testing.assert_allclose(da.compute(*found), expected, atol=1e-8)
    y[12_345] = np.nan
    with pytest.raises(ValueError, match="row 12345"):
        model.fit(lazy, y)


def test_frames_on_a_cluster_with_defaults(client):
    X, y = readings(3000)
    table = dd.from_pandas(pd.DataFrame({"t": X[:, 0], "x": X[:, 1], "y": y}).sort_values("t", ignore_index=True), 5)
    table = table[table.t > 0.3]  # empties a partition, and hides the lengths
    model = pk.PhysicsInformedRegressor(HEAT).fit(table[["t", "x"]], table.y)
    local = table.compute()
    expected = pk.PhysicsInformedRegressor(HEAT).fit(local[["t", "x"]], local.y).predict(local[["t", "x"]])
    np.testing.assert_allclose(model.predict(table[["t", "x"]]).compute(), expected, atol=1e-5)
    with pytest.raises(ValueError, match="columns"):
        model.predict(table[["x", "t"]])


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_worker_changes_nothing(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (9,) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    X, y = REFERENCE.sample(20_000)
    X, y, model = da.from_array(X, (1000, 2)), da.from_array(y, 1000), REFERENCE.regressor()
    expected = model.fit(X, y).field_.coefficients
    np.testing.assert_array_equal(model.fit(X, y.map_blocks(die_once, dtype=float)).field_.coefficients, expected)
    assert (tmp_path / "killed").exists()
