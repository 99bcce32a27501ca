"""The fast way to utilities: the ordinary code, recorded once on a tape and replayed in a single compiled pass.

Rows for which that code would branch, for instance to raise an error, are flagged, and go through it after all.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate, pairwise
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from choicelab.arrays import Floats, Integers
from choicelab.data import checks
from choicelab.data.choices import Choices
from choicelab.data.conformance import ConformedTable
from choicelab.data.table import Table
from choicelab.kernels.columns import locate
from choicelab.kernels.tape import NotTraceableError, Tape
from choicelab.prediction.checker import InputChecker
from choicelab.prediction.fast_paths import TracedStage
from choicelab.spec.column import Column, Kind

_MIN_ROWS_TO_SPLIT = 20_000
_MAX_RESULT_CELLS = 1_000_000
_MAX_CACHED_VALUES = 10_000
_NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)


class _UnknownLevels(tuple[str, ...]):
    """The levels of a traced text column, which differ from one chunk to the next."""

    def __iter__(self) -> Iterator[str]:
        raise NotTraceableError("the code needs the levels of a text column")

    def __getitem__(self, index: Any) -> Any:
        return next(iter(self))

    def __len__(self) -> int:
        return 2  # not a constant


class _Input(NamedTuple):
    """A column's values, or with `labels` the index of each value among them. A complete one has no missing value."""

    name: str
    is_category: bool
    kind: Kind
    labels: tuple[str, ...] | None
    is_complete: bool

    def read_values(self, table: ConformedTable) -> np.ndarray | None:
        """Return the array for the tape, or None if the column is not like the one that was traced."""
        if self.is_complete and table.holds_plain_integers(self.name):
            return table.series(self.name).to_numpy()  # saves a pass that would only convert them
        column = table.categories(self.name) if self.is_category else table.column(self.name)
        if column.kind != self.kind or (self.is_complete and np.isnan(column.values).any()):
            return None
        return column.values if self.labels is None else column.positions(self.labels)


@dataclass(frozen=True)
class _TracedColumn(Column):
    trace_indices: Callable[[tuple[str, ...]], Any] | None = None

    def positions(self, labels: tuple[str, ...]) -> Any:
        assert self.trace_indices is not None
        return self.trace_indices(tuple(iter(labels)))


@dataclass(frozen=True)
class _TracedTable(Table):
    """Has the names and kinds of the columns of `real_table`, but stand-ins for its values."""

    real_table: Any = None
    tape: Tape = field(default_factory=Tape)
    inputs: dict[_Input, int] = field(default_factory=dict)

    def series(self, name: str) -> pl.Series:
        raise NotTraceableError("the code reads the cells of a table")

    def column(self, name: str) -> Column:
        return self._trace_column(name, is_category=False)

    def categories(self, name: str) -> Column:
        return self._trace_column(name, is_category=True)

    def _trace_column(self, name: str, is_category: bool) -> Column:
        is_complete = self.real_table.holds_plain_integers(name)
        real = Column.constant(0)
        if not is_complete:
            real = self.real_table.categories(name) if is_category else self.real_table.column(name)
        values_input = _Input(name, is_category, real.kind, None, is_complete)

        def trace_indices(labels: tuple[str, ...]) -> Any:
            return self._add_input(values_input._replace(labels=labels, is_complete=False))

        levels = _UnknownLevels() if real.kind == "text" else ()
        return _TracedColumn(self._add_input(values_input), real.kind, levels, real.value_labels, trace_indices)

    def _add_input(self, tape_input: _Input) -> Any:
        return self.tape.input(self.inputs.setdefault(tape_input, len(self.inputs)), tape_input.is_complete)


