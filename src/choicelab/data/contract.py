"""The input contract of a fit: what each column and variable that it reads was like in training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

import numpy as np

from choicelab.data.variables import Variable, Variables, column_of
from choicelab.messages import InputError, listed
from choicelab.spec.column import Column, Kind, label_key, number_label, select_distinct_labels

_EVERY_ROW = np.ones(1, bool)
_KIND_NAMES = {"number": "numbers", "text": "text", "date": "dates", "time": "times of day"}


@dataclass(frozen=True)
class ValueRange:
    """The extremes of a variable's training values.

    `min_magnitude` is the smallest absolute value other than zero, and the typical magnitudes are about the 5th and the
    95th percentile of those.
    """

    low: float
    high: float
    min_magnitude: float
    min_typical_magnitude: float
    max_typical_magnitude: float
    is_integer: bool = False


@dataclass(frozen=True)
class VariableContract:
    """What training showed of one column, derived variable or term. What is not known is None or empty.

    Its values matter in the choices where one of `alternatives` is available. If it `varies`, it has a column for each
    alternative. `levels` are the labels or codes of a variable that is not a measurement, and `level_counts` how often
    each occurred. `is_category` says that the fit uses it only by level, and `is_imputed` that the fit replaces its
    missing values, or those of a variable derived from it.
    """

    name: str
    source: Literal["column", "variable", "term"]
    alternatives: tuple[int, ...]
    varies: bool
    kind: Kind | None = None
    is_category: bool = False
    is_imputed: bool = False
    missing_share: float | None = None
    levels: tuple[str, ...] | None = None
    level_counts: tuple[int, ...] = ()
    value_labels: tuple[tuple[float, str], ...] = ()
    unit: str = ""
    value_range: ValueRange | None = None

    def evaluate_values(self, variables: Variables) -> Variable:
        if self.source == "column":
            return variables.get_column(self.name)
        if self.source == "variable":
            return variables.get(self.name)
        if not variables.varies(self.name):
            return (variables.evaluate(self.name, 0),)
        columns = {index: variables.evaluate(self.name, index) for index in self.alternatives}
        return tuple(columns.get(index, Column.constant(0)) for index in range(max(*columns, 1) + 1))

    def iterate_columns(self, variables: Variables, masks: AvailabilityMasks) -> Iterator[tuple[int, Column, Any]]:
        """Yield (index, column, mask of the rows where it matters). The index is always 0 unless this `varies`."""
        if not self.alternatives:
            return
        variable = self.evaluate_values(variables)
        if len(variable) == 1 and not self.varies:
            yield 0, variable[0], masks.get_mask(self.alternatives)
            return
        for index, alternative in enumerate(self.alternatives):
            yield index if self.varies else 0, column_of(variable, alternative), masks.get_mask((alternative,))

    @cached_property
    def level_keys(self) -> frozenset[str | float]:
        """The `label_key` of each level and of each value label."""
        return frozenset(map(label_key, [*(self.levels or ()), *(label for _, label in self.value_labels)]))

    def describe_values(self) -> str:
        """Return the training values in words, as in `no, yes` or `9000 to 150000 min`."""
        if self.value_labels and self.kind == "number" and self.value_range is None:
            return _describe_value_labels(self.value_labels)
        if self.levels is not None:
            counts = self.level_counts or [1] * len(self.levels)
            return listed((level for level, count in zip(self.levels, counts, strict=True) if count), 12)
        if self.value_range is not None:
            return f"{self.value_range.low:.6g} to {self.value_range.high:.6g} {self.unit}".strip()
        return _KIND_NAMES[self.kind or "number"]

    def conform_column(self, column: Column) -> Column:
        """Return `column` with the kind, codes and value labels of training, or raise `InputError` if it has others.

        Text under a text contract, or among category codes, is returned as it is, and its labels are counted later.
        """
        if self.kind is None or (column.kind == self.kind and column.value_labels == self.value_labels):
            return column
        if self.kind == "number" and self.value_labels and column.kind in ("number", "text"):
            return self._recode_column(column)
        if column.kind == self.kind or (column.kind, self.kind) == ("time", "number"):
            return column
        if (column.kind, self.kind) == ("number", "time"):
            return replace(column, kind="time")
        if {column.kind, self.kind} == {"number", "text"} and self._shares_levels_with(column):
            return column
        if np.isnan(column.values).all():
            return Column(column.values, self.kind)
        raise self._build_mismatch_error(f"{_KIND_NAMES[column.kind]} ({describe_column(column)})")

    def _shares_levels_with(self, column: Column) -> bool:
        """Return whether numbers can stand for text levels, or text for codes, as in a column of 0, 1, 2 and 3+."""
        if column.kind == "text":
            return self.is_category
        if self.levels is None or column.value_labels:
            return True
        return any(isinstance(key, float) for key in self.level_keys)

    def _recode_column(self, column: Column) -> Column:
        """Return the training codes for a column that holds their labels, or labelled codes of its own.

        Text that is no training label gets a code that training never had, and so is counted as an unknown level.
        """
        labels = dict(self.value_labels)
        codes = {label_key(label): code for code, label in reversed(self.value_labels)}
        if column.kind == "text":
            keys = [label_key(level) for level in column.levels]
            unknown_code = max(key for key in (*labels, *self.level_keys) if not isinstance(key, str)) + 1
            if unknown := [key for key in keys if isinstance(key, str) and key not in codes]:
                if self.levels is None:
                    raise self._build_mismatch_error(f"the labels {listed(unknown)}")
                labels[unknown_code] = listed(unknown)
            lookup = np.array(
                [*(key if isinstance(key, float) else codes.get(key, unknown_code) for key in keys), np.nan]
            )
            values = lookup[np.nan_to_num(column.values, nan=-1).astype(np.int64)]
            return Column(values, value_labels=select_distinct_labels(labels))
        values = column.values
        for code, label in column.value_labels:
            if code in labels and label_key(labels[code]) == label_key(label):
                continue
            has_code = column.values == code
            if label_key(label) in codes:
                values = np.where(has_code, codes[label_key(label)], values)
            elif code in labels and has_code.any():
                raise self._build_mismatch_error(_describe_value_labels(column.value_labels))
        return Column(values, value_labels=select_distinct_labels(labels))

    def _build_mismatch_error(self, description: str) -> InputError:
        return InputError(
            f'"{self.name}" has {description}, but in the training data it had {self.describe_values()}.\n'
            "Recode it to the values of the training data."
        )


@dataclass(frozen=True)
class InputContract:
    """The contracts of a fit's columns, and then those of its derived variables.

    `homonyms` are the survey's columns whose name differs only in letter case from one that is read, and which must not
    be taken for it. `tested_labels` are (column, label) pairs that expressions test for, where the column's levels are
    not known. `patterns` are the names with `{alt}` that the fit's expressions use. `alternative_labels` are the
    value labels of the column that names the alternative.
    """

    variables: tuple[VariableContract, ...]
    homonyms: tuple[str, ...] = ()
    tested_labels: tuple[tuple[str, str], ...] = ()
    patterns: tuple[str, ...] = ()
    alternative_labels: tuple[tuple[float, str], ...] = ()

    @cached_property
    def columns(self) -> dict[str, VariableContract]:
        return {variable.name: variable for variable in self.variables if variable.source == "column"}

    @cached_property
    def by_name(self) -> dict[str, VariableContract]:
        """The contract of what each name means in an expression: a derived variable if there is one, else a column."""
        return {variable.name: variable for variable in self.variables if variable.source != "term"}


class AvailabilityMasks:
    """For sets of alternatives, the choices in which one of them is available. `available` may hold traced arrays."""

    def __init__(self, available: Sequence[Any] | np.ndarray) -> None:
        self._available = available
        self._masks: dict[tuple[int, ...], Any] = {}

    def get_mask(self, alternatives: tuple[int, ...]) -> Any:
        if len(alternatives) == len(self._available):
            return _EVERY_ROW
        if alternatives not in self._masks:
            mask = reduce(or_, (self._available[index] for index in alternatives))
            self._masks[alternatives] = _EVERY_ROW if isinstance(mask, np.ndarray) and mask.all() else mask
        return self._masks[alternatives]


def describe_column(column: Column) -> str:
    """Return the first distinct values of a column, for a message."""
    if column.kind == "text":
        return listed(column.levels)
    values = np.unique(column.values[:1000])
    values = values[np.isfinite(values)]
    if column.kind == "date":
        return listed(values.astype("datetime64[D]"), 3)
    return listed(map(column.label, values))


def _describe_value_labels(value_labels: tuple[tuple[float, str], ...]) -> str:
    return listed((f"{number_label(code)} = {label}" for code, label in value_labels), 12)
