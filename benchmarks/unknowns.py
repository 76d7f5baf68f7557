"""How often the 95% interval of each kind of unknown holds the truth: `python benchmarks/unknowns.py FIRST COUNT`."""

import sys
import time
import warnings
from collections.abc import Callable

import numpy as np
import physkern as pk
import scipy.special

Draw = tuple[pk.PhysicsInformedRegressor, dict[str, float]]


def well(rng: np.random.Generator) -> Draw:
    island, rate = pk.Ball([0, 0], 1000), rng.uniform(500, 3000)
    X = rng.permutation(island.scatter(800))[:20]
    y = 100 + rate / (2 * np.pi * 400) * np.log(np.hypot(*X.T) / 1000) + rng.normal(0, 0.03, len(X))
    source, shore = pk.Unknown("rate", 0, 5000) * pk.point_source(0, 0), pk.Condition.dirichlet(island, 100)
    model = pk.PhysicsInformedRegressor(400 * pk.laplacian(2), domain=island, source=source, conditions=[shore])
    return model.fit(X, y), {"rate": rate}


def plume(rng: np.random.Generator) -> Draw:
    truth = {"rate": rng.uniform(500, 2000), "east": rng.uniform(150, 600), "north": rng.uniform(100, 400)}
    X, (dx, dy) = rng.uniform([0, 0], [1000, 500], (120, 2)), pk.partials("x", "y")
    r = np.hypot(X[:, 0] - truth["east"], X[:, 1] - truth["north"]) / 50
    y = truth["rate"] / (50 * np.pi) * scipy.special.k0e(r) * np.exp((X[:, 0] - truth["east"]) / 50 - r)
    stack = pk.Unknown("rate", 0, 1e4) * pk.point_source(pk.Unknown("east", 0, 1000), pk.Unknown("north", 0, 500))
    model = pk.PhysicsInformedRegressor(dx - 25 * (dx**2 + dy**2), source=stack, domain=pk.Box([0, 0], [1000, 500]))
    return model.fit(X, y + rng.normal(0, 0.05, len(X))), truth


def layer(rng: np.random.Generator) -> Draw:
    outer, x, (dx,) = rng.uniform(0.1, 0.6), np.linspace(0, 0.1, 16), pk.partials("x")
    resistance = np.where(x < 0.05, x / 1.5, 0.05 / 1.5 + (x - 0.05) / outer)
    beyond = pk.coefficient(lambda X: 1.0 * (X[:, 0] >= 0.05))
    k = 1.5 * (1 - beyond) + pk.Unknown("outer", 0.01, 10) * beyond
    y = 20 - 20 * resistance / resistance[-1] + rng.normal(0, 0.02, len(x))
    return pk.PhysicsInformedRegressor(dx * k * dx).fit(x, y), {"outer": outer}


def recharge(rng: np.random.Generator) -> Draw:
    truth, x = {"rain": rng.uniform(2, 20), "level": rng.uniform(-3, 3)}, rng.uniform(0, 1, 30)
    ends = [pk.Condition([0], 0), pk.Condition([1], pk.Unknown("level", -10, 10))]
    model = pk.PhysicsInformedRegressor(
        -pk.laplacian(1), domain=pk.Box([0], [1]), source=pk.Unknown("rain", 0, 50), conditions=ends
    )
    return model.fit(x, truth["rain"] * x * (1 - x) / 2 + truth["level"] * x + rng.normal(0, 0.02, len(x))), truth


def growth(rng: np.random.Generator) -> Draw:
    truth, t = {"rate": rng.uniform(0.5, 1.5), "room": rng.uniform(20, 100)}, np.linspace(0, 12, 60)
    (dt,), (n,) = pk.partials("t"), pk.fields("n")
    logistic = dt(n) - pk.Unknown("rate", 0.05, 5) * n * (1 - n / pk.Unknown("room", 5, 500))
    y = truth["room"] / (1 + 30 * np.exp(-truth["rate"] * t)) + rng.normal(0, 1, len(t))
    return pk.PhysicsInformedRegressor(logistic).fit(t, y), truth


KINDS: list[Callable[[np.random.Generator], Draw]] = [well, plume, layer, recharge, growth]


def main(first: int, count: int) -> None:
    warnings.simplefilter("ignore")
    for kind in KINDS:
        start = time.perf_counter()
        draws = [kind(np.random.default_rng(seed)) for seed in range(first, first + count)]
        seconds = (time.perf_counter() - start) / count
        for name in draws[0][1]:
            table = [(model.unknowns_[name] - truth[name], model.unknowns_std_[name]) for model, truth in draws]
            errors, stds = np.abs(table).T
            print(
                f"{kind.__name__:9} {name:6} held {np.mean(errors < 1.96 * stds):4.0%}   median error "
                f"{np.median(errors):.2g}   median std {np.median(stds):.2g}   {seconds:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
