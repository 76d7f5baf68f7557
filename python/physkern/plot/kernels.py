"""Spectra and effective dimensions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from physkern import theory
from physkern.kernels import ClosedFormKernel, PhysicsInformedKernel, Spectrum, effective_dimension_path
from physkern.plot.slices import axes_or_new, require


def spectrum(found: Spectrum, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Eigenvalues against their rank, counted from 1."""
    require(found, "found", Spectrum)
    ax = axes_or_new(ax)
    ax.loglog(np.arange(1, len(found.values) + 1), found.values, ".", label=label)
    return _finished(ax, "rank", "eigenvalue", label)


def effective_dimension(
    kernel: PhysicsInformedKernel | ClosedFormKernel,
    n: Any,
    schedule: Callable[[Any], theory.Weights] = theory.speedup_weights,
    *,
    measure: Any = "uniform",
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """N against the number of rows, with the kernel's weights replaced by `schedule(n)`."""
    dimensions, ax = effective_dimension_path(kernel, *schedule(n), measure), axes_or_new(ax)
    ax.loglog(n, dimensions, "o-", markersize=3, label=label)
    return _finished(ax, "rows", "effective dimension", label)


def _finished(ax: Axes, xlabel: str, ylabel: str, label: str | None) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]  # the labelled ones
    for text in ax.legend(lines, [str(line.get_label()) for line in lines]).get_texts() if label else ():
        text.set_parse_math(False)
    return ax
