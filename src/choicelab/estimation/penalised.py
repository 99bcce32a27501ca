"""Logistic regression with an L1 or an L2 penalty, on a dense matrix.

The information of a multinomial logit is close to a Kronecker product: X'WX for the features, times the variance of
each class's indicator. One eigendecomposition of X'WX therefore preconditions every class at every penalty, and an
iteration costs two matrix products however many parameters there are.
"""

from collections import deque
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from choicelab.arrays import Floats, Singles
from choicelab.data.choices import Choices
from choicelab.kernels.compile import kernel
from choicelab.kernels.softmax import UNAVAILABLE, cross_entropy
from choicelab.parallel import thread_map

_CONSTANT_PENALTY = 0.01  # keeps the constant of an alternative that nobody chose finite
_MEMORY = 12
_CELLS = 400_000  # of a part, which stays in the cache from one product to the next

# Each recent step, the change in the gradient along it, and their product.
_History = deque[tuple[Floats, Floats, float]]


class _Part(NamedTuple):
    """Some choices: their `data` as (features, choices), dense or sparse, and (alternatives, choices) `offsets`."""

    data: Any
    offsets: Singles
    chosen: Singles
    weights: Singles

    def loss(self, coefficients: Singles) -> tuple[float, Singles]:
        utilities, first = self.offsets.copy(), len(self.offsets) - len(coefficients)
        utilities[first:] += coefficients[:, :-1] @ self.data + coefficients[:, -1:]
        value, errors = _errors(utilities, self.chosen, self.weights)
        return value, np.vstack([self.data @ errors[first:].T, errors[first:].sum(axis=1)]).T

    def gram(self) -> Floats:
        roots, sums = np.sqrt(self.weights), (self.data @ self.weights)[:, None]
        rooted = self.data * roots if isinstance(self.data, np.ndarray) else self.data.multiply(roots)
        inner = np.asarray(rooted @ rooted.T + np.zeros((len(sums),) * 2))  # dense, whatever the data are
        return np.block([[inner, sums], [sums.T, self.weights.sum()]])


