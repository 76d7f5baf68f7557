"""Dates and durations, as seconds. Dates count from 1970.

The kind of an axis is "" for numbers, "duration", "date" for dates with no time zone, or "date" and the zone's name.
"""

import datetime
from typing import Any

import numpy as np

TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "D": 86400.0, "W": 604800.0}
_WORDS = {"": "plain numbers", "duration": "durations", "date": "dates with no time zone"}


def seconds(values: np.ndarray, name: str) -> tuple[np.ndarray, str]:
    """An array of times as seconds, with NaN for those that are missing; and their kind."""
    if values.dtype == object:
        is_present = np.array([isinstance(value, TIME_TYPES) and value == value for value in values.flat], bool)
        pairs = [_one(value) for value in values.ravel()[is_present]]
        kinds = {kind for _, kind in pairs}
        others = (value for value in values.ravel()[~is_present] if value is not None and value == value)
        if len({_family(kind) for kind in kinds}) > 1 or any(True for _ in others):
            raise ValueError(f"{name} mixes dates or durations with other kinds of value on one axis")
        out = np.full(values.size, np.nan)
        out[is_present] = [value for value, _ in pairs]
        return out.reshape(values.shape), min(kinds, default="date")
    if values.dtype.kind == "M":
        finest = np.promote_types(values.dtype, "datetime64[s]")  # months and years have no fixed length
        return (values.astype(finest) - np.datetime64(0, "s")) / np.timedelta64(1, "s"), "date"
    return values / np.timedelta64(1, "s"), "duration"


def _one(value: Any) -> tuple[float, str]:
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return value.timestamp(), f"date {value.tzinfo}"
    if isinstance(value, datetime.timedelta):
        return value.total_seconds(), "duration"
    found, kind = seconds(np.array(value if isinstance(value, np.timedelta64) else np.datetime64(value)), "a time")
    return float(found), kind


def as_times(values: np.ndarray, kind: str) -> np.ndarray:
    """The inverse of `seconds`, to the microsecond. Dates with a time zone come back in UTC."""
    if not kind:
        return values
    return np.rint(1e6 * values).astype(np.int64).astype("timedelta64[us]" if kind == "duration" else "datetime64[us]")


def unit_in_seconds(time_unit: Any) -> float | None:
    if time_unit is None:
        return None
    if isinstance(time_unit, str) and time_unit in _UNITS:
        return _UNITS[time_unit]
    if isinstance(time_unit, datetime.timedelta | np.timedelta64) and (length := _one(time_unit)[0]) > 0:
        return length
    raise ValueError(f"time_unit must be one of {', '.join(_UNITS)} or a positive timedelta, got {time_unit!r}")


def check_kinds(given: tuple[str, ...], expected: tuple[str, ...], label: str) -> None:
    """Time zones may differ, since their dates are all instants. No kinds at all means numbers."""
    for axis in range(max(len(given), len(expected))):
        found, wanted = (_family(kinds[axis]) if kinds else "" for kinds in (given, expected))
        if found != wanted:
            words = [_WORDS.get(kind, "dates with a time zone") for kind in (found, wanted)]
            raise ValueError(f"{label} holds {words[0]} on axis {axis}, where {words[1]} are expected")


def _family(kind: str) -> str:
    return "zoned" if kind.startswith("date ") else kind
