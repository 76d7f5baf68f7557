"""Finds the rows to set aside: those that are more probable as blunders than as readings, and that stand alone."""

import math
from typing import NamedTuple

import numpy as np
import scipy.spatial
import scipy.special

from physkern.data.instrument import Instrument
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.exact import ExactPoint
from physkern.inference.model import readings_name
from physkern.inference.noise import Whitener
from physkern.solvers.dense import product
from physkern.support.rows import Rows

_NEIGHBOURS = 8
_MOST_NEIGHBOURS = 64
_TYPICAL_ROWS = 200  # that show the usual slope
_ALIKE = 0.25  # of a row's error, that a witness has
_MAD = 1.4826  # standard deviations per median absolute deviation


def threshold(outliers: int, rows: int) -> float:
    """The size, in standard deviations, at which a blunder is as probable as a reading."""
    size = np.array(4.0)
    for _ in range(3):
        size = np.sqrt(_blunder_cost(size, outliers, rows))
    return float(size)


def _blunder_cost(size: np.ndarray, outliers: int, rows: int) -> np.ndarray:
    """−2 log of the density of a blunder of this size, on the scale on which a reading costs the size squared.

    Blunders come at the rate seen so far, and their density is 1 / (2 |z| log(10) decades).
    """
    odds = (outliers + 1) / max(rows, 2)
    return 2 * np.log(2 * size * math.log(10) * constants.OUTLIER_DECADES / math.sqrt(2 * math.pi) / odds)


def robust_spread(residuals: np.ndarray) -> float:
    """Their standard deviation, but for a few blunders."""
    return _MAD * float(np.median(abs(residuals)))


def gross(rows: Rows) -> np.ndarray:
    """A mask of the rows that are far from their neighbours' median, for the spread both there and overall."""
    if len(rows) <= 2 * _NEIGHBOURS:
        return np.zeros(len(rows), bool)
    points, values = _scaled(rows, rows), rows.values
    nearby = values[scipy.spatial.KDTree(points).query(points, _NEIGHBOURS + 1)[1][:, 1:]]
    centres = np.median(nearby, axis=1)
    roots = np.sqrt(np.minimum(rows.all_weights / np.median(rows.all_weights), 1))[:, None]
    distances = roots * abs(values - centres)
    overall = np.maximum(np.median(distances, axis=0), 1e-3 * np.quantile(distances, 0.8, axis=0))
    spreads = _MAD * np.maximum(overall, np.median(abs(nearby - centres[:, None]), axis=1))
    return ((distances > constants.GROSS * spreads) & (spreads > 0)).any(axis=1)


def local_excess(rows: Rows, squares: np.ndarray) -> np.ndarray | None:
    """The factor by which the squared residuals around each row exceed the usual; None unless some clearly do."""
    usual = _MAD**2 * np.median(squares)
    if len(rows) <= 4 * _NEIGHBOURS or not usual > 0:
        return None
    points = _scaled(rows, rows)
    ratios = squares[scipy.spatial.KDTree(points).query(points, _NEIGHBOURS)[1]].mean(axis=1) / usual
    limit = scipy.special.chdtri(_NEIGHBOURS, constants.CHANCE**2 / len(rows)) / _NEIGHBOURS
    return np.maximum(ratios / 2, 1) if ratios.max() > limit else None


def range_gate(rows: Rows, heaviest: float) -> Gate:
    """Admits anything within a wide range about the bulk of these values."""
    low, centre, high = np.quantile(rows.values, [0.15, 0.5, 0.85], axis=0)
    limit = np.where(high > low, 2 * constants.GROSS * (high - low), np.inf)
    typical = float(np.median(rows.all_weights))
    return Gate(limit * math.sqrt(typical), centre, None, min(typical, heaviest))


