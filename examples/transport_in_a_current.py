"""A tracer in a meandering current. The known velocities carry each reading along its streamline."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk
from scipy.interpolate import RegularGridInterpolator


def tracer(points: np.ndarray) -> np.ndarray:
    stream = points[:, 1] - 8 * np.sin(points[:, 0] / 12)
    return np.tanh(stream / 6) + 0.4 * np.cos(stream / 3)


# The velocities come on a grid, as from an ocean model.
x, y = np.linspace(0, 100, 101), np.linspace(-20, 20, 41)
u = RegularGridInterpolator((x, y), np.ones((101, 41)))
v = RegularGridInterpolator((x, y), np.outer(8 / 12 * np.cos(x / 12), np.ones(41)))
dx, dy = pk.partials("east (km)", "north (km)")
transport, sea = pk.coefficient(u) * dx + pk.coefficient(v) * dy, pk.Box([0, -20], [100, 20])

rng = np.random.default_rng(0)
X = rng.uniform(sea.lower, sea.upper, (80, 2))
readings = tracer(X) + rng.normal(0, 0.05, len(X))
model = pk.PhysicsInformedRegressor(transport, domain=sea).fit(X, readings)
plain = pk.PhysicsInformedRegressor(0 * dx, domain=sea).fit(X, readings)

points = sea.scatter(5000)
figure, axes = plt.subplots(1, 3, figsize=(13, 3), layout="constrained")
for (name, fit), ax in zip({"with the current": model, "without it": plain}.items(), axes, strict=False):
    print(f"error {name}: {np.sqrt(np.mean((fit.predict(points) - tracer(points)) ** 2)):.3f}")
    pk.plot.field(fit, X, readings, label=name, ax=ax)
pk.plot.residual(model, ax=axes[2])
figure.savefig("transport_in_a_current.png", dpi=80)
