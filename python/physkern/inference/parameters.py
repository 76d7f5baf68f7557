"""The numbers that a search chooses. Each has a name, and a scale on which a change of units is a mere shift."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from physkern.model.operators import Bounds

Values = Mapping[str, float]


class Parameter(NamedTuple):
    """It has a normal prior, or a flat one if the spread is infinite."""

    name: str
    centre: float = 0.0
    spread: float = math.inf
    low: float = -math.inf
    high: float = math.inf


def unknown_parameter(unknown: Bounds) -> Parameter:
    """Flat on its range: in the logarithm if that is positive, and else in quarters of the range."""
    low, high = (math.log(unknown.low), math.log(unknown.high)) if unknown.low > 0 else (0.0, 4.0)
    return Parameter(f"unknown {unknown.name}", (low + high) / 2, math.inf, low, high)


def unknown_values(unknowns: Iterable[Bounds], values: Values) -> dict[str, float]:
    """In the user's units."""
    found = {}
    for name, low, high in unknowns:
        scaled = values[f"unknown {name}"]
        found[name] = math.exp(scaled) if low > 0 else low + (high - low) * scaled / 4
    return found
