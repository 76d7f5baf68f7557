"""Where to sound next, on real terrain: the elevations near the Jacksboro fault that Matplotlib ships as a sample."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk
from matplotlib.cbook import get_sample_data

heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"][:60, :60]
places, heights = np.indices(heights.shape).reshape(2, -1).T, heights.ravel()
first = np.random.default_rng(0).choice(np.flatnonzero(places[:, 0] < 35), 150, replace=False)  # on one side only

model = pk.PhysicsInformedRegressor(domain=pk.Box([0, 0], [59, 59])).fit(places[first], heights[first])
chosen = model.suggest(places, 30)
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
pk.plot.uncertainty(model, ax=axes[0]).plot(*places[chosen].T, "co")
print(f"error before: {np.sqrt(np.mean((model.predict(places) - heights) ** 2)):.0f} m")

both = np.r_[first, chosen]
model.fit(places[both], heights[both])
print(f"error after: {np.sqrt(np.mean((model.predict(places) - heights) ** 2)):.0f} m")
pk.plot.field(model, places[both], heights[both], label="elevation (m)", ax=axes[1])
figure.savefig("next_readings.png", dpi=80)
