"""How large the windows of a record may be, as rough fits show; and one value of each unknown for them all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from physkern.data.sample import SAMPLE_ROWS
from physkern.inference import constants
from physkern.inference.answer import Answer, GlobalAnswer
from physkern.inference.layout import Grid, Window
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.model.domains import Domain
from physkern.model.operators import IDENTITY
from physkern.support.rows import Rows

_LARGEST_GROWTH = 8.0  # of the pilot in one step
_SHRINKING = 4.0  # of a first pilot that loses detail


class Plan(NamedTuple):
    windows: list[Window]
    pilot: Window | None = None  # if all are of one size

    def share(self, domain: Domain) -> float:
        """Of the bounding box, that the largest window takes."""
        return max(float(np.prod((window.upper - window.lower) / domain.width)) for window in self.windows)


def rough_answer(request: Request, record: Record) -> GlobalAnswer:
    """With no beliefs, few functions and only a sample of the rows."""
    return GlobalAnswer(request.without_beliefs(), record.thinned(SAMPLE_ROWS), constants.ROUGH_FUNCTIONS)


def on_a_grid(request: Request, record: Record, whole: GlobalAnswer, uncut: np.ndarray | bool = False) -> Plan | None:
    """With the largest windows that lose no detail and are still cheap; None if windows would gain nothing."""
    grid = Grid(record.sample.rows, len(record), request.problem.domain, uncut)
    parts = first = min(len(record) / constants.WINDOW_ROWS, constants.MOST_WINDOWS)
    best_shape = None
    for _ in range(constants.MOST_ROUNDS):
        shape = grid.shape(parts)
        if shape.prod() < constants.FEWEST_CELLS and (best_shape is not None or shape.prod() == 1):
            break
        window = grid.typical_window(shape)
        ((own,),) = record.cut([window])
        if len(own) < constants.FEWEST_WINDOW_ROWS:
            parts /= _LARGEST_GROWTH
            continue
        pilot = rough_answer(request.within(window.lower, window.upper), own)
        growth = constants.WINDOW_DIMENSION[max(1, int(np.sum(shape > 1)))] / pilot.posterior.effective_dimension
        if pilot.detail:
            if best_shape is not None:
                break
            # Where nearly every row has something to say, the cost of a window is the cube of its rows.
            if growth < 2 and parts == first and _SHRINKING * parts <= constants.MOST_WINDOWS:
                parts *= _SHRINKING
                continue
            best_shape = shape if _is_clearly_better(pilot, whole, own.sample.rows) else None
            break
        best_shape = shape
        if growth < 2 or parts > first:
            break
        parts /= min(_LARGEST_GROWTH, growth)
    return None if best_shape is None else Plan(grid.windows(best_shape), grid.typical_window(best_shape))


def _is_clearly_better(pilot: Answer, whole: Answer, rows: Rows) -> bool:
    residuals = rows.values - whole.posterior.field.at(rows, IDENTITY, anywhere=True).reshape(len(rows), -1)
    left = np.average(residuals**2, axis=0, weights=rows.all_weights)
    return bool((pilot.posterior.noise_variance < constants.WINDOW_GAIN * left).any())


def pooled(answers: Sequence[Answer]) -> tuple[dict[str, float], dict[str, float]]:
    """Weighed by their precision. If they disagree by more than that, the standard error grows to match."""
    values, errors = {}, {}
    for name in answers[0].unknowns:
        estimates = np.array([answer.unknowns[name] for answer in answers])
        weights = np.array([answer.unknowns_std.get(name, np.inf) for answer in answers]) ** -2 + 1e-300
        values[name] = float(np.average(estimates, weights=weights))
        scatter = weights @ (estimates - values[name]) ** 2 / max(len(answers) - 1, 1)
        errors[name] = math.sqrt(max(scatter, 1) / weights.sum())
    return values, errors
