"""Counting the values of a table that a contract does not cover. `review` decides what follows from the counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data import checks
from choicelab.data.choices import Choices
from choicelab.data.contract import AvailabilityMasks, VariableContract
from choicelab.data.table import holds_numbers
from choicelab.kernels import screening
from choicelab.kernels.columns import locate
from choicelab.kernels.screening import COUNTED, FAR, INVALID, MISSING, NONZERO, OFF_SCALE, Bounds
from choicelab.messages import InputError, located, suggestion
from choicelab.prediction.binding import Binding
from choicelab.prediction.scenario import Change, Scenario
from choicelab.prediction.statistics import MAX_EXAMPLE_VALUES, Examples, InputStatistics
from choicelab.spec.column import Column, label_key
from choicelab.spec.expression import parse

_MAX_VALID_WIDTHS = 4  # of the training range, on each side of it
_MAX_VALID_SHORT_SCALE_WIDTHS = 2  # the same for a count or a rating, where 9 is likely a code for a missing value
_MAX_SHORT_SCALE_WIDTH = 10
_MIN_VALID_FRACTION = 0.1  # of the least training value, where all were positive
_MAX_SCALE_FACTOR = 5  # beyond the typical magnitudes


class LabelTest(NamedTuple):
    """A `label` that a `change` compares the variable `name` with, or gives it, and that the contract does not know."""

    change: Change
    name: str
    label: str


class InputChecker:
    """Checks tables of one `binding` under one `scenario`.

    Each variable of the contract has a slot in the counts, or one for each of its alternatives if it varies.
    """

    def __init__(self, binding: Binding, scenario: Scenario) -> None:
        self.binding = binding
        self.scenario = scenario
        self.contracts = binding.contract.variables
        self.is_changed = [
            bool(scenario.changes and scenario.changed_names & self.list_dependencies(contract))
            for contract in self.contracts
        ]
        slot_counts = [max(len(contract.alternatives), 1) if contract.varies else 1 for contract in self.contracts]
        self.slot_starts = list(accumulate(slot_counts, initial=0))
        rows = [_build_bounds(*pair).to_row() for pair in zip(self.contracts, self.is_changed, strict=True)]
        self.bounds: Floats = np.repeat(np.array(rows, float).reshape(-1, screening.BOUND_COUNT), slot_counts, axis=0)
        self.label_tests = list(self._iterate_label_tests())

    def list_dependencies(self, contract: VariableContract) -> set[str]:
        """Return the names that the variable's values come from, its own included."""
        if contract.source == "term":
            return self.binding.variables.list_dependencies(contract.name)
        if contract.source == "variable":
            return self.binding.variables.sources(contract.name)
        return {contract.name} - self.binding.schema.variables.keys()

    def create_counts(self) -> Integers:
        return np.zeros((len(self.bounds), screening.STATUS_COUNT), np.int64)

    def iterate_values(self, choices: Choices, available: Sequence[Any] | np.ndarray) -> Iterator[tuple[int, Any, Any]]:
        """Yield (slot, values, mask) for all that is to be counted. `choices` and `available` may be traced."""
        masks = AvailabilityMasks(available)
        for index in self._checked_indices:
            contract = self.contracts[index]
            for offset, column, mask in contract.iterate_columns(choices.variables, masks):
                yield self.slot_starts[index] + offset, _encode_values(contract, column), mask

    @cached_property
    def _checked_indices(self) -> list[int]:
        """All contracts but those of derived variables that can only repeat what their columns show."""
        return [
            index
            for index, contract in enumerate(self.contracts)
            if contract.source != "variable"
            or contract.levels is not None
            or contract.name in self.scenario.changed_names
            or not all(parse(text).is_polynomial for text in self.binding.variables.definitions(contract.name).values())
        ]

    def count_statuses(self, choices: Choices, counts: Integers) -> None:
        """Add the statuses of the values of `choices`, which are under the scenario, to `counts`."""
        items = list(self.iterate_values(choices, choices.available.T))
        pointers = locate([array for _, values, mask in items for array in (values, mask)])
        slots = np.array([slot for slot, _, _ in items], np.int64)
        screening.count_statuses(pointers, slots, len(choices), self.bounds, counts)

    def build_statistics(self, base: Choices, counts: Integers, available: Flags | None) -> InputStatistics:
        """Return the `counts` of the choices `base` with examples and labels.

        `available` is (alternatives, choices) under the scenario, and is needed only if some value is anomalous.
        """
        examples = {}
        if available is not None:
            changed = self.scenario.change_variables(base, self.binding.contract)
            masks = AvailabilityMasks(available)
            for index, status in self.list_anomalies(counts):
                examples[index, status] = self._find_examples(changed, masks, index, status)
        labels = {name: labels for name in self._watched_names if (labels := self._list_labels(base, name)) is not None}
        return InputStatistics(base.source, len(base), counts, examples, labels, self._count_side_effects(base))

    def pool_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return the counts by variable rather than by slot."""
        return np.add.reduceat(counts, self.slot_starts[:-1]) if self.contracts else counts

    def count_unexpected_zeros(self, counts: Integers) -> dict[int, int]:
        """Return, by index, how many zeros each column has that was always positive and that no scenario changes."""
        zero_counts = self.pool_counts(counts[:, COUNTED] - counts[:, MISSING] - counts[:, NONZERO]).tolist()
        return {index: zero_counts[index] for index in self._positive_indices if zero_counts[index]}

    @cached_property
    def _positive_indices(self) -> list[int]:
        return [
            index
            for index, contract in enumerate(self.contracts)
            if contract.source == "column" and contract.value_range and contract.value_range.low > 0
            if not self.is_changed[index]
        ]

    def list_anomalies(self, counts: Integers) -> list[tuple[int, int]]:
        """Return the (variable index, status) pairs to report. Off-scale values count only as a majority."""
        pooled = self.pool_counts(counts)
        pooled[2 * pooled[:, OFF_SCALE] <= pooled[:, NONZERO], OFF_SCALE] = 0
        indices, statuses = np.nonzero(pooled[:, MISSING : OFF_SCALE + 1])
        return list(zip(indices.tolist(), (statuses + MISSING).tolist(), strict=True))

    def _find_examples(self, choices: Choices, masks: AvailabilityMasks, index: int, status: int) -> Examples:
        contract = self.contracts[index]
        examples = Examples()
        for offset, column, mask in contract.iterate_columns(choices.variables, masks):
            values = np.array(_encode_values(contract, column), float)
            has_status = screening.mark_status(values, self.bounds, self.slot_starts[index] + offset, status)
            indices = np.flatnonzero(np.broadcast_to(has_status & mask, len(choices)))[:200]
            labels = []
            if status in (INVALID, FAR, OFF_SCALE) and len(indices):
                distinct = dict.fromkeys(np.broadcast_to(column.values, len(choices))[indices].tolist())
                format_value = "{:.6g}".format if contract.levels is None else column.label
                labels = [format_value(value) for value in list(distinct)[:MAX_EXAMPLE_VALUES]]
            examples = examples.merge_with(Examples(tuple(choices.rows[indices[:4]].tolist()), tuple(labels)))
        return examples

    def _iterate_label_tests(self) -> Iterator[LabelTest]:
        """Catch `purpose == 'shoping'`, which would be false everywhere, and `licence = 'ys'`."""
        contracts = self.binding.contract.by_name
        for change in self.scenario.changes + self.scenario.availability_changes:
            expression = parse(change.value)
            pairs = list(expression.tested_labels + expression.tested_numbers)
            if change.name in contracts:
                pairs += [(change.name, label) for label in expression.result_labels]
            for name, label in pairs:
                if name == "alternative":
                    with located(change.location):
                        self._require_alternative(label)
                elif "{alt}" not in name and name in self.binding.variables and not self._is_known_label(name, label):
                    yield LabelTest(change, name, label)

    def _require_alternative(self, label: str) -> None:
        alternatives = self.binding.schema.alternatives
        if label_key(label) not in map(label_key, alternatives):
            raise InputError(f'"{label}" is not an alternative. {suggestion(label, alternatives)}')

    def _is_known_label(self, name: str, label: str) -> bool:
        """Return whether training had the label, a definition or another change produces it, or labels do not apply."""
        contract = self.binding.contract.by_name.get(name)
        if contract is not None and (label_key(label) in contract.level_keys or contract.kind in ("date", "time")):
            return True
        texts = list(self.binding.variables.definitions(name).values())
        if contract is None:
            texts += [change.value for change in self.scenario.changes if change.name == name]
        known_labels = [known for text in texts for known in parse(text).result_labels]
        known_labels += [known for other, known in self.binding.contract.tested_labels if other == name]
        return label_key(label) in map(label_key, known_labels)

    @cached_property
    def _watched_names(self) -> dict[str, bool]:
        """The names whose labels are collected, and for each whether they are even if it holds numbers."""
        contract = self.binding.contract
        watched = {
            column.name: False for column in contract.columns.values() if column.kind == "text" and column.level_counts
        }
        watched = {name: False for name in watched if name not in self.binding.schema.variables}
        for name, label in [*contract.tested_labels, *((test.name, test.label) for test in self.label_tests)]:
            has_levels = name in contract.by_name and contract.by_name[name].levels is not None
            watched[name] = watched.get(name, False) or has_levels or isinstance(label_key(label), str)
        return watched

    def _list_labels(self, choices: Choices, name: str) -> frozenset[str] | None:
        table = choices.source_table
        is_column = name not in self.binding.schema.variables
        includes_numbers = self._watched_names[name] or name in self._text_names
        if is_column and not includes_numbers and holds_numbers(table.series(name)):
            return None
        labels: set[str] = set()
        for column in choices.variables.get(name):
            if column.kind == "text":
                labels.update(column.levels)
            elif column.kind == "number" and includes_numbers:
                labels.update(column.labels()[:1000])
            elif column.kind != "number" or len(column.values) == len(choices):
                return None
        return frozenset(labels)

    @cached_property
    def _text_names(self) -> set[str]:
        return {name for name, contract in self.binding.contract.by_name.items() if contract.kind == "text"}

    @cached_property
    def _affected_alternatives(self) -> list[int]:
        """The alternatives whose availability rule reads something that the scenario changes."""
        variables = self.binding.variables
        return [
            index
            for index, alternative in enumerate(self.binding.schema.alternatives.values())
            if self.scenario.changes
            and self.scenario.changed_names & variables.reads(alternative.available or "1", index)
        ]

    def _count_side_effects(self, base: Choices) -> Counter[tuple[int, bool]]:
        """Count the choices in which a change to a variable makes an availability rule give another answer."""
        side_effects: Counter[tuple[int, bool]] = Counter()
        if not self._affected_alternatives:
            return side_effects
        changed = self.scenario.change_variables(base, self.binding.contract)
        alternatives = list(base.schema.alternatives.items())
        is_listed = base.listed_alternatives
        final = self.scenario.change_availability(changed, changed.availability_by_rules().T)
        for index in self._affected_alternatives:
            before = checks.evaluate_availability_rule(base.variables, index, *alternatives[index])
            after = checks.evaluate_availability_rule(changed.variables, index, *alternatives[index])
            side_effects[index, False] = int((is_listed[index] & (before > after) & ~final[index]).sum())
            side_effects[index, True] = int((is_listed[index] & (before < after) & final[index]).sum())
        return +side_effects


def _get_first_code(contract: VariableContract) -> float | None:
    """Return the first level if the levels are consecutive integers, whose range is quicker to check than the set."""
    keys = [label_key(level) for level in contract.levels or ()]
    if keys and isinstance(keys[0], float) and keys[0].is_integer():
        return keys[0] if keys == [keys[0] + step for step in range(len(keys))] else None
    return None


def _encode_values(contract: VariableContract, column: Column) -> Any:
    """Return the numbers that the variable's bounds apply to: its values, or the index of each among its levels."""
    if contract.levels is None:
        return column.values
    first_code = _get_first_code(contract)
    if first_code is not None and column.kind == "number":
        return column.values
    return np.where(np.isnan(column.values), np.nan, column.positions(contract.levels) + (first_code or 0.0))


