from itertools import permutations

import polars as pl
import pytest
from commute import UTILITY, build_choices, fit_model, generate_commutes, predict_car_share

import choicelab as cl

POPULATION = generate_commutes(seed=1)


@pytest.mark.parametrize("model", ["logit", "ridge"])
def test_every_change_applies_in_any_order(model):
    changes = [
        "cost[car] = cost * 1.2 if income > 50000 else cost",
        "cost_car = cost_car + 1",
        "cost_bus = 0",
        "income = income * 1.5",
    ]
    income = pl.col("income") * 1.5
    cost_car = (pl.col("cost_car") + 1) * pl.when(income > 50_000).then(1.2).otherwise(1)
    expected = predict_car_share(fit_model(model), POPULATION.with_columns(cost_car, income, cost_bus=0))
    for ordered in permutations(changes):
        assert predict_car_share(fit_model(model), POPULATION, "scenario", changes=ordered) == pytest.approx(expected)


def test_changes_to_one_name_compound_in_the_given_order():
    changes = ["cost_bus = cost_bus + 1", "cost_bus = cost_bus / 2"]
    expected = predict_car_share(fit_model(), POPULATION.with_columns((pl.col("cost_bus") + 1) / 2))
    assert predict_car_share(fit_model(), POPULATION, "scenario", changes=changes) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("licence = 'ys'", "\"licence\" is never 'ys'.*no, yes"),
        ("licence = 'ys' if id == 3 else licence", "\"licence\" is never 'ys'"),
        ("licence = 1", '"licence" is 1.*no, yes'),
        ("sex = 'male'", '"sex" has text .male.*1, 2'),
        ("sex = 0", '"sex" is 0.*1, 2'),
        ("cost[car] = cost * 2 if purpose == 'shoping' else cost", "\"purpose\" is never 'shoping'"),
        ("cost[car] = cost * 2 if district == 'nort' else cost", "\"district\" is never 'nort'.*north, south"),
        ("cost[car] = cost * 2 if district == 1 else cost", "\"district\" is never '1'"),
        ("cost[car] = cost * 2 if sex == 'male' else cost", "\"sex\" is never 'male'"),
        ("available[car] = licence == 'Y'", "\"licence\" is never 'Y'"),
        ("cost = cost * 2 if alternative == 'cra' else cost", '"cra" is not an alternative'),
        ("income = income / 1000", 'under the scenario, "income" has values such as'),
        ("cost[car] = cost * 100", 'under the scenario, "cost" has values such as'),
        (["cost_bus = cost_car", "cost_car = cost_bus"], "read one another"),
    ],
)
def test_scenario_that_violates_the_contract_stops(changes, message):
    with pytest.raises(cl.InputError, match=message):
        cl.predict(fit_model(), POPULATION, changes=changes, chunk=400)
    with pytest.raises(cl.InputError, match=message):
        cl.Simulator(fit_model()).draw(POPULATION, "id", changes=changes)


@pytest.mark.parametrize(
    "change",
    [
        "cost = cost * 3",
        "cost = cost * 0.1",
        "cost[bus] = 0",
        "cost[bus] = cost - 3",
        "cost_bus = -0.05",
        "cost_car = cost_car + 10",
    ],
)
def test_ordinary_policy_passes(change):
    assert predict_car_share(fit_model(), POPULATION, "change", changes=change) != 0


def test_label_needs_to_occur_in_only_one_chunk():
    table = POPULATION.sort("district")
    change = "cost[car] = cost * 2 if district == 'south' else cost"
    expected = predict_car_share(fit_model(), table, "change", changes=change)
    assert predict_car_share(fit_model(), table, "change", changes=change, chunk=200) == pytest.approx(expected)
    assert len(cl.Simulator(fit_model()).draw(table[:5], "id", changes=change.replace("south", "west"))) == 5


def test_change_of_availability_as_a_side_effect_is_noted(caplog):
    choices = build_choices(generate_commutes(), alternatives={"bus": {"available": "cost_bus > 0"}, "car": {}})
    fit = cl.Logit(UTILITY).fit(choices)
    change = "cost_bus = 0 if id < 100 else cost_bus"
    (note,) = cl.predict(fit, POPULATION, changes=change, chunk=70).notes
    assert note.startswith('The scenario also makes "bus" unavailable in 100 choices')
    caplog.clear()
    cl.simulate(fit, POPULATION, "id", changes=change)
    cl.Simulator(fit).draw(POPULATION, "id", changes=change)
    assert caplog.text.count(note) == 2
    forecast = cl.predict(fit, POPULATION, changes=[change, "available[bus] = 1"])
    assert forecast.notes == ()
    assert forecast.shares["change"][0] > 0


def test_change_to_the_weight_applies():
    table = POPULATION.with_columns(wt=1.0)
    expected = predict_car_share(fit_model(), table.with_columns(wt=1 + 3 * (pl.col("licence") == "no")), weight="wt")
    share = predict_car_share(fit_model(), table, "scenario", weight="wt", changes="wt = 4 if licence == 'no' else wt")
    assert share == pytest.approx(expected)


def test_change_without_effect_is_noted_among_others():
    (note,) = cl.predict(fit_model(), POPULATION, changes=["cost_bus = 2", "id = 0"]).notes
    assert 'change "id = 0" has no effect' in note


def test_unread_column_named_available_does_not_capture_the_change():
    table = POPULATION.with_columns(available=1)
    assert predict_car_share(fit_model(), table, "scenario", changes="available[car] = 0") == 0
