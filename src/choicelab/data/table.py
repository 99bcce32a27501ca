"""A user's table, whatever it came from, as named columns that know their rows in the source."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from choicelab.arrays import Floats, Integers
from choicelab.data import cells
from choicelab.data.files import read_file
from choicelab.data.frames import read_frame
from choicelab.data.sheet import Sheet
from choicelab.forking import require_working_thread_pools
from choicelab.messages import InputError, listed, say, suggestion
from choicelab.output import expand_path
from choicelab.spec.column import Column, label_key, select_distinct_labels
from choicelab.spec.writing import setting

# Codes that mean "missing": for every column, or for each named one.
MissingCodes = Sequence[float | str] | Mapping[str, Sequence[float | str]]

_UNREADABLE_TYPES = (pl.List, pl.Array, pl.Struct, pl.Object, pl.Binary)


@dataclass(frozen=True)
class Table:
    """`name` and `rows` are for messages: the file's name and each row's number as an editor shows it."""

    sheet: Sheet
    name: str
    missing_codes: MissingCodes = ()
    # How a column is written is inferred from all the rows that were read, and shared by the views of one table.
    _whole: Sheet | None = field(default=None, repr=False)
    forms: dict[str, tuple[cells.Form, ...]] = field(default_factory=dict, repr=False)
    _columns: dict[str, Column] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(cls, source: Any, missing_codes: MissingCodes = (), names: Collection[str] | None = None) -> Table:
        """From a path, a pandas or Polars frame, a mapping of names to arrays, or another `Table`.

        With `names`, other columns may be left out.
        """
        if isinstance(source, Table):
            same = missing_codes == source.missing_codes
            return source if same else replace(source, missing_codes=missing_codes, forms={})
        name, parts = open_source(source, names, None)
        return cls(stack_sheets(list(parts)), name, missing_codes)

    @classmethod
    def head(cls, source: Any, missing_codes: MissingCodes = ()) -> Table:
        """The first row, if there is one. Of delimited text and Parquet only the start is read."""
        name, parts = open_source(source, None, 0)
        first = next(parts)
        filled = next((part for part in chain([first], parts) if len(part.rows)), first)
        return cls(filled.take(slice(1)), name, missing_codes)

    @property
    def frame(self) -> pl.DataFrame:
        """The cells as they were read. `column` says what they mean."""
        return self.sheet.frame

    @property
    def rows(self) -> Integers:
        return self.sheet.rows

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.names)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self._known

    def take(self, rows: Integers | slice) -> Self:
        return replace(self, sheet=self.sheet.take(rows), _whole=self._whole or self.sheet)

    @property
    def whole(self) -> Table:
        """All the rows that were read, before any were left out."""
        return self if self._whole is None else replace(self, sheet=self._whole, _whole=None)

    def followed_by(self, other: Table) -> Table:
        """This part of a source and the next as one table."""
        return replace(other, sheet=stack_sheets([self.sheet, other.sheet]), _whole=None)

    def detach(self) -> Table:
        """Return these rows without the reference that keeps all the rows of their source in memory."""
        return replace(self, _whole=None)

    def column(self, name: str) -> Column:
        """A column as numbers, dates, times or text with sorted levels. It is converted when first asked for."""
        if name not in self._columns:
            self._columns[name] = self._convert_column(name)
        return self._columns[name]

    def _convert_column(self, name: str) -> Column:
        series = self.series(name)
        if series.dtype.is_temporal():
            return _moments(series)
        if holds_numbers(series):
            return self._numbers(name, series if series.dtype.is_numeric() else series.cast(pl.Float64))
        return self._written(name)

    def categories(self, name: str) -> Column:
        """As `column`, but for ids and categories, where words among numbers (`1`, `2`, `3+`) make all of them text."""
        try:
            return self.column(name)
        except InputError:
            return cells.labels(self._text(name))

    def identities(self, names: Sequence[str]) -> Integers:
        """A number from 0 for each distinct combination of id columns, in sorted order; -1 where one is empty."""
        combined = None
        for name in names:
            ranks = pl.Series(self.categories(name).values, nan_to_null=True).rank("dense").cast(pl.Int64) - 1
            combined = ranks if combined is None else (combined * len(self) + ranks).rank("dense").cast(pl.Int64) - 1
        return np.zeros(len(self), np.int64) if combined is None else combined.fill_null(-1).to_numpy(writable=True)

    def series(self, name: str) -> pl.Series:
        """A column's cells as they were read."""
        if name not in self:
            raise InputError(f'{self.name} has no column "{name}". {suggestion(name, self.names)}')
        if name in self.sheet.repeated:
            raise InputError(f'{self.name} has more than one column named "{name}". Give each its own name.')
        series = self.frame.get_column(name)
        if _is_unreadable(series):
            raise InputError(f'{self.name}: column "{name}" holds {series.dtype}. Give one number or label a row.')
        return series

    def _codes(self, name: str) -> Sequence[float | str]:
        return self.missing_codes.get(name, ()) if isinstance(self.missing_codes, Mapping) else self.missing_codes

    def _text(self, name: str) -> pl.Series:
        return cells.tidy(self.series(name).cast(pl.String), self._codes(name))

    def _numbers(self, name: str, numbers: pl.Series) -> Column:
        """Integers too long for a float are ids, and stay apart as text."""
        values = np.asarray(numbers.to_numpy(), np.float64)
        if not self.frame[name].dtype.is_float() and not cells.exact(values):
            text = self._text(name)
            if text.str.contains(r"^[-+]?\d+$").all():
                return cells.labels(text)
        return self._apply_codes(name, values, self.sheet.value_labels.get(name, {}))

    def _apply_codes(self, name: str, values: Floats, value_labels: Mapping[float, str]) -> Column:
        """Return a column with NaN for its missing codes, given as numbers or as labels, and with its value labels."""
        codes = self._codes(name)
        if not codes and not value_labels:
            return Column(values)
        numeric_labels = {code: label for code, label in value_labels.items() if cells.numeric([code])}
        keys = {label_key(str(code)) for code in codes}
        missing = cells.numeric([*codes, *(code for code, label in numeric_labels.items() if label_key(label) in keys)])
        if missing and (is_missing := np.isin(values, missing)).any():
            values = np.where(is_missing, np.nan, values)
        return Column(values, value_labels=select_distinct_labels(numeric_labels))

    def infer_forms(self, name: str, default_form: cells.Form | None) -> tuple[cells.Form, ...]:
        """Narrow down and return the `forms` of a column. `default_form` decides where its cells do not."""
        forms = self.forms.get(name, cells.FORMS)
        if len(forms) == 1:
            return forms
        series = (self._whole or self.sheet).frame[name]
        if series.dtype.is_temporal() or _is_unreadable(series):
            return forms
        if holds_numbers(series):
            self.forms[name] = (cells.POINT,) if series.count() and forms == cells.FORMS else forms
            return self.forms[name]
        text = cells.tidy(series.cast(pl.String), self._codes(name))
        is_first_inference = forms == cells.FORMS
        forms = cells.narrow(text, forms, default_form)
        if is_first_inference and forms == (cells.TEXT,) and (unit := self._find_unit(name, text)):
            forms = cells.forms_with(unit, text, default_form)
            reading = "with 10% as 0.1" if unit == "%" else f'without the "{unit}"'
            say(f'{self.name}: "{name}" is read as numbers, {reading}.')
        self.forms[name] = forms
        return forms

    def _find_unit(self, name: str, text: pl.Series) -> str | None:
        return cells.unit_of(text)

    def list_units(self, name: str) -> list[str]:
        """Return the unit, or else the currency signs, that the cells of a converted column were written with."""
        if name not in self.forms or self.forms[name][0].kind != "number" or holds_numbers(self.series(name)):
            return []
        if unit := self.forms[name][0].unit:
            return [unit]
        return self.series(name).cast(pl.String).str.extract(r"(\p{Sc})").drop_nulls().unique().sort().to_list()

    def is_ambiguous(self, name: str) -> bool:
        """Return whether the `forms` that remain for a column give different values for one of its cells."""
        first, *others = self.forms.get(name, (cells.TEXT,))
        if not others or name in self.sheet.repeated or holds_numbers(self.series(name)):
            return False
        text = self._text(name).unique()
        values = first.read(text)
        return any(other.read(text).ne_missing(values).any() for other in others)

    def _written(self, name: str) -> Column:
        text = self._text(name)
        forms = self.infer_forms(name, self.sheet.usual_numbers)
        form, *others = forms
        if form == cells.TEXT:
            return cells.labels(text)
        values = form.read(text)
        if (stray := values.is_null() & text.is_not_null()).any():
            expected = form.description if not others else f"a {form.kind}"
            expected = f"a number in {form.unit}" if form.unit else expected
            codes = [*self._codes(name), text.filter(stray)[0][:60]]
            declared = {**self.missing_codes, name: codes} if isinstance(self.missing_codes, Mapping) else codes
            remedy = (
                f'Correct it or, if it means "no value", declare: {setting("missing_codes", declared)}. '
                f"If the column holds categories, declare: {setting('categorical', [name])}"
            )
            raise self._fault(name, text, stray, f"is not {expected} like the rest of the column. {remedy}")
        for other in others:
            if (unsure := other.read(text).ne_missing(values)).any():
                remedy = "dates as 2024-01-31" if form.kind == "date" else "numbers with no thousands mark, as 1234.50"
                problem = (
                    f"may be {form.description} or {other.description}. Write {remedy}, in a comma-separated file."
                )
                raise self._fault(name, text, unsure, problem)
        return self._numbers(name, values) if form.kind == "number" else Column(values.to_numpy(), form.kind)

    def _fault(self, name: str, text: pl.Series, where: pl.Series, problem: str) -> InputError:
        rows = self.rows[where.to_numpy()]
        count = f"{len(rows):,} cells, " if len(rows) > 1 else ""
        place = f'{self.name}, column "{name}" ({count}{at_rows(rows)})'
        return InputError(f'{place}: "{text.filter(where)[0][:60]}" {problem}')


