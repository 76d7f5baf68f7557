"""How much the physics helped."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from physkern.data.sums import Sums
from physkern.prior import Prior, Settings
from physkern.selection.coordinates import Coordinates
from physkern.selection.evidence import Evidence, Point
from physkern.selection.resolution import MOST_EXACT
from physkern.selection.search import Search
from physkern.spaces.basis import Basis


def physics_gain(prior: Prior, settings: Settings, basis: Basis, sums: Sums) -> float:
    """The log evidence of these settings, less that of the best with no operator. A large basis is cut down first."""
    basis = Basis(basis.torus, basis.frequencies[basis.lowest(MOST_EXACT)])
    coordinates = Coordinates(prior, settings)
    with_physics = Evidence(prior, basis, sums, coordinates).at(coordinates.of(settings), settings.smoothness)
    conditions = tuple(c.resolved(np.nan, settings.unknowns) for c in prior.conditions)
    plain = replace(prior, operator=None, conditions=conditions)
    request = replace(
        settings, lambda_sobolev=np.nan, lambda_pde=0.0, length_scale=np.nan * settings.length_scale, unknowns={}
    )
    without = Search(Evidence(plain, basis, sums, Coordinates(plain, request)), 0).explore(None).point
    return (_proper(without) - _proper(with_physics)) / 2


def _proper(point: Point) -> float:
    """A free constant has no prior to compare. It gets the one that suits it best: as wide as the constant is large."""
    if not point.free_constant:
        return point.value
    count, constants = point.evidence.sums.count, point.theta[0] + point.evidence.sums.shift
    return point.value + sum(
        1 + math.log(count * c**2 + noise) for c, noise in zip(constants, point.noise, strict=True)
    )
