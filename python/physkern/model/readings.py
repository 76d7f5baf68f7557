"""One kind of instrument, as a user states it."""

from collections.abc import Sequence
from typing import Any

from physkern.model.domains import Domain
from physkern.model.operators import Operator


class Readings:
    """Readings `y` of `operator` applied to the field, at the rows of X. `fit` takes a list of them.

    Parameters
    ----------
    X, y : tables
        As for `fit`.
    operator : Operator or None
        What the instrument measures. None is the field itself.
    std : number, one per row, or None
        The standard deviation of the noise, if it is known. Otherwise it is estimated, for each `Readings` apart.
    sensors : a label per row, or None
        Rows with one label may share an offset and a drift.
    covariates : table or None
        Columns that add to the readings, each with a slope of its own.

    Examples
    --------
    >>> x = np.linspace(0, 2, 9)
    >>> dials = pk.Readings([0.0, 2.0], [0.0, 0.0], std=1e-4)
    >>> gauges = pk.Readings(x, np.full(9, -2.0), operator=pk.laplacian(1), std=0.01)
    >>> pk.PhysicsInformedRegressor().fit([dials, gauges]).predict([1.0]).round(2)
    array([1.])
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        operator: Operator | None = None,
        *,
        std: Any = None,
        sensors: Any = None,
        covariates: Any = None,
    ) -> None:
        self.X = X
        self.y = y
        self.operator = operator
        self.std = std
        self.sensors = sensors
        self.covariates = covariates
        self.ends: Any = None
        self.domains: Sequence[Domain] | None = None

    @classmethod
    def along(cls, starts: Any, ends: Any, y: Any, operator: Operator | None = None, **options: Any) -> Readings:
        """Integrals along straight segments, such as travel times. The options are those of `Readings`."""
        readings = cls(starts, y, operator, **options)
        readings.ends = ends
        return readings

    @classmethod
    def over(cls, domains: Sequence[Domain], y: Any, operator: Operator | None = None, **options: Any) -> Readings:
        """Means over domains, such as districts or pixels. The options are those of `Readings`."""
        readings = cls(None, y, operator, **options)
        readings.domains = list(domains)
        return readings
