"""Turns what users pass into plain numbers and arrays, or says what is wrong with it."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from physkern._memory import row_blocks

_READ_IN_PLACE = frozenset(map(np.dtype, ("float64", "float32", "int64", "int32")))


def numeric(values: Any, name: str) -> np.ndarray:
    """An array of a type that the core reads, which is `values` itself where possible."""
    if type(values) is np.ndarray and values.dtype in _READ_IN_PLACE:
        return values
    if scipy.sparse.issparse(values):
        raise TypeError(f"{name} is sparse; pass a dense array")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if kind in "mM" or (kind == "O" and array.size and hasattr(array.flat[0], "isoformat")):
        raise ValueError(
            f"{name} holds dates or durations; convert them to numbers in the operator's unit of time, "
            "such as (t - t.min()).dt.total_seconds()"
        )
    if kind in "SUT" or (kind == "O" and any(isinstance(value, str | bytes) for value in array.flat)):
        raise ValueError(f"{name} holds text; convert it to numbers")
    try:
        return array if array.dtype in _READ_IN_PLACE else array.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold numbers: {error}") from None


def column_names(table: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def _columns(table: Any, name: str) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Views of the columns of a table or a vector, and its shape. A frame's columns may differ in type."""
    if hasattr(table, "columns") and len(table.columns):
        series = (column for _, column in table.items()) if hasattr(table, "items") else table.iter_columns()
        columns = [numeric(column, f"column {column.name!r} of {name}") for column in series]
        return columns, (len(columns[0]), len(columns))
    array = numeric(table, name)
    return list(array.T) if array.ndim == 2 else [array], array.shape


@dataclass(frozen=True)
class Rows:
    """Points, with values and weights if they have any, as views of the caller's columns."""

    x: list[np.ndarray]
    y: list[np.ndarray]
    weights: np.ndarray | None = None
    name: str = "X"
    first: int = 0  # the number that errors give to the first row
    target_shape: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.x[0])

    def __getitem__(self, part: slice) -> Rows:
        weights = None if self.weights is None else self.weights[part]
        x, y = [column[part] for column in self.x], [column[part] for column in self.y]
        return replace(self, x=x, y=y, weights=weights, first=self.first + (part.start or 0))

    def sample(self, count: int) -> Rows:
        if len(self) <= count:
            return self
        return self.take(np.sort(np.random.default_rng(0).integers(len(self), size=count)))

    def take(self, at: np.ndarray) -> Rows:
        weights = None if self.weights is None else self.weights[at]
        return replace(self, x=[column[at] for column in self.x], y=[column[at] for column in self.y], weights=weights)

    @property
    def points(self) -> np.ndarray:
        return np.stack(self.x, axis=1, dtype=float)

    @property
    def values(self) -> np.ndarray:
        return np.stack(self.y, axis=1, dtype=float) if self.y else np.empty((len(self), 0))

    def find(self, is_bad: Callable[[Rows], np.ndarray]) -> int | None:
        """The first row for which a test holds."""
        for part in row_blocks(len(self), 8 * (len(self.x) + len(self.y))):
            if len(bad := np.flatnonzero(is_bad(self[part]))):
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
                raise ValueError(f"{fault} in row {self.first + row}")


def _not_finite(columns: list[np.ndarray]) -> np.ndarray:
    return ~functools.reduce(np.logical_and, map(np.isfinite, columns), np.array(True))


def as_points(X: Any, dimension: int | None = None, name: str = "X", takes_vector: bool = False) -> Rows:
    """A vector is taken as a column only where the problem is known to have one dimension."""
    x, shape = _columns(X, name)
    if len(shape) != 2 and not (len(shape) == 1 and (takes_vector or dimension == 1)):
        raise ValueError(
            f"{name} must have a row per point and a column per coordinate, but has shape {shape}. "
            f"Reshape your data, with {name}.reshape(-1, 1) for one coordinate or {name}.reshape(1, -1) for one point"
        )
    if not x:
        raise ValueError(f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if dimension is not None and len(x) != dimension:
        raise ValueError(f"{name} has {len(x)} columns, but the problem has {dimension} dimensions")
    return Rows(x, [], name=name)


def as_finite_points(X: Any, dimension: int | None = None, name: str = "X") -> np.ndarray:
    rows = as_points(X, dimension, name)
    if not np.isfinite(points := rows.points).all():
        rows.check_finite()
    return points


def as_readings(X: Any, y: Any, sample_weight: Any, takes_vector: bool) -> Rows:
    x = as_points(X, takes_vector=takes_vector).x
    count = len(x[0])
    if count == 0:
        raise ValueError("X has no rows")
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    values, shape = _columns(y, "y")
    if len(shape) not in (1, 2) or shape[0] != count or not values:
        raise ValueError(f"y has shape {shape}, but X has {count} rows: expected ({count},) or ({count}, targets)")
    weights = None
    if sample_weight is not None:
        weights = numeric(sample_weight, "sample_weight")
        if weights.shape not in ((), (count,)):
            raise ValueError(f"sample_weight has shape {weights.shape}, but X has {count} rows")
        weights = np.broadcast_to(weights, count)
    return Rows(x, values, weights, target_shape=shape[1:])


def evaluate_function(function: Any, points: np.ndarray, name: str, targets: int = 1) -> np.ndarray:
    """A user's function, array or number at these points, as (points, 1) or (points, targets)."""
    values = numeric(function(points.copy()) if callable(function) else function, name).astype(float)
    if values.shape not in ((), (len(points),), (len(points), 1), (len(points), targets)):
        raise ValueError(f"{name} has shape {values.shape} for {len(points)} points; expected one value per point")
    values = np.full((len(points), 1), values) if values.ndim == 0 else values.reshape(len(points), -1)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values).all(axis=1)))
        raise ValueError(f"{name} is NaN or infinite at the point {points[row].tolist()} (row {row})")
    return values


def is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == "auto"


def number(value: Any, name: str, *, zero: bool = False) -> float:
    """A finite, positive number; or zero, if that is allowed."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        raise ValueError(f"{name} must be a finite number {'≥' if zero else '>'} 0, got {value!r}")
    return float(value)


def integer(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or value % 1 != 0 or value < least:
        raise ValueError(f"{name} must be an integer ≥ {least}, got {value!r}")
    return int(value)  # type: ignore[call-overload]


def choice(value: Any, name: str, *allowed: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def per_axis(setting: Any, dimension: int, name: str) -> list[Any]:
    """One entry per axis, from a single value or a sequence."""
    entries = np.asarray(setting, dtype=object)
    if entries.shape not in ((), (dimension,)):
        raise ValueError(f"{name} must be one value, or one for each of the {dimension} axes, got {setting!r}")
    return entries.tolist() if entries.ndim else [entries.item()] * dimension


def frozen_vector(values: Any, name: str) -> np.ndarray:
    vector = np.array(numeric(values, name), dtype=float, ndmin=1)
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise ValueError(f"{name} must be a vector of finite numbers, got {values!r}")
    vector.flags.writeable = False
    return vector
