"""The keys of [data]: keep, missing values, categories, scaling, second tables and the guesses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import choicelab as cl
from choicelab.data.encoding import Encoding
from choicelab.data.table import Table
from choicelab.study import EXAMPLES
from choicelab.validation.plan import Validation

SMALL = {"y": list("abababab"), "x": [1, 2, 9, None, 100, 200, None, 300], "c": list("uvwuuzvw")}


def encoded(features, **settings):
    """The last four rows, as encoded by the first four."""
    choices = cl.Choices(SMALL, choice="y", features=features, **settings)
    encoding = Encoding.learn(choices.take(np.arange(4)))
    return dict(zip(encoding.names, encoding.matrix(choices.take(np.arange(4, 8))).T.tolist(), strict=False))


@pytest.mark.parametrize(
    ("rule", "fill"), [(None, 4), ("mean", 4), ("median", 2), ("zero", 0), (-5, -5), ({"x": 7}, 7)]
)
def test_fills_come_from_training_rows_only(rule, fill):
    assert encoded(["x"], missing=rule, scaling="none") == {"x": [100, 200, fill, 300], "x[missing]": [0, 0, 1, 0]}


def test_random_fills_and_dropping():
    assert encoded(["x"], missing="random", scaling="none")["x"][2] in (1, 2, 9)
    assert list(encoded(["x", "c"], missing="drop_columns")) == ["c[u]", "c[v]", "c[w]"]
    assert cl.Choices(SMALL, choice="y", features=["x"], missing="drop_rows").rows.tolist() == [0, 1, 2, 4, 5, 7]


def test_categories_come_from_training_rows_only():
    assert encoded(["c"], scaling="none") == {"c[u]": [1, 0, 0, 0], "c[v]": [0, 0, 1, 0], "c[w]": [0, 0, 0, 1]}
    assert encoded(["c"], scaling="none", categories="numerical") == {"c": [1, 1.75, 2, 3]}
    assert list(encoded(["x", "c"], categories={"c": "remove"})) == ["x", "x[missing]"]
    assert list(encoded(["x"], categorical="x")) == ["x[1]", "x[2]", "x[9]", "x[missing]"]


def test_scaling_comes_from_training_rows_only():
    assert encoded(["x"])["x"] == approx((np.array([100, 200, 4, 300]) - 4) / np.std([1, 2, 9, 4]), rel=1e-5)


@pytest.mark.parametrize("codes", [[9, 300], {"x": [9, 300]}])
def test_missing_codes(codes):
    assert np.isnan(cl.Choices(SMALL, choice="y", missing_codes=codes).column("x").values).sum() == 4


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10%", "2.5 %", "0", None], [0.1, 0.025, 0, np.nan]),
        (["5 min", "7,5 Min", "10min"], [5, 7.5, 10]),
        (["CHF 5", "CHF 1'200.50"], [5, 1200.5]),
        ([f"{n} furlongs" for n in range(20)], range(20)),
    ],
)
def test_units(cells, expected):
    assert Table.read({"x": cells}).column("x").values == approx(list(expected), nan_ok=True)


def test_mixed_units_stop_and_labels_with_digits_do_not():
    with pytest.raises(cl.InputError, match='"1 h" is not a number in min'):
        Table.read({"x": ["5 min", "1 h", "9 min"]}).column("x")
    for labels in (["1st", "2nd", "3rd"], ["2 door", "4 door"], ["0-5 min", "5-10 min"]):
        assert Table.read({"x": labels}).column("x").levels == tuple(labels)


@pytest.mark.parametrize(
    ("rule", "marked"),
    [
        ("day >= '2024-02-01'", [2, 3, 4, 5]),
        ("year(day) == 2024 and month(day) == 1", [0, 1]),
        ("weekday(day) in (6, 7)", [2, 3]),
        ("'7:00' <= start < '17:30'", [0, 1, 2]),
        ("hour(start) > 17", [3, 4, 5]),
    ],
)
def test_dates_and_times_in_keep_and_test(rule, marked):
    days = ["30.01.2024", "31.01.2024", "03.02.2024", "04.02.2024", "05.02.2024", "06.01.2025"]
    table = {"y": list("ababab"), "day": days, "start": ["7:00", "8:15", "12:00", "17:30", "18:00", "11:00 PM"]}
    assert cl.Choices(table, choice="y", keep=rule).rows.tolist() == marked
    choices = cl.Choices(table, choice="y")
    assert "day" not in choices.features
    assert sorted(Validation(test=rule).splits(choices, 0).pairs[0][1].rows) == marked


@pytest.mark.parametrize("keep", ["alternative != 'rail'", "not slow", "not railway", "alternative in ('bus', 'car')"])
@pytest.mark.parametrize("coded", [False, True])
def test_keep_in_a_long_table_sees_the_alternative_and_variables(rows, long, trips, keep, coded):
    codes = {"bus": 1, "rail": 2, "car": 3}
    long["alternatives"] = codes if coded else list(codes)
    table = rows.with_columns(pl.col("alt").replace_strict(codes)) if coded else rows
    variables = {"slow": "alternative == 'rail'", "railway": {"rail": "time > 0"}}
    choices = cl.Choices(table, **long, keep=keep, variables=variables)
    assert len(choices) == (trips["mode"] != 2).sum()
    assert choices.available.sum() == len(choices) + trips.filter(pl.col("mode") != 2)["has_car"].sum()


def test_keep_can_remove_an_alternative_that_was_never_declared(rows, long):
    assert cl.Choices(rows, **long | {"alternatives": {}}, keep="alternative != 'rail'").alternatives == ("bus", "car")


def test_empty_choices_are_counted_together_whatever_keep_says():
    choices = cl.Choices({"y": [1, 2, None, None], "x": [1, 1, 1, 0]}, choice="y", keep="x == 1 or y == 2")
    assert choices.notes == ("Left out 2 choices with an empty choice (rows 2, 3).",)


def test_an_accent_matches_however_it_is_encoded():
    assert len(cl.Choices({"y": ["vélo", "bus", "car"]}, choice="y", keep="y != 've\u0301lo'")) == 2


def test_keep_in_a_wide_table_refuses_a_variable_of_the_alternatives(trips, wide):
    with pytest.raises(cl.InputError, match=r"keep: .* differs between the alternatives"):
        cl.Choices(trips, **wide, keep="time < 30")


def test_a_misspelt_label_stops_but_one_that_was_left_out_does_not(trips, wide):
    with pytest.raises(cl.InputError, match=r"never 'nort'.*Did you mean .north"):
        cl.Choices(trips, **wide, keep="area != 'nort'")
    wide["variables"]["north"] = "area == 'north'"
    assert not cl.Choices(trips, **wide, keep="area != 'north'").column("north").values.any()


def test_a_second_table_may_lack_unused_columns_and_labels(trips, wide):
    choices = cl.Choices(trips, **wide, keep="area != 'north'", ignore=["age"])
    other = trips.filter(pl.col("area") == "south").drop("age")[::, ::-1]
    _, tested = Validation(test_file=other).splits(choices, 0).pairs[0]
    assert (tested.features, tested.chosen.tolist()) == (choices.features, (other["mode"] - 1).to_list())


def test_frames_and_mappings_give_one_result(trips, wide):
    columns = trips.to_dict(as_series=False)
    frame = pd.DataFrame(columns).astype({"area": "category", "age": "Int64", "has_car": bool})
    sources = [trips, trips.lazy(), columns, frame, frame.set_index(frame.index[::-1])]
    fits = [cl.Logit().fit(cl.Choices(source, **wide)).log_likelihood for source in sources]
    assert fits == approx([fits[0]] * 5)


@pytest.mark.parametrize("name", ["hhid", "PersonID", "respondent", "ID", "sheet"])
def test_ids_of_people_are_found(trips, name):
    who = np.arange(300) // 5
    table = trips.with_columns(age=who * 17 % 50 + 18, income=who * 37 % 11, **{name: who * 3})
    assert cl.Choices(table, choice="mode").schema.group == (name,)


def test_sorted_and_repeating_columns_are_no_groups(trips):
    table = trips.with_columns(zone=np.arange(300) % 40, person=np.arange(300) % 3).sort("age")
    choices = cl.Choices(table, choice="mode")
    assert not choices.clustered
    assert {"age", "zone"} <= set(choices.features)


def test_a_table_sorted_by_age_with_columns_that_follow_from_it_has_no_group(trips):
    table = trips.with_columns(born=2024 - pl.col("age"), retired=pl.col("age") > 65).sort("age")
    assert not cl.Choices(table, choice="mode").clustered


def test_dates_written_as_numbers_are_no_features(trips):
    table = trips.with_columns(
        date=45_000 + pl.col("age"), trip_day=20240100 + pl.col("age") % 28, day=pl.col("age") % 7
    )
    assert {"date", "trip_day", "day"} & set(cl.Choices(table, choice="mode").features) == {"day"}


def test_a_strong_predictor_is_no_give_away():
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    y = 6 * x + random.logistic(size=2000) > 0
    table = {"y": y, "x": x, "habit": y ^ (random.random(2000) < 0.05), "copy": np.where(y, "yes", "no")}
    assert cl.Choices(table, choice="y").features == ("x", "habit")


def test_keep_may_drop_an_alternative_of_a_long_table_that_is_not_declared():
    keys = {
        "choice": "choice",
        "situation": "individual",
        "alternative": "mode",
        "alternatives": ["train", "bus", "car"],
    }
    assert len(cl.Choices(EXAMPLES / "travelmode.csv", keep="alternative != 'air'", **keys)) == 152
    with pytest.raises(cl.InputError, match='Did you mean "air"'):
        cl.Choices(EXAMPLES / "travelmode.csv", keep="alternative != 'aire'", **keys)


def test_the_code_of_an_alternative_is_not_taken_for_its_name():
    names = {"plane": "air", "train": "train", "coach": "bus", "auto": "car"}
    keys = {"choice": "choice", "situation": "individual", "alternative": "mode", "alternatives": names}
    with pytest.raises(cl.InputError, match="is never 'bus'"):
        cl.Choices(EXAMPLES / "travelmode.csv", keep="alternative != 'bus'", **keys)
    with pytest.raises(cl.InputError, match="is never 'bus'"):
        cl.Logit("b * income * (alternative == 'bus')").fit(cl.Choices(EXAMPLES / "travelmode.csv", **keys))
