"""Damped Gauss-Newton steps, between which the evidence tunes the prior, in a basis that grows while that pays."""

import contextlib
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.coupled import start
from physkern.coupled.evidence import LinearModel, Mode, Term, solvable
from physkern.coupled.factors import determinant_slopes, loose_factors
from physkern.coupled.growth import likely_basis, needed_basis
from physkern.coupled.layers import sketched
from physkern.coupled.measures import AVERAGED, Measure, are_fixed, of_beliefs
from physkern.coupled.places import with_scanned_sources
from physkern.coupled.review import Review
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, System, rows_of
from physkern.coupled.steps import stepped
from physkern.coupled.tallies import Tallies
from physkern.inference import constants
from physkern.inference.optimiser import minimise
from physkern.inference.parameters import Parameter
from physkern.spaces.basis import Basis
from physkern.support.errors import ConvergenceError, IllConditionedError
from physkern.support.memory import require_memory
from physkern.support.progress import progress

_STILL_TO_COME = 0.5  # of what the last doubling of the basis changed
_MOST_SCANNED = 3  # unknowns
_FIRST_STEPS = 10
_PATIENCE = 4  # linearisations, after which the prior is tuned however far the mode is
_TUNED_TURNS = 8  # prior and fields can chase each other for ever
_STEPS_BETWEEN = 4  # of the optimiser, between linearisations
_ADVICE = "check the equations and their units, narrow the unknowns' ranges, or add readings or conditions"


class Settled(NamedTuple):
    state: State
    mode: Mode
    value: float  # of the objective
    dimension: float
    deviations: np.ndarray


