"""Whole jobs with nothing set, on simulated readings: `python benchmarks/jobs.py [JOB ...]`, on an idle machine.

Each runs in a process of its own, so that the peak memory is its own too.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import physkern as pk
from suite import problems

Model = pk.PhysicsInformedRegressor
rng = np.random.default_rng(0)


def mesh(*axes: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def timed(model: Model, X: np.ndarray, y: np.ndarray) -> str:
    start = time.perf_counter()
    model.fit(X, y)
    return f"{time.perf_counter() - start:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


def relative_error(found: np.ndarray, truth: np.ndarray) -> str:
    return f"relative error {np.linalg.norm(found - truth) / np.linalg.norm(truth):.2g}"


def many_rows(outliers: int) -> str:
    (X, y), model = problems.readings(10_000_000, 2), Model(pk.laplacian(2))
    y[rng.choice(len(y), outliers, replace=False)] += rng.choice([-1, 1], outliers) * rng.uniform(2, 20, outliers)
    return f"{timed(model, X, y)}; {len(model.outliers_):,} set aside"


def logger(years: int) -> str:
    """Hourly, at eight depths, with an annual and a daily wave."""
    X, (dt, dz) = mesh(np.arange(0, 365 * years, 1 / 24), np.geomspace(0.02, 1.5, 8)), pk.partials(2)
    waves = ((10, 2 * np.pi / 365), (5, 2 * np.pi))
    truth = sum(size * np.exp(1j * w * X[:, 0] - np.sqrt(1j * w / 0.03) * X[:, 1]).real for size, w in waves)
    model = Model(dt - 0.03 * dz**2)
    return f"{timed(model, X, truth + rng.normal(0, 0.1, len(X)))}; {relative_error(model.predict(X), truth)}"


def camera() -> str:
    """A hot spot spreads, with a diffusivity of 4e-6."""
    pixels, (dt, dx, dy) = np.linspace(0, 0.1, 48), pk.partials(3)
    X = mesh(np.arange(61.0), pixels, pixels)
    spread = 1e-4 + 4 * 4e-6 * X[:, 0]
    y = 20 + 3e-3 / spread * np.exp(-((X[:, 1:] - [0.04, 0.06]) ** 2).sum(axis=1) / spread)
    model = Model(dt - pk.Unknown("D", 1e-7, 1e-4) * (dx**2 + dy**2))
    cost = timed(model, X, y + rng.normal(0, 0.1, len(X)))
    return f"{cost}; D = {model.unknowns_['D']:.4g} ± {model.unknowns_std_['D']:.1g}"


def cantilever() -> str:
    """Three modes up to 56 Hz, from four sensors at 1 kHz for a second."""
    k, (dt, dx) = np.array([1.8751, 4.6941, 7.8548]), pk.partials(2)
    stiffness = 2 * np.pi * 56 / k[-1] ** 2

    def deflection(X: np.ndarray) -> np.ndarray:
        along, ratio = k * X[:, 1:], (np.cosh(k) + np.cos(k)) / (np.sinh(k) + np.sin(k))
        shapes = np.cosh(along) - np.cos(along) - ratio * (np.sinh(along) - np.sin(along))
        return shapes * np.cos(stiffness * k**2 * X[:, :1] + [0, 1, 2]) @ [0.5, 0.2, 0.1]

    X, points = mesh(np.arange(1000) / 1000, np.arange(1, 5) / 4), problems.SQUARE.scatter(5000)
    model = Model(dt**2 + stiffness**2 * dx**4, domain=problems.SQUARE)
    cost = timed(model, X, deflection(X) + rng.normal(0, 0.02, len(X)))
    return f"{cost}; {relative_error(model.predict(points), deflection(points))}"


def vectors() -> str:
    """A million, free of divergence."""
    X, (dx, dy), (u, v) = rng.uniform(0, 4, (1_000_000, 2)), pk.partials(2), pk.fields("u", "v")
    truth, model = np.sin(X) * np.cos(X[:, ::-1]) * [1, -1], Model(dx(u) + dy(v), observed=[u, v])
    return f"{timed(model, X, truth + rng.normal(0, 0.1, X.shape))}; {relative_error(model.predict(X), truth)}"


def conductivity() -> str:
    """The inverse Poisson problem of PINNacle: k is known on the edge, and u is read with a noise of 0.1."""

    def k(X: np.ndarray) -> np.ndarray:
        return 1 / (1 + (X**2 + (X - 1) ** 2).sum(axis=1))

    def source(X: np.ndarray) -> np.ndarray:
        u, gradient = np.sin(np.pi * X).prod(axis=1), np.pi * np.cos(np.pi * X) * np.sin(np.pi * X[:, ::-1])
        return -2 * np.pi**2 * k(X) * u - k(X) ** 2 * ((4 * X - 2) * gradient).sum(axis=1)

    (dx, dy), (u, log_k) = pk.partials(2), pk.fields("u", "log_k")
    X, edge = mesh(*[np.linspace(0, 1, 50)] * 2), problems.SQUARE.boundary(200)[0]
    darcy = dx(np.exp(log_k) * dx(u)) + dy(np.exp(log_k) * dy(u))
    model = Model(darcy, source=source, observed=[u], conditions=[pk.Condition(edge, np.log(k(edge)), log_k)])
    cost = timed(model, X, np.sin(np.pi * X).prod(axis=1) + rng.normal(0, 0.1, len(X)))
    return f"{cost}; {relative_error(model.predict(X, operator=np.exp(log_k)), k(X))}"


JOBS: dict[str, Callable[[], str]] = {
    "clean": partial(many_rows, 0),
    "outliers": partial(many_rows, 100_000),
    "year": partial(logger, 1),
    "decade": partial(logger, 10),
    **{job.__name__: job for job in (camera, cantilever, vectors, conductivity)},
}

if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in sys.argv[1:] or JOBS:
            print(f"{name}: {pool.submit(JOBS[name]).result()}", flush=True)
