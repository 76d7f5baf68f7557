"""Errors at held-out places of measured data, beside other methods: `python benchmarks/held_out.py FOLDER`.

The data are not ours to distribute. docs/results.md says where each file comes from.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import physkern as pk
import scipy.interpolate
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

dt, dx = pk.partials(2)


class Task(NamedTuple):
    name: str
    table: pd.DataFrame  # two axes, and then the value
    folds: list[np.ndarray]  # masks of the rows that are fitted
    operator: pk.Operator | None = None


def tasks(folder: Path) -> Iterator[Task]:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / f"{name}.csv")

    rod = read("rod_heat")
    rod = rod[rod.t_s.isin(np.unique(rod.query("100 <= t_s < 150").t_s)[::10])]
    yield Task("rod", rod, [rod.x_m.isin([0.003, 0.018, 0.043]).to_numpy()], dt - 9.7e-5 * dx**2)

    soil = read("soil_fargo").dropna()
    soil = soil[(soil.t_day < 365) & np.isclose(soil.t_day % 7, 4 / 3, atol=0.01)]
    for name, fitted in (("between", soil.depth_m.isin([0.05, 0.3, 1, 2.25])), ("below", soil.depth_m <= 0.5)):
        yield Task(f"soil {name}", soil, [fitted.to_numpy()], dt - 0.028 * dx**2)

    buoys, currents = read("florida_buoys"), read("florida_currents")
    sea = pd.concat([buoys, read("florida_satellite")[::5]])[["lon", "lat", "sst_C"]]
    transport = _current(currents, "u") * dt + _current(currents, "v") * dx - 0.0218 * pk.laplacian(2)
    yield Task("sea", sea, [np.arange(len(sea)) < len(buoys)], transport)

    heads = read("wolfcamp")
    yield Task("aquifer", heads, [np.arange(len(heads)) % 5 != fold for fold in range(5)], pk.laplacian(2))

    doses = read("sic2004")
    for column in ("dayx", "joker"):
        yield Task(f"dose {column}", doses[["x", "y", column]], [doses.train.to_numpy(bool)])

    vortex = read("piv_vortex")
    fitted = np.random.default_rng(0).permutation(len(vortex)) < 500
    for column in "uv":
        yield Task(f"vortex {column}", vortex[["x", "y", column]], [fitted])


def _current(table: pd.DataFrame, column: str) -> pk.Operator:
    grid = table.pivot(index="lon", columns="lat", values=column).fillna(0)
    axes, options = (grid.index, grid.columns), {"bounds_error": False, "fill_value": None}
    return pk.coefficient(scipy.interpolate.RegularGridInterpolator(axes, grid.to_numpy(), **options))


def gaussian_process(X: np.ndarray, y: np.ndarray, points: np.ndarray) -> np.ndarray:
    kernel = 1.0 * kernels.Matern([0.3, 0.3], nu=2.5) + kernels.WhiteKernel(0.01)
    process = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=4, random_state=0)
    return process.fit(X, y).predict(points)


def thin_plate(X: np.ndarray, y: np.ndarray, points: np.ndarray) -> np.ndarray:
    return scipy.interpolate.RBFInterpolator(X, y)(points)


def linear(X: np.ndarray, y: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The nearest reading serves outside their hull."""
    inside, nearest = (scipy.interpolate.griddata(X, y, points, method) for method in ("linear", "nearest"))
    return np.where(np.isnan(inside), nearest, inside)


def error(task: Task, method: Callable[..., np.ndarray], X: np.ndarray) -> float:
    y = task.table.to_numpy(float)[:, 2]
    return float(np.sqrt(np.mean([np.mean((method(X[own], y[own], X[~own]) - y[~own]) ** 2) for own in task.folds])))


def report(task: Task) -> None:
    X = task.table.to_numpy(float)[:, :2]
    box = pk.Box(X.min(axis=0), X.max(axis=0))
    model = pk.PhysicsInformedRegressor(task.operator, domain=box)
    ours = error(task, lambda rows, y, points: model.fit(rows, y).predict(points), X)
    others = (error(task, method, (X - box.lower) / box.width) for method in (gaussian_process, thin_plate, linear))
    print(f"{task.name:14}", *(f"{value:9.3g}" for value in (ours, *others)), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'':14} {'physkern':>9} {'process':>9} {'spline':>9} {'linear':>9}")
    for each in tasks(Path(sys.argv[1])):
        report(each)
