"""Physics-informed kernel regression: fields from noisy, scattered readings and equations that roughly hold."""

import importlib
from types import ModuleType

from physkern import theory
from physkern.forward import solve
from physkern.kernels import (
    ClosedFormKernel,
    KernelRegressor,
    PhysicsInformedKernel,
    Spectrum,
    effective_dimension,
    effective_dimension_path,
    spectrum,
)
from physkern.model.conditions import Condition
from physkern.model.domains import Ball, Box, Domain, Polygon, Product, Region
from physkern.model.expressions import Expression, fields, point_source
from physkern.model.operators import Operator, Unknown, coefficient, laplacian, partials
from physkern.model.readings import Readings
from physkern.regressor import PhysicsInformedRegressor
from physkern.results.field import Field, Solution
from physkern.results.summary import Summary
from physkern.support.errors import (
    ConvergenceError,
    ConvergenceWarning,
    ExtrapolationWarning,
    IllConditionedError,
    RangeWarning,
    ResolutionWarning,
)
from physkern.support.native import show_config

__all__ = [
    "Ball",
    "Box",
    "ClosedFormKernel",
    "Condition",
    "ConvergenceError",
    "ConvergenceWarning",
    "Domain",
    "Expression",
    "ExtrapolationWarning",
    "Field",
    "IllConditionedError",
    "KernelRegressor",
    "Operator",
    "PhysicsInformedKernel",
    "PhysicsInformedRegressor",
    "Polygon",
    "Product",
    "RangeWarning",
    "Readings",
    "Region",
    "ResolutionWarning",
    "Solution",
    "Spectrum",
    "Summary",
    "Unknown",
    "coefficient",
    "effective_dimension",
    "effective_dimension_path",
    "fields",
    "laplacian",
    "partials",
    "point_source",
    "show_config",
    "solve",
    "spectrum",
    "theory",
]


def __getattr__(name: str) -> ModuleType:
    """`physkern.plot` needs Matplotlib, so it is imported on first use."""
    if name == "plot":
        return importlib.import_module("physkern.plot")
    raise AttributeError(f"module 'physkern' has no attribute {name!r}")
