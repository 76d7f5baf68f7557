"""The problems that the asv suite and the comparison with peers share."""

from typing import Any

import numpy as np
import physkern as pk

SIZES = {1: (20_000_000, 100), 2: (10_000_000, 16), 3: (4_000_000, 6)}  # dimension: rows, modes
WEIGHTS = {"smoothness": 2, "lambda_sobolev": 1e-5, "lambda_pde": 1e-3, "length_scale": 1.0}
SQUARE, DISK = pk.Box([0, 0], [1, 1]), pk.Ball([0, 0], 1)


def cube(d: int) -> pk.Box:
    """Its torus is [−π, π]^d, on which the non-uniform FFT libraries work."""
    return pk.Box(np.full(d, -np.pi / 2), np.full(d, np.pi / 2))


def readings(n: int, d: int, dtype: Any = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Built in place, so that peak memory is the input's and the fit's alone."""
    rng = np.random.default_rng(0)
    X, y = rng.random((n, d), dtype), rng.standard_normal(n, dtype)
    for start in range(0, n, 1 << 16):
        points, values = X[start : start + (1 << 16)], y[start : start + (1 << 16)]
        points[:] = 3.14159 * (points - 0.5)
        values[:] = 0.1 * values + np.sin(points[:, 0]) * np.cosh(points[:, -1])
    return X, y


def regressor(d: int, modes: Any, **changes: Any) -> pk.PhysicsInformedRegressor:
    settings = WEIGHTS | {"smoothness": max(2, d // 2 + 1), "domain": cube(d), "modes": modes} | changes
    return pk.PhysicsInformedRegressor(pk.laplacian(d), **settings)


def kernel(modes: int) -> pk.PhysicsInformedKernel:
    return pk.PhysicsInformedKernel(pk.laplacian(2), domain=cube(2), modes=modes, **WEIGHTS)


def plane_wave(X: np.ndarray) -> np.ndarray:
    """The test function of Greengard, Rachh and Barnett's equispaced Fourier Gaussian processes."""
    return np.cos(X @ [8 * np.pi, 6 * np.pi] + 1.3)


def plane_wave_chunk(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, plane_wave(X) + rng.normal(0, 0.1, n)


def plane_wave_model(modes: int, n: int) -> pk.PhysicsInformedRegressor:
    """The prior is fixed, so both weights fall like 1 / n."""
    settings = {"smoothness": 2, "length_scale": 0.1, "lambda_sobolev": 0.2 / n, "lambda_pde": 2e-3 / n}
    return pk.PhysicsInformedRegressor(pk.laplacian(2) + (10 * np.pi) ** 2, domain=SQUARE, modes=modes, **settings)


def wave_speed(x: np.ndarray) -> np.ndarray:
    return 1 + x


def wave(X: np.ndarray) -> np.ndarray:
    """A standing wave of f_tt = (1 + x)² f_xx, at rest at t = 0 and fixed at x = 0 and x = 1."""
    t, x = X.T
    k = 2 * np.pi / np.log(2)
    return np.sqrt(1 + x) * np.sin(k * np.log1p(x)) * np.cos(np.hypot(k, 0.5) * t)


def solve_wave(tolerance: float = 1e-10) -> pk.Solution:
    dt, dx = pk.partials(2)
    conditions = [
        pk.Condition.dirichlet(SQUARE, wave, where=lambda X: X[:, 0] < 1, count=400),
        pk.Condition.neumann(SQUARE, 0, where=lambda X: X[:, 0] == 0, count=400),
    ]
    operator = dt**2 - pk.coefficient(lambda X: wave_speed(X[:, 1]) ** 2) * dx**2
    return pk.solve(operator, SQUARE, conditions, tolerance=tolerance)


def potential(X: np.ndarray) -> np.ndarray:
    """Its Laplacian is −8 times itself."""
    return np.exp(X[..., 0]) * np.sin(3 * X[..., 1])


def solve_poisson(tolerance: float = 1e-10) -> pk.Solution:
    rim = pk.Condition.dirichlet(DISK, potential)
    return pk.solve(pk.laplacian(2), DISK, [rim], lambda X: -8 * potential(X), tolerance=tolerance)


def coastline(vertices: int) -> pk.Polygon:
    angle = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    radius = 1.2 + sum(0.2 / k * np.sin(k * angle + k**2) for k in (3, 7, 20, 90, 400))
    return pk.Polygon(radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]))
