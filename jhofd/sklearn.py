"""`jhofd.fit` as a scikit-learn regressor."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        validate_data,
    )
except ImportError as error:
    raise ImportError(
        "jhofd.sklearn needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error

from ._data.columns import as_table
from ._data.rows import FEWEST_ROWS
from ._fit import fit
from ._results.model import Input, Model

__all__ = ["EXPECTED_FAILED_CHECKS", "HOFDRegressor"]

EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "weights are sampling weights: a row of weight 2 is not two independent rows"
    ),
}
"""For the `expected_failed_checks` of scikit-learn's `check_estimator`."""


class HOFDRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A regressor whose main effects and interactions have sensitivity indices.

    The parameters are those of `jhofd.fit`. A data frame may have text and categorical columns.
    As elsewhere in scikit-learn, rows are matched by position and a missing value is an error.

    Attributes:
        model_: the `Model`, or `Models` for several outputs. It is None if y is constant or the
            rows count as fewer than 10: the regressor then warns, and predicts the mean.

    >>> import jhofd
    >>> from jhofd.sklearn import HOFDRegressor
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> regressor = HOFDRegressor().fit(X, y)
    >>> regressor.score(X, y) > 0.99, regressor.feature_importances_.round(1)
    (True, array([0.4, 0.4, 0.1]))
    """

    def __init__(
        self,
        order: int = 2,
        *,
        reference: Any = None,
        bootstrap: int = 0,
        seed: int = 0,
        pairs: Sequence[Sequence[Input]] | None = None,
        exclude: Sequence[Sequence[Input]] | None = None,
        progress: bool = False,
    ) -> None:
        self.order = order
        self.reference = reference
        self.bootstrap = bootstrap
        self.seed = seed
        self.pairs = pairs
        self.exclude = exclude
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X, (n, p), to y, (n,) or (n, k), with the rows' sampling weights, (n,)."""
        X = self._checked(X, reset=True)
        if y is None:
            raise ValueError("HOFDRegressor requires y to be passed, but the target y is None")
        outputs = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        weights = np.ones(len(X)) if sample_weight is None else _checked_weights(sample_weight)
        check_consistent_length(X, outputs, weights)
        self._mean = np.average(outputs, 0, weights)
        self.model_: Any = None
        if reason := _nothing_to_learn(outputs, weights):
            warnings.warn(f"{reason}, so HOFDRegressor predicts the mean", stacklevel=2)
            return self
        if hasattr(y, "columns") or hasattr(y, "name"):
            # Keep the outputs' names, under the inputs' row labels so that nothing is realigned.
            names = pd.DataFrame(as_table(y, "y")).columns
            outputs = pd.DataFrame(outputs, getattr(X, "index", None), names)
        options = {name: getattr(self, name) for name in HOFDRegressor._get_param_names()}
        self.model_ = fit(X, outputs, weights=None if sample_weight is None else weights, **options)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The outputs at the rows of X, (m,) or (m, k) like the y that was fitted."""
        check_is_fitted(self, "model_")
        X = self._checked(X, reset=False)
        shape = (len(X), *self._mean.shape)
        if self.model_ is None:
            return np.full(shape, self._mean)
        return self.model_.predict(X).reshape(shape)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input's `share` in `Model.importance`, (p,); outputs count by their variances.

        They sum to the explained share of the variance, and with dependent inputs may be negative.
        """
        check_is_fitted(self, "model_")
        if self.model_ is None:
            return np.zeros(self.n_features_in_)
        models = [self.model_] if isinstance(self.model_, Model) else self.model_.models
        scales = np.array([model.surrogate.scale for model in models])
        variances = (scales / scales.max()) ** 2 * [model.relative_variance for model in models]
        return np.average([model.importance()["share"] for model in models], 0, variances)

    def _checked(self, X: Any, reset: bool) -> Any:
        if not hasattr(X, "columns"):
            return validate_data(self, X, reset=reset)
        # Converting a data frame to an array would lose its categories.
        table = pd.DataFrame(
            as_table(validate_data(self, X, reset=reset, skip_check_array=True), "X")
        )
        if (gaps := table.isna().any()).any():
            raise ValueError(f"X has NaN in column {gaps.idxmax()!r}: impute it, or drop the rows")
        return table


def _checked_weights(sample_weight: Any) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise ValueError("sample weights must be a vector, with none negative and not all zero")
    return weights


def _nothing_to_learn(outputs: np.ndarray, weights: np.ndarray) -> str | None:
    """What `jhofd.fit` would refuse, but scikit-learn expects any regressor to survive."""
    relative = weights / weights.max()
    rows = relative.sum() ** 2 / (relative @ relative)
    if round(rows, 6) < FEWEST_ROWS:
        return f"the rows count as {rows:.1f} and a fit needs {FEWEST_ROWS}"
    return None if np.ptp(outputs[weights > 0], axis=0).any() else "y is constant"
