"""A Gaussian prior of precision P, updated by readings with features F. The posterior's precision is P + FᵀF.

One solver factors that matrix, whose order is the count of functions. The other factors I + F P⁻¹ Fᵀ, whose order is
the count of rows. They give the same results.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from physkern.solvers.dense import Cholesky, gram, product, trace_of_product


class Prior:
    """P is dense on the leading `coupled` functions, and diagonal on the rest.

    A free constant has no row in P. It gets a pivot of 1, which leaves the determinant alone, and which each solver
    takes out again.
    """

    def __init__(self, dense: np.ndarray, diagonal: np.ndarray, has_free_constant: bool, split: int | None) -> None:
        """Takes over `dense`, to which the diagonal is yet to be added."""
        self.coupled = len(dense)
        self.has_free_constant = has_free_constant
        diagonal = diagonal.copy()
        diagonal[0] += has_free_constant
        np.einsum("ii->i", dense)[:] += diagonal[: self.coupled]
        self.factor = Cholesky(dense, split=split)
        self.spreads = diagonal[self.coupled :, None] ** -0.5

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """In place, as `colour` is."""
        self.factor.whiten(columns[: self.coupled])
        columns[self.coupled :] *= self.spreads
        return columns

    def colour(self, columns: np.ndarray) -> np.ndarray:
        self.factor.colour(columns[: self.coupled])
        columns[self.coupled :] *= self.spreads
        return columns

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(np.array(columns, order="F")))

    def log_determinant(self) -> float:
        return self.factor.log_determinant() - 2 * float(np.log(self.spreads).sum())


class Solver(ABC):
    theta: np.ndarray  # the posterior's mean, as (functions, targets)
    excess: np.ndarray  # the least value of all terms, less that of the prior alone
    log_determinant: float  # of P + FᵀF, less that of P

    @abstractmethod
    def solve(self, columns: np.ndarray) -> np.ndarray:
        """The posterior's covariance times each column."""

    @abstractmethod
    def inverse(self) -> np.ndarray:
        """The posterior's covariance."""

    @abstractmethod
    def variances(self, columns: np.ndarray) -> np.ndarray:
        """Of each column's product with the coefficients. It overwrites them."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Columns of zero mean."""

    @property
    @abstractmethod
    def narrowing(self) -> np.ndarray:
        """The diagonal of the prior's covariance less the posterior's."""

    @property
    @abstractmethod
    def coupled_narrowing(self) -> np.ndarray:
        """The same as a matrix, on the functions where P is dense."""

    @property
    @abstractmethod
    def dimension(self) -> float:
        """The trace of the hat matrix."""

    @abstractmethod
    def gains(self, features: np.ndarray, rows: slice) -> np.ndarray:
        """These features, which are some rows of F, times the posterior's covariance."""

    @abstractmethod
    def information(self, forces: np.ndarray, errors: np.ndarray | None, features: np.ndarray | None) -> np.ndarray:
        """uᵀ(I + F P⁻¹ Fᵀ)⁻¹u for the columns of u = errors − F P⁻¹ forces. `features` is F, if there are errors."""


class ByFunctions(Solver):
    def __init__(
        self,
        prior: Prior,
        total: np.ndarray,
        readings: np.ndarray,
        rhs: np.ndarray,
        squares: np.ndarray,
        pull: np.ndarray,
    ) -> None:
        """Takes over `total`, P + FᵀF. The readings give FᵀF, Fᵀy and yᵀy, and the prior gives P times its mean."""
        self._prior = prior
        self._readings = readings
        self._factor = Cholesky(total)
        self.theta = self._factor.solve(rhs + pull)
        # The excess is the readings' term plus (θ − m)ᵀP(θ − m), and P(θ − m) = Fᵀ(y − Fθ). So nothing large cancels.
        self.excess = squares - (self.theta * rhs).sum(axis=0)
        if pull.any():
            self.excess -= (prior.solve(pull) * (rhs - product(readings, self.theta))).sum(axis=0)
        self.log_determinant = self._factor.log_determinant() - prior.log_determinant()

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self._factor.solve(columns)

    def inverse(self) -> np.ndarray:
        return self._covariance

    def variances(self, columns: np.ndarray) -> np.ndarray:
        return self._factor.variances(columns)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._factor.draw(count, rng)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return self._factor.inverse()

    @cached_property
    def coupled_narrowing(self) -> np.ndarray:  # type: ignore[override]
        narrowing = self._prior.factor.inverse()
        narrowing -= self._covariance[: len(narrowing), : len(narrowing)]
        return narrowing

    @cached_property
    def narrowing(self) -> np.ndarray:  # type: ignore[override]
        rest = self._prior.spreads[:, 0] ** 2 - self._covariance.diagonal()[self._prior.coupled :]
        return np.concatenate([self.coupled_narrowing.diagonal(), rest])

    @cached_property
    def dimension(self) -> float:  # type: ignore[override]
        return trace_of_product(self._covariance, self._readings)

    def gains(self, features: np.ndarray, rows: slice) -> np.ndarray:
        return product(features, self._covariance)

    def information(self, forces: np.ndarray, errors: np.ndarray | None, features: np.ndarray | None) -> np.ndarray:
        # Expanded so that no term is the difference of large ones: P⁻¹ − (P + FᵀF)⁻¹ = (P + FᵀF)⁻¹ FᵀF P⁻¹.
        pushes = product(self._readings, self._prior.solve(forces))
        if errors is None or features is None:
            return product(forces.T, self.solve(pushes))
        pulls = product(features.T, errors)
        information = product(forces.T, self.solve(pushes - pulls)) + product(errors.T, errors)
        return information - product(pulls.T, self.solve(forces + pulls))


