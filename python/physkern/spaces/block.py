"""What any set of functions offers: their values at rows, one by one or added up."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from physkern.model.operators import IDENTITY, Operator, Piece, multipliers
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows


class Block(ABC):
    """Unless `anywhere` is set, rows far outside the torus's bounding box are refused."""

    torus: Torus
    size: int

    def features(self, rows: Rows, operator: Operator = IDENTITY, anywhere: bool = False) -> np.ndarray:
        """The column-major matrix of (D φ_k)(x_i), with a row per point."""
        pieces = operator.pieces()
        return self.combine(rows, pieces, multipliers(pieces, rows), anywhere)

    def combine(self, rows: Rows, pieces: list[Piece], factors: Sequence[Any], anywhere: bool) -> np.ndarray:
        """The features of an operator whose coefficient functions have been evaluated at the rows."""
        if not len(rows):
            return np.empty((0, self.size), order="F")
        parts = (self.piece_features(rows, piece, anywhere) for piece in pieces)
        scaled = (
            np.multiply(part, multiplier, out=part) if piece.functions else part
            for piece, multiplier, part in zip(pieces, factors, parts, strict=True)
        )
        return functools.reduce(lambda total, part: np.add(total, part, out=total), scaled)

    @abstractmethod
    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        """The features of a piece's derivatives, without its coefficient functions."""

    @abstractmethod
    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        """The same times each column of coefficients, for one piece after another."""
