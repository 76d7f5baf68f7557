"""Quadratic forms in the coefficients. Every term of the risk is one, and so is their sum."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from physkern.spaces.basis import Basis
from physkern.support.memory import require_memory
from physkern.support.native import core


class Convolution(NamedTuple):
    """∫ (A f)(B g) dν, where A and B multiply each wave by `left` and `right`.

    The transform of ν is the product of the centred boxes in `transform`, each over the next few axes.
    """

    left: np.ndarray
    right: np.ndarray
    transform: list[np.ndarray]

    def scaled(self, factor: float) -> Convolution:
        return self._replace(left=factor * self.left)

    def restricted(self, frequencies: np.ndarray, functions: np.ndarray) -> Convolution:
        return self._replace(left=self.left[frequencies], right=self.right[frequencies])

    def factors(self, basis: Basis) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each box, with the offsets of the frequencies in it."""
        axes = np.cumsum([0] + [box.ndim for box in self.transform]).tolist()
        return [(box, basis.offsets(box.shape, axis)) for box, axis in zip(self.transform, axes, strict=False)]

    def diagonal(self, basis: Basis) -> np.ndarray:
        at_zero, at_double = np.conj(self.left) * self.right, self.left * self.right
        for box, offsets in self.factors(basis):
            at_zero = at_zero * box.flat[box.size // 2]
            at_double = at_double * box.ravel()[box.size // 2 + 2 * offsets]
        return np.concatenate([(at_zero + at_double).real, (at_zero - at_double).real[basis.constants :]]) / 2


class Diagonal(NamedTuple):
    values: np.ndarray

    def scaled(self, factor: float) -> Diagonal:
        return Diagonal(factor * self.values)

    def restricted(self, frequencies: np.ndarray, functions: np.ndarray) -> Diagonal:
        return Diagonal(self.values[functions])

    def diagonal(self, basis: Basis) -> np.ndarray:
        return self.values


class Outer(NamedTuple):
    """factor · v vᵀ"""

    vector: np.ndarray
    factor: float

    def scaled(self, factor: float) -> Outer:
        return Outer(self.vector, factor * self.factor)

    def restricted(self, frequencies: np.ndarray, functions: np.ndarray) -> Outer:
        return Outer(self.vector[functions], self.factor)

    def diagonal(self, basis: Basis) -> np.ndarray:
        return self.factor * self.vector**2


class Dense(NamedTuple):
    matrix: np.ndarray  # symmetric

    def scaled(self, factor: float) -> Dense:
        return Dense(factor * self.matrix)

    def restricted(self, frequencies: np.ndarray, functions: np.ndarray) -> Dense:
        return Dense(self.matrix[np.ix_(functions, functions)].T)

    def diagonal(self, basis: Basis) -> np.ndarray:
        return self.matrix.diagonal()


@dataclass(frozen=True)
class Form:
    """θᵀAθ − 2 rhsᵀθ + constant, for each target. A is the sum of `parts`, and is assembled only on demand."""

    basis: Basis
    parts: list[Convolution | Diagonal | Outer | Dense]
    rhs: Any = 0.0  # (functions, targets)
    constant: Any = 0.0  # (targets,)

    def __add__(self, other: Form) -> Form:
        return Form(self.basis, self.parts + other.parts, self.rhs + other.rhs, self.constant + other.constant)

    def __rmul__(self, factor: float) -> Form:
        return Form(self.basis, [part.scaled(factor) for part in self.parts], factor * self.rhs, factor * self.constant)

    def restricted(self, frequencies: np.ndarray) -> Form:
        """The matrix alone, on the frequencies where a mask is True."""
        basis, functions = (
            Basis(self.basis.torus, self.basis.frequencies[frequencies]),
            self.basis.per_function(frequencies),
        )
        return Form(basis, [part.restricted(frequencies, functions) for part in self.parts])

    @property
    def is_diagonal(self) -> bool:
        return all(isinstance(part, Diagonal) for part in self.parts)

    @property
    def split(self) -> int | None:
        """Where the sines start, if none of them meets a cosine: so with an even operator on a symmetric domain."""
        cosines = len(self.basis.frequencies)

        def keeps_parity(part: Convolution | Diagonal | Outer | Dense) -> bool:
            if isinstance(part, Convolution):
                phases = part.left.imag.any() or part.right.imag.any(), part.left.real.any() or part.right.real.any()
                return not all(phases) and all(map(np.isrealobj, part.transform))
            return isinstance(part, Diagonal) or (isinstance(part, Outer) and not part.vector[cosines:].any())

        return cosines if self.basis.size > cosines and all(map(keeps_parity, self.parts)) else None

    def diagonal(self) -> np.ndarray:
        return functools.reduce(np.add, (part.diagonal(self.basis) for part in self.parts))

    def lower(self) -> np.ndarray:
        """A, column-major, with only its lower triangle set."""
        basis = self.basis
        require_memory(basis.size**2, f"the matrix for modes with {basis.size:,} functions", "lower modes")
        terms = [(part.left, part.right, part.factors(basis)) for part in self.parts if isinstance(part, Convolution)]
        matrix = core.assemble(terms, len(basis.frequencies), basis.constants)
        for part in self.parts:
            if isinstance(part, Diagonal):
                matrix.T.reshape(-1)[:: basis.size + 1] += part.values
            elif isinstance(part, Outer):
                core.add_product(matrix, part.factor, part.vector[:, None], part.vector[None], True)
            elif isinstance(part, Dense):
                core.mirror_lower(matrix)
                matrix += part.matrix
        return matrix

    def matrix(self) -> np.ndarray:
        matrix = self.lower()
        core.mirror_lower(matrix)
        return matrix
