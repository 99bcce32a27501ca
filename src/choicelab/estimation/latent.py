"""Latent class logit: each person belongs to one class, with probabilities that are themselves a logit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.data.design import Design
from choicelab.estimation.likelihood import Evaluation, Likelihood, Panel
from choicelab.estimation.logit import logit_terms
from choicelab.kernels.softmax import log_softmax, softmax


def log_membership(theta: Floats, covariates: Floats, classes: int) -> Floats:
    """(classes, people). The last parameters are a row of coefficients for each class but the first."""
    coefficients = theta[len(theta) - (classes - 1) * len(covariates) :].reshape(classes - 1, len(covariates))
    return log_softmax(np.vstack([np.zeros(covariates.shape[1]), coefficients @ covariates]))


@dataclass(frozen=True)
class LatentLikelihood(Likelihood):
    """`positions[c]` says where the coefficients of class c lie in theta. `covariates` is (covariates, people)."""

    designs: Sequence[Design]
    positions: Sequence[Integers]
    chosen: Integers
    panel: Panel
    covariates: Floats

    def _terms(self, theta: Floats) -> tuple[float, list[Floats], Floats]:
        """The value, and its derivatives by each class's utilities and by the utilities of membership."""
        panel = self.panel
        terms = [
            logit_terms(design.utilities(theta[own]), self.chosen)
            for design, own in zip(self.designs, self.positions, strict=True)
        ]
        prior = log_membership(theta, self.covariates, len(terms))
        posterior, values = softmax(prior + [np.bincount(panel.person, values) for values, _ in terms])
        weights = (posterior * panel.weights).take(panel.person, axis=1)
        slopes = [np.multiply(own, weight, out=own) for (_, own), weight in zip(terms, weights, strict=True)]
        return float((values * panel.weights).sum()), slopes, ((posterior - np.exp(prior)) * panel.weights)[1:]

    def evaluate(self, theta: Floats) -> Evaluation:
        value, slopes, membership = self._terms(theta)
        gradient = np.zeros(len(theta))
        for design, own, slope in zip(self.designs, self.positions, slopes, strict=True):
            gradient[own] += design.gradient(slope)
        gradient[len(theta) - len(membership) * len(self.covariates) :] = (membership @ self.covariates.T).ravel()
        return Evaluation(value, gradient)

    def scores(self, theta: Floats) -> Iterator[tuple[Integers, Floats]]:
        _, slopes, membership = self._terms(theta)
        scores = np.zeros((len(theta), len(self.panel.first)))
        for design, own, slope in zip(self.designs, self.positions, slopes, strict=True):
            scores[own] += self.panel.sums(design.scores(slope))
        products = (membership[:, None] * self.covariates).reshape(-1, scores.shape[1])
        scores[len(theta) - len(products) :] = products
        yield self.panel.first, scores
