"""Windows, systems, sources and choosing places."""

import numpy as np
import physkern as pk

from . import problems


class LongRecord:
    """Time and memory should be linear in the days."""

    params, param_names, timeout = (180, 1800), ("days",), 300

    def setup(self, days: int) -> None:
        t, z = (axis.ravel() for axis in np.meshgrid(np.arange(0, days, 1 / 24), np.geomspace(0.05, 2, 8)))
        waves = (np.exp(1j * w * t - np.sqrt(1j * w / 0.03) * z).real for w in (2 * np.pi, 0.3, 0.02))
        self.X, self.y = np.c_[t, z], 6 * sum(waves) + np.random.default_rng(0).normal(0, 0.05, len(t))

    def time_fit(self, days: int) -> None:
        dt, dz = pk.partials(2)
        pk.PhysicsInformedRegressor(dt - 0.03 * dz**2).fit(self.X, self.y)

    def peakmem_fit(self, days: int) -> None:
        self.time_fit(days)


class Systems:
    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.X = rng.uniform(0, 4, (1_000_000, 2))
        x, y = self.X.T
        self.velocities = np.c_[np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)] + rng.normal(0, 0.05, self.X.shape)
        self.heads = np.log(np.hypot(x - 1, y - 3)) + rng.normal(0, 0.05, len(x))
        self.dx, self.dy = pk.partials(2)
        self.u, self.v, self.p = pk.fields("u", "v", "p")

    def time_a_million_vectors(self) -> None:
        pk.PhysicsInformedRegressor(self.dx(self.u) + self.dy(self.v), observed=[self.u, self.v]).fit(
            self.X, self.velocities
        )

    def time_pressure(self) -> None:
        dx, dy, u, v = self.dx, self.dy, self.u, self.v
        euler = [u * dx(w) + v * dy(w) + d(self.p) for w, d in ((u, dx), (v, dy))] + [dx(u) + dy(v)]
        pk.PhysicsInformedRegressor(euler, observed=[u, v]).fit(self.X[:300], self.velocities[:300])

    def time_hidden_source(self) -> None:
        well = pk.Unknown("rate", 0, 20) * pk.point_source(pk.Unknown("x", 0, 4), pk.Unknown("y", 0, 4))
        pk.PhysicsInformedRegressor(pk.laplacian(2), source=well).fit(self.X[:100], self.heads[:100])

    def time_nonlinear_solve(self) -> None:
        disk = pk.Ball([0, 0], 1)
        pk.solve(pk.laplacian(2)(self.u) + np.exp(self.u), disk, [pk.Condition.dirichlet(disk, 0)])


class Suggestions:
    def setup(self) -> None:
        self.model = pk.PhysicsInformedRegressor().fit(*problems.readings(500, 2))
        self.candidates = self.model.domain_.scatter(10_000)

    def time_ten_of_ten_thousand(self) -> None:
        self.model.suggest(self.candidates, 10)

    def time_covariance(self) -> None:
        self.model.predict(self.candidates[:1000], return_cov=True)


class SmallChunks:
    def setup(self) -> None:
        self.chunk = problems.readings(10_000, 2)

    def time_two_hundred(self) -> None:
        model = problems.regressor(2, 60)
        for _ in range(200):
            model.partial_fit(*self.chunk)


class SharedErrors:
    def setup(self) -> None:
        rng, (X, y) = np.random.default_rng(0), problems.readings(150, 2)
        self.X, self.y = np.tile(X, (10_000, 1)), np.tile(y, 10_000) + rng.normal(0, 0.1, 10_000 * len(y))

    def time_repeats_at_stations(self) -> None:
        pk.PhysicsInformedRegressor().fit(self.X, self.y)


class ClosedForm:
    def setup(self) -> None:
        self.x = np.random.default_rng(0).uniform(-1, 1, 2_000_000)
        self.model = pk.KernelRegressor(pk.ClosedFormKernel(1, 1e-6, 1e-6), solver="nystrom", n_components=500)

    def time_nystrom(self) -> None:
        self.model.fit(self.x, np.cos(3 * self.x)).predict(self.x)
