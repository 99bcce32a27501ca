"""How models respond to a change: for a comparison, and on a page of its own for one audit."""

from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from choicelab.report.charts import MOST_LABELLED, by_model, dots, heat_map, lines
from choicelab.report.page import Chart, Columns, Listing, Page, Section, interval, parts
from choicelab.report.pages.method import ratio
from choicelab.report.style import Style, palette
from choicelab.validation.audit import Audit

TABLES = ("signs", "elasticities", "values", "curves")
_CURVES_AT_ONCE = 6

Styles = Mapping[str, Style]


def audit_page(audit: Audit) -> Page:
    tables = {name: getattr(audit, name) for name in TABLES}
    named = {
        name: table.with_columns(model=pl.lit("the model")) if len(table) else table for name, table in tables.items()
    }
    styles = palette(["the model"])
    return Page(
        "How the model responds",
        "On a sample of the choices",
        (f"The model {audit.fault}." if audit.fault else "Every response has the declared sign.",),
        tuple(behaviour_sections(named, styles, styles)),
        tables=lambda: tables,
        highlights={"Choosers with a wrong sign": f"{audit.wrong_sign:.1%}"},
    )


def behaviour_sections(tables: Mapping[str, pl.DataFrame], styles: Styles, featured: Styles) -> Iterator[Section]:
    """The tables have every model, and the charts that would be crowded only the `featured` ones."""
    signs, elasticities, values, curves = (tables[name] for name in TABLES)
    if not len(elasticities):
        return
    alone = len(styles) == 1
    model: Columns = {} if alone else {"Model": ("model", "")}
    direct = elasticities.filter(pl.col("alternative") == pl.col("share_of"))
    if len(signs):
        direct = direct.join(signs, on=["model", "variable", "alternative"], how="left", maintain_order="left")
        yield Section(
            "Wrong signs",
            guide="The share of choosers whose probability moves against the declared direction, as when a dearer "
            "trip becomes more likely. A model that is fit for policy has none.",
            charts=tuple if alone else partial(_signs, signs, styles),
        )
    responses: Columns = {
        "Variable": ("variable", ""),
        "Alternative": ("alternative", ""),
        "Direct elasticity": ("elasticity", "+.2f"),
        "Wrong sign": ("wrong_sign", ".1%"),
    }
    yield Section(
        "Direct elasticities",
        listing=Listing.of(direct, {**model, **responses}),
        brief=alone,
        guide="The percentage change in an alternative's share when its own variable rises by 1%. Where models "
        "disagree here, so will their forecasts.",
        charts=partial(_direct, direct, featured),
    )
    yield Section(
        "Cross elasticities",
        guide="Each row raises the variable of one alternative by 1%, and shows the percentage change in every share.",
        charts=partial(_cross, elasticities, featured),
    )
    ratios: Columns = {
        "Value of": ratio,
        "Alternative": ("alternative", ""),
        "Overall": ("value", ".4g"),
        "Median (quartiles)": interval("median", "q25", "q75", ".3g"),
    }
    yield Section(
        "Implied values",
        listing=Listing.of(values, {**model, **ratios}),
        brief=alone,
        guide="What one variable is worth in another, such as time in money. The dot is the median chooser, and the "
        "line covers the middle half of them.",
        charts=partial(_values, values, featured),
    )
    yield Section(
        "Response curves",
        guide="An alternative's share as its own variable goes from half to one and a half times its present value. "
        "Distrust a curve that is flat, or that turns back.",
        charts=partial(_curves, curves, featured),
    )


def _signs(signs: pl.DataFrame, styles: Styles) -> Iterator[Chart]:
    for variable, rows in parts(signs, "variable").items():
        worst = rows.group_by("model", maintain_order=True).agg(pl.max("wrong_sign"))
        figure = dots(
            by_model(worst, styles, "model", "wrong_sign"), "Choosers, at the worst alternative", ".0%", legend=False
        )
        figure["layout"]["xaxis"] |= {"range": [-0.04, 1.04], "hoverformat": ".1%"}
        yield Chart(f"signs_{variable}", f"Wrong responses to {variable}", figure)


def _direct(direct: pl.DataFrame, styles: Styles) -> Iterator[Chart]:
    for variable, rows in parts(direct, "variable").items():
        figure = dots(by_model(rows, styles, "alternative", "elasticity"), "Elasticity")
        yield Chart(f"elasticities_{variable}", f"Elasticity to {variable}", figure)


def _cross(elasticities: pl.DataFrame, styles: Styles) -> Iterator[Chart]:
    for variable, rows in parts(elasticities.filter(pl.col("model").is_in(list(styles))), "variable").items():
        axes = (list(parts(rows, "alternative")), list(parts(rows, "share_of")))
        reach = max(rows["elasticity"].abs().fill_nan(0).to_list()) or 1
        for model, own in parts(rows, "model").items():
            cells = {(row, column): value for row, column, value in own["alternative", "share_of", "elasticity"].rows()}
            figure = heat_map(cells, axes, (f"More {variable} for", "Share of"), "+.2f", reach)
            view = f"{variable}: {model}" if len(axes[1]) > MOST_LABELLED else variable
            yield Chart(f"cross_{variable}_{model}", f"{model}: elasticities to {variable}", figure, view)


def _values(values: pl.DataFrame, styles: Styles) -> Iterator[Chart]:
    for variable, rows in parts(values, "variable").items():
        series = by_model(rows, styles, "alternative", "median", "q25", "q75")
        if series:
            yield Chart(f"values_{variable}", f"Value of {variable}", dots(series, ratio(rows.row(0, named=True))))


def _curves(curves: pl.DataFrame, styles: Styles) -> Iterator[Chart]:
    levers = curves.partition_by("variable", "alternative")
    few = curves["alternative"].n_unique() <= _CURVES_AT_ONCE
    for rows in levers:
        variable, alternative = rows["variable"][0], rows["alternative"][0]
        series = by_model(rows, styles, pl.col("factor") - 1, "share")
        title = f"{variable} of {alternative}"
        view = "" if len(levers) <= _CURVES_AT_ONCE else variable if few else title
        yield Chart(
            f"curves_{variable}_{alternative}",
            title,
            lines(series, f"Change in {variable}", "Share", "+.0%", ".1~%"),
            view,
        )
