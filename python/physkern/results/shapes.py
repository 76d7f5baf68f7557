"""A shaped domain as JSON, so that a saved field's grids still leave out what is not in it."""

from typing import Any

import shapely

from physkern.model.domains import Ball, Box, Domain, Polygon, Product


def to_tree(domain: Domain | None) -> list[Any] | None:
    """None for a `Region`, which is a Python function."""
    if isinstance(domain, Box):
        return ["box", domain.lower.tolist(), domain.upper.tolist(), domain.periodic.tolist()]
    if isinstance(domain, Ball):
        return ["ball", domain.center.tolist(), domain.radius]
    if isinstance(domain, Polygon):
        return ["polygon", shapely.to_wkb(domain.shape, hex=True)]
    if isinstance(domain, Product) and all(parts := [to_tree(domain.first), to_tree(domain.second)]):
        return ["product", *parts]
    return None


def from_tree(tree: list[Any]) -> Domain:
    kind, *arguments = tree
    if kind == "product":
        return Product(*map(from_tree, arguments))
    if kind == "polygon":
        return Polygon(shapely.from_wkb(*arguments))
    return Ball(*arguments) if kind == "ball" else Box(*arguments)
