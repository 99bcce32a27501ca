"""One optimiser for every family: Newton's method where the Hessian is cheap, BFGS where it is not."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from choicelab.arrays import Flags, Floats
from choicelab.estimation.likelihood import Evaluation, Likelihood

_CONVERGED = 1e-3  # twice the gain that one more Newton step may promise


class Limits(NamedTuple):
    """Each parameter's bounds, equal for a fixed one, and its penalty: `penalty * theta**2 / 2` is subtracted."""

    lower: Floats
    upper: Floats
    penalty: Floats

    @classmethod
    def none(cls, count: int) -> Limits:
        return cls(np.full(count, -np.inf), np.full(count, np.inf), np.zeros(count))

    def joined(self, other: Limits) -> Limits:
        return Limits(*map(np.concatenate, zip(self, other, strict=True)))

    def clip(self, theta: Floats) -> Floats:
        return np.minimum(np.maximum(theta, self.lower), self.upper)


@dataclass(frozen=True)
class Point:
    """A point on the way up. `value`, `gradient` and `curvature` include the penalty.

    `curvature` is minus the Hessian if it is `exact`, and else an estimate of that which is positive definite.
    """

    theta: Floats
    value: float
    gradient: Floats
    curvature: Floats
    exact: bool
    iterations: int = 0

    def free(self, limits: Limits) -> Flags:
        """The parameters that are neither fixed nor pressed against a bound."""
        theta, gradient = self.theta, self.gradient
        return ~(((theta <= limits.lower) & (gradient <= 0)) | ((theta >= limits.upper) & (gradient >= 0)))

    def step(self, limits: Limits) -> Floats:
        """Newton's step in the free parameters."""
        free = self.free(limits)
        while True:
            step = np.zeros(len(free))
            step[free] = solve(
                self.curvature if free.all() else self.curvature[np.ix_(free, free)], self.gradient[free]
            )
            outward = ((self.theta <= limits.lower) & (step < 0)) | ((self.theta >= limits.upper) & (step > 0))
            if not outward.any():
                return step
            free = free & ~outward


def equilibrated(matrix: Floats) -> tuple[Floats, Floats]:
    """A symmetric matrix scaled to a unit diagonal, and the scales. This is what makes units of measure irrelevant."""
    scales = np.sqrt(np.abs(matrix.diagonal()))
    scales[scales == 0] = 1
    return matrix / scales / scales[:, None], scales


def inverse_root(matrix: Floats) -> Floats:
    """R such that R R' is the inverse of a symmetric matrix, once its eigenvalues are made positive."""
    scaled, scales = equilibrated(matrix)
    values, vectors = np.linalg.eigh(scaled)
    return vectors / np.sqrt(np.maximum(np.abs(values), 1e-12)) / scales[:, None]


def is_positive(matrix: Floats, least: float = 0.0) -> bool:
    """Whether Cholesky's method finds every pivot above `least`. That is far quicker than finding eigenvalues."""
    try:
        return bool((np.linalg.cholesky(matrix).diagonal() ** 2 > least).all())
    except np.linalg.LinAlgError:
        return False


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix, once its eigenvalues are made positive."""
    scaled, scales = equilibrated(matrix)
    if is_positive(scaled, 1e-9):
        return np.linalg.inv(scaled) / scales / scales[:, None]
    root = inverse_root(matrix)
    return root @ root.T


def solve(matrix: Floats, gradient: Floats) -> Floats:
    """A direction that leads uphill even if the matrix is singular or indefinite."""
    scaled, scales = equilibrated(matrix)
    scaled.flat[:: len(scaled) + 1] += 1e-13
    with suppress(np.linalg.LinAlgError):
        if (step := np.linalg.solve(scaled, gradient / scales) / scales) @ gradient >= 0:
            return step
    return inverse(matrix) @ gradient


def penalised(evaluation: Evaluation, theta: Floats, limits: Limits) -> Evaluation:
    if not limits.penalty.any():
        return evaluation
    value, gradient, information = evaluation
    pull = limits.penalty * theta
    information = None if information is None else information + np.diag(limits.penalty)
    return Evaluation(value - float(pull @ theta) / 2, gradient - pull, information)


def start_at(likelihood: Likelihood, theta: Floats, limits: Limits, curvature: Floats | None = None) -> Point:
    """Without a Hessian or a guess at it, the outer product of the scores stands in."""
    theta = limits.clip(theta)
    value, gradient, information = penalised(likelihood.evaluate(theta), theta, limits)
    if information is None and curvature is None:
        curvature = np.sum([block @ block.T for _, block in likelihood.scores(theta)], axis=0) + np.diag(limits.penalty)
        curvature += 1e-6 * np.diag(curvature.diagonal())
    found = curvature if information is None else information
    assert found is not None
    return Point(theta, value, gradient, found, information is not None)


def maximise(likelihood: Likelihood, point: Point, limits: Limits, tolerance: float, most: int = 500) -> Point:
    """Climb until twice the gain that Newton's step promises is below `tolerance`, or no step helps."""
    for _ in range(most):
        step = point.step(limits)
        if not step @ point.gradient > tolerance:
            break
        better = _line_search(likelihood, point, step, limits)
        if better is None:
            break
        point = better
    return point


