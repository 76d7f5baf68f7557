"""Times physkern beside its peers, in one run: `python benchmarks/compare.py [GROUP ...]`, on an idle machine.

It needs `pip install ".[test]" ducc0 finufft scikit-fem`, and for one group `pip install pikernel`.
"""

import copy
import itertools
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import peers
import physkern as pk
import scipy.linalg
from peers import Call
from suite import problems
from threadpoolctl import threadpool_limits


def seconds(call: Call) -> float:
    """The best of the runs that begin within a second; of two at least, unless one takes over five."""
    time.sleep(0.2)  # for the other side's threads to fall asleep
    best, deadline = np.inf, time.perf_counter() + 1
    for run in itertools.count():
        if (start := time.perf_counter()) > deadline and (run > 1 or best > 5):
            break
        call()
        best = min(best, time.perf_counter() - start)
    return best


def report(name: str, ours: float, theirs: float) -> None:
    print(f"{name:50} {ours:9.4f} s   peer {theirs:9.4f} s   {theirs / ours:7.1f}x", flush=True)


def race(name: str, ours: Call, *theirs: Call) -> None:
    report(name, seconds(ours), min(map(seconds, theirs)))


def transforms() -> None:
    for d, (n, modes) in problems.SIZES.items():
        (X, y), model = problems.readings(n, d), problems.regressor(d, modes)
        race(
            f"fit, {d}D", partial(model.fit, X, y), peers.ducc_spread(X, y, modes), peers.finufft_transform(X, y, modes)
        )
        race(
            f"predict, {d}D",
            partial(model.predict, X),
            peers.ducc_evaluate(X, modes),
            peers.finufft_transform(X, None, modes),
        )


def few_rows() -> None:
    for d, modes in ((2, 12), (2, 60), (3, 10)):
        X, y = problems.readings(10_000, d)

        def repeated(call: Call) -> Call:
            return lambda: [call() for _ in range(200)]

        ours = partial(problems.regressor(d, modes).partial_fit, X, y)
        race(f"200 chunks of 1e4 rows, {d}D, {modes} modes", repeated(ours), repeated(peers.ducc_spread(X, y, modes)))


def error_bars() -> None:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    X, y = problems.readings(1000, 2)
    process = GaussianProcessRegressor(kernels.Matern(nu=2.5), alpha=0.01, optimizer=None).fit(X, y)
    for modes, n in ((12, 1000), (25, 1000), (25, 100_000)):
        model, points = problems.regressor(2, modes).fit(X, y), problems.readings(n, 2)[0]
        name = f"return_std at {n:,} rows, {modes} modes"
        race(name, partial(model.predict, points, True), partial(process.predict, points, True))


