"""Piezometers on an island, in map coordinates, give the water table and the rate of an unmetered well."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import physkern as pk

TRANSMISSIVITY = 400  # m² per day
centre, well = np.array([512_000, 6_651_000]), np.array([512_300, 6_651_200])
island = pk.Ball(centre, 1000)


def head(points: np.ndarray) -> np.ndarray:
    """The well takes 1,500 m³ a day."""
    z, w = (points - centre) @ [1, 1j] / 1000, (well - centre) @ [1, 1j] / 1000
    return 12 + 1500 / (2 * np.pi * TRANSMISSIVITY) * np.log(abs((z - w) / (1 - z * np.conj(w))))


rng = np.random.default_rng(0)
table = pd.DataFrame(rng.permutation(island.scatter(400))[:25], columns=["east", "north"])
table["head (m)"] = head(table.to_numpy()) + rng.normal(0, 0.02, len(table))

dx, dy = pk.partials("east", "north")
model = pk.PhysicsInformedRegressor(
    TRANSMISSIVITY * (dx**2 + dy**2),
    source=pk.Unknown("rate", 0, 5000) * pk.point_source(*well),
    domain=island,
    conditions=[pk.Condition.dirichlet(island, 12)],
).fit(table, table["head (m)"])
print(f"error of the rate: {abs(model.unknowns_['rate'] - 1500):.0f} ± {model.unknowns_std_['rate']:.0f} m³ a day")

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
pk.plot.field(model, table, table["head (m)"], contours=12, ax=axes[0])
pk.plot.uncertainty(model, ax=axes[1])
figure.savefig("wells.png", dpi=80)
