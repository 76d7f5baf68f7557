"""A patch or a rough spectrum can pass a blunder off as a feature. The objective compares the fits with and without."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.data.instrument import Instrument
from physkern.inference import constants
from physkern.inference.hypothesis import Hypothesis, Patch
from physkern.inference.model import Task
from physkern.inference.objective import Candidate
from physkern.inference.outliers import Verdict, judge, on_a_step
from physkern.inference.search import Search
from physkern.inference.source import HeldSource


def without(task: Task, masks: Sequence[np.ndarray]) -> Task:
    """`masks` has one for the rows of each instrument."""
    pairs = zip(task.source.instruments, masks, strict=True)
    return replace(task, source=HeldSource([each.take(np.flatnonzero(~mask)) for each, mask in pairs]))


class _Trial(NamedTuple):
    rows: list[np.ndarray]  # a mask for each instrument
    starts: list[Hypothesis]  # of the fit without them


def retried(
    task: Task, searcher: Callable[[Task], Search], best: Candidate, verdicts: list[Verdict]
) -> tuple[Candidate, list[Verdict]] | None:
    """The rival fit and the new verdicts, if rows that `best` holds are more probable as blunders."""
    for trial in _trials(task, best, verdicts) if best.model.is_exact else ():
        left_out = [mask | own.aside for mask, own in zip(trial.rows, verdicts, strict=True)]
        if not any(map(np.any, trial.rows)) or any(mask.mean() >= 0.5 for mask in left_out):
            continue
        rival = searcher(without(task, left_out)).best_from(trial.starts, best.point)
        gain, found = in_the_units_of_readings(best) - in_the_units_of_readings(rival), []
        for index, (instrument, own) in enumerate(zip(task.source.instruments, verdicts, strict=True)):
            judged = judge(rival.point, index, instrument, left_out[index])
            gain -= judged.costs(int(own.aside.sum()))[trial.rows[index]].sum()
            is_sharp = trial.rows[index] & (abs(judged.scores) > constants.SHARPEST)
            found.append(own.condemning(is_sharp & ~on_a_step(rival.point, instrument, judged, left_out[index])))
        has_changed = any((new.aside != old.aside).any() for new, old in zip(found, verdicts, strict=True))
        if gain > 0 and has_changed and rival.model.is_exact:
            return rival, found
    return None


def _trials(task: Task, best: Candidate, verdicts: list[Verdict]) -> Iterator[_Trial]:
    """The rows of each patch apart, since the others may hold real features; and then those that were ever far off."""
    hypothesis, (first, *others) = best.hypothesis, task.source.instruments
    for patch, carried in _carried(best, first):
        tried = carried & ~verdicts[0].aside
        if np.count_nonzero(tried) < constants.FEWEST_PATCH_ROWS:
            rest = replace(hypothesis, waves=tuple(waves for waves in hypothesis.waves if waves is not patch))
            yield _Trial([tried, *(np.zeros(len(each), bool) for each in others)], [rest])
    plain = [replace(hypothesis, waves=tuple(hypothesis.faces))] * bool(hypothesis.patches)
    yield _Trial([own.doubted & ~own.aside for own in verdicts], [hypothesis, *plain])


def _carried(best: Candidate, instrument: Instrument) -> Iterator[tuple[Patch, np.ndarray]]:
    """Each patch, with a mask of the rows that would be far off without it."""
    model, point, patches = best.model, best.point, best.hypothesis.patches
    if not patches:
        return
    features = model.raw_design(instrument, point.values).features
    limits = constants.SHARPEST**2 * np.outer(1 / instrument.relative_weights, point.noise)
    for patch, functions in zip(patches, model.slices[-len(patches) :], strict=True):
        added = features[:, functions] @ point.theta[functions]
        yield patch, (model.count * added**2 > limits).any(axis=1)


def in_the_units_of_readings(candidate: Candidate) -> float:
    """The objective, with the terms that depend only on which rows are fitted."""
    point, model = candidate.point, candidate.model
    each = math.log(2 * math.pi * (model.known_noise or math.e))
    weights = sum(np.log(instrument.relative_weights).sum() for instrument in model.task.source.instruments)
    caution = constants.PATCH_COST * len(candidate.hypothesis.patches)  # it guards error bars, and is no prior odds
    return candidate.value - caution + len(point.noise) * (point.count * each - float(weights))
