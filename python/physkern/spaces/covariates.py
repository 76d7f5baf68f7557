"""Columns that add to the readings, as functions beside the field's."""

import numpy as np

from physkern.model.operators import Piece
from physkern.spaces.block import Block
from physkern.spaces.torus import Torus
from physkern.support.rows import Rows


class CovariateColumns(Block):
    """They are no functions of the axes, so they are zero at rows that do not bring them."""

    def __init__(self, torus: Torus, size: int) -> None:
        self.torus = torus
        self.size = size

    def piece_features(self, rows: Rows, piece: Piece, anywhere: bool) -> np.ndarray:
        if rows.covariates is None or piece.functions:
            return np.zeros((len(rows), self.size), order="F")
        return np.asfortranarray(piece.on_constants * rows.covariates)

    def values(
        self, rows: Rows, pieces: list[Piece], coefficients: np.ndarray, anywhere: bool, tolerance: float
    ) -> np.ndarray:
        return np.hstack([self.piece_features(rows, piece, anywhere) @ coefficients for piece in pieces])
