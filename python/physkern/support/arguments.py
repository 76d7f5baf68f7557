"""Checks of single arguments."""

import math
import numbers
from typing import Any, TypeGuard

import numpy as np


def is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == "auto"


def is_real(value: object) -> TypeGuard[float]:
    """NumPy counts a duration as an integer, and we do not."""
    return isinstance(value, numbers.Real) and not isinstance(value, np.timedelta64)


def number(value: Any, name: str, *, zero: bool = False) -> float:
    """A finite, positive number; or zero, if that is allowed."""
    real = is_real(value) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        raise ValueError(f"{name} must be a finite number {'≥' if zero else '>'} 0, got {value!r}")
    return float(value)


def integer(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    if not is_real(value) or isinstance(value, bool) or value % 1 != 0 or value < least:
        raise ValueError(f"{name} must be an integer ≥ {least}, got {value!r}")
    if value > most:
        raise ValueError(f"{name} may be at most {most}, got {value!r}")
    return int(value)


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


def generator(random_state: Any) -> np.random.Generator:
    """From whatever scikit-learn or NumPy takes as a seed."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1, size=4)
    return np.random.default_rng(random_state)
