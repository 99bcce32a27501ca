"""From a path to cells, whatever program wrote the file."""

import csv
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from choicelab.data.delimited import read_delimited
from choicelab.data.frames import read_frame
from choicelab.data.sheet import Sheet, data_rows, header_position, named
from choicelab.messages import InputError, located, needs_extra, say, suggestion


def read_file(
    path: Path, names: Collection[str] | None, size: int | None, verbatim: Collection[str]
) -> Iterator[Sheet]:
    """At least one part, with at least the columns in `names`. Parquet comes `size` rows at a time."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a table in it.")
    if not path.exists():
        beside = [other.name for other in path.parent.glob("*") if other.suffix == path.suffix]
        raise InputError(f"There is no file {path}. {suggestion(path.name, beside) if beside else 'Check the path.'}")
    suffix = path.suffix.lower()
    with located(path.name):
        try:
            if suffix in (".parquet", ".pq"):
                yield from read_frame(pl.scan_parquet(path, glob=False), names, size, first_row=1)
            elif suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
                yield _workbook(path)
            elif suffix in (".dta", ".sav", ".zsav"):
                yield _labelled(path, "stata" if suffix == ".dta" else "spss")
            else:
                yield from read_delimited(path, names, verbatim)
        except UnicodeError as error:
            raise InputError(f"the file mixes text encodings ({error}). Save it as CSV in UTF-8.") from None
        except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
            raise _unreadable(error) from None


def _unreadable(error: Exception) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"the file cannot be read ({reason}). Check that it is whole and has the right extension.")


def _workbook(path: Path) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        tops = {}
        for title in book.sheet_names:
            tops[title] = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=200, dtypes="string").to_polars()
            if min(tops[title].shape) > 1:
                break
        else:  # a cover sheet has one row or one column, but so may the only table
            title = max(tops, key=lambda title: len(tops[title]))
        top = tops[title]
        records = top.fill_null("").rows()
        position = header_position(records)
        frame = book.load_sheet(title, header_row=position, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        raise _unreadable(error) from None
    if len(book.sheet_names) > 1:
        say(f'{path.name} has several sheets. The table is read from "{title}".')
    # A spreadsheet stores a time of day as a moment on its day zero.
    clocks = [s.dt.time() for s in frame if s.dtype == pl.Datetime and (s.dt.year() < 1900).all() and s.count()]
    return named(data_rows(Sheet(frame.with_columns(clocks), np.arange(len(frame)) + position + 2)), records[position])


def _labelled(path: Path, extra: str) -> Sheet:
    try:
        import pyreadstat
    except ImportError:
        raise needs_extra("this format", extra) from None
    try:
        columns, about = (pyreadstat.read_dta if extra == "stata" else pyreadstat.read_sav)(path, output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise _unreadable(error) from None
    return replace(next(read_frame(columns, None, None, first_row=1)), value_labels=about.variable_value_labels)
