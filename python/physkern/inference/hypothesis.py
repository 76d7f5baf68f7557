"""One account of the field: which functions it is made of, their prior, and which beliefs are in force."""

from dataclasses import dataclass, replace

import numpy as np

from physkern.inference import constants
from physkern.inference.noise import SharedError
from physkern.inference.parameters import Values
from physkern.inference.spectra import Component
from physkern.spaces.basis import Basis
from physkern.spaces.tapers import Taper, TaperedWaves
from physkern.spaces.torus import Torus

FACE_STRETCH = 2.0


@dataclass(frozen=True)
class Waves:
    """Functions beside the basis, with a spectrum of their own. The physics asks nothing of them."""

    components: tuple[Component, ...]
    stretch: np.ndarray  # the periods, in widths
    frequencies: np.ndarray  # integers, one of each pair ±k

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def turns(self) -> np.ndarray:
        return self.frequencies / self.stretch

    @property
    def size(self) -> int:
        return 2 * len(self.frequencies)


@dataclass(frozen=True)
class Face(Waves):
    """The exact solutions of one root across one axis. Their spectrum is along the other axes."""

    axis: int
    root: int

    @property
    def name(self) -> str:
        return f"face {self.axis} {self.root}"

    @property
    def typical_turns(self) -> np.ndarray:
        """The zero frequency stands for all that are too slow for the torus. At zero itself, roots may coincide, and
        a steady gradient would be missing. A periodic axis has no such frequencies.
        """
        is_zero = ~self.frequencies.any(axis=1, keepdims=True) & (self.stretch > 1)
        return np.where(is_zero, constants.SLOWEST_MODE, self.frequencies) / self.stretch

    def with_copy(self, component: Component, values: Values) -> tuple[Face, dict[str, float]]:
        """With one more component, which looks along the face as one of the basis does; and its values."""
        copy, own = component.along(self.name, self.axis, values)
        return replace(self, components=(*self.components, copy)), own


@dataclass(frozen=True)
class Patch(Waves):
    """Detail that only a small box has, such as an event or a well's cone. Its spectrum is in that box's widths."""

    centre: np.ndarray  # in widths of the bounding box, from its lower corner
    radius: float

    @property
    def name(self) -> str:
        return self.components[0].size

    def block(self, torus: Torus) -> TaperedWaves:
        centre, reach = torus.lower + self.centre * torus.width, self.radius * torus.width
        taper = Taper.around(centre, centre, 0 * reach, reach)
        return TaperedWaves(np.pi * self.turns / reach, taper)


@dataclass(frozen=True, repr=False)
class Hypothesis:
    basis: Basis
    components: tuple[Component, ...]  # of the basis's spectrum; the first is always there
    values: Values
    waves: tuple[Waves, ...] = ()  # faces first, and then patches
    beliefs: tuple[str, ...] = ()  # the names of their weights
    errors: tuple[SharedError, ...] = ()
    is_stationary: bool = False  # whether the basis obeys the physics all over the torus, and leaves the rest to faces

    @property
    def faces(self) -> list[Face]:
        return [waves for waves in self.waves if isinstance(waves, Face)]

    @property
    def patches(self) -> list[Patch]:
        return [waves for waves in self.waves if isinstance(waves, Patch)]

    @property
    def size(self) -> int:
        return self.basis.size + sum(waves.size for waves in self.waves)

    @property
    def spectra(self) -> list[Component]:
        return [*self.components, *(component for waves in self.waves for component in waves.components)]

    def with_errors(self, errors: tuple[SharedError, ...]) -> Hypothesis:
        """Each at the centre of its prior."""
        return replace(self, errors=errors).with_values(
            {p.name: p.centre for error in errors for p in error.parameters}
        )

    def with_values(self, changes: Values) -> Hypothesis:
        return replace(self, values={**self.values, **changes})

    def __repr__(self) -> str:
        return f"<{len(self.spectra)} spectral components, in {self.size} functions>"
