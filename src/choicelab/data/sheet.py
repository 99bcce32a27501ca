"""A grid of cells as people lay it out: title rows, a header, empty rows, a total."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_high

import polars as pl

from choicelab.arrays import Integers
from choicelab.data.cells import POINT, Form
from choicelab.messages import InputError
from choicelab.spec.column import label_key

Records = Sequence[Sequence[str]]
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Sheet:
    """Cells as they were read, each row's number in the source, and what the source says about its columns."""

    frame: pl.DataFrame
    rows: Integers
    usual_numbers: Form | None = POINT
    repeated: frozenset[str] = frozenset()
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)

    def take(self, rows: Integers | slice) -> Sheet:
        return replace(self, frame=self.frame[rows], rows=self.rows[rows])

    def rename_columns(self, renames: Mapping[str, str]) -> Sheet:
        """Return the sheet with each column that is a key of `renames` named by its value."""
        if not renames:
            return self
        return replace(
            self,
            frame=pl.DataFrame([series.alias(renames.get(series.name, series.name)) for series in self.frame]),
            repeated=frozenset(renames.get(name, name) for name in self.repeated),
            value_labels={renames.get(name, name): labels for name, labels in self.value_labels.items()},
        )


def header_position(records: Records) -> int:
    """Which of a file's first records names the columns: the fullest one above the first full row with a number."""
    filled = [[cell.strip() for cell in record if cell.strip()] for record in records]
    if not any(filled):
        raise InputError("the file is empty. Export the table again.")
    usual = median_high(len(cells) for cells in filled if cells)
    above: list[int] = []
    for position, cells in enumerate(filled):
        numbers = [isinstance(label_key(cell.replace(",", ".")), float) for cell in cells]
        if len(cells) >= usual and any(numbers):
            if not above and all(numbers):
                raise InputError(f"row {position + 1} holds numbers, not column names. Add a row of names above it.")
            above = above or [position]
            break
        if 2 * len(cells) > usual or (cells and usual == 2 and not records[position][0]):
            above.append(position)
    return max(above, key=lambda position: len(filled[position]))


def named(sheet: Sheet, header: Sequence[str]) -> Sheet:
    """Name the columns, and drop those with no name, such as the row index that R writes."""
    names = [" ".join(name.split()) for name in header]
    columns = {name: series.alias(name) for name, series in zip(names, sheet.frame, strict=True) if name}
    repeated = frozenset(name for name, count in Counter(names).items() if count > 1)
    return replace(sheet, frame=pl.DataFrame(list(columns.values())), repeated=repeated)


def empty_rows(frame: pl.DataFrame) -> pl.Series:
    """Flags for the rows that hold nothing but spaces."""
    if any(series.dtype != pl.String and not series.null_count() for series in frame):
        return pl.repeat(False, len(frame), eager=True)
    text = pl.col(pl.String).str.strip_chars().fill_null("") == ""
    return frame.select(pl.all_horizontal(text, pl.exclude(pl.String).is_null())).to_series()


def data_rows(sheet: Sheet) -> Sheet:
    """Leave out empty rows, and refuse a closing row of totals, which would pass for one more choice."""
    if (empty := empty_rows(sheet.frame)).any():
        sheet = sheet.take((~empty).to_numpy().nonzero()[0])
    for series in sheet.frame if len(sheet.rows) else ():
        if isinstance(last := series[-1], str) and last.strip(" :").lower() in _TOTALS:
            if (series == last).sum() == 1:
                raise InputError(f'row {sheet.rows[-1]} is a row of totals ("{last}"), not of data. Delete that row.')
            break
    return sheet
