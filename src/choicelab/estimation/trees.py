"""Decision trees as plain arrays, so that a fit predicts and is saved without the library that grew it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from choicelab.arrays import Floats, Integers, Singles
from choicelab.kernels.compile import helper, kernel

_BLOCK = 256
_SMALL = 200  # nodes, up to which it is quicker to visit them all

_Nodes = tuple[np.ndarray, Singles, np.ndarray]  # features, thresholds and children


@dataclass(frozen=True)
class Trees:
    """A row goes to `children[node, 0]` if `matrix[row, features[node]] <= thresholds[node]`, else to the other.

    A leaf is its own child. Tree t starts at `roots[t]` and adds its leaf's `values` to the outputs from `outputs[t]`.
    """

    roots: Integers
    outputs: Integers
    features: np.ndarray
    thresholds: Floats
    children: np.ndarray
    values: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Trees:
        shifts = np.cumsum([0] + [len(part.features) for part in parts[:-1]])
        moved = [
            replace(part, roots=part.roots + shift, children=part.children + np.int32(shift))
            for part, shift in zip(parts, shifts, strict=True)
        ]
        return cls(*(np.concatenate([getattr(part, field.name) for part in moved]) for field in fields(cls)))

    @classmethod
    def from_scikit_learn(cls, estimator: Any, alternatives: int) -> Trees:
        """The values are each node's weighted counts."""
        tree = estimator.tree_
        children = np.column_stack([tree.children_left, tree.children_right])
        children = np.where(children < 0, np.arange(len(children))[:, None], children).astype(np.int32)
        counts = np.zeros((len(children), alternatives), np.float32)
        counts[:, estimator.classes_] = tree.value[:, 0] * tree.weighted_n_node_samples[:, None]
        zero = np.zeros(1, np.int64)
        return cls(zero, zero, np.maximum(tree.feature, 0).astype(np.int32), tree.threshold.copy(), children, counts)

    @classmethod
    def from_lightgbm(cls, text: str, outputs: Sequence[int]) -> Trees:
        """From a booster's text, whose trees serve the `outputs` in turn. Its leaves are numbered -1, -2 and so on."""
        lines = [line.partition("=") for line in text[: text.index("end of trees")].splitlines()]

        def numbers(key: str) -> Floats:
            return np.array(" ".join(value for name, _, value in lines if name == key).split(), float)

        leaves = numbers("num_leaves").astype(np.int64)
        roots = np.cumsum(2 * leaves - 1) - (2 * leaves - 1)
        tree = np.repeat(np.arange(len(leaves)), 2 * leaves - 1)
        inner = np.arange(len(tree)) - roots[tree] < leaves[tree] - 1
        features, thresholds = np.zeros(len(tree), np.int32), np.zeros(len(tree))
        features[inner], thresholds[inner] = numbers("split_feature"), numbers("threshold")
        values = np.zeros((len(tree), 1), np.float32)
        values[~inner, 0] = numbers("leaf_value")
        children = np.arange(len(tree), dtype=np.int32)[:, None].repeat(2, axis=1)
        for side, child in enumerate(map(numbers, ("left_child", "right_child"))):
            children[inner, side] = roots[tree[inner]] + np.where(child < 0, leaves[tree[inner]] - 2 - child, child)
        return cls(roots, np.resize(outputs, len(roots)), features, thresholds, children, values)

    def shifted(self, origin: Floats) -> Trees:
        """For a matrix with an `origin` added to each column. LightGBM splits just above zero, so leave it room."""
        return replace(self, thresholds=self.thresholds + (origin + 1e-6 * np.abs(origin))[self.features])

    def sums(self, matrix: Singles, width: int) -> Floats:
        """(rows, width): the sum of the leaves that each row falls in."""
        sums = np.zeros((width, len(matrix)))
        _add_leaves(self.roots, self.outputs, self._nodes, self.values, np.ascontiguousarray(matrix.T), sums)
        return sums.T

    @cached_property
    def _nodes(self) -> _Nodes:
        """The thresholds are rounded down, which divides single-precision values in the same way."""
        nearest = self.thresholds.clip(-1e30, 1e30).astype(np.float32)
        below = np.where(nearest > self.thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        return self.features, below, self.children

    def smoothed(self, prior: Floats, strength: float, depth: int) -> Trees:
        """From counts to probabilities: each node's counts, plus `strength` choices spread as its parent's are.

        Nodes below `depth` take their parent's probabilities, which prunes the tree.
        """
        probabilities = np.empty_like(self.values)
        _smooth(self.roots, self.children, self.values, prior, float(strength), depth, probabilities)
        return replace(self, values=probabilities)


@kernel
def _add_leaves(
    roots: Integers, outputs: Integers, nodes: _Nodes, values: Singles, data: Singles, sums: Floats
) -> None:
    block, work = np.empty((len(data), _BLOCK + 16), np.float32), np.empty((3, _BLOCK + 16), np.uint32)
    for start in range(0, data.shape[1], _BLOCK):
        count = min(_BLOCK, data.shape[1] - start)
        for column in range(len(data)):
            line, source = block[column], data[column, start:]
            for row in range(count):
                line[row] = source[row]
        for tree in range(len(roots)):
            root, end = roots[tree], roots[tree + 1] if tree + 1 < len(roots) else len(values)
            if end - root <= _SMALL:
                _sweep(root, end, nodes, block, count, work[0])
            else:
                _descend(root, nodes, block, count, work)
            for output in range(values.shape[1]):
                total = sums[outputs[tree] + output, start:]
                for row in range(count):
                    total[row] += values[work[0, row], output]


@helper
def _sweep(root: int, end: int, tree: _Nodes, block: Singles, count: int, nodes: np.ndarray) -> None:
    """Parents come before their children, so one pass over the nodes moves each row to its leaf. It vectorises."""
    features, thresholds, children = tree
    for row in range(count):
        nodes[row] = root
    for node in range(root, end):
        left, right, here = np.uint32(children[node, 0]), np.uint32(children[node, 1]), np.uint32(node)
        line, threshold = block[features[node]], thresholds[node]
        for row in range(0 if left == here else count):
            child, now = right if line[row] > threshold else left, nodes[row]
            nodes[row] = child if now == here else now


@helper
def _descend(root: int, tree: _Nodes, block: Singles, count: int, work: np.ndarray) -> None:
    """Rows descend side by side and without branches, so that the processor waits for many nodes at once."""
    (features, thresholds, children), leaves, nodes, rows = tree, work[0], work[1], work[2]
    for row in range(count):
        nodes[row], rows[row] = root, row
    while count:
        still = np.uint64(0)
        for place in range(count):
            node, row = nodes[place], rows[place]
            child = np.uint32(children[node, np.uint64(block[np.uint32(features[node]), row] > thresholds[node])])
            leaves[row], nodes[still], rows[still] = child, child, row
            still += np.uint64(children[child, 0] != child)
        count = int(np.int64(still))


@kernel
def _smooth(
    roots: Integers, children: np.ndarray, counts: Singles, prior: Floats, strength: float, depth: int, out: Singles
) -> None:
    levels = np.zeros(len(counts), np.int64)
    for root in roots:
        for output in range(len(prior)):
            out[root, output] = prior[output]
    for node in range(len(counts)):  # parents come before their children, and leave their probabilities in them
        total = strength
        for output in range(len(prior)):
            total += counts[node, output]
        for output in range(len(prior) if levels[node] <= depth else 0):
            out[node, output] = max((counts[node, output] + strength * out[node, output]) / total, 1e-30)
        for child in children[node]:
            levels[child] = levels[node] + 1
            for output in range(len(prior)):
                out[child, output] = out[node, output]
