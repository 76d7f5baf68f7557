"""A function in sample space."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from physkern._inputs import Rows
from physkern._memory import row_blocks
from physkern._progress import progress
from physkern.kernels.measures import read_points
from physkern.operators import Operator
from physkern.solvers.dense import product


@dataclass(frozen=True)
class KernelExpansion:
    """Σ_j coefficients[j] K(·, centres[j]), with a column of coefficients per function."""

    kernel: Kernel
    centres: np.ndarray
    coefficients: np.ndarray

    def __call__(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        if operator is not None:
            raise ValueError("operator= needs a PhysicsInformedKernel; other kernels give only values")
        rows = read_points(self.kernel, X)
        rows.check_finite()
        out = np.empty((len(rows), self.coefficients.shape[1]))
        for part, block in cross_blocks(self.kernel, rows, self.centres):
            out[part] = product(block, self.coefficients)
        return out


def cross(kernel: Kernel, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    block = np.asarray(kernel(points, centres), dtype=float)
    return block if block.flags.f_contiguous else np.ascontiguousarray(block)


def cross_blocks(kernel: Kernel, rows: Rows, centres: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """K(rows, centres), a block of rows at a time."""
    blocks = progress(list(row_blocks(len(rows), len(centres))), "kernel", "block")
    return ((part, cross(kernel, rows[part].points, centres)) for part in blocks)
