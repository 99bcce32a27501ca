import numpy as np
import polars as pl
import pytest
from samples import QUICK, UTILITY, as_choices, trips

import choicelab as cl
from choicelab.models.registry import default_kinds

TABLE = trips(200)
MODELS = {name: QUICK[name] for name in ("shares", "logit", "knn")}


class Fragile(cl.Shares):
    def train(self, choices, seed):
        if 0 not in choices.groups:
            raise ZeroDivisionError("person 0 is gone")
        return super().train(choices, seed)


def test_the_true_model_wins_and_the_tables_agree():
    result = cl.compare(as_choices(TABLE), MODELS)
    assert result.models["name"].to_list() == ["logit", "knn", "shares"]
    assert (result.verdict.best, result.verdict.for_prediction, result.verdict.for_policy) == ("logit",) * 3
    folds = result.folds.filter(model="logit")
    assert np.average(folds["cross_entropy"], weights=folds["held_out_choices"]) == pytest.approx(
        result.models["cross_entropy"][0]
    )
    assert result.confusion.filter(model="knn")["count"].sum() == len(TABLE)
    work = result.segments.filter(model="logit", segment="work", alternative="car")
    assert work["observed_share"][0] == pytest.approx((TABLE.filter(purpose="work")["mode"] == "car").mean())


def test_an_external_test_scores_what_a_fit_by_hand_would(tmp_path):
    training, test = TABLE.filter(pl.col("id") < 150), TABLE.filter(pl.col("id") >= 150)
    probabilities = QUICK["logit"].fit(as_choices(training)).probabilities(test)
    expected = -np.mean([np.log(probabilities[mode][row]) for row, mode in enumerate(test["mode"])])
    test.select(reversed(test.columns)).write_csv(tmp_path / "later.csv")
    by_rule = cl.compare(as_choices(TABLE), MODELS, test="id >= 150")
    by_file = cl.compare(as_choices(training), MODELS, test_file=tmp_path / "later.csv")
    assert by_rule.models["cross_entropy"][0] == pytest.approx(expected)
    np.testing.assert_allclose(by_file.models["cross_entropy"], by_rule.models["cross_entropy"])


def test_with_a_validation_part_the_test_rows_only_report():
    def run(table):
        return cl.compare(as_choices(table), MODELS, test="id >= 150", validate_share=0.3).models

    first, second = (
        run(TABLE),
        run(TABLE.with_columns(mode=pl.when(pl.col("id") >= 150).then(pl.lit("bus")).otherwise("mode"))),
    )
    assert first["cross_entropy"].equals(second["cross_entropy"])
    assert first["test_cross_entropy"][0] < second["test_cross_entropy"][0]


def test_the_column_of_the_test_is_no_default_feature():
    choices = as_choices(TABLE.with_columns(year=pl.col("id") // 70), features=None)
    assert "year" in choices.features
    assert "year" not in cl.compare(choices, ["ridge"], test="year == 2").choices.features


def test_a_model_that_fails_in_one_fold_is_listed_and_the_rest_go_on():
    result = cl.compare(
        as_choices(TABLE), MODELS | {"fragile": Fragile(), "blend": cl.Blend(models=["fragile", "logit"])}
    )
    assert result.failures == {"fragile": "ZeroDivisionError: person 0 is gone"}
    assert result.models["name"][-1] == "fragile"
    assert result.models["cross_entropy"].null_count() == 1
    with pytest.raises(cl.InputError, match="person 0 is gone"):
        cl.compare(as_choices(TABLE), {"fragile": Fragile()})


def test_a_mistake_in_a_model_stops_before_any_fold():
    with pytest.raises(cl.InputError, match=r'model "typo".*Did you mean "income"'):
        cl.compare(as_choices(TABLE), {"typo": cl.Logit(UTILITY + " + b_x[walk] * incme")})
    with pytest.raises(cl.InputError, match='Did you mean "network"'):
        cl.compare(as_choices(TABLE), "logit,netwrok")


def test_a_blend_from_reused_fits_is_the_blend_fitted_on_its_own():
    members = {
        "time": cl.Logit("asc[car, walk] + b * time"),
        "rest": cl.Logit("asc[car, walk] + b * cost + c[car] * income"),
    }
    result = cl.compare(as_choices(TABLE), members | {"blend": "blend"}, holdout=0.3)
    (training, test), seed = result.splits.pairs[0], cl.parallel.derive_seed(0, "split", 0)
    alone = cl.Blend(models=members).train(training, seed)
    np.testing.assert_allclose(alone.log_probabilities(test), result.predictions["blend"].log_probabilities)
    assert sum(alone.weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("grouped", [True, False])
def test_row_order_and_threads_change_nothing_but_the_seed_does(grouped):
    def scores(table, **options):
        choices = as_choices(table) if grouped else as_choices(table, person=(), group=False)
        return cl.compare(choices, MODELS, **options).models.select("cross_entropy", "gap_low", "wrong_sign").to_numpy()

    np.testing.assert_allclose(scores(TABLE.reverse(), jobs=1), scores(TABLE, jobs=2), atol=1e-9)
    assert scores(TABLE, seed=1)[0, 0] != scores(TABLE)[0, 0]


def test_the_default_line_up_suits_the_data():
    assert "hybrid" in default_kinds(as_choices(TABLE))
    assert "hybrid" not in default_kinds(as_choices(TABLE, behaviour={}))


def test_the_command_prints_the_promised_keys(cli):
    document = cli("compare", "example:swissmetro", "--models", "logit,shares", "--folds", 3, "--json").json
    assert [model["name"] for model in document["models"]] == ["logit", "shares"]
    assert {"cross_entropy", "accuracy", "gap", "gap_low", "gap_high", "wrong_sign"} <= set(document["models"][1])
    assert document["verdict"]["tied"] == ["logit"]
    assert document["verdict"]["for_policy"] == "logit"


def test_a_plain_table_needs_only_its_choice_column(cli, outside):
    run = cli("compare", outside / "swisslabor.csv", "--choice", "participation", "--folds", 2)
    assert run.code == 0
    assert "for prediction" in run.out
    assert "failed" not in run.out


def test_a_blend_that_cannot_be_weighted_does_not_take_its_members_with_it():
    choices = as_choices(TABLE.with_columns(half=pl.col("id") % 2), group="half")
    result = cl.compare(choices, {"logit": QUICK["logit"], "blend": cl.Blend(models=["logit"])}, folds=2)
    assert list(result.failures) == ["blend"]


def test_an_empty_id_is_reported_before_an_external_test():
    table = TABLE.with_columns(name=pl.when(pl.col("id") > 0).then(pl.format("h{}", "id")))
    with pytest.raises(cl.InputError, match="empty"):
        cl.compare(as_choices(table, person="name"), "shares", test="id >= 150")
