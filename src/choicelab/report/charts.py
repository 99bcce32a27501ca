"""The four kinds of chart that every report is drawn with."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from choicelab.report.page import Figure, parts
from choicelab.report.style import MUTED, Style, axis, distinctive, escaped, layout, wrapped

_MOST_MARKERS = 15  # on one line
MOST_LABELLED = 8  # columns of a heat map
_BLUES = [[0, "#f7fafc"], [0.5, "#9ecae1"], [0.62, "#4a94c4"], [1, "#08507e"]]
_DIVERGING = [[0, "#b2581b"], [0.5, "#ffffff"], [1, "#54428e"]]


@dataclass(frozen=True)
class Series:
    """Rows with the columns `at` and `value`, and for an interval `low` and `high`."""

    name: str
    style: Style
    rows: pl.DataFrame

    @classmethod
    def of(cls, name: str, style: Style, frame: pl.DataFrame, *columns: str | pl.Expr) -> Series:
        """The columns or expressions for at, value, low and high, in that order."""
        return cls(name, style, frame.select(**dict(zip(("at", "value", "low", "high"), columns, strict=False))))

    def numbers(self, column: str) -> list[float | None]:
        return _short(self.rows[column]) if column in self.rows.columns else [None] * len(self.rows)


def by_model(frame: pl.DataFrame, styles: Mapping[str, Style], *columns: str | pl.Expr) -> list[Series]:
    """A series for each model that has both rows and a style."""
    found = parts(frame, "model")
    return [Series.of(name, style, found[name], *columns) for name, style in styles.items() if name in found]


def spread(score: str) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
    """A sweep's mean score, and one standard deviation to either side."""
    mean, deviation = pl.col(score), pl.col(f"{score}_sd").fill_null(0)
    return mean, mean - deviation, mean + deviation


def _short(values: Iterable[float | None]) -> list[float | None]:
    return [float(f"{value:.5g}") if value is not None and math.isfinite(value) else None for value in values]


def _trace(series: Series, **more: Any) -> dict[str, Any]:
    colour, symbol, dash = series.style
    marker = {"color": colour, "symbol": symbol, "size": 6}
    common = {"name": wrapped(series.name, 36, 1), "legendgroup": escaped(series.name), "marker": marker}
    return {"type": "scatter", "line": {"color": colour, "dash": dash, "width": 2}} | common | more


def _bars(series: Series, **more: Any) -> dict[str, Any]:
    if "low" not in series.rows.columns:
        return {"visible": False}
    value, low, high = (series.rows[name].cast(pl.Float64) for name in ("value", "low", "high"))
    sides = {"array": _short(high - value), "arrayminus": _short(value - low)}
    return {"type": "data", "width": 0, "thickness": 2, "color": series.style.colour} | sides | more


def _categories(labels: Sequence[str], width: int = 20, most: int = 3, **more: Any) -> dict[str, Any]:
    """The ticks have their own text, so that labels which are alike once cut short stay apart."""
    ticks = {
        "tickvals": list(range(len(labels))),
        "ticktext": [wrapped(label, width, most) for label in distinctive(labels)],
    }
    return axis(showgrid=False, ticks="", ticklabelstandoff=6) | ticks | more


def _row_height(labels: Sequence[str]) -> int:
    return 28 + 12 * max((wrapped(label, 20, 3).count("<br>") for label in distinctive(labels)), default=0)


def dots(series: Sequence[Series], title: str, form: str = "", *, legend: bool = True) -> Figure:
    """A row for each label in `at`, with a dot and an interval for each series, measured from zero."""
    labels = list(dict.fromkeys(label for each in series for label in each.rows["at"]))
    places, traces = {label: place for place, label in enumerate(labels)}, []
    abreast = len(series) if legend else 1
    for number, each in enumerate(series):
        shift = (number - (abreast - 1) / 2) * 0.64 / abreast if legend else 0
        hover = f"%{{text}}<br>%{{x:{form or '.4g'}}}<extra>{'%{fullData.name}' * legend}</extra>"
        trace = _trace(
            each, mode="markers", cliponaxis=False, x=each.numbers("value"), error_x=_bars(each), hovertemplate=hover
        )
        trace["marker"] |= {"size": 9} | ({"size": 13, "line": {"width": 2}} if "open" in each.style.symbol else {})
        at = each.rows["at"].to_list()
        traces.append(trace | {"y": [places[label] + shift for label in at], "text": list(map(escaped, at))})
    across = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "layer": "below", "line": {"width": 0}}
    stripes = [
        across | {"y0": row - 0.5, "y1": row + 0.5, "fillcolor": "rgba(90,104,118,0.06)"}
        for row in range(0, len(labels), 2)
    ]
    keyed = legend and len(series) > 1
    look = layout(
        70 + 30 * keyed + len(labels) * max(_row_height(labels), 12 * abreast),
        xaxis=axis(title, form, zeroline=True, zerolinecolor=MUTED, rangemode="tozero", nticks=7),
        yaxis=_categories(labels, range=[len(labels) - 0.5, -0.5]),
        showlegend=keyed,
        shapes=stripes,
    )
    return {"data": traces, "layout": look}


