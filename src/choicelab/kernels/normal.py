"""The normal distribution function and its inverse, in a form that vectorises.

Each is a smooth remainder, interpolated here from the standard library's values, times a simple leading term.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev

from choicelab.arrays import Floats
from choicelab.kernels.compile import inlined
from choicelab.kernels.elementary import exp, log

WIDEST = 36.0  # standard deviations; the tail beyond is below the smallest float64
_DEGREE = 18


def _interpolate(function: Callable[[float], float], low: float, high: float) -> Floats:
    """The middle of the interval, 2 over its width, and a polynomial on it as if it ran from -1 to 1."""
    series = Chebyshev.interpolate(np.vectorize(function), _DEGREE, [low, high])
    return np.array([(low + high) / 2, 2 / (high - low), *chebyshev.cheb2poly(series.coef)[::-1]])


def _tail_remainder(t: float) -> float:
    x = 1 / t - 5
    return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) / t


_TAIL = _interpolate(_tail_remainder, 1 / (5 + WIDEST), 1 / 5)
_QUANTILE = _interpolate(lambda t: NormalDist().inv_cdf(math.exp(-(t**-4) / 2)) * t * t, 37**-0.5, math.log(4) ** -0.25)


@inlined
def _polynomial(table: Floats, t: float) -> float:
    x, total = (t - table[0]) * table[1], table[2]
    for order in range(3, _DEGREE + 3):
        total = total * x + table[order]
    return total


@inlined
def density(x: float) -> float:
    return exp(-0.5 * x * x) * 0.3989422804014327


@inlined
def distribution(x: float) -> float:
    """P(Z < x), with a relative error below 1e-11 in the lower tail too."""
    size = abs(x) if abs(x) < WIDEST else WIDEST
    t = 1 / (5 + size)
    tail = exp(-0.5 * size * size) * t * _polynomial(_TAIL, t)
    return tail if x < 0 else 1 - tail


@inlined
def quantile(p: float) -> float:
    """The inverse of `distribution`, to about 1e-10."""
    tail = p if p < 0.5 else 1 - p
    root = np.sqrt(-2 * log(tail if tail > 1e-295 else 1e-295))
    x = root * _polynomial(_QUANTILE, 1 / np.sqrt(root))
    return x if p < 0.5 else -x
