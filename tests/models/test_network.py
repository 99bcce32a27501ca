import numpy as np
import polars as pl
import pytest
from samples import as_choices, trips
from scipy.special import log_softmax

import choicelab as cl
from choicelab.estimation import network


def by_hand(batch, layers):
    """The network's utilities in plain NumPy and float64."""
    ramps = [
        (batch.inputs[:, int(column)].clip(low, high) - low) / (high - low) - mean
        for column, low, high, mean in batch.ramps
    ]
    padding = np.zeros((len(batch.inputs), -len(ramps) % 4))
    values, count = np.column_stack([*ramps, padding, batch.inputs]), batch.offsets.shape[1]
    for number, layer in enumerate(layers):
        values = (np.maximum(values, 0) if number else values) @ layer[:, :-1].T + layer[:, -1]
    slopes = (values[:, count:] + np.sqrt(values[:, count:] ** 2 + 0.25)) / 2
    return values[:, :count] + batch.offsets + (slopes * batch.terms) @ np.eye(count)[batch.owners]


@pytest.mark.parametrize(
    ("rows", "inputs", "hidden", "alternatives", "terms"),
    [(37, 3, (), 2, 0), (300, 10, (15, 5), 2, 0), (530, 7, (9, 8, 1), 13, 0), (100, 5, (26,), 3, 4)],
)
def test_the_compiled_forward_and_backward_passes_match_numpy(rows, inputs, hidden, alternatives, terms):
    generator = np.random.default_rng(rows)
    chosen, weights = generator.integers(alternatives, size=rows), generator.uniform(0.5, 2, rows)
    offsets = np.where(generator.random((rows, alternatives)) < 0.2, -np.inf, 0).astype(np.float32)
    offsets[np.arange(rows), chosen] = 0
    data = [generator.normal(size=(rows, width)).astype(np.float32) for width in (inputs, terms)]
    ramps = np.array([[0, -1, 0.5, 0.3], [2, 0, 1, 0.4]], np.float32)[:terms]
    batch = network.Batch(data[0], offsets, data[1], np.arange(terms) % alternatives, ramps)
    records, layers = batch.records(chosen, weights), network.initial_weights(batch, hidden, 1)
    np.testing.assert_allclose(
        network.Members.of([layers]).utilities(batch, records, np.arange(rows))[0].T, by_hand(batch, layers), atol=1e-5
    )

    # With weights so small that Adam's epsilon rules, its first step is proportional to the gradient.
    tiny, rate = 1e-9, 1e3
    schedule = network.Schedule(1, rows, rate, 0.0, 0.0, 0.0, 1.0, 1)
    after, _ = network.train(
        batch, batch.records(chosen, weights * tiny), layers, np.arange(rows), np.arange(0), schedule, 0
    )

    def mean_loss(layers):
        return -(weights * log_softmax(by_hand(batch, layers), axis=1)[np.arange(rows), chosen]).mean()

    for number, layer in enumerate(layers):
        step = (layer - after[number]) / (rate * np.sqrt(0.001)) * 1e-8 / tiny
        for _ in range(3):
            direction = generator.normal(size=layer.shape) * (layer != 0)
            ahead, behind = (
                mean_loss([*layers[:number], layer + h * direction, *layers[number + 1 :]]) for h in (1e-6, -1e-6)
            )
            assert (step * direction).sum() == pytest.approx((ahead - behind) / 2e-6, rel=0.02, abs=2e-3)


def test_the_default_network_stops_early_and_finds_what_a_logit_cannot():
    x, y = np.random.default_rng(0).normal(size=(2, 1200))
    choices = cl.Choices(
        {"x": x, "y": y, "choice": x * y + np.random.default_rng(1).logistic(size=1200) / 3 > 0}, choice="choice"
    )
    result = cl.compare(choices, ["logit", "network"], holdout=0.4)
    assert result.verdict.tied == ("network",)
    assert result.trials[0]["network"].tuned["epochs"] < 300


def test_a_hybrid_keeps_its_signs_even_when_the_data_disagree():
    table = trips(300, cost=+0.8)
    fit = cl.Hybrid(hidden=16).fit(as_choices(table))
    base = fit.probabilities(table)["bus"]
    for factor in (1.01, 1.5, 30):
        assert (
            fit.probabilities(table.with_columns(pl.col("fare") * factor), extrapolate="fare")["bus"] <= base + 1e-7
        ).all()
    assert cl.audit(cl.Network(hidden=16).fit(as_choices(table)), table).wrong_sign > 0.9


def test_a_hybrid_never_shows_its_network_what_is_derived_from_a_signed_variable():
    variables = {"time": "time_{alt}", "cost": {"bus": "fare", "car": "fuel"}, "root": "sqrt(cost)"}
    choices = as_choices(trips(cost=+0.8), variables=variables, features=["time", "cost", "root", "income"])
    assert cl.audit(cl.Hybrid(hidden=8, members=1).fit(choices), choices).wrong_sign == 0


def test_a_hybrid_needs_signs():
    with pytest.raises(cl.InputError, match="behaviour"):
        cl.Hybrid().fit(as_choices(trips(), behaviour={}))
