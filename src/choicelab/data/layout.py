"""From the rows of a wide or long table to choices: who chose what, among which alternatives."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from choicelab import limits
from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.table import Table, at_rows
from choicelab.data.variables import Variable, Variables
from choicelab.messages import InputError, counted, listed, suggestion
from choicelab.spec.column import Column, label_key
from choicelab.spec.schema import Schema
from choicelab.spec.syntax import quoted
from choicelab.spec.writing import both, literal, setting

_MARKS = ("0", "1", "no", "yes", "false", "true", "n", "y", "f", "t")  # not chosen, chosen, in turn
_RIGHT_COLUMN = 'Is "{}" the right column? It should name one of a few alternatives.'


@dataclass(frozen=True)
class Layout:
    """Where each choice lies in its table.

    In a wide table a choice is a row. In a long one, `cells[j, n]` is the row of alternative j in choice n, or -1.
    """

    table: Table
    schema: Schema
    cells: Integers | None = None
    first_rows: Integers | None = None
    _variables: dict[str, Variable] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, table: Table, schema: Schema, uses_keep: bool = True) -> Layout:
        """`uses_keep` says whether an error may propose a `keep`, which does not apply to rows to predict."""
        if schema.alternative is None:
            _check_size(len(table), schema)
            return cls(table, schema)
        alternative = _decode(table, schema, schema.alternative, uses_keep)
        require_filled(table, schema, alternative < 0, (schema.alternative,), uses_keep)
        situation = identities(table, schema, situation_columns(table, schema), uses_keep)
        positions = np.arange(len(table))
        first_rows = np.zeros(situation.max(initial=-1) + 1, np.int64)
        first_rows[situation[::-1]] = positions[::-1]
        order = np.argsort(first_rows, kind="stable")
        _check_size(len(order), schema)
        cells = np.full((len(schema.alternatives), len(order)), -1)
        cells[alternative, situation] = positions
        if np.count_nonzero(cells >= 0) < len(table):
            repeated = cells[alternative, situation] != positions
            both = np.concatenate([positions[repeated], cells[alternative, situation][repeated]])
            raise InputError(
                f"{table.name}: {counted(repeated.sum(), 'row')} cannot be told from another with the same "
                f"{listed(schema.situation)} and {schema.alternative} ({at_rows(table.rows[np.unique(both)])}).\n"
                'Remove the repeats, or list in "situation" all the columns that together identify one choice.'
            )
        return cls(table, schema, np.ascontiguousarray(cells[:, order]), first_rows[order])

    def __len__(self) -> int:
        return len(self.table if self.first_rows is None else self.first_rows)

    def per_choice(self, values: np.ndarray) -> np.ndarray:
        """A value for each row of the table, taken at the first row of each choice."""
        return values if self.first_rows is None else values[self.first_rows]

    def present(self) -> Flags:
        """(alternatives, choices): whether the table has a row for the alternative."""
        return np.ones((len(self.schema.alternatives), len(self)), bool) if self.cells is None else self.cells >= 0

    @property
    def variables(self) -> Variables:
        return Variables(self.schema, self.table.names, self.variable)

    def variable(self, name: str) -> Variable:
        if name not in self._variables:
            if name not in self.table:
                known = [*self.schema.variables, *self.table.names]
                raise InputError(f'{self.table.name} has no column "{name}". {suggestion(name, known)}')
            labelled = name in self.schema.categorical or name in self.schema.roles
            read = self.table.categories if labelled else self.table.column
            self._variables[name] = self._spread(read(name))
        return self._variables[name]

    def _spread(self, column: Column) -> Variable:
        if self.cells is None or self.first_rows is None:
            return (column,)
        each = [self._gather(column.values, alternative) for alternative in range(len(self.cells))]
        for rows in (slice(100), slice(None)):  # the first rows are usually enough to show that it varies
            first = column.values[self.first_rows[rows]]
            for values, cells in zip(each, self.cells, strict=True):
                if not np.array_equal(np.where(cells[rows] < 0, first, values[rows]), first, equal_nan=True):
                    return tuple(replace(column, values=values) for values in each)
        return (replace(column, values=first),)

    def _gather(self, values: Floats, alternative: int) -> Floats:
        assert self.cells is not None
        cells = self.cells[alternative]
        if self._regular:
            return values[cells[0] :: len(self.cells)]
        return np.where(cells < 0, np.nan, values[cells])

    @cached_property
    def _regular(self) -> bool:
        """Whether every choice lists every alternative in one order, so that columns are views and not copies."""
        assert self.cells is not None
        return bool(self.cells.min() >= 0 and (np.diff(self.cells) == len(self.cells)).all())

    @cached_property
    def chosen(self) -> Integers:
        """The alternative of each choice, or -1 where the choice cell is empty and -2 where no row is marked."""
        table, name = self.table, self.schema.choice
        if self.cells is None:
            return _decode(table, self.schema, name)
        column, marked = table.categories(name), marked_rows(table, name)
        if marked is None or self._names_the_choice():
            if len(self._spread(column)) > 1:
                odd = (column.positions(_MARKS) < 0) & ~np.isnan(column.values)
                raise InputError(
                    f'{table.name}: "{name}" is {column.label(column.values[odd][0])} in {at_rows(table.rows[odd])}.\n'
                    "Mark the chosen row with 1 and the others with 0, or name the chosen alternative in every row."
                )
            return self.per_choice(_decode(table, self.schema, name))
        picked = (self.cells >= 0) & marked[self.cells]
        unanswered = ((self.cells < 0) | np.isnan(column.values)[self.cells]).all(axis=0)
        if (several := picked.sum(axis=0) > 1).any():
            raise InputError(
                f"{table.name}: {counted(several.sum(), 'situation has', 'situations have')} more than one chosen row "
                f"({at_rows(table.rows[self.cells[picked & several]])}).\n"
                f'Mark one row of each in "{name}", or list in "situation" all the columns that identify one choice.'
            )
        return np.where(picked.any(axis=0), picked.argmax(axis=0), np.where(unanswered, -1, -2))

    def _names_the_choice(self) -> bool:
        """With alternatives coded 0 and 1, only the pattern tells a code in every row from a mark."""
        return set(self.schema.codes) <= set(_MARKS) and len(self.variable(self.schema.choice)) == 1

    def table_rows(self, choices: Flags | Integers | slice) -> Integers:
        """The positions in the table of all the rows of some choices."""
        if self.cells is None:
            return np.arange(len(self))[choices]
        cells = self.cells[:, choices]
        return np.sort(cells[cells >= 0])


def _check_size(choices: int, schema: Schema) -> None:
    remedy = "Use a sample of the choices, or fewer alternatives."
    limits.refuse_above(limits.CELLS, choices * len(schema.alternatives), "choices times alternatives", remedy)


def with_labels_found(table: Table, schema: Schema) -> Schema:
    """The schema with an alternative for each label in the data."""
    column = table.categories(name := schema.alternative or schema.choice)
    count = len(np.unique(column.values[~np.isnan(column.values)]))
    limits.refuse_above(limits.ALTERNATIVES, count, f'different values of "{name}"', _RIGHT_COLUMN.format(name))
    return schema.replace(alternatives=column.labels())


def with_alternatives(table: Table, schema: Schema) -> Schema:
    """The schema with its alternatives, which are by default the labels found in the data."""
    name = schema.alternative or schema.choice
    if not schema.alternatives:
        column = table.column(name)
        found = np.unique(column.values[~np.isnan(column.values)])
        remedy = _RIGHT_COLUMN.format(name)
        if column.kind != "text" and len(found) > 20 and (found != np.round(found)).any():
            raise InputError(f'{table.name}: "{name}" holds measurements ({listed(column.labels(), 4)}). {remedy}')
        if column.kind == "number" and 0 < (found < 0).sum() < (found >= 0).sum():
            rows = table.rows[column.values < 0]
            raise InputError(
                f'{table.name}: in {counted(len(rows), "row")} "{name}" is {column.label(found[0])} ({at_rows(rows)}), '
                f"which looks like a code for an unknown choice.\n"
                "If it is an alternative, list them all in [alternatives]. "
                f"Otherwise leave the rows out with: {keep_also(schema, f'{quoted(name)} >= 0')}"
            )
        schema = with_labels_found(table, schema)
    limits.refuse_above(limits.ALTERNATIVES, len(schema.alternatives), "alternatives", "Sample or merge them.")
    if len(schema.alternatives) < 2:
        raise InputError(
            f'{table.name}: a choice needs two or more alternatives, and "{name}" has '
            f"{listed(schema.alternatives) or 'none'}."
        )
    for what, labels in (("code", schema.codes), ("name", tuple(schema.alternatives))):
        keys = [label_key(label) for label in labels]
        if len(set(keys)) < len(keys):
            twice = next(label for label, key in zip(labels, keys, strict=True) if keys.count(key) > 1)
            raise InputError(f"[alternatives]: two alternatives have the {what} {twice}. Give each its own.")
    return schema


def _decode(table: Table, schema: Schema, name: str, uses_keep: bool = True) -> Integers:
    """The alternative that each cell of a column stands for, or -1 if it is empty."""
    column = table.categories(name)
    positions = column.positions(schema.codes)
    unknown = (positions < 0) & ~np.isnan(column.values)
    if unknown.any() and column.kind == "text":
        positions = np.where(unknown, column.positions(tuple(schema.alternatives)), positions)
        unknown &= positions < 0
    if unknown.any():
        labels = column.take(np.flatnonzero(unknown)).labels() or (column.label(column.values[0]),)
        written = [literal(label) for label in labels]
        rule = f"!= {written[0]}" if len(written) == 1 else f"not in ({', '.join(written)})"
        if len(written) > len(schema.codes):
            rule = f"in ({', '.join(map(literal, schema.codes))})"
        start = (
            f'{table.name}: in {counted(unknown.sum(), "row")} "{name}" is {listed(written, 5)}, which is no '
            f"alternative ({at_rows(table.rows[unknown])}).\nThe alternatives are coded {listed(schema.codes, 20)}.\n"
        )
        if not uses_keep:
            raise InputError(f"{start}Recode it to the alternatives of the model, or delete those rows.")
        if not (positions >= 0).any():
            example = setting(next(iter(schema.alternatives)), {"code": labels[0]})
            raise InputError(f"{start}Give each its code in [alternatives], as in: {example}")
        remedy = keep_also(schema, f"{quoted(name)} {rule}")
        raise InputError(f"{start}Add it to [alternatives], or leave the rows out with: {remedy}")
    return positions


def keep_also(schema: Schema, rule: str) -> str:
    """The study's `keep` line with one more rule."""
    return setting("keep", both(schema.keep, rule))


