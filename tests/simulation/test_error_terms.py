"""Whose errors are shared and whose are not, and that they have the model's own distribution."""

from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from store import families
from store.kinds import MODELS, SETTINGS, fitted, population, survey

import choicelab as cl
from choicelab.estimation.error_terms import NestedErrors, NormalErrors
from choicelab.estimation.nested import Nesting
from choicelab.kernels.draws import draw_log_stables

AGENT_COUNT = 400_000
KEYS = np.arange(AGENT_COUNT, dtype=np.uint64)
SALTS = np.random.default_rng(0).integers(2**63, size=6).astype(np.uint64)
PURPOSE = np.uint64(7)
UTILITIES = np.array([0.3, -0.2, 0.0, 0.5, -np.inf, -0.6])
TREE = Nesting(6, ((0, 1), (6, 2), (3, 4), (7, 8, 5)))


def draw_indices(errors, utilities):
    return errors.draw_choices(
        np.repeat(utilities[:, None], AGENT_COUNT, axis=1), KEYS, PURPOSE, SALTS[: len(utilities)]
    )


def assert_shares_match(indices, expected):
    shares = np.bincount(indices, minlength=len(expected)) / AGENT_COUNT
    assert (np.abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / AGENT_COUNT)).all()


@pytest.mark.parametrize("index", [0.01, 0.3, 0.7, 0.999])
def test_stable_draws_have_their_laplace_transform(index):
    log_draws = draw_log_stables(KEYS, PURPOSE, SALTS[0], index)
    for argument in (0.1, 1.0, 5.0):
        transform = np.exp(-argument * np.exp(np.minimum(log_draws, 50))).mean()
        assert transform == pytest.approx(np.exp(-(argument**index)), abs=0.003)


@pytest.mark.parametrize("lambdas", [(0.2, 0.5, 0.7), (0.01, 0.99, 0.4), (0.6, 0.6, 1.0), (0.9, 0.5, 1.4)])
def test_nested_errors_give_the_nested_probabilities(lambdas):
    errors = NestedErrors(TREE, np.array(lambdas))
    assert_shares_match(draw_indices(errors, UTILITIES), errors.compute_probabilities(UTILITIES[:, None])[:, 0])


def test_normal_errors_give_the_probit_probabilities():
    factor = np.array([[1, 0], [-0.9, 0.6]])
    utilities = UTILITIES[:3]
    expected = []
    for chosen in range(3):
        differences = np.delete(np.eye(3) - np.eye(3)[chosen], chosen, axis=0)
        loadings = differences[:, 1:] @ factor
        expected.append(stats.multivariate_normal(cov=loadings @ loadings.T).cdf(-differences @ utilities))
    assert_shares_match(draw_indices(NormalErrors(3, factor[1], np.zeros((1, 1))), utilities), np.array(expected))


@pytest.mark.parametrize(
    "errors",
    [NestedErrors(TREE, np.array([0.2, 0.5, 0.7])), NormalErrors(6, np.linspace(0.2, 1.5, 14), np.zeros((4, 1)))],
)
def test_only_agents_whose_alternative_worsened_move(errors):
    before = draw_indices(errors, UTILITIES)
    after = draw_indices(errors, UTILITIES - np.eye(6)[0])
    assert set(before[before != after]) == {0}


def fit_binary_decisions(choice_names, feature_names):
    generator = np.random.default_rng(0)
    fits = []
    for choice, feature, share in zip(choice_names, feature_names, (0.2, 0.05), strict=True):
        table = {feature: generator.normal(size=4000), choice: (generator.random(4000) < share) * 1}
        fits.append(cl.Logit(f"asc[1] + b[1] * {feature}").fit(cl.Choices(table, choice=choice)))
    return fits


@pytest.mark.parametrize(
    ("choice_names", "feature_names", "decisions", "is_shared"),
    [
        (("marries", "moves"), "xx", (None, None), False),
        (("choice", "choice"), "xz", (None, None), False),
        (("choice", "choice"), "xx", ("marries", "moves"), False),
        (("marries", "moves"), "xx", ("event", "event"), True),
        (("moves", "Moves"), "xz", (None, None), True),
    ],
)
def test_each_decision_has_its_own_errors(choice_names, feature_names, decisions, is_shared):
    agents = {"id": np.arange(50_000), "x": np.zeros(50_000), "z": np.zeros(50_000)}
    fits = fit_binary_decisions(choice_names, feature_names)
    first, second = (
        cl.Simulator(fit, decision=decision).draw(agents, "id", key=2030) == "1"
        for fit, decision in zip(fits, decisions, strict=True)
    )
    assert first[second].mean() == pytest.approx(1 if is_shared else first.mean(), abs=0.03)


def test_each_decision_has_its_own_random_coefficients():
    table = population().filter(has_car=1).head(1).with_columns(time_bus=10.0, time_car=15.0, time_walk=30.0)
    table = table.drop("trip", "person").join(pl.DataFrame({"trip": range(20_000)}), how="cross")
    first, second = (cl.simulate(fitted("mixed"), table, "trip", decision=name)["choice"] == "walk" for name in "ab")
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


@pytest.mark.parametrize("kind", ["logit", "nested", "probit", "mixed"])
def test_calibrated_reestimated_and_saved_fits_keep_their_errors(kind, tmp_path):
    table = population(3000)
    fit = fitted(kind)
    expected = cl.simulate(fit, table, "trip")["choice"]
    shares = cl.predict(fit, table).shares["base"]
    fit.save(tmp_path / "model")
    others = [
        cl.load(tmp_path / "model"),
        replace(fit, contract=None, decision=None),
        cl.calibrate(fit, table, {"bus": shares[0] + 0.01, "car": shares[1]}),
        MODELS[kind].fit(cl.Choices(survey()[:1100].with_columns(extra=1), **SETTINGS)),
    ]
    agreements = [(cl.simulate(other, table, "trip")["choice"] == expected).mean() for other in others]
    assert agreements[:2] == [1, 1]
    assert min(agreements) > 0.95
    assert (cl.simulate(fit, table, "trip", decision="other")["choice"] == expected).mean() < 0.7


