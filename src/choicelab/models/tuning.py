"""What the classifiers share: settings chosen on inner folds, whose held-out predictions then serve a blend."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from choicelab.arrays import Flags, Floats, Integers, Singles
from choicelab.data.choices import Choices
from choicelab.data.design import Design
from choicelab.data.encoding import Encoding
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.estimation.logit import LogitLikelihood
from choicelab.estimation.optimiser import Limits, maximise, start_at
from choicelab.kernels.softmax import log_softmax, softmax
from choicelab.models.base import Fit, Model, gathered, loss
from choicelab.parallel import derive_seed, thread_map
from choicelab.prediction.fast_paths import FastPaths, TracedStage


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClassifierFit(Fit):
    encoding: Encoding

    @abstractmethod
    def _scores(self, matrix: Singles) -> Floats:
        """Log-odds, (choices, alternatives), whatever is available."""

    def _log_probabilities(self, choices: Choices) -> Floats:
        return self._normalised(self._scores(self.encoding.matrix(choices)).T, choices.available)

    def _trace_utilities(self, choices: Choices, available: Sequence[Any]) -> TracedStage:
        def compute_utilities(outputs: Floats) -> Floats:
            matrix = outputs[len(self.alternatives) :].astype(np.float32).T
            return self._normalised(self._scores(matrix).T, outputs[: len(self.alternatives)].T > 0)

        return TracedStage([*available, *self.encoding.trace_matrix(choices, available)], compute_utilities)

    def select_fast_paths(self) -> FastPaths:
        return FastPaths(trace_utilities=self._trace_utilities, offsets_scale_odds=True)

    def list_inputs(self) -> list[ModelInput]:
        return self.encoding.list_inputs(len(self.alternatives))

    def list_training_ranges(self) -> list[TrainingRange]:
        return self.encoding.list_training_ranges(len(self.alternatives))


class Classifier(Model):
    """A setting that is left out is tuned. A `budget` above 1 tries more settings, on more held-out choices."""

    budget: int = Field(default=1, ge=1, le=10)

    @abstractmethod
    def _learn(self, choices: Choices, seed: int) -> tuple[Fit, Floats]:
        """`rehearse`, on choices whose order does not depend on the table's. The array may be all NaN."""

    def _arranged(self, choices: Choices) -> Integers | slice:
        return choices.order()

    def train(self, choices: Choices, seed: int) -> Fit:
        return self._learn(choices.take(self._arranged(choices)), seed)[0]

    def rehearse(self, choices: Choices, seed: int) -> tuple[Fit, Floats]:
        order, restored = self._arranged(choices), untuned(choices)
        fit, restored[order] = self._learn(choices.take(order), seed)
        return super().rehearse(choices, seed) if np.isnan(restored).all() else (fit, restored)  # if nothing was tuned

    @property
    def _rows_wanted(self) -> int:
        return 10_000 * self.budget


class Member[Learnt](NamedTuple):
    """What one member learnt, in how many steps, and its log-probabilities for the choices that it held out."""

    learnt: Learnt
    steps: int
    held_out: Floats


class Ensemble[Key, Learnt]:
    """Members that each stop early on their own inner fold. `train` takes a setting, the held-out flags and a seed.

    Members are remembered, so the trials of the best setting become the first members of the fit.
    """

    def __init__(
        self, choices: Choices, folds: list[Flags], seed: int, train: Callable[[Key, Flags, int], Member[Learnt]]
    ) -> None:
        self._choices, self._folds, self._seed, self._train = choices, folds, seed, train
        self._members: dict[tuple[Key, int], Member[Learnt]] = {}

    def members(self, setting: Key, count: int) -> list[Member[Learnt]]:
        self._complete([setting], count)
        return [self._members[setting, number] for number in range(count)]

    def best(self, settings: Sequence[Key], rows_wanted: int) -> Key:
        """Judged by as few members as it takes to hold out so many choices."""
        count = min(len(self._folds), -(-rows_wanted * len(self._folds) // len(self._choices)))
        self._complete(settings, count)
        return best_of(((each, self.held_out(self.members(each, count))) for each in settings), self._choices)[0]

    def held_out(self, members: list[Member[Learnt]]) -> Floats:
        """Members take the folds in turn, and those that share one are averaged."""
        step = len(self._folds)
        by_fold = [members[fold::step] for fold in range(min(step, len(members)))]
        parts = [mean_of([member.held_out.T for member in sharing]).T for sharing in by_fold]
        return gathered(self._choices, self._folds[: len(parts)], parts)

    def _complete(self, settings: Sequence[Key], count: int) -> None:
        def train(job: tuple[Key, int]) -> Member[Learnt]:
            setting, number = job
            held = self._folds[number % len(self._folds)]
            return self._train(setting, held, derive_seed(self._seed, "member", number))

        jobs = [job for job in product(settings, range(count)) if job not in self._members]
        self._members |= zip(jobs, thread_map(train, jobs), strict=True)


def mean_of(log_probabilities: list[Floats]) -> Floats:
    """The logarithm of the mean of some arrays of probabilities."""
    first, count = log_probabilities[0], len(log_probabilities)
    if count == 1:
        return first
    return softmax(np.reshape(log_probabilities, (count, first.size)))[1].reshape(first.shape) - np.log(count)


def masked(scores: Floats, available: Flags) -> Floats:
    """Log-probabilities from log-odds, both (choices, alternatives)."""
    return log_softmax(np.where(available, scores, -np.inf).T).T


def best_of[Key](candidates: Iterable[tuple[Key, Floats]], choices: Choices) -> tuple[Key, Floats]:
    """The settings whose held-out log-probabilities have the least cross-entropy, with those."""
    return min(candidates, key=lambda candidate: loss(candidate[1], choices))


def untuned(choices: Choices) -> Floats:
    return np.full(choices.available.shape, np.nan)


def pool_weights(scores: Mapping[str, Floats], choices: Choices, constants: bool, prior: float = 1.0) -> Floats:
    """The weights of the logit that best turns held-out scores into probabilities.

    There is a weight of zero or more for each array of scores, drawn by the `prior` toward equal shares of one, and
    then, with `constants`, a constant for each alternative.
    """
    known = np.flatnonzero(~np.any([np.isnan(each).any(axis=1) for each in scores.values()], axis=0))
    rows, count = choices.take(known), len(choices.alternatives)
    arrays = [np.ascontiguousarray(each[known].T) for each in scores.values()]
    with np.errstate(invalid="ignore"):
        arrays.append(np.mean(arrays, axis=0))  # a fixed term, so that the penalised weights are departures from it
    entries = [(j, k, array[j]) for j in range(count) for k, array in enumerate(arrays)]
    entries += [(j, len(arrays) + j, np.ones(1)) for j in range(count) if constants]
    alternative, parameter, columns = zip(*sorted(entries, key=lambda entry: entry[:2]), strict=True)
    names = (*scores, "mean", *(choices.alternatives if constants else ()))
    design = Design(names, np.array(parameter), np.array(alternative), columns, rows.available, rows.weights)
    limits = Limits.none(len(names))._replace(penalty=np.full(len(names), prior))
    limits.lower[: len(scores)] = -1 / len(scores)  # which cancels a score's part in the mean
    limits.lower[len(scores)] = limits.upper[len(scores)] = 1
    likelihood = LogitLikelihood(design, rows.chosen)
    theta = maximise(likelihood, start_at(likelihood, np.zeros(len(names)), limits), limits, 1e-6).theta
    return np.append(theta[: len(scores)] + 1 / len(scores), theta[len(scores) + 1 :])
