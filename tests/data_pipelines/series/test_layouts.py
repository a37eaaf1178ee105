from dataclasses import replace
from datetime import time

import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import with_known
from data_pipelines.series.layouts import index_nodes
from data_pipelines.series.user_files import Trained, read_series, read_series_for
from data_pipelines.tables.format import AS_FOUND
from data_pipelines.tables.node_columns import node_parts

pytestmark = pytest.mark.filterwarnings("error")

TIMES = pd.date_range("2024-01-31 21:00", periods=6, freq="h", name="time")
WIDE = pd.DataFrame({"north gate": [1.125, 2, np.nan, 4, 5, 6], "south": [7, 8, 9, 10, 11, 12.5]}, TIMES)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, edges=None, **options):
    return read_series(source, edges, format=replace(AS_FOUND, **options))


def assert_clean(series):
    assert list(series.times) == list(TIMES) and series.nodes == tuple(WIDE.columns)
    np.testing.assert_array_equal(series.values[:, :, 0], WIDE)


@pytest.mark.parametrize(
    ("parts", "given"),
    [
        ({"year": TIMES.year, "month": TIMES.month, "day": TIMES.day, "hour": TIMES.hour}, None),
        ({"Hr": TIMES.hour, "minute": 0, "Day": TIMES.day, "Month": TIMES.month_name(), "YEAR": 2024}, None),
        ({"year": 2024, "month": TIMES.strftime("%m"), "day": TIMES.day, "time": TIMES.strftime("%H:%M")}, None),
        ({"date": TIMES.strftime("%d.%m.%Y"), "hour": TIMES.hour}, None),
        ({"date": ["2024-01-31"] * 4 + ["2024-02-01"] * 2, "hour": [21, 22, 23, 24, 1, 2]}, None),
        ({"j": 2024, "m": TIMES.month, "t": TIMES.day, "h": TIMES.hour}, ["j", "m", "t", "h"]),
        ({"tag": TIMES.date, "uhr": TIMES.time}, ["tag", "uhr"]),
    ],
)
def test_a_time_spread_over_columns(parts, given):
    table = WIDE.reset_index(drop=True).assign(**parts)
    table.to_csv("a.csv", index=False)
    assert_clean(read("a.csv", time_column=given))
    assert_clean(read(table, time_column=given))


def test_years_and_months_are_dates_and_an_hour_beside_a_full_time_is_a_variable():
    assert read(pd.DataFrame({"year": [2023, 2024], "month": [12, 1], "a": 1})).period == "MS"
    assert read(WIDE.assign(hour=TIMES.hour)).nodes == ("hour", "north gate", "south")


@pytest.mark.parametrize(("month", "day", "message"), [(13, 1, '"13" in column "month"'), (2, 30, "2024-2-30 is not")])
def test_parts_that_make_no_date_are_refused(month, day, message):
    with pytest.raises(DataError, match=f"row 2: {message}"):
        read(pd.DataFrame({"year": 2024, "month": [1, month], "day": [1, day], "a": 1}))


def test_a_file_for_each_month_may_overlap_and_differ_in_form():
    WIDE[:4].to_csv("2024-01.csv")
    WIDE[3:].rename_axis("Time")[["south", "north gate"]].to_csv("2024-02.csv")
    WIDE[1:].to_parquet("most.parquet")
    for source in ("2024-*.csv", ["2024-02.csv", "2024-01.csv"], ["2024-01.csv", "most.parquet"], [WIDE[:2], WIDE[2:]]):
        assert_clean(read(source))
    assert_clean(read([WIDE[["south"]], WIDE[["north gate"]]]))


@pytest.mark.parametrize(
    "name",
    ["{node}.csv.gz", "{node}_2024-0{month}.csv", "{node}/2024-0{month}.csv", "2024-0{month}/{node}.csv"],
)
def test_a_file_for_each_station(tmp_path, name):
    for node in WIDE:
        for month, rows in WIDE.groupby(TIMES.month if "month" in name else [1] * 6):
            (path := tmp_path / name.format(node=node, month=month)).parent.mkdir(exist_ok=True)
            pd.DataFrame({"load": rows[node], "wind": 3}).to_csv(path)
    series = read("**/*.csv*")
    assert_clean(series)
    assert series.variables == ("load", "wind")
    known = with_known(series.until(5), "**/*.csv*", 1, AS_FOUND).known
    np.testing.assert_array_equal(known.values[..., 0], WIDE)


