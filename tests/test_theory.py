"""Spectra, and the theorems about them, each against something that does not use the code under test."""

import numpy as np
import physkern as pk
import pytest
import scipy.linalg
from physkern import theory
from reference import gauss, problem
from sklearn.gaussian_process.kernels import RBF
from test_kernels import kernel_of

(dx,) = pk.partials(1)


def line_kernel(operator=dx, **changes):
    settings = {"domain": pk.Box([-1], [1]), "smoothness": 1, "lambda_sobolev": 0.05, "lambda_pde": 0.2, "modes": 400}
    return pk.PhysicsInformedKernel(operator, **(settings | changes))


def dimension_of(values):
    return np.sum(values / (1 + values))


@pytest.mark.parametrize("name", ["uniform", "lebesgue", "torus", "points", "weighted points"])
def test_spectra_for_every_measure(name):
    reference = problem(2, lambda_sobolev=1e-4)
    (X, _), (nodes, w) = reference.sample(150), reference.rule
    measure, points, weights = {
        "uniform": (name, nodes, w / w.sum()),
        "lebesgue": (name, nodes, w),
        "torus": (name, *gauss([0.5, -3.25], [2.5, 1.75], 50)),
        "points": (X, X, np.full(150, 1 / 150)),
        "weighted points": ((X, X[:, 0]), X, X[:, 0]),
    }[name]
    found, expected = pk.spectrum(kernel_of(reference), 25, measure), reference.spectrum(points, weights)
    np.testing.assert_allclose(found.values, expected[:25], rtol=1e-8)
    assert pk.effective_dimension(kernel_of(reference), measure) == pytest.approx(dimension_of(expected), rel=1e-8)
    u = found.functions(points)
    np.testing.assert_allclose(u.T * weights @ u, np.eye(25), atol=1e-7)
    np.testing.assert_allclose(reference.kernel(X, points) * weights @ u / found.values, found.functions(X), atol=1e-6)


def test_a_cube_keeps_its_repeated_eigenvalues():
    terms = {(2, 0, 0): 1.0, (0, 2, 0): 1.0, (0, 0, 2): 1.0}
    reference = problem(3, terms=terms, lower=[0] * 3, upper=[1] * 3, modes=3, lambda_sobolev=1e-3)
    expected = reference.spectrum(*reference.rule)[:60]
    np.testing.assert_allclose(pk.spectrum(kernel_of(reference), 60).values, expected, rtol=1e-8)
    assert np.isclose(expected[1:], expected[:-1], rtol=1e-9).sum() > 30


def test_the_spectrum_of_any_kernel_on_points():
    X, _ = problem(2).sample(200)
    found, expected = pk.spectrum(RBF(0.5), 10, X), np.linalg.eigvalsh(RBF(0.5)(X) / 200)[::-1]
    np.testing.assert_allclose(found.values, expected[:10], rtol=1e-9)
    np.testing.assert_allclose(found.functions(X).T @ found.functions(X) / 200, np.eye(10), atol=1e-8)
    assert pk.effective_dimension(RBF(0.5), X) == pytest.approx(dimension_of(expected))
    with pytest.raises(pk.ConvergenceError, match="rounding"):
        pk.spectrum(RBF(0.5), 190, X)
    with pytest.raises(ValueError, match="only 200"):
        pk.spectrum(RBF(0.5), 201, X)


@pytest.mark.parametrize("norm", ["periodic", "domain"])
def test_the_closed_form_spectrum_is_that_of_its_gram_matrix(norm):
    kernel, x = pk.ClosedFormKernel(1.3, 0.02, 0.1, norm), 1.3 * (np.arange(1500) - 749.5) / 750
    expected, found = scipy.linalg.eigvalsh(kernel(x) / 1500)[::-1], pk.spectrum(kernel, 10)
    np.testing.assert_allclose(found.values, expected[:10], rtol=1e-4)
    assert pk.effective_dimension(kernel) == pytest.approx(dimension_of(expected), rel=1e-5)
    u = found.functions(x)
    np.testing.assert_allclose(u.T @ u / 1500, np.eye(10), atol=1e-4)
    np.testing.assert_allclose(kernel(x) @ u / 1500 / found.values, u, atol=2e-3)
    np.testing.assert_allclose(2.6 * found.functions(x, 0.02 - 0.12 * dx**2) * found.values, u, atol=1e-10)


