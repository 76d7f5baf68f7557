"""Grows the basis, an axis at a time, until the fit is resolved."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.prior import Prior, Settings
from physkern.results.field import Field
from physkern.selection.adequacy import SHELL, missed_lines, sensor_record, shell_losses
from physkern.selection.checks import check_forecast, check_neighbours, crowding
from physkern.selection.coordinates import Coordinates
from physkern.selection.evidence import Evidence
from physkern.selection.given import Given
from physkern.selection.large import LargeEvidence
from physkern.selection.objective import Candidate, evaluate
from physkern.selection.search import Search
from physkern.selection.sources import Source, reach_for
from physkern.selection.unknowns import standard_errors
from physkern.spaces.basis import Basis
from physkern.support.errors import ResolutionWarning, warn
from physkern.support.progress import progress

# Budgets, in basis functions. They bound time and memory, and unlike a clock they give the same fit on every machine.
_FIRST_FUNCTIONS = 250
_MOST_EXPLORED = 700  # up to which every start is tried again
_MOST_FOR_UNKNOWNS = 1000  # up to which it grows for their sake alone
_RECORD_FUNCTIONS = _MOST_FOR_GIVEN = 1400
MOST_EXACT = 2500  # up to which the evidence is exact
_MOST_LARGE = 250_000
_SLOW = 10_000
_LARGEST_GRID = 500_000  # of its FFTs, above three dimensions, where a ball fills little of its box

_FIRST_REACH = {1: 20.5, 2: 8.5, 3: 4.3}
_GROWTH = 1.4
_EVIDENCE_GAIN = 4.0
_OBEDIENT = 0.03  # a residual relative to the terms of the equation
_TIE = 10.0
_STIFFENING = 1e4  # of λ
_ERROR_SHARE = 0.1
_BEYOND_BARS, _VISIBLE = 4.0, 0.02  # a change, as a share of the posterior variance and relative to the field
_NEGLIGIBLE = 1e-9  # a noise variance that counts as none, relative to that of y


class _Level(NamedTuple):
    reach: np.ndarray
    best: Candidate
    gained: float = np.inf  # by the last growth
    wanted: np.ndarray | None = None  # if the budget ended first


def select(
    prior: Prior, request: Settings, basis: Basis | None, source: Source, targets: int, may_iterate: bool
) -> tuple[Settings, Basis, dict[str, float]]:
    """Resolve what `request` leaves open, and the basis if there is none. Also gives the unknowns' standard errors."""
    selector = _Selector(prior, request, source, targets)
    if basis is not None and (basis.size <= MOST_EXACT or not source.sums(basis).boxed):
        best = (search := selector.search(basis, exact=True)).explore(None)
        best = search.trust(best) if selector.given else best
        return best.point.settings, basis, standard_errors(best)

    # For a large basis that was given, the weights are those of the part of it that resolves the fit.
    level = selector.within_exact_budget()
    errors, sums = standard_errors(level.best), level.best.point.evidence.sums
    crowded = None
    if level.wanted is not None:
        crowded = crowding(source.sample, sums.basis.torus.width) if source.sample else None
        # The approximate evidence needs rows enough, all over, to decide the detail.
        for_rows = not (selector.given and sums.count < 4 * MOST_EXACT) and not sensor_record(sums)
        if may_iterate and sums.boxed and for_rows:
            if crowded and np.prod(2 * level.wanted) > _SLOW:
                warn(f"the field needs very many modes, which makes the fit slow: {crowded}", ResolutionWarning)
            level = selector.grow(level, _MOST_LARGE)
    if level.wanted is not None and basis is None:
        short, extent = np.flatnonzero(level.wanted > level.reach).tolist(), level.best.point.evidence.basis.extent
        names = ", ".join(repr(prior.names[axis]) if prior.names else str(axis) for axis in short)
        enough = tuple(np.maximum(extent, level.wanted).astype(int).tolist())
        warn(
            f"the field has detail along axis {names} beyond the modes {extent} at which the automatic budget ends; "
            + (crowded or f"to resolve more of it, set modes={enough} or more"),
            ResolutionWarning,
        )
    elif basis is None:
        selector.given.check_met(level.best.point)
        if source.sample is not None:
            check_neighbours(level.best.point, source.sample)
            check_forecast(level.best.point, source.sample)
    return level.best.point.settings, basis or level.best.point.evidence.basis, errors


