"""What the operators and functions of an expression do to columns.

An empty cell makes the result empty, unless the result does not depend on it, as in `0 and x`.
"""

import ast
from collections.abc import Callable
from datetime import datetime, time, timedelta
from functools import reduce

import numpy as np

from choicelab.arrays import Flags, Floats
from choicelab.messages import InputError, listed
from choicelab.spec.column import Column, label_key, number_label

Join = Callable[[Column, Column], Column]


def _joining(function: np.ufunc) -> Join:
    return lambda left, right: Column(function(left.values, right.values))


ARITHMETIC: dict[type, Join] = {
    ast.Add: _joining(np.add),
    ast.Sub: _joining(np.subtract),
    ast.Mult: _joining(np.multiply),
    ast.Div: _joining(np.divide),
    ast.FloorDiv: _joining(np.floor_divide),
    ast.Mod: _joining(np.mod),
    ast.Pow: _joining(np.power),
}
COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def numbers(column: Column) -> Floats:
    if column.kind == "text":
        example = column.levels[0] if column.levels else ""
        raise InputError(
            f"this is text ({listed(column.levels, 3)}) where a number is needed. Compare it, as in x == {example!r}."
        )
    return column.values


def _is_all_false(mask: Flags) -> bool:
    """A traced mask is not known, and takes the general branch."""
    return isinstance(mask, np.ndarray | np.bool_) and not mask.any()


def _unless_empty(holds: Flags, empty: Flags) -> Floats:
    return holds.astype(float) if _is_all_false(empty) else np.where(empty, np.nan, holds)


def truth(column: Column) -> Floats:
    """1, 0 or NaN."""
    values = numbers(column)
    return _unless_empty(values != 0, np.isnan(values))


def negation(column: Column) -> Column:
    return Column(1 - truth(column))


def conjunction(left: Column, right: Column) -> Column:
    a, b = truth(left), truth(right)
    product = a * b
    return Column(product if _is_all_false(np.isnan(product)) else np.where(np.fmin(a, b) == 0, 0.0, product))


def disjunction(left: Column, right: Column) -> Column:
    a, b = truth(left), truth(right)
    return Column(np.where(np.fmax(a, b) == 1, 1.0, a + b))


def comparison(relation: np.ufunc, left: Column, right: Column) -> Column:
    a, b = _comparable(left, right), _comparable(right, left)
    if "text" in (a.kind, b.kind):
        if relation not in (np.equal, np.not_equal):
            raise InputError("text has no order. Compare it with ==, != or in.")
        text, other = (b, a) if b.kind == "text" and (a.kind != "text" or len(b.levels) < len(a.levels)) else (a, b)
        holds = relation(other.positions(text.levels), text.values)
    else:
        holds = relation(a.values, b.values)
    return Column(_unless_empty(holds, np.isnan(a.values) | np.isnan(b.values)))


def _comparable(column: Column, other: Column) -> Column:
    """Return a constant as a value of the kind that it is compared with: a label, a date or a time."""
    if column.kind == "number" and other.kind == "date":
        raise InputError("a date is compared with a number. Write the date as '2024-12-31', or use year(...).")
    if column.kind == "number" and other.kind == "text" and len(column.values) == 1 < len(other.values):
        is_missing = np.isnan(column.values[0])
        return column if is_missing else Column.constant(column.label(column.values[0]))
    if column.kind != "text" or other.kind == "text" or len(column.values) != 1 or len(column.levels) != 1:
        return column
    (text,) = column.levels
    try:
        if other.kind == "date":
            days = (datetime.fromisoformat(text).replace(tzinfo=None) - datetime(1970, 1, 1)) / timedelta(days=1)
            return Column(np.array([days]), "date")
        if other.kind == "time":
            clock = time.fromisoformat(text.zfill(5))
            return Column(np.array([(clock.hour * 3600 + clock.minute * 60 + clock.second) / 3600]), "time")
    except ValueError:
        example = "2024-12-31" if other.kind == "date" else "17:30"
        raise InputError(f"{text!r} is not a {other.kind}. Write it like '{example}'.") from None
    return column


def where(condition: Column, yes: Column, no: Column) -> Column:
    holds = truth(condition)
    if "text" not in (yes.kind, no.kind):
        values = np.where(holds == 1, yes.values, np.where(holds == 0, no.values, np.nan))
        return Column(values, yes.kind if yes.kind == no.kind else "number")
    levels = tuple(sorted({label_key(label): label for label in (*no.labels(), *yes.labels())}.values()))
    places = np.where(holds == 1, yes.positions(levels), np.where(holds == 0, no.positions(levels), -1))
    return Column(np.where(places < 0, np.nan, places), "text", levels)


def _elementwise(function: Callable[[Floats], Floats]) -> Callable[[Column], Column]:
    return lambda column: Column(function(numbers(column)))


def _calendar(part: Callable[[np.ndarray], np.ndarray]) -> Callable[[Column], Column]:
    def apply(column: Column) -> Column:
        if column.kind != "date":
            sample = column.levels if column.kind == "text" else map(number_label, column.values)
            raise InputError(f"this needs a date, and gets {listed(sample, 2)}")
        days = np.floor(np.nan_to_num(column.values)).astype("datetime64[D]")
        return Column(np.where(np.isnan(column.values), np.nan, part(days).astype(np.int64)))

    return apply


def _hour(column: Column) -> Column:
    return Column(np.round(numbers(column) % 1 * 24, 6) if column.kind == "date" else numbers(column))


_NUMPYS = ("abs", "ceil", "exp", "floor", "log", "log10", "log1p", "round", "sqrt")
# name: (the number of arguments, or None for two or more; the function)
FUNCTIONS: dict[str, tuple[int | None, Callable[..., Column]]] = {
    **{name: (1, _elementwise(getattr(np, name))) for name in _NUMPYS},
    "min": (None, lambda *columns: Column(reduce(np.minimum, map(numbers, columns)))),
    "max": (None, lambda *columns: Column(reduce(np.maximum, map(numbers, columns)))),
    "where": (3, where),
    "missing": (1, lambda column: Column(np.isnan(column.values).astype(float))),
    "year": (1, _calendar(lambda days: days.astype("datetime64[Y]").astype(np.int64) + 1970)),
    "month": (1, _calendar(lambda days: days.astype("datetime64[M]").astype(np.int64) % 12 + 1)),
    "day": (1, _calendar(lambda days: days - days.astype("datetime64[M]") + 1)),
    "weekday": (1, _calendar(lambda days: (days.astype(np.int64) + 3) % 7 + 1)),
    "hour": (1, _hour),
}