class Iteration:
    def __init__(
        self,
        system: System,
        readings: Sequence[Relation],
        sketches: Sequence[start.Sketch],
        modes: Basis | None,
        tallies: Tallies | None,
    ) -> None:
        """The weight of readings is given if their noise is known. With tallies, their rows are only samples."""
        self._tallies = tallies
        self._ceiling = tallies.ceiling if tallies else None
        self._system = system
        self._modes = modes
        self._kept: dict[str, tuple[tuple[object, ...], Term]] = {}
        self.review = Review(readings, sketches, tallies)
        self._rivals: dict[str, float] = {}
        self._unresolved: dict[str, float] = {}
        self._tuning = constants.MOST_TUNING[min(system.domain.dimension, 3)]
        self._budget = start.budget(system)
        self._count = self.review.count  # a smaller gain shows the mode to be near
        self._priors, self._values = start.first_priors(system, sketches)
        self._noise_priors = {each.name: -math.log(own.noise) for each, own in zip(readings, sketches, strict=True)}
        given = (each for each in (*readings, *system.beliefs) if each.weight is not None)
        self._given = {each.name: math.log(each.weight or 1) for each in given}
        self._values |= self._noise_priors | self._given

        functions = max(each.functions for each in sketches)
        has_jumps = any(variable.definition is not None for variable in system.variables)
        self._functions_seen = min(max(functions, constants.FLUX_FUNCTIONS * has_jumps), self._budget // 2)
        first = constants.FIRST_OF_MANY if start.is_crowded(sketches) else self._functions_seen
        torus = tallies.ceiling.torus if tallies else start.first_torus(system, sketches)
        basis = modes or likely_basis(torus, self._priors[0], self._values, min(first, self._functions_seen))
        self._first_basis = basis.intersection(tallies.ceiling) if tallies else basis

    def run(self, unseen_size: float) -> Settled:
        best, enough = self._in_a_grown_basis(self._first_state(unseen_size))
        # While a budget keeps functions out, large residuals are the basis's fault, and those rows say the most.
        for _ in range(constants.MOST_REVIEWS):
            if self._is_full(best.state.basis) or not self.review.reweigh(best.state):
                break
            best = self._settled(best.state, enough)
        return best

    def _is_full(self, basis: Basis) -> bool:
        return basis.size > 0.9 * self._budget

    def _in_a_grown_basis(self, first: State) -> tuple[Settled, Basis | None]:
        """With the basis before the last, if the last doubling gained next to nothing."""
        best = self._settled(self._drawn_to_the_physics(first))
        for _ in progress(range(constants.MOST_ROUNDS), "refining"):
            if self.review.readmit(best.state, best.mode):
                best = self._settled(best.state)
            size = best.state.basis.size
            if self._modes is not None or self._is_full(best.state.basis):
                break
            wanted = size * constants.GROWTH
            measures = self._measures(best.state.basis)
            wanted = self._budget if wanted > 0.7 * self._budget else wanted
            basis = needed_basis(best.state, self._priors, self._values, measures, wanted, self._ceiling)
            state, value, values = best.state, best.value, dict(self._values)
            worthwhile = constants.WORTHWHILE + constants.WORTHWHILE_PER_DIMENSION * best.dimension
            del best  # its matrices would double the memory
            best = self._settled(state, basis)
            changes = {name: best.state.numbers[name] - number for name, number in state.numbers.items()}
            self._unresolved = {name: (_STILL_TO_COME * change) ** 2 for name, change in changes.items()}
            if best.value > value + worthwhile:
                self._values = values
                del best
                return self._settled(state), None
            if value - best.value < worthwhile:
                return best, state.basis
            is_costly = best.state.layout.size > constants.ROUGH_FUNCTIONS
            if is_costly and value - best.value < constants.SETTLED_PER_DIMENSION * best.dimension:
                break
        return best, None

    def extra_variance(self, name: str) -> float:
        """The variance of an unknown that the linearisation cannot see: from rival places, and from a finite basis."""
        return self._rivals.get(name, 0.0) + self._unresolved.get(name, 0.0)

    def _first_state(self, unseen_size: float) -> State:
        """The readings alone give the fields that they see, and then the equations give scales to the others."""
        system, readings = self._system, [each.relation._replace(rows=each.rows) for each in self.review.measures]
        state = start.first_state(system, self._first_basis, [*readings, *system.beliefs], unseen_size)
        state = replace(state, trends=self._tallies.trends) if self._tallies else start.with_trends(state, readings)
        state, self._rivals = with_scanned_sources(state, readings)
        known = start.balanced(state, self._priors, self._values, readings, set())
        for _ in range(constants.MOST_LINEARISATIONS):
            measures = self.review.measures
            mode = self._mode(self._model(state, measures).with_numbers_held())
            state, gain = stepped(state, mode, measures)
            if gain < constants.SETTLED or all(each.expression.is_linear for each in readings):
                break
        state = start.with_guessed_numbers(self._grown_by_the_readings(state), known)
        start.balanced(state, self._priors, self._values, system.beliefs, known)
        return self._with_scanned_unknowns(state)

    def _grown_by_the_readings(self, state: State) -> State:
        """Equations that a basis is far too small to obey would be blamed for that."""
        most = min(self._functions_seen, self._count // constants.READINGS_PER_FUNCTION)
        while self._modes is None and (wanted := constants.GROWTH * state.basis.size) <= most:
            measures = self.review.measures
            mode = minimise(self._mode(self._model(state, measures).with_numbers_held(), True), _FIRST_STEPS)
            self._values = dict(mode.values)
            state = stepped(state, mode, measures)[0]
            state = state.in_basis(needed_basis(state, self._priors, self._values, measures, wanted, self._ceiling))
            state = stepped(state, self._mode(self._model(state, measures).with_numbers_held()), measures)[0]
        return state

    def _with_scanned_unknowns(self, state: State) -> State:
        """Where few rows leave the guess to chance, and a scan is cheap: the most probable of it and of others."""
        unknowns = self._system.unknowns
        if (
            not 0 < len(unknowns) <= _MOST_SCANNED
            or self._system.sources
            or state.layout.size > constants.ROUGH_FUNCTIONS
        ):
            return state
        measures, values = self._measures(state.basis), self._values

        def objective(trial: State) -> float:
            self._values = dict(values)  # so that the weights start afresh
            with contextlib.suppress(ConvergenceError):
                if mode := solvable(self._model(trial, measures).with_numbers_held(), self._values):
                    return mode.value
            return math.inf

        others = start.scattered_values(unknowns, constants.SCAN * len(unknowns))
        best = min([state, *(replace(state, numbers=numbers) for numbers in others)], key=objective)
        self._values = values
        return best

    def _drawn_to_the_physics(self, state: State) -> State:
        """With the first weights held. Judged at wrong unknowns, the equations would be dropped for good."""
        measures = self._measures(state.basis)
        if are_fixed(state, measures):
            return state
        for _ in range(_FIRST_STEPS):
            state, gain = self._stepped(state, self._mode(self._model(state, measures)), measures)
            if gain < self._count:
                break
        return state

    def _stepped(self, state: State, mode: Mode, measures: Sequence[Measure]) -> tuple[State, float]:
        """Where few rows decide a factor, the evidence's determinants have a say in it."""
        loose = loose_factors(state, mode) & (state.layout.size <= constants.ROUGH_FUNCTIONS)
        tilt = determinant_slopes(state, loose, lambda own: self._model(own, measures), mode.values)
        return stepped(state, mode, measures, tilt)

    def _measures(self, basis: Basis) -> list[Measure]:
        return self.review.measures + of_beliefs(self._system, basis)

    def _model(self, state: State, measures: Sequence[Measure]) -> LinearModel:
        layout = state.layout
        require_memory((len(measures) + 4) * layout.size**2, f"a system of {layout.size:,} functions", "lower modes")
        terms = [self._term(state, measure) for measure in measures]
        parameters = [parameter for prior in self._priors for parameter in prior.parameters]
        for name in (term.name for term in terms if term.name not in self._given):
            centre = self._noise_priors.get(name)
            parameters.append(
                Parameter(name)
                if centre is None
                else Parameter(name, centre, constants.NOISE_RATIO_SPREAD, high=centre + constants.QUIETEST)
            )
        model = LinearModel(layout, self._priors, terms, state.spreads, parameters)
        for term in (term for term in terms if term.name not in self._values):
            strength = model.shares(term, model.variances(self._values)).sum()
            # An equation at every point starts the weaker, since it biases unknowns while the basis is too small.
            is_pointwise = term.name + AVERAGED in (other.name for other in terms)
            wanted = term.likely_strength if is_pointwise else max(term.likely_strength, constants.STRONG_START)
            self._values[term.name] = wanted - math.log(max(strength, 1e-200))
        return model

    def _term(self, state: State, measure: Measure) -> Term:
        """One that does not depend on the state is made once for each basis and set of readings."""
        made_for = state.basis, self.review.measures
        if (kept := self._kept.get(measure.name)) and all(map(operator.is_, kept[0], made_for, strict=True)):
            return kept[1]
        linear = state.linearised(measure.relation, measure.rows)
        if not start.is_finite(linear):
            raise ConvergenceError(f"{measure.name} is NaN or infinite at the fields found so far; {_ADVICE}")
        # The rows cannot test a relation that is all there is to tell a field by.
        seen = {variable for each in self.review.measures for variable in each.relation.expression.variables}
        is_untested = any(own not in seen and own.definition is None for own in measure.relation.expression.variables)
        strength = constants.LIKELY_STRENGTH + is_untested * constants.GIVEN_TRUST
        term = Term(measure.name, measure.squares(state, linear), measure.readings, strength)
        if not measure.is_fixed(state):
            return term._replace(linear=linear)
        self._kept[measure.name] = made_for, term
        return term

    def _mode(self, model: LinearModel, needs_value: bool = False) -> Mode:
        """Weights that are beyond double precision are drawn back."""
        for _ in range(constants.MOST_ROUNDS):
            try:
                if mode := solvable(model, self._values) if needs_value else Mode(model, self._values):
                    return mode
            except IllConditionedError:
                pass
            for term in (term for term in model.terms if term.name not in self._given):
                self._values[term.name] -= 1
        raise IllConditionedError("the system is singular in double precision; lower the conditions' weights")

    def _tuned(self, state: State, mode: Mode, steps: int) -> Mode:
        """A loose factor is held meanwhile. It could scale the fitted field, which would then need no variance."""
        model, loose = mode.model, loose_factors(state, mode)
        tuned = minimise(self._mode(model.with_numbers_held(loose), True) if loose.any() else mode, steps)
        self._values = dict(tuned.values)
        if not loose.any():
            return tuned
        free = self._mode(model, True)
        free.steps = tuned.steps
        free.converged = tuned.converged
        return free

    def _settled(self, state: State, basis: Basis | None = None) -> Settled:
        """The prior is tuned for as long as that gains, or as its budget lasts. Then only the fields move."""
        state = state if basis is None else state.in_basis(basis)
        measures = self._measures(state.basis)
        is_linear = are_fixed(state, measures)
        cost = 2.0 * state.layout.size**3
        steps_left, turns_left = max(1, int(self._tuning / cost)), 1 if is_linear else _TUNED_TURNS
        gain = 0.0 if is_linear or basis is None else math.inf
        for turn in progress(range(constants.MOST_LINEARISATIONS), "linearising"):
            # Far from the mode, the linearisation would mislead the tuning.
            tunes = turns_left > 0 and (gain < self._count or turn % _PATIENCE == _PATIENCE - 1)
            mode = self._mode(self._model(state, measures), tunes)
            if tunes:
                dimension, deviations = mode.dimension, mode.deviations
                mode = self._tuned(state, mode, min(steps_left, constants.MOST_STEPS if is_linear else _STEPS_BETWEEN))
                if mode.converged:
                    dimension, deviations = mode.dimension, mode.deviations
                steps_left -= mode.steps
                turns_left = turns_left - 1 if mode.steps and steps_left else 0
            before = gain
            state, gain = self._stepped(state, mode, measures)
            # The next step's gain, if gains decay geometrically.
            left = gain * min(1, gain / before) if 0 < before < math.inf and not tunes else gain
            if not turns_left and left < constants.SETTLED + constants.TOLERANCE_PER_FUNCTION * dimension:
                return Settled(state, mode, mode.value, dimension, deviations)
            del mode
        raise ConvergenceError(f"the fit did not settle in {constants.MOST_LINEARISATIONS} linearisations; {_ADVICE}")


def most_probable(
    system: System, readings: Sequence[Relation], modes: Basis | None, is_robust: bool, tallies: Tallies | None
) -> tuple[Iteration, Settled]:
    """Where the start of a field is a guess, each of several may lead to a solution of its own."""
    sizes = constants.UNSEEN_SIZES if start.stuck_at_zero(system, [*readings, *system.beliefs]) else (1.0,)
    if tallies is None:
        system, sketches = sketched(system, readings, is_robust, may_warp=modes is None)
    else:
        system = replace(system, warp=tallies.warp)
        sketches = tallies.sketches or [start.sketch(system, rows_of(each), is_robust) for each in readings]
    found = []
    for size in sizes:
        iteration = Iteration(system, readings, sketches, modes, tallies)
        try:
            found.append((iteration, iteration.run(size)))
        except ConvergenceError:
            if size == sizes[-1] and not found:
                raise
    return min(found, key=lambda pair: pair[1].value)
