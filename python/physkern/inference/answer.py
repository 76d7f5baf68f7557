"""From a request and a source of rows to a posterior, and to what else a user may ask of the fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from physkern.inference import constants
from physkern.inference.descent import optimised
from physkern.inference.diagnostics import Complaint, complaints, lost_detail
from physkern.inference.doubts import Doubts
from physkern.inference.exact import ExactPoint
from physkern.inference.given import given_values, with_noisy_conditions
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.model import PHYSICS, Model, Task, readings_name
from physkern.inference.noise import Whitener
from physkern.inference.objective import Candidate
from physkern.inference.parameters import unknown_values
from physkern.inference.posterior import GlobalPosterior, Group, Posterior
from physkern.inference.problem import Problem, Settings
from physkern.inference.request import ChosenPrior, Request
from physkern.inference.review import Outcome, Ruling, reviewed
from physkern.inference.search import Search, plain_spectrum, trimmed
from physkern.inference.source import Source
from physkern.inference.spectra import Matern, Sobolev
from physkern.inference.starts import moved, plain_start, stated_beliefs
from physkern.inference.systems import ChosenSystem, FactoredSystem, StatedSystem, System
from physkern.solvers.dense import product
from physkern.spaces.basis import Basis
from physkern.support.errors import warn


class _Found(NamedTuple):
    """For one group of targets."""

    targets: np.ndarray
    best: Candidate
    doubts: Doubts
    outliers: np.ndarray
    ruling: Ruling | None = None


class Answer(ABC):
    posterior: Posterior
    noise_ratios: np.ndarray  # of each instrument's noise variance to the posterior's, with a column per target

    def __init__(self, request: Request) -> None:
        self.request = request
        self.prior: ChosenPrior | None = None
        self.unknowns = request.settings.unknowns
        self.unknowns_std: dict[str, float] = {}
        self.outliers = np.empty(0, np.intp)
        self.offsets: dict[object, np.ndarray] = {}
        self.complaints: list[Complaint] = []
        self.detail = 0.0  # that is taken for noise, in the units of y

    @property
    @abstractmethod
    def sobolev(self) -> tuple[Settings, Basis]:
        """The settings of the risk and its basis; under a chosen prior, the most probable that a single norm has."""

    @abstractmethod
    def physics_gain(self) -> float | None:
        """The log evidence of the fit, less that of the best with no equation."""

    def outlier_lines(self) -> dict[str, str]:
        """For a summary."""
        count, first = len(self.outliers), ", ".join(map(str, self.outliers[:5]))
        return {"outliers": f"{count:,} set aside: rows {first}{', …' * (count > 5)}"} if count else {}

    @property
    def warnings(self) -> dict[type[Warning], str]:
        """One complaint of each kind is enough."""
        return {category: message for message, category in reversed(self.complaints)}

    def warned(self) -> Self:
        for category, message in self.warnings.items():
            warn(message, category)
        return self


class GlobalAnswer(Answer):
    posterior: GlobalPosterior

    def __init__(
        self,
        request: Request,
        source: Source,
        budget: int = constants.MOST_FUNCTIONS,
        lender: GlobalAnswer | None = None,
    ) -> None:
        """The budget is in functions. A lender has fitted rows like these, in a box of the same widths."""
        super().__init__(request)
        self.source = source
        self.noise_ratios = np.ones((len(source.instruments) or 1, request.targets))
        self._budget = budget
        self._lender = lender
        self._fitted: list[tuple[Task, Hypothesis]] = []
        if request.is_fixed and source.is_plain and request.basis is not None:
            system = StatedSystem(
                request.problem, request.settings, request.basis, source.sums(request.basis), request.solver
            )
            groups = [Group(np.arange(request.targets), system, Doubts())]
            vars(self)["sobolev"] = request.settings, request.basis
        else:
            groups = list(
                map(self._group, self._under_a_chosen_prior() if request.is_rich else [self._under_a_sobolev_norm()])
            )
        self._lender = None
        self.posterior = GlobalPosterior(groups, request.problem.axes, request.target_shape)

    def _group(self, found: _Found) -> Group:
        """Also keeps what the user may ask of it."""
        targets, best, doubts, outliers, _ = found
        request, point, task = self.request, best.point, best.model.task
        self.unknowns = unknown_values(request.problem.unknowns, point.values)
        self.unknowns_std = doubts.unknowns_std
        self.outliers = np.union1d(self.outliers, outliers)
        self.source = task.source.without_rows() if len(targets) == request.targets else self.source.without_rows()
        self._fitted.append((task.without_rows(), best.hypothesis))
        for index, instrument in enumerate(task.source.instruments[: len(self.noise_ratios)]):
            self.noise_ratios[index, targets] = instrument.gain**2 * math.exp(-point.values[readings_name(index)])
            self._keep_offsets(best, index, targets)
        system: System
        if not request.is_rich and not best.model.needs_rows:
            settings, basis = self.sobolev
            system = StatedSystem(request.problem, settings, basis, task.source.sums(basis), request.solver)
        elif isinstance(point, ExactPoint) and (request.solver != "cg" or best.model.needs_rows):
            system = FactoredSystem(point)
        else:
            system = ChosenSystem(point, request.solver)
        return Group(targets, system, doubts, request.is_rich and request.problem.operator is None)

    def _keep_offsets(self, best: Candidate, index: int, targets: np.ndarray) -> None:
        point, instrument = best.point, best.model.task.source.instruments[index]
        if (series := instrument.series) is None or series.labels is None:
            return
        design = best.model.raw_design(instrument, point.values)
        residuals = (
            instrument.gain * math.sqrt(best.model.count) * (design.values - product(design.features, point.theta))
        )
        errors = [error for error in best.hypothesis.errors if error.instrument == index]
        offsets = Whitener(instrument, errors, point.values).offsets(residuals)
        for start in series.starts:
            label = series.labels[series.sensors[start]]
            self.offsets.setdefault(label, np.zeros(self.request.targets))[targets] = offsets[start]

    def _task(self, targets: np.ndarray | None = None) -> Task:
        request, problem, source = self.request, self.request.problem, self.source
        if targets is not None and len(targets) < request.targets:
            problem, source = problem.of_targets(targets, request.targets), source.of_targets(targets)
        return Task(
            problem, source, request.given(), request.solver != "cholesky", request.may_split and source.is_rereadable
        )

    def _outcome(self, task: Task, searcher: Callable[[Task], Search], ruling: Ruling | None = None) -> Outcome:
        if self.request.is_robust:
            return reviewed(task, searcher, ruling)
        search = searcher(task)
        return Outcome(search, search.run())

    def _under_a_sobolev_norm(self) -> _Found:
        search, best, outliers, *_ = self._best_sobolev_norm(self._outcome)
        self._diagnose(best)
        vars(self)["sobolev"] = self.request.resolved(best.hypothesis), self.request.basis or best.hypothesis.basis
        return _Found(np.arange(self.request.targets), best, search.doubts(best), outliers)

    def _diagnose(self, best: Candidate) -> None:
        detail = lost_detail(best.point, best.is_cut_short)
        self.detail = max(self.detail, detail)
        self.complaints += complaints(best, detail)

    def _best_sobolev_norm(self, outcome: Callable[[Task, Callable[[Task], Search]], Outcome]) -> Outcome:
        """Its order is a whole number, which rises for as long as that pays."""
        request, least = self.request, self.request.problem.least_smoothness
        given = request.settings.smoothness
        found: Outcome | None = None
        for order in [given] if given else range(least, least + constants.SOBOLEV_ORDERS):
            norm = Sobolev(request.problem.domain.dimension, order)
            if found is None:
                found = outcome(self._task(), lambda task: Search(task, norm, request.basis))  # noqa: B023
                continue
            search = Search(found.best.model.task, norm, request.basis)
            if search.gain(found.best, best := search.run()) <= 0:
                break
            found = Outcome(search, best, found.outliers)
        assert found is not None
        return found

    @cached_property
    def sobolev(self) -> tuple[Settings, Basis]:  # type: ignore[override]
        hypothesis = self._best_sobolev_norm(
            lambda task, searcher: Outcome(search := searcher(task), search.run(), self.outliers)
        ).best.hypothesis
        return self.request.resolved(hypothesis), self.request.basis or hypothesis.basis

    def _under_a_chosen_prior(self) -> list[_Found]:
        request = self.request
        if request.prior is not None:
            rulings = request.prior.rulings or [None] * len(request.prior.groups)
            found = [self._searched(*each, ruling=own) for each, own in zip(request.prior.groups, rulings, strict=True)]
        elif self._lender is not None:
            found = [self._searched(*each, adapts=True) for each in self._lender.lent_to(self.source, request.problem)]
        else:
            found = [self._searched(targets, None) for targets in self._alike_targets()]
            if len(found) > 1 and request.problem.unknowns:
                found = self._with_common_unknowns(found)
        groups = tuple((each.targets, each.best.hypothesis) for each in found)
        self.prior = ChosenPrior(groups, rulings=tuple(each.ruling for each in found))
        return found

    @property
    def decided_turns(self) -> np.ndarray:
        """The most across the bounding box, on each axis, among the waves whose variance the rows clearly see."""
        turns = []
        for group in self.posterior.groups:
            assert group.doubts.spectrum is not None
            basis, variances = group.doubts.spectrum
            is_seen = variances[: len(basis.frequencies)] > constants.FIRST_SIGNAL
            turns.append(abs(basis.frequencies[is_seen]).max(axis=0, initial=0) / basis.torus.stretch)
        return np.max(turns, axis=0)

    def lent_to(self, source: Source, problem: Problem) -> Iterator[tuple[np.ndarray, Hypothesis | None]]:
        """Each group of targets, with its hypothesis as a start for other rows, if it can be one."""
        for hypothesis, group in zip(self._trimmed, self.posterior.groups, strict=True):
            yield group.targets, moved(hypothesis, group.system.count, source, problem)

    @cached_property
    def _trimmed(self) -> list[Hypothesis]:
        return [trimmed(*fitted) for fitted in self._fitted]

    def _searched(
        self, targets: np.ndarray, chosen: Hypothesis | None, adapts: bool = False, ruling: Ruling | None = None
    ) -> _Found:
        task = self._task(targets)
        given = given_values(task, stated_beliefs(task), len(targets), plain_spectrum)
        task = with_noisy_conditions(task, given, len(targets))
        field, modes = Matern("field", task.problem.domain.dimension), self.request.basis
        search, best, outliers, surprises, ruling = self._outcome(
            task, lambda own: Search(own, field, modes, given, chosen, adapts=adapts, budget=self._budget), ruling
        )
        if self.request.prior is None:
            self._diagnose(best)
        return _Found(targets, best, search.doubts(best).with_surprises(best.point, surprises), outliers, ruling)

    def _alike_targets(self) -> list[np.ndarray]:
        """A few targets each get a prior of their own. Many share them, by how much of each a first fit explains."""
        count = self.request.targets
        if count <= constants.MOST_SEPARATE_TARGETS:
            return list(np.arange(count)[:, None])
        task = self._task()
        plain = Search(task, Matern("field", task.problem.domain.dimension), self.request.basis).plain.point
        levels = np.log(plain.noise / (plain.model.variance + plain.noise))
        step = max(1.0, np.ptp(levels) / (constants.MOST_SEPARATE_TARGETS - 1))
        bins = np.rint((levels - np.median(levels)) / step)
        return [np.flatnonzero(bins == each) for each in np.unique(bins)]

    @staticmethod
    def _with_common_unknowns(found: list[_Found]) -> list[_Found]:
        """Each group's estimates are weighed by their precision, and then stand for all."""
        estimates = [Doubts.of_unknowns(each.best) for each in found]
        precision = np.sum([own for _, own in estimates], axis=0)
        pulls = np.sum([own @ list(values.values()) for values, own in estimates], axis=0)
        common = dict(zip(estimates[0][0], np.linalg.solve(precision, pulls).tolist(), strict=True))
        pooled = []
        for each, (_, own) in zip(found, estimates, strict=True):
            task = each.best.model.task
            held = optimised(replace(task, given={**task.given, **common}), each.best.hypothesis.with_values(common))
            best = optimised(task, held.hypothesis, steps=0)
            pooled.append(each._replace(best=best, doubts=Doubts.of(best, precision - own)))
        return pooled

    def physics_gain(self) -> float:
        """A large basis is cut down first."""
        gain = 0.0
        for task, hypothesis in self._fitted or [self._as_stated()]:
            basis = hypothesis.basis
            if not Model(task, hypothesis).is_exact:
                basis = Basis(basis.torus, basis.frequencies[basis.lowest(constants.MOST_EXACT)])
            with_physics = ExactPoint(Model(task, replace(hypothesis, basis=basis), exact=True), hypothesis.values)
            plain = replace(task, given={**task.given, PHYSICS: -math.inf}, may_iterate=False)
            without = Search(plain, Matern("field", basis.torus.dimension), self.request.basis and basis).run().point
            gain += (without.comparable_evidence - with_physics.comparable_evidence) / 2
        return gain

    def _as_stated(self) -> tuple[Task, Hypothesis]:
        settings, basis = self.sobolev
        task = self._task()
        start = plain_start(task, basis, Sobolev(basis.torus.dimension, settings.smoothness))
        return task, replace(start, beliefs=stated_beliefs(task))
