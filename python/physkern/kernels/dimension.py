"""The effective dimension N = Σ a / (1 + a) = trace(T (T + P)⁻¹), over the whole spectrum."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel

from physkern.assembly.forms import Form
from physkern.kernels.closed_form import ClosedFormKernel
from physkern.kernels.fourier import PhysicsInformedKernel
from physkern.kernels.measures import mass_form, point_measure, rod_density, sample_operator
from physkern.kernels.space import NO_SHIFT
from physkern.solvers.dense import Cholesky, factorise
from physkern.support.arguments import number
from physkern.support.memory import require_memory
from physkern.support.tables import numeric

_EIGENVALUES_PAY_FROM = 8  # points on a path that one dense spectrum costs as much as


def effective_dimension(kernel: Kernel, measure: Any = "uniform") -> float:
    """How many independent numbers a fit with this kernel estimates. It needs no readings.

    Parameters
    ----------
    kernel : Kernel
    measure : "uniform", "lebesgue", "torus", an array of points, or a tuple (points, weights)
        Where the rows would lie, as for `spectrum`.

    Examples
    --------
    >>> kernel = pk.ClosedFormKernel(half_width=1, lambda_sobolev=0.01, lambda_pde=1)
    >>> round(pk.effective_dimension(kernel), 1)
    1.3
    """
    if isinstance(kernel, PhysicsInformedKernel) and not _has_few_points(kernel, measure):
        return _trace(mass_form(kernel, measure), kernel.space.penalty)
    if isinstance(kernel, ClosedFormKernel) and isinstance(measure, str):
        return kernel.rod.effective_dimension(rod_density(kernel, measure))
    return smoother_trace(sample_operator(kernel, measure)[2], 1.0)


def effective_dimension_path(
    kernel: PhysicsInformedKernel | ClosedFormKernel, lambda_sobolev: Any, lambda_pde: Any, measure: Any = "uniform"
) -> np.ndarray:
    """The effective dimension for arrays of weights, which broadcast and replace the kernel's own.

    For N against n, pass a schedule from `physkern.theory`. The measure and the physics are integrated once, and
    pairs with the same ratio of weights share one spectrum.

    Parameters
    ----------
    kernel : PhysicsInformedKernel or ClosedFormKernel
    lambda_sobolev, lambda_pde : float or array
    measure : "uniform", "lebesgue", "torus", an array of points, or a tuple (points, weights)
        Where the rows would lie, as for `spectrum`.

    Examples
    --------
    >>> kernel = pk.ClosedFormKernel(half_width=1, lambda_sobolev=0.01, lambda_pde=1)
    >>> pk.effective_dimension_path(kernel, 0.01, [0, 1]).round(1)
    array([7.4, 1.3])
    """
    if not isinstance(kernel, PhysicsInformedKernel | ClosedFormKernel):
        raise ValueError(f"kernel must be a PhysicsInformedKernel or a ClosedFormKernel, got {kernel!r}")
    given = np.broadcast_arrays(numeric(lambda_sobolev, "lambda_sobolev"), numeric(lambda_pde, "lambda_pde"))
    lambdas = np.array([number(value, "lambda_sobolev") for value in given[0].flat])
    mus = np.array([number(value, "lambda_pde", zero=True) for value in given[1].flat])
    if isinstance(kernel, PhysicsInformedKernel) and not _has_few_points(kernel, measure):
        return _path_in_the_basis(kernel, lambdas, mus, measure).reshape(given[0].shape)
    kernels = (clone(kernel).set_params(lambda_sobolev=a, lambda_pde=b) for a, b in zip(lambdas, mus, strict=True))
    return np.reshape([effective_dimension(each, measure) for each in kernels], given[0].shape)


def smoother_trace(gram: np.ndarray, ridge: float) -> float:
    """trace(G (G + ridge)⁻¹)"""
    require_memory(3 * gram.size, f"the effective dimension of {len(gram):,} rows", "take a sample of them")
    shifted = gram.copy("F")
    shifted[np.diag_indices(len(gram))] += ridge
    return float(Cholesky(shifted, "raise the weights").whiten_both_sides(gram.copy("F")).trace())


def _has_few_points(kernel: PhysicsInformedKernel, measure: Any) -> bool:
    """Whether the Gram matrix of the points is smaller than a dense matrix that a diagonal penalty would avoid."""
    space = kernel.space
    return (
        not isinstance(measure, str)
        and space.prefers_differences
        and len(point_measure(kernel, measure)) < space.basis.size
    )


def _trace(mass: Form, penalty: Form) -> float:
    total = mass + penalty
    if total.is_diagonal:
        return float((mass.diagonal() / total.diagonal()).sum())
    require_memory(3 * mass.basis.size**2, f"the effective dimension with {mass.basis.size:,} modes", "lower modes")
    return float(factorise(total).whiten_both_sides(mass.matrix()).trace())


def _path_in_the_basis(kernel: PhysicsInformedKernel, lambdas: np.ndarray, mus: np.ndarray, measure: Any) -> np.ndarray:
    space, mass = kernel.space, mass_form(kernel, measure)
    problem, basis, settings = space.problem, space.basis, space.settings
    sobolev = problem.sobolev(basis, NO_SHIFT).form(settings.smoothness, settings.length_scale)
    physics = 0.0 * sobolev if problem.operator is None else problem.physics(basis, {}, NO_SHIFT)
    conditions = problem.penalty(basis, replace(settings, lambda_sobolev=0.0, lambda_pde=0.0), NO_SHIFT)
    out = np.empty(len(lambdas))
    ratios = np.array([float(f"{ratio:.13g}") for ratio in mus / lambdas])
    for ratio in np.unique(ratios):
        group, shape = np.flatnonzero(ratios == ratio), sobolev + float(ratio) * physics
        if len(group) < _EIGENVALUES_PAY_FROM or problem.conditions or (mass + shape).is_diagonal:
            out[group] = [_trace(mass, float(lambdas[i]) * shape + conditions) for i in group]
            continue
        # The shares a / (1 + a) at the middle weight give those at any other.
        require_memory(4 * basis.size**2, f"the effective dimension with {basis.size:,} modes", "lower modes")
        middle = float(np.sqrt(lambdas[group].min() * lambdas[group].max()))
        factor = factorise(mass + middle * shape)
        shares = scipy.linalg.eigvalsh(factor.whiten_both_sides(mass.matrix()), overwrite_a=True).clip(0, 1)
        out[group] = (shares / (shares + lambdas[group, None] / middle * (1 - shares))).sum(axis=1)
    return out
