"""Files as people save them give the clean file's columns, or a message that names the cause."""

import datetime
import gzip
import pickle
import sys

import numpy as np
import polars as pl
import pytest

from choicelab.data import delimited
from choicelab.data.streaming import read_chunks
from choicelab.data.table import Table
from choicelab.messages import InputError

CLEAN = "id,mode,cost,city\n1,car,1250.5,Zürich\n2,bus,,Genève\n3,car,-3.25,None\n"
EXPECTED = {
    "id": [1, 2, 3],
    "mode": ["car", "bus", "car"],
    "cost": [1250.5, None, -3.25],
    "city": ["Zürich", "Genève", "None"],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def write(content, name="trips.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
    monkeypatch.setattr(delimited, "_FIRST_BLOCK_BYTES", 300)


def cells(table, name):
    column = table.column(name)
    return [None if np.isnan(v) else column.label(v) if column.kind == "text" else v for v in column.values]


def contents(table):
    return {name: cells(table, name) for name in table.names}


SAME = {
    "clean": CLEAN,
    "decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": SEMICOLONS.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Survey of 2024, wave 2\n\n" + CLEAN,
    "padded title": "Survey,,,\nRows,3,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n  \n,,,\n2") + "\n,,,\n",
    "NA": CLEAN.replace(",,", ",NA,"),
    "dot": CLEAN.replace(",,", ",.,"),
    "spaces": CLEAN.replace(",", " , "),
    "spaced quotes": CLEAN.replace(",car", ', "car"'),
    "letter case": CLEAN.replace("3,car", "3,Car "),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"'),
    "thousands points": SEMICOLONS.replace("1250", "1.250"),
    "thousands spaces": SEMICOLONS.replace("1250", "1\xa0250"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f'"{row or ""}",{line}' for row, line in enumerate(CLEAN.splitlines(True))),
    "row names": "".join(f'"{row}",{line}' if row else line for row, line in enumerate(CLEAN.splitlines(True))),
}


@pytest.mark.parametrize("form", SAME)
def test_every_ordinary_form_gives_the_clean_result(save, form):
    path = save(SAME[form])
    assert contents(Table.read(path)) == EXPECTED
    assert Table.head(path).names == tuple(EXPECTED)
    assert [cell for chunk in read_chunks(path, 2, ["cost"]) for cell in cells(chunk, "cost")] == EXPECTED["cost"]


def test_gzip_and_columns_aligned_with_spaces(save):
    assert contents(Table.read(save(gzip.compress(SEMICOLONS.encode()), "trips.CSV.gz"))) == EXPECTED
    aligned = "".join(f"  {line} \n" for line in CLEAN.replace(",,", ",NA,").replace(",", " \t ").splitlines())
    assert contents(Table.read(save(aligned.replace("\t", ""), "trips.dat"))) == EXPECTED


def test_rows_are_numbered_as_a_spreadsheet_shows_them(save):
    table = Table.read(save('Survey\n\nid,note\n1,"two\nlines"\n\n2,a 5" screen\n3,a 7" screen\n'))
    assert table.rows.tolist() == [4, 6, 7]
    assert cells(table, "note") == ["two lines", 'a 5" screen', 'a 7" screen']


def test_what_comes_after_many_integers_is_still_read(save):
    start = "id,cost,city\n" + "1,2,Bern\n" * 100_000
    table = Table.read(save((start + f"{2**53 + 1},2.5,Genève\n{2**53},3,Zürich\n").encode("cp1252")))
    assert table.column("cost").values[-3:].tolist() == [2, 2.5, 3]
    assert table.column("city").levels == ("Bern", "Genève", "Zürich")
    assert table.column("id").levels == ("1", str(2**53), str(2**53 + 1))
    with pytest.raises(InputError, match=r'trips.csv, column "cost" \(row 100002\): "free" is not a number'):
        Table.read(save(start + "1,free,Bern\n")).column("cost")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "trips.csv: the file is empty"),
        ("1,2\n3,4\n", "row 1 holds numbers, not column names"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3 has 2 cells where the header has 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 cells where the header has 2"),
        ("a,b\n1,2,5\n3,4,5\n", "row 2 has 3 cells where the header has 2"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 3 opens a quote"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "row 4 is a row of totals"),
        ("a,b,b\n1,2,3\n", 'more than one column named "b"'),
        ("a;b\n1;12\n2;1,234\n", r'\(row 3\): "1,234" may be a number with a decimal point or'),
        ("a,b\n1,01/02/2024\n", r'\(row 2\): "01/02/2024" may be a date with the day before'),
        ("a;b\n1;1,5\n2;2,5\n3;3.5\n", r'\(row 4\): "3.5" is not a number with a decimal comma'),
    ],
)
def test_what_cannot_be_read_names_its_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        contents(Table.read(save(content)))
    with pytest.raises(InputError, match=message):
        [chunk.column("b") for chunk in read_chunks(save(content), 10, ["a", "b"])]


