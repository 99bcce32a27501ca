"""Guesses at what a column is for, made only where the user has not said."""

import re
from contextlib import suppress

import numpy as np

from choicelab import limits
from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.layout import Layout
from choicelab.data.table import Table
from choicelab.data.variables import Variable, Variables, column_of
from choicelab.messages import InputError
from choicelab.spec.column import Column

_OWNERS = (
    "hh|household|haushalt|menage|family|person|pers|per|respondent|resp|individual|indiv|ind|subject|participant|"
    "user|customer|consumer|client|patient|traveller|traveler|agent|panelist|panel|member|voter|firm"
)
_OWNER_NAME = re.compile(rf"(id_?)?({_OWNERS})(_?(id|no|nr|num|number|code|key))?|id|pid|hid|uid|uuid|sampno")
_ID_NAME = re.compile(r"(.*_)?(id|uid|uuid|idx|index|key|serial|case|casenum|obs|row|rownames)|id_.*|(case|ch|trip)id|")
_DATE_NAME = re.compile(r"(.*_)?(date|datum|day)|date_.*")
_FEWEST_GROUPS = 10
_SAMPLE = 20_000


def words_of(name: str) -> str:
    """`HouseholdID` and `household id` as `household_id`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").casefold()


def named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(words_of(name)) or _OWNER_NAME.fullmatch(words_of(name)))


def is_whole(column: Column) -> bool:
    whole = np.isfinite(column.values) & (np.floor(column.values) == column.values)
    return column.kind == "text" or (column.kind == "number" and bool(whole.all()))


def find_group(layout: Layout, taken: set[str]) -> str | None:
    """The column that plainly identifies people or households, and the coarser one if there are both.

    It repeats, and shows two of three signs: a name like an id's, equal values in adjacent rows, and other columns
    that never change within it. A name such as `household_id` is enough on its own.
    """
    table = layout.table
    situation = layout.schema.situation  # often a person's id and a task's number
    taken = taken | {name for name in situation if len(situation) == 1 or not _OWNER_NAME.fullmatch(words_of(name))}
    names = [name for name in table.names if name not in taken]
    if not (candidates := [name for name in names if _may_be_ids(name, table.frame.get_column(name)[0])]):
        return None
    head, sizes = table.take(layout.per_choice(np.arange(len(table)))[:2000]), {}
    for name, column in readable(head, candidates).items():
        owner, id_like = (bool(pattern.fullmatch(words_of(name))) for pattern in (_OWNER_NAME, _ID_NAME))
        if np.isinf(column.values).any() or not (owner or is_whole(column)):
            continue
        _, first, codes = np.unique(column.values, return_index=True, return_inverse=True)
        runs = 1 + np.count_nonzero(np.diff(codes))
        adjacent = 2 * _FEWEST_GROUPS <= len(first) <= 0.9 * len(head) and runs <= 1.1 * len(first)
        if not owner and (not (id_like or adjacent) or not 2 * _FEWEST_GROUPS <= len(first) <= 0.9 * len(head)):
            continue
        fixed = sum(
            _describes(other.values, first, codes) for key, other in readable(head, names).items() if key != name
        )
        if owner or sum(map(bool, (id_like, adjacent, fixed >= 2))) >= 2:
            ids = layout.per_choice(layout.table.identities([name]))
            count = np.count_nonzero(np.bincount(ids + 1)) + np.count_nonzero(ids < 0)
            # Where `person` counts 1, 2, 3 within each household, its few values hold most of the rows.
            if _FEWEST_GROUPS <= count < len(ids) and np.bincount(ids + 1)[1:].max() <= len(ids) / 4:
                sizes[name] = (not owner, count)
    return min(sizes, key=lambda name: sizes[name], default=None)


def _may_be_ids(name: str, first: object) -> bool:
    """Most measurements show themselves in their first cell."""
    return not (isinstance(first, float) and first % 1 > 0) or bool(_OWNER_NAME.fullmatch(words_of(name)))


def _describes(values: Floats, first: Integers, codes: Integers) -> bool:
    """Whether a column is fixed within each id without merely following it, as year of birth follows age."""
    steps = np.diff(values[first])
    erratic = min((steps > 0).sum(), (steps < 0).sum()) >= len(first) / 20
    return bool(erratic) and np.array_equal(values[first][codes], values, equal_nan=True)


def readable(table: Table, names: list[str]) -> dict[str, Column]:
    columns = {}
    for name in names:
        with suppress(InputError):  # whoever uses the column will report what is wrong with it
            columns[name] = table.column(name)
    return columns


def candidate_features(layout: Layout, variables: Variables) -> list[str]:
    """Derived variables, and the columns that have no other role."""
    schema, taken = layout.schema, layout.schema.roles
    if schema.weight is not None:
        taken |= variables.reads(schema.weight, 0)
    for position, alternative in enumerate(schema.alternatives.values()):
        for name in variables.reads(alternative.available or "1", position):
            if all(len(np.unique(column.values[:_SAMPLE])) <= 2 for column in variables.get(name)):
                taken.add(name)  # every model is told what is available, so a flag adds nothing
    for name in schema.variables:
        if len(variables.get(name)) > 1:
            # A column that goes into the value of one alternative only, such as CAR_TT, is that value.
            reads = [variables.reads(text, position) for position, text in variables.definitions(name).items()]
            parts = {part for names in reads for part in names if sum(part in other for other in reads) == 1}
            taken |= parts - set(schema.variables)
    names = [name for name in dict.fromkeys([*schema.variables, *layout.table.names]) if name not in taken]
    return [name for name in names if name not in schema.ignore and schema.choice not in variables.sources(name)]


def unfit_as_feature(name: str, variable: Variable, chosen: Integers, available: Flags) -> str | None:
    """Why a variable should not be a feature by default, if there is a reason."""
    rows = slice(None, None, -(-len(chosen) // _SAMPLE))
    chosen, available = chosen[rows], available[rows]
    columns = [np.broadcast_to(column.take(rows).values, len(chosen)) for column in variable]
    first = variable[0]
    distinct = len(np.unique(columns[0]))
    if first.kind == "number" and _DATE_NAME.fullmatch(words_of(name)) and _like_dates(columns[0]):
        return "is a date written as a number"
    if first.kind == "date":
        return "is a date (month(...) or weekday(...) in [variables] makes it usable)"
    if first.kind == "text" and (distinct > max(20, len(chosen) / 4) or len(first.levels) > limits.CATEGORY_LEVELS):
        return f"is text with {len(first.levels):,} different values"
    if (
        distinct >= min(2 * _FEWEST_GROUPS, len(chosen))
        and not np.isinf(columns[0]).any()
        and is_whole(first.take(rows))
    ):
        steps = np.diff(columns[0])
        counting = distinct == len(chosen) and ((steps > 0).all() or np.ptp(columns[0]) < 1.1 * len(first.values))
        if counting or named_as_id(name):
            return "is an id"
    if len(variable) == 1 and _separates(columns[0], chosen):
        return "gives the choice away"
    for position in range(available.shape[1]):
        offered = available[:, position]
        values = np.broadcast_to(column_of(variable, position).take(rows).values, len(chosen))[offered]
        if _marks(values, chosen[offered] == position):
            return "gives the choice away"
    return None


def _like_dates(values: Floats) -> bool:
    """A spreadsheet's count of days, or digits such as 20240131."""
    values = values[~np.isnan(values)]
    return any(((low < values) & (values < high)).all() for low, high in ((25_000, 60_000), (1.9e7, 2.1e7)))


def _separates(values: Floats, chosen: Integers) -> bool:
    """Whether choices with neighbouring values are all but always the same."""
    shuffled = np.random.default_rng(0).permutation(len(values))  # so that ties do not keep the file's order
    changes = np.count_nonzero(np.diff(chosen[shuffled[np.argsort(values[shuffled], kind="stable")]]))
    counts = np.bincount(chosen)
    by_chance = len(chosen) - counts @ counts / len(chosen)
    return bool(by_chance >= 15 and changes < np.count_nonzero(counts) + 0.02 * by_chance)


def _marks(values: Floats, picked: Flags) -> bool:
    """Whether one value, such as empty or 0, marks exactly those who chose an alternative, or those who did not."""
    fewer = min(picked.sum(), (~picked).sum())
    if fewer < 10:
        return False
    values = np.where(np.isnan(values), np.inf, values)
    for side in (picked, ~picked):
        some = values[side][:101]
        if np.count_nonzero((values == np.sort(some)[len(some) // 2]) != side) <= 0.02 * fewer:
            return True
    return False
