"""Sums of the closed-form kernel are splines: between two centres, they obey f″ = γ² f. So a row costs O(1)."""

from collections.abc import Iterator

import numpy as np

from physkern.kernels.closed_form import Rod
from physkern.support.memory import row_blocks
from physkern.support.rows import Rows


class Knots:
    """A spline is given by its values at the centres and the two ends."""

    def __init__(self, rod: Rod, centres: np.ndarray) -> None:
        self.places = np.unique(np.r_[-rod.half_width, centres[:, 0], rod.half_width])
        self._decay = rod.decay

    def values(self, at_knots: np.ndarray, rows: Rows) -> np.ndarray:
        """With a column per spline."""
        out = np.empty((len(rows), at_knots.shape[1]))
        for part in row_blocks(len(rows), 64 * at_knots.shape[1]):
            cells, left, right = self._hats(rows[part])
            out[part] = left[:, None] * at_knots[cells] + right[:, None] * at_knots[cells + 1]
        return out

    def normal_equations(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the values at the knots, as weighted means: the diagonal, the entries beside it, and the right side."""
        table = sum(self._sums(rows), np.zeros((len(self.places), 3 + len(rows.y))))
        table /= table[:, 0].sum()
        return table[:, 1], table[:-1, 2], table[:, 3:]

    def _sums(self, rows: Rows) -> Iterator[np.ndarray]:
        count = len(self.places)
        for block in (rows[part].counted() for part in row_blocks(len(rows), 64)):
            (cells, left, right), weights = self._hats(block), block.all_weights
            columns = [np.bincount(cells, weights, count)]
            for on_left, on_right in ((left, right), (right, 0.0), *((y, y) for y in block.y)):
                own = np.bincount(cells, weights * left * on_left, count)
                columns.append(own + np.bincount(cells + 1, weights * right * on_right, count))
            yield np.transpose(columns)

    def _hats(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's cell, and there the splines that are 1 at its left knot and at its right one."""
        x = rows.points[:, 0]
        cells = np.searchsorted(self.places[1:-1], x)
        from_left, from_right = self._decay * (x - self.places[cells]), self._decay * (self.places[cells + 1] - x)
        # These are ratios of hyperbolic sines, written so that nothing overflows.
        whole = np.expm1(-2 * self._decay * np.diff(self.places))[cells]
        left = np.exp(-from_left) * np.expm1(-2 * from_right) / whole
        return cells, left, np.exp(-from_right) * np.expm1(-2 * from_left) / whole
