"""The multinomial logit likelihood with its Hessian.

With x[j] the data of alternative j and m = sum_j p[j] x[j], a choice adds x[chosen] - m to the gradient and
sum_j p[j] x[j] x[j]' - m m' to the information. The first sum needs only the parameters of each alternative.
"""

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design, Entries, read_entry
from choicelab.estimation.likelihood import Evaluation, UtilityLikelihood
from choicelab.kernels.compile import inlined, kernel
from choicelab.kernels.products import add_inner
from choicelab.kernels.softmax import fill_softmax, softmax
from choicelab.parallel import thread_map

_BLOCK = 256
_STRIDE = _BLOCK + 8  # not a power of two, which would crowd every row into the same lines of the cache
_WORK = 4_000_000  # multiplications that are worth a thread of their own


# The entries, the first entry of each alternative, the chosen alternatives, and the weights.
_Given = tuple[Entries, Integers, Integers, Floats]


class LogitLikelihood(UtilityLikelihood):
    """With `thinning`, only one block of choices in so many counts, which gives a cheap start on a large table."""

    def __init__(self, design: Design, chosen: Integers, thinning: int = 1) -> None:
        super().__init__(design, chosen)
        self.thinning = thinning
        starts = np.searchsorted(design.alternative, np.arange(design.available.shape[1] + 1))
        self._given = (design.entries, starts, chosen, design.weights)
        cost = len(design.names) ** 2 // 4 + 8 * len(design.columns) + 20 * len(starts)
        blocks = max(_WORK // cost // _BLOCK, len(design) // _BLOCK // thinning // 32, 8)
        self._share = blocks * _BLOCK * thinning

    def evaluate(self, theta: Floats) -> Evaluation:
        design, count = self.design, len(theta)

        def part(start: int) -> tuple[float, Floats, Floats]:
            gradient, information = np.zeros(count), np.zeros((count + 3, count + 3))
            rows = (start, min(start + self._share, len(design)), self.thinning * _BLOCK)
            return _add_choices(self._given, theta, rows, gradient, information), gradient, information

        parts = thread_map(part, range(0, len(design), self._share))
        value, gradient, lower = (sum(terms[1:], terms[0]) * self.thinning for terms in zip(*parts, strict=True))
        lower = lower[:count, :count]
        return Evaluation(value, gradient, np.where(np.tri(count, dtype=bool), lower, lower.T))

    def terms(self, utilities: Floats, own: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        return *logit_terms(utilities, self.chosen[rows]), np.empty((0, utilities.shape[1]))


def logit_terms(utilities: Floats, chosen: Integers) -> tuple[Floats, Floats]:
    """The log-probability of each choice, and its derivatives by the utilities."""
    probabilities, logsums = softmax(utilities)
    cells = chosen * len(chosen) + np.arange(len(chosen))
    slopes = np.negative(probabilities, out=probabilities)
    slopes.ravel()[cells] += 1
    return utilities.take(cells) - logsums, slopes


@kernel
def _add_choices(given: _Given, theta: Floats, rows: tuple, gradient: Floats, information: Floats) -> float:
    """For the blocks in `range(*rows)`. Only the lower triangle of the information is right."""
    entries, starts, chosen, weights = given
    alternatives, widest = len(starts) - 1, 0
    for alternative in range(alternatives):
        widest = max(widest, starts[alternative + 1] - starts[alternative])
    data = np.empty((len(entries.places), _STRIDE))
    utilities, probabilities = np.empty((alternatives, _STRIDE)), np.empty((alternatives, _STRIDE))
    scratch, work = np.empty(_STRIDE), np.zeros((len(information), _STRIDE))
    own = np.zeros((alternatives, widest + 3, widest + 3))
    alone = widest == len(entries.places)  # one alternative has all the data, as in a binary logit
    value = 0.0
    for first in range(rows[0], rows[1], rows[2]):
        count = min(_BLOCK, rows[1] - first)
        weight, picked = weights[first : first + count], chosen[first : first + count]
        for alternative in range(alternatives):
            utility, mask = utilities[alternative], entries.masks[alternative, first:]
            for row in range(count):
                utility[row] = 0.0 if mask[row] else -np.inf
            for entry in range(starts[alternative], starts[alternative + 1]):
                column, coefficient = data[entry, :count], theta[entries.parameter[entry]]
                read_entry(entries, entry, first, column)
                for row in range(count):
                    utility[row] += coefficient * column[row]
        fill_softmax(utilities, count, probabilities, scratch)
        for row in range(count):
            value += weight[row] * (utilities[picked[row], row] - scratch[row])
        for alternative in range(alternatives):
            probability = probabilities[alternative]
            for row in range(count):
                scratch[row] = weight[row] * ((1.0 if picked[row] == alternative else 0.0) - probability[row])
            for entry in range(starts[alternative], starts[alternative + 1]):
                column, total = data[entry], 0.0
                for row in range(count):
                    total += scratch[row] * column[row]
                gradient[entries.parameter[entry]] += total
        _add_information(given, (data, probabilities, weight), alone, (scratch, work), own, information)
    for a in range(len(information)):
        for b in range(len(information)):
            information[a, b] = -information[a, b]
    for alternative in range(len(own)):
        parameters = entries.parameter[starts[alternative] : starts[alternative + 1]]
        for a in range(len(parameters)):
            for b in range(a + 1):
                information[parameters[a], parameters[b]] += own[alternative, a, b]
    return value


@inlined
def _add_information(given: _Given, block: tuple, alone: bool, scratch: tuple, own: Floats, means: Floats) -> None:
    """Add sum p x x' to each alternative's `own` matrix, and m m' to `means`."""
    (entries, starts, _, _), (data, probabilities, weight), (root, work) = given, block, scratch
    count = len(weight)
    for line in work:
        for row in range(count, (count + 15) // 16 * 16):
            line[row] = 0
    for alternative in range(len(own)):
        probability, size = probabilities[alternative], starts[alternative + 1] - starts[alternative]
        for row in range(count):
            root[row] = np.sqrt(weight[row] * probability[row] * (abs(1 - probability[row]) if alone else 1.0))
        for place in range(size):
            line, column = work[place], data[starts[alternative] + place]
            for row in range(count):
                line[row] = root[row] * column[row]
        add_inner(work, work, own[alternative], size, size, count, True)
    if alone:
        return
    for line in work:
        for row in range(count):
            line[row] = 0
    for alternative in range(len(own)):
        probability = probabilities[alternative]
        for row in range(count):
            root[row] = np.sqrt(weight[row]) * probability[row]
        for entry in range(starts[alternative], starts[alternative + 1]):
            line, column = work[entries.parameter[entry]], data[entry]
            for row in range(count):
                line[row] += root[row] * column[row]
    add_inner(work, work, means, len(means) - 3, len(means) - 3, count, True)
