import io
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from store.kinds import KINDS, MODELS, choices, fitted, population

import choicelab as cl
from choicelab.models import registry
from choicelab.output import replace_atomically

SAVED = Path(__file__).parent / "saved" / "format-1"


def test_every_kind_is_covered():
    assert {model.kind for model in MODELS.values()} == set(registry.KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_fit_gives_the_same_results_on_a_raw_table(kind, tmp_path):
    fit, table = fitted(kind), population()
    fit.save(tmp_path / "model")
    table.select(reversed(table.columns)).write_csv(tmp_path / "people.csv")
    loaded = cl.load(tmp_path / "model")
    assert loaded.probabilities(tmp_path / "people.csv").equals(fit.probabilities(table))
    assert loaded.parameters.equals(fit.parameters)
    assert str(loaded) == str(fit)


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_still_open(kind):
    expected = pl.read_csv(SAVED / "probabilities.csv").filter(kind=kind).drop("kind")
    found = cl.load(SAVED / f"{kind}.choicelab").probabilities(SAVED / "population.csv")
    assert found.columns == expected.columns
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_is_json_and_plain_arrays_and_says_if_it_holds_rows(kind, tmp_path, caplog):
    fitted(kind).save(tmp_path / "model")
    assert ("holds rows of the training data" in caplog.text) == (kind in ("knn", "svm"))
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert json.loads(archive.read("model.json"))["format"] == 2
        for name in set(archive.namelist()) - {"model.json"}:
            assert np.load(io.BytesIO(archive.read(name)), allow_pickle=False).dtype.kind in "fib"


def test_a_model_that_is_code_is_not_saved(tmp_path):
    from sklearn.naive_bayes import GaussianNB

    fit = registry.line_up({"bayes": GaussianNB()})["bayes"].fit(choices())
    with pytest.raises(cl.InputError, match="which a saved model never holds"):
        fit.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_keeps_the_older_file(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    fitted("shares").save(path := tmp_path / "model")
    before, logit = path.read_bytes(), fitted("logit")
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(cl.InputError, match="disk is full"):
        logit.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_not_replaced_by_a_file(tmp_path):
    with pytest.raises(cl.InputError, match="is not a file"), replace_atomically(tmp_path):
        pass
