"""Many separate columns as one argument of a kernel, without copying any of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from choicelab.arrays import Flags, Floats, Integers
from choicelab.kernels.compile import helper, inlined, kernel
from choicelab.parallel import thread_map

_BLOCK = 1024  # rows that stay in cache while their interleaved columns are read
_CHUNK = 64 * _BLOCK


def locate(columns: Sequence[np.ndarray]) -> Integers:
    """For `read`: the address and the step of each column, and whether it is float64, int64 or boolean.

    A column of length one is a constant. The caller keeps the columns alive while a kernel uses the result.
    """
    places = [
        (each.ctypes.data, each.strides[0] // each.itemsize * (len(each) > 1), "fib".index(each.dtype.kind))
        for each in columns
    ]
    return np.array(places, dtype=np.int64).reshape(-1, 3)


@intrinsic
def _at(context: Any, address: Any, position: Any, example: Any) -> Any:
    """An element of an array of the same type as the `example`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.gep(builder.inttoptr(arguments[0], arguments[2].type.as_pointer()), [arguments[1]]))

    return example(types.int64, types.int64, example), build


@inlined
def _copy(address: int, step: int, start: int, example: Any, out: Floats) -> None:
    if step == 1:  # on its own, so that it vectorises
        for row in range(len(out)):
            out[row] = _at(address, start + row, example)
    else:
        for row in range(len(out)):
            out[row] = _at(address, (start + row) * step, example)


@inlined
def _copy_integers(address: int, start: int, out: Floats) -> None:
    """Convert contiguous int64 by halves. Without AVX-512 there is no vector instruction for the whole."""
    for row in range(len(out)):
        value = _at(address, start + row, np.int64(0))
        low_half = np.int64((value & 0xFFFFFFFF) | 0x4330000000000000).view(np.float64) - 2.0**52
        out[row] = np.float64(np.int32(value >> 32)) * 2.0**32 + low_half


@helper
def read(places: Integers, column: int, start: int, out: Floats) -> None:
    """Fill `out` with the rows of a located column from `start` on."""
    address, step, kind = places[column, 0], places[column, 1], places[column, 2]
    if kind == 2:
        _copy(address, step, start, np.uint8(0), out)
    elif kind == 1 and step == 1:
        _copy_integers(address, start, out)
    elif kind == 1:
        _copy(address, step, start, np.int64(0), out)
    else:
        _copy(address, step, start, 0.0, out)


@dataclass(frozen=True)
class Summary:
    """Statistics of each column over the rows where it counts. Empty and infinite cells are `missing`."""

    missing: Floats
    mean: Floats
    deviation: Floats
    low: Floats
    high: Floats

    @property
    def flags(self) -> Flags:
        """Whether each column runs from 0 to 1, as a dummy does."""
        return (self.low == 0) & (self.high == 1)

    def take(self, positions: Integers) -> Summary:
        return Summary(*(values[positions] for values in vars(self).values()))


def summarise(columns: Sequence[Floats], owners: Integers, available: Flags, weights: Floats) -> Summary:
    """Weighted statistics of many columns in one pass.

    A column counts where its owner, an alternative, is available; one whose owner is -1 counts everywhere.
    """
    masks = np.ascontiguousarray(available.T)
    # A column of the chooser is often there once for each alternative, and is read once for all that are always open.
    counted = zip(map(id, columns), np.where(np.array(masks.all(axis=1))[owners], -1, owners).tolist(), strict=True)
    firsts: dict[tuple[int, int], int] = {}
    same = [firsts.setdefault(key, place) for place, key in enumerate(counted)]
    distinct = list(firsts.values())
    places, owners = locate([columns[place] for place in distinct]), owners[distinct]
    # Sums are taken about a typical value, so that a large mean does not swamp a small spread.
    origins = _first_numbers(places, owners, masks)
    parts = np.array(
        thread_map(
            lambda start: _sums(places, owners, masks, weights, origins, start, min(start + _CHUNK, len(weights))),
            range(0, len(weights), _CHUNK),
        )
    )
    missing, total, first, second = parts[:, :4].sum(axis=0)
    offset, square = np.array([first, second]) / np.maximum(total, 1e-300)
    deviation = np.sqrt(np.maximum(square - offset**2, 0))
    summary = Summary(missing, origins + offset, deviation, parts[:, 4].min(axis=0), parts[:, 5].max(axis=0))
    return summary.take(np.searchsorted(distinct, same))


@kernel
def _first_numbers(places: Integers, owners: Integers, masks: Flags) -> Floats:
    numbers = np.zeros(len(places))
    for column in range(len(places)):
        for row in range(masks.shape[1]):
            read(places, column, row, numbers[column : column + 1])
            if abs(numbers[column]) < np.inf and (owners[column] < 0 or masks[owners[column], row]):
                break
            numbers[column] = 0.0
    return numbers


@inlined
def _ordered(bits: np.int64) -> np.int64:
    """Map the bits of floats to integers in the same order, and back. Integer extremes vectorise; float ones do not."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@kernel
def _sums(
    places: Integers, owners: Integers, masks: Flags, weights: Floats, origins: Floats, start: int, stop: int
) -> Floats:
    sums = np.zeros((6, len(places)))
    buffer = np.empty(_BLOCK)
    for column in range(len(places)):
        sums[4, column] = sums[5, column] = origins[column]
    for first in range(start, stop, _BLOCK):
        last = min(first + _BLOCK, stop)
        values, weight = buffer[: last - first], weights[first:last]
        for column in range(len(places)):
            read(places, column, first, values)
            everywhere, mask, origin = owners[column] < 0, masks[max(owners[column], 0), first:last], origins[column]
            missing = total = linear = square = 0.0
            low = _ordered(np.float64(sums[4, column]).view(np.int64))
            high = _ordered(np.float64(sums[5, column]).view(np.int64))
            for row in range(len(values)):
                counts, finite, given = everywhere | mask[row], abs(values[row]) < np.inf, weight[row]
                value = values[row] if counts & finite else origin
                missing += 1.0 if counts & (not finite) else 0.0
                total += given if counts & finite else 0.0
                linear += given * (value - origin)
                square += given * (value - origin) ** 2
                rank = _ordered(np.float64(value).view(np.int64))
                low, high = min(low, rank), max(high, rank)
            sums[0, column] += missing
            sums[1, column] += total
            sums[2, column] += linear
            sums[3, column] += square
            sums[4, column] = np.int64(_ordered(low)).view(np.float64)
            sums[5, column] = np.int64(_ordered(high)).view(np.float64)
    return sums