def test_the_weak_formulation_and_the_reproducing_property():
    kernel, x = line_kernel(dx + 2, modes=20), np.array([-0.7, 0.1, 1.0])
    sections, (torus, wt), (omega, wo) = kernel.sections(x), gauss([-2], [2], 120), gauss([-1], [1], 80)

    def f(z):
        return np.sin(1.5 * np.pi * z[:, 0] + 1)

    def df(z):
        return 1.5 * np.pi * np.cos(1.5 * np.pi * z[:, 0] + 1)

    smooth = wt * f(torus) @ sections.on_torus(torus) + wt * df(torus) @ sections.on_torus(torus, dx)
    physics = wo * (df(omega) + 2 * f(omega)) @ sections(omega, dx + 2)
    np.testing.assert_allclose(0.05 * smooth + 0.2 * physics, f(x[:, None]), atol=1e-10)
    other = line_kernel(modes=9).sections([0.3])
    np.testing.assert_allclose(kernel.rkhs_inner(sections, other), other(x), rtol=1e-10)


def test_the_rkhs_norm_is_its_integrals():
    reference = problem(2)
    field, kernel = reference.regressor().fit(*reference.sample(100)).field_, kernel_of(reference, modes=2)
    (torus, wt), (omega, wo), (a, b) = gauss([0.5, -3.25], [2.5, 1.75], 50), reference.rule, pk.partials(2)
    derivatives = (1, 0.7 * a, 0.7 * b, 0.49 * a * a, 0.49 * a * b, 0.49 * b * b)
    smooth = sum(wt @ field.on_torus(torus, derivative) ** 2 for derivative in derivatives)
    assert kernel.rkhs_norm(field) ** 2 == pytest.approx(2e-6 * smooth + 3e-3 * wo @ field(omega, kernel.operator) ** 2)


def test_the_least_norm_extension_solves_the_outer_equation():
    """Outside the domain, −f″ + f = 0 on [1, 3], with f = e^x at both ends of the domain."""
    extended = line_kernel().extend(lambda X: np.exp(X[:, 0]))
    inside, outside = np.linspace(-1, 1, 30), np.linspace(1, 3, 30)
    np.testing.assert_allclose(extended(inside), np.exp(inside), atol=2e-3)
    expected = (np.e * np.sinh(3 - outside) + np.sinh(outside - 1) / np.e) / np.sinh(2)
    np.testing.assert_allclose(extended.on_torus(outside), expected, atol=0.02)


def test_the_eigenfunctions_equations_inside_and_outside():
    """Tested against a smooth bump, since the series of a derivative with a jump converges only weakly."""
    found = pk.spectrum(line_kernel(), 5, "lebesgue")
    nodes, w = gauss([-0.9], [0.9], 700)
    bump = w * np.exp(0.5 * nodes[:, 0]) * (1 - (nodes[:, 0] / 0.9) ** 2) ** 8
    inside = bump @ found.functions(nodes, 0.05 * (1 - dx**2) - 0.2 * dx**2)
    np.testing.assert_allclose(inside, bump @ found.functions(nodes) / found.values, rtol=1e-5)
    np.testing.assert_allclose(bump @ found.functions(nodes + 2, 1 - dx**2), 0, atol=1e-5)


