"""The smoothness penalty ‖f‖² = Σ_{|α| ≤ s} ℓ^{2α} ∫ (∂^α f)², over the torus or over the domain."""

import itertools
import math

import numpy as np

from physkern.assembly.forms import Diagonal, Form, Outer
from physkern.assembly.integrals import over_domain
from physkern.model.domains import Domain
from physkern.model.operators import IDENTITY, partials
from physkern.spaces.basis import Basis

# Some trigonometric polynomials nearly vanish on the domain. This much of the torus's norm keeps them in check.
TORUS_SHARE = 1e-11
_MOST_DERIVATIVES = 1000


def sobolev_weights(squares: np.ndarray, smoothness: int) -> np.ndarray:
    """Σ_{|α| ≤ s} z^α for each row z = (ℓω)², an axis at a time, since the multi-indices can be countless."""
    by_degree = np.zeros((smoothness + 1, len(squares)))
    by_degree[0] = 1
    for column in squares.T:
        for degree in range(1, smoothness + 1):
            by_degree[degree] += column * by_degree[degree - 1]
    return by_degree.sum(axis=0)


class SobolevNorm:
    """The norm of f = shift + h, as a form in h. With an intercept, the best constant is taken out of f first."""

    def __init__(self, basis: Basis, domain: Domain, norm: str, fit_intercept: bool, shift: np.ndarray) -> None:
        self._basis, self._domain, self._fit_intercept = basis, domain, fit_intercept
        self._on_domain = norm == "domain" and not domain.periodic.all()
        self._shift = np.zeros_like(shift) if fit_intercept else shift
        self._derivatives: dict[tuple[int, ...], Form] = {}

    def form(self, smoothness: int, length_scale: np.ndarray) -> Form:
        on_torus = self._on_torus(smoothness, length_scale)
        return TORUS_SHARE * on_torus + self.on_domain(smoothness, length_scale) if self._on_domain else on_torus

    def on_domain(self, smoothness: int, length_scale: np.ndarray) -> Form:
        dimension = len(length_scale)
        if math.comb(dimension + smoothness, dimension) > _MOST_DERIVATIVES:
            raise ValueError(
                f"norm='domain' takes at most {_MOST_DERIVATIVES} derivatives, and smoothness={smoothness} in "
                f"{dimension} dimensions has more; use norm='periodic'"
            )
        total = Form(self._basis, [])
        for order in range(smoothness + 1):
            for axes in itertools.combinations_with_replacement(range(dimension), order):
                total += float(np.prod(length_scale[list(axes)] ** 2)) * self._derivative(axes)
        return total

    def _on_torus(self, smoothness: int, length_scale: np.ndarray) -> Form:
        basis = self._basis
        weights = sobolev_weights((basis.omega * length_scale) ** 2, smoothness)
        diagonal = basis.torus.volume * basis.per_function(weights)
        diagonal[: basis.constants] *= not self._fit_intercept
        rhs = np.zeros((basis.size, len(self._shift)))
        rhs[0] = -diagonal[0] * self._shift
        return Form(basis, [Diagonal(diagonal)], rhs, diagonal[0] * self._shift**2)

    def _derivative(self, axes: tuple[int, ...]) -> Form:
        """∫ (∂^α f)² over the domain."""
        if axes not in self._derivatives:
            basis, domain = self._basis, self._domain
            operator = math.prod((partials(domain.dimension)[axis] for axis in axes), start=IDENTITY)
            form = over_domain(basis, operator, domain, 0.0, self._shift)
            if self._fit_intercept and not axes:  # the variance: the mean square less the squared mean
                means = over_domain(basis, IDENTITY, domain, 1.0, np.zeros(1)).rhs[:, 0]
                form = Form(basis, [*form.parts, Outer(means, -1.0)], form.rhs, form.constant)
            self._derivatives[axes] = domain.volume * form
        return self._derivatives[axes]
