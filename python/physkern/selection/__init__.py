"""Resolves every "auto" from the data, by the evidence of the penalty read as a Gaussian prior."""

from physkern.selection.comparison import physics_gain
from physkern.selection.resolution import select
from physkern.selection.sources import SELECTION_TOLERANCE, RowSource, Source, stream_ceiling

__all__ = ["SELECTION_TOLERANCE", "RowSource", "Source", "physics_gain", "select", "stream_ceiling"]
