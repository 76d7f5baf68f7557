"""From a hypothesis to the best values of its parameters."""

import copy
import math

from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.model import Model, Task
from physkern.inference.objective import Candidate, evaluate
from physkern.inference.optimiser import minimise
from physkern.support.errors import IllConditionedError


def solvable(
    task: Task, hypothesis: Hypothesis, frees_errors: bool | None = None, near: Point | None = None
) -> Candidate:
    """A start that is beyond double precision is drawn back, by giving the field less room.

    The parameters of shared errors are by default free if that is cheap.
    """
    if frees_errors is None:
        frees_errors = sum(map(len, task.source.instruments)) * hypothesis.size**2 < constants.MOST_WHITENING
    held = [parameter.name for error in hypothesis.errors for parameter in error.parameters]
    model = Model(task, hypothesis, () if frees_errors else held)
    model.near = None if model.is_exact else near
    sizes = [spectrum.size for spectrum in hypothesis.spectra if spectrum.size in model.index]
    values = dict(hypothesis.values)
    for _ in range(constants.MOST_ROUNDS):
        if start := evaluate(model, values):
            return start
        for name in sizes or model.chosen_beliefs:
            values[name] -= constants.LONGEST_STEP
    raise IllConditionedError("the system is singular in double precision; raise lambda_sobolev, or lower the weights")


def optimised(task: Task, start: Hypothesis, steps: int = constants.MOST_STEPS) -> Candidate:
    return minimise(solvable(task, start), steps)


def descended(start: Candidate, rival: float = math.inf) -> Candidate:
    """A solve in a large basis is costly, so each step goes to the minimum that the last solve foresees."""
    if start.model.is_exact or start.model.beliefs:
        return minimise(start, rival=rival)
    best = start
    for _ in range(constants.MOST_STEPS):
        model = copy.copy(best.model)
        model.anchor = best.point
        if not (anchor := evaluate(model, best.point.values)):
            return minimise(best)
        if not (foreseen := minimise(anchor)).steps:
            break
        trial = best.moved_to(foreseen.x)
        if not trial or trial.value > best.value:
            return minimise(best)
        trial.steps = best.steps + 1
        gained, best = anchor.value - foreseen.value, trial
        if constants.UNFORESEEN * gained < best.tolerance:
            break
    else:
        return minimise(best, steps=0)
    best.converged = True
    return best
