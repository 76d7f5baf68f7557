"""A forward problem in one given basis, by least-squares collocation."""

import math
import operator
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from physkern.assembly.linearised import Layout, Linearised
from physkern.coupled.start import first_state, is_finite, probes
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, System, rows_of
from physkern.inference import constants
from physkern.inference.problem import Problem
from physkern.model.atoms import Jet
from physkern.model.domains import Domain
from physkern.model.expressions import Expression
from physkern.model.operators import IDENTITY, as_operator
from physkern.results.field import CoupledSolution, Field, Solution
from physkern.solvers.qr import SquareRoot
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.arguments import is_auto
from physkern.support.errors import ConvergenceError
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.tables import evaluate_function

SHELL = 2  # outermost modes by which an axis is judged; one alone may be idle by symmetry
_RIDGE = 1e-15  # the basis is redundant on the domain, and this picks the smallest coefficients
_ROWS_PER_FUNCTION = 1.2
_MOST_CANDIDATES = 8  # per function
_ENRICHMENTS = 3
_FINE_POINTS = 10_000
_MET = 1e-3  # the relative misfit at which a relation counts as met
_ROUGH_STEPS = 3  # in a basis that is far from resolving the solution
UNSETTLED = (
    "Newton's method did not settle: there may be no solution, or none near level fields; check the signs and the "
    "conditions, or weaken the nonlinear terms"
)
_SAFE_CHANGE = 0.03  # of the fields, below which a Newton step needs no damping


@dataclass(frozen=True)
class Attempt:
    solution: Solution
    coefficients: np.ndarray  # of the waves, with a column per field
    amplification: float
    needs: np.ndarray  # the factor by which each axis's outermost modes cut the misfit; zero once that is small enough
    at_rounding: bool  # the coefficients are so large that their rounding errors are the misfit
    has_settled: bool = True  # or else the basis is too small for Newton's method to

    @property
    def error(self) -> float:
        return self.solution.error_estimate


class _Block(NamedTuple):
    """An equation or a condition, at some points."""

    relation: Linearised
    weight: float = 1.0


