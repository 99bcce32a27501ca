"""One decision tree, and a forest of them."""

from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from choicelab.arrays import Flags, Floats, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding, rows_of
from choicelab.data.splits import inner_folds
from choicelab.estimation.trees import Trees
from choicelab.models.base import gathered
from choicelab.models.shares import log_shares
from choicelab.models.tuning import Classifier, ClassifierFit, best_of, masked, pool_weights
from choicelab.parallel import derive_seed, thread_map

_UNLIMITED = 10_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TreesFit(ClassifierFit):
    """The leaves hold probabilities. Their mean is raised to the power `sharpness`."""

    trees: Trees
    sharpness: float = 1.0

    def _scores(self, matrix: Singles) -> Floats:
        return self.sharpness * np.log(self.trees.sums(matrix, len(self.alternatives)))


class _Grown(Classifier):
    """A node's counts are smoothed toward its parent's probabilities, so that none is zero and no floor is needed."""

    criterion: Literal["gini", "entropy"] = "gini"
    depth: int | None = Field(default=None, ge=1)
    leaf: int | None = Field(default=None, ge=1)
    smoothing: float | None = Field(default=None, gt=0)

    def _grow(self, compact: tuple[Any, Floats], choices: Choices, weights: Floats, seed: int, **options: Any) -> Trees:
        from sklearn.tree import DecisionTreeClassifier

        (matrix, origin), rows = compact, weights > 0
        tree = DecisionTreeClassifier(criterion=self.criterion, max_depth=self.depth, random_state=seed, **options)
        dense = isinstance(matrix, np.ndarray)  # and so already as scikit-learn needs it
        tree.fit(rows_of(matrix, rows), choices.chosen[rows], weights[rows], check_input=not dense)
        return Trees.from_scikit_learn(tree, len(choices.alternatives)).shifted(origin)

    def _smoothings(self) -> list[float]:
        return [self.smoothing] if self.smoothing else np.geomspace(0.25, 256, 5 * self.budget + 1).tolist()


def _smoothed(trees: Trees, choices: Choices, smoothing: float, depth: int) -> Trees:
    prior = np.exp(log_shares(choices.chosen, np.ones((1, len(choices.alternatives)), bool), choices.weights))
    return trees.smoothed(prior, smoothing, depth)


def _held_out(
    grown: list[Trees], folds: list[Flags], matrices: list[Singles], choices: Choices, smoothing: float, depth: int
) -> Floats:
    def predict(number: int) -> Floats:
        sums = _smoothed(grown[number], choices, smoothing, depth).sums(matrices[number], len(choices.alternatives))
        return masked(np.log(sums), choices.available[folds[number]])

    return gathered(choices, folds, thread_map(predict, range(len(folds))))


class Tree(_Grown):
    """A decision tree by Gini impurity or entropy. `leaf` is the fewest choices in a leaf."""

    kind: ClassVar[str] = "tree"
    complexity: ClassVar[float] = 5

    def _learn(self, choices: Choices, seed: int) -> tuple[TreesFit, Floats]:
        encoding = Encoding.learn(choices)
        folds = [] if self.depth and self.smoothing else inner_folds(choices, seed, self._rows_wanted)
        compact, matrices = encoding.compact(choices), encoding.held_out(choices, folds)
        leaf = self.leaf or max(round(len(choices) ** 0.5 / 5), 1)
        *grown, whole = thread_map(
            lambda held: self._grow(compact, choices, choices.weights * ~held, seed, min_samples_leaf=leaf),
            [*folds, np.zeros(len(choices), bool)],
        )
        settings = product(self._smoothings(), [self.depth] if self.depth else [1, 2, 3, 4, 6, 8, 12, 24])
        (smoothing, depth), held_out = best_of(
            ((each, _held_out(grown, folds, matrices, choices, *each)) for each in settings), choices
        )
        trees, tuned = _smoothed(whole, choices, smoothing, depth), {"depth": depth, "smoothing": smoothing}
        return TreesFit(schema=choices.schema, encoding=encoding, trees=trees, tuned=tuned), held_out


class Forest(_Grown):
    """A random forest, calibrated on held-out groups.

    Each inner fold grows its share of the `trees` on resampled groups, and all of them make up the fit.
    `feature_share` is the share of the features that each split may use.
    """

    kind: ClassVar[str] = "forest"
    complexity: ClassVar[float] = 7

    criterion: Literal["gini", "entropy"] = "entropy"
    trees: int | None = Field(default=None, ge=1, le=10_000)
    feature_share: float | None = Field(default=None, gt=0, le=1)

    def _learn(self, choices: Choices, seed: int) -> tuple[TreesFit, Floats]:
        encoding = Encoding.learn(choices)
        compact, folds = encoding.compact(choices), inner_folds(choices, seed, 100_000)
        matrices = encoding.held_out(choices, folds)
        groups = np.unique(choices.groups, return_inverse=True)[1]
        each = -(-(self.trees or 100 * self.budget) // len(folds))
        options = {
            "min_samples_leaf": self.leaf or max(round(len(choices) ** 0.5 / 40), 1),
            "max_features": self.feature_share or min(1.5 / np.sqrt(len(compact[1])), 0.6),
        }

        def grow(job: tuple[int, int]) -> Trees:
            own_seed = derive_seed(seed, "tree", *job)
            times = np.random.default_rng(own_seed).poisson(min(1, 30_000 / len(choices)), groups.max() + 1)[groups]
            weights = choices.weights * ~folds[job[0]]
            return self._grow(compact, choices, weights * times if weights @ times else weights, own_seed, **options)

        trees = thread_map(grow, product(range(len(folds)), range(each)))
        grown = [Trees.joined(trees[start : start + each]) for start in range(0, len(trees), each)]

        def calibrated(smoothing: float) -> tuple[tuple[float, float], Floats]:
            held_out = _held_out(grown, folds, matrices, choices, smoothing, _UNLIMITED)
            (sharpness,) = pool_weights({"forest": held_out}, choices, constants=False)
            sharpness = max(float(sharpness), 0.01)
            return (smoothing, sharpness), masked(sharpness * held_out, choices.available)

        (smoothing, sharpness), held_out = best_of(map(calibrated, self._smoothings()), choices)
        whole = _smoothed(Trees.joined(grown), choices, smoothing, _UNLIMITED)
        tuned = {"smoothing": smoothing, "sharpness": sharpness}
        fit = TreesFit(schema=choices.schema, encoding=encoding, trees=whole, sharpness=sharpness, tuned=tuned)
        return fit, held_out
