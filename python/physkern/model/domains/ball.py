import math
from typing import Any

import numpy as np
import scipy.special

from physkern.model.domains.base import Boundary, Domain
from physkern.model.domains.rules import Rule
from physkern.support.arguments import number
from physkern.support.tables import frozen_vector

_LARGEST_BOX = 1 << 24


class Ball(Domain):
    """The points within `radius` of `center`, in any dimension.

    Parameters
    ----------
    center : vector
    radius : float
        It must be positive, or a `ValueError` is raised.

    Examples
    --------
    >>> pk.Ball([0, 0], 2).contains([[1, 1], [2, 2]])
    array([ True, False])
    """

    def __init__(self, center: Any, radius: float) -> None:
        center, self.radius = frozen_vector(center, "center"), number(radius, "radius")
        super().__init__(center - self.radius, center + self.radius)
        self.center = center

    @property
    def volume(self) -> float:
        return (math.sqrt(math.pi) * self.radius) ** self.dimension / math.gamma(self.dimension / 2 + 1)

    def transform(self, modes: tuple[int, ...], stretch: np.ndarray) -> list[np.ndarray] | None:
        """Γ(d/2 + 1) J_{d/2}(ρ) / (ρ/2)^{d/2} at ρ = π|k / stretch|, as a series that has no 0/0."""
        if self.dimension > 3 and math.prod(2 * m + 1 for m in modes) > _LARGEST_BOX:
            return None
        squares = sum(
            np.ix_(*((np.arange(-m, m + 1) / s) ** 2 for m, s in zip(modes, stretch, strict=True))), np.zeros(())
        )
        distinct, where = np.unique(squares, return_inverse=True)
        values = scipy.special.hyp0f1(self.dimension / 2 + 1, -(np.pi**2) / 4 * distinct)
        return [values[where].reshape(squares.shape)]

    def _contains(self, points: np.ndarray) -> np.ndarray:
        rounding = 4 * np.finfo(float).eps * (self.radius + np.linalg.norm(self.center))
        return np.linalg.norm(points - self.center, axis=1) <= self.radius + rounding

    def _node_count(self, phases: np.ndarray) -> float:
        return float(Rule.order(np.linalg.norm(phases))) ** self.dimension

    def _quadrature(self, phases: np.ndarray) -> Rule:
        # A slice of the ball at height t is a ball of one dimension less, with radius sqrt(1 - t²).
        nodes, weights = np.empty((1, 0)), np.ones(1)
        for d in range(self.dimension):
            heights, shares = scipy.special.roots_jacobi(int(Rule.order(np.linalg.norm(phases))), d / 2, d / 2)
            nodes, weights = _stack_slices(heights, nodes), np.outer(shares, weights).ravel()
        return Rule(self.center + self.radius * nodes, weights)

    def _spread(self, unit: np.ndarray) -> np.ndarray:
        normal = scipy.special.ndtri(unit)
        squares = (normal**2).sum(axis=1, keepdims=True)
        radii = scipy.special.chdtr(self.dimension, squares) ** (1 / self.dimension)
        return self.center + self.radius * radii * normal / np.sqrt(squares)

    def _boundary(self, resolution: int) -> Boundary:
        normals = _sphere(self.dimension, resolution)
        return Boundary(self.center + self.radius * normals, normals)

    def _key(self) -> tuple[Any, ...]:
        return self.center.tolist(), self.radius

    def __repr__(self) -> str:
        return f"Ball({self.center.tolist()}, {self.radius})"


def _stack_slices(heights: np.ndarray, points: np.ndarray) -> np.ndarray:
    scaled = np.sqrt(1 - heights**2)[:, None, None] * points
    return np.column_stack([np.repeat(heights, len(points)), scaled.reshape(len(heights) * len(points), -1)])


def _sphere(dimension: int, resolution: float) -> np.ndarray:
    """Evenly spaced unit vectors, in rings of latitude."""
    if dimension == 1:
        return np.array([[-1.0], [1.0]])
    count = math.ceil(2 * resolution)
    heights = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    if dimension == 2:
        return _stack_slices(heights, _sphere(1, 1))
    rings = (_sphere(dimension - 1, resolution * math.sqrt(1 - height**2)) for height in heights)
    return np.vstack([_stack_slices(heights[[i]], ring) for i, ring in enumerate(rings)])