class Regression:
    """Coefficients are (classes, features + 1), the last being the constant. Of two classes the first is fixed at 0.

    The features are the `matrix`, which may be sparse, plus an `origin` for each column.
    """

    def __init__(self, matrix: Any, origin: Floats, choices: Choices) -> None:
        chosen, available, weights = choices.chosen, choices.available, choices.weights
        self.origin = np.append(origin, 0)
        alternatives, count = available.shape[1], -(-(matrix.size + 4 * available.size) // _CELLS)
        first, step = int(alternatives == 2), max(-(-len(chosen) // count), matrix.shape[1])
        offsets = np.where(available.T, np.float32(0), UNAVAILABLE)
        rest = (offsets, chosen.astype(np.float32), weights.astype(np.float32))
        self.parts = [
            _Part(matrix[start : start + step].T, *(each[..., start : start + step].copy() for each in rest))
            for start in range(0, len(chosen), step)
        ]
        shares = (np.bincount(chosen, weights, alternatives) + 0.5) / (weights.sum() + 0.5 * alternatives)
        self.variances = (shares * (1 - shares))[first:, None]
        self.start = np.zeros((len(self.variances), matrix.shape[1] + 1))
        self.start[:, -1] = np.log(shares[first:]) - (np.log(shares[0]) if first else np.log(shares).mean())

    @cached_property
    def gram(self) -> Floats:
        shares = [self.parts[start::4] for start in range(min(len(self.parts), 4))]
        gram = reduce(np.add, thread_map(lambda own: reduce(np.add, map(_Part.gram, own)), shares))
        gram += np.outer(self.origin, gram[-1])
        return gram + np.outer(gram[:, -1], self.origin)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.gram)
        return np.maximum(values, 0), vectors

    def loss(self, coefficients: Floats) -> tuple[float, Floats]:
        """Minus the log-likelihood with the constants' slight penalty, and its gradient."""
        singles, constants = coefficients.astype(np.float32), coefficients[:, -1]
        singles[:, -1] += coefficients @ self.origin
        values, gradients = zip(*thread_map(lambda part: part.loss(singles), self.parts), strict=True)
        gradient = np.sum(gradients, axis=0, dtype=float)
        gradient += gradient[:, -1:] * self.origin
        gradient[:, -1] += _CONSTANT_PENALTY * constants
        return sum(values) + _CONSTANT_PENALTY * float(constants @ constants) / 2, gradient

    def ridge(self, penalty: float, start: Floats, tolerance: float) -> Floats:
        """Minimise the loss plus `penalty` times half the sum of squares."""
        values, vectors = self._spectrum
        pulls = np.append(np.full(len(values) - 1, penalty), 0)
        scales = 1 / (self.variances * values + penalty + 1e-6)

        def objective(point: Floats) -> tuple[float, Floats]:
            value, gradient = self.loss(point)
            return value + float((pulls * point * point).sum()) / 2, gradient + pulls * point

        def direction(point: Floats, gradient: Floats, history: _History) -> tuple[Floats, float]:
            step, shares = -gradient, []
            for moved, change, curvature in reversed(history):
                shares.append(np.vdot(moved, step) / curvature)
                step -= shares[-1] * change
            stretch = history[-1][2] / float(((history[-1][1] @ vectors) ** 2 * scales).sum()) if history else 1
            step = (step @ vectors * scales * stretch) @ vectors.T
            for (moved, change, curvature), share in zip(history, reversed(shares), strict=True):
                step += (share - np.vdot(change, step) / curvature) * moved
            return step, -float(np.vdot(step, gradient))

        return _descend(objective, direction, start, tolerance)

    def lasso(self, penalty: float, start: Floats, tolerance: float) -> Floats:
        """Minimise the loss plus `penalty` times the sum of sizes. Each step is to the bottom of a quadratic model."""

        def objective(point: Floats) -> tuple[float, Floats]:
            value, gradient = self.loss(point)
            return value + penalty * float(np.abs(point[:, :-1]).sum()), gradient

        def direction(point: Floats, gradient: Floats, history: _History) -> tuple[Floats, float]:
            stiffness, terms, signs = self._model(history)
            target = point.copy()
            _shrink(self.gram, stiffness[:, 0], terms, signs, gradient.copy(), penalty, target)
            if len(target) > 1:  # adding a number to a feature's coefficients in every class changes only the penalty
                ranked = np.sort(target[:, :-1], axis=0)
                target[:, :-1] -= np.clip(0, ranked[(len(target) - 1) // 2], ranked[len(target) // 2])
            saved = penalty * float((np.abs(point) - np.abs(target))[:, :-1].sum())
            return target - point, saved - float(np.vdot(target - point, gradient))

        return _descend(objective, direction, start, tolerance / 10)

    def _model(self, history: _History) -> tuple[Floats, Floats, Floats]:
        """BFGS's curvature: the Gram matrix times each class's stiffness, plus t t' for each of the signed terms."""
        moves = np.reshape([moved for moved, _, _ in history], (-1, *self.start.shape))
        pushes, stiffness = moves @ self.gram * self.variances, self.variances
        if history:
            factor = history[-1][2] / np.vdot(pushes[-1], moves[-1])
            pushes, stiffness = factor * pushes, factor * stiffness
        terms, signs = np.zeros((2 * len(history), self.start.size)), np.resize([1.0, -1.0], 2 * len(history))
        for number, (moved, change, curvature) in enumerate(history):
            push = pushes[number].ravel() + (signs * (terms @ moved.ravel())) @ terms
            terms[2 * number] = change.ravel() / np.sqrt(curvature)
            terms[2 * number + 1] = push / np.sqrt(max(push @ moved.ravel(), 1e-12))
        return stiffness, terms.T.reshape(*self.start.shape, len(signs)).copy(), signs


def _descend(objective: Callable, direction: Callable, point: Floats, tolerance: float) -> Floats:
    """Limited-memory BFGS. `direction` gives a step, and twice the gain that it promises."""
    (value, gradient), history = objective(point), _History(maxlen=_MEMORY)
    for _ in range(500):
        step, promise = direction(point, gradient, history)
        if promise < tolerance:
            break
        for _ in range(30):
            next_value, next_gradient = objective(point + step)
            if next_value < value + 1e-7 * abs(value):  # the allowance is float32's noise
                break
            step *= 0.3
        change = next_gradient - gradient
        if (curvature := float(np.vdot(step, change))) <= 0:
            break
        history.append((step, change, curvature))
        point, value, gradient = point + step, next_value, next_gradient
    return point


@kernel
def _errors(utilities: Singles, chosen: Singles, weights: Singles) -> tuple[float, Singles]:
    errors, scratch = np.empty(utilities.shape, np.float32), np.empty((2, len(chosen)), np.float32)
    return cross_entropy(utilities, chosen, weights, errors, scratch, len(chosen), True), errors


@kernel
def _shrink(
    gram: Floats, stiffness: Floats, terms: Floats, signs: Floats, slopes: Floats, penalty: float, coefficients: Floats
) -> None:
    """Coordinate descent on the quadratic model. The last coefficient of each class is not penalised."""
    along, first = np.zeros(len(signs)), 0.0
    for _ in range(200):
        gain = 0.0
        for row in range(len(coefficients)):
            own, slope = coefficients[row], slopes[row]
            for column in range(len(own)):
                pull, curvature, term = slope[column], stiffness[row] * gram[column, column], terms[row, column]
                for place in range(len(signs)):
                    pull += signs[place] * term[place] * along[place]
                    curvature += signs[place] * term[place] * term[place]
                curvature = max(curvature, 0.0) + 1e-9
                target = own[column] - pull / curvature
                size = abs(target) - (penalty / curvature if column < len(own) - 1 else 0.0)
                change = (0.0 if size <= 0 else size if target > 0 else -size) - own[column]
                if change:
                    own[column] += change
                    gain += curvature * change * change
                    line, factor = gram[column], stiffness[row] * change
                    for other in range(len(own)):
                        slope[other] += factor * line[other]
                    for place in range(len(signs)):
                        along[place] += change * term[place]
        first = max(first, gain)
        if gain <= 1e-3 * first:
            break
