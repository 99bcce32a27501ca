"""Ordinary mistakes in data, each through Python and through the command line."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import choicelab as cl

UTILITY = "asc[rail, car] + b_time * time"


def put(table, name, positions, value):
    hit = pl.int_range(pl.len()).is_in(list(positions))
    return table.with_columns(pl.when(hit).then(pl.lit(value)).otherwise(name).alias(name))


def numbers(result):
    return [result["log_likelihood"], *(row[key] for row in result["parameters"] for key in ("estimate", "se"))]


def drivers(trips):
    return np.flatnonzero(trips["mode"] == 3)[:2].tolist()


@pytest.mark.parametrize("rule", ["has_car", "has_{alt} == 1", "offered", "has_car or alternative == 'bus'"])
@pytest.mark.parametrize("keep", [{}, {"keep": 'area == "north" or(age > 0)'}])
def test_chosen_but_unavailable(fit, trips, wide, rule, keep):
    wide["alternatives"]["car"]["available"] = rule
    wide["variables"]["offered"] = {"car": "min(has_car, 1)"}
    first, second = drivers(trips)
    table = put(trips, "has_car", [first, second], 0)
    assert f'2 rows the chosen alternative "car" is unavailable (rows {fit.row(first)}, ' in fit.refusal(table, wide)
    assert fit(table, wide | fit.remedy("keep", table, wide | keep))["choices"] == 298


@pytest.mark.parametrize("named", [False, True])
def test_chosen_but_unavailable_in_a_long_table(fit, rows, long, named):
    cars = np.flatnonzero((rows["alt"] == "car") & (rows["picked"] == 1))[:2]
    table = put(rows.with_columns(open=1), "open", cars, 0)
    if named:
        table = table.with_columns(picked=pl.col("alt").filter(pl.col("picked") == 1).first().over("case"))
    long["alternatives"] = {"bus": {}, "rail": {}, "car": {"available": "open"}}
    assert fit(table, long | fit.remedy("keep", table, long))["choices"] == 298


@pytest.mark.parametrize("codes", [[0], [0, 9], range(10, 50)])
def test_a_code_that_is_no_alternative(fit, trips, wide, codes):
    for position, code in enumerate(codes):
        trips = put(trips, "mode", [position], code)
    assert "which is no alternative" in fit.refusal(trips, wide)
    assert fit(trips, wide | fit.remedy("keep", trips, wide))["choices"] == 300 - len(codes)


def test_a_label_with_a_quote_in_a_remedy(fit, trips, wide):
    table = put(trips.with_columns(pl.col("mode").cast(str)), "mode", [4], "don't know")
    assert fit(table, wide | fit.remedy("keep", table, wide))["choices"] == 299


def test_a_negative_choice_is_not_taken_for_an_alternative(fit, trips):
    table, settings = put(trips, "mode", [3], -1), {"choice": "mode"}
    assert fit(table, settings | fit.remedy("keep", table, settings, "asc[2, 3]"), "asc[2, 3]")["choices"] == 299


def test_long_tables_with_no_two_or_repeated_chosen_rows(fit, rows, long):
    first = np.flatnonzero(rows["case"] == 0)
    assert f"1 situation has no chosen row (rows {fit.row(0)}" in fit.refusal(put(rows, "picked", first, 0), long)
    assert "1 situation has more than one chosen row" in fit.refusal(put(rows, "picked", first, 1), long)
    assert "1 row cannot be told from another" in fit.refusal(pl.concat([rows, rows[:1]]), long)


def test_everything_binds_by_name(fit, trips, wide, rows, long):
    clean = approx(numbers(fit(trips, wide)), rel=1e-6)
    assert numbers(fit(trips.sample(fraction=1, shuffle=True, seed=0)[::, ::-1], wide)) == clean
    scrambled = rows.sample(fraction=1, shuffle=True, seed=0).with_columns(pl.col("case") * 7919 % 1009)
    assert numbers(fit(scrambled, long)) == clean
    labels = pl.col("mode").replace_strict({1: " Bus", 2: "RAIL", 3: "car "}, return_dtype=pl.String)
    assert numbers(fit(trips.with_columns(labels), wide)) == clean
    for alternative in wide["alternatives"].values():
        alternative["code"] -= 1
    assert numbers(fit(trips.with_columns(pl.col("mode") - 1), wide)) == clean


def test_unequal_panels_in_any_order(fit, trips, wide):
    table = trips.with_columns(who=np.random.default_rng(0).integers(0, 70, 300))
    settings = wide | {"person": "who"}
    assert numbers(fit(table, settings)) == approx(numbers(fit(table.sort("who", descending=True), settings)), rel=1e-6)


def test_empty_cells_of_an_unavailable_alternative_have_no_effect(fit, trips, wide):
    table = put(trips, "time_car", np.flatnonzero(trips["has_car"] == 0), None)
    assert numbers(fit(table, wide)) == approx(numbers(fit(trips, wide)))


def test_an_empty_choice_is_left_out_and_counted(fit, trips, wide):
    result = fit(put(trips, "mode", [5, 6], None), wide)
    assert result["choices"] == 298
    assert "Left out 2 choices with an empty choice" in result["said"]


def test_an_empty_cell_in_a_utility_stops_until_a_rule_is_given(fit, trips, wide):
    table, utility = put(put(trips, "time_bus", [7], None), "age", [9], None), UTILITY + " + b[car] * age"
    assert f'"time_bus" is empty, and the term "b_time * time" needs it for "bus" (row {fit.row(7)})' in fit.refusal(
        table, wide
    )
    table = put(table, "age", drivers(trips), None)
    for _ in range(2):
        wide |= fit.remedy("missing", table, wide, utility)
    assert fit(table, wide, utility)["choices"] == 300


def test_an_empty_feature_is_filled_and_flagged(fit, trips, wide):
    result = fit(put(trips, "age", range(0, 300, 5), None), wide, None)
    assert result["choices"] == 300
    assert "b_age[car, missing]" in [row["name"] for row in result["parameters"]]


@pytest.mark.parametrize("name", ["age", "time_bus"])
def test_a_single_empty_feature_cell_is_no_separation(fit, trips, wide, name):
    assert "Empty cells in the features are filled" in fit(put(trips, name, [0], None), wide, None)["said"]


def test_an_empty_availability_cell(fit, trips, wide):
    table = put(trips, "has_car", drivers(trips), None)
    wide["alternatives"]["car"] |= fit.remedy("available", table, wide)
    assert numbers(fit(table, wide)) == approx(numbers(fit(trips, wide)))


@pytest.mark.parametrize(("key", "value"), [("weight", -1), ("weight", None), ("weight", np.inf), ("person", None)])
def test_a_bad_weight_or_id(fit, trips, wide, key, value):
    table, settings = put(trips.with_columns(odd=pl.col("age") * 1.0), "odd", [3], value), wide | {key: "odd"}
    assert fit(table, settings | fit.remedy("keep", table, settings))["choices"] == 299


def test_a_household_id_becomes_the_group_unless_turned_off(fit, trips, wide):
    table = trips.with_columns(household_id=np.arange(300) // 5)
    guessed, off = fit(table, wide), fit(table, wide | {"group": False})
    assert '"household_id" repeats like the id' in guessed["said"]
    assert numbers(guessed) == approx(numbers(fit(table, wide | {"group": "household_id"})))
    assert numbers(off) == approx(numbers(fit(trips, wide)))
    assert numbers(off) != approx(numbers(guessed))


def test_row_ids_and_give_aways_are_no_features(fit, trips, wide):
    result = fit(trips.with_columns(line=np.arange(300), parked=(pl.col("mode") == 3) * 2.5), wide, None)
    assert numbers(result) == approx(numbers(fit(trips, wide, None)))
    assert 'is an id: "line"' in result["said"]
    assert 'gives the choice away: "parked"' in result["said"]


def test_the_unit_of_weights_does_not_matter(fit, trips, wide):
    table = trips.with_columns(w=pl.col("age") / 50, big=pl.col("age") * 20)
    assert numbers(fit(table, wide | {"weight": "w"})) == approx(numbers(fit(table, wide | {"weight": "big"})))


def test_a_stray_word_stops_with_its_row(fit, trips, wide):
    table = put(trips.with_columns(pl.col("time_bus").cast(str)), "time_bus", [11], "unknown")
    message = fit.refusal(table, wide | {"missing_codes": [-1]})
    assert f'column "time_bus" (row {fit.row(11)}): "unknown"' in message
    assert 'missing_codes = [-1, "unknown"]' in message
    assert fit(table, wide | {"missing_codes": [-1, "unknown"], "missing": "drop_rows"})["choices"] == 299


def test_numbers_with_units_are_numbers(fit, trips, wide):
    result = fit(trips.with_columns(pl.col("^time_.*$").cast(str) + " min"), wide)
    assert numbers(result) == approx(numbers(fit(trips, wide)))
    assert '"time_bus" is read as numbers' in result["said"]


def test_an_alternative_and_a_category_that_a_fold_lacks(trips, cli, tmp_path):
    table = put(put(trips, "mode", [0], 4), "area", [1], "island")
    table.write_csv(tmp_path / "t.csv")
    run = cli("compare", tmp_path / "t.csv", "--choice", "mode", "--models", "logit,shares", "--folds", 2, "--json")
    result = cl.compare(cl.Choices(table, choice="mode"), ["logit", "shares"], folds=2).to_dict()
    for document in (run.json, result):
        assert [0 < model["cross_entropy"] < 2 for model in document["models"]] == [True, True]
    assert "Few chose 4 (1)" in run.err


@pytest.fixture(params=["python", "command"])
def predict(request, trips, wide, tmp_path, cli, caplog):
    fitted = cl.Logit(UTILITY + " + b[car] * area").fit(cl.Choices(trips, **wide))

    def run(table):
        if request.param == "python":
            return np.asarray(fitted.probabilities(table)), caplog.text
        fitted.save(tmp_path / "m.choicelab")
        table.write_csv(tmp_path / "new.csv")
        done = cli("predict", tmp_path / "m.choicelab", tmp_path / "new.csv", "--out", tmp_path / "p.csv")
        if done.code == 2:
            raise cl.InputError(done.err)
        return pl.read_csv(tmp_path / "p.csv").select("^p_.*$").to_numpy(), done.err + done.out

    return run


def test_new_data_bind_by_name_and_need_availability(predict, trips):
    assert predict(trips.drop("mode")[::, ::-1])[0] == approx(predict(trips)[0])
    with pytest.raises(cl.InputError, match='no column "has_car"'):
        predict(trips.drop("has_car"))


def test_new_data_unlike_the_training_data_are_counted(predict, trips):
    probabilities, said = predict(put(put(trips, "area", [0, 1], "west"), "time_bus", [2, 3, 4], 900.0))
    assert probabilities.sum(axis=1) == approx(1, abs=1e-5)
    assert 'In 2 rows "area" has a category' in said
    assert "In 3 rows the data lie far outside" in said


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("cp1252"),
        lambda text: ("sep=;\n" + text.replace(",", ";")).encode(),
        lambda text: ("Survey of trips\n\n" + text.replace("\n", "\n\n", 5)).encode(),
        lambda text: text.replace(",\n", ",NA\n", 5).replace(",\n", ",.\n").encode(),
        lambda text: text.replace("None", " NONE ", 9).encode(),
    ],
)
def test_files_as_people_save_them(cli, tmp_path, trips, spoil):
    table = put(trips.with_columns(pl.col("area").replace({"north": "None", "east": "Zürich"})), "age", range(30), None)
    table = table.select("mode", "time_bus", "area", "age")
    (tmp_path / "t.csv").write_bytes(spoil(table.write_csv()))
    clean = cl.Logit().fit(cl.Choices(table, choice="mode")).to_dict()
    assert numbers(cli("fit", tmp_path / "t.csv", "--choice", "mode", "--json").json) == approx(numbers(clean))
