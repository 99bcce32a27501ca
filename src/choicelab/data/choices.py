"""`Choices`: the checked data that every model is fitted to, scored on and applied to."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data import checks
from choicelab.data.keeping import check_labels
from choicelab.data.layout import Layout
from choicelab.data.sample import Sample
from choicelab.data.table import Table
from choicelab.data.variables import Variable, Variables, column_of
from choicelab.messages import InputError, counted, listed, say, suggestion
from choicelab.spec.column import Column
from choicelab.spec.operations import numbers
from choicelab.spec.schema import Schema

_PART = 32_768


def _of_each_choice(name: str) -> cached_property[np.ndarray]:
    return cached_property(lambda choices: choices._select(getattr(choices._sample, name)))


class Choices:
    """Choices from a wide, long or plain table.

    `table` is a pandas or Polars frame, a mapping of names to arrays, or a path. The keywords are the keys of a
    study's [data], with `alternatives=` and `variables=`. Every method that gives `Choices` gives a new view, and
    columns are gathered only when a model asks for them.
    """

    _sample: Sample
    _index: Integers | slice | None = None
    _given: dict[str, Variable] = {}  # replaced by a view, and never changed
    _offered: Flags | None = None
    hidden: frozenset[str] = frozenset()

    raw_weights = _of_each_choice("weights")  # in the table's own unit, for pooling results across subsets
    groups = _of_each_choice("groups")  # which no split divides; numbers follow the ids, and may have gaps
    persons = _of_each_choice("persons")  # numbered likewise; without `person`, each choice has its own
    rows = _of_each_choice("rows")  # the number of each choice's first row in its source
    digests = _of_each_choice("digests")  # a hash of its features

    def __init__(self, table: Any, **settings: Any) -> None:
        schema = Schema(**settings)
        self._sample = Sample.observed(Table.read(table, schema.missing_codes), schema)
        say(*self._sample.notes)

    @classmethod
    def to_predict(cls, table: Any, schema: Schema) -> Choices:
        """Every row of a table, read as a fitted model's own was. It needs no choice column."""
        layout = Layout.of(Table.read(table, schema.missing_codes), schema, uses_keep=False)
        return cls._of(_sample=Sample(layout, None, []))

    @classmethod
    def _of(cls, **state: Any) -> Choices:
        choices = cls.__new__(cls)
        vars(choices).update(state)
        return choices

    @property
    def source_table(self) -> Table:
        """All the rows that these choices are a view of."""
        return self._sample.layout.table

    @property
    def is_whole_table(self) -> bool:
        """Whether these are all the choices of the `source_table`, in its order and with its values."""
        return self._index is None and not self._given and self._offered is None

    def read_as(self, table: Table, schema: Schema, is_observed: bool = False) -> Choices:
        """Return the same choices from another reading of the `source_table`, under `schema`.

        If the schemas define the same alternatives and variables, changed values carry over, and with `is_observed`
        so does what was chosen. Otherwise the result is only for prediction.
        """
        if not self.schema.reads_like(schema):
            whole = Choices.to_predict(table, schema)
            return whole if self._index is None else whole.take(self._index)
        if is_observed:
            return self._view(_sample=replace(self._sample, layout=replace(self._sample.layout, table=table)))
        return self._view(_sample=Sample(replace(self._sample.layout, table=table, schema=schema), None, []))

    def another(self, table: Any) -> Choices:
        """The observed choices of a second table, read by the same rules."""
        schema = self.schema.replace(
            group=self.schema.group if self.clustered else False, features=self._sample.features
        )
        other = self._of(_sample=Sample.observed(Table.read(table, schema.missing_codes), schema, proven=True))
        say(*(f"{other.source}: {note}" for note in other.notes))
        return other

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<{counted(len(self), 'choice')} in {self.source} among {listed(self.alternatives)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "variables"}

    @property
    def schema(self) -> Schema:
        return self._sample.layout.schema

    @property
    def table(self) -> Table:
        """The rows of the table that these choices come from."""
        layout = self._sample.layout
        if self._index is None:
            return layout.table
        return layout.table.take(self._index if layout.cells is None else layout.table_rows(self._index))

    @property
    def source(self) -> str:
        """The table's name, for messages."""
        return self._sample.layout.table.name

    @property
    def observed(self) -> bool:
        """Whether what was chosen is known, as opposed to rows to predict."""
        return self._sample.chosen is not None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the table."""
        return tuple(self._sample.notes)

    @cached_property
    def alternatives(self) -> tuple[str, ...]:
        return tuple(self.schema.alternatives)

    @cached_property
    def chosen(self) -> Integers:
        """The position of each chosen alternative."""
        if self._sample.chosen is None:
            raise InputError(f"{self.source} was read for prediction, without its choices.")
        return self._select(self._sample.chosen)

    @cached_property
    def available(self) -> Flags:
        """(choices, alternatives), stored so that its transpose is contiguous."""
        return self._select(self._sample.available.T).T if self._offered is None else self._offered

    @cached_property
    def weights(self) -> Floats:
        """Scaled to a mean of one, so that their unit does not matter."""
        if self.schema.weight is None:
            return np.ones(len(self))
        return self.raw_weights / (self.raw_weights.mean() or 1.0)

    @property
    def clustered(self) -> bool:
        """Whether there are groups, as opposed to independent choices."""
        return self._sample.clustered

    @cached_property
    def features(self) -> tuple[str, ...]:
        """What classifiers and automatic utilities see."""
        return tuple(name for name in self._sample.features if name not in self.hidden)

    @property
    def feature_notes(self) -> tuple[str, ...]:
        """Which columns were left out of the default features and why, and which are filled."""
        return self._sample.feature_notes

    @cached_property
    def variables(self) -> Variables:
        layout, index = self._sample.layout, self._index
        if index is None and not self._given:
            return self._sample.variables

        def read(name: str) -> Variable:
            return tuple(column if index is None else column.take(index) for column in layout.variable(name))

        return Variables(self.schema, layout.table.names, read, self._given)

    def column(self, name: str, alternative: int = 0) -> Column:
        """A variable's values for one alternative, which for a variable of the chooser can be any."""
        return column_of(self.variables.get(name), alternative)

    def values(self, name: str, alternative: int = 0) -> Floats:
        """One for each choice, even of a constant."""
        return np.broadcast_to(self.column(name, alternative).values, len(self))

    def varies(self, name: str) -> bool:
        """Whether a variable belongs to the alternatives rather than to the chooser."""
        return len(self.variables.get(name)) > 1

    def check_expression(self, text: str) -> None:
        """Stop if an expression tests for a label that the whole table never has."""
        check_labels(text, self._sample.layout.table, self.schema)

    def ids(self) -> Table:
        """The first row of each choice in its table, for the id columns that `groups` only numbers."""
        layout = self._sample.layout
        if layout.first_rows is None and self._index is None:
            return layout.table
        return layout.table.take(self._select(layout.per_choice(np.arange(len(layout.table)))))

    def take(self, positions: Integers | slice) -> Choices:
        """A slice copies no column."""
        index = self._index
        if isinstance(index, slice):
            index = np.arange(*index.indices(len(self._sample.layout)))
        return self._view(
            _index=positions if index is None else index[positions],
            _given={name: tuple(column.take(positions) for column in given) for name, given in self._given.items()},
            _offered=None if self._offered is None else np.asfortranarray(self._offered[positions]),
        )

    def parts(self) -> list[Choices]:
        """Consecutive views, each small enough to stay in the cache."""
        count = -(-len(self) // _PART)
        ends = [number * len(self) // count for number in range(count + 1)] if count > 1 else []
        return [self.take(slice(*rows)) for rows in pairwise(ends)] or [self]

    def sampled(self, most: int) -> Choices:
        """At random, but the same in whatever order the table is."""
        return self.take(np.random.default_rng(0).permutation(self.order())[:most])

    def thinned(self, most: int) -> Choices:
        """An evenly spaced sample, which costs less."""
        return self.take(np.arange(0, len(self), -(-len(self) // most)))

    def order(self) -> Integers:
        """Positions by group and then by content: an order that shuffling the table does not change."""
        if not self.clustered:
            return np.argsort(self.groups)
        return np.lexsort((self.chosen, self.digests, self.groups))

    def ignoring(self, names: Iterable[str]) -> Choices:
        """With some variables no longer features. Utilities may still use them."""
        sample, layout = self._sample, self._sample.layout
        schema = layout.schema.replace(ignore=tuple(dict.fromkeys([*layout.schema.ignore, *sorted(names)])))
        return self._view(_sample=replace(sample, layout=replace(layout, schema=schema)))

    def hide(self, names: str | Iterable[str]) -> Choices:
        """Return the choices without the variables or columns `names`, and without all that is derived from them.

        They are no longer features, and utilities lose the terms that name them. Availability stays as it is.
        """
        hidden = {names} if isinstance(names, str) else set(names)
        for name in sorted(hidden):
            if name not in self._sample.variables:
                known = [*self.schema.variables, *self._sample.layout.table.names]
                raise InputError(
                    f'"{name}" cannot be hidden, because there is no such variable. {suggestion(name, known)}'
                )
        derived = [name for name in self.schema.variables if self._sample.variables.sources(name) & hidden]
        return self.hide_exactly([*hidden, *derived])

    def hide_exactly(self, names: Iterable[str]) -> Choices:
        """As `hide`, but variables that are derived from `names` stay."""
        return self._view(hidden=self.hidden.union(names))

    def with_variable(self, name: str, variable: Variable) -> Choices:
        """With other values for a variable, and for all that is derived from it. Availability stays as it is."""
        return self._view(_given=self._given | {name: variable})

    def nudged(self, name: str, share: float) -> tuple[Choices, Floats]:
        """With a variable raised for each alternative by a share of its usual size there, and those steps.

        An alternative that does not have the variable is left alone.
        """
        columns = [self.column(name, position) for position in range(len(self.alternatives))]
        steps = np.zeros(len(columns))
        for position in range(len(columns)):
            values = np.broadcast_to(numbers(columns[position]), len(self))
            sizes = np.abs(values[self.available[:, position] & np.isfinite(values)])
            if sizes.any():
                steps[position] = share * np.median(sizes[sizes > 0])
                columns[position] = Column(values + steps[position])
        return self.with_variable(name, tuple(columns)), steps

    def with_availability(self, available: Flags) -> Choices:
        checks.check_something_available(self.source, available, self.rows)
        return self._view(_offered=np.asfortranarray(available))

    @property
    def listed_alternatives(self) -> Flags:
        """(alternatives, choices): whether the table has a row for the alternative, as a wide one always does."""
        return self._select(self._sample.layout.present())

    def availability_by_rules(self) -> Flags:
        """What the rules give on the present values of the variables."""
        return checks.availability(self._sample.layout, self.variables, self.listed_alternatives, self.rows)

    def _select(self, values: np.ndarray) -> np.ndarray:
        if isinstance(self._index, slice):
            return np.ascontiguousarray(values[..., self._index])
        return values if self._index is None else values.take(self._index, axis=-1)

    def _view(self, **changes: Any) -> Choices:
        state = {key: getattr(self, key) for key in ("_sample", "_index", "_given", "_offered", "hidden")}
        return self._of(**state | changes)
