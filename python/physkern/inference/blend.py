"""The posterior of a fit in windows."""

import math
from collections.abc import Sequence

import numpy as np

from physkern.inference import constants
from physkern.inference.posterior import Posterior
from physkern.model.domains import Box
from physkern.results.field import Applied, Field
from physkern.spaces.tapers import Taper
from physkern.spaces.windows import WindowedSpace
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.threads import in_parallel

_BARE = 1e-9  # of the weight, left to the coarse fit; less is rounding
_SHIFTS = 64  # at which the detail of the windows is read


class WindowedPosterior(Posterior):
    """Windows that overlap have seen many of the same rows, so their variances are blended as their means are.

    Where no window reaches, the coarse fit stands, and the detail that it takes for noise counts in its variance.
    """

    def __init__(
        self, coarse: Posterior, tapers: Sequence[Taper], windows: Sequence[Posterior], extrapolates: bool
    ) -> None:
        self._coarse = coarse
        self._tapers = tapers
        self._windows = windows
        self.field = self._blend([each.field for each in (coarse, *windows)], extrapolates)

    def _blend(self, fields: list[Field], extrapolates: bool) -> Field:
        space = WindowedSpace(fields[0].space, self._tapers, [field.space for field in fields[1:]], extrapolates)
        return fields[0].like(space, np.concatenate([field.coefficients for field in fields]))

    @property
    def noise_variance(self) -> np.ndarray:
        return np.mean([window.noise_variance for window in self._windows], axis=0)

    @property
    def effective_dimension(self) -> float:
        """Each window's counts for the share of its box that its taper holds."""
        total = 0.0
        for taper, window in zip(self._tapers, self._windows, strict=True):
            box = Box(window.field.basis.torus.lower, window.field.basis.torus.upper)
            total += window.effective_dimension * float(taper(Rows.at(box.scatter(256))).mean())
        return total

    def variance(self, rows: Rows, operator: Applied) -> np.ndarray:
        assert isinstance(self.field.space, WindowedSpace)
        supports = self.field.space.supports(rows)
        busy = [index for index, support in enumerate(supports) if len(support)]

        def own_variance(index: int) -> np.ndarray:
            variance = self._windows[index].variance(rows.take(supports[index]), operator)
            if len(self._windows) > constants.MOST_KEPT_FACTORS:
                self._windows[index].forget_factors()
            return variance

        variance, left = np.zeros((len(rows), self._columns(operator))), np.ones(len(rows))
        for index, own in zip(busy, in_parallel(own_variance, busy, "error bars"), strict=True):
            weights = self._tapers[index](rows.take(supports[index]))
            variance[supports[index]] += weights[:, None] * own
            left[supports[index]] -= weights
        if len(bare := np.flatnonzero(left > _BARE)):
            variance[bare] += left[bare, None] * self._coarse_variance(rows.take(bare), operator)
        return variance

    def between(self, left: Rows, right: Rows, operator: Applied) -> np.ndarray:
        space = self.field.space
        assert isinstance(space, WindowedSpace)
        covariance = np.zeros((len(left), len(right), self._columns(operator)))
        bare_left, bare_right = np.ones(len(left)), np.ones(len(right))
        supports = zip(space.supports(left), space.supports(right), strict=True)
        for taper, window, (a, b) in zip(self._tapers, self._windows, supports, strict=True):
            on_left, on_right = taper(left.take(a)), taper(right.take(b))
            bare_left[a] -= on_left
            bare_right[b] -= on_right
            if len(a) and len(b):
                weights = np.sqrt(np.outer(on_left, on_right))[:, :, None]
                covariance[np.ix_(a, b)] += weights * window.between(left.take(a), right.take(b), operator)
                window.forget_factors()
        a, b = np.flatnonzero(bare_left > _BARE), np.flatnonzero(bare_right > _BARE)
        if len(a) and len(b):
            weights = np.sqrt(np.outer(bare_left[a], bare_right[b]))[:, :, None]
            covariance[np.ix_(a, b)] += weights * self._coarse.between(left.take(a), right.take(b), operator)
        return covariance

    def _columns(self, operator: Applied) -> int:
        return math.prod(self.field.shape_of(operator))

    def _coarse_variance(self, rows: Rows, operator: Applied) -> np.ndarray:
        """Its own, and the mean square of what the windows add to it, at the same place on any axis that is not cut."""
        is_cut = np.isfinite(self._tapers[0].corners).any(axis=0)
        places, inverse = np.unique(np.where(is_cut, 0, rows.points), return_inverse=True, axis=0)
        squares, rng = np.zeros((len(places), self._columns(operator))), np.random.default_rng(0)
        for window in rng.integers(len(self._windows), size=_SHIFTS).tolist():
            torus = self._windows[window].field.basis.torus
            elsewhere = torus.center + torus.width * rng.uniform(-0.4, 0.4, len(is_cut))
            shifted = Rows.at(np.where(is_cut, elsewhere, places))
            fine, coarse = (each.field.at(shifted, operator, True) for each in (self._windows[window], self._coarse))
            squares += (fine - coarse).reshape(squares.shape) ** 2 / _SHIFTS
        return self._coarse.variance(rows, operator) + squares[inverse.ravel()]

    def draw(self, count: int, rng: np.random.Generator) -> Field:
        what = f"count={count:,} draws of {self.field.space.size:,} functions"
        require_memory(8 * self.field.coefficients.size * count, what, "lower count")
        fields = [self._coarse.draw(count, rng)]
        for window in self._windows:
            fields.append(window.draw(count, rng))
            window.forget_factors()
        return self._blend(fields, False)

    def forget_factors(self) -> None:
        for each in (self._coarse, *self._windows):
            each.forget_factors()
