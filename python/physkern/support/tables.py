"""Turns the arrays and tables that users pass into plain numbers, or says what is wrong with them."""

from __future__ import annotations

import datetime
import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from physkern.support.rows import Rows

_READ_IN_PLACE = frozenset(map(np.dtype, ("float64", "float32", "int64", "int32")))
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_UNIT_METHODS = ("to_base_units", "to_value", "rescale")  # of Pint, of Astropy and unyt, and of quantities


def numeric(values: Any, name: str) -> np.ndarray:
    """An array of a type that the core reads, which is `values` itself where possible. Missing values become NaN."""
    if type(values) is np.ndarray and values.dtype in _READ_IN_PLACE:
        return values
    if scipy.sparse.issparse(values):
        raise TypeError(f"{name} is sparse; pass a dense array")
    _check_types(_leading_types(values), name)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, numeric(values.data, name))
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    _check_types(set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}, name)
    if array.dtype in _READ_IN_PLACE:
        return array
    if array.dtype.kind in "iu" and array.max(initial=0) < 2**63:
        return array.astype(np.int64)
    if array.dtype == object and "pandas" in sys.modules:
        array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
    try:
        return array.astype(float)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold numbers: {error}") from None


def _leading_types(values: Any) -> set[type]:
    """Those of a container, its entries and its first row's entries. NumPy would strip them of their units."""
    if isinstance(values, list | tuple):
        return set(map(type, values)) | (_leading_types(values[0]) if values else set())
    if hasattr(getattr(values, "dtype", None), "units"):  # a pandas column of Pint's
        return {type(value) for value in values[:1]}
    return {type(values.data) if hasattr(values, "coords") else type(values)}  # xarray wraps its array


def _check_types(types: set[type], name: str) -> None:
    for kind in types:
        if issubclass(kind, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: {name} must be real")
        if issubclass(kind, _TIMES):
            raise _dates_error(name)
        if issubclass(kind, str | bytes):
            raise ValueError(f"{name} holds text; convert it to numbers")
        if any(hasattr(kind, method) for method in _UNIT_METHODS):
            raise ValueError(f"{name} has units attached; convert it to plain numbers in the operator's units")


def _dates_error(name: str) -> ValueError:
    return ValueError(
        f"{name} holds dates or durations; convert them to numbers in the operator's unit of time, "
        "such as (t - t.min()).dt.total_seconds()"
    )


def is_dask(value: object) -> bool:
    """Dask is imported only by those who use it."""
    return "dask" in sys.modules and isinstance(value, sys.modules["dask"].base.DaskMethodsMixin)


def _as_frame(table: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any] | None:
    if isinstance(table, np.ndarray | list | tuple) or table is None:
        return None
    frame = nw.from_native(table, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def column_names(table: Any) -> tuple[str, ...] | None:
    frame = _as_frame(table._meta if is_dask(table) else table)
    names = () if frame is None else tuple(frame.collect_schema() if isinstance(frame, nw.LazyFrame) else frame.columns)
    return names if names and all(isinstance(name, str) for name in names) else None


def columns_of(table: Any, name: str) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Views of the columns of a table or a vector, and its shape. A lazy table is read once, as a whole."""
    table = table.compute() if is_dask(table) else table
    frame = _as_frame(table)
    if frame is None:
        array = numeric(table, name)
        return list(array.T) if array.ndim == 2 else [array], array.shape
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    columns = [_column(series, f"column {series.name!r} of {name}") for series in frame.iter_columns()]
    return columns, frame.shape


def _column(series: Any, name: str) -> np.ndarray:
    if series.dtype.is_temporal():
        raise _dates_error(name)
    return numeric(series.to_numpy() if series.dtype.is_numeric() else series.to_native(), name)


def _paired_columns(table: Any, name: str) -> tuple[list[np.ndarray], tuple[int, ...]]:
    """Of a table whose rows go with another's by position. A query does not promise an order, so it is run twice."""
    columns, shape = columns_of(table, name)
    if isinstance(_as_frame(table), nw.LazyFrame):
        again = columns_of(table, name)[0]
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(columns, again, strict=True)):
            raise unstable_order_error(name)
    return columns, shape


def unstable_order_error(name: str) -> ValueError:
    return ValueError(
        f"the rows of {name} come in another order each time that they are read, so they cannot be paired by "
        "position; take X, y and sample_weight as columns of one Dask frame, or of one table that is already collected"
    )


def as_points(X: Any, dimension: int | None = None, name: str = "X", takes_vector: bool = False) -> Rows:
    """A vector is taken as a column only where the problem is known to have one dimension."""
    return _checked_points(*columns_of(X, name), dimension, name, takes_vector)


def _checked_points(
    x: list[np.ndarray], shape: tuple[int, ...], dimension: int | None, name: str, takes_vector: bool
) -> Rows:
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
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    x = _checked_points(*_paired_columns(X, "X"), None, "X", takes_vector).x
    count = len(x[0])
    if count == 0:
        raise ValueError("X has no rows")
    values, shape = _paired_columns(y, "y")
    if len(shape) not in (1, 2) or shape[0] != count or not values:
        raise ValueError(f"y has shape {shape}, but X has {count} rows: expected ({count},) or ({count}, targets)")
    weights = None
    if sample_weight is not None:
        columns, weight_shape = _paired_columns(sample_weight, "sample_weight")
        if weight_shape not in ((), (count,), (count, 1)):
            raise ValueError(f"sample_weight has shape {weight_shape}, but X has {count} rows")
        weights = np.broadcast_to(columns[0], count)
    return Rows(x, values, weights, target_shape=shape[1:])


def call_on(function: Any, points: np.ndarray) -> Any:
    """A user's function at these points. SciPy's bivariate splines take a coordinate per argument."""
    return function.ev(*points.T) if hasattr(function, "ev") else function(points.copy())


def evaluate_function(function: Any, points: np.ndarray, name: str, targets: int = 1) -> np.ndarray:
    """A user's function, array or number at these points, as (points, 1) or (points, targets)."""
    values = numeric(call_on(function, points) if callable(function) else function, name).astype(float)
    if values.shape not in ((), (len(points),), (len(points), 1), (len(points), targets)):
        raise ValueError(f"{name} has shape {values.shape} for {len(points)} points; expected one value per point")
    values = np.full((len(points), 1), values) if values.ndim == 0 else values.reshape(len(points), -1)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values).all(axis=1)))
        raise ValueError(f"{name} is NaN or infinite at the point {points[row].tolist()} (row {row})")
    return values


def frozen_vector(values: Any, name: str) -> np.ndarray:
    vector = np.array(numeric(values, name), dtype=float, ndmin=1)
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise ValueError(f"{name} must be a vector of finite numbers, got {values!r}")
    vector.flags.writeable = False
    return vector
