"""The outer loop: search, set outliers aside, and search again until the same rows stay aside."""

import functools
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.data.instrument import Instrument
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.inference.model import Task
from physkern.inference.objective import Candidate
from physkern.inference.outliers import Verdict, borne_out, gross, range_gate, threshold
from physkern.inference.problem import Problem
from physkern.inference.retrial import retried, without
from physkern.inference.search import Search
from physkern.inference.source import HeldSource, RowSource
from physkern.inference.spectra import Matern
from physkern.model.operators import IDENTITY
from physkern.support.rows import Rows

_UNCHANGED_SHARE = 0.01  # of many outliers, or of the degrees of freedom; some rows always lie on the threshold


class Ruling(NamedTuple):
    """What a review found. Verdicts depend on the path of the search, so a repeated fit takes them from here."""

    checksum: int  # of the readings
    aside: list[np.ndarray]  # a mask for each instrument
    surprising: list[np.ndarray]


class Outcome(NamedTuple):
    search: Search
    best: Candidate
    outliers: np.ndarray = np.empty(0, np.intp)  # their numbers
    surprises: np.ndarray = np.empty(0, np.intp)  # the places, among the rows fitted, of those as far off as outliers
    ruling: Ruling | None = None


def reviewed(task: Task, searcher: Callable[[Task], Search], earlier: Ruling | None = None) -> Outcome:
    if earlier is not None and earlier.checksum == _checksum(task):
        search = searcher(without(task, earlier.aside))
        return _outcome(task, search, search.run(), earlier)
    if task.source.instruments:
        return _of_held_rows(task, searcher)
    if isinstance(task.source, RowSource):
        return _of_many_rows(task, task.source, searcher)
    search = searcher(task)
    return Outcome(search, search.run())


def _of_held_rows(task: Task, searcher: Callable[[Task], Search], is_rough: bool = False) -> Outcome:
    """Rough fits come first, so that the full search seldom has to be done twice."""
    instruments = task.source.instruments
    verdicts = [Verdict.first(each) for each in instruments]
    search: Search | None = None
    best, reviews, is_final = None, 0, False
    while True:
        earlier, search = search, searcher(without(task, [own.aside for own in verdicts]))
        best = search.resumed(earlier, best) if earlier and best and is_final else search.rough
        is_final |= search.is_direct
        leniency = 1 if is_final else constants.ROUGH_LENIENCY
        verdicts, is_settled = _judged(best, instruments, verdicts, reviews, leniency)
        if is_settled and not is_final and not is_rough:
            best, reviews, is_final = search.run(), 0, True
            verdicts = [own._replace(cleared=np.zeros_like(own.aside)) for own in verdicts]
            verdicts, is_settled = _judged(best, instruments, verdicts, reviews, 1)
        if not is_settled:
            reviews += 1
        elif not is_rough and (retrial := retried(task, searcher, best, verdicts)):
            best, verdicts = retrial
            reviews = 0
        else:
            break
    ruling = Ruling(_checksum(task), [own.aside for own in verdicts], [own.surprising for own in verdicts])
    return _outcome(task, search, best, ruling)


def _checksum(task: Task) -> int:
    return zlib.crc32(
        b"".join(each.rows.points.tobytes() + each.rows.values.tobytes() for each in task.source.instruments)
    )


def _outcome(task: Task, search: Search, best: Candidate, ruling: Ruling) -> Outcome:
    aside = np.concatenate(ruling.aside)
    numbers = np.concatenate([np.asarray(each.rows.numbers) for each in task.source.instruments])[aside]
    surprises = np.flatnonzero(np.concatenate(ruling.surprising)[~aside])
    return Outcome(search, best, np.sort(numbers[numbers >= 0]), surprises, ruling)


def _judged(
    best: Candidate, instruments: Sequence[Instrument], verdicts: list[Verdict], reviews: int, leniency: float
) -> tuple[list[Verdict], bool]:
    """The next verdicts, and whether they set the same rows aside as the last ones. After a few reviews they must."""
    found = [verdicts[index].after(best.point, index, each, leniency) for index, each in enumerate(instruments)]
    if reviews == constants.MOST_REVIEWS:
        found = [new._replace(aside=old.aside) for new, old in zip(found, verdicts, strict=True)]
    return found, all(np.array_equal(new.aside, old.aside) for new, old in zip(found, verdicts, strict=True))


