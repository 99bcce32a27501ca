import numpy as np
import polars as pl
import pytest
from store.kinds import KINDS, MODES, fitted, population

import choicelab as cl


def close(found, expected, tolerance=1e-12):
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_a_choice_in_input_order_and_weighted_shares(kind):
    table = population().sample(fraction=1, shuffle=True, seed=0)
    expected, forecast = fitted(kind).probabilities(table), cl.predict(fitted(kind), table, chunk=250)
    assert forecast.probabilities.columns == [f"p_{mode}" for mode in MODES]
    close(forecast.probabilities, expected, 1e-6)
    close(forecast.shares["base"], np.average(expected, axis=0, weights=table["weight"]), 1e-6)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_long_table_gives_its_choices_as_they_first_appear(long_fit, long_table, shuffle, tmp_path):
    table = long_table.sample(fraction=1, shuffle=True, seed=0) if shuffle else long_table.reverse()
    table.write_csv(tmp_path / "long.csv")
    order = table["individual"].unique(maintain_order=True).to_numpy() - 1
    found = cl.predict(long_fit, tmp_path / "long.csv", chunk=101).probabilities
    close(found, long_fit.probabilities(long_table).to_numpy()[order])
    assert (found["p_air"] == 0).sum() == 30


@pytest.mark.parametrize("kind", ["logit", "network"])
@pytest.mark.parametrize(
    ("changes", "by_hand"),
    [
        ("fare = fare * 2", {"fare": pl.col("fare") * 2}),
        ("cost[bus] = cost * 2", {"fare": pl.col("fare") * 2}),
        ("time[bus, walk] = time + 1", {name: pl.col(name) + 10 for name in ("time_bus", "time_walk")}),
        (["fare = fare + 1", "cost = cost * 2"], {"fare": pl.col("fare") * 2 + 2, "fuel": pl.col("fuel") * 2}),
        ("purpose = 'work'", {"purpose": pl.lit("work")}),
        ("has_car = 0", {"has_car": 0}),
        ("available[car] = available and fuel < 2", {"has_car": pl.col("has_car") * (pl.col("fuel") < 2)}),
    ],
)
def test_a_scenario_is_the_table_changed_by_hand(kind, changes, by_hand):
    fit, table = fitted(kind), population()
    found, expected = cl.predict(fit, table, changes=changes), cl.predict(fit, table.with_columns(**by_hand))
    close(found.probabilities, expected.probabilities, 1e-6)
    close(found.shares["scenario"], expected.shares["base"], 1e-6)
    close(found.shares["change"], expected.shares["base"] - cl.predict(fit, table).shares["base"], 1e-6)


def test_a_scenario_on_a_long_table(long_fit, long_table):
    dearer = long_table.with_columns(gcost=pl.col("gcost") + 20 * (pl.col("mode") == "car"))
    found = cl.predict(long_fit, long_table, changes=["gcost[car] = gcost + 20", "available[bus] = 0"])
    close(found.probabilities, long_fit.probabilities(dearer.filter(pl.col("mode") != "bus")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("fare * 2", "name = expression"),
        ("fair = 2", 'Did you mean "fare"'),
        ("cost[tram] = 2", "not an alternative"),
        ("fare[bus] = 2", "Leave the brackets out"),
        ("available = 0", "available"),
        ("available[car] = 1", "time_car"),
    ],
)
def test_a_bad_change_is_explained(change, message):
    with pytest.raises(cl.InputError, match=message):
        cl.predict(fitted("logit"), population(), changes=change)


def test_a_change_that_the_model_cannot_see_is_noted():
    assert "changes no share" in cl.predict(fitted("logit"), population(), changes="trip = 1").notes[-1]


def test_segments_and_another_weight():
    table = population().with_columns(people=pl.col("trip") % 3)
    shares = cl.predict(fitted("logit"), table, by=["purpose", "fare > 2"], weight="people", chunk=70).shares
    for variable, segment, rows in [
        ("purpose", "work", table["purpose"] == "work"),
        ("fare > 2", "1", table["fare"] > 2),
    ]:
        own, found = table.filter(rows), shares.filter(variable=variable, segment=segment)
        close(found["base"], np.average(fitted("logit").probabilities(own), axis=0, weights=own["people"]))
        close(found["weight"], [own["people"].sum()] * 3, 1e-9)


def test_missing_weight_stops_unless_another_is_named():
    table = population().drop("weight")
    with pytest.raises(cl.InputError, match=r'(?s)no column "weight".*--weight 1'):
        cl.predict(fitted("logit"), table)
    with pytest.raises(cl.InputError, match='no column "weight"'):
        cl.calibrate(fitted("logit"), table, {"bus": 0.3, "car": 0.3})
    forecast = cl.predict(fitted("logit"), table, weight="1")
    close(forecast.shares["base"], forecast.probabilities.mean().row(0))


def test_zero_weights_stop():
    with pytest.raises(cl.InputError, match="every weight is zero"):
        cl.predict(fitted("logit"), population().with_columns(weight=0))


def test_intervals_agree_with_a_parametric_bootstrap():
    fit, table = fitted("logit"), population()
    shares = cl.predict(fit, table, changes="fare = fare * 2", chunk=250).shares
    cases = [fit.read(table), fit.read(table.with_columns(pl.col("fare") * 2))]
    draws = np.random.default_rng(0).multivariate_normal(fit.estimate.theta, fit.estimate.covariances.preferred, 600)
    base, scenario = (
        np.array([case.weights @ np.exp(fit.at(theta).log_probabilities(case)) / len(case) for theta in draws])
        for case in cases
    )
    for name, values in {"base": base, "scenario": scenario, "change": scenario - base}.items():
        width = (shares[f"{name}_high"] - shares[f"{name}_low"]).to_numpy()
        np.testing.assert_allclose(width, 2 * 1.96 * values.std(axis=0), rtol=0.1)


def test_a_classifier_has_no_intervals():
    assert "base_low" not in cl.predict(fitted("ridge"), population()).shares.columns


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_the_command(cli, name, tmp_path):
    fitted("logit").save(model := tmp_path / "model")
    population().write_csv(table := tmp_path / "people.csv")
    words = ("predict", model, table, "--out", tmp_path / name, "--set", "fare = 0", "--by", "purpose", "--chunk", 99)
    assert len(cli(*words, "--json").json["shares"]) == 12
    written = (pl.read_csv if name == "p.csv" else pl.read_parquet)(tmp_path / name)
    close(written, fitted("logit").probabilities(population().with_columns(fare=0)))
    assert "By purpose" in cli(*words).out
    assert "is the input" in cli("predict", model, table, "--out", table).err
    assert ".csv or .parquet" in cli("predict", model, table, "--out", tmp_path / "p.txt").err
