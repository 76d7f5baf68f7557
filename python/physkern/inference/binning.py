"""Errors that sensors share, among more rows than can be held one by one. The means of bins stand for the rows."""

import functools
import math
from dataclasses import replace

import numpy as np

from physkern.data.bins import Bins, Sensors
from physkern.data.instrument import Instrument
from physkern.data.neighbours import shared_between
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.inference.answer import GlobalAnswer
from physkern.inference.model import Task
from physkern.inference.outliers import robust_spread, threshold
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.inference.review import split_suspects
from physkern.inference.search import Search
from physkern.inference.source import HeldSource
from physkern.inference.spectra import Matern
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows


def binned(request: Request, record: Record) -> GlobalAnswer | None:
    """None unless the layout suggests sensors, bins are short beside the field's detail, and the errors are shared."""
    may_bin = request.is_rich and record.shares_errors and record.instrument is None
    if len(record) <= constants.MOST_HELD_ROWS or not may_bin:
        return None
    sensors = Sensors.suggested(record.sample.rows, constants.MOST_HELD_ROWS)
    if sensors is None or (sensors.count == 1 and not request.problem.operators):
        return None
    gate = _gate(sensors, record)
    sound = record.sample.rows.take(np.delete(np.arange(len(record.sample.rows)), gate.suspects(record.sample.rows)))
    if request.prior is not None:
        return _answer(request, record, Bins(sensors, request.prior.bins), gate, sound) if request.prior.bins else None
    ladder = _ladder(sensors)
    if ladder and sensors.axis is not None:
        if _share_fine_detail(sensors, sound):
            return None
        rows, field = _pilot(request, sensors, sound)
        ladder = [bins for bins in ladder if _is_fine_enough(bins, rows, field, len(record))]
    for bins in ladder:
        answer = _answer(request, record, bins, gate, sound)
        if not _shows_shared_errors(answer, len(record) / len(bins)):
            return None
        if _is_fine_enough(bins, sound, answer.posterior.field, len(record)):
            return answer
    return None


