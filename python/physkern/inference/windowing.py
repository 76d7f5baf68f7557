"""Fits a record whole if one basis can hold its detail, and else in overlapping windows on a coarse fit.

A first window, the pilot, finds how large a window may be and which prior suits. The others borrow that prior. Any of
them that still loses detail is treated as a record of its own, so the cost follows the detail from place to place.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.inference import constants
from physkern.inference.answer import Answer, GlobalAnswer
from physkern.inference.binning import binned
from physkern.inference.blend import WindowedPosterior
from physkern.inference.diagnostics import ends_of_ranges
from physkern.inference.layout import Window, around_clumps
from physkern.inference.plans import Plan, on_a_grid, pooled, rough_answer
from physkern.inference.problem import Settings
from physkern.inference.record import Record
from physkern.inference.request import ChosenPrior, Request
from physkern.model.domains import Box
from physkern.spaces.basis import Basis
from physkern.support.rows import Rows


class _Part(NamedTuple):
    window: Window
    answer: Answer
    outliers: np.ndarray  # numbered in the record, and only those for which this window speaks


def answered(request: Request, record: Record) -> Answer:
    if request.prior is not None and request.prior.windows:
        return _as_chosen(request, request.prior, record)
    if of_bins := binned(request, record):
        return of_bins
    if not request.may_split or request.prior is not None:
        return _whole(request, record)
    clumps = around_clumps(record.sample.rows, request.problem.domain)
    is_costly = len(record) > constants.MOST_HELD_ROWS and (request.problem.operators or record.instrument)
    if clumps or is_costly:
        rough, plan = rough_answer(request, record), None
        if clumps and rough.detail:
            plan = Plan(clumps)
        elif is_costly and (rough.detail or rough.decided_turns.max() > constants.LONG_TURNS):
            plan = on_a_grid(request, record, rough)
        if plan and plan.share(request.problem.domain) < constants.CLEAR_SHARE:
            return _in_windows(request, record, plan)
    whole = _whole(request, record)
    if not whole.detail or len(record) < constants.FEWEST_CELLS * constants.WINDOW_ROWS / 2:
        return whole
    plan = on_a_grid(request, record, whole)
    return whole if plan is None else _in_windows(request, record, plan)


def outgrows_a_stream(request: Request, sample: Rows) -> bool:
    """Whether detail like that of these rows, all over the domain, would be finer than a stream's sums reach."""
    if not request.may_split or len(sample) < constants.WINDOW_ROWS:
        return False
    domain, box = request.problem.domain, Box.spanning(*sample.bounds())
    own = request.without_beliefs().within(box.lower, box.upper)
    rough = rough_answer(replace(own, noise="white"), Record.held(sample, np.inf, False))
    modes = 2 * rough.decided_turns * domain.width / box.width
    return bool(rough.detail or (modes > constants.STREAM_MODES[domain.dimension]).any())


def _whole(request: Request, record: Record, lender: GlobalAnswer | None = None) -> GlobalAnswer:
    budget = constants.MOST_FUNCTIONS
    if lender is not None:  # a window that needs far more is cut again
        budget = max(int(constants.BORROWED_GROWTH * lender.posterior.field.space.size), 2 * constants.ROUGH_FUNCTIONS)
    answer = GlobalAnswer(request, record.source(), budget, lender)
    answer.outliers = np.sort(record.in_the_whole(answer.outliers))
    return answer


def _coarse(request: Request, record: Record, prior: ChosenPrior | None = None) -> GlobalAnswer:
    """It stands where no window does. It has only the first functions, and rows so few that the rest is noise."""
    return GlobalAnswer(replace(request.without_beliefs(), prior=prior), record.thinned(constants.COARSE_ROWS), 0)


