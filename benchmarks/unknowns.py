"""How often the 95% interval of each kind of unknown holds the truth: `python benchmarks/unknowns.py FIRST COUNT`.

The names of some kinds may follow.
"""

import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import physkern as pk
import scipy.special

type Draw = dict[str, tuple[float, float]]  # the error of each unknown, and its standard error


def judged(model: pk.PhysicsInformedRegressor, truth: dict[str, float]) -> Draw:
    return {name: (model.unknowns_[name] - value, model.unknowns_std_[name]) for name, value in truth.items()}


def well(rng: np.random.Generator) -> Draw:
    island, rate = pk.Ball([0, 0], 1000), rng.uniform(500, 3000)
    X = rng.permutation(island.scatter(800))[:20]
    y = 100 + rate / (2 * np.pi * 400) * np.log(np.hypot(*X.T) / 1000) + rng.normal(0, 0.03, len(X))
    source, shore = pk.Unknown("rate", 0, 5000) * pk.point_source(0, 0), pk.Condition.dirichlet(island, 100)
    model = pk.PhysicsInformedRegressor(400 * pk.laplacian(2), domain=island, source=source, conditions=[shore])
    return judged(model.fit(X, y), {"rate": rate})


def plume(rng: np.random.Generator) -> Draw:
    truth = {"rate": rng.uniform(500, 2000), "east": rng.uniform(150, 600), "north": rng.uniform(100, 400)}
    X, (dx, dy) = rng.uniform([0, 0], [1000, 500], (120, 2)), pk.partials("x", "y")
    r = np.hypot(X[:, 0] - truth["east"], X[:, 1] - truth["north"]) / 50
    y = truth["rate"] / (50 * np.pi) * scipy.special.k0e(r) * np.exp((X[:, 0] - truth["east"]) / 50 - r)
    stack = pk.Unknown("rate", 0, 1e4) * pk.point_source(pk.Unknown("east", 0, 1000), pk.Unknown("north", 0, 500))
    model = pk.PhysicsInformedRegressor(dx - 25 * (dx**2 + dy**2), source=stack, domain=pk.Box([0, 0], [1000, 500]))
    return judged(model.fit(X, y + rng.normal(0, 0.05, len(X))), truth)


def layer(rng: np.random.Generator) -> Draw:
    outer, x, (dx,) = rng.uniform(0.1, 0.6), np.linspace(0, 0.1, 16), pk.partials("x")
    resistance = np.where(x < 0.05, x / 1.5, 0.05 / 1.5 + (x - 0.05) / outer)
    beyond = pk.coefficient(lambda X: 1.0 * (X[:, 0] >= 0.05))
    k = 1.5 * (1 - beyond) + pk.Unknown("outer", 0.01, 10) * beyond
    y = 20 - 20 * resistance / resistance[-1] + rng.normal(0, 0.02, len(x))
    return judged(pk.PhysicsInformedRegressor(dx * k * dx).fit(x, y), {"outer": outer})


def recharge(rng: np.random.Generator) -> Draw:
    truth, x = {"rain": rng.uniform(2, 20), "level": rng.uniform(-3, 3)}, rng.uniform(0, 1, 30)
    ends = [pk.Condition([0], 0), pk.Condition([1], pk.Unknown("level", -10, 10))]
    model = pk.PhysicsInformedRegressor(
        -pk.laplacian(1), domain=pk.Box([0], [1]), source=pk.Unknown("rain", 0, 50), conditions=ends
    )
    return judged(
        model.fit(x, truth["rain"] * x * (1 - x) / 2 + truth["level"] * x + rng.normal(0, 0.02, len(x))), truth
    )


def growth(rng: np.random.Generator) -> Draw:
    truth, t = {"rate": rng.uniform(0.5, 1.5), "room": rng.uniform(20, 100)}, np.linspace(0, 12, 60)
    (dt,), (n,) = pk.partials("t"), pk.fields("n")
    logistic = dt(n) - pk.Unknown("rate", 0.05, 5) * n * (1 - n / pk.Unknown("room", 5, 500))
    y = truth["room"] / (1 + 30 * np.exp(-truth["rate"] * t)) + rng.normal(0, 1, len(t))
    return judged(pk.PhysicsInformedRegressor(logistic).fit(t, y), truth)


