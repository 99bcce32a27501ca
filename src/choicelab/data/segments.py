"""Segments of the choosers, for reading shares within them."""

from collections.abc import Sequence

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.treatment import is_category

_MOST_LEVELS = 12
_MOST_VARIABLES = 8


def default_segments(choices: Choices) -> list[str]:
    """The first features of the chooser, those with few values before the others."""
    sample = choices.thinned(5000)
    names = [name for name in choices.features if not choices.varies(name)][: 5 * _MOST_VARIABLES]
    many = {name: len(np.unique(sample.column(name).values)) > _MOST_LEVELS for name in names}
    usable = [name for name in names if not (many[name] and is_category(choices, name))]
    return sorted(usable, key=many.__getitem__)[:_MOST_VARIABLES]


def segments_of(parts: Sequence[Choices], name: str) -> tuple[list[str], Integers]:
    """The labels of a variable's segments, and the segment of each choice. A measurement is cut at its quartiles."""
    column = parts[0].column(name)
    values = np.concatenate([part.values(name) for part in parts])
    empty = ~np.isfinite(values)
    distinct = np.unique(values[~empty])
    if len(distinct) <= _MOST_LEVELS or is_category(parts[0], name):
        labels, codes = [column.label(value) for value in distinct], np.searchsorted(distinct, values)
    else:
        cuts = np.unique(np.quantile(values[~empty], [0.25, 0.5, 0.75], method="nearest"))
        labels, codes = [*(f"up to {cut:.4g}" for cut in cuts), f"over {cuts[-1]:.4g}"], np.searchsorted(cuts, values)
    return [*labels, "empty"], np.where(empty, len(labels), codes)


def segment_sums(codes: Integers, count: int, probabilities: np.ndarray, weights: Floats) -> Floats:
    if count == 1:
        return (weights @ probabilities)[None]
    return np.array([np.bincount(codes, column * weights, count) for column in probabilities.T], float).T


def segment_shares(codes: Integers, count: int, probabilities: np.ndarray, weights: Floats) -> Floats:
    """(segments, alternatives): weighted means of probabilities."""
    sums = segment_sums(codes, count, probabilities, weights)
    return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
