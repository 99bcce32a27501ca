"""How charts look, and how users' names get into them as text."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from choicelab.report.page import Chart

INK, MUTED, RULE = "#1c2733", "#5a6876", "#e3e8ed"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"

# Okabe and Ito's colours for colour-blind readers, with Tol's indigo for their yellow, which is faint on white.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x", "triangle-down", "star")
_DASHES = ("solid", "dash", "dashdot")
_MARGIN = {"l": 10, "r": 14, "t": 10, "b": 10}
_LEGEND = {"orientation": "h", "xref": "container", "yref": "container", "x": 0, "y": 1, "yanchor": "top"}
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "{": "&#123;"})


class Style(NamedTuple):
    colour: str = _COLOURS[0]
    symbol: str = "circle"
    dash: str = "solid"

    def tint(self, opacity: float) -> str:
        red, green, blue = bytes.fromhex(self.colour[1:])
        return f"rgba({red},{green},{blue},{opacity})"

    @property
    def pale(self) -> str:
        """An opaque tint, for 3D charts."""
        return f"#{bytes((own + 255) // 2 for own in bytes.fromhex(self.colour[1:])).hex()}"


REFERENCE = Style(INK, "line-ns-open", "dot")


def palette(names: Iterable[str]) -> dict[str, Style]:
    """Once the colours run out they come round again, with other markers and dashes."""
    return {
        name: Style(
            _COLOURS[number % len(_COLOURS)],
            _SYMBOLS[number % len(_SYMBOLS)],
            _DASHES[number // len(_COLOURS) % len(_DASHES)],
        )
        for number, name in enumerate(dict.fromkeys(names))
    }


def escaped(text: object) -> str:
    """Plotly reads tags, `$formulas$` and `%{templates}` in its text, and decodes entities afterwards."""
    return str(text).translate(_ENTITIES)


def wrapped(text: object, width: int = 20, most: int = 2) -> str:
    """On at most so many lines. A longer text loses its middle, since names tend to differ at their ends."""
    lines = textwrap.wrap(str(text), width)
    if len(lines) > most:
        whole = " ".join(str(text).split())
        half = width // 2
        lines = [*lines[: most - 1], f"…{whole[1 - width :]}"] if most > 1 else [f"{whole[:half]}…{whole[-half:]}"]
    return "<br>".join(map(escaped, lines))


def distinctive(labels: Sequence[str]) -> list[str]:
    """Many long labels without the words that they all start or end with, but for one at the start."""
    if len(labels) <= 8 or max(map(len, labels)) <= 20:
        return list(labels)
    words = [label.split() for label in labels]

    def shared(lists: Iterable[Iterable[str]]) -> int:
        return len(list(takewhile(lambda own: len(set(own)) == 1, zip(*lists, strict=False))))

    start = max(shared(words) - 1, 0)
    end = shared(reversed(own[start + 1 :]) for own in words)
    return ["…" * bool(start) + " ".join(own[start : len(own) - end]) + "…" * bool(end) for own in words]


def axis(title: str = "", form: str = "", **more: Any) -> dict[str, Any]:
    heading = {"text": wrapped(title, 40), "standoff": 8, "font": {"size": 12, "color": MUTED}}
    return {"title": heading, "tickformat": form, "gridcolor": RULE, "zeroline": False, "automargin": True} | more


def titled(chart: Chart) -> dict[str, Any]:
    """The changes to a layout for a chart that stands alone, outside the report."""
    heading = {
        "text": escaped(chart.title),
        "x": 0.01,
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 14},
        "font": {"size": 15},
    }
    return {
        "title": heading,
        "height": chart.figure["layout"]["height"] + 50,
        "margin": _MARGIN | {"t": 50},
        "legend": _LEGEND | {"y": 0, "yanchor": "bottom"},
    }


def layout(height: int, **more: Any) -> dict[str, Any]:
    return {
        "height": height,
        "font": {"family": FONT, "size": 12, "color": INK},
        "margin": _MARGIN,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "legend": _LEGEND,
        "hovermode": "closest",
        "hoverlabel": {"namelength": -1},
        "dragmode": False,
    } | more
