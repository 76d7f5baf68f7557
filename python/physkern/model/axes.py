"""What the axes of a problem are called, and which of them hold times. Inside, times are always in seconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from physkern.model.expressions import Expression, linear_form
from physkern.model.operators import Operator, Piece, check_same_order
from physkern.support.rows import Rows
from physkern.support.tables import as_points, column_names, in_named_order
from physkern.support.times import check_kinds


@dataclass(frozen=True)
class Axes:
    names: tuple[str, ...] | None = None
    kinds: tuple[str, ...] = ()  # see `support.times`
    time_unit: float | None = None  # of operators, in seconds

    def bound(self, X: Any) -> Any:
        """A frame that has all our names gives those columns. Any other table goes by position."""
        X = in_named_order(X, self.names)
        check_same_order(column_names(X), self.names, "the columns of X")
        return X

    def checked(self, rows: Rows) -> Rows:
        check_kinds(rows.kinds, self.kinds, rows.name)
        return rows

    def points(self, X: Any, dimension: int) -> Rows:
        return self.checked(as_points(self.bound(X), dimension, times=True))

    def units(self, dimension: int) -> np.ndarray:
        """The size of the user's unit on each axis."""
        return np.array([(self.time_unit or 1.0) if kind else 1.0 for kind in self.kinds or [""] * dimension])

    def operator(self, given: Any, dimension: int, label: str = "operator") -> Operator:
        """A user's operator, with its derivatives in time taken per second."""
        operator = linear_form(given, label)
        if operator is None:
            raise ValueError(f"{label} must be a linear operator on one field here, got {given!r}")
        self.check(operator, dimension, label)
        return operator.in_units(self.units(dimension)) if self.kinds else operator

    def check(self, operator: Operator | Expression, dimension: int, label: str) -> None:
        operator.check_axes(dimension, self.names, label)
        if self.time_unit is None and any(
            kind and operator.differentiates(axis) for axis, kind in enumerate(self.kinds)
        ):
            raise ValueError(
                f"{label} has a derivative along an axis of dates or durations, so say in which unit its time is, "
                'with time_unit="s", "h", "D" or a timedelta'
            )

    def derivative(self, orders: tuple[int, ...], factor: float = 1.0) -> Piece:
        """One of an expression, which is per the user's unit of time."""
        return Piece((), {orders: factor * float(np.prod(self.units(len(orders)) ** orders)) if orders else factor})
