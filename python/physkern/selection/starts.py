"""Coordinates from which to search. Each is set by what it does to the basis, and so has no units of its own."""

from __future__ import annotations

import math

import numpy as np

from physkern.assembly.sobolev import sobolev_weights
from physkern.selection.coordinates import PHYSICS, SOBOLEV
from physkern.selection.evidence import Evidence
from physkern.selection.objective import TYPICAL_LENGTH, Candidate

# Strengths: a term's penalty on smooth fields, relative to the Sobolev term's.
STRONG, MODERATE, WEAK = 1e4, 10.0, 1.0


class Starts:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.coordinates = evidence, evidence.coordinates
        # Those of the physics and the conditions that are to be chosen.
        self.weights = [i for i in range(PHYSICS, self.coordinates.weights.stop) if self.coordinates.free[i]]

    def _sobolev(self, x: np.ndarray, smoothness: int) -> np.ndarray:
        """λ V S_k for each frequency."""
        basis = self.evidence.basis
        weights = sobolev_weights((basis.omega * np.exp(x[self.coordinates.lengths])) ** 2, smoothness)
        return math.exp(x[SOBOLEV]) * basis.torus.volume * weights

    def first_guess(self, smoothness: int) -> np.ndarray:
        """Typical length scales, and a λ at which the data decide about a quarter of the basis."""
        coordinates, basis = self.coordinates, self.evidence.basis
        x = np.zeros(len(coordinates.free))
        x[coordinates.lengths] = np.log(TYPICAL_LENGTH * basis.torus.width)
        x[coordinates.unknowns] = (
            coordinates.lower[coordinates.unknowns] + coordinates.upper[coordinates.unknowns]
        ) / 2
        x = np.where(coordinates.free, x, coordinates.given)
        if coordinates.free[SOBOLEV]:
            decided = min(len(basis.frequencies) // 4, self.evidence.sums.count // 4)
            x[SOBOLEV] = -math.log(10 * np.sort(self._sobolev(x, smoothness))[decided])
        return x

    def with_strength(self, x: np.ndarray, smoothness: int, wanted: float) -> np.ndarray:
        x, basis, smooth = x.copy(), self.evidence.basis, self.evidence.smooth
        reference = smooth @ basis.per_function(self._sobolev(x, smoothness))
        for index in self.weights:
            size = smooth @ self.evidence.penalty.term(index, self.coordinates.values(x)).diagonal
            x[index] = math.log(wanted * reference / size) if size > 0 else 0.0
        return x

    def carried_to(self, candidate: Candidate, smoothness: int) -> np.ndarray:
        """Coordinates for another order, with the same penalty on the frequencies that the data half decide."""
        x = candidate.x.copy()
        before, after = self._sobolev(x, candidate.point.settings.smoothness), self._sobolev(x, smoothness)
        undecided = before / (1 + before) ** 2
        x[SOBOLEV] += self.coordinates.free[SOBOLEV] * (undecided @ np.log(before / after)) / undecided.sum()
        return x

    def flat(self, previous: Candidate) -> np.ndarray:
        """A prior that spreads the variance of the residuals evenly over the basis, with at most weak physics."""
        coordinates, basis, x = self.coordinates, self.evidence.basis, previous.x.copy()
        x[coordinates.lengths] = np.minimum(
            x[coordinates.lengths], np.log(0.2 * basis.torus.width / np.maximum(basis.extent, 1))
        )
        x[SOBOLEV] = math.log(basis.size / (4 * self.evidence.sums.count * basis.torus.volume))
        if PHYSICS in self.weights:
            steepest = self.evidence.penalty.term(PHYSICS, coordinates.values(x)).diagonal.max()
            x[PHYSICS] = min(x[PHYSICS], x[SOBOLEV] + math.log(basis.torus.volume / steepest) if steepest > 0 else 0)
        return np.where(self.evidence.movable, x, previous.x)

    def admitting(self, previous: Candidate, line: int, smoothness: int, strong: bool) -> list[np.ndarray]:
        """Priors, from flat to steep, that spread the residuals' variance over the frequencies up to a line."""
        coordinates, basis, guesses = self.coordinates, self.evidence.basis, []
        has_physics = PHYSICS in self.weights
        if strong and not has_physics:
            return []
        for steepness in (0.5, 2, 8):
            x = previous.x.copy()
            lengths = np.minimum(TYPICAL_LENGTH, steepness / (np.pi * np.maximum(abs(basis.frequencies[line]), 1)))
            x[coordinates.lengths] = np.log(lengths * basis.torus.width)
            x = np.where(self.evidence.movable, x, previous.x)
            sobolev = self._sobolev(x, smoothness)
            admitted = sobolev <= sobolev[line]
            level = (1 if strong else np.sum(admitted)) / (2 * self.evidence.sums.count)
            x[SOBOLEV] += math.log(level / sobolev[line])
            if has_physics:
                diagonal = self.evidence.penalty.term(PHYSICS, coordinates.values(x)).diagonal
                if (steepest := diagonal[: len(admitted)][admitted].max()) > 0:
                    x[PHYSICS] = math.log(
                        (STRONG if strong else WEAK) * np.sum(admitted) ** (2 * strong) * level / steepest
                    )
            guesses.append(np.where(self.evidence.movable, x, previous.x))
        return guesses