def _build_bounds(contract: VariableContract, is_changed: bool) -> Bounds:
    """A scenario may set a value to zero or below on purpose. In a column, a negative one is likely a missing code."""
    if contract.levels is not None:
        first_code = _get_first_code(contract) or 0.0
        return Bounds(first_code, first_code + len(contract.levels) - 1, is_integer=True)
    value_range = contract.value_range
    if value_range is None:
        return Bounds()
    low = value_range.low
    high = value_range.high
    width = high - low
    is_short_scale = value_range.is_integer and width <= _MAX_SHORT_SCALE_WIDTH and not is_changed
    margin = width * (_MAX_VALID_SHORT_SCALE_WIDTHS if is_short_scale else _MAX_VALID_WIDTHS)
    min_valid = low - margin
    min_near = low - width
    if low >= 0 and is_changed:
        min_valid = min(min_valid, 0)
        min_near = max(min_near, 0)
    elif low >= 0 and contract.source == "column":
        min_valid = max(min_valid, 0)
    return Bounds(
        min_valid=min_valid,
        max_valid=high + margin,
        min_valid_magnitude=_MIN_VALID_FRACTION * max(low, 0),
        min_near=min_near,
        max_near=high + width,
        min_scale=value_range.min_typical_magnitude / _MAX_SCALE_FACTOR if low >= 0 else 0.0,
        max_scale=value_range.max_typical_magnitude * _MAX_SCALE_FACTOR,
        min_seen_magnitude=value_range.min_magnitude,
        max_seen_magnitude=max(-low, high),
    )
