"""Values that look like codes for "no answer"."""

import numpy as np

from choicelab.data import roles
from choicelab.drafting.draft import Draft
from choicelab.messages import counted, joined, listed
from choicelab.spec.column import Column, number_label
from choicelab.spec.syntax import quoted

_NEGATIVE = (-1, -2, -3, -7, -8, -9, -77, -88, -97, -98, -99, -999, -9999)
_NINES = (97, 98, 99, 997, 998, 999, 9998, 9999, 99999, 999999)
_RARE = 0.005


def suspects(column: Column) -> list[float]:
    """The only negative values, unless they mirror a scale such as -2 to 2; and nines far above all the rest."""
    if column.kind != "number":
        return []
    values = np.unique(column.values[np.isfinite(column.values)])
    negative, nines = values[values < 0], values[np.isin(values, _NINES)]
    rest = values[(values >= 0) & ~np.isin(values, _NINES)]
    if not len(rest):
        return []
    found = []
    if 0 < len(negative) <= 3 and np.isin(negative, _NEGATIVE).all() and -negative[0] != rest[-1]:
        found += negative.tolist()
    return found + [code for code in nines.tolist() if code > 2 * rest[-1] and len(rest) > 1]


def find_missing_codes(draft: Draft, columns: dict[str, Column]) -> list[float]:
    """Declare the codes, and give those that were declared for every column."""
    found = {
        name: codes for name, column in columns.items() if not roles.named_as_id(name) and (codes := suspects(column))
    }
    if not found:
        return []
    codes = sorted({code for own in found.values() for code in own})
    comment = f'GUESS: {joined(map(number_label, codes))} for "no answer", in {counted(len(found), "column")}'
    meant = (
        np.isin(column.values, [code for code in codes if code not in suspects(column)]).any()
        for column in roles.readable(draft.table, list(draft.table.names)).values()
        if column.kind == "number"
    )
    if len(found) > 5 and not any(meant):
        draft.set("data", "missing_codes", codes, f"{comment}: {listed(found, 5)}")
        return codes
    for position, (name, own) in enumerate(found.items()):
        draft.set("data", name, own, "" if position else f"{comment}.", within="missing_codes")
    return []


def find_unknown_choices(draft: Draft, name: str, declared: list[float]) -> None:
    """Leave out the choices that look unknown: those with a suspect code, or a very rare 0."""
    column = draft.table.categories(name)
    values, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
    odd = suspects(column)
    if column.kind == "number" and 2 < len(values) <= 20 and (counts[values == 0] < _RARE * counts.sum()).any():
        odd.append(0.0)
    if len(values) - len(odd) < 2:
        odd = []
    for code in odd:
        comment = (
            f'GUESS: "{name}" is {number_label(code)} in {counted(counts[values == code][0], "row")}, which looks '
            "like an unknown choice and not an alternative."
        )
        if code in declared:
            draft.remark("data", f"{comment} As a missing code, it leaves those rows out.")
        else:
            draft.keep(f"{quoted(name)} != {number_label(code)}", comment)
