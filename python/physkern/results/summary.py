"""A short account of a fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_CLEAR_GAIN = 3.0  # nats: odds of 20 to 1


@dataclass(frozen=True)
class Summary:
    """Print it, or read its fields. Those about the noise and the residual have an entry per target.

    `pde_residual` is the root mean square of D f − g over the domain, and `relative_residual` is that over the size of
    the equation's terms. `physics_gain` is the logarithm of how much more probable the data are with the physics than
    under the best fit without it.
    """

    rows: int
    settings: dict[str, str]  # in words
    unknowns: dict[str, float]
    unknowns_std: dict[str, float]
    noise_std: np.ndarray
    effective_dimension: float
    pde_residual: np.ndarray | None = None
    relative_residual: np.ndarray | None = None
    physics_gain: float | None = None

    def __repr__(self) -> str:
        lines = {"rows": f"{self.rows:,}", **self.settings}
        for name, value in self.unknowns.items():
            lines[f"unknown {name}"] = f"{value:.4g} ± {self.unknowns_std[name]:.2g}"
        lines["noise std"] = numbers(self.noise_std)
        lines["effective dimension"] = f"{self.effective_dimension:.1f}"
        if self.pde_residual is not None:
            lines["PDE residual"] = (
                f"{numbers(self.pde_residual)} ({numbers(self.relative_residual)} of the size of its terms)"
            )
        if self.physics_gain is not None:
            lines["physics gain"] = f"{self.physics_gain:.1f} nats: {_verdict(self.physics_gain)}"
        width = max(map(len, lines))
        return "\n".join(f"{name:{width}}  {value}" for name, value in lines.items())


def _verdict(gain: float) -> str:
    if abs(gain) <= _CLEAR_GAIN:
        return "it made no clear difference"
    return "it helped" if gain > 0 else "it did harm"


def numbers(values: object) -> str:
    return ", ".join(f"{value:.3g}" for value in np.ravel(np.asarray(values)))
