"""Latent class logit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from choicelab.arrays import Floats, Integers
from choicelab.data.choices import Choices
from choicelab.data.encoding import Encoding
from choicelab.data.model_inputs import ModelInput, TrainingRange
from choicelab.data.specification import Specification
from choicelab.estimation.latent import LatentLikelihood, log_membership
from choicelab.estimation.likelihood import Panel
from choicelab.estimation.linear import Linear
from choicelab.estimation.optimiser import Limits, Point, inverse_root, maximise, start_at
from choicelab.kernels.softmax import log_softmax, softmax
from choicelab.limits import PARAMETERS, refuse_above
from choicelab.messages import InputError, located
from choicelab.models.choice import ROUGHLY, ChoiceModel, Problem, UtilityText
from choicelab.models.estimates import ChoiceFit
from choicelab.models.ratios import Tastes
from choicelab.parallel import derive_seed, thread_map
from choicelab.prediction.fast_paths import FastPaths
from choicelab.spec.schema import Names
from choicelab.spec.utility import Utility

_SEARCH_PRIOR = 0.01  # keeps a start from running off to where a class is certain of its choices
_REMEDY = "Use fewer classes or fewer terms, or keep the estimates finite with: penalty = 0.2"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LatentFit(ChoiceFit):
    """Predictions weigh the classes by membership alone, and never use a person's own choices."""

    specifications: tuple[Specification, ...]
    positions: tuple[Integers, ...]
    membership: Encoding

    def _classes(self, choices: Choices) -> tuple[Floats, Floats]:
        """Utilities (classes, alternatives, choices), and the log-probabilities of membership (classes, choices)."""
        utilities = [
            self._shifted(taste.specification.utilities(choices, taste.coefficients[:, 0])) for taste in self.tastes()
        ]
        covariates = _covariates(self.membership, choices)
        return np.array(utilities), log_membership(self.estimate.theta, covariates, len(utilities))

    def _log_probabilities(self, choices: Choices) -> Floats:
        utilities, prior = self._classes(choices)
        joint = np.array([log_softmax(own) + share for own, share in zip(utilities, prior, strict=True)])
        return softmax(joint.reshape(len(joint), -1))[1].reshape(joint.shape[1:])

    def _draw_utilities(self, choices: Choices, uniforms: Floats) -> Floats:
        utilities, prior = self._classes(choices)
        class_indices = (np.cumsum(np.exp(prior), axis=0)[:-1] < uniforms).sum(axis=0)
        return np.ascontiguousarray(utilities[class_indices, :, np.arange(len(choices))].T)

    def select_fast_paths(self) -> FastPaths:
        return FastPaths(draw_utilities=self._draw_utilities)

    def tastes(self) -> list[Tastes]:
        classes = enumerate(zip(self.specifications, self.positions, strict=True), 1)
        return [Tastes(f"class {number}", own, self.estimate.theta[places, None]) for number, (own, places) in classes]

    @property
    def _specifications(self) -> Sequence[Specification]:
        return self.specifications

    def list_inputs(self) -> list[ModelInput]:
        return super().list_inputs() + self.membership.list_inputs(len(self.alternatives))

    def list_training_ranges(self) -> list[TrainingRange]:
        return super().list_training_ranges() + self.membership.list_training_ranges(len(self.alternatives))

    def _find_constants(self) -> dict[int, list[int]]:
        """An alternative needs a constant in every class, which no class uses in another way."""
        class_constants = [
            {alternative: int(indices[parameter]) for alternative, parameter in specification.find_constants().items()}
            for specification, indices in zip(self.specifications, self.positions, strict=True)
        ]
        all_indices = np.concatenate(self.positions)
        constants = {}
        for alternative in set(range(len(self.alternatives))).intersection(*class_constants):
            indices = [each[alternative] for each in class_constants]
            if np.isin(all_indices, indices).sum() == len(indices):
                constants[alternative] = sorted(set(indices))
        return constants


def _covariates(membership: Encoding, choices: Choices) -> Floats:
    return np.vstack([np.ones(len(choices)), membership.matrix(choices).T[: len(membership.names)]])


