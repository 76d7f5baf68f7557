"""Quadrature rules."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.special

_PANEL_ORDER = 128  # longer Gauss rules are slow to find and lose digits; equal panels take their place


@functools.lru_cache(maxsize=256)
def _unit_gauss(order: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = scipy.special.roots_legendre(order)
    return (nodes + 1) / 2, weights / 2


class Rule(NamedTuple):
    nodes: np.ndarray  # (count, dimension)
    weights: np.ndarray

    @staticmethod
    def order(phase: Any) -> Any:
        """Gauss points that integrate exp(i phase x) over [-1, 1] to rounding error."""
        return np.ceil(phase / 2 + 5 * np.cbrt(phase) + 2).astype(int)

    @classmethod
    def across(cls, lower: float, upper: float, count: int, periodic: bool = False) -> Rule:
        """Gauss points, which crowd towards the ends; or evenly spaced ones, if there are no ends."""
        nodes, weights = (
            ((np.arange(count) + 0.5) / count, np.full(count, 1 / count)) if periodic else _unit_gauss(count)
        )
        return cls(lower + (upper - lower) * nodes[:, None], (upper - lower) * weights)

    @classmethod
    def for_phase(cls, lower: float, upper: float, phase: float) -> Rule:
        """For waves that turn by `phase` across half of the interval."""
        panels = int(phase // _PANEL_ORDER) + 1
        width = (upper - lower) / panels
        nodes, weights = cls.across(0, width, int(cls.order(phase / panels)))
        return cls((lower + width * np.arange(panels)[:, None] + nodes.T).reshape(-1, 1), np.tile(weights, panels))

    @classmethod
    def product(cls, rules: list[Rule]) -> Rule:
        nodes, weights = np.empty((1, 0)), np.ones(1)
        for rule in rules:
            nodes, weights = pairs(nodes, rule.nodes), np.outer(weights, rule.weights).ravel()
        return cls(nodes, weights)

    @classmethod
    def join(cls, rules: list[Rule]) -> Rule:
        return cls(np.concatenate([rule.nodes for rule in rules]), np.concatenate([rule.weights for rule in rules]))


def pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each row of `first` beside each row of `second`."""
    return np.hstack([np.repeat(first, len(second), axis=0), np.tile(second, (len(first), 1))])
