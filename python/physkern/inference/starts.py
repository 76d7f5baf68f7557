"""Where a search begins. Each start is set by what it does to the rows, and so has no units of its own."""

import math
from dataclasses import replace

import numpy as np
import scipy.optimize

from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.hypothesis import FACE_STRETCH, Face, Hypothesis
from physkern.inference.model import DOMAIN_NORM, PHYSICS, Model, Task, condition_name, noise_weights
from physkern.inference.noise import possible_drifts, possible_offsets
from physkern.inference.objective import evaluate
from physkern.inference.parameters import Values, unknown_parameter
from physkern.inference.problem import Problem
from physkern.inference.resolution import ranked
from physkern.inference.source import Source
from physkern.inference.spectra import Component
from physkern.model.domains import Box
from physkern.spaces.basis import Basis, ball_of_size, lexicographic
from physkern.spaces.faces import root_count
from physkern.spaces.torus import Torus


def plain_start(task: Task, basis: Basis, component: Component) -> Hypothesis:
    """No beliefs yet, and each parameter at the centre of its prior."""
    parameters = [*component.parameters, *map(unknown_parameter, task.problem.unknowns), *noise_weights(task.source)]
    values = {parameter.name: parameter.centre for parameter in parameters} | {DOMAIN_NORM: 0.0}
    hypothesis = Hypothesis(basis, (component,), {**values, **task.given})
    if component.size in task.given:
        return hypothesis
    model = Model(task, hypothesis)
    signal = constants.FIRST_SIGNAL if model.known_noise is None else 1 + model.variance.mean() / model.known_noise
    variance = model.spectral(model.variances(hypothesis.values)).sum() or 1.0
    return hypothesis.with_values({component.size: math.log(signal * model.count / variance)})


def moved(hypothesis: Hypothesis, count: int, source: Source, problem: Problem) -> Hypothesis | None:
    """One that was found for `count` rows, as a start for those of a source in another box of the same widths."""
    if problem.conditions or callable(problem.source) or (hypothesis.faces and not source.instruments):
        return None
    hypothesis = replace(hypothesis, waves=tuple(hypothesis.faces))
    basis = Basis(Torus.around(problem.domain, hypothesis.basis.torus.stretch), hypothesis.basis.frequencies)
    own_count = len(source.instruments[0]) if source.instruments else source.sums(basis).count
    # Variances are in units of the noise over the count of rows, and so weights are in the inverse.
    step = math.log(own_count / count)
    values = {spectrum.size: hypothesis.values[spectrum.size] + step for spectrum in hypothesis.spectra}
    values |= {name: hypothesis.values[name] - step for name in hypothesis.beliefs}
    possible = (*possible_offsets(source.instruments), *possible_drifts(source.instruments, bool(hypothesis.beliefs)))
    errors = tuple(error for error in hypothesis.errors if error in possible)
    return replace(hypothesis, basis=basis, errors=errors).with_values(values)


def stated_beliefs(task: Task) -> tuple[str, ...]:
    names = [PHYSICS] * (task.problem.operator is not None)
    names += map(condition_name, range(len(task.problem.conditions)))
    return tuple(name for name in names if task.given.get(name) != -math.inf)


def with_strength(task: Task, hypothesis: Hypothesis, strength: float, only: str | None = None) -> Hypothesis:
    """Every weight that is to be chosen, or only one, at this strength."""
    model = Model(task, hypothesis)
    variances = model.spectral(model.variances(hypothesis.values))
    weights = {}
    for term in model.beliefs:
        if term.weight in model.chosen_beliefs and only in (None, term.weight):
            diagonal = term.quadratic(hypothesis.values).diagonal
            weights[term.weight] = strength - math.log(diagonal @ variances[: len(diagonal)] or 1.0)
    return hypothesis.with_values(weights)


def can_have_faces(task: Task) -> bool:
    operator = task.problem.operator
    is_stated = operator is not None and PHYSICS in stated_beliefs(task) and not operator.has_functions
    return is_stated and bool(task.source.instruments)


