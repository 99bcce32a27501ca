"""From the top of a likelihood to three kinds of covariance."""

import math
from dataclasses import dataclass

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.estimation.likelihood import Likelihood
from choicelab.estimation.optimiser import Point, inverse

_NORMAL_975 = 1.959964  # standard errors on each side of a 95% interval
_MIN_CLUSTERS_FOR_NORMAL = 30


@dataclass(frozen=True)
class Covariances:
    """Rows and columns of parameters that are not free hold zeros.

    Only with few `clusters` does a sandwich carry a small-sample factor. Student's t with `degrees_of_freedom` then
    replaces the normal distribution (Cameron and Miller 2015).
    """

    classical: Floats
    robust: Floats
    clustered: Floats | None
    clusters: int
    degrees_of_freedom: int | None = None

    @property
    def preferred(self) -> Floats:
        return self.robust if self.clustered is None else self.clustered

    @property
    def critical_value(self) -> float:
        """The standard errors on each side of a 95% interval."""
        if self.degrees_of_freedom is None:
            return _NORMAL_975
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, 0.975))

    def compute_p_values(self, z: Floats) -> Floats:
        """Return the two-sided p-value of each ratio `z` of an estimate to its standard error."""
        if self.degrees_of_freedom is None:
            return np.array([math.erfc(abs(ratio) / math.sqrt(2)) for ratio in z])
        from scipy.special import stdtr

        return 2 * stdtr(self.degrees_of_freedom, -np.abs(z))


@dataclass(frozen=True)
class Estimate:
    """A parameter is `free` unless it is fixed or ends on a bound. Validation skips the `covariances`."""

    theta: Floats
    free: Flags
    converged: bool
    iterations: int
    covariances: Covariances | None = None


def delta_errors(jacobian: Floats, covariance: Floats) -> Floats:
    """The standard errors of functions of the parameters, from a row of derivatives for each."""
    return np.sqrt(np.maximum(((jacobian @ covariance) * jacobian).sum(axis=-1), 0))


def covariances(
    likelihood: Likelihood, point: Point, free: Flags, groups: Integers | None, penalty: Floats
) -> Covariances:
    """The inverse of the information, and its sandwiches with the scores of units and of `groups`.

    A penalty's own variance goes into the sandwiches, or a coefficient held only by it would seem exact.
    """
    count = len(free)
    classical, meat = np.zeros((count, count)), np.diag(penalty)
    classical[np.ix_(free, free)] = inverse(point.curvature[np.ix_(free, free)])
    sums = np.zeros((count, 0 if groups is None else groups.max() + 1))
    for units, block in likelihood.scores(point.theta):
        meat += block @ block.T
        if groups is not None and isinstance(block, np.ndarray):
            for total, row in zip(sums, block, strict=True):
                np.add.at(total, groups[units], row)
        elif groups is not None:
            np.add.at(sums, ((cells := block.tocoo()).row, groups[units][cells.col]), cells.data)
    robust = classical @ meat @ classical
    cluster_count = 0 if groups is None else int(np.count_nonzero(np.bincount(groups)))
    if cluster_count < 2:  # the scores of a single cluster sum to zero
        return Covariances(classical, robust, None, 0)
    has_few_clusters = cluster_count < _MIN_CLUSTERS_FOR_NORMAL
    factor = cluster_count / (cluster_count - 1) if has_few_clusters else 1
    clustered = classical @ (factor * (sums @ sums.T) + np.diag(penalty)) @ classical
    return Covariances(classical, robust, clustered, cluster_count, cluster_count - 1 if has_few_clusters else None)
