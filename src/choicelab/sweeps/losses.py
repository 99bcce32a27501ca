"""Which variables go with an exact loss of columns."""

from collections.abc import Sequence
from typing import Any

from choicelab.data.choices import Choices
from choicelab.data.conformance import match_column_names
from choicelab.data.table import Table
from choicelab.messages import InputError, listed, located, suggestion

Loss = tuple[tuple[str, ...], list[str]]  # the variables, and notes on them


def loss_of(choices: Choices, variables: tuple[str, ...], without: Sequence[str], population: Any) -> Loss:
    """Those of `variables` that are named in `without`, that the `population` lacks, or that are derived from such."""
    sources = {name: choices.variables.sources(name) for name in variables}
    known = set().union(*sources.values())
    for name in without:
        if name not in known:
            reason = "no model uses it" if name in choices.variables else "there is no such variable"
            raise InputError(f'without: "{name}" cannot be hidden, because {reason}. {suggestion(name, sorted(known))}')
    lacking, notes = (set(), []) if population is None else _lacking(choices, known, population)
    gone = {*without, *lacking}
    lost = tuple(name for name in variables if sources[name] & gone)
    if derived := [name for name in lost if name not in gone]:
        notes.append(f"Hidden too, because derived from what is lost: {listed(derived, 20)}.")
    return lost, notes


def _lacking(choices: Choices, used: set[str], population: Any) -> tuple[set[str], list[str]]:
    with located("population"):
        column_names = Table.head(population).names
        renames = match_column_names(choices.source_table.names, column_names)
        absent = set(choices.source_table.names) - {*column_names, *renames.values()}
    lacking = used & absent
    notes = [
        f"The population lacks {listed(sorted(lacking), 20)}."
        if lacking
        else "The population has every variable that the models use."
    ]
    rules = [item.available or "1" for item in choices.schema.alternatives.values()]
    needed = set().union(*(choices.variables.reads(rule, position) for position, rule in enumerate(rules)))
    if uncosted := sorted(needed & absent):
        notes.append(f"The population lacks {listed(uncosted)}, which availability needs. That loss is not costed.")
    return lacking, notes
