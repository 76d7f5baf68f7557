"""The estimator. Peak memory includes the input."""

import numpy as np
import physkern as pk

from . import problems


class LargeFit:
    params, param_names = (1, 2, 3), ("dimension",)

    def setup(self, d: int) -> None:
        n, modes = problems.SIZES[d]
        self.X, self.y = problems.readings(n, d)
        self.model = problems.regressor(d, modes).fit(self.X[:1000], self.y[:1000])

    def time_fit(self, d: int) -> None:
        self.model.fit(self.X, self.y)

    def time_predict(self, d: int) -> None:
        self.model.predict(self.X)

    def peakmem_fit(self, d: int) -> None:
        self.model.fit(self.X, self.y)


class OtherRows:
    def setup(self) -> None:
        self.series = tuple(np.sort(part, axis=0) for part in problems.readings(5_000_000, 1))
        self.X, self.y = problems.readings(200_000, 4)
        self.plane = problems.regressor(2, 16).fit(self.X[:1000, :2], self.y[:1000])

    def time_rows_in_order(self) -> None:
        problems.regressor(1, 100).fit(*self.series)

    def time_four_dimensions(self) -> None:
        problems.regressor(4, 2).fit(self.X, self.y)

    def time_many_error_bars(self) -> None:
        self.plane.predict(self.X[:, :2], return_std=True)


class SmallCalls:
    def setup(self) -> None:
        self.X, self.y = problems.readings(1000, 2)
        self.model = problems.regressor(2, 10).fit(self.X, self.y)

    def time_fit(self) -> None:
        self.model.fit(self.X, self.y)

    def time_predict_one_row(self) -> None:
        self.model.predict(self.X[:1])

    def time_error_bars(self) -> None:
        self.model.predict(self.X, return_std=True)

    def time_grid(self) -> None:
        self.model.field_.grid(1000, 1000)

    def timeraw_import(self) -> str:
        return "import physkern"


class Factorisation:
    def setup(self) -> None:
        self.X, self.y = problems.readings(20_000, 2)
        self.coast = problems.coastline(5000)

    def time_4225_functions(self) -> None:
        problems.regressor(2, 32).fit(self.X, self.y)

    def peakmem_4225_functions(self) -> None:
        problems.regressor(2, 32).fit(self.X, self.y)

    def time_variable_coefficients_on_a_coastline(self) -> None:
        current = pk.coefficient(lambda X: np.cos(X[:, 1])) * pk.partials(2)[0]
        problems.regressor(2, 32, domain=self.coast).set_params(operator=pk.laplacian(2) + current).fit(self.X, self.y)


class Defaults:
    params = ([(1, 100), (2, 1500), (2, 10_000_000), (3, 5000), (5, 1000)],)  # one parameter, whose values are pairs
    param_names = ("dimension and rows",)

    def setup(self, size: tuple[int, int]) -> None:
        self.X, self.y = problems.readings(size[1], size[0])

    def time_fit(self, size: tuple[int, int]) -> None:
        pk.PhysicsInformedRegressor(pk.laplacian(size[0])).fit(self.X, self.y)


class MessyReadings:
    def setup(self) -> None:
        self.X, self.y = problems.readings(2_000_000, 2)
        self.y[::100] = -9999
        self.sensors = np.arange(600) % 10
        self.series = np.column_stack([self.X[:600, 0], self.X[self.sensors, 1]])
        self.drifting = np.sin(self.series.sum(axis=1)) + 0.1 * (np.cos(self.sensors) + self.X[600:1200, 0])

    def time_outliers_among_millions(self) -> None:
        pk.PhysicsInformedRegressor().fit(self.X, self.y)

    def time_sensors_with_offsets(self) -> None:
        pk.PhysicsInformedRegressor().fit(self.series, self.drifting, sensors=self.sensors)
