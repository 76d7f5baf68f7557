"""Samples of a plume give the place and the rate of the leak that feeds it."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk
import scipy.special

rng = np.random.default_rng(1)
X = rng.uniform([0, 0], [1000, 500], (100, 2))  # metres
r = np.hypot(X[:, 0] - 300, X[:, 1] - 260) / 50
y = 1000 / (50 * np.pi) * scipy.special.k0e(r) * np.exp((X[:, 0] - 300) / 50 - r) + rng.normal(0, 0.05, len(X))

dx, dy = pk.partials("x", "y")
leak = pk.Unknown("rate", 0, 1e4) * pk.point_source(x=pk.Unknown("east", 0, 1000), y=pk.Unknown("north", 0, 500))
model = pk.PhysicsInformedRegressor(dx - 25 * (dx**2 + dy**2), source=leak, domain=pk.Box([0, 0], [1000, 500]))
print(model.fit(X, y).summary())
east, north = model.unknowns_["east"], model.unknowns_["north"]
print(f"error of the place: {np.hypot(east - 300, north - 260):.1f} m")

figure, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
pk.plot.field(model, X, y, label="concentration", ax=ax).plot(east, north, "r+", markersize=14)
figure.savefig("hidden_source.png", dpi=80)