def situation_columns(column_names: Container[str], schema: Schema) -> tuple[str, ...]:
    """The columns that identify a choice. Surveys often number the situations anew for each person."""
    return tuple(dict.fromkeys([*schema.situation, *(name for name in schema.owners if name in column_names)]))


def marked_rows(table: Table, choice: str) -> Flags | None:
    """The rows of a long table that are marked as chosen, or None if the choice column holds more than marks."""
    column = table.categories(choice)
    marks = column.positions(_MARKS)
    return (marks >= 0) & (marks % 2 == 1) if ((marks >= 0) | np.isnan(column.values)).all() else None


def identities(table: Table, schema: Schema, names: tuple[str, ...], uses_keep: bool = True) -> Integers:
    """A number for each distinct id. No row may lack one."""
    codes = table.identities(names)
    require_filled(table, schema, codes < 0, names, uses_keep)
    return codes


def require_filled(table: Table, schema: Schema, empty: Flags, names: tuple[str, ...], uses_keep: bool) -> None:
    if empty.any():
        name = next(name for name in names if np.isnan(table.categories(name).values).any())
        rows = table.rows[np.isnan(table.categories(name).values)]
        hint = (
            f", or leave the rows out with: {keep_also(schema, f'not missing({quoted(name)})')}" if uses_keep else "."
        )
        raise InputError(
            f'{table.name}: "{name}" is empty in {counted(len(rows), "row")} ({at_rows(rows)}).\nFill it in{hint}'
        )
