"""Where to measure next."""

import numpy as np

from physkern.inference.posterior import Posterior
from physkern.results.field import Applied
from physkern.support.rows import Rows

_WITNESSES = 400  # candidates at which the variance is summed; the sum over more would choose much the same


def best_places(posterior: Posterior, candidates: Rows, operator: Applied, noise: np.ndarray, count: int) -> np.ndarray:
    """One at a time, the candidate at which a reading would most lower the variance over all of them.

    A reading with the variance s² and the covariances c takes c cᵀ / s² from the covariance. Targets count alike.
    """
    variance = posterior.std(candidates, operator).reshape(len(candidates), -1) ** 2
    operator = posterior.field.tangent(operator)
    few = candidates.sample(2 * _WITNESSES if len(candidates) <= 2 * _WITNESSES else _WITNESSES)
    witnesses = np.asarray(few.numbers)
    covariance = posterior.between(few, candidates, operator)
    covariance[np.arange(len(few)), witnesses] = variance[witnesses]
    totals = variance.sum(axis=0) + np.finfo(float).tiny
    chosen: list[int] = []
    updates: list[np.ndarray] = []
    for _ in range(count):
        gains = (np.einsum("abt,abt->bt", covariance, covariance) / (variance + noise) / totals).sum(axis=1)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        column = posterior.between(candidates[best : best + 1], candidates, operator)[0]
        column -= sum(update * update[best] for update in updates)
        column[best] = variance[best]
        updates.append(column / np.sqrt(variance[best] + noise))
        covariance -= updates[-1][witnesses, None] * updates[-1]
        variance = np.maximum(variance - updates[-1] ** 2, 0)
    return np.array(chosen, np.intp)
