"""The main estimator."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from physkern.arguments import Arguments
from physkern.coupled.answer import SystemAnswer
from physkern.coupled.fitting import CoupledFit
from physkern.data.cluster import map_rows, no_rows
from physkern.data.rowset import MeasuredRows, RowSet
from physkern.data.stated import Covariates, StatedReadings
from physkern.estimator import Regressor
from physkern.inference.answer import Answer
from physkern.inference.design import best_places
from physkern.inference.fitting import Fit
from physkern.inference.posterior import GlobalPosterior, Posterior
from physkern.inference.report import summarise
from physkern.inference.request import ChosenPrior
from physkern.model.axes import Axes
from physkern.model.conditions import Condition
from physkern.model.domains import Domain
from physkern.model.expressions import Expression
from physkern.model.operators import Operator
from physkern.model.readings import Readings
from physkern.results.field import Applied, Field
from physkern.results.summary import Summary, numbers
from physkern.support.arguments import generator, integer
from physkern.support.rows import Rows
from physkern.support.tables import as_points, column_names, from_grid, in_named_order, is_dask

# Kept outside the models, so that those can be pickled and copied.
_LOCKS: WeakKeyDictionary[Regressor, threading.Lock] = WeakKeyDictionary()


def _as_readings(X: Any, y: Any, sensors: Any, covariates: Any) -> list[Readings]:
    """Empty if the arguments are plain rows."""
    stated = [X] if isinstance(X, Readings) else X
    if not (isinstance(stated, list | tuple) and stated and isinstance(stated[0], Readings)):
        return (
            [] if sensors is None and covariates is None else [Readings(X, y, sensors=sensors, covariates=covariates)]
        )
    if not all(isinstance(each, Readings) for each in stated) or any(
        each is not None for each in (y, sensors, covariates)
    ):
        raise ValueError("fit takes either a list of Readings alone, or X and y")
    return list(stated)


def _on_checked_rows(
    function: Callable[[Rows, Applied], np.ndarray], axes: Axes, operator: Applied, rows: Rows
) -> np.ndarray:
    return function(axes.checked(rows), operator)


def _lock_for(model: Regressor) -> threading.Lock:
    """Calls that change a model take turns."""
    return _LOCKS.setdefault(model, threading.Lock())


class PhysicsInformedRegressor(Regressor):
    """Reconstructs a field from noisy, scattered readings and equations that roughly hold.

    With nothing set but the equation, it chooses how smooth the field is, how far to trust the equation, and what the
    noise is like. Numbers for the weights make it minimise the stated risk

    ``Σ w (f(x) − y)² / Σ w  +  λ ‖f‖²  +  μ ∫_Ω (D f − g)²  +  Σ_c weight_c · mean (B_c f − v)²``

    where ‖f‖² is the Sobolev norm of order s and lengths ℓ, and integrals are in your own units.

    Parameters
    ----------
    operator : Operator, Expression, a list of them, or None
        D; or expressions that should each be zero. None gives plain smoothing.
    domain : Domain or None
        Ω, where the physics holds. None takes the bounding box of the rows of non-zero weight. With an equation, rows
        and predictions may lie at most a quarter of its width outside it, so a forecast needs a domain that covers it.
    source : number, function of points, Unknown, Expression, or None
        g, for a single equation. It may hold a `point_source`.
    conditions : list of Condition
        Boundary and initial values.
    observed : list of Expression, or None
        What the columns of y measure, and what `predict` returns. A NaN in y then means "not measured".
    smoothness : int or "auto"
        s, which must exceed d/2 and be at least the order of every operator.
    lambda_sobolev, lambda_pde : float or "auto"
        λ and μ.
    length_scale : float, one per axis, or "auto"
        ℓ. Single axes may be "auto".
    modes : int, one per axis, array of frequencies, or "auto"
        The highest frequency on each axis, in turns per twice the domain's width (per width on a periodic axis); or
        rows of integer frequencies, with −k for each k.
    norm : "periodic" or "domain"
        Whether ‖f‖² is integrated over the torus around Ω, or over Ω.
    fit_intercept : bool
        Whether a constant is exempt from ‖f‖².
    solver : "auto", "cholesky" or "cg"
        "auto" takes the faster for the size.
    noise : "auto", "robust" or "white"
        "robust" sets outliers aside and allows for errors that rows share. "white" takes every row as an independent
        reading. "auto" is robust unless `lambda_sobolev` is given.
    time_unit : "s", "h", "D" and the like, a timedelta, or None
        The unit of time in the operators, if an axis holds dates or durations.
    prior : from `settings_`, or None
        What an earlier fit chose.

    Raises
    ------
    ValueError
        For bad input, naming the argument and the row. A failed call leaves the last fit intact.
    MemoryError
        Before allocating, if the modes need more memory than the machine has.
    IllConditionedError, ConvergenceError
        If given weights make the system too hard to solve in double precision, or a nonlinear fit does not settle.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> t = rng.uniform(0, 5, 200)
    >>> (dt,) = pk.partials("t")
    >>> cooling = pk.PhysicsInformedRegressor(dt + pk.Unknown("rate", 0.01, 10))
    >>> model = cooling.fit(t, 60 * np.exp(-0.7 * t) + rng.normal(0, 0.5, 200))
    >>> round(model.unknowns_["rate"], 2)
    0.7
    """

    _covariates: Covariates | None
    _fit: Fit | CoupledFit
    _fitted_with: Arguments

    def __init__(
        self,
        operator: Any = None,
        *,
        domain: Domain | None = None,
        source: Any = None,
        conditions: Any = (),
        observed: Any = None,
        smoothness: int | str = "auto",
        lambda_sobolev: float | str = "auto",
        lambda_pde: float | str = "auto",
        length_scale: Any = "auto",
        modes: Any = "auto",
        norm: str = "periodic",
        fit_intercept: bool = True,
        solver: str = "auto",
        noise: str = "auto",
        time_unit: Any = None,
        prior: ChosenPrior | None = None,
    ) -> None:
        self.operator = operator
        self.domain = domain
        self.source = source
        self.conditions = conditions
        self.observed = observed
        self.smoothness = smoothness
        self.lambda_sobolev = lambda_sobolev
        self.lambda_pde = lambda_pde
        self.length_scale = length_scale
        self.modes = modes
        self.norm = norm
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.noise = noise
        self.time_unit = time_unit
        self.prior = prior

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, sensors: Any = None, covariates: Any = None
    ) -> Self:
        """Fit to arrays, lists, tables or Dask collections; or with no y, to a list of `Readings` or a DataArray.

        Parameters
        ----------
        X : table
            A row per reading, and a column per axis. A frame's columns are found by the operator's names.
        y : vector or table
            The readings, with a column per target or observed quantity.
        sample_weight : vector or None
            Inverse variances, up to a common factor.
        sensors : vector or None
            A label per row. Rows with one label may share an offset and a drift.
        covariates : table or None
            Columns that add to the readings, each with a slope of its own.
        """
        arguments = self._arguments()
        if y is None and hasattr(X, "coords"):
            X, y = from_grid(X, arguments.names)
        with _lock_for(self):
            if readings := _as_readings(X, y, sensors, covariates):
                if y is None and sample_weight is not None:
                    raise ValueError("Readings take std, and no sample_weight")
                stated = StatedReadings(readings, arguments.names, arguments.is_on_a_line, sample_weight)
                fit, effects = arguments.fit_readings(readings, stated)
                self._keep(fit, arguments, stated.names, stated.dimension, effects)
            else:
                X = in_named_order(X, arguments.names)
                rows, columns = arguments.rows(X, y, sample_weight), column_names(X)
                self._keep(arguments.fit(rows, columns), arguments, columns, rows.dimension)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a chunk of rows. Nothing is solved until a result is asked for, and a bad chunk is refused whole.

        Give a `domain` if later chunks may lie outside the first. With automatic settings, it grows by itself for
        rows that move on from the start, as a logger's do.
        """
        arguments = self._arguments()
        X = self._bound(X) if hasattr(self, "_fit") else in_named_order(X, arguments.names)
        rows, columns = arguments.rows(X, y, sample_weight), column_names(X)
        with _lock_for(self):
            if hasattr(self, "_fit"):
                self._check_columns(X, rows.dimension)
                self._fit = arguments.extend(self._fit, self._fitted_with, rows, columns)
                self._fitted_with = arguments
            else:
                self._keep(arguments.begin(rows, columns), arguments, columns, rows.dimension)
        return self

    def _arguments(self) -> Arguments:
        return Arguments(*(getattr(self, name) for name in Arguments.__dataclass_fields__))

    def _keep(
        self,
        fit: Fit | CoupledFit,
        arguments: Arguments,
        names: tuple[str, ...] | None,
        dimension: int,
        covariates: Covariates | None = None,
    ) -> None:
        self._fit = fit
        self._fitted_with = arguments
        self._covariates = covariates
        self._remember_columns(names, dimension)

    def _scored_rows(self, X: Any, y: Any, sample_weight: Any) -> RowSet:
        rows = super()._scored_rows(X, self._arguments().in_observed_order(y), sample_weight)
        return rows if self.observed is None else MeasuredRows(rows)

    def _is_on_a_line(self) -> bool:
        return self._arguments().is_on_a_line

    def _bound(self, X: Any) -> Any:
        return in_named_order(X, tuple(getattr(self, "feature_names_in_", ())) or self._fit.request.problem.names)

    def _predictor(self, X: Any) -> Callable[[Rows], np.ndarray]:
        field = self.field_
        return functools.partial(_on_checked_rows, field.at, field.axes, field.check_axes(X, None))

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        operator: Any = None,
        *,
        return_cov: bool = False,
        covariates: Any = None,
    ) -> Any:
        """The field at the rows of X; or an operator applied to it, or an expression. Dask input gives lazy output.

        Parameters
        ----------
        X : table
            A row per point.
        return_std : bool
            Whether to return the standard deviation too. It leaves out the noise of a new reading.
        operator : Operator, Expression, or None
            What to evaluate in the field's place. A system also takes a list.
        return_cov : bool
            Whether to return the covariance between the rows, in the place of the standard deviation.
        covariates : table or None
            Their effect is left out unless they are given.
        """
        if return_std and return_cov:
            raise ValueError("ask for return_std or for return_cov, and not for both")
        posterior = self._posterior
        X = self._bound(X)
        lazy = is_dask(X) and covariates is None and not return_cov
        rows = self._points(X, lazy)
        operator = self._with_unknowns(operator)
        field = posterior.field
        if covariates is not None:
            if self._covariates is None or operator is not None:
                raise ValueError("covariates go with a fit that had covariates, and with no operator")
            assert isinstance(posterior, GlobalPosterior)
            field = posterior.with_covariates
            rows = replace(rows, covariates=self._covariates.read(covariates, len(rows)))
        applied = field.check_axes(X, operator)
        wanted: list[Callable[[Rows, Applied], np.ndarray]] = [field.at]
        if return_std or return_cov:
            wanted.append(posterior.std if return_std else posterior.covariance)
        functions = (functools.partial(_on_checked_rows, each, field.axes, applied) for each in wanted)
        results = tuple(map_rows(each, X, field.shape_of(applied)) if lazy else each(rows) for each in functions)
        return results if len(results) > 1 else results[0]

    def _points(self, X: Any, lazy: bool = False) -> Rows:
        is_on_a_line = self._is_on_a_line() or (self.n_features_in_ == 1 and bool(self._fit.request.problem.observed))
        rows = no_rows(X, is_on_a_line, True) if lazy else as_points(X, takes_vector=is_on_a_line, times=True)
        self._check_columns(X, len(rows.x))
        return rows

    def _with_unknowns(self, operator: Any) -> Any:
        """A system's field knows them itself, and counts their errors."""
        if isinstance(self._fit, CoupledFit) or not isinstance(operator, Operator | Expression):
            return operator
        is_known = set(operator.unknowns) <= set(self._fit.request.problem.unknowns)
        return operator.substitute(self.unknowns_) if is_known else operator

    def suggest(self, candidates: Any, count: int = 1) -> np.ndarray:
        """The positions of the candidates at which new readings would most lower the variance over all of them.

        They come in order of merit, and each allows for those before it. New readings are taken to be of the same kind
        and noise as the first ones that were fitted.
        """
        posterior, candidates = self._posterior, self._bound(candidates)
        rows, field = self._points(candidates), posterior.field
        count = integer(count, "count", most=len(rows))
        applied = field.check_axes(candidates, None)
        noise = np.ravel(self.noise_std_)[: math.prod(field.shape)] ** 2
        return best_places(posterior, field.axes.checked(rows), applied, noise, count)

    def sample_fields(self, count: int, random_state: Any = None) -> Field:
        """Draws from the posterior, as one `Field` whose values have a column per draw."""
        return self._posterior.draw(integer(count, "count"), generator(random_state)).on(self.domain_)

    def summary(self) -> Summary:
        """The chosen prior, the noise, the effective dimension, the PDE's residual and how much it helped."""
        answer, noise, errors = self._answer, np.ravel(self.noise_std_), self.effects_std_
        effects = {
            f"effect of {name}": f"{numbers(slope)} ± {numbers(errors[name])}" for name, slope in self.effects_.items()
        }
        if isinstance(answer, SystemAnswer):
            summary = answer.summary(self.n_samples_seen_, noise)
        else:
            summary = summarise(answer, self.n_samples_seen_, noise, effects)
        return summary.with_cautions(answer.warnings.values())

    @property
    def _answer(self) -> Answer:
        self._require_fit()
        return self._fit.answer

    @property
    def _posterior(self) -> Posterior:
        return self._answer.posterior

    @property
    def field_(self) -> Field:
        return self._posterior.field.on(self.domain_)

    @property
    def noise_std_(self) -> Any:
        """Of a reading of average weight, for each target; with a row for each of several `Readings`."""
        variances = self._answer.noise_ratios * self._posterior.noise_variance * self._fit.used_weight
        stds = np.sqrt(variances).reshape(len(variances), *self._fit.request.target_shape)
        return stds if len(stds) > 1 else stds[0]

    @property
    def outliers_(self) -> np.ndarray:
        """The positions of the rows that were set aside. Several `Readings` are numbered one after another."""
        return self._answer.outliers.copy()

    @property
    def offsets_(self) -> dict[object, Any]:
        """Each labelled sensor's offset. They average about zero, since what they have in common is the field's."""
        return {label: self._per_target(offsets) for label, offsets in self._answer.offsets.items()}

    @property
    def effects_(self) -> dict[object, Any]:
        """Each covariate's slope, by its name or its position."""
        return self._effects(0)

    @property
    def effects_std_(self) -> dict[object, Any]:
        return self._effects(1)

    def _effects(self, which: int) -> dict[object, Any]:
        posterior, covariates = self._posterior, self._covariates
        if covariates is None:
            return {}
        assert isinstance(posterior, GlobalPosterior)
        values = posterior.effects(len(covariates.names))[which] / covariates.sizes[:, None]
        return dict(zip(covariates.names, map(self._per_target, values), strict=True))

    def _per_target(self, values: np.ndarray) -> Any:
        return values.reshape(self._fit.request.target_shape).copy()[()]

    @property
    def effective_dimension_(self) -> float:
        """The degrees of freedom that the fit spends: the trace of its hat matrix."""
        return self._posterior.effective_dimension

    @property
    def unknowns_(self) -> dict[str, float]:
        return dict(self._answer.unknowns)

    @property
    def unknowns_std_(self) -> dict[str, float]:
        return dict(self._answer.unknowns_std)

    @property
    def n_samples_seen_(self) -> int:
        """Rows of non-zero weight."""
        self._require_fit()
        return self._fit.row_count

    @property
    def settings_(self) -> dict[str, Any]:
        """Constructor arguments that give the same field again; for one linear equation, with no search."""
        settings = self.get_params(deep=False) | {"domain": self.domain_}
        if self._answer.prior is not None or isinstance(self._fit, CoupledFit):
            return settings | {"prior": self._answer.prior}
        names = (
            "operator",
            "conditions",
            "smoothness",
            "lambda_sobolev",
            "lambda_pde",
            "length_scale",
            "modes",
            "solver",
        )
        settings |= {name: getattr(self, name + "_") for name in names}
        settings["source"] = self._fitted_with.linear_equation[1]
        return settings | {"noise": "robust" if self._answer.request.is_robust else "white"}

    @property
    def domain_(self) -> Domain:
        self._require_fit()
        return self._fit.request.problem.domain

    @property
    def operator_(self) -> Any:
        if isinstance(answer := self._answer, SystemAnswer):
            return answer.equations
        operator = self._answer.request.problem.operator
        return None if operator is None else operator.substitute(self.unknowns_).in_units(1 / self._units)

    @property
    def _units(self) -> np.ndarray:
        return self._fit.request.problem.axes.units(self.n_features_in_)

    @property
    def solver_(self) -> str:
        return self._posterior.solver

    @property
    def conditions_(self) -> tuple[Condition, ...]:
        pairs = zip(self._answer.request.problem.conditions, self._answer.sobolev[0].condition_weights, strict=True)
        return tuple(condition.resolved(weight, self.unknowns_, self._units) for condition, weight in pairs)

    @property
    def smoothness_(self) -> int:
        return self._answer.sobolev[0].smoothness

    @property
    def lambda_sobolev_(self) -> float:
        return self._answer.sobolev[0].lambda_sobolev * float(self._units.prod())

    @property
    def lambda_pde_(self) -> float:
        return self._answer.sobolev[0].lambda_pde * float(self._units.prod())

    @property
    def length_scale_(self) -> np.ndarray:
        return self._answer.sobolev[0].length_scale / self._units

    @property
    def modes_(self) -> tuple[int, ...] | np.ndarray:
        return self._answer.sobolev[1].setting
