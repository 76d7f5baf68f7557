"""Puts a fit into words."""

import math
from dataclasses import replace

import numpy as np

from physkern.inference.answer import Answer
from physkern.inference.hypothesis import Hypothesis
from physkern.inference.problem import Problem, Settings
from physkern.inference.spectra import Line, Matern
from physkern.inference.windowing import WindowedAnswer
from physkern.results.summary import Summary, numbers

_RESIDUAL_POINTS = 4096


def summarise(answer: Answer, rows: int, noise_std: np.ndarray, effects: dict[str, str]) -> Summary:
    problem, posterior = answer.request.problem, answer.posterior
    settings = {"functions": f"{posterior.field.space.size:,}, by {posterior.solver}"}
    if answer.prior is None:
        settings |= _sobolev_lines(answer.sobolev[0])
    else:
        settings |= _chosen_lines(answer)
    settings |= answer.outlier_lines() | effects
    summary = Summary(rows, settings, answer.unknowns, answer.unknowns_std, noise_std, posterior.effective_dimension)
    if problem.operator is None:
        return summary
    residual, relative = problem.residuals(posterior.field, answer.unknowns, problem.domain.scatter(_RESIDUAL_POINTS))
    return replace(summary, pde_residual=residual, relative_residual=relative, physics_gain=answer.physics_gain())


def _chosen_lines(answer: Answer) -> dict[str, str]:
    if isinstance(answer, WindowedAnswer):
        middle = answer.windows[len(answer.windows) // 2]
        widths = middle.request.problem.domain.width / _units(middle.request.problem)
        return {"windows": f"{len(answer.windows):,}; the middle one is {numbers(widths)} wide"} | _chosen_lines(middle)
    assert answer.prior is not None
    lines: dict[str, str] = {}
    for targets, hypothesis in answer.prior.groups:
        label = ""
        if len(answer.prior.groups) > 1:
            label = f" of target {', '.join(map(str, targets[:3]))}{'…' * (len(targets) > 3)}"
        lines |= {name + label: words for name, words in _prior_lines(answer.request.problem, hypothesis).items()}
    return lines


def _units(problem: Problem) -> np.ndarray:
    return problem.axes.units(problem.domain.dimension)


def _sobolev_lines(settings: Settings) -> dict[str, str]:
    return {
        "smoothness": str(settings.smoothness),
        "length_scale": numbers(settings.length_scale),
        "lambda_sobolev": numbers(settings.lambda_sobolev),
        "lambda_pde": numbers(settings.lambda_pde),
        **{f"conditions[{index}].weight": numbers(weight) for index, weight in enumerate(settings.condition_weights)},
    }


def _prior_lines(problem: Problem, hypothesis: Hypothesis) -> dict[str, str]:
    values, width = hypothesis.values, problem.domain.width / _units(problem)
    scales = [component for component in hypothesis.components if isinstance(component, Matern)]
    peaks = [component for component in hypothesis.components if isinstance(component, Line)]
    names = problem.names or [f"axis {axis}" for axis in range(len(width))]
    lines = {}
    for number, scale in enumerate(scales, start=1):
        lengths = width * np.exp([values[name] for name in scale.lengths])
        spans = ", ".join(f"{length:.3g} along {name}" for length, name in zip(lengths, names, strict=True))
        lines[f"scale {number}"] = f"varies over {spans}; smoothness {math.exp(values[scale.order]):.2g}"
    for number, peak in enumerate(peaks, start=1):
        turns = np.abs([values[name] for name in peak.frequencies])
        periods = (
            f"{span / own:.2g} along {name}" for span, own, name in zip(width, turns, names, strict=True) if own > 1
        )
        lines[f"cycle {number}"] = "period about " + (", ".join(periods) or "longer than the domain")
    for error in hypothesis.errors:
        lines[f"sensors' {error.kind}" + f" in Readings {error.instrument}" * (error.instrument > 0)] = (
            f"{math.exp(values[error.size] / 2):.2g} times the noise"
        )
    for number, patch in enumerate(hypothesis.patches, start=1):
        centre = (problem.domain.lower + patch.centre * problem.domain.width) / _units(problem)
        lines[f"local detail {number}"] = f"within {numbers(patch.radius * width)} of {numbers(centre)}"
    if axes := sorted({face.axis for face in hypothesis.faces}):
        lines["exact solutions"] = "across " + ", ".join(names[axis] for axis in axes)
    return lines
