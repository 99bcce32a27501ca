import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import UTILITY, as_choices, trips
from store.kinds import KINDS, MODES, fitted, population

import choicelab as cl


def drawn(kind, table, agent="trip", **options):
    return cl.simulate(fitted(kind), table, agent, **options)["choice"]


def copies(rows):
    """One traveller many times over, for whom walking is much the slowest."""
    one = population().filter(has_car=1).head(1).with_columns(time_bus=10.0, time_car=15.0, time_walk=30.0)
    return one.drop("trip", "person").join(pl.DataFrame({"trip": range(rows), "person": range(rows)}), how="cross")


@pytest.mark.parametrize("kind", KINDS)
def test_drawn_shares_match_the_probabilities(kind):
    table = copies(20_000)
    choices = drawn(kind, table)
    for mode, share in fitted(kind).probabilities(table.head(1)).row(0, named=True).items():
        assert abs((choices == mode).mean() - share) < 4 * np.sqrt(share * (1 - share) / len(table))


@pytest.mark.parametrize(("kind", "tastes"), [("logit", False), ("mixed", True), ("latent_class", True)])
def test_a_person_keeps_their_tastes_over_trips_and_keys(kind, tastes):
    table = copies(20_000)
    first = drawn(kind, table) == "walk"
    for again in (drawn(kind, table, key=1), drawn(kind, table.with_columns(pl.col("trip") + 10**6))):
        correlation = np.corrcoef(first, again == "walk")[0, 1]
        assert correlation > 0.08 if tastes else abs(correlation) < 0.03
    strangers = table.with_columns(pl.col("trip", "person") + 10**6)
    assert abs(np.corrcoef(first, drawn(kind, strangers) == "walk")[0, 1]) < 0.03


@pytest.mark.parametrize("kind", KINDS)
def test_no_choice_depends_on_the_other_rows_or_on_how_they_are_run(kind, tmp_path):
    table = population()
    expected = drawn(kind, table, jobs=1)
    assert (expected.filter(table["has_car"] == 0) != "car").all()
    assert drawn(kind, table.reverse(), chunk=170, jobs=2).reverse().equals(expected)
    assert drawn(kind, table[100:300]).equals(expected[100:300])
    table.write_csv(tmp_path / "people.csv")
    assert drawn(kind, tmp_path / "people.csv").equals(expected)
    assert not drawn(kind, table, seed=1).equals(expected)


@pytest.mark.parametrize("kind", ["logit", "nested", "probit", "mixed", "latent_class"])
def test_nobody_moves_to_an_alternative_that_did_not_improve(kind):
    table = population(6000)
    before, after = drawn(kind, table), drawn(kind, table, changes="fare = fare * 0.5")
    assert set(after.filter(before != after)) == {"bus"}
    closed = drawn(kind, table, changes="available[walk] = 0")
    assert set(before.filter(before != closed)) == {"walk"}


def test_seeds_and_ids_are_not_merely_added():
    table = copies(5000).with_columns(other=pl.col("trip") + 1)
    chance = sum(share**2 for share in fitted("logit").probabilities(table.head(1)).row(0))
    shifted = drawn("logit", table, seed=1) == drawn("logit", table, "other")
    swapped = drawn("logit", table, ["trip", "other"]) == drawn("logit", table, ["other", "trip"])
    assert [shifted.mean(), swapped.mean()] == pytest.approx([chance] * 2, abs=0.03)


def test_counts_vary_between_keys_as_those_of_independent_agents_do():
    simulator, table = cl.Simulator(fitted("logit")), copies(5000)
    counts = np.array([np.unique(simulator.draw(table, "trip", key), return_counts=True)[1] for key in range(1000)])
    shares = counts.mean(axis=0) / 5000
    np.testing.assert_allclose(counts.std(axis=0), np.sqrt(5000 * shares * (1 - shares)), rtol=0.08)


IDS = {
    "whole": list(range(600)),
    "large": [2**62 + number for number in range(600)],
    "fractions": [number + 0.5 * (number > 500) for number in range(600)],
    "text": [f"zoë, {number}" for number in range(600)],
    "numbers and then text": [f"{number}{'b' * (number > 500)}" for number in range(600)],
    "leading zeros": [f"{number:05}" for number in range(600)],
}


