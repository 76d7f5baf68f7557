"""Damped Gauss-Newton steps, between which the evidence tunes the prior, in a basis that grows while that pays."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.assembly.integrals import fading_nodes, nodes_of
from physkern.assembly.linearised import Squares, sums_against_tests
from physkern.coupled import start
from physkern.coupled.evidence import LinearModel, Mode, Term, solvable
from physkern.coupled.growth import likely_basis, needed_basis
from physkern.coupled.measures import AVERAGED, Measure
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, System, rows_of
from physkern.data.sums import boxes_fit
from physkern.inference import constants
from physkern.inference.optimiser import minimise
from physkern.inference.outliers import local_excess, threshold
from physkern.inference.parameters import Parameter
from physkern.solvers.dense import gram, product
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.errors import ConvergenceError, IllConditionedError
from physkern.support.memory import require_memory
from physkern.support.progress import progress

_KNEE = 2.0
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
    def __init__(self, system: System, readings: Sequence[Relation], modes: Basis | None, is_robust: bool) -> None:
        """The weight of readings is given if their noise is known."""
        self._system = system
        self.readings = list(readings)
        self._modes = modes
        self._kept: dict[str, tuple[object, Term]] = {}
        sketches = [start.sketch(system, rows_of(each), is_robust) for each in readings]
        self.suspects = [each.suspects for each in sketches]
        dimension = system.domain.dimension
        self._tuning = constants.MOST_TUNING[min(dimension, 3)]
        self._near = float(
            sum(len(rows_of(each)) for each in readings)
        )  # a gain that shows the fields to be near the mode
        self._budget = constants.SYSTEM_FUNCTIONS[min(dimension, 3)] // self._copies
        sketched = min(sketches, key=lambda each: each.unexplained).hypothesis
        order = max(relation.expression.order for relation in (*system.beliefs, *readings))
        self._priors, self._values = start.first_priors(system, sketches, order)
        self._noise_priors = {each.name: -math.log(own.noise) for each, own in zip(readings, sketches, strict=True)}
        self._values |= self._noise_priors
        given = (each for each in (*readings, *system.beliefs) if each.weight is not None)
        self._given = {each.name: math.log(each.weight or 1) for each in given}

        functions = max(each.functions for each in sketches)
        is_crowded = dimension > 1 and functions >= constants.ROUGH_FUNCTIONS / 2
        turns = np.array(sketched.basis.extent) / sketched.basis.torus.stretch
        stretch = np.where((turns > constants.NARROW_FROM[1]) | (dimension > 2), *constants.SYSTEM_STRETCH)
        torus = Torus.around(system.domain, stretch if is_crowded else 2)
        has_jumps = any(variable.definition is not None for variable in system.variables)
        first = min(max(functions, constants.FLUX_FUNCTIONS * has_jumps), self._budget // 2)
        self._first_basis = modes or likely_basis(torus, self._priors[0], self._values, first)
        self.doubts: dict[str, float] = {}  # variances of unknowns that the linearisation cannot see

    @property
    def _copies(self) -> int:
        """The count of fields that use the whole basis."""
        return max(1, sum(bool(self._system.depends(variable).all()) for variable in self._system.variables))

    def run(self, unseen_size: float) -> Settled:
        best = self._in_a_grown_basis(self._first_state(unseen_size))
        # While a budget keeps functions out, large residuals are the basis's fault, and those rows say the most.
        for _ in range(constants.MOST_REVIEWS):
            if self._is_full(best.state.basis) or not self._reweigh(best.state):
                break
            best = self._settled(best.state)
        return best

    def _is_full(self, basis: Basis) -> bool:
        return basis.size > 0.9 * self._budget

    def _in_a_grown_basis(self, first: State) -> Settled:
        best = self._settled(self._drawn_to_the_physics(first))
        for _ in progress(range(constants.MOST_ROUNDS), "refining"):
            if self._readmit(best):
                best = self._settled(best.state)
            size = best.state.basis.size
            if self._modes is not None or self._is_full(best.state.basis):
                break
            wanted = size * constants.GROWTH
            measures = self._of_readings() + self._of_beliefs(best.state.basis)
            wanted = self._budget if wanted > 0.7 * self._budget else wanted
            basis = needed_basis(best.state, self._priors, self._values, measures, wanted)
            state, value, values = best.state, best.value, dict(self._values)
            worthwhile = constants.WORTHWHILE + constants.WORTHWHILE_PER_DIMENSION * best.dimension
            del best  # its matrices would double the memory
            best = self._settled(state, basis)
            if best.value > value + worthwhile:
                self._values = values
                del best
                return self._settled(state)
            if best.value > value - worthwhile:
                break
            if self._is_full(basis):  # more functions would have moved them on
                for name, number in state.numbers.items():
                    self.doubts[name] = (
                        self.doubts.get(name, 0) + (_STILL_TO_COME * (best.state.numbers[name] - number)) ** 2
                    )
        return best

    def _first_state(self, unseen_size: float) -> State:
        """The readings alone give the fields that they see, and then the equations give scales to the others."""
        system, readings = self._system, [each.relation._replace(rows=each.rows) for each in self._of_readings()]
        state = start.first_state(system, self._first_basis, [*readings, *system.beliefs], unseen_size)
        state, self.doubts = start.with_scanned_sources(state, readings)
        known = start.balanced(state, self._priors, self._values, readings, set())
        self._values |= self._given
        for _ in range(constants.MOST_LINEARISATIONS):
            measures = self._of_readings()
            model = self._model(state, measures)
            mode = self._mode(replace(model, spreads=1e-9 * model.spreads))
            state, gain = self._stepped(state, mode, measures)
            if gain < constants.SETTLED or all(each.expression.is_linear for each in readings):
                break
        state = start.with_guessed_numbers(state, known)
        start.balanced(state, self._priors, self._values, system.beliefs, known)
        return self._with_scanned_unknowns(state)

    def _with_scanned_unknowns(self, state: State) -> State:
        """Where few rows leave the guess to chance, and a scan is cheap: the most probable of it and of others."""
        unknowns = self._system.unknowns
        if (
            not 0 < len(unknowns) <= _MOST_SCANNED
            or self._system.sources
            or state.layout.size > constants.ROUGH_FUNCTIONS
        ):
            return state
        measures, values = self._of_readings() + self._of_beliefs(state.basis), self._values

        def objective(trial: State) -> float:
            self._values = dict(values)  # so that the weights start afresh
            with contextlib.suppress(ConvergenceError):
                model = self._model(trial, measures)
                if mode := solvable(replace(model, spreads=1e-9 * model.spreads), self._values):
                    return mode.value
            return math.inf

        others = start.scattered_values(unknowns, constants.SCAN * len(unknowns))
        best = min([state, *(replace(state, numbers=numbers) for numbers in others)], key=objective)
        self._values = values
        return best

    def _drawn_to_the_physics(self, state: State) -> State:
        """With the first weights held. Judged at wrong unknowns, the equations would be dropped for good."""
        measures = self._of_readings() + self._of_beliefs(state.basis)
        if all(_is_fixed(state, measure.relation) for measure in measures):
            return state
        for _ in range(_FIRST_STEPS):
            state, gain = self._stepped(state, self._mode(self._model(state, measures)), measures)
            if gain < self._near:
                break
        return state

    def _of_readings(self) -> list[Measure]:
        measures = []
        for relation, suspects in zip(self.readings, self.suspects, strict=True):
            rows = rows_of(relation).take(np.flatnonzero(~suspects)) if suspects.any() else rows_of(relation)
            measures.append(Measure(relation.name, relation, rows, len(rows)))
        return measures

    def _of_beliefs(self, basis: Basis) -> list[Measure]:
        """A finite basis may be unable to obey an equation at every point, and yet obey it on average."""
        measures, domain = [], self._system.domain
        for relation in self._system.beliefs:
            if (rows := relation.rows) is not None:
                rows = replace(rows, weights=np.full(len(rows), 1 / len(rows)))
            measures.append(Measure(relation.name, relation, nodes_of(basis, domain) if rows is None else rows))
            if rows is None and boxes_fit(basis):
                measures.append(Measure(relation.name + AVERAGED, relation, fading_nodes(basis, domain)))
        return measures

    def _model(self, state: State, measures: Sequence[Measure]) -> LinearModel:
        layout = state.layout
        require_memory((len(measures) + 4) * layout.size**2, f"a system of {layout.size:,} functions", "lower modes")
        terms = [self._term(state, measure) for measure in measures]
        parameters = [parameter for prior in self._priors for parameter in prior.parameters]
        for name in (term.name for term in terms if term.name not in self._given):
            centre = self._noise_priors.get(name)
            parameters.append(
                Parameter(name) if centre is None else Parameter(name, centre, constants.NOISE_RATIO_SPREAD)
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
        """One that does not depend on the state is made once for each basis."""
        key = state.basis, len(measure.rows)
        if measure.name in self._kept and self._kept[measure.name][0] == key:
            return self._kept[measure.name][1]
        linear = state.linearised(measure.relation, measure.rows)
        if not start.is_finite(linear):
            raise ConvergenceError(f"{measure.name} is NaN or infinite at the fields found so far; {_ADVICE}")
        if measure.is_averaged:
            design, target = linear.tested(state.layout)
            rhs = product(design.T, target[:, None])[:, 0]
            squares = Squares(slice(0, state.layout.size), gram(design.T), rhs, float(target @ target))
        else:
            squares = linear.squares(state.layout)
        # The rows cannot test a relation that is all there is to tell a field by.
        seen = {variable for relation in self.readings for variable in relation.expression.variables}
        is_untested = any(own not in seen and own.definition is None for own in measure.relation.expression.variables)
        term = Term(
            measure.name, squares, measure.readings, constants.LIKELY_STRENGTH + is_untested * constants.GIVEN_TRUST
        )
        if _is_fixed(state, measure.relation):
            self._kept[measure.name] = key, term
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

    def _settled(self, state: State, basis: Basis | None = None) -> Settled:
        """The prior is tuned for as long as that gains, or as its budget lasts. Then only the fields move."""
        state = state if basis is None else state.in_basis(basis)
        measures = self._of_readings() + self._of_beliefs(state.basis)
        is_linear = all(_is_fixed(state, measure.relation) for measure in measures)
        cost = 2.0 * state.layout.size**3
        steps_left, turns_left = max(1, int(self._tuning / cost)), 1 if is_linear else _TUNED_TURNS
        gain = 0.0 if is_linear or basis is None else math.inf
        for turn in progress(range(constants.MOST_LINEARISATIONS), "linearising"):
            # Far from the mode, the linearisation would mislead the tuning.
            tunes = turns_left > 0 and (gain < self._near or turn % _PATIENCE == _PATIENCE - 1)
            mode = self._mode(self._model(state, measures), tunes)
            if tunes:
                dimension, deviations = mode.dimension, mode.deviations
                mode = minimise(mode, min(steps_left, constants.MOST_STEPS if is_linear else _STEPS_BETWEEN))
                if mode.converged:
                    dimension, deviations = mode.dimension, mode.deviations
                self._values = dict(mode.values)
                steps_left -= mode.steps
                turns_left = turns_left - 1 if mode.steps and steps_left else 0
            state, gain = self._stepped(state, mode, measures)
            if not turns_left and gain < constants.SETTLED + constants.TOLERANCE_PER_FUNCTION * dimension:
                return Settled(state, mode, mode.value, dimension, deviations)
            del mode
        raise ConvergenceError(f"the fit did not settle in {constants.MOST_LINEARISATIONS} linearisations; {_ADVICE}")

    def _stepped(self, state: State, mode: Mode, measures: Sequence[Measure]) -> tuple[State, float]:
        """As far towards the mode as lowers the true sum of squares; and what a whole step gains at that rate."""
        if all(_is_fixed(state, measure.relation) for measure in measures):
            return state.towards(mode.theta, 1), 0.0
        theta, share = state.within_ranges(mode.theta, mode.factor), 1.0
        # A firm belief's square would forbid all but tiny steps. Past what the mode leaves of it, it counts as a norm.
        knees = {
            term.name: math.inf
            if term.rows
            else 1 + _KNEE * max(math.exp(mode.values[term.name]) * term.value(theta), 0)
            for term in mode.model.terms
        }
        before = self._merit(state, mode, measures, knees)
        while share >= constants.SHORTEST_STEP:
            trial = state.towards(theta, share)
            if (after := self._merit(trial, mode, measures, knees)) <= before + constants.SETTLED / 2:
                return trial, (before - after) / share
            share /= 2
        return state, math.inf

    def _merit(self, state: State, mode: Mode, measures: Sequence[Measure], knees: dict[str, float]) -> float:
        total = float(mode.precisions @ state.layout.packed(state.coefficients) ** 2)
        for measure in measures:
            residuals = state.residuals(measure.relation, measure.rows)
            if not np.isfinite(residuals).all():
                return math.inf
            if measure.is_averaged:
                squares = np.sum(sums_against_tests(state.basis, measure.rows, [residuals]) ** 2)
            else:
                squares = np.sum(measure.rows.all_weights * residuals**2)
            cost, knee = math.exp(mode.values[measure.name]) * float(squares), knees[measure.name]
            total += cost if cost <= knee else 2 * math.sqrt(knee * cost) - knee
        return total

    def _reweigh(self, state: State) -> bool:
        """Rows count for less where their neighbourhood is clearly noisier than the rest. Whether any is."""
        changed = False
        for index, (relation, suspects) in enumerate(zip(self.readings, self.suspects, strict=True)):
            rows = rows_of(relation)
            if relation.weight is None and len(rows) <= constants.MOST_BY_ROWS:
                kept = np.flatnonzero(~suspects)
                squares = (rows.all_weights * state.residuals(relation, rows) ** 2)[kept]
                if (excess := local_excess(rows.take(kept), squares)) is not None:
                    weights, changed = rows.all_weights, True
                    weights[kept] /= excess
                    self.readings[index] = relation._replace(rows=replace(rows, weights=weights))
                    self._kept.pop(relation.name, None)
        return changed

    def _readmit(self, best: Settled) -> bool:
        """The suspects that the physics bears out. Whether there were enough to fit again."""
        count = 0
        for relation, suspects in zip(self.readings, self.suspects, strict=True):
            if not len(places := np.flatnonzero(suspects)):
                continue
            rows = rows_of(relation).take(places)
            variances = math.exp(-self._values[relation.name]) / rows.all_weights
            if len(rows) <= constants.START_ROWS:
                features = best.state.linearised(relation, rows).features(best.state.layout)
                variances += constants.FIELD_TAILS * best.mode.factor.variances(features.T.copy("F"))
            limit = threshold(len(places), len(suspects))
            is_sound = best.state.residuals(relation, rows) ** 2 < limit**2 * variances
            suspects[places[is_sound]] = False
            count += int(is_sound.sum())
        return count > 0


def most_probable(
    system: System, readings: Sequence[Relation], modes: Basis | None, is_robust: bool
) -> tuple[Iteration, Settled]:
    """Where the start of a field is a guess, each of several may lead to a solution of its own."""
    sizes = constants.UNSEEN_SIZES if start.stuck_at_zero(system, [*readings, *system.beliefs]) else (1.0,)
    found = []
    for size in sizes:
        iteration = Iteration(system, readings, modes, is_robust)
        try:
            found.append((iteration, iteration.run(size)))
        except ConvergenceError:
            if size == sizes[-1] and not found:
                raise
    return min(found, key=lambda pair: pair[1].value)


def _is_fixed(state: State, relation: Relation) -> bool:
    return relation.expression.is_linear and not state.numbers_in(relation)
