"""Multiplying by a form's matrix: as it is while that is cheap, and through FFTs beyond."""

import functools
import math
from collections.abc import Callable

import numpy as np
import scipy.fft

from physkern.assembly.forms import Convolution, Dense, Diagonal, Form, Outer
from physkern.assembly.sums import boxes_fit
from physkern.solvers.dense import product
from physkern.spaces.basis import Basis
from physkern.support.memory import require_memory
from physkern.support.native import core

Multiplier = Callable[[np.ndarray], np.ndarray]

_BATCH = 1 << 19  # grid points transformed in one call
_GRID_POINT_COST = 600  # of a pair of FFTs, in entries of a dense product


def multiplier(form: Form, columns: int) -> Multiplier:
    """A function that multiplies a matrix of coefficients by the form's, which will see about this many columns."""
    basis = form.basis
    by_matrix = basis.size**2 * (100 + columns) < _GRID_POINT_COST * basis.product_box * columns and basis.size <= 8192
    if not form.is_diagonal and (by_matrix or not boxes_fit(basis)):
        return functools.partial(product, form.matrix())
    return _MatrixFree(form)


class Lattice:
    """A grid on the torus, on which the product of two functions of a basis has no aliasing."""

    def __init__(self, basis: Basis) -> None:
        self.shape = tuple(scipy.fft.next_fast_len(4 * m + 1, real=True) for m in basis.extent)
        require_memory(8 * math.prod(self.shape), f"the FFTs for modes={basis.extent}", "lower modes")
        # The real transform keeps k_last ≥ 0, and the others are taken only where that is within the basis.
        self._half = (*self.shape[:-1], basis.extent[-1] + 1)
        self._flipped = basis.frequencies[:, -1] < 0
        k = np.where(self._flipped[:, None], -basis.frequencies, basis.frequencies)
        self._slots = np.ravel_multi_index(tuple(k.T), self._half, mode="wrap")
        self._plane = np.flatnonzero(k[:, -1] == 0)
        self._mirrors = np.ravel_multi_index(tuple(-k[self._plane].T), self._half, mode="wrap")
        self._leading = tuple(range(-len(self.shape), -1))

    def values(self, series: np.ndarray) -> np.ndarray:
        """Re Σ z_k e_k on the grid, for each row of z."""
        box = np.zeros((len(series), math.prod(self._half)), complex)
        box[:, self._slots] = np.where(self._flipped, series.conj(), series) / 2
        box[:, self._mirrors] += series[:, self._plane].conj() / 2
        return self._synthesise(box.reshape(-1, *self._half))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Σ v e_k over the grid, for each of a stack of grids."""
        box = scipy.fft.rfft(values, workers=_workers(values))[..., : self._half[-1]]
        box = scipy.fft.fftn(box, axes=self._leading, workers=_workers(values))
        found = box.reshape(len(values), -1)[:, self._slots]
        return np.where(self._flipped, found, found.conj())

    def density(self, transform: list[np.ndarray]) -> np.ndarray:
        """Weights on the grid with the same Fourier sums as a measure, as far as the basis can tell."""
        full = functools.reduce(np.multiply.outer, transform)
        reach = [min(size // 2, (length - 1) // 2) for size, length in zip(full.shape, self.shape, strict=True)]
        k = [np.arange(-m, m + 1) for m in reach[:-1]] + [np.arange(reach[-1] + 1)]
        box = np.zeros((*self.shape[:-1], reach[-1] + 1), complex)
        box[np.ix_(*k)] = full[np.ix_(*(own + size // 2 for own, size in zip(k, full.shape, strict=True)))].conj()
        return self._synthesise(box) / math.prod(self.shape)

    def _synthesise(self, box: np.ndarray) -> np.ndarray:
        box = scipy.fft.ifftn(box, axes=self._leading, norm="forward", overwrite_x=True, workers=_workers(box))
        return scipy.fft.irfft(box, self.shape[-1], norm="forward", workers=_workers(box))


def _workers(array: np.ndarray) -> int:
    return min(core.available_threads(), 1 + array.nbytes // (1 << 20))


class _MatrixFree:
    def __init__(self, form: Form) -> None:
        self._basis = form.basis
        self._others = [part for part in form.parts if not isinstance(part, Convolution)]
        convolutions = [part for part in form.parts if isinstance(part, Convolution)]
        self._lattice = Lattice(form.basis) if convolutions else None
        self._terms = [(part, self._lattice.density(part.transform)) for part in convolutions if self._lattice]

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        out = np.zeros(columns.shape, order="F")
        for part in self._others:
            if isinstance(part, Diagonal):
                out += part.values[:, None] * columns
            elif isinstance(part, Outer):
                out += np.outer(part.factor * part.vector, np.einsum("k,kc", part.vector, columns))
            elif isinstance(part, Dense):
                out += product(part.matrix, columns)
        if self._lattice:
            step = max(1, _BATCH // math.prod(self._lattice.shape))
            for batch in (slice(first, first + step) for first in range(0, columns.shape[1], step)):
                out[:, batch] += self._basis.to_real(self._convolve(self._basis.to_complex(columns[:, batch]).T).T)
        return out

    def _convolve(self, series: np.ndarray) -> np.ndarray:
        assert self._lattice is not None
        total = np.zeros_like(series)
        for part, density in self._terms:
            values = self._lattice.values(part.right * series)
            values *= density
            total += part.left * self._lattice.sums(values)
        return total
