"""`solve` against exact solutions."""

import numpy as np
import physkern as pk
import pytest
import scipy.special

dirichlet, neumann = pk.Condition.dirichlet, pk.Condition.neumann
(dz,), (dt, dx) = pk.partials(1), pk.partials(2)
SQUARE, DISK = pk.Box([0, 0], [1, 1]), pk.Ball([0, 0], 1)


def error(solution, exact, domain):
    points = domain.scatter(3000)[-1000:]
    return np.linalg.norm(solution(points) - exact(points)) / np.linalg.norm(exact(points))


def check(exact, operator, domain, conditions, source=None, tolerance=1e-10):
    solution = pk.solve(operator, domain, conditions, source, tolerance=tolerance)
    assert error(solution, exact, domain) < solution.error_estimate <= tolerance


def harmonic(X):
    return np.exp(X[:, 0]) * np.cos(X[:, 1])


def test_airy_in_microns():
    def exact(X):
        return scipy.special.airy(1e6 * X[:, 0])[0]

    line = pk.Box([-3e-5], [2e-6])
    check(exact, dz**2 - 1e18 * pk.coefficient(lambda X: X[:, 0]), line, [dirichlet(line, exact)])


def test_a_clamped_beam_under_its_weight():
    beam = pk.Box([0], [12])
    conditions = [dirichlet(beam, 0), neumann(beam, 0)]
    check(lambda X: 500 / 24e8 * (X[:, 0] * (12 - X[:, 0])) ** 2, 1e8 * dz**4, beam, conditions, 500)


def test_a_travelling_wave():
    def exact(X):
        return np.sin(5 * (X[:, 1] - 1.3 * X[:, 0]))

    speed = pk.Condition.neumann(SQUARE, lambda X: 6.5 * np.cos(5 * X[:, 1]), where=lambda X: X[:, 0] == 0)
    check(exact, dt**2 - 1.69 * dx**2, SQUARE, [dirichlet(SQUARE, exact, where=lambda X: X[:, 0] < 1), speed])


def test_convection_on_a_ring():
    def exact(X):
        return np.cos(3 * (X[:, 1] - 2 * X[:, 0]))

    ring = pk.Box([0, 0], [1, 2 * np.pi], periodic=[False, True])
    check(exact, dt + 2 * dx, ring, [dirichlet(ring, exact, where=lambda X: X[:, 0] == 0)])


@pytest.mark.parametrize("domain", [DISK, pk.Region(lambda X: (X**2).sum(axis=1) <= 1, [-1, -1], [1, 1])])
def test_a_robin_condition_on_a_disk(domain):
    def flux(X):
        return (2 + X[:, 0]) * harmonic(X) - X[:, 1] * np.exp(X[:, 0]) * np.sin(X[:, 1])

    solution = pk.solve(pk.laplacian(2), domain, [neumann(domain, flux, robin=2)], tolerance=1e-8)
    assert error(solution, harmonic, domain) < 1e-9


def test_a_plate_with_a_hole():
    plate = pk.Polygon([(0, 0), (2, 0), (2, 1), (0, 1.5)], [[(0.5, 0.3), (1, 0.3), (0.7, 0.8)]])
    operator = pk.laplacian(2) + pk.coefficient(lambda X: X[:, 1]) * dt
    check(harmonic, operator, plate, [dirichlet(plate, harmonic)], lambda X: X[:, 1] * harmonic(X))


def test_heat_in_a_disk_over_hours():
    def exact(X):
        return 293 + 9 * np.exp(-1e-7 * 1300 * X[:, 0]) * np.cos(20 * X[:, 1] + 1) * np.sin(30 * X[:, 2])

    (t, x, y), cylinder = pk.partials(3), pk.Product(pk.Box([0], [7200]), pk.Ball([0, 0], 0.04))
    sides = dirichlet(cylinder, exact, where=lambda X: X[:, 0] < 7200)
    check(exact, t - 1e-7 * (x**2 + y**2), cylinder, [sides], tolerance=1e-7)


def test_a_corner_singularity_is_reported():
    def exact(X):
        return (((X[:, 0] + 1j * X[:, 1]) * np.exp(-1.25j * np.pi)) ** (2 / 3)).real

    ell = pk.Polygon([(-1, -1), (1, -1), (1, 0), (0, 0), (0, 1), (-1, 1)])
    with pytest.warns(pk.ResolutionWarning, match="reached an estimated error"):
        solution = pk.solve(pk.laplacian(2), ell, [dirichlet(ell, exact)], max_functions=900)
    assert 1e-4 < error(solution, exact, ell) < solution.error_estimate


@pytest.mark.parametrize(
    "operator, domain, conditions",
    [
        (pk.laplacian(2), DISK, [neumann(DISK, lambda X: X[:, 0])]),
        (pk.laplacian(2), DISK, [pk.Condition([[0, 1], [1, 0], [-1, 0]], [1, 2, 3])]),
        (dt**2 - dx**2, SQUARE, [dirichlet(SQUARE, harmonic, where=lambda X: X[:, 0] == 0)]),
        (dz**2 + 1, pk.Box([0], [np.pi]), [pk.Condition([0, np.pi], 0)]),
        (dz, pk.Box([0], [1]), []),
    ],
)
def test_an_undetermined_problem_is_refused(operator, domain, conditions):
    with pytest.raises(ValueError, match="do not determine"):
        pk.solve(operator, domain, conditions)


@pytest.mark.parametrize("width", [0.002, 0.01])
def test_a_narrow_source_is_not_missed(width):
    def heater(X):
        return np.exp(-0.5 * ((X[:, 0] - 0.5) / width) ** 2) / (width * np.sqrt(2 * np.pi))

    line = pk.Box([0], [1])
    solution = pk.solve(-(dz**2), line, [dirichlet(line, 20)], heater, tolerance=1e-6)
    np.testing.assert_allclose(solution([0.2, 0.9]), [20.1, 20.05], atol=1e-6)
