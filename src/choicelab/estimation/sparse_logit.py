"""The multinomial logit where most of the design is zero, as it is with many categories.

The formulas are those of `logit`, but a choice costs the square of its cells that are not zero, and not of the
parameters.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design
from choicelab.estimation.likelihood import Evaluation
from choicelab.estimation.logit import LogitLikelihood, logit_terms
from choicelab.kernels.sparse import outer_products, sparse_columns, sparse_pays
from choicelab.parallel import thread_map


def logit_likelihood(design: Design, chosen: Integers) -> LogitLikelihood:
    """The dense or the sparse one, whichever is quicker."""
    samples = (column[:: len(design) // 200 + 1] for column in design.columns)
    sparse = sparse_pays(len(design.names), lambda: np.sum([np.mean(np.abs(each) > 0) for each in samples]))
    return (SparseLogitLikelihood if sparse else LogitLikelihood)(design, chosen)


class SparseLogitLikelihood(LogitLikelihood):
    """`matrix` has a row for each alternative of each choice, and a column for each parameter."""

    def __init__(self, design: Design, chosen: Integers) -> None:
        super().__init__(design, chosen)
        count, width = design.available.shape
        rows: list[list[Integers]] = [[np.zeros(0, np.int64)] for _ in design.names]
        values = [[np.zeros(0)] for _ in design.names]
        for parameter, alternative, column in zip(design.parameter, design.alternative, design.columns, strict=True):
            found = np.flatnonzero(np.logical_and(column, design.available[:, alternative]))
            rows[parameter].append(found * width + alternative)
            values[parameter].append(np.broadcast_to(column, count)[found])
        self.matrix = sparse_columns([*map(np.concatenate, rows)], [*map(np.concatenate, values)], count * width)

    def _slopes(self, theta: Floats) -> tuple[Floats, Floats]:
        available = self.design.available
        return logit_terms(np.where(available, (self.matrix @ theta).reshape(available.shape), -np.inf).T, self.chosen)

    def evaluate(self, theta: Floats) -> Evaluation:
        (values, slopes), weights = self._slopes(theta), self.design.weights[:, None]
        probabilities = np.maximum((self.chosen[:, None] == np.arange(len(slopes))) - slopes.T, 0)
        sums = [(np.sqrt(weights * probabilities), 1), (np.sqrt(weights) * probabilities, len(slopes))]
        own, means = thread_map(lambda each: outer_products(self.matrix, each[0].ravel(), each[1]), sums)
        return Evaluation(float(values @ weights[:, 0]), (slopes.T * weights).ravel() @ self.matrix, own - means)

    def scores(self, theta: Floats) -> Iterator[tuple[slice, Any]]:
        from scipy.sparse import csr_array

        slopes = self._slopes(theta)[1].T * self.design.weights[:, None]
        by_choice = csr_array((slopes.ravel(), np.arange(slopes.size), np.arange(0, slopes.size + 1, slopes.shape[1])))
        yield slice(None), (by_choice @ self.matrix).T
