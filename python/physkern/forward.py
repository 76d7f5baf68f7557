"""Noise-free forward problems: the search for a basis that resolves the solution."""

import itertools
import math
from typing import Any

import numpy as np

from physkern.coupled.collocation import SHELL, UNSETTLED, Attempt, Collocation, LinearCollocation, NewtonCollocation
from physkern.coupled.statement import System, as_linear
from physkern.inference.problem import Problem
from physkern.model.axes import Axes
from physkern.model.domains import Domain
from physkern.model.domains.base import as_domain
from physkern.model.operators import IDENTITY
from physkern.results.field import Solution
from physkern.spaces.basis import Basis
from physkern.spaces.torus import Torus
from physkern.support.arguments import integer, is_auto, number
from physkern.support.errors import ConvergenceError, ResolutionWarning, warn
from physkern.support.progress import progress
from physkern.support.times import check_kinds

_FIRST_MODES = {1: 10, 2: 5, 3: 3}
_DISAGREEMENT = 0.05  # a residual that no corner or kink leaves
_UNDETERMINED = 1e7  # amplification at which rounding errors, and no longer the conditions, pick the solution
# On a torus four times the width, a slowly varying solution gains 25 times per mode and not 6. An oscillating one needs
# twice the modes there, and one with a nearby singularity soon meets rounding errors. So each axis tries both.
_WIDE = 4


def solve(
    operator: Any,
    domain: Domain,
    conditions: Any,
    source: Any = None,
    *,
    tolerance: float = 1e-10,
    modes: Any = "auto",
    max_functions: int = 6000,
) -> Solution:
    """Solve `operator` f = `source` on the domain, subject to the conditions.

    The basis grows, each axis as it needs, until `error_estimate` is below `tolerance`. Terms are balanced whatever
    their units; a number given as a condition's `weight` multiplies its balanced weight.

    Parameters
    ----------
    operator : Operator, Expression, or a list of them
        Nonlinear ones take Newton steps from level fields.
    domain : Domain
        Where the equations hold.
    conditions : list of Condition
        Enough to fix the solution.
    source : number, function of points, Expression, or None
        The right-hand side of a single equation.
    tolerance : float
        Of the relative error.
    modes : int, one per axis, or "auto"
        The highest frequency on each axis.
    max_functions : int
        Of all fields together.

    Raises
    ------
    ValueError
        If the conditions leave the solution undetermined.
    ConvergenceError
        If Newton's method does not settle.

    Warns
    -----
    ResolutionWarning
        If it stalls or meets `max_functions`. The best solution so far is returned.

    Examples
    --------
    >>> disk = pk.Ball([0, 0], 1)
    >>> pk.solve(pk.laplacian(2), disk, [pk.Condition.dirichlet(disk, 0)], source=-4)([[0.6, 0]]).round(9)
    array([0.64])
    """
    problem = _collocation(operator, as_domain(domain), source, conditions)
    tolerance, most = number(tolerance, "tolerance"), integer(max_functions, "max_functions")
    if is_auto(modes):
        best, reason = _refine(problem, tolerance, most)
    else:
        best, reason = problem.attempt(Basis.from_setting(Torus.around(domain), modes), tolerance), "modes was fixed"
    if not best.has_settled:
        raise ConvergenceError(UNSETTLED)
    if best.amplification > _UNDETERMINED:
        raise ValueError(
            "the conditions do not determine the solution in double precision: one is missing or has too few points, "
            "the problem is at a resonance, or the solution grows over 1e7 times from them. "
            "For sparse or noisy readings, use PhysicsInformedRegressor"
        )
    if not best.error <= tolerance:
        warn(
            f"solve reached an estimated error of {best.error:.1e} (residual {best.solution.residual:.1e}) with modes "
            f"up to {best.solution.basis.extent}, short of the tolerance of {tolerance:.0e}: {reason}",
            ResolutionWarning,
        )
    return best.solution.on(domain)


