import copy
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from physkern.model.domains.base import Boundary, Domain
from physkern.model.domains.rules import Rule
from physkern.support.native import core
from physkern.support.tables import as_finite_points

_PREPARED_GEOMETRY = threading.Lock()  # GEOS builds its index during a query, and is not safe on two threads


class Polygon(Domain):
    """The region inside an outline and outside its holes. `shape` is the same as a shapely geometry.

    Parameters
    ----------
    vertices : (n, 2) array, or a shapely `Polygon` or `MultiPolygon`
        In either orientation, closed or not.
    holes : list of such arrays

    Raises
    ------
    ValueError
        If the outline crosses itself, or encloses nothing.

    Examples
    --------
    >>> pk.Polygon([(0, 0), (4, 0), (4, 3), (0, 3)], holes=[[(1, 1), (2, 1), (2, 2), (1, 2)]]).volume
    11.0
    """

    def __init__(self, vertices: Any, holes: Iterable[Any] = ()) -> None:
        rings = [_ring(hole, f"holes[{i}]") for i, hole in enumerate(holes)]
        if not isinstance(vertices, shapely.Geometry):
            shape = shapely.Polygon(_ring(vertices, "vertices"), rings)
        elif isinstance(vertices, shapely.Polygon | shapely.MultiPolygon) and not rings:
            shape = shapely.force_2d(vertices)
        else:
            raise ValueError("a shapely geometry must be a Polygon or a MultiPolygon that carries its own holes")
        if not shape.is_valid:
            raise ValueError(f"the polygon is not valid: {shapely.is_valid_reason(shape)}")
        if shape.is_empty:
            raise ValueError("the polygon is empty")
        self.shape = shapely.orient_polygons(shapely.remove_repeated_points(shape))
        super().__init__(np.array(shape.bounds[:2]), np.array(shape.bounds[2:]))

    @cached_property
    def _prepared_shape(self) -> Any:
        """A copy with a spatial index, which is ours alone."""
        shape = copy.copy(self.shape)
        shapely.prepare(shape)
        return shape

    @cached_property
    def _unit_shape(self) -> Any:
        """The shape in [-1, 1]², where neither the origin nor the units can cost digits."""
        return shapely.transform(self.shape, lambda points: (points - self.center) / (self.width / 2))

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The start of each edge of the unit shape, and the step to its end. The inside is on the left."""
        corners, ring = shapely.get_coordinates(
            shapely.get_rings(shapely.get_parts(self._unit_shape)), return_index=True
        )
        joined = ring[1:] == ring[:-1]
        return corners[:-1][joined], np.diff(corners, axis=0)[joined]

    @property
    def volume(self) -> float:
        return float(self._unit_shape.area * self.width.prod() / 4)

    def transform(self, modes: tuple[int, ...], stretch: np.ndarray) -> list[np.ndarray]:
        """By the divergence theorem, ∫ exp(iω·x) dx = ∮ (ω·n) exp(iω·x) ds / (i|ω|²).

        The integrals along the edges are taken to rounding error as Fourier sums, so vertices cost next to nothing.
        """
        phases = np.pi * np.array(modes) / stretch
        (points, weights), steps = self._along_edges(Rule.order(abs(self._edges[1]) @ phases / 2))
        axes = np.array([[0.0, 2 * period, -1, 1, 0] for period in stretch])
        flux = [steps[:, 1], -steps[:, 0]]
        sums = core.fourier_sums(list(points.clip(-1, 1).T), axes, weights, flux, [0, 0], [0, 0], modes, 1e-14)[1]
        u, v = np.ix_(*(np.pi / period * np.arange(-m, m + 1) for m, period in zip(modes, stretch, strict=True)))
        squares = u**2 + v**2
        squares[modes] = 1
        mean = (u * sums[0] + v * sums[1]) / (1j * squares * self._unit_shape.area)
        mean[modes] = 1
        return [mean]

    def _along_edges(self, orders: np.ndarray) -> tuple[Rule, np.ndarray]:
        """A Gauss rule on each edge, and the edge's step beside each node."""
        rules, steps = [], []
        for order in np.unique(orders):
            start, step = (part[orders == order] for part in self._edges)
            nodes, weights = Rule.across(0, 1, int(order))
            rules.append(Rule((start[:, None] + nodes * step[:, None]).reshape(-1, 2), np.tile(weights, len(start))))
            steps.append(np.repeat(step, order, axis=0))
        return Rule.join(rules), np.concatenate(steps)

    def _contains(self, points: np.ndarray) -> np.ndarray:
        with _PREPARED_GEOMETRY:
            return shapely.intersects_xy(self._prepared_shape, points)

    def _quadrature(self, phases: np.ndarray) -> Rule:
        triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(self._unit_shape))
        corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
        # A triangle is swept from a tip to the shortest side, so that a sliver needs few nodes across.
        opposite = abs(np.roll(corners, -1, axis=1) - np.roll(corners, -2, axis=1)) @ phases / 2
        turn = (opposite.argmin(axis=1)[:, None] + np.arange(3)) % 3
        corners, opposite = np.take_along_axis(corners, turn[:, :, None], 1), np.take_along_axis(opposite, turn, 1)
        orders = Rule.order(np.column_stack([opposite.max(axis=1), opposite[:, 0]]))
        areas, rules = shapely.area(triangles), []
        for pair in np.unique(orders, axis=0):
            chosen = (orders == pair).all(axis=1)
            square, weights = Rule.product([Rule.across(0, 1, int(order)) for order in pair])
            along, across = square.T
            barycentric = np.column_stack([1 - along, along * (1 - across), along * across])
            nodes = self.center + self.width / 2 * (barycentric @ corners[chosen]).reshape(-1, 2)
            rules.append(Rule(nodes, np.outer(areas[chosen], along * weights).ravel()))
        return Rule.join(rules)

    def _boundary(self, resolution: int) -> Boundary:
        lengths = np.linalg.norm(self._edges[1], axis=1)
        (points, _), steps = self._along_edges(np.ceil(4 * resolution * lengths / lengths.sum()).astype(int))
        normals = (steps * self.width)[:, ::-1] * [1, -1]
        points = np.clip(self.center + self.width / 2 * points, self.lower, self.upper)
        return Boundary(points, normals / np.linalg.norm(normals, axis=1, keepdims=True))

    def _key(self) -> tuple[Any, ...]:
        return (shapely.normalize(self.shape),)

    def __repr__(self) -> str:
        return f"<Polygon with {len(self._edges[0])} edges in {self.lower.tolist()} to {self.upper.tolist()}>"


def _ring(vertices: Any, name: str) -> np.ndarray:
    ring = as_finite_points(vertices, 2, name)
    if len(np.unique(ring, axis=0)) < 3:
        raise ValueError(f"{name} needs at least three distinct points")
    return ring
