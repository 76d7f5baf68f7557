"""The torus around a domain, and the guard on every pass over rows: a periodic copy is never taken for a point."""

from collections.abc import Callable
from typing import Any

import numpy as np

from physkern.model.domains import Domain
from physkern.support.errors import ExtrapolationWarning, warn
from physkern.support.native import core
from physkern.support.rows import Rows

# Distances beyond the bounding box, in widths of it.
_QUIET_REACH = 0.1
_REACH = 0.25


class Torus:
    """Centred on a bounding box, with `stretch` times its width on each axis, or the width itself on a periodic one."""

    def __init__(self, lower: np.ndarray, upper: np.ndarray, periodic: np.ndarray, stretch: Any = 2) -> None:
        self.lower, self.upper, self.periodic = lower, upper, periodic
        self.width = upper - lower
        self.center = lower + self.width / 2
        self.stretch = np.where(periodic, 1.0, stretch)
        self.period = self.stretch * self.width
        self._axes = np.array([self.center, self.period, lower, upper, periodic]).T.copy()

    @classmethod
    def around(cls, domain: Domain, stretch: Any = 2) -> Torus:
        return cls(domain.lower, domain.upper, domain.periodic, stretch)

    @property
    def dimension(self) -> int:
        return len(self.lower)

    @property
    def volume(self) -> float:
        return float(self.period.prod())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Torus) and np.array_equal(self._axes[:, :2], other._axes[:, :2])

    def run[Result](self, rows: Rows, call: Callable[[np.ndarray], Result], anywhere: bool = False) -> Result:
        """Make a call to the core, which takes a table of axes and refuses rows outside its window.

        The window is the bounding box at first, so that the usual call checks its rows within its one pass.
        """
        try:
            return call(self._axes)
        except core.BadRow:
            axes = self._wider_axes(rows, anywhere)
        try:
            return call(axes)
        except core.BadRow:
            rows.check_finite()
            raise ValueError(f"{rows.name}, y or sample_weight is too large for double precision; rescale it") from None

    def check(self, rows: Rows) -> None:
        """The same guard, for work that the core does not do in one pass."""
        self._wider_axes(rows, anywhere=False)

    def is_near(self, lower: np.ndarray, upper: np.ndarray) -> bool:
        """Whether rows in this box would pass the guard without a word."""
        return bool(self._beyond(np.array([lower, upper])).max() <= _QUIET_REACH)

    def _wider_axes(self, rows: Rows, anywhere: bool) -> np.ndarray:
        least, greatest = rows.bounds()
        axes = self._axes.copy()
        axes[:, 2], axes[:, 3] = np.minimum(self.lower, least), np.maximum(self.upper, greatest)
        beyond = self._beyond(axes[:, 2:4].T).max(axis=0)
        reach = np.minimum(_REACH, (self.stretch - 1) / 2)  # half way round to the other end
        if anywhere:
            axes[:, 4] = True
        elif (beyond > reach + 1e-12).any():
            raise ValueError(f"{self._describe(rows, reach[beyond > reach].max())}; pass a domain= that covers it")
        elif beyond.max() > _QUIET_REACH:
            message = f"{self._describe(rows, _QUIET_REACH)}, and the physics is not enforced there; see domain="
            warn(message, ExtrapolationWarning)
        return axes

    def _beyond(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.periodic, 0, np.maximum(self.lower - points, points - self.upper) / self.width)

    def _describe(self, rows: Rows, reach: float) -> str:
        with np.errstate(all="ignore"):  # a row of no weight may hold anything
            row = rows.find(lambda part: self._beyond(part.points).max(axis=1) > reach) or 0
        point = rows[row : row + 1].points[0]
        axis = int(self._beyond(point).argmax())
        return (
            f"row {rows.first + row} of {rows.name} lies outside the domain by more than {reach:.0%} of its width: "
            f"it has {point[axis]:.10g} on axis {axis}, which spans [{self.lower[axis]:.10g}, {self.upper[axis]:.10g}]"
        )
