"""The checks that the observed choices of a table must pass."""

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.keeping import check_labels
from choicelab.data.layout import Layout, keep_also
from choicelab.data.table import at_rows
from choicelab.data.variables import Variables
from choicelab.messages import InputError, counted, listed, located, suggestion
from choicelab.spec.expression import parse
from choicelab.spec.operations import numbers, truth
from choicelab.spec.schema import Alternative, Schema
from choicelab.spec.syntax import quoted
from choicelab.spec.writing import both, literal, setting


def without(layout: Layout, unwanted: Flags, reason: str, notes: list[str]) -> Layout:
    """Leave some choices out, and say how many."""
    if not unwanted.any():
        return layout
    if unwanted.all():
        raise InputError(f"{layout.table.name}: no choice is left after leaving out those {reason}.")
    rows = layout.per_choice(layout.table.rows)[unwanted]
    notes.append(f"Left out {counted(len(rows), 'choice')} {reason} ({at_rows(rows)}).")
    return Layout.of(layout.table.take(layout.table_rows(~unwanted)), layout.schema)


def check_names(layout: Layout) -> None:
    """Every name in the settings exists, and so does every label that an expression tests for."""
    schema, variables = layout.schema, layout.variables
    for key in ("features", "ignore", "categorical", "missing", "missing_codes", "categories"):
        names = getattr(schema, key)
        if isinstance(names, dict) or (key != "missing_codes" and isinstance(names, tuple)):
            for name in names:
                if name not in variables:
                    known = [*schema.variables, *layout.table.names]
                    raise InputError(f'{key}: {layout.table.name} has no column "{name}". {suggestion(name, known)}')
    for name in schema.features or ():
        if schema.choice in variables.sources(name):
            raise InputError(f'features: "{name}" comes from the choice itself. Leave it out.')
    with located("behaviour"):
        for name in schema.behaviour.names:
            if len(variables.get(name)) == 1:
                raise InputError(
                    f'"{name}" does not differ between alternatives, so it has no alternative of its own. Define it '
                    'for each in [variables], as in cost = { car = "car_cost" }.'
                )
    for name in schema.variables:
        with located(f'variable "{name}"'):
            for text in set(variables.definitions(name).values()):
                check_labels(text, layout.table, schema)
    for name, alternative in schema.alternatives.items():
        with located(f'availability of "{name}"'):
            check_labels(alternative.available or "1", layout.table, schema)


def check_answered(layout: Layout, chosen: Integers) -> None:
    if (unmarked := chosen == -2).any():
        raise InputError(
            f"{layout.table.name}: {counted(unmarked.sum(), 'situation has', 'situations have')} no chosen row "
            f"({at_rows(layout.table.rows[layout.table_rows(unmarked)])}).\n"
            f'Mark one row of each in "{layout.schema.choice}", or empty those cells to leave the situation out.'
        )


def evaluate_availability_rule(variables: Variables, index: int, name: str, alternative: Alternative) -> Floats:
    """Return 1, 0 or NaN for each choice, or a constant, from the rule of the alternative at `index`."""
    with located(f'availability of "{name}"'):
        return truth(variables.evaluate(alternative.available or "1", index))


def availability(layout: Layout, variables: Variables, present: Flags, rows: Integers) -> Flags:
    """(choices, alternatives), from the rows that are `present` and each alternative's rule."""
    available = present.copy()
    for position, (name, alternative) in enumerate(layout.schema.alternatives.items()):
        if alternative.available is None:
            continue
        holds = evaluate_availability_rule(variables, position, name, alternative)
        if (unknown := np.isnan(holds) & present[position]).any():
            rule = alternative.available
            empty = f"missing({_empty_part(rule, variables, position, unknown)})"
            raise InputError(
                f'{layout.table.name}: in {counted(unknown.sum(), "row")} an empty cell leaves open whether "{name}" '
                f"is available ({at_rows(rows[unknown])}).\nIt is available where: {rule}\n"
                f"If it is not available there, write: {setting('available', both(f'not {empty}', rule))}\n"
                f"If it is, write: {setting('available', f'{empty} or ({rule})')}"
            )
        available[position] &= holds == 1
    return available.T


