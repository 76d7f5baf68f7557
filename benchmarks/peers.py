"""What one would run without physkern. Each function sets up outside the clock, and returns the call to be timed."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import physkern as pk
import scipy.linalg
import scipy.sparse.linalg
from physkern.support.native import core
from suite import problems

Call = Callable[[], Any]
THREADS, TOLERANCE = core.available_threads(), 1e-10


def ducc_spread(X: np.ndarray, y: np.ndarray, modes: int) -> Call:
    """One complex transform up to twice the modes gives the sums of both 1 and y."""
    from ducc0.nufft import nu2u

    strengths, out = 1 + 1j * y, np.empty([4 * modes + 2] * X.shape[1], complex)
    return lambda: nu2u(points=strengths, coord=X, forward=False, epsilon=TOLERANCE, nthreads=THREADS, out=out)


def ducc_evaluate(X: np.ndarray, modes: int) -> Call:
    from ducc0.nufft import u2nu

    series = np.ones([2 * modes + 2] * X.shape[1], complex)
    return lambda: u2nu(grid=series, coord=X, forward=False, epsilon=TOLERANCE, nthreads=THREADS)


def finufft_transform(X: np.ndarray, y: np.ndarray | None, modes: int) -> Call:
    """The sums of y, or with no y the values of a series. Sorting does not pay on grids this small."""
    import finufft

    columns, d = list(X.T.copy()), X.shape[1]
    if y is None:
        transform, arguments = f"nufft{d}d2", (np.ones([2 * modes + 2] * d, complex),)
    else:
        transform, arguments = f"nufft{d}d1", (1 + 1j * y, (4 * modes + 2,) * d)
    return lambda: getattr(finufft, transform)(*columns, *arguments, eps=TOLERANCE, nthreads=THREADS, spread_sort=0)


def pikernel_fit(X: np.ndarray, y: np.ndarray, modes: int) -> Call:
    import torch
    from pikernel import dimension_1, dimension_2, kernel

    d, inputs = X.shape[1], list(torch.from_numpy(X.T.copy()))
    operator = dimension_1.dX**2 if d == 1 else dimension_2.dX_1**2 + dimension_2.dX_2**2
    model = kernel.PikernelModel(d, np.pi / 2, operator, "cpu")
    return lambda: model.fit(inputs if d > 1 else inputs[0], torch.from_numpy(y), 2, modes, 1e-5, 1e-3, len(y))


def numpy_gram(kernel: pk.PhysicsInformedKernel, X: np.ndarray) -> Call:
    omega, penalty = kernel.space.basis.omega, kernel.space.penalty.matrix()

    def call() -> np.ndarray:
        phases = omega @ X.T
        features = np.concatenate([np.cos(phases), np.sin(phases[1:])])
        root = scipy.linalg.cholesky(penalty, lower=True, check_finite=False)
        whitened = scipy.linalg.solve_triangular(root, features, lower=True, check_finite=False)
        return whitened.T @ whitened

    return call


def arpack_spectrum(kernel: pk.PhysicsInformedKernel, k: int) -> Call:
    from physkern.kernels.measures import mass_form

    mass, penalty, blas = mass_form(kernel, "uniform").matrix(), kernel.space.penalty.matrix(), scipy.linalg.blas

    def call() -> Any:
        root = scipy.linalg.cholesky(penalty, check_finite=False)

        def apply(v: np.ndarray) -> np.ndarray:
            return blas.dtrsv(root, blas.dsymv(1.0, mass, blas.dtrsv(root, v)), trans=1)

        return scipy.sparse.linalg.eigsh(
            scipy.sparse.linalg.LinearOperator(mass.shape, apply, dtype=float), k, tol=1e-9
        )

    return call


def gaussian_process(X: np.ndarray, y: np.ndarray) -> Call:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel(0.01)
    return lambda: GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)


def leapfrog_error(cells: int) -> float:
    """Solves the wave problem at the longest stable step. The error is over about fifty instants."""
    x, steps = np.linspace(0, 1, cells + 1), 2 * cells
    courant = (problems.wave_speed(x[1:-1]) * cells / steps) ** 2
    keep, kept = 2 - 2 * courant, {}
    now = problems.wave(np.column_stack([0 * x, x]))
    before, scratch = now.copy(), np.empty(cells - 1)
    before[1:-1] += courant / 2 * np.diff(now, 2)
    for step in range(1, steps + 1):
        np.add(now[2:], now[:-2], out=scratch)
        scratch *= courant
        scratch += keep * now[1:-1]
        np.subtract(scratch, before[1:-1], out=before[1:-1])
        before, now = now, before
        if step % (steps // 50) == 0:
            kept[step / steps] = now[::8].copy()
    exact = np.array([problems.wave(np.column_stack([0 * x[::8] + t, x[::8]])) for t in kept])
    return float(np.linalg.norm(np.array(list(kept.values())) - exact) / np.linalg.norm(exact))


def finite_element_error(refinements: int) -> float:
    """Solves the Poisson problem with quadratic elements. The error is at their nodes, where it is smallest."""
    import skfem
    from skfem.models import laplace

    basis = skfem.Basis(skfem.MeshTri.init_circle(refinements), skfem.ElementTriP2())
    load = skfem.LinearForm(lambda v, w: 8 * problems.potential(np.moveaxis(np.asarray(w.x), 0, -1)) * v)
    exact = problems.potential(basis.doflocs.T)
    found = skfem.solve(
        *skfem.condense(laplace.assemble(basis), load.assemble(basis), exact.copy(), D=basis.get_dofs())
    )
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def jacobi_cg(model: pk.PhysicsInformedRegressor, error: float) -> Call:
    """Diagonally preconditioned CG on the model's own system, with the same FFT products by SciPy.

    It is given the number of iterations after which its field is within `error` of the converged one.
    """
    from physkern.integrals import mean_square
    from physkern.solvers.products import multiplier

    posterior = model._posterior
    risk, on_domain = posterior._risk, multiplier(mean_square(posterior.basis, model.domain_), 1)
    shape, times, diagonal = (risk.basis.size,) * 2, multiplier(risk, 1), risk.diagonal()
    matrix = scipy.sparse.linalg.LinearOperator(shape, lambda v: times(v.reshape(-1, 1)), dtype=float)
    scaling = scipy.sparse.linalg.LinearOperator(shape, lambda v: v / diagonal, dtype=float)
    errors: list[float] = []

    def watch(theta: np.ndarray) -> None:
        wrong = theta[:, None] - posterior._theta
        errors.append(np.sqrt(abs(np.sum(wrong * on_domain(wrong)))))
        if errors[-1] < error:
            raise StopIteration

    def run(iterations: int, callback: Any = None) -> None:
        scipy.sparse.linalg.cg(matrix, risk.rhs[:, 0], rtol=0, maxiter=iterations, M=scaling, callback=callback)

    with contextlib.suppress(StopIteration):
        run(4000, watch)
    print(f"  (Jacobi CG has an error of {errors[-1]:.1e} after {len(errors)} iterations)")
    return lambda: run(len(errors))