def open_source(
    source: Any, names: Collection[str] | None, size: int | None, verbatim: Collection[str] = ()
) -> tuple[str, Iterator[Sheet]]:
    """Return the source's name for messages, and its rows in parts. `size` is a hint for the rows in a part."""
    require_working_thread_pools()
    if isinstance(source, Table):
        return source.name, iter([source.sheet])
    if isinstance(source, str | os.PathLike):
        return Path(source).name, read_file(expand_path(source), names, size, verbatim)
    return "the table", read_frame(source, names, size)


def stack_sheets(parts: list[Sheet]) -> Sheet:
    """One sheet from consecutive parts. A column that is text in any of them is text in all."""
    parts = [part for part in parts if len(part.rows)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    text = {series.name for part in parts for series in part.frame if series.dtype == pl.String}
    frames = [
        part.frame.with_columns(
            series.cast(pl.String).str.strip_suffix(".0")
            for series in part.frame
            if series.name in text and series.dtype != pl.String
        )
        for part in parts
    ]
    return replace(parts[0], frame=pl.concat(frames), rows=np.concatenate([part.rows for part in parts]))


def _is_unreadable(series: pl.Series) -> bool:
    return isinstance(series.dtype, _UNREADABLE_TYPES)


def holds_numbers(series: pl.Series) -> bool:
    """Return whether a series has a type that needs no parsing to give numbers."""
    return series.dtype.is_float() or series.dtype.is_integer() or series.dtype in (pl.Boolean, pl.Null)


def _moments(series: pl.Series) -> Column:
    if series.dtype in (pl.Time, pl.Duration):
        return Column((series.cast(pl.Duration("us")).dt.total_microseconds() / 3.6e9).to_numpy(), "time")
    local = series.dt.replace_time_zone(None) if series.dtype == pl.Datetime else series
    return Column((local.dt.epoch("us") / 8.64e10).to_numpy(), "date")


def at_rows(rows: Integers) -> str:
    """`row 36`, or `rows 36, 77, 112, ...`."""
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(np.sort(rows), 3)}"
