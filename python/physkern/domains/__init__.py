"""Where the physics holds."""

from physkern.domains.ball import Ball
from physkern.domains.base import Boundary, Domain
from physkern.domains.box import Box
from physkern.domains.polygon import Polygon
from physkern.domains.product import Product
from physkern.domains.region import Region

__all__ = ["Ball", "Boundary", "Box", "Domain", "Polygon", "Product", "Region"]
