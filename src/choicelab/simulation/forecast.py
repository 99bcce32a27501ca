"""Probabilities and shares for a population, as it is and under a scenario."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from choicelab import limits
from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.segments import segment_sums
from choicelab.data.table import Table
from choicelab.estimation.inference import Covariances, delta_errors
from choicelab.frame import Frame
from choicelab.messages import located, say
from choicelab.models.base import Fit, require_fit
from choicelab.models.estimates import ChoiceFit
from choicelab.output import PathLike
from choicelab.prediction.predictor import Predictor
from choicelab.prediction.review import Extrapolate
from choicelab.prediction.scenario import Changes, list_change_texts
from choicelab.prediction.statistics import InputStatistics
from choicelab.presentable import Presentable
from choicelab.simulation.population import read_header, read_population
from choicelab.simulation.result_files import check_destination, write_or_concatenate_frames
from choicelab.simulation.share_gradients import WeightedSample, compute_share_gradients, sample_choices
from choicelab.simulation.weights import compute_weights, require_positive_total, resolve_weight
from choicelab.spec.column import Column, label_key, label_order
from choicelab.spec.expression import parse
from choicelab.tasks import Progress, Workers

_UNKNOWN_RECALIBRATION_NOTE = (
    "There are no intervals, because this file does not say how its calibrated constants depend on the estimates. "
    "Calibrate it again to get them."
)


@dataclass(frozen=True, repr=False)
class Forecast(Presentable):
    """`shares` has a row for each segment and alternative, with 95% intervals where the model has a covariance.

    `probabilities` has a row for each choice, under the scenario if there is one, unless they went to a file.
    """

    shares: Frame
    probabilities: Frame | None
    choices: int
    changes: tuple[str, ...]
    notes: tuple[str, ...]
    _page_builder = "forecast.forecast_page"

    def to_dict(self) -> dict[str, Any]:
        return {"choices": self.choices, "changes": self.changes, "notes": self.notes, "shares": self.shares.to_dicts()}


# By (variable, segment): weighted sums of probabilities and then of their derivatives by each parameter, as
# (base and scenario, alternatives, 1 + parameters).
type _Sums = dict[tuple[str, str], Floats]


class _ChunkForecast(NamedTuple):
    probabilities: pl.DataFrame
    sums: _Sums
    statistics: list[InputStatistics]


@dataclass(frozen=True)
class _Forecaster:
    """`predictors` are for the base and perhaps a scenario. `segmentations` maps each `by` to its expression."""

    fit: Fit
    predictors: list[Predictor]
    weight: str | None
    segmentations: dict[str, str]
    covariances: Covariances | None

    def forecast_chunk(self, task: tuple[int, Table]) -> _ChunkForecast:
        chunk_index, table = task
        base = self.predictors[0].read_choices(table)
        predictions = [predictor.predict_utilities(base) for predictor in self.predictors]
        probabilities = [self.predictors[0].compute_probabilities(prediction.utilities) for prediction in predictions]
        weights = [self._compute_weights(predictor, base) for predictor in self.predictors]
        sums: _Sums = {}
        for variable in ("", *self.segmentations):
            labels, indices = self._find_segments(base, variable)
            case_totals = [
                segment_sums(indices, len(labels), case_probabilities.T, case_weights)
                for case_probabilities, case_weights in zip(probabilities, weights, strict=True)
            ]
            totals = np.stack(case_totals, axis=1)
            gradients = self._compute_gradients(base, weights, indices, len(labels), chunk_index)
            values = np.concatenate([totals[..., None], gradients * totals.sum(axis=2)[..., None, None]], axis=3)
            sums |= {(variable, label): row for label, row in zip(labels, values, strict=True) if row[..., 0].any()}
        frame = pl.DataFrame(probabilities[-1].T, [f"p_{name}" for name in self.fit.alternatives], orient="row")
        return _ChunkForecast(frame, sums, [prediction.statistics for prediction in predictions])

    def _compute_weights(self, predictor: Predictor, base: Choices) -> Floats:
        if self.weight and predictor.scenario.changed_names & predictor.binding.variables.list_dependencies(
            self.weight
        ):
            return compute_weights(predictor.scenario.change_variables(base, predictor.binding.contract), self.weight)
        return compute_weights(base, self.weight)

    def _find_segments(self, base: Choices, variable: str) -> tuple[list[str], Integers]:
        """Return the segments' labels and the index of each choice's, by its values before any change."""
        if not variable:
            return ["all"], np.zeros(len(base), np.int64)
        with located(f'by "{variable}"'):
            column = self._evaluate_segmentation(base, self.segmentations[variable])
            values, indices = np.unique(np.broadcast_to(column.values, len(base)), return_inverse=True)
            limits.refuse_above(limits.CATEGORY_LEVELS, len(values), "segments", 'Use bands, as in "floor(age / 10)".')
        return ["empty" if np.isnan(value) else column.label(value) for value in values], indices

    def _evaluate_segmentation(self, base: Choices, expression: str) -> Column:
        """A wide table's column that the fit does not read may mix numbers and words, as 0, 1, 2 and 3+ do."""
        name = parse(expression).names[0] if parse(expression).is_name else None
        known_names = {*self.predictors[0].binding.contract.by_name, *base.schema.variables}
        if name and name in base.source_table and name not in known_names and not base.schema.situation:
            return base.source_table.categories(name)
        return base.variables.evaluate_for_chooser(expression)

    def _compute_gradients(
        self, base: Choices, weights: list[Floats], segment_indices: Integers, segment_count: int, chunk_index: int
    ) -> Floats:
        if self.covariances is None or not isinstance(self.fit, ChoiceFit):
            return np.zeros((segment_count, len(self.predictors), len(self.fit.alternatives), 0))
        any_weights = weights[0] if self.weight is None else np.max(weights, axis=0)
        sample, indices = sample_choices(base, any_weights, segment_indices, segment_count, chunk_index)
        samples = [
            WeightedSample(
                predictor.apply_scenario(sample), case_weights[indices], segment_indices[indices], segment_count
            )
            for predictor, case_weights in zip(self.predictors, weights, strict=True)
        ]
        return compute_share_gradients(self.fit, samples)


