"""Warnings about a finished search. They only read: nothing here changes a fit."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from physkern.data.neighbours import Shared, close_pairs, shared_between
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.objective import Candidate
from physkern.model.operators import IDENTITY, Bounds
from physkern.results.field import Field
from physkern.support.errors import ConvergenceWarning, RangeWarning, ResolutionWarning
from physkern.support.rows import Rows

_NOISE_SHARE = 0.01  # of the variance of y, under which a fit of few rows is good whatever is left
_FAINTEST = 1e-6  # of that variance; exact rows always leave smooth residuals
_CLEAR_EXCESS = 1.6  # times the threshold for outliers, which the normal law never reaches
_CROWDED = 0.02  # of the width, that holds nine rows in ten


class Complaint(NamedTuple):
    """A warning, which is given only if the fit that it is about is kept."""

    message: str
    category: type[Warning]


def complaints(best: Candidate, detail: float) -> Iterator[Complaint]:
    point = best.point
    if not best.converged:
        message = "the search for settings stopped short of its tolerance, so the fit may not be the best"
        yield Complaint(message, ConvergenceWarning)
    yield from ends_of_ranges(point.model.problem.unknowns, point.model.unknowns(point.values))
    if detail:
        sample = point.model.task.source.sample
        advice = sample and _crowding(sample, point.model.basis.torus.width)
        yield Complaint(
            f"the field has detail of about {detail:.2g}, in the units of y, that is finer than the automatic modes "
            f"{point.model.basis.extent} and is taken for noise; {advice or 'fit a smaller domain, or set modes'}",
            ResolutionWarning,
        )


def ends_of_ranges(unknowns: Iterable[Bounds], values: Mapping[str, float]) -> Iterator[Complaint]:
    for name, low, high in unknowns:
        if np.isclose(values[name], [low, high], rtol=1e-9, atol=1e-9 * (high - low) * (low <= 0)).any():
            message = f"the unknown {name!r} is at the end of its range, {values[name]:g}; check its sign, or widen it"
            yield Complaint(message, RangeWarning)


def leaks_of_a_stream(sample: Rows, gate: Gate, count: int) -> Iterator[Complaint]:
    """Outliers that a stream let through are in its sums for good. Its sample shows whether there are any."""
    if found := np.count_nonzero(abs(gate.excesses(sample)) > _CLEAR_EXCESS):
        yield Complaint(
            f"about {round(found * count / len(sample)):,} rows that look like outliers passed into the stream's sums "
            "before anything could show it, and cannot be taken out; pass larger chunks, or fit all the rows at once",
            ResolutionWarning,
        )


def only_a_sample(kept: int, count: int) -> Complaint:
    return Complaint(
        "the rows of each sensor share errors, for which a stream's sums cannot allow, so the fit is that of a sample "
        f"of {kept:,} of its {count:,} rows; fit all the rows at once to use them all",
        ResolutionWarning,
    )


def lost_detail(point: Point, is_cut_short: bool) -> float:
    """The size of the detail that a fit takes for noise, in the units of y; or zero if there is no sign of any."""
    model, source = point.model, point.model.task.source
    if (
        point.hypothesis.errors
        or len(source.instruments) > 1
        or not all(each.reads_values for each in source.instruments)
    ):
        return 0.0
    if (rows := source.sample) is None or len(rows) < 2:
        return float(np.sqrt(point.noise.max())) * is_cut_short
    if len(rows) < constants.WINDOW_ROWS and not is_cut_short and (point.noise < _NOISE_SHARE * model.variance).all():
        return 0.0
    shared = shared_residuals(point.field, rows)
    least = _FAINTEST * model.variance.min() + 2 * model.noise_floor.max()
    return float(np.sqrt(shared.variance)) if shared.is_clear and shared.variance > least else 0.0


def shared_residuals(field: Field, rows: Rows) -> Shared:
    ends = []
    for own in map(rows.take, close_pairs(rows)):
        residuals = own.values - field.at(own, IDENTITY, anywhere=True).reshape(own.values.shape)
        ends.append(np.sqrt(own.all_weights / rows.all_weights.mean())[:, None] * residuals)
    return shared_between(*ends)


def _crowding(rows: Rows, width: np.ndarray) -> str | None:
    """Advice, if most rows lie in a sliver of the domain."""
    low, high = _bulk(rows)
    shares = np.where(high > low, (high - low) / width, 1)
    if shares[axis := int(shares.argmin())] > _CROWDED:
        return None
    return (
        f"on axis {axis}, nine rows in ten lie in [{low[axis]:.10g}, {high[axis]:.10g}], which is {shares[axis]:.1e} "
        "of the domain; drop any stray rows, or fit a smaller domain"
    )


def _bulk(rows: Rows) -> np.ndarray:
    return np.quantile(rows.points, [0.05, 0.95], axis=0)
