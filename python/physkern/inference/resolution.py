"""Which waves are worth having: those to which the spectra give a variance that the rows could see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.hypothesis import Hypothesis, Waves
from physkern.inference.model import PHYSICS, Task, exact_budget
from physkern.inference.parameters import Values, unknown_values
from physkern.inference.spectra import Component, Matern, total_log_density
from physkern.spaces.basis import Basis, ball_of_size, is_new, lexicographic, within_ellipsoid
from physkern.spaces.torus import Torus


class Resolved(NamedTuple):
    hypothesis: Hypothesis
    gain: float  # what the new functions are expected to bring
    lost: float = 0.0  # the same for those that a budget kept out


@dataclass(frozen=True)
class Ranked:
    """Frequencies, the most variable first."""

    frequencies: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls, components: Sequence[Component], values: Values, stretch: np.ndarray, frequencies: np.ndarray
    ) -> Ranked:
        variances = np.exp(total_log_density(components, frequencies / stretch, values)) / stretch.prod()
        return cls(frequencies, variances).in_order()

    def in_order(self) -> Ranked:
        """Rounding errors break no ties, so that a change of units changes no basis."""
        return self[np.argsort(-np.log(self.variances).round(3), kind="stable")]

    def __add__(self, other: Ranked) -> Ranked:
        return Ranked(
            np.concatenate([self.frequencies, other.frequencies]), np.concatenate([self.variances, other.variances])
        )

    def __getitem__(self, at: slice | np.ndarray) -> Ranked:
        return Ranked(self.frequencies[at], self.variances[at])

    def gain(self, density: float) -> float:
        """Of admitting them, if the spectrum is right and the rows have this density on the torus."""
        ratios = self.variances * density
        return 2 * float(np.sum(ratios - np.log1p(ratios))) / density


def first_frequencies(dimension: int, share: float = 1.0) -> np.ndarray:
    """Every basis has these. They let a smooth field return around the torus, whatever their variance."""
    if dimension not in constants.FIRST_REACH:
        return ball_of_size(dimension, int(share * constants.FIRST_FUNCTIONS))
    return lexicographic(
        within_ellipsoid(np.full(dimension, constants.FIRST_REACH[dimension] * share ** (1 / dimension)))
    )


def ranked(components: Sequence[Component], values: Values, stretch: np.ndarray, least: float, most: int) -> Ranked:
    """Those whose variance exceeds `least`; but of each component, not many more than `most`."""
    floor = math.log(least * stretch.prod())
    windows = []
    for component in components:
        centre, semi_axes = component.window(values, floor)
        windows.append(
            np.rint(centre * stretch).astype(np.intp) + _ellipsoid_up_to(semi_axes * stretch + 0.5, 4 * most)
        )
    waves = Ranked.of(components, values, stretch, lexicographic(np.concatenate(windows)))
    return waves[waves.variances > least]


def under_physics(task: Task, hypothesis: Hypothesis, torus: Torus, waves: Ranked) -> Ranked:
    """The variance that is left to each wave deep inside the domain."""
    problem = task.problem
    if PHYSICS not in hypothesis.beliefs or problem.operator is None:
        return waves
    operator = problem.operator.substitute(unknown_values(problem.unknowns, hypothesis.values))
    points = problem.domain.scatter(64) if operator.has_functions else torus.center[None]
    squares = operator.mean_square_symbol(points, waves.frequencies * (2 * np.pi / torus.period))
    narrowing = math.exp(hypothesis.values[PHYSICS]) * torus.volume * squares
    variances = 1 / (1 / waves.variances + narrowing)
    return Ranked(waves.frequencies, variances).in_order()


def _ellipsoid_up_to(semi_axes: np.ndarray, count: int) -> np.ndarray:
    """Its integer points; or, if they are far more than `count`, those of a smaller one of the same shape."""
    scales = 1.1 ** -np.arange(max(0.0, math.log(semi_axes.max(initial=1), 1.1)) + 2)
    boxes = np.log(2 * np.floor(np.outer(scales, semi_axes)) + 1).sum(axis=1)
    step = int(np.argmax(boxes <= math.log(2 * count)))
    while len(points := within_ellipsoid(scales[step] * semi_axes)) < count and step > 0:
        step -= 1
    return points


def crowding(point: Point) -> float:
    """The density of the rows where they lie, over that of rows spread evenly on the torus."""
    sums, basis = point.model.sums, point.model.basis
    even = basis.torus.volume / point.model.problem.domain.volume
    if not point.model.task.source.is_plain:  # the faintest quarter of the basis stands for the waves beyond it
        seen = point.model.visibility(point.values)
        return even * float(seen[np.argsort(point.variances[: basis.size])[: basis.size // 4 + 1]].mean()) + 1e-30
    if not sums.boxed:
        return even
    within = tuple(slice(2 * own - m, 2 * own + m + 1) for own, m in zip(sums.basis.extent, basis.extent, strict=True))
    return max(even, float(np.sum(abs(sums.of_weights[within] / sums.weight) ** 2 - 1 / sums.count)))


def pruned(point: Point) -> Hypothesis:
    """Without the components that do nothing, and the waves that have none left."""
    model, hypothesis = point.model, point.hypothesis
    decided = point.precisions * point.narrowing
    faint = constants.IDLE_SHARE * model.count * float(np.mean(model.variance / point.noise))

    def busy(components: tuple[Component, ...]) -> tuple[Component, ...]:
        kept = []
        for component in components:
            shares = point.variance_slopes[model.index[component.size]]
            is_felt = component.is_anchored or (not component.cost and shares @ point.variances > faint)
            if is_felt or shares @ decided > constants.IDLE_DIMENSION:
                kept.append(component)
        return tuple(kept)

    waves = (replace(own, components=busy(own.components)) for own in hypothesis.waves)
    components = (hypothesis.components[0], *busy(hypothesis.components[1:]))
    return replace(hypothesis, components=components, waves=tuple(own for own in waves if own.components))


def resolve(
    task: Task,
    hypothesis: Hypothesis,
    point: Point,
    ceiling: Basis | None,
    budget: int,
    jumps: bool = False,
) -> Resolved:
    """The hypothesis with the functions that its spectra call for, as far as one round of growth goes.

    `point` is the latest fit, which tells how densely the rows lie.
    """
    budget = largest_size(task, point, budget, hypothesis)
    others, gain, lost = list(hypothesis.waves), 0.0, 0.0
    offers = [_offer_of(waves, hypothesis.values, point) for waves in others]
    for index in np.argsort([-own for _, own in offers]):
        wider, own = offers[index]
        if own < constants.LEAST_GAIN:
            continue
        if hypothesis.basis.size + sum(waves.size for waves in others) + wider.size - others[index].size <= budget:
            others[index], gain = wider, gain + own
        else:
            lost += own
    grown = _resolve_basis(
        task, hypothesis, crowding(point), ceiling, budget - sum(waves.size for waves in others), gain, jumps
    )
    # No growth explains more than the residuals hold.
    return Resolved(
        replace(grown.hypothesis, waves=tuple(others)), min(gain + grown.gain, point.model.count / 3), lost + grown.lost
    )


def largest_size(task: Task, point: Point, budget: int, hypothesis: Hypothesis) -> int:
    """The approximate evidence knows no faces and no shared errors, and needs rows enough to decide the detail."""
    needs_rows = hypothesis.waves or hypothesis.errors or not task.source.is_plain
    must_be_exact = needs_rows or (task.may_split and hypothesis.beliefs)  # windows are the quicker way
    return min(budget, max(exact_budget(task, hypothesis), 0 if must_be_exact else point.model.count))


def may_stretch(task: Task, hypothesis: Hypothesis, ceiling: Basis | None) -> bool:
    """Given modes, a Sobolev norm and a stream's sums each fix the torus."""
    return task.source.is_rereadable and ceiling is None and isinstance(hypothesis.components[0], Matern)


