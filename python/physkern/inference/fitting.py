"""All that a model keeps of its rows. It grows only with their outliers and their detail, and more can be added."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from physkern.data.instrument import Instrument
from physkern.data.rowset import LocalRows, RowSet
from physkern.data.sample import Sample
from physkern.data.screening import Gate
from physkern.data.sums import Sums
from physkern.inference import constants
from physkern.inference.answer import Answer, GlobalAnswer
from physkern.inference.diagnostics import check_stream
from physkern.inference.outliers import threshold
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.inference.review import first_gate, split_suspects
from physkern.inference.source import HeldSource, Source
from physkern.inference.windowing import answered, outgrows_a_stream
from physkern.model.operators import IDENTITY
from physkern.spaces.basis import Basis, ball_of_size
from physkern.spaces.torus import Torus
from physkern.support.cache import cached_property
from physkern.support.native import core
from physkern.support.rows import Rows

_PLAIN_SIZE = 1e50  # within which values and weights neither overflow nor underflow
_MOST_CHUNKS = 1000  # that wait


@dataclass
class Fit:
    """While the sample is all the rows there need be no sums; with no search there need be no sample."""

    request: Request
    row_count: int  # of non-zero weight
    sample: Sample | None = None
    sums: Sums | None = None
    suspects: Rows | None = None  # that a stream has held back from its sums
    is_open: bool = True  # to more rows
    chunks: tuple[Rows, ...] = ()  # of a stream whose detail no sums could hold
    waiting: tuple[Rows, ...] = ()  # small chunks, which join the sums together

    @classmethod
    def of(cls, request: Request, rows: RowSet) -> Fit:
        """Solved at once, while the rows can still be read again for a larger basis."""
        if request.is_fixed:
            fit = cls.begun(request, rows)
            return fit._answered(fit.answer)
        sample = rows.sample(Torus.around(request.problem.domain))
        if sample.is_whole:
            fit = cls(request, len(sample.rows), sample)
            return fit._answered(fit.answer)
        if not len(sample.rows):
            raise ValueError("sample_weight is zero for nearly every row")
        answer = answered(request, Record(rows, sample, _heaviest(request, sample), request.is_robust)).warned()
        if isinstance(answer, GlobalAnswer) and len(answer.posterior.groups) == 1:
            count = answer.posterior.groups[0].system.count + len(answer.outliers)
            return cls(request, count, sample, answer.source.latest_sums())._answered(answer)
        return cls(request, _counted(rows), sample, is_open=False)._answered(answer)

    @classmethod
    def of_instruments(cls, request: Request, instruments: Sequence[Instrument], count: int) -> Fit:
        if len(instruments) == 1 and instruments[0].reads_values:
            answer = answered(request, Record.of_instrument(instruments[0]))
        else:
            answer = GlobalAnswer(request, HeldSource(instruments))
        return cls(request, count, is_open=False)._answered(answer.warned())

    def _answered(self, answer: Answer) -> Fit:
        vars(self)["answer"] = answer
        return self

    @classmethod
    def begun(cls, request: Request, rows: RowSet) -> Fit:
        if not request.is_fixed:
            return cls(request, 0)._with(request, rows, rows.sample(Torus.around(request.problem.domain)))
        sums = rows.sums(_ceiling(request), request.tolerance)
        return cls(request, sums.count, None, sums)

    def extended(self, request: Request, rows: RowSet) -> Fit:
        """Settings may change along a stream, as far as the sums so far can serve them."""
        if request is not self.request or not self.is_open:
            self._check_change(request)
        if self.sample is not None:
            return self._with(request, rows, rows.sample(Torus.around(request.problem.domain)))
        assert self.sums is not None
        # A pass has a cost that grows with the basis, however few its rows.
        batch = min(constants.ROWS_PER_SUM * self.sums.basis.product_box, constants.MOST_WAITING_ROWS)
        is_small = isinstance(rows, LocalRows) and 2 * len(rows.gather()) < batch and request is self.request
        if is_small and (chunk := _checked_copy(rows.gather(), self.sums.basis.torus)) is not None:
            fit = Fit(request, self.row_count + len(chunk), None, self.sums, waiting=(*self.waiting, chunk))
            return fit if fit.row_count - self.sums.count < batch and len(fit.waiting) < _MOST_CHUNKS else fit._summed()
        sums = self._summed()._plus(request, rows)
        return Fit(request, sums.count, None, sums)

    def _plus(self, request: Request, rows: RowSet) -> Sums:
        assert self.sums is not None
        return self.sums + rows.sums(self.sums.basis, min(self.sums.tolerance or 1, request.tolerance))

    def _summed(self) -> Fit:
        """With no chunk waiting."""
        if not self.waiting:
            return self
        return Fit(self.request, self.row_count, None, self._plus(self.request, LocalRows(Rows.joined(self.waiting))))

    def _with(self, request: Request, rows: RowSet, own: Sample) -> Fit:
        """`own` is the sample of the new rows."""
        sample = own if self.sample is None else self.sample + own
        if sample.is_whole:
            return Fit(request, len(sample.rows), sample)
        heaviest, before = _heaviest(request, sample), self
        if self.sums is None:
            held = self.chunks or (() if self.sample is None else (self.sample.rows,))
            is_short = sample.drawn_from <= constants.BATCH_ROWS and isinstance(rows, LocalRows)
            if is_short and (self.chunks or outgrows_a_stream(request, sample.rows)):
                chunk = _copied(rows.gather(), request).renumbered(sample.drawn_from - own.drawn_from)
                return Fit(request, self.row_count + len(chunk), sample, chunks=(*held, chunk))
            if held and len(earlier := Rows.joined(held)):
                before = Fit(request, 0)._screened(LocalRows(earlier), earlier, heaviest, 0)
        reference = own.rows if len(own.rows) >= constants.SCREENED_ROWS else sample.rows
        after = replace(before, request=request)._screened(
            rows, reference, heaviest, sample.drawn_from - own.drawn_from
        )
        return replace(after, sample=sample)

    def _screened(self, rows: RowSet, reference: Rows, heaviest: float, first: int) -> Fit:
        """With these rows in the sums, but for those that are far from a sample of rows like them."""
        request = self.request
        basis = _ceiling(request) if self.sums is None else self.sums.basis
        gate = Gate(np.full(request.targets, np.inf), np.zeros(request.targets))
        if request.is_robust and len(reference):
            gate = first_gate(request.problem, reference, heaviest)
        added = rows.screened(gate, basis, request.tolerance, heaviest)
        assert added.sums is not None
        suspects = added.suspects.renumbered(first)
        return Fit(
            request,
            self.row_count + added.sums.count + len(suspects),
            sums=added.sums if self.sums is None else self.sums + added.sums,
            suspects=suspects if self.suspects is None else Rows.joined([self.suspects, suspects]),
        )

    def _check_change(self, request: Request) -> None:
        before, sums = self.request, self.sums
        if not self.is_open:
            raise ValueError(
                "partial_fit cannot add to a fit of Readings, sensors or covariates, nor to one on many rows that has "
                "several targets or windows; begin the stream with partial_fit"
            )
        if request.target_shape != before.target_shape:
            raise ValueError(f"y has rows of shape {request.target_shape}, but earlier ones had {before.target_shape}")
        if Torus.around(request.problem.domain) != Torus.around(before.problem.domain):
            raise ValueError("domain has another bounding box than when the stream began; call fit to start again")
        if sums is None:
            return
        if request.basis is not None and not sums.covers(request.basis):
            raise ValueError(f"modes exceed {sums.basis.extent}, with which the stream began; call fit to start again")
        if sums.tolerance > 1e3 * request.tolerance:
            raise ValueError(
                "lambda_sobolev is too far below that with which the stream began; call fit to start again"
            )

    @property
    def used_weight(self) -> float:
        """The share of the stated weights that is left once the heaviest are cut down."""
        if self.sums is not None and self.sample is not None:
            return self.sums.weight / (self.sums.weight + self.sums.unused_weight)
        if self.sample is None:
            return 1.0
        weights = self.sample.rows.all_weights
        return float(np.minimum(weights, _heaviest(self.request, self.sample)).sum() / weights.sum())

    @cached_property
    def answer(self) -> Answer:
        """Found when it is first asked for."""
        if not self.row_count:
            raise ValueError("sample_weight is zero for every row")
        if self.waiting:
            return self._summed().answer
        request, sample, heaviest = self.request, self.sample, _heaviest(self.request, self.sample)
        if self.sums is None:
            assert sample is not None
            record = Record.held(Rows.joined(self.chunks or [sample.rows]), heaviest, request.is_robust)
            return answered(request, record).warned()
        if sample is None or self.suspects is None:
            return GlobalAnswer(request, Source(self.sums, None if sample is None else sample.rows)).warned()
        return self._answer_of_a_stream(self.sums, sample.rows, self.suspects, heaviest).warned()

    def _answer_of_a_stream(self, sums: Sums, sample: Rows, suspects: Rows, heaviest: float) -> Answer:
        """The suspects are judged by the fit of the other rows, and those that it bears out join them."""
        request = self.request
        others = sample.take(np.flatnonzero(~np.isin(np.asarray(sample.numbers), np.asarray(suspects.numbers))))
        answer = GlobalAnswer(request, Source(sums, others))
        if not request.is_robust:
            return answer
        field = answer.posterior.field
        limit = threshold(len(suspects), self.row_count * request.targets) * np.sqrt(
            answer.posterior.noise_variance * sums.weight / sums.count
        )
        gate = Gate(
            limit, np.zeros(len(limit)), functools.partial(field.at, operator=IDENTITY, anywhere=True), heaviest
        )
        outliers = split_suspects(suspects.take(gate.suspects(suspects)), gate, sample, self.row_count)[1]
        admitted = suspects.take(np.flatnonzero(~np.isin(np.asarray(suspects.numbers), outliers)))
        if len(admitted):
            answer = GlobalAnswer(
                request, Source(sums + Sums.of(admitted, sums.basis, sums.tolerance, heaviest), others)
            )
        answer.outliers = outliers
        check_stream(others, gate, self.row_count)
        return answer


def _checked_copy(rows: Rows, torus: Torus) -> Rows | None:
    """None if a pass might refuse them, or warn of them. It then does so itself."""
    rows = rows.counted().copied()
    if not len(rows):
        return None
    lower, upper = core.bounds([*rows.x, *rows.y, *([] if rows.weights is None else [rows.weights])], None)
    axes, targets = len(rows.x), len(rows.y)
    is_inside = (lower[:axes] >= torus.lower).all() and (upper[:axes] <= torus.upper).all()
    sizes = np.maximum(-lower, upper)[axes:]
    is_plain = ((sizes < _PLAIN_SIZE) & (sizes > 1 / _PLAIN_SIZE)).all() and (lower[axes + targets :] > 0).all()
    return rows if is_inside and is_plain else None


def _copied(rows: Rows, request: Request) -> Rows:
    """Those that count, once they are checked."""
    rows.check_finite()
    Torus.around(request.problem.domain).check(rows)
    return rows.numbered(np.flatnonzero(rows.all_weights))


def _counted(rows: RowSet) -> int:
    return rows.reduce(_count_of, operator.add)


def _count_of(rows: Rows) -> int:
    return len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))


def _heaviest(request: Request, sample: Sample | None) -> float:
    """A given λ means the risk exactly as it is stated."""
    return sample.heaviest_weight() if sample and np.isnan(request.settings.lambda_sobolev) else np.inf


def _ceiling(request: Request) -> Basis:
    """The basis in which a stream keeps its sums."""
    if request.basis is not None:
        return request.basis
    torus = Torus.around(request.problem.domain)
    if torus.dimension in constants.STREAM_MODES:
        return Basis.box(torus, [constants.STREAM_MODES[torus.dimension]] * torus.dimension)
    return Basis(torus, ball_of_size(torus.dimension, constants.STREAM_FUNCTIONS))
