"""The fields and the numbers at one step of an iteration, and the relations linearised about them."""

import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.assembly.linearised import Layout, Linearised, Part, values_at
from physkern.coupled.statement import Relation, System, place_of
from physkern.inference import constants
from physkern.model.atoms import Delta, Jet
from physkern.model.expressions import Expression
from physkern.model.operators import Piece
from physkern.results.field import CoupledField
from physkern.solvers.dense import Cholesky
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.spaces.faces import DampedWaves
from physkern.spaces.singular import FundamentalSolution
from physkern.spaces.space import Space
from physkern.spaces.warps import WarpedWaves
from physkern.support.rows import Rows

_SLOW = 1e-4  # radians across the box, of a sine that stands for a straight line
_STEP = 1e-6  # of central differences, as a share of an unknown's spread


@dataclass(frozen=True)
class State:
    """Each field is its level and its trend, plus waves, plus the singular fields of its sources.

    Levels cost the sums no digits, and trends cost the waves no return around the torus.
    """

    system: System
    basis: Basis
    levels: np.ndarray
    coefficients: np.ndarray  # (function, field)
    numbers: dict[str, float]
    trends: np.ndarray | None = None  # the slope of each field along each axis, as (axis, field)

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(self.basis, list(map(self.system.depends, self.system.variables)), len(self.numbers))

    @property
    def spreads(self) -> np.ndarray:
        """Of the numbers, if nothing else were known: a few times a positive one, and else half of the range."""
        ranges = self.system.numbers
        return np.array(
            [min(high - low, 6 * self.numbers[name] if low > 0 else np.inf) / 2 for name, low, high in ranges]
        )

    def in_basis(self, basis: Basis) -> State:
        """Without the waves that it lacks."""
        union = basis.union(self.basis.frequencies)
        coefficients = np.zeros((union.size, len(self.levels)))
        coefficients[self.basis.positions_in(union)] = self.coefficients
        return replace(self, basis=basis, coefficients=coefficients[basis.positions_in(union)])

    def _reach(self) -> np.ndarray:
        """The least and the greatest change of each number: within its range, and for a positive one a decade."""
        values = np.array(list(self.numbers.values()))
        lows, highs = np.array([unknown[1:] for unknown in self.system.numbers]).reshape(-1, 2).T
        ends = np.where(lows > 0, np.clip([values / 10, values * 10], lows, highs), [lows, highs])
        return ends - values

    def within_ranges(self, theta: np.ndarray, factor: Cholesky) -> np.ndarray:
        """θ has coefficients, and then changes of the numbers. Those that go too far are held, and the rest follow."""
        first, reach, held = self.layout.numbers.start, self._reach(), np.zeros(len(self.numbers), bool)
        found, ends = theta, np.zeros(len(self.numbers))
        while (beyond := ~held & (found[first:] != np.clip(found[first:], *reach))).any():
            ends[beyond] = np.clip(found[first:], *reach)[beyond]
            held |= beyond
            columns = factor.solve(np.eye(len(theta), len(held), -first)[:, held])
            gaps = ends - theta[first:]
            forces = np.linalg.solve(columns[first:][held], gaps[held])
            found = theta + columns @ forces
        return found

    def towards(self, theta: np.ndarray, share: float) -> State:
        changes = np.clip(share * theta[self.layout.numbers], *self._reach())
        numbers = {name: value + float(own) for (name, value), own in zip(self.numbers.items(), changes, strict=True)}
        coefficients = (1 - share) * self.coefficients + share * self.layout.unpacked(theta)
        return replace(self, coefficients=coefficients, numbers=numbers)

    def field(self, observed: Any, draws: np.ndarray | None = None) -> CoupledField:
        """`draws` are columns of changes to θ. They move the singular fields to first order."""
        system, count = self.system, 1 if draws is None else draws.shape[1]
        coefficients = np.repeat(self.coefficients[:, None], count, axis=1)
        coefficients[0] += self.levels
        versions = [(self.numbers, np.ones(count))]
        if draws is not None:
            coefficients += self.layout.unpacked(draws)
            for (name, value), step, changes in zip(
                self.numbers.items(), _STEP * self.spreads, draws[self.layout.numbers], strict=True
            ):
                versions += [({**self.numbers, name: value + step}, changes / step), (self.numbers, -changes / step)]
        blocks: list[Block] = []
        basis, rows = self.basis, [coefficients]
        if system.warp:
            blocks.append(WarpedWaves(basis, system.warp))
            basis, rows = Basis.box(basis.torus, [0] * basis.torus.dimension), [0 * coefficients[:1], coefficients]
        if self.trends is not None:
            slow = _SLOW / self.basis.torus.width
            blocks.append(DampedWaves(self.basis.torus, np.diag(slow).astype(complex)))
            rows.append(np.repeat(np.vstack([0 * self.trends, self.trends / slow[:, None]])[:, None], count, axis=1))
        for (index, source), (numbers, shares) in itertools.product(enumerate(system.sources), versions):
            block, strength = self._singular(index, numbers)
            blocks.append(block)
            rows.append(np.zeros((1, count, len(self.levels))))
            rows[-1][0, :, system.variables.index(source.variable)] = strength * shares
        coefficients = np.concatenate(rows)[:, 0] if draws is None else np.concatenate(rows)
        unknowns = {unknown.name: self.numbers[unknown.name] for unknown in system.unknowns}
        return CoupledField(Space(basis, *blocks), coefficients, system.axes, system.variables, observed, unknowns)

    def residuals(self, relation: Relation, rows: Rows) -> np.ndarray:
        return self._residuals(relation, rows, self.arguments(relation, rows))

    def arguments(self, relation: Relation, rows: Rows) -> dict[Any, Any]:
        return self._arguments(relation, rows, self._waves(relation.expression, rows), self.numbers)

    def varying(self, expression: Expression, rows: Rows, numbers: Mapping[str, float]) -> dict[Any, Any]:
        """The arguments that are made of numbers."""
        found: dict[Any, Any] = {unknown: numbers[unknown.name] for unknown in expression.unknowns}
        return found | {delta: self._blurred(delta, rows, numbers) for delta in expression.deltas.values()}

    @np.errstate(invalid="ignore", over="ignore")  # the caller checks that it is finite
    def linearised(self, relation: Relation, rows: Rows) -> Linearised:
        expression, system = relation.expression, self.system
        waves = self._waves(expression, rows)
        arguments = self._arguments(relation, rows, waves, self.numbers)
        parts, target = [], -self._residuals(relation, rows, arguments)
        for variable, varying, constant_factors in expression.slopes:
            multiplier = np.broadcast_to(varying.evaluate(arguments), len(rows)).astype(float)
            polynomial: dict[tuple[int, ...], float] = {}
            for orders, factor in constant_factors.items():
                polynomial |= system.axes.derivative(orders, factor.number(self.numbers)).polynomial
                target += multiplier * factor.number(self.numbers) * waves[Jet(variable, orders)]
            parts.append(Part(system.variables.index(variable), Piece((), polynomial), multiplier))
        columns = np.zeros((len(rows), len(self.numbers)))
        moving = self.numbers_in(relation)
        for column, (name, value), step in zip(columns.T, self.numbers.items(), _STEP * self.spreads, strict=True):
            for sign in (1, -1) if name in moving else ():
                moved = self._arguments(relation, rows, waves, {**self.numbers, name: value + sign * step}, arguments)
                column += sign / (2 * step) * expression.evaluate(moved)
        return Linearised(replace(rows, y=[]), parts, columns, target).warped(system.warp)

    def numbers_in(self, relation: Relation) -> set[str]:
        """The names of those on which it depends."""
        return set(self.numbers) if self._sources_in(relation) else {own.name for own in relation.expression.unknowns}

    def _sources_in(self, relation: Relation) -> list[int]:
        own = (index for index in range(len(self.system.sources)) if index not in relation.solved_sources)
        return [index for index in own if self.system.sources[index].variable in relation.expression.variables]

    def _singular(self, index: int, numbers: Mapping[str, float]) -> tuple[FundamentalSolution, float]:
        if (found := self.system.sources[index].field(self.basis.torus, numbers)) is None:
            raise ValueError("the equation of a point source changes its type within the unknowns' ranges; narrow them")
        return found

    @staticmethod
    def _residuals(relation: Relation, rows: Rows, arguments: dict[Any, Any]) -> np.ndarray:
        values = np.broadcast_to(relation.expression.evaluate(arguments), len(rows)).astype(float)
        return values - rows.y[0] if rows.y else values

    def _waves(self, expression: Expression, rows: Rows) -> dict[Jet, np.ndarray]:
        """Their part of each derivative that it has."""
        found: dict[Jet, np.ndarray] = {}
        for field, variable in enumerate(self.system.variables):
            if jets := [jet for jet in expression.jets.values() if jet.variable == variable]:
                pieces = [self.system.axes.derivative(jet.orders) for jet in jets]
                evaluate = functools.partial(values_at, self.basis, coefficients=self.coefficients[:, [field]])
                found |= zip(jets, self.system.warp.values(rows, pieces, evaluate).T, strict=True)
        return found

    def _arguments(
        self,
        relation: Relation,
        rows: Rows,
        waves: dict[Jet, np.ndarray],
        numbers: Mapping[str, float],
        known: dict[Any, Any] | None = None,
    ) -> dict[Any, Any]:
        """`known` are those at other numbers, and spare calls to the user's functions."""
        expression, system = relation.expression, self.system
        found = (known or expression.arguments(rows, numbers)) | self.varying(expression, rows, numbers)
        for jet, values in waves.items():
            found[jet] = values + self._flat(jet, rows)
        for index in self._sources_in(relation):
            block, strength = self._singular(index, numbers)
            for jet in (jet for jet in waves if jet.variable == system.sources[index].variable):
                piece = system.axes.derivative(jet.orders, strength)
                found[jet] = found[jet] + block.piece_features(rows, piece, True)[:, 0]
        return found

    def _flat(self, jet: Jet, rows: Rows) -> np.ndarray | float:
        """The part of a derivative that comes from the level and the trend."""
        field, order = self.system.variables.index(jet.variable), sum(jet.orders)
        level = 0.0 if order else float(self.levels[field])
        if self.trends is None or order > 1:
            return level
        if order:
            return float(self.trends[:, field] * self.system.axes.units(len(rows.x)) @ jet.orders)
        offsets = (column - centre for column, centre in zip(rows.x, self.basis.torus.center, strict=True))
        return sum(map(np.multiply, offsets, self.trends[:, field], strict=True), level)

    def _blurred(self, delta: Delta, rows: Rows, numbers: Mapping[str, float]) -> np.ndarray:
        """A Gaussian, as narrow as the basis can follow. What it puts beyond the bounding box is given back inside."""
        torus, values = self.basis.torus, np.ones(len(rows))
        for axis, at in zip(self.system.numbered(delta.axes, "a point source"), place_of(delta, numbers), strict=True):
            width = constants.SOURCE_BLUR * torus.period[axis] / (2 * np.pi * max(self.basis.extent[axis], 1))
            images = [2 * torus.lower[axis] - at, 2 * torus.upper[axis] - at]
            if torus.periodic[axis]:
                images = [at - torus.width[axis], at + torus.width[axis]]
            bells = sum(np.exp(-(((rows.x[axis] - centre) / width) ** 2) / 2) for centre in (at, *images))
            values *= bells * self.system.axes.units(torus.dimension)[axis] / (math.sqrt(2 * np.pi) * width)
        return values