class _Selector:
    def __init__(self, prior: Prior, request: Settings, source: Source, targets: int) -> None:
        self._prior, self._request, self._source = prior, request, source
        self._coordinates, self._torus = Coordinates(prior, request), prior.domain.torus
        self.given = Given(prior, targets)

    def search(self, basis: Basis, exact: bool = False) -> Search:
        kind = Evidence if exact or basis.size <= MOST_EXACT else LargeEvidence
        return Search(kind(self._prior, basis, self._source.sums(basis), self._coordinates), self._request.smoothness)

    def within_exact_budget(self) -> _Level:
        d = self._torus.dimension
        first = np.full(d, _FIRST_REACH[d]) if d in _FIRST_REACH else reach_for(self._torus, _FIRST_FUNCTIONS)
        if any(operator.has_functions for operator in self._prior.operators):
            first = first * 2 ** (1 / d)  # coefficients have detail of their own, which the field inherits
        first = self._within_budget(np.minimum(first, 0.9), first, MOST_EXACT)
        first = self.given.reach(first, lambda basis: basis.size <= _MOST_FOR_GIVEN and self._source.allows(basis))
        search = self.search(Basis.ellipsoid(self._torus, first))
        level = _Level(first, search.explore(None))
        record = sensor_record(search.evidence.sums)
        if not record or _is_exact(level.best):
            return self.grow(level, MOST_EXACT)
        level = self.grow(level, _MOST_EXPLORED)
        others = []
        # With rows on a few lines, a basis can pass every test within it and still be too small. The physics may need
        # frequencies of which the rows show nothing. And what one sensor sees and the others do not looks like noise.
        if search.turned_down(level.best):
            others.append(self._within_budget(first, 2 * first, _MOST_EXPLORED))
        if record[1] > 2 * first[record[0]]:
            long = np.where(np.arange(d) == record[0], 1.1 * record[1], 0.88 * first)
            others.append(self._within_budget(0.88 * first, long, _RECORD_FUNCTIONS))
        for reach in others:
            other = self.search(Basis.ellipsoid(self._torus, reach))
            fresh = other.restart(level.best, interpolates=reach[record[0]] > record[1])
            # A tie goes to the rougher, richer model, which is the safer between the lines.
            if search.preferred([replace(level.best, value=level.best.value + _TIE), fresh]) is fresh:
                level = _Level(
                    reach, other.vary_smoothness(fresh) if other.evidence.basis.size <= _MOST_EXPLORED else fresh
                )
        return self.grow(level, MOST_EXACT)

    def grow(self, level: _Level, functions: int) -> _Level:
        reach, best, gained, wanted = level
        if self.given and wanted is None:
            best = Search(best.point.evidence, self._request.smoothness).trust(best)
        for _ in progress(itertools.count(), "choosing modes"):
            wanted = self._wanted(best, reach, gained) if wanted is None else wanted
            if not (wanted > reach).any():
                break
            allowed, jumps = (
                self._within_budget(np.minimum(reach, wanted), wanted, functions),
                (wanted > 2 * reach).any(),
            )
            if (allowed < 1.1 * reach).all() or (jumps and (allowed < 0.8 * wanted).any()):
                return _Level(reach, best, gained, wanted)
            grown, gain = self._move(best, Basis.ellipsoid(self._torus, allowed), bool(jumps))
            if np.isnan(gain):
                return _Level(reach, best, gained, wanted)
            if jumps and gain < _EVIDENCE_GAIN:
                break
            if grown is None:  # the smaller basis is the better model
                gained, wanted = 0.0, self._beyond_lines(best, reach, thorough=True, least=2 * reach)
            else:
                reach, best, gained, wanted = allowed, grown, gain, None
        return _Level(reach, best, gained)

    def _move(self, best: Candidate, basis: Basis, jumps: bool) -> tuple[Candidate | None, float]:
        """The best in a larger basis, if it is worth having, and what it gains: NaN if it cannot be solved."""
        search, old, before = self.search(basis), best.point.evidence, best.value
        if type(old) is not type(search.evidence):  # exact and approximate values do not compare
            same = type(search.evidence)(self._prior, old.basis, old.sums, self._coordinates)
            before = again.value if (again := evaluate(same, best.x, best.point.settings.smoothness)) else np.inf
        small, exact, worthwhile = basis.size <= _MOST_EXPLORED, basis.size <= MOST_EXACT, _worthwhile(best)
        start = best if small and not jumps else search.carry_over(best, jumps)
        if start is None:
            # A basis that is far too small strains its highest frequencies, with weights that a larger cannot solve.
            start = search.carry_over(best, or_flat=False, stiffening=_STIFFENING)
            if start is None or not start.value < before:
                return None, np.nan
        if small:
            grown = search.explore(start)
        elif jumps or start.value < before + worthwhile or (exact and (self.given or _may_bias(best))):
            grown = search.improve(start)
            if before - grown.value > 10 * worthwhile and (jumps or not exact):
                grown = search.vary_smoothness(grown)
            grown = search.take_up_lines(grown)
        elif (grown := search.take_up_lines(start)) is start:
            return None, 0.0
        return search.trust(grown) if self.given and exact else grown, before - grown.value

    def _wanted(self, best: Candidate, reach: np.ndarray, gained: float) -> np.ndarray:
        point = best.point
        if _is_exact(best):
            return reach
        # A shell's cost overstates what the next one will bring, so growth must also have been paying.
        worthwhile, losses = _worthwhile(best), shell_losses(point, reach)
        short = (gained > worthwhile) & (losses.evidence > worthwhile)
        short |= (gained > worthwhile or point.evidence.basis.size < _MOST_EXPLORED) & (losses.share > _ERROR_SHARE)
        short |= (
            not short.any()
            and gained > _EVIDENCE_GAIN
            and _may_bias(best)
            and point.evidence.basis.size < _MOST_FOR_UNKNOWNS
        )
        # The evidence is blind to detail that was given for places with no rows.
        short |= bool(self.given) & (losses.share > _BEYOND_BARS) & (losses.moved > _VISIBLE)
        idle = (losses.evidence < worthwhile / 8) & (losses.share < _ERROR_SHARE / 8) & (reach > 6)
        grown = np.where(short, np.maximum(_GROWTH * reach, np.floor(reach) + 1.1), np.where(idle, SHELL, 1) * reach)
        lines = self._beyond_lines(best, reach, thorough=not short.any(), least=reach)
        return np.where(lines > reach, np.maximum(lines, grown), grown)

    def _beyond_lines(self, best: Candidate, reach: np.ndarray, thorough: bool, least: np.ndarray) -> np.ndarray:
        """A reach that takes in what the residuals' spectrum shows, if that exceeds `least`."""
        surveys = self._source.surveys(Field(best.point.evidence.basis, best.point.theta))
        for survey in itertools.islice(surveys, None if thorough else 1):
            if (wanted := missed_lines(best.point, reach, survey)) is not None and (wanted > least).any():
                return wanted
        return reach

    def _within_budget(self, reach: np.ndarray, wanted: np.ndarray, functions: int) -> np.ndarray:
        """As far from `reach` towards `wanted` as the budget and the source allow."""
        wanted = np.minimum(wanted, self._source.limit())
        for share in np.linspace(1, 0, 41):
            trial = reach * (wanted / reach) ** share
            if trial.prod() < 1000 * functions:
                basis = Basis.ellipsoid(self._torus, trial)
                quick = basis.size <= MOST_EXACT or len(trial) <= 3 or basis.product_box <= _LARGEST_GRID
                if basis.size <= functions and quick and self._source.allows(basis):
                    return trial
        return reach


def _worthwhile(best: Candidate) -> float:
    """A gain in −2 log evidence that would move the fit by a fair share of its own error."""
    return _EVIDENCE_GAIN + _ERROR_SHARE * best.point.dimension


def _may_bias(best: Candidate) -> bool:
    """A basis that fits the rows may yet be too small to obey the equation, which biases its unknowns."""
    operator = best.point.evidence.prior.operator
    return operator is not None and bool(operator.unknowns) and best.point.disobedience > _OBEDIENT


def _is_exact(best: Candidate) -> bool:
    sums = best.point.evidence.sums
    return bool((best.point.noise <= _NEGLIGIBLE * sums.variance + 2 * sums.noise_floor).all())
