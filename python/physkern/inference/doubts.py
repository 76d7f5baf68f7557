"""What the error bars owe to the search: the uncertainty of its parameters, and the waves that it left out."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.special

from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.exact import ExactPoint
from physkern.inference.model import Model
from physkern.inference.objective import Candidate, evaluate
from physkern.inference.optimiser import minimise
from physkern.inference.resolution import ranked, under_physics
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.solvers.dense import product
from physkern.spaces.basis import Basis, is_new
from physkern.spaces.space import Space
from physkern.support.rows import Rows

_PROBES = 15
_RESIDUAL_PROBES = 4096


@dataclass(frozen=True)
class Doubts:
    inflation: float = 1.0  # of the variance, for its own uncertainty
    deviations: Field | None = None  # independent changes of the fit, as (function, change, target)
    tail: tuple[Basis, np.ndarray] | None = None  # waves beyond the basis, and the variance of each function
    unknowns_std: dict[str, float] = field(default_factory=dict)
    spectrum: tuple[Basis, np.ndarray] | None = None  # the same for the basis itself, before any row

    @classmethod
    def of(cls, best: Candidate, outside: np.ndarray | float = 0.0) -> Doubts:
        """`outside` is the precision that other rows give to the unknowns."""
        point, model = best.point, best.model
        spectrum = model.basis, model.spectral(point.variances)[: model.basis.size]
        # The noise is a mean over all the rows, but only `point.count` of them are free to show it.
        bias = model.count / max(point.count, 1)
        spare = math.inf if model.known_noise else model.count - point.dimension - 1
        if not isinstance(point, ExactPoint) or not model.parameters:
            return cls(bias * student_inflation(spare), None, _tail(point), {}, spectrum)
        root = _covariance_root(best, _profile_correction(best) + outside)
        # After Satterthwaite, a variance whose logarithm has the variance 2 / ν is as good as one from ν rows.
        freedom = 2 / (2 / max(spare, 1) + _uncertainty_of_variances(point, root))
        root *= math.sqrt(bias * student_inflation(spare))
        errors = _standard_errors(point, root)
        return cls(bias * student_inflation(freedom), _deviations(point, root), _tail(point), errors, spectrum)

    def with_surprises(self, point: Point, rows: np.ndarray) -> Doubts:
        """Near rows that the prior could not foresee, the field is as uncertain as a jackknife of those rows shows."""
        if self.deviations is None or not isinstance(point, ExactPoint) or not len(rows):
            return self
        known = self.deviations.coefficients
        added = np.zeros((len(known), len(rows), known.shape[2]))
        added[: len(point.theta)] = point.influences(rows)
        return replace(self, deviations=Field(self.deviations.space, np.concatenate([known, added], axis=1)))

    def with_unresolved(self, point: Point) -> Doubts:
        """A basis that is too small to obey the equation biases its unknowns, by more the larger its residual is."""
        problem, values = point.model.problem, point.model.unknowns(point.values)
        if problem.operator is None:
            return self
        points = problem.domain.scatter(_RESIDUAL_PROBES)
        residual = np.linalg.norm(problem.residuals(point.field, values, points)[0])
        errors = dict(self.unknowns_std)
        for name in errors.keys() & {unknown.name for unknown in problem.operator.unknowns}:
            moved = problem.operator.substitute(values | {name: values[name] + errors[name]})
            change = point.field.at(Rows.at(points), moved - problem.operator.substitute(values), anywhere=True)
            if size := np.linalg.norm(change) / math.sqrt(len(points)):
                errors[name] *= math.hypot(1, constants.UNRESOLVED_SHARE * residual / size)
        return replace(self, unknowns_std=errors)

    @staticmethod
    def of_unknowns(best: Candidate) -> tuple[dict[str, float], np.ndarray]:
        """Their parameters' values, and the precision matrix of those."""
        names = best.model.free_unknowns
        root = _covariance_root(best, _profile_correction(best))[: len(names), : len(names)]
        return {name: best.point.values[name] for name in names}, np.linalg.inv(root @ root.T)


def student_inflation(freedom: float) -> float:
    """Of a variance: Student's law with these degrees of freedom, as the normal law with the same 95% interval."""
    freedom = max(freedom, constants.FEWEST_SPARE_ROWS)
    return float(scipy.special.stdtrit(freedom, 0.975) / scipy.special.ndtri(0.975)) ** 2


def _uncertainty_of_variances(point: ExactPoint, root: np.ndarray) -> float:
    """The variance that the spectra and the shared errors leave in the log of the fit's own, among the rows."""
    model, tiny = point.model, np.finfo(float).tiny
    probes, rows = model.problem.domain.scatter(_PROBES), model.task.source.sample
    if rows is not None:
        probes = probes.clip(*rows.bounds())
    features = model.space(point.values).features(Rows.at(probes), IDENTITY, anywhere=True).T
    gains = point.solver.solve(features)
    of_prior = point.precisions[:, None] * gains**2
    changes = product(point.variance_slopes, of_prior)
    names = [parameter.name for error in point.hypothesis.errors for parameter in error.parameters]
    for term, weight, _ in point.readings:
        for index, name in point.free_among([name for name in names if name in term.quadratic.shapes]):
            assert term.design is not None
            designs = term.design.either_side(point.values, name)
            ahead, behind = ((product(design.features, gains) ** 2).sum(axis=0) for design in designs)
            changes[index] -= weight * (ahead - behind) / (2 * constants.STEP)
    variances = np.maximum(np.einsum("kp,kp->p", features, gains), of_prior.sum(axis=0)) + tiny
    slopes = (changes / variances).T + point.slopes.noise
    return float(np.median(np.sum((slopes @ root) ** 2, axis=1))) + tiny


