"""Score tests for what a fit lacks: a line, a second scale or a patch. The objective has the last word on each."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.optimize

from physkern.assembly.sums import transforms_of
from physkern.data.neighbours import shared_between
from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.noise import Whitener
from physkern.inference.patches import likeliest_patch
from physkern.inference.resolution import crowding
from physkern.inference.spectra import Component, Line, Matern
from physkern.model.operators import IDENTITY
from physkern.solvers.dense import product
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis

_ACROSS = 2  # modes on the other axes of a survey along one
_SURVEY_TOLERANCE = 1e-3
_ALIAS = 0.7  # a line between two frequencies of the torus loses up to this much of its power to each


class Survey(NamedTuple):
    """For each frequency: what the rows can still tell of it, and its power in the residuals as χ² of two degrees."""

    turns: np.ndarray
    information: np.ndarray  # 1 where all the rows see a wave that the fit lacks
    power: np.ndarray


class Proposal(NamedTuple):
    gain: float  # as the test foresees it
    component: Component
    values: dict[str, float]
    survey: Survey | None = None  # of a second scale


def proposals(
    point: Point, hypothesis: Hypothesis, with_scales: bool
) -> list[tuple[float, Callable[[], list[Hypothesis]]]]:
    """The gain foreseen for each, and where its search may start. Lines come first, as they cost the least."""
    inside, is_reliable = _within_the_basis(point)
    known = point.model.basis.frequencies[is_reliable]
    surveys = [Survey(*map(np.concatenate, zip(inside, outside, strict=True))) for outside in _beyond(point, known)]
    found = []
    for propose in (_lines, _second_scales)[: 1 + with_scales]:
        each = [own for survey in surveys or [inside] if len(survey.power) and (own := propose(point, survey))]
        found += max(each, key=lambda rivals: rivals[0].gain, default=[])
    starts: list[tuple[float, Callable[[], list[Hypothesis]]]]
    starts = [(proposal.gain, functools.partial(_starts, point, hypothesis, proposal)) for proposal in found]
    if with_scales and (patch := likeliest_patch(point)):
        starts.append((patch.gain, functools.partial(list, [patch.hypothesis])))
    return starts


def serial_score(point: Point) -> float:
    """How clearly the residuals of neighbours along a series agree, in standard deviations."""
    scores = [0.0]
    for instrument in point.model.task.source.instruments:
        if instrument.series is not None and instrument.series.times is not None:
            design = point.model.raw_design(instrument, point.values)
            residuals = design.values - product(design.features, point.theta)
            later = np.flatnonzero(np.isfinite(instrument.series.gaps))
            scores.append(shared_between(residuals[later - 1], residuals[later]).correlation * math.sqrt(len(later)))
    return max(scores)


def _starts(point: Point, hypothesis: Hypothesis, proposal: Proposal) -> list[Hypothesis]:
    """Beside the others. A scale that explains most of the residuals may also take the first one's place, since that
    was fitted in far too small a basis.
    """
    component, values = proposal.component, proposal.values
    if proposal.survey is None or proposal.gain < point.model.count / 3 or hypothesis.faces:
        return [_with(hypothesis, component, values)]
    values, remaining = _by_whittle(point, proposal)
    values[component.size] -= math.log(remaining)
    pairs = zip(hypothesis.components[0].parameters, component.parameters, strict=True)
    return [
        _with(hypothesis, component, values),
        hypothesis.with_values({own.name: values[new.name] for own, new in pairs}),
    ]


def _within_the_basis(point: Point) -> tuple[Survey, np.ndarray]:
    """With a mask of the frequencies that it covers."""
    basis, precisions = point.model.basis, point.precisions
    pulls = (precisions[:, None] * (point.theta - point.mean))[: basis.size]
    both = basis.to_complex((precisions**2 * point.narrowing)[: basis.size])
    # Where the prior leaves a wave no room, or the rows cannot tell it from a constant, these are mere rounding errors.
    is_reliable = (point.variances[: len(both)] > 1e-6) & (both.real - both.imag > 1e-14)
    information = np.where(is_reliable, (both.real - both.imag) / 2, np.inf)
    power = (abs(basis.to_complex(pulls)) ** 2 * (point.model.count / point.noise)).mean(axis=1) / information
    turns = basis.frequencies / basis.torus.stretch
    return Survey(turns[is_reliable], information[is_reliable], power[is_reliable]), is_reliable


def _beyond(point: Point, known: np.ndarray) -> Iterator[Survey]:
    """From the sums of all rows as far as they reach, and from the sample in long boxes and in a wide one."""
    model, source, basis = point.model, point.model.task.source, point.model.basis
    torus, dimension = basis.torus, basis.torus.dimension
    is_direct = all(first.operator == IDENTITY and first.is_at_points for first in source.instruments[:1])
    if dimension not in constants.FIRST_PASS or not model.sums.boxed or not is_direct:
        return
    if not source.is_whole:
        data = model.sums.form(model.sums.basis)
        theta = np.zeros_like(data.rhs)
        theta[basis.positions_in(data.basis)] = point.theta
        yield _survey(
            point, known, data.basis, _mixed(data.rhs - multiplier(data, theta.shape[1])(theta), point), model.count
        )
    if (rows := source.sample) is None or len(rows) < 2:
        return
    fitted = point.field.at(source.instruments[0].rows if source.instruments else rows, IDENTITY, anywhere=True)
    residuals = rows.values - fitted
    if source.instruments:  # on the scale of the noise, and without what sensors share
        errors = [error for error in point.hypothesis.errors if error.instrument == 0]
        residuals = Whitener(source.instruments[0], errors, point.values)(residuals)
        residuals *= np.sqrt(point.readings[0][1] / source.instruments[0].relative_weights)[:, None]
    rows = replace(rows, y=list(_mixed(residuals, point).T))
    # Scattered rows can show a line that turns several times between them, and crowded ones finer detail still.
    count = len(rows) * max(1.0, crowding(point) / torus.stretch.prod())
    longest = min(
        count * (4 if dimension == 1 else 0.5), constants.SURVEY_FUNCTIONS / 2 / (2 * _ACROSS + 1) ** (dimension - 1)
    )
    shapes = list(np.where(np.eye(dimension), longest, _ACROSS))
    if dimension > 1:
        shapes.append(np.full(dimension, min(4 * count, constants.SURVEY_FUNCTIONS) ** (1 / dimension) / 2))
    for modes in shapes:
        box = Basis.box(torus, modes.astype(int).tolist())
        sums = box.pick(transforms_of(box, rows, rows.y, 1, _SURVEY_TOLERANCE)) / rows.all_weights.sum()
        yield _survey(point, known, box, box.to_real(box.scale[:, None] * sums), len(rows))


def _mixed(residuals: np.ndarray, point: Point) -> np.ndarray:
    """In units of the noise. Many targets give way to a few random sums of them, which have the same mean power."""
    scaled, most = residuals / np.sqrt(point.noise), constants.MOST_SEPARATE_TARGETS
    if (targets := len(point.noise)) <= most:
        return scaled
    return scaled @ np.random.default_rng(0).choice([-1, 1], (targets, most)) / math.sqrt(targets)


def _survey(point: Point, known: np.ndarray, box: Basis, residuals: np.ndarray, count: int) -> Survey:
    """`residuals` holds their mean product with each function of a box."""
    own = known[(abs(known) <= box.extent).all(axis=1)]
    outside = np.ones(len(box.frequencies), bool)
    outside[np.ravel_multi_index(tuple((own + box.extent).T), [2 * m + 1 for m in box.extent]) - box.size // 2] = False
    outside[0] = False
    power = (abs(box.to_complex(residuals)[outside]) ** 2 * count).mean(axis=1)
    return Survey(box.frequencies[outside] / box.torus.stretch, np.full(len(power), count / point.model.count), power)


def _lines(point: Point, survey: Survey) -> list[Proposal]:
    """At the strongest frequency, and at the lowest that may be its alias on nearly regular rows."""
    least = 2 * math.log(len(survey.power)) + constants.COMPONENT_COST
    if survey.power.max() < least:
        return []
    fastest = point.model.task.visible_turns
    survey = survey._replace(power=survey.power * (abs(survey.turns) <= fastest).all(axis=1))
    if survey.power.max() < least:
        return []
    strong = np.flatnonzero(survey.power >= _ALIAS * survey.power.max())
    lowest = survey.turns[strong[np.linalg.norm(survey.turns[strong], axis=1).argmin()]]
    near = strong[(abs(survey.turns[strong] - lowest) <= 1).all(axis=1)]
    found = []
    for best in dict.fromkeys([near[survey.power[near].argmax()], survey.power.argmax()]):
        turns, power = survey.turns[best], survey.power[best]
        cost = constants.COMPONENT_COST + 2 * float(np.log1p(4 * abs(turns)).sum())
        line = Line(f"line {_next_number(point)}", fastest, cost)
        values = {line.size: math.log(power / survey.information[best])}
        values |= dict.fromkeys(line.lengths, constants.LENGTH[0])
        values |= dict(zip(line.frequencies, turns.tolist(), strict=True))
        found += [Proposal(power - cost, line, values)] * bool(power > cost)
    return found


def _second_scales(point: Point, survey: Survey) -> list[Proposal]:
    """If one of a ladder of lengths, in the shape of the survey, scores clearly."""
    cell, density = 1 / point.model.basis.torus.stretch.prod(), crowding(point)
    scale = Matern(f"scale {_next_number(point)}", survey.turns.shape[1], constants.COMPONENT_COST)
    values = {parameter.name: parameter.centre for parameter in scale.parameters}
    shape = np.minimum(constants.LENGTH[0], -np.log(np.pi * abs(survey.turns).max(axis=0) + 1))
    best, found = constants.CLEAR_SCORE, None
    for step in np.arange(0, constants.LENGTH[0] - shape.min(), 1.0):
        values |= dict(zip(scale.lengths, np.minimum(constants.LENGTH[0], shape + step).tolist(), strict=True))
        shares = cell * np.exp(scale.log_density(survey.turns, values)) * survey.information
        excess, spread = shares @ (survey.power - 2), 2 * math.sqrt(density * shares @ shares)
        if excess > best * spread:
            best, found = excess / spread, values | {scale.size: math.log(2 * excess / spread**2)}
    if found is None:
        return []
    # The score foresees the gain only for a faint component.
    ratios = density * cell * np.exp(scale.log_density(survey.turns, found)) * survey.information
    gain = cell * float(np.sum(survey.power * ratios / (1 + ratios))) - 2 * float(np.log1p(ratios).sum()) / density
    return [Proposal(gain - scale.cost, scale, found, survey)]


def _by_whittle(point: Point, proposal: Proposal) -> tuple[dict[str, float], float]:
    """The component that best fits the survey's powers, and the share of the noise variance that would remain."""
    component, survey = proposal.component, proposal.survey
    assert survey is not None
    names, centres, spreads, lows, highs = map(np.array, zip(*component.parameters, strict=True))
    density = crowding(point)
    seen = density / point.model.basis.torus.stretch.prod() * survey.information

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        values = dict(zip(names.tolist(), x, strict=False))
        log_density, along = component.with_slopes(survey.turns, values)
        signal, noise = seen * np.exp(log_density), math.exp(x[-1])
        expected, away = signal + noise, (x[:-1] - centres) / spreads
        slopes = (2 - survey.power / expected) / expected / density
        gradient = along @ (slopes * signal) + 2 * away / spreads
        value = np.sum(2 * np.log(expected) + survey.power / expected) / density + away @ away
        return value, np.append(gradient, noise * slopes.sum())

    start = np.append(component.setting(proposal.values), 0.0)
    bounds = [*zip(np.maximum(lows, start[:-1] - 10), np.minimum(highs, start[:-1] + 10), strict=True), (-5, 0)]
    x = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 25}).x
    return dict(zip(names.tolist(), x.tolist(), strict=False)), math.exp(x[-1])


def _next_number(point: Point) -> int:
    """Values are never dropped, so their count gives a fresh name."""
    return len(point.values)


def _with(hypothesis: Hypothesis, component: Component, values: dict[str, float]) -> Hypothesis:
    """In the basis and on every face. The search drops the copies that it does not need."""
    faces = []
    for face in hypothesis.faces:
        wider, own = face.with_copy(component, values) if len(face.stretch) else (face, {})
        faces.append(wider)
        values = values | own
    return replace(
        hypothesis, components=(*hypothesis.components, component), waves=(*faces, *hypothesis.patches)
    ).with_values(values)