def first_gate(problem: Problem, sample: Rows, heaviest: float) -> Gate:
    """A wide range of values; or if a few rows already show blunders, the distance from a rough fit to those rows."""
    few = sample.sample(constants.SCREENED_ROWS)
    return _about_a_rough_fit(problem, few, heaviest) if gross(few).any() else range_gate(few, heaviest)


def only_gate(problem: Problem, sample: Rows, heaviest: float) -> Gate:
    """For rows that cannot be screened again. Where they look clean, it admits even what the rough fit misses."""
    few = sample.sample(constants.SCREENED_ROWS)
    gate = _about_a_rough_fit(problem, few, heaviest)
    if gross(few).any():
        return gate
    widest = float(np.quantile(abs(gate.excesses(sample)), 1 - constants.STRAYS))
    return replace(gate, limit=gate.limit * max(1, 2 * widest))


def _about_a_rough_fit(problem: Problem, rows: Rows, heaviest: float) -> Gate:
    task = Task(problem.without_beliefs(), HeldSource([Instrument(rows)]), {}, False)
    rough = _of_held_rows(task, lambda own: Search(own, Matern("field", len(rows.x)), None), is_rough=True)
    return gate_about(rough.best, 2 * threshold(len(rough.outliers), len(rows)), heaviest)


def still_suits(gate: Gate, sample: Rows, share: float) -> bool:
    """Whether it holds back not many more of new rows than this share of the earlier ones, which may lie elsewhere."""
    return len(gate.suspects(sample)) <= (2 * share + constants.STRAYS) * len(sample)


def gate_about(best: Candidate, size: float, heaviest: float) -> Gate:
    point, sums = best.point, best.model.sums
    limit = size * np.sqrt(point.noise * sums.weight / sums.count)
    return Gate(
        limit, np.zeros(len(limit)), functools.partial(point.field.at, operator=IDENTITY, anywhere=True), heaviest
    )


def split_suspects(suspects: Rows, gate: Gate, sample: Rows, count: int) -> tuple[Rows, np.ndarray]:
    """Those that belong to a real feature, and the numbers of the others."""
    is_real = np.zeros(len(suspects), bool)
    if len(suspects):
        is_real = borne_out(suspects, gate.excesses(suspects), sample, count, aside=~is_real)
    return suspects.take(np.flatnonzero(is_real)), np.asarray(suspects.numbers)[~is_real]


def _of_many_rows(task: Task, source: RowSource, searcher: Callable[[Task], Search]) -> Outcome:
    rows, sample, heaviest = source.rows, source.whole_sample, source.heaviest
    source = RowSource(rows, sample, heaviest, first_gate(task.problem, sample, heaviest))
    search: Search | None = None
    best, aside = None, None
    for review in range(constants.MOST_REVIEWS + 1):
        earlier, search = search, searcher(replace(task, source=source))
        best = search.resumed(earlier, best) if earlier and best else search.run()
        aside = np.asarray(source.held_back[0].numbers) if aside is None else aside
        if review == constants.MOST_REVIEWS:
            break
        gate = gate_about(best, threshold(len(aside), best.model.count * len(sample.y)), heaviest)
        screened = rows.screened(gate)
        admitted, outliers = split_suspects(screened.suspects, gate, sample, screened.length)
        changed = np.setxor1d(aside, outliers, assume_unique=True)
        entering = np.isin(np.asarray(screened.suspects.numbers), np.setdiff1d(changed, aside, assume_unique=True))
        is_slight = not entering.any() or abs(gate.excesses(screened.suspects.take(np.flatnonzero(entering)))).max() < 2
        allowed = _UNCHANGED_SHARE * max(len(aside), best.point.dimension * (review > 0))
        if len(changed) <= allowed and is_slight:
            break
        source, aside = RowSource(rows, sample, heaviest, gate, admitted), outliers
    assert search is not None and best is not None and aside is not None
    return Outcome(search, best, aside)