def _stretch_for(waves: Ranked, torus: Torus, density: float) -> np.ndarray:
    """Narrow along an axis with many turns. Wide along one with so few that the first frequencies still hold them."""
    turns = abs(waves.frequencies[waves.variances * density > 1]).max(axis=0, initial=0) / torus.stretch
    roomy = constants.FIRST_REACH.get(torus.dimension, 0) / (turns + constants.SPARE_TURNS)
    is_wavy = turns > constants.NARROW_FROM[min(torus.dimension, 3)]
    is_wavy &= len(waves.frequencies) > constants.FIRST_FUNCTIONS
    return np.where(is_wavy, constants.NARROW_STRETCH, np.clip(np.floor(roomy), 2, constants.WIDEST_STRETCH))


def widened(task: Task, point: Point) -> Hypothesis:
    """On as wide a torus as costs nothing."""
    hypothesis, torus, density = point.hypothesis, point.model.basis.torus, crowding(point)
    waves = ranked(hypothesis.components, point.values, torus.stretch, 1 / density, len(hypothesis.basis.frequencies))
    wider = Torus.around(task.problem.domain, np.maximum(torus.stretch, _stretch_for(waves, torus, density)))
    if wider == torus:
        return hypothesis
    return resolve(
        task,
        replace(hypothesis, basis=Basis(wider, first_frequencies(torus.dimension))),
        point,
        None,
        constants.ROUGH_FUNCTIONS,
        True,
    ).hypothesis


