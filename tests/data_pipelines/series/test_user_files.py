import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.user_files import Trained, read_series, read_series_for
from data_pipelines.tables.format import TableFormat

NAN = np.nan
DAYS = pd.date_range("2024-01-12", periods=4)
VALUES = [[1.5, 2], [1234.5, NAN], [NAN, NAN], [-3, 0.25]]
CLEAN = "time,a,b\n2024-01-12,1.5,2\n2024-01-13,1234.5,\n2024-01-14,,\n2024-01-15,-3,0.25\n"


@pytest.fixture
def read(tmp_path):
    def read(text, targets=None, period=None, **options):
        path = tmp_path / "speeds.csv"
        path.write_bytes(text.encode())
        if period is not None:
            return read_series_for(Trained(period), path, format=TableFormat(**options))
        return read_series(path, targets=targets, format=TableFormat(**options))

    return read


def assert_clean(series):
    np.testing.assert_array_equal(series.values[:, :, 0], VALUES)
    assert list(series.times) == list(DAYS)
    assert (series.nodes, series.variables, series.period) == (("a", "b"), ("value",), "D")
    assert series.edges.index.shape == (2, 0)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("2024-01-14,,\n", ""),
        CLEAN.replace("time", "Datum"),
        CLEAN.replace("time", ""),
        "b,TIME,a\n0.25,2024-01-15,-3\n2,2024-01-12,1.5\nNA,2024-01-13,1234.5\n",
        ",time,a,b\n0,2024-01-12,1.5,2\n1,2024-01-13,1234.5,\n2,2024-01-15,-3,0.25\n",
        "\ufeffSpeeds;;\r\n;;\r\nDatum;a;b\r\n12.01.2024;1,5;2\r\n13.01.2024;1.234,5;\r\n15.01.2024;-3;0,25\r\n",
        "Node,Time,value\nb,1/15/24,.25\na,1/12/24,1.5\nb,1/12/24,2\na,1/15/24,-3\na,1/13/24,1234.5\n",
    ],
)
def test_every_form_of_a_table_gives_the_same_series(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize("parquet", [False, True])
@pytest.mark.parametrize(
    "reshape",
    [
        lambda frame: frame,
        lambda frame: frame.to_period("D"),
        lambda frame: frame.rename_axis("time").reset_index(),
        lambda frame: frame.rename_axis("time").reset_index().set_index("time", drop=False),
        lambda frame: frame.stack().rename_axis(["time", "node"]).to_frame("value"),
        lambda frame: frame.reset_index(names="when").melt("when", var_name="node").astype({"node": "category"}),
    ],
)
def test_frames_and_parquet_files_give_the_same_series(tmp_path, reshape, parquet):
    frame = reshape(pd.DataFrame(VALUES, DAYS, ["a", "b"]))
    if parquet:
        frame.to_parquet(tmp_path / "speeds.parquet")
    assert_clean(read_series(tmp_path / "speeds.parquet" if parquet else frame))


def test_a_frame_without_times_counts_its_rows():
    series = read_series(pd.DataFrame([[1, "2.5"], [3, 4]]))
    assert (series.times.tolist(), series.period, series.nodes) == ([0, 1], 1.0, ("0", "1"))
    assert series.values[:, :, 0].tolist() == [[1, 2.5], [3, 4]]


@pytest.mark.parametrize("text", ["step,NA,7,007\n0,3,2,1\n1,,,\n", "step,node,v\n0,NA,3\n0,7,2\n0,007,1\n1,7,\n"])
def test_names_are_not_read_as_numbers(read, text):
    series = read(text)
    assert (series.nodes, series.values[0, :, 0].tolist()) == (("007", "7", "NA"), [1, 2, 3])


def test_targets_come_first_and_the_other_variables_are_inputs(read):
    text = "wann,ort,wind,Load,air\n0,x,1,2,3\n1,x,4,5,6\n"
    series = read(text, targets=["wind", "load"], time_column="wann", node_column="Ort")
    assert (series.variables, series.num_targets) == (("Load", "wind", "air"), 2)
    assert series.values[:, 0].tolist() == [[2, 1, 3], [5, 4, 6]]


def test_a_column_of_notes_is_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match='left out "note"'):
        series = read("time,a,dead,note\n0,1,NA,\n1,2,,checked by team 4\n")
    assert series.nodes == ("a", "dead")


def test_names_that_differ_in_case_stay_apart_with_a_warning(read):
    with pytest.warns(UserWarning, match='"NORTH" and "north" are read as two nodes'):
        assert read("time,node,v\n0,north,1\n1,NORTH,2\n").nodes == ("NORTH", "north")


