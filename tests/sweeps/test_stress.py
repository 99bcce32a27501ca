from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from store import kinds

import choicelab as cl
from choicelab.sweeps import conditions

CHEAP = {"logit": cl.Logit(), "ridge": cl.Ridge(penalty=1)}
NETWORK = cl.Network(hidden=8, epochs=5, members=1, early_stopping=False)


class Spy(cl.Shares):
    """Keeps the choices that it is trained on."""

    seen: ClassVar[list] = []
    name: str = ""

    def variables(self, choices):
        return choices.features

    def train(self, choices, seed):
        self.seen.append((self.name, choices))
        return super().train(choices, seed)


class Fussy(cl.Shares):
    def train(self, choices, seed):
        if "noise" not in choices.features:
            raise ArithmeticError("no noise")
        return super().train(choices, seed)


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


@pytest.fixture(scope="module")
def usual(plain):
    return cl.stress(plain, CHEAP)


LAYOUTS = {
    "wide and weighted": kinds.choices,
    "long": lambda: cl.Study.read("example:travelmode").choices(),
    "many alternatives": lambda: cl.Choices(cl.synthetic(rows=600, variables=5, classes=12), choice="choice"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_axis_on_every_layout(layout):
    models = CHEAP | {"network": NETWORK, "blend": "blend"}
    axes = {"variables": [1, 3], "shares": [0.6], "sizes": [0.7, 1], "discrete": True}
    result = cl.stress(LAYOUTS[layout](), models, repeats=1, **axes)
    assert len(result.cells) == 4 * len(result.winners) == 4 * 8
    assert result.runs["error"].is_null().all()
    assert result.cells["cross_entropy"].is_finite().all()
    assert "Trained on only" in str(result)


def test_a_hidden_variable_goes_whole():
    models = {"written": cl.Logit(kinds.UTILITY), "automatic": cl.Logit()}
    result = cl.stress(kinds.choices(), models, without=["purpose", "fare"], folds=2)
    assert result.lost == ("cost", "purpose")
    before, after = (set(result.drift.filter(without=names)["name"]) for names in ("", "cost, purpose"))
    assert before - after == {name for name in before if "purpose" in name or "cost" in name}
    assert len(before - after) > 4


@pytest.mark.parametrize("model", [cl.Ridge(penalty=1), NETWORK, cl.Logit(kinds.UTILITY)], ids=lambda model: model.kind)
def test_hidden_values_have_no_effect(model):
    scrambled = kinds.survey().with_columns(pl.col("fare", "fuel", "purpose").reverse())
    losses = [
        cl.stress(choices, [model], without=["cost", "purpose"], folds=2).loss.row(0, named=True)
        for choices in (kinds.choices(), cl.Choices(scrambled, **kinds.SETTINGS))
    ]
    assert losses[0]["without"] == pytest.approx(losses[1]["without"], abs=0.005)
    assert losses[0]["with"] != pytest.approx(losses[1]["with"], abs=1e-4)


def test_models_share_subsets_and_splits_and_groups_stay_whole(plain, seen):
    cl.stress(plain, {"a": Spy(name="a"), "b": Spy(name="b")}, variables=[2], sizes=[0.5, 1], jobs=1)
    first, second = ([(own.features, own.rows.tolist()) for who, own in seen if who == name] for name in "ab")
    assert first == second
    assert len({features for features, _ in first}) > 1
    assert {len(rows) for _, rows in first} == {600, 1200}
    assert all(set(np.unique(own.groups, return_counts=True)[1]) == {4} for _, own in seen)


@pytest.mark.parametrize("share", [0.34, 0.6, 0.9])
def test_subsampling_reaches_the_share_by_weight(share):
    choices = kinds.choices()
    pair = choices.take(np.arange(600)), choices.take(np.arange(600, 1200))
    majority = np.bincount(choices.chosen, choices.weights).argmax()
    for part, whole in zip(conditions.resampled(pair, conditions.Condition(share=share), True, 0), pair, strict=True):
        assert np.average(part.chosen == majority, weights=part.weights) == pytest.approx(share, abs=0.005)
        assert set(part.rows) <= set(whole.rows)


def test_bands_are_learnt_from_training_alone(plain):
    training, test = conditions.discretised(plain.take(np.arange(800)), plain.take(np.arange(800, 1600)), ["strong"])
    assert len(bands := set(training.column("strong").values)) == conditions.BANDS
    assert set(test.column("strong").values) == bands


def test_the_ranking_finds_the_planted_variable(usual):
    assert usual.ranking["variable"][0] == "strong"
    assert (usual.ranking.filter(variable="strong")["low"] > 0.05).all()
    assert (usual.ranking.filter(pl.col("variable").is_in(["noise", "colour"]))["low"] < 0).all()
    assert any("the dearest first: strong" in sentence for sentence in usual.guideline)


def test_an_omitted_variable_shows_as_drift(usual):
    proxy = {row["without"]: row for row in usual.drift.filter(name="b_proxy[yes]").rows(named=True)}
    assert proxy["strong"]["with_all"] == proxy[""]["estimate"] == pytest.approx(0.5, abs=0.2)
    assert proxy["strong"]["estimate"] > 1.2
    assert proxy["noise"]["estimate"] == pytest.approx(proxy[""]["estimate"], abs=0.01)
    assert "b_proxy[yes] in logit: without strong" in usual.guideline[-1]


def test_an_exact_loss_agrees_with_compare(plain, table):
    reduced = cl.Choices(table.drop("strong"), choice="buys", group="home")
    by_hand = [cl.compare(each, CHEAP, folds=4, seed=5).to_dict()["models"] for each in (plain, reduced)]
    for options in ({"without": "strong"}, {"population": table.drop("strong", "buys")}):
        loss = cl.stress(plain, CHEAP, seed=5, **options).loss
        for column, models in zip(("with", "without"), by_hand, strict=True):
            expected = {row["name"]: row["cross_entropy"] for row in models}
            assert dict(loss.select("model", column).rows()) == pytest.approx(expected, abs=1e-9)


def test_a_loss_can_change_the_winner(plain):
    models = {"narrow": cl.Logit("asc[yes] + b[yes] * strong"), "other": cl.Logit("asc[yes] + b[yes] * proxy")}
    result = cl.stress(plain, models, without="strong")
    assert [result.change_of_winner[side]["use"] for side in ("with", "without")] == ["narrow", "other"]
    assert "with every variable narrow wins, but after the loss other wins" in result.guideline[1]


def test_a_population_with_everything_loses_nothing(plain, table):
    result = cl.stress(plain, CHEAP, population=table)
    assert result.guideline[0].startswith("Nothing that the models use is lost")
    assert (result.loss["cost"] == 0).all()


def test_a_failing_model_is_reported_and_the_rest_go_on(plain):
    result = cl.stress(plain, {"fussy": Fussy(), "logit": cl.Logit()}, variables=[1, 4], ranking=True)
    assert result.cells.filter(variables=1)["repeats"].to_list() == [1, 4]
    assert any('"fussy" failed in 7 of its runs' in note and "no noise" in note for note in result.notes)
    assert result.winners["best"].to_list() == ["logit", "logit"]
    assert "fussy" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": [5]}, "from 1 to 4"),
        ({"shares": [0.2]}, "majority's share"),
        ({"sizes": [2]}, "share of the training data"),
        ({"repeats": 0}, "repeats"),
        ({"without": "strung"}, 'Did you mean "strong"'),
        ({"without": "home"}, "no model uses it"),
        ({"models": "shares"}, "nothing to hide"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_bad_options_are_explained(plain, options, message):
    with pytest.raises(cl.InputError, match=message):
        cl.stress(plain, **{"models": CHEAP} | options)


def test_the_command(cli, table, tmp_path):
    table.write_csv(tmp_path / "shop.csv")
    table.drop("proxy").write_csv(tmp_path / "people.csv")
    source = ("stress", tmp_path / "shop.csv", "--choice", "buys", "--group", "home", "--models", "logit,tree")
    grid = ("--variables", "1,4", "--shares", "0.5,0.9", "--repeats", 2, "--test", "home < 100")
    loss = ("--population", tmp_path / "people.csv", "--without", "noise")
    document = cli(*source, *grid, *loss, "--out", tmp_path / "out", "--json").json
    assert document["without"] == ["proxy", "noise"]
    assert len(document["cells"]) == 8
    keys = "model variables share discrete repeats accuracy precision recall f1 p_actual p_predicted cross_entropy"
    assert set(keys.split()) <= set(document["cells"][0])
    assert {"report.html", "cells.csv", "loss.csv"} <= {path.name for path in (tmp_path / "out").iterdir()}
