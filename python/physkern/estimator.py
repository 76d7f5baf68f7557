"""What our scikit-learn estimators share."""

import functools
import operator
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from physkern.data.cluster import as_row_set
from physkern.data.misfit import Misfit
from physkern.data.rowset import RowSet
from physkern.support.rows import Rows
from physkern.support.tables import column_names


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Fitted attributes are set together, after all that can fail, so a failed call leaves the last fit intact."""

    n_features_in_: int
    feature_names_in_: np.ndarray

    def _remember_columns(self, names: tuple[str, ...] | None, dimension: int) -> None:
        self.n_features_in_ = dimension
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. It takes whatever `fit` does, and reads X, y and the weights together."""
        self._require_fit()
        X = self._bound(X)
        rows = self._scored_rows(X, y, sample_weight)
        self._check_columns(X, rows.dimension)
        return rows.reduce(functools.partial(Misfit.of, self._predictor(X)), operator.add).r_squared()

    def _scored_rows(self, X: Any, y: Any, sample_weight: Any) -> RowSet:
        return as_row_set(X, y, sample_weight, self._is_on_a_line(), times=True)

    def _bound(self, X: Any) -> Any:
        """The columns of a table that the fit takes."""
        return X

    @abstractmethod
    def _predictor(self, X: Any) -> Callable[[Rows], np.ndarray]:
        """The fit as a function of rows, once the columns of X are known to suit it."""

    @abstractmethod
    def _is_on_a_line(self) -> bool:
        """Whether a vector may stand for X."""

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet; call fit first")

    def _check_columns(self, X: Any, count: int) -> None:
        if count != self.n_features_in_:
            raise ValueError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        names = column_names(X)
        if names and hasattr(self, "feature_names_in_") and names != tuple(self.feature_names_in_):
            raise ValueError(f"X has the columns {list(names)}, but the fit had {list(self.feature_names_in_)}")
