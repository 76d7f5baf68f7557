"""Steady heat in a plate around a hot pipe: from a few noisy probes, and by a forward solve from the boundary."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk
import shapely


def temperature(points: np.ndarray) -> np.ndarray:
    """Harmonic in the plate, but not in the hole."""
    z = points @ [1, 1j]
    return 300 - 20 * np.log(abs(z - (0.12 + 0.1j)) / 0.2) + 40 * points[:, 0]


plate = pk.Polygon(shapely.box(0, 0, 0.3, 0.2) - shapely.Point(0.12, 0.1).buffer(0.05, quad_segs=8))
laplace = pk.laplacian("x", "y")

rng = np.random.default_rng(0)
X = rng.permutation(plate.scatter(1000))[:60]
y = temperature(X) + rng.normal(0, 0.3, len(X))
model = pk.PhysicsInformedRegressor(laplace, domain=plate).fit(X, y)
solution = pk.solve(laplace, plate, [pk.Condition.dirichlet(plate, temperature)], tolerance=1e-6)

points = plate.scatter(5000)
for name, field in {"from 60 probes": model.field_, "from the boundary": solution}.items():
    print(f"error {name}: {np.sqrt(np.mean((field(points) - temperature(points)) ** 2)):.1e} K")

figure, axes = plt.subplots(1, 3, figsize=(13, 2.9), layout="constrained", subplot_kw={"aspect": "equal"})
pk.plot.field(model, X, y, label="from 60 probes (K)", ax=axes[0])
pk.plot.uncertainty(model, ax=axes[1])
pk.plot.field(solution, domain=plate, label="from the boundary (K)", ax=axes[2])
figure.savefig("plate_with_hole.png", dpi=80)
