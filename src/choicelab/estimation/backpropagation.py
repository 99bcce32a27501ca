"""A ReLU and softmax network whose whole training loop is one compiled function.

Alternative j gets the utility

    z[j] + offset[j] + sum over its terms m of positive(z[J + m]) * term[m]

where z are the outputs. An offset of minus infinity makes an alternative unavailable. Terms are optional: the
network sets the size of their effects but cannot change the sign. Of two alternatives, the first has z = 0.
"""

from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers, Singles
from choicelab.kernels.compile import helper, lean
from choicelab.kernels.hashing import STEP, below
from choicelab.kernels.products import add_inner, aligned, multiply
from choicelab.kernels.softmax import UNAVAILABLE, cross_entropy
from choicelab.kernels.tiles import transpose_tile

_BLOCK = 256  # choices worked on at once
_STRIDE = _BLOCK + 16  # not a power of two, which would crowd every row into the same lines of the cache
_NO_FLOOR = np.float32(-np.inf)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_BEND = np.float32(0.25)  # positive(z) = (z + sqrt(z^2 + _BEND)) / 2
_DROPOUT_TABLE = 1 << 13


class Schedule(NamedTuple):
    """Adam's settings.

    `penalty` is an L2 term as scikit-learn scales it; `decay` shrinks the weights directly, as in AdamW. The weights
    that are scored and kept are an average over about the last `averaging` steps. Training ends once more than
    `patience` epochs have not improved the held-out loss or, with a `tolerance`, the training loss by that much.
    """

    epochs: int
    batch: int
    rate: float
    penalty: float
    decay: float
    dropout: float
    averaging: float
    patience: int
    tolerance: float = 0.0


class Plan(NamedTuple):
    """Where things lie. A block's `values` hold its ramps, its transposed records, and each layer's outputs.

    Row l of `layers` is: the first input row, the inputs with a row of ones, the first output row, the outputs, the
    first weight and the last, and the padded width. A record is: inputs, 1, padding to `chosen`, the choice, its
    weight, offsets, terms.
    """

    layers: Integers
    ramps: Singles
    owners: Integers
    alternatives: int
    chosen: int
    rows: int


class Work(NamedTuple):
    """`deltas` are laid out as `values` are. `dropout` is a table of factors, read from a random place."""

    plan: Plan
    records: Singles
    values: Singles
    deltas: Singles
    dropout: Singles

    @classmethod
    def of(cls, plan: Plan, records: Singles, dropout: float = 0.0, seed: int = 0) -> Work:
        values, deltas = aligned(2, plan.rows, _STRIDE)
        values[plan.layers[:, 2] + plan.layers[:, 3]] = 1
        kept = np.random.default_rng(seed).random(_DROPOUT_TABLE + _BLOCK) >= dropout if dropout else np.zeros(0)
        return cls(plan, records, values, deltas, (kept / (1 - dropout)).astype(np.float32))


@helper
def _forward(work: Work, rows: Integers, weights: Singles, key: np.uint64) -> None:
    """Leave the utilities of a block of choices in the first output rows of `values`. A key turns dropout on."""
    plan, records, values, _, dropout = work
    length = (len(rows) + 15) // 16 * 16
    columns = values[len(plan.ramps) :]
    for place in range(0, length, 16):
        transpose_tile(records, rows, columns, len(rows), place)
    for row in range(len(plan.ramps)):
        origin, low, high, mean = plan.ramps[row, 0], plan.ramps[row, 1], plan.ramps[row, 2], plan.ramps[row, 3]
        ramp, value, slope = values[row], columns[int(origin)], _ONE / (high - low)
        for place in range(length):
            risen = (value[place] - low) * slope
            risen = risen if risen > _ZERO else _ZERO
            ramp[place] = (risen if risen < _ONE else _ONE) - mean
    for number in range(len(plan.layers)):
        source, inputs, target, outputs, first, last, width = plan.layers[number]
        hidden = number < len(plan.layers) - 1
        layer = weights[first:last].reshape(-1, width)[:outputs, :inputs]
        multiply(layer, values[source:], values[target:], _ZERO if hidden else _NO_FLOOR, length)
        if hidden and key and len(dropout):
            for row in range(target, target + outputs):
                kept = dropout[below(key + np.uint64(row << 40), _DROPOUT_TABLE) :]
                for place in range(length):
                    values[row, place] *= kept[place]
    output, offsets = plan.layers[-1, 2], plan.chosen + 2
    for alternative in range(plan.alternatives):
        utility, offset = values[output + alternative], values[offsets + alternative]
        for place in range(length):
            utility[place] += offset[place]
    for term in range(len(plan.owners)):
        utility = values[output + plan.owners[term]]
        z, data = values[output + plan.alternatives + term], values[offsets + plan.alternatives + term]
        for place in range(length):
            utility[place] += _HALF * (z[place] + np.sqrt(z[place] * z[place] + _BEND)) * data[place]


