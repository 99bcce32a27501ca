"""Linear utilities as a sparse sum over columns, never as a dense choices x alternatives x parameters array."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.kernels.columns import Summary, locate, read, summarise
from choicelab.kernels.compile import inlined, kernel

_BLOCK = 512


class Entries(NamedTuple):
    """A design as kernels read it. `masks` is the transpose of its availability."""

    places: Integers
    parameter: Integers
    alternative: Integers
    masks: Flags


@dataclass(frozen=True)
class Design:
    """Entry e adds `coefficients[parameter[e]] * columns[e]` to the utility of `alternative[e]`.

    Entries are sorted by alternative and then by parameter, and no such pair occurs twice. A column is float64, has
    one value for each choice or a single constant, and may be a strided view shared by several entries. Where its
    alternative is unavailable it may hold anything, NaN included.
    """

    names: tuple[str, ...]
    parameter: Integers
    alternative: Integers
    columns: tuple[Floats, ...]
    available: Flags  # (choices, alternatives), stored so that its transpose is contiguous
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def entries(self) -> Entries:
        return Entries(locate(self.columns), self.parameter, self.alternative, np.ascontiguousarray(self.available.T))

    @cached_property
    def summary(self) -> Summary:
        """Statistics of each entry where its alternative is available."""
        return summarise(self.columns, self.alternative, self.available, self.weights)

    @cached_property
    def sizes(self) -> Floats:
        """The root mean square of each parameter's data, or 1 if they are all zero."""
        return self._largest(np.hypot(self.summary.mean, self.summary.deviation))

    @cached_property
    def spreads(self) -> Floats:
        """A typical change in each parameter's data: 1 for a constant or a dummy, else a standard deviation."""
        return self._largest(np.where(self.summary.flags, 1, self.summary.deviation))

    def _largest(self, by_entry: Floats) -> Floats:
        largest = np.zeros(len(self.names))
        np.maximum.at(largest, self.parameter, by_entry)
        return np.where(largest > 0, largest, 1.0)

    def utilities(self, coefficients: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """(alternatives, choices), with minus infinity for the unavailable."""
        utilities = np.zeros((self.available.shape[1], len(self.weights[start:stop])))
        _add_utilities(self.entries, np.ascontiguousarray(coefficients), start, utilities)
        return utilities

    def scores(self, slopes: Floats, start: int = 0) -> Floats:
        """(parameters, choices): derivatives with respect to the utilities, carried back to the coefficients."""
        scores = np.zeros((len(self.names), slopes.shape[1]))
        _add_scores(self.entries, np.ascontiguousarray(slopes), start, scores)
        return scores

    def gradient(self, slopes: Floats, start: int = 0) -> Floats:
        """The sum of `scores` over the choices."""
        gradient = np.zeros((len(self.names), 1))
        _add_scores(self.entries, np.ascontiguousarray(slopes), start, gradient)
        return gradient[:, 0]

    def dense(self, parameters: Integers) -> Floats:
        """(parameters, alternatives, choices) for a few parameters, with zeros for the unavailable."""
        dense = np.zeros((len(parameters), *self.available.T.shape))
        for row, parameter in enumerate(parameters):
            for entry in np.flatnonzero(self.parameter == parameter):
                alternative = self.alternative[entry]
                dense[row, alternative] = np.where(self.available[:, alternative], self.columns[entry], 0)
        return dense


@inlined
def read_entry(entries: Entries, entry: int, start: int, out: Floats) -> None:
    """Fill `out` with an entry's data from the choice `start` on, and with zeros where it is unavailable."""
    read(entries.places, entry, start, out)
    mask = entries.masks[entries.alternative[entry], start:]
    for row in range(len(out)):
        out[row] = out[row] if mask[row] else 0.0


@kernel
def _add_utilities(entries: Entries, coefficients: Floats, start: int, utilities: Floats) -> None:
    buffer = np.empty(_BLOCK)
    for first in range(0, utilities.shape[1], _BLOCK):
        data = buffer[: min(_BLOCK, utilities.shape[1] - first)]
        for entry in range(len(entries.places)):
            read(entries.places, entry, start + first, data)
            utility, coefficient = utilities[entries.alternative[entry], first:], coefficients[entries.parameter[entry]]
            for row in range(len(data)):
                utility[row] += coefficient * data[row]
        for alternative in range(len(utilities)):
            utility, mask = utilities[alternative, first:], entries.masks[alternative, start + first :]
            for row in range(len(data)):
                utility[row] = utility[row] if mask[row] else -np.inf


@kernel
def _add_scores(entries: Entries, slopes: Floats, start: int, scores: Floats) -> None:
    """Scores with a single column receive the sum over the choices."""
    buffer = np.empty(_BLOCK)
    for first in range(0, slopes.shape[1], _BLOCK):
        data = buffer[: min(_BLOCK, slopes.shape[1] - first)]
        for entry in range(len(entries.places)):
            read_entry(entries, entry, start + first, data)
            slope = slopes[entries.alternative[entry], first:]
            if scores.shape[1] == 1:
                total = 0.0
                for row in range(len(data)):
                    total += slope[row] * data[row]
                scores[entries.parameter[entry], 0] += total
            else:
                score = scores[entries.parameter[entry], first:]
                for row in range(len(data)):
                    score[row] += slope[row] * data[row]