class Verdict(NamedTuple):
    """Masks of an instrument's rows."""

    aside: np.ndarray
    cleared: np.ndarray  # that were aside, but belong to a real feature; they are not tried again
    surprising: np.ndarray  # whether they are aside or not
    doubted: np.ndarray  # that any fit so far has put far off
    condemned: np.ndarray  # that a retrial has set aside for good

    @classmethod
    def first(cls, instrument: Instrument) -> Verdict:
        nothing = np.zeros(len(instrument), bool)
        has_neighbours = instrument.is_at_points and instrument.rows.covariates is None
        return cls(gross(instrument.rows) if has_neighbours else nothing, nothing, nothing, nothing, nothing)

    def condemning(self, rows: np.ndarray) -> Verdict:
        return self._replace(aside=self.aside | rows, condemned=self.condemned | rows)

    def after(self, point: Point, index: int, instrument: Instrument, leniency: float) -> Verdict:
        """The next verdict, from a fit that was made without the rows that this one sets aside."""
        judged, count = judge(point, index, instrument, self.aside), len(instrument)
        limit = leniency * threshold(int(self.aside.sum()), count * len(point.noise))
        scores = judged.scores
        is_far = abs(scores) > limit
        doubts = 1 + (constants.FIELD_TAILS - 1) * judged.of_field
        is_borne_out = np.zeros(count, bool)
        if is_far.any() and instrument.is_at_points and np.count_nonzero(~is_far) > _NEIGHBOURS:
            rows, loud = instrument.rows, np.flatnonzero(abs(scores) > constants.LOUD)
            variances = judged.of_the_worst(judged.variances)
            roughness = _roughness(rows, judged.fitted, is_far) / variances[is_far]
            doubts[is_far] += np.minimum(roughness, constants.MOST_ROUGHNESS)
            # However it bends, a field differs from its fit by no more than it varies.
            spreads = judged.values[~is_far].var(axis=0) / judged.variances
            doubts = np.minimum(doubts, 1 + judged.of_the_worst(spreads))
            is_borne_out[loud] = borne_out(rows.take(loud), scores[loud], rows, count, self.aside[loud])
            is_borne_out |= on_a_step(point, instrument, judged, is_far)
        # A row in the fit has bent the prior its way, so it is tried aside, unless a sharper one has passed that trial.
        is_tried = self.aside | (abs(scores) <= abs(scores[self.cleared]).max(initial=0))
        is_real = self.cleared | is_borne_out | (scores**2 <= limit**2 * np.where(is_tried, doubts, 1))
        # While a fit still holds a blunder, neither its bends nor the rows that it makes loud are a defence.
        if (~is_real & ~self.aside).any():
            is_real &= ~(is_far & self.aside)
        may_have_outliers = count > _NEIGHBOURS and np.count_nonzero(~is_real) < count / 2
        return Verdict(
            aside=(~is_real & may_have_outliers) | self.condemned,
            cleared=is_far & is_real & ~self.condemned & (self.aside | self.cleared),
            surprising=is_far,
            doubted=self.doubted | (abs(scores) > constants.SHARPEST / 2),
            condemned=self.condemned,
        )


class Judgement(NamedTuple):
    """Of each row's distance from what the others predict. Arrays have a column per target."""

    values: np.ndarray  # the readings, about the same level as the fit
    fitted: np.ndarray
    distances: np.ndarray  # in standard deviations
    variances: np.ndarray
    of_field: np.ndarray  # its share of those, which all targets have in common

    @property
    def scores(self) -> np.ndarray:
        """The distance of each row's worst target."""
        return self.of_the_worst(self.distances)

    def of_the_worst(self, array: np.ndarray) -> np.ndarray:
        return array[np.arange(len(array)), abs(self.distances).argmax(axis=1)]

    def costs(self, outliers: int) -> np.ndarray:
        """−2 log of each row's density: as a reading or as a blunder, whichever is the more probable."""
        sizes = abs(self.distances)
        as_blunders = _blunder_cost(np.maximum(sizes, 1), outliers, sizes.size)
        return (np.minimum(sizes**2, as_blunders) + np.log(2 * np.pi * self.variances)).sum(axis=1)


def judge(point: Point, index: int, instrument: Instrument, aside: np.ndarray) -> Judgement:
    model = point.model
    kept = model.task.source.instruments[index]
    design = model.raw_design(instrument, point.values)
    fitted = math.sqrt(model.count) * product(design.features, point.theta)
    residuals = math.sqrt(model.count) * design.values - fitted
    whitener = Whitener(kept, [error for error in point.hypothesis.errors if error.instrument == index], point.values)
    if instrument.series is not None and kept.series is not None:
        offsets = np.zeros((instrument.series.sensors.max() + 1, residuals.shape[1]))
        offsets[kept.series.sensors] = whitener.offsets(residuals[~aside])
        residuals -= offsets[instrument.series.sensors]
    own = kept.rows.all_weights.mean() / instrument.rows.all_weights + whitener.drift
    own *= math.exp(-point.values[readings_name(index)])
    of_fit = (
        point.solver.variances(design.features.T) if isinstance(point, ExactPoint) else point.dimension / model.count
    )
    # A row that was fitted has drawn the fit towards itself. With shared errors, that is only roughly known.
    spare = np.maximum(1 - of_fit / own, 0.5 if point.hypothesis.errors else 1e-6)
    total = np.where(aside, own + of_fit, own / spare)
    variances = np.outer(total, point.noise)
    distances = residuals / np.where(aside, 1, spare)[:, None] / np.sqrt(variances)
    return Judgement(fitted + residuals, fitted, distances, variances, 1 - own / total)


