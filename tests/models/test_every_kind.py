"""One battery that every kind of model must pass."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from samples import MODES, QUICK, as_choices, trips

import choicelab as cl
from choicelab.models.base import loss
from choicelab.models.registry import KINDS

TABLE, NEW = trips(), trips(400, seed=1)
every_kind = pytest.mark.parametrize("name", QUICK)


@cache
def fitted(name):
    return QUICK[name].fit(as_choices(TABLE))


def predicted(fit, table=NEW):
    return fit.probabilities(table).to_numpy()


def test_the_battery_covers_the_registry():
    assert {model.kind for model in QUICK.values()} == set(KINDS)


@every_kind
def test_probabilities_sum_to_one_and_are_zero_only_where_unavailable(name):
    table = fitted(name).probabilities(NEW.drop("mode", "id"))
    assert table.columns == list(MODES)
    np.testing.assert_allclose(table.to_numpy().sum(axis=1), 1, atol=1e-12)
    assert ((table["car"] > 0) == (NEW["has_car"] == 1)).all()
    assert table["bus"].min() > 0


@every_kind
def test_learns_more_than_the_shares(name):
    new = as_choices(NEW)
    gain = loss(fitted("shares").log_probabilities(new), new) - loss(fitted(name).log_probabilities(new), new)
    assert gain == 0 if name == "shares" else gain > 0.06


@every_kind
def test_the_order_of_rows_and_columns_is_irrelevant(name):
    shuffled = TABLE.sample(fraction=1, shuffle=True, seed=3).select(reversed(TABLE.columns))
    np.testing.assert_allclose(predicted(QUICK[name].fit(as_choices(shuffled))), predicted(fitted(name)), atol=1e-4)


@every_kind
def test_a_prediction_does_not_depend_on_the_other_rows(name):
    alone = np.vstack([predicted(fitted(name), NEW[row : row + 1]) for row in (0, 77, 1999)])
    np.testing.assert_allclose(alone, predicted(fitted(name))[[0, 77, 1999]], atol=1e-12)


@every_kind
def test_the_number_of_threads_is_irrelevant(name):
    assert (predicted(QUICK[name].fit(as_choices(TABLE), jobs=1)) == predicted(fitted(name))).all()


@every_kind
def test_data_of_unavailable_alternatives_have_no_effect(name):
    filled = [table.with_columns(pl.col("time_car", "fuel").fill_nan(-999)) for table in (TABLE, NEW)]
    np.testing.assert_allclose(
        predicted(QUICK[name].fit(as_choices(filled[0])), filled[1]), predicted(fitted(name)), atol=1e-9
    )


@every_kind
def test_weights_count_but_their_unit_does_not(name):
    walker = (pl.col("mode") == "walk").mean().over("id") > 0.5
    table = TABLE.with_columns(w=pl.when(walker).then(8.0).otherwise(1.0)).with_columns(big=pl.col("w") * 1024)
    once, scaled = (predicted(QUICK[name].train(as_choices(table, weight=key), 0)) for key in ("w", "big"))
    np.testing.assert_allclose(once, scaled, atol=1e-9)
    assert once[:, 2].mean() > predicted(fitted(name))[:, 2].mean() + 0.03


@pytest.mark.parametrize(
    "model",
    [QUICK["shares"], QUICK["logit"], QUICK["nested"], cl.Ridge(penalty=0), cl.Lasso(penalty=0)],
    ids=lambda model: model.kind,
)
def test_a_weight_of_two_is_a_repeated_row(model):
    weighted = as_choices(TABLE.with_columns(w=1 + (pl.int_range(pl.len()) < 200)), weight="w")
    repeated = as_choices(pl.concat([TABLE, TABLE[:200]]))
    np.testing.assert_allclose(predicted(model.fit(weighted)), predicted(model.fit(repeated)), atol=2e-3)


@every_kind
def test_an_alternative_that_nobody_chose_keeps_a_small_probability(name):
    walking = predicted(QUICK[name].train(as_choices(TABLE.filter(pl.col("mode") != "walk")), 0))[:, 2]
    assert walking.min() > 0
    assert walking.mean() < 0.1


@every_kind
def test_works_with_every_variable_hidden(name):
    choices = as_choices(TABLE)
    bare = predicted(QUICK[name].train(choices.hide(choices.features), 0))
    assert len(np.unique(bare.round(9), axis=0)) == 2  # with a car and without
    np.testing.assert_allclose(bare.mean(axis=0), predicted(fitted("shares")).mean(axis=0), atol=0.08)


@every_kind
def test_works_on_a_handful_of_choices(name):
    new = as_choices(NEW)
    assert np.isfinite(loss(QUICK[name].train(as_choices(TABLE[:20]), 0).log_probabilities(new), new))
