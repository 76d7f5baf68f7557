"""One account of the field: which functions it is made of, their prior, and which beliefs are in force."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from physkern.inference.noise import SharedError
from physkern.inference.parameters import Values
from physkern.inference.spectra import Component
from physkern.spaces.basis import Basis

FACE_STRETCH = 2.0


@dataclass(frozen=True)
class Face:
    """The exact solutions of one root across one axis, with a spectrum of their own along the other axes."""

    axis: int
    root: int
    components: tuple[Component, ...]
    stretch: np.ndarray  # the periods along the other axes, in widths
    frequencies: np.ndarray  # integers, one of each pair ±k

    def with_copy(self, component: Component, values: Values) -> tuple[Face, dict[str, float]]:
        """With one more component, which looks along the face as one of the basis does; and its values."""
        copy, own = component.along(f"face {self.axis} {self.root}", self.axis, values)
        return replace(self, components=(*self.components, copy)), own

    @property
    def turns(self) -> np.ndarray:
        return self.frequencies / self.stretch

    @property
    def size(self) -> int:
        return 2 * len(self.frequencies)


@dataclass(frozen=True, repr=False)
class Hypothesis:
    basis: Basis
    components: tuple[Component, ...]  # of the basis's spectrum; the first is always there
    values: Values
    faces: tuple[Face, ...] = ()
    beliefs: tuple[str, ...] = ()  # the names of their weights
    errors: tuple[SharedError, ...] = ()
    is_stationary: bool = False  # whether the basis obeys the physics all over the torus, and leaves the rest to faces

    @property
    def size(self) -> int:
        return self.basis.size + sum(face.size for face in self.faces)

    @property
    def spectra(self) -> list[Component]:
        return [*self.components, *(component for face in self.faces for component in face.components)]

    def with_errors(self, errors: tuple[SharedError, ...]) -> Hypothesis:
        """Each at the centre of its prior."""
        return replace(self, errors=errors).with_values(
            {p.name: p.centre for error in errors for p in error.parameters}
        )

    def with_values(self, changes: Values) -> Hypothesis:
        return replace(self, values={**self.values, **changes})

    def __repr__(self) -> str:
        return f"<{len(self.components)} spectral components and {len(self.faces)} faces, in {self.size} functions>"
