"""Agents' ids and the names of decisions as 64-bit keys, alike in every file format and integer type."""

import hashlib
from collections.abc import Sequence
from datetime import date, datetime, time
from functools import lru_cache
from itertools import pairwise

import numpy as np
import polars as pl

from choicelab.arrays import Floats, Integers
from choicelab.data.cells import DAY_FIRST, EXACT_INTEGERS, MONTH_FIRST, exact
from choicelab.data.table import Table, at_rows
from choicelab.kernels.compile import kernel
from choicelab.kernels.draws import Keys
from choicelab.kernels.hashing import STEP, mix
from choicelab.messages import InputError, counted
from choicelab.spec.column import label_key

# Text that parses as a number, but that no program writes for one: 1.10 follows 1.9, and 2E5 is a code.
NUMBER_LIKE_LABEL = r"\.\d*[1-9]0+$|\d[eE]\d+$"

_ISO_DATE = r"\d{4}-\d\d-\d\d"
_YEAR = r"(?:19|20)\d\d"
_OTHER_DATE = (
    rf"(?i)^(?:\d\d?[./]\d\d?[./]{_YEAR}|{_YEAR}[./]\d\d?[./]\d\d?"
    rf"|\d\d?[- ][a-z]{{3,9}}[- ]{_YEAR}|[a-z]{{3,9}} \d\d?,? {_YEAR})"
)
_NEEDS_NORMALISING = rf"(?i)^(?:true$|false$|{_ISO_DATE}[T ]\d|\d\d?:\d\d)|{_OTHER_DATE}"
_NORMALISATIONS = (
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
    (rf"^({_ISO_DATE})[T ](\d\d:\d\d[\d:.]*) ?(?:Z|UTC|[+-]\d\d:?\d\d)?$", "$1 $2"),
    (r"^(\d:\d\d)", "0$1"),
    (r"(:\d\d\.\d*?)0*$", "$1"),
    (r"(\d\d:\d\d:\d\d)\.$", "$1"),
    (r"(\d\d:\d\d):00$", "$1"),
    (rf"^({_ISO_DATE}) 00:00$", "$1"),
)


@lru_cache(maxsize=4096)
def compute_salt(*parts: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()))


def format_key(key: object) -> str:
    """Return the text that stands for the `key` of a draw. Equal numbers give the same text, whatever their type."""
    return str(label_key(str(_normalise_key(key))))


def _normalise_key(key: object) -> object:
    if isinstance(key, np.datetime64):
        key = key.astype("datetime64[us]")
    match key.tolist() if isinstance(key, np.generic | np.ndarray) else key:
        case tuple(parts) | list(parts):
            return tuple(map(_normalise_key, parts))
        case int(number) | float(number) if number.is_integer():
            return int(number)
        case datetime() as moment:
            return moment.date().isoformat() if moment.time() == time() else moment.isoformat(" ")
        case date() as day:
            return day.isoformat()
        case other:
            return other


def encode_ids(table: Table, name: str) -> Keys:
    """Return a code for each id in the column `name`: the bits of its number, or else a hash of its text."""
    series = table.series(name)
    integers = series.cast(pl.Int64, strict=False) if series.dtype.is_integer() or series.dtype == pl.String else None
    if integers is not None and not integers.null_count() and exact(integer_array := integers.to_numpy()):
        return integer_array.astype(np.float64).view(np.uint64)
    if series.dtype == pl.Float64:
        numbers = series.to_numpy() + 0.0  # which turns -0 into 0
        is_missing = np.isnan(numbers)
        codes = numbers.view(np.uint64)
    else:
        text = _format_ids(table, name)
        is_missing = (text == "").to_numpy()
        codes = _encode_text(text)
    if is_missing.any():
        location = f"{counted(is_missing.sum(), 'row')} ({at_rows(table.rows[is_missing])})"
        raise InputError(f'{table.name}: "{name}" is empty in {location}. Fill it in.')
    return codes


def _format_ids(table: Table, name: str) -> pl.Series:
    """Return ids as text, with one spelling for each truth value, date and time of day, and "" for a missing one."""
    series = table.series(name)
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / 1e6
    text = (series.fill_nan(None) if series.dtype.is_float() else series).cast(pl.String).str.strip_chars()
    if not text.str.contains(_NEEDS_NORMALISING).any():
        return text.fill_null("")
    if text.str.contains(_OTHER_DATE).any():
        text = _format_dates(table, name, text)
    for pattern, replacement in _NORMALISATIONS:
        text = text.str.replace(pattern, replacement)
    return text.fill_null("")


