"""The best settings in one basis. The evidence can have several peaks, so the search has several starts."""

from __future__ import annotations

import math
from typing import cast

import numpy as np
import scipy.optimize

from physkern.model.domains import Box
from physkern.selection.adequacy import ignored_line, sensor_record
from physkern.selection.coordinates import PHYSICS, SOBOLEV
from physkern.selection.evidence import Evidence, ExactPoint
from physkern.selection.objective import TYPICAL_LENGTH, Candidate, evaluate, minimise
from physkern.selection.starts import MODERATE, STRONG, WEAK, Starts
from physkern.solvers.dense import ADVICE
from physkern.support.errors import IllConditionedError

_MARGIN = 10.0  # by which weaker physics must beat stronger, in −2 log evidence
_MARGIN_PER_ROW = 0.3
_SMOOTHER = 3  # orders above the least that are tried; on a line, where they are cheap, up to 6
_MOST_LINES = 3
_SCAN = 12  # points per unknown

_RAISE, _MOST_RAISES = 30.0, 3
_TRUST, _HOPELESS = 4.0, 300.0  # losses in −2 log evidence: one that is accepted, and one that is past mending


class Search:
    def __init__(self, evidence: Evidence, smoothness: int) -> None:
        """`smoothness` is 0 if it is to be chosen."""
        self.evidence, self.coordinates = evidence, evidence.coordinates
        least = evidence.prior.least_smoothness
        self._orders = (
            [smoothness]
            if smoothness
            else list(range(least, max(least + _SMOOTHER, 7 - evidence.basis.torus.dimension) + 1))
        )
        self._tolerance = 0.2 if evidence.basis.size < 700 else 1.0
        # Rows on a few lines cannot test the physics between them, and each line's own series flatters a model without
        # it, by an amount that grows with the rows. There the physics must be contradicted, not merely unneeded.
        self._margin = _MARGIN + (_MARGIN_PER_ROW * evidence.sums.count if sensor_record(evidence.sums) else 0)
        self._starts = Starts(evidence)
        self._weights = self._starts.weights

    def explore(self, previous: Candidate | None) -> Candidate:
        """From strong physics, from weak physics, and from the best of a smaller basis."""
        smoothness = previous.point.settings.smoothness if previous else self._orders[0]
        first = self._starts.first_guess(smoothness)
        starts = [self._starts.with_strength(first, smoothness, STRONG)]
        if previous:
            starts.append(previous.x)
        if self.evidence.prior.unknowns:
            starts[0] = self._scan(self._without_physics(previous.x if previous else first, smoothness))
        found = [self.polish(x, smoothness) for x in starts]
        # A strong start that slid down to weak physics has already been where a weak one would go.
        slid = self._weights == [PHYSICS] and self.turned_down(found[0])
        if slid and not previous and (grown := self._with_room_to_grow(starts[0], smoothness)):
            # It gets no margin for its obedience: a prior with that much room swings wildly beyond the rows.
            found[0] = min(found[0], self.improve(grown), key=lambda candidate: candidate.value)
        if self._weights and not (previous or slid or self.evidence.prior.unknowns):
            found.append(self.polish(self._starts.with_strength(first, smoothness, WEAK), smoothness))
        return self.take_up_lines(self.vary_smoothness(self.preferred(found)))

    def _with_room_to_grow(self, x: np.ndarray, smoothness: int) -> Candidate | None:
        """A far smaller λ, if it is better. A solution that grows beyond the rows needs one, or the physics slides."""
        along = (np.arange(len(x)) == SOBOLEV) & self.coordinates.free
        best = self._lowest([x - step * along for step in (0, 5, 10, 15, 20)], smoothness) if along.any() else None
        return best if best and best.x[SOBOLEV] < x[SOBOLEV] - 5 else None

    def trust(self, best: Candidate) -> Candidate:
        """Raises the weights while that moves the field beyond its error bars and the rows allow it. Where those say
        nothing, what was given is all that is known. For the exact evidence only.
        """
        limit, others = best.value + _TRUST, self.evidence.movable.copy()
        others[self._weights] = False
        for group in [self._weights, *([index] for index in self._weights[::-1] if len(self._weights) > 1)]:
            for _ in range(_MOST_RAISES if group else 0):
                x = best.x.copy()
                x[group] += math.log(_RAISE)
                trial = evaluate(self.evidence, x, best.point.settings.smoothness)
                if trial is None or cast(ExactPoint, best.point).distance_to(trial.point) < 1:
                    break
                if limit < trial.value < limit + _HOPELESS:
                    trial = minimise(trial, others, _TRUST / 2)
                if not trial.value < limit:
                    break
                best = trial
        return best

    def take_up_lines(self, best: Candidate) -> Candidate:
        """A prior that has written off a line as noise feels no pull towards it. So start from ones that admit it."""
        smoothness, coordinates = self._orders[0], self.coordinates
        for _ in range(_MOST_LINES):
            if (line := ignored_line(best.point)) is None:
                break
            starts = [
                self._lowest(self._starts.admitting(best, line, smoothness, strong), smoothness)
                for strong in (False, True)
            ]
            found = [self.improve(start) for start in starts if start]
            if starts[0] and self.evidence.movable[coordinates.unknowns].any():
                found.append(self.polish(self._scan(self._without_physics(starts[0].x, smoothness)), smoothness))
            if not found or self.preferred([best, trial := self.preferred(found)]) is best:
                break
            best = self.vary_smoothness(trial)
        return best

    def _lowest(self, guesses: list[np.ndarray], smoothness: int) -> Candidate | None:
        starts = [start for x in guesses if (start := evaluate(self.evidence, x, smoothness))]
        return min(starts, key=lambda candidate: candidate.value, default=None)

    def preferred(self, candidates: list[Candidate]) -> Candidate:
        """The best, unless one that obeys the physics far better comes within the margin."""
        best = min(candidates, key=lambda candidate: candidate.value)
        close = [candidate for candidate in candidates if candidate.value < best.value + self._margin]
        if len(close) == 1 or not self.turned_down(best):
            return best
        obedient = min(close, key=lambda candidate: candidate.point.disobedience)
        return obedient if obedient.point.disobedience < 0.5 * best.point.disobedience else best

    def turned_down(self, candidate: Candidate) -> bool:
        return PHYSICS in self._weights and candidate.point.disobedience > 0.7

    def carry_over(self, previous: Candidate, or_flat: bool, stiffening: float = 1.0) -> Candidate | None:
        """The best settings of a smaller basis in this one; or a flat prior, if that is allowed and better."""
        same = previous.x.copy()
        same[SOBOLEV] += math.log(stiffening) * self.coordinates.free[SOBOLEV]
        return self._lowest(
            [same, self._starts.flat(previous)] if or_flat else [same], previous.point.settings.smoothness
        )

    def improve(self, start: Candidate) -> Candidate:
        return minimise(start, self.evidence.movable, self._tolerance)

    def restart(self, previous: Candidate, interpolates: bool) -> Candidate:
        """Afresh, with the roughest prior, which can use frequencies that a smaller basis gave no sign of.

        If the basis can interpolate the rows, there may be a second peak: slight noise and a rough field.
        """
        smoothness = self._orders[0]
        x = self._starts.first_guess(smoothness)
        x[self.coordinates.unknowns] = previous.x[self.coordinates.unknowns]
        starts = [self._starts.with_strength(x, smoothness, STRONG)]
        if interpolates and self.coordinates.free[SOBOLEV]:
            basis, lengths = self.evidence.basis, self.coordinates.lengths
            x[lengths] = np.log(np.minimum(TYPICAL_LENGTH, 2 / np.maximum(basis.extent, 1)) * basis.torus.width)
            x[SOBOLEV] = math.log(1e-6 / basis.torus.volume)
            starts.append(
                self._starts.with_strength(np.where(self.coordinates.free, x, previous.x), smoothness, MODERATE)
            )
        return self.take_up_lines(self.preferred([self.polish(start, smoothness) for start in starts]))

    def polish(self, x: np.ndarray, smoothness: int, movable: np.ndarray | None = None) -> Candidate:
        free, x = self.coordinates.free, x.copy()
        for _ in range(12):  # a start that is too ill-conditioned is made less so
            if start := evaluate(self.evidence, x, smoothness):
                return minimise(start, self.evidence.movable if movable is None else movable, self._tolerance)
            x[SOBOLEV] += 3 * free[SOBOLEV]
            x[self._weights] -= 3
        raise IllConditionedError(f"the system is singular in double precision; {ADVICE}")

    def vary_smoothness(self, best: Candidate) -> Candidate:
        """Climbs while it pays. A large gain from one order is the mark of an analytic field, and skips to the last."""
        for direction in (1, -1):
            begun, smoothness = best, best.point.settings.smoothness + direction
            while smoothness in self._orders:
                start = evaluate(self.evidence, self._starts.carried_to(best, smoothness), smoothness)
                if start is None or self.preferred([best, trial := self.improve(start)]) is best:
                    break
                skips = direction == 1 and best.value - trial.value > 300
                best, smoothness = trial, max(smoothness + 1, self._orders[-1]) if skips else smoothness + direction
            if best is not begun:
                break
        return best

    def _without_physics(self, x: np.ndarray, smoothness: int) -> Candidate:
        movable = self.coordinates.free.copy()
        movable[self.coordinates.weights] = movable[self.coordinates.unknowns] = False
        x = x.copy()
        x[self._weights] = -np.inf
        return self.polish(x, smoothness, movable)

    def _scan(self, plain: Candidate) -> np.ndarray:
        """A start for the unknowns: the best of values over their ranges, and those that a plain fit obeys best."""
        coordinates, prior, smoothness = self.coordinates, self.evidence.prior, plain.point.settings.smoothness
        ranges, field = (
            Box(coordinates.lower[coordinates.unknowns], coordinates.upper[coordinates.unknowns]),
            plain.point.field,
        )

        points = prior.domain.scatter(500)

        def at(values: np.ndarray) -> np.ndarray:
            return np.concatenate([plain.x[: coordinates.lengths.stop], values])

        def residual(values: np.ndarray) -> float:
            return float(prior.residuals(field, coordinates.values(at(values)), points)[0].sum())

        def start(values: np.ndarray) -> np.ndarray:
            """With physics that weighs as much as the smoothness on this very fit, which makes their peak broad."""
            x = self._starts.with_strength(at(values), smoothness, MODERATE)
            if PHYSICS in self._weights and (misfit := residual(values)) > 0:
                share = plain.point.noise.mean() * max(plain.point.dimension, 1) / self.evidence.sums.count
                x[PHYSICS] = math.log(share / (prior.domain.volume * misfit**2))
            return x

        def value(x: np.ndarray) -> float:
            return found.value if (found := evaluate(self.evidence, x, smoothness)) else np.inf

        guesses = list(ranges.scatter(_SCAN * ranges.dimension))
        if prior.operator is not None and prior.operator.unknowns:
            bounds, options = scipy.optimize.Bounds(ranges.lower, ranges.upper), {"xatol": 1e-7, "fatol": np.inf}
            nearest = min(guesses, key=residual)
            guesses.append(
                scipy.optimize.minimize(residual, nearest, method="Nelder-Mead", bounds=bounds, options=options).x
            )
        return min(map(start, guesses), key=value)
