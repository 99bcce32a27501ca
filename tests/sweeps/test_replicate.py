from itertools import product

import numpy as np
import polars as pl
import pytest

import choicelab as cl
from choicelab.sweeps.claims import claims_of

COUNT, SHARE, NETWORK = pl.col("variables"), pl.col("share"), pl.col("model") == "plain_network"


def as_claimed():
    """Made-up runs in which each claim holds on every score."""
    rows = []
    for model, count, share, discrete, repeat in product(
        ("logit", "plain_network"), (1, 30, 100), (0.5, 0.9), (False, True), (0, 1)
    ):
        guess = -share * np.log(share) - (1 - share) * np.log(1 - share)
        accuracy, loss = {1: (share, guess), 30: (0.75, 0.5), 100: (0.93, 0.2)}[count]
        network = model != "logit"
        lead = network * {1: 0, 30: 0.1, 100: 0.02}[count] * (1 if share == 0.5 else -1 - repeat)
        scores = dict.fromkeys(["accuracy", "precision", "recall", "f1"], accuracy + lead)
        cell = {"model": model, "variables": count, "share": share, "discrete": discrete, "error": None}
        rows.append(cell | scores | {"cross_entropy": loss - lead, "p_predicted": 0.7 + 0.1 * network})
    return pl.DataFrame(rows)


def verdicts(runs):
    return claims_of(runs, 100, 2).select("holds", "holds_cross_entropy").rows()


def test_every_claim_can_hold():
    assert verdicts(as_claimed()) == [(True, True)] * 7


@pytest.mark.parametrize(
    ("number", "where", "gain"),
    [
        (1, COUNT == 1, 0.4),
        (2, NETWORK & (COUNT == 100), 0.15),
        (3, COUNT == 100, -0.2),
        (4, NETWORK, -0.2),
        (5, pl.col("discrete"), -0.02),
        (6, (COUNT == 1) & (SHARE == 0.9), -0.1),
        (7, NETWORK & (SHARE == 0.9), 0.15),
    ],
)
def test_every_claim_can_fail(number, where, gain):
    scores = pl.col("accuracy", "precision", "recall", "f1", "p_predicted")
    runs = as_claimed().with_columns(scores + gain * where, pl.col("cross_entropy") - gain * where)
    assert verdicts(runs)[number - 1] == (False, False)


def test_a_claim_without_its_runs_is_untested():
    assert verdicts(as_claimed().filter(variables=30, share=0.9)) == [(None, None)] * 4 + [
        (True, True),
        (None, None),
        (True, True),
    ]


@pytest.mark.parametrize(("classes", "share"), [(2, None), (2, 0.9), (5, 0.6)])
def test_the_generator(classes, share):
    options = {"rows": 8000, "variables": 12, "classes": classes, "share": share}
    table = cl.synthetic(**options)
    assert table.columns == [*(f"x{number}" for number in range(1, 13)), "choice"]
    shares = np.bincount(table["choice"]) / 8000
    assert shares[0] == pytest.approx(share or 1 / classes, abs=0.01)
    assert shares[1:] == pytest.approx((1 - shares[0]) / (classes - 1), abs=0.005)
    assert table.equals(cl.synthetic(**options))
    assert not table.equals(cl.synthetic(**options, seed=1))
    assert cl.synthetic(**options, discrete=True)["x1"].equals((5 * table["x1"] + 0.5).floor())


@pytest.mark.parametrize("options", [{"share": 0.3}, {"share": 1}, {"rows": 0}, {"classes": 5, "variables": 2}])
def test_the_generator_refuses_what_it_cannot_make(options):
    with pytest.raises(cl.InputError):
        cl.synthetic(**options)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_ceiling_is_not_beaten(classes):
    result = cl.replicate(
        rows=1200, total_variables=12, classes=classes, variables=[3, 12], shares=[0.5, 0.9], repeats=2
    )
    losses = result.cells.pivot("model", index=["variables", "share", "discrete"], values="cross_entropy")
    assert len(losses) == 8
    assert (losses["ceiling"] < losses.select("logit", "plain_network").min_horizontal() + 0.01).all()
    assert losses.filter(variables=12)["ceiling"].max() < losses.filter(variables=3)["ceiling"].min()


def test_the_quick_grid_can_test_every_claim():
    result = cl.replicate(quick=True, rows=100, total_variables=20, repeats=2)
    assert result.claims.null_count().sum_horizontal().item() == 0


def test_the_command(cli, tmp_path):
    grid = ("--variables", "2,10", "--shares", "0.7", "--repeats", 2, "--rows", 300, "--models", "tree")
    document = cli("replicate", *grid, "--out", tmp_path, "--jobs", 1, "--json").json
    assert {cell["model"] for cell in document["cells"]} == {"logit", "plain_network", "tree", "ceiling"}
    assert len(document["cells"]) == 16
    assert document == cli("replicate", *grid, "--jobs", 2, "--json").json
    assert (tmp_path / "report.html").exists()
