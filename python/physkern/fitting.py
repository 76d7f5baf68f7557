"""From what a user asked for and the sums of the rows to a posterior."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from physkern.assembly.sobolev import sobolev_weights
from physkern.data.rowset import RowSet
from physkern.data.sample import Sample
from physkern.data.sums import COARSEST_TOLERANCE, FINEST_TOLERANCE, Sums
from physkern.posterior import Posterior, resolve_solver
from physkern.prior import Prior, Settings
from physkern.selection import SELECTION_TOLERANCE, RowSource, Source, select, stream_ceiling
from physkern.solvers.cg import working_memory
from physkern.spaces.basis import Basis
from physkern.support.cache import cached_property
from physkern.support.memory import require_memory

_MARGIN = 1e-4  # of the error of the sums, under the penalty that keeps the system positive definite


@dataclass(frozen=True)
class Request:
    prior: Prior
    settings: Settings
    basis: Basis | None  # None for "auto"
    solver: str
    target_shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.basis is None:
            return
        size, targets = self.basis.size, math.prod(self.target_shape)
        if resolve_solver(self.solver, self.basis) == "cholesky":
            require_memory(size**2, f"the matrix for modes with {size:,} functions", 'lower modes, or use solver="cg"')
        else:
            require_memory(working_memory(self.basis, targets), f"modes with {size:,} functions", "lower modes")

    @property
    def is_fixed(self) -> bool:
        return self.basis is not None and self.settings.resolved

    def heaviest(self, sample: Sample | None) -> float:
        """A given λ means the risk exactly as it is stated."""
        return sample.heaviest_weight() if sample and np.isnan(self.settings.lambda_sobolev) else np.inf

    @property
    def tolerance(self) -> float:
        """How exact the sums must be. They err at the highest frequencies, where the penalty is the largest."""
        if self.basis is None or not self.settings.resolved:
            return SELECTION_TOLERANCE
        torus, settings = self.basis.torus, self.settings
        corner = (2 * np.pi * np.array(self.basis.extent) * settings.length_scale / torus.period)[None] ** 2
        penalty = settings.lambda_sobolev * torus.volume * sobolev_weights(corner, settings.smoothness)[0]
        return float(np.clip(_MARGIN * penalty, FINEST_TOLERANCE, COARSEST_TOLERANCE))


class Fit:
    """The sums of all rows so far. Their posterior is found when it is first asked for."""

    def __init__(self, request: Request, sums: Sums, sample: Sample | None) -> None:
        self.request, self.sums, self._sample = request, sums, sample

    @classmethod
    def of(cls, request: Request, readings: RowSet) -> Fit:
        """Solved at once, while the rows can still be read again for a larger basis."""
        sample = None if request.is_fixed else readings.sample()
        heaviest = request.heaviest(sample)
        if request.basis is None:
            assert sample is not None
            source: Source = RowSource(readings, sample, heaviest)
        else:
            source = Source(readings.sums(request.basis, request.tolerance, heaviest))
        solution = _solve(request, source)
        fit = cls(request, solution[0].sums, sample)
        fit.__dict__["solution"] = solution
        return fit

    @classmethod
    def begun(cls, request: Request, readings: RowSet) -> Fit:
        basis = request.basis or stream_ceiling(request.prior.domain.torus)
        sample = None if request.is_fixed else readings.sample()
        return cls(request, readings.sums(basis, request.tolerance, request.heaviest(sample)), sample)

    def extended(self, request: Request, readings: RowSet) -> Fit:
        """Settings may change along a stream, as far as the sums so far can serve them."""
        sums = self.sums
        if request.target_shape != self.request.target_shape:
            raise ValueError(
                f"y has rows of shape {request.target_shape}, but earlier ones had {self.request.target_shape}"
            )
        if request.prior.domain.torus != sums.basis.torus:
            raise ValueError("domain has another bounding box than when the stream began; call fit to start again")
        if request.basis is not None and not sums.covers(request.basis):
            raise ValueError(f"modes exceed {sums.basis.extent}, with which the stream began; call fit to start again")
        if sums.tolerance > 1e3 * request.tolerance:
            raise ValueError(
                "lambda_sobolev is too far below that with which the stream began; call fit to start again"
            )
        sample = None if self._sample is None else self._sample + readings.sample()
        added = readings.sums(sums.basis, min(sums.tolerance or 1, request.tolerance), request.heaviest(sample))
        return Fit(request, sums + added, sample)

    @cached_property
    def solution(self) -> tuple[Posterior, dict[str, float]]:
        """With the standard errors of the unknowns."""
        return _solve(self.request, Source(self.sums))


def _solve(request: Request, source: Source) -> tuple[Posterior, dict[str, float]]:
    prior, settings, basis = request.prior, request.settings, request.basis
    errors: dict[str, float] = {}
    if basis is None or not settings.resolved:
        targets = math.prod(request.target_shape)
        settings, basis, errors = select(prior, settings, basis, source, targets, request.solver != "cholesky")
    return Posterior(prior, settings, basis, source.sums(basis), request.solver, request.target_shape), errors
