"""The posterior of a system, by Laplace's approximation about the fields at which the iteration settled."""

import functools
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from physkern.coupled.iteration import Settled, most_probable
from physkern.coupled.start import probes
from physkern.coupled.statement import Relation, System, place_of, rows_of
from physkern.coupled.tallies import Tallies
from physkern.inference.answer import Answer
from physkern.inference.diagnostics import ends_of_ranges
from physkern.inference.doubts import student_inflation
from physkern.inference.posterior import Posterior
from physkern.inference.problem import Settings
from physkern.inference.request import Request
from physkern.model.atoms import Jet
from physkern.model.expressions import Expression
from physkern.results.field import Applied, Field
from physkern.results.summary import Summary
from physkern.solvers.dense import product
from physkern.spaces.basis import Basis
from physkern.support.memory import require_memory, row_blocks
from physkern.support.rows import Rows


class CoupledPosterior(Posterior):
    def __init__(self, settled: Settled, observed: Any, inflation: float) -> None:
        self.field = settled.state.field(observed)
        self._state = settled.state
        self._factor = settled.mode.factor
        self._deviations = settled.deviations
        self._dimension = settled.dimension
        self._observed = observed
        self._inflation = inflation

    @property
    def noise_variance(self) -> np.ndarray:
        return np.ones(1)

    @property
    def effective_dimension(self) -> float:
        return self._dimension

    def _roots(self, rows: Rows, expression: Any) -> np.ndarray:
        """Columns whose products are covariances."""
        return self._whitened(self._state.linearised(Relation("", expression), rows).features(self._state.layout).T)

    def _whitened(self, columns: np.ndarray) -> np.ndarray:
        moved = product(self._deviations.T, columns)
        return math.sqrt(self._inflation) * np.vstack([self._factor.whiten(columns), moved])

    def variance(self, rows: Rows, operator: Applied) -> np.ndarray:
        expressions = operator if isinstance(operator, tuple) else [operator]
        variance = np.empty((len(rows), len(expressions)))
        for column, expression in zip(variance.T, expressions, strict=True):
            for part in row_blocks(len(rows), self._factor.order):
                column[part] = (self._roots(rows[part], expression) ** 2).sum(axis=0)
        return variance

    def between(self, left: Rows, right: Rows, operator: Applied) -> np.ndarray:
        expressions = operator if isinstance(operator, tuple) else [operator]
        return np.stack([product(self._roots(left, each).T, self._roots(right, each)) for each in expressions], axis=-1)

    def number_variances(self) -> np.ndarray:
        layout = self._state.layout
        units = np.eye(layout.size, len(self._state.numbers), -layout.numbers.start, order="F")
        return (self._whitened(units) ** 2).sum(axis=0)

    def draw(self, count: int, rng: np.random.Generator) -> Field:
        require_memory(3 * count * self.field.coefficients.size, f"count={count:,} draws", "lower count")
        draws = self._factor.draw(count, rng) + self._deviations @ rng.standard_normal(
            (self._deviations.shape[1], count)
        )
        return self._state.field(self._observed, math.sqrt(self._inflation) * draws)


class SystemAnswer(Answer):
    def __init__(self, request: Request, system: System) -> None:
        super().__init__(request)
        self.system = system

    @property
    def sobolev(self) -> tuple[Settings, Basis]:
        raise AttributeError("no single Sobolev norm describes a system, a nonlinear equation or a point source")

    def physics_gain(self) -> None:
        """Without its equations, a system has no counterpart to compare with."""

    @property
    def equations(self) -> Expression | list[Expression] | None:
        """With numbers for the unknowns."""
        found = [equation.substitute(self.unknowns) for equation in self.system.stated]
        return found[0] if len(found) == 1 else found or None

    @abstractmethod
    def summary(self, rows: int, noise_std: np.ndarray) -> Summary: ...


