"""Unknowns that multiply a field. Where the rows decide one only loosely, a linearisation in it misleads."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from physkern.coupled.evidence import LinearModel, Mode
from physkern.coupled.state import State
from physkern.inference import constants
from physkern.inference.parameters import Values
from physkern.support.errors import IllConditionedError

_STEP = 1e-3  # of an unknown's spread; determinants have too few digits for less


def loose_factors(state: State, mode: Mode) -> np.ndarray:
    """A mask of the numbers."""
    system, layout = state.system, state.layout
    expressions = [*system.observed, *(belief.expression for belief in system.beliefs)]
    slopes = [slope for expression in expressions for slope in expression.slopes]
    factors = [factor for slope in slopes for factor in (slope.varying, *slope.constants.values())]
    is_factor = np.isin(list(state.numbers), [unknown.name for factor in factors for unknown in factor.unknowns])
    if not is_factor.any():
        return is_factor
    variances = mode.factor.variances(np.eye(layout.size, len(state.numbers), -layout.numbers.start, order="F"))
    return is_factor & (variances > (constants.LOOSE_SHARE * state.spreads) ** 2)


def determinant_slopes(
    state: State, wanted: np.ndarray, model_at: Callable[[State], LinearModel], values: Values
) -> np.ndarray:
    """Of log det(T + P) − log det P, along each number that is wanted; and zero along the others."""

    def determinants(changes: np.ndarray) -> float:
        numbers = {
            name: value + own for (name, value), own in zip(state.numbers.items(), changes.tolist(), strict=True)
        }
        return Mode(model_at(replace(state, numbers=numbers)).with_numbers_held(), values).determinants

    slopes, steps = np.zeros(len(wanted)), _STEP * state.spreads
    if wanted.any():
        with contextlib.suppress(IllConditionedError):  # the step can do without them
            here = determinants(0 * steps)
            slopes[wanted] = np.subtract(list(map(determinants, np.diag(steps)[wanted])), here) / steps[wanted]
    return slopes
