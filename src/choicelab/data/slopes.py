"""How a design changes with one variable, as (alternatives, parameters). Ratios such as the value of time need it."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.data.specification import Part, Specification
from choicelab.data.variables import Variables
from choicelab.messages import InputError
from choicelab.spec.column import Column
from choicelab.spec.expression import parse
from choicelab.spec.operations import numbers
from choicelab.spec.schema import Schema
from choicelab.spec.syntax import quoted

_PROBES = np.append(0, np.outer([-1, 1], np.geomspace(1e-9, 1e12, 841)))


def slopes_of(specification: Specification, name: str, schema: Schema) -> Floats:
    """Those that were kept while fitting, or else those that the terms show without data. A parameter has a 1."""
    if name in specification.names:
        return np.tile(np.array(specification.names) == name, (len(schema.alternatives), 1)) * 1.0
    if name in specification.slopes:
        return specification.slopes[name]
    slopes, variables = np.zeros((len(schema.alternatives), len(specification.names))), Variables(schema, ())
    for part in specification.parts:
        if any(name in variables.reads(quoted(each), j) for each in part.variables for j in part.alternatives):
            slope, parameters = _constant_slope(part, name), part.parameters[:, 0]
            slopes[part.alternatives, parameters] += slope * (parameters >= 0)
    return slopes


def _constant_slope(part: Part, name: str) -> float:
    is_alone = part.variables == [name] and not any(factor.levels for factor in part.factors)
    if is_alone and (slope := _find_linear_slope(part.data)) is not None:
        return slope
    raise InputError(
        f'the effect of "{name}" in the term "{part.text}" depends on the data, so it must be averaged while fitting.\n'
        "Ask for the ratio under value_of in [behaviour], or give the names of two parameters."
    )


@lru_cache(maxsize=1024)
def _find_linear_slope(expression: str | None) -> float | None:
    """Return the slope of an expression in one variable, or None unless it is linear. None stands for the variable."""
    values = _PROBES if expression is None else numbers(parse(expression).evaluate(lambda _: Column(_PROBES)))
    slope = float(values[-1] - values[0]) / _PROBES[-1]
    if np.isfinite(values).all() and (np.abs(values - values[0] - slope * _PROBES) <= 1e-5 * np.abs(values)).all():
        return slope
    return None


def with_slopes(specification: Specification, choices: Choices) -> Specification:
    """With the mean slopes of the variables whose ratios [behaviour] asks for."""
    ratios = choices.schema.behaviour.value_of
    names = dict.fromkeys([*ratios, *(ratio.per for ratio in ratios.values())])
    return replace(specification, slopes={name: _mean_slopes(specification, name, choices) for name in names})


def _mean_slopes(specification: Specification, name: str, choices: Choices) -> Floats:
    """By differences on a sample, if they depend on the data. An alternative that lacks the variable has none."""
    present = [[choices.column(name, position).values.any()] for position in range(len(choices.alternatives))]
    try:
        return slopes_of(specification, name, choices.schema) * present
    except InputError:
        sample = choices.thinned(20_000)
    changed, steps = sample.nudged(name, 1e-6)
    slopes = np.zeros((len(present), len(specification.names)))
    for sign, design in ((1, specification.design(changed)), (-1, specification.design(sample))):
        slopes[design.alternative, design.parameter] += sign * design.summary.mean
    slopes /= np.where(steps > 0, steps, np.inf)[:, None]
    return slopes.astype(np.float32).astype(float)  # drops the noise of the differences
