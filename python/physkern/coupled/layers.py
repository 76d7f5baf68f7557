"""Finds the thin layers of a field, such as a standing shock, from fits of the readings alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from physkern.coupled.start import Sketch, is_crowded, sketch
from physkern.coupled.statement import Relation, System, rows_of
from physkern.inference import constants
from physkern.model.domains import Box
from physkern.model.operators import IDENTITY
from physkern.spaces.warps import Layer, Warp
from physkern.support.rows import Rows

_EDGES = np.linspace(0, 1, 513)  # of the steps along an axis, as shares of the box
_LINES = 32  # along which slopes are read
_WIDTHS = np.geomspace(0.004, 0.2, 18)  # that are tried, as shares of the box


def sketched(
    system: System, readings: Sequence[Relation], is_robust: bool, may_warp: bool
) -> tuple[System, list[Sketch]]:
    """The system and its sketches; in stretched coordinates if the readings are clearly more probable in those."""
    plain, box = [sketch(system, rows_of(each), is_robust) for each in readings], system.domain
    has_sources = system.sources or any(belief.expression.deltas for belief in system.beliefs)
    if not may_warp or not isinstance(box, Box) or has_sources:
        return system, plain
    # A layer shows as steep slopes; or, if few rows see it, as suspects that line up.
    suspects = np.concatenate(
        [rows_of(each).take(own.suspects).points for each, own in zip(readings, plain, strict=True)]
    )
    layers = []
    for axis in np.flatnonzero(~box.periodic).tolist():
        profiles = [_squared_slopes(box, axis, plain) if is_crowded(plain) else None, _counts(box, axis, suspects)]
        layers += [layer for each in profiles if each is not None and (layer := _layer(box, axis, each))][:1]
    if not layers:
        return system, plain
    warped = replace(system, warp=Warp(tuple(layers)))
    others = [sketch(warped, rows_of(each), is_robust) for each in readings]
    gain = sum(own.value - other.value for own, other in zip(plain, others, strict=True))
    return (warped, others) if gain > constants.LAYER_COST * len(layers) else (system, plain)


def _squared_slopes(box: Box, axis: int, sketches: Sequence[Sketch]) -> np.ndarray | None:
    """The share of them that each step has; or None if a few lines have them all, as around a spot."""
    points = np.repeat(box.scatter(_LINES), len(_EDGES), axis=0)
    points[:, axis] = np.tile(box.lower[axis] + _EDGES * box.width[axis], _LINES)
    lines = np.array([each.field.at(Rows.at(points), IDENTITY).reshape(_LINES, -1) for each in sketches])
    squares = np.diff(lines) ** 2 + 1e-300
    shares = np.mean(squares / squares.sum(axis=(1, 2), keepdims=True), axis=0)
    breadth = 1 / (_LINES * np.sum(shares.sum(axis=1) ** 2))
    return shares.sum(axis=0) if breadth > constants.LAYER_BREADTH else None


def _counts(box: Box, axis: int, points: np.ndarray) -> np.ndarray | None:
    """The same for some points."""
    if len(points) < constants.FEWEST_LAYER_ROWS:
        return None
    places = np.clip((points - box.lower) / box.width, 0, 1)
    low, high = np.quantile(np.delete(places, axis, axis=1), [0.25, 0.75], axis=0)
    is_broad = (2 * (high - low) > constants.LAYER_BREADTH).all()
    return np.histogram(places[:, axis], _EDGES)[0] / len(places) if is_broad else None


def _layer(box: Box, axis: int, profile: np.ndarray) -> Layer | None:
    """The one that most lowers ∫ (∂f/∂ξ)² dξ, which is ∫ (∂f/∂x)² / ξ′ dx; if any lowers it enough."""
    middles = (_EDGES[1:] + _EDGES[:-1]) / 2
    centres, widths = np.meshgrid(_EDGES[::2], _WIDTHS)
    angles = np.arcsinh((1 - centres) / widths) + np.arcsinh(centres / widths)
    left = angles * (np.hypot(middles - centres[..., None], widths[..., None]) @ profile)
    best = np.unravel_index(left.argmin(), left.shape)
    if left[best] > constants.LAYER_SHARE:
        return None
    lower, width = float(box.lower[axis]), float(box.width[axis])
    return Layer(axis, lower + width * float(centres[best]), width * float(widths[best]), lower, float(box.upper[axis]))
