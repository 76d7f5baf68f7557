"""The weighted sums of squares that make up the objective. Each depends on named parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from physkern.assembly.forms import Form
from physkern.inference import constants
from physkern.inference.parameters import Values
from physkern.solvers.dense import gram, product, trace_of_product
from physkern.solvers.products import Multiplier, multiplier


class Quadratic:
    """θᵀAθ − 2 rhsᵀθ + constant over the first `size` functions of a space. It keeps its matrix once that is made."""

    rhs: np.ndarray
    constant: np.ndarray
    diagonal: np.ndarray
    is_diagonal = False
    split: int | None = None

    def __init__(self, matrix: np.ndarray, rhs: np.ndarray, constant: np.ndarray) -> None:
        self.matrix = matrix
        self.rhs = rhs
        self.constant = constant
        self.diagonal = matrix.diagonal()

    @property
    def size(self) -> int:
        return len(self.diagonal)

    def times(self, columns: np.ndarray) -> np.ndarray:
        """Zero on the functions beyond ours."""
        out = np.zeros(columns.shape, order="F")
        out[: self.size] = self._times(columns[: self.size])
        return out

    def _times(self, columns: np.ndarray) -> np.ndarray:
        return product(self.matrix, columns)

    def force(self, theta: np.ndarray) -> np.ndarray:
        """Half the gradient."""
        force = self.times(theta)
        force[: self.size] -= self.rhs
        return force

    def trace_with(self, other: np.ndarray) -> float:
        own = other[: self.size, : self.size]
        return float(own.diagonal() @ self.diagonal) if self.is_diagonal else trace_of_product(own, self.matrix)

    def slope_from(self, behind: Quadratic) -> Quadratic:
        """The central difference, if this is a step ahead and the other a step behind."""
        pairs = (self.matrix, behind.matrix), (self.rhs, behind.rhs), (self.constant, behind.constant)
        return Quadratic(*((a - b) / (2 * constants.STEP) for a, b in pairs))


class FormQuadratic(Quadratic):
    """In a Fourier basis, where products need no matrix."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.rhs = form.rhs
        self.constant = form.constant
        self.diagonal = form.diagonal()
        self.is_diagonal = form.is_diagonal
        self.split = form.split

    @cached_property
    def matrix(self) -> np.ndarray:  # type: ignore[override]
        return self.form.matrix()

    def slope_from(self, behind: Quadratic) -> Quadratic:
        if not self.is_diagonal:
            return super().slope_from(behind)
        assert isinstance(behind, FormQuadratic)
        return FormQuadratic(1 / (2 * constants.STEP) * (self.form + -1.0 * behind.form))

    @cached_property
    def _multiplier(self) -> Multiplier:
        return multiplier(self.form, 1)

    def _times(self, columns: np.ndarray) -> np.ndarray:
        if self.is_diagonal:
            return self.diagonal[:, None] * columns
        return product(self.matrix, columns) if "matrix" in vars(self) else self._multiplier(columns)


class Design(NamedTuple):
    """Rows whose errors are independent and of one size: the term is ‖features θ − values‖²."""

    features: np.ndarray
    values: np.ndarray
    log_determinant: float = 0.0  # of the covariance that was taken out of them

    @staticmethod
    def slope(ahead: Design, behind: Design) -> Design:
        """The central difference."""
        step = 2 * constants.STEP
        features = ahead.features - behind.features
        features /= step
        return Design(
            features, (ahead.values - behind.values) / step, (ahead.log_determinant - behind.log_determinant) / step
        )


class DesignQuadratic(Quadratic):
    def __init__(self, design: Design) -> None:
        self._features = design.features
        self.rhs = product(design.features.T, np.asfortranarray(design.values))
        self.constant = (design.values**2).sum(axis=0)
        self.diagonal = np.einsum("ik,ik->k", design.features, design.features)

    @cached_property
    def matrix(self) -> np.ndarray:  # type: ignore[override]
        return gram(self._features.T)


class Shaped[Built]:
    """Something that is built from some parameters, and built again only when those change."""

    def __init__(self, build: Callable[[Values], Built], shapes: tuple[str, ...] = ()) -> None:
        self.build = build
        self.shapes = shapes
        self._latest: tuple[list[float], Built] | None = None

    def __call__(self, values: Values) -> Built:
        key = [values[name] for name in self.shapes]
        if self._latest is None or self._latest[0] != key:
            self._latest = key, self.build(values)
        return self._latest[1]

    def either_side(self, values: Values, name: str) -> list[Built]:
        return [self.build({**values, name: values[name] + step}) for step in (constants.STEP, -constants.STEP)]


class Term(NamedTuple):
    """exp(values[weight]) times a quadratic. Readings have a count of rows, and beliefs have none."""

    weight: str
    quadratic: Shaped[Quadratic]
    rows: int = 0
    design: Shaped[Design] | None = None  # of readings that are held one by one
