"""Scores of predicted probabilities. All are weighted, and none clips a probability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from choicelab.arrays import Floats, Integers

_BINS = 10


@dataclass(frozen=True)
class Predictions:
    """Log-probabilities, (choices, alternatives), beside what was chosen."""

    log_probabilities: Floats
    chosen: Integers
    weights: Floats

    @cached_property
    def probabilities(self) -> Floats:
        return np.exp(self.log_probabilities)

    @cached_property
    def losses(self) -> Floats:
        return -self.log_probabilities[np.arange(len(self.chosen)), self.chosen]

    @cached_property
    def confusion(self) -> Floats:
        """Weights, scaled to a mean of one, by the chosen (rows) and the most likely alternative (columns)."""
        count = self.log_probabilities.shape[1]
        cells = self.chosen * count + self.log_probabilities.argmax(axis=1)
        return np.bincount(cells, self.weights / self.weights.mean(), count * count).astype(float).reshape(count, count)

    def by_alternative(self) -> dict[str, Floats]:
        """Shares are means of probabilities. Precision is 0 for an alternative that is never the most likely."""
        confusion = self.confusion
        hits, observed, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        return {
            "observed_share": observed / observed.sum(),
            "predicted_share": self._mean(self.probabilities),
            "precision": hits / np.maximum(predicted, 1e-300),
            "recall": hits / np.maximum(observed, 1e-300),
            "f1": 2 * hits / np.maximum(observed + predicted, 1e-300),
        }

    def summary(self, positive: int | None = None) -> dict[str, float]:
        """Precision, recall and F1 are those of the `positive` alternative, by default the minority of two.

        With more alternatives they are means over those that somebody chose.
        """
        each, own = self.by_alternative(), np.exp(-self.losses)
        observed = each["observed_share"]
        if len(observed) > 2:
            counted = np.flatnonzero(observed)
        else:
            counted = np.array([1 - observed.argmax() if positive is None else positive])
        return {
            "cross_entropy": float(self._mean(self.losses)),
            "log_likelihood": -float(self._mean(self.losses)) * len(own),
            "brier": float(self._mean((self.probabilities**2).sum(axis=1) - 2 * own + 1)),
            "accuracy": float(self.confusion.trace() / len(own)),
            **{name: float(each[name][counted].mean()) for name in ("precision", "recall", "f1")},
            "p_actual": float(self._mean(own)),
            "p_predicted": float(self._mean(self.probabilities.max(axis=1))),
            "share_error": float(np.abs(each["predicted_share"] - observed).max()),
        }

    def calibration(self) -> dict[str, np.ndarray]:
        """Over all available alternatives, in bins of probability: how often what was predicted happened."""
        offered = self.log_probabilities > -np.inf
        happened = (self.chosen[:, None] == np.arange(offered.shape[1]))[offered]
        predicted = self.probabilities[offered]
        weights = np.broadcast_to(self.weights[:, None], offered.shape)[offered]
        bins = np.minimum(predicted * _BINS, _BINS - 1).astype(np.int64)
        totals, counts = np.bincount(bins, weights), np.bincount(bins)
        filled = counts > 0
        return {
            "predicted": np.bincount(bins, weights * predicted)[filled] / totals[filled],
            "observed": np.bincount(bins, weights * happened)[filled] / totals[filled],
            "count": counts[filled],
        }

    def _mean(self, values: Floats) -> Floats:
        return self.weights @ values / self.weights.sum()
