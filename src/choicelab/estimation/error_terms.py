"""The distributions of the errors that are added to utilities: the probabilities that they give, and draws of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.kernels.draws import Keys, choose_with_gumbel_errors, draw_log_stables, draw_normals
from choicelab.kernels.softmax import log_softmax, softmax
lazy from choicelab.estimation import probit

if TYPE_CHECKING:
    from choicelab.estimation.nested import Nesting

_INDEX_TOLERANCE = 1e-6  # within which a nest's parameter counts as equal to its parent's


class ErrorTerms(ABC):
    """Utilities are (alternatives, choices), with minus infinity for the unavailable."""

    @abstractmethod
    def compute_log_probabilities(self, utilities: Floats) -> Floats: ...

    def compute_probabilities(self, utilities: Floats) -> Floats:
        return softmax(self.compute_log_probabilities(utilities))[0]

    @abstractmethod
    def draw_choices(self, utilities: Floats, keys: Keys, purpose: np.uint64, alternative_salts: Keys) -> Integers:
        """Return the index of each agent's best alternative. Its errors depend only on its key and on the salts."""


class GumbelErrors(ErrorTerms):
    """Independent errors, as in a logit."""

    def compute_log_probabilities(self, utilities: Floats) -> Floats:
        return log_softmax(utilities)

    def compute_probabilities(self, utilities: Floats) -> Floats:
        return softmax(utilities)[0]

    def draw_choices(self, utilities: Floats, keys: Keys, purpose: np.uint64, alternative_salts: Keys) -> Integers:
        return choose_with_gumbel_errors(utilities, _get_unit_scales(len(utilities)), keys, purpose, alternative_salts)


@lru_cache(maxsize=16)
def _get_unit_scales(alternative_count: int) -> Floats:
    return np.ones(alternative_count)


GUMBEL_ERRORS = GumbelErrors()


@dataclass(frozen=True, eq=False)
class NestedErrors(ErrorTerms):
    """The errors of a nested logit with the nest parameters `lambdas`.

    An alternative's error is its nest's lambda times a Gumbel draw, plus for each nest above it lambda * log S, with S
    positive stable of index lambda / the parent's lambda (Cardell 1997).
    """

    nesting: Nesting
    lambdas: Floats

    def compute_log_probabilities(self, utilities: Floats) -> Floats:
        return self.nesting.log_probabilities(utilities, self.lambdas)

    @cached_property
    def _parent_lambdas(self) -> Floats:
        """For each alternative and then each nest but the root, the parameter of the nest that holds it."""
        parent_lambdas = np.ones(self.nesting.alternatives + len(self.lambdas))
        for children, nest_lambda in zip(self.nesting.children, self.lambdas, strict=False):
            parent_lambdas[list(children)] = nest_lambda
        return parent_lambdas

    @cached_property
    def _members(self) -> list[Integers]:
        """The alternatives below each nest but the root."""
        return [np.flatnonzero(path) for path in self.nesting.paths()[self.nesting.alternatives : -1]]

    def draw_choices(self, utilities: Floats, keys: Keys, purpose: np.uint64, alternative_salts: Keys) -> Integers:
        alternative_count = self.nesting.alternatives
        indices = (self.lambdas / self._parent_lambdas[alternative_count:]).tolist()
        if max(indices, default=0) > 1 + _INDEX_TOLERANCE:
            # No distribution of errors gives such a model, so only its probabilities can be reproduced.
            log_probabilities = self.compute_log_probabilities(utilities)
            return GUMBEL_ERRORS.draw_choices(log_probabilities, keys, purpose, alternative_salts)
        utilities = utilities.copy()
        for members, nest_lambda, index in zip(self._members, self.lambdas, indices, strict=True):
            if index < 1 - _INDEX_TOLERANCE:
                nest_salt = np.uint64(alternative_salts[members].sum())  # whatever its name and its members' order
                shared_errors = nest_lambda * draw_log_stables(keys, purpose, nest_salt, index)
                for member in members:
                    utilities[member] += shared_errors
        scales = self._parent_lambdas[:alternative_count]
        return choose_with_gumbel_errors(utilities, scales, keys, purpose, alternative_salts)


@dataclass(frozen=True, eq=False)
class NormalErrors(ErrorTerms):
    """The errors of a probit, from its covariance `parameters` and the `draws` of its GHK simulator."""

    alternative_count: int
    parameters: Floats
    draws: Floats

    def compute_log_probabilities(self, utilities: Floats) -> Floats:
        return log_softmax(probit.log_probabilities(utilities, self.parameters, self.draws))

    @cached_property
    def _covariance_root(self) -> Floats:
        """The symmetric root of the covariance of the centred errors, which does not depend on the base alternative."""
        differences = probit.cholesky_factor(self.parameters, self.alternative_count)
        loadings = np.vstack([np.zeros(self.alternative_count - 1), differences])
        vectors, singular_values, _ = np.linalg.svd(loadings - loadings.mean(axis=0), full_matrices=False)
        return (vectors * singular_values) @ vectors.T

    def draw_choices(self, utilities: Floats, keys: Keys, purpose: np.uint64, alternative_salts: Keys) -> Integers:
        return (utilities + self._covariance_root @ draw_normals(keys, purpose, alternative_salts)).argmax(axis=0)
