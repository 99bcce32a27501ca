"""A support vector machine with a Gaussian kernel, approximated on landmarks so that it scales."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from choicelab.arrays import Flags, Floats, Singles
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding
from choicelab.data.splits import inner_folds
from choicelab.models.base import gathered
from choicelab.models.tuning import Classifier, ClassifierFit, best_of, masked, pool_weights
from choicelab.parallel import thread_map


def _similarities(matrix: np.ndarray, landmarks: Singles, gamma: float) -> np.ndarray:
    """exp(-gamma |x - landmark|^2), in the precision of the matrix."""
    exponents = matrix @ (2 * gamma * landmarks.T)
    exponents -= gamma * (matrix * matrix).sum(axis=1, keepdims=True)
    exponents -= gamma * (landmarks * landmarks).sum(axis=1)
    return np.exp(np.clip(exponents, -30, 0, out=exponents), out=exponents)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SVMFit(ClassifierFit):
    landmarks: Singles
    gamma: float
    coefficients: Floats
    constants: Floats
    holds_rows: ClassVar[bool] = True

    def _scores(self, matrix: Singles) -> Floats:
        pieces = np.array_split(matrix.astype(float), -(-len(matrix) // 2048))
        scores = [_similarities(piece, self.landmarks, self.gamma) @ self.coefficients for piece in pieces]
        return np.vstack(scores) + self.constants


class _Machine:
    """Each alternative against the rest, with the squared hinge loss, on features in which the kernel is linear.

    The loss is majorised by least squares on targets that move to wherever a row already clears its margin, so one
    eigendecomposition serves every step, alternative and penalty.
    """

    def __init__(self, features: Singles, choices: Choices, rows: Flags) -> None:
        self.roots = np.sqrt(choices.weights[rows], dtype=np.float32)[:, None]
        self.features = features[rows] * self.roots
        happened = choices.chosen[rows, None] == np.arange(len(choices.alternatives))
        self.signs = np.where(happened, np.float32(1), np.float32(-1))
        self.offered = choices.available[rows]
        self.values, self.vectors = np.linalg.eigh((self.features.T @ self.features).astype(float))
        self.coefficients = np.zeros((features.shape[1], self.signs.shape[1]))

    def solve(self, penalty: float, steps: int) -> Floats:
        ahead = self.coefficients
        for step in range(steps):
            fitted = self.features @ ahead.astype(np.float32)
            targets = np.where(self.offered & (self.signs * fitted < self.roots), self.signs * self.roots, fitted)
            solved = self.vectors @ (self.vectors.T @ (self.features.T @ targets) / (self.values[:, None] + penalty))
            ahead, self.coefficients = solved + step / (step + 3) * (solved - self.coefficients), solved
        return self.coefficients


class SVM(Classifier):
    """Nystrom's approximation on `landmarks` training rows. A logit on held-out scores gives the probabilities."""

    kind: ClassVar[str] = "svm"
    complexity: ClassVar[float] = 7.5

    gamma: float | None = Field(default=None, gt=0)
    penalty: float | None = Field(default=None, gt=0)
    landmarks: int | None = Field(default=None, ge=1, le=10_000)

    def _learn(self, choices: Choices, seed: int) -> tuple[SVMFit, Floats]:
        encoding = Encoding.learn(choices)
        matrix, folds = encoding.matrix(choices), inner_folds(choices, seed, self._rows_wanted // 3)
        count = min(self.landmarks or 300 * self.budget, len(matrix))
        landmarks = np.unique(matrix[np.random.default_rng(seed).choice(len(matrix), count, replace=False)], axis=0)
        usual = 1 / max(float(matrix.var(axis=0).sum()), 1e-12)
        gammas = [self.gamma] if self.gamma else (usual * np.geomspace(0.1, 1, 2 * self.budget + 1)).tolist()
        penalties = [self.penalty] if self.penalty else np.geomspace(10, 0.01, 3 * self.budget + 1).tolist()

        def whitened(gamma: float) -> tuple[Singles, Floats]:
            values, vectors = np.linalg.eigh(_similarities(landmarks.astype(float), landmarks, gamma))
            basis = vectors[:, values > 1e-4] / np.sqrt(values[values > 1e-4])
            features = _similarities(matrix, landmarks, gamma) @ basis.astype(np.float32)
            return np.column_stack([features, np.ones(len(matrix), np.float32)]), basis

        def trials(gamma: float) -> Iterator[tuple[tuple[float, float, Floats], Floats]]:
            features = whitened(gamma)[0]
            machines = [(_Machine(features, choices, ~held), features[held]) for held in folds]
            for penalty in penalties:
                parts = [rest @ machine.solve(penalty, 10).astype(np.float32) for machine, rest in machines]
                scores = gathered(choices, folds, parts)
                weights = pool_weights({"svm": scores}, choices, constants=True)
                yield (gamma, penalty, weights), masked(weights[0] * scores + weights[1:], choices.available)

        finalists = thread_map(lambda gamma: best_of(trials(gamma), choices), gammas)
        (gamma, penalty, weights), held_out = best_of(finalists, choices)
        features, basis = whitened(gamma)
        solved = weights[0] * _Machine(features, choices, np.ones(len(matrix), bool)).solve(penalty, 25)
        fit = SVMFit(
            schema=choices.schema,
            encoding=encoding,
            landmarks=landmarks,
            gamma=gamma,
            coefficients=basis @ solved[:-1],
            constants=solved[-1] + weights[1:],
            tuned={"gamma": gamma, "penalty": penalty},
        )
        return fit, held_out
