"""From utilities to logit probabilities. Alternatives run along the first axis, choices along the second."""

import numpy as np

from choicelab.arrays import Floats, Singles
from choicelab.kernels.compile import helper, kernel
from choicelab.kernels.elementary import exp, log

_BLOCK = 512
_ZERO, _ONE = np.float32(0), np.float32(1)
UNAVAILABLE = np.float32(-1e30)


def softmax(utilities: Floats) -> tuple[Floats, Floats]:
    """The probabilities, and log(sum(exp(utilities))). A choice with no alternative gets zeros and minus infinity."""
    utilities = np.ascontiguousarray(utilities, np.float64)
    probabilities, logsums = np.empty(utilities.shape), np.empty(utilities.shape[1])
    fill_softmax(utilities, len(logsums), probabilities, logsums)
    return probabilities, logsums


def log_softmax(utilities: Floats) -> Floats:
    return utilities - softmax(utilities)[1]


@kernel
def fill_softmax(utilities: Floats, count: int, probabilities: Floats, logsums: Floats) -> None:
    total = np.empty(_BLOCK)
    for start in range(0, count, _BLOCK):
        highest = logsums[start : min(start + _BLOCK, count)]
        for row in range(len(highest)):
            highest[row], total[row] = -1e308, 0.0
        for alternative in range(len(utilities)):
            utility = utilities[alternative, start:]
            for row in range(len(highest)):
                highest[row] = utility[row] if utility[row] > highest[row] else highest[row]
        for alternative in range(len(utilities)):
            utility, odds = utilities[alternative, start:], probabilities[alternative, start:]
            for row in range(len(highest)):
                odds[row] = exp(utility[row] - highest[row])
                total[row] += odds[row]
        for row in range(len(highest)):
            empty = total[row] == 0
            highest[row] = -np.inf if empty else highest[row] + log(total[row]) + 0 * total[row]  # NaN stays NaN
            total[row] = 0.0 if empty else 1 / total[row]
        for alternative in range(len(utilities)):
            odds = probabilities[alternative, start:]
            for row in range(len(highest)):
                odds[row] *= total[row]


@helper
def cross_entropy(
    utilities: Singles, chosen: Singles, weight: Singles, errors: Singles, scratch: Singles, count: int, scored: bool
) -> float:
    """In single precision, for training: leave the derivatives of the weighted loss by the utilities in `errors`.

    The loss itself is computed only if it is `scored`. `scratch` has two rows.
    """
    highest, total, loss = scratch[0], scratch[1], 0.0
    for place in range(count):
        highest[place], total[place] = UNAVAILABLE, _ZERO
    for alternative in range(len(utilities)):
        utility = utilities[alternative]
        for place in range(count):
            highest[place] = utility[place] if utility[place] > highest[place] else highest[place]
    for alternative in range(len(utilities)):
        utility, odds = utilities[alternative], errors[alternative]
        for place in range(count):
            gap = utility[place] - highest[place]
            # Below e^-25 the products further on would be denormal, which some processors are very slow at.
            odds[place] = exp(gap) if gap > np.float32(-25) else _ZERO
            total[place] += odds[place]
    for place in range(count if scored else 0):
        loss += weight[place] * log(total[place])
    for alternative in range(len(utilities)):
        utility, error, code, part = utilities[alternative], errors[alternative], np.float32(alternative), _ZERO
        for place in range(count if scored else 0):
            gap = weight[place] * (highest[place] - utility[place])
            part += gap if chosen[place] == code else _ZERO
        loss += float(part)
        for place in range(count):
            error[place] = weight[place] * (error[place] / total[place] - (_ONE if chosen[place] == code else _ZERO))
    return loss
