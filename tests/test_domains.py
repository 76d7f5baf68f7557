import pickle

import numpy as np
import physkern as pk
import pytest
import scipy.spatial
import scipy.special
import shapely
from physkern.spaces.torus import Torus
from reference import gauss

PLATE = [(0, 0), (3, 0), (3, 2), (0, 2)]
WINDOW = [(1, 0.5), (2, 0.5), (2, 1), (1, 1)]


def in_ball(X):
    return (X**2).sum(axis=1) <= 1


# name: (domain, volume, accuracy)
DOMAINS = {
    "interval": (pk.Ball([2], 0.5), 1, 1e-13),
    "box": (pk.Box([0, 1], [2, 4]), 6, 1e-13),
    "disk": (pk.Ball([1, -1], 2), 4 * np.pi, 1e-13),
    "ball": (pk.Ball([0, 0, 5], 1), 4 / 3 * np.pi, 1e-13),
    "triangle": (pk.Polygon([(0, 0), (1, 3), (4, 1)]), 5.5, 1e-13),
    "plate": (pk.Polygon(PLATE, holes=[WINDOW]), 5.5, 1e-13),
    "islands": (pk.Polygon(shapely.box(0, 0, 1, 1) | shapely.box(2, 1, 3, 3)), 3, 1e-13),
    "lake in time": (pk.Product(pk.Box([0], [2]), pk.Polygon(PLATE, [WINDOW])), 11, 1e-13),
    "region 1d": (pk.Region(in_ball, [-2], [1.5]), 2, 1e-13),
    "region 2d": (pk.Region(in_ball, [-1, -1.1], [1.2, 1]), np.pi, 3e-5),
    "region 3d": (pk.Region(in_ball, [-1] * 3, [1] * 3), 4 / 3 * np.pi, 3e-4),
}


def transform_of(domain, modes, stretch=2):
    factors, total = domain.transform(modes, Torus.around(domain, stretch).stretch), np.ones(())
    for factor in factors:
        total = np.multiply.outer(total, factor)
    return total


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("stretch", [2, 1.5])
def test_volume_transform_and_quadrature_agree(name, stretch):
    domain, volume, accuracy = DOMAINS[name]
    modes = (7, 4, 3)[: domain.dimension]
    torus = Torus.around(domain, stretch)
    nodes, weights = domain.quadrature(modes, torus.stretch)
    assert domain.volume == pytest.approx(volume, rel=accuracy)
    assert (weights > 0).all() and domain.contains(nodes).all()
    k = np.random.default_rng(0).integers(np.negative(modes), np.add(modes, 1), (12, len(modes)))
    omega = 2 * np.pi * k / torus.period
    found = np.exp(1j * omega @ (nodes - torus.center).T) @ weights
    if isinstance(domain, pk.Region):
        radius, order = np.linalg.norm(omega, axis=1) + 1e-30, domain.dimension / 2
        expected = scipy.special.gamma(order + 1) * scipy.special.jv(order, radius) / (radius / 2) ** order
        np.testing.assert_allclose(found, expected * np.exp(-1j * omega @ torus.center), atol=accuracy)
    else:
        np.testing.assert_allclose(transform_of(domain, modes, stretch)[*(k + modes).T], found, atol=accuracy)


@pytest.mark.parametrize("scale, origin", [(1, 0), (2.0**-30, 0), (1, 2.0**30)])
def test_a_polygons_transform_is_the_difference_of_two_rectangles(scale, origin):
    k = np.arange(-70, 71)

    def rectangle(lower, upper):
        (x, wx), (y, wy) = (gauss([a], [b], 120) for a, b in zip(lower, upper, strict=True))
        return np.outer(wx @ np.exp(1j * np.pi / 3 * (x - 1.5) * k), wy @ np.exp(1j * np.pi / 2 * (y - 1) * k))

    plate = pk.Polygon(np.multiply(PLATE[::-1], scale) + origin, [np.multiply([*WINDOW, WINDOW[0]], scale) + origin])
    expected = (rectangle(PLATE[0], PLATE[2]) - rectangle(WINDOW[0], WINDOW[2])) / 5.5
    np.testing.assert_allclose(transform_of(plate, (70, 70)), expected, atol=1e-13)


@pytest.mark.parametrize("name", DOMAINS)
def test_normals_point_out_of_the_boundary(name):
    domain = DOMAINS[name][0]
    points, normals = domain.boundary(300)
    assert len(points) == 2 if domain.dimension == 1 else 150 < len(points) < 600
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
    assert domain.contains(points - 1e-7 * normals).all() and not domain.contains(points + 1e-7 * normals).any()
    if isinstance(domain, pk.Region):
        np.testing.assert_allclose(normals, points, atol=1e-7)


def test_a_periodic_axis_has_no_ends():
    points, normals = pk.Box([0, 0], [1, 2], periodic=[False, True]).boundary()
    assert set(points[:, 0]) == {0, 1} and not normals[:, 1].any()


@pytest.mark.parametrize("name", DOMAINS)
def test_domains_are_values(name):
    domain = DOMAINS[name][0]
    assert pickle.loads(pickle.dumps(domain)) == domain
    assert [other for other, *_ in DOMAINS.values()].count(domain) == 1


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: pk.Box([0, 1], [1, 1]), "lower < upper"),
        (lambda: pk.Box([0], [np.inf]), "upper"),
        (lambda: pk.Box([0, 0], [1, 1], periodic=[0]), "periodic"),
        (lambda: pk.Ball([0], -1), "radius"),
        (lambda: pk.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), "Self-intersection"),
        (lambda: pk.Polygon([(0, 0), (1, 1), (0, 0)]), "three distinct"),
        (lambda: pk.Polygon([(0, 0), (1, np.nan), (1, 0)]), "vertices has NaN .* row 1"),
        (lambda: pk.Polygon(WINDOW, holes=[PLATE]), "[Hh]ole"),
        (lambda: pk.Polygon(shapely.Point(0, 0)), "Polygon"),
        (lambda: pk.Product(pk.Ball([0], 1), (0, 1)), "domain must be"),
        (lambda: pk.Region(in_ball, [2, 2], [3, 3]), "empty"),
        (lambda: pk.Region(lambda X: X[:, 0], [0], [1]), "True or False"),
        (lambda: pk.Ball([0, 0], 1).contains([[1, 2, 3]]), "3 columns"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("count", [30, 150, 1000, 10_000])
def test_scattered_points_keep_apart(d, count):
    points = pk.Box([0] * d, [1] * d).scatter(count)
    assert scipy.spatial.KDTree(points).query(points, 2)[0][:, 1].min() > 0.4 * count ** (-1 / d)