class Trace:
    """The scenario, availability, a fit's element-wise code and the counts of a `checker`, for tables like `table`.

    Raises `NotTraceableError` if one of them does something that a tape cannot record.
    """

    def __init__(
        self, checker: InputChecker, trace_utilities: Callable[[Choices, Sequence[Any]], TracedStage], table: Table
    ) -> None:
        schema = checker.binding.schema
        traced_table = _TracedTable(table.sheet.take(slice(1)), table.name, schema.missing_codes, real_table=table)
        tape = traced_table.tape
        choices = checker.scenario.change_variables(Choices.to_predict(traced_table, schema), checker.binding.contract)
        rule_values = [
            checks.evaluate_availability_rule(choices.variables, index, name, alternative)
            for index, (name, alternative) in enumerate(schema.alternatives.items())
        ]
        for values in rule_values:
            tape.flag(np.isnan(values))
        available = checker.scenario.change_availability(choices, [values == 1 for values in rule_values])
        tape.flag(~reduce(or_, available))
        stage = trace_utilities(choices, available)
        for slot, values, mask in checker.iterate_values(choices, available):
            tape.count_values(slot, values, mask)
        self._program = tape.program(stage.outputs)
        self._compute_utilities = stage.compute_utilities
        self._checker = checker
        self._inputs = tuple(traced_table.inputs)
        source_names = checker.binding.get_source_names([tape_input.name for tape_input in self._inputs])
        self._row_inputs = [
            (name, tape_input.kind == "number" and tape_input.labels is None, tape_input.is_complete)
            for name, tape_input in zip(source_names, self._inputs, strict=True)
        ]
        self._row_pointers = np.outer(np.arange(len(self._inputs)), [8, 0, 0])
        self._cached_inputs: dict[tuple[int, object], float] = {}

    def run_table(self, table: ConformedTable, counts: Integers) -> Floats | None:
        """Return (alternatives + 1, choices): the utilities and then the flags, and add to `counts`.

        Return None, with `counts` unchanged, if the table's columns are not like those that were traced.
        """
        lengths = table.frame.to_series().chunk_lengths()
        pieces = [table]
        # Each piece in which numbers were read is used where it lies, which saves joining them.
        is_numeric = all(tape_input.kind == "number" for tape_input in self._inputs)
        if len(lengths) > 1 and len(table) > _MIN_ROWS_TO_SPLIT and is_numeric:
            pieces = [
                table.take(slice(*rows)) for rows in pairwise(accumulate(lengths, initial=0)) if rows[0] < rows[1]
            ]
        step = len(table) if self._compute_utilities is None else _MAX_RESULT_CELLS // self._program.outputs + 1
        table_counts = np.zeros_like(counts)
        results = []
        for piece in pieces:
            columns: list[Any] = [tape_input.read_values(piece) for tape_input in self._inputs]
            if any(column is None for column in columns):
                return None
            pointers = locate(columns)
            for start in range(0, len(piece), step):
                results.append(self._run_rows(pointers, min(step, len(piece) - start), start, table_counts)[0])
        counts += table_counts
        return np.hstack(results) if len(results) > 1 else results[0]

    def run_row(self, values: Mapping[str, Any], counts: Integers) -> tuple[Floats, bool] | None:
        """As `run_table` for one choice, with whether a value was anomalous. A new label needs `cache_row` first."""
        if self._checker.binding.schema.missing_codes:
            return None
        numbers = []
        for index, (name, is_plain_number, is_complete) in enumerate(self._row_inputs):
            value = values.get(name)
            if is_plain_number and isinstance(value, _NUMBER_TYPES):
                if is_complete and value != value:
                    return None
                numbers.append(value)
            elif isinstance(value, (str, *_NUMBER_TYPES)) and (index, value) in self._cached_inputs:
                numbers.append(self._cached_inputs[index, value])
            else:
                return None
        row = np.array(numbers, np.float64)
        pointers = self._row_pointers.copy()
        pointers[:, 0] += row.ctypes.data
        return self._run_rows(pointers, 1, 0, counts)

    def cache_row(self, values: Mapping[str, Any], table: Any) -> None:
        """Remember how the ordinary code read the labels among `values`, which are the one row of `table`."""
        for index, (name, is_plain_number, _) in enumerate(self._row_inputs):
            value = values.get(name)
            is_label = isinstance(value, str) or (not is_plain_number and isinstance(value, _NUMBER_TYPES))
            if is_label and len(self._cached_inputs) < _MAX_CACHED_VALUES:
                array = self._inputs[index].read_values(table)
                if array is not None:
                    self._cached_inputs[index, value] = float(array[0])

    def _run_rows(self, pointers: Integers, count: int, start: int, counts: Integers) -> tuple[Floats, bool]:
        results, has_anomaly = self._program.run(pointers, count, start, self._checker.bounds, counts)
        if self._compute_utilities is None:
            return results, has_anomaly
        if results[-1].any():
            results[:, results[-1] > 0] = 1  # harmless, where the flagged rows might hold anything
        return np.vstack([self._compute_utilities(results[:-1]), results[-1:]]), has_anomaly
