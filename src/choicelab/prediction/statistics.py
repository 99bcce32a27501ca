"""What the rows of a table showed when they were checked against a contract. Those of chunks add up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from choicelab.arrays import Integers

MAX_EXAMPLE_VALUES = 9


class Examples(NamedTuple):
    """The first rows with some status, numbered as in their source, and some of their values."""

    rows: tuple[int, ...] = ()
    values: tuple[str, ...] = ()

    def merge_with(self, later: Examples) -> Examples:
        values = tuple(dict.fromkeys(self.values + later.values))
        return Examples(tuple(sorted({*self.rows, *later.rows}))[:4], values[:MAX_EXAMPLE_VALUES])


@dataclass(frozen=True)
class InputStatistics:
    """`counts` has a row for each slot of an `InputChecker` and a column for each status of `kernels.screening`.

    `examples` are by (index of the variable in the contract, status). `labels` holds, for the names whose labels
    matter, those that occur. `availability_changes` counts choices by (alternative, whether it became available).
    """

    source_name: str
    choice_count: int
    counts: Integers
    examples: dict[tuple[int, int], Examples] = field(default_factory=dict)
    labels: dict[str, frozenset[str]] = field(default_factory=dict)
    availability_changes: Counter[tuple[int, bool]] = field(default_factory=Counter)

    def __add__(self, later: InputStatistics) -> InputStatistics:
        examples = dict(self.examples)
        for key, later_examples in later.examples.items():
            examples[key] = examples.get(key, Examples()).merge_with(later_examples)
        labels = dict(self.labels)
        for name, later_labels in later.labels.items():
            labels[name] = labels.get(name, frozenset()) | later_labels
        return InputStatistics(
            self.source_name or later.source_name,
            self.choice_count + later.choice_count,
            self.counts + later.counts,
            examples,
            labels,
            self.availability_changes + later.availability_changes,
        )
