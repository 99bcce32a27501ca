"""What the optimiser and the covariance layer need from a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design
from choicelab.parallel import thread_map

CHUNK = 8192  # fixed, so that sums do not depend on the number of threads


class Evaluation(NamedTuple):
    """The weighted log-likelihood, its gradient, and minus its Hessian where that is cheap."""

    value: float
    gradient: Floats
    information: Floats | None = None


class Likelihood(ABC):
    """A log-likelihood that is a sum over independent units: choices, or people in a panel."""

    # The relative rounding error of the value. It sets how closely the optimum can be found.
    precision = 1e-14

    @abstractmethod
    def evaluate(self, theta: Floats) -> Evaluation: ...

    @abstractmethod
    def scores(self, theta: Floats) -> Iterator[tuple[Integers | slice, Floats]]:
        """The weighted gradient of each unit, in blocks: one choice of each unit, and (parameters, units)."""


class UtilityLikelihood(Likelihood):
    """A likelihood of independent choices that sees the data only through linear utilities.

    `theta` is the design's coefficients, and then the family's own parameters.
    """

    def __init__(self, design: Design, chosen: Integers) -> None:
        self.design, self.chosen = design, chosen
        self.chunk = CHUNK

    @abstractmethod
    def terms(self, utilities: Floats, own: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """Each choice's log-probability, and its derivatives by the utilities and by the family's own parameters."""

    def _weighted(self, theta: Floats, start: int) -> tuple[float, Floats, Floats]:
        rows, count = slice(start, start + self.chunk), len(self.design.names)
        values, slopes, own = self.terms(self.design.utilities(theta[:count], start, rows.stop), theta[count:], rows)
        weights = self.design.weights[rows]
        return float((values * weights).sum()), slopes * weights, own * weights

    def evaluate(self, theta: Floats) -> Evaluation:
        def part(start: int) -> Floats:
            value, slopes, own = self._weighted(theta, start)
            return np.concatenate([[value], self.design.gradient(slopes, start), own.sum(axis=1)])

        total = np.sum(thread_map(part, range(0, len(self.design), self.chunk)), axis=0)
        return Evaluation(total[0], total[1:])

    def scores(self, theta: Floats) -> Iterator[tuple[slice, Floats]]:
        def block(start: int) -> tuple[slice, Floats]:
            _, slopes, own = self._weighted(theta, start)
            scores = self.design.scores(slopes, start)
            return slice(start, start + self.chunk), np.concatenate([scores, own]) if len(own) else scores

        starts = range(0, len(self.design), self.chunk)
        for first in range(0, len(starts), 16):
            yield from thread_map(block, starts[first : first + 16])


class Panel(NamedTuple):
    """The people behind some choices: each choice's person from 0, each person's first choice, and their weights."""

    person: Integers
    first: Integers
    weights: Floats

    @classmethod
    def of(cls, persons: Integers, weights: Floats) -> Panel:
        """A person's weight is the mean of those of their choices."""
        _, first, person = np.unique(persons, return_index=True, return_inverse=True)
        return cls(person, first, np.bincount(person, weights) / np.bincount(person))

    def sums(self, rows: Floats) -> Floats:
        """(any, choices) to (any, people)."""
        return np.array([np.bincount(self.person, row) for row in rows], float).reshape(len(rows), len(self.first))
