"""Turns a user's `Readings` into instruments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.data.cluster import as_row_set
from physkern.data.instrument import Instrument
from physkern.model.axes import Axes
from physkern.model.domains import Domain
from physkern.model.domains.base import as_domain
from physkern.model.expressions import Composition, Expression
from physkern.model.operators import IDENTITY, as_operator
from physkern.model.readings import Readings
from physkern.support.rows import Rows
from physkern.support.tables import as_points, column_names, columns_of, in_named_order, is_dask, numeric
from physkern.support.times import check_kinds


@dataclass(frozen=True)
class Covariates:
    """The columns of all instruments, by name. Inside, each is divided by its size."""

    names: tuple[object, ...]
    sizes: np.ndarray

    def read(self, table: Any, count: int) -> np.ndarray:
        """At new rows."""
        given = _named_columns(table, count)
        if column_names(table) is None and len(given) == len(self.names):
            given = dict(zip(self.names, given.values(), strict=True))
        if missing := [name for name in self.names if name not in given]:
            raise ValueError(f"covariates lacks the columns {missing}")
        return _finite(np.column_stack([given[name] for name in self.names])) / self.sizes


class StatedReadings:
    """All that was given to `fit`, checked and in memory."""

    def __init__(
        self, given: Sequence[Readings], names: tuple[str, ...] | None, is_on_a_line: bool, weights: Any = None
    ) -> None:
        """`weights` go with a single `Readings` that has no `std`."""
        self._given = given
        operators = [
            own if isinstance(own, Expression | Composition) else as_operator(own, "the operator of Readings")
            for own in (readings.operator for readings in given)
        ]
        names = next((own for own in (names, *(operator.names for operator in operators)) if own), None)
        self.names = names or next((own for readings in given if (own := column_names(readings.X))), None)
        is_on_a_line = is_on_a_line or any(operator.dimension == 1 for operator in operators)
        self._instruments = [self._read(readings, is_on_a_line, weights) for readings in given]
        first = self._instruments[0].rows
        self.dimension, self.target_shape, self.kinds = len(first.x), first.target_shape, first.kinds
        for number, rows in enumerate(instrument.rows for instrument in self._instruments):
            if (len(rows.x), rows.target_shape) != (self.dimension, self.target_shape):
                raise ValueError(f"Readings {number} has other axes or other targets than the first")
            check_kinds(rows.kinds, self.kinds, f"Readings {number}")
        self.count = sum(len(instrument.rows.counted()) for instrument in self._instruments)
        self._columns = [
            _named_columns(readings.covariates, len(own))
            for readings, own in zip(given, self._instruments, strict=True)
        ]

    def _read(self, readings: Readings, is_on_a_line: bool, weights: Any) -> Instrument:
        X = in_named_order(readings.X, self.names)
        areas = spans = None
        if readings.domains is not None:
            areas = np.array([as_domain(domain) for domain in readings.domains], dtype=object)
            X = [area.center for area in areas]
        if readings.std is not None:
            std = numeric(readings.std, "std")
            if not ((std > 0) & (std < np.inf)).all():
                raise ValueError("std must be positive and finite")
            weights = std.astype(float) ** -2
        rows = as_row_set(X, readings.y, weights, is_on_a_line, times=True).gather()
        rows.check_finite()
        if not len(rows.counted()):
            raise ValueError("sample_weight is zero for every row")
        if areas is not None:
            rows = replace(rows, kinds=areas[0].kinds)
        if readings.ends is not None:
            ends = as_points(in_named_order(readings.ends, self.names), len(rows.x), "ends", is_on_a_line)
            if len(ends) != len(rows):
                raise ValueError(f"ends has {len(ends)} rows, but starts has {len(rows)}")
            check_kinds(rows.kinds, (), "starts")
            replace(ends, weights=rows.weights).check_finite()
            spans = ends.points - rows.points
            rows = replace(rows, x=list((rows.points + spans / 2).T))
        return Instrument(rows, IDENTITY, readings.std is not None, spans=spans, areas=areas)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        points = np.concatenate([_outermost_points(instrument) for instrument in self._instruments])
        return points.min(axis=0), points.max(axis=0)

    def at_points(self) -> tuple[list[Any], tuple[tuple[Rows, bool], ...]]:
        """For a system: what each measures; and its rows, with whether its noise is known."""
        for readings, instrument in zip(self._given, self._instruments, strict=True):
            if not instrument.is_at_points or readings.sensors is not None or readings.covariates is not None:
                raise ValueError("a system takes readings at points, with no sensors and no covariates")
        rows = tuple((instrument.rows.copied(), instrument.is_known) for instrument in self._instruments)
        return [readings.operator for readings in self._given], rows

    def instruments(
        self, axes: Axes, domain: Domain, shares_errors: bool
    ) -> tuple[list[Instrument], Covariates | None]:
        """Without the rows of no weight, and numbered one after another."""
        covariates, found, first = self._covariates(), [], 0
        for readings, instrument, columns in zip(self._given, self._instruments, self._columns, strict=True):
            rows, count = instrument.rows, len(instrument)
            rows = replace(rows, numbers=first + np.arange(count))
            if covariates is not None:
                table = np.column_stack([columns.get(name, np.zeros(count)) for name in covariates.names])
                rows = replace(rows, covariates=_finite(table, rows.weights) / covariates.sizes)
            kept, first = np.flatnonzero(rows.all_weights), first + count
            operator = axes.operator(readings.operator, self.dimension, "the operator of Readings")
            instrument = in_field_units(replace(instrument, rows=rows, operator=operator).take(kept), domain)
            if readings.sensors is not None:
                labels, sensors = numbered_labels(readings.sensors, count, kept)
                instrument = instrument.sorted_by_sensor(sensors, labels)
            elif shares_errors and instrument.is_at_points:
                instrument = instrument.sorted_by_sensor()
            found.append(instrument)
        return found, covariates

    def _covariates(self) -> Covariates | None:
        sizes: dict[object, float] = {}
        for columns, instrument in zip(self._columns, self._instruments, strict=True):
            for name, column in columns.items():
                counted = column[instrument.rows.all_weights > 0]
                size = float(np.nan_to_num(abs(counted)).max())
                sizes[name] = max(sizes.get(name, 0.0), size)
        return Covariates(tuple(sizes), np.array([size or 1.0 for size in sizes.values()])) if sizes else None


def _outermost_points(instrument: Instrument) -> np.ndarray:
    own = instrument.take(np.flatnonzero(instrument.rows.all_weights))
    if own.areas is not None:
        return np.array([corner for area in own.areas for corner in (area.lower, area.upper)])
    if own.spans is not None:
        return np.concatenate([own.rows.points + sign * own.spans / 2 for sign in (-1, 1)])
    return np.array(own.rows.bounds())


def in_field_units(instrument: Instrument, domain: Domain) -> Instrument:
    rows, operator = instrument.rows, instrument.operator
    middles = {
        name: np.sqrt(low * high) if low > 0 else max(abs(low), abs(high)) for name, low, high in operator.unknowns
    }
    omega = np.pi / domain.width * np.vstack([np.eye(domain.dimension), np.ones(domain.dimension)])
    gain = float(np.sqrt(operator.substitute(middles).mean_square_symbol(rows.points, omega).mean()))
    if instrument.spans is not None:
        gain *= float(np.linalg.norm(instrument.spans, axis=1).mean())
    if not gain > 0:
        raise ValueError("Readings measures nothing: its operator or its segments are zero")
    weights = None if rows.weights is None else rows.all_weights * gain**2
    return replace(instrument, rows=replace(rows, y=list(rows.values.T / gain), weights=weights), gain=gain)


def numbered_labels(given: Any, count: int, kept: np.ndarray) -> tuple[list[object], np.ndarray]:
    """The distinct labels of the rows that are kept, and each row's number among them."""
    labels = np.asarray(given.compute() if is_dask(given) else given, dtype=object)
    if labels.shape != (count,):
        raise ValueError(f"sensors must have a label for each of the {count} rows, but has shape {labels.shape}")
    numbers: dict[object, int] = {}
    sensors = [numbers.setdefault(label, len(numbers)) for label in labels[kept].tolist()]
    if any(label is None or (isinstance(label, float) and np.isnan(label)) for label in numbers):
        raise ValueError("sensors has a missing label")
    return list(numbers), np.array(sensors)


def _named_columns(table: Any, count: int) -> dict[object, np.ndarray]:
    """Columns with no names go by their positions."""
    if table is None:
        return {}
    read = columns_of(table, "covariates")
    if read.shape[:1] != (count,):
        raise ValueError(f"covariates has shape {read.shape}, but there are {count} rows")
    own_name = getattr(table, "name", None)
    names = column_names(table) or ([own_name] if isinstance(own_name, str) and own_name else range(len(read.columns)))
    return {name: column.astype(float) for name, column in zip(names, read.columns, strict=True)}


def _finite(table: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    Rows(list(table.T), [], weights, "covariates").check_finite()
    return table
