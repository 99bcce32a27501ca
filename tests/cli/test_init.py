import tomllib

import numpy as np
import polars as pl
import pytest

from choicelab.study import EXAMPLES


@pytest.fixture
def init(cli, tmp_path):
    """The study that init prints, once it has been fitted from another folder."""

    def run(table, choice="mode"):
        if isinstance(table, pl.DataFrame):
            table.write_csv(path := tmp_path / "my 'table'.csv")
            table = path
        done = cli("init", table, "--choice", choice)
        assert done.code == 0, done.err
        (tmp_path / "elsewhere").mkdir(exist_ok=True)
        (study := tmp_path / "elsewhere" / "study.toml").write_text(done.out, "utf-8")
        return tomllib.loads(done.out) | {"text": done.out, "path": study, "fit": cli("fit", study, "--json").json}

    return run


def simulated(pattern, tags, codes, effect=0.06, count=900):
    random = np.random.default_rng(0)
    time, cost = random.uniform(5, 60, (2, len(tags), count)).round(1)
    chosen = (-effect * (time + cost) + random.gumbel(size=time.shape)).argmax(axis=0)
    columns = {
        pattern.format(stem=stem, tag=tag): values[position]
        for stem, values in (("Time", time), ("Cost", cost))
        for position, tag in enumerate(tags)
    }
    return pl.DataFrame({"mode": np.array(codes)[chosen], **columns, "age": random.integers(18, 80, count)})


def test_swissmetro(init):
    study = init(EXAMPLES / "swissmetro.dat", "CHOICE")
    assert {name: item["code"] for name, item in study["alternatives"].items()} == {"train": 1, "sm": 2, "car": 3}
    assert study["alternatives"]["car"]["available"] == "CAR_AV"
    assert 'CHECK: more "cost" seems to attract' in study["text"]
    assert (study["data"]["keep"], study["data"]["person"]) == ("CHOICE != 0", "ID")
    assert study["variables"]["cost"] == {"train": "TRAIN_CO", "sm": "SM_CO", "car": "CAR_CO"}
    assert study["behaviour"] == {"decreasing": ["time", "cost"], "value_of": {"time": {"per": "cost"}}}


@pytest.mark.parametrize(
    ("pattern", "tags", "codes"),
    [
        ("{stem}.{tag}", ["car", "carpool", "bus"], ["car", "carpool", "bus"]),
        ("{stem}{tag}", ["PT", "Car"], ["pt", "car"]),
        ("{tag} {stem}", ["light rail", "vélo"], ["Light Rail", "Vélo"]),
        ("{stem}{tag}", [1, 2, 3], [1, 2, 3]),
        ("{stem}{tag}", [1, 2, 3], [0, 1, 2]),
        ("{stem}_{tag}", ["A", "B"], [2, 1]),
        ("{tag}_{stem}", ["BUS", "AIR", "CAR"], [3, 1, 2]),
        ("{stem}_{tag}", ["walking", "driving"], ["walk", "drive"]),
    ],
)
def test_each_column_goes_to_its_own_alternative(init, pattern, tags, codes):
    study = init(simulated(pattern, tags, codes))
    found = {study["alternatives"][name]["code"]: text.strip("`") for name, text in study["variables"]["time"].items()}
    assert found == {code: pattern.format(stem="Time", tag=tag) for tag, code in zip(tags, codes, strict=True)}


@pytest.mark.parametrize("unknowable", ["no effect", "an alternative with no columns"])
def test_codes_that_the_data_cannot_settle_are_left_to_the_user(init, unknowable):
    table = simulated("{stem}_{tag}", ["bus", "car", "walk"], [1, 2, 3], effect=0.06 * (unknowable != "no effect"))
    study = init(table if unknowable == "no effect" else table.drop("^.*walk$"))
    assert not study["variables"]
    assert "cannot tell which code is which" in study["text"]


