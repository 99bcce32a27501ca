"""Mixed logit: its options, its search for the top, and its fit."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.choices import Choices
from choicelab.estimation.draws import SETS, deviations_and_correlations, uniform_draws
from choicelab.estimation.likelihood import Panel
from choicelab.estimation.linear import Linear
from choicelab.estimation.mixed import MixedLikelihood, Rejected, mean_probabilities
from choicelab.estimation.mixing import Distribution, Mixing, standard_draws
from choicelab.estimation.optimiser import Limits, Point, maximise, start_at
from choicelab.limits import PARAMETERS, RANDOM_NUMBERS, refuse_above
from choicelab.messages import InputError, joined, suggestion
from choicelab.models.choice import ROUGHLY, Problem, check_parameters, option_for
from choicelab.models.estimates import LogitFit
from choicelab.models.ratios import Tastes
from choicelab.parallel import derive_seed, thread_map
from choicelab.prediction.fast_paths import FastPaths

if TYPE_CHECKING:
    from choicelab.models.logit import Logit

_SCREENING_DRAWS = 64
_FIRST_SPREADS = (0.4, 1.5)  # standard deviations to start from, in utility for a typical change in the data
_SLIGHT = 0.05  # in the same unit, the least start for a coefficient that is divided by or has its logarithm taken
_REMEDY = "Use fewer random terms or fewer correlations, or keep the estimates finite with: penalty = 0.2"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixedFit(LogitFit):
    """Predictions average over `draws` (dimensions, draws) and never use a person's own choices.

    The correlated dimensions come first, and there are `correlated` of them. Error components have no mean to show.
    """

    mixing: Mixing
    draws: Floats
    correlated: int
    shown: tuple[int, ...]

    def _parts(self, choices: Choices) -> tuple[Floats, Floats, Floats]:
        design, theta = self.specification.design(choices), self.estimate.theta
        fixed = self._shifted(design.utilities(self.mixing.fixed_part(theta)))
        return fixed, design.dense(self.mixing.columns), self.mixing.coefficients(theta, self.draws[None])[0]

    def _log_probabilities(self, choices: Choices) -> Floats:
        means = mean_probabilities(*self._parts(choices))
        return np.where(choices.available.T, np.log(np.maximum(means, 1e-300)), -np.inf)

    def _draw_utilities(self, choices: Choices, uniforms: Floats) -> Floats:
        fixed, data, coefficients = self._parts(choices)
        drawn_coefficients = coefficients[:, (uniforms * coefficients.shape[1]).astype(np.int64)]
        return fixed + np.einsum("qjn,qn->jn", data, drawn_coefficients)

    def select_fast_paths(self) -> FastPaths:
        return FastPaths(draw_utilities=self._draw_utilities)

    def _find_constants(self) -> dict[int, list[int]]:
        """A constant in money, a lognormal one or an error component cannot hold an offset."""
        if self.mixing.price is not None:
            return {}
        additive = set(self.shown) - set(self.mixing.columns[np.flatnonzero(self.mixing.signs)].tolist())
        return {index: constants for index, constants in super()._find_constants().items() if constants[0] in additive}

    def tastes(self) -> list[Tastes]:
        theta = self.estimate.theta
        coefficients = np.repeat(self.mixing.fixed_part(theta)[:, None], self.draws.shape[1], axis=1)
        coefficients[self.mixing.columns] = self.mixing.coefficients(theta, self.draws[None])[0]
        return [Tastes("", self.specification, coefficients)]

    def reported(self, theta: Floats) -> Floats:
        """The means and standard deviations of the coefficients themselves, and then the correlations."""
        means, factor = theta[: len(self.specification.names)].copy(), self.mixing.factor(theta)
        deviations, signs = deviations_and_correlations(factor)[0], self.mixing.signs
        for row in np.flatnonzero(signs):
            column = self.mixing.columns[row]
            means[column] = signs[row] * np.exp(theta[column])
            deviations[row] = abs(means[column]) * np.sqrt(np.expm1(min(deviations[row] ** 2, 600)))
        correlations = deviations_and_correlations(factor[: self.correlated, : self.correlated])[1]
        return np.concatenate([means[list(self.shown)], deviations, correlations])

    @property
    def statistics(self) -> dict[str, Any]:
        """With `mu` and `sigma` for each lognormal coefficient, which is +-exp(mu + sigma z)."""
        theta, underlying = self.estimate.theta, dict[str, float]()
        for row in np.flatnonzero(self.mixing.signs):
            column, sigma = self.mixing.columns[row], abs(float(self.mixing.factor(theta)[row, row]))
            name = self.specification.names[column]
            underlying |= {f"mu[{name}]": float(theta[column]) - sigma**2 / 2, f"sigma[{name}]": sigma}
        return super().statistics | underlying


def _arrange(model: Logit, names: tuple[str, ...]) -> tuple[Mixing, list[str], int]:
    """The mixing, the coefficient of each of its dimensions, and how many of them are correlated."""
    found: dict[str, Distribution] = {name: kind for name in names if (kind := option_for(name, model.random))}
    listed = dict.fromkeys(model.random if model.correlated is True else model.correlated or (), True)
    linked = [name for name, kind in found.items() if kind == "normal" and option_for(name, listed)]
    found |= {name: "normal" for name in model.error_components if name in names}
    random = list(dict.fromkeys([*linked, *found]))
    has_price = model.wtp in names
    rows = list(dict.fromkeys([*random, *(names if has_price else ())]))
    loadings = [(row, d) for row in range(len(random)) for d in (range(row + 1) if row < len(linked) else [row])]
    columns = np.array([names.index(name) for name in rows], np.int64)
    price = rows.index(str(model.wtp)) if has_price else None
    return Mixing(columns, tuple(found[name] for name in random), tuple(loadings), price), random, len(linked)


def settable_names(model: Logit, names: tuple[str, ...], choices: Choices) -> list[str]:
    """The standard deviations that are estimated as such: not those of correlated or lognormal coefficients."""
    check_parameters("random", model.random, list(names))
    mixing, random, linked = _arrange(model, names)
    if not isinstance(model.correlated, bool):
        check_parameters("correlated (only normal coefficients can be)", model.correlated, random[:linked])
    if model.correlated and linked < 2:
        raise InputError("correlated: it takes two or more normal coefficients.")
    if model.wtp is not None and model.wtp not in names:
        raise InputError(f'wtp: "{model.wtp}" is not a coefficient of the utility. {suggestion(model.wtp, names)}')
    refuse_above(PARAMETERS, len(names) + len(mixing.loadings), "parameters", "Use fewer.")
    remedy = "Use fewer draws or fewer random coefficients."
    refuse_above(RANDOM_NUMBERS, model.draws * len(mixing.columns), "draws in all", remedy)
    _check_components(model, choices)
    return [f"sd[{name}]" for name, sign in zip(random[linked:], mixing.signs[linked:], strict=True) if not sign]


def _check_components(model: Logit, choices: Choices) -> None:
    """Each error component must add its own pattern to the covariance of differences in utility.

    This is checked beforehand, because simulation noise makes the likelihood seem to have a top where it has none.
    """
    names = [name for name in model.error_components if option_for(f"sd[{name}]", model.fixed) is None]
    if not names:
        return
    count = len(choices.alternatives)
    members = np.zeros((len(names), count))
    for row, name in zip(members, names, strict=True):
        row[[choices.variables.position(member) for member in model.error_components[name]]] = 1
    offered = choices.available.astype(np.float32)
    first, second = np.nonzero(offered.T @ offered)
    # The variance of the difference between two alternatives that meet, for a unit variance of each component.
    patterns = (members[:, first] - members[:, second]) ** 2
    for number, name in enumerate(names):
        if not patterns[number].any():
            raise InputError(
                f"the data cannot determine sd[{name}]: the error component is the same for every alternative of a "
                "choice, so it cancels out.\nList some of the alternatives, but not all."
            )
        combination = np.linalg.lstsq(patterns[:number].T, patterns[number])[0]
        if np.allclose(combination @ patterns[:number], patterns[number]):
            alike = [f"sd[{names[other]}]" for other in [*np.flatnonzero(np.abs(combination) > 1e-6), number]]
            raise InputError(
                f"the data cannot determine {joined(alike)}: only differences between alternatives matter, and these "
                "error components give the same ones.\nLeave one of them out."
            )


def problem(model: Logit, linear: Linear, choices: Choices, seed: int) -> Problem:
    design = linear.design
    mixing, random, linked = _arrange(model, design.names)
    own = [f"sd[{random[row]}]" if row == d else f"corr[{random[d]}, {random[row]}]" for row, d in mixing.loadings]
    names = (*design.names, *own)
    panel = Panel.of(choices.persons, choices.weights)
    rejected = Rejected.of(design, choices.chosen, panel, mixing.columns)

    def draws(number: int) -> Floats:
        uniform = uniform_draws(
            len(random), model.draws, derive_seed(seed, "draws", number), min(SETS, len(panel.first))
        )
        return standard_draws(uniform, mixing.distributions)

    standard = draws(0)
    likelihood = MixedLikelihood(design, rejected, panel, mixing, standard)
    screening = MixedLikelihood(design, rejected, panel, mixing, standard[:, :, :_SCREENING_DRAWS])
    means = _means(model, linear, mixing)
    loadings = _loadings(model, mixing, own, linked, means.spreads)
    limits, spreads = means.limits.joined(loadings.limits), np.append(means.spreads, loadings.spreads)
    starts = [np.append(means.start, model.started(own, spread * loadings.start)) for spread in _FIRST_SPREADS]
    doubts = _opposite_signs(linear, mixing)

    def climb(theta: Floats) -> Point:
        return maximise(screening, start_at(screening, theta, limits), limits, 0.05, most=100)

    best = max(thread_map(climb, starts), key=lambda point: point.value)
    point = maximise(likelihood, start_at(likelihood, best.theta, limits), limits, ROUGHLY)
    point = replace(point, iterations=best.iterations + point.iterations)

    shown = tuple(position for position, name in enumerate(design.names) if name not in model.error_components)
    reported = [*(design.names[position] for position in shown), *(f"sd[{name}]" for name in random)]
    finish = partial(
        MixedFit,
        names=(*reported, *(name for name in own if name.startswith("corr["))),
        specification=linear.specification,
        mixing=mixing,
        draws=standard[0].copy(),
        correlated=linked,
        shown=shown,
        details={"draws": model.draws, "people": len(panel.first)},
        notes=doubts,
    )

    def redraw(number: int) -> MixedLikelihood:
        return MixedLikelihood(design, rejected, panel, mixing, draws(number))

    remedy, cross_section = " ".join(doubts) or _REMEDY, design if len(panel.first) == len(design) else None
    return Problem(likelihood, point, limits, names, spreads, finish, redraw, remedy, cross_section)


class _Block(NamedTuple):
    """Some parameters as they are estimated: where they start, their limits, and a typical change in their data."""

    start: Floats
    limits: Limits
    spreads: Floats


def _means(model: Logit, linear: Linear, mixing: Mixing) -> _Block:
    """The logit's coefficients, turned into money for willingness-to-pay space and into logarithms if lognormal."""
    design = linear.design
    means, spreads, penalty = linear.point.theta.copy(), design.spreads.copy(), linear.limits.penalty.copy()
    lower, upper, _ = model.mean_limits(design)
    if mixing.price is not None:
        price = mixing.columns[mixing.price]
        others, size = np.arange(len(means)) != price, max(abs(means[price]), _SLIGHT / spreads[price])
        means[others] /= size
        spreads[others] *= size
        penalty[others] *= size**2
    means = model.started(design.names, means)
    for row in np.flatnonzero(mixing.signs):
        column, sign = mixing.columns[row], mixing.signs[row]
        least, most = sorted([sign * lower[column], sign * upper[column]])
        if most <= 0:
            kind = mixing.distributions[row]
            raise InputError(f"{design.names[column]} is {kind}, so its mean cannot be set to that sign.")
        lower[column], upper[column] = np.log(least) if least > 0 else -np.inf, np.log(most)
        means[column] = np.log(max(sign * means[column], _SLIGHT / spreads[column]))
        spreads[column], penalty[column] = 1, 0
    return _Block(means, Limits(lower, upper, penalty), spreads)


