"""−2 log evidence = (n − 1) log(R_min − Q_min) + log det(T + P) − log det P, with the noise level taken out."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from physkern.assembly.integrals import mean_square
from physkern.data.sums import Sums
from physkern.prior import Prior, Settings
from physkern.results.field import Field
from physkern.selection.coordinates import Coordinates
from physkern.selection.terms import Penalty, Scaled, Term
from physkern.solvers.dense import Cholesky, DiagonalCholesky, product
from physkern.spaces.basis import Basis
from physkern.support.cache import cached_property


class Evidence:
    """The evidence in one basis, as a function of the coordinates."""

    def __init__(self, prior: Prior, basis: Basis, sums: Sums, coordinates: Coordinates) -> None:
        self.prior, self.basis, self.sums, self.coordinates = prior, basis, sums, coordinates
        self.data, self.penalty = Term(sums.form(basis)), Penalty(prior, basis, sums.shift, coordinates)

        self.movable = coordinates.free
        # Weights on the functions, by which a term's size on smooth fields is measured.
        waves = 1 + (basis.frequencies**2).sum(axis=1)
        self.smooth = basis.per_function(waves ** -(prior.least_smoothness + 2.0 + min(3, basis.torus.dimension) / 2))
        self.penalised = np.arange(basis.size) >= prior.fit_intercept
        self.smooth *= self.penalised if basis.size > 1 else 1

    @cached_property
    def mean_square(self) -> Term:
        return Term(mean_square(self.basis, self.prior.domain))

    def at(self, x: np.ndarray, smoothness: int) -> Point:
        return ExactPoint(self, x, self.coordinates.settings(x, smoothness))


class Point(ABC):
    """The evidence at some settings. Derivatives cost more than the value, and are computed when asked for."""

    value: float
    theta: np.ndarray
    noise: np.ndarray  # the variance, for each target

    def __init__(self, evidence: Evidence, x: np.ndarray, settings: Settings) -> None:
        self.evidence, self.x, self.settings = evidence, x, settings
        self.terms = evidence.penalty.terms(settings)
        self.free_constant = evidence.prior.leaves_constant_free(settings)
        # One row is spared, which is a prior on the noise that is flat in σ and not in log σ. Without it, a few rows
        # often pass for exact, since the evidence levels off where the fit interpolates them.
        self.count = max(0, evidence.sums.count - self.free_constant - 1)
        self._slopes: dict[int, Scaled] = {}

    @property
    def field(self) -> Field:
        coefficients = self.theta.copy()
        coefficients[0] += self.evidence.sums.shift
        return Field(self.evidence.basis, coefficients)

    @cached_property
    def disobedience(self) -> float:
        """The fit's PDE residual relative to the equation's terms: near 0 if it obeys, and near 1 if it does not."""
        return self.disobedience_at(self.evidence.prior.domain.scatter(200))

    def disobedience_at(self, points: np.ndarray) -> float:
        return float(self.evidence.prior.residuals(self.field, self.settings.unknowns, points)[1].mean())

    def slope(self, index: int) -> Scaled:
        if index not in self._slopes:
            self._slopes[index] = self.evidence.penalty.slope(index, self.x, self.settings, self.terms)
        return self._slopes[index]

    def forces(self, indices: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the gradient in θ of each slope, as (index, function, target); and the gradient of n log(R − Q)."""
        slopes = [self.slope(index) for index in indices]
        forces = np.array([weight * (term.times(self.theta) - term.rhs) for weight, term in slopes])
        at_mean = np.array([weight * (term.times(mean) - term.rhs) for weight, term in slopes]) if mean.any() else 0
        return forces, np.einsum("ikt,kt,t->i", forces + at_mean, self.theta - mean, self.count / self.noise)

    @abstractmethod
    def derivatives(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient along some coordinates, and a positive semidefinite stand-in for the Hessian."""

    @property
    @abstractmethod
    def dimension(self) -> float:
        """The effective dimension."""

    @abstractmethod
    def shell_loss(self, shell: np.ndarray) -> tuple[float, float, float]:
        """What dropping these functions would cost: in −2 log evidence; as a share of the posterior variance on
        the domain that would be moved in the mean or lost from the error bars; and relative to the field.
        """


class ExactPoint(Point):
    def __init__(self, evidence: Evidence, x: np.ndarray, settings: Settings) -> None:
        super().__init__(evidence, x, settings)
        data, terms = evidence.data, list(self.terms.values())
        diagonal = sum((weight * term.diagonal for weight, term in terms if term.is_diagonal), np.zeros(len(data.rhs)))
        dense = [(weight, term) for weight, term in terms if not term.is_diagonal]
        # A free constant has no row in P. A pivot of this size takes it out of the determinant in any units.
        pivot = self.free_constant * settings.lambda_sobolev * evidence.basis.torus.volume
        if dense:
            penalty = dense[0][0] * dense[0][1].matrix
            for weight, term in dense[1:]:
                penalty += weight * term.matrix
            _diagonal_of(penalty)[:] += diagonal
            total = penalty + data.matrix
            penalty[0, 0] += pivot
            splits = {term.split for _, term in dense}
            self._prior = Cholesky(penalty, split=splits.pop() if len(splits) == 1 else None)
        else:
            total = data.matrix.copy("F")
            _diagonal_of(total)[:] += diagonal
            diagonal[0] += pivot
            self._prior = DiagonalCholesky(diagonal)
        self.factor = Cholesky(total)

        pull = sum((weight * term.rhs for weight, term in terms), np.zeros_like(data.rhs))
        self.theta = self.factor.solve(data.rhs + pull)
        self._mean = self._prior.solve(pull) if pull.any() else np.zeros_like(self.theta)
        self.noise = evidence.sums.noise_variance(data.rhs, data.times(self.theta), self.theta, self._mean)
        determinants = self.factor.log_determinant() - self._prior.log_determinant() + (math.log(pivot) if pivot else 0)
        self.value = self.count * float(np.log(self.noise).sum()) + len(self.noise) * determinants

    @cached_property
    def inverse(self) -> np.ndarray:
        return self.factor.inverse()

    @cached_property
    def dimension(self) -> float:
        return self.evidence.data.trace_with(self.inverse)

    @cached_property
    def prior_inverse(self) -> np.ndarray:
        return self._prior.inverse()

    def derivatives(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Hessian is the average information of Gilmour, Thompson and Cullis, which needs only solves."""
        theta, targets = self.theta, len(self.noise)
        change, precision, difference = theta - self._mean, self.count / self.noise, self.inverse - self.prior_inverse
        forces, gradient = self.forces(indices, self._mean)
        gradient += targets * np.array(
            [weight * term.trace_with(difference) for weight, term in map(self.slope, indices)]
        )

        columns = np.asfortranarray(forces.transpose(1, 0, 2).reshape(len(theta), -1))
        moved = self.factor.solve(self.evidence.data.times(self._prior.solve(columns))).reshape(len(theta), -1, targets)
        work = np.einsum("ikt,kt->it", forces, change)
        information = np.einsum("ikt,kjt->ij", forces * precision, moved)
        information -= self.count * np.einsum("it,jt->ij", work / self.noise, work / self.noise)
        return gradient, (information + information.T) / 2

    def _on_domain(self, coefficients: np.ndarray) -> np.ndarray:
        return np.einsum("kt,kt->t", coefficients, self.evidence.mean_square.times(coefficients))

    def distance_to(self, other: Point) -> float:
        """How far another fit is from this one over the domain, in this one's error bars."""
        variance = self.evidence.mean_square.trace_with(self.inverse) * self.noise / self.evidence.sums.count
        return float(np.sqrt(abs(self._on_domain(other.theta - self.theta) / variance).max()))

    def shell_loss(self, shell: np.ndarray) -> tuple[float, float, float]:
        """Dropping functions is conditioning on their coefficients being zero."""
        covariance, on_domain, scale = self.inverse, self.evidence.mean_square, self.noise / self.evidence.sums.count
        block = Cholesky(covariance[np.ix_(shell, shell)].T)
        surprise, lost = (block.whiten(np.asfortranarray(part[shell])) for part in (self.theta, covariance))
        lost_on_domain = product(lost, product(on_domain.matrix, lost.T))
        occam = block.log_determinant() - Cholesky(self.prior_inverse[np.ix_(shell, shell)].T).log_determinant()
        moved = np.einsum("it,ij,jt->t", surprise, lost_on_domain, surprise)
        share = max((moved / scale).max(), np.trace(lost_on_domain)) / on_domain.trace_with(covariance)
        return (
            ((surprise**2).sum(axis=0) / scale).max() + occam,
            share,
            np.sqrt(abs(moved / (self._on_domain(self.theta) + self.noise)).max()),
        )


def _diagonal_of(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ii->i", matrix)
