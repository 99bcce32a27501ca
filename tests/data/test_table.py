"""What a table's columns mean, whichever kind of frame they came in."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from choicelab.data.streaming import read_chunks
from choicelab.data.table import Table, at_rows
from choicelab.messages import InputError

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ([" 1", "2e1", "NA", ".", "", None], "number", [1, 20, NAN, NAN, NAN, NAN]),
        (["1,234,567", "1,234", "\N{MINUS SIGN}2"], "number", [1234567, 1234, -2]),
        (["1'234.5", "12,34,567"], "number", [1234.5, 1234567]),
        (["1234,567", "0,125"], "number", [1234.567, 0.125]),
        (["$1,250.5", "-$3"], "number", [1250.5, -3]),
        (["2,5 €", "3 €"], "number", [2.5, 3]),
        (["TRUE", "false", "NA"], "number", [1, 0, NAN]),
        ([1, "NA", 2.5, None], "number", [1, NAN, 2.5, NAN]),
        ([None, None], "number", [NAN, NAN]),
        (["", "NA"], "number", [NAN, NAN]),
        (["1970-01-02", "1970/01/03 06:00", "1970-01-01T18:00:00+02:00"], "date", [1, 2.25, 0.75]),
        (["13/01/1970", "1/2/1970"], "date", [12, 31]),
        (["01/13/70", "1/2/70 6:00 PM"], "date", [12, 1.75]),
        (["01.02.1970", "2 Feb 1970", "February 3, 1970"], "date", [31, 32, 33]),
        (["8:30", "12:15 am", "25:00:36"], "time", [8.5, 0.25, 25.01]),
        ([datetime.date(1970, 1, 3), None], "date", [2, NAN]),
        ([datetime.time(8, 30)], "time", [8.5]),
        (np.array(["1970-01-02T12", "NaT"], "datetime64[h]"), "date", [1.5, NAN]),
        (np.array([90], "timedelta64[m]"), "time", [1.5]),
    ],
)
def test_cells_become_values(cells, kind, values):
    column = Table.read({"x": cells}).column("x")
    assert column.kind == kind
    assert_allclose(column.values, values)


def test_spellings_of_a_label_merge_into_the_most_common():
    column = Table.read({"mode": ["car", " Car", "CAR ", "Car", "None", "NA", "Light  rail"]}).column("mode")
    assert column.levels == ("Car", "Light rail", "None")
    assert_array_equal(column.values, [0, 0, 0, 0, 2, NAN, 1])


def test_a_stray_word_stops_only_those_who_use_its_cell():
    table = Table.read({"cost": ["1", "free", "free", "free", "3"], "time": [1, 2, 3, 4, 5]})
    assert table.column("time").values.sum() == 15
    with pytest.raises(InputError, match=r'"cost" \(3 cells, rows 1, 2, 3\): "free" is not a number'):
        table.column("cost")
    with pytest.raises(InputError, match=r"\(row 2\)"):
        table.take(np.array([2])).column("cost")
    assert table.take(np.array([4, 0])).column("cost").values.tolist() == [3, 1]
    assert table.categories("cost").levels == ("1", "3", "free")
    assert_array_equal(Table.read(table, ["Free"]).column("cost").values, [1, NAN, NAN, NAN, 3])


def test_rows_left_out_still_settle_how_dates_are_written():
    table = Table.read({"day": ["13/01/1970", "01/02/1970"]})
    assert table.take(np.array([1])).column("day").values.tolist() == [31]


def test_missing_codes():
    source = {"a": np.array([-1.0, 99]), "b": ["-1", "x"], "c": ["-1,0", "2,5"]}
    everywhere, by_column = Table.read(source, [-1]), Table.read(source, {"a": ["99"], "absent": [1]})
    assert_array_equal([everywhere.column(name).values for name in "abc"], [[NAN, 99], [NAN, 0], [NAN, 2.5]])
    assert_array_equal([by_column.column(name).values for name in "ac"], [[-1, NAN], [-1, 2.5]])
    assert everywhere.identities(["a"]).tolist() == [-1, 0]
    assert source["a"].tolist() == [-1, 99]


def test_identities_are_sorted_and_independent_of_row_order():
    table = Table.read({"home": [20, 3, 20, None, 3, 20], "person": ["b", "a", "a", "a", "a", None]})
    expected = np.array([2, 0, 1, -1, 0, -1])
    assert_array_equal(table.identities(["home", "person"]), expected)
    order = np.random.default_rng(0).permutation(6)
    assert_array_equal(table.take(order).identities(["home", "person"]), expected[order])


@pytest.mark.parametrize("convert", [int, str])
def test_long_integer_ids_stay_apart(convert):
    table = Table.read({"id": [convert(2**60 + step) for step in (1, 0, 1)]})
    assert table.column("id").levels == (str(2**60), str(2**60 + 1))
    assert table.identities(["id"]).tolist() == [1, 0, 1]


def test_pandas_types():
    frame = pd.DataFrame(
        {
            "text": ["b", None, "a"],
            "objects": np.array(["b", NAN, "a"], object),
            "category": pd.Categorical(["b", None, "a"]),
            "numbered": pd.Categorical([1, None, 0]),
            "integers": pd.array([1, None, 0], "Int64"),
            "floats": pd.array([1, None, 0], "Float64"),
            "flags": pd.array([True, None, False], "boolean"),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-01"]),
            "zoned": pd.to_datetime(["1970-01-02", None, "1970-01-01"]).tz_localize("Europe/Zurich"),
            7: [1, NAN, 0],
        },
        index=pd.Index([1, NAN, 0], name="person"),
    )
    table = Table.read(frame)
    assert table.names == ("person", *map(str, frame.columns))
    assert table.rows.tolist() == [0, 1, 2]
    for name in table.names:
        assert_array_equal(table.column(name).values, [1, NAN, 0], err_msg=name)


def test_lazy_frames_and_polars_categories():
    frame = pl.DataFrame({"mode": pl.Series(["car", "bus", "car"], dtype=pl.Enum(["car", "bus"])), "x": [1, 2, 3]})
    assert Table.read(frame.lazy()).column("mode").levels == ("bus", "car")
    for source in (frame, frame.lazy(), Table.read(frame)):
        chunks = list(read_chunks(source, 2, ["x"]))
        assert [(chunk.names, chunk.rows.tolist()) for chunk in chunks] == [(("x",), [0, 1]), (("x",), [2])]


@pytest.mark.parametrize("build", [dict, pl.DataFrame, pd.DataFrame])
def test_float_columns_are_not_copied(build):
    source = build({"x": np.array([1.0, NAN, 3.0]), "y": np.zeros(3)})
    values = Table.read(source, [99]).column("x").values
    assert_array_equal(values, [1, NAN, 3])
    assert np.shares_memory(values, np.asarray(source["x"]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([1, 2], "A list is not a table"),
        ({"x": [1, 2], "y": [1]}, 'Column "y" has 1 value and "x" has 2'),
        ({"x": np.zeros((2, 2))}, "one-dimensional"),
        ({"x": [[1], [2]]}, "one number or label a row"),
        ({"X": [1]}, 'has no column "x". Did you mean "X"'),
    ],
)
def test_what_is_no_table_says_so(source, message):
    with pytest.raises(InputError, match=message):
        Table.read(source).column("x")


def test_rows_in_messages():
    assert at_rows(np.array([36])) == "row 36"
    assert at_rows(np.array([112, 36, 77, 200])) == "rows 36, 77, 112, ..."
