"""Which code in the choice column is which tag in the names of columns, judged from the data."""

from itertools import product
from math import prod

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.choices import Choices
from choicelab.drafting.families import Families, role_of
from choicelab.messages import InputError
from choicelab.models.logit import Logit
from choicelab.spec.column import Column

_MOST_TRIALS = 24
_SAMPLE = 4000
_CLEAR_LEAD = 10.0  # in log-likelihood
_TELLING = 8  # choices that chance alone would have put where an alternative is unavailable


def is_flag(column: Column) -> bool:
    return column.kind == "number" and bool(np.isin(column.values, (0, 1)).all())


def ruled_out(unavailable: Flags, picked: Flags) -> bool:
    """Whether an alternative is all but never chosen in some rows, and chance cannot explain it."""
    expected = unavailable.sum() * picked.mean()
    return bool(expected >= _TELLING and (unavailable & picked).sum() <= 0.02 * expected)


def match(choices: Choices, tags: list[str], families: Families) -> dict[str, int] | None:
    """The position of each tag's alternative, or None unless one reading is clearly the best.

    Availability comes first, as nobody chooses what they do not have. What it leaves open is settled by the logit
    that fits best when more time or cost may only deter, but only if every alternative has its columns: one without
    them, such as walking, can mimic any other.
    """
    count = len(choices.alternatives)
    flags = {
        tag: choices.column(name).values == 1
        for stem, columns in families.items()
        for tag, name in columns.items()
        if role_of(stem) == "available" and is_flag(choices.column(name))
    }
    possible = []
    for tag in tags:
        absent = [code for code in range(count) if tag in flags and ruled_out(~flags[tag], choices.chosen == code)]
        possible.append(absent or list(range(count)))
    if prod(map(len, possible)) > 100_000:
        return None
    readings = [reading for reading in product(*possible) if len(set(reading)) == len(tags)]
    if len(readings) == 1:
        return dict(zip(tags, readings[0], strict=True))
    deterrents = [
        np.array([choices.column(columns[tag]).values for tag in tags])
        for stem, columns in families.items()
        if role_of(stem) in ("time", "cost") and len(columns) == len(tags)
    ]
    if not deterrents or len(tags) < count or not 1 < len(readings) <= _MOST_TRIALS:
        return None
    offered = np.array([flags.get(tag, np.ones(len(choices), bool)) for tag in tags])
    try:
        fits = np.array([_fit(choices.chosen, count, reading, deterrents, offered) for reading in readings])
    except InputError:
        return None
    second, best = np.argsort(fits)[-2:]
    return dict(zip(tags, readings[best], strict=True)) if fits[best] - fits[second] >= _CLEAR_LEAD else None


def _fit(chosen: Integers, count: int, reading: tuple[int, ...], deterrents: list[Floats], offered: Flags) -> float:
    """On differences between the tags only: long trips favour some modes, which says nothing about the columns."""
    complete = offered.all(axis=0) & np.all([(values >= 0).all(axis=0) for values in deterrents], axis=0)
    rows = np.flatnonzero(complete)
    rows = rows[:: len(rows) // _SAMPLE + 1]
    table: dict[str, np.ndarray] = {"choice": chosen[rows]}
    others = ", ".join(map(str, range(1, count)))
    terms, variables = [f"asc[{others}]"], {}
    for number, values in enumerate(deterrents):
        values = values[:, rows]
        logs = np.log(values + (0.1 * values.mean() if values.any() else 1))
        table[f"level{number}"] = logs.mean(axis=0)
        table |= {f"x{number}_{code}": own - logs.mean(axis=0) for code, own in zip(reading, logs, strict=True)}
        variables[f"x{number}"] = {str(code): f"x{number}_{code}" for code in reading}
        terms += [f"b_x{number} * x{number}", f"b_level{number}[{others}] * level{number}"]
    trial = Choices(
        table, choice="choice", group=False, features=[], alternatives=list(range(count)), variables=variables
    )
    model = Logit(utility=" + ".join(terms), bounds={f"b_{name}": (-np.inf, 0) for name in variables}, penalty=0.01)
    return model.fit(trial).log_likelihood
