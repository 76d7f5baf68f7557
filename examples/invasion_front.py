"""Noisy densities of a spreading population, and Fisher's nonlinear equation, give its diffusivity and its growth."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk

rng = np.random.default_rng(0)
X = rng.uniform([0, -10], [8, 25], (600, 2))
y = (1 + np.exp(X[:, 1] / np.sqrt(6) - 5 * X[:, 0] / 6)) ** -2 + rng.normal(0, 0.02, len(X))  # both constants are 1

(dt, dx), (u,) = pk.partials("t", "x"), pk.fields("u")
fisher = dt(u) - pk.Unknown("diffusivity", 0.05, 20) * dx(dx(u)) - pk.Unknown("growth", 0.05, 20) * u * (1 - u)
model = pk.PhysicsInformedRegressor(fisher).fit(X, y)
print(model.summary())
print(f"error of the growth: {abs(model.unknowns_['growth'] - 1):.3f}")

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
pk.plot.field(model, X, y, label="density", ax=axes[0])
pk.plot.field(model, operator=u * (1 - u), at={"t": 4}, label="u (1 − u)", ax=axes[1])
figure.savefig("invasion_front.png", dpi=80)
