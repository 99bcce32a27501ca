"""Probit: exact for two alternatives, and by the GHK simulator for more.

The errors' differences from the first alternative's have the covariance L L'. The family's own parameters are the
lower triangle of L, row by row, after L[0, 0] = 1, which sets the scale. An unavailable alternative has a utility so
low that it is integrated out.
"""

from dataclasses import replace

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design
from choicelab.estimation.draws import fingerprints
from choicelab.estimation.likelihood import Evaluation, UtilityLikelihood
from choicelab.estimation.logit import LogitLikelihood
from choicelab.kernels.compile import kernel
from choicelab.kernels.elementary import exp
from choicelab.kernels.normal import density, distribution, quantile
from choicelab.parallel import thread_map

_OUT_OF_REACH = 1e6
_WORK = 200_000  # draws that are worth a thread of their own


def cholesky_factor(own: Floats, alternatives: int) -> Floats:
    factor = np.zeros((alternatives - 1, alternatives - 1))
    factor[np.tril_indices(alternatives - 1)] = np.append(1, own)
    return factor


def independent_errors(alternatives: int) -> Floats:
    """The parameters under which the errors are independent and alike, as in a logit."""
    return np.linalg.cholesky((np.eye(alternatives - 1) + 1) / 2).astype(float)[np.tril_indices(alternatives - 1)][1:]


def _factors(own: Floats, alternatives: int) -> tuple[Integers, Floats, Floats]:
    """For each chosen alternative: the others, the Cholesky factor of the differences from it, and its derivatives."""
    size = alternatives - 1
    others = np.array([np.delete(np.arange(alternatives), chosen) for chosen in range(alternatives)])
    identity = np.eye(alternatives)[:, 1:]
    differences = identity[others] - identity[:, None]
    roots = differences @ cholesky_factor(own, alternatives)
    # QR gives the Cholesky factor of R R' + 1e-12 I without forming it, and so cannot fail when it is nearly singular.
    ridge = np.broadcast_to(1e-6 * np.eye(size), roots.shape)
    factors = np.linalg.qr(np.concatenate([roots.mT, ridge], axis=1)).R.mT
    factors = np.ascontiguousarray(factors * np.sign(factors.diagonal(axis1=1, axis2=2))[:, None])
    # If S = C C', then dC = C phi(C^-1 dS C^-T), where phi keeps the lower triangle and halves the diagonal.
    rows, columns = (indices[1:] for indices in np.tril_indices(size))
    left, right = np.linalg.solve(factors, differences), np.linalg.solve(factors, roots)
    half = left.mT[:, rows, :, None] * right.mT[:, columns, None, :]
    derivatives = factors[:, None] @ ((half + half.mT) * (np.tri(size) - np.eye(size) / 2))
    return others, factors, np.ascontiguousarray(derivatives)


