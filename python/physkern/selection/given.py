"""The detail in a source and in conditions. The rows need show no sign of it: a pulse may come after the last one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from physkern.assembly.forms import Diagonal, Form
from physkern.data.sums import Sums
from physkern.model.operators import IDENTITY
from physkern.prior import Prior
from physkern.results.field import Field
from physkern.selection.evidence import Point
from physkern.solvers.dense import factorise
from physkern.spaces.basis import Basis
from physkern.support.arguments import is_auto
from physkern.support.errors import ResolutionWarning, warn
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function

_SOURCE_POINTS = 5000
_FEWEST_POINTS = 20
_HELD_OUT = 4  # one point in this many
_GROWTH = 1.6
_RIDGE = 1e-7

# Misfits relative to the spread of the values. An equation smooths its source, so that needs less.
_CONDITION_MISFIT, _SOURCE_MISFIT = 0.02, 0.05
_UNMET = 0.1
_PROGRESS = 0.97  # noise is not reduced by more modes at all


class _Table(NamedTuple):
    rows: Rows  # with values of zero mean and unit spread
    enough: float  # the misfit that will do
    condition: int | None


class Given:
    """The source and the conditions, as far as their values vary. It is false if none do."""

    def __init__(self, prior: Prior, targets: int) -> None:
        self._prior, self._tables, self._detailed = prior, list[_Table](), set[int]()
        for index, condition in enumerate(prior.conditions):
            self._add(condition.points, condition.values, _CONDITION_MISFIT, index)
        if callable(prior.source):
            points = prior.domain.scatter(_SOURCE_POINTS)
            self._add(points, evaluate_function(prior.source, points, "source", targets), _SOURCE_MISFIT, None)

    def _add(self, points: np.ndarray, values: np.ndarray, enough: float, condition: int | None) -> None:
        if len(points) >= _FEWEST_POINTS and (varies := np.ptp(values, axis=0) > 1e-9 * abs(values).max(axis=0)).any():
            values = values[:, varies] - values[:, varies].mean(axis=0)
            self._tables.append(_Table(Rows(list(points.T), list((values / values.std(axis=0)).T)), enough, condition))

    def __bool__(self) -> bool:
        return bool(self._tables)

    def reach(self, reach: np.ndarray, allows: Callable[[Basis], bool]) -> np.ndarray:
        """Grows an axis at a time, until a plain series matches the values at points that it has not seen."""
        torus = self._prior.domain.torus
        for rows, enough, condition in self._tables:
            misfit = first = _misfit(rows, Basis.ellipsoid(torus, reach))
            while misfit > enough:
                trials = [(wider, Basis.ellipsoid(torus, wider)) for wider in reach * _GROWTH ** np.eye(len(reach))]
                found = [(_misfit(rows, basis), wider) for wider, basis in trials if allows(basis)]
                least, wider = min(found, key=lambda pair: pair[0], default=(np.inf, reach))
                if not least < _PROGRESS * misfit:
                    break
                misfit, reach = least, wider
            if condition is not None and misfit < first / 2:
                self._detailed.add(condition)
        return reach

    def check_met(self, point: Point) -> None:
        """Too few modes to carry a condition's detail into the domain look just like rows that contradict it."""
        for index in sorted(self._detailed):
            condition = self._prior.conditions[index]
            found = point.field.at(condition.rows, condition.operator.substitute(point.settings.unknowns), True)
            misfit = np.sqrt(np.mean((found - condition.values) ** 2) / condition.values.var(axis=0).mean())
            if misfit > _UNMET and is_auto(condition.weight):
                warn(
                    f"conditions[{index}] has fine detail, and is missed by {misfit:.0%} of its spread. Unless the "
                    f"rows contradict it, it needs more modes than the automatic {point.evidence.basis.extent}",
                    ResolutionWarning,
                )


def _misfit(rows: Rows, basis: Basis) -> float:
    held = np.arange(len(rows)) % _HELD_OUT == 1
    seen, unseen = rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))
    ridge = Diagonal(_RIDGE * basis.per_function(1e-2 + basis.radii(np.maximum(basis.extent, 1)) ** 4))
    form = Sums.of(seen, basis).about(np.zeros(len(rows.y))).form(basis) + Form(basis, [ridge])
    fitted = Field(basis, factorise(form).solve(form.rhs)).at(unseen, IDENTITY, anywhere=True)
    return float(np.sqrt(np.mean((fitted - unseen.values) ** 2, axis=0)).max())
