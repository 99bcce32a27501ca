"""The page of a comparison."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from choicelab.messages import counted
from choicelab.report.charts import MOST_LABELLED, Series, by_model, dots, heat_map, lines
from choicelab.report.page import Chart, Columns, Listing, Page, Section, interval, parts
from choicelab.report.pages import behaviour
from choicelab.report.pages.method import among, validation_facts
from choicelab.report.style import REFERENCE, Style, palette
from choicelab.validation.comparison import Comparison

_TABLES = ("models", "folds", "shares", "confusion", "calibration", "segments", "coefficients", *behaviour.TABLES)
_FEATURED = 3
_SCORES: Columns = {
    "Model": ("name", ""),
    "Cross-entropy": ("cross_entropy", ".4f"),
    "Log-likelihood": ("log_likelihood", ",.1f"),
    "Brier": ("brier", ".4f"),
    "Accuracy": ("accuracy", ".1%"),
    "Precision": ("precision", ".3f"),
    "Recall": ("recall", ".3f"),
    "F1": ("f1", ".3f"),
    "Worst share error": ("share_error", ".1%"),
    "Seconds": ("seconds", ".1f"),
}


def comparison_page(result: Comparison) -> Page:
    verdict, choices = result.verdict, result.choices
    highlights = {"For prediction": verdict.for_prediction}
    if verdict.policy_sentence:
        highlights["For policy"] = verdict.for_policy or "none of these"
    failures = (f"{name} failed: {error}" for name, error in result.failures.items())
    return Page(
        "Which model predicts these choices?",
        f"{counted(len(choices), 'choice')} in {choices.source} among {among(choices.alternatives)}; "
        f"{result.splits.description}",
        tuple(filter(None, (verdict.sentence, verdict.policy_sentence, *failures))),
        (_ranking(result), _shares(result)),
        partial(validation_facts, choices, result.recipes, result.splits, result.seed),
        result.notes,
        lambda: {name: getattr(result, name) for name in _TABLES},
        highlights,
        partial(_more, result),
    )


def _recommended(result: Comparison) -> list[str]:
    verdict = result.verdict
    return list(dict.fromkeys(filter(None, (verdict.best, verdict.for_prediction, verdict.for_policy))))


def _styles(result: Comparison, most: int | None = None) -> dict[str, Style]:
    """The recommended models, the best choice model and then the rest. `most` limits only the rest."""
    leading = dict.fromkeys([*_recommended(result), *list(parts(result.coefficients, "model"))[:1]])
    return dict(list(palette([*leading, *result.predictions]).items())[: most and max(most, len(leading))])


def _ranking(result: Comparison) -> Section:
    best, gap = result.verdict.best, interval("gap", "gap_low", "gap_high", "+.3f")

    def standing(row: dict[str, Any]) -> str:
        return "failed" if row["error"] else "best" if row["name"] == best else "tied" if row["tied"] else ""

    def charts() -> Iterator[Chart]:
        styles = _styles(result)
        ranked = {name: styles[name] for name in result.predictions}
        series = by_model(result.models.rename({"name": "model"}), ranked, "model", "gap", "gap_low", "gap_high")
        yield Chart("gaps", f"How far each model is behind {best}", dots(series, "Extra cross-entropy", legend=False))

    columns: Columns = {
        "Model": ("name", ""),
        "Cross-entropy": ("cross_entropy", ".4f"),
        "Gap to the best": lambda row: "" if row["name"] == best else gap(row),
        " ": standing,
        "Accuracy": ("accuracy", ".1%"),
        "Wrong sign": ("wrong_sign", ".1%"),
        "On the test": ("test_cross_entropy", ".4f"),
    }
    return Section(
        "Held-out scores",
        "Lower cross-entropy is better. A model whose 95% interval reaches zero is tied with the best.",
        Listing.of(result.models, columns),
        brief=True,
        guide="Each model is scored on choices that it never saw. Further left is better, and a line that reaches "
        "zero means that these data cannot tell the model from the best.",
        charts=charts,
    )


def _shares(result: Comparison) -> Section:
    shown = _recommended(result)
    observed = result.shares.filter(model=shown[0])
    columns = [observed["observed_share"], *(result.shares.filter(model=name)["predicted_share"] for name in shown)]
    rows = [
        [name, *(f"{share:.1%}" for share in shares)]
        for name, *shares in zip(observed["alternative"], *columns, strict=True)
    ]

    def charts() -> Iterator[Chart]:
        error = pl.col("predicted_share") - pl.col("observed_share")
        series = by_model(result.shares, _styles(result, _FEATURED), "alternative", 100 * error)
        yield Chart("shares", "Predicted less observed share", dots(series, "Percentage points"))

    return Section(
        "Shares of the held-out choices",
        listing=Listing(("Alternative", "Observed", *shown), rows),
        brief=len(rows) <= 12,
        guide="A predicted share is the mean of the probabilities. A dot to the right of zero is a share that the "
        "model overstates. Charts that would be crowded show the leading models and the best choice model.",
        charts=charts,
    )


def _more(result: Comparison) -> Iterator[Section]:
    styles, featured = _styles(result), _styles(result, _FEATURED)
    estimate = interval("estimate", "lowest", "highest", ".3g")
    yield Section(
        "All scores",
        "Cross-entropy and Brier judge the probabilities, and lower is better. Accuracy, precision, recall and F1 "
        "judge only the most likely alternative. The last three are the minority's of two, or else means over all.",
        Listing.of(result.models.filter(pl.col("error").is_null()), _SCORES),
    )
    yield Section(
        "Calibration",
        guide="Of all that a model calls 70% likely, 70% should happen. Below the dotted line it promised too much. "
        "The points at the far end often rest on few choices.",
        charts=partial(_calibration, result, styles, featured),
    )
    yield Section(
        "Share errors by segment",
        guide="Predicted less observed share, in percentage points, in segments of n choices. "
        "Shares can be right overall and wrong for a group; small segments are noisy.",
        charts=partial(_segments, result, featured),
    )
    yield Section(
        "Confusion matrices",
        guide="Each row takes those who chose one alternative, and shows which one the model thought most likely. "
        "A rare alternative is seldom the most likely, even under a good model.",
        charts=partial(_confusion, result, styles, featured),
    )
    yield from behaviour.behaviour_sections(
        {name: getattr(result, name) for name in behaviour.TABLES}, styles, featured
    )
    yield Section(
        "Coefficients",
        "The mean over the splits, and in brackets the range, which is not a confidence interval. For standard "
        "errors, fit the model to all the data.",
        Listing.of(result.coefficients, {"Model": ("model", ""), "Parameter": ("name", ""), "Estimate": estimate}),
    )
    tuned = result.folds.filter(pl.col("tuned") != "").group_by("model", maintain_order=True).agg("tuned")
    yield Section(
        "Tuned settings",
        "What each model chose for itself inside each training part, split by split.",
        Listing.of(tuned, {"Model": ("model", ""), "Settings": lambda row: " | ".join(row["tuned"])}),
    )
    yield Section(
        "Failures",
        "A model that failed on any split is not ranked.",
        Listing(("Model", "Reason"), [list(item) for item in result.failures.items()]),
    )


def _calibration(result: Comparison, styles: behaviour.Styles, featured: behaviour.Styles) -> Iterator[Chart]:
    ends = [0.0, max(result.calibration["predicted"])]
    perfect = Series("perfect", REFERENCE, pl.DataFrame({"at": ends, "value": ends}))
    views = [("calibration", "leading models", featured)]
    views += [(f"calibration_{name}", name, {name: style}) for name, style in styles.items() if name not in featured]
    for name, view, shown in views:
        series = [*by_model(result.calibration, shown, "predicted", "observed"), perfect]
        figure = lines(series, "Predicted probability", "How often it happened", ".0%", ".0%")
        figure["layout"]["height"] = 380
        yield Chart(name, "Predicted against observed", figure, view)


def _segments(result: Comparison, featured: behaviour.Styles) -> Iterator[Chart]:
    alternatives = result.choices.alternatives
    for variable, rows in parts(result.segments, "variable").items():
        rows = rows.filter(pl.col("model").is_in(list(featured)))
        rows = rows.with_columns(pl.format("{} (n = {})", "segment", "choices").alias("label"), pl.col("error") * 100)
        reach = max(10, *rows["error"].abs().fill_nan(0))
        for model in featured:
            own = rows.filter(model=model)
            cells = {(label, name): error for label, name, error in own["label", "alternative", "error"].rows()}
            figure = heat_map(cells, (list(parts(own, "label")), alternatives), ("", ""), "+.1f", reach)
            view = f"{variable}: {model}" if len(alternatives) > MOST_LABELLED else variable
            yield Chart(f"segments_{variable}_{model}", f"{model}, by {variable}", figure, view)


def _confusion(result: Comparison, styles: behaviour.Styles, featured: behaviour.Styles) -> Iterator[Chart]:
    names = result.choices.alternatives
    for model in styles:
        counts = result.predictions[model].confusion
        cells = {
            (chosen, predicted): count / row.sum()
            for chosen, row in zip(names, counts, strict=True)
            for predicted, count in zip(names, row, strict=True)
            if row.any()
        }
        view = "leading models" if model in featured and len(names) <= MOST_LABELLED else model
        yield Chart(
            f"confusion_{model}", model, heat_map(cells, (names, names), ("Chosen", "Most likely"), ".0%"), view
        )
