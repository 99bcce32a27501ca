"""What a sweep does to the data: hide variables, change the balance, round values, or train on less."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.splits import held_out, split
from choicelab.data.treatment import is_category
from choicelab.parallel import derive_seed
from choicelab.spec.column import Column
from choicelab.validation.plan import Pair

BANDS = 5


class Condition(NamedTuple):
    """So many `variables` at random, or all `without` some. `share` is the majority's, and None leaves it as it is.

    `size` is the share of the training groups that is used.
    """

    variables: int | None = None
    share: float | None = None
    discrete: bool = False
    size: float = 1.0
    without: tuple[str, ...] | None = None


def shown(variables: Sequence[str], condition: Condition, repeat: int, seed: int) -> list[str]:
    """Each subset is uniformly random, and consecutive repeats go through all the variables before reusing any."""
    if condition.variables is None:
        return [name for name in variables if name not in (condition.without or ())]
    count = condition.variables
    deal, turn = divmod(repeat, -(-len(variables) // count))
    order = np.random.default_rng(derive_seed(seed, "variables", count, deal)).permutation(len(variables))
    return [variables[position] for position in np.sort(np.roll(order, -turn * count)[:count])]


def resampled(pair: Pair, condition: Condition, rebalance: bool, seed: int) -> Pair:
    training, test = pair
    if rebalance and condition.share is not None:
        counts = np.bincount(np.append(training.chosen, test.chosen), np.append(training.raw_weights, test.raw_weights))
        training, test = (_rebalanced(part, int(counts.argmax()), condition.share, seed) for part in pair)
    if condition.size < 1:
        training = split(training, held_out(training, condition.size, seed))[1]
    return training, test


def _rebalanced(choices: Choices, majority: int, share: float, seed: int) -> Choices:
    """Drop as few choices as it takes: of the majority, or evenly of all the others."""
    is_major = choices.chosen == majority
    major, minor = choices.weights[is_major].sum(), choices.weights[~is_major].sum()
    if not major or not minor:
        return choices
    ratio = share / (1 - share) * minor / major
    order = np.random.default_rng(seed).permutation(choices.order())
    kept = []
    for alternative in np.unique(choices.chosen):
        own = order[choices.chosen[order] == alternative]
        weights, part = np.cumsum(choices.weights[own]), min(1, ratio if alternative == majority else 1 / ratio)
        kept.append(own if part == 1 else own[: np.abs(weights - part * weights[-1]).argmin() + 1])
    return choices.take(np.sort(np.concatenate(kept)))


def discretised(training: Choices, test: Choices, names: Sequence[str]) -> Pair:
    """Each measurement replaced by the mean of its band, as if a survey had asked for a range."""
    parts = [training, test]
    for name in names:
        if is_category(training, name):
            continue
        columns: list[list[Column]] = [[], []]
        for position, (own, other) in enumerate(
            zip(training.variables.get(name), test.variables.get(name), strict=True)
        ):
            offered = training.available[:, position] if training.varies(name) and len(own.values) > 1 else True
            values = own.values[np.isfinite(own.values) & offered]
            for found, column in zip(columns, (own, other), strict=True):
                found.append(Column(_banded(column.values, values)) if len(np.unique(values)) > 2 * BANDS else column)
        parts = [part.with_variable(name, tuple(found)) for part, found in zip(parts, columns, strict=True)]
    return parts[0], parts[1]


def _banded(values: Floats, training: Floats) -> Floats:
    cuts = np.unique(np.quantile(training, np.arange(1, BANDS) / BANDS, method="nearest"))
    cuts = cuts[cuts < training.max()]
    bands = np.searchsorted(cuts, training)
    means = np.bincount(bands, training) / np.bincount(bands)
    return np.where(np.isfinite(values), means[np.searchsorted(cuts, values)], values)
