"""Physics-informed kernel regression: a field from noisy, scattered readings and a linear PDE that roughly holds."""

from physkern import theory
from physkern._native import show_config
from physkern.collocation import Solution
from physkern.conditions import Condition
from physkern.domains import Ball, Box, Domain, Polygon, Product, Region
from physkern.errors import (
    ConvergenceError,
    ConvergenceWarning,
    ExtrapolationWarning,
    IllConditionedError,
    ResolutionWarning,
)
from physkern.field import Field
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
from physkern.operators import Operator, Unknown, coefficient, laplacian, partials
from physkern.regressor import PhysicsInformedRegressor
from physkern.summary import Summary

__all__ = [
    "Ball",
    "Box",
    "ClosedFormKernel",
    "Condition",
    "ConvergenceError",
    "ConvergenceWarning",
    "Domain",
    "ExtrapolationWarning",
    "Field",
    "IllConditionedError",
    "KernelRegressor",
    "Operator",
    "PhysicsInformedKernel",
    "PhysicsInformedRegressor",
    "Polygon",
    "Product",
    "Region",
    "ResolutionWarning",
    "Solution",
    "Spectrum",
    "Summary",
    "Unknown",
    "coefficient",
    "effective_dimension",
    "effective_dimension_path",
    "laplacian",
    "partials",
    "show_config",
    "solve",
    "spectrum",
    "theory",
]
