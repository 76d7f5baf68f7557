"""Error and coverage of the defaults over random problems: `python benchmarks/random_problems.py [FIRST_SEED [COUNT]]`.

A seed draws a field with its equation, a layout of the rows and a kind of noise. The yardstick is scikit-learn's
Gaussian process, which is spared the outliers. Judge a change of the defaults on seeds that you have not looked at.
"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import physkern as pk
import scipy.signal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

Truth = tuple[Callable[[np.ndarray], np.ndarray], pk.Operator | None]
NOISES = ("white", "outliers", "drift")
SQUARE = pk.Box([0, 0], [1, 1])
dt, dx = pk.partials(2)


def exponentials(rates: np.ndarray, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """A random sum of exp(rate · x), each at most about 1 on the square. `rates` has a complex column per term."""
    sizes = (rng.normal(size=(rates.shape[1], 2)) @ [1, 1j]) / np.exp(np.maximum(rates.real, 0).sum(axis=0))
    return lambda X: (np.exp(X @ rates) @ sizes).real


def cooling(rng: np.random.Generator) -> Truth:
    diffusivity, k = rng.uniform(0.02, 0.2), rng.uniform(1, 10, 4)
    return exponentials(np.array([-diffusivity * k**2, 1j * k]), rng), dt - diffusivity * dx**2


def heated_face(rng: np.random.Generator) -> Truth:
    diffusivity, omega = rng.uniform(0.5, 3), rng.uniform(3, 40, 4)
    return exponentials(np.array([1j * omega, -np.sqrt(1j * omega / diffusivity)]), rng), dt - diffusivity * dx**2


def string(rng: np.random.Generator) -> Truth:
    speed, k = rng.uniform(0.5, 1.5), rng.uniform(2, 12, 4)
    return exponentials(1j * np.array([speed * k * [1, 1, -1, -1], k]), rng), dt**2 - speed**2 * dx**2


def potential(rng: np.random.Generator) -> Truth:
    charges, sizes = 0.5 + 0.5j + rng.uniform(0.8, 1.2, 5) * np.exp(7j * rng.random(5)), rng.normal(size=5)
    return lambda X: np.log(abs((X @ [1, 1j])[:, None] - charges)) @ sizes, dt**2 + dx**2


def rough(rng: np.random.Generator) -> Truth:
    """A Matérn field of any order and slant, with no equation."""
    waves = rng.normal(size=(2, 300)) / np.sqrt(rng.gamma(order := rng.uniform(1, 4), 1 / order, 300))
    return exponentials(1j * rng.normal(0, 4, (2, 2)) @ waves, rng), None


def misstated(rng: np.random.Generator) -> Truth:
    """The equation leaves out a flow."""
    diffusivity, flow, k = rng.uniform(0.02, 0.2), rng.uniform(0.1, 0.5), rng.uniform(1, 10, 4)
    return exponentials(np.array([-diffusivity * k**2 - 1j * flow * k, 1j * k]), rng), dt - diffusivity * dx**2


FIELDS = (cooling, heated_face, string, potential, rough, misstated)


class Problem(NamedTuple):
    field: str
    noise: str
    truth: Truth
    X: np.ndarray
    y: np.ndarray
    is_sound: np.ndarray


def problem(seed: int) -> Problem:
    rng, make, noise = np.random.default_rng(seed), FIELDS[seed % len(FIELDS)], NOISES[seed // len(FIELDS) % 3]
    truth, sensors, length = make(rng), rng.integers(5, 13), rng.integers(12, 50)
    X, errors = rng.random((sensors * length, 2)), rng.normal(size=sensors * length)
    if noise == "drift" or rng.random() < 0.3:
        places = (np.arange(sensors) + rng.random(sensors)) / sensors
        X = np.column_stack([np.tile(np.linspace(0, 1, length), sensors), np.repeat(places, length)])
    if noise == "drift":
        wander = scipy.signal.lfilter([0.4], [1, -0.8], rng.normal(size=(sensors, length)))
        errors = errors / 2 + (wander + rng.normal(0, 0.6, (sensors, 1))).ravel()
    values, is_sound = truth[0](X), rng.random(len(X)) > 0.04 * (noise == "outliers")
    blunders = rng.choice([-1, 1], len(X)) * 10 ** rng.uniform(0.5, 2, len(X))
    y = values + values.std() * np.where(is_sound, 10 ** rng.uniform(-2, -0.6) * errors, blunders)
    return Problem(make.__name__, noise, truth, X, y, is_sound)


def score(case: Problem) -> tuple[float, float]:
    """Our error over the yardstick's, and the share of the truth within our 95% error bars."""
    points, (field, operator) = SQUARE.scatter(1000), case.truth
    kernel = 1.0 * kernels.Matern([0.3, 0.3], nu=2.5) + kernels.WhiteKernel(0.01)
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(case.X[case.is_sound], case.y[case.is_sound])
    mean, std = pk.PhysicsInformedRegressor(operator, domain=SQUARE).fit(case.X, case.y).predict(points, True)
    errors = mean - field(points)
    ratio = np.linalg.norm(errors) / np.linalg.norm(process.predict(points) - field(points))
    return float(ratio), float(np.mean(abs(errors) < 1.96 * std))


def main(first: int = 0, count: int = 180) -> None:
    cases = list(map(problem, range(first, first + count)))
    ratios, covered = np.array(list(map(score, cases))).T
    for name in (*NOISES, *(make.__name__ for make in FIELDS)):
        own = [name in (case.noise, case.field) for case in cases]
        typical = np.exp(np.log(ratios[own]).mean())
        print(f"{name:12} error {typical:.2f}, at worst {ratios[own].max():.2f}; {covered[own].mean():.1%} covered")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
