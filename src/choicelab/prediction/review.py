"""From the statistics of a checked table to a decision: stop, or go on with notes on the unusual rows."""

import difflib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from choicelab.data.choices import Choices
from choicelab.data.contract import VariableContract
from choicelab.data.table import at_rows
from choicelab.kernels.screening import COUNTED, FAR, INVALID, MISSING, NONZERO, OFF_SCALE, OFF_SCALE_UNSEEN
from choicelab.messages import InputError, counted, joined, listed, suggestion
from choicelab.prediction.checker import InputChecker
from choicelab.prediction.statistics import Examples, InputStatistics
from choicelab.spec.column import label_key, label_order

# True for every variable, or the names of those that may differ from the training data.
Extrapolate = bool | str | Iterable[str]

_MAX_INVALID_SHARE = 0.05
_MAX_OFF_SCALE_SHARE = 0.5
_MAX_FAR_OR_MISSING_SHARE = 0.9
_MIN_EVIDENCE_ROWS = 10  # below which a share says little
_MIN_ROWS_FOR_ABSENT_LABEL = 100  # below which a label can be absent by chance
_MIN_SIMILARITY = 0.8  # of a label to one that it is likely a misspelling of
_STANDARD_ERRORS = 3  # by which a count must exceed its limit


@dataclass(frozen=True)
class Review:
    """Judges the statistics of a `checker`. The `extrapolated_names`, or all if that is None, never stop a run."""

    checker: InputChecker
    extrapolated_names: frozenset[str] | None

    @classmethod
    def from_option(cls, checker: InputChecker, extrapolate: Extrapolate | None) -> Review:
        """Raise `InputError` if `extrapolate` names something that is neither a column nor a variable."""
        if not isinstance(extrapolate, Iterable):
            return cls(checker, None if extrapolate else frozenset())
        binding = checker.binding
        names = [extrapolate] if isinstance(extrapolate, str) else list(extrapolate)
        names = [binding.translate_name(name) for name in names]
        for name in names:
            if name not in binding.variables:
                known_names = [*binding.contract.by_name, *binding.column_names]
                raise InputError(f'extrapolate: there is no variable "{name}". {suggestion(str(name), known_names)}')
        return cls(checker, frozenset(names))

    def check_choices(self, choices: Choices) -> list[str]:
        """As `check_statistics` for conformed `choices`, where there is no scenario and nothing is predicted yet."""
        counts = self.checker.create_counts()
        self.checker.count_statuses(choices, counts)
        return self.check_statistics(self.checker.build_statistics(choices, counts, choices.available.T))

    def check_statistics(self, statistics: InputStatistics) -> list[str]:
        """Return the notes on the `statistics` of a whole table, or raise `InputError` if it violates the contract."""
        self.require_conformance(statistics)
        return list(self.build_notes(statistics).values())

    def require_conformance(self, statistics: InputStatistics) -> None:
        """Raise `InputError` if so many values are unlike the training data that the table must mean something else."""
        self._require_tested_labels(statistics)
        pooled = self.checker.pool_counts(statistics.counts)
        for index in np.flatnonzero(pooled[:, MISSING:].any(axis=1)).tolist():
            contract = self.checker.contracts[index]
            if self._is_extrapolated(self._list_related_names(contract)):
                continue
            problem = self._describe_missing_values(statistics, index)
            problem = problem or self._describe_unknown_labels(statistics, index, pooled[index])
            problem = problem or self._describe_other_units(statistics, index, pooled[index])
            if problem:
                scope = "under the scenario, " if self.checker.is_changed[index] else ""
                hint = _describe_extrapolation(self._get_option_name(contract))
                raise InputError(f"{statistics.source_name}: {scope}{problem} {hint}")

    def _is_extrapolated(self, names: Iterable[str]) -> bool:
        return self.extrapolated_names is None or not self.extrapolated_names.isdisjoint(names)

    def _list_related_names(self, contract: VariableContract) -> set[str]:
        """Return the variable's name, those that it is derived from, and those that are derived from it."""
        variables = self.checker.binding.variables
        derived_names = [name for name in self.extrapolated_names or () if contract.name in variables.sources(name)]
        return {contract.name, *self.checker.list_dependencies(contract), *derived_names}

    def _get_option_name(self, contract: VariableContract) -> str:
        if contract.source != "term":
            return contract.name
        return min(self.checker.list_dependencies(contract) - {"alternative"}, default="")

    def _describe_missing_values(self, statistics: InputStatistics, index: int) -> str | None:
        contract = self.checker.contracts[index]
        if contract.source == "term":
            return None
        counts = statistics.counts[self.checker.slot_starts[index] : self.checker.slot_starts[index + 1]]
        training_share = 0.5 if contract.missing_share is None else contract.missing_share
        if training_share > 0:
            counts = counts.sum(axis=0, keepdims=True)  # the share of each alternative alone is not known
        is_unexpected = not training_share and contract.is_imputed and self.checker.binding.schema.missing is None
        max_share = _MAX_FAR_OR_MISSING_SHARE + (1 - _MAX_FAR_OR_MISSING_SHARE) * training_share
        for total, missing in counts[:, [COUNTED, MISSING]].tolist():
            has_evidence = is_unexpected or (total >= _MIN_EVIDENCE_ROWS and training_share**total < 1e-3)
            if has_evidence and missing > max_share * total:
                extent = (
                    "has no known value" if missing == total else f"is missing in {missing / total:.0%} of its rows"
                )
                return (
                    f'"{contract.name}" {extent} ({_describe_rows(statistics, index, MISSING)}), but in the training '
                    f"data it had {contract.describe_values()}.\n"
                    f"Fill it in, or fit a model without it: choicelab fit STUDY --without {contract.name}."
                )
        return None

    def _describe_unknown_labels(self, statistics: InputStatistics, index: int, counts: np.ndarray) -> str | None:
        contract = self.checker.contracts[index]
        if contract.levels is None or not counts[INVALID]:
            return None
        training_count = max(sum(contract.level_counts), 1)
        # The share of labels that occurred once estimates the share of those that never did (Good 1953).
        max_share = min(_MAX_INVALID_SHARE + 2 * contract.level_counts.count(1) / training_count, 0.9)
        known_count = counts[COUNTED] - counts[MISSING]
        is_recoded = _exceeds_share(counts[INVALID], known_count, max_share)
        if not is_recoded and contract.name in statistics.labels and not contract.level_counts.count(1):
            # A misspelt label shows as a training level that is absent, and about as many unknown labels.
            present_keys = set(map(label_key, statistics.labels[contract.name]))
            absent_counts = [
                count * known_count / training_count
                for level, count in zip(contract.levels, contract.level_counts, strict=False)
                if label_key(level) not in present_keys
            ]
            is_recoded = any(_MIN_EVIDENCE_ROWS <= expected <= 3 * counts[INVALID] for expected in absent_counts)
        if not is_recoded:
            return None
        return (
            f'"{contract.name}" is {_describe_values(statistics, index, INVALID)} in '
            f"{_describe_share(counts[INVALID], counts[COUNTED])} ({_describe_rows(statistics, index, INVALID)}), "
            f"but in the training data it had only {contract.describe_values()}.\n"
            "Recode it to the values of the training data."
        )

    def _describe_other_units(self, statistics: InputStatistics, index: int, counts: np.ndarray) -> str | None:
        contract = self.checker.contracts[index]
        known_count = counts[COUNTED] - counts[MISSING]
        outside_count = counts[INVALID] + counts[FAR]
        is_shifted = known_count >= _MIN_EVIDENCE_ROWS and outside_count > _MAX_FAR_OR_MISSING_SHARE * known_count
        statuses: Sequence[int]
        if contract.levels is not None:
            return None
        if counts[OFF_SCALE_UNSEEN] and _exceeds_share(counts[OFF_SCALE], counts[NONZERO], _MAX_OFF_SCALE_SHARE):
            statuses = (OFF_SCALE,)
        elif _exceeds_share(counts[INVALID], known_count, _MAX_INVALID_SHARE):
            statuses = (INVALID,)
        elif is_shifted and not self.checker.is_changed[index]:
            statuses = (INVALID, FAR)
        else:
            return None
        hint = "Convert it to the units of the training data, and blank any codes for missing values."
        hint = "Check the units of the change." if self.checker.is_changed[index] else hint
        return (
            f'"{contract.name}" has values such as {_describe_values(statistics, index, *statuses, count=3)} in '
            f"{_describe_share(counts[list(statuses)].sum(), counts[COUNTED])} "
            f"({_describe_rows(statistics, index, *statuses)}), but in the training data it ran from "
            f"{contract.describe_values()}.\n{hint}"
        )

    def _require_tested_labels(self, statistics: InputStatistics) -> None:
        for change, name, label in self.checker.label_tests:
            labels = statistics.labels.get(name)
            if labels is None or label_key(label) in map(label_key, labels) or self._is_extrapolated([name]):
                continue
            contract = self.checker.binding.contract.by_name.get(name)
            training_labels = (contract and contract.levels) or ()
            known_labels = sorted({*labels, *training_labels}, key=label_order)
            is_misspelt = bool(training_labels or difflib.get_close_matches(label, known_labels, 1, _MIN_SIMILARITY))
            if (
                is_misspelt
                or _have_other_types([label], labels)
                or statistics.choice_count >= _MIN_ROWS_FOR_ABSENT_LABEL
            ):
                sources = f"{statistics.source_name}{' or in the training data' if training_labels else ''}"
                raise InputError(
                    f'{change.location}: "{name}" is never {label!r} in {sources}. Its values are '
                    f"{listed(known_labels, 12)}.\nCorrect the label. {_describe_extrapolation(name)}"
                )
        for name, tested_labels in self._tested_labels.items():
            labels = statistics.labels.get(name)
            if not labels or set(map(label_key, labels)) & set(map(label_key, tested_labels)):
                continue
            has_evidence = len(labels) > 1 and statistics.choice_count >= _MIN_ROWS_FOR_ABSENT_LABEL
            if (has_evidence or _have_other_types(tested_labels, labels)) and not self._is_extrapolated([name]):
                raise InputError(
                    f'{statistics.source_name}: "{name}" is {listed(sorted(labels, key=label_order))}, but the model '
                    f"tests it for {joined(tested_labels)}.\nRecode it to the values of the training data. "
                    f"{_describe_extrapolation(name)}"
                )

    @cached_property
    def _tested_labels(self) -> dict[str, list[str]]:
        tested_labels: dict[str, list[str]] = {}
        for name, label in self.checker.binding.contract.tested_labels:
            tested_labels.setdefault(name, []).append(label)
        return tested_labels

    def build_notes(self, statistics: InputStatistics) -> dict[tuple[object, ...], str]:
        """Return a note on each kind of unusual row, under a key that does not depend on how many there are."""
        notes: dict[tuple[object, ...], str] = {}
        reported: set[tuple[str, bool]] = set()
        pooled = self.checker.pool_counts(statistics.counts)
        for index in np.flatnonzero(pooled[:, MISSING:].any(axis=1)).tolist():
            contract = self.checker.contracts[index]
            for is_missing, note in self._iterate_variable_notes(statistics, index, pooled[index]):
                # A derived variable repeats what its columns show, unless a scenario has set it.
                is_repeat = any((name, is_missing) in reported for name in self.checker.list_dependencies(contract))
                if not is_repeat or contract.name in self.checker.scenario.changed_names:
                    notes[contract.name, contract.source, is_missing] = note
                    reported.add((contract.name, is_missing))
        for index, count in self.checker.count_unexpected_zeros(statistics.counts).items():
            contract = self.checker.contracts[index]
            notes[contract.name, "zero"] = (
                f'In {counted(count, "row")} "{contract.name}" is 0 and was taken as that, though in the training data '
                f"it ran from {contract.describe_values()}. If 0 stands for no value, fill in the real one."
            )
        alternatives = tuple(self.checker.binding.schema.alternatives.items())
        for (index, is_available), count in sorted(statistics.availability_changes.items()):
            name, alternative = alternatives[index]
            notes[index, is_available] = (
                f'The scenario also makes "{name}" {"available" if is_available else "unavailable"} in '
                f"{counted(count, 'choice')}, because it is available where: {alternative.available}. "
                f'If that is not meant, add a change such as "available[{name}] = {int(not is_available)}".'
            )
        return notes

    def _iterate_variable_notes(
        self, statistics: InputStatistics, index: int, counts: np.ndarray
    ) -> Iterator[tuple[bool, str]]:
        """Yield (whether it is about missing values, note)."""
        contract = self.checker.contracts[index]
        noun = "value" if contract.varies and not self.checker.binding.schema.situation else "row"
        if counts[MISSING] and contract.is_imputed:
            rows = _describe_rows(statistics, index, MISSING)
            yield True, f'In {counted(counts[MISSING], noun)} "{contract.name}" is missing and was imputed ({rows}).'
        statuses = (INVALID, FAR)
        if counts[OFF_SCALE_UNSEEN] and _exceeds_share(counts[OFF_SCALE], counts[NONZERO], _MAX_OFF_SCALE_SHARE):
            statuses = (OFF_SCALE, OFF_SCALE)
        if not (count := counts[list(set(statuses))].sum()):
            return
        values = _describe_values(statistics, index, *statuses, count=3)
        rows = _describe_rows(statistics, index, *statuses)
        if contract.levels is not None:
            problem = f'"{contract.name}" has a category that the model never saw ({values}; {rows})'
        else:
            problem = (
                f'the data lie far outside the training range: "{contract.name}" is {values} ({rows}), and ran from '
                f"{contract.describe_values()}"
            )
        yield False, f"In {counted(count, noun)} {problem}."


