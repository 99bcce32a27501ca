"""Constants that make a fit reproduce known shares on a population."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from choicelab.arrays import Flags, Floats
from choicelab.data.table import Table
from choicelab.messages import InputError, joined, located, say, suppress_notes
from choicelab.models.base import Fit, require_fit
from choicelab.models.estimates import ChoiceFit
from choicelab.parallel import thread_map, using_jobs
from choicelab.prediction.predictor import Predictor
from choicelab.prediction.review import Extrapolate
from choicelab.prediction.statistics import InputStatistics
from choicelab.simulation.population import read_header, read_population
from choicelab.simulation.share_gradients import WeightedSample, compute_share_gradients, sample_choices
from choicelab.simulation.targets import Shares, parse_targets
from choicelab.simulation.weights import compute_weights, require_positive_total, resolve_weight
from choicelab.tasks import Workers

_TOLERANCE = 1e-9
_MAX_SHARE_ERROR = 1e-7
_MAX_STEP_LENGTH = 2.0
_MAX_ITERATIONS = 100
_PERTURBATION = 1e-5


class Calibration(NamedTuple):
    """The calibrated `fit`, with its shares on the population before and after."""

    fit: Fit
    shares_before: Floats
    shares_after: Floats


class _ChunkPrediction(NamedTuple):
    """`probabilities` and `available` are (alternatives, choices). The `sample` is for derivatives."""

    probabilities: Floats
    available: Flags
    weights: Floats
    statistics: InputStatistics
    sample: WeightedSample | None

    def compute_moments(self, odds_factors: Floats) -> Floats:
        """Return the weighted sum of p p' once the odds are multiplied by the factors. Its rows sum to those of p."""
        scaled = self.probabilities * (np.sqrt(self.weights) / (odds_factors @ self.probabilities))
        return scaled @ scaled.T * np.outer(odds_factors, odds_factors)

    def compute_share_limits(self) -> Floats:
        """Return the weight of those who have only each alternative, and of those who have it at all."""
        is_only_one = self.available & (self.available.sum(axis=0, dtype=np.int16) == 1)
        return np.array([is_only_one, self.available]) @ self.weights


def _predict_chunk(
    predictor: Predictor, weight: str | None, needs_sample: bool, task: tuple[int, Table]
) -> _ChunkPrediction:
    chunk_index, table = task
    choices = predictor.read_choices(table)
    utilities, statistics = predictor.predict_utilities(choices)
    weights = compute_weights(choices, weight)
    sample = None
    if needs_sample:
        segment_indices = np.zeros(len(choices), np.int64)
        sampled_choices, indices = sample_choices(choices, weights, segment_indices, 1, chunk_index)
        sample = WeightedSample(sampled_choices, weights[indices], segment_indices[indices], 1)
    return _ChunkPrediction(
        predictor.compute_probabilities(utilities), utilities > -np.inf, weights, statistics, sample
    )


def calibrate(
    fit: Fit,
    table: Any,
    shares: Shares,
    *,
    weight: str | None = None,
    extrapolate: Extrapolate = False,
    jobs: int | None = None,
) -> Any:
    """Return `fit` with a constant added to each alternative's utility, so that its shares on `table` are `shares`.

    They are fractions, percentages that add up to more than 2, or text such as "0.5%". One alternative may be left out,
    and takes the remainder. `weight`, `extrapolate` and `jobs` are as for `predict`. Raise `InputError` where `predict`
    would, and if availability rules the shares out.
    """
    return run_calibration(fit, table, shares, weight, extrapolate, jobs).fit


def run_calibration(
    fit: Fit, table: Any, shares: Shares, weight: str | None, extrapolate: Extrapolate, jobs: int | None
) -> Calibration:
    """Where a constant only multiplies the odds, one pass over the table gives the answer, and elsewhere a start."""
    require_fit(fit)
    with located("shares"):
        targets = parse_targets(shares, fit.schema)
    source, header = read_header(table)
    predictor = Predictor(fit, header, extrapolate=extrapolate)
    weight_expression = resolve_weight(predictor.binding, weight, header.name)
    start = np.zeros(len(fit.alternatives)) if fit.offsets is None else fit.offsets

    def predict_chunks(chunk_predictor: Predictor, needs_sample: bool) -> Iterator[_ChunkPrediction]:
        tables = read_population(chunk_predictor, source, expressions=[weight_expression or "1"])
        return Workers(jobs).stream(
            partial(_predict_chunk, chunk_predictor, weight_expression, needs_sample), enumerate(tables)
        )

    has_covariance = isinstance(fit, ChoiceFit) and fit.estimate.covariances is not None
    chunks = list(predict_chunks(predictor, has_covariance))
    notes = predictor.review.check_statistics(
        sum((chunk.statistics for chunk in chunks), predictor.create_statistics())
    )
    total_weight = sum(chunk.weights.sum() for chunk in chunks)
    require_positive_total(total_weight, header.name)

    def scale_moments(offsets: Floats) -> Floats:
        odds_factors = np.exp(offsets - start)
        return np.sum(thread_map(lambda chunk: chunk.compute_moments(odds_factors), chunks), axis=0) / total_weight

    @suppress_notes()
    def predict_moments(offsets: Floats) -> Floats:
        trial_chunks = predict_chunks(Predictor(replace(fit, offsets=offsets), header), False)
        return np.sum([chunk.compute_moments(np.ones(len(start))) for chunk in trial_chunks], axis=0) / total_weight

    with using_jobs(jobs):
        limits = np.sum(thread_map(_ChunkPrediction.compute_share_limits, chunks), axis=0) / total_weight
        _require_reachable(fit.alternatives, targets, limits, header.name)
        start_moments = scale_moments(start)
        offsets, shares_after = _solve_offsets(scale_moments, targets, start, start_moments)
        if not predictor.fast_paths.offsets_scale_odds:
            offsets, shares_after = _solve_offsets(predict_moments, targets, offsets, predict_moments(offsets))
        if not np.abs(shares_after - targets).max() < _MAX_SHARE_ERROR:
            nearest = joined(f"{name} {share:.4f}" for name, share in zip(fit.alternatives, shares_after, strict=True))
            raise InputError(
                f"no constants give these shares on {header.name}, because of who has which alternatives available. "
                f"The nearest found were {nearest}."
            )
        calibrated = replace(fit, offsets=offsets - offsets[0], calibration_targets=targets)
        if has_covariance and isinstance(calibrated, ChoiceFit):
            gradients = _compute_offset_gradients(calibrated, chunks, predictor.fast_paths.offsets_scale_odds)
            calibrated = replace(calibrated, offset_gradients=gradients)
    say(*notes)
    return Calibration(calibrated, start_moments.sum(axis=1), shares_after)


