"""A checked table as a whole. `Choices` are views of one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data import checks, keeping, roles
from choicelab.data.layout import Layout, identities, with_alternatives
from choicelab.data.table import Table
from choicelab.data.variables import Variables
from choicelab.messages import listed, located
from choicelab.parallel import derive_seed
from choicelab.spec.column import label_key
from choicelab.spec.schema import Schema
from choicelab.spec.syntax import quoted


@dataclass(frozen=True)
class Sample:
    """What is worked out once for a table, however many subsets are taken from it."""

    layout: Layout
    chosen: Integers | None
    notes: list[str]

    @classmethod
    def observed(cls, table: Table, schema: Schema, proven: bool = False) -> Sample:
        """Choices to learn from or to test on: filtered by `keep`, each with an available chosen alternative.

        A schema that is `proven` on another table has no misspelt names, so this one may lack some.
        """
        notes: list[str] = []
        if len(table) and not proven:
            with located("keep"):
                keeping.check_labels(schema.keep or "1", table, schema)
        table = keeping.kept(table, schema, notes)
        if schema.weight in table.names:  # a column's name needs no backticks
            schema = schema.replace(weight=quoted(schema.weight))
        layout = Layout.of(table, with_alternatives(table, schema))
        if not proven:
            checks.check_names(layout)
        layout = checks.without(layout, layout.chosen == -1, "with an empty choice", notes)
        checks.check_answered(layout, layout.chosen)
        layout = checks.without(layout, checks.weights(layout) == 0, "with a weight of zero", notes)
        if "drop_rows" in (schema.missing.values() if isinstance(schema.missing, dict) else [schema.missing]):
            draft = cls(layout, layout.chosen, [])
            names = schema.missing if isinstance(schema.missing, dict) else draft.features
            incomplete = draft._incomplete(name for name in names if schema.missing_rule(name) == "drop_rows")
            layout = checks.without(layout, incomplete, "with empty cells, which can bias the sample", notes)
        if schema.group == () and not schema.person:
            taken = {schema.choice, schema.alternative, schema.weight, *(schema.features or ())}
            if group := roles.find_group(layout, {name for name in taken if name}):
                notes.append(
                    f'"{group}" repeats like the id of a person or household, so it is the group: its rows stay '
                    "together in every split, and errors are clustered by it. To turn that off, set group = false, "
                    "or give --group none."
                )
                layout = replace(layout, schema=layout.schema.replace(group=group))
        sample = cls(layout, layout.chosen, notes)
        checks.check_chosen_available(layout, layout.chosen, sample.available)
        return sample

    @cached_property
    def variables(self) -> Variables:
        return self.layout.variables

    @cached_property
    def rows(self) -> Integers:
        return self.layout.per_choice(self.layout.table.rows)

    @cached_property
    def available(self) -> Flags:
        available = checks.availability(self.layout, self.variables, self.layout.present(), self.rows)
        if self.chosen is None:  # otherwise the chosen alternative is checked, which says more
            checks.check_something_available(self.layout.table.name, available, self.rows)
        return available

    @cached_property
    def weights(self) -> Floats:
        return checks.weights(self.layout)

    @cached_property
    def persons(self) -> Integers:
        schema = self.layout.schema
        if not schema.person or not all(name in self.layout.table for name in schema.person):
            return np.arange(len(self.layout))
        return self._ids("person", tuple(name for name in schema.owners if name in self.layout.table))

    @cached_property
    def groups(self) -> Integers:
        """Without ids each choice is a group, numbered by its content so that the order of rows does not matter."""
        if self.chosen is None:
            return np.arange(len(self.layout))
        if not self.clustered:
            ranks = np.empty(len(self.layout), np.int64)
            ranks[np.lexsort((self.chosen, self.digests))] = np.arange(len(ranks))
            return ranks
        return self._ids("group", self.layout.schema.grouped_by)

    @property
    def clustered(self) -> bool:
        return self.chosen is not None and bool(self.layout.schema.grouped_by)

    def _ids(self, role: str, names: tuple[str, ...]) -> Integers:
        with located(role):
            return self.layout.per_choice(identities(self.layout.table, self.layout.schema, names))

    @cached_property
    def digests(self) -> Integers:
        """A hash of each choice's features."""
        digests = np.zeros(len(self.layout), np.uint64)
        for name in self.features:
            for position, column in enumerate(variable := self.variables.get(name)):
                counts = self.available[:, position] if len(variable) > 1 else True
                values = np.where(counts & ~np.isnan(column.values), column.values + 0.0, -1.0)
                if column.kind == "text":  # a label's position depends on which others the table has
                    values = np.array([*map(derive_seed, map(label_key, column.levels)), -1.0])[values.astype(int)]
                bits = values.view(np.uint64)
                digests += (bits ^ (bits >> 29)) * np.uint64(derive_seed(name, position) << 32 | 0x9E3779B1)
        return ((digests ^ (digests >> 32)) * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)

    @cached_property
    def features(self) -> tuple[str, ...]:
        return self._screened[0]

    @cached_property
    def feature_notes(self) -> tuple[str, ...]:
        unruled = (name for name in self.features if self.layout.schema.missing_rule(name) is None)
        if not (filled := [f'"{name}"' for name in unruled if self._incomplete([name]).any()]):
            return self._screened[1]
        note = (
            f'Empty cells in the features are filled from the training rows ({listed(filled, 5)}). "missing" sets how.'
        )
        return (*self._screened[1], note)

    @cached_property
    def _screened(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        schema = self.layout.schema
        if schema.features is not None or self.chosen is None:
            return tuple(name for name in dict.fromkeys(schema.features or ()) if name not in schema.ignore), ()
        usable, unfit = [], dict[str, list[str]]()
        for name in roles.candidate_features(self.layout, self.variables):
            variable = self.variables.get(name)
            if len(variable) == 1 and all(len(np.unique(variable[0].values[:end])) == 1 for end in (100, None)):
                continue
            reason = roles.unfit_as_feature(name, variable, self.chosen, self.available)
            if reason is None or (name in schema.categorical and reason != "gives the choice away"):
                usable.append(name)
            else:
                unfit.setdefault(reason, []).append(f'"{name}"')
        notes = [
            f"Left out of the features, because {'each' if len(names) > 1 else 'it'} {reason}: {listed(names, 20)}. "
            'To use one anyway, list it with the others in "features".'
            for reason, names in unfit.items()
        ]
        return tuple(usable), tuple(notes)

    def _incomplete(self, names: Iterable[str]) -> Flags:
        incomplete = np.zeros(len(self.layout), bool)
        for variable in map(self.variables.get, names):
            for column, offered in zip(variable, self.available.T, strict=False):
                incomplete |= np.isnan(column.values) & (offered | (len(variable) == 1))
        return incomplete
