"""The evidence by Cholesky factors."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from physkern.inference.evidence import Point, Slopes
from physkern.inference.model import Model
from physkern.inference.parameters import Values
from physkern.inference.terms import Design, Quadratic
from physkern.solvers.dense import product
from physkern.solvers.gaussian import ByFunctions, ByRows, Prior, Solver


class _Changes(NamedTuple):
    """What each free parameter does through the readings, at a fixed θ. The last axis is the target."""

    of_noise: np.ndarray  # the slope of the sum of the log noise variances
    of_determinants: np.ndarray
    forces: np.ndarray  # the change of Fᵀr, where r = Fθ − y
    errors: np.ndarray  # the change of r; for a weight, r itself
    work: np.ndarray  # errorsᵀ r


class ExactPoint(Point):
    def __init__(self, model: Model, values: Values) -> None:
        super().__init__(model, values)
        diagonal = self.precisions.copy()
        pull = self.precisions[:, None] * model.centre
        for _, weight, quadratic in self.beliefs:
            pull[: quadratic.size] += weight * quadratic.rhs
            if quadratic.is_diagonal:
                diagonal[: quadratic.size] += weight * quadratic.diagonal
        dense = [(weight, quadratic) for _, weight, quadratic in self.beliefs if not quadratic.is_diagonal]
        matrix = _weighted_sum(dense) if dense else np.empty((0, 0), order="F")
        splits = {quadratic.split for _, quadratic in dense}
        split = splits.pop() if len(splits) == 1 else None

        self.solver: Solver
        if model.is_by_rows:
            prior = Prior(matrix, diagonal, model.has_free_constant, split)
            self.solver = ByRows(prior, self._design.features, self._design.values, pull)
        else:
            terms = [(weight, quadratic) for _, weight, quadratic in self.readings]
            readings = terms[0][1].matrix if len(terms) == 1 and terms[0][0] == 1 else _weighted_sum(terms)
            total = readings.copy("F")
            total[: len(matrix), : len(matrix)] += matrix
            np.einsum("ii->i", total)[:] += diagonal
            prior = Prior(matrix, diagonal, model.has_free_constant, split)
            rhs = np.sum([weight * quadratic.rhs for weight, quadratic in terms], axis=0)
            squares = np.sum([weight * quadratic.constant for weight, quadratic in terms], axis=0)
            self.solver = ByFunctions(prior, total, readings, rhs, squares, pull)

        self.theta = self.solver.theta
        self.mean = prior.solve(pull) if pull.any() else np.zeros_like(self.theta)
        self.noise = np.maximum(self.solver.excess, 0) + model.noise_floor
        misfit = float(np.log(self.noise).sum())
        if model.known_noise:
            self.noise = np.full(len(self.noise), model.known_noise)
            misfit = float(self.solver.excess.sum()) / model.known_noise
        determinants = self.solver.log_determinant
        for term in model.readings:
            determinants += term.design(values).log_determinant if term.design else 0
            determinants -= term.rows * values[term.weight]
        self.evidence = self.count * misfit + len(self.noise) * determinants

    @cached_property
    def _design(self) -> Design:
        """All the readings, with their weights."""
        parts = [
            (math.sqrt(weight), (term.design or self.model.whitened_design(index))(self.values))
            for index, (term, weight, _) in enumerate(self.readings)
        ]
        if len(parts) == 1 and parts[0][0] == 1:
            return parts[0][1]
        features = np.concatenate([root * design.features.T for root, design in parts], axis=1).T
        return Design(np.asfortranarray(features), np.concatenate([root * design.values for root, design in parts]))

    @property
    def narrowing(self) -> np.ndarray:
        return self.solver.narrowing

    def narrowing_of(self, quadratic: Quadratic) -> float:
        if quadratic.is_diagonal:
            return float(self.narrowing[: quadratic.size] @ quadratic.diagonal)
        return quadratic.trace_with(self.solver.coupled_narrowing)

    @property
    def dimension(self) -> float:
        return self.solver.dimension

    @cached_property
    def _forces(self) -> np.ndarray:
        return self.prior_forces(self.theta)

    @cached_property
    def slopes(self) -> Slopes:  # type: ignore[override]
        """The Hessian is the average information of Gilmour, Thompson and Cullis, which needs only solves."""
        forces, changes = self._forces, self._changes
        of_noise, of_determinants = self.prior_gradient(forces)
        work = np.einsum("ikt,kt->it", forces, self.theta - self.mean)
        if changes is not None:
            of_noise += changes.of_noise
            of_determinants += changes.of_determinants
            work += changes.work
        is_profiled = not self.model.known_noise  # the noise level can then make up for some of each step
        information = -is_profiled * self.count * (work / self.noise) @ (work / self.noise).T
        for target, root in enumerate(np.sqrt(self.count / self.noise)):
            errors = None if changes is None else root * changes.errors[:, :, target].T
            features = None if changes is None else self._design.features
            information += self.solver.information(root * forces[:, :, target].T, errors, features)
        # That is the Hessian for a parameter that sets a variance, and half of it for one that moves the fit.
        scale = np.where(self.model.moves_fit, math.sqrt(2), 1)
        information = (information + information.T) / 2 * np.outer(scale, scale)
        return Slopes(self.count * of_noise + of_determinants, information, is_profiled * of_noise / len(self.noise))

    def movements(self) -> np.ndarray:
        """The derivative of θ along each free parameter, as (parameter, function, target)."""
        forces = self._forces if self._changes is None else self._forces + self._changes.forces
        columns = np.asfortranarray(forces.transpose(1, 0, 2).reshape(len(self.theta), -1))
        return -self.solver.solve(columns).reshape(len(self.theta), len(forces), -1).transpose(1, 0, 2)

    def influences(self, rows: np.ndarray) -> np.ndarray:
        """The change of θ if each of these rows were left out, as (function, row, target)."""
        design = self._design
        features = design.features[rows]
        gains = self.solver.solve(np.asfortranarray(features.T))
        residuals = design.values[rows] - product(features, self.theta)
        spare = np.maximum(1 - np.einsum("rk,kr->r", features, gains), math.sqrt(np.finfo(float).eps))
        return -(gains / spare)[:, :, None] * residuals

    @cached_property
    def _changes(self) -> _Changes | None:
        free = [list(self.free_among([term.weight, *term.quadratic.shapes])) for term in self.model.readings]
        if not any(free):
            return None
        count, targets = len(self._forces), len(self.noise)
        errors = np.zeros((count, len(self._design.values), targets))
        changes = _Changes(
            np.zeros(count), np.zeros(count), np.zeros(self._forces.shape), errors, np.zeros((count, targets))
        )
        rows = slice(0, 0)
        for (term, weight, _), parameters in zip(self.readings, free, strict=True):
            rows, root = slice(rows.stop, rows.stop + term.rows), math.sqrt(weight)
            if not parameters:
                continue
            assert term.design is not None
            features = self._design.features[rows]
            residuals = product(features, self.theta) - self._design.values[rows]
            gains = self.solver.gains(features, rows)
            for index, name in parameters:
                if name == term.weight:
                    error, share = residuals, 1
                    trace = float(np.einsum("ik,ik", gains, features)) - term.rows
                else:
                    slope = Design.slope(*term.design.either_side(self.values, name))
                    error, share = root * (product(slope.features, self.theta) - slope.values), 2
                    trace = 2 * root * float(np.einsum("ik,ik", gains, slope.features)) + slope.log_determinant
                    changes.forces[index] += root * product(slope.features.T, residuals)
                work = (residuals * error).sum(axis=0)
                changes.of_noise[index] += share * np.sum(work / self.noise)
                changes.of_determinants[index] += targets * trace
                changes.forces[index] += product(features.T, error)
                changes.errors[index, rows] = error
                changes.work[index] += work
        return changes


def _weighted_sum(terms: Sequence[tuple[float, Quadratic]]) -> np.ndarray:
    (weight, largest), *others = sorted(terms, key=lambda pair: -pair[1].size)
    total = np.multiply(weight, largest.matrix, order="F")
    for weight, quadratic in others:
        total[: quadratic.size, : quadratic.size] += weight * quadratic.matrix
    return total
