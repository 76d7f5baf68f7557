"""The one thing that the search minimises: −2 log of the evidence times the priors.

Parameters have normal priors, and further components a fixed cost. The other priors are on sizes that follow from the
parameters, and that mean the same in any units.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.special

from physkern.inference import constants
from physkern.inference.evidence import Point, Slopes
from physkern.inference.exact import ExactPoint
from physkern.inference.large import ForeseenPoint, LargePoint
from physkern.inference.model import AVERAGED_PHYSICS, Model
from physkern.inference.parameters import Values
from physkern.support.errors import ConvergenceError, IllConditionedError

_TINY = 1e-300


class Cost(NamedTuple):
    """A function of one size, with its first two derivatives."""

    value: float
    slope: float
    curvature: float


def rounded_v(size: float, below: float, above: float) -> Cost:
    """It rises at these rates on either side of zero."""
    share = float(scipy.special.expit(size))
    value = (below + above) * float(np.logaddexp(0, size)) - below * size
    return Cost(value, (below + above) * share - below, (below + above) * share * (1 - share))


def _levelling(size: float, rate: float, reach: float) -> Cost:
    """It rises at this rate above zero, and beyond `reach` only as the logarithm."""
    ramp = rounded_v(size, 0.0, 1.0)
    factor = rate / (1 + ramp.value / reach)
    return Cost(rate * reach * math.log1p(ramp.value / reach), factor * ramp.slope, factor * ramp.curvature)


def wall(size: float, stiffness: float) -> Cost:
    excess = max(size, 0.0)
    return Cost(stiffness * excess**2, 2 * stiffness * excess, 2 * stiffness * (excess > 0))


class Candidate:
    """A point, and the objective there."""

    def __init__(self, point: Point) -> None:
        self.point = point
        self.model = model = point.model
        self.hypothesis = point.hypothesis
        self.x = np.array([point.values[name] for name in model.index])
        self.converged = False
        self.is_cut_short = False  # whether a budget kept worthwhile functions out
        self.steps = 0
        self.lows = model.lows
        self.highs = model.highs
        self.step_cost = model.step_cost
        approximate = constants.FORESEEN_TOLERANCE if model.anchor else constants.APPROXIMATE_TOLERANCE
        each = constants.TOLERANCE_PER_FUNCTION if model.is_exact else approximate
        self.tolerance = each * min(self.hypothesis.size, model.count)
        self._away = (self.x - model.centres) / model.spreads
        self._variances = model.spectral(point.variances)
        # A term's strength is how far it narrows what the spectra allow: the log of Σ weight A_kk v_k.
        self._shares = {
            term.weight: weight * quadratic.diagonal * self._variances[: quadratic.size] + _TINY
            for term, weight, quadratic in point.readings + point.beliefs
        }
        self.strengths = {name: math.log(share.sum()) for name, share in self._shares.items()}

        self.value = point.evidence + float(self._away @ self._away)
        self.value += sum(component.cost for component in point.hypothesis.spectra)
        self.value += constants.SHARED_COST * len(point.hypothesis.errors)
        held = (p for error in point.hypothesis.errors for p in error.parameters if p.name not in model.index)
        self.value += sum(((point.values[p.name] - p.centre) / p.spread) ** 2 for p in held)
        self.value += constants.COMPONENT_COST * (AVERAGED_PHYSICS in point.hypothesis.beliefs)
        self.value += sum(cost.value for cost, _ in self._priors_on_sizes())

    def moved_to(self, x: np.ndarray) -> Candidate | None:
        return evaluate(self.model, {**self.point.values, **dict(zip(self.model.index, x.tolist(), strict=True))})

    def _priors_on_sizes(self) -> Iterator[tuple[Cost, Callable[[], np.ndarray]]]:
        """Each with the gradient of its size, which is found only if it is needed."""
        point, model = self.point, self.model
        if not len(self.x):
            return
        has_given_detail = any(spectrum.is_anchored for spectrum in self.hypothesis.spectra)
        likely = constants.LIKELY_STRENGTH + has_given_detail * constants.GIVEN_TRUST
        for name in model.chosen_beliefs:
            cost = rounded_v(self.strengths[name] - likely, constants.TRUST, constants.DOUBT)
            yield cost, functools.partial(self._strength_slopes, [name])

        # The evidence pushes on a limit with up to one unit for each function that the rows decide.
        stiffness = 2 + 0.2 * min(point.count, len(self._variances)) * len(point.noise)

        # Each block's variance, against that of the readings.
        signal = float(np.mean(np.log(model.count * (1 + model.variance / point.noise))))
        for block in model.slices:
            size = math.log(self._variances[block].sum() + _TINY) - signal
            if block.start:
                cost = _levelling(size, *constants.EXCESS)
            elif self.hypothesis.faces:
                cost = rounded_v(size - constants.LEFT_BY_FACES, constants.DOUBT, constants.EXCESS[0])
            else:
                cost = rounded_v(size, constants.DOUBT, 0.0)
            yield cost, functools.partial(self._variance_slopes, block)
            if not block.start and (model.hypothesis.is_stationary or not point.beliefs):
                yield wall(size - constants.LARGEST_EXCESS, stiffness), functools.partial(self._variance_slopes, block)

        total = float(np.logaddexp.reduce(list(self.strengths.values())))
        yield (
            wall(total - constants.STRONGEST, stiffness),
            functools.partial(self._strength_slopes, list(self.strengths)),
        )

    def _strength_slopes(self, names: list[str]) -> np.ndarray:
        """Of the strength of these terms together."""
        point = self.point
        slopes = np.zeros(len(self.x))
        for name in names:
            slopes += point.variance_slopes[:, : len(self._shares[name])] @ self._shares[name]
        for index, name in point.free_among([term.weight for term in self.model.readings if term.weight in names]):
            slopes[index] += self._shares[name].sum()
        for index, term, weight, slope in point.belief_slopes:
            if term.weight in names:
                slopes[index] += weight * slope.diagonal @ self._variances[: slope.size]
        return slopes / sum(math.exp(self.strengths[name]) for name in names)

    def _variance_slopes(self, block: slice) -> np.ndarray:
        point, variances = self.point, self._variances[block]
        explained = float(np.mean(self.model.variance / (self.model.variance + point.noise)))
        return point.variance_slopes[:, block] @ variances / (variances.sum() + _TINY) + explained * point.slopes.noise

    @functools.cached_property
    def slopes(self) -> Slopes:
        gradient = self.point.slopes.gradient + 2 * self._away / self.model.spreads
        information = self.point.slopes.information + np.diag(2 / self.model.spreads**2)
        for cost, slopes_of_size in self._priors_on_sizes():
            if cost.slope:
                direction = slopes_of_size()
                gradient += cost.slope * direction
                information += cost.curvature * np.outer(direction, direction)
        return Slopes(gradient, information)


def evaluate(model: Model, values: Values) -> Candidate | None:
    """None where the system is singular in double precision, or so near it that the evidence is rounding error."""
    try:
        kind = ExactPoint if model.is_exact else ForeseenPoint if model.anchor else LargePoint
        candidate = Candidate(kind(model, values))
    except IllConditionedError, ConvergenceError:
        return None
    is_ours = model.hypothesis.components[0].size in model.index
    return None if is_ours and max(candidate.strengths.values()) > constants.UNSOLVABLE else candidate
