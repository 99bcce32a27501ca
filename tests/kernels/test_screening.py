"""The compiled passes over values, against their definitions in NumPy."""

import numpy as np
import pytest

from choicelab.kernels import screening
from choicelab.kernels.columns import locate, read
from choicelab.kernels.compile import kernel

SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-9, -1, 0.5, 1e6, 40.0]


def generate_values(generator, is_integer):
    row_count = int(generator.integers(1, 3000))
    values = generator.integers(1, 4, row_count) * 1.0 if is_integer else generator.uniform(1, 9, row_count)
    special_rows = generator.integers(row_count, size=generator.choice([0, 1, 5, row_count]))
    values[special_rows] = generator.choice(SPECIAL_VALUES, len(special_rows))
    return values, generator.random(row_count) < generator.choice([0.5, 1.0])


def generate_bounds(generator):
    if generator.random() < 0.3:
        return screening.Bounds(generator.choice([0.0, 1.0]), 3.0, is_integer=True)
    min_valid, min_near, min_valid_magnitude, min_scale = generator.choice(
        [[-30, -7, 0, 0], [0, 0, 0.1, 0.6], [0.2, 0.7, 0, 0]]
    )
    return screening.Bounds(min_valid, 50, min_valid_magnitude, False, min_near, 17, min_scale, 35, 0.4, 45)


@pytest.mark.parametrize("seed", range(60))
def test_counts_match_their_definitions(seed):
    generator = np.random.default_rng(seed)
    bounds = generate_bounds(generator)
    values, mask = generate_values(generator, bounds.is_integer)
    magnitudes = np.abs(values)
    is_known = np.isfinite(values)
    is_nonzero = is_known & ((values != 0) | bounds.is_integer)
    is_invalid = (values < bounds.min_valid) | (values > bounds.max_valid)
    is_invalid |= (values > 0) & (values < bounds.min_valid_magnitude)
    is_invalid = is_known & (is_invalid | (bounds.is_integer & (np.floor(values) != values)))
    is_far = is_known & ~is_invalid & ((values < bounds.min_near) | (values > bounds.max_near))
    is_off_scale = is_nonzero & (((values > 0) & (values < bounds.min_scale)) | (magnitudes > bounds.max_scale))
    is_unseen = is_off_scale & ((magnitudes < bounds.min_seen_magnitude) | (magnitudes > bounds.max_seen_magnitude))
    expected = np.array(
        [np.ones(len(values), bool), is_nonzero, ~is_known, is_invalid, is_far, is_off_scale, is_unseen]
    )

    counts = np.zeros((1, screening.STATUS_COUNT), np.int64)
    bound_rows = np.array([bounds.to_row()], float)
    screening.count_statuses(locate([values, mask]), np.zeros(1, np.int64), len(values), bound_rows, counts)
    assert counts[0].tolist() == (expected & mask).sum(axis=1).tolist()
    for status in range(screening.STATUS_COUNT):
        assert (screening.mark_status(values, bound_rows, 0, status) == expected[status]).all()


@pytest.mark.parametrize("seed", range(20))
def test_measures_match_numpy(seed):
    generator = np.random.default_rng(seed)
    values, mask = generate_values(generator, seed % 2)
    pointers = locate([values, mask])
    ranges = [(0, len(values) // 2), (len(values) // 2, len(values))]
    parts = [screening.measure_columns(pointers, np.zeros(1, np.int64), 1, *rows, 1) for rows in ranges]
    (measures,) = screening.Measures.from_parts(np.array(parts))
    finite = values[mask & np.isfinite(values)]
    logs = np.log(np.abs(finite[finite != 0]))
    counts = (mask.sum(), len(finite), len(logs), np.count_nonzero(finite % 1), len(logs))
    expected = (*counts, logs.sum(), logs @ logs, finite.min(), finite.max(), np.exp(logs.min()))
    assert measures == pytest.approx(expected)


@kernel
def read_column(pointers, out):
    read(pointers, 0, 0, out)


def test_integers_are_converted_as_numpy_converts_them():
    generator = np.random.default_rng(0)
    integers = generator.integers(-(2**63), 2**63, 5000) >> generator.integers(0, 64, 5000)
    read_column(locate([integers]), converted := np.empty(len(integers)))
    is_exact = np.abs(integers) < 2**52
    assert (converted[is_exact] == integers[is_exact]).all()
    np.testing.assert_allclose(converted, integers, rtol=3e-16)
