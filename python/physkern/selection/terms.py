"""The penalty and its derivatives at any settings, from integrals that are taken once."""

from __future__ import annotations

import numpy as np

from physkern.assembly.forms import Form
from physkern.prior import Prior, Settings
from physkern.selection.coordinates import SOBOLEV, Coordinates
from physkern.solvers.dense import product, trace_of_product
from physkern.solvers.products import Multiplier, multiplier
from physkern.spaces.basis import Basis
from physkern.support.cache import cached_property

_STEP = 1e-4  # of an unknown's coordinate, for a central difference of forms that are polynomial in it


class Term:
    """A form that keeps its matrix."""

    def __init__(self, form: Form) -> None:
        self.form, self.rhs, self.is_diagonal = form, form.rhs, form.is_diagonal
        self.diagonal = form.diagonal()

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.form.matrix()

    @cached_property
    def split(self) -> int | None:
        return self.form.split

    @cached_property
    def _multiplier(self) -> Multiplier:
        return multiplier(self.form, 1)

    def times(self, columns: np.ndarray) -> np.ndarray:
        if self.is_diagonal:
            return self.diagonal[:, None] * columns
        return product(self.matrix, columns) if "matrix" in vars(self) else self._multiplier(columns)

    def trace_with(self, other: np.ndarray) -> float:
        return float(other.diagonal() @ self.diagonal) if self.is_diagonal else trace_of_product(other, self.matrix)


Scaled = tuple[float, Term]


class Penalty:
    def __init__(self, prior: Prior, basis: Basis, shift: np.ndarray, coordinates: Coordinates) -> None:
        self._prior, self._basis, self._shift, self._coordinates = prior, basis, shift, coordinates
        self._sobolev = prior.sobolev(basis, shift)
        operators = [prior.operator, *(condition.operator for condition in prior.conditions)]
        self._unknowns = [() if operator is None else operator.unknowns for operator in operators]
        self._kept: dict[int, tuple[list[float], Term]] = {}

    def terms(self, settings: Settings) -> dict[int, Scaled]:
        """Each weight that is not zero and its form, by coordinate. Each is also the derivative along that."""
        terms = {
            SOBOLEV: (settings.lambda_sobolev, Term(self._sobolev.form(settings.smoothness, settings.length_scale)))
        }
        for index, weight in enumerate((settings.lambda_pde, *settings.condition_weights), start=1):
            if weight > 0:
                terms[index] = weight, self.term(index, settings.unknowns)
        return terms

    def term(self, index: int, unknowns: dict[str, float]) -> Term:
        values = [unknowns[unknown.name] for unknown in self._unknowns[index - 1]]
        if index not in self._kept or self._kept[index][0] != values:
            self._kept[index] = values, Term(self._form(index, unknowns))
        return self._kept[index][1]

    def _form(self, index: int, unknowns: dict[str, float]) -> Form:
        if index == 1:
            return self._prior.physics(self._basis, unknowns, self._shift)
        return self._prior.condition(index - 2, self._basis, unknowns, self._shift)

    def slope(self, index: int, x: np.ndarray, settings: Settings, terms: dict[int, Scaled]) -> Scaled:
        """The derivative of the penalty along a coordinate."""
        coordinates = self._coordinates
        if index in terms:
            return terms[index]
        if index < coordinates.lengths.stop:
            axis = index - coordinates.lengths.start
            return settings.lambda_sobolev, Term(self._sobolev.form(settings.smoothness, settings.length_scale, axis))
        total = 0.0 * terms[SOBOLEV][1].form
        for step in (_STEP, -_STEP):
            unknowns = coordinates.values(x + step * (np.arange(len(x)) == index))
            for other, (weight, _) in terms.items():
                if other != SOBOLEV and self._unknowns[other - 1]:
                    total += weight / (2 * step) * self._form(other, unknowns)
        return 1.0, Term(total)
