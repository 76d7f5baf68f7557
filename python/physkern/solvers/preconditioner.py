"""A multilevel preconditioner that tells the inside of the domain from the outside.

The data and the physics act on the domain only, so each frequency has two scales: a large one inside, and outside the
Sobolev term's alone. With C the restriction to the bounding box, Λ* (α + C) Λ models that for a diagonal Λ, and C is a
Kronecker product, which small eigenproblems invert exactly. No one α fits all frequencies, so the models of nested
boxes of them are added. Each box may have two: one that follows the operator, for fields that the physics penalises,
and a flat one, for fields that vanish on the domain.
"""

import functools
import math

import numpy as np
import scipy.linalg

from physkern.assembly.forms import Convolution, Diagonal, Form
from physkern.model.domains import Box
from physkern.solvers.dense import product
from physkern.spaces.basis import Basis

_LEVEL_RATIO = 1.6
_BOUNDARY_FACTOR = 3.0  # a field that nearly vanishes on the domain has steeper derivatives there than its frequency
_LONGEST_AXIS = 750  # modes; beyond it a dense eigenproblem costs more than it saves, and the diagonal serves


class Multilevel:
    def __init__(self, form: Form, coarse: np.ndarray) -> None:
        """Frequencies where `coarse` is True are solved exactly elsewhere, and need no levels of their own."""
        basis = self._basis = form.basis
        count, squeeze = len(basis.frequencies), float(basis.torus.stretch.prod())
        convolutions = [part for part in form.parts if isinstance(part, Convolution)]
        outside = np.sum([part.values[:count] for part in form.parts if isinstance(part, Diagonal)], axis=0)
        diagonal = form.diagonal()[:count]
        inside = outside + squeeze * np.maximum(diagonal - outside, 1e-3)
        sizes = (abs(basis.frequencies) / np.maximum(basis.extent, 1)).max(axis=1)

        self._levels: list[_Level] = []
        edge, last = min(1, _LONGEST_AXIS / max(*basis.extent, 1)), np.inf
        edge = sizes[sizes <= edge].max(initial=-1)
        self._beyond = np.where(sizes > edge, 1 / diagonal, 0)[:, None]
        while (~coarse & (sizes <= edge)).any():
            shell = (sizes <= edge) & (sizes >= edge / _LEVEL_RATIO)
            out, within = (float(np.exp(np.log(scale[shell] + 1e-300).mean())) for scale in (outside, inside))
            if (alpha := (out + squeeze) / within) < last / 2:
                strongest = max(convolutions, key=lambda part: abs(part.left * part.right)[shell].sum())
                root = np.sqrt(inside) * np.exp(1j * np.angle(strongest.right))
                self._levels.append(_Level(basis, sizes <= edge, root, last := alpha))
            if out < squeeze:
                flat = squeeze + _BOUNDARY_FACTOR * max(within - squeeze - out, 0)
                self._levels.append(
                    _Level(basis, sizes <= edge, np.full(count, math.sqrt(flat)), max(out / flat, 1e-10))
                )
            edge = sizes[sizes < edge / _LEVEL_RATIO].max(initial=-1)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        series = self._basis.to_complex(columns)
        total = self._beyond * series
        for level in self._levels:
            for column, result in zip(series.T, total.T, strict=True):
                result[level.members] += level(column[level.members])
        return self._basis.to_real(total.conj())


class _Level:
    """The inverse of Λ* (α + C) Λ on some of the frequencies."""

    def __init__(self, basis: Basis, members: np.ndarray, root: np.ndarray, alpha: float) -> None:
        self.members = np.flatnonzero(members) if not members.all() else slice(None)
        own = Basis(basis.torus, basis.frequencies[members])
        self._shape = tuple(2 * m + 1 for m in own.extent)
        self._ahead, self._behind = (math.prod(self._shape) // 2 + sign * own.offsets(self._shape) for sign in (1, -1))
        self._scale = own.scale
        self._inverse_root = 1 / root[members]
        axes = [_restriction(m, float(stretch)) for m, stretch in zip(own.extent, basis.torus.stretch, strict=True)]
        self._vectors = [vectors for _, vectors in axes]
        self._gains = 1 / (alpha + functools.reduce(np.multiply.outer, [values for values, _ in axes]).ravel())

    def __call__(self, series: np.ndarray) -> np.ndarray:
        # C is real and even, so it acts alike on real and imaginary parts, and one real box holds both.
        series = series * self._inverse_root.conj() / self._scale
        box = np.zeros(math.prod(self._shape))
        box[self._ahead], box[self._behind] = series.real + series.imag, series.real - series.imag
        box = _on_each_axis(self._gains * _on_each_axis(box, self._vectors), [vectors.T for vectors in self._vectors])
        ahead, behind = box[self._ahead], box[self._behind]
        return ((ahead + behind) + 1j * (ahead - behind)) * (self._scale / 2 * self._inverse_root)


@functools.lru_cache(maxsize=16)
def _restriction(modes: int, stretch: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues, in [0, 1], and the eigenvectors of restriction to the domain along one axis."""
    transform = Box([0], [1]).transform((2 * modes,), np.array([stretch]))[0]
    values, vectors = np.linalg.eigh(scipy.linalg.toeplitz(transform[2 * modes :]) / stretch)
    return values.clip(0, 1), vectors


def _on_each_axis(box: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    for matrix in matrices:  # the first axis is contracted and becomes the last
        box = product(box.reshape(len(matrix), -1).T, matrix, order="C").ravel()
    return box