@pytest.mark.parametrize("ids", IDS)
def test_ids_come_back_as_written_and_give_the_same_choices_in_each_format(ids, tmp_path):
    table, agent = population().with_columns(id=pl.Series(IDS[ids])), ["id", "purpose"]
    expected = cl.simulate(fitted("logit"), table, agent)
    assert expected.columns == [*agent, "choice"]
    assert expected["id"].equals(table["id"])
    assert expected["choice"].n_unique() == 3
    table.write_csv(tmp_path / "in.csv")
    table.write_parquet(tmp_path / "in.parquet")
    for source in ("in.csv", "in.parquet"):
        for out in ("out.csv", "out.parquet"):
            cl.simulate(fitted("logit"), tmp_path / source, agent, tmp_path / out, chunk=170)
        assert (tmp_path / "out.csv").read_text() == expected.write_csv()
        assert pl.read_parquet(tmp_path / "out.parquet").write_csv() == expected.write_csv()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_long_table_is_streamed(long_fit, long_table, shuffle, suffix, tmp_path):
    expected = cl.simulate(long_fit, long_table, "individual")
    assert len(expected) == 210
    table = long_table.sample(fraction=1, shuffle=shuffle, seed=0) if shuffle else long_table
    getattr(table, f"write_{suffix}")(path := tmp_path / f"long.{suffix}")
    sizes = []
    found = cl.simulate(long_fit, path, "individual", chunk=101, progress=lambda done, _: sizes.append(done))
    assert found.sort("individual").equals(expected)
    assert (len(sizes) == 1) == shuffle


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("older", [False, True])
def test_an_error_in_a_late_chunk_leaves_things_as_they_were(name, older, tmp_path):
    table = population().with_columns(fare=pl.when(pl.col("trip") != 590).then("fare"))
    if older:
        cl.simulate(fitted("logit"), population(), "trip", tmp_path / name)
    before = [path.read_bytes() for path in tmp_path.iterdir()]
    with pytest.raises(cl.InputError, match=r'"fare" is empty.*row 589'):
        cl.simulate(fitted("logit"), table, "trip", tmp_path / name, chunk=50)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop("fuel"), r'(?s)no column "fuel".*stress STUDY --population'),
        (lambda table: table.drop("has_car"), "has_car"),
        (lambda table: table.drop("trip"), 'no column "trip"'),
        (lambda table: table.with_columns(pl.col("trip").replace(5, None)), '"trip" is empty in 1 row'),
        (lambda table: table.clear(), "no rows"),
    ],
)
def test_a_population_that_lacks_something_stops(change, message):
    with pytest.raises(cl.InputError, match=message):
        drawn("logit", change(population()))


def test_agents_need_no_weight():
    assert drawn("logit", population().drop("weight")).equals(drawn("logit", population()))


def test_repeated_ids_and_odd_rows_are_noted_once(caplog):
    purpose = pl.when(pl.col("trip") % 100 == 0).then(pl.lit("shopping")).otherwise("purpose")
    drawn("logit", population().with_columns(purpose=purpose), "person", chunk=100)
    assert caplog.text.count("share their person") == 1
    assert caplog.text.count('In 6 rows "purpose"') == 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_simulator_agrees_with_simulate(kind):
    table, simulator = population(60), cl.Simulator(fitted(kind), seed=3)
    expected = drawn(kind, table, ["person", "trip"], seed=3, key="7").to_list()
    arrays = {column.name: column.to_numpy() for column in table.drop("weight")}
    assert simulator.draw(arrays, ["person", "trip"], key=7).tolist() == expected
    assert simulator.draw(table, ["person", "trip"], key=8).tolist() != expected
    rows = table[12:30].rows(named=True)
    assert [simulator.choose((row["person"], row["trip"]), row, key=7) for row in rows] == expected[12:30]


def test_the_command(cli, tmp_path):
    fitted("mixed").save(model := tmp_path / "model")
    population().write_parquet(table := tmp_path / "people.parquet")
    options = ("--agent", "person,trip", "--set", "fare = 0", "--seed", 2, "--key", "monday", "--json")
    counts = cli("simulate", model, table, "--out", tmp_path / "out.csv", *options).json["shares"]
    expected = drawn("mixed", population(), ["person", "trip"], changes="fare = 0", seed=2, key="monday")
    assert pl.read_csv(tmp_path / "out.csv")["choice"].equals(expected)
    assert [row["count"] for row in counts] == [(expected == mode).sum() for mode in MODES]


def test_the_worked_example(capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "fare_change.py")
    weeks = example["main"]()
    before, after = weeks.filter(fare=1), weeks.filter(pl.col("fare") < 1)
    assert before["train"].equals(before["train_unchanged"])
    assert (after["train"] > after["train_unchanged"]).all()
    assert "week" in capsys.readouterr().out


@pytest.mark.parametrize("out", [None, "drawn.csv", "drawn.parquet"])
def test_an_id_with_leading_zeros_far_down_a_file_comes_back_as_it_was(out, tmp_path):
    table = trips(100)
    ids = [*map(str, range(1000, 1499)), "007"]
    table.with_columns(agent=pl.Series(ids)).write_csv(tmp_path / "agents.csv")
    drawn = cl.simulate(
        cl.Logit(UTILITY).fit(as_choices(table)), tmp_path / "agents.csv", "agent", out and tmp_path / out
    )
    if out:
        drawn = pl.read_csv(tmp_path / out, infer_schema=False) if "csv" in out else pl.read_parquet(tmp_path / out)
    assert drawn["agent"].to_list() == ids


def test_the_style_of_a_files_numbers_is_not_part_of_an_id(tmp_path):
    table, path, out = trips(100), tmp_path / "agents.csv", tmp_path / "drawn.csv"
    fit, ids = cl.Logit(UTILITY).fit(as_choices(table)), [f" {number}.0" for number in range(500)]
    table.with_columns(agent=pl.Series(ids)).write_csv(path)
    cl.simulate(fit, path, "agent", out)
    assert pl.read_csv(out, infer_schema=False)["agent"].to_list() == list(map(str, range(500)))
    table.with_columns(agent=pl.Series([*ids[:-1], "NaN"])).write_csv(path)
    with pytest.raises(cl.InputError, match='"agent" is empty in 1 row'):
        cl.simulate(fit, path, "agent", out)


def test_a_point_in_an_id_is_no_decimal_mark_in_a_file_of_decimal_commas(tmp_path):
    table, ids = trips(100), [f"1.{number:03}" for number in range(500)]
    table.with_columns(agent=pl.Series(ids)).write_csv(tmp_path / "agents.csv", separator=";", decimal_comma=True)
    drawn = cl.simulate(cl.Logit(UTILITY).fit(as_choices(table)), tmp_path / "agents.csv", "agent")
    assert drawn["agent"].to_list() == ids
