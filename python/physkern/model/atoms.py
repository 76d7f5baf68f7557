"""The things that an expression is made of, besides numbers, unknowns and coefficient functions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from physkern.model.operators import Bounds


@dataclass(frozen=True)
class Variable:
    """A field that is to be found."""

    name: str
    axes: tuple[int | str, ...] | None = None  # on which it depends; None for all
    rank: int = field(default=0, compare=False, repr=False)  # its place among the fields that were made with it
    definition: Any = None  # the expression that a flux stands for


THE_FIELD = Variable("field")  # on which a bare operator acts


class Jet(NamedTuple):
    """A derivative of a field."""

    variable: Variable
    orders: tuple[int, ...] = ()  # on each axis; empty for none


class Delta(NamedTuple):
    """A unit source at a place, which extends along any axes that it does not name."""

    axes: tuple[int | str, ...]
    place: tuple[float | Bounds, ...]


def axis_numbers(axes: tuple[int | str, ...], dimension: int, names: tuple[str, ...] | None, label: str) -> list[int]:
    for axis in axes:
        if axis not in (*range(dimension), *(names or ())):
            raise ValueError(f"{label} has the axis {axis!r}, but the axes are {list(names or range(dimension))}")
    return [axis if isinstance(axis, int) else (names or ()).index(axis) for axis in axes]
