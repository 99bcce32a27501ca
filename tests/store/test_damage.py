import io
import json
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from store.kinds import KINDS, fitted, population

import choicelab as cl
from choicelab import limits


def members(kind, path):
    fitted(kind).save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in content.items():
            archive.writestr(name, data)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def arrays(content):
    return {name: np.load(io.BytesIO(data)) for name, data in content.items() if name.endswith(".npy")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mode.choicelab"


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps({"fit": 1}), npy(np.ones(3))])
def test_a_foreign_file_is_refused(content, path, cli):
    path.write_bytes(content)
    run = cli("predict", path, "people.csv")
    assert run.code == 2
    assert run.err.startswith("mode.choicelab: this is not a saved model")


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"format": "1"}', '{"format": 1, "fit": 3}', "[" * 100_000], ids=len)
def test_a_foreign_zip_is_refused(text, path):
    rewrite(path, {"model.json": text})
    with pytest.raises(cl.InputError, match="not a saved model"):
        cl.load(path)


def test_a_missing_file_is_refused(path):
    with pytest.raises(cl.InputError, match="cannot be read"):
        cl.load(path)


def test_a_truncated_file_is_refused(path):
    fitted("logit").save(path)
    whole = path.read_bytes()
    for length in range(1, len(whole), 101):
        path.write_bytes(whole[:length])
        with pytest.raises(cl.InputError, match="damaged"):
            cl.load(path)


def test_a_flipped_byte_is_refused_or_harmless(path):
    fitted("logit").save(path)
    whole, expected = path.read_bytes(), fitted("logit").parameters
    for place in range(0, len(whole), 23):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        with suppress(cl.InputError):
            assert cl.load(path).parameters.equals(expected)


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, {"model.json": '{"format": 3}'})
    with pytest.raises(cl.InputError, match=r"format 3.*Upgrade"):
        cl.load(path)


@pytest.mark.parametrize("limit", ["SAVED_BYTES", "SAVED_JSON_BYTES"])
def test_an_oversized_file_is_refused(limit, path, monkeypatch):
    fitted("logit").save(path)
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(cl.InputError, match="more than the limit"):
        cl.load(path)


def test_only_listed_types_are_built(path):
    rewrite(path, {"model.json": json.dumps({"format": 1, "fit": {"type": "Path", "fields": {}}})})
    with pytest.raises(cl.InputError, match="no known type"):
        cl.load(path)


def test_an_array_of_objects_is_refused(path):
    rewrite(path, members("logit", path) | {"arrays/0.npy": npy(np.array([{}], object))})
    with pytest.raises(cl.InputError, match="plain numbers"):
        cl.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_of_the_wrong_type_or_rank_or_range_are_refused(kind, path):
    content = members(kind, path)
    for name, array in arrays(content).items():
        wrong = [np.zeros(array.shape, np.int64 if array.dtype.kind == "f" else float), array[..., None]]
        if array.dtype.kind == "i" and array.size:
            wrong.append(array + 10**6)
        for other in wrong:
            rewrite(path, content | {name: npy(other)})
            with pytest.raises(cl.InputError, match="damaged"):
                cl.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_an_array_that_is_cut_short_is_refused_or_still_makes_a_model(kind, path):
    """Fewer draws, say, are no inconsistency."""
    content, table = members(kind, path), population(12)
    for name, array in arrays(content).items():
        for axis in np.flatnonzero(array.shape):
            rewrite(path, content | {name: npy(np.delete(array, -1, axis))})
            with suppress(cl.InputError):
                np.testing.assert_allclose(cl.load(path).probabilities(table).sum_horizontal(), 1, atol=1e-6)


def test_a_tree_that_would_never_reach_a_leaf_is_refused(path):
    content = members("tree", path)
    name, children = next(item for item in arrays(content).items() if item[1].dtype == np.int32 and item[1].ndim == 2)
    children[0, 1] = 0
    rewrite(path, content | {name: npy(children)})
    with pytest.raises(cl.InputError, match="damaged"):
        cl.load(path)
