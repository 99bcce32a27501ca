"""What the discrete choice models share: limits on parameters, a logit to start from, and the way to the top."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, AllowInfNan, Field, model_validator

from choicelab.arrays import Flags, Floats
from choicelab.data.choices import Choices
from choicelab.data.design import Design
from choicelab.data.model_inputs import ModelInput
from choicelab.data.slopes import with_slopes
from choicelab.data.specification import Specification, named_by
from choicelab.estimation import identification
from choicelab.estimation.inference import Covariances, Estimate, covariances
from choicelab.estimation.likelihood import Likelihood
from choicelab.estimation.linear import Linear
from choicelab.estimation.optimiser import Limits, Point, maximise, settle, tolerance_for
from choicelab.limits import DRAWS
from choicelab.messages import InputError, listed, suggestion
from choicelab.models.base import Model, Training
from choicelab.models.estimates import ChoiceFit
from choicelab.spec.schema import Label
from choicelab.spec.utility import Utility, parse_utility

ROUGHLY = 1e-3  # a tolerance that is close enough to the top for predictions
Draws = Annotated[int, Field(ge=1, le=DRAWS)]
_Bound = Annotated[float, AllowInfNan(True)]


def _parsed(utility: Any) -> Any:
    parse_utility(utility)
    return utility


UtilityText = Annotated[str | dict[Label, Label], AfterValidator(_parsed)]


@dataclass(frozen=True)
class Problem:
    """A family's likelihood, climbed to about its top. `names` and `spreads` are of the estimated parameters.

    `finish` makes the fit from keywords of `ChoiceFit`. `redraw` gives the likelihood on other draws, by number.
    `remedy` is the family's own advice for parameters that the data leave open. A simulated likelihood of independent
    choices gives its `cross_section`, because noise can make a top where there are more parameters than shares.
    """

    likelihood: Likelihood
    point: Point
    limits: Limits
    names: tuple[str, ...]
    spreads: Floats
    finish: Callable[..., ChoiceFit]
    redraw: Callable[[int], Likelihood] | None = None
    remedy: str = ""
    cross_section: Design | None = None


class ChoiceModel(Model):
    """`fixed`, `bounds` and `start` are by parameter; `b` stands for all of `b[x]`, `b[y]` and so on.

    `penalty` is the precision of a normal prior on each coefficient times a typical change in its data.
    """

    utility: UtilityText | None = None
    fixed: dict[str, float] = {}
    bounds: dict[str, tuple[_Bound, _Bound]] = {}
    start: dict[str, float] = {}
    penalty: float = Field(default=0.0, ge=0)

    def __init__(self, utility: Utility | None = None, /, **options: Any) -> None:
        super().__init__(**({} if utility is None else {"utility": utility}), **options)

    @model_validator(mode="after")
    def _check_bounds(self) -> ChoiceModel:
        for name, (lower, upper) in self.bounds.items():
            if not lower < upper:
                raise InputError(f"bounds.{name} is [{lower:g}, {upper:g}]. Give [lowest, highest]; -inf and inf work.")
        return self

    @abstractmethod
    def _own_names(self, specifications: list[Specification], choices: Choices) -> Iterable[str]:
        """The family's parameters beyond the utility's, checked against the data. They can be fixed or bounded."""

    @abstractmethod
    def _problem(self, linears: list[Linear], choices: Choices, seed: int) -> Problem: ...

    @property
    def _utilities(self) -> tuple[Utility | None, ...]:
        return (self.utility,)

    def _specifications(self, choices: Choices) -> list[Specification]:
        return [Specification.learn(utility, choices) for utility in self._utilities]

    def variables(self, choices: Choices) -> tuple[str, ...]:
        terms = [term for utility in self._utilities if utility is not None for term in parse_utility(utility)]
        names = [name for term in terms for name in named_by(term, choices) if name != "alternative"]
        return tuple(dict.fromkeys([*super().variables(choices), *names]))

    def list_inputs(self, choices: Choices) -> list[ModelInput]:
        return [each for specification in self._specifications(choices) for each in specification.list_inputs()]

    def _linear_limits(self, design: Design) -> Limits:
        return self.limits(design.names, design.spreads)

    @property
    def uses_features(self) -> bool:
        return None in self._utilities

    def limits(self, names: Iterable[str], spreads: Floats | None = None, lowest: float = -np.inf) -> Limits:
        """Parameters with `spreads` are coefficients, and bear the penalty."""
        names = list(names)
        bounds = [
            (value,) * 2 if (value := option_for(name, self.fixed)) is not None else option_for(name, self.bounds)
            for name in names
        ]
        lower, upper = np.array([bound or (-np.inf, np.inf) for bound in bounds], float).reshape(-1, 2).T
        penalty = np.zeros(len(names)) if spreads is None else self.penalty * spreads**2
        return Limits(np.maximum(lower, lowest), np.maximum(upper, lowest), penalty)

    def started(self, names: Iterable[str], theta: Floats) -> Floats:
        """Starting values with the user's own in their place."""
        given = [option_for(name, self.start) for name in names]
        return np.array([own if value is None else value for own, value in zip(theta, given, strict=True)])

    def check(self, choices: Choices) -> None:
        self._linears(choices, strict=True)

    def _linears(self, choices: Choices, strict: bool) -> list[Linear]:
        specifications = self._specifications(choices)
        if strict:
            names = [name for specification in specifications for name in specification.names]
            names += self._own_names(specifications, choices)
            for option in ("fixed", "bounds", "start"):
                check_parameters(option, getattr(self, option), names)
        return [Linear.prepare(each, choices, self._linear_limits, strict) for each in specifications]

    def train(self, choices: Choices, seed: int) -> ChoiceFit:
        linears = [linear.solved(strict=False) for linear in self._linears(choices, strict=False)]
        problem = self._problem(linears, choices, seed)
        point = problem.point
        estimate = Estimate(point.theta, point.free(problem.limits), True, point.iterations)
        return problem.finish(schema=choices.schema, estimate=estimate)

    def _fit(self, choices: Choices, seed: int) -> ChoiceFit:
        linears = [linear.solved(strict=True) for linear in self._linears(choices, strict=True)]
        linears = [replace(each, specification=with_slopes(each.specification, choices)) for each in linears]
        problem = self._problem(linears, choices, seed)
        likelihood, limits = problem.likelihood, problem.limits
        point = maximise(likelihood, problem.point, limits, tolerance_for(likelihood))
        point, converged = settle(likelihood, point, limits)
        if likelihood is not linears[0].likelihood:
            _require_identified(problem, point)
        free = point.free(limits)
        errors = covariances(likelihood, point, free, choices.groups if choices.clustered else None, limits.penalty)
        notes = [note for linear in linears for note in linear.notes]
        notes += _notes(problem.names, free | (limits.lower == limits.upper), converged, errors)
        value = point.value + float(limits.penalty @ point.theta**2) / 2
        fit = problem.finish(
            schema=choices.schema,
            estimate=Estimate(point.theta, free, converged, point.iterations, errors),
            training=Training.of(choices, value),
        )
        fit = replace(fit, notes=(*dict.fromkeys(notes), *fit.notes))
        return fit if problem.redraw is None else _with_simulation_error(fit, problem.redraw, limits)


