"""The readings of a system, with the rows that are set aside and those that count for less."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from physkern.coupled.evidence import Mode
from physkern.coupled.measures import Measure
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, rows_of
from physkern.inference import constants
from physkern.inference.outliers import local_excess, threshold


class Review:
    def __init__(self, readings: Sequence[Relation], suspects: Sequence[np.ndarray]) -> None:
        """`suspects` has a mask of the rows for each kind of readings."""
        self._readings = list(readings)
        self.suspects = [mask.copy() for mask in suspects]
        self.measures = self._measured()

    def _measured(self) -> list[Measure]:
        measures = []
        for relation, suspects in zip(self._readings, self.suspects, strict=True):
            rows = rows_of(relation).take(np.flatnonzero(~suspects)) if suspects.any() else rows_of(relation)
            measures.append(Measure(relation.name, relation, rows, len(rows)))
        return measures

    def reweigh(self, state: State) -> bool:
        """Rows count for less where their neighbourhood is clearly noisier than the rest. Whether any is."""
        changed = False
        for index, (relation, suspects) in enumerate(zip(self._readings, self.suspects, strict=True)):
            rows = rows_of(relation)
            if relation.weight is None and len(rows) <= constants.MOST_BY_ROWS:
                kept = np.flatnonzero(~suspects)
                squares = (rows.all_weights * state.residuals(relation, rows) ** 2)[kept]
                if (excess := local_excess(rows.take(kept), squares)) is not None:
                    weights, changed = rows.all_weights, True
                    weights[kept] /= excess
                    self._readings[index] = relation._replace(rows=replace(rows, weights=weights))
        self.measures = self._measured() if changed else self.measures
        return changed

    def readmit(self, state: State, mode: Mode) -> bool:
        """The suspects that the physics bears out. Whether there were any."""
        changed = False
        for relation, suspects in zip(self._readings, self.suspects, strict=True):
            if not len(places := np.flatnonzero(suspects)):
                continue
            rows = rows_of(relation).take(places)
            variances = math.exp(-mode.values[relation.name]) / rows.all_weights
            if len(rows) <= constants.START_ROWS:
                features = state.linearised(relation, rows).features(state.layout)
                variances += constants.FIELD_TAILS * mode.factor.variances(features.T.copy("F"))
            limit = threshold(len(places), len(suspects))
            is_sound = state.residuals(relation, rows) ** 2 < limit**2 * variances
            suspects[places[is_sound]] = False
            changed |= bool(is_sound.any())
        self.measures = self._measured() if changed else self.measures
        return changed
