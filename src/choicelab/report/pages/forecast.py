"""The page of a forecast."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from choicelab.messages import counted
from choicelab.report.charts import Series, dots
from choicelab.report.page import Chart, Columns, Listing, Page, Section, interval, parts
from choicelab.report.style import palette
from choicelab.simulation.forecast import Forecast

_MOST_SEGMENTS = 7  # in one chart, which has as many colours


def forecast_page(result: Forecast) -> Page:
    columns: Columns = {
        "Alternative": ("alternative", ""),
        "Base" if result.changes else "Share": interval("base", "base_low", "base_high", ".1%"),
        "Scenario": interval("scenario", "scenario_low", "scenario_high", ".1%"),
        "Change": interval("change", "change_low", "change_high", "+.1%"),
    }
    text = "In brackets: 95% intervals, from the uncertainty of the estimates." * ("base_low" in result.shares.columns)
    by_variable = parts(result.shares, "variable")
    sections = tuple(
        Section(
            f"By {variable}" if variable else "Shares",
            "" if variable else text,
            Listing.of(rows, {"Segment": ("segment", ""), **columns} if variable else columns),
            brief=True,
            guide="A share is the mean of the predicted probabilities, and a change is in percentage points.",
            charts=partial(_charts, variable, rows),
        )
        for variable, rows in by_variable.items()
    )
    return Page(
        "Forecast",
        "; ".join([counted(result.choices, "choice"), *result.changes]),
        _answer(by_variable[""]) if by_variable else (),
        sections,
        lambda: {"Scenario": "; ".join(result.changes)},
        result.notes,
        lambda: {"shares": result.shares},
    )


def _answer(shares: pl.DataFrame) -> tuple[str, ...]:
    if "change" not in shares.columns:
        top = shares.sort("base").row(-1, named=True)
        return (f"The largest share is that of {top['alternative']}, at {top['base']:.1%}.",)
    top = shares.sort(pl.col("change").abs()).row(-1, named=True)
    if not top["change"]:
        return ("No share changes.",)
    return (f"The share of {top['alternative']} changes most, from {top['base']:.1%} to {top['scenario']:.1%}.",)


def _charts(variable: str, rows: pl.DataFrame) -> Iterator[Chart]:
    key, title = ("change", "Change in share") if "change" in rows.columns else ("base", "Share")
    columns = [name for name in (key, f"{key}_low", f"{key}_high") if name in rows.columns]
    segments = parts(rows, "segment")
    if len(segments) <= _MOST_SEGMENTS:
        series = [
            Series.of(f"{variable} {name}".strip(), style, segments[name], "alternative", *columns)
            for name, style in palette(segments).items()
        ]
        yield Chart(f"shares_{variable}" if variable else "shares", title, dots(series, title, ".1~%"))
