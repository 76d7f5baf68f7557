"""The prior variance of each wave, as a sum of components."""

import copy
import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import scipy.special

from physkern.assembly.sobolev import sobolev_weights
from physkern.inference import constants
from physkern.inference.parameters import Parameter, Values

_NO_VARIANCE = -200.0  # a logarithm; it keeps precisions finite


class Component(ABC):
    """A spectral density over frequencies in turns per width. Its first parameter is the log of its size."""

    parameters: tuple[Parameter, ...]
    is_anchored = False  # by what the user gave, and not by the rows
    across: Sequence[int] = ()  # the axes across the face on which that was given
    cost = 0.0  # −2 log of the prior odds that it is there at all

    @abstractmethod
    def log_densities(self, turns: np.ndarray, settings: np.ndarray) -> np.ndarray:
        """A row for each row of `settings`, which has a column per parameter; and a column per frequency."""

    @abstractmethod
    def window(self, values: Values, least: float) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the semi-axes of an ellipsoid, outside which the log density is under `least`."""

    def along(self, name: str, axis: int, values: Values) -> tuple[Component, dict[str, float]]:
        """A component of the same kind on the other axes, and values at which it looks as this one does there."""
        raise NotImplementedError

    def renamed(self, name: str, values: Values) -> tuple[Component, dict[str, float]]:
        """A copy with parameters of its own, and their values."""
        other = self._named(name)
        return other, dict(zip((each.name for each in other.parameters), self.setting(values)[0].tolist(), strict=True))

    def _named(self, name: str) -> Component:
        raise NotImplementedError

    @property
    def size(self) -> str:
        return self.parameters[0].name

    def setting(self, values: Values) -> np.ndarray:
        return np.array([[values[parameter.name] for parameter in self.parameters]])

    def log_density(self, turns: np.ndarray, values: Values) -> np.ndarray:
        return self.log_densities(turns, self.setting(values))[0]

    def with_slopes(self, turns: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The log density, and its slopes with a row per parameter."""
        count = len(self.parameters)
        table = self.log_densities(turns, self.setting(values) + _steps(count))
        return table[0], (table[1 : count + 1] - table[count + 1 :]) / (2 * constants.STEP)


@functools.cache
def _steps(count: int) -> np.ndarray:
    """None; then one ahead in each parameter; and then one behind."""
    return constants.STEP * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])


def total_slopes(components: Sequence[Component], turns: np.ndarray, values: Values) -> np.ndarray:
    """Of the log of the summed density, with a row for each parameter of each component."""
    parts = [component.with_slopes(turns, values) for component in components]
    total = functools.reduce(np.logaddexp, (density for density, _ in parts), np.array(_NO_VARIANCE))
    return np.concatenate([np.exp(density - total) * slopes for density, slopes in parts])


def total_log_density(components: Sequence[Component], turns: np.ndarray, values: Values) -> np.ndarray:
    densities = (component.log_density(turns, values) for component in components)
    return functools.reduce(np.logaddexp, densities, np.array(_NO_VARIANCE))


class Matern(Component):
    """A variance, a length on each axis, an order of smoothness, and a shear for each pair of axes."""

    def __init__(self, name: str, dimension: int, cost: float = 0.0) -> None:
        self.name = name
        self.cost = cost
        self.lengths = [f"{name} length {axis}" for axis in range(dimension)]
        self.order = f"{name} order"
        self._pairs = list(itertools.combinations(range(dimension), 2)) if dimension <= 3 else []
        self.parameters = (
            Parameter(f"{name} variance"),
            *(Parameter(length, *constants.LENGTH) for length in self.lengths),
            Parameter(self.order, *constants.ORDER, *np.log(constants.ORDER_RANGE)),
            *(Parameter(f"{name} slant {i} {j}", 0.0, constants.SLANT_SPREAD) for i, j in self._pairs),
        )

    def along(self, name: str, axis: int, values: Values) -> tuple[Component, dict[str, float]]:
        other = Matern(f"{name} {self.name}", len(self.lengths) - 1, self.cost)
        own = [self.size, *self.lengths[:axis], *self.lengths[axis + 1 :], self.order]
        found = {parameter.name: parameter.centre for parameter in other.parameters}
        found |= {parameter.name: values[key] for parameter, key in zip(other.parameters, own, strict=False)}
        return (other.anchored(found) if self.is_anchored else other), found

    def _named(self, name: str) -> Component:
        return Matern(name, len(self.lengths))

    def anchored(self, values: Values, across: Sequence[int] = ()) -> Matern:
        """With priors that keep it near these values."""
        other = copy.copy(self)
        other.is_anchored = True
        other.across = across
        spreads = [constants.ANCHORED_SIZE] + [constants.ANCHORED_SHAPE] * (len(self.parameters) - 1)
        pairs = zip(self.parameters, spreads, strict=True)
        other.parameters = tuple(each._replace(centre=values[each.name], spread=spread) for each, spread in pairs)
        return other

    def _metric(self, settings: np.ndarray) -> np.ndarray:
        """For each setting, the matrix that takes frequencies to a space in which the spectrum is round."""
        dimension = len(self.lengths)
        shear = np.zeros((len(settings), 1, 1)) + np.eye(dimension)
        for (i, j), slant in zip(self._pairs, settings[:, dimension + 2 :].T, strict=True):
            shear[:, i, j] = slant
        return shear * np.exp(settings[:, None, 1 : dimension + 1])

    def log_densities(self, turns: np.ndarray, settings: np.ndarray) -> np.ndarray:
        dimension = len(self.lengths)
        scaled = self._metric(settings) @ turns.T
        level = settings[:, : dimension + 1].sum(axis=1, keepdims=True)
        return level + _log_matern((scaled**2).sum(axis=1), np.exp(settings[:, dimension + 1, None]), dimension)

    def window(self, values: Values, least: float) -> tuple[np.ndarray, np.ndarray]:
        setting, dimension = self.setting(values), len(self.lengths)
        radius = _matern_radius(least - setting[0, : dimension + 1].sum(), math.exp(values[self.order]), dimension)
        extents = radius * np.linalg.norm(np.linalg.inv(self._metric(setting)[0]), axis=1)
        return np.zeros(dimension), extents * (1.3 if self._pairs else 1)  # a slanted ellipsoid pokes into the corners


