"""Velocities of tracked particles, and Euler's equations, give the pressure that nobody measured."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk

rng = np.random.default_rng(0)
X = rng.uniform(0, 4, (300, 2))
x, y = X.T
velocities = np.c_[np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)] + rng.normal(0, 0.05, (300, 2))

(dx, dy), (u, v, p) = pk.partials("x", "y"), pk.fields("u", "v", "p")
euler = [u * dx(u) + v * dy(u) + dx(p), u * dx(v) + v * dy(v) + dy(p), dx(u) + dy(v)]
model = pk.PhysicsInformedRegressor(euler, observed=[u, v]).fit(X, velocities)
print(model.summary())
# The equations fix the pressure only up to a constant.
print(f"error of the pressure: {np.std(model.predict(X, operator=p) - (np.cos(2 * x) + np.cos(2 * y)) / 4):.3f}")

figure, ax = plt.subplots(figsize=(5.5, 4.4), layout="constrained")
pk.plot.arrows(model, ax=pk.plot.field(model, operator=p, label="pressure over density", ax=ax))
figure.savefig("pressure.png", dpi=80)
