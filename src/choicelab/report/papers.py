"""Side-by-side fits in the formats that papers are written in. Users' names stay text in each."""

import re

import polars as pl

from choicelab.frame import spreadsheet_safe
from choicelab.models.base import Fit
from choicelab.models.mixed import MixedFit
from choicelab.models.side_by_side import LEGEND, SideBySide

_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"\\text{name}{{}}" for sign, name in _NAMED.items()}
_LATEX |= {sign: f"{{{sign}}}" for sign in "[]*"} | dict.fromkeys("\n\r", " ")


def money_units(fit: Fit) -> str:
    """What a reader must know of a fit in willingness-to-pay space, and nothing for any other."""
    if not isinstance(fit, MixedFit) or fit.mixing.price is None:
        return ""
    price = fit.specification.names[fit.mixing.columns[fit.mixing.price]]
    return f"in willingness-to-pay space: every coefficient but {price} is in money, for one more unit."


def legend(table: SideBySide) -> str:
    spaces = [f"{name} is {units}" for name, fit in table.fits.items() if (units := money_units(fit))]
    return " ".join([LEGEND, *spaces])


def markdown(table: SideBySide) -> str:
    def line(cells: list[str]) -> str:
        return (
            "| " + " | ".join(re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(cell.split())) for cell in cells) + " |"
        )

    rule = "| :-- |" + " --: |" * len(table.fits)
    body, foot = map(line, table.estimates + table.statistics), line([legend(table)])[2:-2]
    return "\n".join([line(["", *table.fits]), rule, *body, "", foot, ""])


def latex(table: SideBySide) -> str:
    """A tabular for the booktabs package."""

    def text(cell: str) -> str:
        return cell.translate(str.maketrans(_LATEX))

    def number(cell: str) -> str:
        return re.sub(r"\*+", lambda stars: f"$^{{{stars[0]}}}$", re.sub("^-", "$-$", cell))

    def lines(rows: list[list[str]]) -> list[str]:
        return [" & ".join([text(name), *map(number, cells)]) + r" \\" for name, *cells in rows]

    head = [
        rf"\begin{{tabular}}{{l{'r' * len(table.fits)}}}",
        r"\toprule",
        " & ".join(["", *map(text, table.fits)]) + r" \\",
    ]
    body = [r"\midrule", *lines(table.estimates), r"\midrule", *lines(table.statistics), r"\bottomrule"]
    return "\n".join([*head, *body, r"\end{tabular}", "", rf"{{\footnotesize {text(legend(table))}}}", ""])


def numbers(table: SideBySide) -> pl.DataFrame:
    """A row for each parameter and statistic, with a column of estimates and one of errors for each fit."""
    rows: dict[str, dict[str, object]] = {}
    for model, fit in table.fits.items():
        for row in fit.parameters.to_dicts():
            rows.setdefault(row["name"], {}).update({model: row["estimate"], f"{model} se": row["se"]})
    for model, fit in table.fits.items():
        for name, value in fit.statistics.items():
            rows.setdefault(name, {})[model] = float(value)
    columns = [name for model in table.fits for name in (model, f"{model} se")]
    values = [pl.Series(column, [row.get(column) for row in rows.values()], pl.Float64) for column in columns]
    return pl.DataFrame([pl.Series("parameter", list(rows)), *values])


def csv(table: SideBySide) -> str:
    return spreadsheet_safe(numbers(table)).write_csv()
