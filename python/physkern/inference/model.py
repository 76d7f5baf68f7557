"""A hypothesis, set against a problem and its rows: its terms and its prior variances at any values."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.spatial

from physkern.assembly.forms import Form
from physkern.assembly.integrals import averaged_residual
from physkern.assembly.sobolev import TORUS_SHARE
from physkern.data.instrument import Instrument
from physkern.data.series import nyquist
from physkern.inference import constants
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.noise import Whitener
from physkern.inference.parameters import Parameter, Values, unknown_parameter, unknown_values
from physkern.inference.problem import Problem
from physkern.inference.source import Source
from physkern.inference.spectra import Sobolev, total_log_density, total_slopes
from physkern.inference.terms import Design, DesignQuadratic, FormQuadratic, Quadratic, Shaped, Term
from physkern.model.operators import Operator
from physkern.spaces.block import Block
from physkern.spaces.covariates import CovariateColumns
from physkern.spaces.faces import DampedWaves, wavenumbers
from physkern.spaces.space import Space

DOMAIN_NORM = "domain norm"
PHYSICS = "physics"
AVERAGED_PHYSICS = "averaged physics"


def condition_name(index: int) -> str:
    return f"condition {index}"


@dataclass(frozen=True)
class Task:
    """All that stays the same during a search."""

    problem: Problem
    source: Source
    given: Values  # parameters that the user has set
    may_iterate: bool
    may_split: bool = False  # whether windows can take over where one basis is too small

    @cached_property
    def untested(self) -> float:
        """The share of the domain that is far from every row."""
        rows, domain = self.source.sample, self.problem.domain
        if rows is None or not self.source.is_plain:
            return 0.0
        tree = scipy.spatial.KDTree(rows.sample(constants.SCREENED_ROWS).points_from(domain.lower) / domain.width)
        distances = tree.query((domain.scatter(256) - domain.lower) / domain.width)[0]
        return float(np.mean(distances > max(constants.UNTESTED_GAP, 3 * tree.n ** (-1 / domain.dimension))))

    @cached_property
    def visible_turns(self) -> np.ndarray:
        """On each axis. On regular rows, or across a few sensors, a faster line has a slower one that fits as well."""
        rows, instruments, width = self.source.sample, self.source.instruments, self.problem.domain.width
        if rows is None or len(instruments) > 1:
            return np.full(len(width), np.inf)
        series = instruments[0].series if instruments else None
        sensors = 0 if series is None or len(series.starts) == 1 else len(series.starts)
        places = [np.unique(column) for column in rows.points_from(self.problem.domain.lower).T]
        pairs = zip(places, width, strict=True)
        return np.array([(len(own) - 1) / 2 if len(own) <= sensors else span * nyquist(own) for own, span in pairs])

    def without_rows(self) -> Task:
        return replace(self, source=self.source.without_rows())


def readings_name(index: int) -> str:
    return f"readings {index}"


def known_noise(source: Source) -> float | None:
    """The noise variance of the first instrument for which it is known. It is then the unit of all variances."""
    return next((1 / float(each.rows.all_weights.mean()) for each in source.instruments if each.is_known), None)


def noise_weights(source: Source) -> list[Parameter]:
    """The log of the unit of variance over each instrument's noise variance. A spread of zero fixes one."""
    unit, weights = known_noise(source), []
    if len(source.instruments) <= 1 and unit is None:
        return [Parameter(readings_name(0), 0.0, 0.0)]
    variances = [
        float(each.variance.mean()) or float(np.mean(each.rows.values**2)) or 1.0 for each in source.instruments
    ]
    for index, (instrument, variance) in enumerate(zip(source.instruments, variances, strict=True)):
        if instrument.is_known:
            assert unit is not None
            weights.append(Parameter(readings_name(index), math.log(unit * instrument.rows.all_weights.mean()), 0.0))
        elif unit is None:
            weights.append(
                Parameter(
                    readings_name(index), math.log(variances[0] / variance), constants.NOISE_RATIO_SPREAD * (index > 0)
                )
            )
        else:
            weights.append(
                Parameter(
                    readings_name(index),
                    math.log(constants.FIRST_SIGNAL * unit / variance),
                    constants.NOISE_RATIO_SPREAD,
                )
            )
    return weights


