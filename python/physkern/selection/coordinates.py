"""The settings as one vector, in which a change of units is a mere translation."""

from __future__ import annotations

import numpy as np

from physkern.prior import Prior, Settings

SOBOLEV, PHYSICS = 0, 1


class Coordinates:
    """The logarithms of λ, μ, each condition's weight and each length scale, and then the unknowns.

    An unknown with a positive range is on a logarithmic scale, and any other in quarters of its range.
    """

    def __init__(self, prior: Prior, request: Settings) -> None:
        self._unknowns = prior.unknowns
        weights = 2 + len(prior.conditions)
        self.weights, self.lengths = slice(PHYSICS, weights), slice(weights, weights + prior.domain.dimension)
        self.unknowns = slice(self.lengths.stop, None)
        self._given = np.array(
            [request.lambda_sobolev, request.lambda_pde, *request.condition_weights, *request.length_scale]
        )
        with np.errstate(divide="ignore"):
            self.given = np.concatenate([np.log(self._given), np.full(len(self._unknowns), np.nan)])
        self.free = np.isnan(self.given)
        self.lower, self.upper = np.full(len(self.free), -np.inf), np.full(len(self.free), np.inf)
        ranges = [np.log([low, high]) if low > 0 else np.array([0, 4]) for _, low, high in self._unknowns]
        self.lower[self.unknowns], self.upper[self.unknowns] = np.reshape(ranges, (-1, 2)).T

    def settings(self, x: np.ndarray, smoothness: int) -> Settings:
        values = np.where(np.isnan(self._given), np.exp(x[: len(self._given)]), self._given)
        sobolev, physics, *conditions = values[: self.weights.stop].tolist()
        return Settings(smoothness, sobolev, physics, values[self.lengths], tuple(conditions), self.values(x))

    def values(self, x: np.ndarray) -> dict[str, float]:
        pairs = zip(self._unknowns, x[self.unknowns], strict=True)
        return {name: float(np.exp(u) if low > 0 else low + (high - low) * u / 4) for (name, low, high), u in pairs}

    def of(self, settings: Settings) -> np.ndarray:
        """The inverse of `settings`."""
        values = [settings.lambda_sobolev, settings.lambda_pde, *settings.condition_weights, *settings.length_scale]
        found = [(settings.unknowns[name], low, high) for name, low, high in self._unknowns]
        with np.errstate(divide="ignore"):
            return np.r_[
                np.log(values), [np.log(u) if low > 0 else 4 * (u - low) / (high - low) for u, low, high in found]
            ]

    def standard_errors(self, x: np.ndarray, spread: np.ndarray) -> dict[str, float]:
        """Of the unknowns, from those of the coordinates."""
        pairs = zip(self._unknowns, self.values(x).values(), spread[self.unknowns], strict=True)
        return {name: float(s * (value if low > 0 else (high - low) / 4)) for (name, low, high), value, s in pairs}
