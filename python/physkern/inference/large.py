"""The evidence in a basis too large to factor many times: the misfit exactly, and the determinants as if stationary."""

import math
from functools import cached_property
from typing import cast

import numpy as np

from physkern.assembly.forms import Diagonal, Form
from physkern.inference import constants
from physkern.inference.evidence import Point, Slopes
from physkern.inference.model import PHYSICS, Model
from physkern.inference.parameters import Values
from physkern.inference.problem import prior_mean
from physkern.inference.stationary import Density
from physkern.inference.terms import FormQuadratic, Quadratic
from physkern.solvers.cg import ConjugateGradients
from physkern.spaces.basis import Basis
from physkern.support.errors import ConvergenceError

_LARGEST_COARSE = 3600
_PATIENCE = 150  # iterations
_FARTHEST_FORESEEN = 4.0  # a factor of the noise variance
_SHARE = 0.1  # of the least gain that matters, that the error of a solve may take


def prior_form(model: Model, values: Values) -> Form:
    """For a model whose space is its Fourier basis."""
    precisions = model.precisions(model.variances(values))
    prior = Form(model.basis, [Diagonal(precisions)], precisions[:, None] * model.centre)
    for term in model.beliefs:
        prior += math.exp(values[term.weight]) * cast(FormQuadratic, term.quadratic(values)).form
    return prior


def local_precisions(model: Model, values: Values) -> np.ndarray:
    """What each wave would pay if the physics held all over the torus."""
    local = 1 / model.variances(values)
    for term in model.beliefs:
        if term.weight == PHYSICS:
            local += math.exp(values[PHYSICS]) * _squeeze(model) * term.quadratic(values).diagonal
    return local


def _squeeze(model: Model) -> float:
    """The torus's volume over that on which the physics is held."""
    return 1.0 if model.hypothesis.is_stationary else model.basis.torus.volume / model.problem.domain.volume


def _carried(point: Point, basis: Basis) -> np.ndarray | None:
    """Its coefficients for the waves that another basis has too."""
    known = point.model.basis
    if known.torus != basis.torus:
        return None
    shape = tuple(2 * np.maximum(known.extent, basis.extent) + 1)
    _, old, new = np.intersect1d(known.offsets(shape), basis.offsets(shape), True, return_indices=True)
    series = np.zeros((len(basis.frequencies), point.theta.shape[1]), complex)
    series[new] = known.to_complex(point.theta[: known.size])[old]
    return basis.to_real(series.conj())


class LargePoint(Point):
    def __init__(self, model: Model, values: Values) -> None:
        super().__init__(model, values)
        sums, latest = model.sums, model.latest
        data = sums.form(model.basis)
        prior = prior_form(model, values)
        risk = data + prior
        # An error e in the field changes the evidence by about n e² / σ².
        near = latest or model.near
        noise = near.noise if near else sums.variance / 100 + sums.noise_floor
        tolerance = np.sqrt(_SHARE * constants.APPROXIMATE_TOLERANCE * model.basis.size * noise / sums.count)
        tolerance = np.maximum(tolerance, 1e-6 * np.sqrt(sums.variance))
        solver = ConjugateGradients(risk, None, _LARGEST_COARSE)
        self.theta, error, _ = solver.solve(risk.rhs, tolerance, near and _carried(near, model.basis), _PATIENCE)
        if not (error <= 10 * tolerance).all():
            raise ConvergenceError("conjugate gradients do not converge with these weights; lower lambda_pde or modes")
        self.mean = prior_mean(prior, model.has_free_constant)
        fitted = self.readings[0][2].times(self.theta)
        # The residual of an inexact solve enters the misfit to first order, unless it is taken out.
        residual = risk.rhs - fitted - self.precisions[:, None] * self.theta
        residual -= sum(weight * quadratic.times(self.theta) for _, weight, quadratic in self.beliefs)
        correction = ((self.theta - self.mean) * residual).sum(axis=0)
        self.noise = np.maximum(
            sums.noise_variance(data.rhs, fitted, self.theta, self.mean) - correction, sums.noise_floor
        )

        self._set_evidence(latest._density if latest else Density(model.problem.domain, model.basis, sums))
        model.latest = self
        model.near = None

    def _set_evidence(self, density: Density) -> None:
        self._density = density
        self._local = local_precisions(self.model, self.values) if self.beliefs else 1 / self.variances
        self._squeeze = _squeeze(self.model)
        self._decided = density.average(lambda rho: rho / (rho + self._local))
        determinants = density.average(lambda rho: np.log1p(rho / self._local).sum())
        self.evidence = self.count * float(np.log(self.noise).sum()) + len(self.noise) * float(determinants)

    @cached_property
    def slopes(self) -> Slopes:
        """The Hessian is Fisher's information."""
        changes = -self.variance_slopes / self.variances
        for index, _, weight, slope in self.belief_slopes:
            changes[index] += weight * self._squeeze * slope.diagonal
        relative = changes / self._local
        weights = self._density.average(lambda rho: (rho / (rho + self._local)) ** 2)
        information = len(self.noise) * np.einsum("ik,jk->ij", relative * weights, relative)
        of_noise, of_determinants = self.prior_gradient(self.prior_forces(self.theta))
        information -= np.outer(of_determinants, of_determinants) / max(self.count * len(self.noise), 1)
        return Slopes(self.count * of_noise + of_determinants, information, of_noise / len(self.noise))

    @property
    def narrowing(self) -> np.ndarray:
        return self._decided / self._local

    def narrowing_of(self, quadratic: Quadratic) -> float:
        return self._squeeze * float(self.narrowing @ quadratic.diagonal)

    @property
    def dimension(self) -> float:
        return float(self._decided.sum())


class ForeseenPoint(LargePoint):
    """Under other spectra than the model's anchor, and with no solve: each wave responds as it would among rows of one
    density. It serves where there are no beliefs.
    """

    def __init__(self, model: Model, values: Values) -> None:
        Point.__init__(self, model, values)
        anchor: LargePoint = model.anchor
        rho = anchor._density.at_rows
        response = (1 + rho * anchor.variances) / (1 + rho * self.variances)
        pulls = anchor.precisions[:, None] * (anchor.theta - anchor.mean)
        self.mean = anchor.mean
        self.theta = anchor.theta + ((response * self.variances - anchor.variances)[:, None] * pulls)
        self.noise = anchor.noise - np.einsum("k,kt->t", response * (self.variances - anchor.variances), pulls**2)
        if not (self.noise > anchor.noise / _FARTHEST_FORESEEN).all():
            raise ConvergenceError("the fit would change too much to be foreseen")
        self._set_evidence(anchor._density)