def test_availability_from_flags_and_from_empty_cells(init):
    table = simulated("{stem}_{tag}", ["bus", "car"], ["bus", "car"]).with_row_index("n")
    lacking = (pl.col("mode") == "bus") & (pl.col("age") < 40)
    study = init(table.with_columns(pl.when(~lacking).then("Time_car")))
    assert study["alternatives"]["car"]["available"] == "not missing(Time_car)"
    slip = pl.col("n") == table.filter(mode="car")["n"][0]
    study = init(table.with_columns(car_avail=pl.when(lacking | slip).then(pl.lit("no")).otherwise(pl.lit("yes"))))
    assert study["alternatives"]["car"]["available"] == "car_avail == 'yes'"
    assert study["fit"]["choices"] == 899


@pytest.mark.parametrize("named", [False, True])
def test_a_shuffled_long_table_whose_tasks_are_numbered_for_each_person(init, named):
    table = simulated("{stem}_{tag}", "abc", list("abc")).with_columns(
        resp=np.arange(900) // 6, task=np.arange(900) % 6
    )
    parts = [
        table.select(
            "resp", "task", mode=pl.col("mode") if named else pl.col("mode") == tag, price=f"Cost_{tag}"
        ).with_columns(brand=pl.lit(tag))
        for tag in "abc"
    ]
    study = init(pl.concat(parts).sample(fraction=1, shuffle=True, seed=0))
    assert (study["data"]["situation"], study["data"]["alternative"]) == (["resp", "task"], "brand")
    assert (study["data"]["person"], study["fit"]["choices"]) == ("resp", 900)
    assert study["behaviour"] == {"decreasing": ["price"]}


def test_a_plain_table_with_codes_and_false_friends(init):
    random = np.random.default_rng(0)
    columns = {
        "mode": random.choice([1, 2, 3, 99], 400),
        "income": random.choice([1, 2, 3, 4, 99, -1], 400),
        "opinion": random.integers(-2, 3, 400),
        "age": np.arange(400) % 82 + 18,
        "weight": random.normal(70, 9, 400),
        "size": ["huge", *map(str, range(399))],
        **{f"q{number}": random.integers(1, 6, 400) for number in range(1, 6)},
    }
    study = init(pl.DataFrame(columns))
    assert study["data"]["missing_codes"] == {"income": [-1, 99]}
    assert (study["data"]["keep"], study["data"]["ignore"]) == ("mode != 99", ["size"])
    assert "weight" not in study["data"]
    assert "variables" not in study


def test_a_variable_that_separates_is_left_out_of_the_utility(init):
    table = simulated("{stem}_{tag}", "ab", list("ab")).select("mode", "age")
    study = init(table.with_columns(rare=(pl.col("mode") == "a") & (pl.col("age") < 25)))
    assert "rare" not in study["models"]["logit"]["utility"]


@pytest.mark.parametrize(
    ("name", "choice", "count", "expected"),
    [
        ("travelmode.csv", "choice", 210, {"situation": "individual", "alternative": "mode"}),
        ("lpmc.csv.gz", "travel_mode", 81086, {"group": "household_id"}),
        ("mtc_work.csv.gz", "chose", 5029, {"situation": "casenum", "alternative": "altnum", "group": "hhid"}),
        ("modecanada.csv", "choice", 4324, {"situation": "case", "alternative": "alt"}),
        ("electricity.csv", "choice", 4308, {"person": "id"}),
        ("mode_train.csv", "choice", 453, {}),
        ("risky_transport.csv", "choice", 1793, {"situation": "chid", "weight": "weight", "person": "id"}),
        ("optima.dat", "Choice", 1906, {"missing_codes": [-2, -1], "weight": "Weight", "person": "ID"}),
        ("swisslabor.csv", "participation", 872, {}),
    ],
)
def test_public_data(init, outside, name, choice, count, expected):
    study = init(outside / name, choice)
    assert (study["fit"]["choices"], study["fit"]["converged"]) == (count, True)
    assert expected.items() <= study["data"].items()


def test_a_person_is_numbered_within_a_household_and_unused_variables_are_named(init):
    rows = np.arange(900)
    study = init(
        simulated("{stem}_{tag}", ["bus", "car"], ["bus", "car"]).with_columns(hh_id=rows // 6, person_no=rows // 3 % 2)
    )
    assert (study["data"]["group"], study["data"]["person"]) == ("hh_id", ["hh_id", "person_no"])
    assert "CHECK: classifiers also see age." in study["text"]
