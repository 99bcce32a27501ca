"""The target shares of a calibration, as a user gives them."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from choicelab.arrays import Floats
from choicelab.data.variables import Variables
from choicelab.messages import InputError, joined
from choicelab.spec.schema import Schema

Shares = Mapping[str, float | str]


def parse_targets(shares: Shares, schema: Schema) -> Floats:
    """Return a fraction for each alternative of `schema`, of which `shares` may leave one out to take the remainder.

    A share is a number, or text that may end in a percent sign. Plain numbers are percentages if they add up to more
    than 2, and otherwise fractions.
    """
    names = tuple(schema.alternatives)
    targets = np.full(len(names), np.nan)
    percent_flags = []
    for name, share in shares.items():
        index = Variables(schema, ()).position(str(name))
        if not np.isnan(targets[index]):
            raise InputError(f'"{names[index]}" has two targets. Give one.')
        targets[index] = _parse_share(name, share)
        percent_flags.append(isinstance(share, str) and share.rstrip().endswith("%"))
    if any(percent_flags) and not all(percent_flags):
        raise InputError("some have a percent sign and some do not. Write it after all of them, or after none.")
    scale = 100 if any(percent_flags) or np.nansum(targets) > 2 else 1
    is_omitted = np.isnan(targets)
    if is_omitted.sum() > 1:
        raise InputError(f"there is no target for {joined(np.array(names)[is_omitted])}. Give all, or all but one.")
    total = np.nansum(targets)
    if total >= scale if is_omitted.any() else abs(total / scale - 1) > 1e-6:
        raise InputError(
            f"they add up to {total:.6g}, and should add up to {scale}. Leave one out to give it the rest"
            f"{'.' if scale == 100 else ', or write percentages with a percent sign.'}"
        )
    targets[is_omitted] = scale - total
    return targets / targets.sum()


def _parse_share(name: str, share: float | str) -> float:
    try:
        value = float(share if isinstance(share, Real) else str(share).strip().removesuffix("%"))
    except ValueError:
        raise InputError(f'"{name}" is {share!r}. Give a fraction such as 0.25, or a percentage such as 25%.') from None
    if not 0 < value < np.inf:
        raise InputError(f'"{name}" is {value:g}. A share is above 0; to remove an alternative, make it unavailable.')
    return value
