"""`jhofd.fit` as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError(
        "jhofd.sklearn needs scikit-learn 1.6 or later: pip install scikit-learn"
    ) from error

from ._data.columns import as_table
from ._data.options import warn
from ._data.rows import FEWEST_ROWS
from ._fit import fit
from ._results.model import Input, Model
from ._results.outputs import Models

__all__ = ["EXPECTED_FAILED_CHECKS", "HOFDClassifier", "HOFDRegressor"]

EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "weights are sampling weights: a row of weight 2 is not two independent rows"
    ),
}
"""For the `expected_failed_checks` of scikit-learn's `check_estimator`."""


class _Estimator(BaseEstimator):
    """The parameters of `jhofd.fit`, under scikit-learn's conventions."""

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input's `share` in `Model.importance`, (p,), averaged over the outputs.

        They sum to the explained share of the variance, and with dependent inputs may be negative.
        """
        check_is_fitted(self, "model_")
        if self.model_ is None:
            return np.zeros(self.n_features_in_)
        varying = self._models().shares().drop(self._models().constant_outputs)
        return varying.to_numpy().mean(0)

    def _models(self) -> Models:
        return Models((self.model_,)) if isinstance(self.model_, Model) else self.model_

    def _checked(self, X: Any, reset: bool) -> Any:
        if not hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        # Converting a data frame to an array would lose its categories.
        return as_table(validate_data(self, X, reset=reset, skip_check_array=True), "X")

    def _required(self, y: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        return y

    def _fit(
        self, X: Any, outputs: np.ndarray, names: Any, sample_weight: Any, clusters: Any
    ) -> Self:
        weights = np.ones(len(X)) if sample_weight is None else _checked_weights(sample_weight)
        check_consistent_length(X, outputs, weights, clusters)
        self._mean = np.average(outputs, 0, weights)
        self.model_: Any = None
        if reason := _nothing_to_learn(outputs, weights):
            warn(f"{reason}, so {type(self).__name__} predicts the mean")
            return self
        # The outputs take the inputs' row labels, and the rest none, so that rows go by position.
        y = outputs if names is None else pd.DataFrame(outputs, getattr(X, "index", None), names)
        options = {name: getattr(self, name) for name in _Estimator._get_param_names()}
        options["weights"] = None if sample_weight is None else weights
        options["clusters"] = None if clusters is None else np.asarray(clusters)
        self.model_ = fit(X, y, missing="keep", **options)
        return self

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        X = self._checked(X, reset=False)
        shape = (len(X), *self._mean.shape)
        if self.model_ is None:
            return np.full(shape, self._mean)
        models = self._models().models
        used = sorted({i for model in models for i in model.function.acting.tolist()})
        # A fold may hold a column's only gap, and its score still needs every prediction.
        values = models[0].encoding.read(X, "X", used, fill=True).values
        return np.stack([model.predict_encoded(values) for model in models], 1).reshape(shape)


class HOFDRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
    """A regressor whose main effects and interactions have sensitivity indices.

    The parameters are those of `jhofd.fit`. A data frame may have text, categorical and date
    columns. Rows are matched by position, and none is dropped: a gap is a value of its input.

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Fit X, (n, p), to y, (n,) or (n, k), with the rows' weights and clusters, (n,)."""
        X = self._checked(X, reset=True)
        outputs = check_array(self._required(y), ensure_2d=False, dtype=float, input_name="y")
        named = hasattr(y, "columns") or hasattr(y, "name")
        names = pd.DataFrame(as_table(y, "y")).columns if named else None
        return self._fit(X, outputs, names, sample_weight, clusters)

    def predict(self, X: Any) -> np.ndarray:
        """The outputs at the rows of X, (m,) or (m, k) like the y that was fitted."""
        return self._predict(X)


class HOFDClassifier(ClassifierMixin, _Estimator):
    """A classifier whose probabilities have sensitivity indices. It is used like the regressor.

    Attributes:
        classes_: the labels, in order.
        model_: the `Model` of the second class's probability. More than two classes give
            `Models`, with each class against the rest.

    >>> import jhofd
    >>> from jhofd.sklearn import HOFDClassifier
    >>> X, y = jhofd.problems.ishigami().sample(0, 1000)
    >>> classifier = HOFDClassifier().fit(X, y > 4)
    >>> classifier.score(X, y > 4) > 0.9, classifier.predict_proba(X).shape
    (True, (1000, 2))
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Fit X, (n, p), to the labels y, (n,), with the rows' weights and clusters, (n,)."""
        X = self._checked(X, reset=True)
        labels = check_array(self._required(y), ensure_2d=False, dtype=None, input_name="y")
        labels = column_or_1d(labels, warn=True)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        fitted = np.arange(int(len(self.classes_) == 2), len(self.classes_))
        outputs = (codes[:, None] == fitted).astype(float)
        return self._fit(X, outputs, self.classes_[fitted], sample_weight, clusters)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability at the rows of X, (m, classes)."""
        chances = self._predict(X).clip(np.finfo(float).tiny, 1)
        if len(self.classes_) == 2:
            return np.c_[1 - chances, chances]
        return chances / chances.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class at the rows of X, (m,)."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def _checked_weights(sample_weight: Any) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise ValueError("sample weights must be a vector, with none negative and not all zero")
    return weights


def _nothing_to_learn(outputs: np.ndarray, weights: np.ndarray) -> str | None:
    """What `jhofd.fit` would refuse, but scikit-learn expects any estimator to survive."""
    relative = weights / weights.max()
    rows = relative.sum() ** 2 / (relative @ relative)
    if round(rows, 6) < FEWEST_ROWS:
        return f"the rows count as {rows:.1f} and a fit needs {FEWEST_ROWS}"
    return None if np.ptp(outputs[weights > 0], axis=0).any() else "y is constant"
