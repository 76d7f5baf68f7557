"""Rows that are kept only as sums. With automatic settings, a sample and the suspects stay beside them."""

import functools
from dataclasses import dataclass

import numpy as np

from physkern.assembly.sums import Sums
from physkern.data.rowset import RowSet
from physkern.data.sample import Sample
from physkern.data.screening import Gate
from physkern.inference import constants
from physkern.inference.answer import Answer, GlobalAnswer
from physkern.inference.binning import binned
from physkern.inference.diagnostics import leaks_of_a_stream, only_a_sample
from physkern.inference.outliers import threshold
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.inference.review import only_gate, split_suspects, still_suits
from physkern.inference.source import Source
from physkern.model.operators import IDENTITY
from physkern.spaces.basis import Basis, ball_of_size
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows


@dataclass(frozen=True)
class Summed:
    sums: Sums
    sample: Sample | None = None
    suspects: Rows | None = None  # that are held back from the sums
    gate: Gate | None = None  # by which the latest rows were screened, if they were

    @classmethod
    def of(cls, request: Request, rows: RowSet, earlier: Summed | None = None) -> Summed:
        """These rows, after the earlier ones."""
        if earlier is None:
            basis, tolerance, is_sampled = _ceiling(request), request.tolerance, not request.is_fixed
        else:
            basis, is_sampled = earlier.sums.basis, earlier.sample is not None
            tolerance = min(earlier.sums.tolerance or 1, request.tolerance)
        if not is_sampled:
            sums = rows.sums(basis, tolerance)
            return cls(sums if earlier is None else earlier.sums + sums)

        own = rows.sample(basis.torus)
        sample = own if earlier is None or earlier.sample is None else earlier.sample + own
        heaviest = request.heaviest(sample)
        reference = own.rows if len(own.rows) >= constants.SCREENED_ROWS else sample.rows
        gate = None
        if request.is_robust and len(reference):
            gate = (earlier and earlier._gate_for(own.rows)) or only_gate(request.problem, reference, heaviest)
        added = rows.screened(gate or Gate.open(request.targets), basis, tolerance, heaviest)
        assert added.sums is not None
        suspects = added.suspects.renumbered(sample.drawn_from - own.drawn_from)
        if earlier is not None and earlier.suspects is not None:
            suspects = Rows.joined([earlier.suspects, suspects])
        return cls(added.sums if earlier is None else earlier.sums + added.sums, sample, suspects, gate)

    def _gate_for(self, sample: Rows) -> Gate | None:
        """Our own, if it still suits rows like these."""
        share = 1 - self.sums.count / max(self.count, 1)
        return self.gate if self.gate and still_suits(self.gate, sample, share) else None

    @classmethod
    def behind(cls, answer: GlobalAnswer, sample: Sample) -> Summed:
        """The rows of a finished fit. Its outliers are the suspects."""
        outliers = None
        if answer.source.held_back:
            (held_back,) = answer.source.held_back
            outliers = held_back.take(np.flatnonzero(np.isin(np.asarray(held_back.numbers), answer.outliers)))
        return cls(answer.source.latest_sums(), sample, outliers)

    @property
    def count(self) -> int:
        """Rows of non-zero weight."""
        return self.sums.count + (0 if self.suspects is None else len(self.suspects))

    def check_change(self, request: Request) -> None:
        """Settings may change along a stream, as far as the sums can serve them."""
        if request.basis is not None and not self.sums.covers(request.basis):
            raise ValueError(
                f"modes exceed {self.sums.basis.extent}, with which the stream began; call fit to start again"
            )
        if self.sums.tolerance > 1e3 * request.tolerance:
            raise ValueError(
                "lambda_sobolev is too far below that with which the stream began; call fit to start again"
            )

    def answer(self, request: Request) -> Answer:
        if self.sample is None or self.suspects is None:
            return GlobalAnswer(request, Source(self.sums, None if self.sample is None else self.sample.rows))
        sample, suspects, heaviest = self.sample.rows, self.suspects, request.heaviest(self.sample)
        if not request.is_robust:
            return GlobalAnswer(request, Source(self._with(suspects, heaviest), sample))
        others = sample.take(np.flatnonzero(~np.isin(np.asarray(sample.numbers), np.asarray(suspects.numbers))))
        if of_bins := binned(request, Record.held(Rows.joined([others, suspects]), heaviest, True)):
            of_bins.complaints.append(only_a_sample(len(others), self.count))
            return of_bins

        # The suspects are judged by the fit of the other rows, and those that it bears out join them.
        answer = GlobalAnswer(request, Source(self.sums, others))
        noise = answer.posterior.noise_variance * self.sums.weight / self.sums.count
        limit = threshold(len(suspects), self.count * request.targets) * np.sqrt(noise)
        fitted = functools.partial(answer.posterior.field.at, operator=IDENTITY, anywhere=True)
        gate = Gate(limit, np.zeros(len(limit)), fitted, heaviest)
        outliers = split_suspects(suspects.take(gate.suspects(suspects)), gate, sample, self.count)[1]
        admitted = suspects.take(np.flatnonzero(~np.isin(np.asarray(suspects.numbers), outliers)))
        if len(admitted):
            answer = GlobalAnswer(request, Source(self._with(admitted, heaviest), others))
        answer.outliers = outliers
        answer.complaints[:0] = leaks_of_a_stream(others, gate, self.count)
        return answer

    def _with(self, rows: Rows, heaviest: float) -> Sums:
        return self.sums + Sums.of(rows, self.sums.basis, self.sums.tolerance, heaviest) if len(rows) else self.sums


def _ceiling(request: Request) -> Basis:
    """The basis in which a stream keeps its sums."""
    if request.basis is not None:
        return request.basis
    torus = Torus.around(request.problem.domain)
    if torus.dimension in constants.STREAM_MODES:
        return Basis.box(torus, [constants.STREAM_MODES[torus.dimension]] * torus.dimension)
    return Basis(torus, ball_of_size(torus.dimension, constants.STREAM_FUNCTIONS))
