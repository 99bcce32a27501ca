import pytest

from choicelab.data.table import Table


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("a \u2212 b", "utf-8"), ("Zürich", "utf-8"), ("Zürich", "cp1252"), ("Zürich", "utf-16"), ("€ café", "cp1252")],
)
@pytest.mark.parametrize("rows", [1, 200])
def test_a_label_is_read_as_it_was_written(label, encoding, rows, tmp_path):
    path = tmp_path / "trips.csv"
    path.write_bytes(("place,change\n" + f"{label},1\nplain,2\n" * rows).encode(encoding))
    assert set(Table.read(path).column("place").levels) == {label, "plain"}
