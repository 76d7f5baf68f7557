"""A score test for detail that only one place has. One spectrum would spread it over the whole domain."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from physkern.inference import constants
from physkern.inference.evidence import Point
from physkern.inference.exact import ExactPoint
from physkern.inference.hypothesis import Hypothesis, Patch
from physkern.inference.noise import Whitener
from physkern.inference.spectra import Matern
from physkern.model.operators import IDENTITY
from physkern.results.field import Field
from physkern.solvers.dense import product
from physkern.spaces.basis import lexicographic, within_ellipsoid
from physkern.support.rows import Rows

_MEDIAN_SQUARE = 0.455  # of a standard normal variable


class Patched(NamedTuple):
    gain: float  # as the test foresees it
    hypothesis: Hypothesis


def likeliest_patch(point: Point) -> Patched | None:
    """Of a ladder of sizes, around the rows at which the fit strains the most."""
    source, torus = point.model.task.source, point.model.basis.torus
    if not isinstance(point, ExactPoint) or torus.dimension not in constants.PATCH_REACH or not source.instruments:
        return None
    instrument = source.instruments[0]
    if not instrument.reads_values or len(instrument) < 3 * constants.FEWEST_PATCH_ROWS:
        return None
    places = instrument.rows.points_from(torus.lower) / torus.width
    found = []
    for row in _strained_rows(point, instrument.rows):
        distances = np.sort(abs(places - places[row]).max(axis=1))
        count = constants.FEWEST_PATCH_ROWS
        while count < len(places) and distances[count] < constants.WIDEST_PATCH:
            if distances[count] > 0:
                found.append(_scored(point, places[row], constants.PATCH_SPREAD * float(distances[count])))
            count *= 2
    return max(found, key=lambda patched: patched.gain, default=None)


def _strained_rows(point: ExactPoint, rows: Rows) -> set[int]:
    """Where the residuals stand out, and where the white noise that would have driven the field does."""
    basis = point.model.basis
    whitened = (point.theta - point.mean)[: basis.size] * np.sqrt(point.precisions[: basis.size, None])
    drive = Field(basis, whitened).at(rows, IDENTITY, anywhere=True)
    residuals = (rows.values - point.field.at(rows, IDENTITY, anywhere=True)) * np.sqrt(rows.all_weights)[:, None]
    found = set()
    for strain, chances in ((drive, point.dimension), (residuals, len(rows))):
        energy = (strain**2 / point.noise).sum(axis=1)
        if energy.max() > 2 * math.log(constants.PATCH_ODDS * max(chances, 1)) * np.median(energy) / _MEDIAN_SQUARE:
            found.add(int(energy.argmax()))
    return found


def _scored(point: ExactPoint, centre: np.ndarray, radius: float) -> Patched:
    """With the variance that gains the most while all else stays as it is."""
    model, hypothesis, dimension = point.model, point.hypothesis, len(centre)
    cost = constants.PATCH_COST - 2 * dimension * math.log(max(radius, model.count ** (-1 / dimension)))
    spectrum = Matern(f"patch {len(point.values)}", dimension, cost)
    values = {parameter.name: parameter.centre for parameter in spectrum.parameters}
    values |= dict.fromkeys(spectrum.lengths, constants.PATCH_LENGTH)
    frequencies = lexicographic(within_ellipsoid(np.full(dimension, constants.PATCH_REACH[dimension])))
    patch = Patch((spectrum,), np.ones(dimension), frequencies, centre, radius)

    instrument, block = model.task.source.instruments[0], patch.block(model.basis.torus)
    variances = np.tile(np.exp(spectrum.log_density(patch.turns, values)) * (1 + frequencies.any(axis=1)), 2)
    errors = [error for error in hypothesis.errors if error.instrument == 0]
    # Only errors that rows share carry a patch beyond its own rows.
    inside = np.arange(len(instrument)) if errors else block.taper.support(instrument.rows)
    own = instrument.take(inside)
    whitener = Whitener(own, errors, point.values)
    root = math.sqrt(point.readings[0][1] * instrument.relative_weights[inside].mean())
    new = root * whitener(block.features(own.rows, anywhere=True) * np.sqrt(variances / model.count))
    old = model.raw_design(own, point.values)
    residuals = root * whitener(old.values - product(old.features, point.theta))
    overlaps = root * product(whitener(old.features).T, new)
    # What the rows can still tell of the new functions, once the old ones have adapted.
    information, directions = np.linalg.eigh(product(new.T, new) - product(overlaps.T, point.solver.solve(overlaps)))
    powers = ((directions.T @ (new.T @ residuals)) ** 2 * (model.count / point.noise)).sum(axis=1)
    sizes = np.log(model.count) + np.arange(-2.0, 20.0)
    ratios = 1 + np.outer(np.exp(sizes), np.maximum(information, 1e-9 * information.max(initial=0)))
    explained = np.exp(sizes) * (powers / ratios).sum(axis=1) / (model.count * len(point.noise))
    gains = -len(point.noise) * (model.count * np.log1p(-np.minimum(explained, 0.99)) + np.log(ratios).sum(axis=1))
    values[spectrum.size] = float(sizes[gains.argmax()])
    return Patched(float(gains.max()) - cost, replace(hypothesis, waves=(*hypothesis.waves, patch)).with_values(values))