def hot_wire(rng: np.random.Generator) -> Draw:
    """A source that is switched on in a rod with cold ends. Its field has no closed form in the library."""
    truth, (dt, dx) = {"power": rng.uniform(1, 4), "place": rng.uniform(0.1, 0.9)}, pk.partials("t", "x")
    X, k = rng.random((150, 2)), np.pi * np.arange(1, 400)
    modes = 2 * np.sin(k * truth["place"]) * np.sin(k * X[:, 1:]) * -np.expm1(-0.2 * k**2 * X[:, :1]) / (0.2 * k**2)
    wire = pk.Unknown("power", 0, 10) * pk.point_source(x=pk.Unknown("place", 0, 1))
    model = pk.PhysicsInformedRegressor(dt - 0.2 * dx**2, source=wire, domain=pk.Box([0, 0], [1, 1]))
    return judged(model.fit(X, truth["power"] * modes.sum(axis=1) + rng.normal(0, 0.03, len(X))), truth)


def leak(rng: np.random.Generator) -> Draw:
    """In ground whose conductivity is exp(2x), where the head is exp(−x) times a Bessel function."""
    truth = {"rate": rng.uniform(2, 8), "east": rng.uniform(0.15, 0.85), "north": rng.uniform(0.15, 0.85)}
    X, (dx, dy) = rng.random((100, 2)), pk.partials("x", "y")
    r = np.hypot(X[:, 0] - truth["east"], X[:, 1] - truth["north"])
    y = truth["rate"] / (2 * np.pi) * np.exp(-X[:, 0] - truth["east"]) * scipy.special.k0(r)
    ground = -pk.coefficient(lambda points: np.exp(2 * points[:, 0])) * (dx**2 + dy**2 + 2 * dx)
    source = pk.Unknown("rate", 0, 20) * pk.point_source(pk.Unknown("east", 0, 1), pk.Unknown("north", 0, 1))
    model = pk.PhysicsInformedRegressor(ground, source=source, domain=pk.Box([0, 0], [1, 1]))
    return judged(model.fit(X, y + rng.normal(0, 0.01, len(X))), truth)


def heater(rng: np.random.Generator) -> Draw:
    """An unknown field of time, read at one moment. The rod's temperature is size(t) sin(πx)."""
    rates, phases, moment = rng.uniform(0.5, 4, 3), rng.uniform(0, 7, 3), rng.uniform(0.3, 4.7)
    (dt, dx), (u,), (q,) = pk.partials("t", "x"), pk.fields("u"), pk.fields("q", axes=["t"])
    X = rng.uniform([0, 0], [5, 1], (200, 2))
    y = np.cos(X[:, :1] * rates + phases).sum(axis=1) * np.sin(np.pi * X[:, 1]) + rng.normal(0, 0.03, len(X))
    heat = dt(u) - dx(dx(u)) / np.pi**2 - pk.coefficient(lambda points: np.sin(np.pi * points[:, 1])) * q
    mean, std = pk.PhysicsInformedRegressor(heat, observed=[u]).fit(X, y).predict([[moment, 0.5]], True, q)
    power = np.sum(np.cos(moment * rates + phases) - rates * np.sin(moment * rates + phases))
    return {"power": (mean[0] - power, std[0])}


KINDS: list[Callable[[np.random.Generator], Draw]] = [well, plume, layer, recharge, growth, hot_wire, leak, heater]


def main(first: int, count: int, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    for kind in (kind for kind in KINDS if kind.__name__ in names or not names):
        start = time.perf_counter()
        draws = [kind(np.random.default_rng(seed)) for seed in range(first, first + count)]
        seconds = (time.perf_counter() - start) / count
        for name in draws[0]:
            errors, stds = np.abs([draw[name] for draw in draws]).T
            print(
                f"{kind.__name__:9} {name:6} held {np.mean(errors < 1.96 * stds):4.0%}   median error "
                f"{np.median(errors):.2g}   median std {np.median(stds):.2g}   {seconds:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
