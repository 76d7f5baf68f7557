"""Fit a folder of Parquet files on a Dask cluster. Only Fourier sums leave the workers."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import physkern as pk
from distributed import Client


def temperature(table: pd.DataFrame) -> pd.Series:
    return 290 + 5 * np.exp(-0.09 * table.t) * np.sin(3 * table.x)


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for day in range(10):
        table = pd.DataFrame({"t": rng.uniform(day, day + 1, 200_000), "x": rng.uniform(0, 2, 200_000)})
        table.assign(kelvin=temperature(table) + rng.normal(0, 1, len(table))).to_parquet(folder / f"{day}.parquet")

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        readings = dd.read_parquet(folder)
        dt, dx = pk.partials("t", "x")
        model = pk.PhysicsInformedRegressor(dt - 0.01 * dx**2).fit(readings[["t", "x"]], readings.kelvin)
        errors = model.predict(readings[["t", "x"]]) - temperature(readings)  # lazy
        print(f"error on {model.n_samples_seen_:,} rows: {(errors**2).mean().compute() ** 0.5:.4f} K")

    pk.plot.field(model, label="temperature (K)").figure.savefig("parquet_folder.png", dpi=70)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
