import numpy as np
import pandas as pd
import pytest
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import check_horizon, with_known, with_past
from data_pipelines.series.places import with_places
from data_pipelines.series.splits import split_by_date
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.format import AS_FOUND, TableFormat
from graphmamba.tasks.series.edges import edges_by_correlation, edges_by_distance

BERLIN = TableFormat(timezone="Europe/Berlin")
HOURS = pd.date_range("2024-10-26", periods=73, freq="h", tz="Europe/Berlin")  # the second day has 25 hours
LOCAL = HOURS.tz_localize(None)


def series(steps=49, nodes="ab"):
    return read_series(pd.DataFrame(1.0, LOCAL[:steps], list(nodes)), format=BERLIN)


def test_hourly_daily_and_listed_values_follow_the_local_clock(tmp_path):
    hourly = pd.DataFrame({"Time": LOCAL, "wind": np.arange(73.0)})
    daily = pd.DataFrame({"date": ["26.10.2024", "27.10.2024", "28.10.2024"], "price": [1, 2, 3]})
    (tmp_path / "days.csv").write_text("Public holidays\n\nDate\n2024-10-27\n2024-12-25\n")
    known = with_known(series(), [hourly, daily, tmp_path / "days.csv"], 24, BERLIN).known
    assert [column.name for column in known.columns] == ["holiday", "price", "wind"]
    expected = [[0] * 24 + [1] * 25 + [0] * 24, [1] * 24 + [2] * 25 + [3] * 24, list(range(73))]
    assert known.values[:, 0].T.tolist() == expected
    # One row cannot show that it stands for a day, so the model remembers that.
    again = with_known(series(), [hourly, daily[2:], tmp_path / "days.csv"], 24, BERLIN, trained=known.columns).known
    assert torch.equal(again.values[49:], known.values[49:])


@pytest.mark.parametrize("more", [{"name": ["New Year", "4th of July", "Fair", "Christmas"]}, {"holiday": 1}])
def test_scattered_days_stand_for_themselves_alone(more):
    days = pd.DataFrame({"date": ["2024-01-01", "2024-07-04", "2024-10-26", "2024-12-25"], **more})
    assert with_known(series(), days, 1, BERLIN).known.values.flatten().tolist() == [1] * 24 + [0] * 26


def test_values_for_single_nodes_are_matched_by_name_and_must_fill_the_horizon():
    rows = pd.DataFrame({"time": HOURS[:4].repeat(3), "sensor": list("zba") * 4, "rain": np.arange(12.0)})
    known = with_known(series(2), rows.replace({10.0: -999}), 2, BERLIN, [0, -999])
    assert known.known.values[..., 0].nan_to_num(-1).tolist() == [[2, 1], [5, 4], [8, 7], [11, -1]]
    with pytest.raises(DataError, match='"rain" for node "b" at 2024-10-26 03:00'):
        check_horizon(known, 2, torch.tensor([True, True]))
    check_horizon(known, 2, torch.tensor([True, False]))  # a silent node stops no other


def test_past_values_become_inputs_of_every_node_and_never_come_from_later():
    late = pd.DataFrame({"time": HOURS[:3] + pd.Timedelta("30min"), "heat": [5, 6, 7]})
    found = with_past(series(3), late, BERLIN)
    assert (found.variables, found.num_targets) == (("value", "heat"), 1)
    assert found.values[..., 1].nan_to_num(-1).tolist() == [[-1, -1], [5, 5], [6, 6]]
    with pytest.raises(DataError, match="still to come"):
        with_past(series(), pd.DataFrame({"date": ["2024-10-25", "2024-10-26", "2024-10-27"], "total": 1}), BERLIN)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (pd.DataFrame({"time": HOURS - pd.Timedelta(days=400), "x": 1}), "the span of the series"),
        (pd.DataFrame({"time": HOURS.repeat(2), "x": range(146)}), "already has a row"),
        (pd.DataFrame({"time": HOURS, "node": "A", "x": 1}), 'node "A" is not in the series'),
        (pd.DataFrame({"time": HOURS, "sky": "clear"}), "no column of numbers"),
        ([pd.DataFrame({"time": HOURS, "x": 1, other: 2}) for other in "yz"], "another table gives too"),
    ],
)
def test_wrong_known_values_get_a_message(known, message):
    with pytest.raises(DataError, match=message):
        with_known(series(), known, 2, BERLIN)


def test_sentinels_are_missing_but_zero_only_among_the_targets():
    table = pd.DataFrame({"time": [1, 2, 3], "node": "a", "load": [0, -999, 5], "rain": [0, -999, 1]})
    values = read_series(table, targets=["load"]).without([0, -999]).values[:, 0]
    assert values.nan_to_num(-1).tolist() == [[-1, 0], [-1, -1], [5, 1]]


