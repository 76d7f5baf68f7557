"""Half a year of hourly soil temperatures, with weather, give the diffusivity and the field between the sensors."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import physkern as pk

rng = np.random.default_rng(0)
rates = np.r_[2 * np.pi / 365, 2 * np.pi, rng.uniform(0.1, 2, 20)]  # radians per day
sizes = np.r_[10, 5, rng.normal(0, 0.7, 20)] * np.exp(7j * rng.random(22))


def temperature(days: np.ndarray, depth: np.ndarray | float) -> np.ndarray:
    waves = zip(sizes, rates, strict=True)
    return 12 + sum(a * np.exp(1j * w * days - np.sqrt(1j * w / 0.03) * depth) for a, w in waves).real


start = pd.Timestamp("2025-01-01")
days, depth = (axis.ravel() for axis in np.meshgrid(np.arange(0, 180, 1 / 24), [0.05, 0.1, 0.3, 0.6, 1.0]))
log = pd.DataFrame({"t": start + pd.to_timedelta(days, "D"), "depth": depth})
log["temperature (°C)"] = temperature(days, depth) + rng.normal(0, 0.05, len(log))

dt, dz = pk.partials("t", "depth")
model = pk.PhysicsInformedRegressor(dt - pk.Unknown("D", 1e-3, 1) * dz**2, time_unit="D")
model.fit(log, log["temperature (°C)"])
print(model.summary())
between = log[depth == 0.1].assign(depth=0.18)
print(f"error at 18 cm: {np.std(model.predict(between) - temperature(days[depth == 0.1], 0.18)):.3f} K")

figure, axes = plt.subplots(2, figsize=(9, 5), layout="constrained")
pk.plot.field(model, label="temperature (°C)", ax=axes[0]).invert_yaxis()
pk.plot.field(model, at={"depth": 0.18}, label="temperature (°C)", ax=axes[1])
figure.savefig("long_record.png", dpi=80)
