"""A series on a tensor grid, and sums over one: an axis at a time."""

import math

import numpy as np

from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.native import core


def separates_well(basis: Basis) -> bool:
    """Whether the box around the frequencies is not far larger than they are."""
    return math.prod(2 * m + 1 for m in basis.extent) <= 30 * basis.size


def on_grid(basis: Basis, series: np.ndarray, coordinates: list[np.ndarray]) -> np.ndarray:
    """Re Σ z_k e_k for each column of z, in C order with the columns last."""
    torus, extent, k = basis.torus, basis.extent, basis.frequencies
    lowest = np.array([0, *(-m for m in extent[1:])])  # our half of the frequencies has k ≥ 0 on the first axis
    box = np.zeros((*(extent - lowest + 1), series.shape[1]), complex)
    box[tuple((k - lowest).T)] = series

    def waves(axis: int) -> np.ndarray:
        return _waves(torus, axis, coordinates[axis], np.arange(lowest[axis], extent[axis] + 1))

    for axis in range(len(extent) - 1, 0, -1):
        along, moved = waves(axis), np.ascontiguousarray(np.moveaxis(box, axis, 0))
        flat = moved.reshape(len(moved), -1)
        both = _times(np.hstack([along.real, along.imag]), np.vstack([flat, 1j * flat]).view(float)).view(complex)
        box = np.moveaxis(both.reshape(len(along), *moved.shape[1:]), 0, axis)
    # The last and largest product needs only its real part.
    first, rest = waves(0), box.reshape(len(box), -1)
    return _times(np.hstack([first.real, first.imag]), np.vstack([rest.real, -rest.imag]))


def sums_on_grid(torus: Torus, values: np.ndarray, coordinates: list[np.ndarray], modes: list[int]) -> np.ndarray:
    """Σ v e_k as a centred box, for values in C order."""
    # The first and largest product is real, and the sums at k < 0 are the conjugates of the others.
    first = _waves(torus, 0, coordinates[0], np.arange(modes[0] + 1))
    box = _times(values.reshape(len(first), -1).T, first.view(float)).view(complex)
    for axis in range(1, len(modes)):  # each axis in turn becomes the last
        waves = _waves(torus, axis, coordinates[axis], np.arange(-modes[axis], modes[axis] + 1))
        parts = _times(box.reshape(len(waves), -1).view(float).T, waves.view(float)).view(complex)
        box = parts[0::2] + 1j * parts[1::2]
    half = box.reshape(modes[0] + 1, *(2 * most + 1 for most in modes[1:]))
    return np.concatenate([np.flip(half[1:]).conj(), half])


def _times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.zeros((len(a), b.shape[1]))
    core.add_product(out, 1.0, a, b, False)
    return out


def _waves(torus: Torus, axis: int, coordinates: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Consecutive frequencies, each a product of two from short tables, since exponentials are slow."""
    angles = 2j * np.pi * ((coordinates - torus.center[axis]) / torus.period[axis] % 1)[:, None]
    step = math.isqrt(len(frequencies)) + 1
    coarse, fine = np.exp(angles * frequencies[::step]), np.exp(angles * np.arange(step))
    products = (coarse[:, :, None] * fine[:, None]).reshape(len(coordinates), -1)
    return np.ascontiguousarray(products[:, : len(frequencies)])
