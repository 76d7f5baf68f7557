"""The detail in a source and in conditions. The rows need show no sign of it: a pulse may come after the last one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.data.instrument import Instrument
from physkern.data.stated import in_field_units
from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.model import PHYSICS, Task, condition_name
from physkern.inference.resolution import ranked
from physkern.inference.source import HeldSource
from physkern.inference.spectra import Matern
from physkern.model.operators import Operator
from physkern.spaces.basis import Basis, lexicographic
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function


class Given(NamedTuple):
    """The values of a source or a condition, and a plain spectrum that was fitted to them in units of their spread."""

    name: str
    operator: Operator
    points: np.ndarray
    values: np.ndarray
    fit: Point

    @property
    def is_noisy(self) -> bool:
        """Then a condition holds readings, and no belief."""
        return self.name != PHYSICS and bool(self.fit.noise.max() > (2 * constants.GIVEN_ACCURACY) ** 2)

    @property
    def is_resolved(self) -> bool:
        """A spike among the points is not, and shows neither its size nor its detail."""
        return bool(self.fit.noise.max() < 1 / 2)


def given_values(task: Task, beliefs: tuple[str, ...], targets: int, fit: Callable[[Task], Point]) -> list[Given]:
    """Of each belief whose values vary. `fit` fits a plain spectrum to the rows of a task."""
    found = []
    for name, operator, points, values in _tables(task, beliefs, targets):
        spreads = values.std(axis=0)
        varies = spreads > 1e-9 * abs(values).max(axis=0)
        if len(points) >= constants.FEWEST_GIVEN and varies.any():
            # Noise of their own keeps the fit from resolving exact values to the last digit.
            noise = constants.GIVEN_ACCURACY * np.random.default_rng(0).standard_normal((len(points), varies.sum()))
            rows = Rows(list(points.T), list((values[:, varies] / spreads[varies] + noise).T))
            problem = task.problem.without_beliefs()
            source = HeldSource([Instrument(rows.sample(constants.GIVEN_POINTS))])
            found.append(Given(name, operator, points, values, fit(Task(problem, source, {}, False))))
    return found


def with_noisy_conditions(task: Task, given: list[Given], targets: int) -> Task:
    """Each as an instrument of its own, unless the user has set its weight."""
    for name, operator, points, values, _ in (each for each in given if each.is_noisy):
        if name not in task.given and task.source.instruments:
            columns = np.broadcast_to(values, (len(points), targets)).T
            covariates = np.zeros((len(points), task.source.covariates)) if task.source.covariates else None
            rows = Rows(list(points.T), list(columns), numbers=np.full(len(points), -1), covariates=covariates)
            instrument = in_field_units(Instrument(rows, operator), task.problem.domain)
            source = HeldSource([*task.source.instruments, instrument])
            task = replace(task, source=source, given={**task.given, name: -math.inf})
    return task


def with_given_detail(hypothesis: Hypothesis, plain: Point, given: list[Given], may_grow: bool) -> Hypothesis:
    """One more component for each belief whose values vary, which gives the field room to follow them."""
    torus = hypothesis.basis.torus
    for belief, operator, points, values, own in (each for each in given if each.is_resolved):
        if belief not in hypothesis.beliefs:
            continue
        spreads, name = values.std(axis=0), f"values of {belief}"
        component = Matern(name, torus.dimension)
        found = dict(
            zip(
                (p.name for p in component.parameters), own.hypothesis.components[0].setting(own.values)[0], strict=True
            )
        )
        found[component.order] = min(found[component.order], constants.ORDER[0])  # the field may be the sharper
        # Values on a face say nothing of the direction across it, along which the equation may carry their detail.
        shortest = min(found[length] for length in component.lengths)
        flat = np.flatnonzero(np.ptp(points, axis=0) == 0).tolist()
        found |= {component.lengths[axis]: shortest for axis in flat}
        waves = ranked([component], found, torus.stretch, constants.LEAST_VARIANCE, constants.GIVEN_FUNCTIONS // 2)
        left_out = 1 - np.cumsum(waves.variances) / waves.variances.sum()
        waves = waves[
            : min(np.count_nonzero(left_out > constants.GIVEN_ACCURACY**2) + 1, constants.GIVEN_FUNCTIONS // 2)
        ]
        shown = operator.substitute(plain.model.unknowns(hypothesis.values)).mean_square_symbol(
            points, waves.frequencies * (2 * np.pi / torus.period)
        )
        wanted = plain.model.count * float(np.max(spreads**2 / plain.noise))
        if not (shown_variance := 2 * float(shown @ waves.variances)) > 0:
            continue
        found[component.size] += math.log(wanted / shown_variance)
        basis = hypothesis.basis
        if may_grow:
            basis = Basis(torus, lexicographic(np.concatenate([basis.frequencies, waves.frequencies])))
        components = (*hypothesis.components, component.anchored(found, flat))
        hypothesis = replace(hypothesis, basis=basis, components=components).with_values(found)
    return hypothesis


def _tables(
    task: Task, beliefs: tuple[str, ...], targets: int
) -> Iterator[tuple[str, Operator, np.ndarray, np.ndarray]]:
    problem = task.problem
    if PHYSICS in beliefs and problem.operator is not None and callable(problem.source):
        points = problem.domain.scatter(constants.GIVEN_POINTS)
        yield PHYSICS, problem.operator, points, evaluate_function(problem.source, points, "source", targets)
    for index, condition in enumerate(problem.conditions):
        if condition_name(index) in beliefs:
            yield condition_name(index), condition.operator, condition.points, condition.values
