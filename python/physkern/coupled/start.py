"""Where the iteration begins: a fit of each observed quantity alone, and scales that balance the equations."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.optimize

from physkern.assembly.linearised import Linearised
from physkern.coupled.evidence import FieldPrior
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, System, middles
from physkern.data.instrument import Instrument
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.inference.diagnostics import lost_detail
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.model import Task
from physkern.inference.outliers import threshold
from physkern.inference.parameters import Values, unknown_parameter, unknown_values
from physkern.inference.problem import Problem
from physkern.inference.resolution import crowding, ranked
from physkern.inference.retrial import in_the_units_of_readings
from physkern.inference.review import Outcome, gate_about, reviewed
from physkern.inference.search import Search
from physkern.inference.source import HeldSource
from physkern.inference.spectra import Component, Line, Matern
from physkern.model.atoms import Variable
from physkern.model.domains import Box
from physkern.model.expressions import Expression
from physkern.model.operators import IDENTITY, Bounds
from physkern.results.field import Field
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.spaces.warps import Warp
from physkern.support.rows import Rows

_POINTS = 600  # at which the terms of an equation are sized


class Sketch(NamedTuple):
    """What a fit without physics shows of one observed quantity."""

    noise: float  # the variance at unit weight
    unexplained: float  # its share of the readings' variance
    hypothesis: Hypothesis
    functions: int
    suspects: np.ndarray  # a mask of the rows
    gate: Gate  # for further rows
    field: Field  # in the stretched coordinates
    value: float  # of the objective, with the cost of the outliers


def sketch(system: System, rows: Rows, is_robust: bool) -> Sketch:
    spectrum = Matern("field", len(rows.x))
    few = system.warp.forward(replace(rows, numbers=None).sample(constants.START_ROWS))
    task = Task(
        Problem.checked(None, system.domain, fit_intercept=True, axes=system.axes),
        HeldSource([Instrument(few)]),
        {},
        False,
    )

    def fitted(may_add_components: bool) -> Outcome:
        def searcher(own: Task) -> Search:
            return Search(own, spectrum, None, may_add_components=may_add_components, budget=constants.ROUGH_FUNCTIONS)

        return reviewed(task, searcher) if is_robust else Outcome(search := searcher(task), search.run())

    _, best, outliers, *_ = fitted(True)
    # The shapes of lines that were fitted in too small a basis would forbid what they left out.
    is_cut_short = best.is_cut_short and len(rows.x) > 1
    if len(best.hypothesis.components) > 1 and (is_cut_short or not _main_lines(best.hypothesis)):
        _, best, outliers, *_ = fitted(False)
    size = constants.ROUGH_LENIENCY * threshold(len(outliers), len(few))
    gate = gate_about(best, size, np.inf) if is_robust else Gate.open(1)
    if is_robust and system.warp:
        gate = replace(gate, reference=functools.partial(_at_stretched, best.point.field, system.warp))
    suspects = np.zeros(len(rows), bool)
    if len(few) < len(rows):
        suspects[gate.suspects(rows)] = True
    suspects[outliers] = True
    noise = float(best.point.noise[0] * few.all_weights.mean())
    noise = max(noise, 1e-10 * float(rows.y[0].var() or np.mean(rows.y[0] ** 2.0) or 1) * few.all_weights.mean())
    least, most = 1 / crowding(best.point), constants.MOST_BY_ROWS
    hypothesis = best.hypothesis
    decided = ranked(hypothesis.components, hypothesis.values, hypothesis.basis.torus.stretch, least, most)
    functions = max(hypothesis.size, min(2 * len(decided.frequencies), len(rows)))
    if lost_detail(best.point, best.is_cut_short):
        functions = max(functions, min(constants.MOST_EXACT, len(rows)))
    unexplained = noise / float(few.all_weights.mean() * few.y[0].var() + noise)
    each_outlier = threshold(len(outliers), len(few)) ** 2 + math.log(2 * math.pi * best.point.noise[0])
    value = in_the_units_of_readings(best) + len(outliers) * each_outlier
    return Sketch(noise, unexplained, hypothesis, functions, suspects, gate, best.point.field, value)


def _at_stretched(field: Field, warp: Warp, rows: Rows) -> np.ndarray:
    return field.at(warp.forward(rows), IDENTITY, anywhere=True)


def budget(system: System) -> int:
    """The most functions of the basis. Only the fields that depend on every axis use them all."""
    copies = sum(bool(system.depends(variable).all()) for variable in system.variables)
    return constants.SYSTEM_FUNCTIONS[min(system.domain.dimension, 3)] // max(copies, 1)


def is_crowded(sketches: Sequence[Sketch]) -> bool:
    """Whether the fields need so many functions that each must be well spent."""
    has_many = max(each.functions for each in sketches) >= constants.ROUGH_FUNCTIONS / 2
    return has_many and sketches[0].hypothesis.basis.torus.dimension > 1


def first_torus(system: System, sketches: Sequence[Sketch]) -> Torus:
    basis = min(sketches, key=lambda each: each.unexplained).hypothesis.basis
    turns = np.array(basis.extent) / basis.torus.stretch
    narrow = np.where(turns > constants.NARROW_FROM[1], *constants.SYSTEM_STRETCH)
    return Torus.around(system.domain, narrow if is_crowded(sketches) else 2)


def first_state(system: System, basis: Basis, relations: Sequence[Relation], unseen_size: float = 1.0) -> State:
    """Each field is level at the median of its own readings or conditions; or else where its equations are finite.

    One that would never leave zero starts at `unseen_size` times the size of the readings.
    """
    levels = np.full(len(system.variables), np.nan)
    for relation in relations:
        expression, jets = relation.expression, list(relation.expression.jets.values())
        is_direct = len(expression.atoms) == len(jets) == 1 and expression.is_linear and not jets[0].orders
        if (
            relation.rows is not None
            and is_direct
            and np.isnan(levels[field := system.variables.index(jets[0].variable)])
        ):
            at_zero, at_one = (float(expression.evaluate({jets[0]: value})) for value in (0.0, 1.0))
            levels[field] = (np.median(relation.rows.y[0]) - at_zero) / (at_one - at_zero)
    sizes = (float(np.sqrt(np.mean(each.rows.y[0] ** 2.0))) for each in relations if each.rows is not None)
    levels[stuck_at_zero(system, relations)] = unseen_size * (max(sizes, default=0) or 1)
    numbers = middles(system.numbers)
    numbers |= {source.strength.name: source.rate.number(numbers) for source in system.sources}
    for guess in (0.0, 1.0):
        state = State(system, basis, np.nan_to_num(levels, nan=guess), np.zeros((basis.size, len(levels))), numbers)
        if all(map(is_finite, (state.linearised(each, probes(system, each)) for each in relations))):
            return state
    raise ValueError("an expression is NaN or infinite where the fields are level, at their medians or at 0 or 1")


def with_trends(state: State, readings: Sequence[Relation]) -> State:
    """On a narrow torus, the slopes that best explain the linear readings, as a steady flow is in a stream function."""
    system = state.system
    linear = [(each, probes(system, each)) for each in readings if each.expression.is_linear]
    may_slope = np.transpose(list(map(system.depends, system.variables))) & ~system.domain.periodic[:, None]
    if not linear or system.sources or not may_slope.any() or (state.basis.torus.stretch >= 2).all():
        return state
    # Each kind counts alike. A field's own readings have a free level, and show the slope about their mean.
    sizes = [np.std(rows.y[0]) or 1.0 for _, rows in linear]

    def residuals(slopes: np.ndarray) -> np.ndarray:
        trial = replace(state, trends=slopes)
        parts = [trial.residuals(*each) / size for each, size in zip(linear, sizes, strict=True)]
        has_level = (not all(jet.orders for jet in each.expression.jets.values()) for each, _ in linear)
        return np.concatenate([own - free * own.mean() for own, free in zip(parts, has_level, strict=True)])

    units = np.eye(may_slope.size).reshape(-1, *may_slope.shape)[may_slope.ravel()]
    units *= (np.mean(sizes) / system.domain.width)[:, None]
    before = residuals(0 * units[0])
    design = np.transpose([residuals(unit) - before for unit in units])
    return replace(state, trends=np.tensordot(np.linalg.lstsq(design, -before, rcond=1e-9)[0], units, 1))


def stuck_at_zero(system: System, relations: Sequence[Relation]) -> list[int]:
    """The fields that no rows see, and that enter an equation as a square does."""
    seen = {variable for each in relations if each.rows is not None for variable in each.expression.variables}
    return [
        field
        for field, variable in enumerate(system.variables)
        if variable not in seen and any(_is_stuck_at_zero(each.expression, variable) for each in relations)
    ]


def _is_stuck_at_zero(expression: Expression, variable: Variable) -> bool:
    """Whether it has the field, but no slope along it where the field is zero."""
    own = [symbol for symbol, jet in expression.jets.items() if jet.variable == variable]
    return bool(own) and all(expression.formula.diff(symbol).subs(dict.fromkeys(own, 0)) == 0 for symbol in own)


def is_finite(relation: Linearised) -> bool:
    arrays = [relation.target, relation.columns, *(part.multiplier for part in relation.parts)]
    return all(np.isfinite(array).all() for array in arrays)


def probes(system: System, relation: Relation) -> Rows:
    return Rows.at(system.domain.scatter(_POINTS)) if relation.rows is None else relation.rows.sample(_POINTS)


def first_priors(system: System, sketches: Sequence[Sketch]) -> tuple[list[FieldPrior], dict[str, float]]:
    """Each like the best sketch, of about unit variance and smooth enough for the derivatives in use; and values.

    Where lines carry most of the readings, what is left differs between them, and each sketch gives its own.
    """
    order = max(each.order for each in (*system.observed, *(belief.expression for belief in system.beliefs)))
    best = min(sketches, key=lambda each: each.unexplained)
    richest = max((each.hypothesis for each in sketches), key=lambda own: len(_main_lines(own)))
    parts = [_in_its_units(richest, line) for line in _main_lines(richest)]
    others = (_in_its_units(each.hypothesis, each.hypothesis.components[0]) for each in (sketches if parts else [best]))
    parts = [*others, *parts]
    priors: list[FieldPrior] = []
    values: dict[str, float] = {}
    for field, variable in enumerate(system.variables):
        axes, components = system.depends(variable), []
        for number, (component, known) in enumerate(parts):
            own, settings = component.renamed(f"field {field} part {number}", known)
            for axis in np.flatnonzero(~axes)[::-1].tolist():
                own, settings = own.along("", axis, settings)
            if isinstance(own, Matern):
                settings[own.order] = max(settings[own.order], math.log(order + 0.5))
            components.append(own)
            values |= settings
        priors.append(FieldPrior.about(tuple(components), axes, values))
    return priors, values


def _in_its_units(hypothesis: Hypothesis, component: Component) -> tuple[Component, Values]:
    """With values in which the largest component has unit variance."""
    largest = max(hypothesis.values[each.size] for each in hypothesis.components)
    return component, {**hypothesis.values, component.size: hypothesis.values[component.size] - largest}


def _main_lines(hypothesis: Hypothesis) -> list[Line]:
    """All or none. Faint ones are most often what a small basis makes of a sharp feature."""
    lines = [own for own in hypothesis.components if isinstance(own, Line)]
    rest = hypothesis.values[hypothesis.components[0].size]
    return lines if any(hypothesis.values[line.size] > rest - 1 for line in lines) else []


def balanced(
    state: State, priors: list[FieldPrior], values: dict[str, float], relations: Sequence[Relation], known: set[int]
) -> set[int]:
    """Scales each field that is not `known`, so that its terms are as large as the rest of a relation that has it.

    It changes the priors and their values, and returns the fields that now have a scale.
    """
    layout, known = state.layout, set(known)
    omega = layout.basis.per_function(layout.basis.omega)
    linear = [(each, state.linearised(each, probes(state.system, each))) for each in relations]
    for _ in priors:
        for relation, own in linear:
            sizes = np.zeros(len(priors))
            for field, piece, multiplier in own.parts:
                gains = abs(piece.symbol(layout.of_field(field, omega))) ** 2
                sizes[field] += np.mean(multiplier**2) * gains @ priors[field].variances(layout, field, values)
            residuals = state.residuals(relation, probes(state.system, relation))
            rest = float(np.mean(residuals**2) + sizes[list(known)].sum() * (relation.rows is None))
            for field in np.flatnonzero(sizes > 0).tolist() if rest > 0 else ():
                if field not in known:
                    prior = priors[field]
                    for component in prior.components:
                        values[component.size] += math.log(rest / sizes[field])
                    priors[field] = FieldPrior.about(prior.components, prior.axes, values)
                    known.add(field)
    return known


def with_guessed_numbers(state: State, known: set[int]) -> State:
    """Those that best obey the equations whose fields the readings have shown."""
    system = state.system
    equations = [
        (each, probes(system, each))
        for each in system.equations
        if each.expression.unknowns
        and {system.variables.index(jet.variable) for jet in each.expression.jets.values()} <= known
    ]
    unknowns = sorted({unknown for each, _ in equations for unknown in each.expression.unknowns})
    if not unknowns or system.sources:
        return state
    fixed = [(each.expression, state.arguments(each, rows)) for each, rows in equations]

    def residuals(numbers: dict[str, float]) -> np.ndarray:
        parts = []
        for (expression, arguments), (_, rows) in zip(fixed, equations, strict=True):
            moved = arguments | state.varying(expression, rows, {**state.numbers, **numbers})
            parts.append(np.broadcast_to(expression.evaluate(moved), len(rows)))
        return np.nan_to_num(np.array(parts), nan=1e100, posinf=1e100, neginf=1e100)

    candidates = _ranges(unknowns).scatter(constants.SCAN * len(unknowns) ** 2)
    sizes = np.quantile(
        [np.sqrt(np.mean(residuals(_named(unknowns, x)) ** 2, axis=1)) for x in candidates], 0.1, axis=0
    )

    def scaled(x: np.ndarray) -> np.ndarray:
        return np.ravel(residuals(_named(unknowns, x)) / (sizes[:, None] + 1e-300))

    nearest = min(candidates, key=lambda x: float(np.sum(scaled(x) ** 2)))
    ranges = _ranges(unknowns)
    # It stays clear of the ends, where a rough fit often puts it, and from where steps would be slow.
    bounds = ranges.lower + 0.05 * ranges.width, ranges.upper - 0.05 * ranges.width
    x = scipy.optimize.least_squares(scaled, np.clip(nearest, *bounds), bounds=bounds, max_nfev=30).x
    return replace(state, numbers=state.numbers | _named(unknowns, x))


def scattered_values(unknowns: Sequence[Bounds], count: int) -> list[dict[str, float]]:
    """Spread over their ranges."""
    return [_named(unknowns, x) for x in _ranges(unknowns).scatter(count)]


def _ranges(unknowns: Sequence[Bounds]) -> Box:
    parameters = list(map(unknown_parameter, unknowns))
    return Box([each.low for each in parameters], [each.high for each in parameters])


def _named(unknowns: Sequence[Bounds], x: np.ndarray) -> dict[str, float]:
    return unknown_values(unknowns, {f"unknown {unknown.name}": own for unknown, own in zip(unknowns, x, strict=True)})
