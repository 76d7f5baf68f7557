"""Seeded property tests over operators, domains, weights, chunkings and solvers."""

import numpy as np
import physkern as pk
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Reference, build, problem

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def terms_in(d):
    orders = st.tuples(*[st.integers(0, 2)] * d).filter(lambda alpha: sum(alpha) <= 2)
    return st.dictionaries(orders, st.integers(-8, 8).filter(bool).map(lambda c: c / 4), min_size=1, max_size=4)


@st.composite
def references(draw):
    d = draw(st.integers(1, 3))
    lower = np.array(draw(st.tuples(*[st.floats(-50, 50)] * d)))
    return Reference(
        terms=draw(terms_in(d)),
        lower=lower,
        upper=lower + draw(st.tuples(*[st.floats(0.5, 4)] * d)),
        modes=draw(st.tuples(*[st.integers(0, [40, 6, 2][d - 1])] * d)),
        smoothness=draw(st.integers(2, 3)),
        lambda_sobolev=draw(powers_of_ten(-7, 0)),
        lambda_pde=draw(st.just(0.0) | powers_of_ten(-6, -1)),
        length_scale=draw(st.tuples(*[powers_of_ten(-1, 0)] * d)),
        fit_intercept=draw(st.booleans()),
        periodic=draw(st.tuples(*[st.booleans()] * d)),
    )


@seeded
@given(terms_in(2), terms_in(2), terms_in(2))
def test_operators_form_a_commutative_ring(a, b, c):
    a, b, c = build(a), build(b), build(c)
    assert (a + b) * c == c * a + c * b
    assert (a * b) * c == a * (b * c)
    assert a - b + b == a


@seeded
@given(references(), powers_of_ten(0, 4), st.sampled_from(["cholesky", "cg"]), st.lists(st.floats(0, 1), max_size=4))
def test_any_problem_in_any_chunks_by_any_solver(reference, n, solver, cuts):
    X, y = reference.sample(int(n))
    w, model = np.random.default_rng(1).exponential(size=len(y)), reference.regressor(solver=solver)
    for rows in np.split(np.arange(len(y)), sorted(int(cut * len(y)) for cut in cuts)):
        if len(rows):
            model.partial_fit(X[rows], y[rows], w[rows])
    np.testing.assert_allclose(model.predict(X), reference.fit(X, y, w)(X), atol=1e-7 if solver == "cholesky" else 2e-5)


@seeded
@given(st.lists(st.floats(0.3, 1), min_size=3, max_size=12), st.floats(0, 6), terms_in(2))
def test_a_polygons_closed_form_is_its_quadrature(radii, turn, terms):
    angles = turn + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    star = pk.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * np.array(radii)[:, None])
    one, common = pk.coefficient(lambda X: np.ones(len(X))), {"smoothness": 2, "lambda_sobolev": 1e-3, "lambda_pde": 1}
    closed, by_rule = (
        pk.PhysicsInformedKernel(operator, domain=star, modes=4, **common)(star.scatter(20))
        for operator in (build(terms), one * build(terms))
    )
    np.testing.assert_allclose(by_rule, closed, atol=1e-9 * closed.max())


def test_the_answer_never_jumps_with_the_number_of_rows():
    """Repeating rows changes no fit, but carries the pass over every block edge and change of route."""
    for d in (1, 2, 3):
        X, y = problem(d).sample(3)
        expected = problem(d).fit(X, y)(X)
        for copies in np.unique(np.geomspace(1, 150_000, 36).astype(int)):
            many = np.tile(X, (copies, 1))
            found = problem(d).regressor().fit(many, np.tile(y, copies)).predict(many)
            np.testing.assert_allclose(found, np.tile(expected, copies), atol=1e-8)
