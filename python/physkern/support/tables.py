"""Turns the arrays and tables that users pass into plain numbers, or says what is wrong with them."""

import sys
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse

from physkern.support.rows import Rows
from physkern.support.times import TIME_TYPES, seconds

_READ_IN_PLACE = frozenset(map(np.dtype, ("float64", "float32", "int64", "int32")))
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
        if issubclass(kind, TIME_TYPES):
            raise _dates_error(name)
        if issubclass(kind, str | bytes):
            raise ValueError(f"{name} holds text; convert it to numbers, or to dates with pandas.to_datetime")
        if any(hasattr(kind, method) for method in _UNIT_METHODS):
            raise ValueError(f"{name} has units attached; convert it to plain numbers in the operator's units")


def _dates_error(name: str) -> ValueError:
    return ValueError(f"{name} holds dates or durations, but must hold plain numbers here")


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


@dataclass(frozen=True)
class Table:
    """Views of the columns of a table or a vector, each with its own type."""

    columns: list[np.ndarray]
    shape: tuple[int, ...]
    kinds: tuple[str, ...] = ()  # if any column holds times, which are then in seconds

    def __getitem__(self, rows: slice) -> Table:
        columns = [column[rows] for column in self.columns]
        return Table(columns, (len(columns[0]), *self.shape[1:]), self.kinds)


def columns_of(table: Any, name: str, times: bool = False) -> Table:
    """A lazy table is read once, as a whole. Dates and durations are refused unless `times` is set."""
    table = table.compute() if is_dask(table) else table
    frame = _as_frame(table)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if frame is not None:
        shape: tuple[int, ...] = frame.shape
        read = [_series(series, f"column {series.name!r} of {name}", times) for series in frame.iter_columns()]
    elif times and (array := _with_times(table)) is not None:
        shape = array.shape
        read = [_vector(column, name) for column in (array.T if array.ndim == 2 else [array])]
    else:
        array = numeric(table, name)
        return Table(list(array.T) if array.ndim == 2 else [array], array.shape)
    kinds = tuple(kind for _, kind in read)
    return Table([column for column, _ in read], shape, kinds if any(kinds) else ())


def _series(series: Any, name: str, times: bool) -> tuple[np.ndarray, str]:
    if series.dtype.is_numeric():
        return numeric(series.to_numpy(), name), ""
    if not times:
        return numeric(series.to_native(), name), ""
    if zone := getattr(series.dtype, "time_zone", None):
        naive = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return seconds(naive.to_numpy(), name)[0], f"date {zone}"
    return _vector(np.asarray(series.to_numpy()), name)


def _with_times(values: Any) -> np.ndarray | None:
    """As an array, if they begin with a date or a duration."""
    if isinstance(values, list | tuple):  # NumPy would turn the integers beside a duration into durations
        has_times = any(issubclass(kind, TIME_TYPES) for kind in _leading_types(values))
        return np.array(values, dtype=object) if has_times else None
    if isinstance(values, TIME_TYPES) or getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m", "O"):
        return np.asarray(values)
    return None


def _vector(values: np.ndarray, name: str) -> tuple[np.ndarray, str]:
    types = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    return seconds(values, name) if any(issubclass(kind, TIME_TYPES) for kind in types) else (numeric(values, name), "")


def in_named_order(table: Any, names: tuple[str, ...] | None) -> Any:
    """Just the columns with these names, if the table has them all."""
    columns = column_names(table)
    if not names or not columns or columns == names or not set(names) <= set(columns):
        return table
    return table[list(names)] if is_dask(table) else nw.from_native(table).select(*names).to_native()


def _paired_columns(table: Any, name: str, times: bool = False) -> Table:
    """Of a table whose rows go with another's by position. A query does not promise an order, so it is run twice."""
    read = columns_of(table, name, times)
    if not is_dask(table) and isinstance(_as_frame(table), nw.LazyFrame):
        again = columns_of(table, name, times).columns
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(read.columns, again, strict=True)):
            raise unstable_order_error(name)
    return read