def _offer_of(waves: Waves, values: Values, point: Point) -> tuple[Waves, float]:
    if not len(waves.stretch):
        return waves, 0.0
    # How well the rows see the waves that there are: the new ones are taken to be like the faintest quarter.
    density = float(waves.stretch.prod())
    for known, own in zip(point.hypothesis.waves, point.model.slices[1:], strict=True):
        if known.name == waves.name:
            seen = point.model.visibility(point.values)[own].reshape(2, -1).sum(axis=0)
            density *= seen[np.argsort(point.variances[own][: len(seen)])[: len(seen) // 4 + 1]].mean() + 1e-30
    most = int(constants.GROWTH * len(waves.frequencies))
    wanted = ranked(waves.components, values, waves.stretch, constants.LEAST_VARIANCE / density, most)
    new = wanted[is_new(wanted.frequencies, waves.frequencies)][: most - len(waves.frequencies)]
    wider = replace(waves, frequencies=lexicographic(np.concatenate([waves.frequencies, new.frequencies])))
    return wider, new.gain(density) * density / waves.stretch.prod()


def _resolve_basis(
    task: Task,
    hypothesis: Hypothesis,
    density: float,
    ceiling: Basis | None,
    room: int,
    rival_gain: float,
    jumps: bool,
) -> Resolved:
    """It keeps the waves that still matter, since a spectrum that was fitted in too small a basis can be far off."""
    old, least = hypothesis.basis, constants.LEAST_VARIANCE / density

    exact = exact_budget(task, hypothesis)
    # A large basis that is cut short takes the rest for white noise, and so distorts its spectrum.
    is_large, leap = old.size > exact, constants.LONGEST_LEAP if room > exact else constants.MOST_EXACT

    def effective(torus: Torus, waves: Ranked) -> Ranked:
        waves = under_physics(task, hypothesis, torus, waves) if hypothesis.is_stationary else waves
        return waves[waves.variances > least]

    def beyond(torus: Torus, kept: Ranked) -> Ranked:
        """As many again; or for a jump, all that the rows will decide. A large basis always jumps."""
        most = int((constants.GROWTH - 1) * len(old.frequencies))
        furthest = max(most, min(room // 2, leap) * (jumps or is_large))
        waves = ranked(hypothesis.components, hypothesis.values, torus.stretch, least, len(kept.frequencies) + furthest)
        waves = effective(torus, waves[is_new(waves.frequencies, kept.frequencies)])
        return waves[: max(most, min(furthest, np.count_nonzero(waves.variances * density > 1)))]

    def moved_to(torus: Torus) -> Ranked:
        frequencies = lexicographic(np.rint(old.frequencies * torus.stretch / old.torus.stretch).astype(np.intp))
        return effective(torus, Ranked.of(hypothesis.components, hypothesis.values, torus.stretch, frequencies))

    torus = old.torus
    kept = moved_to(torus)
    new = beyond(torus, kept)
    gain = new.gain(density)
    if gain < max(constants.LEAST_GAIN, constants.WORTHWHILE_PER_DIMENSION * rival_gain):
        new, gain = new[:0], 0.0
    elif may_stretch(task, hypothesis, ceiling):
        torus = Torus.around(task.problem.domain, np.minimum(torus.stretch, _stretch_for(kept + new, torus, density)))
        if torus != old.torus:
            kept = moved_to(torus)
            new = beyond(torus, kept)
    waves = kept + new

    floor = first_frequencies(
        torus.dimension, constants.FACES_LEAVE if hypothesis.faces and hypothesis.is_stationary else 1
    )
    waves = waves[is_new(waves.frequencies, floor)]
    frequencies = np.concatenate([floor, waves.frequencies])
    allowed = np.ones(len(frequencies), bool) if ceiling is None else ~is_new(frequencies, ceiling.frequencies)
    # The frequencies come in order of merit, so the budgets cut them where the first of them is spent.
    grids = np.log(4 * np.maximum.accumulate(abs(frequencies) * allowed[:, None]) + 1).sum(axis=1)
    largest = constants.LARGEST_GRID.get(torus.dimension, constants.LARGEST_GRID_BEYOND)
    functions = 2 * np.cumsum(allowed)
    is_small = (functions <= constants.MOST_EXACT) & (torus.dimension not in constants.LARGEST_GRID)
    allowed &= (functions <= room) & ((grids <= math.log(largest)) | is_small)
    allowed[0] = True
    lost = waves[~allowed[len(floor) :]].gain(density)
    return Resolved(
        replace(hypothesis, basis=Basis(torus, lexicographic(frequencies[allowed]))), max(0, gain - lost), lost
    )
