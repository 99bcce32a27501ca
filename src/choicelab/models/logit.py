"""Logit: multinomial, nested or mixed."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import model_validator

from choicelab.data.choices import Choices
from choicelab.data.design import Design
from choicelab.data.specification import Specification
from choicelab.estimation.linear import Linear
from choicelab.estimation.mixing import Distribution
from choicelab.estimation.optimiser import Limits
from choicelab.messages import InputError, located
from choicelab.models import mixed, nested
from choicelab.models.choice import ChoiceModel, Draws, Problem
from choicelab.models.estimates import LogitFit
from choicelab.spec.schema import Label, Names


class Logit(ChoiceModel):
    """Multinomial logit; nested with `nests`; mixed with `random` or `error_components`.

    Without a utility it has constants, a shared coefficient on each feature of the alternatives, and a coefficient
    for each alternative on each feature of the chooser. `correlated` lists the normal coefficients that are
    correlated, or is true for all of them. An error component is a normal term shared by some alternatives. `wtp` names
    the price's coefficient, and puts every other coefficient in units of money.
    """

    kind: ClassVar[str] = "logit"

    nests: dict[str, tuple[Label, ...]] = {}
    random: dict[str, Distribution] = {}
    correlated: bool | Names = False
    error_components: dict[str, tuple[Label, ...]] = {}
    wtp: str | None = None
    draws: Draws = 1000

    @model_validator(mode="after")
    def _check_family(self) -> Logit:
        if self.nests and self._is_mixed:
            raise InputError("nests and random terms cannot be combined. Write each nest under error_components.")
        if (self.correlated or self.wtp) and not self.random:
            raise InputError('"correlated" and "wtp" need random coefficients. For a plain ratio, use value_of.')
        return self

    @property
    def _is_mixed(self) -> bool:
        return bool(self.random or self.error_components)

    @property
    def complexity(self) -> float:
        return 4 if self._is_mixed else 2 if self.nests else 1

    def _specifications(self, choices: Choices) -> list[Specification]:
        (specification,) = super()._specifications(choices)
        for name, members in self.error_components.items():
            if name in specification.names:
                raise InputError(f'error_components: "{name}" is also a coefficient. Give it another name.')
            with located(f"error_components.{name}"):
                positions = sorted({choices.variables.position(member) for member in members})
            specification = specification.with_constant(name, tuple(positions))
        return [specification]

    def mean_limits(self, design: Design) -> Limits:
        """An error component is a random constant with a mean of zero."""
        limits = self.limits(design.names, design.spreads)
        components = np.array([name in self.error_components for name in design.names], bool)
        limits.lower[components] = limits.upper[components] = 0
        return limits

    def _linear_limits(self, design: Design) -> Limits:
        lower, upper, penalty = self.mean_limits(design)
        if self.wtp in design.names:  # limits in money hold for the first logit only as far as they give a sign
            in_money = np.array(design.names) != self.wtp
            lower[in_money] = np.where(lower[in_money] >= 0, 0, -np.inf)
            upper[in_money] = np.where(upper[in_money] <= 0, 0, np.inf)
        return Limits(lower, upper, penalty)

    def _own_names(self, specifications: list[Specification], choices: Choices) -> Iterable[str]:
        if self._is_mixed:
            return mixed.settable_names(self, specifications[0].names, choices)
        return nested.settable_names(self, self.nests, choices) if self.nests else ()

    def _problem(self, linears: list[Linear], choices: Choices, seed: int) -> Problem:
        (linear,) = linears
        if self._is_mixed:
            return mixed.problem(self, linear, choices, seed)
        if self.nests:
            return nested.problem(self, self.nests, linear, choices)
        names = linear.design.names
        finish = partial(LogitFit, names=names, specification=linear.specification)
        return Problem(linear.likelihood, linear.point, linear.limits, names, linear.design.spreads, finish)
