"""Which waves a system needs: those that its fields use, and those that its residuals call for."""

import math
from collections.abc import Sequence

import numpy as np

from physkern.assembly.linearised import Layout
from physkern.coupled.evidence import FieldPrior
from physkern.coupled.measures import Measure
from physkern.coupled.state import State
from physkern.inference import constants
from physkern.inference.parameters import Values
from physkern.inference.resolution import first_frequencies, ranked
from physkern.spaces.basis import Basis, is_new, lexicographic
from physkern.spaces.torus import Torus

_REACH = 2  # of the candidates, over that of the basis


def likely_basis(torus: Torus, prior: FieldPrior, values: Values, functions: float) -> Basis:
    """The waves to which a field's spectrum gives the most."""
    count = int(functions) // 2
    own = ranked(prior.components, values, torus.stretch[prior.axes], 1e-80, count).frequencies[:count]
    wanted = np.zeros((len(own), torus.dimension), np.intp)
    wanted[:, prior.axes] = own
    return _first(torus, wanted, count)


def needed_basis(
    state: State,
    priors: Sequence[FieldPrior],
    values: Values,
    measures: Sequence[Measure],
    functions: float,
    ceiling: Basis | None,
) -> Basis:
    """The waves that would take the most from the objective, if each were the only one to move."""
    old = state.basis
    likely = likely_basis(old.torus, priors[0], values, functions)
    if old.torus.dimension not in constants.FIRST_PASS:
        return likely
    even = functions ** (1 / old.torus.dimension)
    reach = np.array([max(_REACH * own, wanted, even) for own, wanted in zip(old.extent, likely.extent, strict=True)])
    reach = reach if ceiling is None else np.minimum(reach, ceiling.extent)
    box = Basis.box(old.torus, reach.astype(int).tolist())
    layout = Layout(box, list(map(state.system.depends, state.system.variables)))
    count = len(box.frequencies)
    pulls, curvatures = np.zeros((len(priors), count), complex), np.zeros((len(priors), count))
    for measure in (each for each in measures if not each.is_averaged):
        weight = math.exp(values[measure.name])
        for pull in measure.pulls(state, box):
            symbol = pull.part.piece.symbol(box.omega)
            pulls[pull.part.field] += weight * box.scale * symbol * pull.sums
            curvatures[pull.part.field] += weight * pull.weight * abs(symbol) ** 2

    coefficients, merits = box.to_complex(state.in_basis(box).coefficients), np.zeros(count)
    for field, prior in enumerate(priors):
        has = layout.masks[field][:count]
        precisions = curvatures[field, has] + 1 / prior.variances(layout, field, values)[: np.count_nonzero(has)]
        squares = abs(coefficients[has, field] - pulls[field, has].conj() / precisions) ** 2 + 2 / precisions
        # A wave that the residuals clearly call for is taken, whatever the prior says. That is tuned afterwards.
        called = abs(pulls[field, has]) ** 2 / (curvatures[field, has] + np.finfo(float).tiny) - 2 * math.log(count)
        merits[has] += np.maximum(curvatures[field, has] * squares, called)
    return _first(old.torus, box.frequencies[np.argsort(-merits, kind="stable")], int(functions) // 2)


def _first(torus: Torus, wanted: np.ndarray, count: int) -> Basis:
    """Beside those that let any smooth field return around the torus."""
    floor = first_frequencies(torus.dimension, 1 if torus.dimension < 3 else constants.FACES_LEAVE)
    wanted = wanted[is_new(wanted, floor)][: max(count - len(floor), 0)]
    return Basis(torus, lexicographic(np.concatenate([floor, wanted])))
