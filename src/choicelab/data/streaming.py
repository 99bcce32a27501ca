"""A source of any size as consecutive tables, whose cells are read as they would be in the whole table."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from choicelab.data.cells import COMMA, FORMS, POINT, Form
from choicelab.data.sheet import Sheet
from choicelab.data.table import Table, open_source, stack_sheets

_MIN_PART_ROWS = 10_000  # from which the form of a column is first inferred, however small the chunks are


def read_chunks(
    source: Any,
    chunk_size: int,
    names: Collection[str] | None = None,
    verbatim_names: Collection[str] = (),
    build_table: Callable[[Sheet, str], Table] = Table,
    infers_forms: bool = True,
) -> Iterator[Table]:
    """Yield tables of `chunk_size` rows, the last one shorter, with those of `names` that the source has.

    Delimited text, Parquet and lazy frames are streamed. A source with no rows gives one empty table. Of delimited
    text, the columns `verbatim_names` keep their spelling, so that an id such as 007 can be written back.
    `build_table` makes a table from a sheet and the source's name.

    Number and date formats are inferred here, in the order of the rows, and each chunk gets its own copy of the result.
    It therefore does not matter which thread or process converts a chunk, or when. `infers_forms` turns that off.
    """
    read_parts = partial(_read_parts, source, max(chunk_size, _MIN_PART_ROWS), names, verbatim_names, build_table)
    forms: dict[str, tuple[Form, ...]] = {}
    scanned_names: set[str] = set()
    pending: list[Sheet] = []
    for part in read_parts():
        part = replace(part, forms=forms)
        open_names = [name for name in part.names if infers_forms and _can_narrow_forms(part, name)]
        for name in open_names:
            part.infer_forms(name, None)
        if ambiguous_names := {name for name in open_names if name not in scanned_names and part.is_ambiguous(name)}:
            _scan_for_forms(read_parts(), ambiguous_names, forms)
            scanned_names |= ambiguous_names
        pending.append(part.sheet)
        while sum(len(sheet.rows) for sheet in pending) > chunk_size:
            stacked = stack_sheets(pending)
            yield replace(part, sheet=stacked.take(slice(chunk_size)), forms=dict(forms))
            pending = [stacked.take(slice(chunk_size, None))]
    yield replace(part, sheet=stack_sheets(pending), forms=dict(forms))


def _can_narrow_forms(part: Table, name: str) -> bool:
    """A column of integers leaves the decimal mark open to the end, so a quick search spares it the inference."""
    forms = part.forms.get(name, FORMS)
    series = part.frame.get_column(name)
    if forms == (POINT, COMMA) and series.dtype == pl.String:
        return bool(series.str.contains("[.,]").any())
    return len(forms) > 1


def _read_parts(
    source: Any,
    size: int,
    names: Collection[str] | None,
    verbatim_names: Collection[str],
    build_table: Callable[[Sheet, str], Table],
) -> Iterator[Table]:
    source_name, sheets = open_source(source, names, size, verbatim_names)
    for sheet in sheets:
        columns = [series for series in sheet.frame if names is None or series.name in names]
        yield build_table(replace(sheet, frame=pl.DataFrame(columns or sheet.frame[:, :1])), source_name)


def _scan_for_forms(parts: Iterator[Table], names: set[str], forms: dict[str, tuple[Form, ...]]) -> None:
    """Read ahead until the `forms` of each of `names` are down to one, as a date such as 13/01/2024 makes them."""
    for part in parts:
        part = replace(part, forms=forms)
        remaining_counts = [len(part.infer_forms(name, None)) for name in names]
        if max(remaining_counts) == 1:
            return
