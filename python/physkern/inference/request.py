"""What a user asked for, and its translation to and from the parameters of a search."""

import math
from dataclasses import dataclass, replace

import numpy as np

from physkern.assembly.sobolev import sobolev_weights
from physkern.assembly.sums import COARSEST_TOLERANCE, FINEST_TOLERANCE
from physkern.data.sample import Sample
from physkern.inference import constants
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.layout import Window
from physkern.inference.model import PHYSICS, condition_name
from physkern.inference.parameters import unknown_values
from physkern.inference.problem import Problem, Settings
from physkern.inference.review import Ruling
from physkern.inference.spectra import Sobolev
from physkern.inference.systems import resolve_solver
from physkern.solvers.cg import working_memory
from physkern.spaces.basis import Basis
from physkern.support.memory import require_memory

_MARGIN = 1e-4  # of the error of the sums, under the penalty that keeps the system positive definite


@dataclass(frozen=True, repr=False)
class ChosenPrior:
    """All that a search chose, for each group of targets. It comes from `settings_`, and spares another search."""

    groups: tuple[tuple[np.ndarray, Hypothesis], ...]  # with windows, those of the coarse fit
    windows: tuple[tuple[Window, ChosenPrior], ...] = ()
    unknowns: tuple[dict[str, float], dict[str, float]] | None = None  # that windows share, and their standard errors
    bins: int = 0  # for each sensor, if their means stood for the rows
    rulings: tuple[Ruling | None, ...] = ()  # for each group

    @property
    def size(self) -> int:
        return sum(hypothesis.size for _, hypothesis in self.groups) + sum(own.size for _, own in self.windows)

    def __repr__(self) -> str:
        return f"<ChosenPrior of {self.size:,} functions>"

    def __deepcopy__(self, memo: object) -> ChosenPrior:
        return self


@dataclass(frozen=True)
class Request:
    problem: Problem
    settings: Settings
    basis: Basis | None  # None for "auto"
    solver: str
    target_shape: tuple[int, ...]
    prior: ChosenPrior | None = None
    noise: str = "auto"
    infers_domain: bool = False  # from the rows

    def __post_init__(self) -> None:
        if self.basis is None:
            return
        size = self.basis.size
        if resolve_solver(self.solver, self.basis) == "cholesky":
            require_memory(size**2, f"the matrix for modes with {size:,} functions", 'lower modes, or use solver="cg"')
        else:
            require_memory(working_memory(self.basis, self.targets), f"modes with {size:,} functions", "lower modes")

    @property
    def targets(self) -> int:
        return math.prod(self.target_shape)

    @property
    def is_fixed(self) -> bool:
        return self.basis is not None and self.settings.resolved and not self.is_robust

    @property
    def is_robust(self) -> bool:
        """Whether to look for outliers and shared errors. A given λ means the risk exactly as it is stated."""
        return self.noise == "robust" or (self.noise == "auto" and bool(np.isnan(self.settings.lambda_sobolev)))

    @property
    def is_rich(self) -> bool:
        """Whether the prior is ours to choose. A number for any part of the Sobolev norm means that very norm."""
        settings = self.settings
        is_automatic = np.isnan([settings.lambda_sobolev, *settings.length_scale]).all() and not settings.smoothness
        return bool(is_automatic) and self.problem.norm == "periodic"

    @property
    def may_split(self) -> bool:
        """Whether the domain may be cut into windows. Any number that the user gives is meant for the whole."""
        harmless = {PHYSICS} if self.problem.operator is None else set()
        is_automatic = self.is_rich and set(self.given()) <= harmless and self.basis is None and self.solver == "auto"
        return is_automatic and self.problem.domain.dimension in constants.FIRST_PASS

    @property
    def tolerance(self) -> float:
        """How exact the sums must be. They err at the highest frequencies, where the penalty is the largest."""
        if not self.is_fixed or self.basis is None:
            return constants.SUMS_TOLERANCE
        torus, settings = self.basis.torus, self.settings
        corner = (2 * np.pi * np.array(self.basis.extent) * settings.length_scale / torus.period)[None] ** 2
        penalty = settings.lambda_sobolev * torus.volume * sobolev_weights(corner, settings.smoothness)[0]
        return float(np.clip(_MARGIN * penalty, FINEST_TOLERANCE, COARSEST_TOLERANCE))

    def heaviest(self, sample: Sample) -> float:
        """The weight above which rows count no more. A given λ means the risk exactly as it is stated."""
        return sample.heaviest_weight() if np.isnan(self.settings.lambda_sobolev) else np.inf

    def without_beliefs(self) -> Request:
        return self._about(self.problem.without_beliefs())

    def within(self, lower: np.ndarray, upper: np.ndarray) -> Request:
        return self._about(self.problem.within(lower, upper))

    def with_unknowns(self, values: dict[str, float]) -> Request:
        return self._about(self.problem.with_unknowns(values))

    def _about(self, problem: Problem) -> Request:
        """Another problem, with nothing set."""
        return replace(self, problem=problem, settings=problem.settings("auto", "auto", "auto", "auto"), prior=None)

    def given(self) -> dict[str, float]:
        """The settings that have numbers, as parameters."""
        settings, width = self.settings, self.problem.domain.width
        norm = Sobolev(len(width), 1)
        numbers = {
            norm.size: 1 / (settings.lambda_sobolev * width.prod()),
            **dict(zip(norm.lengths, settings.length_scale / width, strict=True)),
            PHYSICS: settings.lambda_pde,
            **{condition_name(index): weight for index, weight in enumerate(settings.condition_weights)},
        }
        return {name: math.log(value) if value else -math.inf for name, value in numbers.items() if not np.isnan(value)}

    def resolved(self, hypothesis: Hypothesis) -> Settings:
        """The settings, with the values of a Sobolev hypothesis for those that had no number."""
        asked, values, width = self.settings, hypothesis.values, self.problem.domain.width
        (norm,) = hypothesis.components
        assert isinstance(norm, Sobolev)

        def either(given: float, name: str, unit: float = 1.0, power: int = 1) -> float:
            return unit * math.exp(power * values.get(name, -math.inf)) if np.isnan(given) else given

        return Settings(
            norm.smoothness,
            either(asked.lambda_sobolev, norm.size, 1 / float(width.prod()), -1),
            either(asked.lambda_pde, PHYSICS),
            np.array([either(*each) for each in zip(asked.length_scale, norm.lengths, width, strict=True)]),
            tuple(either(weight, condition_name(index)) for index, weight in enumerate(asked.condition_weights)),
            unknown_values(self.problem.unknowns, values),
        )