def _in_windows(request: Request, record: Record, plan: Plan) -> Answer:
    lender = None
    if plan.pilot is not None:
        ((own,),) = record.cut([plan.pilot])
        lender = _whole(request.within(plan.pilot.lower, plan.pilot.upper), own)

    def fitted(_: int, asked: Request, own: Record) -> Answer:
        if lender is None:
            return answered(asked, own)
        answer = _whole(asked, own, lender)
        return answered(asked, own) if answer.detail and not lender.detail else answer

    unknowns: tuple[dict[str, float], dict[str, float]] = {}, {}
    if request.problem.unknowns:
        step = math.ceil(len(plan.windows) / constants.POOLED_WINDOWS)
        voters = []
        if lender is None or lender.posterior.field.space.size < constants.MOST_EXACT / 2:
            voters = _each(request, record, plan.windows[step // 2 :: step], fitted)
        unknowns = pooled([part.answer for part in voters] or [lender or _whole(request, record)])
    known = request.with_unknowns(unknowns[0])
    parts = _each(known, record, plan.windows, fitted)
    return (
        WindowedAnswer(request, record, _coarse(request, record), parts, unknowns) if parts else _whole(request, record)
    )


def _as_chosen(request: Request, prior: ChosenPrior, record: Record) -> Answer:
    assert prior.unknowns is not None
    windows, priors = zip(*prior.windows, strict=True)
    known = request.with_unknowns(prior.unknowns[0])
    parts = _each(known, record, windows, lambda index, asked, own: answered(replace(asked, prior=priors[index]), own))
    if not parts:
        raise ValueError("prior was chosen for rows that lie elsewhere")
    return WindowedAnswer(request, record, _coarse(request, record, ChosenPrior(prior.groups)), parts, prior.unknowns)


def _each(
    request: Request, record: Record, windows: Sequence[Window], fit: Callable[[int, Request, Record], Answer]
) -> list[_Part]:
    """Fits each window that has enough rows."""

    def part(job: tuple[int, Record]) -> _Part:
        index, own = job
        window = windows[index].near(*own.sample.rows.bounds(), request.problem.domain)
        answer = fit(index, request.within(window.lower, window.upper), own)
        if len(windows) > constants.MOST_KEPT_FACTORS:
            answer.posterior.forget_factors()
        # A row is judged by the window that weighs the most there.
        aside = replace(own.rows.gather(), numbers=own.numbers)
        aside = aside.take(np.flatnonzero(np.isin(np.asarray(aside.numbers), answer.outliers)))
        return _Part(window, answer, np.asarray(aside.numbers)[window.taper(aside) >= 0.5 ** len(aside.x)])

    parts, first = [], 0
    for batch in record.cut(windows):
        jobs = [job for job in enumerate(batch, first) if len(job[1]) >= constants.FEWEST_WINDOW_ROWS]
        parts += record.rows.each(part, jobs, "fitting windows")
        first += len(batch)
    return parts


class WindowedAnswer(Answer):
    def __init__(
        self,
        request: Request,
        record: Record,
        coarse: GlobalAnswer,
        parts: list[_Part],
        unknowns: tuple[dict[str, float], dict[str, float]],
    ) -> None:
        super().__init__(request)
        self.windows = [part.answer for part in parts]
        self.unknowns, self.unknowns_std = unknowns
        tapers, posteriors = [part.window.taper for part in parts], [each.posterior for each in self.windows]
        self.posterior = WindowedPosterior(coarse.posterior, tapers, posteriors, request.problem.operator is None)
        self.noise_ratios = self.windows[0].noise_ratios
        self.outliers = np.unique(record.in_the_whole(np.concatenate([part.outliers for part in parts])))
        self.detail = max(each.detail for each in self.windows)
        self.complaints = list(ends_of_ranges(request.problem.unknowns, self.unknowns))
        self.complaints += [own for each in self.windows for own in each.complaints]
        offsets = defaultdict(list)
        for each in self.windows:
            for label, offset in each.offsets.items():
                offsets[label].append(offset)
        self.offsets = {label: np.mean(own, axis=0) for label, own in offsets.items()}
        assert coarse.prior is not None
        priors = tuple((part.window, part.answer.prior) for part in parts if part.answer.prior is not None)
        self.prior = ChosenPrior(coarse.prior.groups, priors, unknowns)

    @property
    def sobolev(self) -> tuple[Settings, Basis]:
        raise AttributeError("this fit is made of windows, which no single Sobolev norm describes; use settings_")

    def physics_gain(self) -> float:
        """That of the middle window, times their count."""
        return len(self.windows) * (self.windows[len(self.windows) // 2].physics_gain() or 0.0)
