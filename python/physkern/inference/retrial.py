"""A patch or a rough spectrum can pass a blunder off as a feature. The objective compares the fits with and without."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from physkern.data.instrument import Instrument
from physkern.inference import constants
from physkern.inference.model import Task
from physkern.inference.objective import Candidate
from physkern.inference.outliers import Verdict, judge, on_a_step
from physkern.inference.search import Search
from physkern.inference.source import HeldSource


def without(task: Task, masks: Sequence[np.ndarray]) -> Task:
    """`masks` has one for the rows of each instrument."""
    pairs = zip(task.source.instruments, masks, strict=True)
    return replace(task, source=HeldSource([each.take(np.flatnonzero(~mask)) for each, mask in pairs]))


def retried(
    task: Task, searcher: Callable[[Task], Search], best: Candidate, verdicts: list[Verdict]
) -> tuple[Candidate, list[Verdict]] | None:
    """The rival fit and the new verdicts, if rows that `best` holds are more probable as blunders."""
    instruments = task.source.instruments
    tried = [own.doubted & ~own.aside for own in verdicts]
    tried[0] |= _carried_by_patches(best, instruments[0]) & ~verdicts[0].aside
    left_out = [mask | own.aside for mask, own in zip(tried, verdicts, strict=True)]
    if not best.model.is_exact or not any(map(np.any, tried)) or any(mask.mean() >= 0.5 for mask in left_out):
        return None
    rival = searcher(without(task, left_out)).rival_of(best)
    gain, found = in_the_units_of_readings(best) - in_the_units_of_readings(rival), []
    for index, (instrument, own) in enumerate(zip(instruments, verdicts, strict=True)):
        judged = judge(rival.point, index, instrument, left_out[index])
        gain -= judged.costs(int(own.aside.sum()))[tried[index]].sum()
        is_sharp = tried[index] & (abs(judged.scores) > constants.SHARPEST)
        found.append(own.condemning(is_sharp & ~on_a_step(rival.point, instrument, judged, left_out[index])))
    has_changed = any((new.aside != old.aside).any() for new, old in zip(found, verdicts, strict=True))
    return (rival, found) if gain > 0 and has_changed and rival.model.is_exact else None


def _carried_by_patches(best: Candidate, instrument: Instrument) -> np.ndarray:
    """A mask of the rows that would be far off without the patches."""
    model, point = best.model, best.point
    if not (patches := len(best.hypothesis.patches)):
        return np.zeros(len(instrument), bool)
    own = slice(model.slices[-patches].start, model.slices[-1].stop)
    added = model.raw_design(instrument, point.values).features[:, own] @ point.theta[own]
    variances = np.outer(1 / instrument.relative_weights, point.noise)
    return (model.count * added**2 > constants.SHARPEST**2 * variances).any(axis=1)


def in_the_units_of_readings(candidate: Candidate) -> float:
    """The objective, with the terms that depend only on which rows are fitted."""
    point, model = candidate.point, candidate.model
    each = math.log(2 * math.pi * (model.known_noise or math.e))
    weights = sum(np.log(instrument.relative_weights).sum() for instrument in model.task.source.instruments)
    caution = constants.PATCH_COST * len(candidate.hypothesis.patches)  # it guards error bars, and is no prior odds
    return candidate.value - caution + len(point.noise) * (point.count * each - float(weights))
