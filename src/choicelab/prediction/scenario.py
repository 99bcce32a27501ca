"""Changes to a population, written as `cost[car] = cost * 1.2`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from choicelab.data.choices import Choices
from choicelab.data.contract import InputContract
from choicelab.data.variables import Variable, Variables, column_of
from choicelab.messages import InputError, joined, located
from choicelab.prediction.binding import Binding
from choicelab.spec.column import Column
from choicelab.spec.expression import parse
from choicelab.spec.operations import truth

_CHANGE = re.compile(
    r"\s*(?:`(?P<quoted>[^`]+)`|(?P<name>[\w.]+))\s*(?:\[(?P<listed>[^\]]+)\]\s*)?=(?!=)(?P<value>.+)", re.S
)
_AVAILABLE = "available"

Changes = str | Iterable[str]


@dataclass(frozen=True)
class Change:
    """A new `value` for the column, variable or `available` called `name`: for `alternatives`, or else for all."""

    text: str
    name: str
    alternatives: tuple[str, ...]
    value: str

    @classmethod
    def from_text(cls, text: str) -> Change:
        if not isinstance(text, str):
            raise InputError(f'a change is {text!r:.80}. Give text, such as "cost[car] = cost * 1.2".')
        with located(f'change "{text[:100]}"'):
            if not (parts := _CHANGE.fullmatch(text)):
                raise InputError('write it as name = expression, for example "cost[car] = cost * 1.2".')
            parse(parts["value"])
        alternatives = [name.strip(" '\"`") for name in parts["listed"].split(",")] if parts["listed"] else []
        return cls(text, parts["quoted"] or parts["name"], tuple(alternatives), parts["value"])

    @property
    def location(self) -> str:
        return f'change "{self.text}"'

    def compute_values(self, choices: Choices) -> Variable:
        """Return the changed variable."""
        variables = choices.variables
        before = variables.get(self.name)
        if not self.alternatives:
            return variables.evaluate_all(self.value)
        if len(before) == 1 and not choices.schema.situation:
            raise InputError(f'"{self.name}" does not differ between alternatives. Leave the brackets out.')
        columns = [column_of(before, index) for index in range(len(choices.alternatives))]
        for index in map(variables.position, self.alternatives):
            columns[index] = variables.evaluate(self.value, index)
        return tuple(columns)


@dataclass(frozen=True)
class Scenario:
    """`changes` to columns and variables, in the order in which they apply, and then `availability_changes`."""

    changes: tuple[Change, ...] = ()
    availability_changes: tuple[Change, ...] = ()

    @classmethod
    def from_texts(cls, texts: Sequence[str], binding: Binding) -> Scenario:
        """Parse the changes, put them in the names of the `binding`'s conformed table, and order them."""
        changes = []
        availability_changes = []
        for change in map(Change.from_text, texts):
            value = binding.translate_names(change.value)
            if change.name == _AVAILABLE and _AVAILABLE not in binding.contract.by_name:
                availability_changes.append(replace(change, value=value))
            else:
                changes.append(replace(change, name=binding.translate_name(change.name), value=value))
        return cls(_sort_changes(changes, binding.variables), tuple(availability_changes))

    def __bool__(self) -> bool:
        return bool(self.changes or self.availability_changes)

    @property
    def changed_names(self) -> set[str]:
        return {change.name for change in self.changes}

    def list_dependencies(self, variables: Variables) -> set[str]:
        """Return every variable and column that applying the scenario computes."""
        names = set().union(*(variables.sources(change.name) for change in self.changes))
        for change in self.changes:
            names |= variables.list_dependencies(change.value)
        for change in self.availability_changes:
            names |= variables.list_dependencies(change.value) - {_AVAILABLE}
        return names

    def change_variables(self, choices: Choices, contract: InputContract) -> Choices:
        """Return `choices` with the `changes` made, in the codes of the `contract`. Availability stays as it is."""
        for change in self.changes:
            with located(change.location):
                variable = change.compute_values(choices)
                if (variable_contract := contract.by_name.get(change.name)) and variable_contract.kind != "text":
                    variable = tuple(map(variable_contract.conform_column, variable))
            choices = choices.with_variable(change.name, variable)
        return choices

    def change_availability(self, choices: Choices, available: Sequence[Any] | np.ndarray) -> list[Any]:
        """Return each alternative's availability after the `availability_changes`. Traced arrays work too."""
        for change in self.availability_changes:
            with located(change.location):
                before = tuple(Column(is_available * 1.0) for is_available in available)
                after = change.compute_values(choices.with_variable(_AVAILABLE, before))
                values = [truth(column_of(after, index)) for index in range(len(before))]
                if any(np.isnan(value).any() for value in values):
                    raise InputError("a missing value leaves it undecided. Say what one means, with missing(...).")
            available = [value == 1 for value in values]
        return list(available)

    def apply_changes(self, choices: Choices, contract: InputContract) -> Choices:
        """Return `choices` under the scenario, with availability following the changed variables."""
        if not self:
            return choices
        choices = self.change_variables(choices, contract)
        available = self.change_availability(choices, choices.availability_by_rules().T)
        return choices.with_availability(np.array([np.broadcast_to(mask, len(choices)) for mask in available]).T)


def _sort_changes(changes: list[Change], variables: Variables) -> tuple[Change, ...]:
    """Put each change after those to what its variable is derived from, and to what its value reads.

    The order in which they were given then matters only among changes to one name, which compound.
    """
    sources = {change.name: variables.sources(change.name) for change in changes}
    predecessors: dict[str, set[str]] = {name: names & sources.keys() - {name} for name, names in sources.items()}
    for change in changes:
        read_names = variables.list_dependencies(change.value) & sources.keys()
        # A variable that is derived from the changed one cannot come first, and is read as it was before.
        predecessors[change.name] |= {name for name in read_names if change.name not in sources[name]}
    try:
        order = list(TopologicalSorter(predecessors).static_order())
    except CycleError as error:
        names = joined(f'"{name}"' for name in sorted(set(error.args[1])))
        raise InputError(f"the changes to {names} read one another, so none can come first. Rewrite one.") from None
    return tuple(sorted(changes, key=lambda change: order.index(change.name)))


def list_change_texts(changes: Changes | None) -> tuple[str, ...]:
    """Return the `changes` argument of a public function as a tuple. Raise `InputError` if one cannot be parsed."""
    if isinstance(changes, Mapping):
        raise InputError('changes is a mapping. Give text, or a list of texts, such as "cost[car] = cost * 1.2".')
    texts = (changes,) if isinstance(changes, str) else tuple(changes or ())
    return tuple(Change.from_text(text).text for text in texts)
