"""The page of a stress test."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from choicelab.messages import counted, listed
from choicelab.report.charts import Series, by_model, dots, lines, spread, tiles
from choicelab.report.page import Chart, Columns, Listing, Page, Section, interval, parts
from choicelab.report.pages.method import SCORE_NAMES, validation_facts
from choicelab.report.style import REFERENCE, palette
from choicelab.sweeps.engine import AXES
from choicelab.sweeps.findings import Stress

_TABLES = ("cells", "runs", "winners", "loss", "ranking", "drift")
_DRIFTS_AT_ONCE = 6
_LOSS: Columns = {
    "Model": ("model", ""),
    "With": ("with", ".4f"),
    "Without": ("without", ".4f"),
    "Cost (95% interval)": interval("cost", "low", "high", "+.4f"),
}


def stress_page(result: Stress) -> Page:
    choices, change = result.choices, result.change_of_winner
    sections = (
        Section(
            f"Cross-entropy without {listed(result.lost)}" if result.lost else "Cross-entropy with nothing lost",
            listing=Listing.of(result.loss, _LOSS),
            brief=True,
            guide="What this exact loss costs each model. A line that stays clear of zero is a real cost.",
            charts=partial(_costs, result, "loss", "The cost of the loss", "model"),
        ),
        Section(
            "Which model wins where",
            guide="A strong colour is a clear winner. A pale one is a tie, and names the simplest of the tied models.",
            charts=partial(_map, result),
        ),
        Section(
            "Scores as variables go missing",
            "Cross-entropy, of which lower is better. The share is the majority's.",
            _grid(result),
            brief=True,
            guide="Variables are hidden at random. Lines are means over the repeats, and bands reach one standard "
            "deviation. Compare models within a panel, because unbalanced choices are easier to predict.",
            charts=partial(_curves, result),
        ),
        Section(
            "Banded variables and less training data",
            guide="How cross-entropy changes when measurements are cut into bands, or there are fewer choices to "
            "learn from. Further right is worse.",
            charts=partial(_harder, result),
        ),
        Section(
            "What losing each variable costs",
            "The rise in cross-entropy, with its 95% interval.",
            _ranking(result),
            brief=True,
            guide="Each variable is hidden alone, the dearest first. Where a line crosses zero, the model does not "
            "clearly miss it.",
            charts=partial(_costs, result, "ranking", "The cost of losing one variable", "variable"),
        ),
        Section(
            "How coefficients drift",
            guide="A coefficient takes over the effect of related variables that are hidden. The further it is from"
            " its value with all variables, the more the loss biases it. Bands and bars cover the range over "
            "the fits.",
            charts=partial(_drift, result),
        ),
    )
    return Page(
        "What happens when variables are missing?",
        f"{counted(len(choices), 'choice')} in {choices.source}, {counted(len(result.variables), 'variable')}; "
        f"{result.splits.description}",
        result.guideline,
        sections,
        lambda: (
            {"Variables": listed(result.variables, 200)}
            | validation_facts(choices, result.recipes, result.splits, result.seed)
        ),
        result.notes,
        lambda: {name: getattr(result, name) for name in _TABLES},
        {"With every variable": change["with"]["use"], "After the loss": change["without"]["use"]} if change else {},
        sweep=True,
    )


def _usual(table: pl.DataFrame) -> pl.DataFrame:
    """The conditions with the most training data and no bands."""
    return table.filter(discrete=False, size=table["size"].max()).sort("share", "variables", maintain_order=True)


def _costs(result: Stress, name: str, title: str, rows: str) -> Iterator[Chart]:
    if series := by_model(getattr(result, name), palette(result.recipes), rows, "cost", "low", "high"):
        yield Chart(name, title, dots(series, "Rise in cross-entropy", legend=rows != "model"))


def _map(result: Stress) -> Iterator[Chart]:
    if not len(result.winners) or len(result.recipes) < 2:
        return
    names, cells = list(result.recipes), {}
    colours = [style.tint(opacity) for style in palette(names).values() for opacity in (0.22, 1)]
    for row in _usual(result.winners).to_dicts():
        text = row["best"] if row["clear"] else f"tie: {row['use']}"
        cells[str(row["variables"]), f"{row['share']:.1%}"] = (2 * names.index(row["use"]) + row["clear"], text)
    axes = (sorted({row for row, _ in cells}, key=int, reverse=True), list(dict.fromkeys(share for _, share in cells)))
    steps = [[number / (len(colours) - 1), colour] for number, colour in enumerate(colours)]
    scale = {"colorscale": steps, "zmin": 0, "zmax": len(colours) - 1}
    yield Chart("map", "The model to use", tiles(cells, axes, ("Variables kept", "The majority's share"), scale))


def _curves(result: Stress) -> Iterator[Chart]:
    for score, label in SCORE_NAMES.items() if len(result.winners) else ():
        for number, (share, rows) in enumerate(parts(_usual(result.cells), "share").items()):
            figure = lines(
                by_model(rows, palette(result.recipes), "variables", *spread(score)), "Variables kept", label
            )
            yield Chart(
                f"{score}_{share:.2f}" if number else score, f"At a majority share of {share:.0%}", figure, label
            )


def _harder(result: Stress) -> Iterator[Chart]:
    if not len(result.winners):
        return
    cells = result.cells.filter(variables=result.cells["variables"].max(), share=result.cells["share"][0])
    if len(cells) == len(usual := _usual(cells)):
        return
    rows = cells.join(usual.select("model", usual="cross_entropy"), on="model").filter(
        pl.col("discrete") | (pl.col("size") < pl.col("size").max())
    )
    rows = rows.sort("size", "discrete", descending=True)
    labels = [
        f"{count:,.0f} choices{', banded' * banded}" for count, banded in rows["training_choices", "discrete"].rows()
    ]
    series = by_model(
        rows.with_columns(label=pl.Series(labels)),
        palette(result.recipes),
        "label",
        pl.col("cross_entropy") - pl.col("usual"),
    )
    yield Chart("training", "Against the full, exact training data", dots(series, "Rise in cross-entropy"))


def _drift(result: Stress) -> Iterator[Chart]:
    styles, columns = palette(result.recipes), ("estimate", "lowest", "highest")
    for model, rows in parts(result.drift, "model").items():
        at_random = parts(rows.filter(pl.col("without").is_null()), "name")
        for number, (name, own) in enumerate(at_random.items()):
            series = [Series.of(model, styles[model], own, "variables", *columns)]
            if own["with_all"][0] is not None:
                series.append(Series.of("with all variables", REFERENCE, own, "variables", "with_all"))
            part = f" (part {number // _DRIFTS_AT_ONCE + 1})" * (len(at_random) > _DRIFTS_AT_ONCE)
            view = f"{model}, hidden at random{part}"
            yield Chart(f"drift_{model}_{name}", name, lines(series, "Variables kept", "Estimate"), view)
        for lost, own in parts(rows.filter(pl.col("without") != ""), "without").items():
            series = [
                Series.of("with all variables", REFERENCE, own, "name", "with_all"),
                Series.of(model, styles[model], own, "name", *columns),
            ]
            title = f"{model}, without {lost}"
            yield Chart(f"drift_{model}_without_{lost}", title, dots(series, "Estimate"), title)


def _grid(result: Stress) -> Listing | None:
    if not len(result.winners):
        return None
    keys = {name: f"score {number}" for number, name in enumerate(result.recipes)}
    scores = result.cells.with_columns(pl.col("model").replace_strict(keys)).pivot(
        "model", index=list(AXES), values="cross_entropy"
    )
    sizes = result.cells.group_by(AXES).agg(pl.first("training_choices"))
    table = result.winners.join(scores, on=AXES, maintain_order="left").join(sizes, on=AXES, maintain_order="left")
    columns: Columns = {
        "Share": ("share", ".0%"),
        "Variables": lambda row: f"{row['variables']}{' banded' * row['discrete']}",
        "Trained on": ("training_choices", ",.0f"),
        **{name: (key, ".4f") for name, key in keys.items()},
        "Winner": lambda row: (row["best"] if row["clear"] else "tie") * (len(keys) > 1),
    }
    return Listing.of(table, columns)


def _ranking(result: Stress) -> Listing:
    cost = interval("cost", "low", "high", "+.3f")
    rows = [
        [name, *("".join(map(cost, own.filter(model=model).to_dicts())) for model in result.recipes)]
        for name, own in parts(result.ranking, "variable").items()
    ]
    return Listing(("Variable", *result.recipes), rows)