def _loadings(model: Logit, mixing: Mixing, names: list[str], linked: int, of_means: Floats) -> _Block:
    """Uncorrelated at first. A loading's sign is arbitrary, so a bound on a standard deviation holds on both sides."""
    rows, dimensions = np.array(mixing.loadings, np.int64).reshape(-1, 2).T
    spreads, lognormal = of_means[mixing.columns[rows]], mixing.signs[rows] != 0
    lower, upper, penalty = model.limits(names, spreads)
    if (upper < 0).any():
        raise InputError(f"{names[upper.argmin()]} is a standard deviation, so it cannot be negative.")
    unsettable = lognormal | (rows < linked)
    upper = np.where(unsettable, np.inf, upper)
    lower = np.where(unsettable | (lower <= 0), -upper, lower)
    return _Block((rows == dimensions) * np.where(lognormal, 0.7, 1 / spreads), Limits(lower, upper, penalty), spreads)


def _opposite_signs(linear: Linear, mixing: Mixing) -> tuple[str, ...]:
    """A lognormal coefficient of the wrong sign can only shrink towards zero."""
    return tuple(
        f"{linear.design.names[column]} is {kind}, but has the opposite sign in a plain logit. "
        f'Did you mean "{"negative_lognormal" if sign > 0 else "lognormal"}"?'
        for column, kind, sign in zip(mixing.columns, mixing.distributions, mixing.signs, strict=False)
        if sign * linear.point.theta[column] < 0
    )
