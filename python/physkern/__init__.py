"""Physics-informed kernel regression: a field from noisy, scattered readings and a linear PDE that roughly holds."""

from physkern._native import show_config
from physkern.conditions import Condition
from physkern.domains import Ball, Box, Domain, Polygon, Product, Region
from physkern.errors import ConvergenceError, ExtrapolationWarning, IllConditionedError, ResolutionWarning
from physkern.field import Field
from physkern.operators import Operator, Unknown, coefficient, laplacian, partials
from physkern.regressor import PhysicsInformedRegressor

__all__ = [
    "Ball",
    "Box",
    "Condition",
    "ConvergenceError",
    "Domain",
    "ExtrapolationWarning",
    "Field",
    "IllConditionedError",
    "Operator",
    "PhysicsInformedRegressor",
    "Polygon",
    "Product",
    "Region",
    "ResolutionWarning",
    "Unknown",
    "coefficient",
    "laplacian",
    "partials",
    "show_config",
]
