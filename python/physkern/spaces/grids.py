"""A series on a tensor grid, and sums over one: an axis at a time."""

from __future__ import annotations

import math

import numpy as np

from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus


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
        box = np.moveaxis(np.tensordot(waves(axis), box, (1, axis)), 0, axis)
    # The last and largest product needs only its real part.
    first, rest = waves(0), box.reshape(len(box), -1)
    return np.hstack([first.real, first.imag]) @ np.vstack([rest.real, -rest.imag])


def sums_on_grid(torus: Torus, values: np.ndarray, coordinates: list[np.ndarray], modes: list[int]) -> np.ndarray:
    """Σ v e_k as a centred box, for values in C order."""
    box = values
    for axis, (along, most) in enumerate(zip(coordinates, modes, strict=True)):  # each axis in turn becomes the last
        box = box.reshape(len(along), -1).T @ _waves(torus, axis, along, np.arange(-most, most + 1))
    return box.reshape([2 * most + 1 for most in modes])


def _waves(torus: Torus, axis: int, coordinates: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    turns = (coordinates - torus.center[axis]) / torus.period[axis]
    return np.exp(2j * np.pi * np.outer(turns % 1, frequencies))
