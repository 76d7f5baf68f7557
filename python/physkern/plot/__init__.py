"""Pictures, by Matplotlib. Each takes `ax=` and returns it, but for `check`, which makes a figure of its own."""

from physkern.plot.checks import check
from physkern.plot.fields import arrows, field, residual, uncertainty
from physkern.plot.kernels import effective_dimension, spectrum

__all__ = ["arrows", "check", "effective_dimension", "field", "residual", "spectrum", "uncertainty"]