def predict(
    fit: Fit,
    table: Any,
    out: PathLike | None = None,
    *,
    changes: Changes = (),
    by: str | Sequence[str] = (),
    weight: str | None = None,
    extrapolate: Extrapolate = False,
    chunk: int | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Return the `Forecast` of `fit` for a `table` of any size.

    With `out`, the probabilities are streamed to that CSV or Parquet file. `changes` make up a scenario, and `by` names
    columns or expressions to segment by. `weight` replaces the weight that the model was fitted with; "1" is for none.
    `chunk` rows are worked on at once by each of `jobs` threads, and `progress` is called after each chunk.

    Raise `InputError` if the table or the scenario has other codes, labels or units than the training data, except in
    the variables that `extrapolate` names, or in any if it is true.
    """
    require_fit(fit)
    change_texts = list_change_texts(changes)
    check_destination(out, table)
    source, header = read_header(table)
    predictors = [Predictor(fit, header, texts, extrapolate) for texts in dict.fromkeys([(), change_texts])]
    binding = predictors[0].binding
    weight_expression = resolve_weight(binding, weight, header.name)
    segmentations = {text: binding.translate_expression(text) for text in ([by] if isinstance(by, str) else by)}
    covariances, notes = _select_covariances(fit)
    forecaster = _Forecaster(fit, predictors, weight_expression, segmentations, covariances)
    chunks = read_population(predictors[-1], source, chunk, [*segmentations.values(), weight_expression or "1"])
    sums: _Sums = {}
    spellings: dict[tuple[str, str | float], tuple[str, str]] = {}  # chunks may spell one label in other letter cases
    statistics = [predictor.create_statistics() for predictor in predictors]

    def iterate_frames() -> Iterator[pl.DataFrame]:
        for result in Workers(jobs).stream(forecaster.forecast_chunk, enumerate(chunks)):
            for (variable, label), values in result.sums.items():
                key = spellings.setdefault((variable, label_key(label)), (variable, label))
                sums[key] = sums.get(key, 0) + values
            statistics[:] = [total + addend for total, addend in zip(statistics, result.statistics, strict=True)]
            if progress:
                progress(statistics[0].choice_count, 0)
            yield result.probabilities
        notes.extend(_review_cases(predictors, statistics))
        require_positive_total(sums["", "all"][..., 0].sum(axis=1).min() if sums else 0, header.name)

    probabilities = write_or_concatenate_frames(iterate_frames(), out)
    if change_texts and all(np.array_equal(values[0], values[1]) for values in sums.values()):
        notes.append("The scenario changes no share. The model may not use what was changed.")
    else:
        notes += predictors[-1].describe_unused_changes([weight_expression or "1"])
    say(*notes)
    shares = _build_shares(fit.alternatives, sums, list(segmentations), covariances)
    return Forecast(shares, probabilities, statistics[0].choice_count, change_texts, tuple(notes))


def _select_covariances(fit: Fit) -> tuple[Covariances | None, list[str]]:
    """Return the covariance behind the intervals, if there can be any, and notes."""
    if not isinstance(fit, ChoiceFit) or fit.estimate.covariances is None:
        return None, []
    if fit.offsets is not None and fit.offset_gradients is None:
        return None, [_UNKNOWN_RECALIBRATION_NOTE]
    return fit.estimate.covariances, []


def _review_cases(predictors: list[Predictor], statistics: list[InputStatistics]) -> list[str]:
    """Return the notes on the base, and then those on the scenario that say something else."""
    notes = predictors[0].review.check_statistics(statistics[0])
    for predictor, scenario_statistics in zip(predictors[1:], statistics[1:], strict=True):
        new_notes = [note for note in predictor.review.check_statistics(scenario_statistics) if note not in notes]
        notes += [f"Under the scenario, in {note[3:]}" if note.startswith("In ") else note for note in new_notes]
    return notes


def _build_shares(
    alternatives: Sequence[str], sums: _Sums, variables: list[str], covariances: Covariances | None
) -> Frame:
    rows = []
    for variable, segment in sorted(sums, key=lambda key: (["", *variables].index(key[0]), label_order(key[1]))):
        weights = sums[variable, segment][..., 0].sum(axis=1)
        base, *scenario = sums[variable, segment] / np.where(weights > 0, weights, np.nan)[:, None, None]
        cases = {"base": base} | ({"scenario": scenario[0], "change": scenario[0] - base} if scenario else {})
        for index, alternative in enumerate(alternatives):
            row = {"variable": variable, "segment": segment, "weight": float(weights[0]), "alternative": alternative}
            for name, values in cases.items():
                row |= _build_estimate(name, values[index], covariances)
            rows.append(row)
    return Frame.of(rows)


def _build_estimate(name: str, values: Floats, covariances: Covariances | None) -> dict[str, float]:
    """Return a share or a change in one, from its value and then its derivatives, with the delta method's interval."""
    value = float(values[0])
    if covariances is None:
        return {name: value}
    margin = covariances.critical_value * float(delta_errors(values[1:], covariances.preferred))
    lowest = -1.0 if name == "change" else 0.0
    return {name: value, f"{name}_low": max(value - margin, lowest), f"{name}_high": min(value + margin, 1.0)}
