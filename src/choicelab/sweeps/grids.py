"""The conditions of a sweep: axes as the user gave them, checked, and the grid that suits a table.

Each check gives an empty result for None.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from choicelab.data.choices import Choices
from choicelab.messages import InputError
from choicelab.sweeps.conditions import Condition

_USUAL_CHOICES = 8_000  # training choices for each cell of a default grid
_FEWEST_OF_MINORITY = 40
_MOST_REPEATS = 10_000


def _axis(name: str, given: Sequence[float] | None, allowed: Callable[[float], bool], problem: str) -> list[float]:
    for value in given or ():
        if not allowed(value):
            raise InputError(f"{name}: {value:g} {problem}")
    return sorted(set(map(float, given or ())))


def counts(given: Sequence[int] | None, total: int) -> list[int]:
    problem = f"is not a whole number from 1 to {total}, which is how many there are."
    return list(map(int, _axis("variables", given, lambda count: count in range(1, total + 1), problem)))


def shares(given: Sequence[float] | None, alternatives: int) -> list[float]:
    least = 1 / alternatives
    problem = (
        f"cannot be the majority's share of {alternatives} alternatives. Give a fraction from {least:.2f} to below 1."
    )
    return _axis("shares", given, lambda share: least - 0.005 <= share < 1, problem)


def sizes(given: Sequence[float] | None) -> list[float]:
    problem = "is not a share of the training data. Give a fraction above 0, up to 1."
    return _axis("sizes", given, lambda size: 0 < size <= 1, problem)


def repeats(given: int | None) -> int:
    if given is not None and not 1 <= given <= _MOST_REPEATS:
        raise InputError(f"repeats: {given} is not a number from 1 to {_MOST_REPEATS:,}.")
    return given or 0


def crossed(
    choices: Choices, total: int, variables: Any, majorities: Any, parts: Any, discrete: bool | None
) -> list[Condition]:
    """Every combination of the axes that were given. With none of them, it is empty."""
    variables, majorities, parts = counts(variables, total), shares(majorities, len(choices.alternatives)), sizes(parts)
    if not (variables or majorities or parts) and discrete is None:
        return []
    variables, kinds = variables or ([total] if parts else _usual_counts(total)), [False, True] if discrete else [False]
    return [Condition(*each) for each in product(variables, majorities or [None], kinds, parts or [1.0])]


def usual_size(training_choices: int) -> float:
    """The share of a large table that a default grid trains on. A small saving is not worth the loss."""
    size = max(round(_USUAL_CHOICES / training_choices, 3), 0.001)
    return size if size < 0.7 else 1.0


def usual_grid(choices: Choices, total: int, size: float) -> list[Condition]:
    """Variables crossed with the shares that leave enough of the minority; then bands and size, one at a time."""
    counts = np.bincount(choices.chosen, choices.weights)
    natural = counts.max() / counts.sum()
    left = {share: size * counts.max() * (1 - share) / share for share in (0.75, 0.9)}
    majorities = [
        share for share, minority in left.items() if share > natural + 0.05 and minority >= _FEWEST_OF_MINORITY
    ]
    if natural > 0.7 and size * (counts.sum() - counts.max()) >= _FEWEST_OF_MINORITY:
        majorities.append(0.5)
    grid = [Condition(count, share, size=size) for share in (None, *majorities) for count in _usual_counts(total)]
    smaller = [Condition(total, size=round(size * part, 4)) for part in (0.1, 0.3) if size * part * len(choices) >= 100]
    return [*grid, Condition(total, discrete=True, size=size), *smaller]


def _usual_counts(total: int) -> list[int]:
    return sorted({max(round(total * share), 1) for share in (0.1, 0.25, 0.5, 0.75, 1)})
