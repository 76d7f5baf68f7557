from typing import Any

import numpy as np

from physkern.model.domains.base import Boundary, Domain, as_domain
from physkern.model.domains.rules import Rule, pairs


class Product(Domain):
    """The points whose first coordinates lie in `first` and whose others lie in `second`: time × a lake, say.

    Parameters
    ----------
    first, second : Domain

    Examples
    --------
    >>> day_on_a_pond = pk.Product(pk.Box([0], [24]), pk.Ball([0, 0], 50))
    >>> day_on_a_pond.contains([[12, 30, 30], [12, 40, 40]])
    array([ True, False])
    """

    def __init__(self, first: Domain, second: Domain) -> None:
        self.first, self.second = as_domain(first), as_domain(second)
        self._split = first.dimension
        if first.kinds or second.kinds:
            self.kinds = sum((part.kinds or ("",) * part.dimension for part in (first, second)), ())
        super().__init__(
            np.concatenate([first.lower, second.lower]),
            np.concatenate([first.upper, second.upper]),
            np.concatenate([first.periodic, second.periodic]),
        )

    @property
    def volume(self) -> float:
        return self.first.volume * self.second.volume

    def transform(self, modes: tuple[int, ...], stretch: np.ndarray) -> list[np.ndarray] | None:
        first = self.first.transform(modes[: self._split], stretch[: self._split])
        second = self.second.transform(modes[self._split :], stretch[self._split :])
        return None if first is None or second is None else first + second

    def _contains(self, points: np.ndarray) -> np.ndarray:
        return self.first._contains(points[:, : self._split]) & self.second._contains(points[:, self._split :])

    def _quadrature(self, phases: np.ndarray) -> Rule:
        return Rule.product(
            [self.first._quadrature(phases[: self._split]), self.second._quadrature(phases[self._split :])]
        )

    def _boundary(self, resolution: int) -> Boundary:
        (first, first_normals), (second, second_normals) = (part._boundary(resolution) for part in self._key())
        in_first, in_second = (part._interior(resolution) for part in self._key())
        ends = Boundary(pairs(first, in_second), pairs(first_normals, np.zeros_like(in_second)))
        sides = Boundary(pairs(in_first, second), pairs(np.zeros_like(in_first), second_normals))
        return Boundary.join([ends, sides], self.dimension)

    def _key(self) -> tuple[Any, ...]:
        return self.first, self.second

    def __repr__(self) -> str:
        return f"Product({self.first!r}, {self.second!r})"