def test_splits_by_date():
    assert split_by_date(series(), "2024-10-27", "27.10.2024 12:00")["val"] == range(24, 37)
    assert split_by_date(series(), None, "2024-10-27")["val"] == range(21, 24)
    for dates, message in [(("2024-10-27", "2024-10-26"), "in that order"), ((None, "soon"), "test_start=soon")]:
        with pytest.raises(DataError, match=message):
            split_by_date(series(), *dates)


def test_edges_by_distance_on_the_earth():
    """Paris is 344 km from London, 878 km from Berlin, and Berlin 932 km from London."""
    cities = {"id": list("lpbx"), "Lat": [51.507, 48.857, 52.52, 0], "Lon": [-0.128, 2.352, 13.405, 0]}
    with pytest.warns(UserWarning, match="no row for q"):
        places = with_places(series(nodes="blpq"), pd.DataFrame(cities | {"street": list("wxyz")}), AS_FOUND).places
    assert places.features.shape == (4, 2) and not places.features[3].any()
    pairs = {
        option: sorted(edges_by_distance(places, *option).index.T.tolist())
        for option in [(1, None), (None, 880), (1, 345), (1, 343)]
    }
    assert list(pairs.values()) == [[[1, 2], [2, 0], [2, 1]], [[0, 2], [1, 2], [2, 0], [2, 1]], [[1, 2], [2, 1]], []]
    weights = edges_by_distance(places, 1, None).weight.tolist()
    assert weights == pytest.approx([1 / (1 + (km / 522) ** 2) for km in (878, 344, 344)], abs=0.002)
    with pytest.raises(DataError, match="no latitude and longitude"):
        with_places(series(nodes="lp"), pd.DataFrame(cities).assign(Lat=400), AS_FOUND)


def test_edges_by_correlation_are_pandas_pairwise_correlations():
    readings = 1000 + torch.randn(80, 2) @ torch.rand(2, 7) + 0.5 * torch.randn(80, 7)
    readings[torch.rand(80, 7) < 0.2], readings[:, 5], readings[:70, 6] = torch.nan, 3, torch.nan
    expected = pd.DataFrame(readings.numpy()).corr(min_periods=20).fillna(0).to_numpy() * (1 - np.eye(7))
    edges = edges_by_correlation(readings, 0.4, None)
    found = torch.zeros(7, 7).index_put(tuple(edges.index), edges.weight)
    assert len(edges.weight) > 4 and found.numpy() == pytest.approx(expected * (expected >= 0.4), abs=1e-3)
    assert edges_by_correlation(readings, 0.01, 1).index[0].tolist() == expected[:5].argmax(1).tolist()


def test_a_sentinel_is_found_among_float32_readings():
    table = pd.DataFrame({"a": np.array([-999.9, 1], np.float32)})
    assert read_series(table).without([-999.9]).values.isnan().flatten().tolist() == [True, False]


def test_large_offsets_cost_no_digits(tmp_path):
    (meter := tmp_path / "meter.csv").write_text("time,a\n0,1000000001.5\n1,1000000002.5\n")
    found = with_known(with_past(read_series(meter), meter, AS_FOUND), meter, 1, AS_FOUND)
    assert found.values[:, 0].tolist() == [[1000000001.5] * 2, [1000000002.5] * 2]
    assert found.known.values[:2].flatten().tolist() == [1000000001.5, 1000000002.5]


def test_a_horizon_beyond_the_series_is_refused_before_its_times_are_made():
    with pytest.raises(DataError, match=r"dataset\.horizon=1000000000000\b"):
        with_known(series(), pd.DataFrame({"date": ["2024-10-27"]}), 10**12, BERLIN)


def test_tables_by_store_serve_all_the_items_of_that_store():
    format = TableFormat(node_column=["store", "item"])
    sales = read_series(pd.DataFrame(1.0, [0, 1], ["n/milk", "n/tea", "s/tea"]))
    staff = pd.DataFrame({"time": [0, 0, 1, 1], "store": list("nsns"), "staff": [1, 2, 3, 4]})
    assert with_past(sales, staff, format).values[..., 1].tolist() == [[1, 1, 2], [3, 3, 4]]
    places = with_places(sales, pd.DataFrame({"store": ["s", "n"], "x": [5, 6], "y": 0}), format).places
    assert places.coordinates[:, 0].tolist() == [6, 6, 5]


def test_a_declared_code_in_a_table_of_nodes_is_an_empty_cell_but_zero_is_a_value():
    table = pd.DataFrame({"node": list("abc"), "lat": [0, 48, -999], "lon": [2, 11, 3], "lanes": [-999, 0, 4]})
    coded = with_places(series(nodes="abc"), table, AS_FOUND, missing=[0, -999]).places
    empty = with_places(series(nodes="abc"), table.replace(-999, np.nan), AS_FOUND).places
    torch.testing.assert_close((coded.features, coded.coordinates), (empty.features, empty.coordinates), equal_nan=True)