def test_a_repeated_name_harms_no_other_column(save):
    assert cells(Table.read(save("a,b,b\n1,2,3\n")), "a") == [1]


def test_other_columns_settle_the_decimal_mark(save):
    assert contents(Table.read(save("a;b;c\n1,234;0,5;1.234\n"))) == {"a": [1.234], "b": [0.5], "c": [1234]}


def test_a_header_alone_is_a_table_with_no_rows(save):
    assert contents(Table.read(save("a,b\n"))) == {"a": [], "b": []}


def test_paths_that_hold_no_table(save, tmp_path):
    save(CLEAN)
    with pytest.raises(InputError, match=r'There is no file .*trip.csv. Did you mean "trips.csv"'):
        Table.read(tmp_path / "trip.csv")
    with pytest.raises(InputError, match="is a folder"):
        Table.read(tmp_path)
    for name in ("a.parquet", "a.xlsx", "a.csv.gz", "a.dta", "a.sav"):
        with pytest.raises(InputError, match=f"{name}: the file cannot be read"):
            Table.read(save(CLEAN, name))


def test_excel(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "trips.xlsx") as book:
        book.add_worksheet("Blank")
        sheet = book.add_worksheet("Trips")
        sheet.write(1, 1, "Survey")
        sheet.write_row(3, 1, ["mode ", "cost", "mixed", "day", "start"])
        for row, values in ((4, ["car", 1 / 3, 1.234]), (6, ["bus", 2, "NA"])):
            sheet.write_row(row, 1, values)
            sheet.write(row, 4, datetime.date(1970, 1, row), book.add_format({"num_format": "yyyy-mm-dd"}))
            sheet.write(row, 5, datetime.time(row, 30), book.add_format({"num_format": "hh:mm"}))
    table = Table.read(tmp_path / "trips.xlsx")
    assert table.rows.tolist() == [5, 7]
    assert contents(table) == {
        "mode": ["car", "bus"],
        "cost": [1 / 3, 2],
        "mixed": [1.234, None],
        "day": [3, 5],
        "start": [4.5, 6.5],
    }


@pytest.mark.parametrize(("suffix", "extra"), [("dta", "stata"), ("sav", "spss")])
def test_labelled_values_answer_to_code_and_label(tmp_path, monkeypatch, suffix, extra):
    import pandas as pd
    import pyreadstat

    path = tmp_path / f"trips.{suffix}"
    frame = pd.DataFrame({"mode": [2, 1, 9], "cost": [1.5, np.nan, 2], "city": ["Bern", "", "Bern"]})
    getattr(pyreadstat, f"write_{suffix}")(
        frame, path, variable_value_labels={"mode": {1: "car", 2: "bus", 9: "refused"}}
    )
    table = Table.read(path, ["Refused"])
    assert contents(table) == {"mode": [2, 1, None], "cost": [1.5, None, 2], "city": ["Bern", None, "Bern"]}
    mode = table.column("mode")
    assert mode.labels() == ("car", "bus")
    assert mode.positions(("Car", "bus")).tolist() == mode.positions(("1", "2")).tolist() == [1, 0, -1]
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=rf'pip install "choicelab\[{extra}\]"'):
        Table.read(path)


