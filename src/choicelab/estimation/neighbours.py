"""What the nearest rows chose."""

from collections.abc import Sequence

import numpy as np

from choicelab.arrays import Floats, Integers, Singles
from choicelab.kernels.compile import helper, lean
from choicelab.kernels.products import aligned, multiply
from choicelab.kernels.tiles import lanes_below
from choicelab.parallel import thread_map

_QUERIES = 384
_TILE = 12  # queries whose distances stay in the cache
_STRIP = 512  # known rows that stay in the cache while all the queries of a block meet them
_NO_FLOOR = np.float32(-np.inf)


def neighbour_counts(
    known: Singles, chosen: Integers, weights: Floats, queries: Singles, ks: Sequence[int], alternatives: int
) -> Floats:
    """(ks, queries, alternatives): the weight of each alternative among the k nearest rows, for each ascending k.

    Rows at equal distances count in their order, so that a query's result does not depend on the other queries.
    """
    # |x - q|^2 / 2 = |x|^2 / 2 - x.q + a constant: one product, with a last column of ones on the queries.
    strips = aligned(-(-len(known) // _STRIP), known.shape[1] + 1, _STRIP + 16)
    for number, strip in enumerate(strips):
        rows = known[number * _STRIP :][:_STRIP]
        strip[:-1, : len(rows)], strip[-1, : len(rows)] = -rows.T, (rows * rows).sum(axis=1) / 2
    queries = np.ascontiguousarray(np.column_stack([queries, np.ones(len(queries), np.float32)]))
    most = min(max(ks), len(known))

    def part(start: int) -> Floats:
        block = queries[start : start + _QUERIES]
        keys, ceilings = np.empty((len(block), 2 * most + _STRIP), np.int64), np.full(len(block), np.inf, np.float32)
        _nearest(
            strips, len(known), block, most, keys, np.zeros(len(block), np.int64), ceilings, aligned(_TILE, _STRIP + 16)
        )
        nearest = np.sort(keys[:, :most]) & 0xFFFFFFFF
        cells = chosen[nearest] + alternatives * np.arange(len(nearest))[:, None]
        rings = [slice(low, high) for low, high in zip([0, *ks], ks, strict=False)]
        counts = [
            np.bincount(cells[:, ring].ravel(), weights[nearest[:, ring]].ravel(), len(cells) * alternatives)
            for ring in rings
        ]
        return np.cumsum(counts, axis=0, dtype=float).reshape(len(ks), -1, alternatives)

    return np.concatenate(thread_map(part, range(0, len(queries), _QUERIES)), axis=1)


@lean
def _nearest(
    strips: Singles,
    known: int,
    queries: Singles,
    k: int,
    keys: Integers,
    counts: Integers,
    ceilings: Singles,
    work: Singles,
) -> None:
    """Leave each query's k least keys first, in no order: the distance in the high half, and the row in the low."""
    for number in range(len(strips)):
        length = min(_STRIP, known - number * _STRIP)
        for query in range(len(queries)):
            if query % _TILE == 0:
                multiply(queries[query : query + _TILE], strips[number], work, _NO_FLOOR, length)
            line, own, count, ceiling = work[query % _TILE], keys[query], counts[query], ceilings[query]
            for start in range(0, length, 32):
                near = lanes_below(line, start, ceiling) & ((1 << min(length - start, 32)) - 1)
                while near:
                    place = start + (np.float32(near & -near).view(np.int32) >> 23) - 127  # of the lowest bit
                    bits = np.int64(np.float32(line[place]).view(np.int32))
                    own[count] = ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (number * _STRIP + place)
                    count, near = count + 1, near & (near - 1)
            if count >= 2 * k or number == len(strips) - 1:
                bits = np.int64(_keep_least(own[:count], k) >> 32)
                count, ceilings[query] = k, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)
            counts[query] = count


@helper
def _keep_least(keys: Integers, k: int) -> int:
    """Move the k least of some distinct keys to the front, and return the greatest of them (quickselect)."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle], boundary = keys[middle], keys[high], low
        for place in range(low, high):
            key = keys[place]
            keys[place], keys[boundary] = keys[boundary], key
            boundary += key < pivot
        keys[high], keys[boundary] = keys[boundary], pivot
        low, high = (boundary + 1, high) if boundary < k - 1 else (low, boundary - 1) if boundary > k - 1 else (0, 0)
    return keys[k - 1]
