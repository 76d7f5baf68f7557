"""Shaped domains, variable coefficients, sources and conditions, in the regressor, the kernel and the spectra."""

import numpy as np
import physkern as pk
import pytest
from reference import build, gauss, problem
from scipy.interpolate import RegularGridInterpolator
from test_kernels import kernel_of

VARIABLE = {(0, 2): lambda X: 1 + 0.3 * np.sin(X[:, 0] * X[:, 1]), (1, 0): lambda X: X[:, 1], (0, 0): 2.0}
CONSTANT = {(2, 0): 1.0, (0, 1): -0.5, (0, 0): 2.0}


def triangle_rule():
    square, w = gauss([0, 0], [1, 1], 50)
    return 2 * np.column_stack([square[:, 0], square[:, 1] * (1 - square[:, 0])]), 4 * w * (1 - square[:, 0])


def disk_rule():
    polar, w = gauss([0, 0], [1, 2 * np.pi], 90)
    return 1 + polar[:, :1] * np.column_stack([np.cos(polar[:, 1]), np.sin(polar[:, 1])]), w * polar[:, 0]


SHAPES = {
    "box": (pk.Box([0, 0], [2, 2]), gauss([0, 0], [2, 2], 36), 1e-8),
    "disk": (pk.Ball([1, 1], 1), disk_rule(), 1e-8),
    "triangle": (pk.Polygon([(0, 0), (0, 2), (2, 0)]), triangle_rule(), 1e-8),
    "region": (pk.Region(lambda X: X.sum(axis=1) <= 2, [0, 0], [2, 2]), triangle_rule(), 1e-3),
}


def source(X):
    return np.cos(X[:, 0]) + X[:, 1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("terms, given", [(VARIABLE, source), (CONSTANT, source), (CONSTANT, 1.5)])
def test_minimises_the_full_risk(shape, terms, given):
    domain, rule, atol = SHAPES[shape]
    reference = problem(2, terms=terms, lower=[0, 0], upper=[2, 2], modes=5, rule=rule, fit_intercept=True)
    X, y = reference.sample(100)
    wall, flux = X[:15] / 2, {(0, 1): lambda X: 1 + X[:, 0], (0, 0): 0.3}
    conditions = [pk.Condition(wall, source, build(flux), weight=0.2), pk.Condition(X[:3], 4.0, weight=5)]
    model = reference.regressor(domain=domain, source=given, conditions=conditions).fit(X, y)
    as_function = given if callable(given) else lambda X: given
    expected = reference.fit(
        X, y, None, as_function, [(wall, source(wall), flux, 0.2), (X[:3], np.full(3, 4), None, 5)]
    )
    np.testing.assert_allclose(model.predict(X), expected(X), atol=atol)
    np.testing.assert_allclose(model.predict(X, operator=build(terms)), expected(X, terms), atol=100 * atol)


@pytest.mark.parametrize("shape", ["disk", "triangle"])
def test_kernels_and_spectra_on_a_shape(shape):
    domain, rule, _ = SHAPES[shape]
    reference = problem(2, terms=VARIABLE, lower=[0, 0], upper=[2, 2], modes=5, rule=rule)
    kernel, (X, _) = kernel_of(reference, domain=domain), reference.sample(20)
    np.testing.assert_allclose(kernel(X), reference.kernel(X, X), atol=1e-9 * kernel(X).max())
    np.testing.assert_allclose(pk.spectrum(kernel, 12, "lebesgue").values, reference.spectrum(*rule)[:12], rtol=1e-8)


def test_a_kernel_with_conditions_is_the_regressors():
    reference = problem(2)
    (X, y), walls = reference.sample(60), [pk.Condition.neumann(reference.settings()["domain"], 0, weight=1)]
    expected = reference.regressor(conditions=walls).fit(X, y).predict(X)
    np.testing.assert_allclose(
        pk.KernelRegressor(kernel_of(reference, conditions=walls)).fit(X, y).predict(X), expected
    )


def test_a_grid_interpolator_is_a_coefficient():
    """Its grid ends where the domain does, and it refuses any point beyond."""
    reference, axes = problem(2), ([1.0, 2.0], [-2.0, 0.5])
    X, y = reference.sample(80)
    speed = RegularGridInterpolator(axes, np.multiply.outer(*axes))
    found, expected = (
        reference.regressor().set_params(operator=pk.coefficient(u) * pk.partials(2)[0]).fit(X, y).predict(X)
        for u in (speed, lambda X: X[:, 0] * X[:, 1])
    )
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_conditions_and_sources_in_many_dimensions():
    units = np.eye(7, dtype=int)
    terms, rule = {(1, 0, 0, 0, 0, 0, 0): 1.0}, (np.zeros((1, 7)), np.zeros(1))
    modes = np.vstack([0 * units[:1], units, -units, 2 * units, -2 * units])
    reference = problem(
        1, terms=terms, lower=[0] * 7, upper=[1] * 7, modes=modes, smoothness=4, rule=rule, lambda_pde=0.0
    )
    X, y = reference.sample(90)
    model = reference.regressor(conditions=[pk.Condition(X[:9], y[:9], build(terms), 0.5)]).fit(X, y)
    np.testing.assert_allclose(
        model.predict(X), reference.fit(X, y, conditions=[(X[:9], y[:9], terms, 0.5)])(X), atol=1e-8
    )


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"source": lambda X: np.where(X[:, 0] > 1.5, np.nan, 0)}, r"source is NaN .* at the point \[1\.5"),
        ({"source": lambda X: X}, "source has shape"),
        ({"source": "hot"}, "source must be"),
        ({"source": 1.0, "operator": None}, "source needs an operator"),
        ({"operator": pk.coefficient(lambda X: X[0])}, r"coefficient\(<lambda>\) has shape"),
        ({"conditions": [pk.Condition([[0, 0, 0]], 1, weight=1)]}, r"conditions\[0\] has 3 dimensions"),
        ({"conditions": [pk.Condition([[9, 0]], 1, weight=1)]}, "a condition's points lies outside"),
        ({"conditions": [(0, 1)]}, "must be a Condition"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        problem(2).regressor().set_params(**changes).fit(*problem(2).sample(9))
