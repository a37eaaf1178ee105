import gzip
from pathlib import Path

import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables import table as limits
from data_pipelines.tables.format import TableFormat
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
