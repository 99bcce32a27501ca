"""Nearest neighbours."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np
from pydantic import Field

from choicelab.arrays import Flags, Floats, Integers, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding
from choicelab.data.splits import inner_folds
from choicelab.estimation.neighbours import neighbour_counts
from choicelab.models.base import gathered
from choicelab.models.shares import log_shares
from choicelab.models.tuning import Classifier, ClassifierFit, best_of, masked
from choicelab.parallel import thread_map


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KNNFit(ClassifierFit):
    """`prior` is the pseudo-counts that are added to those of the neighbours."""

    rows: Singles
    chosen: Integers
    weights: Floats
    k: int
    prior: Floats
    holds_rows: ClassVar[bool] = True

    def _scores(self, matrix: Singles) -> Floats:
        (counts,) = neighbour_counts(self.rows, self.chosen, self.weights, matrix, [self.k], len(self.prior))
        return np.log(counts + self.prior)


class KNN(Classifier):
    """The weighted choices of the `k` nearest rows, plus `smoothing` choices spread as the overall shares are."""

    kind: ClassVar[str] = "knn"
    complexity: ClassVar[float] = 6

    k: int | None = Field(default=None, ge=1, le=100_000)
    smoothing: float | None = Field(default=None, gt=0)

    def _scored(self, choices: Choices) -> Choices:
        """Scoring them all takes time that grows with the square of their number."""
        return choices if len(choices) <= 10_000 else choices.sampled(2000)

    def _learn(self, choices: Choices, seed: int) -> tuple[KNNFit, Floats]:
        encoding = Encoding.learn(choices)
        matrix = encoding.matrix(choices)
        folds = [] if self.k and self.smoothing else inner_folds(choices, seed, self._rows_wanted // 2)
        shares = np.exp(log_shares(choices.chosen, choices.available, choices.weights))
        most = min(max(len(choices) // 3, 1), 256)
        ks = [self.k] if self.k else np.unique(np.geomspace(1, most, 8 * self.budget + 1).round()).astype(int).tolist()

        def count(held: Flags) -> Floats:
            known = (matrix[~held], choices.chosen[~held], choices.weights[~held])
            return neighbour_counts(*known, matrix[held], ks, len(shares))

        counts = thread_map(count, folds)

        def held_out(place: int, smoothing: float) -> tuple[tuple[int, float], Floats]:
            scores = gathered(choices, folds, [np.log(each[place] + smoothing * shares) for each in counts])
            return (ks[place], smoothing), masked(scores, choices.available)

        settings = product(range(len(ks)), [self.smoothing] if self.smoothing else [0.25, 1.0, 4.0, 16.0])
        (k, smoothing), best = best_of((held_out(*each) for each in settings), choices)
        fit = KNNFit(
            schema=choices.schema,
            encoding=encoding,
            rows=matrix,
            chosen=choices.chosen,
            weights=choices.weights,
            k=k,
            prior=smoothing * shares,
            tuned={"k": k, "smoothing": smoothing},
        )
        return fit, best
