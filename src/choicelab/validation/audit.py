"""How a model responds when a variable of one alternative changes. It needs only log-probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.frame import Frame
from choicelab.messages import InputError, joined, say
from choicelab.models.base import Fit, require_fit
from choicelab.prediction.review import Extrapolate
from choicelab.presentable import Presentable
from choicelab.spec.column import Column

_NUDGE = 0.1  # of the variable's usual size
_FACTORS = (0.5, 0.75, 0.9, 1.1, 1.25, 1.5)
_UNSCALED = 3  # where a factor of one stands among them
_NOISE = 1e-5  # a change of log-probability that rounding could cause
_PREDICTIONS = 16_000  # to be shared among the nudges


@dataclass(frozen=True)
class Probes:
    """A sample of choices, and changed copies of it.

    The whole sample is nudged upward for each of the `levers`: a variable, an alternative and the step. Its first
    `few` choices are also scaled by each factor.
    """

    sample: Choices
    levers: tuple[tuple[str, int, float], ...]
    few: int

    @classmethod
    def of(cls, choices: Choices, share: float = 1.0) -> Probes:
        """`share` is the part of the whole audit that these choices carry, as one fold of several does."""
        names, everyone = choices.schema.behaviour.names, range(len(choices.alternatives))
        steps = {name: choices.nudged(name, _NUDGE)[1] for name in names if name not in choices.hidden}
        levers = tuple(
            (name, position, own[position]) for name, own in steps.items() for position in everyone if own[position]
        )
        size = int(share * np.clip(_PREDICTIONS / max(len(levers), 1), 250, 2500))
        sample = choices.sampled(max(size, 4))
        return cls(sample, levers, min(len(sample), max(size // 4, 4)))

    def _changed(self, name: str, alternative: int, step: float) -> Choices:
        """The copies for one lever, one after another, so that one call predicts them all."""
        count = len(self.sample)
        stacked = self.sample.take(np.concatenate([np.arange(count), np.tile(np.arange(self.few), len(_FACTORS))]))
        factors = np.concatenate([np.ones(count), np.repeat(_FACTORS, self.few)])
        columns = list(stacked.variables.get(name))
        columns[alternative] = Column(columns[alternative].values * factors + step * (np.arange(len(factors)) < count))
        return stacked.with_variable(name, tuple(columns))

    def predict(self, fit: Fit) -> Floats:
        """(predictions, alternatives): for the sample, and then for each lever's copies."""
        copies = [self.sample, *(self._changed(*lever) for lever in self.levers)]
        return np.vstack([fit.log_probabilities(each) for each in copies])

    def responses(self, predictions: Floats) -> Iterator[tuple[str, int, Floats, Floats, Floats]]:
        """For each lever: each chooser's change in log-probability and in log-odds for a unit, and the shares' sums."""
        count, weights = len(self.sample), self.sample.raw_weights[: self.few]
        before, blocks = predictions[:count], np.split(predictions[count:], len(self.levers) or 1)
        for (name, position, step), block in zip(self.levers, blocks, strict=False):
            after = block[:count]
            with np.errstate(all="ignore"):
                change = after[:, position] - before[:, position]
                rivals = [np.logaddexp.reduce(np.delete(each, position, axis=1), axis=1) for each in (before, after)]
                slope = (change - (rivals[1] - rivals[0])) / step
            scaled = np.exp(block[count:]).reshape(len(_FACTORS), self.few, -1)
            sums = weights @ np.insert(scaled, _UNSCALED, np.exp(before[: self.few]), axis=0)
            yield name, position, change, slope, sums


@dataclass(frozen=True, repr=False)
class Audit(Presentable):
    """`wrong_sign` is the share of choosers whose probability moves the wrong way for some declared variable.

    `signs` gives that share by variable and alternative. `fault` says why the model is unfit for policy, if it is.
    """

    wrong_sign: float
    fault: str | None
    signs: Frame
    elasticities: Frame
    values: Frame
    curves: Frame
    _page_builder = "behaviour.audit_page"

    @classmethod
    def of(cls, parts: Sequence[tuple[Probes, Floats]]) -> Audit:
        """From each fold's probes and their predictions."""
        pooled = _Pooled(parts)
        behaviour, names = pooled.behaviour, parts[0][0].sample.alternatives
        wrong = {
            key: behaviour.signs[key[0]] * change < -_NOISE
            for key, change in pooled.changes.items()
            if key[0] in behaviour.signs
        }
        share = float(pooled.weights @ np.any([np.zeros(len(pooled.weights)), *wrong.values()], axis=0))
        signs = [
            {"variable": name, "alternative": names[position], "wrong_sign": float(pooled.weights @ flags)}
            for (name, position), flags in wrong.items()
        ]
        moving = {name for (name, _), change in pooled.changes.items() if (np.abs(change) > _NOISE).any()}
        fault = None
        if share > 0:
            name, position = max(wrong, key=lambda key: pooled.weights @ wrong[key])
            shown = f"{share:.0%}" if share >= 0.095 else f"{max(share, 0.001):.1%}"
            fault = f"responds the wrong way for {shown} of choosers, above all to the {name} of {names[position]}"
        elif ignored := [name for name in behaviour.signs if name not in moving]:
            fault = f"does not respond to {joined(ignored, 'or')} at all"
        tables = map(Frame.of, (signs, pooled.elasticities(), pooled.values(), pooled.curves()))
        return cls(share, fault, *tables)

    def __repr__(self) -> str:
        return f"<Audit: {self.fault or 'every response has the declared sign'}>"


