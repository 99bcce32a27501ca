"""Which rows of a table pass `keep`."""

from dataclasses import replace

import numpy as np

from choicelab.arrays import Flags, Floats
from choicelab.data.layout import Layout, marked_rows, situation_columns, with_labels_found
from choicelab.data.table import Table
from choicelab.data.variables import Variables
from choicelab.messages import InputError, counted, located, suggestion
from choicelab.spec.column import Column, label_key
from choicelab.spec.expression import parse
from choicelab.spec.operations import comparison, truth
from choicelab.spec.schema import Schema


def kept(table: Table, schema: Schema, notes: list[str]) -> Table:
    """In a long table each row is judged on its own, and a choice goes when its chosen row does."""
    if not len(table):
        raise InputError(f"{table.name} has no rows.")
    if schema.keep is None:
        return table
    with located("keep"):
        holds = np.broadcast_to(_holds(schema.keep, table, schema), len(table))
    if schema.alternative is None and np.isnan(holds).any():  # so that the empty choices are all counted as such
        holds = np.where(np.isnan(holds) & np.isnan(table.categories(schema.choice).values), 1, holds)
    if unknown := np.isnan(holds).sum():
        notes.append(f"Left out {counted(unknown, 'row')} where an empty cell leaves keep undecided.")
    passing = holds == 1
    if schema.alternative is not None:
        situations = table.identities(situation_columns(table, schema))
        failing = situations[~passing & _chosen_rows(table, schema, schema.alternative)]
        if (lost := passing & np.isin(situations, failing)).any():
            notes.append(f"Left out {counted(len(np.unique(situations[lost])), 'choice')} whose chosen row fails keep.")
        passing &= ~lost
    if not passing.any():
        raise InputError(f'{table.name}: no row passes keep = "{schema.keep}". Loosen the rule.')
    return table if passing.all() else table.take(np.flatnonzero(passing))


def check_labels(text: str, table: Table, schema: Schema) -> None:
    """Catch `mode == 'cra'`, which would otherwise be false everywhere and pass unseen."""
    for name, label in parse(text).tested_labels:
        if name == "alternative" and label_key(label) in map(label_key, schema.alternatives):
            continue
        if name == "alternative" and schema.alternative is None and schema.alternatives:
            raise InputError(f'"{label}" is not an alternative. {suggestion(label, schema.alternatives)}')
        if (own := (name == "alternative" and schema.alternative) or name) in table and name not in schema.variables:
            column = (
                _own_alternative(table.whole, schema, own) if name == "alternative" else table.whole.categories(own)
            )
            if column.kind in ("text", "number") and not (column.positions((label,)) >= 0).any():
                known = suggestion(label, column.labels()[:1000])
                raise InputError(f'"{name}" is never {label!r} in {table.name}. {known}')


def _holds(text: str, table: Table, schema: Schema) -> Floats:
    if not schema.alternatives and any(name in schema.variables or "{alt}" in name for name in parse(text).names):
        schema = with_labels_found(table, schema)
    layout = Layout(table, schema)
    if schema.alternative is None:
        return truth(layout.variables.evaluate_for_chooser(text))
    own = _own_alternative(table, schema, schema.alternative)
    variables = Variables(schema, table.names, layout.variable, {"alternative": (own,)})
    if not variables.varies(text):
        return truth(variables.evaluate(text, 0))
    positions, holds = own.positions(tuple(schema.alternatives)), np.full(len(table), np.nan)
    for position in range(len(schema.alternatives)):
        holds = np.where(positions == position, truth(variables.evaluate(text, position)), holds)
    return holds


def _own_alternative(table: Table, schema: Schema, name: str) -> Column:
    """The name of each row's alternative."""
    column = table.categories(name)
    names = dict(zip(map(label_key, schema.codes), schema.alternatives, strict=True))
    if column.kind == "text":
        return replace(column, levels=tuple(names.get(label_key(level), level) for level in column.levels))
    named = {code: label for code, label in names.items() if isinstance(code, float)}
    return replace(column, value_labels=tuple((dict(column.value_labels) | named).items()))


def _chosen_rows(table: Table, schema: Schema, alternative: str) -> Flags:
    """The rows that are marked as chosen, or that the choice column names."""
    if (marked := marked_rows(table, schema.choice)) is not None:
        return marked
    return comparison(np.equal, table.categories(schema.choice), table.categories(alternative)).values == 1
