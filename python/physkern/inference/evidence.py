"""How probable a hypothesis makes the rows, with the coefficients integrated out and the noise level profiled:

    −2 log evidence = (n − 1) log(R_min − Q_min) + log det(T + P) − log det P

T is the matrix of the readings, and P that of the prior: the spectrum's precisions and the beliefs. R_min is the least
value of all terms together, and Q_min that of the prior alone.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from physkern.inference.model import Model
from physkern.inference.parameters import Values
from physkern.inference.terms import Quadratic, Term
from physkern.results.field import Field


class Slopes(NamedTuple):
    gradient: np.ndarray
    information: np.ndarray  # a positive semidefinite stand-in for the Hessian
    noise: np.ndarray | float = 0.0  # the gradient of the mean log noise variance


class Point(ABC):
    """A model at some values of its parameters. Derivatives cost more than the value, and are found when asked for."""

    evidence: float  # −2 log of it
    theta: np.ndarray  # (functions, targets), about the shift
    mean: np.ndarray  # of the prior
    noise: np.ndarray  # the variance, for each target

    def __init__(self, model: Model, values: Values) -> None:
        self.model = model
        self.values = values
        self.hypothesis = model.hypothesis.with_values(values)
        self.variances = model.variances(values)
        self.precisions = model.precisions(self.variances)
        self.readings = [(term, self.weight(term), term.quadratic(values)) for term in model.readings]
        self.beliefs = [(term, self.weight(term), term.quadratic(values)) for term in model.beliefs]
        # One row is spared, which is a prior on the noise that is flat in σ and not in log σ. Without it, a few rows
        # often pass for exact, since the evidence levels off where the fit interpolates them.
        self.count = model.count if model.known_noise else max(0, model.count - model.has_free_constant - 1)

    def weight(self, term: Term) -> float:
        return math.exp(self.values[term.weight])

    @cached_property
    def field(self) -> Field:
        coefficients = self.theta.copy()
        coefficients[0] += self.model.shift
        return Field(self.model.space(self.values), coefficients)

    @property
    def comparable_evidence(self) -> float:
        """A free constant has no prior to compare. It gets the one that suits it best: as wide as it is large."""
        value = self.evidence + sum(spectrum.cost for spectrum in self.hypothesis.components[1:])
        if self.model.has_free_constant:
            value += float(
                np.sum(1 + np.log(self.model.count * (self.theta[0] + self.model.shift) ** 2 / self.noise + 1))
            )
        return value

    @cached_property
    def variance_slopes(self) -> np.ndarray:
        """Of the log variances, with a row for each free parameter."""
        return self.model.variance_slopes(self.values, self.variances)

    @cached_property
    def belief_slopes(self) -> list[tuple[int, Term, float, Quadratic]]:
        """Each belief's derivative along each free parameter that it has: a weight times a quadratic."""
        slopes = []
        for term, weight, quadratic in self.beliefs:
            for index, name in self.free_among([term.weight, *term.quadratic.shapes]):
                if name == term.weight:
                    slopes.append((index, term, weight, quadratic))
                else:
                    ahead, behind = term.quadratic.either_side(self.values, name)
                    slopes.append((index, term, weight, ahead.slope_from(behind)))
        return slopes

    def free_among(self, names: list[str]) -> Iterator[tuple[int, str]]:
        return ((self.model.index[name], name) for name in names if name in self.model.index)

    def prior_forces(self, theta: np.ndarray) -> np.ndarray:
        """Half the gradient in θ of the prior's derivative along each parameter, as (parameter, function, target)."""
        forces = -(self.variance_slopes * self.precisions)[:, :, None] * (theta - self.model.centre)
        for index, _, weight, slope in self.belief_slopes:
            forces[index] += weight * slope.force(theta)
        return forces

    def prior_gradient(self, forces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the prior's parameters do to the sum of the log noise variances, and to the determinants."""
        at_mean = self.prior_forces(self.mean) if self.mean.any() else 0
        gradient = np.einsum("ikt,kt->i", (forces + at_mean) * (1 / self.noise), self.theta - self.mean)
        traces = (self.variance_slopes * self.precisions) @ self.narrowing
        for index, _, weight, slope in self.belief_slopes:
            traces[index] -= weight * self.narrowing_of(slope)
        return gradient, len(self.noise) * traces

    @property
    @abstractmethod
    def slopes(self) -> Slopes:
        """Of the evidence, along the free parameters."""

    @property
    @abstractmethod
    def narrowing(self) -> np.ndarray:
        """The diagonal of P⁻¹ − (T + P)⁻¹: how much of each coefficient's variance the rows remove."""

    @abstractmethod
    def narrowing_of(self, quadratic: Quadratic) -> float:
        """The trace of that matrix times another."""

    @property
    @abstractmethod
    def dimension(self) -> float:
        """The effective dimension."""
