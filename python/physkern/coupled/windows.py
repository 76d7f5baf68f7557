"""A long record of a system, in overlapping windows. Each finds its own fields, and their unknowns are pooled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from physkern.coupled.answer import CoupledAnswer, SystemAnswer, noise_ratios
from physkern.coupled.statement import Relation, System, rows_of
from physkern.inference import constants
from physkern.inference.blend import WindowedPosterior
from physkern.inference.diagnostics import ends_of_ranges
from physkern.inference.layout import Window
from physkern.inference.plans import on_a_grid, pooled, rough_answer
from physkern.inference.posterior import Posterior
from physkern.inference.record import Record
from physkern.inference.request import Request
from physkern.model.domains import Box
from physkern.model.operators import IDENTITY
from physkern.results.field import Applied, Field
from physkern.results.summary import Summary
from physkern.spaces.basis import Basis
from physkern.spaces.space import Space
from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.threads import in_parallel


def windows_for(request: Request, system: System, record: Record) -> list[Window]:
    """Those that the longest kind of readings calls for. Gauged axes stay whole, or constants would jump."""
    largest = 1 / 2 if system.domain.dimension == 1 else constants.CLEAR_SHARE
    is_long = len(record) * largest > constants.WINDOW_ROWS
    if not (is_long and request.may_split) or system.sources or system.gauged_axes.all():
        return []
    request = replace(request, target_shape=())
    rough = rough_answer(request, record)
    if not rough.detail and rough.decided_turns.max() < constants.LONG_TURNS:
        return []
    plan = on_a_grid(request, record, rough, system.gauged_axes)
    return plan.windows if plan and plan.share(system.domain) < largest else []


class WindowedSystem(SystemAnswer):
    def __init__(
        self, request: Request, system: System, readings: Sequence[Relation], observed: Any, windows: list[Window]
    ) -> None:
        super().__init__(request, system)
        corners = [window.lower for window in windows], [window.upper for window in windows]
        places = [rows_of(each).within_each(*corners) for each in readings]

        def part(index: int) -> tuple[Window, CoupledAnswer] | None:
            cut = (each._replace(rows=rows_of(each).take(at[index])) for each, at in zip(readings, places, strict=True))
            own = [each for each in cut if len(rows_of(each))]
            if sum(len(rows_of(each)) for each in own) < constants.FEWEST_WINDOW_ROWS:
                return None
            window = windows[index].near(*Rows.joined(list(map(_points_of, own))).bounds(), system.domain)
            box = Box(window.lower, window.upper, system.domain.periodic)
            answer = CoupledAnswer(request, system.within(box), own, observed)
            factors = len(windows) * answer.posterior.field.coefficients.size**2
            require_memory(factors, f"a system in {len(windows):,} windows", "fit the record in parts")
            return window, answer

        parts = list(filter(None, in_parallel(part, range(len(windows)), "fitting windows")))
        self._windows = [answer for _, answer in parts]
        self.unknowns, self.unknowns_std = pooled(self._windows)
        self.complaints += ends_of_ranges(system.unknowns, self.unknowns)
        posteriors = [answer.posterior for answer in self._windows]
        level = _Level(system, [posterior.field for posterior in posteriors], self.unknowns)
        self.posterior = WindowedPosterior(level, [window.taper for window, _ in parts], posteriors, False)
        noise = {each.name: self._noise_of(each) for each in readings}
        self.noise_ratios = noise_ratios(noise, readings, request.targets)
        self.outliers = np.unique(np.concatenate([answer.outliers for answer in self._windows]))

    def _noise_of(self, readings: Relation) -> float:
        found = [answer.noise[readings.name] for answer in self._windows if readings.name in answer.noise]
        return float(np.median(found)) if found else np.nan

    def summary(self, rows: int, noise_std: np.ndarray) -> Summary:
        """The residuals are those of the middle window."""
        middle = self._windows[len(self._windows) // 2].summary(rows, noise_std)
        lines = {name: line for name, line in middle.settings.items() if name != "outliers"} | self.outlier_lines()
        lines |= {"functions": f"{self.posterior.field.coefficients.size:,}", "windows": f"{len(self._windows):,}"}
        dimension = self.posterior.effective_dimension
        return replace(
            middle,
            settings=lines,
            unknowns=self.unknowns,
            unknowns_std=self.unknowns_std,
            effective_dimension=dimension,
        )


def _points_of(readings: Relation) -> Rows:
    return Rows(rows_of(readings).x, [])


class _Level(Posterior):
    """The mean of each field, which stands where no window does. All its doubt is in the detail that it lacks."""

    def __init__(self, system: System, fields: Sequence[Field], unknowns: dict[str, float]) -> None:
        space = Space(Basis.box(system.torus, [0] * system.domain.dimension))
        self.field = fields[0].like(space, np.mean(list(map(_means, fields)), axis=0)[None])
        self.field.unknowns = unknowns

    @property
    def noise_variance(self) -> np.ndarray:
        return np.ones(1)

    @property
    def effective_dimension(self) -> float:
        return 0.0

    def variance(self, rows: Rows, operator: Applied) -> np.ndarray:
        return np.zeros((len(rows), 1))

    def between(self, left: Rows, right: Rows, operator: Applied) -> np.ndarray:
        return np.zeros((len(left), len(right), 1))

    def draw(self, count: int, rng: np.random.Generator) -> Field:
        return self.field.like(self.field.space, np.repeat(self.field.coefficients[:, None], count, axis=1))


def _means(field: Field) -> np.ndarray:
    points = Rows.at(Box(field.basis.torus.lower, field.basis.torus.upper).scatter(256))
    return field.space.values(points, IDENTITY.pieces(), field.coefficients, True, 1e-9).mean(axis=0)