def exact_budget(task: Task, hypothesis: Hypothesis) -> int:
    """The most functions for which the evidence is exact. Few rows and a diagonal prior allow far more."""
    rows = sum(map(len, task.source.instruments))
    is_diagonal = set(hypothesis.beliefs) <= ({PHYSICS} if hypothesis.is_stationary else set())
    if not rows or not is_diagonal or task.problem.norm == "domain":
        return constants.MOST_EXACT
    return max(constants.MOST_EXACT, min(constants.MOST_EXACT**3 // rows**2, constants.MOST_BY_ROWS))


class Model:
    def __init__(
        self, task: Task, hypothesis: Hypothesis, held: Collection[str] = (), exact: bool | None = None
    ) -> None:
        """Parameters that are `held` keep their values."""
        self.task = task
        self.hypothesis = hypothesis
        self.problem = problem = task.problem
        self.basis = basis = hypothesis.basis
        source = task.source
        self.sums = source.sums(basis)
        self.shift = self.sums.shift
        self.noise_floor = self.sums.noise_floor
        self.known_noise = known_noise(source)
        self.count = sum(map(len, source.instruments)) or self.sums.count
        self.variance = np.max([self.sums.variance, *(each.variance for each in source.instruments[1:])], axis=0)
        self.needs_rows = bool(hypothesis.waves or hypothesis.errors) or not source.is_plain
        is_exact = hypothesis.size <= exact_budget(task, hypothesis) or not self.sums.boxed
        self.is_exact = self.needs_rows or (is_exact if exact is None else exact)
        self.is_by_rows = self.is_exact and bool(source.instruments) and self.count < hypothesis.size
        self.latest: Any = None  # the last point of an iterative solver, from which it starts again
        self.near: Any = None  # a point of a like model, from which it first starts
        self.anchor: Any = None  # a point from which others are foreseen, and not solved

        self._turns = basis.frequencies / basis.torus.stretch
        ends = np.cumsum([0, basis.size, *(waves.size for waves in hypothesis.waves)]).tolist()
        self.slices = [slice(*pair) for pair in itertools.pairwise(ends)]  # of the basis, and of the other waves
        self._face_unknowns = self._unknown_names(problem.operator) if hypothesis.faces else ()
        self.space = Shaped(self._space, self._face_unknowns)
        if self.needs_rows or self.is_by_rows:
            self.readings = [self._held_readings(index) for index in range(len(source.instruments))]
        else:
            self.readings = [
                Term(readings_name(0), Shaped(lambda values: FormQuadratic(self.sums.form(basis))), self.count)
            ]
        self.beliefs = [self._belief(name) for name in hypothesis.beliefs]
        self._on_domain = problem.norm == "domain" and not problem.domain.periodic.all()
        if self._on_domain:
            self.beliefs.append(self._domain_norm())
        operators = (self._operator_of(name) for name in hypothesis.beliefs)
        is_unseen = bool(source.instruments) and all(each.operator.annihilates_constants for each in source.instruments)
        self._has_intercept = problem.fit_intercept and not is_unseen
        self.has_free_constant = self._has_intercept and all(each.annihilates_constants for each in operators)
        self.centre = np.zeros((hypothesis.size + source.covariates, len(self.shift)))  # of the prior, about the shift
        self.centre[0] = 0 if self._has_intercept else -self.shift

        self.parameters = [
            p for p in self._all_parameters() if p.spread and p.name not in task.given and p.name not in held
        ]
        self.index = {parameter.name: index for index, parameter in enumerate(self.parameters)}
        table = np.array([parameter[1:] for parameter in self.parameters]).reshape(-1, 4)
        self.centres, self.spreads, self.lows, self.highs = table.T
        self.free_unknowns = [name for name in self.index if name.startswith("unknown ")]
        shapes = {name for term in self.readings for name in term.quadratic.shapes}
        self.moves_fit = np.array([name in shapes or name in self.free_unknowns for name in self.index], bool)
        self.chosen_beliefs = [name for name in hypothesis.beliefs if name not in task.given]

    @property
    def step_cost(self) -> float:
        """About how many multiplications one step of the optimiser takes."""
        size = self.hypothesis.size
        if not self.is_exact:
            return 0 if self.anchor else constants.MOST_EXACT**2 * size
        is_dense = exact_budget(self.task, self.hypothesis) == constants.MOST_EXACT and self.beliefs
        return 3 * size * min(size, self.count) ** 2 + (size**3 if is_dense else 0)

    def _all_parameters(self) -> list[Parameter]:
        parameters = [parameter for spectrum in self.hypothesis.spectra for parameter in spectrum.parameters]
        if not self.is_exact:  # conditions and unknowns are global matters, which stay as a smaller basis left them
            return parameters + [Parameter(name) for name in self.hypothesis.beliefs if name == PHYSICS]
        shapes = {name for term in self.readings + self.beliefs for name in term.quadratic.shapes}
        unknowns = [
            parameter for parameter in map(unknown_parameter, self.problem.unknowns) if parameter.name in shapes
        ]
        errors = [parameter for error in self.hypothesis.errors for parameter in error.parameters]
        return (
            unknowns
            + parameters
            + errors
            + noise_weights(self.task.source)
            + [Parameter(name) for name in self.hypothesis.beliefs]
        )

    def variances(self, values: Values) -> np.ndarray:
        """Of each function under the spectra alone."""
        hypothesis = self.hypothesis
        density = np.exp(total_log_density(hypothesis.components, self._turns, values))
        parts = [self.basis.per_function(density / self.basis.torus.stretch.prod())]
        for waves in hypothesis.waves:
            density = np.exp(total_log_density(waves.components, waves.turns, values))
            # A wave stands for k and −k, unless k is zero.
            parts.append(np.tile(density * (1 + waves.frequencies.any(axis=1)) / waves.stretch.prod(), 2))
        return np.concatenate([*parts, np.full(self.task.source.covariates, constants.COVARIATE_VARIANCE)])

    def spectral(self, variances: np.ndarray) -> np.ndarray:
        """Zero for the intercept and the covariates, whose priors are flat."""
        variances = variances.copy()
        variances[: self.basis.constants] *= not self._has_intercept
        variances[self.hypothesis.size :] = 0
        return variances

    def visibility(self, values: Values) -> np.ndarray:
        """The mean square of each function over the readings."""
        return np.sum(
            [math.exp(values[term.weight]) * term.quadratic(values).diagonal for term in self.readings], axis=0
        )

    def precisions(self, variances: np.ndarray) -> np.ndarray:
        precisions = (TORUS_SHARE if self._on_domain else 1) / variances
        precisions[: self.basis.constants] *= not self._has_intercept
        return precisions

    def variance_slopes(self, values: Values, variances: np.ndarray) -> np.ndarray:
        """Of their logarithms, with a row for each free parameter."""
        slopes = np.zeros((len(self.parameters), len(variances)))
        spectra = [
            (self.hypothesis.components, self._turns),
            *((waves.components, waves.turns) for waves in self.hypothesis.waves),
        ]
        for (components, turns), functions in zip(spectra, self.slices, strict=True):
            own = total_slopes(components, turns, values)
            sines = functions.stop - functions.start - len(turns)  # the zero frequency of the basis has none
            parameters = (parameter for component in components for parameter in component.parameters)
            for parameter, row in zip(parameters, np.hstack([own, own[:, len(turns) - sines :]]), strict=True):
                if parameter.name in self.index:
                    slopes[self.index[parameter.name], functions] = row
        return slopes

    def unknowns(self, values: Values) -> dict[str, float]:
        return unknown_values(self.problem.unknowns, values)

    @staticmethod
    def _unknown_names(operator: Operator | None) -> tuple[str, ...]:
        return () if operator is None else tuple(unknown_parameter(unknown).name for unknown in operator.unknowns)

    def _space(self, values: Values) -> Space:
        torus, covariates = self.basis.torus, self.task.source.covariates
        blocks: list[Block] = []
        if self.hypothesis.faces:
            (equation,) = self._operator_of(PHYSICS).substitute(self.unknowns(values)).pieces()
            for face in self.hypothesis.faces:
                along = 2 * np.pi * face.typical_turns / np.delete(torus.width, face.axis)
                blocks.append(DampedWaves(torus, wavenumbers(equation, torus, face.axis, face.root, along)))
        blocks += (patch.block(torus) for patch in self.hypothesis.patches)
        return Space(self.basis, *blocks, *([CovariateColumns(torus, covariates)] if covariates else []))

    def _held_readings(self, index: int) -> Term:
        design = self.whitened_design(index)
        quadratic: Shaped[Quadratic] = Shaped(lambda values: DesignQuadratic(design(values)), design.shapes)
        return Term(readings_name(index), quadratic, len(self.task.source.instruments[index]), design)

    def whitened_design(self, index: int) -> Shaped[Design]:
        instrument = self.task.source.instruments[index]
        errors = [error for error in self.hypothesis.errors if error.instrument == index]
        unknowns = tuple(dict.fromkeys(self._face_unknowns + self._unknown_names(instrument.operator)))
        raw = Shaped(lambda values: self.raw_design(instrument, values), unknowns)

        def whitened(values: Values) -> Design:
            whitener, design = Whitener(instrument, errors, values), raw(values)
            return Design(whitener(design.features), whitener(design.values), whitener.log_determinant)

        return Shaped(whitened, unknowns + tuple(parameter.name for error in errors for parameter in error.parameters))

    def raw_design(self, instrument: Instrument, values: Values, count: int | None = None) -> Design:
        """An instrument's share of a mean over all the readings, about the shift, before any weights."""
        features = instrument.features(self.space(values), self.unknowns(values))
        features /= math.sqrt(count or self.count)
        on_constants = features[:, : self.basis.constants].sum(axis=1, keepdims=True)
        return Design(features, instrument.rows.values / math.sqrt(count or self.count) - on_constants * self.shift)

    def _operator_of(self, belief: str) -> Operator:
        if belief in (PHYSICS, AVERAGED_PHYSICS):
            assert self.problem.operator is not None
            return self.problem.operator
        return self.problem.conditions[int(belief.split()[-1])].operator

    def _belief(self, name: str) -> Term:
        problem, shapes = self.problem, self._unknown_names(self._operator_of(name))
        if name == PHYSICS and self.hypothesis.is_stationary:
            return self._of_form(
                name, lambda values: problem.stationary_physics(self.basis, self.unknowns(values), self.shift), shapes
            )
        if name == PHYSICS:
            return self._of_form(
                name, lambda values: problem.physics(self.basis, self.unknowns(values), self.shift), shapes
            )
        if name == AVERAGED_PHYSICS:
            return Term(name, Shaped(self._averaged_physics, shapes))
        index = int(name.split()[-1])
        if not self.hypothesis.waves:
            return self._of_form(
                name, lambda values: problem.condition(index, self.basis, self.unknowns(values), self.shift), shapes
            )
        condition = problem.conditions[index]
        targets = np.broadcast_to(condition.values, (len(condition.points), len(self.shift)))
        points = Instrument(replace(condition.rows, y=list(targets.T)), condition.operator)

        def build(values: Values) -> Quadratic:
            return DesignQuadratic(self.raw_design(points, values, len(points)))

        return Term(name, Shaped(build, tuple(dict.fromkeys(shapes + self._face_unknowns))))

    def _averaged_physics(self, values: Values) -> Quadratic:
        problem, operator = self.problem, self._operator_of(PHYSICS).substitute(self.unknowns(values))
        return DesignQuadratic(
            Design(*averaged_residual(self.basis, operator, problem.domain, problem.source, self.shift))
        )

    @staticmethod
    def _of_form(name: str, build: Any, shapes: tuple[str, ...]) -> Term:
        return Term(name, Shaped(lambda values: FormQuadratic(build(values)), shapes))

    def _domain_norm(self) -> Term:
        """‖f‖² over the domain. The spectrum's precisions then stand for its small share of the torus's norm."""
        (spectrum,) = self.hypothesis.components
        assert isinstance(spectrum, Sobolev)
        norm, width = self.problem.sobolev(self.basis, self.shift), self.basis.torus.width

        def build(values: Values) -> Form:
            lengths = width * np.exp([values[name] for name in spectrum.lengths])
            weight = math.exp(-values[spectrum.size]) / float(width.prod())
            return weight * norm.on_domain(spectrum.smoothness, lengths)

        return self._of_form(DOMAIN_NORM, build, (spectrum.size, *spectrum.lengths))
