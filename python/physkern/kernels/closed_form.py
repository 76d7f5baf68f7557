"""The case that is solved exactly: d = 1, s = 1, ℓ = 1 and D = d/dx on [−L, L]."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from physkern.kernels.base import FixedKernel
from physkern.model.operators import Operator, as_operator
from physkern.support.arguments import choice, number
from physkern.support.native import core
from physkern.support.rows import Rows


@dataclass(frozen=True)
class Rod:
    """The form ∫ stiffness f′² + mass f² over [−L, L], plus a Robin term at the ends.

    The torus outside the interval acts as that term, with one strength for even functions and one for odd.
    """

    half_width: float
    stiffness: float
    mass: float
    robin: tuple[float, float]

    @property
    def decay(self) -> float:
        return math.sqrt(self.mass / self.stiffness)

    @property
    def flux(self) -> float:
        return self.stiffness * self.decay

    def reflections(self) -> np.ndarray:
        """The c in K = exp(−γ|x − y|) / (2 flux) + Σ c w(x) w(y), for the even and the odd w of `echoes`."""
        lost = -math.expm1(-2 * self.decay * self.half_width)
        kept, robin = np.array([lost, 2 - lost]), np.array(self.robin)
        return (self.flux - robin) / (self.flux * kept + robin * kept[::-1]) / (4 * self.flux)

    def echoes(self, x: np.ndarray) -> np.ndarray:
        """exp(−γ(L − x)) ± exp(−γ(L + x)). Only decaying exponentials appear, so nothing overflows."""
        near, lost = np.exp(self.decay * (abs(x) - self.half_width)), -np.expm1(-2 * self.decay * abs(x))
        return np.column_stack([near * (2 - lost), near * lost * np.sign(x)])

    def effective_dimension(self, density: float) -> float:
        """Σ a / (1 + a) is the trace of the kernel whose mass includes the measure."""
        rod = replace(self, mass=self.mass + density)
        length, decay = 2 * rod.half_width, rod.decay
        overlaps = -math.expm1(-2 * decay * length) / decay + np.array([2, -2]) * length * math.exp(-decay * length)
        return density * float(length / (2 * rod.flux) + rod.reflections() @ overlaps)

    def wavenumbers(self, count: int) -> np.ndarray:
        """The z_j with z L = jπ/2 + arctan(robin / (stiffness z)). The eigenvalues are 1 / (mass + stiffness z²)."""
        base, robin = np.arange(count) * np.pi / 2, np.resize(self.robin, count)
        low, high = np.zeros(count), np.full(count, np.pi / 2)
        for _ in range(120):  # bisection, since the arctangent falls as z grows
            middle = (low + high) / 2
            above = middle > np.arctan2(robin * self.half_width, self.stiffness * (base + middle))
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return (base + low) / self.half_width


class ClosedFormKernel(FixedKernel):
    """The kernel of λ ∫ (f² + f′²) + μ ∫_Ω f′² on Ω = [−half_width, half_width].

    Parameters
    ----------
    half_width : float
        A point beyond it raises a `ValueError`.
    lambda_sobolev, lambda_pde : float
        λ, which must be positive, and μ.
    norm : "periodic" or "domain"
        Whether the first integral is over the periodic interval of twice the width, or over Ω.

    Examples
    --------
    >>> kernel = pk.ClosedFormKernel(half_width=1, lambda_sobolev=0.01, lambda_pde=1)
    >>> kernel([0.3], [-0.5]).round(3)
    array([[28.304]])
    """

    def __init__(self, half_width: float, lambda_sobolev: float, lambda_pde: float, norm: str = "periodic") -> None:
        self.half_width = half_width
        self.lambda_sobolev = lambda_sobolev
        self.lambda_pde = lambda_pde
        self.norm = norm

    @property
    def rod(self) -> Rod:
        half_width, mass = number(self.half_width, "half_width"), number(self.lambda_sobolev, "lambda_sobolev")
        outside = mass if choice(self.norm, "norm", "periodic", "domain") == "periodic" else 0.0
        robin = outside * math.tanh(half_width), outside / math.tanh(half_width)
        return Rod(half_width, mass + number(self.lambda_pde, "lambda_pde", zero=True), mass, robin)

    @property
    def dimension(self) -> int:
        return 1

    def check(self, rows: Rows, columns: tuple[str, ...] | None) -> None:
        super().check(rows, columns)
        half_width = self.rod.half_width
        if (row := rows.find(lambda part: ~(abs(part.x[0]) <= half_width))) is not None:
            rows.check_finite()
            raise ValueError(
                f"row {row} of {rows.name} is {rows.x[0][row]}, outside the kernel's domain of ±{half_width}"
            )

    def _gram(self, left: Rows, right: Rows | None) -> np.ndarray:
        rod, x, y = self.rod, left.points[:, 0], (right or left).points[:, 0]
        gram = core.exponential_gram(x, y, rod.decay, 1 / (2 * rod.flux))
        core.add_product(gram, 1.0, rod.echoes(x) * rod.reflections(), rod.echoes(y).T, right is None)
        if right is None:
            core.mirror_lower(gram)
        return gram

    def diag(self, X: Any) -> np.ndarray:
        """K(x, x) for each row."""
        rod = self.rod
        return 1 / (2 * rod.flux) + (rod.echoes(self.read(X).points[:, 0]) ** 2 * rod.reflections()).sum(axis=1)


@dataclass(frozen=True)
class RodModes:
    """The eigenfunctions cos(z_j x + jπ/2), orthonormal for a uniform density."""

    kernel: ClosedFormKernel
    wavenumbers: np.ndarray
    density: float

    def __call__(self, X: Any, operator: Operator | None = None) -> np.ndarray:
        points, applied, z = self.kernel.read(X).points, as_operator(operator), self.wavenumbers
        applied.check_axes(1, None)
        j, half_width = np.arange(len(z)), self.kernel.rod.half_width
        squares = self.density * half_width * (1 + (-1.0) ** j * np.sinc(2 * z * half_width / np.pi))
        waves = np.exp(1j * points * z) * 1j ** (j % 4) / np.sqrt(squares)
        return np.sum([p.multiplier(points) * (p.symbol(z[:, None]) * waves).real for p in applied.pieces()], axis=0)