class Line(Component):
    """A narrow peak: a variance, and on each axis a length over which it stays in step and a frequency."""

    def __init__(self, name: str, fastest: np.ndarray, cost: float) -> None:
        dimension = len(fastest)
        self.name = name
        self._fastest = fastest
        self.cost = cost
        self.lengths = [f"{name} length {axis}" for axis in range(dimension)]
        self.frequencies = [f"{name} frequency {axis}" for axis in range(dimension)]
        self.parameters = (
            Parameter(f"{name} variance"),
            *(Parameter(length, *constants.LENGTH, high=math.log(constants.LONGEST_LINE)) for length in self.lengths),
            *(Parameter(name, low=-most, high=most) for name, most in zip(self.frequencies, fastest, strict=True)),
        )

    def _named(self, name: str) -> Component:
        return Line(name, self._fastest, self.cost)

    def along(self, name: str, axis: int, values: Values) -> tuple[Component, dict[str, float]]:
        other = Line(f"{name} {self.name}", np.delete(self._fastest, axis), self.cost)
        dropped = self.lengths[axis], self.frequencies[axis]
        own = (values[parameter.name] for parameter in self.parameters if parameter.name not in dropped)
        return other, {parameter.name: value for parameter, value in zip(other.parameters, own, strict=True)}

    def log_densities(self, turns: np.ndarray, settings: np.ndarray) -> np.ndarray:
        dimension = len(self.lengths)
        lengths, centres = np.exp(settings[:, 1 : dimension + 1, None]), settings[:, dimension + 1 :, None]
        squares = ((((turns.T + sign * centres) * lengths) ** 2).sum(axis=1) for sign in (1, -1))
        peaks = np.logaddexp(*(_log_matern(part, constants.LINE_ORDER, dimension) for part in squares))
        return settings[:, : dimension + 1].sum(axis=1, keepdims=True) + peaks - math.log(2)

    def window(self, values: Values, least: float) -> tuple[np.ndarray, np.ndarray]:
        setting, dimension = self.setting(values)[0], len(self.lengths)
        radius = _matern_radius(least - setting[: dimension + 1].sum(), constants.LINE_ORDER, dimension)
        return setting[dimension + 1 :], radius / np.exp(setting[1 : dimension + 1])


def _log_matern(squares: np.ndarray | float, order: np.ndarray | float, dimension: int) -> np.ndarray:
    """The density of unit variance and unit length, at squared frequencies."""
    power = order + dimension / 2
    peak = scipy.special.gammaln(power) - scipy.special.gammaln(order) + dimension / 2 * np.log(2 * np.pi / order)
    return peak - power * np.log1p(2 * np.pi**2 / order * squares)


def _matern_radius(log_density: float, order: float, dimension: int) -> float:
    fall = max(0.0, float(_log_matern(0.0, order, dimension)) - log_density)
    return math.sqrt(math.expm1(fall / (order + dimension / 2)) * order / 2) / math.pi


class Sobolev(Component):
    """The penalty λ‖f‖² as a spectrum. Its size is 1 / (λ times the volume of the bounding box)."""

    def __init__(self, dimension: int, smoothness: int) -> None:
        self.smoothness = smoothness
        self.cost = constants.SOBOLEV_ORDER_COST * smoothness
        self.lengths = [f"length {axis}" for axis in range(dimension)]
        centre, spread = constants.LENGTH
        centre -= math.log(smoothness) / 2  # of the same width as a Matérn spectrum
        self.parameters = (Parameter("size"), *(Parameter(length, centre, spread) for length in self.lengths))

    def log_densities(self, turns: np.ndarray, settings: np.ndarray) -> np.ndarray:
        squares = (2 * np.pi * turns * np.exp(settings[:, None, 1:])) ** 2
        weights = sobolev_weights(squares.reshape(-1, turns.shape[1]), self.smoothness)
        return settings[:, :1] - np.log(weights).reshape(len(settings), -1)

    def window(self, values: Values, least: float) -> tuple[np.ndarray, np.ndarray]:
        size, *lengths = self.setting(values)[0]
        radius = math.exp((size - least) / (2 * self.smoothness)) / (2 * np.pi)
        return np.zeros(len(lengths)), 1.3 * radius / np.exp(lengths)  # its contours are squarer than an ellipsoid