def _require_reachable(alternatives: tuple[str, ...], targets: Floats, limits: Floats, source_name: str) -> None:
    for name, target, low, high in zip(alternatives, targets, *limits, strict=True):
        if not low < target < high:
            raise InputError(
                f'shares: "{name}" cannot reach {target:g}. Given who has it available in {source_name}, '
                f"its share lies between {low:.4f} and {high:.4f}."
            )


def _compute_offset_gradients(fit: ChoiceFit, chunks: list[_ChunkPrediction], offsets_scale_odds: bool) -> Floats:
    """Return (alternatives, parameters): how the offsets must move with the parameters to hold the shares."""
    fit = replace(fit, offset_gradients=None)
    offsets = fit.offsets
    assert offsets is not None

    def differentiate_chunk(chunk: _ChunkPrediction) -> Floats:
        """Return the derivatives of the chunk's weighted sums by the offsets, and beside them by the parameters."""
        sample = chunk.sample
        assert sample is not None
        shares = sample.compute_shares(fit)[0]
        if offsets_scale_odds:
            probabilities = np.exp(fit.log_probabilities(sample.choices))
            by_offset = np.diag(shares) - (probabilities.T * sample.weights) @ probabilities / sample.weights.sum()
        else:
            perturbed_fits = [replace(fit, offsets=offsets + step) for step in _PERTURBATION * np.eye(len(offsets))]
            differences = [sample.compute_shares(perturbed_fit)[0] - shares for perturbed_fit in perturbed_fits]
            by_offset = np.array(differences).T / _PERTURBATION
        return chunk.weights.sum() * np.hstack([by_offset, compute_share_gradients(fit, [sample])[0, 0]])

    derivatives = np.sum(thread_map(differentiate_chunk, [chunk for chunk in chunks if chunk.weights.any()]), axis=0)
    by_offset, by_parameter = np.hsplit(derivatives, [len(offsets)])
    gradients = -np.linalg.lstsq(by_offset[:, 1:], by_parameter, rcond=1e-10)[0]
    return np.vstack([np.zeros(gradients.shape[1]), gradients])


def _solve_offsets(
    compute_moments: Callable[[Floats], Floats], targets: Floats, offsets: Floats, moments: Floats
) -> tuple[Floats, Floats]:
    """Return the nearest offsets and their shares, by Newton's method on the log-shares from `offsets`.

    A logit's Jacobian costs nothing and suits most kinds. Once it makes poor progress, differences replace it.
    """

    def compute_residuals(moments: Floats) -> Floats:
        return np.log(targets / np.maximum(moments.sum(axis=1), 1e-300))

    uses_logit_jacobian = True
    for _ in range(_MAX_ITERATIONS):
        shares = np.maximum(moments.sum(axis=1), 1e-300)
        residuals = compute_residuals(moments)
        if np.abs(shares - targets).max() < _TOLERANCE:
            break
        if uses_logit_jacobian:
            jacobian = np.eye(len(shares)) - moments / shares[:, None]
        else:
            steps = _PERTURBATION * np.eye(len(shares))
            differences = [residuals - compute_residuals(compute_moments(offsets + step)) for step in steps]
            jacobian = np.array(differences).T / _PERTURBATION
        # Only differences between the offsets matter, so the first stays as it is.
        step = np.append(0, np.linalg.lstsq(jacobian[:, 1:], residuals, rcond=1e-8)[0])
        max_length = min(1, _MAX_STEP_LENGTH / max(np.abs(step).max(), 1e-300))
        for length in max_length / 2.0 ** np.arange(12):
            trial_moments = compute_moments(offsets + length * step)
            residual_ratio = np.linalg.norm(compute_residuals(trial_moments)) / np.linalg.norm(residuals)
            if residual_ratio < 1:
                offsets = offsets + length * step
                moments = trial_moments
                break
        if residual_ratio >= 1 and not uses_logit_jacobian:
            break
        uses_logit_jacobian &= bool(residual_ratio < 1 - max_length / 2)
    return offsets, moments.sum(axis=1)