def test_counts_that_look_like_dates_stay_counts_under_a_known_period(read):
    assert read("time,a\n45335,1\n", period=1.0).times.tolist() == [45335]
    assert read("time,a\n202401,1\n", period=1.0).times.tolist() == [202401]


def test_uneven_times_stay_as_they_are(read):
    series = read("time,a\n0,1\n1,2\n10,3\n")
    assert (series.times.tolist(), series.period) == ([0, 1, 10], 5.0)


def test_a_known_period_is_used_and_makes_one_row_enough(read):
    assert read("time,a\n2024-01-01,1\n", period="h").values.shape == (1, 1, 1)
    series = read("time,a\n2024-01-01,1\n2024-01-02,2\n2024-01-02 12:00,3\n", period="12h")
    np.testing.assert_array_equal(series.values.flatten(), [1, NAN, 2, 3])


def autumn(hours, nodes):
    rows = [f"2024-10-27 0{hour}:00,{node},{value}" for node in nodes for value, hour in hours]
    return "\n".join(["time,node,value", *rows])


@pytest.mark.parametrize("order", [1, -1])
def test_a_repeated_hour_is_two_steps_in_its_zone(read, order):
    series = read(autumn(list(enumerate([1, 2, 2, 3]))[::order], "ab"), timezone="Europe/Berlin")
    assert list(series.times) == list(pd.date_range("2024-10-26 23:00Z", periods=4, freq="h"))
    assert (series.values[:, :, 0].T.tolist(), series.period) == ([[0, 1, 2, 3]] * 2, "h")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN + "2024-01-13,1,1\n", {}, "line 6: 2024-01-13 00:00:00 already has a row, at line 3"),
        ("Title\n\n" + CLEAN.replace("-3", "err"), {}, 'line 7: "err" in column "a" is not a number'),
        ("time,a\n2024-01-01,1\n", {}, "only one time"),
        ("time,a\n", {}, "no rows"),
        ("time,node\n0,a\n1,a\n", {}, "no column of readings"),
        ("a,b\n1,2\n3,4\n", {}, 'no column "time"'),
        (CLEAN.removeprefix("time,a,b\n"), {}, "Add a line of headings"),
        ("time,a\n01/02/2024,1\n01/03/2024,2\n", {}, "line 2: .*dataset.day_first"),
        ("time,road,v\n0,1,5\n0,2,6\n1,1,5\n1,2,6\n", {}, "line 3: .*dataset.node_column"),
        ("time,node,v\n0,a,5\n1,,6\n", {}, 'line 3: column "node" is empty'),
        (CLEAN, {"time_column": "tme"}, 'dataset.time_column names. Did you mean "time"'),
        ("time,a\n0,1\n", {"period": "h"}, "needs dates"),
        ("date,a\n45335,1\n45336,2\n", {}, "line 2: .*dataset.date_format=excel or number"),
        (CLEAN, {"targets": ["a"]}, 'no variable "a".* It has: value'),
        (CLEAN, {"period": 1.0}, "line 2: .*not a number"),
        ("time,a\n" + "".join(f"{t},1\n" for t in range(9)), {"period": 4.0}, "every 1.0, not every 4.0"),
        (CLEAN + "2204-01-16,1,1\n", {}, "line 6: nothing lies between 2024-01-15"),
        (autumn(list(enumerate([1, 2, 2, 3])), "a"), {}, "line 4: .*clocks went back.*dataset.timezone"),
        (autumn(list(enumerate([2, 3, 1, 2])), "a"), {"timezone": "Europe/Berlin"}, "line 5: .*comes twice"),
        (
            "time,a\n2024-03-31 01:00,1\n2024-03-31 02:00,1",
            {"timezone": "Europe/Berlin"},
            "line 3: .*skipped",
        ),
    ],
)
def test_wrong_input_gets_the_file_the_place_and_the_cause(read, text, options, message):
    with pytest.raises(DataError, match=rf"speeds\.csv.*{message}"):
        read(text, **options)


def test_a_pivot_that_would_explode_is_refused():
    rows = np.arange(20_000)
    with pytest.raises(DataError, match="20,000 steps × 20,000 nodes"):
        read_series(pd.DataFrame({"time": rows, "node": rows, "value": 1.0}))


def test_options_survive_json():
    options = TableFormat(separator=r"\t", day_first=True, timezone="UTC+01:00")
    assert TableFormat(**json.loads(json.dumps(asdict(options)))) == options
    assert options.separator == "\t"
