"""The readings of a system, with the rows that are set aside and those that count for less."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from physkern.coupled.evidence import Mode
from physkern.coupled.measures import Measure
from physkern.coupled.start import Sketch
from physkern.coupled.state import State
from physkern.coupled.statement import Relation, rows_of
from physkern.coupled.tallies import Tallies
from physkern.inference import constants
from physkern.inference.outliers import local_excess, threshold
from physkern.support.rows import Rows


class Review:
    """Its lists have an entry for each kind of readings. That of the measures is replaced whenever one changes."""

    def __init__(self, readings: Sequence[Relation], sketches: Sequence[Sketch], tallies: Tallies | None) -> None:
        self.measures: list[Measure] = []
        self.aside: list[Rows] = []
        for index, (relation, sketch) in enumerate(zip(readings, sketches, strict=True)):
            if tallies is None:
                rows = rows_of(relation)
                kept = rows.take(np.flatnonzero(~sketch.suspects)) if sketch.suspects.any() else rows
                self.measures.append(Measure(relation.name, relation, kept, len(kept)))
                self.aside.append(rows.take(np.flatnonzero(sketch.suspects)))
            else:
                self.measures.append(tallies.measure(index, relation, sketch))
                self.aside.append(tallies.screened[index].suspects)

    @property
    def count(self) -> int:
        return sum(measure.readings for measure in self.measures) + sum(map(len, self.aside))

    def reweigh(self, state: State) -> bool:
        """Rows count for less where their neighbourhood is clearly noisier than the rest. Whether any is."""
        before = self.measures
        for index, measure in enumerate(before):
            relation, rows = measure.relation, measure.rows
            if relation.weight is None and measure.readings == len(rows) <= constants.MOST_BY_ROWS:
                squares = rows.all_weights * state.residuals(relation, rows) ** 2
                if (excess := local_excess(rows, squares)) is not None:
                    weighed = replace(rows, weights=rows.all_weights / excess)
                    self._change(index, Measure(measure.name, relation, weighed, len(rows)))
        return self.measures is not before

    def readmit(self, state: State, mode: Mode) -> bool:
        """The suspects that the physics bears out. Whether there were any."""
        before = self.measures
        for index, (measure, rows) in enumerate(zip(before, self.aside, strict=True)):
            if not len(rows):
                continue
            variances = math.exp(-mode.values[measure.name]) / rows.all_weights
            if len(rows) <= constants.START_ROWS:
                features = state.linearised(measure.relation, rows).features(state.layout)
                variances += constants.FIELD_TAILS * mode.factor.variances(features.T.copy("F"))
            limit = threshold(len(rows), len(rows) + measure.readings)
            is_sound = state.residuals(measure.relation, rows) ** 2 < limit**2 * variances
            if is_sound.any():
                self._change(index, measure.with_rows(rows.take(np.flatnonzero(is_sound))))
                self.aside[index] = rows.take(np.flatnonzero(~is_sound))
        return self.measures is not before

    def _change(self, index: int, measure: Measure) -> None:
        self.measures = [*self.measures[:index], measure, *self.measures[index + 1 :]]
