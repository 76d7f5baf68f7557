"""The accuracy figures of the manual that come from simulated data: `python benchmarks/accuracy.py [GROUP ...]`."""

import sys
from unittest import mock

import numpy as np
import physkern as pk
import scipy.linalg
from sklearn.gaussian_process.kernels import Matern
from suite import problems

dt, dx = pk.partials(2)


def heat() -> None:
    """The imperfect model of Doumèche et al.: the second term does not solve the equation."""

    def truth(X: np.ndarray) -> np.ndarray:
        return np.exp(-X[:, 0]) * np.cos(X[:, 1]) + 0.5 * np.sin(2 * X[:, 1])

    box = pk.Box([-np.pi] * 2, [np.pi] * 2)
    points, rng = box.scatter(10_000), np.random.default_rng(0)
    for n in (1000, 10_000, 100_000):
        samples = ((X, truth(X) + rng.normal(0, 0.5, n)) for X in rng.uniform(-np.pi, np.pi, (10, n, 2)))
        fits = (pk.PhysicsInformedRegressor(dt - dx**2, domain=box).fit(*sample) for sample in samples)
        error = np.mean([(fit.predict(points) - truth(points)) ** 2 for fit in fits])
        print(f"heat, n = {n}: log10 MSE {np.log10(error):.2f}")


def noisy_wave() -> None:
    """Readings with σ = 0.1 on t = 0, x = 0 and x = 1. That the string starts at rest is known exactly."""

    def truth(X: np.ndarray) -> np.ndarray:
        t, x = np.pi * X.T
        return np.sin(x) * np.cos(2 * t) + 0.5 * np.sin(4 * x) * np.cos(8 * t)

    square, errors = problems.SQUARE, []
    rest, points = pk.Condition.neumann(square, 0, where=lambda X: X[:, 0] == 0), square.scatter(10_000)
    for rng in map(np.random.default_rng, range(20)):
        X, side = rng.random((40_000, 2)), rng.integers(3, size=40_000)
        X[side == 0, 0], X[side == 1, 1], X[side == 2, 1] = 0, 0, 1
        model = pk.PhysicsInformedRegressor(dt**2 - 4 * dx**2, domain=square, conditions=[rest])
        model.fit(X, truth(X) + rng.normal(0, 0.1, len(X)))
        errors.append(np.linalg.norm(model.predict(points) - truth(points)) / np.linalg.norm(truth(points)))
    print(f"noisy wave: relative error {np.mean(errors):.1e}, at worst {max(errors):.1e}")


def landmarks() -> None:
    """The mean squared distance from the exact fit, over that fit's own error, with 150 landmarks of each kind."""
    kernel, alpha, n = Matern(0.7), 1e-5, 4000
    for name, dense in (("uniform", 0), ("clustered", 3800)):
        rng, ratios = np.random.default_rng(0), []
        X = rng.uniform(-1, 1, (n, 2))
        X[:dense] *= 0.03
        truth, gram = np.sin(3 * X[:, 0]) * X[:, 1], kernel(X)
        y, hat = truth + rng.normal(0, 0.1, n), scipy.linalg.solve(gram + n * alpha * np.eye(n), gram, assume_a="pos")
        for seed in range(5):
            pivoted = pk.KernelRegressor(kernel, alpha=alpha, solver="nystrom", n_components=150, random_state=seed)
            fits = [pivoted.fit(X, y).predict(X)]
            for odds in (None, hat.diagonal() / hat.trace()):
                at = rng.choice(n, 150, replace=False, p=odds)
                features = gram[:, at] @ np.linalg.inv(np.linalg.cholesky(gram[np.ix_(at, at)])).T
                fits.append(features @ np.linalg.solve(features.T @ features + n * alpha * np.eye(150), features.T @ y))
            ratios.append([np.mean((fit - hat @ y) ** 2) / np.mean((hat @ y - truth) ** 2) for fit in fits])
        print(
            "landmarks, {} rows: pivoted {:.3f}, uniform {:.3f}, exact leverage {:.3f}".format(
                name, *np.mean(ratios, 0)
            )
        )


def large_basis() -> None:
    """What stands in for the factor under conjugate gradients, against the factor, at 9,409 functions."""
    points = problems.SQUARE.scatter(1000)
    for name, power, physics in (("even rows", 1, 0.0), ("uneven rows", 2, 0.0), ("strong physics", 1, 1e-7)):
        X, y = problems.plane_wave_chunk(500_000, 0)
        model = problems.plane_wave_model(48, len(y)).set_params(lambda_pde=physics)
        results = []
        for solver in ("cg", "cholesky"):
            model.set_params(solver=solver).fit(X**power, problems.plane_wave(X**power) + y - problems.plane_wave(X))
            results.append((*model.predict(points, return_std=True), model.effective_dimension_))
        (mean, std, dimension), (exact_mean, exact_std, exact_dimension) = results
        off = abs(std / exact_std - 1)
        print(
            f"{name}: field off by {np.std(mean - exact_mean):.0e}, std by {np.median(off):.1%} (median) and "
            f"{off.max():.0%} (worst), effective dimension by {abs(dimension / exact_dimension - 1):.1%}"
        )


def large_weights() -> None:
    """Automatic settings by the approximate evidence, against the exact one in a budget raised to allow it."""
    rng = np.random.default_rng(0)
    waves, phases = rng.normal(0, 28, (2, 200)), rng.uniform(0, 7, 200)
    X, points = rng.random((100_000, 2)), problems.SQUARE.scatter(5000)
    y, truth = (np.cos(Z @ waves + phases).sum(axis=1) / 10 for Z in (X, points))
    y += rng.normal(0, 0.1, len(y))
    for budget in (1000, 8000):
        with mock.patch("physkern.inference.constants.MOST_EXACT", budget):
            model = pk.PhysicsInformedRegressor(domain=problems.SQUARE, smoothness=3).fit(X, y)
        error, size = np.std(model.predict(points) - truth), model.field_.basis.size
        print(f"exact up to {budget} functions: error {error:.4f}, noise {model.noise_std_:.4f}, {size} functions")


GROUPS = {group.__name__: group for group in (heat, noisy_wave, landmarks, large_basis, large_weights)}

if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        GROUPS[group]()