def with_faces(task: Task, hypothesis: Hypothesis, plain: Point) -> Hypothesis:
    """Waves from every face. Along it they look like the plain fit, and together they explain as much of the rows."""
    problem, torus = task.problem, hypothesis.basis.torus
    assert problem.operator is not None
    (equation,) = problem.operator.substitute(plain.model.unknowns(hypothesis.values)).pieces()
    first = ball_of_size(torus.dimension - 1, constants.FIRST_FACE_FUNCTIONS * (torus.dimension - 1))
    faces, values = [], dict(hypothesis.values)
    for axis in np.flatnonzero(~torus.periodic).tolist():
        stretch = np.delete(np.where(torus.periodic, 1, np.maximum(FACE_STRETCH, torus.stretch)), axis)
        turns = np.delete(hypothesis.basis.frequencies / torus.stretch, axis, axis=1)
        frequencies = first
        for root in range(root_count(equation, axis)):
            face = Face((), stretch, first, axis, root)
            for component in hypothesis.components if len(stretch) else hypothesis.components[:1]:
                if not component.is_anchored or axis in component.across:
                    face, own = face.with_copy(component, hypothesis.values)
                    values |= own
            if len(stretch) and not root:
                most = len(lexicographic(np.rint(turns * stretch).astype(np.intp)))
                wanted = ranked(face.components, values, stretch, constants.LEAST_VARIANCE, most).frequencies[:most]
                frequencies = lexicographic(np.concatenate([first, wanted]))
            faces.append(replace(face, frequencies=frequencies))
    if not faces or replace(hypothesis, waves=tuple(faces)).size > constants.MOST_EXACT:
        return hypothesis
    components = tuple(
        component for component in hypothesis.components if not (component.across and torus.dimension > 1)
    )
    is_stationary = problem.source == 0
    hypothesis = replace(
        hypothesis, components=components, waves=tuple(faces), values=values, is_stationary=is_stationary
    )

    model = Model(task, replace(hypothesis, beliefs=()))
    seen = model.visibility(values) * model.variances(values)
    signal = model.count * float(np.mean(1 + model.variance / plain.noise)) / len(faces)
    for face, own_functions in zip(faces, model.slices[1:], strict=True):
        for component in (each for each in face.components if not each.is_anchored):
            values[component.size] += math.log(signal / max(seen[own_functions].sum(), 1e-60))
    return hypothesis.with_values(values)


def guessed_unknowns(task: Task, hypothesis: Hypothesis, plain: Point) -> Values:
    """The most probable of values over their ranges, and of those that a fit without physics obeys best."""
    problem = task.problem
    parameters = list(map(unknown_parameter, problem.unknowns))
    ranges = Box([parameter.low for parameter in parameters], [parameter.high for parameter in parameters])
    points = problem.domain.scatter(500)

    def named(x: np.ndarray) -> dict[str, float]:
        return {parameter.name: float(value) for parameter, value in zip(parameters, x, strict=True)}

    def residual(x: np.ndarray) -> float:
        return float(problem.residuals(plain.field, plain.model.unknowns(named(x)), points)[0].sum())

    def objective(x: np.ndarray) -> float:
        """With beliefs of modest strength, whose peak is broad."""
        trial = with_strength(task, hypothesis.with_values(named(x)), constants.LIKELY_STRENGTH)
        return found.value if (found := evaluate(Model(task, trial), trial.values)) else math.inf

    guesses = list(ranges.scatter(constants.SCAN * ranges.dimension))
    if problem.operator is not None and problem.operator.unknowns:
        bounds = scipy.optimize.Bounds(ranges.lower, ranges.upper)
        options = {"xatol": 1e-7, "fatol": np.inf}
        nearest = min(guesses, key=residual)
        guesses.append(
            scipy.optimize.minimize(residual, nearest, method="Nelder-Mead", bounds=bounds, options=options).x
        )
    return named(min(guesses, key=objective))
