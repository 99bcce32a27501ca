"""The one way in which choices are divided: whole groups, with each alternative spread evenly."""

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.choices import Choices
from choicelab.messages import InputError, counted
from choicelab.parallel import derive_seed


def _line_up(choices: Choices, seed: int) -> tuple[Integers, int]:
    """Each choice's group's place in a line, and the number of groups.

    Groups stand by the rarest alternative that they chose, then by how often they chose it, then at random. Dealing
    them out in turn therefore balances both the alternatives and the sizes of the parts.
    """
    _, groups = np.unique(choices.groups, return_inverse=True)
    count = groups.max() + 1
    rarity = np.argsort(np.argsort(np.bincount(choices.chosen), kind="stable"))[choices.chosen]
    rarest = np.full(count, rarity.max())
    np.minimum.at(rarest, groups, rarity)
    times = np.bincount(groups, rarity == rarest[groups])
    line = np.lexsort((np.random.default_rng(seed).random(count), times, rarest))
    places = np.empty(count, np.int64)
    places[line] = np.arange(count)
    return places[groups], int(count)


def fold_numbers(choices: Choices, folds: int, seed: int) -> Integers:
    """The fold, from 0, in which each choice is held out."""
    places, count = _line_up(choices, seed)
    if count < folds:
        raise InputError(
            f"{choices.source}: {counted(count, 'group' if choices.clustered else 'choice')} cannot fill "
            f"{folds} folds. Use fewer folds or more data."
        )
    # Each round is dealt in its own order, so that no fold always gets the largest group of the round.
    deals = np.random.default_rng([seed, 1]).permuted(np.tile(np.arange(folds), (-(-count // folds), 1)), axis=1)
    return deals.ravel()[places]


def inner_folds(choices: Choices, seed: int, rows_wanted: int = 10_000) -> list[Flags]:
    """The splits on which models tune, stop and blend. Every model gets the same ones.

    There are five, or more on a large table so that each holds out 20,000 choices or so. Only as many are returned as
    it takes to hold out `rows_wanted` in all.
    """
    groups = len(np.unique(choices.groups))
    if groups < 2:
        raise InputError(f"{choices.source}: tuning needs two or more groups to train on. Check the group column.")
    count = min(max(5, len(choices) // 20_000), groups)
    numbers = fold_numbers(choices, count, derive_seed(seed, "inner"))
    return [numbers == fold for fold in range(min(count, -(-rows_wanted * count // len(choices))))]


def held_out(choices: Choices, share: float, seed: int) -> Flags:
    """About `share` of the groups, and at least one on each side."""
    places, count = _line_up(choices, seed)
    if count < 2:
        raise InputError(f"{choices.source}: one group cannot be split. Check the group column.")
    wanted = min(max(round(share * count), 1), count - 1)
    picks: Floats = (np.arange(wanted) + np.random.default_rng([seed, 1]).random()) * (count / wanted)
    return np.isin(places, picks.astype(np.int64))


def split(choices: Choices, held: Flags) -> tuple[Choices, Choices]:
    """The training part and the held-out part."""
    return choices.take(np.flatnonzero(~held)), choices.take(np.flatnonzero(held))
