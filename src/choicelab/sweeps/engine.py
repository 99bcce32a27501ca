"""Runs every model under every condition, on the same subsets and splits, and keeps each result as it comes."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from choicelab import __version__
from choicelab.data.choices import Choices
from choicelab.frame import Frame
from choicelab.messages import InputError
from choicelab.parallel import derive_seed
from choicelab.sweeps import conditions
from choicelab.sweeps.conditions import Condition
from choicelab.sweeps.journal import Journal, Rows, data_digest, describe_option
from choicelab.tasks import Progress, Workers
from choicelab.validation.plan import Splits
from choicelab.validation.trials import LineUp, Trial

# Held-out losses are kept summed over this many sets of whole groups, which is all that an interval needs.
BUCKETS = 60
SCORES = ("accuracy", "precision", "recall", "f1", "p_actual", "p_predicted", "cross_entropy")
AXES = ("variables", "share", "discrete", "size")


class Task(NamedTuple):
    condition: Condition
    repeat: int


@dataclass(frozen=True)
class Source:
    """A table with its splits, the variables that can be hidden, and the models to run on it."""

    choices: Choices
    splits: Splits
    variables: tuple[str, ...]
    line_up: LineUp


@dataclass(frozen=True)
class Sweep:
    """`sources` has a ready table for some (share, discrete). Any other is made from that of (None, False).

    With `detailed`, each result keeps its losses by bucket, the variables that it had, and its coefficients.
    """

    sources: Mapping[tuple[float | None, bool], Source]
    seed: int
    detailed: bool

    def run(
        self, tasks: Sequence[Task], workers: Workers, out: str | os.PathLike[str] | None, progress: Progress | None
    ) -> Frame:
        """A row for each task and model, in the order of the tasks. With `out`, finished tasks are not run again."""
        with Journal.open(out, lambda: self._fingerprint(tasks)) as journal:

            def receive(number: int, rows: Rows) -> None:
                journal.add(number, rows)
                if progress:
                    progress(len(journal.done), len(tasks))

            # In random order, so that the time left can be told from the time so far.
            waiting = sorted(set(range(len(tasks))) - journal.done.keys(), key=derive_seed)
            workers.run(lambda number: _run(self, *tasks[number]), waiting, receive)
        runs = Frame.of([row for number in range(len(tasks)) for row in journal.done[number]])
        if runs["error"].is_not_null().all():
            raise InputError(f'no model could be scored. For "{runs["model"][0]}": {runs["error"][0]}')
        return Frame(runs.with_columns(pl.col("without", "error").cast(pl.String)))

    def _fingerprint(self, tasks: Sequence[Task]) -> str:
        """A digest of all that the results depend on: the version, the settings, the splits and the data's values."""
        digest = hashlib.sha256(repr((__version__, self.seed, tasks)).encode())
        for key, source in self.sources.items():
            choices, pairs = source.choices, source.splits.pairs
            settings = (key, choices.schema, choices.features, source.variables, describe_option(source.line_up.models))
            digest.update(repr((settings, [len(training) for training, _ in pairs])).encode())
            for part in (choices, *(test for _, test in pairs)):
                digest.update(data_digest(part, source.variables))
        return digest.hexdigest()


def _run(sweep: Sweep, condition: Condition, repeat: int) -> Rows:
    ready = sweep.sources.get((condition.share, condition.discrete))
    source = ready or sweep.sources[None, False]
    pair = source.splits.pairs[repeat % len(source.splits.pairs)]
    shown = conditions.shown(source.variables, condition, repeat, sweep.seed)
    training, test = conditions.resampled(pair, condition, ready is None, derive_seed(sweep.seed, "rows", repeat))
    if condition.discrete and ready is None:
        training, test = conditions.discretised(training, test, shown)
    training, seed = training.hide_exactly(set(source.variables) - set(shown)), derive_seed(sweep.seed, "split", repeat)
    trials = {name: source.line_up.trial(name, training, test, seed) for name in source.line_up.fitted}

    counts = np.bincount(source.choices.chosen, source.choices.weights, len(test.alternatives))
    common = {
        "variables": len(shown),
        "share": condition.share or round(float(counts.max() / counts.sum()), 3),
        "discrete": condition.discrete,
        "size": condition.size,
        "without": None if condition.without is None else ", ".join(condition.without),
        "repeat": repeat,
        "training_choices": len(training),
    } | ({"shown": ", ".join(shown)} if sweep.detailed else {})
    # Of two classes the minority is the positive one, and at even shares the second.
    positive = 1 if ready and condition.share else 1 - int(counts.argmax())
    return [
        {"model": name, **common, "error": trial.error, **_scores(trial, test, positive, sweep.detailed)}
        for name, trial in source.line_up.completed(trials, training).items()
    ]


def _scores(trial: Trial, test: Choices, positive: int, detailed: bool) -> dict[str, Any]:
    if trial.held_out is None:
        return {}
    predictions = trial.predictions(test)
    if not detailed:
        return predictions.summary(positive)
    buckets = test.groups % BUCKETS
    return predictions.summary(positive) | {
        "losses": np.bincount(buckets, predictions.losses * test.raw_weights, BUCKETS).tolist(),
        "weights": np.bincount(buckets, test.raw_weights, BUCKETS).tolist(),
        "parameters": list(trial.coefficients) or None,
        "estimates": list(trial.coefficients.values()) or None,
    }


def cells_of(runs: pl.DataFrame) -> Frame:
    """The mean of each score over the repeats that did not fail, and its standard deviation as `<score>_sd`."""
    return Frame(
        runs.group_by("model", *AXES, maintain_order=True).agg(
            pl.col("error").is_null().sum().alias("repeats"),
            *(pl.col(score).mean() for score in SCORES),
            *(pl.col(score).std().alias(f"{score}_sd") for score in SCORES),
            pl.col("training_choices").mean(),
            pl.col("error").drop_nulls().first().cast(pl.String),
        )
    )


def failure_notes(runs: pl.DataFrame) -> list[str]:
    failed = runs.drop_nulls("error").group_by("model", maintain_order=True).agg(pl.len(), pl.first("error"))
    return [f'"{name}" failed in {n:,} of its runs, which are left out. First: {why}' for name, n, why in failed.rows()]
