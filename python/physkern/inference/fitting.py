"""All that a model keeps of its rows. It grows only with their outliers and their detail, and more can be added."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from physkern.data.instrument import Instrument
from physkern.data.rowset import LocalRows, RowSet
from physkern.data.sample import SAMPLE_ROWS, Sample
from physkern.inference import constants
from physkern.inference.answer import Answer, GlobalAnswer
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.inference.source import HeldSource
from physkern.inference.summed import Summed
from physkern.inference.windowing import answered, outgrows_a_stream
from physkern.model.domains import Box
from physkern.spaces.torus import Torus
from physkern.support.native import core
from physkern.support.rows import Rows

_PLAIN_SIZE = 1e50  # within which values and weights neither overflow nor underflow
_MOST_CHUNKS = 1000  # that wait apart


@dataclass
class Fit:
    """Chunks wait until there are enough to repay a pass, and then join the sums. A stream whose detail no sums could
    hold keeps them all.
    """

    request: Request
    row_count: int = 0  # of non-zero weight
    summed: Summed | None = None
    waiting: tuple[Rows, ...] = ()
    waiting_length: int = 0
    keeps_rows: bool = False
    accepts_rows: bool = True

    @classmethod
    def of(cls, request: Request, rows: RowSet) -> Fit:
        """Solved at once, while the rows can still be read again for a larger basis."""
        if request.is_fixed:
            fit = cls(request)._with_summed(rows)
            return fit._answered(fit.answer)
        sample = rows.sample(Torus.around(request.problem.domain))
        if sample.is_whole:
            fit = cls(request)._with_waiting(sample.with_idle_rows())
            return fit._answered(fit.answer)
        if not len(sample.rows):
            raise ValueError("sample_weight is zero for nearly every row")
        answer = answered(request, Record(rows, sample, request.heaviest(sample), request.is_robust)).warned()
        is_binned = answer.prior is not None and answer.prior.bins
        if is_binned:
            return cls(request)._with_summed(rows)._answered(answer)
        if isinstance(answer, GlobalAnswer) and len(answer.posterior.groups) == 1:
            count = answer.posterior.groups[0].system.count + len(answer.outliers)
            return cls(request, count, Summed.behind(answer, sample))._answered(answer)
        # Windows, and targets that were fitted apart, have no one set of sums to add to.
        closed = cls(request, rows.reduce(_count_of, operator.add), accepts_rows=False)
        vars(closed)["used_weight"] = sample.used_weight(request.heaviest(sample))
        return closed._answered(answer)

    @classmethod
    def of_instruments(cls, request: Request, instruments: Sequence[Instrument], count: int) -> Fit:
        if len(instruments) == 1 and instruments[0].reads_values:
            answer = answered(request, Record.of_instrument(instruments[0]))
        else:
            answer = GlobalAnswer(request, HeldSource(instruments))
        return cls(request, count, accepts_rows=False)._answered(answer.warned())

    def _answered(self, answer: Answer) -> Fit:
        vars(self)["answer"] = answer
        return self

    def extended(self, request: Request, rows: RowSet) -> Fit:
        """With one more chunk, which is checked at once."""
        fit = self if request is self.request and self.accepts_rows else self._with_request(request)
        if fit.summed is not None or (request.is_fixed and not fit.waiting):
            chunk = rows.gather() if isinstance(rows, LocalRows) else None
            if chunk is None or fit.summed is None or len(chunk) >= fit._room() or not _may_wait(chunk, fit._torus):
                return fit._flushed()._with_summed(rows)
            return fit._with_waiting(chunk.copied())
        return fit._before_any_sums(rows)

    def _before_any_sums(self, rows: RowSet) -> Fit:
        fit = self._covering(rows)
        own = rows.sample(fit._torus)
        length = fit.waiting_length + own.drawn_from
        if length <= SAMPLE_ROWS:
            return fit._with_waiting(own.with_idle_rows())
        if length <= constants.BATCH_ROWS and not fit.keeps_rows:
            first = fit._sample() + own if fit.waiting else own
            fit = replace(fit, keeps_rows=outgrows_a_stream(fit.request, first.rows))
        if length > constants.BATCH_ROWS or not fit.keeps_rows:
            return fit._flushed()._with_summed(rows)
        chunk = rows.gather()
        chunk.check_finite()
        fit._torus.check(chunk)
        return fit._with_waiting(chunk.copied())

    def _covering(self, rows: RowSet) -> Fit:
        """A domain that was not given grows with rows that move on beyond its reach, as a logger's do."""
        request = self.request
        if not (self.waiting and request.infers_domain and request.may_split):
            return self
        lower, upper = rows.bounds()
        if not (lower <= upper).all() or (not self.keeps_rows and self._torus.is_near(lower, upper)):
            return self
        domain = request.problem.domain
        before = (domain.lower, domain.upper) if self.keeps_rows else Rows.joined(self.waiting).bounds()
        box = Box.spanning(np.minimum(lower, before[0]), np.maximum(upper, before[1]), domain.kinds)
        return replace(self, request=replace(request, problem=replace(request.problem, domain=box)), keeps_rows=True)

    def _room(self) -> int:
        """For more rows to wait. A pass has a cost that grows with the basis, however few its rows."""
        assert self.summed is not None
        batch = min(constants.ROWS_PER_SUM * self.summed.sums.basis.product_box, constants.MOST_WAITING_ROWS)
        return max(batch, SAMPLE_ROWS * (self.summed.sample is not None)) - self.waiting_length

    def _with_waiting(self, chunk: Rows) -> Fit:
        waiting = (*self.waiting, chunk)
        if len(waiting) > _MOST_CHUNKS:
            waiting = (Rows.joined(waiting),)
        count, length = self.row_count + _count_of(chunk), self.waiting_length + len(chunk)
        return Fit(self.request, count, self.summed, waiting, length, self.keeps_rows)

    def _with_summed(self, rows: RowSet) -> Fit:
        summed = Summed.of(self.request, rows, self.summed)
        return Fit(self.request, self.row_count + summed.count - (self.summed.count if self.summed else 0), summed)

    def _flushed(self) -> Fit:
        """With no chunk waiting."""
        if not self.waiting:
            return self
        summed = Summed.of(self.request, LocalRows(Rows.joined(self.waiting)), self.summed)
        return Fit(self.request, self.row_count, summed)

    def _with_request(self, request: Request) -> Fit:
        before = self.request
        if not self.accepts_rows:
            raise ValueError(
                "partial_fit cannot add to a fit of Readings, sensors or covariates, nor to one on many rows that has "
                "several targets or windows; begin the stream with partial_fit"
            )
        if request.target_shape != before.target_shape:
            raise ValueError(f"y has rows of shape {request.target_shape}, but earlier ones had {before.target_shape}")
        if Torus.around(request.problem.domain) != self._torus:
            raise ValueError("domain has another bounding box than when the stream began; call fit to start again")
        if self.summed is not None:
            self.summed.check_change(request)
        return replace(self, request=request)

    @property
    def _torus(self) -> Torus:
        return self.summed.sums.basis.torus if self.summed else Torus.around(self.request.problem.domain)

    def _sample(self) -> Sample:
        """Of the rows that wait, which have been checked."""
        return Sample(Rows.joined(self.waiting).sample(SAMPLE_ROWS).counted(), self.waiting_length)

    @cached_property
    def used_weight(self) -> float:
        """The share of the stated weights that is left once the heaviest are cut down."""
        if self.summed is not None:
            return self.summed.sums.weight / (self.summed.sums.weight + self.summed.sums.unused_weight)
        return self._sample().used_weight(self.request.heaviest(self._sample())) if self.waiting else 1.0

    @cached_property
    def answer(self) -> Answer:
        """Found when it is first asked for."""
        if not self.row_count:
            raise ValueError("sample_weight is zero for every row")
        request = self.request
        if self.summed is not None:
            summed = self._flushed().summed
            assert summed is not None
            return summed.answer(request).warned()
        rows = Rows.joined(self.waiting).numbered(np.arange(self.waiting_length)).counted()
        return answered(request, Record.held(rows, request.heaviest(self._sample()), request.is_robust)).warned()


def _may_wait(rows: Rows, torus: Torus) -> bool:
    """False if a pass might refuse them, or warn of them. It then does so itself."""
    rows = rows.counted()
    if not len(rows):
        return False
    lower, upper = core.bounds([*rows.x, *rows.y, *([] if rows.weights is None else [rows.weights])], None)
    axes, targets = len(rows.x), len(rows.y)
    is_inside = (lower[:axes] >= torus.lower).all() and (upper[:axes] <= torus.upper).all()
    sizes = np.maximum(-lower, upper)[axes:]
    is_plain = ((sizes < _PLAIN_SIZE) & (sizes > 1 / _PLAIN_SIZE)).all() and (lower[axes + targets :] > 0).all()
    return bool(is_inside and is_plain)


def _count_of(rows: Rows) -> int:
    return len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))
