"""The logit and the network as scikit-learn classifiers."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.messages import InputError
from choicelab.models.base import Model
from choicelab.models.logit import Logit
from choicelab.models.network import Network
from choicelab.parallel import using_jobs


@dataclass(eq=False, repr=False, kw_only=True)
class _Classifier(ClassifierMixin, BaseEstimator, ABC):
    """After `fit`, `model_` is the choicelab fit. It calls the features x0, x1, ... and numbers the `classes_`."""

    n_jobs: int | None = None

    @abstractmethod
    def _recipe(self) -> tuple[Model, int]:
        """The model and its seed."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """The rows of one of the `groups` stay together in any inner split, such as that for early stopping."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, chosen = np.unique(y, return_inverse=True)
        features = _columns(X)
        table = features | {"choice": chosen, "weight": _weights(sample_weight, len(y))}
        if groups is not None:
            check_consistent_length(y, groups)
            table["group"] = np.unique(column_or_1d(groups), return_inverse=True)[1]
        kept = table["weight"] > 0
        if len(np.unique(chosen[kept])) < 2:
            raise InputError("y has only one class. Give rows of at least two classes, with weights above zero.")
        choices = Choices(
            {name: column[kept] for name, column in table.items()},
            choice="choice",
            alternatives=list(range(len(self.classes_))),
            features=tuple(features),
            weight=None if sample_weight is None else "weight",
            group=False if groups is None else "group",
        )
        model, seed = self._recipe()
        with using_jobs(effective_n_jobs(self.n_jobs)):
            self.model_ = model.train(choices, seed)
        return self

    def predict_log_proba(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        with using_jobs(effective_n_jobs(self.n_jobs)):
            return self.model_.log_probabilities(Choices.to_predict(_columns(X), self.model_.schema))

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _columns(matrix: Floats) -> dict[str, np.ndarray]:
    return {f"x{number}": column for number, column in enumerate(np.array(matrix.T, order="C"))}


def _weights(given: Any, count: int) -> Floats:
    if given is None:
        return np.ones(count)
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise InputError(f"sample_weight has the shape {weights.shape}. Give one weight for each of the {count} rows.")
    if (weights < 0).any() or not weights.any():
        raise InputError(
            "sample_weight is negative somewhere, or all zero. Give weights of zero or more, not all zero."
        )
    return weights


@dataclass(eq=False, repr=False)
class LogitClassifier(_Classifier):
    """Multinomial logit, unpenalised by default. Coefficients that would run off to infinity get a weak prior."""

    penalty: float = 0.0

    def _recipe(self) -> tuple[Model, int]:
        return Logit(penalty=self.penalty), 0


@dataclass(eq=False, repr=False)
class NetworkClassifier(_Classifier):
    """The options are those of `choicelab.Network`, where None adapts to the data."""

    hidden: int | tuple[int, ...] = (64, 32)
    _: KW_ONLY
    members: int | None = None
    early_stopping: bool = True
    epochs: int | None = None
    batch: int | None = None
    rate: float | None = None
    penalty: float = 1e-4
    decay: float | None = None
    dropout: float | None = None
    standardise: bool = True
    random_state: Any = 0

    def _recipe(self) -> tuple[Model, int]:
        options = {key: value for key, value in self.get_params().items() if key in Network.model_fields}
        return Network(**options), int(check_random_state(self.random_state).randint(2**31 - 1))
