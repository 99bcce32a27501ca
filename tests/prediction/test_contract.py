"""A table that is unlike the training data gives the right result, or an error that names the column and the values."""

import json
import zipfile
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from commute import MODELS, UTILITY, build_choices, fit_model, generate_commutes, predict_car_share

import choicelab as cl

SURVEY = generate_commutes()
POPULATION = generate_commutes(seed=1)
ROW = pl.col("id")
ENTRY_POINTS = {
    "probabilities": lambda fit, table, **options: fit.probabilities(table, **options),
    "predict": lambda fit, table, **options: cl.predict(fit, table, chunk=400, **options),
    "calibrate": lambda fit, table, **options: cl.calibrate(fit, table, {"car": 0.4}, **options),
    "simulate": lambda fit, table, **options: cl.simulate(fit, table, "id", **options),
    "draw": lambda fit, table, **options: cl.Simulator(fit, **options).draw(table, "id"),
    "choose": lambda fit, table, **options: choose_all(cl.Simulator(fit, **options), table),
}
VIOLATIONS = {
    "numbers for labels": (
        {"licence": (pl.col("licence") == "yes").cast(int)},
        r'"licence" has numbers \([01].*no, yes',
    ),
    "other labels": ({"licence": pl.col("licence").str.head(1)}, r'"licence" is [yn].*no, yes'),
    "labels for numbers": ({"sex": pl.col("sex").replace_strict({1: "male", 2: "female"})}, r'"sex".*male.*1, 2'),
    "0 and 1 for 1 and 2": ({"sex": pl.col("sex") - 1}, r'"sex" is 0.*1, 2'),
    "1 and 2 for 0 and 1": ({"owner": pl.col("owner") + 1}, r'"owner" is 2.*0, 1'),
    "no known label": ({"licence": pl.lit("unknown")}, r'"licence" is unknown.*no, yes'),
    "thousands": ({"income": pl.col("income") / 1000}, r'"income" has values such as \d\d\.\d.* ran from \d{4}'),
    "monthly": ({"income": pl.col("income") / 12}, '"income" has values such as'),
    "cents": ({"cost_bus": pl.col("cost_bus") * 100}, r'"cost_bus" has values such as \d{3}.* ran from 1'),
    "year of birth": ({"age": 2025 - pl.col("age")}, '"age" has values such as .* ran from 18 to 79'),
    "missing code": ({"age": pl.when(ROW % 4 == 0).then(-1).otherwise("age")}, '"age" has values such as -1'),
}


def choose_all(simulator, table):
    return [simulator.choose(row["id"], row) for row in table.iter_rows(named=True)]


def remove_contract(fit):
    """Return the fit as a file of format 1 holds it."""
    return replace(fit, contract=None, decision=None)


@pytest.mark.parametrize("violation", VIOLATIONS)
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("model", MODELS)
def test_violation_stops_every_entry_point(model, entry_point, violation):
    columns, message = VIOLATIONS[violation]
    with pytest.raises(cl.InputError, match=message):
        ENTRY_POINTS[entry_point](fit_model(model), POPULATION.with_columns(**columns))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("column", ["licence", "income", "cost_bus"])
def test_column_with_no_known_value_stops(column, entry_point):
    with pytest.raises(cl.InputError, match=rf'(?s)"{column}" has no known value.*--without {column}'):
        ENTRY_POINTS[entry_point](fit_model("ridge"), POPULATION.with_columns(pl.lit(None).alias(column)))


def test_rare_label_that_is_always_misspelt_stops():
    table = POPULATION.with_columns(pl.col("purpose").replace("school", "shcool"))
    with pytest.raises(cl.InputError, match=r'"purpose" is shcool in 3%.*school, shopping, work'):
        cl.predict(fit_model(), table)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("extrapolate", [True, "cost_bus", ["cost"]])
def test_extrapolation_is_explicit_and_noted(extrapolate, entry_point, caplog):
    table = POPULATION[:300].with_columns(pl.when(ROW % 2 == 0).then(60).otherwise("cost_bus").alias("cost_bus"))
    with pytest.raises(cl.InputError, match="--extrapolate-column cost_bus"):
        ENTRY_POINTS[entry_point](fit_model(), table, extrapolate="income")
    if entry_point == "calibrate":
        table = pl.concat([table, POPULATION[:300]])  # so that the target can be reached
    ENTRY_POINTS[entry_point](fit_model(), table, extrapolate=extrapolate)
    assert 'far outside the training range: "cost_bus" is 60' in caplog.text