def unstable_order_error(name: str) -> ValueError:
    return ValueError(
        f"the rows of {name} come in another order each time that they are read, so they cannot be paired by "
        "position; take X, y and sample_weight as columns of one Dask frame, or of one table that is already collected"
    )


def as_points(
    X: Any, dimension: int | None = None, name: str = "X", takes_vector: bool = False, times: bool = False
) -> Rows:
    """A vector is taken as a column only where the problem is known to have one dimension."""
    if isinstance(X, Rows):
        return X
    return _checked_points(columns_of(X, name, times), dimension, name, takes_vector)


def _checked_points(table: Table, dimension: int | None, name: str, takes_vector: bool) -> Rows:
    x, shape, kinds = table.columns, table.shape, table.kinds
    takes_vector = takes_vector or bool(kinds)  # one point is never all times
    if len(shape) != 2 and not (len(shape) == 1 and (takes_vector or dimension == 1)):
        raise ValueError(
            f"{name} must have a row per point and a column per coordinate, but has shape {shape}. "
            f"Reshape your data, with {name}.reshape(-1, 1) for one coordinate or {name}.reshape(1, -1) for one point"
        )
    if not x:
        raise ValueError(f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if dimension is not None and len(x) != dimension:
        raise ValueError(f"{name} has {len(x)} columns, but the problem has {dimension} dimensions")
    return Rows(x, [], name=name, kinds=kinds)


def as_finite_points(X: Any, dimension: int | None = None, name: str = "X") -> np.ndarray:
    rows = as_points(X, dimension, name)
    if not np.isfinite(points := rows.points).all():
        rows.check_finite()
    return points


def as_readings(X: Any, y: Any, sample_weight: Any, takes_vector: bool, times: bool = False) -> Rows:
    """A row in which anything is masked gets no weight."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    points = _checked_points(_paired_columns(X, "X", times), None, "X", takes_vector)
    count = len(points)
    if count == 0:
        raise ValueError("X has no rows")
    targets = _paired_columns(y, "y")
    values, shape = targets.columns, targets.shape
    if len(shape) not in (1, 2) or shape[0] != count or not values:
        raise ValueError(f"y has shape {shape}, but X has {count} rows: expected ({count},) or ({count}, targets)")
    weights = None
    if sample_weight is not None:
        given = _paired_columns(sample_weight, "sample_weight")
        if given.shape not in ((), (count,), (count, 1)):
            raise ValueError(f"sample_weight has shape {given.shape}, but X has {count} rows")
        weights = np.broadcast_to(given.columns[0], count)
    for table in (X, y, sample_weight):
        if np.ma.is_masked(table):
            is_masked = np.ma.getmaskarray(table).reshape(count, -1).any(axis=1)
            weights = np.where(is_masked, 0.0, 1.0 if weights is None else weights)
    return Rows(points.x, values, weights, target_shape=shape[1:], kinds=points.kinds)


def from_grid(grid: Any, names: tuple[str, ...] | None) -> tuple[Any, np.ndarray]:
    """An xarray DataArray as a frame of its coordinates, and its values with the gaps masked."""
    for dimension in grid.dims:
        if dimension not in grid.coords:
            raise ValueError(f"the DataArray has no coordinates along {dimension!r}")
    if names and set(names) != set(grid.dims):
        raise ValueError(f"the DataArray has the dimensions {list(grid.dims)}, but the operator has {list(names)}")
    points = grid.coords.to_index(grid.dims).to_frame(index=False)
    values = numeric(grid, "the DataArray").ravel()
    return points, np.ma.masked_array(values, np.isnan(values))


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


def corner(values: Any, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """A point that may have times among its coordinates, and the kinds of its axes."""
    entries = _with_times(values)
    if entries is None or entries.ndim > 1:
        return frozen_vector(values, name), ()
    point = columns_of(entries.reshape(1, -1), name, times=True)
    return frozen_vector(np.concatenate(point.columns), name), point.kinds