class _Pooled:
    """The responses of all folds, by (variable, alternative). NaN stands where an alternative is not on offer."""

    def __init__(self, parts: Sequence[tuple[Probes, Floats]]) -> None:
        weights = np.concatenate([probes.sample.raw_weights for probes, _ in parts])
        self.weights, self._sample = weights / weights.sum(), parts[0][0].sample
        self.behaviour = self._sample.schema.behaviour
        self.changes: dict[tuple[str, int], Floats] = {}
        self._slopes: dict[tuple[str, int], Floats] = {}
        self._sums: dict[tuple[str, int], Floats] = {}
        start = 0
        for probes, predictions in parts:
            rows = slice(start, start + len(probes.sample))
            start = rows.stop
            for name, position, change, slope, sums in probes.responses(predictions):
                self.changes.setdefault((name, position), np.full(len(weights), np.nan))[rows] = change
                self._slopes.setdefault((name, position), np.full(len(weights), np.nan))[rows] = slope
                self._sums[name, position] = self._sums.get((name, position), 0) + sums

    @cached_property
    def _shares(self) -> dict[tuple[str, int], Floats]:
        return {key: sums / sums.sum(axis=1, keepdims=True) for key, sums in self._sums.items()}

    def elasticities(self) -> list[dict[str, Any]]:
        """Of each alternative's share, between 10% less and 10% more of the variable."""
        names = self._sample.alternatives
        return [
            {
                "variable": name,
                "alternative": names[position],
                "share_of": other,
                "elasticity": float((more - less) / 0.2 / now),
            }
            for (name, position), shares in self._shares.items()
            for other, less, now, more in zip(names, *shares[_UNSCALED - 1 : _UNSCALED + 2], strict=True)
            if now > 0
        ]

    def curves(self) -> list[dict[str, Any]]:
        names = self._sample.alternatives
        return [
            {"variable": name, "alternative": names[position], "factor": factor, "share": float(share)}
            for (name, position), shares in self._shares.items()
            for factor, share in zip(sorted([*_FACTORS, 1.0]), shares[:, position], strict=True)
        ]

    def values(self) -> list[dict[str, Any]]:
        """The ratio of the mean responses, and the quartiles of the choosers' own ratios."""
        rows = []
        for name, ratio in self.behaviour.value_of.items():
            for position, alternative in enumerate(self._sample.alternatives):
                above, below = (self._slopes.get((key, position), np.nan * self.weights) for key in (name, ratio.per))
                known = np.isfinite(above) & np.isfinite(below)
                if (moves := known & (np.abs(self.changes.get((ratio.per, position), below)) > _NOISE)).any():
                    value = ratio.scale * (self.weights[known] @ above[known]) / (self.weights[known] @ below[known])
                    low, median, high = np.percentile(ratio.scale * above[moves] / below[moves], [25, 50, 75]).tolist()
                    where = {"variable": name, "per": ratio.per, "alternative": alternative}
                    rows.append(where | {"value": float(value), "q25": low, "median": median, "q75": high})
        return rows


def audit(fit: Fit, table: Any, *, extrapolate: Extrapolate = False) -> Audit:
    """Elasticities, implied ratios, response curves and wrong signs of any fit, on a sample of a table.

    The table is checked as `predict` checks it, with the same `extrapolate`.
    """
    require_fit(fit)
    predictor, choices = fit.bind_table(table, extrapolate, is_observed=True)
    if not len(choices):
        raise InputError(f"{choices.source} has no rows.")
    if not choices.schema.behaviour.names:
        raise InputError('there is nothing to audit. Declare behaviour={"decreasing": ["cost"]} with the choices.')
    say(*predictor.review.check_choices(choices))
    probes = Probes.of(choices)
    return Audit.of([(probes, probes.predict(fit))])
