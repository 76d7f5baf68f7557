"""Conjugate gradients against the factor, and what stands in for the factor above it."""

import numpy as np
import physkern as pk
import pytest
from physkern.inference import constants, covariance
from physkern.inference.systems import resolve_solver
from physkern.solvers.cg import ConjugateGradients
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from reference import problem
from test_defaults import readings, squared_error
from test_physics import SHAPES, VARIABLE, source

CASES = {
    "1d": (problem(1, modes=1200, length_scale=0.05), {}),
    "2d": (problem(2, modes=(20, 25), length_scale=0.1), {}),
    "a sparse set": (problem(1, modes=np.r_[-900, -300:301, 900][:, None], length_scale=0.05), {}),
    "3d": (problem(3, modes=6, length_scale=0.2), {}),
    "strong physics": (problem(2, modes=20, lambda_pde=10.0), {}),
    "no intercept, periodic": (problem(2, modes=20, periodic=[True, False], length_scale=0.1), {}),
    "domain norm": (problem(2, modes=14, norm="domain", fit_intercept=True, lambda_sobolev=1e-4), {}),
    "everything": (
        problem(2, terms=VARIABLE, lower=[0, 0], upper=[2, 2], modes=18, fit_intercept=True),
        {
            "domain": SHAPES["disk"][0],
            "source": source,
            "conditions": pk.Condition.neumann(SHAPES["disk"][0], 1, weight=0.01),
        },
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_field_is_the_factors_to_the_stated_tolerance(case):
    reference, changes = CASES[case]
    X, y = reference.sample(20_000)
    Y = np.column_stack([y, 0 * y, 1e3 * y**2])
    direct, iterative = (reference.regressor(solver=solver, **changes).fit(X, Y) for solver in ("cholesky", "cg"))
    Z = direct.domain_.scatter(2000)
    errors = np.sqrt(np.mean((iterative.predict(Z) - direct.predict(Z)) ** 2, axis=0))
    assert (errors <= 2e-6 * np.maximum(Y.std(axis=0), 1)).all()
    np.testing.assert_allclose(iterative.noise_std_, direct.noise_std_, rtol=1e-4)


def test_not_converging_is_never_silent(monkeypatch):
    reference, solve = CASES["2d"][0], ConjugateGradients.solve
    monkeypatch.setattr(ConjugateGradients.__init__, "__defaults__", (300,))
    for patience, outcome in ((2, pytest.raises(pk.ConvergenceError)), (70, pytest.warns(pk.ConvergenceWarning))):
        monkeypatch.setattr(solve, "__defaults__", (None, patience))
        with outcome:
            reference.regressor(solver="cg").fit(*reference.sample(20_000))


@pytest.mark.parametrize("operator", [None, pk.partials(2)[0]])
def test_approximate_error_bars(monkeypatch, operator):
    monkeypatch.setattr(covariance, "_EXACT_FUNCTIONS", 1000)
    reference = problem(2, modes=28, length_scale=0.03, lambda_pde=1e-8, lambda_sobolev=1e-4)
    (X, y), (Z, _) = reference.sample(100_000), reference.sample(300, 1)
    direct, iterative = (reference.regressor(solver=solver).fit(X, y) for solver in ("cholesky", "cg"))
    ratios = iterative.predict(Z, True, operator)[1] / direct.predict(Z, True, operator)[1]
    assert np.median(abs(ratios - 1)) < 0.05
    assert iterative.effective_dimension_ == pytest.approx(direct.effective_dimension_, rel=0.07)
    spread = iterative.sample_fields(400, 0)(Z, operator).std(axis=1) / direct.predict(Z, True, operator)[1]
    assert np.median(spread) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("d, modes, solver", [(2, 38, "cholesky"), (2, 39, "cg"), (5, 3, "cg"), (6, None, "cholesky")])
def test_iteration_is_chosen_only_where_its_grid_is_small(d, modes, solver):
    torus = Torus.around(pk.Box([0] * d, [1] * d))
    basis = Basis.ellipsoid(torus, np.full(d, 3.4)) if modes is None else Basis.box(torus, [modes] * d)
    assert resolve_solver("auto", basis) == solver


def test_defaults_in_many_dimensions_stop_at_their_budget(monkeypatch):
    monkeypatch.setattr(constants, "MOST_EXACT", 800)
    monkeypatch.setattr(constants, "LARGEST_GRID_BEYOND", 100_000)
    cube = pk.Box([0] * 5, [1] * 5)
    X, y = readings(20_000, lambda X: np.sin(6 * X).prod(axis=1) + np.sin(20 * X).sum(axis=1), domain=cube)
    with pytest.warns(pk.ResolutionWarning):
        model = pk.PhysicsInformedRegressor().fit(X, y)
    assert model.field_.basis.size <= 800


def test_defaults_cross_into_a_large_basis():
    rng = np.random.default_rng(1)
    waves, phases, square = rng.normal(0, 55, (2, 60)), rng.uniform(0, 7, 60), pk.Box([0, 0], [1, 1])

    def field(X):
        return np.cos(X @ waves + phases).sum(axis=1) / 30**0.5

    model = pk.PhysicsInformedRegressor(domain=square).fit(*readings(100_000, field, domain=square))
    assert model.field_.basis.size > 2 * constants.MOST_EXACT
    assert model.noise_std_ == pytest.approx(0.1, rel=0.02)
    assert squared_error(model, field) < 1.3 * 0.01 * model.effective_dimension_ / 100_000 < 1e-3
