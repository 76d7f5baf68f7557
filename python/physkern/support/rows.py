"""Rows of coordinates, values and weights, as views of the caller's columns."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.support.memory import row_blocks
from physkern.support.native import core

_FEW_BOXES = 16  # for which a sort costs more than a scan each


@dataclass(frozen=True)
class Rows:
    """Points, with values and weights if they have any. A row of zero weight may hold anything."""

    x: list[np.ndarray]
    y: list[np.ndarray]
    weights: np.ndarray | None = None
    name: str = "X"
    first: int = 0  # the number that errors give to the first row
    target_shape: tuple[int, ...] = ()
    kinds: tuple[str, ...] = ()  # of the axes, if any holds times; see `support.times`
    numbers: np.ndarray | None = None  # each row's position among the user's, once some have been left out
    covariates: np.ndarray | None = None  # (rows, covariates)
    grid: list[np.ndarray] | None = (
        None  # the coordinates on each axis, if the rows are all their combinations in order
    )

    @classmethod
    def at(cls, points: np.ndarray) -> Rows:
        return cls(list(points.T), [])

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        x = [np.concatenate(columns) for columns in zip(*(part.x for part in parts), strict=True)]
        y = [np.concatenate(columns) for columns in zip(*(part.y for part in parts), strict=True)]
        weights = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate([part.all_weights for part in parts])
        numbers = None if parts[0].numbers is None else np.concatenate([np.asarray(part.numbers) for part in parts])
        return replace(parts[0], x=x, y=y, weights=weights, numbers=numbers)

    def __len__(self) -> int:
        return len(self.x[0])

    def __getitem__(self, part: slice) -> Rows:
        return replace(self.take(part), first=self.first + (part.start or 0))

    def take(self, at: np.ndarray | slice) -> Rows:
        optional = {"weights": self.weights, "numbers": self.numbers, "covariates": self.covariates}
        taken: dict[str, Any] = {name: values[at] for name, values in optional.items() if values is not None}
        return replace(
            self, x=[column[at] for column in self.x], y=[column[at] for column in self.y], grid=None, **taken
        )

    def copied(self) -> Rows:
        """So that the caller's arrays may change."""
        return Rows.joined([self])

    def numbered(self, at: np.ndarray) -> Rows:
        """Some rows, which remember their positions."""
        return replace(self.take(at), numbers=at) if self.numbers is None else self.take(at)

    def renumbered(self, offset: int) -> Rows:
        return replace(self, numbers=np.asarray(self.numbers) + offset)

    def counted(self) -> Rows:
        """Without the rows of zero weight."""
        return self if self.weights is None or self.weights.all() else self.take(np.flatnonzero(self.weights))

    def sample(self, count: int) -> Rows:
        """At most this many rows, in their order."""
        if len(self) <= count:
            return self.numbered(np.arange(len(self)))
        return self.numbered(np.sort(np.random.default_rng(0).choice(len(self), count, replace=False, shuffle=False)))

    @property
    def points(self) -> np.ndarray:
        return np.stack(self.x, axis=1, dtype=float)

    def points_from(self, origin: np.ndarray) -> np.ndarray:
        """Column-major. Large integers are subtracted as integers, and so keep their digits."""
        columns = [
            column - np.int64(zero) if column.dtype == np.int64 and 2**53 <= abs(zero) < 2**63 else column - zero
            for column, zero in zip(self.x, origin, strict=True)
        ]
        return np.array(columns, dtype=float).T

    @property
    def values(self) -> np.ndarray:
        return np.stack(self.y, axis=1, dtype=float) if self.y else np.empty((len(self), 0))

    @property
    def all_weights(self) -> np.ndarray:
        """Ones, if there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights.astype(float)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest coordinates among the rows of non-zero weight."""
        lower, upper = core.bounds(self.x, self.weights)
        if np.isnan(lower).any():
            self.check_finite()
        return lower, upper

    def within(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """The positions of the rows in a box."""
        tests = ((a <= column) & (column <= b) for column, a, b in zip(self.x, lower, upper, strict=True))
        return np.flatnonzero(functools.reduce(np.logical_and, tests))

    def within_each(self, lowers: Any, uppers: Any) -> list[np.ndarray]:
        """The same for many boxes, in a time that does not grow as rows times boxes."""
        if len(lowers) <= _FEW_BOXES:
            return list(map(self.within, lowers, uppers, strict=True))
        axis = int(np.argmax([len(np.unique(ends)) for ends in np.transpose(lowers)]))
        order = np.argsort(self.x[axis], kind="stable")
        column = self.x[axis][order]
        starts = np.searchsorted(column, np.asarray(lowers)[:, axis], "left")
        stops = np.searchsorted(column, np.asarray(uppers)[:, axis], "right")
        slabs = (order[start:stop] for start, stop in zip(starts, stops, strict=True))
        return [np.sort(slab[self.take(slab).within(*box)]) for slab, *box in zip(slabs, lowers, uppers, strict=True)]

    def find(self, is_bad: Callable[[Rows], np.ndarray]) -> int | None:
        """The first row of non-zero weight for which a test holds."""
        for part in row_blocks(len(self), 8 * (len(self.x) + len(self.y))):
            block = self[part]
            bad = np.flatnonzero(is_bad(block) if block.weights is None else is_bad(block) & (block.weights != 0))
            if len(bad):
                return part.start + int(bad[0])
        return None

    def check_finite(self) -> None:
        """Name the first row that is not finite or has a negative weight. The core only tells that there is one."""
        tests: dict[str, Callable[[Rows], np.ndarray]] = {
            f"{self.name} has NaN or infinity": lambda rows: _not_finite(rows.x),
            "y has NaN or infinity": lambda rows: _not_finite(rows.y),
        }
        if self.weights is not None:
            tests["sample_weight has NaN or infinity"] = lambda rows: _not_finite([np.asarray(rows.weights)])
            tests["sample_weight is negative"] = lambda rows: np.asarray(rows.weights) < 0
        for fault, test in tests.items():
            if (row := self.find(test)) is not None:
                advice = "; mask such rows, or give them a sample_weight of zero" * fault.startswith("y")
                raise ValueError(f"{fault} in row {self.first + row}{advice}")


def _not_finite(columns: list[np.ndarray]) -> np.ndarray:
    return ~functools.reduce(np.logical_and, map(np.isfinite, columns), np.array(True))