class Collocation(ABC):
    """Of relations that are linear in the fields, or have been made so."""

    def __init__(self, domain: Domain, depends: list[np.ndarray], order: int, varies: bool) -> None:
        """`depends` has a mask of axes for each field; and an equation `varies` if it has a function of the user's."""
        self.domain = domain
        self.copies = sum(bool(axes.all()) for axes in depends)  # of the basis
        self._depends = depends
        self._smoothness = max(domain.dimension // 2 + 1, order)
        self._inside = Rows.at(domain.scatter(500))
        self._varies = varies
        self._fine: np.ndarray | None = None

    @abstractmethod
    def _equations(self, points: np.ndarray) -> list[Linearised]: ...

    @abstractmethod
    def _conditions(self) -> list[_Block]: ...

    @abstractmethod
    def _solution(self, basis: Basis, coefficients: np.ndarray) -> Solution:
        """From a column for each field."""

    def attempt(self, basis: Basis, tolerance: float) -> Attempt:
        """A narrow source or coefficient can slip between a small basis's points. So a success is checked on far more,
        and if it fails there, those points are candidates from then on.
        """
        attempt, scales = self._attempt(basis, tolerance)
        if attempt.error <= tolerance and self._varies and self._fine is None:
            points = self.domain.scatter(_FINE_POINTS)
            misfits = [_rms(each.misfits(basis, attempt.coefficients)) for each in self._equations(points)]
            if attempt.amplification * max(map(operator.mul, scales[: len(misfits)], misfits, strict=True)) > tolerance:
                self._fine = points
                return self._attempt(basis, tolerance)[0]
        return attempt

    def has_reach(self, basis: Basis) -> bool:
        """Whether a basis goes beyond the equations' own frequencies, and can meet each relation on its own. A large
        misfit then means that they disagree.
        """
        layout = Layout(basis, self._depends)
        equations = self._equations(self.domain.scatter(2 * layout.size))
        for relation in (*equations, *(block.relation for block in self._conditions())):
            sample = relation.take(_sample(len(relation), 2 * layout.size))
            features = sample.features(layout)
            root = SquareRoot(np.full(layout.size, _MET * _MET * np.linalg.norm(features, axis=0).mean()))
            root.add((features, sample.target, 1.0))
            if root.misfit > _MET * np.linalg.norm(sample.target):
                return False
        edges = abs(basis.omega).max(axis=0)
        return all(_highest_order_leads(each, axis, edge) for each in equations for axis, edge in enumerate(edges))

    def _attempt(self, basis: Basis, tolerance: float) -> tuple[Attempt, list[float]]:
        """Also the factors that take the misfits of the equations to relative residuals."""
        layout = Layout(basis, self._depends)
        require_memory(5 * layout.size**2, f"a solve with modes of {layout.size:,} functions", "lower modes")
        # Quadrature nodes crowd towards the boundary, as collocation points must.
        nodes = self.domain.quadrature(tuple(2 * m for m in basis.extent), Torus.around(self.domain).stretch).nodes
        blocks = list(map(_Block, self._equations(nodes[_sample(len(nodes), _MOST_CANDIDATES * basis.size)])))
        counts = [int(_ROWS_PER_FUNCTION * basis.size) + 30] * len(blocks)
        blocks += self._conditions()
        blocks += [] if self._fine is None else map(_Block, self._equations(self._fine))
        counts += [basis.size // 4 + 60] * (len(blocks) - len(counts))
        samples = [
            block.relation.take(_sample(len(block.relation), count))
            for block, count in zip(blocks, counts, strict=True)
        ]
        features = [sample.features(layout) for sample in samples]

        # Each term is measured against its size on smooth functions, which takes out its units.
        waves = 1 + ((basis.omega * basis.torus.width / np.pi) ** 2).sum(axis=1)
        smooth = basis.per_function(waves ** -(self._smoothness + basis.torus.dimension / 2))
        smooth = layout.packed(np.outer(smooth, np.ones(len(self._depends))))
        squares = np.array(
            [
                np.add.reduceat(np.einsum("ik,ik->k", own, own) * smooth, [each.start for each in layout.slices])
                for own in features
            ]
        )
        units = _field_units(squares)
        sizes = np.sqrt(squares @ units**2)
        scales = [math.sqrt(block.weight) / size if size else 0.0 for block, size in zip(blocks, sizes, strict=True)]
        root = SquareRoot(_RIDGE / layout.packed(np.outer(np.ones(basis.size), units)))
        groups = [(own, sample.target, scale) for own, sample, scale in zip(features, samples, scales, strict=True)]
        del features

        # A sample leaves gaps. Where the misfit between its points is well above that on them, the worst points join.
        for round_ in range(_ENRICHMENTS + 1):
            root.add(*groups)
            groups.clear()
            theta = root.solution()
            coefficients = layout.unpacked(theta)
            misfits = [
                scale * block.relation.misfits(basis, coefficients) for scale, block in zip(scales, blocks, strict=True)
            ]
            parts = [_rms(misfit) * math.sqrt(len(sample)) for misfit, sample in zip(misfits, samples, strict=True)]
            if round_ == _ENRICHMENTS or max(parts) < 3 * root.misfit:
                break
            for block, misfit, scale, count, part in zip(blocks, misfits, scales, counts, parts, strict=True):
                if part > root.misfit:
                    worst = block.relation.take(np.argsort(-abs(misfit))[: count // 6])
                    groups.append((worst.features(layout), worst.target, scale))

        noise = layout.unpacked(root.factor.colour(np.random.default_rng(0).standard_normal((layout.size, 3))))
        values = Field(basis, np.concatenate([coefficients[:, None], noise], axis=1) / units).at(self._inside, IDENTITY)
        amplification, field_size = _rms(values[:, 1:]), _rms(values[:, 0]) or 1.0
        solution = self._solution(basis, coefficients)
        solution.residual = math.hypot(*parts) / field_size
        solution.error_estimate = amplification * solution.residual
        at_rounding = bool(_RIDGE * np.linalg.norm(coefficients / units) > 0.1 * root.misfit)
        needs = np.zeros(basis.torus.dimension) if solution.error_estimate <= tolerance else _needs(root, layout, theta)
        factors = [scale * math.sqrt(len(sample)) / field_size for scale, sample in zip(scales, samples, strict=True)]
        return Attempt(solution, coefficients, amplification, needs, at_rounding), factors


class LinearCollocation(Collocation):
    """Of one linear equation."""

    def __init__(self, problem: Problem) -> None:
        self._operator = as_operator(problem.operator)
        varies = callable(problem.source) or self._operator.has_functions
        super().__init__(problem.domain, [np.ones(problem.domain.dimension, bool)], problem.least_smoothness, varies)
        self._problem = problem
        self._blocks = []
        for condition in problem.conditions:
            Torus.around(self.domain).check(condition.rows)
            relation = Linearised.of_operator(condition.points, condition.operator, condition.values[:, 0])
            self._blocks.append(_Block(relation, 1.0 if is_auto(condition.weight) else float(condition.weight)))

    def _equations(self, points: np.ndarray) -> list[Linearised]:
        source = evaluate_function(self._problem.source, points, "source")[:, 0]
        return [Linearised.of_operator(points, self._operator, source)]

    def _conditions(self) -> list[_Block]:
        return self._blocks

    def _solution(self, basis: Basis, coefficients: np.ndarray) -> Solution:
        return Solution(basis, coefficients[:, 0], self._problem.axes)


class NewtonCollocation(Collocation):
    """Of a system, by Newton's method in each basis, from the solution in the one before."""

    def __init__(self, system: System) -> None:
        if system.unknowns:
            raise ValueError(f"solve needs a number for the unknown {system.unknowns[0].name!r}")
        expressions = [relation.expression for relation in system.beliefs]
        depends, order = list(map(system.depends, system.variables)), max(each.order for each in expressions)
        super().__init__(system.domain, depends, order, any(each.has_functions for each in expressions))
        self._system = system
        self._is_linear = all(each.is_linear for each in expressions)
        self._relations = [relation for relation in system.beliefs if relation.expression.jets]
        self._state = first_state(system, Basis.box(system.torus, [1] * system.domain.dimension), self._relations)

    def attempt(self, basis: Basis, tolerance: float) -> Attempt:
        """Steps go on until they are no larger than the error that the basis leaves."""
        if self._state.basis.torus != basis.torus:  # the fields go on, but cannot be mixed with those of this torus
            self._step(super().attempt(basis, tolerance), 1.0)
        for turn in range(constants.MOST_LINEARISATIONS):
            if self._is_linear:
                self._state = self._state.in_basis(basis)
            attempt = super().attempt(basis, tolerance)
            before, after = (each(self._inside, self._fields) for each in (self._state.field(None), attempt.solution))
            change = 0.0 if self._is_linear else _rms(after - before) / (_rms(after) or 1.0)
            self._step(attempt, 1.0 if change < _SAFE_CHANGE else self._safe_share(attempt))
            attempt.solution.error_estimate += change**2
            if change < max(math.sqrt(tolerance) / 10, min(attempt.error - change**2, _SAFE_CHANGE)):
                return attempt
            if turn >= _ROUGH_STEPS and attempt.solution.residual > _SAFE_CHANGE:
                return replace(attempt, has_settled=False)
        raise ConvergenceError(UNSETTLED)

    @property
    def _fields(self) -> list[Expression]:
        return [Expression.of_atom(Jet(own)) for own in self._system.variables if own.definition is None]

    def _mixed(self, attempt: Attempt, share: float) -> State:
        basis = attempt.solution.basis
        old = 0.0 if share == 1 else self._state.in_basis(basis).coefficients
        return replace(self._state, basis=basis, coefficients=(1 - share) * old + share * attempt.coefficients)

    def _step(self, attempt: Attempt, share: float) -> None:
        self._state = self._mixed(attempt, share)

    def _safe_share(self, attempt: Attempt) -> float:
        """Of a step, at which the relations still behave much as their linearisations foresee."""
        relations = [(each, probes(self._system, each)) for each in self._relations]
        linear = [self._state.linearised(*each) for each in relations]
        share, basis = 1.0, attempt.solution.basis
        while share > constants.SHORTEST_STEP and self._state.basis.torus == basis.torus:
            trial = self._mixed(attempt, share)
            foreseen = [each.misfits(basis, trial.coefficients) for each in linear]
            errors = [_rms(trial.residuals(*each) - own) for each, own in zip(relations, foreseen, strict=True)]
            sizes = [each.size_of_terms(basis, trial.coefficients) for each in linear]
            if all(map(operator.le, errors, sizes, strict=True)):
                break
            share /= 2
        return share

    def _equations(self, points: np.ndarray) -> list[Linearised]:
        return [self._linearised(relation, Rows.at(points)) for relation in self._system.equations]

    def _conditions(self) -> list[_Block]:
        stated = (relation for relation in self._relations if relation.rows is not None)
        return [_Block(self._linearised(each, rows_of(each)), each.weight or 1.0) for each in stated]

    def _linearised(self, relation: Relation, rows: Rows) -> Linearised:
        linear = self._state.linearised(relation, rows)
        if not is_finite(linear):
            raise ConvergenceError(f"{relation.name} is NaN or infinite at the fields found so far")
        return replace(linear, columns=np.empty((len(rows), 0)))

    def _solution(self, basis: Basis, coefficients: np.ndarray) -> Solution:
        fields = self._fields
        field = replace(self._state, basis=basis, coefficients=coefficients).field(None)
        observed = fields[0] if len(fields) == 1 else tuple(fields)
        return CoupledSolution(field.space, field.coefficients, field.axes, field.variables, observed, {})


def _highest_order_leads(equation: Linearised, axis: int, wavenumber: float) -> bool:
    """At every point, for a wave along one axis."""
    sizes: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(equation)))
    for _, piece, multiplier in equation.parts:
        for orders, factor in piece.polynomial.items():
            if sum(orders) == (order := orders[axis] if orders else 0):
                sizes[order] += abs(factor * multiplier) * wavenumber**order
    return not sizes or bool((3 * sizes[max(sizes)] >= 2 * sum(sizes.values())).all())


def _field_units(squares: np.ndarray) -> np.ndarray:
    """Sizes of the fields at which those in one relation weigh about the same. `squares` is (relation, field)."""
    relations, fields = np.nonzero(squares)
    design = np.hstack([np.eye(squares.shape[1])[fields], np.eye(len(squares))[relations]])
    logs = np.linalg.lstsq(design, -np.log(squares[relations, fields]) / 2)[0][: squares.shape[1]]
    return np.exp(logs - logs[0])


def _needs(root: SquareRoot, layout: Layout, theta: np.ndarray) -> np.ndarray:
    basis, needs = layout.basis, []
    for axis in np.eye(basis.torus.dimension, dtype=int):
        is_outer = basis.per_function(basis.radii(np.maximum(0, basis.extent - SHELL * axis) + 0.5) > 1)
        shell = np.flatnonzero(layout.packed(np.outer(is_outer, np.ones(len(layout.slices)))))
        needs.append(root.cost_of_dropping(theta, shell) / (root.misfit or 1.0) if len(shell) else 0.0)
    return np.array(needs)


def _sample(size: int, count: int) -> np.ndarray | slice:
    return slice(None) if size <= count else np.sort(np.random.default_rng(0).choice(size, count, replace=False))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
