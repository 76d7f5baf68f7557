"""Where the physics holds."""

from physkern.model.domains.ball import Ball
from physkern.model.domains.base import Boundary, Domain
from physkern.model.domains.box import Box
from physkern.model.domains.polygon import Polygon
from physkern.model.domains.product import Product
from physkern.model.domains.region import Region

__all__ = ["Ball", "Boundary", "Box", "Domain", "Polygon", "Product", "Region"]
