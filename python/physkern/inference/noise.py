"""Errors that the rows of one sensor share: an offset, and a drift that forgets exponentially.

Relative to the independent noise, a series has the covariance diag(1 / w) + drift · exp(−|Δt| / memory) + offset.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from physkern.data.instrument import Instrument
from physkern.data.series import Series
from physkern.inference import constants
from physkern.inference.parameters import Parameter, Values


@dataclass(frozen=True)
class SharedError:
    kind: str  # "offset" or "drift"
    instrument: int
    is_certain: bool = False  # it is then never dropped
    is_of_repeats: bool = False
    pooled: float = 1.0  # the rows of which each reading is the mean

    @property
    def size(self) -> str:
        return f"{self.kind} {self.instrument}"

    @property
    def memory(self) -> str:
        return f"memory {self.instrument}"

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        centre, spread = constants.STATION_VARIANCE if self.is_of_repeats else constants.SHARED_VARIANCE
        size = Parameter(self.size, centre + math.log(self.pooled), spread)
        return (size, Parameter(self.memory, *constants.MEMORY)) if self.kind == "drift" else (size,)


def possible_offsets(instruments: Sequence[Instrument]) -> tuple[SharedError, ...]:
    """Labelled sensors are certain to have them."""
    return tuple(
        SharedError("offset", number, series.labels is not None, series.times is None, instrument.pooled)
        for number, instrument in enumerate(instruments)
        if (series := instrument.series) is not None and len(series.starts) > 1
    )


def possible_drifts(instruments: Sequence[Instrument], has_beliefs: bool) -> tuple[SharedError, ...]:
    """Only physics can tell a lone sensor's drift from the field."""
    return tuple(
        SharedError("drift", number)
        for number, instrument in enumerate(instruments)
        if (series := instrument.series) is not None
        and series.times is not None
        and (has_beliefs or len(series.starts) > 1)
    )


class Whitener:
    """Makes an instrument's errors independent and of one size."""

    def __init__(self, instrument: Instrument, errors: Sequence[SharedError], values: Values) -> None:
        weights, self._series = instrument.relative_weights, instrument.series
        self._roots = np.sqrt(weights)[:, None]
        self.log_determinant = 0.0  # relative to that of the independent noise alone
        self.drift = self._offset = 0.0
        for error in errors:
            if error.kind == "offset":
                self._offset = math.exp(values[error.size])
            else:
                assert self._series is not None
                self._factor_drift(self._series, weights, math.exp(values[error.size]), math.exp(values[error.memory]))
        if self._offset:
            assert self._series is not None
            self._starts = self._series.starts
            self._lengths = np.diff(self._starts, append=len(weights))
            self._ones = self._without_drift(np.ones((len(weights), 1)))
            self._counts = np.add.reduceat(self._ones**2, self._starts)  # what each sensor's rows are worth
            self.log_determinant += float(np.log1p(self._offset * self._counts).sum())

    def _factor_drift(self, series: Series, weights: np.ndarray, variance: float, memory: float) -> None:
        """Taking ρ times the row before from each row leaves a tridiagonal covariance."""
        self.drift = variance
        self._kept = np.exp(-series.gaps / memory)
        carried = np.append(self._kept[1:], 0) / weights
        diagonal = 1 / weights + self._kept * np.roll(carried, 1) + variance * (1 - self._kept**2)
        self._factor = scipy.linalg.cholesky_banded(np.array([diagonal, -carried]), lower=True, check_finite=False)
        self.log_determinant += float(np.log(self._factor[0] ** 2 * weights).sum())

    def _without_drift(self, columns: np.ndarray) -> np.ndarray:
        if not self.drift:
            return np.multiply(self._roots, columns, order="F")
        differences = np.array(columns, order="F")
        differences[1:] -= self._kept[1:, None] * columns[:-1]
        return scipy.linalg.lapack.dtbtrs(self._factor, differences, "L", overwrite_b=True)[0]

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        out = self._without_drift(columns)
        if self._offset:
            shrinking = (1 - (1 + self._offset * self._counts) ** -0.5) / self._counts
            means = shrinking * np.add.reduceat(self._ones * out, self._starts)
            out -= self._ones * np.repeat(means.T, self._lengths, axis=1).T
        return out

    def offsets(self, residuals: np.ndarray) -> np.ndarray:
        """The most probable offset at each row."""
        if not self._offset:
            return np.zeros_like(residuals)
        sums = np.add.reduceat(self._ones * self._without_drift(residuals), self._starts)
        return np.repeat(sums / (self._counts + 1 / self._offset), self._lengths, axis=0)