def test_parquet_whole_and_in_chunks(tmp_path):
    path = tmp_path / "trips.parquet"
    pl.DataFrame(EXPECTED).write_parquet(path, row_group_size=1)
    assert contents(Table.read(path)) == EXPECTED
    assert Table.head(path).names == tuple(EXPECTED)
    chunks = list(read_chunks(path, 2, ["cost", "absent"]))
    assert [contents(chunk) for chunk in chunks] == [{"cost": [1250.5, None]}, {"cost": [-3.25]}]
    assert [chunk.rows.tolist() for chunk in chunks] == [[1, 2], [3]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";"])
def test_chunks_add_up_to_the_whole_file(save, small_blocks, encoding, separator):
    lines = ["id|cost|note|other"]
    for row in range(300):
        cost = "" if row % 7 == 3 else f"{row}{'.' if separator == ',' else ','}5"
        lines += [f'{row}|{cost}|"café\nno {row % 3}"|x', *[""] * (row % 50 == 49)]
    path = save("\n".join(lines).replace("|", separator).encode(encoding))
    whole, chunks = Table.read(path), list(read_chunks(path, 64, ["cost", "note"]))
    assert cells(whole, "id") == list(range(300))
    assert [len(chunk) for chunk in chunks] == [64, 64, 64, 64, 44]
    assert np.concatenate([chunk.rows for chunk in chunks]).tolist() == [2 + row + row // 50 for row in range(300)]
    assert whole.column("note").levels == ("café no 0", "café no 1", "café no 2")
    for name in ("cost", "note"):
        assert [cell for chunk in chunks for cell in cells(chunk, name)] == cells(whole, name)


@pytest.mark.parametrize(
    ("ambiguous", "decisive", "expected"),
    [
        ("01/02/1970", "13/02/1970", 31),
        ("01/02/1970", "02/13/1970", 1),
        ("1,234", "1,5", 1.234),
        ("1,234", "1.5", 1234),
    ],
)
def test_last_row_decides_the_form_of_the_first_chunk(save, ambiguous, decisive, expected):
    path = save("a;b\n" + f"{ambiguous};x\n" * 40_000 + f"{decisive};x\n")  # several blocks of the reader
    assert cells(Table.read(path), "a")[0] == expected
    assert cells(next(read_chunks(path, 100)), "a")[0] == expected


def test_chunks_convert_alike_in_any_order_and_after_pickling(save):
    path = save("day;mode\n13/01/1970;bus\n" + "01/02/1970;car\n" * 500)
    chunks = [pickle.loads(pickle.dumps(chunk)) for chunk in read_chunks(path, 100)]
    assert {day for chunk in reversed(chunks) for day in cells(chunk, "day")} == {12, 31}
    assert chunks[-1].column("mode").levels == ("car",)


def test_contradictory_chunks_are_rejected(save):
    path = save("day;n\n13/01/1970;1\n" + "01/02/1970;1\n" * 40_000 + "01/13/1970;1\n")
    with pytest.raises(InputError, match="01/13/1970"):
        [chunk.column("day") for chunk in read_chunks(path, 10_000)]


def test_a_column_keeps_its_meaning_between_chunks(save):
    first, second, _ = read_chunks(
        save("cost;day;line;n\n1,5;13/01/1970;A;1\n1,234;01/02/1970;7;many\n2;3/3/70;B;2\n"), 1
    )
    assert contents(first) == {"cost": [1.5], "day": [12], "line": ["A"], "n": [1]}
    assert [cells(second, name) for name in ("cost", "day", "line")] == [[1.234], [31], ["7"]]
    with pytest.raises(InputError, match='"many" is not a number'):
        second.column("n")


def test_chunks_come_before_the_file_is_read_to_its_end(save, small_blocks):
    chunks = read_chunks(save("a,b\n" + "1,2\n" * 1000 + "1,2,3\n"), 10, ["a"])
    assert len(next(chunks)) == 10
    with pytest.raises(InputError, match="row 1002 has 3 cells"):
        list(chunks)


def test_a_cover_sheet_is_passed_over(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["Survey of trips", "Exported in May"])
        pl.DataFrame({"mode": ["car", "bus"], "age": [30, 40]}).write_excel(book, "data")
    assert Table.read(tmp_path / "t.xlsx").names == ("mode", "age")
