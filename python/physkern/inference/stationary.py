"""High frequencies see only their neighbourhood, where the problem is nearly stationary and so nearly diagonal.

Where the data have the density ρ (relative to uniform on the torus), the wave k has the precision ρ + p_k, with p_k the
penalty that it would pay if the physics held everywhere. This stands in for a factor where the basis is too large.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from physkern.assembly.sums import Sums
from physkern.model.domains import Domain
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.spaces.basis import Basis
from physkern.support.rows import Rows

_ROWS_PER_CELL = 30  # of the density's resolution, so that its own noise is small
_LEVELS = 8


class Density:
    """The density of the rows, smoothed to about the resolution of a basis."""

    def __init__(self, domain: Domain, basis: Basis, sums: Sums) -> None:
        self._domain, torus = domain, basis.torus
        extent = np.maximum(basis.extent, 1)
        extent = np.ceil(extent * min(1, (sums.count / _ROWS_PER_CELL / extent.prod()) ** (1 / len(extent))))
        own = Basis.box(torus, np.minimum(extent, basis.extent).astype(int).tolist())
        # Fejér's kernel is positive, and so the density is.
        window = np.prod(1 - abs(own.frequencies) / (np.array(own.extent) + 1), axis=1) * own.scale
        self._field = Field(own, own.to_real(window * own.pick(sums.of_weights[None])[:, 0] / sums.weight))

    def at(self, rows: Rows) -> np.ndarray:
        return np.maximum(self._field.at(rows, IDENTITY, anywhere=True), 0)

    @cached_property
    def on_domain(self) -> np.ndarray:
        """At evenly spread points, in ascending order."""
        return np.sort(self.at(Rows.at(self._domain.scatter(4096))))

    @cached_property
    def _levels(self) -> tuple[np.ndarray, float]:
        """Typical densities in the domain, and the share of the torus that each stands for."""
        levels = np.array([part.mean() for part in np.array_split(self.on_domain, _LEVELS)])
        share = self._domain.volume / self._field.basis.torus.volume / _LEVELS
        return levels / (share * levels.sum()), share

    @property
    def at_rows(self) -> float:
        """The mean over the rows."""
        return float(self.average(np.square))

    def average(self, function: Callable[[float], Any]) -> Any:
        """The mean over the torus of a function of the density that is zero where that is."""
        levels, share = self._levels
        return share * np.sum([function(level) for level in levels], axis=0)
