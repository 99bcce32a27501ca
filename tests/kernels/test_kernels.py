"""The compiled building blocks against NumPy and SciPy."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import special, stats

from choicelab.kernels.columns import summarise
from choicelab.kernels.elementary import exp, log
from choicelab.kernels.normal import density, distribution, quantile
from choicelab.kernels.products import add_inner, multiply
from choicelab.kernels.softmax import log_softmax, softmax
from choicelab.kernels.tiles import WIDEST


def mapped(function):
    @numba.njit
    def run(values):
        for place in range(len(values)):
            values[place] = function(values[place])

    def on_a_copy(values):
        run(values := values.copy())
        return values

    return on_a_copy


@pytest.mark.parametrize(("precision", "widest"), [(np.float32, 87), (np.float64, 708)])
def test_exp(precision, widest):
    x, run = np.linspace(-widest, widest, 100_001, dtype=precision), mapped(exp)
    np.testing.assert_allclose(run(x), np.exp(x.astype(float)), rtol=4 * np.finfo(precision).eps)
    nothing, tiny, one, huge, unknown = run(np.array([-np.inf, -1e4, 0, np.inf, np.nan], precision))
    assert (nothing, tiny, one) == (0, 0, 1)
    assert 1e37 < huge < np.inf
    assert np.isnan(unknown)


def test_log():
    x = np.append(np.geomspace(1e-300, 1e300, 50_001), np.linspace(0.5, 2, 50_001))
    np.testing.assert_allclose(mapped(log)(x), np.log(x), rtol=1e-15)


def test_the_normal_distribution_far_into_its_tail():
    x, p = np.linspace(-36, 9, 20_001), np.append(np.geomspace(1e-290, 0.5, 10_000), np.linspace(0.001, 0.999, 999))
    np.testing.assert_allclose(mapped(density)(x), stats.norm.pdf(x), rtol=1e-12)
    np.testing.assert_allclose(mapped(distribution)(x), special.ndtr(x), rtol=1e-11)
    np.testing.assert_allclose(mapped(quantile)(p), special.ndtri(p), atol=1e-9, rtol=1e-10)


@pytest.mark.parametrize("count", [1, 511, 1300])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_softmax(count, scale):
    random = np.random.default_rng(0)
    utilities = scale * random.normal(size=(4, count))
    utilities[1:][random.random((3, count)) < 0.3] = -np.inf
    probabilities, logsums = softmax(utilities)
    np.testing.assert_allclose(probabilities, special.softmax(utilities, axis=0), atol=1e-15)
    np.testing.assert_allclose(logsums, special.logsumexp(utilities, axis=0), atol=1e-14)
    np.testing.assert_allclose(log_softmax(utilities), special.log_softmax(utilities, axis=0), atol=1e-10)


def test_softmax_of_nothing_is_zero_and_of_nan_is_nan():
    probabilities, logsums = softmax(np.array([[-np.inf, np.nan], [-np.inf, 0]]))
    np.testing.assert_array_equal(probabilities, [[0, np.nan], [0, np.nan]])
    np.testing.assert_array_equal(logsums, [-np.inf, np.nan])


@pytest.mark.parametrize("count", [20, 70_000])
def test_summarise(count):
    random = np.random.default_rng(0)
    data, weights = random.normal(size=(count, 3)) + np.array([0, 1e9, -5]), random.random(count)
    data[[0, 7], 0], data[3, 2] = np.nan, np.inf
    available = random.random((count, 2)) < 0.7
    columns, owners = [*data.T, data[::-1, 1], np.array([2.5])], np.array([-1, 0, 1, -1, 0])
    summary = summarise(columns, owners, available, weights)
    for place, (column, owner) in enumerate(zip(columns, owners, strict=True)):
        values, counts = np.broadcast_to(column, count), available[:, owner] | (owner < 0)
        known = counts & np.isfinite(values)
        mean = np.average(values[known], weights=weights[known])
        deviation = np.sqrt(np.average((values[known] - mean) ** 2, weights=weights[known]))
        assert summary.missing[place] == counts.sum() - known.sum()
        assert (summary.low[place], summary.high[place]) == (values[known].min(), values[known].max())
        assert (summary.mean[place], summary.deviation[place]) == pytest.approx((mean, deviation), abs=1e-5, rel=1e-12)


def test_multiply():
    random, run = np.random.default_rng(0), numba.njit(lambda *arguments: multiply(*arguments))
    for height in range(1, 32):
        a, b = random.normal(size=(height, 7)).astype(np.float32), random.normal(size=(7, 128)).astype(np.float32)
        out = np.full((height + 1, 128), 9, np.float32)
        run(a, b, out, -1.0, 104)
        np.testing.assert_allclose(out[:height, :112], np.maximum(a @ b, -1)[:, :112], atol=1e-5)
        assert (out[height:] == 9).all()
        assert (out[:, 112:] == 9).all()


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_add_inner(precision):
    random, run = np.random.default_rng(0), numba.njit(lambda *arguments: add_inner(*arguments))
    for size in range(1, 15):
        a, b = random.normal(size=(2, size + 3, 40)).astype(precision)
        whole, lower = np.ones((2, size + 3, size + 3), precision)
        run(a, b, whole, size, size, 32, False)
        run(a, b, lower, size, size, 32, True)
        expected = 1 + a[:size, :32] @ b[:size, :32].T
        np.testing.assert_allclose(whole[:size, :size], expected, atol=1e-4)
        np.testing.assert_allclose(np.tril(lower[:size, :size]), np.tril(expected), atol=1e-4)


def test_a_damaged_cache_is_compiled_again(tmp_path):
    code = "from choicelab.kernels.draws import *; print(draw_uniforms(np.ones(1, np.uint64), np.uint64(2)))"

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)

    first = run()
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    second, third = run(), run()
    assert first.stdout == second.stdout == third.stdout
    assert ["Compiling" in each.stderr for each in (first, second, third)] == [True, True, False]


def test_two_processes_that_compile_at_once_keep_their_code_apart(tmp_path):
    source = "from choicelab.kernels.compile import kernel\n@kernel\ndef twice(values):\n    return values[0] * 2\n"
    (tmp_path / "doubling.py").write_text(source)

    def run(kind):
        code = f"import numpy, doubling; print(doubling.twice(numpy.ones(1, '{kind}')))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)

    run("float64")
    (index,) = tmp_path.rglob("*.nbi")
    first = index.read_bytes()
    index.unlink()  # the second process has not seen the first one's entry, which is written last
    run("int64")
    index.write_bytes(first)
    again = run("float64")
    assert (again.stdout, again.stderr) == ("2.0\n", "")


@pytest.mark.skipif(WIDEST == 16, reason="the other tests have used the narrow tiles")
def test_the_tiles_for_a_processor_without_avx_512():
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "multiply or inner", "-p", "no:cacheprovider"]
    assert "3 passed" in subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stdout
