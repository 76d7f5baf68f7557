"""The estimator with given settings, against the dense reference."""

import itertools
import pickle

import numpy as np
import physkern as pk
import pytest
from reference import build, gauss, problem
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV


@pytest.mark.parametrize("d", [1, 2, 3, 4])
@pytest.mark.parametrize("n", [1, 200, 20_000])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_minimises_the_risk(d, n, fit_intercept):
    reference = problem(d, fit_intercept=fit_intercept)
    (X, y), (Z, _) = reference.sample(n), reference.sample(50, 1)
    w = np.random.default_rng(2).exponential(size=n) if fit_intercept else None
    model, expected = reference.regressor().fit(X, y, w), reference.fit(X, y, w)
    np.testing.assert_allclose(model.predict(Z), expected(Z), atol=1e-8)
    np.testing.assert_allclose(
        model.predict(Z, operator=build(reference.terms)), expected(Z, reference.terms), atol=1e-7
    )


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_the_domain_norm(d, fit_intercept):
    reference = problem(d, norm="domain", fit_intercept=fit_intercept, lambda_sobolev=1e-3)
    X, y = reference.sample(300)
    np.testing.assert_allclose(reference.regressor().fit(X, y).predict(X), reference.fit(X, y)(X), atol=1e-6)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_few_sensors_with_tiny_weights(d):
    """Repeated points add up the error of the fast pass, and a tiny penalty leaves nothing to absorb it."""
    reference = problem(d, lambda_sobolev=1e-11, lambda_pde=1e-9)
    X, y = reference.sample(12)
    model = reference.regressor().fit(np.tile(X, (20_000, 1)), np.tile(y, 20_000))
    np.testing.assert_allclose(model.predict(X), reference.fit(X, y)(X), atol=1e-7)


@pytest.mark.parametrize("periodic", [[True, False], [True, True]])
def test_periodic_axes_wrap(periodic):
    reference = problem(2, periodic=periodic)
    X, y = reference.sample(5000)
    model = reference.regressor().fit(X + np.array([7, 0]), y)
    np.testing.assert_allclose(model.predict(X - [3, 0]), reference.fit(X, y)(X), atol=1e-8)


@pytest.mark.parametrize("with_zero", [False, True])
@pytest.mark.parametrize("far", [5, 70])
def test_modes_as_a_set(with_zero, far):
    k = [k for k in itertools.product(range(-3, 4), repeat=2) if int(not with_zero) <= abs(k[0]) + abs(k[1]) <= 3]
    reference = problem(2, modes=np.array([*k, (far, -far), (-far, far)]))
    X, y = reference.sample(400)
    np.testing.assert_allclose(reference.regressor().fit(X, y).predict(X), reference.fit(X, y)(X), atol=1e-8)


def test_a_few_frequencies_in_many_dimensions():
    units = np.eye(7, dtype=int)
    k = np.vstack([0 * units[:1], units, -units, units[1:] + units[:-1], -units[1:] - units[:-1]])
    lower, upper = [0.0] * 7, [1.0] * 7
    # The operator is a derivative along one axis, so its integrand varies along only two.
    nodes, w = gauss(lower[:2], upper[:2], 12)
    rule = np.pad(nodes, ((0, 0), (0, 5))), w
    terms = {(1, 0, 0, 0, 0, 0, 0): 1.0}
    reference = problem(1, terms=terms, lower=lower, upper=upper, modes=k, smoothness=4, rule=rule)
    X, y = reference.sample(500)
    np.testing.assert_allclose(reference.regressor().fit(X, y).predict(X), reference.fit(X, y)(X), atol=1e-8)


@pytest.mark.parametrize("d, n", [(1, 50_000), (2, 50_000), (3, 100)])
def test_targets_are_independent(d, n):
    reference = problem(d)
    X, y = reference.sample(n)
    Y = np.column_stack([y, 1e6 * y**2, -y])
    together = reference.regressor().fit(X, Y).predict(X)
    for column, values in zip(together.T, Y.T, strict=True):
        np.testing.assert_allclose(column, reference.regressor().fit(X, values).predict(X), atol=1e-8 * values.std())


def test_the_domain_is_inferred_from_rows_that_count():
    reference = problem(2)
    X, y = reference.sample(3000)
    model = reference.regressor(domain=None).fit(np.vstack([[99, 99], X]), np.r_[1e9, y], np.r_[0, np.ones(3000)])
    assert model.domain_ == pk.Box(X.min(axis=0), X.max(axis=0))
    np.testing.assert_allclose(
        model.predict(X), reference.regressor(domain=model.domain_).fit(X, y).predict(X), atol=1e-8
    )


def test_a_far_origin_costs_no_digits():
    reference = problem(2, fit_intercept=True)
    X, y = reference.sample(20_000)
    X, y, origin = np.round(X * 2**20) / 2**20, np.round(y * 2**20) / 2**20, 2.0**30
    moved = reference.regressor(domain=pk.Box(np.add(reference.lower, origin), np.add(reference.upper, origin)))
    expected = reference.regressor().fit(X, y).predict(X)
    np.testing.assert_allclose(moved.fit(X + origin, y + 2**20).predict(X + origin) - 2**20, expected, atol=1e-9)


@pytest.mark.parametrize("n", [20, 50_000])
def test_the_continuation_beyond_the_domain(n):
    reference = problem(1)
    X, y = reference.sample(500)
    model, expected = reference.regressor().fit(X, y), reference.fit(X, y)
    near, further, far = (np.linspace(-3 - margin, 1 + margin, n)[:, None] for margin in (0.39, 0.99, 20))
    np.testing.assert_allclose(model.predict(near), expected(near), atol=1e-8)
    with pytest.warns(pk.ExtrapolationWarning, match="row 0 of X") as caught:
        np.testing.assert_allclose(model.predict(further), expected(further), atol=1e-8)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=r"row 0 of X .* domain="):
        model.predict(far)
    np.testing.assert_allclose(model.field_.on_torus(far), expected(far), atol=1e-8)


def test_clones_pickles_and_searches():
    reference = problem(2)
    X, y = reference.sample(400)
    model = reference.regressor().fit(X, y)
    np.testing.assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert len(pickle.dumps(model)) < 8 * model.field_.basis.size**2 / 4  # no factor
    search = GridSearchCV(model.set_params(lambda_pde=0.0), {"lambda_sobolev": [1e-6, 1e3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"lambda_sobolev": 1e-6}


def test_an_ill_conditioned_system_is_right_or_refused():
    refused = 0
    for exponent in range(4, 26, 2):
        reference = problem(1, lambda_sobolev=10.0**-exponent, lambda_pde=0.0, modes=12)
        (X, y), (Z, _) = reference.sample(15), reference.sample(100, 1)
        try:
            found = reference.regressor().fit(X, y).predict(Z)
        except pk.IllConditionedError as error:
            assert "lambda_sobolev" in str(error)
            refused += 1
        else:
            expected = reference.fit(X, y)(Z)
            assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)
    assert 3 <= refused <= 7
