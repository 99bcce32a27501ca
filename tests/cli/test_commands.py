import sys

import polars as pl
import pytest
from sklearn.datasets import load_iris

import choicelab as cl
from choicelab.study import EXAMPLES

TABLE, STUDY = EXAMPLES / "swissmetro.dat", "example:travelmode"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "example:swismetro"], 'Did you mean "swissmetro"'),
        (["fit", "absent.toml"], "absent.toml"),
        (["fit", "x" * 300 + ".csv", "--choice", "y"], "too long" if sys.version_info < (3, 14) else "no file"),
        (["fit", ".", "--choice", "y"], "is a folder"),
        (["fit", TABLE], "--choice"),
        (["init", TABLE], "CHOICE"),
        (["init", TABLE, "--choice", "choice"], 'Did you mean "CHOICE"'),
        (["init", EXAMPLES / "swissmetro.toml", "--choice", "CHOICE"], "swissmetro.toml"),
        (["fit", STUDY, "--model", "nestd"], 'Did you mean "nested"'),
        (["fit", STUDY, "--group", "nobody"], 'no column "nobody"'),
        (["fit", STUDY, "--save", "file/model"], "file"),
        (["fit", STUDY, "--out", "file"], "file"),
        (["fit", STUDY, "--jobs", "0"], "jobs"),
        (["fit", STUDY, "--model", "ridge", "--budget", "99"], "budget"),
        (["fit", STUDY, "--without", "incme"], 'Did you mean "income"'),
        (["fit", STUDY, "--penalty", "-1"], "penalty"),
        (["fit", STUDY, "--model", "tree", "--penalty", "1"], "has no penalty"),
        (["compare", STUDY, "--folds", "1"], "folds is 1"),
        (["compare", STUDY, "--folds", "9999", "--models", "logit"], "folds"),
        (["compare", STUDY, "--test", "income = 3"], "Write =="),
        (["compare", STUDY, "--test", "income > 999", "--models", "logit"], "holds in no row"),
        (["compare", STUDY, "--test-file", "absent.csv", "--models", "logit"], "absent.csv"),
        (["stress", STUDY, "--variables", "a"], "as in 5,10,20"),
        (["stress", STUDY, "--variables", "1.5"], "not a whole number"),
        (["predict", "file", TABLE], "file"),
    ],
)
def test_bad_input_exits_2_with_its_cause(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("text")
    run = cli(*words)
    assert (run.code, run.out) == (2, "")
    assert message in run.err


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "t.csv").write_text("y,\x1b[31mx\na,1\nb,2\n")
    assert "\x1b" not in cli("fit", tmp_path / "t.csv").err


@pytest.fixture
def lean_population(tmp_path):
    pl.read_csv(EXAMPLES / "travelmode.csv").drop("choice", "income").write_csv(path := tmp_path / "people.csv")
    return path


@pytest.mark.parametrize("model", ["logit", "ridge"])
def test_the_advice_leads_to_a_model_that_runs_on_the_population(cli, tmp_path, lean_population, model):
    saved = tmp_path / "model"
    cli("fit", STUDY, "--model", model, "--save", saved)
    assert "fit STUDY --population TABLE" in cli("predict", saved, lean_population).err
    assert (
        "give fit the same --population" in cli("stress", STUDY, "--models", model, "--population", lean_population).err
    )
    lean = cli("fit", STUDY, "--model", model, "--population", lean_population, "--save", saved, "--json").json
    assert "Fitted without income." in lean["notes"]
    assert lean == cli("fit", STUDY, "--model", model, "--without", "income", "--json").json
    assert cli("predict", saved, lean_population).code == 0


def test_the_population_is_not_overwritten(cli, lean_population):
    assert "would be lost" in cli("fit", STUDY, "--population", lean_population, "--save", lean_population).err


def test_hiding_takes_one_name_and_refuses_a_slip():
    choices = cl.Study.read(STUDY).choices()
    assert set(choices.features) - set(choices.hide("income").features) == {"income"}
    with pytest.raises(cl.InputError, match='Did you mean "income"'):
        choices.hide(["incme"])


def test_separation_in_a_plain_table_has_remedies_that_need_no_study(cli, tmp_path):
    flowers, species = load_iris(return_X_y=True)
    pl.DataFrame(flowers).with_columns(y=species).write_csv(table := tmp_path / "iris.csv")
    refusal = cli("fit", table, "--choice", "y").err
    assert "--penalty 0.2" in refusal
    assert "choicelab init" in refusal
    assert cli("fit", table, "--choice", "y", "--penalty", "0.2", "--json").json["converged"]
