"""A short account of a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from physkern.posterior import Posterior
from physkern.selection import physics_gain

_CLEAR_GAIN = 3.0  # nats: odds of 20 to 1


@dataclass(frozen=True)
class Summary:
    """Print it, or read its fields. Those about the noise and the residual have an entry per target.

    `pde_residual` is the root mean square of D f − g over the domain, and `relative_residual` is that over the size of
    the equation's terms. `physics_gain` is the logarithm of how much more probable the data are with the physics than
    under the best fit without it.
    """

    posterior: Posterior
    unknowns_std: dict[str, float]
    noise_std: np.ndarray
    effective_dimension: float
    pde_residual: np.ndarray | None
    relative_residual: np.ndarray | None
    physics_gain: float | None

    @classmethod
    def of(cls, posterior: Posterior, unknowns_std: dict[str, float]) -> Summary:
        common = posterior, unknowns_std, np.sqrt(posterior.noise_variance), posterior.effective_dimension
        if posterior.prior.operator is None:
            return cls(*common, None, None, None)
        gain = physics_gain(posterior.prior, posterior.settings, posterior.basis, posterior.sums)
        points = posterior.prior.domain.scatter(4096)
        return cls(*common, *posterior.prior.residuals(posterior.field, posterior.settings.unknowns, points), gain)

    def __repr__(self) -> str:
        posterior, settings = self.posterior, self.posterior.settings
        lines = {
            "rows": f"{posterior.sums.rows:,}",
            "modes": f"up to {posterior.basis.extent}: {posterior.basis.size:,} functions, by {posterior.solver}",
            "smoothness": settings.smoothness,
            "length_scale": _numbers(settings.length_scale),
            "lambda_sobolev": _numbers(settings.lambda_sobolev),
            "lambda_pde": _numbers(settings.lambda_pde),
            **{f"conditions[{i}].weight": _numbers(weight) for i, weight in enumerate(settings.condition_weights)},
            **{
                f"unknown {name}": f"{value:.4g} ± {self.unknowns_std[name]:.2g}"
                for name, value in settings.unknowns.items()
            },
            "noise std": _numbers(self.noise_std),
            "effective dimension": f"{self.effective_dimension:.1f}",
        }
        if (gain := self.physics_gain) is not None:
            verdict = (
                "it helped"
                if gain > _CLEAR_GAIN
                else "it did harm"
                if gain < -_CLEAR_GAIN
                else "it made no clear difference"
            )
            lines["PDE residual"] = (
                f"{_numbers(self.pde_residual)} ({_numbers(self.relative_residual)} of the size of its terms)"
            )
            lines["physics gain"] = f"{gain:.1f} nats: {verdict}"
        width = max(map(len, lines))
        return "\n".join(f"{name:{width}}  {value}" for name, value in lines.items())


def _numbers(values: object) -> str:
    return ", ".join(f"{value:.3g}" for value in np.ravel(np.asarray(values)))