def test_full_probit_draws_match_its_probabilities():
    fit = families.fit_model("probit")
    table = population(30_000)
    drawn = cl.simulate(fit, table, "trip")["choice"]
    shares = [(drawn == mode).mean() for mode in fit.alternatives]
    assert shares == pytest.approx(fit.probabilities(table).mean().row(0), abs=0.008)


STEPS = {
    "boolean": [True, False],
    "date": [date(2024, 1, 2), date(2024, 1, 13)],
    "midnight": [datetime(2024, 1, 2), datetime(2024, 1, 13)],
    "datetime": [datetime(2024, 1, 2, 8, 30), datetime(2024, 1, 2, 0, 0, 10, 500_000)],
    "time": [time(8, 30), time(17, 0, 20)],
    "float32": np.array([1.1, 2.5], np.float32),
    "decimal": [Decimal("17.00"), Decimal("3.00")],
}


@pytest.mark.parametrize("step_type", STEPS)
def test_ids_of_each_type_draw_alike_in_every_format(step_type, tmp_path):
    table = population(200).with_columns(step=pl.Series(STEPS[step_type]).gather(np.arange(200) % 2))
    expected = cl.simulate(fitted("logit"), table, ["trip", "step"])["choice"]
    table.write_parquet(tmp_path / "polars.parquet")
    table.write_csv(tmp_path / "polars.csv")
    table.to_pandas().to_csv(tmp_path / "pandas.csv", index=False)
    table.to_pandas().to_parquet(tmp_path / "pandas.parquet")
    if step_type in ("date", "midnight"):
        for index, date_format in enumerate(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y"]):
            table.with_columns(pl.col("step").dt.strftime(date_format)).write_csv(tmp_path / f"format_{index}.csv")
    if step_type in ("boolean", "date", "midnight", "time"):
        table.write_excel(tmp_path / "workbook.xlsx")
    for path in tmp_path.iterdir():
        assert cl.simulate(fitted("logit"), path, ["trip", "step"], chunk=70)["choice"].equals(expected), path.name


@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.UInt16, pl.Int32, pl.UInt64, pl.Int128, pl.Float32, pl.Float64, pl.String]
)
def test_ids_of_each_number_type_draw_alike(dtype):
    table = population(120)
    drawn = cl.simulate(fitted("logit"), table.with_columns(pl.col("trip").cast(dtype)), "trip")
    assert drawn["choice"].equals(cl.simulate(fitted("logit"), table, "trip")["choice"])


@pytest.mark.parametrize(
    "keys",
    [
        [("m", 2030), ("m", np.int64(2030)), (np.str_("m"), 2030.0), ["m", np.uint16(2030)]],
        [7, "7", np.int8(7), 7.0, np.float32(7)],
        [date(2024, 1, 2), "2024-01-02", np.datetime64("2024-01-02"), pd.Timestamp("2024-01-02")],
    ],
)
def test_equal_keys_of_other_types_draw_alike(keys):
    simulator = cl.Simulator(fitted("logit"))
    draws = {tuple(simulator.draw(population(120), "trip", key)) for key in keys}
    assert len(draws) == 1
    assert tuple(simulator.draw(population(120), "trip", "other")) not in draws


def test_date_ids_do_not_depend_on_the_other_rows():
    table = population(120).with_columns(day=pl.format("{}/02/2024", 1 + pl.col("trip") % 28))
    expected = cl.simulate(fitted("logit"), table, ["trip", "day"])["choice"].to_list()
    with_word = table.with_columns(day=pl.when(trip=120).then(pl.lit("unknown")).otherwise("day"))
    assert cl.simulate(fitted("logit"), with_word, ["trip", "day"], chunk=7)["choice"].to_list()[:-1] == expected[:-1]
    simulator = cl.Simulator(fitted("logit"))
    assert [simulator.choose((row["trip"], row["day"]), row) for row in table[12:26].to_dicts()] == expected[12:26]
    with pytest.raises(cl.InputError, match="either way round"):
        simulator.draw(table[:5], ["trip", "day"])


def test_ids_that_differ_only_as_text_stay_apart(tmp_path, caplog):
    ids = ["1.1", "1.10", "1.100", "2E3", "2000"]
    population(6).head(5).with_columns(id=pl.Series(ids)).write_csv(tmp_path / "people.csv")
    assert cl.simulate(fitted("logit"), tmp_path / "people.csv", "id")["id"].to_list() == ids
    assert "share their" not in caplog.text


@pytest.mark.parametrize("id_type", [pl.Int64, pl.String])
@pytest.mark.parametrize(
    ("ids", "repeat_count"),
    [
        (np.arange(12_000), 0),
        (np.arange(12_000)[::-1] * 3, 0),
        (np.arange(12_000) % 6000, 6000),
        (np.append(np.arange(11_999), 3), 1),
    ],
)
def test_repeated_agents_are_counted_over_the_whole_table(ids, repeat_count, id_type, caplog):
    table = population(12_000).with_columns(id=pl.Series(ids).cast(id_type))
    cl.simulate(fitted("logit"), table, "id", chunk=1000)
    cl.Simulator(fitted("logit")).draw(table, "id")
    assert caplog.text.count("share their id") == (2 if repeat_count else 0)
    assert caplog.text.count(f": {repeat_count:,} row") == (2 if repeat_count else 0)
