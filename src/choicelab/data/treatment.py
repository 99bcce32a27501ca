"""How one variable becomes numbers: its fill for empty cells and its categories, learnt from training data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from choicelab import limits
from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.variables import column_of
from choicelab.kernels.columns import summarise
from choicelab.messages import InputError, listed
from choicelab.parallel import derive_seed
from choicelab.spec.column import Column, label_key, label_order
from choicelab.spec.schema import MissingRule

_POOL = 256  # observed values kept for random fills


@dataclass(frozen=True)
class Treatment:
    """`fills` has a row for the chooser or for each alternative: one value, or the pool to draw from at random.

    A category has `levels`, and is either `binary` (a column for each level) or numbered in their order. A variable
    that was `incomplete` in training gets one more column, which marks its empty cells.
    """

    variable: str
    varies: bool
    fills: Floats
    incomplete: bool
    levels: tuple[str, ...] | None = None
    binary: bool = False

    def labels(self, first_level: bool) -> list[str]:
        """What each of `columns` stands for; the variable itself is the empty label."""
        shown = list(self.levels or ())[0 if first_level else 1 :] if self.binary else [""]
        return shown + ["missing"] * self.incomplete

    def columns(self, choices: Choices, alternative: int, first_level: bool) -> list[Floats]:
        column = self._column(choices, alternative)
        if self.binary:
            levels = np.arange(0 if first_level else 1, len(self.levels or ()), dtype=np.int16)
            positions = column.positions(self.levels or ()).astype(np.int16)
            columns = [positions == level for level in levels]
        else:
            columns = [self.filled(choices, alternative).values]
        return [*columns, ~np.isfinite(column.values)] if self.incomplete else columns

    def filled(self, choices: Choices, alternative: int) -> Column:
        """The variable with a number in every cell."""
        column = self._column(choices, alternative)
        values = column.values if self.levels is None else _numbered(column, self.levels)
        if (known := np.isfinite(values)).all():
            return column if self.levels is None else Column(values)
        pool = self.fills[alternative if self.varies else 0]
        # A draw depends on the row's content, not on its place. A prediction must not depend on luck at all.
        drawn = len(pool) > 1 and choices.observed
        fill = (
            pool[((choices.digests ^ derive_seed(self.variable, alternative)) * 2654435761 >> 24) % len(pool)]
            if drawn
            else pool.mean()
        )
        return Column(np.where(known, values, fill))

    def _column(self, choices: Choices, alternative: int) -> Column:
        variable = choices.variables.get(self.variable)
        if len(variable) > 1 and not self.varies:
            raise InputError(
                f'{choices.source}: "{self.variable}" differs between the alternatives of one choice, but in the '
                "training data it described the chooser. Give it one value for each choice."
            )
        column = column_of(variable, alternative)
        if column.kind == "text" and self.levels is None and column.levels:
            raise InputError(
                f'{choices.source}: "{self.variable}" is text ({listed(column.levels, 3)}), but in the training '
                "data it was a number. Code it as it was there."
            )
        return column


def is_category(choices: Choices, name: str) -> bool:
    return name in choices.schema.categorical or any(column.kind == "text" for column in choices.variables.get(name))


def learn_treatments(choices: Choices, names: Sequence[str]) -> tuple[Treatment, ...]:
    """A treatment for each variable, by the study's rules: by default the mean, and a column for each level."""
    if not names:
        return ()
    levels = {name: _levels(choices, name) for name in names if is_category(choices, name)}
    columns = {
        name: [_numbered(c, levels[name]) if name in levels else c.values for c in choices.variables.get(name)]
        for name in names
    }
    owners = [position if len(own) > 1 else -1 for own in columns.values() for position in range(len(own))]
    flat = [values for own in columns.values() for values in own]
    summary = summarise(flat, np.array(owners, np.int64), choices.available, choices.weights)
    treatments, start = [], 0
    for name, own in columns.items():
        here = slice(start, start := start + len(own))
        rule = choices.schema.missing_rule(name)
        fills = summary.mean[here, None] if rule in (None, "mean") else _fills(choices, own, rule, summary.mean[here])
        binary = name in levels and choices.schema.category_rule(name) != "numerical"
        treatments.append(
            Treatment(name, len(own) > 1, fills, bool(summary.missing[here].any()), levels.get(name), binary)
        )
    return tuple(treatments)


def feature_treatments(choices: Choices, names: Sequence[str]) -> tuple[Treatment, ...]:
    """The treatments of some features, less those that the study's rules remove."""
    schema = choices.schema
    names = [name for name in names if not (schema.category_rule(name) == "remove" and is_category(choices, name))]
    return tuple(
        treatment
        for treatment in learn_treatments(choices, names)
        if not (treatment.incomplete and schema.missing_rule(treatment.variable) == "drop_columns")
    )


def _levels(choices: Choices, name: str) -> tuple[str, ...]:
    variable = choices.variables.get(name)
    found: dict[str | float, str] = {}
    for position, column in enumerate(variable):
        if len(variable) > 1 and len(column.values) > 1:
            column = column.take(np.flatnonzero(choices.available[:, position]))
        remedy = 'Merge some of them, or add the variable to "ignore".'
        found |= {label_key(label): label for label in column.labels()}
        limits.refuse_above(limits.CATEGORY_LEVELS, len(found), f'levels of "{name}"', remedy)
    return tuple(sorted(found.values(), key=label_order))


def _numbered(column: Column, levels: tuple[str, ...]) -> Floats:
    positions = column.positions(levels)
    return np.where(positions < 0, np.nan, positions + 1.0)


def _fills(choices: Choices, columns: list[Floats], rule: MissingRule | None, means: Floats) -> Floats:
    if rule not in ("median", "random"):
        given = 0.0 if rule == "zero" else rule if isinstance(rule, int | float) else means
        return np.broadcast_to(given, len(columns)).astype(float)[:, None]
    quantiles = np.array([0.5]) if rule == "median" else (np.arange(_POOL) + 0.5) / _POOL
    fills = np.zeros((len(columns), len(quantiles)))
    for position, column in enumerate(columns):
        values = np.broadcast_to(column, len(choices))
        seen = np.isfinite(values) & (choices.available[:, position] if len(columns) > 1 else True)
        if seen.any():
            fills[position] = np.quantile(values[seen], quantiles, weights=choices.weights[seen], method="inverted_cdf")
    return fills
