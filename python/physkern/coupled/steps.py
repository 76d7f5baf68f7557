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


def stepped(
    state: State, mode: Mode, measures: Sequence[Measure], tilt: np.ndarray | float = 0.0
) -> tuple[State, float]:
    """As far towards the mode as lowers the true sum of squares; and what a whole step gains at that rate.

    `tilt` is a further cost for each unit of each number.
    """
    if are_fixed(state, measures):
        return state.towards(mode.theta, 1), 0.0
    force = np.zeros(state.layout.size)
    force[state.layout.numbers] = tilt / 2
    theta = state.within_ranges(mode.theta - mode.factor.solve(force[:, None])[:, 0], mode.factor)
    share = 1.0
    # Huber's loss: beyond its knee, an equation's cost grows linearly, so that stiff equations allow long steps.
    knees = [
        math.inf if term.rows else 1 + _KNEE * max(math.exp(mode.values[term.name]) * term.value(theta), 0)
        for term in mode.model.terms
    ]
    before, bend = _merit(state, mode, measures, knees), _bend(state, mode, measures, theta)
    while share >= constants.SHORTEST_STEP:
        for end in (state.within_ranges(theta + share * bend, mode.factor), theta):
            trial = state.towards(end, share)
            changes = np.subtract(list(trial.numbers.values()), list(state.numbers.values()))
            after = _merit(trial, mode, measures, knees) + 2 * force[state.layout.numbers] @ changes
            if after <= before + constants.SETTLED / 2:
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
