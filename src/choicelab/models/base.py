"""What every kind of model is: a frozen recipe, and the frozen fit that it makes from choices."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from choicelab.arrays import Flags, Floats
from choicelab.data.choices import Choices
from choicelab.data.contract import InputContract
from choicelab.data.contract_learning import learn_contract, recover_contract, restrict_contract
from choicelab.data.decisions import derive_decision_name
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.splits import inner_folds, split
from choicelab.data.table import Table
from choicelab.data.treatment import feature_treatments
from choicelab.frame import Frame
from choicelab.kernels.softmax import log_softmax
from choicelab.messages import InputError, counted, joined, say
from choicelab.parallel import thread_map, using_jobs
from choicelab.prediction.fast_paths import FastPaths
from choicelab.prediction.predictor import Predictor
from choicelab.prediction.review import Extrapolate
from choicelab.prediction.statistics import InputStatistics
from choicelab.presentable import Presentable
from choicelab.spec.schema import Schema
from choicelab.spec.settings import Settings
from choicelab.spec.syntax import quoted
from choicelab.store import archive

PARAMETER_COLUMNS = {"name": pl.String} | dict.fromkeys(["estimate", "se", "se_classical", "se_robust"], pl.Float64)


@dataclass(frozen=True)
class Training:
    """How a fit does on its own data. Under the null, every available alternative is equally likely."""

    choices: int
    log_likelihood: float
    null_log_likelihood: float

    @classmethod
    def of(cls, choices: Choices, log_likelihood: float) -> Training:
        counts = np.bincount(choices.available.T.sum(axis=0, dtype=np.int16), choices.weights)[1:]
        return cls(len(choices), float(log_likelihood), -float(counts @ np.log(np.arange(len(counts)) + 1)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Presentable, ABC):
    """Plain arrays, with all that is needed to read a raw table.

    `tuned` holds the settings that were chosen inside the training data. `offsets` are constants that calibration
    has added to the utilities, to reach the `calibration_targets`. `contract` describes the training data that the fit
    reads, and `decision` names what it is about, for drawn choices. Files of format 1 hold none of the last three.
    """

    schema: Schema
    notes: tuple[str, ...] = ()
    tuned: dict[str, float] = field(default_factory=dict)
    offsets: Floats | None = None
    training: Training | None = None
    calibration_targets: Floats | None = None
    contract: InputContract | None = None
    decision: str | None = None
    _page_builder = "fit.fit_page"

    def __init_subclass__(cls) -> None:
        """A fast path reproduces the probabilities of the class that selects it, so an override does not inherit it."""
        if cls.probabilities is not Fit.probabilities:
            raise TypeError(f"{cls.__name__} overrides probabilities. Override log_probabilities, which all else uses.")
        for base in cls.__mro__:
            if "select_fast_paths" in vars(base):
                return
            if vars(base).keys() & {"log_probabilities", "_log_probabilities"}:
                cls.select_fast_paths = Fit.select_fast_paths  # type: ignore[method-assign]
                return

    @abstractmethod
    def _log_probabilities(self, choices: Choices) -> Floats:
        """(alternatives, choices), through `_shifted` or `_normalised`."""

    def log_probabilities(self, choices: Choices) -> Floats:
        """(choices, alternatives), with minus infinity for the unavailable. All else is built on this."""
        parts = thread_map(self._log_probabilities, choices.parts())
        return (np.hstack(parts) if len(parts) > 1 else parts[0]).T

    def select_fast_paths(self) -> FastPaths | None:
        """Return the faster ways to this class's probabilities. With None, only `log_probabilities` is used."""
        return None

    def list_inputs(self) -> list[ModelInput] | None:
        """Return all that the fit reads, or None if it is what its model declares."""
        return None

    def list_training_ranges(self) -> list[TrainingRange]:
        """Return the ranges that the fit keeps for its own use. They stand in where it has no `contract`."""
        return []

    def get_contract(self, column_names: Sequence[str]) -> InputContract:
        """Return the `contract`, or else what the fit itself shows of one, for a table with `column_names`."""
        if self.contract is None:
            return recover_contract(self.schema, column_names, self.list_inputs() or (), self.list_training_ranges())
        if self.list_inputs() is None:
            return restrict_contract(self.contract, self.schema, column_names)
        return self.contract

    def probabilities(self, table: Any, *, extrapolate: Extrapolate = False) -> Any:
        """Return a row for each choice of `table` and a column for each alternative: pandas for pandas, else Polars.

        `extrapolate`, and the errors raised, are as for `choicelab.predict`.
        """
        predictor, choices = self.bind_table(table, extrapolate)

        def predict_part(part: Choices) -> tuple[Floats, InputStatistics]:
            utilities, statistics = predictor.predict_utilities(part)
            return predictor.compute_probabilities(utilities), statistics

        with using_jobs(None):
            results = thread_map(predict_part, choices.parts() if len(choices) else ())
        say(*predictor.review.check_statistics(sum((result[1] for result in results), predictor.create_statistics())))
        values = np.hstack([np.zeros((len(self.alternatives), 0)), *(result[0] for result in results)])
        if (pandas := sys.modules.get("pandas")) and isinstance(table, pandas.DataFrame):
            index = table.index[choices.rows] if self.schema.situation else table.index
            return pandas.DataFrame(values.T, index, self.alternatives, copy=False)
        return Frame(list(map(pl.Series, self.alternatives, values, strict=True)))

    def read(self, table: Any) -> Choices:
        """Return `table` as `log_probabilities` takes it. Unlike `probabilities`, this does not check its values."""
        return self.bind_table(table)[1]

    def bind_table(
        self, table: Any, extrapolate: Extrapolate = False, is_observed: bool = False
    ) -> tuple[Predictor, Choices]:
        """Return a predictor for a table in memory, and its conformed choices, whose values are not yet checked.

        Every row is read, and no choice column is needed. `is_observed` is as for `Choices.read_as`.
        """
        source = table if isinstance(table, Choices) else Table.read(table, self.schema.missing_codes)
        header = source.source_table if isinstance(source, Choices) else source
        predictor = Predictor(self, header, extrapolate=extrapolate, use_tracing=False)
        return predictor, predictor.read_choices(source, is_observed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of JSON and plain arrays, for `choicelab.load`."""
        archive.write(self, path)
        if self.holds_rows:
            say(f"{os.fspath(path)} holds rows of the training data, which this kind of model needs to predict.")

    @property
    def holds_rows(self) -> bool:
        return False

    @cached_property
    def alternatives(self) -> tuple[str, ...]:
        return tuple(self.schema.alternatives)

    @property
    def converged(self) -> bool:
        return True

    @property
    def log_likelihood(self) -> float:
        return float(self.statistics["log_likelihood"])

    @property
    def parameters(self) -> Frame:
        """Each coefficient with its standard errors. Empty for kinds that have none to read.

        Calibration shows in the constants, and in a row `calibration[alternative]` where there is no constant for it.
        """
        fit = self if self.calibration_targets is None else self.absorb_offsets()
        coefficients = fit._list_coefficients() | fit._list_offsets(range(1, len(self.alternatives)))
        return coefficient_table(list(coefficients), np.array(list(coefficients.values()), float))

    def absorb_offsets(self) -> Self:
        """Return a fit with the same probabilities, whose constants hold as much of the `offsets` as they can."""
        return self

    def _list_coefficients(self) -> dict[str, float]:
        return {}

    def _list_offsets(self, alternative_indices: Iterable[int]) -> dict[str, float]:
        if self.offsets is None:
            return {}
        return {f"calibration[{self.alternatives[index]}]": self.offsets[index] for index in alternative_indices}

    @property
    def statistics(self) -> dict[str, Any]:
        if self.training is None:
            raise InputError("this fit was made for validation and has no statistics. Make one with model.fit().")
        training = self.training
        ratio = training.log_likelihood / (training.null_log_likelihood or np.nan)
        return vars(training) | {"rho_squared": 1 - ratio, "converged": self.converged}

    def to_dict(self) -> dict[str, Any]:
        return self.statistics | {"parameters": self.parameters.to_dicts(), "tuned": self.tuned, "notes": self.notes}

    def __repr__(self) -> str:
        size = f" on {counted(self.training.choices, 'choice')}" if self.training else ""
        return f"<{type(self).__name__}{size} among {joined(self.alternatives)}>"

    def _shifted(self, utilities: Floats) -> Floats:
        return utilities if self.offsets is None else utilities + self.offsets[:, None]

    def _normalised(self, scores: Floats, available: Flags) -> Floats:
        """Log-probabilities from (alternatives, choices) scores that are log-odds and may ignore availability."""
        return log_softmax(np.where(available.T, self._shifted(scores), -np.inf))


class Model(Settings):
    """A recipe. A new kind needs `kind`, `complexity`, and `train`."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def complexity(self) -> float:
        """How hard the model is to read and to defend. Among tied models the lowest is recommended."""

    def fit(self, choices: Choices, seed: int = 0, jobs: int | None = None) -> Any:
        """Fit to all the choices, with standard errors where the kind has them."""
        require_choices(choices)
        with using_jobs(jobs):
            fit = self._fit(choices, whole_seed(seed) % 2**32)  # the range that every library takes
            inputs = fit.list_inputs()
            contract = learn_contract(choices, self.list_inputs(choices) if inputs is None else inputs)
        fit = replace(fit, contract=contract, decision=derive_decision_name(choices.schema, choices.source_table.names))
        say(*(choices.feature_notes if self.uses_features else ()), *fit.notes)
        return fit

    def _fit(self, choices: Choices, seed: int) -> Fit:
        self.check(choices)
        fit = self.train(choices, seed)
        scored = self._scored(choices)
        if len(scored) < len(choices):
            note = f"The log-likelihood is estimated from {len(scored):,} of the choices, because all would take long."
            fit = replace(fit, notes=(*fit.notes, note))
        log_likelihood = -len(choices) * loss(fit.log_probabilities(scored), scored)
        return replace(fit, training=Training.of(choices, log_likelihood))

    def _scored(self, choices: Choices) -> Choices:
        """The choices from which the training log-likelihood is taken."""
        return choices

    def check(self, choices: Choices) -> None:
        """Stop if the recipe does not suit these choices, before any time is spent on folds."""

    def remarks(self, choices: Choices) -> list[str]:
        """What a reader should know before trusting this model's scores on these choices."""
        return []

    @abstractmethod
    def train(self, choices: Choices, seed: int) -> Fit:
        """Fit for prediction only: silently, without errors, and with finite probabilities whatever the sample."""

    def rehearse(self, choices: Choices, seed: int) -> tuple[Fit, Floats]:
        """`train`, with log-probabilities for the choices that the inner folds hold out, and NaN for any others."""

        def fold(held: Flags) -> Floats:
            training, rest = split(choices, held)
            return self.train(training, seed).log_probabilities(rest)

        folds = inner_folds(choices, seed)
        return self.train(choices, seed), gathered(choices, folds, thread_map(fold, folds))

    @property
    def uses_features(self) -> bool:
        return True

    def variables(self, choices: Choices) -> tuple[str, ...]:
        """The variables that the model reads."""
        return choices.features if self.uses_features else ()

    def list_inputs(self, choices: Choices) -> list[ModelInput]:
        """Return what a fit of the model to `choices` may read."""
        alternatives = tuple(range(len(choices.alternatives)))
        treatments = feature_treatments(choices, self.variables(choices))
        return [ModelInput(quoted(treatment.variable), alternatives, treatment) for treatment in treatments]


def coefficient_table(names: Sequence[str], values: Floats) -> Frame:
    """Coefficients that have no standard errors."""
    columns = {name: [None] * len(names) for name in PARAMETER_COLUMNS} | {"name": names, "estimate": values}
    return Frame(columns, schema=PARAMETER_COLUMNS)


def require_choices(choices: object) -> None:
    if not isinstance(choices, Choices):
        raise InputError(f'expected Choices, not {type(choices).__name__}. Use choicelab.Choices(table, choice="...").')


def require_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise InputError(f"expected a fit, not {type(fit).__name__}. Use model.fit(choices), or choicelab.load(path).")


def whole_seed(seed: object) -> int:
    if type(seed) is bool or not isinstance(seed, Integral):
        raise InputError(f"seed is {seed!r}. Give a whole number.")
    return int(seed)


def gathered(choices: Choices, folds: list[Flags], parts: Sequence[np.ndarray]) -> Floats:
    """The predictions for each fold's held-out choices in one array."""
    whole = np.full(choices.available.shape, np.nan)
    for held, part in zip(folds, parts, strict=True):
        whole[held] = part
    return whole


def loss(log_probabilities: Floats, choices: Choices) -> float:
    """The weighted cross-entropy of the choices that have a prediction."""
    own = log_probabilities[np.arange(len(choices)), choices.chosen]
    known = ~np.isnan(own)
    return -float(np.average(own[known], weights=choices.weights[known])) if known.any() else np.inf
