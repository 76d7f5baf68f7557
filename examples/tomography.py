"""Travel times between two boreholes give a map of the slowness."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk


def slowness(points: np.ndarray) -> np.ndarray:
    return 7 + 0.05 * points[..., 1] + np.exp(-((points - [2, 6]) ** 2).sum(axis=-1) / 3)  # ns per metre


first, second = (depths.ravel() for depths in np.meshgrid(np.linspace(0, 10, 15), np.linspace(0, 10, 15)))
starts, ends = np.c_[0 * first, first], np.c_[0 * second + 5, second]
along = starts + np.linspace(0.0025, 0.9975, 200)[:, None, None] * (ends - starts)
times = slowness(along).mean(axis=0) * np.hypot(*(ends - starts).T) + np.random.default_rng(0).normal(0, 0.1, 225)

model = pk.PhysicsInformedRegressor().fit([pk.Readings.along(starts, ends, times)])
points = model.domain_.scatter(1000)
print(f"error of the slowness: {np.sqrt(np.mean((model.predict(points) - slowness(points)) ** 2)):.3f} ns/m")

figure, axes = plt.subplots(1, 2, figsize=(7, 4.4), layout="constrained")
pk.plot.field(model, label="slowness (ns/m)", contours=6, ax=axes[0]).set(xlabel="distance (m)", ylabel="depth (m)")
pk.plot.uncertainty(model, ax=axes[1]).set(xlabel="distance (m)", ylabel="")
figure.savefig("tomography.png", dpi=80)
