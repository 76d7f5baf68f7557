"""The evidence in a basis too large to factor many times: the misfit exactly, and the determinants as if stationary."""

from __future__ import annotations

import functools
import operator

import numpy as np

from physkern.assembly.sobolev import SobolevNorm
from physkern.data.sums import Sums
from physkern.prior import Prior, Settings
from physkern.selection.coordinates import PHYSICS, SOBOLEV, Coordinates
from physkern.selection.evidence import Evidence, Point
from physkern.solvers.cg import ConjugateGradients
from physkern.spaces.basis import Basis
from physkern.stationary import Density, local_penalties
from physkern.support.errors import ConvergenceError

_LARGEST_COARSE = 3600


class LargeEvidence(Evidence):
    """Conditions' weights and unknowns are global matters, which stay as a smaller basis left them."""

    def __init__(self, prior: Prior, basis: Basis, sums: Sums, coordinates: Coordinates) -> None:
        super().__init__(prior, basis, sums, coordinates)
        self.density, self.movable = Density(prior, basis, sums), coordinates.free.copy()
        self.movable[PHYSICS + 1 : coordinates.weights.stop] = self.movable[coordinates.unknowns] = False
        self.latest: Point | None = None

    def at(self, x: np.ndarray, smoothness: int) -> Point:
        self.latest = LargePoint(self, x, self.coordinates.settings(x, smoothness))
        return self.latest


class LargePoint(Point):
    def __init__(self, evidence: LargeEvidence, x: np.ndarray, settings: Settings) -> None:
        super().__init__(evidence, x, settings)
        prior, data, sums, latest = evidence.prior, evidence.data, evidence.sums, evidence.latest
        penalty = functools.reduce(operator.add, (weight * term.form for weight, term in self.terms.values()))
        risk = data.form + penalty
        # An error e in the field changes the value by about n e² / σ².
        tolerance = np.sqrt((latest.noise if latest else sums.variance / 100 + sums.noise_floor) / sums.count)
        tolerance = np.maximum(tolerance, 1e-6 * np.sqrt(sums.variance))
        solver = ConjugateGradients(risk, evidence.mean_square.form, _LARGEST_COARSE)
        self.theta, error, _ = solver.solve(risk.rhs, tolerance, latest.theta if latest else None, patience=150)
        if not (error <= 10 * tolerance).all():
            raise ConvergenceError("conjugate gradients do not converge with these weights; lower lambda_pde or modes")
        self._mean, fitted = prior.mean(penalty, settings), data.times(self.theta)
        # The residual of an inexact solve enters the misfit to first order, unless it is taken out.
        residual = risk.rhs - fitted - sum(weight * term.times(self.theta) for weight, term in self.terms.values())
        correction = np.einsum("kt,kt->t", self.theta - self._mean, residual)
        self.noise = np.maximum(
            sums.noise_variance(data.rhs, fitted, self.theta, self._mean) - correction, sums.noise_floor
        )

        physics = self.terms[PHYSICS][1].diagonal if PHYSICS in self.terms else None
        self._sobolev, self._physics = local_penalties(prior, evidence.basis, settings, physics)
        self._penalty, self._average = self._sobolev + self._physics, evidence.density.average
        self._decided = self._average(lambda rho: rho / (rho + self._penalty))
        determinants = self._average(lambda rho: np.log1p(rho / self._penalty).sum())
        self.value = self.count * float(np.log(self.noise).sum()) + len(self.noise) * float(determinants)

    def derivatives(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Hessian is Fisher's information."""
        evidence, settings, targets = self.evidence, self.settings, len(self.noise)
        on_torus = SobolevNorm(evidence.basis, evidence.prior.domain, "periodic", False, evidence.sums.shift)

        def slope(index: int) -> np.ndarray:
            if index in (SOBOLEV, PHYSICS):
                return self._physics if index == PHYSICS else self._sobolev
            axis = index - evidence.coordinates.lengths.start
            return settings.lambda_sobolev * on_torus.form(settings.smoothness, settings.length_scale, axis).diagonal()

        relative = np.array([slope(index) for index in indices]) / self._penalty
        gradient = self.forces(indices, self._mean)[1] - targets * np.einsum("ik,k", relative, self._decided)
        weights = self._average(lambda rho: (rho / (rho + self._penalty)) ** 2)
        return gradient, targets * np.einsum("ik,jk->ij", relative * weights, relative)

    @property
    def dimension(self) -> float:
        return float(self._decided.sum())

    def shell_loss(self, shell: np.ndarray) -> tuple[float, float, float]:
        """What the shell is expected to cost, if the prior is right."""
        gain = self._average(lambda rho: (rho / self._penalty[shell] - np.log1p(rho / self._penalty[shell])).sum())
        return float(gain), float(self._decided[shell].sum()) / self.dimension, 0.0
