"""The objective of a linearised system: the same evidence and the same priors as for one field, in absolute units.

    −2 log evidence = R_min − Q_min + log det(T + P) − log det P − Σ rows · log weight

The weight of each kind of readings is the inverse of its noise variance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from physkern.assembly.linearised import Layout, Linearised, Squares
from physkern.inference import constants
from physkern.inference.evidence import Slopes
from physkern.inference.objective import Cost, rounded_v, wall
from physkern.inference.parameters import Parameter, Values
from physkern.inference.spectra import Component, total_log_density, total_slopes
from physkern.solvers.dense import Cholesky, product
from physkern.support.errors import IllConditionedError
from physkern.support.native import core


class Term(NamedTuple):
    """exp(values[name]) times a sum of squares. Readings have a count of rows, and beliefs have none."""

    name: str
    squares: Squares
    rows: int = 0
    likely_strength: float = constants.LIKELY_STRENGTH
    linear: Linearised | None = None  # from which the squares come, unless they are the same at every state

    def times(self, columns: np.ndarray) -> np.ndarray:
        out = np.zeros(columns.shape, order="F")
        out[self.squares.span] = product(self.squares.matrix, np.asfortranarray(columns[self.squares.span]))
        return out

    def force(self, theta: np.ndarray) -> np.ndarray:
        """Half the gradient."""
        force = self.times(theta[:, None])[:, 0]
        force[self.squares.span] -= self.squares.rhs
        return force

    def value(self, theta: np.ndarray) -> float:
        span, _, rhs, constant = self.squares
        return float((self.force(theta)[span] - rhs) @ theta[span]) + constant

    def trace_with(self, matrix: np.ndarray) -> float:
        return float(np.einsum("ij,ij", matrix[self.squares.span, self.squares.span], self.squares.matrix))


@dataclass(frozen=True)
class FieldPrior:
    components: tuple[Component, ...]
    axes: np.ndarray  # a mask
    parameters: Sequence[Parameter]  # of all the components, with their priors

    @classmethod
    def about(cls, components: tuple[Component, ...], axes: np.ndarray, values: Values) -> FieldPrior:
        """Sizes are likely to be near these values. So are the shapes of several components, which a few steps on a
        large system could not otherwise tell apart.
        """
        parameters = []
        for size, *shape in (component.parameters for component in components):
            parameters.append(size._replace(centre=values[size.name], spread=constants.SCALE_SPREAD))
            if len(components) > 1:
                shape = [each._replace(centre=values[each.name], spread=constants.ANCHORED_SHAPE) for each in shape]
            parameters += shape
        return cls(components, axes, parameters)

    @property
    def variance(self) -> float:
        """The likely one."""
        sizes = {component.size for component in self.components}
        return sum(math.exp(each.centre) for each in self.parameters if each.name in sizes)

    def turns(self, layout: Layout, field: int) -> np.ndarray:
        """Of each of its functions."""
        basis = layout.basis
        return layout.of_field(field, basis.per_function(basis.frequencies / basis.torus.stretch))[:, self.axes]

    def variances(self, layout: Layout, field: int, values: Values) -> np.ndarray:
        density = np.exp(total_log_density(self.components, self.turns(layout, field), values))
        return (density + 1e-30 * density.max()) / layout.basis.torus.stretch[self.axes].prod()


@dataclass(frozen=True)
class LinearModel:
    layout: Layout
    priors: Sequence[FieldPrior]
    terms: Sequence[Term]
    spreads: np.ndarray  # of the changes of the numbers
    parameters: Sequence[Parameter]  # that are free

    def with_numbers_held(self, mask: np.ndarray | bool = True) -> LinearModel:
        return replace(self, spreads=np.where(mask, 1e-9, 1) * self.spreads)

    def variances(self, values: Values) -> np.ndarray:
        """Under the spectra alone, which give the numbers none."""
        parts = [prior.variances(self.layout, field, values) for field, prior in enumerate(self.priors)]
        return np.concatenate([*parts, 0 * self.spreads])

    def precisions(self, values: Values) -> np.ndarray:
        variances = self.variances(values)
        variances[self.layout.numbers] = self.spreads**2
        for own, prior in zip(self.layout.slices, self.priors, strict=True):
            variances[own.start] += constants.LEVEL_VARIANCE * prior.variance
        return 1 / variances

    def shares(self, term: Term, variances: np.ndarray) -> np.ndarray:
        """Of its strength at unit weight. One with no field is measured against the spreads of the numbers."""
        shares = np.zeros(self.layout.size)
        shares[term.squares.span] = term.squares.matrix.diagonal()
        has_fields = shares[: self.layout.numbers.start].any()
        return (
            shares * (variances if has_fields else np.r_[variances[: self.layout.numbers.start], self.spreads**2])
            + 1e-300
        )


class _Derivatives(NamedTuple):
    slopes: Slopes
    movements: np.ndarray  # of θ along each parameter, up to the sign
    dimension: float


class Mode:
    """The most probable coefficients at some values of the parameters. The objective there costs more, and waits."""

    def __init__(self, model: LinearModel, values: Values) -> None:
        self.model = model
        self.values = values
        self.x = np.array([values[parameter.name] for parameter in model.parameters])
        _, self._centres, self._spreads, self.lows, self.highs = map(np.array, zip(*model.parameters, strict=True))
        self.converged = False
        self.steps = 0
        self.step_cost = 2.0 * model.layout.size**3
        self.tolerance = constants.TOLERANCE_PER_FUNCTION * model.layout.size
        self.precisions = model.precisions(values)
        self._weighted = [(math.exp(values[term.name]), term) for term in model.terms]
        self.factor, self.theta = self._solved(self._weighted)

    def _solved(self, weighted: list[tuple[float, Term]]) -> tuple[Cholesky, np.ndarray]:
        matrix, rhs = np.zeros((len(self.precisions),) * 2, order="F"), np.zeros(len(self.precisions))
        for weight, term in weighted:
            span, own, own_rhs, _ = term.squares
            core.add_lower(matrix[span, span], weight, own)
            rhs[span] += weight * own_rhs
        np.einsum("ii->i", matrix)[:] += self.precisions
        factor = Cholesky(matrix)
        return factor, factor.solve(rhs[:, None])[:, 0]

    @cached_property
    def _prior(self) -> tuple[Cholesky, np.ndarray]:
        return self._solved([(weight, term) for weight, term in self._weighted if not term.rows])

    @property
    def determinants(self) -> float:
        return self.factor.log_determinant() - self._prior[0].log_determinant()

    @cached_property
    def value(self) -> float:  # type: ignore[override]
        value, mean = self.determinants, self._prior[1]
        for weight, term in self._weighted:
            if term.rows:  # P(θ − mean) is the readings' pull, so no large penalty has to cancel
                value += weight * (term.value(self.theta) - (self.theta - mean) @ term.force(self.theta))
                value -= term.rows * math.log(weight)
        value += float(np.sum(((self.x - self._centres) / self._spreads) ** 2))
        return value + sum(cost.value for cost, _ in self._priors_on_strengths)

    def moved_to(self, x: np.ndarray) -> Mode | None:
        names = (parameter.name for parameter in self.model.parameters)
        return solvable(self.model, {**self.values, **dict(zip(names, x.tolist(), strict=True))})

    @cached_property
    def _index(self) -> dict[str, int]:
        return {parameter.name: index for index, parameter in enumerate(self.model.parameters)}

    @cached_property
    def _variance_slopes(self) -> np.ndarray:
        """Of the log variances under the spectra, with a row per parameter."""
        layout = self.model.layout
        slopes = np.zeros((len(self.x), layout.size))
        for field, prior in enumerate(self.model.priors):
            rows = [self._index[parameter.name] for parameter in prior.parameters]
            slopes[rows, layout.slices[field]] = total_slopes(prior.components, prior.turns(layout, field), self.values)
        return slopes

    @cached_property
    def _priors_on_strengths(self) -> list[tuple[Cost, np.ndarray]]:
        """Each with the gradient of its strength."""
        variances, found, strengths, gradients = self.model.variances(self.values), [], [], []
        for weight, term in self._weighted:
            shares = self.model.shares(term, variances)
            strengths.append(math.log(weight * shares.sum()))
            gradients.append(self._variance_slopes @ shares / shares.sum())
            if term.name in self._index:
                gradients[-1][self._index[term.name]] += 1
                if not term.rows:
                    cost = rounded_v(strengths[-1] - term.likely_strength, constants.TRUST, constants.DOUBT)
                    found.append((cost, gradients[-1]))
        total = float(np.logaddexp.reduce(strengths))
        stiffness = 2 + 0.2 * min(sum(term.rows for term in self.model.terms), len(variances))
        return [*found, (wall(total - constants.STRONGEST, stiffness), np.exp(np.array(strengths) - total) @ gradients)]

    @cached_property
    def _derivatives(self) -> _Derivatives:
        """The Hessian is the average information, in which each kind of readings stands apart."""
        (prior, mean), theta = self._prior, self.theta
        relative = self._variance_slopes * self.model.variances(self.values) * self.precisions**2
        forces, gradient = -relative * theta, 2 * (self.x - self._centres) / self._spreads**2
        curvatures = 2 / self._spreads**2
        change = self.factor.inverse()
        spent = {term.name: weight * term.trace_with(change) for weight, term in self._weighted if term.rows}
        change -= prior.inverse()
        gradient -= relative @ (theta**2 - mean**2 + change.diagonal())
        for weight, term in (pair for pair in self._weighted if pair[1].name in self._index):
            index = self._index[term.name]
            if term.rows:
                misfit = weight * term.value(theta)
                gradient[index] += misfit + spent[term.name] - term.rows
                curvatures[index] += max(misfit, term.rows - spent[term.name], 1)
            else:
                forces[index] = weight * term.force(theta)
                gradient[index] += (forces[index] + weight * term.force(mean)) @ (theta - mean)
                gradient[index] += weight * term.trace_with(change)
        movements = self.factor.solve(forces.T)
        moves = prior.solve(forces.T)
        pushes = np.sum([weight * term.times(moves) for weight, term in self._weighted if term.rows], axis=0)
        information = product(movements.T, np.asfortranarray(pushes))
        information = (information + information.T) / 2 + np.diag(curvatures)
        for cost, direction in self._priors_on_strengths:
            gradient += cost.slope * direction
            information += cost.curvature * np.outer(direction, direction)
        del vars(self)["_prior"]  # its factor is as large as ours
        return _Derivatives(Slopes(gradient, information), movements, sum(spent.values()))

    @property
    def slopes(self) -> Slopes:
        return self._derivatives.slopes

    @property
    def deviations(self) -> np.ndarray:
        """Independent changes of θ that the uncertainty of the parameters brings, to first order."""
        curvatures, directions = np.linalg.eigh(self.slopes.information / 2)
        return self._derivatives.movements @ (
            directions / np.sqrt(np.maximum(curvatures, 0) + constants.WIDEST_DOUBT**-2)
        )

    @property
    def dimension(self) -> float:
        """The trace of the hat matrix, which comes with the slopes."""
        return self._derivatives.dimension


def solvable(model: LinearModel, values: Values) -> Mode | None:
    """With its objective; or None where the system is singular in double precision."""
    try:
        mode = Mode(model, values)
        return mode if math.isfinite(mode.value) else None
    except IllConditionedError:
        return None
