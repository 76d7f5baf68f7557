"""Rows in Dask collections stay together."""

import collections
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import physkern as pk
import pytest
from distributed import Client, LocalCluster
from reference import problem
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import r2_score
from test_defaults import HEAT, readings

REFERENCE = problem(2, fit_intercept=True)
X, y = REFERENCE.sample(4000)
TABLE = pd.DataFrame({"id": np.arange(4000), "t": X[:, 0], "x": X[:, 1], "y": y, "w": 1.0 + np.arange(4000) % 3})
EXPECTED = REFERENCE.regressor().fit(X, y, TABLE.w).predict(X)


def assert_fits(*arguments):
    np.testing.assert_allclose(REFERENCE.regressor().fit(*arguments).predict(X), EXPECTED, atol=1e-8)


def query():
    """A frame whose rows come in a new order each time, and the count of reads of each partition."""
    reads = collections.Counter()

    def read(i):
        reads[i] += 1
        return TABLE[1000 * i : 1000 * (i + 1)].sample(frac=1, random_state=reads.total(), ignore_index=True)

    return dd.from_map(read, range(4), meta=TABLE[:0]), reads


def merged():
    values = TABLE[["id", "y", "w"]].sample(frac=1, random_state=0, ignore_index=True)
    return dd.from_pandas(TABLE[["id", "t", "x"]], 4).merge(dd.from_pandas(values, 5), on="id")


@pytest.mark.parametrize("derived", [False, True])
def test_each_partition_is_read_once(derived):
    frame, reads = query()
    assert_fits(frame[["t", "x"]], frame.y + 0 if derived else frame.y, frame.w)
    assert list(reads.values()) == [1] * 4


def test_columns_of_one_array_stay_together():
    table = query()[0].to_dask_array(lengths=True).persist()
    assert_fits(table[:, 1:3], table[:, 3], table[:, 4])


@pytest.mark.parametrize(
    "pairing",
    [
        lambda frame: (frame[["t", "x"]], y),
        lambda frame: (X, frame.y),
        lambda frame: (frame[["t", "x"]], frame.y.values),
        lambda frame: (frame[["t", "x"]], frame.y.repartition(npartitions=2)),
        lambda frame: (frame[["t", "x"]].to_dask_array(lengths=True), frame.y.to_dask_array(lengths=True)),
    ],
)
def test_any_other_pairing_needs_a_steady_order(pairing):
    assert_fits(*pairing(dd.from_pandas(TABLE, 4)), TABLE.w)
    with pytest.raises(ValueError, match="another order each time"):
        REFERENCE.regressor().fit(*pairing(query()[0]))


def test_unequal_partitions_are_aligned():
    assert_fits(
        dd.from_pandas(TABLE[["t", "x"]], 7), dd.from_pandas(TABLE.y, 3), da.from_array(TABLE.w.to_numpy(), 999)
    )
    with pytest.raises(ValueError, match="y has 3999 rows, but X has 4000"):
        assert_fits(dd.from_pandas(TABLE[["t", "x"]], 7), y[1:])


def test_a_scalar_weight_and_an_empty_frame():
    frame = dd.from_pandas(TABLE, 4)
    assert REFERENCE.regressor().fit(frame[["t", "x"]], frame.y, 2.0).n_samples_seen_ == 4000
    frame = frame[frame.id < 0]
    with pytest.raises(ValueError, match="X has no rows"):
        assert_fits(frame[["t", "x"]], frame.y)


@pytest.mark.parametrize("make", [merged, lambda: query()[0], lambda: merged().sort_values("x").shuffle("w")])
def test_every_call_keeps_rows_together(make):
    frame, model = make(), REFERENCE.regressor().fit(X, y, TABLE.w)
    arguments = frame[["t", "x"]], frame.y, frame.w
    assert model.score(*arguments) == pytest.approx(r2_score(y, EXPECTED, sample_weight=TABLE.w))
    np.testing.assert_allclose(np.sort(model.field_(arguments[0])), np.sort(EXPECTED), atol=1e-8)
    assert pk.KernelRegressor(RBF(0.5), alpha=1e-6, random_state=0).fit(*arguments).score(X, y) > 0.9 * model.score(
        X, y
    )


def test_real_partitions_are_checked_and_not_their_meta():
    dates = TABLE.assign(t=pd.date_range("2024", periods=4000, freq="s", tz="UTC"))
    frame = dd.from_map(lambda i: dates, [0], meta=TABLE[:0], enforce_metadata=False)
    with pytest.raises(ValueError, match="holds dates"):
        assert_fits(frame[["t", "x"]], frame.y)
    with pytest.raises(ValueError, match="holds dates"):
        REFERENCE.regressor().fit(X, y).predict(frame[["t", "x"]]).compute()


@pytest.mark.parametrize("targets", [(), (3,)])
def test_a_lazy_prediction_is_a_few_layers_however_many_the_partitions(targets):
    model = REFERENCE.regressor().fit(X, np.multiply.outer(y, np.ones(targets)))
    lazy = model.predict(da.from_array(X, (8, 2)))
    assert len(lazy.dask.layers) < 6
    np.testing.assert_allclose(lazy[:99].compute(), model.predict(X[:99]), atol=1e-10)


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
    np.testing.assert_allclose(model.predict(table[["x", "y", "t"]]).compute(), expected, atol=1e-5)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_windows_are_fitted_on_the_cluster(client, monkeypatch):
    t, rng = np.linspace(0, 300, 60_000)[:, None], np.random.default_rng(0)
    y = np.cos(t * rng.uniform(0, 6, 200) + rng.uniform(0, 7, 200)).sum(axis=1) + rng.normal(0, 0.5, len(t))
    model = pk.PhysicsInformedRegressor(pk.partials(1)[0] + 1, noise="white")
    batch = model.fit(t, y).predict(t[::7])
    monkeypatch.delattr("physkern.data.rowset.in_parallel")
    model.fit(da.from_array(t, (7000, 1)), da.from_array(y, 7000))
    assert "windows" in model.summary().settings
    np.testing.assert_allclose(model.predict(t[::7]), batch, atol=0.01)  # a tenth of the error bars; the samples differ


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


def test_a_merged_frame_on_a_cluster(client):
    frame = merged()
    assert_fits(frame[["t", "x"]], frame.y, frame.w)
    assert_fits(frame[["t", "x"]], frame.y + 0, frame.w)
