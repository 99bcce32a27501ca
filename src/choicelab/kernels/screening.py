"""Compiled passes over a table's values: what range they have, and how many lie outside given bounds."""

from typing import NamedTuple

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.kernels.columns import read
from choicelab.kernels.compile import helper, inlined, kernel
from choicelab.kernels.elementary import log

# The columns of the counts. A value can have several of these statuses.
COUNTED, NONZERO, MISSING, INVALID, FAR, OFF_SCALE, OFF_SCALE_UNSEEN = range(7)
STATUS_COUNT = 7

_STATUS_BITS = 9  # each status has so many bits of one integer, in which a block's counts are summed
_BLOCK = 256  # fewer than 2 ** _STATUS_BITS


class Bounds(NamedTuple):
    """The limits that decide a value's statuses.

    It is INVALID outside the valid range, or between zero and `min_valid_magnitude`. Otherwise it is FAR outside the
    near range. It is OFF_SCALE between zero and `min_scale` or with a magnitude above `max_scale`, and then also
    OFF_SCALE_UNSEEN if its magnitude is outside the seen range. Integers are codes, among which zero is not special.
    """

    min_valid: float = -np.inf
    max_valid: float = np.inf
    min_valid_magnitude: float = 0.0
    is_integer: bool = False
    min_near: float = -np.inf
    max_near: float = np.inf
    min_scale: float = 0.0
    max_scale: float = np.inf
    min_seen_magnitude: float = 0.0
    max_seen_magnitude: float = np.inf

    def to_row(self) -> list[float]:
        """Return the fields, and then the range of the values other than zero that have no status to report."""
        largest = np.finfo(float).max
        min_magnitude = max(self.min_valid_magnitude, self.min_scale)
        min_typical = max(self.min_valid, self.min_near, min_magnitude or -self.max_scale, -largest)
        max_typical = min(self.max_valid, self.max_near, self.max_scale, largest)
        return [*self, min_typical, max_typical]


BOUND_COUNT = len(Bounds._fields) + 2


@inlined
def _compute_statuses(value: float, bounds: Floats, slot: int) -> np.int64:
    """Return 1 in the bits of each status that `value` has."""
    magnitude = abs(value)
    is_known = magnitude < np.inf
    is_nonzero = is_known & ((magnitude > 0) | (bounds[slot, 3] > 0))
    is_invalid = (value < bounds[slot, 0]) | (value > bounds[slot, 1]) | ((value > 0) & (value < bounds[slot, 2]))
    is_invalid = is_known & (is_invalid | ((bounds[slot, 3] > 0) & (np.floor(value) != value)))
    is_far = is_known & ~is_invalid & ((value < bounds[slot, 4]) | (value > bounds[slot, 5]))
    is_off_scale = is_nonzero & (((value > 0) & (value < bounds[slot, 6])) | (magnitude > bounds[slot, 7]))
    is_unseen = is_off_scale & ((magnitude < bounds[slot, 8]) | (magnitude > bounds[slot, 9]))
    return (
        (1 << _STATUS_BITS * COUNTED)
        | (np.int64(is_nonzero) << _STATUS_BITS * NONZERO)
        | (np.int64(~is_known) << _STATUS_BITS * MISSING)
        | (np.int64(is_invalid) << _STATUS_BITS * INVALID)
        | (np.int64(is_far) << _STATUS_BITS * FAR)
        | (np.int64(is_off_scale) << _STATUS_BITS * OFF_SCALE)
        | (np.int64(is_unseen) << _STATUS_BITS * OFF_SCALE_UNSEEN)
    )


@helper
def count_block(values: Floats, mask: Floats, bounds: Floats, slot: int, counts: Integers) -> bool:
    """Add the statuses of the `values` where `mask` is 1 to `counts[slot]`, and return whether any is an anomaly.

    Most blocks hold only typical values, which a cheaper loop finds out first.
    """
    low = bounds[slot, 10]
    high = bounds[slot, 11]
    counted = zero_count = typical_count = 0.0
    if bounds[slot, 3] > 0:
        for row in range(len(values)):
            counted += mask[row]
            typical_count += mask[row] if np.floor(min(max(values[row], low), high)) == values[row] else 0.0
    else:
        for row in range(len(values)):
            value = values[row]
            counted += mask[row]
            zero_count += mask[row] if value == 0 else 0.0
            typical_count += mask[row] if (value >= low) & (value <= high) else 0.0
        is_zero_near = max(bounds[slot, 0], bounds[slot, 4]) <= 0 <= min(bounds[slot, 1], bounds[slot, 5])
        typical_count += zero_count if is_zero_near and not low <= 0 <= high else 0.0
    if typical_count == counted:
        counts[slot, COUNTED] += np.int64(counted)
        counts[slot, NONZERO] += np.int64(counted - zero_count)
        return False
    anomalies = np.int64(0)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        block_mask = mask[start:]
        packed = np.int64(0)
        for row in range(len(block)):
            statuses = _compute_statuses(block[row], bounds, slot)
            packed += statuses if block_mask[row] > 0 else 0
        for status in range(STATUS_COUNT):
            counts[slot, status] += (packed >> _STATUS_BITS * status) & (2**_STATUS_BITS - 1)
        anomalies |= packed >> _STATUS_BITS * MISSING
    return bool(anomalies != 0)


