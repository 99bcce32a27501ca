"""A network's data and weights, laid out for the compiled loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers, Singles
from choicelab.estimation.backpropagation import Plan, Schedule, Work, fill_utilities, run_epochs
from choicelab.kernels.products import aligned
from choicelab.kernels.softmax import UNAVAILABLE


@dataclass(frozen=True)
class Batch:
    """The data of some choices. `owners` has the alternative of each column of `terms`.

    A row (column, low, high, mean) of `ramps` is one more input, which rises from 0 to 1 as that column goes from low
    to high, less its mean. Ramps are computed a block at a time and never stored.
    """

    inputs: Singles
    offsets: Singles
    terms: Singles
    owners: Integers
    ramps: Singles

    def records(self, chosen: Integers | None = None, weights: Floats | None = None) -> Singles:
        """One row for each choice, and a last one with no weight that pads short blocks."""
        (count, inputs), alternatives = self.inputs.shape, self.offsets.shape[1]
        start = _padded(inputs + 1, 4)
        records = aligned(count + 1, _padded(start + 2 + alternatives + len(self.owners), 4))
        records[:count, :inputs], records[:count, inputs] = self.inputs, 1
        if chosen is not None:
            records[:count, start], records[:count, start + 1] = chosen, weights
        records[:count, start + 2 : start + 2 + alternatives] = np.maximum(self.offsets, UNAVAILABLE)
        records[:count, start + 2 + alternatives :][:, : len(self.owners)] = self.terms
        return records

    def plan(self, hidden: tuple[int, ...]) -> Plan:
        alternatives = self.offsets.shape[1]
        ramps = np.tile(np.array([0, 0, np.inf, 0], np.float32), (_padded(len(self.ramps), 4), 1))  # padding stays 0
        ramps[: len(self.ramps)] = self.ramps
        widths = [len(ramps) + self.inputs.shape[1], *hidden, alternatives + len(self.owners)]
        chosen = _padded(widths[0] + 1, 4)
        layers, source, row, weight = [], 0, _padded(chosen + 2 + widths[-1], 4), 0
        for inputs, outputs in pairwise(widths):
            width = _padded(inputs + 1, 4)
            layers.append(
                (source, inputs + 1, row, outputs, weight, weight := weight + _padded(outputs, 3) * width, width)
            )
            source, row = row, row + _padded(outputs + 2, 4)
        return Plan(np.array(layers, np.int64), ramps, self.owners, alternatives, chosen, row)


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _packed(layers: Sequence[Singles]) -> Singles:
    """Each layer's (outputs, inputs + 1) weights, the last column being the bias, padded and laid end to end."""
    parts = []
    for weights in layers:
        parts.append(np.zeros((_padded(len(weights), 3), _padded(weights.shape[1], 4)), np.float32))
        parts[-1][: len(weights), : weights.shape[1]] = weights
    return np.concatenate(parts, axis=None)


def initial_weights(batch: Batch, hidden: tuple[int, ...], seed: int) -> list[Singles]:
    """Glorot's uniform weights."""
    generator, plan, layers = np.random.default_rng(seed), batch.plan(hidden), []
    for number, (_, inputs, _, outputs, *_) in enumerate(plan.layers, 1):
        fixed = int(number == len(plan.layers) and plan.alternatives == 2)
        layers.append(np.zeros((outputs, inputs), np.float32))
        layers[-1][fixed:] = generator.uniform(-1, 1, (outputs - fixed, inputs)) * np.sqrt(
            6 / (inputs - 1 + outputs - fixed)
        )
    return layers


def train(
    batch: Batch,
    records: Singles,
    start: list[Singles],
    training: Integers,
    stopping: Integers,
    schedule: Schedule,
    seed: int,
) -> tuple[list[Singles], int]:
    """Train on some of the records, and return the weights and the epoch that did best on those for `stopping`.

    With none for stopping, every epoch is run.
    """
    plan = batch.plan(tuple(len(weights) for weights in start[:-1]))
    is_weight = _packed([np.ones_like(layer) * (np.arange(layer.shape[1], 0, -1) > 1) for layer in start])
    state = np.vstack([_packed(start), is_weight, np.zeros((5, len(is_weight)), np.float32)])
    epoch = run_epochs(Work.of(plan, records, schedule.dropout, seed), training.copy(), stopping, state, schedule, seed)
    return [
        state[-1, first:last].reshape(-1, width)[:outputs, :inputs].copy()
        for _, inputs, _, outputs, first, last, width in plan.layers
    ], epoch


class Members(NamedTuple):
    """Trained networks of one shape, packed."""

    hidden: tuple[int, ...]
    weights: list[Singles]

    @classmethod
    def of(cls, members: Sequence[Sequence[Singles]]) -> Members:
        return cls(tuple(map(len, members[0][:-1])), list(map(_packed, members)))

    def utilities(self, batch: Batch, records: Singles, rows: Integers) -> Floats:
        """(members, alternatives, rows), with minus infinity for the unavailable."""
        work = Work.of(batch.plan(self.hidden), records)
        results = np.empty((len(self.weights), work.plan.alternatives, len(rows)))
        for weights, result in zip(self.weights, results, strict=True):
            fill_utilities(work, rows, weights, result)
        return results
