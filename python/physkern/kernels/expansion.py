"""A function in sample space."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from physkern.kernels.base import FixedKernel
from physkern.kernels.closed_form import ClosedFormKernel
from physkern.kernels.measures import read_points
from physkern.kernels.splines import Knots
from physkern.model.operators import Operator
from physkern.solvers.dense import product
from physkern.support.memory import require_memory, row_blocks
from physkern.support.progress import progress
from physkern.support.rows import Rows


@dataclass(frozen=True)
class KernelExpansion:
    """Σ_j coefficients[j] K(·, centres[j]), with a column of coefficients per function."""

    kernel: Kernel
    centres: np.ndarray
    coefficients: np.ndarray

    def __call__(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        return self.at(read_points(self.kernel, X), operator)

    def at(self, rows: Rows, operator: Operator | None = None) -> np.ndarray:
        if operator is not None:
            raise ValueError("operator= needs a PhysicsInformedKernel; other kernels give only values")
        if isinstance(self.kernel, FixedKernel):
            self.kernel.check(rows, None)
        rows.check_finite()
        functions = self.coefficients.shape[1]
        require_memory(len(rows) * functions, f"{functions:,} functions at {len(rows):,} rows", "take fewer rows")
        if isinstance(self.kernel, ClosedFormKernel) and len(rows) > len(self.centres) + 2:
            knots = Knots(self.kernel.rod, self.centres)
            return knots.values(self.at(Rows([knots.places], [])), rows)
        out = np.empty((len(rows), functions))
        for block, gram in cross_blocks(self.kernel, replace(rows, first=0), self.centres):
            out[block.first : block.first + len(block)] = product(gram, self.coefficients)
        return out


def cross(kernel: Kernel, points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    block = np.asarray(kernel(points, centres), dtype=float)
    return block if block.flags.f_contiguous else np.ascontiguousarray(block)


def cross_blocks(kernel: Kernel, rows: Rows, centres: np.ndarray) -> Iterator[tuple[Rows, np.ndarray]]:
    """The rows that count, a block at a time, each with K(block, centres)."""
    for part in progress(list(row_blocks(len(rows), len(centres))), "kernel", "block"):
        if len(block := rows[part].counted()):
            yield block, cross(kernel, block.points, centres)
