"""Nested logit: from the user's nests to a tree, and its fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.estimation.error_terms import ErrorTerms, NestedErrors
from choicelab.estimation.linear import Linear
from choicelab.estimation.nested import NestedLikelihood, Nesting
from choicelab.estimation.optimiser import maximise, start_at
from choicelab.messages import InputError, listed, located
from choicelab.models.choice import ROUGHLY, ChoiceModel, Problem
from choicelab.models.estimates import LogitFit

_LOWEST = 0.01


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NestedFit(LogitFit):
    nesting: Nesting

    @property
    def _errors(self) -> ErrorTerms:
        return NestedErrors(self.nesting, self._own)


def arrange(nests: Mapping[str, tuple[str, ...]], choices: Choices) -> tuple[Nesting, tuple[str, ...]]:
    """The tree and the names of its parameters. A nest of one member is that member, and has no parameter."""
    count = len(choices.alternatives)
    nodes: dict[str, int] = {}
    children: list[tuple[int, ...]] = []
    names: list[str] = []
    parents: dict[tuple[bool, str | int], str] = {}
    placed: set[int] = set()

    def is_nest(member: str, nest: str) -> bool:
        return member in nests and member != nest and member not in choices.alternatives

    waiting = dict(nests)
    while waiting:
        ready = [nest for nest, members in waiting.items() if all(m in nodes or not is_nest(m, nest) for m in members)]
        if not ready:
            raise InputError(f"nests: {listed(waiting)} contain one another. Nests must form a tree.")
        for nest in ready:
            with located(f"nests.{nest}"):
                members = []
                for member in waiting.pop(nest):
                    inner = is_nest(member, nest)
                    members.append(nodes[member] if inner else choices.variables.position(member))
                    if (inner, members[-1]) in parents:
                        raise InputError(
                            f'"{member}" is already in "{parents[inner, members[-1]]}". It can be in one nest.'
                        )
                    parents[inner, members[-1]] = nest
                if not members:
                    raise InputError("the nest is empty. List its alternatives or nests.")
            nodes[nest] = members[0] if len(members) == 1 else count + len(children)
            if len(members) > 1:
                children.append(tuple(members))
                names.append(f"lambda[{nest}]")
                placed.update(members)
    top = tuple(node for node in range(count + len(children)) if node not in placed)
    if len(top) == 1:
        raise InputError(
            f"nests: every alternative is in one nest, so {names[-1]} cannot be told from the scale of the utility. "
            "Leave at least one alternative outside it."
        )
    return Nesting(count, (*children, top)), tuple(names)


def settable_names(model: ChoiceModel, nests: Mapping[str, tuple[str, ...]], choices: Choices) -> tuple[str, ...]:
    """The nests' parameters. Each acts only on choices that offer two of its nest's members."""
    nesting, names = arrange(nests, choices)
    limits, below = model.limits(names), nesting.paths() > 0
    for name, children, fixed in zip(names, nesting.children, limits.lower == limits.upper, strict=False):
        offered = sum(choices.available.T[below[child]].any(axis=0).astype(np.int16) for child in children)
        if not fixed and np.max(offered) < 2:
            raise InputError(
                f"the data cannot determine {name}: no two members of its nest are ever available together.\n"
                "Remove the nest."
            )
    return names


def problem(model: ChoiceModel, nests: Mapping[str, tuple[str, ...]], linear: Linear, choices: Choices) -> Problem:
    nesting, own_names = arrange(nests, choices)
    names = linear.design.names + own_names
    likelihood = NestedLikelihood(linear.design, choices.chosen, nesting)
    limits = linear.limits.joined(model.limits(own_names, lowest=_LOWEST))
    theta = model.started(names, np.append(linear.point.theta, np.ones(len(own_names))))
    point = maximise(likelihood, start_at(likelihood, theta, limits), limits, ROUGHLY)

    def finish(**parts: Any) -> NestedFit:
        fit = NestedFit(names=names, specification=linear.specification, nesting=nesting, **parts)
        return replace(fit, notes=_inconsistencies(nesting, own_names, fit._own))

    return Problem(likelihood, point, limits, names, np.append(linear.design.spreads, np.ones(len(own_names))), finish)


def _inconsistencies(nesting: Nesting, names: tuple[str, ...], lambdas: Floats) -> tuple[str, ...]:
    parents = zip(nesting.children, [*lambdas, 1.0], [*names, "1"], strict=True)
    return tuple(
        f"{names[nest]} is {lambdas[nest]:.3g}, above {name}, which is inconsistent with utility maximisation. "
        f'Try other nests, or bounds = {{ "{names[nest]}" = [0, 1] }}.'
        for children, ceiling, name in parents
        for nest in (child - nesting.alternatives for child in children)
        if nest >= 0 and lambdas[nest] > ceiling + 1e-6
    )