def _collocation(operator: Any, domain: Domain, source: Any, conditions: Any) -> Collocation:
    if (linear := as_linear(operator, source, conditions, ())) is not None:
        return LinearCollocation(
            Problem.checked(IDENTITY if linear[0] is None else linear[0], domain, linear[1], conditions)
        )
    check_kinds(domain.kinds, (), "domain")
    stated = operator if isinstance(operator, list | tuple) else [operator]
    names = next((each.names for each in stated if getattr(each, "names", None)), None)
    return NewtonCollocation(System.checked(operator, source, conditions, (), domain, Axes(names)))


def _refine(problem: Collocation, tolerance: float, most: int) -> tuple[Attempt, str]:
    """The best attempt, and why it is the last if it falls short."""
    domain, most = problem.domain, most // problem.copies

    def basis_of(modes: np.ndarray, stretch: np.ndarray) -> Basis:
        return Basis.ellipsoid(Torus.around(domain, stretch), modes + 0.5)

    modes, stretch = np.full(domain.dimension, _FIRST_MODES.get(domain.dimension, 2)), np.full(domain.dimension, 2)
    latest = problem.attempt(basis_of(modes, stretch), tolerance)
    for axis in np.argsort(-latest.needs):
        if not domain.periodic[axis] and latest.error > tolerance and latest.needs[axis] > 1:
            wider = np.where(np.arange(len(stretch)) == axis, _WIDE, stretch)
            trial = problem.attempt(basis_of(modes, wider), tolerance)
            if trial.solution.residual < min(0.05, latest.solution.residual) and not trial.at_rounding:
                latest, stretch = trial, wider

    best = latest
    stalls = stuck_for = 0
    for _ in progress(itertools.count(), "solving"):
        if best.error <= tolerance:
            break
        if latest.amplification > _UNDETERMINED and latest.solution.residual < 1e-6:
            return (best, "the conditions have too few points for more modes") if best.error < 1e-3 else (latest, "")
        if stalls == 2:
            return best, "more modes no longer help. A corner, a kink or conditions that disagree can cause that"
        if latest.at_rounding and latest.solution.residual > 1e-9:
            stretch = np.full_like(stretch, 2)
        growth = _growth(latest, modes, tolerance)
        while growth.max() > 0 and (basis := basis_of(modes + growth, stretch)).size > most:
            growth = np.minimum(growth, growth.max() - 1)
        if growth.max() == 0 or (basis.size > most / 1.3 and basis.size < 1.15 * latest.solution.basis.size):
            stuck = ", or its conditions disagree" if best.solution.residual > 1e-2 else ""
            return best, f"it needs more than max_functions={most * problem.copies}{stuck}"
        modes, previous, latest = modes + growth, latest, problem.attempt(basis, tolerance)
        # While the residual is large or the basis small, it may simply not have reached the solution's frequencies yet.
        stalled = latest.error > previous.error / 2 and latest.solution.residual < 0.1 and basis.size > most / 10
        stalls = stalls + 1 if stalled else 0
        is_stuck = latest.solution.residual > max(_DISAGREEMENT, previous.solution.residual / 2)
        stuck_for = stuck_for + 1 if is_stuck and problem.has_reach(previous.solution.basis) else 0
        if stuck_for == 2:
            return best, "more modes no longer help, so its conditions disagree with each other or with the equation"
        best = min(best, latest, key=lambda attempt: attempt.error)
    return best, ""


def _growth(attempt: Attempt, modes: np.ndarray, tolerance: float) -> np.ndarray:
    """Modes to add on each axis: what its rate of convergence calls for, up to half as many again."""
    needs, limit = attempt.needs, modes // 2 + 2
    shares = needs / needs.max() if needs.any() else np.ones(len(needs))
    # An idle axis's outermost modes still soak up some of the misfit.
    active = (shares > 0.5) | ((shares > 0.03) & (needs > 0.7))
    # Where no rate shows, take that of a solution that needs about as many modes as there are.
    rate = math.log(needs.max()) / SHELL if needs.max() > 2 else min(0.35, 12 / modes.max())
    excess = 3 * attempt.error / tolerance * shares * active
    wanted = np.log(excess.clip(min=1)) / rate
    return np.ceil(wanted / max(1, (wanted / limit).max())).astype(int)
