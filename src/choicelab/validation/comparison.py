"""The result of a comparison, as tidy tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.segments import default_segments, segment_shares, segments_of
from choicelab.frame import Frame
from choicelab.models.base import Model
from choicelab.presentable import Presentable
from choicelab.validation.audit import Audit, Probes
from choicelab.validation.plan import Splits
from choicelab.validation.scores import Predictions
from choicelab.validation.trials import Trial
from choicelab.validation.verdict import Evidence, Verdict, decide, tied


def _audited(table: str) -> cached_property[Frame]:
    return cached_property(lambda result: _stacked({name: getattr(own, table) for name, own in result.audits.items()}))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Presentable):
    """`verdict` is the answer and `models` the ranking. The other tables have a `model` column too."""

    choices: Choices
    recipes: Mapping[str, Model]
    splits: Splits
    trials: Sequence[Mapping[str, Trial]]
    probes: Sequence[Probes | None]
    segment_names: tuple[str, ...] | None
    seed: int
    notes: tuple[str, ...]
    _page_builder = "comparison.comparison_page"

    @cached_property
    def failures(self) -> dict[str, str]:
        """The reason for each model that failed on some split, and is therefore not ranked."""
        errors = ((name, trial.error) for own in reversed(self.trials) for name, trial in own.items())
        return {name: error for name, error in errors if error}

    @cached_property
    def _tests(self) -> list[Choices]:
        return [test for _, test in self.splits.pairs]

    @property
    def _deciding(self) -> Sequence[Mapping[str, Trial]]:
        """The trials of each split, without those of a final test."""
        return self.trials[: len(self.splits.pairs)]

    @cached_property
    def predictions(self) -> dict[str, Predictions]:
        """Each model's predictions for the held-out choices of all splits, best first."""
        chosen = np.concatenate([test.chosen for test in self._tests])
        weights = np.concatenate([test.raw_weights for test in self._tests])
        found = {
            name: Predictions(np.vstack([own[name].held_out for own in self._deciding]), chosen, weights)
            for name in self.recipes
            if name not in self.failures
        }
        return dict(sorted(found.items(), key=lambda item: item[1].losses @ weights))

    @cached_property
    def evidence(self) -> Evidence:
        groups = np.concatenate([test.groups for test in self._tests])
        weights = next(iter(self.predictions.values())).weights
        losses = {
            name: np.bincount(groups, own.losses * weights).astype(float) for name, own in self.predictions.items()
        }
        return Evidence(losses, np.bincount(groups, weights).astype(float), self.splits.inflation)

    @cached_property
    def audits(self) -> dict[str, Audit]:
        """Empty without [behaviour]."""
        folds = [(probes, own) for probes, own in zip(self.probes, self.trials, strict=False) if probes is not None]
        parts = {name: [(probes, own[name].probed) for probes, own in folds] for name in self.predictions}
        return {name: Audit.of(own) for name, own in parts.items() if own}

    @cached_property
    def verdict(self) -> Verdict:
        complexity = {name: model.complexity for name, model in self.recipes.items()}
        faults = {name: audit.fault for name, audit in self.audits.items()}
        return decide(self.evidence, complexity, faults if self.choices.schema.behaviour.signs else None)

    @cached_property
    def models(self) -> Frame:
        """A row for each model, best first, and then those that failed."""
        gaps = self.evidence.gaps(list(self.predictions))
        rows = []
        for name, gap in gaps.items():
            row: dict[str, Any] = {"name": name, "kind": self.recipes[name].kind, **self.predictions[name].summary()}
            row |= {"gap": gap.gap, "gap_low": gap.low, "gap_high": gap.high, "tied": name in tied(gaps)}
            if self.audits:
                row |= {"wrong_sign": self.audits[name].wrong_sign, "policy_fault": self.audits[name].fault}
            if self.splits.final:
                final = self.trials[-1][name].predictions(self.splits.final[1]).summary()
                row |= {"test_cross_entropy": final["cross_entropy"], "test_accuracy": final["accuracy"]}
            rows.append(row | {"seconds": sum(own[name].seconds for own in self.trials), "error": None})
        rows += [
            {"name": name, "kind": self.recipes[name].kind, "error": error} for name, error in self.failures.items()
        ]
        return Frame.of(rows)

    @cached_property
    def folds(self) -> Frame:
        """A row for each model and split, with the settings that were tuned inside it."""
        return Frame.of([
            {"model": name, "fold": number, "training_choices": len(training), "held_out_choices": len(test)}
            | ({} if trial.error else trial.predictions(test).summary())
            | {"tuned": ", ".join(f"{key} {value:.3g}" for key, value in trial.tuned.items()), "error": trial.error}
            for number, ((training, test), own) in enumerate(zip(self.splits.pairs, self.trials, strict=False), 1)
            for name, trial in own.items()
        ])  # fmt: skip

    @cached_property
    def coefficients(self) -> Frame:
        """The mean and the range over the splits of each choice model's parameters."""
        found: dict[tuple[str, str], list[float]] = {}
        for name in self.predictions:
            for trials in self._deciding:
                for parameter, value in trials[name].coefficients.items():
                    found.setdefault((name, parameter), []).append(value)
        return Frame.of([
            {"model": name, "name": parameter, "estimate": float(np.mean(own)), "lowest": min(own), "highest": max(own)}
            for (name, parameter), own in found.items()
        ])  # fmt: skip

    @cached_property
    def shares(self) -> Frame:
        """Predicted against observed shares, with precision, recall and F1 for each alternative."""
        names = {"alternative": self.choices.alternatives}
        return _stacked({name: pl.DataFrame(names | own.by_alternative()) for name, own in self.predictions.items()})

    @cached_property
    def confusion(self) -> Frame:
        """The cells that are not empty."""
        names = np.array(self.choices.alternatives)

        def cells(matrix: Floats) -> pl.DataFrame:
            chosen, predicted = np.nonzero(matrix)
            counts = matrix[chosen, predicted]
            return pl.DataFrame({"chosen": names[chosen], "predicted": names[predicted], "count": counts})

        return _stacked({name: cells(own.confusion) for name, own in self.predictions.items()})

    @cached_property
    def calibration(self) -> Frame:
        return _stacked({name: pl.DataFrame(own.calibration()) for name, own in self.predictions.items()})

    @cached_property
    def segments(self) -> Frame:
        """Predicted against observed shares within segments of the choosers."""
        names = default_segments(self.choices) if self.segment_names is None else self.segment_names
        return Frame.of([row for name in names for row in self._segment_rows(name)])

    def _segment_rows(self, variable: str) -> Iterator[dict[str, Any]]:
        labels, codes = segments_of(self._tests, variable)
        first = next(iter(self.predictions.values()))
        happened = first.chosen[:, None] == np.arange(len(self.choices.alternatives))
        observed = segment_shares(codes, len(labels), happened, first.weights)
        sizes = np.bincount(codes, minlength=len(labels))
        for name, own in self.predictions.items():
            predicted = segment_shares(codes, len(labels), own.probabilities, own.weights)
            for row in np.flatnonzero(sizes):
                for column, alternative in enumerate(self.choices.alternatives):
                    yield {
                        "model": name,
                        "variable": variable,
                        "segment": labels[row],
                        "choices": int(sizes[row]),
                        "alternative": alternative,
                        "observed_share": observed[row, column],
                        "predicted_share": predicted[row, column],
                        "error": predicted[row, column] - observed[row, column],
                    }

    signs, elasticities, values, curves = map(_audited, ("signs", "elasticities", "values", "curves"))

    def to_dict(self) -> dict[str, Any]:
        tables = ("models", "shares", "confusion", "calibration", "segments", "elasticities", "values")
        return {
            "choices": len(self.choices),
            "alternatives": self.choices.alternatives,
            "features": self.choices.features,
            "validation": self.splits.description,
            "seed": self.seed,
            "notes": self.notes,
            "verdict": asdict(self.verdict),
            **{name: getattr(self, name).to_dicts() for name in tables},
        }


def _stacked(frames: Mapping[str, pl.DataFrame]) -> Frame:
    parts = [frame.select(pl.lit(name).alias("model"), pl.all()) for name, frame in frames.items() if len(frame)]
    return Frame(pl.concat(parts)) if parts else Frame()
