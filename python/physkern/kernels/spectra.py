"""Eigenvalues and eigenfunctions of a kernel's integral operator."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from physkern.kernels.closed_form import ClosedFormKernel, RodModes
from physkern.kernels.expansion import KernelExpansion
from physkern.kernels.fourier import PhysicsInformedKernel
from physkern.kernels.measures import mass_form, rod_density, sample_operator
from physkern.model.operators import Operator
from physkern.results.field import Field
from physkern.solvers.dense import product
from physkern.solvers.products import Multiplier, multiplier
from physkern.support.arguments import integer
from physkern.support.errors import ConvergenceError
from physkern.support.memory import require_memory
from physkern.support.native import core

_SMALLEST_RATIO = 1e-13  # of two eigenvalues; Lanczos has an absolute error of about 1e-15 of the largest


@dataclass(frozen=True)
class Spectrum:
    """`values`, largest first. For a Fourier kernel, `field` holds all the eigenfunctions as one `Field`."""

    values: np.ndarray
    _evaluate: Callable[[Any, Operator | None], np.ndarray]
    field: Field | None = None

    def functions(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        """The eigenfunctions, or an operator applied to them, with a column each. They are orthonormal for the measure.

        Those of a `PhysicsInformedKernel` are defined on the whole torus.
        """
        return self._evaluate(X, operator)

    def __repr__(self) -> str:
        return f"<Spectrum of {len(self.values)} values from {self.values[0]:.4g} to {self.values[-1]:.4g}>"


def spectrum(kernel: Kernel, k: int, measure: Any = "uniform") -> Spectrum:
    """The k largest eigenpairs of u ↦ ∫ K(·, y) u(y) dν(y), with repeated eigenvalues repeated.

    Parameters
    ----------
    kernel : Kernel
    k : int
    measure : "uniform", "lebesgue", "torus", an array of points, or a tuple (points, weights)
        ν: the probability on the domain; Lebesgue measure on the domain, or on the periodic box around it; or the
        points' own. Any scikit-learn kernel takes the last two.

    Raises
    ------
    ConvergenceError
        If Lanczos fails, or if the k-th value is lost in the first's rounding.

    Examples
    --------
    >>> kernel = pk.ClosedFormKernel(half_width=1, lambda_sobolev=0.01, lambda_pde=1)
    >>> pk.spectrum(kernel, 5).values.shape
    (5,)
    """
    k = integer(k, "k")
    if isinstance(kernel, PhysicsInformedKernel):
        return _in_the_basis(kernel, k, measure)
    if isinstance(kernel, ClosedFormKernel) and isinstance(measure, str):
        require_memory(16 * k, f"k={k}", "lower k")
        rod, density = kernel.rod, rod_density(kernel, measure)
        z = rod.wavenumbers(k)
        return Spectrum(density / (rod.mass + rod.stiffness * z**2), RodModes(copy.copy(kernel), z, density))
    points, roots, matrix = sample_operator(kernel, measure)
    values, vectors = _lanczos(functools.partial(product, matrix), len(points), k)
    return Spectrum(values, KernelExpansion(copy.deepcopy(kernel), points, roots[:, None] * vectors / values))


def _in_the_basis(kernel: PhysicsInformedKernel, k: int, measure: Any) -> Spectrum:
    """T v = a P v, which with P = L Lᵀ is the symmetric problem of L⁻¹ T L⁻ᵀ."""
    space, mass = kernel.space, mass_form(kernel, measure)
    size, factor = space.basis.size, space.factor
    if mass.is_diagonal and space.penalty.is_diagonal:
        _check_count(size, k, k)
        ratios = mass.diagonal() / space.penalty.diagonal()
        largest = np.argsort(-ratios, kind="stable")[:k]
        values, vectors = ratios[largest], np.zeros((size, k), order="F")
        vectors[largest, np.arange(k)] = 1
    else:
        times_mass = multiplier(mass, 3 * k + 50)
        values, vectors = _lanczos(lambda block: factor.whiten(times_mass(factor.colour(block))), size, k)
    field = space.field(factor.colour(vectors) / np.sqrt(values))
    return Spectrum(values, field.on_torus, field)


def _lanczos(apply: Multiplier, size: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    most = min(size, 6 * k + 600)
    _check_count(size, k, most)
    try:
        values, vectors = core.largest_eigenpairs(apply, size, k, most)
    except core.NotConverged as error:
        raise ConvergenceError(str(error)) from None
    if (distinct := int((values > _SMALLEST_RATIO * values[0]).sum())) < k:
        raise ConvergenceError(f"only {distinct} eigenvalues stand above the rounding error of the largest; lower k")
    return values, vectors


def _check_count(size: int, k: int, vectors: int) -> None:
    if k > size:
        raise ValueError(f"k is {k}, but the modes or the measure's points allow only {size} eigenvalues")
    require_memory(3 * size * vectors, f"k={k}", "lower k")