def _around(rows: Rows, wanted: np.ndarray, is_far: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest sound rows to each that is wanted, and the offsets to them."""
    points, sound = _scaled(rows, rows), np.flatnonzero(~is_far)
    ranks = range(1, min(count, len(sound)) + 1)
    nearest = sound[scipy.spatial.KDTree(points[sound]).query(points[wanted], ranks)[1]]
    return nearest, points[nearest] - points[wanted, None]


def _roughness(rows: Rows, fitted: np.ndarray, is_far: np.ndarray) -> np.ndarray:
    """The variance of the fit about a plane, over the sound rows around each far one. A fit errs where it bends."""
    nearest, offsets = _around(rows, is_far, is_far, _NEIGHBOURS + 2 * (len(rows.x) - 1))
    planes = np.concatenate([np.ones((*nearest.shape, 1)), offsets], axis=2)
    around = fitted[nearest]
    return ((around - planes @ (np.linalg.pinv(planes) @ around)) ** 2).mean(axis=1).min(axis=1)


def on_a_step(point: Point, instrument: Instrument, judged: Judgement, is_far: np.ndarray) -> np.ndarray:
    """A mask of the far rows that lie in a gap across which the field steps, and that read about what it does there.

    A spectrum spreads a step over the gap. Only an equation can tell where in it the field really changes.
    """
    mask = np.zeros(len(is_far), bool)
    if point.hypothesis.beliefs or not instrument.is_at_points or is_far.all() or not is_far.any():
        return mask
    some = np.arange(len(mask)) % (1 + len(mask) // _TYPICAL_ROWS) == 0
    usual = np.median(_gaps(instrument.rows, judged.fitted, some, is_far)[2], axis=0)
    lows, highs, slopes = _gaps(instrument.rows, judged.fitted, is_far, is_far)
    values, room = judged.values[is_far], constants.OVERSHOOT * (highs - lows)
    is_on_it = (slopes > constants.STEEP * usual) & (lows - room < values) & (values < highs + room)
    mask[is_far] = (is_on_it | (abs(judged.distances[is_far]) < constants.LOUD)).all(axis=1)
    return mask


def _gaps(
    rows: Rows, fitted: np.ndarray, wanted: np.ndarray, is_far: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and the greatest of the fit at the nearest sound rows on every side, and the slope between those."""
    nearest, offsets = _around(rows, wanted, is_far, _MOST_NEIGHBOURS)
    sides = np.concatenate([offsets > 0, offsets < 0], axis=2).argmax(axis=1)
    ends = fitted[np.take_along_axis(nearest, sides, axis=1)]
    spans = np.ptp(np.take_along_axis(offsets, sides[:, :, None], axis=1), axis=1).max(axis=1)
    return ends.min(axis=1), ends.max(axis=1), np.ptp(ends, axis=1) / (spans[:, None] + 1e-300)


def borne_out(loud: Rows, scores: np.ndarray, sample: Rows, count: int, aside: np.ndarray) -> np.ndarray:
    """A mask of the loud rows that belong to a real feature. `sample` is drawn from all `count` rows.

    They lie closer together than independent blunders would, and two of their neighbours err about as much, though not
    to the very same value, as a code for missing data does. A blunder that is not `aside` draws the fit away from its
    neighbours, so errors of the other sign are no witness for it.
    """
    others = min(_NEIGHBOURS, len(loud) - 1)
    if others < 2:
        return np.zeros(len(loud), bool)
    points = _scaled(loud, sample)
    distances, nearest = (part[:, 1:] for part in scipy.spatial.KDTree(points).query(points, others + 1))
    everything = scipy.spatial.KDTree(_scaled(sample, sample))
    if len(sample) == count:
        within = np.column_stack(
            [everything.query_ball_point(points, own * (1 + 1e-9), return_length=True) - 1 for own in distances.T]
        )
    else:
        reach = everything.query(points, [_NEIGHBOURS])[0] + 1e-300
        within = _NEIGHBOURS * count / len(sample) * (distances / reach) ** points.shape[1]
    ranks = np.arange(1, others + 1)
    chances = scipy.special.gammainc(ranks, np.maximum(within, ranks) * len(loud) / count)
    chances[within > 2 * ranks] = 1  # a real feature leaves few quiet rows among its own
    is_close = np.minimum.accumulate(chances[:, ::-1], axis=1)[:, ::-1] < constants.CHANCE / others / len(loud)
    ratios = scores[nearest] / scores[:, None]
    is_alike = (np.where(aside[:, None], abs(ratios), ratios) > _ALIKE) & (
        loud.values[nearest] != loud.values[:, None]
    ).any(axis=2)
    return (is_close & is_alike).sum(axis=1) >= 2


def _scaled(rows: Rows, reference: Rows) -> np.ndarray:
    lower, upper = reference.bounds()
    return rows.points_from(lower) / np.where(upper > lower, upper - lower, 1)
