from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.node_files import with_file_names
from data_pipelines.tables import table as limits
from data_pipelines.tables.format import AS_FOUND
from data_pipelines.tables.reading import read_table


def file_names(source, known=()):
    """Of sheets that have two rows each."""
    table = with_file_names(read_table(source, AS_FOUND, "series"), ["time"], AS_FOUND, known)
    return table.columns["node"][::2].tolist()


def workbook(path, rows, changes=()):
    """``changes`` are made in the XML, since openpyxl stores no results of formulas."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["XFD2"].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(path)
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).replace(b"<v />", b"<v></v>") for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            for old, new in changes:
                content = content.replace(old, new)
            archive.writestr(name, content)
    return path


def cells_of(path):
    return {name: cells.fillna(-1).tolist() for name, cells in read_table(path, AS_FOUND, "series").columns.items()}


def test_a_far_coloured_cell_adds_no_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 6)
    assert cells_of(workbook(tmp_path / "a.xlsx", [["t", "a"], [1, 5], [2, 6]])) == {"t": [1, 2], "a": [5, 6]}


def test_formulas_give_their_stored_results_or_are_refused(tmp_path):
    path, rows = tmp_path / "a.xlsx", [["t", "a"], [1, 5], [2, "=B2*2"], [3, "=B2*0"]]
    saved = (b' fullCalcOnLoad="1"', b"")
    ten = (b"*2</f><v></v>", b"*2</f><v>10</v>")
    zeros, blank = (b"<v></v>", b"<v>0</v>"), (b'<c r="B4">', b'<c r="B4" t="str">')
    assert cells_of(workbook(path, rows, [ten, zeros]))["a"] == [5, 10, 0]
    assert cells_of(workbook(path, rows, [saved, zeros]))["a"] == [5, 0, 0]
    assert cells_of(workbook(path, rows, [saved, ten, blank]))["a"] == [5, 10, -1]
    for changes, row in [([], 3), ([zeros], 3), ([saved, ten], 4)]:
        with pytest.raises(DataError, match=f'row {row}: the formula "=B2.*has not been calculated'):
            cells_of(workbook(path, rows, changes))


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("{node}.xlsx:Week{part}", ["a", "a", "b", "b"]),
        ("{node}.xlsx:part {part}", ["a", "a", "b", "b"]),
        ("export {part}.xlsx:{node}", ["a", "b", "a", "b"]),
        ("{node}/load.xlsx:part {part}", ["a", "a", "b", "b"]),
        ("batch {part}/{node}.xlsx:Data", ["a", "b", "a", "b"]),
    ],
)
def test_the_node_is_named_by_what_keeps_the_times_apart(tmp_path, place, expected):
    for node, part in [("a", 1), ("a", 2), ("b", 1), ("b", 2)]:
        file, sheet = place.format(node=node, part=part).split(":")
        (path := tmp_path / file).parent.mkdir(exist_ok=True)
        with pd.ExcelWriter(path, engine="openpyxl", mode="a" if path.exists() else "w") as book:
            pd.DataFrame({"time": [3 * part, 3 * part + 1], "load": 1}).to_excel(book, sheet_name=sheet, index=False)
    assert file_names(f"{tmp_path}/**/*.xlsx:*") == expected
    assert file_names(f"{min(tmp_path.rglob('*.xlsx'))}:*", known=["a", "b"])[0] == "a"


def test_a_workbook_for_each_site_with_a_sheet_for_each_sensor_needs_both_names(tmp_path):
    for site in "ab":
        with pd.ExcelWriter(tmp_path / f"{site}.xlsx", engine="openpyxl") as book:
            for sheet in ("in", "out"):
                pd.DataFrame({"time": [1, 2], "load": 1}).to_excel(book, sheet_name=sheet, index=False)
    assert file_names(f"{tmp_path}/*.xlsx:*") == ["a/in", "a/out", "b/in", "b/out"]