def _exceeds_share(count: float, total: float, share: float) -> bool:
    """Return whether `count` of `total` is more than `share` by more than chance explains."""
    return count > share * total + _STANDARD_ERRORS * math.sqrt(share * (1 - share) * total)


def _have_other_types(expected_labels: Iterable[str], labels: Iterable[str]) -> bool:
    """Return whether one set of labels holds only numbers, and the other only words."""
    expected_types = {type(label_key(label)) for label in expected_labels}
    return expected_types.isdisjoint(type(label_key(label)) for label in labels)


def _merge_examples(statistics: InputStatistics, index: int, statuses: Iterable[int]) -> Examples:
    examples = Examples()
    for status in statuses:
        examples = examples.merge_with(statistics.examples.get((index, status), Examples()))
    return examples


def _describe_rows(statistics: InputStatistics, index: int, *statuses: int) -> str:
    return at_rows(np.array(_merge_examples(statistics, index, statuses).rows, np.int64))


def _describe_values(statistics: InputStatistics, index: int, *statuses: int, count: int = 8) -> str:
    return listed(_merge_examples(statistics, index, statuses).values, count)


def _describe_share(count: float, total: float) -> str:
    return f"{count / total:.0%} of its rows"


def _describe_extrapolation(name: str) -> str:
    return f'To predict anyway, give --extrapolate-column {name}, or in Python extrapolate="{name}".'
