"""Parameters that the data cannot determine, found and explained in the user's own names."""

from collections.abc import Sequence

import numpy as np

from choicelab.arrays import Flags, Floats, Integers
from choicelab.data.design import Design
from choicelab.estimation.draws import fingerprints
from choicelab.estimation.likelihood import Likelihood
from choicelab.estimation.optimiser import Limits, Point, equilibrated, inverse_root, is_positive, penalised
from choicelab.messages import InputError, joined, listed

_NEGLIGIBLE = 1e-12  # information for each choice, with the data scaled to a root mean square of one
_FLAT = 5e-5  # an eigenvalue of the curvature, scaled to a unit diagonal, that numerical differences cannot tell from 0
_VAGUE = 100  # a standard error, in utility for a typical change in the data
_CERTAIN = 8  # a difference in utility that leaves no doubt about the choice
_PROBE = 0.3  # standard errors


def redundancies(design: Design, information: Floats, free: Flags) -> dict[int, Integers]:
    """Each parameter that adds nothing to those before it, with the ones that stand in for it."""
    positions = np.flatnonzero(free)
    sizes = design.sizes[free]
    matrix = information[np.ix_(free, free)] / sizes / sizes[:, None] / len(design)
    if is_positive(matrix, 1e3 * _NEGLIGIBLE):
        return {}
    # Cholesky's method, skipping each column that has nothing left. `inverse` is the inverse of the factor so far.
    inverse, lengths = np.zeros_like(matrix), np.sqrt(np.abs(matrix.diagonal()))
    found = {}
    for column in range(len(matrix)):
        row = inverse[:column, :column] @ matrix[:column, column]
        combination, left = row @ inverse[:column, :column], matrix[column, column] - row @ row
        if left > _NEGLIGIBLE * (1 + combination @ combination):
            inverse[column, : column + 1] = np.append(-combination, 1) / np.sqrt(left)
        else:
            matters = np.abs(combination) * lengths[:column] > 1e-5 * lengths[column]
            found[int(positions[column])] = positions[:column][matters & (matrix[column, column] > _NEGLIGIBLE)]
    return found


def explain_redundancies(design: Design, found: dict[int, Integers]) -> InputError:
    lines = []
    for parameter, others in list(found.items())[:5]:
        name, names = design.names[parameter], [design.names[other] for other in [*others, parameter]]
        entries = np.isin(design.parameter, [*others, parameter])
        if not design.summary.high[entries].any() and not design.summary.low[entries].any():
            lines.append(f"{name}: its data are zero wherever its alternative is available. Remove it.")
        elif not len(others):
            lines.append(
                f"{name}: its data are the same for every alternative of a choice, so it cancels out. "
                f"List the alternatives that it applies to, leaving one out, as in {name.split('[')[0]}[a, b]."
            )
        elif len({other.split("[")[0] for other in names}) == 1 or not design.summary.deviation[entries].any():
            lines.append(f"{listed(names)}: only differences between alternatives matter. Leave one of them out.")
        else:
            lines.append(f"{listed(names)}: their data are collinear, so they cannot be told apart. Remove one.")
    more = [f"... and {len(found) - 5} more."] * (len(found) > 5)
    return InputError("\n  ".join(["the data cannot determine every parameter of this utility.", *lines, *more]))


def distinct_shares(design: Design) -> int:
    """The most parameters that independent choices can determine: the free shares of each pattern in the data."""
    _, first = np.unique(fingerprints(design, np.zeros(len(design), np.int64)), return_index=True)
    return int(design.available[first].sum()) - len(first)


def separating(likelihood: Likelihood, start: Point, end: Point, limits: Limits) -> Flags:
    """The parameters that grow without end because some choices can be predicted with certainty.

    Newton's step then stays long while its promise vanishes. Overshooting it, which at a true top loses, still gains
    or costs nothing.
    """
    step = end.step(limits)
    promise = float(step @ end.gradient)
    if step @ start.curvature @ step > 1e-3 and promise < 1e-4:
        lengths = (4, min(np.sqrt(0.02 / max(promise, 1e-300)), 1e4))
        near, far = (limits.clip(end.theta + length * step) for length in lengths)
        gains = [penalised(likelihood.evaluate(theta), theta, limits).value - end.value for theta in (near, far)]
        # Where many are separated at once the step is mostly noise, but no true top takes Newton's method so long.
        if gains[0] > 0 or gains[1] > -1e-3 or end.value > -1e-4 or end.iterations >= 50:
            reach = np.abs(step) * np.sqrt(np.abs(start.curvature.diagonal()))
            return reach > 1e-3 * reach.max()
    return np.zeros(len(step), bool)


def explain_separation(names: Sequence[str], remedy: str = "") -> InputError:
    usual = "Remove the term, merge the subgroup with another, or keep the estimate finite with: penalty = 0.2"
    return InputError(
        f"{_subject(names)} {'grows' if len(names) == 1 else 'grow'} without end, because some choices can be "
        "predicted with certainty (separation): for example, nobody in a subgroup chose one of the alternatives.\n"
        + (remedy or usual)
    )


def undetermined(likelihood: Likelihood, top: Point, limits: Limits, spreads: Floats) -> tuple[Flags, Flags]:
    """The parameters that the top of a likelihood leaves open, and those of them that have run far off.

    A huge error or a nearly singular curvature only makes a suspect: a variable with a large mean, such as a year,
    gives both. A suspect is cleared if the likelihood falls on either side of the top as its error says that it should.
    """
    free = top.free(limits)
    curvature = np.nan_to_num(top.curvature[np.ix_(free, free)])
    values, vectors = np.linalg.eigh(equilibrated(curvature)[0])
    root = np.zeros((len(free), len(curvature)))
    root[free] = inverse_root(curvature)
    errors = np.linalg.norm(root, axis=1)
    vague = errors * spreads > _VAGUE
    found = vague.copy()
    found[free] |= (np.abs(vectors[:, np.abs(values) < _FLAT]) > 0.1).any(axis=1)
    for parameter in np.flatnonzero(found):
        move = _PROBE * root @ root[parameter] / errors[parameter]
        with np.errstate(all="ignore"):
            sides = [penalised(likelihood.evaluate(at), at, limits).value for at in top.theta + np.array([move, -move])]
        found[parameter] = not all(0.5 < (top.value - side) / (_PROBE**2 / 2) < 2 for side in sides)
    return found, found & vague & (np.abs(top.theta) * spreads > _CERTAIN)


def explain_flatness(names: Sequence[str], remedy: str = "") -> InputError:
    return InputError(
        f"the data cannot determine {_subject(names)}: the likelihood stays the same when "
        f"{'it changes' if len(names) == 1 else 'they change together'}.\n"
        + (remedy or f'Fix one, as in fixed = {{ "{names[-1]}" = 1 }}, or simplify the model.')
    )


def _subject(names: Sequence[str]) -> str:
    return joined(names) if len(names) <= 8 else listed(names)
