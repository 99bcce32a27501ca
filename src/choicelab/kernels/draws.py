"""Random numbers that belong to an agent. Each is a hash of the agent's key and of a salt for its purpose."""

import math

import numpy as np
from numpy.typing import NDArray

from choicelab.arrays import Floats, Integers
from choicelab.kernels.compile import inlined, kernel
from choicelab.kernels.elementary import log
from choicelab.kernels.hashing import STEP, mix, uniform
from choicelab.kernels.normal import quantile

Keys = NDArray[np.uint64]

_BLOCK = 512
_SINE_COEFFICIENTS = np.array([(-1) ** order / math.factorial(2 * order + 1) for order in range(9, -1, -1)])


@kernel
def draw_uniforms(keys: Keys, purpose: np.uint64) -> Floats:
    values = np.empty(len(keys))
    for row in range(len(keys)):
        values[row] = uniform(mix(keys[row] ^ purpose))
    return values


@kernel
def choose_with_gumbel_errors(
    utilities: Floats, scales: Floats, keys: Keys, purpose: np.uint64, alternative_salts: Keys
) -> Integers:
    """Return the index of the greatest of the (alternatives, agents) `utilities` plus `scales` times Gumbel errors."""
    chosen = np.zeros(len(keys), np.int64)
    salted_keys = np.empty(_BLOCK, np.uint64)
    highest = np.empty(_BLOCK)
    draws = np.empty(_BLOCK)
    for start in range(0, len(keys), _BLOCK):
        best = chosen[start : start + _BLOCK]
        for row in range(len(best)):
            salted_keys[row] = mix(keys[start + row] ^ purpose)
            highest[row] = -np.inf
        for alternative in range(len(utilities)):
            utility = utilities[alternative, start:]
            scale = scales[alternative]
            for row in range(len(best)):
                draws[row] = uniform(salted_keys[row] ^ alternative_salts[alternative])
            for row in range(len(best)):
                draws[row] = -log(draws[row])
            for row in range(len(best)):
                draws[row] = utility[row] - scale * log(draws[row])
            for row in range(len(best)):
                value, before, leader = draws[row], highest[row], best[row]
                best[row] = alternative if value > before else leader
                highest[row] = value if value > before else before
    return chosen


@kernel
def draw_normals(keys: Keys, purpose: np.uint64, alternative_salts: Keys) -> Floats:
    """Return (alternatives, agents) standard normal draws, from the uniform numbers behind the Gumbel errors."""
    draws = np.empty((len(alternative_salts), len(keys)))
    for alternative in range(len(alternative_salts)):
        line = draws[alternative]
        for row in range(len(keys)):
            line[row] = uniform(mix(keys[row] ^ purpose) ^ alternative_salts[alternative])
        for row in range(len(keys)):
            line[row] = quantile(line[row])
    return draws


@inlined
def _compute_sine(half_turns: float) -> float:
    """Return sin(pi * half_turns), for `half_turns` from 0 to 1."""
    angle = np.pi * (half_turns if half_turns < 0.5 else 1 - half_turns)
    total = 0.0
    for order in range(len(_SINE_COEFFICIENTS)):
        total = total * angle * angle + _SINE_COEFFICIENTS[order]
    return total * angle


@kernel
def draw_log_stables(keys: Keys, purpose: np.uint64, nest_salt: np.uint64, index: float) -> Floats:
    """Return log S for each key, where E exp(-t S) = exp(-t ** index) and `index` is between 0 and 1 (Kanter 1975).

    S = sin(index a) / sin(a) ** (1 / index) * (sin((1 - index) a) / E) ** (1 / index - 1), with the angle a uniform on
    (0, pi) and E exponential.
    """
    draws = np.empty(len(keys))
    angles = np.empty(_BLOCK)
    for start in range(0, len(keys), _BLOCK):
        block = draws[start : start + _BLOCK]
        for row in range(len(block)):
            key = mix(keys[start + row] ^ purpose) ^ nest_salt
            angles[row] = uniform(key)
            block[row] = uniform(key + STEP)
        for row in range(len(block)):
            sine = _compute_sine(angles[row])
            tail = _compute_sine((1 - index) * angles[row]) / (-log(block[row]) * sine)
            block[row] = log(_compute_sine(index * angles[row]) / sine) + (1 / index - 1) * log(tail)
    return draws