def option_for(name: str, options: dict[str, Any]) -> Any:
    """A parameter's own entry, or else that of its coefficient without the brackets."""
    if not options:
        return None
    spaced = {key.replace(" ", ""): value for key, value in options.items()}
    return spaced.get(name.replace(" ", ""), options.get(name.partition("[")[0]))


def check_parameters(option: str, given: Iterable[str], names: list[str]) -> None:
    for key in given:
        if not any(option_for(name, {key: True}) for name in names):
            raise InputError(f'{option}: "{key}" is not a parameter that can be set here. {suggestion(key, names)}')


def _require_identified(problem: Problem, top: Point) -> None:
    """Checks at the top, for what the logit at the start could not show."""
    names, unfixed = np.array(problem.names), problem.limits.lower < problem.limits.upper
    if problem.cross_section is not None:
        counted = unfixed & (problem.limits.penalty == 0)
        if counted.sum() > identification.distinct_shares(problem.cross_section):
            raise identification.explain_flatness(names[counted].tolist(), problem.remedy)
    undetermined, runaway = identification.undetermined(problem.likelihood, top, problem.limits, problem.spreads)
    if runaway.any():
        raise identification.explain_separation(names[runaway].tolist(), problem.remedy)
    if undetermined.any():
        raise identification.explain_flatness(names[undetermined].tolist(), problem.remedy)


def _notes(names: tuple[str, ...], unpressed: Flags, converged: bool, errors: Covariances) -> list[str]:
    notes = []
    if not unpressed.all():
        notes.append(f"Stopped at a bound, and so without standard errors: {listed(np.array(names)[~unpressed])}.")
    if not converged:
        notes.append("The estimate did not converge. Do not rely on it: simplify the model, or give `start` values.")
    if errors.degrees_of_freedom is not None:
        notes.append(f"There are only {errors.clusters} groups, so intervals and p-values use Student's t.")
    return notes


def _with_simulation_error(fit: ChoiceFit, redraw: Callable[[int], Likelihood], limits: Limits) -> ChoiceFit:
    """One Newton step on each of four other sets of draws shows how far the result depends on them."""
    theta, errors = fit.estimate.theta, fit.estimate.covariances
    assert errors is not None
    others = [redraw(number).evaluate(theta) for number in range(1, 5)]
    moves = np.array([errors.classical @ (other.gradient - limits.penalty * theta) for other in others])
    # Each move is the difference between two independent simulations.
    moves /= np.sqrt(2)
    spread = float(np.std([fit.log_likelihood, *(other.value for other in others)], ddof=1))
    worst = float(np.sqrt(np.max((moves**2).mean(axis=0) / np.maximum(errors.preferred.diagonal(), 1e-300), initial=0)))
    note = (
        f"Other draws would move the log-likelihood by about {spread:.1f}, and some estimates by {worst:.1f} standard "
        "errors. Raise `draws` for a final fit."
    )
    notes = (*fit.notes, note) if worst > 0.5 or spread > 2 else fit.notes
    return replace(
        fit, details=(fit.details or {}) | {"simulation_error": spread}, simulation_errors=moves, notes=notes
    )
