"""Which model is best, which are tied with it, and which to use."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats
from choicelab.messages import joined

_LEVEL = 0.05
_FEW_GROUPS = 30


class Gap(NamedTuple):
    """A difference in cross-entropy, with its interval."""

    gap: float
    low: float
    high: float


@dataclass(frozen=True)
class Evidence:
    """Held-out losses summed by group, (groups,) for each model, and the weight of each group."""

    losses: Mapping[str, Floats]
    weights: Floats
    inflation: float = 1.0

    def cross_entropy(self, name: str) -> float:
        return float(self.losses[name].sum() / self.weights.sum())

    def gap(self, name: str, reference: str, comparisons: int = 1) -> Gap:
        """A paired interval, clustered by group, and widened by Bonferroni's rule for several `comparisons`."""
        differences, groups = self.losses[name] - self.losses[reference], np.count_nonzero(self.weights)
        gap = float(differences.sum() / self.weights.sum())
        if groups < 2:
            return Gap(gap, -np.inf, np.inf) if name != reference else Gap(0, 0, 0)
        residuals = differences - gap * self.weights
        squares = float(residuals @ residuals)
        error = np.sqrt(self.inflation * squares * groups / (groups - 1)) / self.weights.sum()
        critical = critical_value(int(groups) - 1, comparisons)
        centre = gap + error * _shift(float((residuals**3).sum()) / max(squares**1.5, 1e-300), critical)
        return Gap(gap, float(centre - critical * error), float(centre + critical * error))

    def gaps(self, names: list[str]) -> dict[str, Gap]:
        """Each model's gap to the best of them, best first."""
        ranked = sorted(names, key=self.cross_entropy)
        return {name: self.gap(name, ranked[0], max(len(names) - 1, 1)) for name in ranked}


def critical_value(freedom: float, comparisons: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - _LEVEL / 2 / comparisons))


def _shift(skew: float, critical: float) -> float:
    """How many standard errors the interval moves toward a long tail, by Hall's (1992) transformation.

    Without it, a model that fails badly for a few people would get so wide an interval that it ties with the best.
    """
    size = abs(skew)
    if size < 1e-6:
        return 0.0
    return float(np.sign(skew) * (critical - 3 / size * (np.cbrt(1 + size * (critical - size / 6)) - 1)))


def tied(gaps: Mapping[str, Gap]) -> tuple[str, ...]:
    """The best, and those that cannot be told from it. Differences at the level of rounding are none."""
    return tuple(name for name, gap in gaps.items() if gap.low <= 1e-7)


@dataclass(frozen=True)
class Verdict:
    """`tied` starts with the best itself. `for_policy` is None without [behaviour], or if no model passes its audit."""

    best: str
    tied: tuple[str, ...]
    for_prediction: str
    for_policy: str | None
    sentence: str
    policy_sentence: str

    def __str__(self) -> str:
        return f"{self.sentence} {self.policy_sentence}".strip()


def decide(evidence: Evidence, complexity: Mapping[str, float], faults: Mapping[str, str | None] | None) -> Verdict:
    """`faults` says why each model fails the behaviour audit, or has None for one that passes."""
    gaps = evidence.gaps(list(evidence.losses))
    ties = tied(gaps)
    simplest = min(ties, key=lambda name: complexity[name])
    sentence = _prediction_sentence(gaps, ties, simplest, int(np.count_nonzero(evidence.weights)), complexity)
    if faults is None:
        return Verdict(ties[0], ties, simplest, None, sentence, "")
    passing = [name for name in gaps if faults[name] is None]
    sound = min(tied(evidence.gaps(passing)), key=lambda name: complexity[name]) if passing else None
    return Verdict(ties[0], ties, simplest, sound, sentence, _policy_sentence(sound, simplest, faults[simplest]))


def _prediction_sentence(
    gaps: Mapping[str, Gap], ties: tuple[str, ...], simplest: str, groups: int, complexity: Mapping[str, float]
) -> str:
    best, *rest = gaps
    if not rest:
        return f"Only {best} was scored, so there is nothing to compare it with."
    if groups < 2:
        return f"One held-out group cannot tell models apart, so use {simplest}, the simplest, or hold out more."
    beaten = [name for name in rest if name not in ties]
    if len(ties) == 1:
        return f"Use {best} for prediction. It is clearly the best: it {_lead(beaten[0], gaps)}."
    if sum(complexity[name] == complexity[simplest] for name in ties) > 1:
        reason = f"none is simpler than {simplest}"
    else:
        reason = f"{simplest} is the {'simpler' if len(ties) == 2 else 'simplest'}"
    sentence = f"Use {simplest} for prediction. These data cannot tell {joined(ties)} apart, and {reason}."
    if beaten:
        others = "The others are" if len(beaten) > 1 else "The other is"
        sentence += f" {others} clearly worse: {best} {_lead(beaten[0], gaps)}."
    if groups < _FEW_GROUPS:
        sentence += f" With only {groups} independent groups held out, just a large difference could show."
    return sentence


def _lead(over: str, gaps: Mapping[str, Gap]) -> str:
    more, low, high = map(_as_gain, gaps[over])
    return f"gives the choices that people really made {more} more probability than {over} does ({low} to {high})"


def _as_gain(gap: float) -> str:
    """A positive gap as a percentage, with enough digits that it does not read as zero."""
    gain = np.expm1(min(gap, 20))
    return f"{gain:.{max(1, int(np.ceil(-np.log10(gain))) - 2)}%}"


def _policy_sentence(sound: str | None, simplest: str, fault: str | None) -> str:
    """`fault` is that of `simplest`, the model for prediction."""
    if sound is None:
        return f"No model is fit for policy: {simplest} {fault}."
    if sound == simplest:
        return f"Use {sound} for policy too: it responds the right way to every declared variable."
    choice = f"For policy, use {sound}: of the models that respond the right way it is the simplest that does as well"
    return f"{choice} as any, whereas {simplest} {fault}." if fault else f"{choice} as any."
