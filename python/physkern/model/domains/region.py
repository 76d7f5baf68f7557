from collections.abc import Callable
from typing import Any

import numpy as np

from physkern.model.domains.base import Boundary, Domain
from physkern.model.domains.box import Box
from physkern.model.domains.rules import Rule
from physkern.support.tables import frozen_vector

_PROBES = 1 << 20  # of the indicator, over the whole box
_BISECTIONS = 48


class Region(Domain):
    """The points of the box from `lower` to `upper` where `inside(points)` is True.

    The region is scanned along lines, on which its boundary is found to rounding error. Across the lines its
    integrals are approximate: to about 1e-5 of the volume for a smooth shape in 2D, and 1e-4 in 3D; to one line's
    spacing where a face runs along the lines. There are 1,024 lines per axis in 2D and 102 in 3D, and a feature
    thinner than their spacing can be missed. Prefer an exact domain where there is one.

    Parameters
    ----------
    inside : callable
        It takes an (n, d) array and returns n truth values. If none is ever true, a `ValueError` is raised.
    lower, upper : vector
        The corners of a box around the region.

    Examples
    --------
    >>> under_a_curve = pk.Region(lambda X: X[:, 1] < X[:, 0] ** 2, [0, 0], [1, 1])
    >>> round(under_a_curve.volume, 3)
    0.333
    """

    def __init__(self, inside: Callable[[np.ndarray], Any], lower: Any, upper: Any) -> None:
        if not callable(inside):
            raise ValueError(f"inside must be a function of points, got {inside!r}")
        super().__init__(frozen_vector(lower, "lower"), frozen_vector(upper, "upper"))
        self.inside = inside
        self._probes = max(2, round(_PROBES ** (1 / max(2, self.dimension))))
        self._starts, self._ends = self._chords(self.dimension - 1, self._probes)
        if not len(self._starts):
            raise ValueError("the region is empty: inside(points) is False throughout the box")

    @property
    def volume(self) -> float:
        return float((self._ends - self._starts)[:, -1].sum() * np.prod(self.width[:-1] / self._probes))

    def _contains(self, points: np.ndarray) -> np.ndarray:
        result = np.asarray(((self.lower <= points) & (points <= self.upper)).all(axis=1))
        if count := int(result.sum()):
            answer = np.asarray(self.inside(points[result]))
            if answer.dtype != bool or answer.shape not in ((count,), (count, 1)):
                raise ValueError(
                    f"inside must return True or False for each of {count} points, "
                    f"but gave {answer.dtype} of shape {answer.shape}"
                )
            result[result] = answer.ravel()
        return result

    def _chords(self, axis: int, lines: int) -> tuple[np.ndarray, np.ndarray]:
        """Where a lattice of lines along an axis enters the region, and where it leaves."""
        others = [j for j in range(self.dimension) if j != axis]
        lattice = Rule.product([Rule.across(self.lower[j], self.upper[j], lines, True) for j in others]).nodes
        marks = self.lower[axis] + self.width[axis] * (np.arange(-1, self._probes + 1) + 0.5) / self._probes
        probes = np.repeat(np.insert(lattice, axis, 0, 1)[:, None], len(marks), axis=1)
        probes[:, :, axis] = marks  # the first and the last lie outside the box
        inside = self._contains(probes.reshape(-1, self.dimension)).reshape(probes.shape[:2])
        before, after = probes[:, :-1], probes[:, 1:]
        enters, leaves = inside[:, 1:] & ~inside[:, :-1], inside[:, :-1] & ~inside[:, 1:]
        return self._bisect(after[enters], before[enters]), self._bisect(before[leaves], after[leaves])

    def _bisect(self, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        for _ in range(_BISECTIONS):
            middle = inner + (outer - inner) / 2
            inside = self._contains(middle)[:, None]
            inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
        return inner

    def _quadrature(self, phases: np.ndarray) -> Rule:
        lines = max(self._probes, int(phases[:-1].max(initial=0)))
        starts, ends = self._chords(self.dimension - 1, lines) if lines > self._probes else (self._starts, self._ends)
        nodes, weights = Rule.for_phase(0, 1, phases[-1])
        points = starts[:, None] + nodes * (ends - starts)[:, None]
        return Rule(points.reshape(-1, self.dimension), np.outer((ends - starts)[:, -1], weights).ravel())

    def _boundary(self, resolution: int) -> Boundary:
        parts = []
        for axis in range(self.dimension):
            for points, sign in zip(self._chords(axis, round(1.4 * resolution)), (-1, 1), strict=True):
                # The boundary is a graph over the other axes. Each point is left to the axis that meets it squarely.
                slopes = np.column_stack([self._slope(points, axis, sign, j) for j in range(self.dimension)])
                squarely = (abs(slopes) <= 1 + 1e-6).all(axis=1)
                normals = -sign * slopes[squarely] / self.width
                parts.append(Boundary(points[squarely], normals / np.linalg.norm(normals, axis=1, keepdims=True)))
        return Boundary.join(parts, self.dimension)

    def _slope(self, points: np.ndarray, axis: int, sign: int, along: int) -> np.ndarray:
        """How far the boundary moves on `axis` per step `along` another, both in widths of the box."""
        if along == axis:
            return np.full(len(points), -1.0)
        steps = 1e-5 * np.diag(self.width)
        reach = 2 * sign * steps[axis]
        ahead, behind = (
            self._bisect(near - reach, near + reach) for near in (points + steps[along], points - steps[along])
        )
        return (ahead - behind)[:, axis] / (2 * steps[axis, axis])

    def _key(self) -> tuple[Any, ...]:
        return self.inside, self.lower.tolist(), self.upper.tolist()

    def __repr__(self) -> str:
        name = getattr(self.inside, "__name__", "inside")
        return f"Region({name}, {self.lower.tolist()}, {self.upper.tolist()})"


def part_of(domain: Domain, box: Box) -> Domain:
    """What lies in a box; or the box itself, if that is all or nothing."""
    if isinstance(domain, Box):
        return box
    inside = domain.contains(box.scatter(1024))
    return Region(domain.contains, box.lower, box.upper) if inside.any() and not inside.all() else box