def test_one_station_file_needs_the_option_and_faults_name_their_file():
    WIDE.to_csv("a.csv")
    assert read("a.csv", node_from_file=True).nodes == ("a",)
    (WIDE + 1).replace(10, "off").to_csv("b.csv")
    with pytest.raises(DataError, match=r'line 4 of b\.csv: "off"'):
        read("?.csv")
    (WIDE + 1).to_csv("b.csv")
    with pytest.raises(DataError, match=r"line 2 of b\.csv: .* already has a row, at line 2 of a\.csv"):
        read("?.csv", node_from_file=False)
    with pytest.raises(DataError, match=r"No series file matches .*\*\.tsv"):
        read("*.tsv")


def test_workbooks():
    with pd.ExcelWriter("book.xlsx") as book:
        WIDE.to_excel(book, sheet_name="Speeds", startrow=2, na_rep="n/a")
        book.sheets["Speeds"]["A1"] = "Exported today"
        pd.DataFrame({"source": ["south"], "target": ["north gate"]}).to_excel(book, sheet_name="Roads", index=False)
    series = read("book.xlsx:Speeds", "book.xlsx:roads", decimal=",")
    assert_clean(series)
    assert series.edges.index.tolist() == [[1], [0]]
    for source, message in [("book.xlsx", "the sheets Speeds, Roads"), ("book.xlsx:Speed", 'mean "Speeds"')]:
        with pytest.raises(DataError, match=message):
            read(source)

    with pd.ExcelWriter("stations.xlsx") as book:
        for node in WIDE:
            table = pd.DataFrame({"date": TIMES.normalize(), "time": map(time, TIMES.hour), "load": WIDE[node]})
            table.to_excel(book, sheet_name=node, index=False)
    assert_clean(read("stations.xlsx:*"))
    WIDE.replace(9, "#DIV/0!").to_excel("one.xlsx")
    with pytest.raises(DataError, match=r'one\.xlsx:Sheet1, row 4: "#DIV/0!"'):
        read("one.xlsx")


def test_a_matrix_with_a_row_for_each_node():
    WIDE.T.to_csv("a.csv")
    WIDE.T.rename_axis("place").reset_index().assign(lat=48.5).to_csv("b.csv", index=False)
    assert_clean(read("a.csv"))
    assert_clean(read(WIDE.T))
    assert_clean(read([WIDE[:2].T, WIDE[2:].T]))
    with pytest.warns(UserWarning, match='left out "lat"'):
        assert_clean(read("b.csv"))
    years = read(WIDE.T.set_axis([f"y{year}" for year in range(2000, 2006)], axis=1), node_rows=True)
    assert years.times.tolist() == list(range(2000, 2006)) and years.nodes == tuple(WIDE.columns)
    with pytest.raises(DataError, match='row 2, column "2024-01-31 23:00:00": "off"'):
        read(WIDE.replace(9, "off").T)


def test_nodes_whose_names_start_like_months_are_no_dates():
    assert read(pd.DataFrame({"Junction 1": [1, 2], "Market 2": 3})).nodes == ("Junction 1", "Market 2")


def test_files_without_headings(tmp_path):
    (tmp_path / "rows.csv").write_text("5,5,6,\n1,2,3,4\n0,0,0,0\n")
    (tmp_path / "matrix.csv").write_text("0,1,0\n0,0,2\n0,0,0\n")
    (tmp_path / "list.txt").write_text("# from to\n1 2\n2 3\n")
    (tmp_path / "named.csv").write_text("source,target\n1,2\n2,3\n")
    for edges in ("matrix.csv", "list.txt", "named.csv"):
        series = read("rows.csv", edges, header_line=0, node_rows=True)
        assert series.values[..., 0].T.nan_to_num(-1).tolist() == [[5, 5, 6, -1], [1, 2, 3, 4], [0, 0, 0, 0]]
        assert (series.nodes, series.edges.index.tolist()) == (("1", "2", "3"), [[0, 1], [1, 2]])
    with pytest.warns(UserWarning, match="3 steps of 4 nodes"):
        assert read("rows.csv", header_line=0).values.shape == (3, 4, 1)
    WIDE.reset_index().melt("time").to_csv("long.csv", header=False, index=False)
    assert_clean(read("long.csv", header_line=0, node_column=2))


def test_the_kind_of_space_in_a_name_makes_no_second_node():
    long = WIDE.reset_index().melt("time", var_name="node")
    long.loc[:2, "node"] = ["north\xa0gate", "north  gate\u200b", "\u202fnorth\u202fgate"]
    edges = pd.DataFrame({"source": ["north\xa0gate"], "target": "south"})
    assert_clean(read(long, edges))
    assert_clean(read(WIDE.rename(columns={"north gate": "north\xa0gate"})))