def test_extrapolation_rejects_an_unknown_name():
    with pytest.raises(cl.InputError, match='Did you mean "income"'):
        cl.predict(fit_model(), POPULATION, extrapolate="incme")


def test_command_line_extrapolates_on_request(cli, tmp_path):
    fit_model().save(model := tmp_path / "model")
    POPULATION.with_columns(pl.col("cost_bus") * 20).write_csv(table := tmp_path / "people.csv")
    for arguments in (
        ["predict", model, table],
        ["simulate", model, table, "--agent", "id", "--out", tmp_path / "drawn.csv"],
        ["calibrate", model, table, "--shares", "car=0.9", "--save", tmp_path / "calibrated"],
    ):
        assert cli(*arguments).code == 2
        assert cli(*arguments, "--extrapolate-column", "income").code == 2
        assert cli(*arguments, "--extrapolate-column", "cost_bus").code == 0
        assert cli(*arguments, "--extrapolate").code == 0


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_few_unusual_rows_and_every_imputed_value_are_counted(entry_point, caplog):
    table = POPULATION.with_columns(
        purpose=pl.when(ROW % 300 == 250).then(pl.lit("exile")).otherwise("purpose"),
        cost_car=pl.when(ROW % 500 == 499).then(20).otherwise("cost_car"),
        income=pl.when(ROW % 3 < 2).then("income"),
    )
    if entry_point in ("draw", "choose"):
        simulator = cl.Simulator(fit_model("ridge"))
        _ = simulator.draw(table, "id") if entry_point == "draw" else choose_all(simulator, table)
        assert caplog.text.count("was imputed") == 1
        notes = "\n".join(simulator.notes)
    else:
        ENTRY_POINTS[entry_point](fit_model("ridge"), table)
        notes = caplog.text
    assert 'In 5 rows "purpose" has a category that the model never saw (exile' in notes
    assert 'In 3 rows the data lie far outside the training range: "cost_car" is 20' in notes
    assert 'In 500 rows "income" is missing and was imputed' in notes
    assert notes.count("In ") == 3


def test_imputed_derived_value_is_counted():
    variables = {"cost": "cost_{alt}", "log_age": "log(age)"}
    fit = cl.Ridge(penalty=1).fit(build_choices(SURVEY, variables=variables))
    table = POPULATION.with_columns(age=pl.when(ROW < 7).then(0).otherwise("age"))
    assert any('In 7 rows "log_age" is missing and was imputed' in note for note in cl.predict(fit, table).notes)


@pytest.mark.parametrize("seed", range(10))
def test_any_part_of_the_training_data_passes(seed):
    generator = np.random.default_rng(seed)
    table = SURVEY.with_columns(
        income=generator.lognormal(0, generator.uniform(0.2, 3), len(SURVEY)),
        cost_bus=np.where(generator.random(len(SURVEY)) < 0.03, 3000, generator.exponential(size=len(SURVEY))),
        age=generator.standard_t(2, len(SURVEY)),
    )
    fit = cl.Ridge(penalty=1).fit(build_choices(table))
    for column in ("income", "cost_bus", "age", "purpose"):
        for part in (table.sort(column).head(30), table.sort(column).tail(30), table.sort(column).tail(1)):
            assert cl.predict(fit, part).notes == ()


def test_values_of_an_unavailable_alternative_are_not_checked():
    survey = SURVEY.filter((pl.col("owner") == 1) | (pl.col("mode") == "bus"))
    choices = build_choices(survey, alternatives={"bus": {}, "car": {"available": "owner"}})
    fit = cl.Logit("asc[car] + b_cost * cost").fit(choices)
    forecast = cl.predict(fit, POPULATION.with_columns(cost_car=pl.when(owner=1).then("cost_car").otherwise(9999)))
    assert forecast.notes == ()
    assert forecast.shares.equals(cl.predict(fit, POPULATION).shares)


def test_category_with_many_rare_levels_tolerates_as_many_new_ones():
    def add_zones(table, seed):
        return table.with_columns(zone="z" + np.random.default_rng(seed).zipf(1.5, len(table)).astype(str))

    fit = cl.Ridge(penalty=1).fit(build_choices(add_zones(SURVEY, 0), features=["cost", "zone"]))
    (note,) = cl.predict(fit, add_zones(POPULATION, 1)).notes
    assert int(note.split()[1]) > 0.06 * len(POPULATION)