class LatentClass(ChoiceModel):
    """`classes` is a count, each with its own copy of the utility's coefficients, or a utility for each class.

    In the second form a name used in two classes is shared. `membership` lists variables of the chooser.
    By default there are eight `starts` for each class beyond the first.
    """

    kind: ClassVar[str] = "latent_class"
    complexity: ClassVar[float] = 4

    classes: Annotated[int, Field(ge=2, le=50)] | Annotated[tuple[UtilityText, ...], Field(min_length=2)] = 2
    membership: Names = ()
    starts: int | None = Field(default=None, ge=1, le=1000)

    @model_validator(mode="after")
    def _check_classes(self) -> LatentClass:
        if not isinstance(self.classes, int) and self.utility is not None:
            raise InputError('give "utility" with a count of classes, or a utility for each class, but not both.')
        return self

    @property
    def _count(self) -> int:
        return self.classes if isinstance(self.classes, int) else len(self.classes)

    @property
    def _utilities(self) -> tuple[Utility | None, ...]:
        return (self.utility,) if isinstance(self.classes, int) else self.classes

    def variables(self, choices: Choices) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().variables(choices), *self.membership]))

    def list_inputs(self, choices: Choices) -> list[ModelInput]:
        return super().list_inputs(choices) + self._membership(choices).list_inputs(len(choices.alternatives))

    def _own_names(self, specifications: list[Specification], choices: Choices) -> Iterable[str]:
        names = [name for own in self._class_names(specifications) for name in own]
        refuse_above(PARAMETERS, len(set(names)), "parameters", "Use fewer classes.")
        return names + self._membership_names(self._membership(choices))

    def _class_names(self, specifications: list[Specification]) -> list[list[str]]:
        if not isinstance(self.classes, int):
            return [list(specification.names) for specification in specifications]
        stems = [name[:-1] + ", " if name.endswith("]") else name + "[" for name in specifications[0].names]
        return [[f"{stem}class {number + 1}]" for stem in stems] for number in range(self.classes)]

    def _membership(self, choices: Choices) -> Encoding:
        names = [name for name in self.membership if name not in choices.hidden]
        with located("membership"):
            for name in names:
                if choices.varies(name) or choices.schema.choice in choices.variables.sources(name):
                    raise InputError(f'"{name}" does not describe the chooser, so it cannot explain membership.')
        return replace(Encoding.learn(choices, names, availability=False), standardised=False)

    def _membership_names(self, membership: Encoding) -> list[str]:
        columns = ["", *(f", {name}" for name in membership.names)]
        return [f"membership[class {number + 1}{column}]" for number in range(1, self._count) for column in columns]

    def _problem(self, linears: list[Linear], choices: Choices, seed: int) -> Problem:
        class_names = self._class_names([linear.specification for linear in linears])
        linears = linears * (self._count // len(linears))
        membership, panel = self._membership(choices), Panel.of(choices.persons, choices.weights)
        covariates = panel.sums(_covariates(membership, choices)) / np.bincount(panel.person)
        names = (*dict.fromkeys(name for own in class_names for name in own), *self._membership_names(membership))
        positions = tuple(np.array([names.index(name) for name in own], np.int64) for own in class_names)
        designs = [linear.design for linear in linears]
        likelihood = LatentLikelihood(designs, positions, choices.chosen, panel, covariates)
        spreads = _spreads(linears, positions, covariates, len(names))
        limits = self._class_limits(linears, positions, names, spreads)
        searching = limits._replace(penalty=limits.penalty + _SEARCH_PRIOR * spreads**2)

        def climb(theta: Floats, tolerance: float = 0.02) -> Point:
            return maximise(likelihood, start_at(likelihood, theta, searching), searching, tolerance)

        count = self.starts or 8 * (self._count - 1)
        starts = [_scattered(linears, positions, len(names), derive_seed(seed, "start", n)) for n in range(count)]
        points = thread_map(climb, [self.started(names, starts[0]), *starts[1:]])
        best = max(points, key=lambda point: point.value)
        agreeing = sum(1 for point in points if point.value > best.value - 0.5)
        alike = isinstance(self.classes, int) and _interchangeable(limits, positions)
        top = climb(_largest_first(best.theta, positions, covariates) if alike else best.theta, ROUGHLY)
        top = replace(
            start_at(likelihood, top.theta, limits, top.curvature), iterations=best.iterations + top.iterations
        )

        def finish(**parts: Any) -> LatentFit:
            shares = np.exp(log_membership(parts["estimate"].theta, covariates, self._count)) @ panel.weights
            details = {f"share[class {number}]": float(share) for number, share in enumerate(shares / shares.sum(), 1)}
            lonely = f"Only one of {count} starts found this optimum, so there may be a better one. Raise `starts`."
            return LatentFit(
                names=names,
                specifications=tuple(linear.specification for linear in linears),
                positions=positions,
                membership=membership,
                details=details | {"people": len(panel.first), "starts_at_best": agreeing},
                notes=(lonely,) * (agreeing == 1 < count),
                **parts,
            )

        return Problem(likelihood, top, limits, names, spreads, finish, remedy=_REMEDY)

    def _class_limits(
        self, linears: list[Linear], positions: tuple[Integers, ...], names: tuple[str, ...], spreads: Floats
    ) -> Limits:
        """A limit on `b[x]` holds in every class, unless `b[x, class 1]` has one of its own."""
        limits = self.limits(names, spreads)
        named = {key.replace(" ", "") for key in self.fixed | self.bounds}
        inherits = np.array([name.replace(" ", "") not in named for name in names])
        for linear, own in zip(linears, positions, strict=True):
            limits.lower[own] = np.where(inherits[own], linear.limits.lower, limits.lower[own])
            limits.upper[own] = np.where(inherits[own], linear.limits.upper, limits.upper[own])
            limits.penalty[own] = linear.limits.penalty
        return limits


def _spreads(linears: list[Linear], positions: tuple[Integers, ...], covariates: Floats, count: int) -> Floats:
    """A typical change in each parameter's data. It is less for a constant that must offset a large mean."""
    spreads = np.empty(count)
    deviations = np.where(np.ptp(covariates[1:], axis=1) > 0, covariates[1:].std(axis=1), 1)
    constant = 1 / max(np.abs(covariates[1:].mean(axis=1) / deviations).sum() / 10, 1)
    spreads[count - (len(linears) - 1) * len(covariates) :] = np.tile(np.append(constant, deviations), len(linears) - 1)
    for linear, own in zip(linears, positions, strict=True):
        spreads[own] = 1 / np.maximum(1 / linear.design.spreads, np.linalg.norm(_scatter(linear), axis=1) / 10)
    return spreads


def _scatter(linear: Linear) -> Floats:
    """A root of the covariance that the logit's coefficients would have if they came from a single choice."""
    free = linear.limits.lower < linear.limits.upper
    root = np.zeros((len(free), len(free)))
    root[np.ix_(free, free)] = inverse_root(linear.point.curvature[np.ix_(free, free)] / len(linear.design))
    return root


def _scattered(linears: list[Linear], positions: tuple[Integers, ...], count: int, seed: int) -> Floats:
    """A start with classes of equal size, each at a random distance from the logit."""
    generator, theta = np.random.default_rng(seed), np.zeros(count)
    for linear, own in zip(linears, positions, strict=True):
        scale, shifts = np.exp(0.3 * generator.normal()), generator.normal(size=len(own))
        theta[own] = scale * linear.point.theta + 0.25 * _scatter(linear) @ shifts
    return theta


def _interchangeable(limits: Limits, positions: tuple[Integers, ...]) -> bool:
    """Whether the classes can swap places without leaving their limits."""
    ends = np.array([limits.lower, limits.upper])
    same = all(np.array_equal(ends[:, own], ends[:, positions[0]]) for own in positions)
    return same and bool(np.isinf(ends[:, sum(map(len, positions)) :]).all())


def _largest_first(theta: Floats, positions: tuple[Integers, ...], covariates: Floats) -> Floats:
    """Classes that are alike in form could come out in any order."""
    order = np.argsort(-np.exp(log_membership(theta, covariates, len(positions))).sum(axis=1))
    first = sum(map(len, positions))
    membership = np.append(np.zeros(len(covariates)), theta[first:]).reshape(len(positions), -1)[order]
    return np.concatenate([*(theta[positions[number]] for number in order), (membership - membership[0])[1:].ravel()])