@pytest.mark.parametrize("heading", ["time", "when"])
@pytest.mark.parametrize(
    ("above", "below", "message"),
    [
        (",km/h,m3/s\n", "", "line 2: this is a row of units"),
        ("UTC,°C,1/s\n", "", "line 2: this is a row of units"),
        ("", "Total,3,7\n", "line 4: this is a row of totals"),
        ("", "Grand total:,10\n", "line 4: this is a row of totals"),
        ("", ",3,7\n", "line 4: .*if it holds totals"),
    ],
)
def test_rows_of_units_and_totals_are_named(tmp_path, heading, above, below, message):
    (tmp_path / "a.csv").write_text(f"{heading},a,b\n{above}2024-01-01,1,3\n2024-01-02,2,4\n{below}")
    with pytest.raises(DataError, match=message):
        read("a.csv")


def test_a_node_named_total_gets_a_warning():
    with pytest.warns(UserWarning, match='"Total" is read as a node'):
        read(WIDE.assign(Total=1).T)


def test_one_faulty_cell_among_names_is_no_row_of_units():
    edges = pd.DataFrame({"source": "south", "target": list(WIDE), "weight": ["5E-1", "2"]})
    assert read(WIDE, edges).edges.weight.tolist() == [0.5, 2]
    with pytest.raises(DataError, match='row 1: "high" in column "weight" is not a number'):
        read(WIDE, edges.replace("5E-1", "high"))


def test_each_file_spells_its_dates_in_its_own_way():
    WIDE[:2].to_csv("1.csv", date_format="%m/%d/%Y %H:%M")
    WIDE[2:3].to_csv("2.csv", date_format="%d.%m.%Y %H:%M")
    WIDE[3:5].to_csv("3.csv", date_format="%d.%m.%Y %H:%M")  # Only the file before it shows that the day is first.
    WIDE[5:].to_csv("4.csv")
    assert_clean(read("?.csv"))
    WIDE[5:].tz_localize("UTC").to_csv("4.csv")
    with pytest.raises(DataError, match=r"line 2 of 4\.csv: .* is not written like"):
        read("?.csv")


def test_a_pandas_series_is_one_node_or_with_a_multiindex_several():
    assert read(WIDE["south"]).nodes == ("south",)
    stacked = WIDE.rename_axis(None).stack()
    assert_clean(read(stacked))
    assert_clean(read(stacked.swaplevel()))
    assert index_nodes(stacked) == [] and index_nodes(stacked.rename_axis(["when", "road"])) == ["road"]
    assert index_nodes(pd.concat({"x": stacked}, names=["town", "date", "road"])) == ["town", "road"]


def test_one_file_with_a_models_variable_is_the_node_that_it_is_named_after():
    WIDE["south"].rename("Load").to_csv("south.csv")
    for nodes, expected in ((["north", "south"], "south"), (["east"], "east")):
        series = read_series_for(Trained("h", nodes=nodes, variables=["load"]), "south.csv")
        assert (series.nodes, series.variables) == ((expected,), ("Load",))


def test_a_node_of_several_columns_is_known_to_edges_and_covariates():
    keys = pd.DataFrame({"store": [7, 7, 12], "item": ["a/b", "c", "c"]})
    table = keys.merge(pd.DataFrame({"time": TIMES}), "cross").assign(sold=np.arange(18))
    edges = pd.DataFrame({"source_store": [7], "source_item": "a/b", "target_store": 12, "target_item": "c"})
    format = replace(AS_FOUND, node_column=["store", "item"])
    series = read_series(table, edges, format=format)
    assert series.nodes == ("12/c", r"7/a\/b", "7/c") and series.values[0, :, 0].tolist() == [12, 0, 6]
    assert series.edges.index.tolist() == [[1], [0]]
    assert node_parts(series.nodes, series.node_columns).equals(keys.iloc[[2, 0, 1]].reset_index(drop=True))
    by_store = pd.DataFrame({"store": [7, 12], "rain": [1, 2]}).merge(pd.DataFrame({"time": TIMES}), "cross")
    assert with_known(series.until(5), by_store, 1, format).known.values[0, :, 0].tolist() == [2, 1, 1]


def test_the_files_of_a_long_table_may_differ_in_the_case_of_a_variable():
    long = WIDE.reset_index().melt("time", var_name="node", value_name="Load")
    series = read([long[:5], long[5:].rename(columns=str.lower)])
    assert_clean(series)
    assert series.variables == ("Load",)