def _ladder(sensors: Sensors) -> list[Bins]:
    """From the fewest bins to the most that can be held."""
    least = constants.FEWEST_SHARES if sensors.axis is None else constants.FEWEST_BINS
    count = max(least, 0 if sensors.axis is None else constants.FIRST_BINS // sensors.count)
    doublings = math.floor(math.log2(constants.MOST_HELD_ROWS / (count * sensors.count)))
    return [Bins(sensors, count * 2**step) for step in range(doublings + 1)]


def _gate(sensors: Sensors, record: Record) -> Gate:
    """About each sensor's own running median, which offsets and drift move as they move its rows."""
    sample, targets = record.sample.rows, len(record.sample.rows.y)
    roots = np.sqrt(np.minimum(sample.all_weights, record.heaviest))[:, None]
    residuals = roots * (sample.values - sensors.medians(sample))
    spreads = np.array([robust_spread(column[column != 0]) if column.any() else np.inf for column in residuals.T])
    count = int((abs(residuals) > constants.GROSS * spreads).any(axis=1).mean() * len(record))
    limit = constants.ROUGH_LENIENCY * threshold(count, len(record) * targets) * spreads
    return Gate(limit, np.zeros(targets), sensors.medians, record.heaviest)


def _share_fine_detail(sensors: Sensors, sample: Rows) -> bool:
    """Whether the residuals of adjacent sensors correlate, as in an image. Bins would blur that."""
    numbers, along = sensors.locate(sample)
    order = np.lexsort([numbers, along])
    pairs = np.flatnonzero((np.diff(along[order]) == 0) & (np.diff(numbers[order]) == 1))
    residuals = (sample.values - sensors.medians(sample))[order]
    return shared_between(residuals[pairs], residuals[pairs + 1]).is_clear


def _pilot(request: Request, sensors: Sensors, sample: Rows) -> tuple[Rows, Field]:
    """The rows of a stretch in the middle, which are close enough to show fast cycles; and a rough fit of them."""
    order = np.argsort(sensors.locate(sample)[1], kind="stable")
    first = max(0, len(sample) - constants.FIRST_BINS) // 2
    rows = sample.take(order[first : first + constants.FIRST_BINS])
    lower, upper = rows.bounds()
    domain = request.problem.domain
    problem = request.problem.without_beliefs().within(
        np.where(upper > lower, lower, domain.lower), np.where(upper > lower, upper, domain.upper)
    )
    task = Task(problem, HeldSource([Instrument.of(rows, True)]), {}, False)
    search = Search(task, Matern("field", len(lower)), None)
    fits = (search.rough, search.rough_with_drift(bool(request.problem.operators)))
    return rows, min(filter(None, fits), key=lambda fit: fit.value).point.field


def _is_fine_enough(bins: Bins, rows: Rows, field: Field, count: int) -> bool:
    """Whether they blur the field by less than the standard error of a bin's mean. There are `count` rows in all."""
    values = functools.partial(field.at, operator=IDENTITY, anywhere=True)
    squares = np.average((rows.values - values(rows).reshape(len(rows), -1)) ** 2, axis=0, weights=rows.weights)
    return bool((bins.blur(rows, values) <= squares * len(bins) / count).all())


def _shows_shared_errors(answer: GlobalAnswer, rows_per_bin: float) -> bool:
    """A drift that forgets within a bin shows only as bins that scatter more than their rows would explain."""
    assert answer.prior is not None
    is_modelled = any(hypothesis.errors for _, hypothesis in answer.prior.groups)
    return is_modelled or bool((constants.UNCHANGED_NOISE * answer.noise_ratios < rows_per_bin).any())


def _answer(request: Request, record: Record, bins: Bins, gate: Gate, sound: Rows) -> GlobalAnswer:
    """Rows of no sensor, and suspects that their neighbours bear out, stand beside the bins."""
    torus = Torus.around(request.problem.domain)
    totals = bins.totals(record.rows, torus, gate, record.heaviest)
    means, left_out = bins.means(totals.table), totals.left_out
    is_suspect = bins.locate(left_out)[0] >= 0
    admitted, outliers = split_suspects(left_out.take(np.flatnonzero(is_suspect)), gate, sound, len(record))
    single = Rows.joined([admitted, left_out.take(np.flatnonzero(~is_suspect))]).renumbered(len(bins))
    instrument = Instrument(Rows.joined([single, means]), pooled=len(record) / len(means))
    answer = GlobalAnswer(request, HeldSource([instrument.sorted_by_sensor()]))

    is_bin = answer.outliers < len(bins)
    outliers = np.union1d(outliers, answer.outliers[~is_bin] - len(bins))
    if is_bin.any():
        dropped = bins.totals(record.rows, torus, gate, record.heaviest, answer.outliers[is_bin]).left_out
        outliers = np.union1d(outliers, np.setdiff1d(np.asarray(dropped.numbers), np.asarray(left_out.numbers)))
    answer.outliers = np.sort(record.in_the_whole(outliers))
    answer.noise_ratios = _scatter(bins.sensors, sound)[None] / answer.posterior.noise_variance
    assert answer.prior is not None
    answer.prior = replace(answer.prior, bins=bins.count)
    return answer


def _scatter(sensors: Sensors, rows: Rows) -> np.ndarray:
    """The noise variance of a row of average weight, from the steps between neighbours on a sensor."""
    numbers, along = sensors.locate(rows)
    order = np.lexsort([along, numbers])
    variances = rows.all_weights.mean() / rows.all_weights[order]
    squares = np.diff(rows.values[order], axis=0) ** 2 / (variances[1:] + variances[:-1])[:, None]
    return squares[np.diff(numbers[order]) == 0].mean(axis=0)
