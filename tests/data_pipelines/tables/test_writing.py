import bz2
import gzip
import json
import lzma

import openpyxl
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import read_table
from data_pipelines.tables.writing import write_table

FRAME = pd.DataFrame({"node": ["=1+1", "@home", "-5", "007"], "=x": [-1.5, 2, 3, 4]})


@pytest.mark.parametrize("dtype", ["string", "object", "category"])
def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, dtype):
    path = tmp_path / "new" / "out.csv"
    write_table(FRAME.astype({"node": dtype}), path)
    assert path.read_text().split() == ["node,'=x", "'=1+1,-1.5", "'@home,2.0", "-5,3.0", "007,4.0"]
    assert read_table(path, TableFormat(), "series").names("node")[1] == sorted(FRAME.node)


def test_parquet_holds_the_frame_unchanged(tmp_path):
    write_table(FRAME, tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), FRAME)


@pytest.mark.parametrize(("suffix", "unpack"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_text_is_parted_and_compressed_as_its_name_says(tmp_path, suffix, unpack):
    for kind, separator in ((".csv", b","), (".tsv", b"\t")):
        write_table(FRAME[2:], path := tmp_path / f"out{kind}{suffix}")
        assert unpack.decompress(path.read_bytes()).splitlines()[1] == b"-5" + separator + b"3.0"


def test_json_and_workbooks_hold_each_value_exactly(tmp_path):
    time = pd.to_datetime(["2024-03-31 03:00", None])
    frame = {"node": ["=1+1", "007"], "id": [2**60 + 1, 7], "x": [1.25e-20, None], "filled": [True, False]}
    frame = pd.DataFrame(frame | {"time": time, "zoned": time.tz_localize("Europe/Zurich")})
    write_table(frame, tmp_path / "out.json")
    write_table(frame, tmp_path / "out.xlsx")
    zoned, second = "2024-03-31T03:00:00+02:00", ["007", 7, None, False, None, None]
    rows = ["=1+1", 2**60 + 1, 1.25e-20, True, "2024-03-31T03:00:00", zoned], second
    assert json.loads((tmp_path / "out.json").read_text()) == [dict(zip(frame, x, strict=True)) for x in rows]
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx", data_only=True).active  # a formula would have no value
    assert list(map(list, sheet.values)) == [[*frame], ["=1+1", str(2**60 + 1), 1.25e-20, True, time[0], zoned], second]


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        *((name, FRAME) for name in ("a.xls", "a.png", "a.parquet.gz", "a.tar.gz", "a.feather")),
        ("a.xlsx", pd.DataFrame({"x": range(2**20)})),
        ("a.xlsx", pd.DataFrame({"x": ["bell\a"]})),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, frame):
    with pytest.raises(DataError, match=r"End it.* in \.csv"):
        write_table(frame, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def fail(frame, path, **options):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("earlier")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    with pytest.raises(DataError, match=r"out\.csv cannot be written \(No space"):
        write_table(FRAME, path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
