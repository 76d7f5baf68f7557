"""A short account of a fit."""

import html
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

_CLEAR_GAIN = 3.0  # odds of 20 to 1
_INTERPOLATES = 0.9  # degrees of freedom for each reading
_FLAT = 1.5  # degrees of freedom
_IGNORED = 0.3  # a residual, over the size of the equation's terms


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
    cautions: tuple[str, ...] = ()  # signs that the fit is degenerate

    def __repr__(self) -> str:
        lines = self._lines()
        width = max(len(name) for name, _ in lines)
        return "\n".join(f"{name:{width}}  {value}" for name, value in lines)

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'
        rows = (
            cell.format("th", html.escape(name)) + cell.format("td", html.escape(text)) for name, text in self._lines()
        )
        return '<table class="tex2jax_ignore">' + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"

    def _lines(self) -> list[tuple[str, str]]:
        lines = {"rows": f"{self.rows:,}", **self.settings}
        for name, value in self.unknowns.items():
            lines[f"unknown {name}"] = _with_error(value, self.unknowns_std[name])
        lines["noise std"] = numbers(self.noise_std)
        lines["effective dimension"] = f"{self.effective_dimension:.1f} numbers that the rows decide"
        if self.pde_residual is not None:
            lines["PDE residual"] = (
                f"{numbers(self.pde_residual)} ({numbers(self.relative_residual)} of the size of its terms)"
            )
        if self.physics_gain is not None:
            lines["physics gain"] = f"{self.physics_gain:.1f} (log odds): {_verdict(self.physics_gain)}"
        return [*lines.items(), *(("caution", caution) for caution in self.cautions)]

    def with_cautions(self, warnings: Iterable[str]) -> Summary:
        """Those that its own figures call for, and the warnings that the fit gave."""
        found = list(dict.fromkeys(warnings))
        readings = self.rows * (
            1 if self.physics_gain is not None or self.pde_residual is None else len(self.noise_std)
        )
        if self.effective_dimension > _INTERPOLATES * readings:
            found.append("the fit passes through nearly every row, so the noise and the error bars are uncertain")
        if self.effective_dimension < _FLAT and self.rows > 1 and self.pde_residual is None:
            found.append("the fit is nearly constant: the rows show no pattern at their spacing")
        # An equation of one term is its own residual, and so always has a share of 1.
        shares = np.ravel(() if self.relative_residual is None else self.relative_residual)
        if ((shares > _IGNORED) & (abs(shares - 1) > 1e-9)).any() and (self.physics_gain or 0) <= _CLEAR_GAIN:
            found.append("the fit does not obey the equation; check its signs, its units and its constants")
        for name, value in self.unknowns.items():
            if self.unknowns_std[name] > abs(value) / 2:
                found.append(f"the rows say little of {name}")
        return replace(self, cautions=tuple(found))


def _with_error(value: float, error: float) -> str:
    """With as many digits as the error calls for, and at least four."""
    digits = int(np.clip(np.log10(abs(value) / error) + 2, 4, 15)) if value and error > 0 else 4
    return f"{value:.{digits}g} ± {error:.2g}"


def _verdict(gain: float) -> str:
    if abs(gain) <= _CLEAR_GAIN:
        return "the equation made no clear difference"
    return "the equation helped" if gain > 0 else "the equation did harm"


def numbers(values: object) -> str:
    return ", ".join(f"{value:.3g}" for value in np.ravel(np.asarray(values)))
