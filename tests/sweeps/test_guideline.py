import polars as pl

import choicelab as cl
from choicelab.sweeps import guideline


def winner(variables, best, tied=None, share=0.5, discrete=False, size=1.0):
    condition = {"variables": variables, "share": share, "discrete": discrete, "size": size}
    return condition | {"best": best, "tied": tied or best, "clear": tied is None, "use": "a" if tied else best}


def test_the_sentences_follow_the_map():
    winners = pl.DataFrame(
        [
            winner(1, "b", "b, a"),
            winner(2, "a", "a, b"),
            winner(5, "b"),
            winner(5, "a", share=0.9),
            winner(5, "a", discrete=True),
            winner(5, "a", size=0.1),
        ]
    )
    cells = winners.with_columns(training_choices=pl.col("size") * 12_000, model="best")
    assert list(guideline.on_map(winners, cells, 5)) == [
        "When the most popular alternative has 50%, a and b tie (use a) with 1 or 2 of the 5 variables; b wins with 5.",
        "When the most popular alternative has 90%, a wins with 5 of the 5 variables.",
        "With every measurement cut into 5 bands, a wins.",
        "Trained on only 1,200 choices, a wins.",
    ]


def test_the_map_follows_the_cells(plain):
    models = {"ridge": cl.Ridge(penalty=1), "logit": cl.Logit(), "shares": cl.Shares()}
    result = cl.stress(plain, models, variables=[1, 4])
    few, every = result.winners.rows(named=True)
    assert few["best"] == result.cells.filter(variables=1).sort("cross_entropy")["model"][0]
    assert "shares" in few["tied"], "one variable at random is often noise, so the lead may be luck"
    assert set(every["tied"].split(", ")) == {"ridge", "logit"}
    assert every["use"] == "logit"
    assert result.guideline[0].endswith("logit and ridge tie (use logit) with 4.")


def test_nothing_is_said_of_a_drift_within_the_noise(plain):
    assert not any("drifts" in sentence for sentence in cl.stress(plain, "logit", without="noise").guideline)


def test_no_variable_is_named_unless_it_clearly_matters():
    (sentence,) = guideline.on_ranking(pl.DataFrame({"variable": ["x"], "low": [-0.01]}))
    assert sentence.startswith("No single variable")
