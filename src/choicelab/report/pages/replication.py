"""The page of the paper's replication."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from choicelab.messages import counted, joined
from choicelab.report.charts import by_model, lines, lines_3d, spread
from choicelab.report.page import Chart, Columns, Listing, Page, Section, Shown, parts
from choicelab.report.pages.method import SCORE_NAMES
from choicelab.report.style import REFERENCE, Style, palette
from choicelab.sweeps.replication import Replication

_ANSWERS = {True: "Holds", False: "Fails", None: "Untested"}
_SCORES, _PROBABILITIES = ("accuracy", "precision", "recall", "f1"), ("p_actual", "p_predicted")
# The paper's number: whether it spans the shares, whether the variables are discrete, and the scores.
_FIGURES = {
    2: (False, False, _SCORES),
    3: (False, False, _PROBABILITIES),
    4: (False, True, _SCORES),
    5: (False, True, _PROBABILITIES),
    6: (True, False, _SCORES),
    7: (True, False, _PROBABILITIES),
    8: (True, True, _SCORES),
    9: (True, True, _PROBABILITIES),
}
_VARIABLES = "Variables included"


def replication_page(result: Replication) -> Page:
    def finding(suffix: str) -> Shown:
        return lambda row: f"{_ANSWERS[row[f'holds{suffix}']]}: {row[f'evidence{suffix}']}"

    columns: Columns = {
        "Claim": lambda row: f"{row['number']}. {row['claim']}",
        "On the paper's scores": finding(""),
        "On cross-entropy": finding("_cross_entropy"),
    }
    recipe = result.recipe
    return Page(
        "Logit against a network when variables are missing",
        f"Barthélemy, Dumont and Carletti (arXiv:1811.02284) run again: {counted(len(result.runs), 'fit')} on "
        f"{recipe.rows:,} rows of {recipe.variables} variables",
        (
            _tally(result.claims, "holds", "the paper's own scores"),
            _tally(result.claims, "holds_cross_entropy", "cross-entropy"),
        ),
        (
            Section(
                "The paper's claims",
                "Each claim is put to the runs by a fixed rule, and the figures behind the answer follow it.",
                Listing.of(result.claims, columns),
                brief=True,
            ),
            Section(
                "Accuracy and cross-entropy",
                "For continuous variables. Higher accuracy is better, and so is lower cross-entropy.",
                _headline(result),
                brief=True,
            ),
        ),
        partial(_facts, result),
        result.notes,
        lambda: {"cells": result.cells, "runs": result.runs, "claims": result.claims},
        {
            "Claims that hold on the paper's scores": _count(result.claims["holds"]),
            "On cross-entropy": _count(result.claims["holds_cross_entropy"]),
        },
        partial(_figures, result.cells),
        sweep=True,
    )


def _count(holds: pl.Series) -> str:
    return f"{sum(holds.drop_nulls())} of {holds.count()}"


def _facts(result: Replication) -> dict[str, str]:
    return {
        "Synthetic data": ", ".join(f"{key} {value}" for key, value in result.recipe if key != "seed"),
        "Validation": "75% of the rows for training and 25% held out, in turn",
        "Repeats": f"{max(result.cells['repeats'])} for each cell, with the variables drawn at random",
        "Precision, recall, F1": "the minority's with two classes, and else means over the classes",
        "The ceiling": "the best that any model could do with the same variables, from the classes' distributions",
        "Seed": str(result.recipe.seed),
    }


def _figures(cells: pl.DataFrame) -> Iterator[Section]:
    styles = palette(name for name in cells["model"] if name != "ceiling") | {"ceiling": REFERENCE}
    even = min(cells["share"])
    for number, (deep, discrete, scores) in _FIGURES.items():
        rows, kind = cells.filter(discrete=discrete), "discrete" if discrete else "continuous"
        subject = "scores" if scores is _SCORES else "probabilities"
        if deep:
            guide = (
                "The same at each share of the majority. Drag a 3D chart to turn it; flat panels show one share "
                "each. Bars and bands reach one standard deviation over the repeats."
            )
        else:
            guide = (
                f"At a majority share of {even:.0%}. Lines are means over the repeats, and bands reach one "
                "standard deviation. The dotted ceiling is the best possible model."
            )
            rows = rows.filter(share=even)
        if scores is _PROBABILITIES:
            guide += (
                " Confidence is no merit in itself: cross-entropy, which the paper lacks, is lower where it is earned."
            )
            scores = (*scores, "cross_entropy")
        title = f"Figure {number}: {subject}{' by share' * deep}, {kind} variables"
        yield Section(title, guide=guide, charts=partial(_charts, number, rows, scores, styles, deep))


def _charts(
    number: int, cells: pl.DataFrame, scores: tuple[str, ...], styles: dict[str, Style], deep: bool
) -> Iterator[Chart]:
    for score in scores if len(cells) else ():
        name, label = f"figure_{number}_{score}", SCORE_NAMES[score]
        layers = {
            share: by_model(rows, styles, "variables", *spread(score))
            for share, rows in parts(cells.sort("share", "variables"), "share").items()
        }
        flat = tuple(
            Chart(f"{name}_{share:g}", f"{label}, at a share of {share:.0%}", lines(series, _VARIABLES, ""))
            for share, series in layers.items()
        )
        if deep:
            yield Chart(name, label, lines_3d(layers, "Variables", "Majority's share", label), label, flat)
        else:
            yield Chart(name, label, flat[0].figure)


def _tally(claims: pl.DataFrame, column: str, scores: str) -> str:
    tested = claims.filter(pl.col(column).is_not_null())
    failing = [str(number) for number in tested.filter(~pl.col(column).cast(pl.Boolean))["number"]]
    rest = f"; not {'claim' if len(failing) == 1 else 'claims'} {joined(failing, 'or')}" if failing else ""
    return f"On {scores}, {len(tested) - len(failing)} of the {counted(len(tested), 'claim')} tested hold{rest}."


def _headline(result: Replication) -> Listing:
    """The two outer shares, at up to five numbers of variables."""
    cells = result.cells.filter(discrete=False)
    counts = cells["variables"].unique().sort().to_numpy()
    wanted = {counts[abs(counts - part * counts[-1]).argmin()] for part in (0, 0.1, 0.2, 0.5, 1)}
    cells = cells.filter(
        pl.col("variables").is_in(list(map(int, wanted))),
        pl.col("share").is_in([cells["share"].min(), cells["share"].max()]),
    ).sort("share", "variables", maintain_order=True)

    def scores(row: dict[str, Any]) -> str:
        return "failed" if row["accuracy"] is None else f"{row['accuracy']:.1%} / {row['cross_entropy']:.3f}"

    rows = [
        [f"{share:.0%}", str(count), *map(scores, own.to_dicts())]
        for (share, count), own in cells.group_by("share", "variables", maintain_order=True)
    ]
    models = cells["model"].unique(maintain_order=True)
    return Listing(("Share", "Variables", *models), rows)
