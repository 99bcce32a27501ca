"""Any scikit-learn classifier, passed in from Python."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from choicelab.arrays import Floats, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding
from choicelab.data.splits import inner_folds
from choicelab.messages import InputError
from choicelab.models.base import Model
from choicelab.models.tuning import ClassifierFit

_AUTOMATIC_STOPPING = 10_000  # rows above which early_stopping="auto" means yes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ExternalFit(ClassifierFit):
    """`prior` is one choice spread evenly among all that were trained on, which keeps every probability above zero."""

    estimator: Any
    prior: float

    def _scores(self, matrix: Singles) -> Floats:
        probabilities = np.zeros((len(matrix), len(self.alternatives)))
        probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(matrix.astype(float))
        return np.log(probabilities + self.prior)


class External(Model):
    """It sees the same matrix as the built-in classifiers. Any `cv` in it is set to keep groups whole."""

    kind: ClassVar[str] = "scikit-learn"
    complexity: ClassVar[float] = 9

    estimator: Any

    def check(self, choices: Choices) -> None:
        # Stacking shows the method of its default final estimator only once it is fitted.
        if not hasattr(self.estimator, "predict_proba") and getattr(self.estimator, "final_estimator", 0) is not None:
            raise InputError(f"{self._name} gives no probabilities. Wrap it in CalibratedClassifierCV.")
        if choices.schema.weight is not None and not _weight_keyword(self.estimator):
            raise InputError(f"{self._name} cannot use the weights. Choose a classifier that takes sample_weight.")

    def remarks(self, choices: Choices) -> list[str]:
        settings = self.estimator.get_params()
        if not choices.clustered or not (_splits_rows(settings, len(choices)) or _searches(settings)[1]):
            return []
        return [
            f"{self._name} sets rows aside by itself, for stopping or tuning, and so divides groups. Its scores are "
            "honest, but it may overfit. Turn that off, or use a built-in kind."
        ]

    @property
    def _name(self) -> str:
        return type(self.estimator).__name__

    def train(self, choices: Choices, seed: int) -> ExternalFit:
        from sklearn import clone, config_context

        choices, estimator = choices.take(choices.order()), clone(self.estimator)
        encoding, settings = Encoding.learn(choices), estimator.get_params()
        changes: dict[str, Any] = {
            key: seed for key in settings if key.endswith("random_state") and settings[key] is None
        }
        if choices.clustered and (searches := _searches(settings)[0]):
            folds = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in inner_folds(choices, seed, len(choices))]
            changes |= dict.fromkeys(searches, folds)
        weights = {} if choices.schema.weight is None else {_weight_keyword(estimator): choices.weights}
        with config_context(enable_metadata_routing=False):
            estimator.set_params(**changes).fit(encoding.matrix(choices).astype(float), choices.chosen, **weights)
        prior = 1 / len(choices) / len(choices.alternatives)
        return ExternalFit(schema=choices.schema, encoding=encoding, estimator=estimator, prior=prior)


def _weight_keyword(estimator: Any) -> str:
    """The keyword of `fit` that brings weights to each classifier inside, or "" if there is none."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.utils.validation import has_fit_parameter

    if steps := getattr(estimator, "steps", None):
        return (key := _weight_keyword(steps[-1][1])) and f"{steps[-1][0]}__{key}"
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # a search
        return _weight_keyword(estimator.estimator)
    members = [member for _, member in getattr(estimator, "estimators", ()) if member != "drop"]
    if isinstance(estimator, CalibratedClassifierCV) and estimator.estimator is not None:
        members = [estimator.estimator]
    takes = all(has_fit_parameter(each, "sample_weight") for each in members or [estimator])
    return "sample_weight" * takes


def _searches(settings: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The `cv` settings whose estimator gets all the rows, and those inside another search or a resampling."""
    owners = [key.removesuffix("cv") for key in settings if key.rpartition("__")[2] == "cv"]
    dividers = owners + [key.removesuffix("bootstrap") for key in settings if key.endswith("bootstrap")]
    inner = [owner for owner in owners if any(owner != other and owner.startswith(other) for other in dividers)]
    return [f"{owner}cv" for owner in owners if owner not in inner], [f"{owner}cv" for owner in inner]


def _splits_rows(settings: dict[str, Any], count: int) -> bool:
    """Whether some estimator stops early on a random share of the rows."""
    for owner in (key.removesuffix("validation_fraction") for key in settings if key.endswith("validation_fraction")):
        stops = settings.get(f"{owner}early_stopping", settings.get(f"{owner}n_iter_no_change"))
        if count > _AUTOMATIC_STOPPING if stops == "auto" else stops:
            return True
    return False
