"""The plain logit on a utility: a model in itself, and the start of every other."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.design import Design
from choicelab.data.specification import Specification
from choicelab.estimation import identification
from choicelab.estimation.logit import LogitLikelihood
from choicelab.estimation.optimiser import Limits, Point, maximise, start_at
from choicelab.estimation.sparse_logit import SparseLogitLikelihood, logit_likelihood
from choicelab.messages import listed

_TOLERANCE = 1e-8
_LARGE = 100_000  # choices from which a start on a sample of them pays
_WEAK_PRIOR = 1 / 2.5**2  # under separation (Gelman, Jakulin, Pittau and Su 2008 use this scale)


@dataclass(frozen=True)
class Linear:
    specification: Specification
    likelihood: LogitLikelihood
    limits: Limits
    point: Point
    notes: tuple[str, ...] = ()

    @property
    def design(self) -> Design:
        return self.likelihood.design

    @classmethod
    def prepare(
        cls, specification: Specification, choices: Choices, limits_for: Callable[[Design], Limits], strict: bool
    ) -> Linear:
        """At a starting point, with every parameter identified.

        Redundant parameters are dropped, unless the user wrote them and `strict` asks for an explanation.
        """
        design = specification.design(choices)
        likelihood, limits = logit_likelihood(design, choices.chosen), limits_for(design)
        point = start_at(likelihood, _rough_estimate(likelihood, limits), limits)
        found = identification.redundancies(design, point.curvature, limits.lower < limits.upper)
        if not found:
            return cls(specification.remembering(design), likelihood, limits, point)
        if strict and not specification.automatic:
            raise identification.explain_redundancies(design, found)
        dropped = [design.names[parameter] for parameter in found]
        rest = cls.prepare(specification.without(set(dropped)), choices, limits_for, strict)
        note = f"Dropped from the automatic utility, because they add nothing to the others: {listed(dropped)}."
        return replace(rest, notes=(note, *rest.notes))

    def solved(self, strict: bool) -> Linear:
        """At the top. Under separation all parameters get a weak prior, unless `strict` asks for an explanation.

        A prior on the separated ones alone would leave the others all but separated, and wildly large.
        """
        likelihood, limits = self.likelihood, self.limits
        point = maximise(likelihood, self.point, limits, _TOLERANCE, most=100)
        separated = identification.separating(likelihood, self.point, point, limits)
        if separated.any():
            if strict:
                raise identification.explain_separation(np.array(self.design.names)[separated].tolist())
            limits = limits._replace(penalty=limits.penalty + _WEAK_PRIOR * self.design.spreads**2)
            point = maximise(likelihood, start_at(likelihood, self.point.theta, limits), limits, _TOLERANCE, most=100)
        return replace(self, limits=limits, point=point)


def _rough_estimate(whole: LogitLikelihood, limits: Limits) -> Floats:
    design, zeros = whole.design, np.zeros(len(limits.lower))
    if len(design) < _LARGE or isinstance(whole, SparseLogitLikelihood):
        return zeros
    thinning = len(design) // (_LARGE // 4)
    sample = LogitLikelihood(design, whole.chosen, thinning=thinning)
    limits = limits._replace(penalty=limits.penalty + thinning * _WEAK_PRIOR * design.spreads**2)
    return maximise(sample, start_at(sample, zeros, limits), limits, thinning, most=10).theta