@pytest.mark.parametrize(
    ("survey_format", "population_format", "is_same_unit"),
    [("{} min", "{} minutes", True), ("{} min", "{} h", False), ("${}", "{} USD", True), ("${}", "€{}", False)],
)
def test_written_units_must_match(survey_format, population_format, is_same_unit):
    fit = cl.Logit(UTILITY).fit(build_choices(SURVEY.with_columns(cost_bus=pl.format(survey_format, "cost_bus"))))
    table = POPULATION.with_columns(cost_bus=pl.format(population_format, "cost_bus"))
    if is_same_unit:
        assert predict_car_share(fit, table) == pytest.approx(predict_car_share(fit_model(), POPULATION))
    else:
        with pytest.raises(cl.InputError, match=r'"cost_bus" is in .*, but in the training data it was in'):
            cl.predict(fit, table)


@pytest.mark.parametrize("has_contract", [True, False])
def test_letter_case_of_column_names_is_honoured(has_contract, tmp_path):
    fit = cl.Logit(UTILITY).fit(
        build_choices(SURVEY.with_columns(wt=1 + ROW % 5), weight="wt", missing_codes={"age": [-1]}, missing="mean")
    )
    fit = fit if has_contract else remove_contract(fit)
    table = POPULATION.with_columns(
        wt=1 + 4 * (pl.col("licence") == "no"), age=pl.when(ROW % 9 == 8).then(-1).otherwise("age")
    )
    table.rename(str.upper).write_csv(path := tmp_path / "PEOPLE.csv")
    expected = cl.predict(fit, table, changes="income = income * 2", by="sex").shares.drop("variable")
    for change, segment in (("INCOME = INCOME * 2", "SEX"), ("Income = income * 2", "Sex")):
        assert cl.predict(fit, path, changes=change, by=segment).shares.drop("variable").equals(expected)
    drawn = cl.simulate(fit, table, "id")["choice"].to_list()
    for agent in ("ID", "id"):
        assert cl.simulate(fit, path, agent).rows() == list(enumerate(drawn))
    simulator = cl.Simulator(fit)
    assert [simulator.choose(row["ID"], row) for row in table[:20].rename(str.upper).to_dicts()] == drawn[:20]


def test_other_currency_in_late_rows_stops():
    fit = cl.Logit(UTILITY).fit(build_choices(SURVEY.with_columns(cost_bus=pl.format("${}", "cost_bus"))))
    sign = pl.when(ROW < 1000).then(pl.lit("$")).otherwise(pl.lit("£"))
    with pytest.raises(cl.InputError, match='"cost_bus" is in £'):
        cl.predict(fit, POPULATION.with_columns(cost_bus=pl.format("{}{}", sign, "cost_bus")))


def test_user_defined_fit_needs_only_the_columns_that_it_reads():
    @dataclass(frozen=True, kw_only=True, eq=False, repr=False)
    class CostFit(cl.Fit):
        def _log_probabilities(self, choices):
            return self._normalised(-np.array([choices.values("cost", index) for index in range(2)]), choices.available)

    class CostModel(cl.Model):
        kind: ClassVar[str] = "cost"
        complexity: ClassVar[float] = 1

        def train(self, choices, seed):
            return CostFit(schema=choices.schema)

    fit = CostModel().fit(build_choices(SURVEY))
    costs = POPULATION.select("cost_bus", "cost_car")
    assert predict_car_share(fit, costs) == pytest.approx(
        (1 / (1 + np.exp(costs["cost_car"] - costs["cost_bus"]))).mean()
    )
    with pytest.raises(cl.InputError, match='"cost_bus" has values such as'):
        cl.predict(fit, costs * 100)


def test_segments_do_not_depend_on_the_chunks():
    cars = (
        pl.when(ROW < 700)
        .then((ROW % 3).cast(pl.String))
        .when(ROW < 1000)
        .then(pl.lit("Many"))
        .otherwise(pl.lit("many"))
    )
    table = POPULATION.with_columns(cars=cars)
    for chunk in (100, None):
        shares = cl.predict(fit_model(), table, by="cars", chunk=chunk).shares.filter(
            variable="cars", alternative="car"
        )
        assert shares["weight"].to_list() == pytest.approx([234, 233, 233, 800])


