"""Results on other people's data: `python benchmarks/outside_data.py FOLDER [TASK ...]`.

The data are not ours to distribute. docs/results.md says where each file comes from.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import physkern as pk

Model = pk.PhysicsInformedRegressor


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def constants(model: Model) -> str:
    return ", ".join(f"{name} {value:.4g} ± {model.unknowns_std_[name]:.2g}" for name, value in model.unknowns_.items())


def pixels(folder: Path) -> tuple[np.ndarray, ...]:
    """Their places and temperatures, and masks of those that are fitted and those that are held out."""
    data = np.load(folder / "heaton_modis.npz")
    X, y = np.stack(np.meshgrid(data["lon"], data["lat"]), -1).astype(float), data["temp"].astype(float)
    return X, y, data["train"].astype(bool), data["test"].astype(bool)


def satellite(folder: Path) -> str:
    X, y, train, test = pixels(folder)
    model = Model(domain=pk.Box(X.min(axis=(0, 1)), X.max(axis=(0, 1)))).fit(X[train], y[train])
    mean, std = model.predict(X[test], return_std=True)
    covered = np.mean(abs(mean - y[test]) < 1.96 * np.hypot(std, model.noise_std_))
    return f"error {rms(mean - y[test]):.3g}, covered {covered:.0%}"


def shock(folder: Path, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """2,000 points with 1% of noise."""
    data, rng = np.load(folder / "raissi_burgers.npz"), np.random.default_rng(seed)
    X = np.stack(np.meshgrid(data["t"], data["x"], indexing="ij"), -1).reshape(-1, 2).astype(float)
    values, rows = data["u"].ravel().astype(float), rng.choice(len(X), 2000, replace=False)
    return X[rows], values[rows] + 0.01 * values.std() * rng.normal(size=len(rows))


def shock_constants(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    (dt, dx), (u,) = pk.partials("t", "x"), pk.fields("u")
    equation = dt(u) + pk.Unknown("speed", 0.1, 10) * u * dx(u) - pk.Unknown("viscosity", 1e-4, 1) * dx(dx(u))
    return Model(equation, domain=pk.Box([0, -1], [0.99, 1])).fit(X, y).unknowns_


def burgers(folder: Path) -> str:
    """Medians over ten samples."""
    fits = (shock_constants(*shock(folder, seed)) for seed in range(100, 110))
    errors = [[found["speed"] - 1, found["viscosity"] * np.pi / 0.01 - 1] for found in fits]
    speed, viscosity = np.median(np.abs(errors), axis=0)
    return f"speed {speed:.2%}, viscosity {viscosity:.2%}, its worst {np.abs(errors)[:, 1].max():.1%}"


def wake(folder: Path) -> str:
    """Medians over ten draws of the noise."""
    train, snapshot = (pd.read_csv(folder / f"cylinder_wake_{name}.csv") for name in ("train", "snapshot"))
    (dt, dx, dy), (psi, p) = pk.partials("t", "x", "y"), pk.fields("psi", "p")
    u, v, inertia, nu = dy(psi), -dx(psi), pk.Unknown("inertia", 0.1, 10), pk.Unknown("nu", 1e-3, 1)
    flow = [dt(w) + inertia * (u * dx(w) + v * dy(w)) + d(p) - nu * (dx**2 + dy**2)(w) for w, d in ((u, dx), (v, dy))]
    y = train[["u", "v"]].to_numpy()
    errors = []
    for rng in map(np.random.default_rng, range(100, 110)):
        model = Model(flow, observed=[u, v]).fit(train, y + 0.01 * y.std(0) * rng.normal(size=y.shape))
        pressure = (model.predict(snapshot, operator=p) - snapshot.p).std() / snapshot.p.std()
        errors.append(np.abs([model.unknowns_["inertia"] - 1, model.unknowns_["nu"] / 0.01 - 1, pressure]))
    medians = "inertia {:.2%}, viscosity {:.2%}, pressure {:.1%}".format(*np.median(errors, axis=0))
    return f"{medians}; the worst viscosity {np.max(errors, axis=0)[1]:.1%}"


def _with_and_without(X: np.ndarray, y: np.ndarray, train: np.ndarray, model: Model) -> str:
    """The median length of the error of a vector, at the rows that were held out."""
    plain = Model(domain=model.domain)
    errors = (
        np.median(np.hypot(*(own.fit(X[train], y[train]).predict(X[~train]) - y[~train]).T)) for own in (model, plain)
    )
    return "{:.3g}, and {:.3g} with no equation".format(*errors)


def some(count: int, among: int) -> np.ndarray:
    return np.random.default_rng(100).permutation(among) < count


def vortex(folder: Path) -> str:
    table, (dx, dy), (u, v) = pd.read_csv(folder / "piv_vortex.csv"), pk.partials("x", "y"), pk.fields("u", "v")
    X, y = table[["x", "y"]].to_numpy(), table[["u", "v"]].to_numpy()
    model = Model(dx(u) + dy(v), observed=[u, v], domain=pk.Box(X.min(axis=0), X.max(axis=0)))
    return _with_and_without(X, y, some(300, len(X)), model)


def magnetic(folder: Path) -> str:
    """Every tenth row of two runs predicts the other three."""
    table, (dx, dy), (u, v) = (
        pd.read_csv(folder / "magnetic_indoor.csv")[::10],
        pk.partials("x", "y"),
        pk.fields("u", "v"),
    )
    X, y = table[["x", "y"]].to_numpy(), table[["bx", "by"]].to_numpy()
    model = Model(dx(v) - dy(u), observed=[u, v], domain=pk.Box(X.min(axis=0), X.max(axis=0)))
    return _with_and_without(X, y, (table.run <= 2).to_numpy(), model)


def plate(folder: Path) -> str:
    table, (dx, dy), (u, v) = pd.read_csv(folder / "dic_plate_hole.csv"), pk.partials("x", "y"), pk.fields("u", "v")
    X, y, nu = table[["x", "y"]].to_numpy(), table[["ux", "uy"]].to_numpy(), 0.26
    shear = (1 - nu) / 2 * (dy(u) + dx(v))
    balance = [dx(dx(u) + nu * dy(v)) + dy(shear), dx(shear) + dy(dy(v) + nu * dx(u))]
    (left, bottom), (right, top), angles = X.min(axis=0), X.max(axis=0), np.linspace(0, 2 * np.pi, 32, endpoint=False)
    hole = [40, 10] + 4 * np.c_[np.cos(angles), np.sin(angles)]
    steel = pk.Polygon([(left, bottom), (right, bottom), (right, top), (left, top)], holes=[hole])
    return _with_and_without(X, y, some(300, len(X)), Model(balance, observed=[u, v], domain=steel))


def scratch(folder: Path) -> str:
    table, (dt, dx), (u,) = pd.read_csv(folder / "scratch_assay.csv"), pk.partials("t", "x"), pk.fields("u")
    table = table[table.seeded == 16_000]
    fisher = dt(u) - pk.Unknown("D", 1e-4, 1) * dx(dx(u)) - pk.Unknown("r", 0.05, 10) * u * (1 - u / 1700)
    return constants(Model(fisher).fit(table, table.density))


def _pumping(table: pd.DataFrame, rate: float) -> str:
    """In the logarithms of time and distance, in which the cone is smooth."""
    X, (dt, dr), (s,) = np.log(table[["t", "r"]].to_numpy()), pk.partials(2), pk.fields("s")
    T, S = pk.Unknown("T", 10, 1e5), pk.Unknown("S", 1e-6, 1)
    box = pk.Box(X.min(axis=0) - [2, 3], X.max(axis=0) + np.array([0, 2]))
    # The equation is divided by 1 + r² / t, in typical units, so that its terms keep one size.
    far = pk.coefficient(lambda points: 1 / (1 + np.exp(points @ [1, -2] - np.mean(X @ [1, -2]))))
    theis = S * np.exp(-np.mean(X @ [1, -2])) * far * dt(s) - T * (1 - far) * dr(dr(s))
    times, places = np.linspace(box.lower, box.upper, 60).T
    well = pk.Condition(np.c_[times, 0 * times + box.lower[1]][times > X[:, 0].min()], rate, -2 * np.pi * T * dr(s))
    rest = pk.Condition(np.c_[0 * places + box.lower[0], places][places > X[:, 1].min()], 0, s)
    return constants(Model(theis, observed=[s], domain=box, conditions=[well, rest]).fit(X, table.drawdown))


def pumping(folder: Path) -> str:
    table = pd.read_csv(folder / "pumping_tests.csv")
    rates = {"oude_korendijk": 788, "sioux_flats": 6606}
    return "; ".join(f"{site}: {_pumping(table[table.site == site], rate)}" for site, rate in rates.items())


TASKS: list[Callable[[Path], str]] = [satellite, burgers, wake, vortex, magnetic, plate, scratch, pumping]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for task in (task for task in TASKS if task.__name__ in (sys.argv[2:] or [task.__name__])):
        start = time.perf_counter()
        print(f"{task.__name__}: {task(Path(sys.argv[1]))}; {time.perf_counter() - start:.0f} s", flush=True)
