"""What a network is given: encoded features, ramps along them, and terms whose sign it cannot change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from choicelab.arrays import Flags, Floats, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding
from choicelab.data.treatment import Treatment, learn_treatments
from choicelab.estimation.network import Batch

_SAMPLE = 20_000
_MOST_RAMPS = 320
_REACH = 5.0  # standard deviations beyond which an input grows only slowly


@dataclass(frozen=True)
class Response:
    """How one alternative may respond to a variable: a ramp between each pair of `knots`, the outer two without end."""

    treatment: Treatment
    alternative: int
    sign: int
    knots: Floats

    def terms(self, values: Floats, available: Flags) -> Singles:
        """(pieces, choices), each near zero on average, so that a change of slope does not shift the constant."""
        values = np.broadcast_to(values, len(available))
        pieces = np.arange(len(self.knots) - 1, dtype=np.float32)[:, None]
        inside = np.interp(values, self.knots, np.arange(len(self.knots)))
        below = np.minimum(values - self.knots[0], 0) / (self.knots[1] - self.knots[0])
        above = np.maximum(values - self.knots[-1], 0) / (self.knots[-1] - self.knots[-2])
        ramps = (inside.astype(np.float32) - pieces).clip(0, 1) - (1 - (pieces + 0.5) / len(pieces))
        ramps[0] += np.maximum(below, -1e6)
        ramps[-1] += np.minimum(above, 1e6)
        return ramps * (np.float32(self.sign) * available[:, self.alternative])


@dataclass(frozen=True)
class Inputs:
    """With `tamed`, outliers are drawn in. `ramps` are those of `Batch`."""

    encoding: Encoding
    tamed: bool
    ramps: Singles
    responses: tuple[Response, ...]

    @classmethod
    def learn(cls, choices: Choices, encoding: Encoding, tamed: bool, signs: Mapping[str, int], pieces: int) -> Inputs:
        responses = [
            Response(treatment, position, signs[treatment.variable], knots)
            for treatment in learn_treatments(choices, list(signs))
            for position in range(len(choices.alternatives))
            if len(knots := _knots(choices, treatment, position, pieces)) > 1
        ]
        return cls(encoding, tamed and encoding.standardised, np.zeros((0, 4), np.float32), tuple(responses))

    def levers(self, choices: Choices) -> list[Floats]:
        """The values that each response is to."""
        return [response.treatment.filled(choices, response.alternative).values for response in self.responses]

    def batch(self, matrix: Singles, available: Flags, levers: Sequence[Floats]) -> Batch:
        if self.tamed:
            cells = matrix.T.reshape(-1)
            far = np.flatnonzero(np.abs(cells) > _REACH)
            cells[far] = np.sign(cells[far]) * (_REACH + np.log1p(np.abs(cells[far]) - _REACH))
            matrix = cells.reshape(matrix.T.shape).T
        terms = [response.terms(values, available) for response, values in zip(self.responses, levers, strict=True)]
        owners = np.repeat([response.alternative for response in self.responses], list(map(len, terms)))
        stacked = np.vstack([np.zeros((0, len(matrix)), np.float32), *terms]).T
        offsets = np.where(available, np.float32(0), np.float32(-np.inf))
        return Batch(matrix, offsets, stacked, owners.astype(np.int64), self.ramps)


def ramps_along(matrix: Singles, pieces: int) -> Singles:
    """Ramps between the quantiles of each column that has more than two values.

    They let the first layer bend each feature as freely as a tree can (Gorishniy, Rubachev and Babenko 2022).
    """
    columns = np.sort(matrix[:: -(-len(matrix) // _SAMPLE)].T)
    several = np.flatnonzero((np.diff(columns) > 0).sum(axis=1) > 1)
    pieces, ramps = min(pieces, _MOST_RAMPS // max(len(several), 1)), []
    places = np.round(np.linspace(0.005, 0.995, pieces + 1) * (columns.shape[1] - 1)).astype(int)
    for column in several if pieces > 1 else ():
        for low, high in pairwise(np.unique(columns[column, places])):
            ramps.append((column, low, high, ((columns[column].clip(low, high) - low) / (high - low)).mean()))
    return np.array(ramps, np.float32).reshape(-1, 4)


def _knots(choices: Choices, treatment: Treatment, alternative: int, pieces: int) -> Floats:
    values = np.broadcast_to(treatment.filled(choices, alternative).values, len(choices))
    values = values[choices.available[:, alternative]]
    if not len(values):
        return values
    knots = np.unique(np.quantile(values, np.linspace(0.01, 0.97, pieces + 1), method="nearest"))
    return knots if len(knots) > 1 else np.unique([values.min(), values.max()])