def _empty_part(rule: str, variables: Variables, position: int, unknown: Flags) -> str:
    """The variable that is empty wherever a rule is undecided, or else the whole rule."""
    for name in map(quoted, parse(rule).names):
        if (np.isnan(variables.evaluate(name, position).values) | ~unknown).all():
            return name
    return rule


def check_chosen_available(layout: Layout, chosen: Integers, available: Flags) -> None:
    schema = layout.schema
    wrong = ~available[np.arange(len(chosen)), chosen]
    if not wrong.any():
        return
    position = chosen[wrong].min()
    name, alternative = list(schema.alternatives.items())[position]
    rows = layout.per_choice(layout.table.rows) if layout.cells is None else layout.table.rows[layout.cells[position]]
    if alternative.available is None or not layout.present()[position, wrong & (chosen == position)].all():
        wrong &= (chosen == position) & ~layout.present()[position]
        raise InputError(
            f'{layout.table.name}: {counted(wrong.sum(), "situation")} chose "{name}" but have no row for it '
            f"({at_rows(layout.per_choice(layout.table.rows)[wrong])}). Add the rows, or correct the choice."
        )
    rows = rows[wrong & (chosen == position)]
    if layout.cells is None:
        column = layout.table.categories(schema.choice)
        picked = f"{quoted(schema.choice)} == {literal(column.label(column.values[wrong & (chosen == position)][0]))}"
        offered = layout.variables.written_out(alternative.available, int(position))
    else:
        picked, offered = f"alternative == {literal(name)}", alternative.available
    raise InputError(
        f'{layout.table.name}: in {counted(len(rows), "row")} the chosen alternative "{name}" is unavailable '
        f"({at_rows(rows)}).\nIt is available where: {alternative.available}\n"
        f"Correct that rule, or leave the rows out with: {keep_also(schema, f'not ({picked} and not ({offered}))')}"
    )


def check_something_available(name: str, available: Flags, rows: Integers) -> None:
    if (none := ~available.any(axis=1)).any():
        raise InputError(
            f"{name}: in {counted(none.sum(), 'row')} no alternative is available ({at_rows(rows[none])}).\n"
            "Correct the availability rules, or leave the rows out."
        )


def weights(layout: Layout) -> Floats:
    """The weight of each choice as the table gives it."""
    text = layout.schema.weight
    if text is None:
        return np.ones(len(layout))
    return evaluate_weights(
        text, layout.variables, layout.table.name, layout.per_choice(layout.table.rows), layout.schema
    )


def evaluate_weights(
    text: str, variables: Variables, source_name: str, rows: Integers, schema: Schema | None = None
) -> Floats:
    """Return the expression `text` for the choices at `rows`. With a `schema`, an error also proposes a `keep`."""
    with located("weight"):
        values = np.broadcast_to(numbers(variables.evaluate_for_chooser(text)), len(rows))
    if (is_invalid := ~(np.isfinite(values) & (values >= 0))).any():
        operand = text if parse(text).is_name else f"({text})"
        rule = f"0 <= {operand} < 1e300" if np.isinf(values).any() else f"{operand} >= 0"
        examples = listed(("empty" if np.isnan(value) else f"{value:g}" for value in np.unique(values[is_invalid])), 3)
        hint = "." if schema is None else f", or leave the rows out with: {keep_also(schema, rule)}"
        raise InputError(
            f"{source_name}: in {counted(is_invalid.sum(), 'row')} the weight {text} is {examples} "
            f"({at_rows(rows[is_invalid])}).\nA weight is zero or more. Correct it{hint}"
        )
    return values
