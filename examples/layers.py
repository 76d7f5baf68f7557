"""Thermocouples through a wall of two layers give the insulation's conductivity and the heat flux."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk

x = np.linspace(0, 0.3, 11)  # metres: brick of 0.8 W/(m K) up to 0.2, and then insulation
resistance = np.minimum(x, 0.2) / 0.8 + np.maximum(x - 0.2, 0) / 0.12
y = 20 - 25 * resistance / resistance[-1] + np.random.default_rng(0).normal(0, 0.05, len(x))

(dx,) = pk.partials("x")
outer = pk.coefficient(lambda X: 1.0 * (X[:, 0] > 0.2))
k = 0.8 * (1 - outer) + pk.Unknown("insulation", 0.01, 1) * outer
model = pk.PhysicsInformedRegressor(dx * k * dx).fit(x, y)
print(model.summary())
print(f"error of the flux: {abs(model.predict([0.2], operator=-k * dx)[0] - 25 / resistance[-1]):.2f} W/m²")

figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
pk.plot.field(model, x, y, label="temperature (°C)", ax=ax)
figure.savefig("layers.png", dpi=80)
