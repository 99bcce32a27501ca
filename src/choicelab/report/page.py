"""What a result has to say, before it is laid out for a terminal, a browser or a notebook."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

# How a column is shown: a format for the column of that name, or a function of the whole row.
Cell = Callable[[dict[str, Any]], str]
Shown = tuple[str, str] | Cell
Columns = Mapping[str, Shown]
Figure = dict[str, Any]  # Plotly's JSON, which is far quicker to build than its objects


@dataclass(frozen=True)
class Listing:
    """A table whose cells are already text."""

    header: tuple[str, ...]
    rows: list[list[str]]

    @classmethod
    def of(cls, frame: pl.DataFrame, columns: Columns) -> Listing:
        """From a heading for each column. Those that the frame lacks, or that would be empty, are left out."""
        records = frame.to_dicts()
        cells = {heading: [_text(row, shown) for row in records] for heading, shown in columns.items()}
        kept = [heading for heading, own in cells.items() if any(own)]
        return cls(tuple(kept), [list(row) for row in zip(*map(cells.__getitem__, kept), strict=True)])

    @property
    def numeric(self) -> list[bool]:
        """The first column names the rows. Any other is of numbers if most of its cells are."""
        columns = [[text for text in column if text] for column in zip(*self.rows, strict=True)][1:]
        return [False, *(2 * sum(text[0] in "+-<0123456789" for text in own) > len(own) for own in columns)]


def _text(row: dict[str, Any], shown: Shown) -> str:
    if callable(shown):
        return shown(row)
    return "" if row.get(shown[0]) is None else format(row[shown[0]], shown[1])


def parts(frame: pl.DataFrame, key: str) -> dict[Any, pl.DataFrame]:
    """The rows for each value of a column, in order. A table without rows need not have the column."""
    return {value: rows for (value,), rows in frame.group_by(key, maintain_order=True)} if len(frame) else {}


def interval(value: str, low: str, high: str, form: str) -> Cell:
    """`0.12 (0.08 to 0.16)`, or the value alone where there is no interval."""

    def shown(row: dict[str, Any]) -> str:
        if row.get(value) is None or row.get(low) is None or format(row[low], form) == format(row[high], form):
            return _text(row, (value, form))
        return f"{row[value]:{form}} ({row[low]:{form}} to {row[high]:{form}})"

    return shown


@dataclass(frozen=True)
class Chart:
    """`name` is for `plot`. A section shows the charts of one `view` at a time. `flat` stands in for a 3D chart."""

    name: str
    title: str
    figure: Figure
    view: str = ""
    flat: tuple[Chart, ...] = ()


@dataclass(frozen=True)
class Section:
    """A piece of evidence. Terminals and notebooks show only those that are `brief`, and never build their charts.

    `text` goes with the table, and `guide` says how to read the charts.
    """

    title: str
    text: str = ""
    listing: Listing | None = None
    brief: bool = False
    guide: str = ""
    charts: Callable[[], Iterable[Chart]] = tuple


@dataclass(frozen=True)
class Page:
    """The `answer` comes first, in plain words, under its `highlights`. `facts` say how it was reached.

    `more` builds the sections that only a full report has, and `tables` are written as CSV.
    """

    title: str
    subtitle: str
    answer: tuple[str, ...]
    sections: tuple[Section, ...]
    facts: Callable[[], Mapping[str, str]] = dict
    notes: tuple[str, ...] = ()
    tables: Callable[[], Mapping[str, pl.DataFrame]] = dict
    highlights: Mapping[str, str] = field(default_factory=dict)
    more: Callable[[], Iterable[Section]] = tuple
    sweep: bool = False

    @property
    def brief(self) -> list[Section]:
        return [section for section in self.sections if section.brief and section.listing and section.listing.rows]

    def evidence(self) -> Iterator[tuple[Section, list[Chart]]]:
        """Every section that has something to show, with its charts."""
        for section in (*self.sections, *self.more()):
            charts = list(section.charts())
            if charts or (section.listing and section.listing.rows):
                yield section, charts
