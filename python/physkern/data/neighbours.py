"""What the closest rows have in common. Noise differs between them, so what they share is part of the field."""

import math
from typing import NamedTuple

import numpy as np

from physkern.support.rows import Rows

_PAIRS = 1000
_KEY_BITS = 60
_CLEAR_CORRELATION = 6.0  # over the root of the count of pairs; chance gives about 1.3


class Shared(NamedTuple):
    """Of the target whose residuals agree the most."""

    correlation: float
    variance: float
    pairs: int

    @property
    def is_clear(self) -> bool:
        return self.correlation * math.sqrt(self.pairs) > _CLEAR_CORRELATION


def close_pairs(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The positions of pairs of rows at distinct points: neighbours in Z-order, the closest first.

    Coordinates go by their ranks, so that neither units nor a stray row matter.
    """
    bits = min(_KEY_BITS // len(rows.x), len(rows).bit_length())
    keys, ranks = np.zeros(len(rows), np.int64), []
    for column in rows.x:
        own = np.unique(column, return_inverse=True)[1]
        ranks.append(own / (own.max() + 1))
    cells = [(own * 2**bits).astype(np.int64) for own in ranks]
    for bit in reversed(range(bits)):
        for own in cells:
            keys = 2 * keys + ((own >> bit) & 1)
    order = np.argsort(keys, kind="stable")
    distances = np.sum([np.diff(own[order]) ** 2 for own in ranks], axis=0)
    apart = np.flatnonzero(distances)
    # Regular rows tie, and a shuffle spreads the chosen pairs over all of them.
    apart = np.random.default_rng(0).permutation(apart)
    closest = apart[np.argsort(distances[apart].astype(np.float32), kind="stable")[: min(_PAIRS, len(apart) // 2 + 1)]]
    return order[closest], order[closest + 1]


def shared_between(first: np.ndarray, second: np.ndarray) -> Shared:
    """From the residuals at both ends of each pair, with a column per target."""
    if not len(first):
        return Shared(0.0, 0.0, 0)
    products = (first * second).mean(axis=0)
    correlations = products / ((first**2 + second**2).mean(axis=0) / 2 + np.finfo(float).tiny)
    worst = int(correlations.argmax())
    return Shared(float(correlations[worst]), float(products[worst]), len(first))