@inlined
def _read_masked_column(pointers: Integers, index: int, start: int, values: Floats, mask: Floats) -> None:
    """Read column `index`, and its mask unless that is the one of the column before."""
    read(pointers, 2 * index, start, values)
    if index == 0 or pointers[2 * index + 1, 0] != pointers[2 * index - 1, 0]:
        read(pointers, 2 * index + 1, start, mask)


@kernel
def count_statuses(pointers: Integers, slots: Integers, row_count: int, bounds: Floats, counts: Integers) -> None:
    """Screen located columns into the rows `slots` of `counts`. `pointers` has each column and then its mask."""
    buffer = np.empty((2, 4 * _BLOCK))
    for start in range(0, row_count, 4 * _BLOCK):
        size = min(4 * _BLOCK, row_count - start)
        values, mask = buffer[0, :size], buffer[1, :size]
        for index in range(len(slots)):
            _read_masked_column(pointers, index, start, values, mask)
            count_block(values, mask, bounds, slots[index], counts)


@kernel
def mark_status(values: Floats, bounds: Floats, slot: int, status: int) -> np.ndarray:
    """Return whether each of `values` has `status`."""
    has_status = np.empty(len(values), np.bool_)
    for row in range(len(values)):
        has_status[row] = (_compute_statuses(values[row], bounds, slot) >> _STATUS_BITS * status) & 1
    return has_status


class Measures(NamedTuple):
    """Counts and extremes of one variable's finite values, and sums over a sample of the logs of their magnitudes."""

    value_count: float
    finite_count: float
    nonzero_count: float
    fraction_count: float
    log_count: float
    log_sum: float
    log_square_sum: float
    low: float
    high: float
    min_magnitude: float

    @classmethod
    def from_parts(cls, parts: Floats) -> list[Measures]:
        """Combine the results of `measure_columns` for several ranges of rows."""
        totals = np.column_stack(
            [parts[..., :7].sum(0), parts[..., 7].min(0), parts[..., 8].max(0), parts[..., 9].min(0)]
        )
        return [cls(*row) for row in totals.tolist()]


@kernel
def measure_columns(pointers: Integers, slots: Integers, slot_count: int, start: int, stop: int, step: int) -> Floats:
    """Return a row of `Measures` for each slot, with every `step`th row in the sample. See `count_statuses`."""
    measures = np.zeros((slot_count, 10))
    for slot in range(slot_count):
        measures[slot, 7] = measures[slot, 9] = np.inf
        measures[slot, 8] = -np.inf
    buffer = np.empty((2, 4 * _BLOCK))
    for first in range(start, stop, 4 * _BLOCK):
        size = min(4 * _BLOCK, stop - first)
        values, mask = buffer[0, :size], buffer[1, :size]
        for index in range(len(slots)):
            _read_masked_column(pointers, index, first, values, mask)
            _measure_block(values, mask, step, measures[slots[index]])
    return measures


@inlined
def _measure_block(values: Floats, mask: Floats, step: int, measures: Floats) -> None:
    value_count = finite_count = nonzero_count = fraction_count = 0.0
    for row in range(len(values)):
        value = values[row]
        weight = mask[row] if abs(value) < np.inf else 0.0
        value_count += mask[row]
        finite_count += weight
        nonzero_count += 0.0 if value == 0 else weight
        fraction_count += 0.0 if np.floor(value) == value else weight
    measures[0] += value_count
    measures[1] += finite_count
    measures[2] += nonzero_count
    measures[3] += fraction_count
    if finite_count < len(values):
        for row in range(len(values)):
            values[row] = values[row] if (mask[row] > 0) & (abs(values[row]) < np.inf) else np.nan
    for row in range(0, len(values), step):
        if abs(values[row]) > 0:
            logarithm = log(max(abs(values[row]), 1e-300))
            measures[4] += 1
            measures[5] += logarithm
            measures[6] += logarithm * logarithm
    # Most blocks hold no new extreme, which a loop that vectorises can tell.
    low, high, min_magnitude = measures[7], measures[8], measures[9]
    new_extreme_count = 0.0
    for row in range(len(values)):
        value = values[row]
        new_extreme_count += (
            1.0 if (value < low) | (value > high) | ((abs(value) < min_magnitude) & (value != 0)) else 0.0
        )
    for row in range(len(values) if new_extreme_count else 0):
        value = values[row]
        low = value if value < low else low
        high = value if value > high else high
        min_magnitude = abs(value) if 0 < abs(value) < min_magnitude else min_magnitude
    measures[7], measures[8], measures[9] = low, high, min_magnitude
