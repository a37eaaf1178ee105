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
