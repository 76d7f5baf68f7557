"""A bounded, even sample of the rows that count, for what their sums cannot show."""

from dataclasses import dataclass, replace

import numpy as np

from physkern.spaces.torus import Torus
from physkern.support.rows import Rows

SAMPLE_ROWS = 50_000
_WEIGHT_RANGE = 1e6  # no reading is trusted to better than a thousandth of the field's variation
_VOICES = 32  # rows that have a say in that variation, however heavy the heaviest is


@dataclass(frozen=True)
class Sample:
    rows: Rows
    drawn_from: int  # rows, with those of zero weight

    @classmethod
    def of(cls, rows: Rows, torus: Torus) -> Sample:
        """The rows that it takes are checked, as a pass would check them."""
        picked = rows.sample(SAMPLE_ROWS)
        if picked.find(_is_bad) is not None:
            rows.check_finite()
        if len(picked) == len(rows):
            torus.check(rows)
        return cls(picked.counted(), len(rows))

    @property
    def is_whole(self) -> bool:
        return self.drawn_from <= SAMPLE_ROWS

    def __add__(self, other: Sample) -> Sample:
        total = self.drawn_from + other.drawn_from
        rng = np.random.default_rng(total)
        parts = []
        for part, offset in ((self, 0), (other, self.drawn_from)):
            kept = max(part.drawn_from, SAMPLE_ROWS) / max(total, SAMPLE_ROWS)
            parts.append(part.rows.take(np.flatnonzero(rng.random(len(part.rows)) < kept)).renumbered(offset))
        return Sample(Rows.joined(parts), total)

    def with_idle_rows(self) -> Rows:
        """All the rows of a whole sample, in their places. Those of zero weight hold zeros."""
        rows, places = replace(self.rows, numbers=None), np.asarray(self.rows.numbers)
        if len(rows) == self.drawn_from:
            return rows

        def spread(column: np.ndarray) -> np.ndarray:
            whole = np.zeros(self.drawn_from, column.dtype)
            whole[places] = column
            return whole

        return replace(rows, x=list(map(spread, rows.x)), y=list(map(spread, rows.y)), weights=spread(rows.all_weights))

    def used_weight(self, heaviest: float) -> float:
        """The share of the weights that is left once they are cut down to the heaviest."""
        return float(np.minimum(self.rows.all_weights, heaviest).sum() / self.rows.all_weights.sum())

    def heaviest_weight(self) -> float:
        """The weight at which a reading is as good as exact. More would drown the other rows in rounding errors."""
        if self.rows.weights is None or len(self.rows) < 2:
            return np.inf
        weights = self.rows.all_weights
        voices = np.minimum(weights, np.sort(weights)[-min(_VOICES, len(weights) // 2 + 1)])
        values = self.rows.values
        squares = (values - np.average(values, 0, voices)) ** 2
        variance = np.average(squares, 0, voices)
        varies = variance > 0
        # Weights are inverse variances, so w (y − ȳ)² is at least the noise variance at unit weight.
        typical = np.median(weights[:, None] * squares[:, varies] / variance[varies], axis=0)
        return _WEIGHT_RANGE * float(typical.max(initial=np.median(weights)))


def _is_bad(rows: Rows) -> np.ndarray:
    columns = [*rows.x, *rows.y, rows.all_weights]
    return ~np.all([np.isfinite(column) for column in columns], axis=0) | (rows.all_weights < 0)