def test_column_is_not_taken_for_another_that_differs_only_in_case():
    fit = cl.Logit(UTILITY).fit(build_choices(SURVEY.with_columns(AGE=pl.col("age") // 10)))
    with pytest.raises(cl.InputError, match='no column "age"'):
        cl.predict(fit, POPULATION.rename({"age": "AGE"}))
    with pytest.raises(cl.InputError, match='"INCOME" and "Income" could each be "income"'):
        cl.predict(fit, POPULATION.with_columns(INCOME="income", Income="income").drop("income"))


def test_pattern_may_be_filled_with_codes_in_place_of_names():
    survey = SURVEY.with_columns(pl.col("mode").replace_strict({"bus": 1, "car": 2}))
    fit = cl.Logit(UTILITY).fit(build_choices(survey, alternatives={"bus": 1, "car": 2}))
    table = POPULATION.rename({"cost_bus": "cost_1", "cost_car": "cost_2"})
    assert predict_car_share(fit, table) == pytest.approx(predict_car_share(fit_model(), POPULATION))


def write_labelled(table, path, codes):
    """Write SPSS with `licence` as the `codes` of its labels."""
    coded = table.with_columns(pl.col("licence").replace_strict(codes))
    labels = {"licence": {code: label for label, code in codes.items()}}
    pyreadstat.write_sav(pd.DataFrame(coded.to_dict(as_series=False)), path, variable_value_labels=labels)
    return path


@pytest.mark.parametrize("test", ["licence == 'yes'", "licence == 1", "licence < 2"])
def test_value_labels_are_honoured_in_every_form(test, tmp_path):
    survey_path = write_labelled(SURVEY, tmp_path / "survey.sav", {"yes": 1, "no": 2})
    cl.Logit(UTILITY.replace("licence == 'yes'", test)).fit(build_choices(survey_path)).save(tmp_path / "model")
    fit = cl.load(tmp_path / "model")
    coded = POPULATION.with_columns(pl.col("licence").replace_strict({"yes": 1, "no": 2}))
    recoded = write_labelled(POPULATION, tmp_path / "people.sav", {"yes": 2, "no": 1})
    for table in (POPULATION, coded, recoded):
        assert predict_car_share(fit, table) == pytest.approx(predict_car_share(fit_model(), POPULATION))
    expected = predict_car_share(fit_model(), POPULATION, "scenario", changes="licence = 'yes'")
    for change in ("licence = 'yes'", "licence = 1"):
        assert predict_car_share(fit, coded, "scenario", changes=change) == pytest.approx(expected)
    drawn = cl.simulate(fit, coded[:50], "id")["choice"].to_list()
    assert choose_all(cl.Simulator(fit), coded[:50]) == choose_all(cl.Simulator(fit), POPULATION[:50]) == drawn
    translated = POPULATION.with_columns(pl.col("licence").replace({"yes": "ja", "no": "nein"}))
    for table in (translated, write_labelled(translated, tmp_path / "leute.sav", {"ja": 2, "nein": 1})):
        with pytest.raises(cl.InputError, match=r"ja.*1 = yes, 2 = no"):
            cl.predict(fit, table)
    (note,) = cl.predict(
        fit, POPULATION.with_columns(licence=pl.when(id=9).then(pl.lit("learner")).otherwise("licence"))
    ).notes
    assert note.startswith('In 1 row "licence" has a category that the model never saw (learner')


@pytest.mark.parametrize("survey_labels", [None, {1: "coach", 2: "automobile"}])
def test_value_labels_of_the_alternatives_are_honoured(survey_labels, tmp_path):
    def write_long(table, name, codes, labels):
        parts = [
            table.select("id", option=code, cost=f"cost_{mode}", chosen=(pl.col("mode") == mode) * 1)
            for mode, code in codes.items()
        ]
        value_labels = {"option": labels} if labels else None
        pyreadstat.write_sav(pl.concat(parts).to_pandas(), tmp_path / name, variable_value_labels=value_labels)
        return tmp_path / name

    codes = {"bus": 1, "car": 2}
    survey_path = write_long(SURVEY, "survey.sav", codes, survey_labels)
    choices = cl.Choices(survey_path, choice="chosen", situation="id", alternative="option", alternatives=codes)
    fit = cl.Logit("asc[car] + b * cost").fit(choices)
    bus_label, car_label = (survey_labels or {1: "bus", 2: "car"}).values()
    swapped = write_long(SURVEY, "people.sav", {"bus": 2, "car": 1}, {2: bus_label, 1: car_label})
    assert predict_car_share(fit, swapped) == pytest.approx((SURVEY["mode"] == "car").mean())
    losses = [cl.compare(choices, "logit", test_file=path).models["cross_entropy"] for path in (survey_path, swapped)]
    assert losses[0].equals(losses[1])


def test_zero_in_a_positive_column_is_noted():
    (note,) = cl.predict(fit_model(), POPULATION.with_columns(cost_bus=pl.col("cost_bus") * (ROW >= 40))).notes
    assert note.startswith('In 40 rows "cost_bus" is 0')


def test_missing_code_on_a_short_scale_stops():
    fit = cl.Ridge(penalty=1).fit(build_choices(SURVEY.with_columns(cars=ROW % 3)))
    assert cl.predict(fit, POPULATION.with_columns(cars=ROW % 5)).notes == ()
    with pytest.raises(cl.InputError, match='"cars" has values such as 9'):
        cl.predict(fit, POPULATION.with_columns(cars=pl.when(ROW % 5 == 0).then(9).otherwise(ROW % 3)))


def test_mapping_of_mappings_is_read_by_row_label():
    frame = pd.DataFrame(POPULATION.to_dict(as_series=False))
    nested = frame.to_dict() | {"income": frame["income"].iloc[::-1].to_dict()}
    assert predict_car_share(fit_model(), nested) == pytest.approx(predict_car_share(fit_model(), POPULATION))


@pytest.mark.parametrize(
    ("model", "violation"),
    [
        ("ridge", name)
        for name in VIOLATIONS
        if name not in ("0 and 1 for 1 and 2", "1 and 2 for 0 and 1", "missing code", "monthly")
    ]
    + [("logit", name) for name in ("numbers for labels", "other labels", "labels for numbers", "thousands", "cents")],
)
def test_fit_without_a_contract_checks_what_it_holds(model, violation):
    fit = remove_contract(fit_model(model))
    columns, _ = VIOLATIONS[violation]
    assert cl.predict(fit, POPULATION).notes == ()
    with pytest.raises(cl.InputError, match=next(iter(columns)).removesuffix("_bus")):
        cl.predict(fit, POPULATION.with_columns(**columns))


@pytest.mark.parametrize("violation", VIOLATIONS)
def test_test_file_and_audit_are_checked(violation):
    columns, message = VIOLATIONS[violation]
    table = POPULATION.with_columns(**columns)
    with pytest.raises(cl.InputError, match=message):
        cl.compare(build_choices(SURVEY), MODELS, test_file=table)
    fit = MODELS["ridge"].fit(build_choices(SURVEY, behaviour={"decreasing": ["cost"]}))
    with pytest.raises(cl.InputError, match=message):
        cl.audit(fit, table)


def test_test_file_is_conformed_and_may_extrapolate():
    def compute_losses(table, **options):
        return cl.compare(build_choices(SURVEY), MODELS, test_file=table, **options).models["cross_entropy"]

    assert compute_losses(POPULATION.rename(str.upper)).equals(compute_losses(POPULATION))
    in_cents = POPULATION.with_columns(pl.col("cost_bus") * 10)
    assert (compute_losses(in_cents, extrapolate="cost_bus") > compute_losses(POPULATION)).all()


def test_long_running_simulator_stops_soon_after_the_codes_change():
    simulator = cl.Simulator(fit_model())
    simulator.draw(pl.concat([POPULATION] * 20).with_columns(id=pl.int_range(pl.len())), "id")
    recoded = POPULATION.with_columns(licence=pl.lit("Y"))
    with pytest.raises(cl.InputError, match='"licence" is Y'):
        simulator.draw(recoded[:50], "id")
    with pytest.raises(cl.InputError, match='"licence" is Y'):
        choose_all(simulator, recoded[:30])
    assert len(simulator.draw(POPULATION, "id")) == len(POPULATION)


def test_saved_contract_holds_no_text_of_unread_or_identifying_columns(tmp_path):
    table = SURVEY.with_columns(name=pl.format("person {}", ROW % 400))
    cl.Logit("asc[car] + b[car] * (name == 'person 7')", penalty=1).fit(build_choices(table)).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        text = json.dumps(json.loads(archive.read("model.json")))
    assert "person 7" in text
    assert "person 8" not in text
    assert "north" not in text


def test_hiding_a_column_hides_what_is_derived_from_it():
    variables = {"cost": "cost_{alt}", "log_income": "log(income)", "rich": "log_income > 11"}
    choices = build_choices(SURVEY, variables=variables)
    assert set(choices.features) - set(choices.hide("income").features) == {"income", "log_income", "rich"}
    fit = cl.Logit("asc[car] + b_cost * cost + b_rich[car] * rich").fit(choices.hide("income"))
    assert len(fit.probabilities(POPULATION.drop("income"))) == len(POPULATION)
