"""The one form in which values travel, from a table's cell to a model's input."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

import numpy as np

from choicelab.arrays import Floats, Integers

Kind = Literal["number", "text", "date", "time"]


@dataclass(frozen=True, slots=True)
class Column:
    """Float64 values with NaN for an empty cell. An array of length one stands for a constant.

    Text is held as positions in `levels`, dates as days since 1970, and times of day as hours.
    Numbers from Stata and SPSS keep their `value_labels`, and answer to the code and to the label.
    """

    values: Floats
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    value_labels: tuple[tuple[float, str], ...] = ()

    @classmethod
    def constant(cls, value: float | str) -> Column:
        return cls(np.zeros(1), "text", (value,)) if isinstance(value, str) else cls(np.array([float(value)]))

    def take(self, rows: Integers | slice) -> Column:
        return self if len(self.values) == 1 else Column(self.values[rows], self.kind, self.levels, self.value_labels)

    def label(self, value: float) -> str:
        """One of this column's values as the user would write it."""
        if self.kind == "text":
            return self.levels[int(value)]
        return dict(self.value_labels).get(value) or number_label(value)

    def labels(self) -> tuple[str, ...]:
        """The distinct values that occur, in sorted order."""
        return tuple(self.label(value) for value in np.unique(self.values[~np.isnan(self.values)]))

    def positions(self, labels: tuple[str, ...]) -> Integers:
        """Where each value stands among `labels`, whatever its letter case; -1 if it is not there or is empty."""
        known = {label_key(label): position for position, label in enumerate(labels)}
        if self.kind == "text":
            lookup = np.array([known.get(label_key(level), -1) for level in self.levels] + [-1])
            return lookup[np.where(np.isnan(self.values), -1, self.values).astype(np.int64)]
        by_label: dict[str | float, int] = {
            code: known[key] for code, label in self.value_labels if (key := label_key(label)) in known
        }
        known = {**by_label, **known}
        pairs = sorted((key, position) for key, position in known.items() if isinstance(key, float))
        numbers = np.array([key for key, _ in pairs] + [np.nan])
        nearest = np.searchsorted(numbers, self.values)
        return np.where(numbers[nearest] == self.values, np.array([place for _, place in pairs] + [-1])[nearest], -1)


def number_label(value: float) -> str:
    """`3` for 3.0, and the shortest exact form of any other number."""
    return repr(float(value)).removesuffix(".0")


@lru_cache(maxsize=2**14)
def label_key(label: str) -> str | float:
    """What two spellings of one label have in common: `Car ` and `car`, or `1` and `1.0`."""
    try:
        number = float(label)
    except ValueError:
        number = np.nan
    if abs(number) < 2**53 and "_" not in label:
        return number
    return normalize("NFC", " ".join(label.split()).casefold())


def select_distinct_labels(value_labels: Mapping[float, str]) -> tuple[tuple[float, str], ...]:
    """Return the (code, label) pairs whose label cannot be taken for another value: no number, and used once."""
    counts = Counter(map(label_key, value_labels.values()))
    return tuple(
        (float(code), label)
        for code, label in value_labels.items()
        if isinstance(key := label_key(label), str) and counts[key] == 1
    )


def label_order(label: str) -> tuple[bool, str | float]:
    """A key for sorting: numbers by size, and then text."""
    key = label_key(label)
    return isinstance(key, str), key