@helper
def _errors(work: Work, count: int, scored: bool) -> float:
    """After `_forward`: leave the derivatives of a block's loss by its utilities in the output rows of `deltas`."""
    plan, _, values, deltas, _ = work
    output, chosen, weight = plan.layers[-1, 2], values[plan.chosen], values[plan.chosen + 1]
    utilities = values[output : output + plan.alternatives]
    return cross_entropy(utilities, chosen, weight, deltas[output:], deltas, (count + 15) // 16 * 16, scored)


@helper
def _backward(work: Work, weights: Singles, gradient: Singles, count: int) -> None:
    """Add the gradient of a block's weighted cross-entropy."""
    plan, _, values, deltas, _ = work
    length, output = (count + 15) // 16 * 16, plan.layers[-1, 2]
    for term in range(len(plan.owners)):
        row = plan.alternatives + term
        delta, above = deltas[output + row], deltas[output + plan.owners[term]]
        z, data = values[output + row], values[plan.chosen + 2 + row]
        for place in range(length):
            slope = _HALF + _HALF * z[place] / np.sqrt(z[place] * z[place] + _BEND)
            delta[place] = above[place] * data[place] * slope
    for place in range(length if plan.alternatives == 2 else 0):
        deltas[output, place] = _ZERO
    for number in range(len(plan.layers) - 1, -1, -1):
        source, inputs, target, outputs, first, last, width = plan.layers[number]
        sums = gradient[first:last].reshape(-1, width)
        add_inner(deltas[target:], values[source:], sums, outputs, inputs, count, False)
        if number:
            layer = weights[first:last].reshape(-1, width).T[: inputs - 1, :outputs]
            multiply(layer, deltas[target:], deltas[source:], _NO_FLOOR, length)
            # Dropout's factor is left out: it is the same for a whole layer, and Adam divides it away.
            for row in range(source, source + inputs - 1):
                delta, value = deltas[row], values[row]
                for place in range(length):
                    delta[place] = delta[place] if value[place] > _ZERO else _ZERO


@helper
def _adam(state: Singles, schedule: Schedule, step: int, count: int) -> None:
    weights, is_weight, gradient, mean, square, average = state[0], state[1], state[2], state[3], state[4], state[5]
    rate, share = np.float32(schedule.rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)), np.float32(1 / count)
    penalty, decay = np.float32(schedule.penalty), np.float32(schedule.decay * schedule.rate)
    blend = np.float32(1 / min(schedule.averaging, 1 + step / 4))
    tiny = np.float32(1e-25)  # with the flush below, keeps the state of dead units from becoming denormal
    for i in range(len(weights)):
        shrinking = weights[i] * is_weight[i]
        slope = (gradient[i] + penalty * shrinking) * share
        gradient[i] = _ZERO
        mean[i] = np.float32(0.9) * mean[i] + np.float32(0.1) * slope + tiny
        square[i] = np.float32(0.999) * square[i] + np.float32(0.001) * slope * slope + tiny
        moved = weights[i] - rate * mean[i] / (np.sqrt(square[i]) + np.float32(1e-8)) - decay * shrinking
        weights[i] = moved if abs(moved) > np.float32(1e-10) else _ZERO
        average[i] += blend * (weights[i] - average[i] + tiny)


@lean
def run_epochs(work: Work, order: Integers, stopping: Integers, state: Singles, schedule: Schedule, seed: int) -> int:
    """The rows of `state` are those that `_adam` names, and then the best weights."""
    key, step, best_loss, best_epoch = np.uint64(seed) << np.uint64(32), 0, np.inf, 0
    least_training, stalled, wanted = np.inf, 0, schedule.tolerance * len(order)
    for epoch in range(1, schedule.epochs + 1):
        training = loss = 0.0
        for last in range(len(order) - 1, 0, -1):
            key += STEP
            other = below(key, last + 1)
            order[last], order[other] = order[other], order[last]
        for first in range(0, len(order), schedule.batch):
            rows = order[first : first + schedule.batch]
            for start in range(0, len(rows), _BLOCK):
                block = rows[start : start + _BLOCK]
                key += STEP
                _forward(work, block, state[0], key)
                training += _errors(work, len(block), schedule.tolerance > 0)
                _backward(work, state[0], state[2], len(block))
            step += 1
            _adam(state, schedule, step, len(rows))
        for start in range(0, len(stopping), _BLOCK):
            _forward(work, stopping[start : start + _BLOCK], state[5], np.uint64(0))
            loss += _errors(work, min(_BLOCK, len(stopping) - start), True)
        if loss < best_loss or not len(stopping) or epoch == 1:
            best_loss, best_epoch = loss, epoch
            for i in range(state.shape[1]):
                state[6, i] = state[5, i]
        stalled = stalled + 1 if wanted and training > least_training - wanted else 0
        least_training = min(least_training, training)
        if max(epoch - best_epoch, stalled) > schedule.patience:
            break
    return best_epoch


@lean
def fill_utilities(work: Work, rows: Integers, weights: Singles, result: Floats) -> None:
    plan, values = work.plan, work.values
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        _forward(work, block, weights, np.uint64(0))
        for alternative in range(plan.alternatives):
            utility, offset = values[plan.layers[-1, 2] + alternative], values[plan.chosen + 2 + alternative]
            for place in range(len(block)):
                result[alternative, start + place] = utility[place] if offset[place] > UNAVAILABLE else -np.inf
