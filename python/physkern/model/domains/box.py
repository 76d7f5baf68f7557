from typing import Any

import numpy as np

from physkern.model.domains.base import Boundary, Domain
from physkern.model.domains.rules import Rule
from physkern.support.arguments import per_axis
from physkern.support.tables import corner
from physkern.support.times import check_kinds


class Box(Domain):
    """The points with lower ≤ x ≤ upper.

    Parameters
    ----------
    lower, upper : vectors
        The corners, with lower < upper on every axis. An axis of times takes dates or durations.
    periodic : bool, one per axis, or None
        True where the two ends are one place.

    Examples
    --------
    >>> pk.Box([0, 0], [600, 0.5]).volume
    300.0
    """

    def __init__(self, lower: Any, upper: Any, periodic: Any = None) -> None:
        lower, self.kinds = corner(lower, "lower")
        upper, upper_kinds = corner(upper, "upper")
        if len(lower) == len(upper):
            check_kinds(upper_kinds, self.kinds, "upper")
        flags = per_axis(False if periodic is None else periodic, len(lower), "periodic")
        if not all(isinstance(flag, bool | np.bool_) for flag in flags):
            raise ValueError(f"periodic must be True or False for each axis, got {periodic!r}")
        super().__init__(lower, upper, np.array(flags))

    @classmethod
    def spanning(cls, lower: np.ndarray, upper: np.ndarray, kinds: tuple[str, ...] = ()) -> Box:
        """The bounding box of some rows. An axis on which they all agree has no scale, and gets a nominal width."""
        if not (lower <= upper).all():
            raise ValueError("sample_weight is zero for every row")
        padding = np.where(lower == upper, np.maximum(0.5, 1e-6 * abs(lower)), 0)
        box = cls(lower - padding, upper + padding)
        box.kinds = kinds
        return box

    @property
    def volume(self) -> float:
        return float(self.width.prod())

    def transform(self, modes: tuple[int, ...], stretch: np.ndarray) -> list[np.ndarray]:
        factors = []
        for m, period in zip(modes, stretch, strict=True):
            turns = np.arange(-m, m + 1) / period
            factors.append(np.where(turns % 1 == 0, turns == 0, np.sinc(turns)))  # with its zeros exact
        return factors

    def _contains(self, points: np.ndarray) -> np.ndarray:
        is_between = (self.lower <= points) & (points <= self.upper)
        return np.asarray((self.periodic | is_between).all(axis=1))

    def _quadrature(self, phases: np.ndarray) -> Rule:
        return Rule.product([Rule.for_phase(*axis) for axis in zip(self.lower, self.upper, phases, strict=True)])

    def _boundary(self, resolution: int) -> Boundary:
        spans = zip(self.lower, self.upper, self.periodic.tolist(), strict=True)
        across = [Rule.across(a, b, resolution, periodic) for a, b, periodic in spans]
        faces = []
        for axis in np.flatnonzero(~self.periodic):
            others = Rule.product(across[:axis] + across[axis + 1 :]).nodes
            for end, sign in ((self.lower[axis], -1.0), (self.upper[axis], 1.0)):
                faces.append(Boundary(np.insert(others, axis, end, 1), np.insert(np.zeros_like(others), axis, sign, 1)))
        return Boundary.join(faces, self.dimension)

    def _key(self) -> tuple[Any, ...]:
        return self.lower.tolist(), self.upper.tolist(), self.periodic.tolist()

    def __repr__(self) -> str:
        periodic = f", periodic={self.periodic.tolist()}" if self.periodic.any() else ""
        return f"Box({self.lower.tolist()}, {self.upper.tolist()}{periodic})"
