"""What every domain offers."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from physkern.model.domains.rules import Rule
from physkern.support.arguments import integer
from physkern.support.tables import as_points

_MOST_NODES = 1 << 23  # of a product rule; quasi-random points take over beyond it
_QUASI_RANDOM_NODES = 1 << 15


class Boundary(NamedTuple):
    """Points on a boundary, and the outward unit normal at each."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def join(cls, parts: list[Boundary], dimension: int) -> Boundary:
        empty = np.empty((0, dimension))
        return cls(np.vstack([empty, *(p.points for p in parts)]), np.vstack([empty, *(p.normals for p in parts)]))


class Domain(ABC):
    """A bounded region, as an immutable value. `lower` and `upper` are the corners of its bounding box."""

    kinds: tuple[str, ...] = ()  # of its axes, if any holds dates or durations; those are in seconds

    def __init__(self, lower: np.ndarray, upper: np.ndarray, periodic: np.ndarray | None = None) -> None:
        if lower.shape != upper.shape or not (lower < upper).all():
            raise ValueError(f"a domain needs lower < upper on every axis, got {lower.tolist()} and {upper.tolist()}")
        self.lower, self.upper = lower, upper
        self.periodic = np.zeros(len(lower), bool) if periodic is None else periodic
        for array in (self.lower, self.upper, self.periodic):
            array.flags.writeable = False
        self.width = upper - lower
        self.center = lower + self.width / 2

    @property
    def dimension(self) -> int:
        return len(self.lower)

    @property
    @abstractmethod
    def volume(self) -> float: ...

    def contains(self, X: Any) -> np.ndarray:
        """Whether each row of X is in the domain or on its boundary."""
        rows = as_points(X, self.dimension, times=bool(self.kinds))
        rows.check_finite()
        return self._contains(rows.points)

    def boundary(self, count: int | None = None) -> Boundary:
        """About `count` points on the boundary, with their outward normals. A periodic axis has no ends.

        The default is 1,000 in two dimensions and 5,000 in more. Points avoid corners, where there is no normal.
        """
        count = (1000 if self.dimension <= 2 else 5000) if count is None else integer(count, "count")
        return self._boundary(max(1, round((count / (2 * self.dimension)) ** (1 / max(1, self.dimension - 1)))))

    def transform(self, modes: tuple[int, ...], stretch: np.ndarray) -> list[np.ndarray] | None:
        """The mean of e_k over the domain for |k_j| ≤ modes[j], or None if only quadrature gives it.

        The waves' periods are `stretch` times the width. The result is a product of centred boxes, each over the next
        few axes.
        """
        return None

    def quadrature(self, modes: tuple[int, ...], stretch: np.ndarray) -> Rule:
        """Nodes inside, with positive weights that sum to 1, for the mean of waves up to these frequencies."""
        phases = np.pi * np.array(modes) / stretch
        if self._node_count(phases) > _MOST_NODES and self.dimension > 3:
            return self._quasi_random_rule()
        nodes, weights = self._quadrature(phases)
        return Rule(np.clip(nodes, self.lower, self.upper), weights / weights.sum())

    def _node_count(self, phases: np.ndarray) -> float:
        return float(np.prod(Rule.order(phases), dtype=float))

    def _quasi_random_rule(self) -> Rule:
        nodes = self.scatter(_QUASI_RANDOM_NODES)
        return Rule(nodes, np.full(len(nodes), 1 / len(nodes)))

    def scatter(self, count: int) -> np.ndarray:
        """Evenly spread points inside: those that remain of `count` quasi-random ones in the bounding box."""
        return self._spread(np.outer(np.arange(1, count + 1), _steps(self.dimension)) % 1)

    def _spread(self, unit: np.ndarray) -> np.ndarray:
        """Uniform points in the domain, from uniform points in the unit cube."""
        points = self.lower + unit * self.width
        return points[self._contains(points)]

    @abstractmethod
    def _contains(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _quadrature(self, phases: np.ndarray) -> Rule:
        """A rule for waves that turn by phases[j] across half of the bounding box."""

    @abstractmethod
    def _boundary(self, resolution: int) -> Boundary:
        """With about this many points across the bounding box."""

    def _interior(self, resolution: int) -> np.ndarray:
        """A lattice inside, with this many points across the bounding box."""
        axes = zip(self.lower, self.upper, self.periodic.tolist(), strict=True)
        points = Rule.product([Rule.across(a, b, resolution, periodic) for a, b, periodic in axes]).nodes
        return points[self._contains(points)]

    @abstractmethod
    def _key(self) -> tuple[Any, ...]:
        """What tells two domains of one kind apart."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and type(self) is type(other) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((self.lower.tobytes(), self.upper.tobytes()))

    def __deepcopy__(self, memo: object) -> Domain:
        return self


@functools.cache
def _steps(d: int) -> np.ndarray:
    """Of a Kronecker sequence. The powers of a root of x^(d+1) = x + 1 spread best, until they crowd towards 1."""
    if d <= 3:
        return np.roots([1, *[0] * (d - 1), -1, -1]).real.max() ** -np.arange(1.0, d + 1)
    primes = (n for n in itertools.count(2) if all(n % p for p in range(2, math.isqrt(n) + 1)))
    return np.sqrt(list(itertools.islice(primes, d)))


def as_domain(value: object) -> Domain:
    if not isinstance(value, Domain):
        raise ValueError(f"domain must be a Box, Ball, Polygon, Product or Region, got {value!r}")
    return value
