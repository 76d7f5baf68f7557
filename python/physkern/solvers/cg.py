"""Conjugate gradients, for bases too large to factor."""

import itertools
from collections import deque
from typing import NamedTuple

import numpy as np

from physkern.assembly.forms import Form
from physkern.solvers.dense import factorise
from physkern.solvers.preconditioner import Multilevel
from physkern.solvers.products import multiplier
from physkern.spaces.basis import Basis
from physkern.support.memory import machine_memory
from physkern.support.progress import progress

LARGEST_COARSE = 16_000
_FIRST_COARSE = 1200
_CHEAP_FACTOR = 12  # iterations


def working_memory(basis: Basis, targets: int) -> int:
    """Doubles, with the sums and the forms: grids for the FFTs, and vectors for the iterates and their snapshots."""
    return 7 * basis.product_box + (40 + 30 * targets) * basis.size


class Iterate(NamedTuple):
    solution: np.ndarray
    error: np.ndarray  # an estimate, for each column
    iterations: int


class ConjugateGradients:
    """The lowest frequencies are deflated with an exact factor, and `Multilevel` preconditions the rest.

    Strong physics and gaps in the data need more of them exact. So whenever the iterations have cost as much as a
    factor of three times the order would, that one takes over.
    """

    def __init__(self, form: Form, mean_square: Form | None, largest_coarse: int = LARGEST_COARSE) -> None:
        """With no form for the mean square over the domain, only the energy norm measures the error."""
        self._form = form
        self._multiply = multiplier(form, 1)
        self._mean_square = mean_square and multiplier(mean_square, 1)
        self._largest = int(min(largest_coarse, (machine_memory() / 32) ** 0.5))
        is_cheap = self._in_iterations(3 * _FIRST_COARSE, 0) < _CHEAP_FACTOR
        self._deflate(min(_FIRST_COARSE * (3 if is_cheap else 1), form.basis.size // 4))

    def _in_iterations(self, order: int, present: int) -> float:
        """What a factor of this order costs, beside an iteration with the present one."""
        return order**3 / (6e4 * self._form.basis.size + 60 * present**2)

    def _deflate(self, functions: int) -> None:
        basis = self._form.basis
        coarse = basis.lowest(functions)
        self._coarse, self._factor = (
            np.flatnonzero(basis.per_function(coarse)),
            factorise(self._form.restricted(coarse)),
        )
        self._multilevel = Multilevel(self._form, coarse)

    def coarse_solution(self, rhs: np.ndarray) -> np.ndarray:
        solution = np.zeros_like(rhs)
        solution[self._coarse] = self._factor.solve(rhs[self._coarse])
        return solution

    def precondition(self, residual: np.ndarray) -> np.ndarray:
        step = self._multilevel(residual)
        return step + self.coarse_solution(residual - self._multiply(step))

    def solve(
        self, rhs: np.ndarray, tolerance: np.ndarray, start: np.ndarray | None = None, patience: int = 1000
    ) -> Iterate:
        """To a root mean square error of the field in the domain, for each column. The caller checks `error`.

        `patience` is how many iterations the largest factor gets.
        """
        found = Iterate(np.zeros_like(rhs) if start is None else start, np.full(rhs.shape[1], np.inf), 0)
        while True:
            size, order = self._form.basis.size, len(self._coarse)
            larger = min(3 * order, self._largest)
            is_last = order >= min(size, self._largest) - 1
            allowed = patience if is_last else max(60, int(self._in_iterations(larger, order)))
            latest = self._iterate(rhs, tolerance, found.solution, allowed)
            found = latest._replace(iterations=found.iterations + latest.iterations)
            if is_last or (found.error <= tolerance).all():
                return found
            self._deflate(larger)

    def _iterate(self, rhs: np.ndarray, tolerance: np.ndarray, start: np.ndarray, allowed: int) -> Iterate:
        """The error is estimated by how far the last third of the iterations moved the field, in the domain and in
        the energy norm. That is the error of an earlier iterate, so it errs on the safe side unless progress stalls.
        """
        x = start + self.coarse_solution(rhs - self._multiply(start))
        residual = rhs - self._multiply(x)
        direction = self.precondition(residual)
        aligned, energy, error = _dots(residual, direction), np.zeros(x.shape[1]), np.full(x.shape[1], np.inf)
        snapshots = deque([(0, x.copy(), energy)])
        for iteration in progress(itertools.count(1), "conjugate gradients"):
            image = self._multiply(direction)
            length = _ratio(aligned, _dots(direction, image))
            x += length * direction
            residual -= length * image
            energy = energy + length * aligned
            if iteration >= max(4, 1.1 * snapshots[-1][0] + 1) or iteration == allowed:
                while len(snapshots) > 1 and snapshots[1][0] <= iteration * 2 / 3:
                    snapshots.popleft()
                moved = x - snapshots[0][1]
                in_domain = abs(_dots(moved, self._mean_square(moved))) if self._mean_square else 0
                error = 2 * np.sqrt(np.maximum(in_domain, energy - snapshots[0][2]))
                if (error <= tolerance).all() or iteration == allowed:
                    break
                snapshots.append((iteration, x.copy(), energy))
            step = self.precondition(residual)
            previous, aligned = aligned, _dots(residual, step)
            direction = step + _ratio(aligned, previous) * direction
        return Iterate(x, error, iteration)


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("kc,kc->c", a, b)


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Zero for a column that is already solved."""
    return np.divide(a, b, out=np.zeros_like(a), where=(a > 0) & (b > 0))
