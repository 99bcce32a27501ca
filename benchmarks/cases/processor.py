"""The headline cases without AVX-512, and each kernel beside as many multiply-adds in one large BLAS product.

A large product is as near as any program comes to the processor's peak, so the ratio is the share of that peak.
"""

import os
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from benchmarks import tables
from benchmarks.harness import CASES, add

SIDE = 1500


def blas(multiply_adds, precision):
    depth = round(multiply_adds / SIDE**2)
    left, right, out = (np.ones(shape, precision) for shape in [(SIDE, depth), (depth, SIDE), (SIDE, SIDE)])
    return lambda: np.matmul(left, right, out=out).size and None


def network_work(widths, rows):
    """Forward and the gradient for each layer, and backward for all but the first."""
    sizes = [(inputs + 1) * outputs for inputs, outputs in pairwise(widths)]
    return rows * (3 * sum(sizes) - sizes[0])


def repeated(function, times):
    from choicelab.parallel import using_jobs

    def run():
        with using_jobs(1):
            for _ in range(times):
                function()

    return run


def logit():
    from choicelab.data.specification import Specification
    from choicelab.estimation.logit import LogitLikelihood

    choices = tables.as_choices(*tables.classification(50_000, 100, 2))
    likelihood = LogitLikelihood(Specification.learn(None, choices).design(choices), choices.chosen)
    return repeated(partial(likelihood.evaluate, np.zeros(101)), 10)


def mixed():
    from choicelab.data.specification import Specification
    from choicelab.estimation.likelihood import Panel
    from choicelab.estimation.mixed import MixedLikelihood, Rejected
    from choicelab.estimation.mixing import Mixing

    arrays = tables.simulated(2000, 12, 4, 6, 6)
    choices = arrays.choices()
    design, panel = (
        Specification.learn(arrays.utility(), choices).design(choices),
        Panel.of(choices.persons, choices.weights),
    )
    mixing = Mixing(np.arange(6), ("normal",) * 6, tuple((row, row) for row in range(6)))
    draws = np.random.default_rng(0).normal(size=(32, 6, 1024))
    likelihood = MixedLikelihood(
        design, Rejected.of(design, choices.chosen, panel, mixing.columns), panel, mixing, draws
    )
    return repeated(partial(likelihood.evaluate, np.full(12, 0.3)), 2)


def neighbours():
    from choicelab.estimation.neighbours import neighbour_counts

    matrix, labels = tables.classification(33_000, 40, 6)
    known, queries = np.split(matrix.astype(np.float32), [30_000])
    return repeated(partial(neighbour_counts, known, labels[:30_000], np.ones(30_000), queries, [25], 6), 1)


HEADLINES = ("network-paper", "mixed-swissmetro", "mixed-electricity", "logit-million")
FOUND = np.show_config(mode="dicts")["SIMD Extensions"].get("found", ())
if {"AVX512F", "X86_V4"} & set(FOUND) or "NPY_DISABLE_CPU_FEATURES" in os.environ:  # as it is while they run
    for name in [name for name in CASES if name.startswith(HEADLINES)]:
        CASES[f"avx2-{name}"] = replace(CASES[name], name=f"avx2-{name}", job=f"{name} without AVX-512", avx2=True)

# A mixed logit has 13 multiply-adds for each rejected alternative and draw, and its exponential counts as 12 more.
for name, job, side, work, precision in [
    (
        "network-paper",
        "The whole of network-paper-100",
        CASES["network-paper-100"].ours,
        network_work([100, 15, 5, 2], 750_000),
        np.float32,
    ),
    (
        "network-wide",
        "The whole of network-wide",
        CASES["network-wide"].ours,
        network_work([40, 256, 256, 5], 100_000),
        np.float32,
    ),
    ("mixed", "Mixed logit's likelihood and gradient, 6 random terms", mixed, 2 * 24_000 * 3 * 1024 * 25, np.float32),
    ("logit", "Logit's likelihood and Hessian, 100 variables", logit, 10 * 50_000 * (101 * 102 // 2 + 202), np.float64),
    ("knn", "KNN's search, 40 features", neighbours, 30_000 * 3000 * 41, np.float32),
]:
    add(f"peak-{name}", job, side, partial(blas, work, precision), "numpy", "one BLAS product", one_core=True)
