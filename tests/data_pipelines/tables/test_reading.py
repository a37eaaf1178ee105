import gzip
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables import table as limits
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.names import as_name
from data_pipelines.tables.reading import names_file, read_table

CLEAN = "time,Süd\n1,5\n2,6\n"


@pytest.mark.parametrize(
    ("content", "options", "line"),
    [
        (CLEAN, {}, 3),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}, 3),
        (CLEAN.replace("\n", "\r"), {}, 3),
        (CLEAN.replace(",", "\t"), {}, 3),
        ("sep=;\n" + CLEAN.replace(",", ";"), {}, 4),
        ('"Speeds,\nMarch"\n\nExported,today\n' + CLEAN, {}, 7),
        ("time,Süd,,\n,,,\n1,5,,\n\n  \n2,6,,\n,,,\n", {}, 6),
        ("time , Süd\n1,5,\n2,6,", {}, 3),
        ("time,zone\n" + CLEAN, {"header_line": 2}, 4),
        (CLEAN.replace(",", " "), {"separator": " "}, 3),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}, 3),
        (("Title\n" + CLEAN).encode("utf-16"), {"encoding": "utf-16"}, 4),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "data.csv.gz"}, 3),
    ],
)
def test_layout_changes_the_lines_but_not_the_cells(table_of, content, options, line):
    table = table_of(content, **options)
    assert {name: cells.tolist() for name, cells in table.columns.items()} == {
        "time": ["1", "2"],
        "Süd": ["5", "6"],
    }
    assert table.place(1) == f"line {line}"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("time\n1\n", {}, "only one column"),
        (CLEAN + "3,7,5\n4,8\n", {}, "line 4: this row has 3 cells, where 2"),
        (CLEAN + "3", {}, "line 4: this row has 1 cells, where 2"),
        ("time,a,a\n1,2,3\n", {}, 'two columns named "a"'),
        ("time,,b\n1,2,3\n", {}, "column 2 has values but no heading"),
        (CLEAN.encode("cp1252"), {}, "line 1: this is not UTF-8.*dataset.encoding"),
        (CLEAN.encode("utf-16"), {}, "line 1: this is not UTF-8"),
        (CLEAN, {"name": "data.xlsx"}, "is a workbook"),
        (CLEAN, {"name": "data.ods"}, "Save it as .xlsx"),
        (CLEAN, {"name": "data.parquet"}, "cannot be read"),
        (CLEAN, {"name": "data.csv.gz"}, "cannot be read"),
        (CLEAN, {"encoding": "windows"}, "dataset.encoding=windows"),
        (CLEAN, {"timezone": "Berlin"}, "dataset.timezone=Berlin"),
        (CLEAN, {"separator": "tab"}, "dataset.separator=tab"),
        (CLEAN, {"decimal": "comma"}, "dataset.decimal=comma"),
    ],
)
def test_unreadable_files_and_options_are_refused(table_of, content, options, message):
    with pytest.raises(DataError, match=message):
        table_of(content, **options)


@pytest.mark.parametrize(
    ("source", "file", "named"),
    [
        ("a/*.csv", "a/out.csv", True),
        ("a/*.csv", "b/a/out.csv", False),
        ("b.xlsx:Sheet", "./b.xlsx", True),
        ("a", "b", False),
    ],
)
def test_an_output_is_recognised_as_one_of_the_inputs(source, file, named):
    assert names_file(source, Path(file)) == named


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"edges file .*absent\.csv does not exist"):
        read_table(tmp_path / "absent.csv", TableFormat(), "edges")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS", "MAX_COLUMNS"])
def test_tables_beyond_a_limit_are_refused(table_of, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    for content, name in [(CLEAN, "data.csv"), (pd.DataFrame({"a": [1], "b": 2}).to_parquet(), "data.pq")]:
        with pytest.raises(DataError, match="more than the limit of 1 "):
            table_of(content, name)


def test_a_replacement_character_is_valid_text(table_of):
    assert table_of("time,Z\ufffdrich\n1,\ufffd\n").columns["Z\ufffdrich"].tolist() == ["\ufffd"]
    with pytest.raises(DataError, match="line 202: this is not UTF-8 text, as it has the byte 0xfc"):
        table_of(b"time,a\n" + b"1,\xef\xbf\xbd\n" * 200 + b"2,\xfc\n")


def test_whole_numbers_are_one_name_however_they_were_stored(table_of):
    text = "time;1002.0\n" + "".join(f"0;{name}\n" for name in ["7.0", "7", "7,0", "007", "7.5", "7.50", "7.000"])
    codes, names = table_of(text).names("1002")
    assert [names[code] for code in codes] == ["7", "7", "7", "007", "7.5", "7.50", "7.000"]


def test_long_integers_keep_their_digits(tmp_path):
    names = [2**53 + 1, 2**53 + 3]
    gappy = pd.DataFrame({"node": pd.Series([*names, None], dtype=object), "a": 1})
    pq.write_table(pa.table({"node": [*names, None], "a": [1] * 3}), tmp_path / "a.parquet")
    whole, floats = pd.DataFrame({"node": names, "a": 1}), pd.DataFrame({"node": [5.0], "a": 1})
    for source in (gappy, tmp_path / "a.parquet", [whole, floats], [whole, floats[["a"]]]):
        table = read_table(source, AS_FOUND, "nodes")
        assert [as_name(name) for name in table.columns["node"][:2]] == ["9007199254740993", "9007199254740995"]
    for rounded in (whole.astype(float), whole.assign(node="9.0072E+15"), whole.assign(node=2e7).astype("float32")):
        with pytest.raises(DataError, match=r"row 1: the name .* has been rounded"):
            read_table(rounded, AS_FOUND, "nodes").names("node")


def test_a_pandas_series_is_a_table():
    table = read_table(pd.Series([5, 6], pd.Index([1, 2], name="time")), AS_FOUND, "known")
    assert {name: cells.tolist() for name, cells in table.columns.items()} == {"time": [1, 2], "value": [5, 6]}


def test_the_files_of_a_log_may_differ_in_the_case_of_their_headings():
    table = read_table([pd.DataFrame({"amount": [1]}), pd.DataFrame({"Amount": [2]})], AS_FOUND, "events")
    assert table.columns["amount"].tolist() == [1, 2] and "Amount" not in table.columns
