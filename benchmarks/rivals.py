"""Whole jobs beside the best-known tool for each, in one run: `python benchmarks/rivals.py FOLDER [JOB ...]`.

It needs `pip install gpboost celerite2 verde deepxde torch`, and the files that docs/results.md names.
"""

import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import outside_data
import pandas as pd
import physkern as pk
import scipy.optimize
from outside_data import Model, rms


def race(job: str, **sides: Callable[[], str]) -> None:
    times = []
    for name, side in sides.items():
        start = time.perf_counter()
        result = side()
        times.append(time.perf_counter() - start)
        print(f"{job}, {name}: {result}; {times[-1]:.1f} s", flush=True)
    print(f"{job}: {times[1] / times[0]:.1f}x", flush=True)


def satellite(folder: Path) -> None:
    import gpboost

    def theirs() -> str:
        X, y, train, test = outside_data.pixels(folder)
        model = gpboost.GPModel(gp_coords=X[train], cov_function="exponential", gp_approx="vecchia", num_neighbors=20)
        model.fit(y=y[train], X=np.ones((train.sum(), 1)))
        found = model.predict(gp_coords_pred=X[test], X_pred=np.ones((test.sum(), 1)), predict_var=True)
        errors = found["mu"] - y[test]
        return f"error {rms(errors):.3g}, covered {np.mean(errors**2 < 1.96**2 * found['var']):.0%}"

    race("satellite", physkern=lambda: outside_data.satellite(folder), GPBoost=theirs)


def series(folder: Path) -> None:
    """Twenty years of hours. It needs no file."""
    import celerite2

    t = np.arange(20 * 365 * 24) / 24
    truth = np.cos(t / 700) + np.cos(2 * np.pi * t)
    y = truth + np.random.default_rng(0).normal(0, 0.1, len(t))

    def process(logs: np.ndarray) -> celerite2.GaussianProcess:
        size, period, noise = np.exp(logs)
        return celerite2.GaussianProcess(celerite2.terms.SHOTerm(sigma=size, rho=period, Q=0.6), t=t, yerr=noise)

    def theirs() -> str:
        best = scipy.optimize.minimize(lambda x: -process(x).log_likelihood(y) / len(t), [0, 0, -1], method="L-BFGS-B")
        return f"error {rms(process(best.x).predict(y) - truth):.2g}"

    def ours() -> str:
        return f"error {rms(Model().fit(t[:, None], y).predict(t[:, None]) - truth):.2g}"

    race("series", physkern=ours, celerite2=theirs)


def vortex(folder: Path) -> None:
    """The median length of the error of a vector. Verde's spline is tuned by cross-validation."""
    import verde

    table = pd.read_csv(folder / "piv_vortex.csv")
    X, y, train = table[["x", "y"]].to_numpy(float), table[["u", "v"]].to_numpy(), outside_data.some(300, len(table))

    def judged(found: np.ndarray) -> str:
        return f"error {np.median(np.hypot(*(found - y[~train]).T)):.3g}"

    def ours() -> str:
        (dx, dy), (u, v) = pk.partials(2), pk.fields("u", "v")
        model = Model(dx(u) + dy(v), observed=[u, v], domain=pk.Box(X.min(axis=0), X.max(axis=0)))
        return judged(model.fit(X[train], y[train]).predict(X[~train]))

    def theirs() -> str:
        rows = tuple(X[train].T), tuple(y[train].T)
        settings = ((damping, distance) for damping in np.geomspace(1e-4, 10, 6) for distance in (10, 50, 250))
        splines = (verde.VectorSpline2D(damping=damping, mindist=distance) for damping, distance in settings)
        best = max(splines, key=lambda spline: np.mean(verde.cross_val_score(spline, *rows)))
        return judged(np.transpose(best.fit(*rows).predict(tuple(X[~train].T))))

    race("vortex", physkern=ours, Verde=theirs)


def burgers(folder: Path) -> None:
    """The network has the size of that of Raissi et al., and 10,000 steps of Adam before L-BFGS."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    X, y = outside_data.shock(folder, 100)

    def judged(speed: float, viscosity: float) -> str:
        return f"speed {speed - 1:.2%}, viscosity {viscosity * np.pi / 0.01 - 1:.2%}"

    def theirs() -> str:
        dde.config.set_random_seed(0)
        speed, log_viscosity = dde.Variable(0.0), dde.Variable(-6.0)

        def residual(points: object, u: object) -> object:
            along = [dde.grad.jacobian(u, points, j=axis) for axis in (0, 1)]
            return along[0] + speed * u * along[1] - log_viscosity.exp() * dde.grad.hessian(u, points, i=1, j=1)

        readings = dde.icbc.PointSetBC(X, y[:, None])
        data = dde.data.PDE(dde.geometry.Rectangle([0, -1], [0.99, 1]), residual, [readings], anchors=X)
        model = dde.Model(data, dde.nn.FNN([2, *[20] * 8, 1], "tanh", "Glorot normal"))
        for optimiser, options in (("adam", {"lr": 1e-3}), ("L-BFGS", {})):
            model.compile(optimiser, external_trainable_variables=[speed, log_viscosity], verbose=0, **options)
            model.train(iterations=10_000, verbose=0)
        return judged(speed.item(), log_viscosity.exp().item())

    race("Burgers", physkern=lambda: judged(**outside_data.shock_constants(X, y)), DeepXDE=theirs)


JOBS = [satellite, series, vortex, burgers]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for job in (job for job in JOBS if job.__name__ in (sys.argv[2:] or [job.__name__])):
        job(Path(sys.argv[1]))
