"""Nested logit in the form that is consistent with utility maximisation, with nests inside nests.

A nest with parameter lambda has the utility W = lambda log sum_c exp(W[c] / lambda) over its children, and within
it a child is chosen with probability exp((W[c] - W) / lambda). The root's parameter is 1.
"""

from dataclasses import dataclass

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design
from choicelab.estimation.likelihood import UtilityLikelihood
from choicelab.kernels.softmax import softmax


@dataclass(frozen=True)
class Nesting:
    """Nodes are the alternatives and then the nests. Each nest follows its children, and the root comes last."""

    alternatives: int
    children: tuple[tuple[int, ...], ...]

    def climb(self, utilities: Floats, lambdas: Floats) -> tuple[Floats, Floats]:
        """The log-probability of each node within its nest, and that probability. Both are 0 where unavailable."""
        values = np.empty((self.alternatives + len(self.children), utilities.shape[1]))
        values[: self.alternatives] = utilities
        logs, shares = np.zeros_like(values), np.zeros_like(values)
        for nest, (children, scale) in enumerate(zip(map(list, self.children), [*lambdas, 1.0], strict=True)):
            scaled = values[children] / scale
            shares[children], logsums = softmax(scaled)
            values[self.alternatives + nest] = scale * logsums
            logs[children] = np.subtract(scaled, logsums, out=np.zeros_like(scaled), where=scaled > -np.inf)
        return logs, shares

    def paths(self) -> Floats:
        """(nodes, alternatives): 1 where the node is the alternative or lies above it."""
        paths = np.eye(self.alternatives + len(self.children), self.alternatives)
        for nest, children in enumerate(self.children):
            paths[self.alternatives + nest] = paths[list(children)].sum(axis=0)
        return paths

    def log_probabilities(self, utilities: Floats, lambdas: Floats) -> Floats:
        logs, _ = self.climb(utilities, lambdas)
        for nest in reversed(range(len(self.children))):
            logs[list(self.children[nest])] += logs[self.alternatives + nest]
        return np.where(utilities > -np.inf, logs[: self.alternatives], -np.inf)


class NestedLikelihood(UtilityLikelihood):
    def __init__(self, design: Design, chosen: Integers, nesting: Nesting) -> None:
        super().__init__(design, chosen)
        self.nesting, self._paths = nesting, nesting.paths()

    def terms(self, utilities: Floats, own: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """Derivatives run down the tree: `slopes[node]` is that of the log-probability by the node's utility."""
        nesting = self.nesting
        logs, shares = nesting.climb(utilities, own)
        on_path = self._paths.take(self.chosen[rows], axis=1)
        slopes, by_lambda = np.zeros_like(logs), np.empty((len(nesting.children), logs.shape[1]))
        for nest, scale in reversed(list(enumerate([*own, 1.0]))):
            node, children = nesting.alternatives + nest, list(nesting.children[nest])
            through = slopes[node] - on_path[node] / scale
            taken, share, log_share = on_path[children] / scale, shares[children], logs[children]
            own_slopes = taken + through * share
            slopes[children] = own_slopes
            # The nest's utility rises with lambda by the entropy of the shares within it.
            by_lambda[nest] = -(own_slopes * log_share).sum(axis=0)
        return (on_path * logs).sum(axis=0), slopes[: nesting.alternatives], by_lambda[:-1]