def _format_dates(table: Table, name: str, text: pl.Series) -> pl.Series:
    """Return `text` with its dates in ISO format. Only for one such as 01/02/2024 do the other rows matter."""
    dates = text.zip_with(text.str.contains(_OTHER_DATE), pl.Series([None], dtype=pl.String))
    day_first = DAY_FIRST.read(dates)
    month_first = MONTH_FIRST.read(dates)
    days = day_first.fill_null(month_first)
    if (is_ambiguous := (day_first != month_first).fill_null(False)).any():
        forms = table.infer_forms(name, None)
        if forms not in ((DAY_FIRST,), (MONTH_FIRST,)):
            rows = at_rows(table.rows[is_ambiguous.to_numpy()])
            raise InputError(
                f'{table.name}: "{name}" is {text.filter(is_ambiguous)[0]} in {rows}, whose day and month could be '
                "either way round. Write dates as 2024-01-31."
            )
        days = days if forms == (DAY_FIRST,) else month_first.fill_null(day_first)
    return (days * 8.64e7).round().cast(pl.Int64).cast(pl.Datetime("ms")).cast(pl.String).fill_null(text)


def _encode_text(text: pl.Series) -> Keys:
    numbers = text.cast(pl.Float64, strict=False).to_numpy() + 0.0
    is_number = np.abs(numbers) < EXACT_INTEGERS
    if is_number.any() and text.str.contains_any([".", "e", "E"]).any():
        is_number &= ~text.str.contains(NUMBER_LIKE_LABEL).to_numpy()
    if is_number.all():
        return numbers.view(np.uint64)
    content = np.frombuffer(bytearray(text.str.join("").item().encode()), np.uint8)
    codes = _hash_bytes(content, np.cumsum(text.str.len_bytes().to_numpy(), dtype=np.int64))
    return np.where(is_number, numbers.view(np.uint64), codes)


def combine_codes(id_codes: Sequence[Keys]) -> Keys:
    """Return a key for each row from the `encode_ids` of its id columns."""
    keys = np.zeros(len(id_codes[0]), np.uint64)
    for codes in id_codes:
        _absorb_codes(keys, codes)
    return keys


def hash_ids(table: Table, names: Sequence[str]) -> Keys:
    return combine_codes([encode_ids(table, name) for name in names])


def hash_numeric_id(parts: Sequence[object]) -> Keys | None:
    """Return the key of one agent whose ids are all plain numbers, or else None."""
    keys = np.zeros(1, np.uint64)
    for part in parts:
        if not isinstance(part, int | float | np.integer) or not -EXACT_INTEGERS < part < EXACT_INTEGERS:
            return None
        _absorb_number(keys, part + 0.0)
    return keys


@kernel
def _hash_bytes(content: np.ndarray, ends: Integers) -> Keys:
    codes = np.empty(len(ends), np.uint64)
    start = 0
    for row in range(len(ends)):
        code = STEP
        for index in range(start, ends[row]):
            code = mix(code ^ np.uint64(content[index]))
        codes[row] = code
        start = ends[row]
    return codes


@kernel
def _absorb_codes(keys: Keys, codes: Keys) -> None:
    """Hash one more id into the keys. Nothing is merely added, so (1, 2) and (2, 1) are unrelated."""
    for row in range(len(keys)):
        keys[row] = mix(mix(keys[row] + STEP) ^ codes[row])


@kernel
def _absorb_number(keys: Keys, number: float) -> None:
    numbers: Floats = np.full(1, number)
    _absorb_codes(keys, numbers.view(np.uint64))


def summarise_agents(id_codes: Sequence[Keys], keys: Keys) -> Keys | range:
    """Return what `count_repeated_keys` needs of a chunk: its `keys`, or a range if its ids count up by one."""
    numbers = id_codes[0].view(np.float64)
    first = float(numbers[0])
    if len(id_codes) > 1 or not first.is_integer() or float(numbers[-1]) - first != len(numbers) - 1:
        return keys
    id_range = range(int(first), int(first) + len(numbers))
    return id_range if np.array_equal(numbers, np.arange(id_range.start, id_range.stop, dtype=np.float64)) else keys


def count_repeated_keys(summaries: Sequence[Keys | range]) -> int:
    """Return how many rows, over all chunks, have the ids of an earlier row."""
    ranges = sorted((summary for summary in summaries if isinstance(summary, range)), key=lambda ids: ids.start)
    if len(ranges) == len(summaries) and all(first.stop <= second.start for first, second in pairwise(ranges)):
        return 0
    keys = np.concatenate([_expand_summary(summary) for summary in summaries])
    keys.sort()
    return int(np.count_nonzero(keys[1:] == keys[:-1]))


def _expand_summary(summary: Keys | range) -> Keys:
    if isinstance(summary, range):
        return combine_codes([np.arange(summary.start, summary.stop, dtype=np.float64).view(np.uint64)])
    return summary
