"""The page of one fit, and of several side by side."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import polars as pl

from choicelab.messages import counted, listed
from choicelab.models.base import Fit
from choicelab.models.estimates import ChoiceFit
from choicelab.models.side_by_side import SideBySide
from choicelab.report import papers
from choicelab.report.charts import Series, dots
from choicelab.report.page import Chart, Columns, Listing, Page, Section, interval
from choicelab.report.pages.method import among, data_facts, ratio
from choicelab.report.style import palette

_MOST_DRAWN = 40
_ESTIMATES = (
    "Each dot is an estimate, and its line the 95% interval where the model has one. A line that crosses zero leaves "
    "the sign in doubt. Sizes depend on the units of the variables."
)
_FAMILIES = {
    "BlendFit": "Blend",
    "BoostingFit": "Boosted trees",
    "ExternalFit": "scikit-learn classifier",
    "KNNFit": "Nearest neighbours",
    "LatentFit": "Latent class logit",
    "LogitFit": "Multinomial logit",
    "MixedFit": "Mixed logit",
    "NestedFit": "Nested logit",
    "NetworkFit": "Neural network",
    "ProbitFit": "Probit",
    "RegressionFit": "Penalised logistic regression",
    "SVMFit": "Support vector machine",
    "SharesFit": "Shares alone",
    "TreesFit": "Decision trees",
}
_STATISTICS = {
    "log_likelihood": ("Log-likelihood", ".3f"),
    "simulation_error": ("Its simulation error", ".2f"),
    "null_log_likelihood": ("With equal probabilities", ".3f"),
    "rho_squared": ("Rho-squared", ".4f"),
    "adjusted_rho_squared": ("Adjusted rho-squared", ".4f"),
    "aic": ("AIC", ".1f"),
    "bic": ("BIC", ".1f"),
    "people": ("People", ",d"),
    "draws": ("Draws", ",d"),
    "starts_at_best": ("Starts that found this optimum", "d"),
}


def _p_value(row: dict[str, Any]) -> str:
    return "" if row.get("p_value") is None else "<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"


def fit_page(fit: Fit) -> Page:
    statistics = {} if fit.training is None else fit.statistics
    columns: Columns = {
        "Parameter": ("name", ""),
        "Estimate": ("estimate", "#.5g"),
        "Error": ("se", "#.3g"),
        "z": ("z", ".2f"),
        "p": _p_value,
        "Classical": ("se_classical", "#.3g"),
        "Robust": ("se_robust" if "clusters" in statistics else "", "#.3g"),
        "Simulation": ("simulation_error", "#.2g"),
    }
    groups = listed(fit.schema.grouped_by)
    errors = f"clustered by {groups} ({statistics['clusters']:,} groups)" if "clusters" in statistics else "robust"
    text = f"Errors are {errors}." if isinstance(fit, ChoiceFit) and statistics else ""
    if units := papers.money_units(fit):
        text = f"{text} The model is {units}".strip()
    rows = [[label, format(statistics[key], form)] for key, (label, form) in _STATISTICS.items() if key in statistics]
    rows += [[f"Share of {key[6:-1]}", f"{value:.1%}"] for key, value in statistics.items() if key.startswith("share[")]
    rows += [[f"Tuned {key}", f"{value:.4g}"] for key, value in fit.tuned.items()]
    if fit.calibration_targets is not None:
        text = f"{text} The constants are calibrated.".strip()
        targets = zip(fit.alternatives, fit.calibration_targets, strict=True)
        rows += [[f"Share of {name}, as calibrated", f"{target:.2%}"] for name, target in targets]
    if fit.offsets is not None:
        rows += [
            [f"Added to {name} by calibration", f"{value:+.4f}"]
            for name, value in zip(fit.alternatives, fit.offsets, strict=True)
        ]
    values = fit.values if isinstance(fit, ChoiceFit) else pl.DataFrame()
    sections = (
        Section(
            "Parameters",
            text,
            Listing.of(fit.parameters, columns),
            brief=True,
            guide=_ESTIMATES,
            charts=partial(_estimates, {"estimate": fit}),
        ),
        _values_section(values),
        Section(
            "Fit",
            "On the training data. A higher log-likelihood is better, and so are a lower AIC and BIC.",
            Listing(("Statistic", "Value"), rows),
            brief=True,
        ),
    )
    size = f"{counted(statistics['choices'], 'choice')} among " if statistics else ""
    return Page(
        _FAMILIES.get(type(fit).__name__, "Fit"),
        f"{size}{among(fit.alternatives)}",
        _answer(fit, statistics),
        sections,
        partial(data_facts, fit.schema),
        notes=fit.notes,
        highlights={label: value for label, value in rows if label in ("Log-likelihood", "Rho-squared", "BIC")},
        tables=lambda: {"parameters": fit.parameters, "statistics": pl.DataFrame([statistics]), "value_of": values},
    )


def _estimates(fits: Mapping[str, Fit]) -> Iterator[Chart]:
    tables = {name: fit.parameters for name, fit in fits.items()}
    names = list(dict.fromkeys(name for table in tables.values() for name in table["name"]))
    styles = palette(fits)
    for start in range(0, len(names), _MOST_DRAWN):
        shown, series = names[start : start + _MOST_DRAWN], []
        for model, table in tables.items():
            columns = [name for name in ("name", "estimate", "low", "high") if name in table.columns]
            series.append(Series.of(model, styles[model], table.filter(pl.col("name").is_in(shown)), *columns))
        view = f"parameters {start + 1} to {start + len(shown)}"
        yield Chart(f"estimates_{start + 1}" if start else "estimates", "Estimates", dots(series, "Estimate"), view)


def _values_section(values: pl.DataFrame) -> Section:
    columns: Columns = {
        "Value of": ratio,
        "Alternatives": ("alternatives", ""),
        "Class": ("class", ""),
        "Estimate (95% interval)": interval("estimate", "low", "high", ".4g"),
        "Middle 90% of people": lambda row: "" if row.get("q05") is None else f"{row['q05']:.3g} to {row['q95']:.3g}",
    }
    text = "What one variable is worth in another, such as time in money."
    text += " Where tastes are random, the estimate is the median over people." * ("q05" in values.columns)
    return Section("Ratios", text, Listing.of(values, columns), brief=True)


def _answer(fit: Fit, statistics: dict[str, Any]) -> tuple[str, ...]:
    if not statistics:
        return ()
    if not isinstance(fit, ChoiceFit):
        return ("These figures are for the training data. To see how the model does on new choices, use compare.",)
    if not fit.converged:
        return ("The estimate did NOT converge, so do not rely on it.",)
    if fit.offsets is not None:
        return ("The estimate converged, and was then calibrated. The statistics are those of the estimate.",)
    clear = int((fit.parameters["p_value"] < 0.05).sum())
    parameters = counted(statistics["free_parameters"], "parameter")
    return (f"The estimate converged, and {clear} of its {parameters} differ{'s' * (clear == 1)} clearly from zero.",)


def _shared_facts(table: SideBySide) -> dict[str, str]:
    """Each fact once where the fits agree on it, and else for each fit."""
    each = {name: data_facts(fit.schema) for name, fit in table.fits.items()}
    facts: dict[str, str] = {}
    for label in next(iter(each.values()), {}):
        own = {f"{label} ({name})": found[label] for name, found in each.items()}
        facts |= own if len(set(own.values())) > 1 else {label: own.popitem()[1]}
    return facts


def side_by_side_page(table: SideBySide) -> Page:
    listing = Listing(("", *table.fits), table.estimates + table.statistics)
    columns: Columns = {
        "Model": ("smaller", ""),
        "Against": ("larger", ""),
        "Statistic": ("statistic", ".2f"),
        "Degrees of freedom": ("degrees_of_freedom", "d"),
        "p": _p_value,
    }
    caveat = (
        "These tests hold only if the first model is a special case of the second, and take no account of clustering."
    )
    scored = {name: fit.statistics["bic"] for name, fit in table.fits.items() if "bic" in fit.statistics}
    return Page(
        "Fits side by side",
        listed(table.fits),
        (f"{min(scored, key=scored.__getitem__)} has the lowest BIC, which weighs fit against size.",)
        if len(scored) > 1
        else (),
        (
            Section(
                "Estimates",
                papers.legend(table),
                listing,
                brief=True,
                guide=_ESTIMATES,
                charts=partial(_estimates, table.fits),
            ),
            Section("Likelihood-ratio tests", caveat, Listing.of(table.tests, columns), brief=True),
        ),
        partial(_shared_facts, table),
        notes=tuple(f"{name}: {note}" for name, fit in table.fits.items() for note in fit.notes),
        tables=lambda: {"parameters": papers.numbers(table), "tests": table.tests},
    )
