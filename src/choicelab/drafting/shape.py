"""Whether a table is long, and which columns hold its ids and weights."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from choicelab.arrays import Flags
from choicelab.data import roles
from choicelab.data.choices import Choices
from choicelab.data.layout import marked_rows
from choicelab.data.table import Table
from choicelab.drafting.draft import Draft
from choicelab.messages import InputError, joined
from choicelab.spec.column import Column
from choicelab.spec.operations import comparison
from choicelab.spec.writing import setting

_ALTERNATIVE = re.compile(r"alt|mode|option|brand|product|concept|profile")
_HOUSEHOLD = re.compile(r"hh|hid|house|haushalt|menage|family|firm|sampno")
_MEMBER = re.compile(r"(person|pers|per|member|individual|p)_?(id|no|nr|num|number|n)")
_WEIGHT = re.compile(r"(\w+_)?(weights?|wgt|wght|gewicht|poids)|expansion(_factor)?|expfac|pweight")
_SURVEY_WEIGHT = re.compile(r"(sampl|survey|design|person|trip|hh|household|final|exp|pw|wgt|wght)\w*")
_NEARLY_ALL = 0.95


def find_long(draft: Draft, choice: str) -> str | None:
    """Set the layout of a long table, and give its column of alternatives."""
    table = draft.table
    columns = roles.readable(table, [name for name in table.names if name != choice])
    counts = {name: len(np.unique(column.values)) for name, column in columns.items() if _is_label(column)}
    for picked, named_by in _pickings(table, choice, {name: columns[name] for name in counts}, counts):
        situation = _situation(table, picked, {name: count for name, count in counts.items() if name != named_by})
        if situation is None:
            continue
        distinct = [
            name
            for name in ([named_by] if named_by else counts)
            if name not in situation and 2 * counts[name] <= len(table)
            if table.identities([*situation, name]).max() + 1 >= _NEARLY_ALL * len(table)
        ]
        if not distinct and named_by:
            continue
        if not distinct:
            raise InputError(
                f"{table.name} looks long, with one chosen row for each {joined(situation)}, but no column says which "
                "alternative a row is. Add one, even if it only counts 1, 2, 3 within each choice."
            )
        name = min(distinct, key=lambda name: (not _ALTERNATIVE.search(name.casefold()), counts[name]))
        comment = f"GUESS: a long table, with a row for each alternative and one chosen for each {joined(situation)}."
        draft.set("data", "situation", situation[0] if len(situation) == 1 else situation, comment)
        draft.set("data", "alternative", name)
        return name
    return None


def _is_label(column: Column) -> bool:
    filled = np.flatnonzero(np.isfinite(column.values))
    return len(filled) >= _NEARLY_ALL * len(column.values) and roles.is_whole(column.take(filled))


def _pickings(
    table: Table, choice: str, columns: dict[str, Column], counts: dict[str, int]
) -> Iterator[tuple[Flags, str | None]]:
    """Which rows might be the chosen ones: those marked, or those where another column equals the choice."""
    if (marked := marked_rows(table, choice)) is not None:
        yield marked, None
        return
    chosen = table.categories(choice)
    count = len(np.unique(chosen.values))
    for name, column in columns.items():
        if column.kind == chosen.kind and count - 1 <= counts[name] <= 2 * count:
            yield comparison(np.equal, chosen, column).values == 1, name


def _situation(table: Table, picked: Flags, counts: dict[str, int]) -> tuple[str, ...] | None:
    """The column, or the two, within whose values one row is picked."""
    total = picked.sum()
    if not 5 <= total <= 0.55 * len(table):
        return None
    names = sorted((name for name in counts if counts[name] > 1), key=lambda name: not roles.named_as_id(name))
    for candidate in [*combinations(names, 1), *combinations(names[:8], 2)]:
        sizes = [counts[name] for name in candidate]
        if np.prod(sizes, dtype=float) >= _NEARLY_ALL * total >= _NEARLY_ALL**2 * max(sizes):
            ids = table.identities(candidate) + 1
            if (np.bincount(ids, picked)[1:] == 1).sum() >= _NEARLY_ALL * max(ids.max(), total):
                return candidate
    return None


def find_owner(draft: Draft, choices: Choices) -> None:
    if not choices.schema.group:
        remedy = 'If one person made several of these choices, name the id, as in person = "ID".'
        draft.remark("data", f"CHECK: no column looks like the id of a person or household. {remedy}")
        return
    (name,) = choices.schema.group
    role, what = ("group", "household") if _HOUSEHOLD.search(name.casefold()) else ("person", "person")
    count = len(np.unique(choices.groups))
    comment = f"GUESS: the id of a {what} ({count:,} of them), whose choices stay together in every split."
    draft.set("data", role, name, comment)
    if role == "group" and (member := _member(choices, name)):
        comment = "GUESS: a person within a household. In a mixed or latent class logit each keeps their own tastes."
        draft.set("data", "person", [name, member], comment)


def _member(choices: Choices, household: str) -> str | None:
    """A column named like a person's number, that is never empty and divides some households."""
    table = choices.ids()
    names = [name for name in table.names if _MEMBER.fullmatch(roles.words_of(name))]
    for name, column in roles.readable(table, names).items():
        if np.isfinite(column.values).all() and roles.is_whole(column):
            people, homes = table.identities([household, name]), table.identities([household])
            if homes.min() >= 0 and len(np.unique(homes)) < len(np.unique(people)) < len(table):
                return name
    return None


def find_weight(draft: Draft, choices: Choices, columns: dict[str, Column]) -> None:
    """A bare "weight" may be in kilograms, so it must also have a mean or a sum of about one."""
    for name, column in columns.items():
        words = roles.words_of(name)
        if not _WEIGHT.fullmatch(words) or column.kind != "number" or choices.varies(name):
            continue
        values = choices.column(name).values
        if values.min() == values.max():
            continue
        usable = bool((np.isfinite(values) & (values >= 0)).all())
        if usable and (_SURVEY_WEIGHT.fullmatch(words) or 0.5 < values.mean() < 2 or 0.5 < values.sum() < 2):
            draft.set("data", "weight", name, "GUESS: a survey weight. Its unit does not matter.")
            return
        draft.remark("data", f'CHECK: if "{name}" is a survey weight, add:\n {setting("weight", name)}')
