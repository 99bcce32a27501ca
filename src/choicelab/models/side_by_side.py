"""Several fits in one table, and tests between them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import permutations
from typing import Any, NamedTuple

from choicelab.frame import Frame
from choicelab.messages import InputError
from choicelab.models.base import Fit
from choicelab.models.estimates import ChoiceFit
from choicelab.presentable import Presentable

_STATISTICS = {
    "choices": ("Choices", ",d"),
    "free_parameters": ("Parameters", "d"),
    "log_likelihood": ("Log-likelihood", ".2f"),
    "rho_squared": ("Rho-squared", ".3f"),
    "aic": ("AIC", ".1f"),
    "bic": ("BIC", ".1f"),
}
LEGEND = (
    "Standard errors in brackets: clustered where there are groups, else robust. "
    "* p < 0.05, ** p < 0.01, *** p < 0.001."
)


class LikelihoodRatio(NamedTuple):
    statistic: float
    degrees_of_freedom: int
    p_value: float


def likelihood_ratio(first: Fit, second: Fit) -> LikelihoodRatio:
    """Test the smaller of two models against the larger, of which it must be a special case.

    The test takes choices, or a panel model's people, as independent. With other clustering it rejects too often.
    """
    from scipy.special import chdtrc

    if not isinstance(first, ChoiceFit) or not isinstance(second, ChoiceFit):
        raise InputError("a likelihood-ratio test needs two discrete choice models. For classifiers, use compare.")
    small, large = sorted((first.statistics, second.statistics), key=lambda own: own["free_parameters"])
    if small["choices"] != large["choices"] or abs(small["null_log_likelihood"] - large["null_log_likelihood"]) > 1e-6:
        raise InputError("the two models were fitted to different choices, so their likelihoods cannot be compared.")
    freedom = large["free_parameters"] - small["free_parameters"]
    statistic = 2 * (large["log_likelihood"] - small["log_likelihood"])
    if not freedom or statistic < -0.01:
        raise InputError("neither model is a special case of the other. Compare their AIC or BIC instead.")
    return LikelihoodRatio(statistic, freedom, float(chdtrc(freedom, max(statistic, 0))))


@dataclass(frozen=True, repr=False)
class SideBySide(Presentable):
    """A table for a paper: `print` it, or use `to_markdown`, `to_latex` or `to_csv`."""

    fits: Mapping[str, Fit]
    _page_builder = "fit.side_by_side_page"

    @property
    def estimates(self) -> list[list[str]]:
        """Rows of text: a parameter, and its estimate with stars and error in each fit."""
        tables = [{row["name"]: row for row in fit.parameters.to_dicts()} for fit in self.fits.values()]
        names = dict.fromkeys(name for table in tables for name in table)
        return [[name, *(_cell(table.get(name)) for table in tables)] for name in names]

    @property
    def statistics(self) -> list[list[str]]:
        each = [fit.statistics for fit in self.fits.values()]
        rows = [
            [label, *(format(own[key], form) if key in own else "" for own in each)]
            for key, (label, form) in _STATISTICS.items()
        ]
        if not all(own["converged"] for own in each):
            rows.append(["Converged", *("yes" if own["converged"] else "NO" for own in each)])
        return rows

    @property
    def tests(self) -> Frame:
        """A likelihood-ratio test for each pair in which one fit is of the same family with more parameters."""
        rows = []
        for (small, first), (large, second) in permutations(self.fits.items(), 2):
            if isinstance(first, ChoiceFit) and isinstance(second, ChoiceFit) and _within(first, second):
                with suppress(InputError):
                    rows.append({"smaller": small, "larger": large, **likelihood_ratio(first, second)._asdict()})
        return Frame.of(rows)

    def to_markdown(self) -> str:
        return str(import_module("choicelab.report.papers").markdown(self))

    def to_latex(self) -> str:
        return str(import_module("choicelab.report.papers").latex(self))

    def to_csv(self) -> str:
        """Unrounded numbers, with a column of estimates and one of errors for each fit."""
        return str(import_module("choicelab.report.papers").csv(self))

    def to_dict(self) -> dict[str, Any]:
        return {"fits": {name: fit.to_dict() for name, fit in self.fits.items()}, "tests": self.tests.to_dicts()}


def _within(small: ChoiceFit, large: ChoiceFit) -> bool:
    """Told by the names. A latent class model is never tested, because the statistic is not chi-squared there."""
    families = [type(fit).__name__ for fit in (small, large)]
    related = families[0] == families[1] or (families[0] == "LogitFit" and families[1] != "ProbitFit")
    fewer = small.estimate.free.sum() < large.estimate.free.sum()
    return related and "LatentFit" not in families and bool(fewer) and set(small.names) <= set(large.names)


def _cell(row: dict[str, Any] | None) -> str:
    if row is None or row["se"] is None:
        return "" if row is None else f"{row['estimate']:.4g}"
    stars = "*" * sum(row["p_value"] < level for level in (0.05, 0.01, 0.001))
    return f"{row['estimate']:#.4g}{stars} ({row['se']:#.3g})"


def side_by_side(fits: Mapping[str, Fit]) -> SideBySide:
    """Named fits in one table."""
    if not isinstance(fits, Mapping) or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('name each fit, as in side_by_side({"logit": first, "nested": second}).')
    return SideBySide(dict(fits))
