"""Matrices that are mostly zero, as categories make them. They are SciPy's compressed rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from choicelab.arrays import Floats, Integers
from choicelab.kernels.compile import kernel


def sparse_pays(width: int, filled: Callable[[], float]) -> bool:
    """`filled` estimates how many cells of a row are not zero."""
    return width >= 60 and filled() < 0.12 * width


def sparse_columns(rows: list[Integers], values: list[np.ndarray], height: int) -> Any:
    """From the rows and the values of each column."""
    from scipy.sparse import csc_matrix  # LightGBM takes this, and not an array

    starts = np.cumsum([0, *map(len, rows)])
    kind = np.int32 if max(starts[-1], height) < 2**31 else np.int64
    parts = np.concatenate(values), np.concatenate(rows, dtype=kind), starts.astype(kind)
    return csc_matrix(parts, (height, len(rows))).tocsr()


def outer_products(matrix: Any, factors: Floats, step: int = 1) -> Floats:
    """The sum of v v', where each v is the sum of `step` consecutive rows, each row times its factor."""
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    starts = np.ascontiguousarray(matrix.indptr[::step])
    half = np.zeros((matrix.shape[1],) * 2)
    _add_pairs(starts, matrix.indices, values, half)
    return half + half.T


@kernel
def _add_pairs(starts: np.ndarray, columns: np.ndarray, values: Floats, half: Floats) -> None:
    for vector in range(len(starts) - 1):
        own, data = columns[starts[vector] : starts[vector + 1]], values[starts[vector] : starts[vector + 1]]
        for first in range(len(own)):
            line, value = half[own[first]], data[first]
            for second in range(first):
                line[np.uint32(own[second])] += value * data[second]
            line[own[first]] += value * value / 2