def lines(series: Sequence[Series], x: str, y: str, x_form: str = "", y_form: str = "") -> Figure:
    """A line for each series, in a band where it has an interval."""
    bands, traces = [], []
    hover = f"%{{x}}: %{{y:{y_form.replace('.0', '.1') or '.4g'}}}<extra>%{{fullData.name}}</extra>"
    for each in series:
        each = Series(each.name, each.style, each.rows.drop_nulls("value").sort("at"))
        at = each.numbers("at")
        if "low" in each.rows.columns:
            outline = {"x": at + at[::-1], "y": each.numbers("high") + each.numbers("low")[::-1], "mode": "none"}
            fill = {"fill": "toself", "fillcolor": each.style.tint(0.14), "hoverinfo": "skip", "showlegend": False}
            bands.append(_trace(each, **outline, **fill))
        marked = len(at) == 1 or (len(at) <= _MOST_MARKERS and each.style.dash != "dot")
        traces.append(
            _trace(each, x=at, y=each.numbers("value"), mode="lines" + "+markers" * marked, hovertemplate=hover)
        )
    look = layout(310, xaxis=axis(x, x_form), yaxis=axis(y, y_form), showlegend=True)
    return {"data": bands + traces, "layout": look}


def lines_3d(layers: Mapping[float, Sequence[Series]], x: str, y: str, z: str) -> Figure:
    """The series at each value of `y`, with upright bars for their intervals."""
    traces = []
    for number, (level, series) in enumerate(layers.items()):
        for each in series:
            points = {"x": each.numbers("at"), "y": [level] * len(each.rows), "z": each.numbers("value")}
            trace = _trace(each, type="scatter3d", mode="lines+markers", showlegend=number == 0, **points)
            trace["line"]["width"], trace["marker"] = 4, {"color": each.style.colour, "size": 2}
            hover = "%{x} variables, share %{y:.0%}: %{z:.3f}<extra>%{fullData.name}</extra>"
            traces.append(trace | {"error_z": _bars(each, color=each.style.pale, visible=True), "hovertemplate": hover})
    scene: dict[str, Any] = {
        f"{key}axis": {"title": {"text": text}, "gridcolor": "#ccd4dc"}
        for key, text in zip("xyz", (x, y, z), strict=True)
    }
    scene["yaxis"] |= {"tickvals": list(layers), "tickformat": ".0%"}
    scene |= {"camera": {"eye": {"x": 1.15, "y": -1.75, "z": 0.6}, "center": {"z": -0.15}}, "dragmode": "turntable"}
    scene |= {"aspectmode": "manual", "aspectratio": {"x": 1.3, "y": 1.1, "z": 0.85}}
    return {"data": traces, "layout": layout(500, scene=scene, dragmode="turntable")}


def heat_map(
    cells: Mapping[tuple[str, str], float],
    axes: tuple[Sequence[str], Sequence[str]],
    titles: tuple[str, str],
    form: str,
    reach: float | None = None,
) -> Figure:
    """Values by (row, column): shares, or with a `reach` that far to either side of zero."""
    scale = (
        {"colorscale": _DIVERGING, "zmin": -reach, "zmax": reach}
        if reach
        else {"colorscale": _BLUES, "zmin": 0, "zmax": max(cells.values()) if len(axes[1]) > MOST_LABELLED else 1}
    )
    figure = tiles(
        {key: (value, format(value, form.replace(".", "z."))) for key, value in cells.items()}, axes, titles, scale
    )
    key = {
        "thickness": 8,
        "outlinewidth": 0,
        "tickformat": form,
        "lenmode": "pixels",
        "len": 140,
        "y": 1,
        "yanchor": "top",
    }
    figure["data"][0] |= {"showscale": len(axes[1]) > MOST_LABELLED, "colorbar": key}
    return figure


def tiles(
    cells: Mapping[tuple[str, str], tuple[float, str]],
    axes: tuple[Sequence[str], Sequence[str]],
    titles: tuple[str, str],
    scale: Mapping[str, Any],
) -> Figure:
    """A number for the colour and a text, by (row, column). With many columns, the text shows only on hovering."""
    rows, columns = axes
    grid = [[cells.get((row, column), (None, "")) for column in columns] for row in rows]
    trace = {
        "type": "heatmap",
        "z": [_short(value for value, _ in line) for line in grid],
        "text": [[wrapped(text, 14, 3) for _, text in line] for line in grid],
        "texttemplate": "%{text}" * (len(columns) <= MOST_LABELLED),
        "textfont": {"size": 12},
        "hoverongaps": False,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    trace |= {"x": list(map(escaped, columns)), "y": list(map(escaped, rows))}
    trace |= {"hovertemplate": "%{y}<br>%{x}<br>%{text}<extra></extra>"}
    crowded = len(columns) > MOST_LABELLED
    across = _categories(columns, 12, 2 if len(columns) > 3 else 3, type="category", title=axis(titles[1])["title"])
    down = _categories(rows, type="category", autorange="reversed", title=axis(titles[0])["title"])
    across["tickvals"], down["tickvals"] = trace["x"], trace["y"]
    height = max(_row_height(rows), _row_height([text for _, text in cells.values()]), 40)
    if crowded:
        across |= {"ticktext": _categories(columns, 24, 1)["ticktext"], "tickangle": -90}
        down |= {"ticktext": _categories(rows, 24, 1)["ticktext"]}
        height = 22
    look = layout(90 + 110 * crowded + height * len(rows), xaxis=across, yaxis=down, meta={"wide": crowded})
    return {"data": [trace | dict(scale)], "layout": look}
