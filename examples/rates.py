"""The experiments of Doumèche, Bach, Biau and Boyer: convergence rates, the spectrum, and what a PDE is worth."""

import matplotlib.pyplot as plt
import numpy as np
import physkern as pk
from physkern import theory

figure, (rates, spectrum, dimension) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")

# f* = 1 obeys f′ = 0, and f* = 1 + 0.1|x| does not. The noise has σ = 1.
rng, sizes, grid = np.random.default_rng(0), np.geomspace(10, 10_000, 10).astype(int), np.linspace(-1, 1, 500)
(dz,), line = pk.partials(1), pk.Box([-1], [1])
for kink, name in ((0.0, "exact physics"), (0.1, "imperfect physics")):
    errors = []
    for n in sizes:
        weights = theory.speedup_weights(n, mismatch=1.0 if kink else 0.0)._asdict()
        model = pk.PhysicsInformedRegressor(
            dz, domain=line, smoothness=1, length_scale=1, modes=100, norm="domain", fit_intercept=False, **weights
        )
        draws = []
        for x in rng.uniform(-1, 1, (100, n)):
            model.fit(x, 1 + kink * abs(x) + rng.normal(size=n))
            draws.append(np.mean((model.predict(grid) - 1 - kink * abs(grid)) ** 2))
        errors.append(np.mean(draws))
    (slope, _), covariance = np.polyfit(np.log(sizes), np.log(errors), 1, cov=True)
    print(f"slope with {name}: {slope:.2f} ± {covariance[0, 0] ** 0.5:.2f}")
    rates.loglog(sizes, errors, "o-", markersize=3, label=f"{name}: slope {slope:.2f}")
rates.set(xlabel="rows", ylabel="mean squared error")
rates.legend()

kernel = pk.PhysicsInformedKernel(dz, domain=line, smoothness=1, lambda_sobolev=0.01, lambda_pde=1, modes=600)
index = np.arange(3, 100)
for bound, name in zip(theory.eigenvalue_bounds(index, 1, 0.01, 1), ("lower bound", "upper bound"), strict=True):
    spectrum.loglog(index + 1, bound, "--", label=name)
pk.plot.spectrum(pk.spectrum(kernel, 100, "lebesgue"), label="Lanczos", ax=spectrum)

dt, dx = pk.partials(2)
for name, operator, smoothness, modes in [
    ("f′", dz, 1, 100),
    ("f″ + f′ + f", dz**2 + dz + 1, 2, 100),
    ("heat", dt - dx**2, 2, 16),
]:
    box = pk.Box([-np.pi] * operator.dimension, [np.pi] * operator.dimension)
    kernel = pk.PhysicsInformedKernel(
        operator, domain=box, smoothness=smoothness, lambda_sobolev=1, lambda_pde=1, modes=modes
    )
    pk.plot.effective_dimension(kernel, np.geomspace(1e2, 1e7, 11), label=name, ax=dimension)
figure.savefig("rates.png", dpi=80)
