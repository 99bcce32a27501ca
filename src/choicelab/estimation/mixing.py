"""How the random coefficients of a mixed logit follow from its parameters and from standard draws."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from choicelab.arrays import Floats, Integers, Singles

Distribution = Literal["normal", "lognormal", "negative_lognormal", "uniform", "triangular"]
SIGNS = {"lognormal": 1, "negative_lognormal": -1}


def standard_draws(uniform: Floats, distributions: tuple[Distribution, ...]) -> Floats:
    """Uniform draws (..., dimensions, draws) as draws with mean 0 and variance 1."""
    from scipy.special import ndtri

    draws = np.empty_like(uniform)
    for dimension, distribution in enumerate(distributions):
        u = uniform[..., dimension, :]
        if distribution == "uniform":
            draws[..., dimension, :] = np.sqrt(12) * (u - 0.5)
        elif distribution == "triangular":
            draws[..., dimension, :] = np.sqrt(6) * np.sign(u - 0.5) * (1 - np.sqrt(1 - np.abs(2 * u - 1)))
        else:
            draws[..., dimension, :] = ndtri(u)
    return draws


@dataclass(frozen=True)
class Mixing:
    """theta is the design's coefficients, and then one loading for each of `loadings`, a pair (row, dimension).

    Row q is the coefficient `columns[q]` of the design: theta[columns[q]] plus its loadings times the draws. Row d is
    the one that dimension d belongs to. For a lognormal row with loading s, theta holds the logarithm of the size of
    its mean, and the coefficient is +-exp(theta + s z - s^2 / 2).

    In willingness-to-pay space every coefficient has a row, and all but that of the `price` are multiplied by minus
    the price's.
    """

    columns: Integers
    distributions: tuple[Distribution, ...]
    loadings: tuple[tuple[int, int], ...]
    price: int | None = None

    @property
    def signs(self) -> Integers:
        """For each row with a distribution: 1 or -1 if it is lognormal, else 0."""
        return np.array([SIGNS.get(distribution, 0) for distribution in self.distributions], np.int64)

    def factor(self, theta: Floats) -> Floats:
        """The loadings as a lower triangle (dimensions, dimensions)."""
        factor = np.zeros((len(self.distributions),) * 2)
        for cell, loading in zip(self.loadings, theta[len(theta) - len(self.loadings) :], strict=True):
            factor[cell] = loading
        return factor

    def fixed_part(self, theta: Floats) -> Floats:
        """The design's coefficients, with zeros for those that have a row."""
        coefficients = theta[: len(theta) - len(self.loadings)].copy()
        coefficients[self.columns] = 0
        return coefficients

    def coefficients(self, theta: Floats, draws: Floats | Singles) -> np.ndarray:
        """(sets, rows, draws), from draws of shape (sets, dimensions, draws)."""
        return self.derivatives(theta, draws)[0]

    def derivatives(self, theta: Floats, draws: Floats | Singles) -> tuple[np.ndarray, Integers, list[np.ndarray]]:
        """The coefficients, and their derivatives: pairs of (parameter, row), each with an array (sets, draws)."""
        first, numbers = len(theta) - len(self.loadings), theta.tolist()
        rows = np.empty((len(draws), len(self.columns), draws.shape[2]), draws.dtype)
        rows[:] = theta[self.columns, None]
        ones = np.ones(1, draws.dtype)
        slopes = {(int(column), row): ones for row, column in enumerate(self.columns)}
        for parameter, (row, dimension) in enumerate(self.loadings, first):
            rows[:, row] += numbers[parameter] * draws[:, dimension]
            slopes[parameter, row] = draws[:, dimension]
            if sign := SIGNS.get(self.distributions[row]):
                rows[:, row] = sign * np.exp(np.minimum(rows[:, row] - min(numbers[parameter] ** 2, 1e30) / 2, 60))
                slopes[int(self.columns[row]), row] = rows[:, row].copy()
                slopes[parameter, row] = rows[:, row] * (draws[:, dimension] - numbers[parameter])
        if self.price is not None:
            others = [row for row in range(len(self.columns)) if row != self.price]
            of_price = [(parameter, slope) for (parameter, row), slope in slopes.items() if row == self.price]
            slopes = {
                key: slope if key[1] == self.price else -rows[:, self.price] * slope for key, slope in slopes.items()
            }
            slopes |= {(parameter, row): -rows[:, row] * slope for parameter, slope in of_price for row in others}
            rows[:, others] *= -rows[:, [self.price]]
        return rows, np.array(list(slopes), np.int64).reshape(-1, 2), list(slopes.values())
