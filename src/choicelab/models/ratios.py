"""Ratios of marginal utilities, such as the value of time, with intervals by the delta method."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.slopes import slopes_of
from choicelab.data.specification import Specification
from choicelab.estimation.inference import delta_errors
from choicelab.frame import Frame
from choicelab.messages import InputError, joined, suggestion

if TYPE_CHECKING:
    from choicelab.models.estimates import ChoiceFit

_QUANTILES = (5, 25, 75, 95)


class Tastes(NamedTuple):
    """The coefficients (parameters, draws) of one class of people. Fixed tastes have a single draw."""

    label: str
    specification: Specification
    coefficients: Floats


def value_of(fit: ChoiceFit, variable: str, per: str, scale: float) -> Frame:
    rows = []
    for number, tastes in enumerate(fit.tastes()):
        above, below = (slopes_of(tastes.specification, name, fit.schema) for name in (variable, per))
        alike: dict[bytes, list[int]] = {}
        for position in np.flatnonzero(above.any(axis=1) & below.any(axis=1)).tolist():
            alike.setdefault(np.array([above[position], below[position]], np.float32).tobytes(), []).append(position)
        for positions in alike.values():
            everywhere = len(positions) == len(fit.alternatives)
            where = "all" if everywhere else joined([fit.alternatives[position] for position in positions])
            row = {"variable": variable, "per": per, "alternatives": where, "class": tastes.label}
            rows.append(row | _ratio(fit, number, scale * above[positions[0]], below[positions[0]]))
    if not rows:
        known = [name for each in fit.tastes() for name in _known(each.specification)]
        unknown = [name for name in (variable, per) if name not in known]
        reason = (
            f'"{unknown[0]}" is not in it. {suggestion(unknown[0], known)}' if unknown else "no alternative has both."
        )
        raise InputError(f'the utility gives no value of "{variable}" per "{per}": {reason}')
    frame = Frame.of(rows)
    return frame if rows[0]["class"] else Frame(frame.drop("class"))


def _known(specification: Specification) -> list[str]:
    return [*(name for part in specification.parts for name in part.variables), *specification.names]


def _ratio(fit: ChoiceFit, number: int, above: Floats, below: Floats) -> dict[str, float | None]:
    """The estimate is the median over people: with a random denominator a mean need not exist."""

    def ratios(theta: Floats) -> Floats:
        coefficients = fit.at(theta).absorb_offsets().tastes()[number].coefficients
        with np.errstate(all="ignore"):
            return np.sort((above @ coefficients) / (below @ coefficients))

    def middle(theta: Floats) -> Floats:
        values = ratios(theta)  # a few middle draws, because the derivative of a single one is noisy
        return np.array([values[len(values) * 19 // 40 : len(values) - len(values) * 19 // 40].mean()])

    (value,), errors = middle(fit.estimate.theta), fit.estimate.covariances
    error = np.nan if errors is None else delta_errors(fit.jacobian(middle), errors.preferred)[0]
    margin = np.nan if errors is None else errors.critical_value * error
    row = {"estimate": value, "se": error, "low": value - margin, "high": value + margin}
    spread = ratios(fit.estimate.theta)
    if spread[-1] > spread[0]:
        row |= {f"q{level:02}": np.percentile(spread, level) for level in _QUANTILES}
    return {key: float(item) if np.isfinite(item) else None for key, item in row.items()}
