"""The measures ν of an integral operator ∫ K(·, y) u(y) dν(y)."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from physkern.assembly.forms import Diagonal, Form
from physkern.assembly.integrals import mean_square
from physkern.assembly.sums import Sums
from physkern.kernels.base import FixedKernel, as_kernel
from physkern.kernels.closed_form import ClosedFormKernel
from physkern.kernels.fourier import PhysicsInformedKernel
from physkern.support.arguments import choice
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.tables import as_points, numeric


def read_points(kernel: Kernel, X: Any, name: str = "X") -> Rows:
    return kernel.read(X, name) if isinstance(kernel, FixedKernel) else as_points(X, name=name)


def point_measure(kernel: Kernel, measure: Any) -> Rows:
    """An array of points has equal weights that sum to 1. A tuple (points, weights) is taken as it is."""
    if isinstance(measure, str):
        raise ValueError(f"measure={measure!r} needs a kernel with a domain; give {as_kernel(kernel)!r} points instead")
    points, given = measure if isinstance(measure, tuple) and len(measure) == 2 else (measure, None)
    rows = read_points(as_kernel(kernel), points, "measure")
    if not len(rows):
        raise ValueError("measure has no points")
    weights = np.broadcast_to(1 / len(rows), len(rows)) if given is None else numeric(given, "the weights of measure")
    if weights.shape != (len(rows),) or not ((weights >= 0) & (weights < np.inf)).all() or not weights.any():
        raise ValueError(f"the weights of measure must be {len(rows)} finite numbers, none negative and not all zero")
    return replace(rows, weights=weights)


def mass_form(kernel: PhysicsInformedKernel, measure: Any) -> Form:
    """∫ f² dν"""
    basis, domain = kernel.space.basis, kernel.space.problem.domain
    if not isinstance(measure, str):
        sums = Sums.of(point_measure(kernel, measure), basis)
        return sums.weight * Form(basis, sums.form(basis).parts)
    if choice(measure, "measure", "uniform", "lebesgue", "torus") == "torus":
        return Form(basis, [Diagonal(np.full(basis.size, basis.torus.volume))])
    return (domain.volume if measure == "lebesgue" else 1.0) * mean_square(basis, domain)


def rod_density(kernel: ClosedFormKernel, measure: str) -> float:
    name = choice(measure, "measure, for a kernel that is not defined on the torus,", "uniform", "lebesgue")
    return 1.0 if name == "lebesgue" else 1 / (2 * kernel.rod.half_width)


def weighted_gram(kernel: Kernel, points: np.ndarray, roots: np.ndarray, advice: str) -> np.ndarray:
    """roots_i K(x_i, x_j) roots_j, column-major."""
    copies = 1 if isinstance(kernel, FixedKernel) else 3  # scikit-learn's kernels make temporaries
    require_memory(copies * len(points) ** 2, f"the Gram matrix of {len(points):,} rows", advice)
    gram = np.asarray(kernel(points), dtype=float)
    gram = np.asfortranarray(gram.T if gram.flags.c_contiguous else gram)
    gram *= roots
    gram *= roots[:, None]
    return gram


def sample_operator(kernel: Kernel, measure: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A measure's points, the roots of its weights, and its integral operator as a symmetric matrix."""
    rows = point_measure(kernel, measure)
    rows.check_finite()
    points, roots = rows.points, np.sqrt(np.asarray(rows.weights, dtype=float))
    return points, roots, weighted_gram(kernel, points, roots, "take a sample of the points")
