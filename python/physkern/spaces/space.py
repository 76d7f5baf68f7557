"""The functions of a field: a Fourier basis, and any further blocks beside it."""

import numpy as np

from physkern.model.operators import Piece
from physkern.spaces.basis import Basis
from physkern.spaces.block import Block
from physkern.support.rows import Rows


class Space(Block):
    """Its coefficients are those of its blocks, one after another. The basis comes first, and guards the rows."""

    extrapolates = False  # to points far outside the bounding box

    def __init__(self, basis: Basis, *others: Block) -> None:
        self.basis = basis
        self.blocks = (basis, *others)
        self.torus = basis.torus
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        self.slices = [slice(end - block.size, end) for block, end in zip(self.blocks, ends, strict=True)]
        self.size = ends[-1]

    @property
    def is_fourier(self) -> bool:
        return len(self.blocks) == 1

    @property
    def turns(self) -> np.ndarray:
        """The most that any wave makes across the bounding box, on each axis."""
        waves = [abs(block.omega.real).max(axis=0) for block in self.blocks if hasattr(block, "omega")]
        return np.max(waves, axis=0) * self.torus.width / (2 * np.pi)

    def check(self, rows: Rows) -> None:
        """Refuses rows that are not finite, or that lie too far outside."""
        if self.extrapolates:
            rows.bounds()
        else:
            self.torus.check(rows)

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        parts = [block.piece_features(rows, piece, anywhere or block is not self.basis).T for block in self.blocks]
        return (parts[0] if self.is_fourier else np.concatenate(parts)).T

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        total = self.basis.values(rows, pieces, coefficients[self.slices[0]], anywhere, tolerance)
        for block, own in zip(self.blocks[1:], self.slices[1:], strict=True):
            total += block.values(rows, pieces, coefficients[own], True, tolerance)
        return total
