"""Small matrix products for kernels. Choices run along the second axis, so that no width of a model is padded."""

from math import prod
from typing import Any

import numpy as np

from choicelab.arrays import Singles
from choicelab.kernels.compile import inlined
from choicelab.kernels.tiles import WIDEST, inner_tile, product_tile


def aligned(*shape: int) -> Singles:
    """Zeros that start on a line of the cache, so that no vector straddles two."""
    flat = np.zeros(prod(shape) + 16, np.float32)
    return flat[-flat.ctypes.data % 64 // 4 :][: prod(shape)].reshape(shape)


@inlined
def multiply(a: Any, b: Any, out: Any, floor: Any, length: int) -> None:
    """`out = maximum(a @ b, floor)` on the first `length` columns, rounded up to a multiple of 16."""
    height, depth = a.shape
    column = 0
    while column < length:
        row, width = 0, WIDEST if length - column > WIDEST - 16 else 16
        while row < height:
            left = height - row
            rows = 6 if left >= 6 and left != 8 else 4 if left >= 4 else 2 if left >= 2 else 1
            rows = 5 if left % 5 == 0 and left <= 25 else rows  # low tiles are slow, so leave none over
            product_tile(a, b, out, floor, row, column, (rows, width, depth))
            row += rows
        column += width


@inlined
def add_inner(a: Any, b: Any, out: Any, height: int, width: int, length: int, lower: bool) -> None:
    """`out[:height, :width] += a @ b.T` over `length` columns, or only its `lower` triangle.

    The three sizes are rounded up to multiples of 3, 4 and 16, and the arrays must have room for that.
    """
    for column in range(0, width, 4):
        for row in range(column // 3 * 3 if lower else 0, height, 3):
            inner_tile(a, b, out, row, column, length)