def interfaces() -> None:
    """The 2D pass through each way in, beside the transform of plain arrays."""
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd
    import polars as pl

    for n, modes in ((30_000, 9), (7_000_000, 21)):
        (X, y), model = problems.readings(n, 2), problems.regressor(2, modes)
        columns = {"a": X[:, 0], "b": X[:, 1]}
        lazy = dd.from_pandas(pd.DataFrame(columns | {"y": y}), 8).persist()
        ways = {
            "arrays": (X, y),
            "float32": (X.astype(np.float32), y.astype(np.float32)),
            "pandas": (pd.DataFrame(columns), pd.Series(y)),
            "Polars": (pl.DataFrame(columns), pl.Series(y)),
            "a Dask array": (da.from_array(X, (n // 8, 2)), da.from_array(y, n // 8)),
            "a Dask frame": (lazy[["a", "b"]], lazy.y),
        }
        spread, evaluate = seconds(peers.ducc_spread(X, y, modes)), seconds(peers.ducc_evaluate(X, modes))
        for way, (points, values) in ways.items():
            report(f"fit, {n:,} rows as {way}", seconds(partial(model.fit, points, values)), spread)
            report(f"predict, {n:,} rows as {way}", seconds(partial(_predicted, model, points)), evaluate)
    for modes in (25, 100):
        (X, y), model = problems.readings(1000, 2), problems.regressor(2, modes)
        race(f"predict, 1,000 rows, {modes} modes", partial(model.fit(X, y).predict, X), peers.ducc_evaluate(X, modes))


def _predicted(model: pk.PhysicsInformedRegressor, X: object) -> object:
    values = model.predict(X)
    return values.compute() if hasattr(values, "compute") else values


def cholesky() -> None:
    ours, matrix = partial(problems.regressor(2, 32).fit, *problems.readings(20_000, 2)), np.eye(4225, order="F") + 0.1
    race("fit with 4,225 functions, against dpotrf alone", ours, partial(scipy.linalg.lapack.dpotrf, matrix, 1, 0))


def pikernel() -> None:
    for d, modes in ((1, 100), (2, 10)):
        X, y = problems.readings(100_000, d)
        race(
            f"fit, {d}D, against pikernel",
            partial(problems.regressor(d, modes).fit, X, y),
            peers.pikernel_fit(X, y, modes),
        )


def kernels() -> None:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge

    X, y = problems.readings(200_000, 2)
    race("Gram matrix", lambda: problems.kernel(16)(X[:5000]), peers.numpy_gram(problems.kernel(16), X[:5000]))
    race(
        "Nyström",
        lambda: pk.KernelRegressor(problems.kernel(16), solver="nystrom", n_components=400).fit(X, y),
        lambda: Ridge(fit_intercept=False).fit(Nystroem(n_components=400).fit_transform(X), y),
    )
    line, closed = X[:, :1] - X[:, 0].mean(), pk.ClosedFormKernel(np.ptp(X[:, 0]), 1e-5, 1e-5)
    race(
        "Nyström, closed form",
        lambda: pk.KernelRegressor(closed, solver="nystrom", n_components=400).fit(line, y),
        lambda: Ridge(fit_intercept=False).fit(Nystroem(n_components=400).fit_transform(line), y),
    )
    race("spectrum", lambda: pk.spectrum(problems.kernel(28), 100), peers.arpack_spectrum(problems.kernel(28), 100))


def defaults() -> None:
    for d, n, peer_rows in ((1, 100, 100), (2, 1500, 1500), (2, 10_000_000, 1500)):
        (X, y), model = problems.readings(n, d), pk.PhysicsInformedRegressor(pk.laplacian(d) - (d == 1))
        name = f"defaults, {d}D, {n:,} rows against {peer_rows:,}"
        race(name, partial(model.fit, X, y), peers.gaussian_process(X[:peer_rows], y[:peer_rows]))


def forward() -> None:
    """Each side gets the cheapest of its settings that reaches a relative error of 1e-6."""

    def cheapest(error_of: Callable[..., float], settings: Iterable[float]) -> Call:
        return partial(error_of, next(setting for setting in settings if error_of(setting) < 1e-6))

    def error(
        solve: Callable[..., pk.Field], exact: Callable[..., np.ndarray], points: np.ndarray, tolerance: float
    ) -> float:
        return float(np.linalg.norm(solve(tolerance)(points) - exact(points)) / np.linalg.norm(exact(points)))

    tolerances = 10.0 ** -np.arange(3, 9)
    wave = partial(error, problems.solve_wave, problems.wave, problems.SQUARE.scatter(2000))
    race("wave to 1e-6", cheapest(wave, tolerances), cheapest(peers.leapfrog_error, range(1000, 20_000, 500)))
    poisson = partial(error, problems.solve_poisson, problems.potential, problems.DISK.scatter(2000))
    race("Poisson to 1e-6", cheapest(poisson, tolerances), cheapest(peers.finite_element_error, range(3, 9)))


def threads() -> None:
    X, y = problems.readings(10_000_000, 2)
    calls = {
        "the 2D pass": lambda: problems.regressor(2, 16).partial_fit(X, y),
        "5,929 functions": lambda: problems.regressor(2, 38).fit(X[:1000], y[:1000]),
    }
    for name, call in calls.items():
        with threadpool_limits(1):
            alone = seconds(call)
        report(f"{name}, against one thread", seconds(call), alone)


def stream() -> None:
    """A billion rows in chunks of ten million. Run it alone for its peak memory to mean anything."""
    model, ours, theirs = problems.plane_wave_model(94, 10**9), [], []
    for chunk in range(100):
        X, y = problems.plane_wave_chunk(10_000_000, chunk)
        start = time.perf_counter()
        model.partial_fit(X, y)
        ours.append(time.perf_counter() - start)
        if chunk % 10 == 0:
            theirs.append(seconds(peers.ducc_spread(np.pi * (X - 0.5), y, 94)))
        if chunk in (0, 9, 99):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(f"  ({model.n_samples_seen_:,} rows in {sum(ours):.2f} s, with a peak of {peak:.2f} GB)")
    report("partial_fit of 1e9 rows; ducc0 from 10 chunks", sum(ours), 100 * np.mean(theirs))
    solve, points = seconds(lambda: copy.deepcopy(model).field_), problems.SQUARE.scatter(5000)
    print(f"  (the field's error is {np.std(model.predict(points) - problems.plane_wave(points)):.1e})")
    report("its solve, against Jacobi CG", solve, seconds(peers.jacobi_cg(model, 1e-6)))


GROUPS = {
    group.__name__: group
    for group in (
        stream,
        transforms,
        few_rows,
        interfaces,
        error_bars,
        cholesky,
        pikernel,
        kernels,
        defaults,
        forward,
        threads,
    )
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    for group in sys.argv[1:] or GROUPS:
        GROUPS[group]()
