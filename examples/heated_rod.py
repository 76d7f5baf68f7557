"""Four thermometers on a heated aluminium rod, and the heat equation, give the temperature everywhere along it."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk

DIFFUSIVITY = 9.7e-5  # m²/s


def temperature(points: np.ndarray) -> np.ndarray:
    """One end is driven with periods of 40 s and 17 s, and the waves fade along the rod."""
    t, x = points.T
    waves = [(3.0, 2 * np.pi / 40), (1.5, 2 * np.pi / 17)]
    return 295 + sum(a * np.exp(1j * w * t - np.sqrt(1j * w / DIFFUSIVITY) * x).real for a, w in waves)


rng = np.random.default_rng(0)
X = np.column_stack([rng.uniform(0, 60, 400), rng.choice([0.0, 0.015, 0.06, 0.1], 400)])  # seconds, metres
y = temperature(X) + rng.normal(0, 0.1, len(X))  # kelvin

dt, dx = pk.partials("t", "x")
model = pk.PhysicsInformedRegressor(dt - DIFFUSIVITY * dx**2).fit(X, y)
print(model.summary())

everywhere = model.domain_.scatter(5000)
for name, fit in {"with the heat equation": model, "without it": pk.PhysicsInformedRegressor().fit(X, y)}.items():
    print(f"error {name}: {np.sqrt(np.mean((fit.predict(everywhere) - temperature(everywhere)) ** 2)):.3f} K")

figure, axes = plt.subplots(1, 3, figsize=(13, 3.4), layout="constrained")
pk.plot.field(model, X, y, label="temperature (K)", ax=axes[0])
pk.plot.uncertainty(model, ax=axes[1])
pk.plot.field(model, at={"x": 0.035}, label="temperature (K)", ax=axes[2])
figure.savefig("heated_rod.png", dpi=80)
print("drew heated_rod.png")
