"""One damped Gauss-Newton step, along a path that bends as the equations do."""

import math
from collections.abc import Sequence

import numpy as np

from physkern.coupled.evidence import Mode
from physkern.coupled.measures import Measure, are_fixed
from physkern.coupled.state import State
from physkern.inference import constants

_KNEE = 2.0
_PROBE = 0.5  # of a step, at which its bend is read


def stepped(state: State, mode: Mode, measures: Sequence[Measure]) -> tuple[State, float]:
    """As far towards the mode as lowers the true sum of squares; and what a whole step gains at that rate."""
    if are_fixed(state, measures):
        return state.towards(mode.theta, 1), 0.0
    theta, share = state.within_ranges(mode.theta, mode.factor), 1.0
    # Huber's loss: beyond its knee, an equation's cost grows linearly, so that stiff equations allow long steps.
    knees = [
        math.inf if term.rows else 1 + _KNEE * max(math.exp(mode.values[term.name]) * term.value(theta), 0)
        for term in mode.model.terms
    ]
    before, bend = _merit(state, mode, measures, knees), _bend(state, mode, measures, theta)
    while share >= constants.SHORTEST_STEP:
        for end in (state.within_ranges(theta + share * bend, mode.factor), theta):
            trial = state.towards(end, share)
            if (after := _merit(trial, mode, measures, knees)) <= before + constants.SETTLED / 2:
                return trial, (before - after) / share
        share /= 2
    return state, math.inf


def _bend(state: State, mode: Mode, measures: Sequence[Measure], theta: np.ndarray) -> np.ndarray:
    """The change of θ that undoes what the linearisation misses over a whole step, if that grows as its square."""
    probe, force = state.towards(theta, _PROBE), np.zeros(len(theta))
    foreseen = state.layout.packed(probe.coefficients)
    foreseen[state.layout.numbers] = [probe.numbers[name] - value for name, value in state.numbers.items()]
    for measure, term in zip(measures, mode.model.terms, strict=True):
        if term.linear is not None:
            force += math.exp(mode.values[term.name]) * (measure.force(probe, term.linear) - term.force(foreseen))
    return -mode.factor.solve(force[:, None])[:, 0] / _PROBE**2 if np.isfinite(force).all() else 0 * theta


def _merit(state: State, mode: Mode, measures: Sequence[Measure], knees: Sequence[float]) -> float:
    total = float(mode.precisions @ state.layout.packed(state.coefficients) ** 2)
    for measure, knee in zip(measures, knees, strict=True):
        cost = math.exp(mode.values[measure.name]) * measure.value(state)
        total += cost if cost <= knee else 2 * math.sqrt(knee * cost) - knee
    return total