def _line_search(likelihood: Likelihood, point: Point, step: Floats, limits: Limits) -> Point | None:
    length, promise = 1.0, float(step @ point.gradient)
    noise = likelihood.precision * (abs(point.value) + 1)
    for _ in range(40):
        theta = limits.clip(point.theta + length * step)
        with np.errstate(all="ignore"):  # a wild step is refused below
            value, gradient, information = penalised(likelihood.evaluate(theta), theta, limits)
            moved, gain = theta - point.theta, value - point.value
            if abs(gain) <= noise:  # the values cannot tell, so ask the slopes
                gain = float((gradient + point.gradient) @ moved) / 2
        if gain > 1e-4 * max(float(point.gradient @ moved), 0) and np.isfinite(gradient).all():
            curvature = _bfgs(point.curvature, moved, point.gradient - gradient) if information is None else information
            return Point(theta, value, gradient, curvature, information is not None, point.iterations + 1)
        # The top of the parabola through what is known, kept within reason.
        shortfall = length * promise - gain
        length *= np.clip(length * promise / (2 * shortfall), 0.1, 0.5) if shortfall > 0 else 0.1
    return None


def _bfgs(curvature: Floats, moved: Floats, change: Floats) -> Floats:
    """The update of BFGS with Powell's damping, which keeps the curvature positive definite."""
    expected = curvature @ moved
    predicted, found = expected @ moved, change @ moved
    if predicted <= 0:
        return curvature
    if found < 0.2 * predicted:
        share = 0.8 * predicted / (predicted - found)
        change = share * change + (1 - share) * expected
    return curvature - np.outer(expected, expected / predicted) + np.outer(change, change / (change @ moved))


def with_hessian(likelihood: Likelihood, point: Point, limits: Limits) -> Point:
    """The point with its exact curvature in the free parameters, from differences of the analytic gradient.

    The differences are taken along the axes of the estimated curvature, each a small part of a standard error long,
    so that they are accurate however the parameters are scaled or correlated.
    """
    free = point.free(limits)
    if point.exact or not free.any():
        return replace(point, exact=True)
    block = np.ix_(free, free)
    axes = inverse_root(point.curvature[block])
    # An axis along which the curvature seems to vanish would be too long to be a difference.
    lengths = np.minimum(1, 1000 / np.abs(axes * equilibrated(point.curvature[block])[1][:, None]).max(axis=0))
    axes = axes * lengths * max(10 * np.sqrt(likelihood.precision), 1e-5)
    changes = np.empty_like(axes)
    for number, axis in enumerate(axes.T):
        theta = point.theta.copy()
        theta[free] += axis
        changes[:, number] = (point.gradient - penalised(likelihood.evaluate(theta), theta, limits).gradient)[free]
    inner, back = axes.T @ changes, np.linalg.inv(axes)
    curvature = np.diag(np.abs(point.curvature.diagonal()))
    curvature[block] = back.T @ ((inner + inner.T) / 2) @ back
    return replace(point, curvature=curvature, exact=True)


def tolerance_for(likelihood: Likelihood) -> float:
    return max(1e-8, 100 * likelihood.precision)


def settle(likelihood: Likelihood, point: Point, limits: Limits) -> tuple[Point, bool]:
    """The point with its Hessian, and whether gradient and curvature both say that it is a maximum.

    From a saddle, or from where BFGS stopped too soon, the climb goes on.
    """
    for attempt in range(4):
        point = with_hessian(likelihood, point, limits)
        free = point.free(limits)
        scaled, scales = equilibrated(point.curvature[np.ix_(free, free)])
        if not free.any() or not np.isfinite(scaled).all():
            return point, not free.any()
        if is_positive(scaled) and point.step(limits) @ point.gradient < _CONVERGED:
            return point, True
        if attempt == 3:
            break
        values, vectors = np.linalg.eigh(scaled)
        theta, curvature = point.theta.copy(), point.curvature.copy()
        if values[0] < 0:
            theta[free] += vectors[:, 0] / scales
        curvature[np.ix_(free, free)] = (vectors * np.maximum(abs(values), 1e-4)) @ vectors.T * scales * scales[:, None]
        again = maximise(likelihood, start_at(likelihood, theta, limits, curvature), limits, tolerance_for(likelihood))
        if not again.value > point.value:
            break
        point = replace(again, iterations=point.iterations + again.iterations)
    return point, False
