"""Where a point source lies: a scan of the whole range, before any wave is fitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.optimize

from physkern.coupled.start import probes
from physkern.coupled.state import State
from physkern.coupled.statement import PointSource, Relation, range_of
from physkern.inference import constants
from physkern.model.domains import Box
from physkern.model.operators import Bounds

_RIVALS = 4  # places that are followed to their own minimum
_APART = 0.1  # of the range


def with_scanned_sources(state: State, readings: Sequence[Relation]) -> tuple[State, dict[str, float]]:
    """Each unknown place where a source alone, on a plane, best explains the readings. Also the variance of each
    coordinate over the places that do nearly as well.
    """
    variances: dict[str, float] = {}
    for source in state.system.sources:
        unknowns = [at for at in source.delta.place if isinstance(at, Bounds)]
        seen = [each for each in readings if source.variable in each.expression.variables]
        if unknowns and seen:
            scan = _Scan(state, source, seen[0], unknowns)
            places, misfits = scan.places()
            best = places[misfits.argmin()]
            odds = (misfits.min() / np.maximum(misfits, 1e-300)) ** (len(scan.rows) / 2)
            spreads = np.average((places - best) ** 2, axis=0, weights=odds + 1e-300) * scan.widths**2
            variances |= zip(scan.names, spreads.tolist(), strict=True)
            state = replace(state, numbers=scan.fitted(best)[0])
    return state, variances


class _Scan:
    """A place is given as shares of the unknowns' ranges."""

    def __init__(self, state: State, source: PointSource, readings: Relation, unknowns: Sequence[Bounds]) -> None:
        system = state.system
        self.names = [unknown.name for unknown in unknowns]
        self._lows = np.array([unknown.low for unknown in unknowns])
        self.widths = np.array([unknown.high for unknown in unknowns]) - self._lows
        self.rows = probes(system, readings)
        self._readings = readings
        self._strength = source.strength.name
        self._range = range_of(source.rate)
        self._silent = replace(state, numbers=state.numbers | {self._strength: 0.0})
        offsets = self.rows.points_from(system.domain.center) / system.domain.width
        self._plane = scipy.linalg.orth(np.c_[np.ones(len(self.rows)), offsets])
        self._left = self._off_the_plane(self._silent)

    def _off_the_plane(self, state: State) -> np.ndarray:
        residuals = state.residuals(self._readings, self.rows)
        return residuals - self._plane @ (self._plane.T @ residuals)

    def fitted(self, place: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        """The numbers with the best strength there, and the residuals that it leaves."""
        coordinates = dict(zip(self.names, (self._lows + place * self.widths).tolist(), strict=True))
        numbers = self._silent.numbers | coordinates
        shape = self._off_the_plane(replace(self._silent, numbers=numbers | {self._strength: 1.0})) - self._left
        strength = float(np.clip(-(shape @ self._left) / (shape @ shape + 1e-300), *self._range))
        return numbers | {self._strength: strength}, self._left + strength * shape

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """All over the range, and at the minima near the best few; with the sum of squares at each."""
        count = len(self.names)
        places = Box(np.zeros(count), np.ones(count)).scatter(constants.PLACE_SCAN)
        misfits = np.array([np.sum(self.fitted(place)[1] ** 2) for place in places])
        is_unvisited = np.ones(len(places), bool)
        for _ in range(_RIVALS):
            start = np.flatnonzero(is_unvisited)[misfits[is_unvisited].argmin()]
            is_unvisited &= abs(places - places[start]).max(axis=1) > _APART
            found = scipy.optimize.least_squares(self._relative, places[start], bounds=(0, 1), max_nfev=20)
            places[start], misfits[start] = found.x, np.sum(self.fitted(found.x)[1] ** 2)
        return places, misfits

    def _relative(self, place: np.ndarray) -> np.ndarray:
        return self.fitted(place)[1] / (np.linalg.norm(self._left) or 1.0)