def _covariance_root(best: Candidate, outside: np.ndarray) -> np.ndarray:
    """Laplace's approximation. It is lower triangular, and unknowns come first, so that few columns move them."""
    model = best.model
    # Where the rows say nothing, a parameter keeps the spread of its range.
    spreads = np.minimum((model.highs - model.lows) / math.sqrt(12), constants.WIDEST_DOUBT)
    precision = best.slopes.information / 2
    precision[: len(outside), : len(outside)] += outside
    curvatures, directions = np.linalg.eigh(precision * np.outer(spreads, spreads))
    root = spreads[:, None] * directions / np.sqrt(1 + np.maximum(curvatures, 0))
    return np.asarray(np.linalg.qr(root.T, "r")).T


def _profile_correction(best: Candidate) -> np.ndarray:
    """What to add to the precision of the unknowns, so that each one's spread is that of its profile.

    The other parameters can make up for a wrong value far better than the curvature foresees.
    """
    count = len(best.model.free_unknowns)
    root = _covariance_root(best, np.zeros((count, count)))
    covariance = root[:count] @ root.T
    factors = np.ones(count)
    for index, row in enumerate(covariance):
        step = constants.PROFILE_ERRORS * row / math.sqrt(row[index])
        factors[index] = max(_steps_to_rise(best, index, side * step) for side in (-1, 1))
    own = covariance[:, :count]
    return np.linalg.inv(own * np.outer(factors, factors)) - np.linalg.inv(own)


def _steps_to_rise(best: Candidate, index: int, step: np.ndarray) -> float:
    """At least 1. The objective is −2 log p, so it rises by k² at k standard errors."""
    model, name, wanted = best.model, best.model.parameters[index].name, constants.PROFILE_ERRORS**2
    held, steps = Model(model.task, model.hypothesis, [name]), 1.0
    values = dict(zip(model.index, np.clip(best.x + step, model.lows, model.highs).tolist(), strict=True))
    for _ in range(constants.PROFILE_WIDENINGS):
        values[name] = best.x[index] + steps * step[index]
        start = evaluate(held, {**best.point.values, **values})
        if start is None or not model.lows[index] <= values[name] <= model.highs[index]:
            break
        latest = minimise(start, tolerance=wanted / 10)
        if (rise := latest.value - best.value) > 0.7 * wanted:
            break
        steps *= min(2, math.sqrt(wanted / max(rise, 1)))
        values = dict(latest.point.values)
    return steps


def _deviations(point: ExactPoint, root: np.ndarray) -> Field:
    """The change of the fit along each column of the root, to first order."""
    model, space = point.model, point.model.space(point.values)
    blocks, parts = list(space.blocks), [np.einsum("ikt,ij->kjt", point.movements(), root)]
    # An unknown also changes the waves from the faces themselves.
    waves = point.theta[model.basis.size : model.slices[len(point.hypothesis.faces)].stop, None]
    for index, name in point.free_among(list(model.space.shapes)):
        for sign, moved in zip((1, -1), model.space.either_side(point.values, name), strict=True):
            blocks += moved.blocks[1 : 1 + len(point.hypothesis.faces)]
            parts.append(sign / (2 * constants.STEP) * waves * root[index, :, None])
    return Field(Space(space.basis, *blocks[1:]), np.concatenate(parts))


def _standard_errors(point: Point, root: np.ndarray) -> dict[str, float]:
    model, errors = point.model, {}
    for (name, low, high), value in zip(model.problem.unknowns, model.unknowns(point.values).values(), strict=True):
        for index, _ in point.free_among([f"unknown {name}"]):
            errors[name] = float(np.linalg.norm(root[index])) * (value if low > 0 else (high - low) / 4)
    return errors


def _tail(point: Point) -> tuple[Basis, np.ndarray] | None:
    """What the spectrum gives to the next waves, less what the physics forbids. The rows took them for noise."""
    model, hypothesis = point.model, point.hypothesis
    if (rows := model.task.source.sample) is not None and np.array_equal(*rows.bounds()):
        return None  # rows at a single point take no wave for noise
    torus, known = model.basis.torus, model.basis.frequencies
    least = constants.LEAST_VARIANCE * constants.TAIL_DEPTH
    most = len(known) + min(3 * len(known), constants.MOST_EXACT)
    waves = ranked(hypothesis.components, point.values, torus.stretch, least, most)
    waves = waves[is_new(waves.frequencies, known) & waves.frequencies.any(axis=1)][: most - len(known)]
    if not len(waves.frequencies):
        return None
    waves = under_physics(model.task, hypothesis, torus, waves)
    waves = waves[np.lexsort(waves.frequencies.T[::-1])]
    tail = Basis(torus, waves.frequencies)
    variances = tail.per_function(waves.variances)
    return tail, variances * min(1, model.count / variances.sum())
