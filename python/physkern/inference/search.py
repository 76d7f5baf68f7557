"""The loop that chooses a hypothesis: optimise, add the functions that it calls for, try what its residuals suggest."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from physkern.inference import constants
from physkern.inference.descent import descended, optimised, solvable
from physkern.inference.doubts import Doubts
from physkern.inference.evidence import Point
from physkern.inference.given import Given, with_given_detail
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.model import AVERAGED_PHYSICS, PHYSICS, Model, Task, noise_weights
from physkern.inference.noise import possible_drifts, possible_offsets
from physkern.inference.objective import Candidate, evaluate
from physkern.inference.optimiser import minimise
from physkern.inference.proposals import proposals, serial_score
from physkern.inference.resolution import (
    Resolved,
    first_frequencies,
    largest_size,
    may_stretch,
    pruned,
    resolve,
    widened,
)
from physkern.inference.spectra import Component, Matern
from physkern.inference.starts import (
    can_have_faces,
    guessed_unknowns,
    plain_start,
    stated_beliefs,
    with_faces,
    with_strength,
)
from physkern.spaces.basis import Basis
from physkern.spaces.faces import DampedWaves
from physkern.spaces.torus import Torus
from physkern.support.progress import progress


def trimmed(task: Task, hypothesis: Hypothesis) -> Hypothesis:
    """With only the functions that its spectra call for, if those are fewer."""
    lean = resolve(task, hypothesis, solvable(task, hypothesis).point, None, hypothesis.size).hypothesis
    return lean if lean.size < hypothesis.size and lean.basis.torus == hypothesis.basis.torus else hypothesis


def _most_probable(candidates: Iterable[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.value)


def _worst_start(best: Candidate) -> float:
    """The highest objective from which a fit with drift is still worth optimising."""
    return best.value + best.point.dimension + constants.DRIFT_MARGIN


def _ignores_physics(point: Point) -> bool:
    problem = point.model.problem
    relative = problem.residuals(point.field, point.model.unknowns(point.values), problem.domain.scatter(256))[1]
    return bool(relative.max() > constants.IGNORED)


def _damped_share(point: Point) -> float:
    """Of the variance at the rows, that is in exact solutions which fade across the domain."""
    model = point.model
    seen = model.visibility(point.values) * model.spectral(point.variances)
    waves = zip(model.space(point.values).blocks, model.slices, strict=False)
    damped = (own for block, own in waves if isinstance(block, DampedWaves) and block.fades)
    return float(sum(seen[own].sum() for own in damped) / seen.sum())


class Search:
    """`modes` is the user's basis, if there is one. A large one is only a ceiling on the waves worth having."""

    def __init__(
        self,
        task: Task,
        component: Component,
        modes: Basis | None,
        given: Sequence[Given] = (),
        chosen: Hypothesis | None = None,
        may_add_components: bool = True,
        adapts: bool = False,
        budget: int = constants.MOST_FUNCTIONS,
    ) -> None:
        """A `chosen` hypothesis stands as it is, unless it `adapts` to rows that clearly call for that."""
        self._chosen = chosen
        self._adapts = adapts
        self._given = list(given)
        self._task = task
        self._component = component
        self._is_rich = may_add_components and isinstance(component, Matern)
        self._modes = modes
        self._is_fixed = modes is not None and modes.size <= constants.MOST_EXACT
        self._ceiling = modes if modes is not None or task.source.is_rereadable else task.source.latest_sums().basis
        self._budget = min(budget, constants.MOST_FUNCTIONS if task.may_iterate else constants.MOST_EXACT)
        self.is_direct = chosen is not None or budget <= constants.ROUGH_FUNCTIONS  # so the rough fit is the last
        self._last_exact: Candidate | None = None
        self._work = 0.0
        self._is_spent = False  # once a costly component has gained less than it had to

    @cached_property
    def rough(self) -> Candidate:
        """A fit with no beliefs and few functions, from which the others start."""
        if self._chosen is not None:
            best = self._last_exact = solvable(self._task, self._chosen, False if self._adapts else None)
            return self._adapted(best) if self._adapts else minimise(best, steps=0)
        return self.refined(self.plain, constants.ROUGH_FUNCTIONS) if self._budget else self.plain

    def rough_with_drift(self, has_beliefs: bool) -> Candidate | None:
        """The same for sensors that drift, unless that is hopeless. Once a field has followed a drift, it keeps it."""
        if not (drifts := possible_drifts(self._task.source.instruments, has_beliefs)):
            return None
        if serial_score(self.plain.point) < constants.SERIAL_SCORE:
            return None
        start = self.plain.hypothesis.with_errors((*self.plain.hypothesis.errors, *drifts))
        smooth = self._optimised(start)
        is_hopeless = smooth.value > min(self.plain.value - constants.DRIFT_MARGIN, _worst_start(self.rough))
        return None if is_hopeless else self.refined(smooth, constants.ROUGH_FUNCTIONS)

    def resumed(self, earlier: Search, last: Candidate) -> Candidate:
        """From what was found for nearly the same rows, unless those that are now set aside had distorted it."""
        if self._chosen is not None:
            return self.rough
        self._last_exact = earlier._last_exact
        self._work = earlier._work
        self._is_spent = earlier._is_spent
        best = descended(self._carried_over(last.hypothesis, last.point))
        is_distorted = (last.point.noise > constants.UNCHANGED_NOISE * best.point.noise).any()
        return self.run() if is_distorted else self.refined(best)

    def best_from(self, starts: Sequence[Hypothesis], near: Point) -> Candidate:
        """From the most probable of some accounts of nearly the same rows, in the same functions."""
        if self._chosen is not None:
            return self.rough
        return descended(_most_probable(self._carried_over(start, near) for start in starts))

    def _carried_over(self, hypothesis: Hypothesis, near: Point) -> Candidate:
        known = {p.name: p.centre for p in noise_weights(self._task.source) if not p.spread}
        return solvable(self._task, hypothesis.with_values(known), True, near)

    def run(self) -> Candidate:
        if self.is_direct:
            return self.rough
        if drifting := self.rough_with_drift(bool(stated_beliefs(self._task))):
            drifting = self._under_the_beliefs(drifting, constants.ROUGH_FUNCTIONS)
        best = self._with_untested_physics(self._under_the_beliefs(self.rough, self._budget, drifting))
        return self.refined(drifting) if drifting and drifting.value < best.value else self._with_shared_errors(best)

    def _adapted(self, start: Candidate) -> Candidate:
        """It is refined only if the steps have not brought it back to about the functions that it has."""
        tolerance = constants.BORROWED_TOLERANCE * (start.point.dimension + len(start.x))
        # Unknowns and offsets would make up for a prior that does not suit, at little cost to the evidence.
        if start.hypothesis.errors:
            tolerance = constants.WORTHWHILE
        best = minimise(start, tolerance=constants.TOLERANCE if start.model.free_unknowns else tolerance)
        if not best.steps:
            return best
        wider = self._resolved(best.hypothesis, best, self._budget)
        return self.refined(minimise(best)) if wider.gain > best.point.dimension + constants.WORTHWHILE else best

    def _under_the_beliefs(self, plain: Candidate, budget: int, rival: Candidate | None = None) -> Candidate:
        task, start = self._task, plain.hypothesis
        if task.source.instruments and may_stretch(task, start, self._ceiling):
            start = widened(task, plain.point)
        if not (beliefs := stated_beliefs(task)):
            wide = plain if start is plain.hypothesis else self._optimised(start)
            return self.refined(wide, budget, rival)
        start = replace(start, beliefs=beliefs)
        start = with_given_detail(start, plain.point, self._given, self._ceiling is None)
        if task.problem.unknowns:
            start = start.with_values(guessed_unknowns(task, start, plain.point))
        other = with_strength(task, start, 0.0)
        if self._is_rich and self._modes is None and can_have_faces(task):
            other = with_strength(task, with_faces(task, start, plain.point), constants.LIKELY_STRENGTH)
        first = self._lean(self._optimised(other))
        strong = self._optimised(with_strength(task, start, constants.STRONG_START), rival=first.value)
        if not other.faces:
            return self._with_averaged_physics(self.refined(_most_probable([first, strong]), budget, rival))
        best = self.refined(first, budget, rival)
        if strong.value < first.value:
            strong = self.refined(strong, budget, best)
        return self._with_averaged_physics(strong) if self.gain(best, strong) > 0 else best

    def _with_untested_physics(self, best: Candidate) -> Candidate:
        """If the fit ignores an equation that the rows cannot test, retry with it enforced."""
        task = self._task
        if PHYSICS not in best.model.chosen_beliefs or not self._is_rich or _damped_share(best.point) > 0.5:
            return best
        allowed = constants.UNTESTED_NOISE * task.untested**2
        if allowed * best.model.count < constants.WORTHWHILE or not _ignores_physics(best.point):
            return best
        start = replace(self.rough.hypothesis, beliefs=stated_beliefs(task))
        found = {name: best.hypothesis.values[name] for name in (*start.beliefs, *best.model.free_unknowns)}
        held = self._enforced(start.with_values(found), best)
        rival = self._optimised(held.hypothesis)
        for each in (self.refined(rival), rival, held):
            if (each.point.noise < (1 + allowed) * best.point.noise).all() and not _ignores_physics(each.point):
                return each
        return best

    def _enforced(self, start: Hypothesis, best: Candidate) -> Candidate:
        """In exact solutions if they fade, which no basis on a torus can mimic; and else in short waves.

        The weights are held, or the search would slide back to the simpler field.
        """
        task, field = self._task, start.components[0]
        assert isinstance(field, Matern)
        exact = with_faces(task, start, self.rough.point) if self._modes is None and can_have_faces(task) else start
        if has_faces := _damped_share(solvable(task, exact).point) > 0:
            start = exact
        else:
            shortest = min(start.values[name] for name in field.lengths)
            start = start.with_values(dict.fromkeys(field.lengths, shortest) | {field.order: constants.ORDER[0]})
            start = self._resolved(start, best, constants.GIVEN_FUNCTIONS, jumps=True).hypothesis
        start = with_strength(task, start, constants.STRONG_START)
        firm = replace(task, given={**{name: start.values[name] for name in start.beliefs}, **task.given})
        held = optimised(firm, start)
        return Search(firm, field, None, budget=self._budget).refined(held) if has_faces else held

    def _with_shared_errors(self, best: Candidate) -> Candidate:
        """Drift is tried again beside all the detail, since it passes for any that a basis still lacks."""
        task, hypothesis = self._task, best.hypothesis
        if not best.model.is_exact:
            return best
        if any(error.size not in best.model.index for error in hypothesis.errors):
            trial = minimise(solvable(task, hypothesis, True))
            best = self.refined(trial) if trial.value < best.value - constants.WORTHWHILE else best
        if not (drifts := possible_drifts(task.source.instruments, bool(hypothesis.beliefs))):
            return best
        start = best.hypothesis.with_errors((*possible_offsets(task.source.instruments), *drifts))
        starts = [start]
        if best.model.chosen_beliefs:
            starts.append(with_strength(task, start, constants.STRONG_START))
        trials = (solvable(task, each, True) for each in starts)
        trial = _most_probable(
            [best, *(minimise(each, rival=best.value) for each in trials if each.value < _worst_start(best))]
        )
        return best if trial is best else self.refined(trial)

    def _with_averaged_physics(self, best: Candidate) -> Candidate:
        hypothesis, task = best.hypothesis, self._task
        is_possible = self._is_rich and best.model.is_exact and best.model.sums.boxed
        if not is_possible or PHYSICS not in best.model.chosen_beliefs:
            return best
        start = replace(hypothesis, beliefs=(*hypothesis.beliefs, AVERAGED_PHYSICS))
        strength = max(best.strengths[PHYSICS], constants.LIKELY_STRENGTH)
        trial = self._optimised(with_strength(task, start, strength, AVERAGED_PHYSICS), rival=best.value)
        trial.is_cut_short = best.is_cut_short
        return trial if trial.value < best.value else best

    @cached_property
    def plain(self) -> Candidate:
        """The first fit, with no beliefs."""
        start = plain_start(self._task, self._first_basis(), self._component)
        return self._optimised(start.with_errors(possible_offsets(self._task.source.instruments)))

    def doubts(self, best: Candidate) -> Doubts:
        """The unknowns' standard errors come from the last fit whose evidence was exact."""
        doubts = Doubts.of(best)
        if not self._task.problem.unknowns:
            return doubts
        if not best.model.is_exact and self._last_exact is not None:
            exact = Doubts.of(self._last_exact).with_unresolved(self._last_exact.point)
            return replace(doubts, unknowns_std=exact.unknowns_std)
        return doubts.with_unresolved(best.point) if self._is_full(best, self._budget) else doubts

    def _is_full(self, best: Candidate, budget: int) -> bool:
        return best.hypothesis.size >= largest_size(self._task, best.point, budget, best.hypothesis) - 1

    def _first_basis(self) -> Basis:
        if self._modes is not None and self._is_fixed:
            return self._modes
        torus = Torus.around(self._task.problem.domain) if self._ceiling is None else self._ceiling.torus
        basis = Basis(torus, first_frequencies(torus.dimension))
        return basis if self._ceiling is None else basis.intersection(self._ceiling)

    def refined(
        self, best: Candidate, budget: int = constants.MOST_FUNCTIONS, rival: Candidate | None = None
    ) -> Candidate:
        """It gives up once a costly round gains less than it is still behind a rival."""
        budget = min(budget, self._budget)
        is_paying = True
        for _ in progress(range(constants.MOST_ROUNDS), "choosing settings"):
            best = self._lean(best)
            if budget > constants.ROUGH_FUNCTIONS:
                best = self._without_idle_errors(best)
            if best.model.is_exact:
                self._last_exact = best
            worthwhile = constants.WORTHWHILE + constants.WORTHWHILE_PER_DIMENSION * best.point.dimension
            wider = self._resolved(best.hypothesis, best, budget)
            # Growth that costs little is tried on less of a promise.
            promise = worthwhile * min(1, (wider.hypothesis.size / constants.MOST_EXACT) ** 2)
            is_full = self._is_full(best, budget)
            should_grow = is_paying and wider.gain > promise and not is_full
            trial = None
            if best.model.is_exact or not is_full:  # else a component would only shuffle the functions
                trial = self._with_a_component(best, budget, wider.gain if should_grow else 0.0)
            if trial is not None:
                is_paying = True
            elif should_grow:
                trial = self._grown(best, wider.hypothesis)
                is_paying = self.gain(best, trial) > worthwhile
                if self.gain(best, trial) < -worthwhile:
                    continue
            else:
                best.is_cut_short = is_paying and wider.lost > worthwhile
                break
            gained, best = self.gain(best, trial), trial
            if rival and best.hypothesis.size > constants.ROUGH_FUNCTIONS and gained < self.gain(best, rival):
                break
        return best

    def _grown(self, best: Candidate, wider: Hypothesis) -> Candidate:
        """A large basis is too costly to optimise if, as it stands, it is less probable and leaves the same noise."""
        start = solvable(self._task, wider, near=best.point)
        is_same = (abs(start.point.noise / best.point.noise - 1) < constants.SAME_NOISE).all()
        is_idle = not start.model.is_exact and is_same and self.gain(best, start) < 0
        return best if is_idle else self._minimised(start)

    def _without_idle_errors(self, best: Candidate) -> Candidate:
        for error in (each for each in best.hypothesis.errors if not each.is_certain):
            others = tuple(other for other in best.hypothesis.errors if other != error)
            trial = solvable(self._task, replace(best.hypothesis, errors=others))
            if trial.model.is_exact and trial.value < best.value + constants.WORTHWHILE:
                best = _most_probable([best, minimise(trial)])
        return best

    def _lean(self, best: Candidate) -> Candidate:
        lean = pruned(best.point)
        if len(lean.spectra) == len(best.hypothesis.spectra):
            return best
        # A component that does nothing for the rows may yet carry what the beliefs say.
        trial = self._optimised(lean, near=best.point)
        return best if self.gain(trial, best) > max(constants.WORTHWHILE, best.tolerance) else trial

    def _with_a_component(self, best: Candidate, budget: int, least_gain: float) -> Candidate | None:
        """The best of the proposals that foresee at least this gain, if the objective bears it out."""
        if not self._is_rich or self._is_spent:
            return None
        costly_gain = best.model.count / 2 if self._work > constants.MOST_WORK else 0.0
        least_gain = max(least_gain, costly_gain)
        found, gained = None, max(constants.WORTHWHILE, best.tolerance)
        for foreseen, rivals in proposals(best.point, best.hypothesis, budget > constants.ROUGH_FUNCTIONS):
            if foreseen > max(least_gain, gained):
                starts = [self._resolved(each, best, budget, jumps=True).hypothesis for each in rivals()]
                trial = self._lean(self._optimised(*starts, near=best.point))
                if self.gain(best, trial) > gained:
                    found, gained = trial, self.gain(best, trial)
                self._is_spent = gained < costly_gain
        return found

    def _optimised(self, *starts: Hypothesis, near: Point | None = None, rival: float = math.inf) -> Candidate:
        return self._minimised(_most_probable(solvable(self._task, start, near=near) for start in starts), rival)

    def _minimised(self, start: Candidate, rival: float = math.inf) -> Candidate:
        best = descended(start, rival)
        self._work += (best.steps + 1) * best.model.step_cost
        return best

    def _resolved(self, hypothesis: Hypothesis, latest: Candidate, budget: int, jumps: bool = False) -> Resolved:
        if self._is_fixed:
            return Resolved(hypothesis, 0.0)
        return resolve(self._task, hypothesis, latest.point, self._ceiling, budget, jumps)

    def gain(self, before: Candidate, after: Candidate) -> float:
        """Exact and approximate values do not compare, so a large basis is judged beside an approximate one."""
        if before.model.is_exact != after.model.is_exact and not (before.model.needs_rows or after.model.needs_rows):
            exact, large = (before, after) if before.model.is_exact else (after, before)
            again = evaluate(Model(self._task, exact.hypothesis, exact=False), exact.point.values)
            if again:
                return (again.value - large.value) * (1 if exact is before else -1)
        return before.value - after.value


def plain_spectrum(task: Task) -> Point:
    """The fit of a single Matérn spectrum."""
    search = Search(task, Matern("field", task.problem.domain.dimension), None, may_add_components=False)
    return search.refined(search.plain, constants.GIVEN_FUNCTIONS).point
