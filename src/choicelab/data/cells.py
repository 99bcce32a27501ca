"""What cells of text mean: numbers with or without a unit, dates, times of day or labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from choicelab.spec.column import Column, Kind, label_key, number_label

EMPTY = ["", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
EXACT_INTEGERS = 2**53
CELL = pl.col("cell")
_CLOCK = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([AaPp][Mm])?(?:Z|UTC|[+-]\d\d:?\d\d)?$"
_MONEY = "chf|eur|usd|gbp|sek|nok|dkk|kr|fr"
_USUAL_UNIT = re.compile(
    rf"%|s|secs?|mins?|minutes?|h|hrs?|hours?|days?|years?|yrs?|m|km|mi|miles?|km/h|mph|kg|{_MONEY}"
)
_NUMBER = r"[-+]?\d[\d.,' ]*"
_MANY_VALUES = 12


@dataclass(frozen=True)
class Form:
    """One way of writing values. `parse` gives null for a cell that is not written that way."""

    kind: Kind
    description: str
    parse: pl.Expr = field(compare=False)
    unit: str = ""

    def read(self, cells: pl.Series) -> pl.Series:
        return (without_unit(cells, self.unit) if self.unit else cells).to_frame("cell").select(self.parse).to_series()


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    """Null for a cell in another unit or in none, so that it is reported. Zero needs no unit."""
    pattern = rf"(?i)^{unit}\.? ?| ?{unit}\.?$"
    bare = pl.when(CELL.str.contains(pattern) | (CELL == "0")).then(CELL.str.replace(pattern, ""))
    return cells.to_frame("cell").select(bare).to_series()


def _number(mark: str, thousands: str) -> pl.Expr:
    cell = CELL.str.replace_all("\N{MINUS SIGN}", "-").str.replace(r" ?\p{Sc} ?", "")
    grouped = cell.str.contains(rf"^[-+]?[1-9]\d{{0,2}}(\d?([{thousands}]\d\d)*)([{thousands}]\d{{3}})+([{mark}]\d*)?$")
    plain = pl.when(grouped).then(cell.str.replace_all(f"[{thousands}]", "")).otherwise(cell)
    if mark == ",":
        plain = pl.when(~plain.str.contains(".", literal=True)).then(plain.str.replace(",", "."))
    return plain.cast(pl.Float64, strict=False)


def _hours(prefix: str) -> pl.Expr:
    hour, minute, second, half = (CELL.str.extract(prefix + _CLOCK, group) for group in (1, 2, 3, 4))
    hour, minute, second = (part.cast(pl.Float64, strict=False) for part in (hour, minute, second))
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * half.str.contains("[Pp]").cast(pl.Float64))
    return hour + minute / 60 + second.fill_null(0) / 3600


def _date(description: str, *layouts: tuple[str, str]) -> Form:
    days = [
        CELL.str.extract(f"^({pattern})(?:$|[T ]{_CLOCK})")
        .str.replace_all("[-/., ]+", "-")
        .str.to_date(f, strict=False)
        for pattern, f in layouts
    ]
    return Form("date", description, pl.coalesce(days).cast(pl.Float64) + _hours("[T ]").fill_null(0) / 24)


TEXT = Form("text", "a label", CELL)
POINT = Form("number", "a number with a decimal point", _number(".", ", '\N{RIGHT SINGLE QUOTATION MARK}"))
COMMA = Form("number", "a number with a decimal comma", _number(",", ". '\N{RIGHT SINGLE QUOTATION MARK}"))
_TRUTH = CELL.str.to_lowercase().replace_strict({"true": 1.0, "false": 0.0}, default=None, return_dtype=pl.Float64)
_UNMISTAKABLE = (
    (r"\d{4}[-/.]\d\d?[-/.]\d\d?", "%Y-%m-%d"),
    (r"\d\d?\.\d\d?\.\d{4}", "%d-%m-%Y"),
    (r"\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}", "%d-%B-%Y"),
    (r"[A-Za-z]{3,9} \d\d?,? \d{4}", "%B-%d-%Y"),
)
_LONG_YEAR, _SHORT_YEAR = r"\d\d?[-/]\d\d?[-/]\d{4}", r"\d\d?/\d\d?/\d\d"
_MORE_THAN_A_WORD = r"(?i)^([^a-z]|true|false|inf|nan|[a-z]{3,9} \d\d?,? \d)"  # any cell that a form can read
DAY_FIRST = _date(
    "a date with the day before the month", *_UNMISTAKABLE, (_LONG_YEAR, "%d-%m-%Y"), (_SHORT_YEAR, "%d-%m-%y")
)
MONTH_FIRST = _date(
    "a date with the month before the day", *_UNMISTAKABLE, (_LONG_YEAR, "%m-%d-%Y"), (_SHORT_YEAR, "%m-%d-%y")
)
FORMS = (
    POINT,
    COMMA,
    Form("number", "TRUE or FALSE", _TRUTH),
    Form("time", "a time of day", _hours("^")),
    DAY_FIRST,
    MONTH_FIRST,
)


def tidy(cells: pl.Series, missing_codes: Sequence[float | str] = ()) -> pl.Series:
    """Cells without stray spaces, and null where they are empty or hold a missing-value code."""
    cell = CELL
    # Unicode normalisation is slow, and most columns are plain ASCII.
    if cells.str.contains(r"[^ -~]|  |^ | $").any():
        cell = cell.str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    empty = CELL.is_in(EMPTY)
    if missing_codes:
        words = [
            " ".join(code.split()).lower() if isinstance(code, str) else number_label(code) for code in missing_codes
        ]
        empty |= CELL.str.to_lowercase().is_in(words) | CELL.cast(pl.Float64, strict=False).is_in(
            numeric(missing_codes)
        )
    return cells.to_frame("cell").select(cell).select(pl.when(~empty.fill_null(False)).then(CELL)).to_series()


def numeric(codes: Sequence[float | str]) -> list[float]:
    """Those of the codes that are numbers."""
    return [key for code in codes if isinstance(key := label_key(str(code)), float)]


def narrow(cells: pl.Series, forms: tuple[Form, ...], usual: Form | None) -> tuple[Form, ...]:
    """Those of `forms` that read most of the tidy cells. `usual` settles 1,234 where the cells themselves do not."""
    cells = cells.drop_nulls()
    if cells.is_empty():
        return forms
    if forms == FORMS:
        sample = cells.gather_every(len(cells) // 2000 + 1)
        if not sample.str.contains(_MORE_THAN_A_WORD).any():  # trying every form takes milliseconds
            return (TEXT,)
        # Counting distinct values as well keeps a column numeric when one word stands for most of its cells.
        forms = tuple(form for form in forms if any(_reads_half(form, part) for part in (sample, sample.unique())))
    if len(forms) > 1:
        distinct = cells.unique()
        unread = [form.read(distinct).null_count() for form in forms]
        forms = tuple(form for form, count in zip(forms, unread, strict=True) if count == min(unread))
    if usual in forms and usual and cells.str.contains("[.,]").any():
        return (usual,)
    return forms or (TEXT,)


def _reads_half(form: Form, cells: pl.Series) -> bool:
    return 2 * form.read(cells).null_count() <= len(cells)


def unit_of(cells: pl.Series) -> str | None:
    """The unit of most cells. An unusual one counts only with many values, as `1st` and `4 door` are labels."""
    cells = cells.drop_nulls()
    sample = cells.gather_every(len(cells) // 2000 + 1).str.to_lowercase()
    if not sample.str.contains(rf"^({_MONEY})?\.? ?[-+]?[0-9]").any():
        return None
    units = sample.str.extract(rf"^{_NUMBER}(%|\p{{L}}[\p{{L}}/]*)\.?$")
    units = units.fill_null(sample.str.extract(rf"^({_MONEY})\.? ?{_NUMBER}$"))
    if 2 * units.count() <= len(sample):
        return None
    unit = units.drop_nulls().mode().sort()[0]
    many = units.drop_nulls().n_unique() == 1 and sample.n_unique() > _MANY_VALUES
    return unit if many or _USUAL_UNIT.fullmatch(unit) else None


def forms_with(unit: str, cells: pl.Series, usual: Form | None) -> tuple[Form, ...]:
    """How the numbers may be written."""
    forms = narrow(without_unit(cells, unit), (POINT, COMMA), usual)
    return tuple(replace(form, unit=unit, parse=form.parse / 100 if unit == "%" else form.parse) for form in forms)


def labels(cells: pl.Series) -> Column:
    """Tidy cells as sorted levels. Spellings that differ only in letter case become the most common of them."""
    spellings = (
        cells.drop_nulls()
        .alias("cell")
        .value_counts()
        .sort(["count", "cell"], descending=True)
        .with_columns(level=CELL.first().over(CELL.str.normalize("NFKC").str.to_lowercase()))
        .with_columns(code=pl.col("level").rank("dense").cast(pl.Float64) - 1)
    )
    codes = cells.to_frame("cell").join(spellings.select("cell", "code"), on="cell", how="left", maintain_order="left")
    return Column(np.asarray(codes["code"].to_numpy()), "text", tuple(spellings["level"].unique().sort().to_list()))


def exact(values: np.ndarray) -> bool:
    """Whether float64 tells all these whole numbers apart."""
    ends = (np.fmin.reduce(values), np.fmax.reduce(values)) if len(values) else ()
    return not any(abs(float(end)) >= EXACT_INTEGERS for end in ends)
