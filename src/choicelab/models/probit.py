"""Probit, binary or multinomial."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.specification import Specification
from choicelab.estimation import probit
from choicelab.estimation.draws import deviations_and_correlations, uniform_draws
from choicelab.estimation.error_terms import ErrorTerms, NormalErrors
from choicelab.estimation.likelihood import Likelihood
from choicelab.estimation.linear import Linear
from choicelab.estimation.optimiser import Limits, maximise, start_at
from choicelab.limits import PROBIT_ALTERNATIVES, refuse_above
from choicelab.messages import InputError
from choicelab.models.choice import ROUGHLY, ChoiceModel, Draws, Problem
from choicelab.models.estimates import LogitFit
from choicelab.parallel import derive_seed

_FROM_LOGIT = 0.6  # about the ratio of a probit's coefficients to a logit's
_THINNEST = 0.02  # the least diagonal of the Cholesky factor; at zero the covariance is singular
_REMEDY = 'Set covariance = "independent", or add variables that differ between the alternatives.'
_SINGULAR = f"The covariance of the errors is nearly singular, so these data say little about it. {_REMEDY}"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ProbitFit(LogitFit):
    draws: Floats

    @property
    def _errors(self) -> ErrorTerms:
        return NormalErrors(len(self.alternatives), self._own, self.draws)

    def reported(self, theta: Floats) -> Floats:
        """After the coefficients: the deviations and correlations of the errors' differences from the first's."""
        first = len(self.specification.names)
        deviations, correlations = deviations_and_correlations(
            probit.cholesky_factor(theta[first:], len(self.alternatives))
        )
        return np.concatenate([theta[:first], deviations[1:], correlations])


class Probit(ChoiceModel):
    """Normal errors. The difference between those of the first two alternatives has a variance of 1.

    With three or more alternatives the `covariance` is full, or that of independent errors with equal variances.
    """

    kind: ClassVar[str] = "probit"
    complexity: ClassVar[float] = 3

    covariance: Literal["full", "independent"] = "full"
    draws: Draws = 128

    def _own_names(self, specifications: list[Specification], choices: Choices) -> Iterable[str]:
        remedy = "For more, use a logit with nests or error_components."
        refuse_above(PROBIT_ALTERNATIVES, len(choices.alternatives), "alternatives", remedy)
        offered = choices.available.astype(np.float32)
        apart = np.argwhere(np.triu(offered.T @ offered == 0, 1))
        if len(apart) and self.covariance == "full" and len(choices.alternatives) > 2:
            first, second = (choices.alternatives[position] for position in apart[0])
            raise InputError(
                f'the data cannot determine the covariance of the errors: "{first}" and "{second}" are never '
                'available together.\nSet covariance = "independent".'
            )
        return ()

    def _problem(self, linears: list[Linear], choices: Choices, seed: int) -> Problem:
        (linear,), count, others = linears, len(choices.alternatives), choices.alternatives[1:]

        def draws(number: int) -> Floats:
            if count == 2:
                return np.zeros((1, 0, 1))
            return uniform_draws(count - 2, self.draws, derive_seed(seed, "draws", number))

        def simulated(number: int) -> Likelihood:
            return probit.ProbitLikelihood(linear.design, choices.chosen, draws(number))

        cells = list(zip(*np.tril_indices(count - 1), strict=True))[1:]
        own_names = [f"sd[{others[a]}]" if a == b else f"corr[{others[b]}, {others[a]}]" for a, b in cells]
        independent = probit.independent_errors(count)
        own = Limits.none(len(cells))._replace(lower=np.array([_THINNEST if a == b else -np.inf for a, b in cells]))
        pinned = linear.limits.joined(own._replace(lower=independent, upper=independent))
        limits = linear.limits.joined(own) if self.covariance == "full" else pinned
        likelihood = simulated(0) if count > 2 else probit.BinaryProbitLikelihood(linear.design, choices.chosen)
        theta = np.append(self.started(linear.design.names, _FROM_LOGIT * linear.point.theta), independent)
        point = maximise(likelihood, start_at(likelihood, theta, limits), limits, ROUGHLY)

        def finish(**parts: Any) -> ProbitFit:
            singular = (parts["estimate"].theta[len(linear.design.names) :] <= own.lower).any()
            return ProbitFit(
                names=(*linear.design.names, *sorted(own_names, key=lambda name: name.startswith("corr["))),
                specification=linear.specification,
                draws=draws(0)[0].copy(),
                details={"draws": self.draws} if count > 2 else None,
                notes=(_SINGULAR,) if singular else (),
                **parts,
            )

        names, spreads = (*linear.design.names, *own_names), np.append(linear.design.spreads, np.ones(len(cells)))
        problem = Problem(likelihood, point, limits, names, spreads, finish)
        return (
            problem if count == 2 else replace(problem, redraw=simulated, remedy=_REMEDY, cross_section=linear.design)
        )