def log_probabilities(utilities: Floats, own: Floats, draws: Floats) -> Floats:
    """(alternatives, choices), on one set of draws. Simulated probabilities sum to one only roughly."""
    step, shape = max(_WORK // draws.shape[1], 1), _factors(own, len(utilities))

    def part(start: int) -> list[Floats]:
        block = np.ascontiguousarray(utilities[:, start : start + step])
        sets = np.zeros(block.shape[1], np.int64)
        return [_ghk(block, sets + chosen, shape, draws[None], sets, False)[0] for chosen in range(len(block))]

    return np.hstack(thread_map(part, range(0, utilities.shape[1], step)))


class BinaryProbitLikelihood(UtilityLikelihood):
    """log Phi(z), with z the chosen alternative's lead in utility. Its derivatives are m = phi / Phi and -m (m + z)."""

    def _derivatives(self, utilities: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """Each choice's log-probability, its derivatives by the utilities, and minus its second derivative by z."""
        from scipy.special import log_ndtr

        signs = 2.0 * self.chosen[rows] - 1
        leads = np.minimum(signs * (utilities[1] - utilities[0]), _OUT_OF_REACH)
        values = log_ndtr(leads)
        ratios = np.exp(-(leads**2) / 2 - values) / np.sqrt(2 * np.pi)
        return values, np.outer([-1, 1], signs * ratios), np.clip(ratios * (ratios + leads), 0, 1)

    def terms(self, utilities: Floats, own: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        values, slopes, _ = self._derivatives(utilities, rows)
        return values, slopes, np.empty((0, len(values)))

    def evaluate(self, theta: Floats) -> Evaluation:
        design = self.design
        values, slopes, curvatures = self._derivatives(design.utilities(theta), slice(None))
        # At even odds a logit's information is the sum of x x' / 4, so other weights turn it into the probit's.
        even = LogitLikelihood(replace(design, weights=4 * curvatures * design.weights), self.chosen)
        information = even.evaluate(np.zeros(len(theta))).information
        return Evaluation(float(values @ design.weights), design.gradient(slopes * design.weights), information)


class ProbitLikelihood(UtilityLikelihood):
    """`draws` are uniform, (sets, alternatives - 2, draws)."""

    precision = 1e-11

    def __init__(self, design: Design, chosen: Integers, draws: Floats) -> None:
        super().__init__(design, chosen)
        self.draws = np.ascontiguousarray(draws)
        self.chunk = min(max(_WORK // draws.shape[2] // (draws.shape[1] + 1), 64), self.chunk)
        self._sets = np.argsort(np.argsort(fingerprints(design, chosen), kind="stable")) % len(draws)

    def terms(self, utilities: Floats, own: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        return _ghk(utilities, self.chosen[rows], _factors(own, len(utilities)), self.draws, self._sets[rows], True)


@kernel
def _ghk(utilities: Floats, chosen: Integers, shape: tuple, draws: Floats, sets: Integers, derivatives: bool) -> tuple:
    """Each rival in turn must lose: bound[i] = (lead[i] - sum_k C[i, k] error[k]) / C[i, i], with the probability
    Phi(bound[i]), and its error is drawn below that bound. Derivatives run back through the same steps."""
    others, factors, factor_derivatives = shape
    size, count = others.shape[1], draws.shape[2]
    values, slopes = np.empty(len(chosen)), np.zeros(utilities.shape)
    by_own = np.zeros((factor_derivatives.shape[1], len(chosen)))
    bounds, masses, errors = np.empty((size, count)), np.empty((size, count)), np.empty((size, count))
    product, by_bound, by_error = np.empty(count), np.empty(count), np.empty((size, count))
    for choice in range(len(chosen)):
        own, uniform = chosen[choice], draws[sets[choice]]
        if utilities[own, choice] == -np.inf:
            values[choice] = -np.inf
            continue
        factor, total = factors[own], 0.0
        for draw in range(count):
            product[draw] = 1.0
        for i in range(size):
            bound, mass, error = bounds[i], masses[i], errors[i]
            lead = min(utilities[own, choice] - utilities[others[own, i], choice], _OUT_OF_REACH) / factor[i, i]
            for draw in range(count):
                bound[draw] = lead
            for k in range(i):
                earlier, loading = errors[k], factor[i, k] / factor[i, i]
                for draw in range(count):
                    bound[draw] -= loading * earlier[draw]
            for draw in range(count):
                mass[draw] = distribution(bound[draw])
                product[draw] *= mass[draw]
            if i < size - 1:
                line = uniform[i]
                for draw in range(count):
                    error[draw] = quantile(line[draw] * mass[draw])
        for draw in range(count):
            total += product[draw]
        total = max(total, 1e-300)
        values[choice] = np.log(total / count)
        for i in range(size - 1 if derivatives else -1, -1, -1):
            bound, mass, error, pull = bounds[i], masses[i], errors[i], by_error[i]
            for draw in range(count):
                by_bound[draw] = product[draw] / total * density(bound[draw]) / mass[draw]
            if i < size - 1:
                line = uniform[i]
                for draw in range(count):
                    by_bound[draw] += pull[draw] * line[draw] * exp((error[draw] ** 2 - bound[draw] ** 2) / 2)
            by_lead = 0.0
            for draw in range(count):
                by_bound[draw] /= factor[i, i]
                by_lead += by_bound[draw]
            slopes[own, choice] += by_lead
            slopes[others[own, i], choice] -= by_lead
            for k in range(i + 1):
                by_loading, partner, back = 0.0, errors[k] if k < i else bound, by_error[k]
                for draw in range(count):
                    by_loading -= by_bound[draw] * partner[draw]
                for draw in range(count if k < i else 0):
                    back[draw] = (back[draw] if i < size - 1 else 0.0) - by_bound[draw] * factor[i, k]
                for parameter in range(len(by_own)):
                    by_own[parameter, choice] += by_loading * factor_derivatives[own, parameter, i, k]
    return values, slopes, by_own
