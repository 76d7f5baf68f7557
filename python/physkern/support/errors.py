"""What physkern raises and warns of, beyond `ValueError` for bad input and `MemoryError` for too large a problem."""

import sys
import warnings

import numpy as np


class IllConditionedError(np.linalg.LinAlgError):
    """Rounding errors would swamp the answer. It is also a `ValueError`."""


class ConvergenceError(RuntimeError):
    """An iteration stopped short of its tolerance."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped short of its tolerance, though close enough for the answer to be of use."""


class ExtrapolationWarning(UserWarning):
    """Points lie well outside the domain, where the physics is not enforced."""


class RangeWarning(UserWarning):
    """An `Unknown` came out at the end of its range, so its value may lie beyond."""


class ResolutionWarning(UserWarning):
    """The basis is too small to resolve the field."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("physkern", "functools")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
