"""Many categories take sparse paths, which must give what the dense ones give."""

import numpy as np
import polars as pl
import pytest
from samples import SETTINGS, UTILITY, as_choices, trips

import choicelab as cl
from choicelab.data.encoding import Encoding
from choicelab.data.specification import Specification
from choicelab.estimation.sparse_logit import SparseLogitLikelihood, logit_likelihood

RANDOM = np.random.default_rng(0)
TABLE = trips(1500, 4).with_columns(
    w=RANDOM.uniform(0.5, 2, 6000),
    line_bus=RANDOM.integers(60, size=6000),
    line_car=RANDOM.integers(60, size=6000),
    line_walk=RANDOM.integers(60, size=6000),
    zone=RANDOM.integers(20, size=6000),
)
TABLE = TABLE.with_columns(
    zone=pl.when((pl.col("mode") == "bus") & (pl.col("id") % 2 == 0)).then(pl.col("zone") // 2).otherwise("zone")
)
KEYS = {
    "variables": SETTINGS["variables"] | {"line": "line_{alt}"},
    "features": ["time", "income", "zone", "line"],
    "categorical": ["zone", "line"],
    "weight": "w",
}
CHOICES = as_choices(TABLE, **KEYS)


def both_ways(model, monkeypatch):
    sparse = model.fit(CHOICES)
    monkeypatch.setattr("choicelab.data.encoding.sparse_pays", lambda *_: False)
    monkeypatch.setattr("choicelab.estimation.sparse_logit.sparse_pays", lambda *_: False)
    return sparse, model.fit(CHOICES)


@pytest.mark.parametrize("options", [{}, {"nests": {"motor": ["bus", "car"]}}, {"fixed": {"b_cost": -0.5}}])
def test_the_sparse_logit_has_the_dense_ones_estimates_and_errors(options, monkeypatch):
    utility = f"{UTILITY} + b_zone[car, walk] * zone + b_line * line + b_slow[bus, car, walk] * time * zone"
    design = Specification.learn(utility, CHOICES).design(CHOICES)
    assert isinstance(logit_likelihood(design, CHOICES.chosen), SparseLogitLikelihood)
    sparse, dense = both_ways(cl.Logit(utility, **options), monkeypatch)
    for column in ("estimate", "se", "se_classical", "se_robust"):
        np.testing.assert_allclose(sparse.parameters[column], dense.parameters[column], rtol=1e-4, atol=1e-6)


def test_the_compact_matrix_is_the_matrix():
    encoding = Encoding.learn(CHOICES)
    compact, origin = encoding.compact(CHOICES)
    np.testing.assert_allclose(compact.toarray() + origin, encoding.matrix(CHOICES), atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        cl.Ridge(),
        cl.Lasso(),
        cl.Tree(depth=4, leaf=100),
        cl.Forest(trees=40, smoothing=4),
        cl.Boosting(rounds=20, feature_share=1),
    ],
    ids=lambda model: model.kind,
)
def test_a_classifier_learns_the_same_from_the_sparse_matrix(model, monkeypatch):
    sparse, dense = both_ways(model, monkeypatch)
    assert sparse.log_likelihood == pytest.approx(dense.log_likelihood, rel=0.01 if model.kind == "forest" else 1e-3)
    if model.kind in ("ridge", "lasso", "tree"):
        np.testing.assert_allclose(sparse.probabilities(TABLE), dense.probabilities(TABLE), atol=3e-3)
