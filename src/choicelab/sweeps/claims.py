"""The paper's seven claims, each put to the results by a stated rule: on its own scores, and on cross-entropy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from choicelab.frame import Frame

_LOGIT, _NETWORK = "logit", "plain_network"
_MODELS = (_LOGIT, _NETWORK)
_PAPER_SCORES = ("accuracy", "precision", "recall", "f1")

# Whether the claim holds, and the figures behind that.
_Finding = tuple[bool, str]


class _NotRunError(Exception):
    """The grid lacks the cells that a claim is about."""


class _Results:
    def __init__(self, runs: pl.DataFrame, total: int, classes: int) -> None:
        self.runs, self.total, self.classes = runs.filter(pl.col("error").is_null()), total, classes
        lowest = float(runs["share"].to_numpy().min())
        self.even, self.uneven = lowest if lowest < 1 / classes + 0.01 else 1 / classes, 0.9

    def select(self, model: str, low: float, high: float, share: float, discrete: bool = False) -> pl.DataFrame:
        """The runs with from `low` to `high` percent of the variables."""
        count = pl.col("variables") * 100 / self.total
        found = self.runs.filter(count.is_between(low - 1e-6, high + 1e-6), model=model, share=share, discrete=discrete)
        if not len(found):
            raise _NotRunError
        return found

    def mean(self, model: str, score: str, low: float, high: float, share: float | None = None) -> float:
        """At even shares unless another is given."""
        return float(self.select(model, low, high, share or self.even)[score].to_numpy().mean())

    def lead(self, score: str, low: float, high: float) -> float:
        """How much better the network is."""
        lead = self.mean(_NETWORK, score, low, high) - self.mean(_LOGIT, score, low, high)
        return -lead if score == "cross_entropy" else lead

    def spread(self, model: str, score: str) -> float:
        """The usual standard deviation between repeats, at the uneven share."""
        deviations = self.select(model, 10, 100, self.uneven).group_by("variables").agg(pl.col(score).std())[score]
        if deviations.null_count():
            raise _NotRunError
        return float(deviations.to_numpy().mean())


def _entropy(share: float, classes: int) -> float:
    return float(-share * np.log(share) - (1 - share) * np.log((1 - share) / (classes - 1)))


def _both(values: list[float]) -> str:
    return f"logit {values[0]:.3f}, network {values[1]:.3f}"


def _few_variables(results: _Results, score: str) -> _Finding:
    """Badly: less than half of the way from guessing to being certain."""
    values, classes = [results.mean(model, score, 0, 9.99) for model in _MODELS], results.classes
    if score == "accuracy":
        return max(values) < (1 + 1 / classes) / 2, f"accuracy: {_both(values)}"
    return min(values) > np.log(classes) / 2, f"{_both(values)}; guessing gives {np.log(classes):.3f}"


def _gap_narrows(results: _Results, score: str) -> _Finding:
    """The network's lead is positive and larger from 10 to 50 variables than both below and from 75 on."""
    early, middle, late = (results.lead(score, *band) for band in ((0, 9.99), (10, 50), (75, 100)))
    figures = f"{early:+.3f} below 10 variables, {middle:+.3f} from 10 to 50, {late:+.3f} from 75"
    return middle > max(early, late, 0), f"the network's lead{' in accuracy' * (score == 'accuracy')}: {figures}"


def _all_variables(results: _Results, score: str) -> _Finding:
    """On cross-entropy: no worse than an honest model that is right nine times in ten."""
    if score == "accuracy":
        values = [min(results.mean(model, each, 100, 100) for each in _PAPER_SCORES) for model in _MODELS]
        return min(values) > 0.9, f"the lowest of the four scores: {_both(values)}"
    values, bar = [results.mean(model, score, 100, 100) for model in _MODELS], _entropy(0.9, results.classes)
    return max(values) < bar, f"{_both(values)}; being honestly 90% sure gives {bar:.3f}"


def _confidence(results: _Results, score: str) -> _Finding:
    """On cross-entropy: the confidence is earned, so that the network is better in each band from 10 variables on."""
    if score == "accuracy":
        values = [results.mean(model, "p_predicted", 0, 100) for model in _MODELS]
        return values[1] > values[0], f"mean probability of the predicted class: {_both(values)}"
    middle, late = results.lead(score, 10, 50), results.lead(score, 75, 100)
    return min(middle, late) > 0, f"the network's lead: {middle:+.3f} from 10 to 50 variables, {late:+.3f} from 75"


def _discrete(results: _Results, score: str) -> _Finding:
    """No model's mean at any share moves by more than 0.01."""
    moves = []
    for model in _MODELS:
        means = [
            [results.select(model, 0, 100, share, discrete)[score].to_numpy().mean() for discrete in (False, True)]
            for share in results.runs["share"].unique()
        ]
        moves.append(float(np.abs(np.diff(means)).max()))
    return max(moves) <= 0.01, f"the largest change{' in accuracy' * (score == 'accuracy')}: {_both(moves)}"


def _one_variable(results: _Results, score: str) -> _Finding:
    """Within 0.05 of what the shares alone give, at every share."""
    one = 100 / results.total
    shares = results.runs["share"].unique()
    alone = {share: share if score == "accuracy" else _entropy(share, results.classes) for share in shares}
    gaps = [
        max(abs(results.mean(model, score, one, one, share) - alone[share]) for share in shares) for model in _MODELS
    ]
    return max(gaps) <= 0.05, f"the largest distance from the shares alone: {_both(gaps)}"


def _imbalance(results: _Results, score: str) -> _Finding:
    """From 10 variables on, logit is both better on average and steadier between repeats."""
    score = "f1" if score == "accuracy" else score
    means = [results.mean(model, score, 10, 100, results.uneven) for model in _MODELS]
    spreads = [results.spread(model, score) for model in _MODELS]
    better = means[0] > means[1] if score == "f1" else means[0] < means[1]
    figures = f"mean{' F1' * (score == 'f1')}: {_both(means)}; spread: {_both(spreads)}"
    return better and spreads[0] < spreads[1], figures


_CLAIMS: dict[str, Callable[[_Results, str], _Finding]] = {
    "Under 10 variables both models do badly": _few_variables,
    "The network improves faster, and the gap narrows past 50": _gap_narrows,
    "With all 100 variables both score above 0.9": _all_variables,
    "The network is the more confident": _confidence,
    "Discrete variables change nothing": _discrete,
    "With one variable, accuracy is near the majority's share": _one_variable,
    "At a share of 0.9 the network is unstable and logit is safer": _imbalance,
}


def claims_of(runs: pl.DataFrame, total: int, classes: int) -> Frame:
    """`holds` is None where the grid cannot say."""
    results, rows = _Results(runs, total, classes), []
    for number, (claim, rule) in enumerate(_CLAIMS.items(), 1):
        row: dict[str, Any] = {"number": number, "claim": claim}
        for suffix, score in (("", "accuracy"), ("_cross_entropy", "cross_entropy")):
            try:
                holds, evidence = rule(results, score)
                row |= {f"holds{suffix}": bool(holds), f"evidence{suffix}": evidence}
            except _NotRunError:
                row |= {f"holds{suffix}": None, f"evidence{suffix}": "the grid lacks the runs for this"}
        rows.append(row)
    return Frame.of(rows)
