"""No group is on both sides of any split, and nothing is learnt from held-out rows."""

import numpy as np
import polars as pl
import pytest
from samples import QUICK, as_choices, trips

import choicelab as cl
from choicelab.data.splits import fold_numbers, held_out, inner_folds
from choicelab.validation.plan import Validation

TABLE = trips().with_columns(late=pl.col("id") >= 110)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"folds": 3},
        {"holdout": 0.3},
        {"holdout": 0.2, "validate_share": 0.25},
        {"test": "late"},
        {"test": "income > 1 or fare > 5"},
    ],
    ids=str,
)
def test_no_group_is_on_both_sides(options):
    splits = Validation(**options).splits(as_choices(TABLE), seed=4)
    for training, test in [*splits.pairs, *filter(None, [splits.final])]:
        assert len(training) and len(test)
        assert not set(training.groups) & set(test.groups)
        for held in inner_folds(training, 4):
            assert not set(training.groups[held]) & set(training.groups[~held])
    if splits.final:
        assert not {*splits.pairs[0][0].groups, *splits.pairs[0][1].groups} & set(splits.final[1].groups)


@pytest.mark.parametrize("seed", range(10))
def test_folds_hold_out_each_choice_once_and_spread_a_rare_alternative(seed):
    generator = np.random.default_rng(seed)
    ids = np.repeat(np.arange(200), generator.integers(1, 6, 200))
    chosen = generator.integers(2, size=len(ids))
    chosen[np.searchsorted(ids, generator.choice(200, 10, replace=False))] = 2
    choices = cl.Choices({"id": ids, "y": chosen}, choice="y", group="id")
    numbers = fold_numbers(choices, 5, seed)
    assert np.bincount(numbers[chosen == 2]).tolist() == [2] * 5
    assert np.ptp(np.bincount(numbers)) < 0.3 * len(ids) / 5
    assert held_out(choices, 0.2, seed)[chosen == 2].sum() == 2


def test_a_test_that_shares_most_groups_is_refused_unless_that_is_meant():
    choices = as_choices(TABLE.with_columns(last=pl.int_range(pl.len()) % 5 == 4))
    with pytest.raises(cl.InputError, match="shared_groups = true"):
        cl.compare(choices, ["shares"], test="last")
    assert len(cl.compare(choices, ["shares"], test="last", shared_groups=True).splits.pairs[0][0]) == 600


def test_nothing_is_learnt_from_the_held_out_rows():
    """Half of them are wrecked, in every way that a fill, a scale, a level or a tuned setting could pick up."""
    wrecked, table = pl.col("id") >= 130, TABLE.with_columns(income=pl.when(pl.col("id") % 7 > 0).then("income"))
    other = table.with_columns(
        income=pl.when(wrecked).then(1000).otherwise("income"),
        time_bus=pl.when(wrecked).then(50).otherwise("time_bus"),
        purpose=pl.when(wrecked).then(pl.lit("aaa")).otherwise("purpose"),
        mode=pl.when(wrecked).then(pl.lit("walk")).otherwise("mode"),
    )
    first, second = (cl.compare(as_choices(each, missing="mean"), QUICK, test="late") for each in (table, other))
    assert not first.failures
    for name in QUICK:
        before, after = (result.predictions[name].log_probabilities for result in (first, second))
        assert (before[:100] == after[:100]).all(), name
    assert first.models["cross_entropy"][0] != second.models["cross_entropy"][0]


@pytest.mark.parametrize("name", ["knn", "tree", "forest", "svm", "boosting", "network", "blend"])
def test_tuning_cannot_recognise_people(name):
    """Each person repeats one random choice, so a model that was tuned on people it knows would be sure and wrong."""
    generator, person = np.random.default_rng(0), np.repeat(np.arange(120), 8)
    table = {f"x{k}": generator.normal(size=120)[person] for k in range(4)} | {
        "id": person,
        "y": generator.integers(2, size=120)[person],
    }
    model = cl.Blend(models={"a": cl.KNN(), "b": cl.Shares()}) if name == "blend" else QUICK[name]
    honest = cl.compare(cl.Choices(table, choice="y", group="id"), {name: model}, folds=3)
    assert 0.66 < honest.models["cross_entropy"][0] < 0.85
    if name == "knn":
        leaky = cl.compare(cl.Choices(table, choice="y", group=False, ignore=["id"]), {name: model}, folds=3)
        assert leaky.models["cross_entropy"][0] < 0.2


@pytest.mark.parametrize("person", [["id"], ["town", "id"]])
@pytest.mark.parametrize("declared", [False, True])
def test_a_second_table_may_spell_its_ids_and_labels_in_another_way(person, declared):
    table = TABLE.with_columns(town=pl.lit("Bern"))
    later = table.filter(pl.col("id") >= 100).with_columns(
        pl.col("town", "mode").str.to_uppercase(), id=pl.col("id").cast(pl.Float64).cast(pl.String)
    )
    second = cl.Choices(later, choice="mode", group=False) if declared else later
    choices = as_choices(table.filter(pl.col("id") < 110), person=person)
    result = cl.compare(choices, {"logit": QUICK["logit"]}, test_file=second)
    assert [len(part) for part in result.splits.pairs[0]] == [500, 250]
