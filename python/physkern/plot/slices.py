"""A line or a plane of points through a domain, and how it is drawn."""

from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from physkern.data.cluster import as_row_set
from physkern.model.axes import Axes as FieldAxes
from physkern.model.domains import Box, Domain
from physkern.results.field import Field
from physkern.support.arguments import integer
from physkern.support.rows import Rows
from physkern.support.tables import column_names, columns_of
from physkern.support.times import as_times, check_kinds

_TIME_NAMES = ("t", "time", "date", "day", "year", "hour")
_LONGEST_MAP = 8.0  # times its width
_LONG_NUMBER = 1e4
_MOST_MARKERS = 3000
_SLICE_DEPTH = 0.03  # of the width: readings this near a slice are drawn on it


class Slice:
    """A line or a plane of points through a domain."""

    def __init__(
        self, field: Field, domain: Domain | None, at: Mapping[int | str, Any] | None, count: int | None = None
    ) -> None:
        torus = field.basis.torus
        self.names = list(field.names or (f"x{axis}" for axis in range(field.dimension)))
        self.domain = domain or field.domain or Box(torus.lower, torus.upper)
        self._axes = field.axes
        self._kinds = field.axes.kinds or ("",) * field.dimension
        self.fixed: dict[int, float] = {}
        for axis, value in (at or {}).items():
            if axis not in (*self.names, *range(field.dimension)):
                raise ValueError(f"at has the axis {axis!r}, but the axes are {self.names}")
            index, table = self.names.index(axis) if isinstance(axis, str) else axis, columns_of([value], "at", True)
            check_kinds(table.kinds, self._kinds[index : index + 1], "at")
            self.fixed[index] = float(table.columns[0][0])
        self.shown = [axis for axis in range(field.dimension) if axis not in self.fixed]
        while len(self.shown) > 2:
            axis = self.shown.pop(0)
            self.fixed[axis] = float(torus.center[axis])
        if not self.shown:
            raise ValueError("at must leave one or two axes free")
        # Eight points to the shortest wave, so that it does not beat against them.
        fewest, most = (count, count) if count else (600, 50_000) if len(self.shown) == 1 else (250, 700)
        counts = np.clip(8 * field.space.turns, fewest, most).astype(int)
        lines = [np.linspace(torus.lower[j], torus.upper[j], counts[j]) for j in self.shown]
        self.axes = list(map(self._as_drawn, lines, self.shown, strict=True))
        along = dict(zip(self.shown, np.meshgrid(*lines), strict=True)) | self.fixed
        self._points = np.stack(np.broadcast_arrays(*(along[j] for j in range(field.dimension))), axis=-1)

    def _as_drawn(self, coordinates: np.ndarray, axis: int) -> np.ndarray:
        return as_drawn(self._axes, coordinates, axis)

    @property
    def is_map(self) -> bool:
        """Whether both axes pass for lengths: neither is a time, and their widths are alike."""
        widths = self.domain.width[self.shown]
        has_time = any(self._kinds[axis] or self.names[axis].casefold() in _TIME_NAMES for axis in self.shown)
        return len(widths) == 2 and not has_time and widths.max() < _LONGEST_MAP * widths.min()

    def values(self, function: Callable[[Rows], np.ndarray], target: int) -> np.ndarray:
        """NaN outside the domain."""
        points = self._points.reshape(-1, self._points.shape[-1])
        inside, out = self.domain.contains(points), np.full(len(points), np.nan)
        if not inside.any():
            raise ValueError("the slice misses the domain; choose another with at=")
        values = function(Rows(list(points[inside].T), [], kinds=self._axes.kinds)).reshape(inside.sum(), -1)
        out[inside] = values[:, checked_target(target, values.shape[1])]
        return out.reshape(self._points.shape[:-1])

    def readings(self, X: Any, y: Any, target: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The coordinates along the axes shown, and the values, of those near the slice."""
        rows = as_row_set(self._axes.bound(X), y, None, len(self.names) == 1, times=True).gather()
        rows = self._axes.checked(rows).sample(_MOST_MARKERS * 16 ** len(self.fixed))
        points, near = rows.points, np.ones(len(rows), bool)
        for axis, value in self.fixed.items():
            near &= abs(points[:, axis] - value) <= _SLICE_DEPTH * self.domain.width[axis]
        return [self._as_drawn(points[near, axis], axis) for axis in self.shown], rows.values[near, target]

    def _place(self, axis: int) -> str:
        """With enough digits to place a slice within a thousandth of the width."""
        value = self._as_drawn(np.array(self.fixed[axis]), axis)
        if value.dtype.kind == "M":
            return str(np.datetime_as_string(value, "auto"))
        return f"{value:.{4 + int(np.log10(max(1, abs(self.fixed[axis]) / self.domain.width[axis])))}g}"

    def draw(self, ax: Axes, values: np.ndarray, label: str, **colours: Any) -> Any:
        """Names are the user's text, so a dollar sign in one starts no formula."""
        ax.set_xlabel(self.names[self.shown[0]], parse_math=False)
        for side, coordinates in zip((ax.xaxis, ax.yaxis), self.axes, strict=False):
            plain_ticks(side, coordinates)
        if self.fixed:
            ax.set_title(", ".join(f"{self.names[j]} = {self._place(j)}" for j in self.fixed), parse_math=False)
        if len(self.shown) == 1:
            ax.set_ylabel(label, parse_math=False)
            return ax.plot(self.axes[0], values)[0]
        ax.set_ylabel(self.names[self.shown[1]], parse_math=False)
        mesh = ax.pcolormesh(*self.axes, values, rasterized=True, **colours)
        if self.is_map:
            ax.set_aspect("equal")
        bar = ax.figure.colorbar(mesh, ax=ax)
        bar.set_label(label, parse_math=False)
        bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
        return mesh


def as_drawn(axes: FieldAxes, coordinates: np.ndarray, axis: int) -> np.ndarray:
    """Dates as dates, and durations in the operator's unit."""
    kind = axes.kinds[axis] if axes.kinds else ""
    return coordinates / (axes.time_unit or 1.0) if kind == "duration" else as_times(coordinates, kind)


def plain_ticks(side: Axis, coordinates: np.ndarray) -> None:
    """Whole numbers for map coordinates, with no offset; and short dates."""
    if coordinates.dtype.kind == "M":
        side.set_major_locator(locator := AutoDateLocator(maxticks=8))
        side.set_major_formatter(ConciseDateFormatter(locator))
    elif abs(coordinates).max(initial=0) > _LONG_NUMBER:
        side.set_major_locator(MaxNLocator(4))
        side.set_major_formatter(StrMethodFormatter("{x:.10g}"))


def checked_target(target: int, count: int) -> int:
    if integer(target, "target", 0) >= count:
        raise ValueError(f"target is {target}, but they count from 0 and the fit has {count}")
    return target


def name_of(y: Any, target: int, otherwise: str) -> str:
    """That of a Series, or of a frame's column."""
    name = names[target] if (names := column_names(y)) and target < len(names) else getattr(y, "name", None)
    return name if isinstance(name, str) and name else otherwise


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def require(value: object, name: str, *kinds: type) -> None:
    if not isinstance(value, kinds):
        raise ValueError(f"{name} must be a {' or a '.join(k.__name__ for k in kinds)}, got a {type(value).__name__}")