class CoupledAnswer(SystemAnswer):
    """In one basis."""

    def __init__(
        self,
        request: Request,
        system: System,
        readings: Sequence[Relation],
        observed: Any,
        tallies: Tallies | None = None,
    ) -> None:
        super().__init__(request, system)
        iteration, settled = most_probable(system, readings, request.basis, request.is_robust, tallies)
        state = self._state = settled.state
        count = iteration.review.count
        is_known = all(each.weight is not None for each in readings)
        inflation = 1.0 if is_known else student_inflation(count - settled.dimension - 1)
        posterior = self.posterior = CoupledPosterior(settled, observed, inflation)
        variances = dict(zip(state.numbers, posterior.number_variances().tolist(), strict=True))
        self.unknowns = {unknown.name: state.numbers[unknown.name] for unknown in system.unknowns}
        self.unknowns_std = {
            name: math.sqrt(variances[name] + iteration.extra_variance(name)) for name in self.unknowns
        }
        self.complaints += ends_of_ranges(system.unknowns, self.unknowns)
        self.noise = {each.name: math.exp(-settled.mode.values[each.name]) for each in readings}  # at unit weight
        self.noise_ratios = noise_ratios(self.noise, readings, request.targets)
        self.outliers = np.unique(np.concatenate([np.asarray(rows.numbers) for rows in iteration.review.aside]))

    def _residual_of(self, relation: Relation) -> tuple[float, float]:
        """Its root mean square, and that over the size of its terms. A lone derivative is set against its field."""
        state, expression = self._state, relation.expression
        points = probes(state.system, relation)
        terms = [expression.like(term) for term in expression.formula.as_ordered_terms()]
        if len(terms) == 1:
            widths = state.system.domain.width / state.system.axes.units(len(points.x))
            terms.append(expression.replaced(functools.partial(_over_the_widths, widths)))
        sizes = [np.mean(state.residuals(Relation(relation.name, term), points) ** 2) for term in terms]
        residual = math.sqrt(np.mean(state.residuals(relation, points) ** 2))
        return residual, residual / (math.sqrt(sum(sizes)) or 1)

    def summary(self, rows: int, noise_std: np.ndarray) -> Summary:
        state, system = self._state, self._state.system
        lines = {
            "fields": ", ".join(variable.name for variable in system.variables if variable.definition is None),
            "functions": f"{state.layout.numbers.start:,}, by cholesky",
        }
        for layer in system.warp.layers:
            name = system.axes.names[layer.axis] if system.axes.names else f"axis {layer.axis}"
            lines[f"thin layer on {name}"] = f"at {layer.centre:.7g}, magnified {layer.magnification:.0f} times"
        sizes = []
        for relation, stated in zip(system.beliefs, system.stated, strict=False):
            lines[relation.name] = f"{stated} = 0"
            sizes.append(self._residual_of(relation))
        for source in system.sources:
            place = ", ".join(f"{at:.7g}" for at in place_of(source.delta, state.numbers))
            lines[f"source at {place}"] = f"the readings give it a rate of {state.numbers[source.strength.name]:.4g}"
        dimension = self.posterior.effective_dimension
        summary = Summary(rows, lines | self.outlier_lines(), self.unknowns, self.unknowns_std, noise_std, dimension)
        if not sizes:
            return summary
        return replace(summary, pde_residual=np.array(sizes)[:, 0], relative_residual=np.array(sizes)[:, 1])


def noise_ratios(noise: Mapping[str, float], readings: Sequence[Relation], targets: int) -> np.ndarray:
    """The variance of a reading of average weight."""
    variances = [noise[each.name] / rows_of(each).all_weights.mean() for each in readings]
    return np.reshape(variances, (-1, min(targets, len(variances))))


def _over_the_widths(widths: np.ndarray, atom: Any) -> Expression | None:
    """What a derivative would be if its field changed by its own size across the domain."""
    if not isinstance(atom, Jet) or not atom.orders:
        return None
    return Expression.of_atom(Jet(atom.variable)) / float(np.prod(widths**atom.orders))