def test_a_bounded_density_bounds_the_spectrum():
    kernel, (nodes, w) = line_kernel(modes=60), gauss([-1], [1], 200)
    measure = nodes, w * 0.75 * (1 - nodes[:, 0] ** 2)
    lebesgue = pk.spectrum(kernel, 40, "lebesgue").values
    assert (pk.spectrum(kernel, 40, measure).values <= 0.75 * lebesgue).all()
    bound = theory.effective_dimension_bound(kernel, 0.75)
    assert pk.effective_dimension(kernel, measure) < bound
    assert bound == pytest.approx(pk.effective_dimension(kernel, (nodes, 0.75 * w)))


@pytest.mark.parametrize("d, s, modes, first, last", [(1, 1, 300, 40, 120), (1, 2, 300, 40, 120), (2, 2, 22, 120, 300)])
def test_eigenvalues_decay_like_the_sobolev_space(d, s, modes, first, last):
    kernel = line_kernel(pk.partials(d)[0], domain=pk.Box([-1] * d, [1] * d), smoothness=s, modes=modes)
    values = pk.spectrum(kernel, last).values
    slope = np.polyfit(np.log(np.arange(first, last)), np.log(values[first:]), 1)[0]
    assert slope == pytest.approx(-2 * s / d, rel=0.08)


@pytest.mark.parametrize("changes", [{}, {"norm": "domain"}, {"length_scale": 0.5}])
def test_equivalent_norms_have_the_same_order_of_effective_dimension(changes):
    weights = np.array([1e-3, 1e-4])
    dimensions = pk.effective_dimension_path(line_kernel(modes=700, **changes), weights, 0)
    assert np.log10(dimensions[1] / dimensions[0]) == pytest.approx(0.5, abs=0.03)


def test_the_effective_dimension_survives_the_domain_norms_conditioning():
    exact = pk.effective_dimension(pk.ClosedFormKernel(1, 0.01, 1, "domain"), "lebesgue")
    kernel = line_kernel(lambda_sobolev=0.01, lambda_pde=1, modes=900, norm="domain")
    assert pk.effective_dimension(kernel, "lebesgue") == pytest.approx(exact, rel=1e-3)


def test_a_path_is_its_points():
    reference, weights = problem(2), np.geomspace(1e-7, 1e-2, 9)
    path = pk.effective_dimension_path(
        kernel_of(reference), weights, np.array([100 * weights, weights[::-1]]), "lebesgue"
    )
    for row, column in [(0, 0), (0, 8), (1, 2)]:
        mu = 100 * weights[column] if row == 0 else weights[8 - column]
        values = problem(2, lambda_sobolev=weights[column], lambda_pde=mu).spectrum(*reference.rule)
        assert path[row, column] == pytest.approx(dimension_of(values), rel=1e-7)


@pytest.mark.parametrize("norm", ["periodic", "domain"])
@pytest.mark.parametrize("setting", [(1.0, 0.01, 1.0), (30.0, 1.0, 0.1)])
def test_eigenvalues_lie_between_their_bounds(norm, setting):
    values = pk.spectrum(pk.ClosedFormKernel(*setting, norm), 200, "lebesgue").values
    lower, upper = theory.eigenvalue_bounds(np.arange(200), *setting)
    assert (lower <= values).all() and (values <= upper).all()
    assert upper[-1] < 1.07 * lower[-1]
    assert (lower[3] > 0) == (setting[0] == 1)


def test_schedules_and_the_bound():
    np.testing.assert_allclose(theory.minimax_weights(1000, 1, 1), [0.01 * np.log(1000), 0.01])
    np.testing.assert_allclose(theory.speedup_weights(1000), [np.log(1000) / 1000, 1 / np.log(1000)])
    assert theory.speedup_weights(1000, 4).lambda_pde == pytest.approx(0.0025)
    bound = theory.error_bound(np.e**2, 2, 3, 5, sobolev_norm=2, mismatch=3, noise_std=2, noise_scale=4)
    np.testing.assert_allclose(bound, 4 * np.array([8, 27, 8 / np.e**4, 20 / np.e**2]))
    assert bound.total == pytest.approx(sum(bound))
    with pytest.raises(ValueError, match="n must"):
        theory.speedup_weights(1)