class ByRows(Solver):
    def __init__(self, prior: Prior, features: np.ndarray, values: np.ndarray, pull: np.ndarray) -> None:
        self._prior = prior
        self._features = features
        self._whitened = prior.whiten(np.array(features, order="F").T)  # (functions, rows)
        kernel = gram(self._whitened.T)
        np.einsum("ii->i", kernel)[:] += 1
        self._factor = Cholesky(kernel)
        self.log_determinant = self._factor.log_determinant()

        # A free constant is estimated by least squares, as in kriging with an unknown mean.
        self._along = np.zeros((len(features), 1))
        self._constant = np.zeros((features.shape[1], 1))  # its share of the covariance is this times its transpose
        if prior.has_free_constant:
            self._along = self._factor.whiten(features[:, :1].copy())
            length = float(np.linalg.norm(self._along))
            self._along /= length
            self._constant = -self._carry(self._along.copy())
            self._constant[0] += 1 / length
            self.log_determinant += 2 * np.log(length)

        mean = prior.solve(pull)
        surprise = self._factor.whiten(np.asfortranarray(values - product(features, mean)))
        self.excess = (self._projected(surprise) ** 2).sum(axis=0)
        self.theta = mean + self._update(surprise)

    def _carry(self, whitened: np.ndarray) -> np.ndarray:
        """P⁻¹Fᵀ L⁻ᵀ times columns, which it overwrites; L is our factor."""
        return self._prior.colour(product(self._whitened, self._factor.colour(whitened)))

    def _update(self, whitened: np.ndarray) -> np.ndarray:
        """The change of the coefficients that whitened residuals call for."""
        return self._constant * product(self._along.T, whitened) + self._carry(whitened)

    def _projected(self, whitened: np.ndarray) -> np.ndarray:
        return whitened - self._along * product(self._along.T, whitened)

    @cached_property
    def _root(self) -> np.ndarray:
        """L⁻¹F P⁻¹, whose square is what the rows take from the prior's covariance."""
        return self._prior.colour(self._factor.whiten(self._whitened.T.copy("F")).T).T

    def solve(self, columns: np.ndarray) -> np.ndarray:
        taken = product(self._root.T, product(self._root, columns))
        return self._prior.solve(columns) - taken + self._constant * product(self._constant.T, columns)

    def inverse(self) -> np.ndarray:
        return self.solve(np.eye(len(self.theta), order="F"))

    def variances(self, columns: np.ndarray) -> np.ndarray:
        change = product(self._constant.T, columns)[0] ** 2 - _squares(product(self._root, columns))
        before = _squares(self._prior.whiten(columns))
        return np.maximum(before + change, np.finfo(float).eps * before)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A draw from the prior, corrected by readings of it with noise of their own."""
        draws = self._prior.colour(rng.standard_normal((count, len(self._constant))).T)
        readings = product(self._features, draws) + rng.standard_normal((count, len(self._features))).T
        return draws - self._update(self._factor.whiten(readings))

    @cached_property
    def narrowing(self) -> np.ndarray:  # type: ignore[override]
        return _squares(self._root) - self._constant[:, 0] ** 2

    @cached_property
    def coupled_narrowing(self) -> np.ndarray:  # type: ignore[override]
        constant = self._constant[: self._prior.coupled]
        return gram(self._root[:, : self._prior.coupled].T) - constant * constant.T

    @cached_property
    def dimension(self) -> float:  # type: ignore[override]
        spare = self._factor.inverse().trace() - _squares(self._factor.colour(self._along.copy()))[0]
        return len(self._features) - float(spare)

    @cached_property
    def _gains(self) -> np.ndarray:
        return self._factor.colour(np.add(self._root, self._along * self._constant.T, order="F"))

    def gains(self, features: np.ndarray, rows: slice) -> np.ndarray:
        return self._gains[rows]

    def information(self, forces: np.ndarray, errors: np.ndarray | None, features: np.ndarray | None) -> np.ndarray:
        changes = product(self._features, self._prior.solve(forces))
        if errors is not None:
            changes -= errors
        return gram(self._projected(self._factor.whiten(changes)).T)


def _squares(columns: np.ndarray) -> np.ndarray:
    return np.einsum("kc,kc->c", columns, columns)
