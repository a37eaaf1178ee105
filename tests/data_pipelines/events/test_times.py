import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.events.labels import LabelFile
from data_pipelines.events.log import long_pause, new_log
from data_pipelines.events.user_files import read_events
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.format import AS_FOUND, TableFormat

DAYS = pd.date_range("2025-03-10", periods=40)


def rows_at(times, format=AS_FOUND, like=None):
    return read_events(pd.DataFrame({"source": "a", "target": "b", "time": times}), None, None, None, format, like)


def steps_of(times, axis, format=AS_FOUND):
    return axis.places(rows_at(times, format, axis).time, 0).tolist()


def test_later_tables_are_read_with_the_order_of_day_and_month_that_the_log_showed():
    axis = new_log(rows_at(DAYS.strftime("%d/%m/%Y")), "1d", None).axis
    assert steps_of(["03/04/2025"], axis) == steps_of(["04/03/2025"], axis, TableFormat(day_first=False)) == [24]
    assert steps_of(["04/13/2025"], axis) == [34]  # a table that shows its own order keeps it


def test_times_are_converted_to_the_zone_of_the_log_or_refused():
    axis = new_log(rows_at(DAYS.tz_localize("Asia/Tokyo")), "1h", None).axis
    assert steps_of(["2025-03-10 05:00"], axis) == steps_of(["2025-03-09 20:00Z"], axis) == [5]
    assert str(axis.shown(axis.start_of(5))) == "2025-03-10 05:00:00+09:00"

    axis = new_log(rows_at(DAYS), "1h", None).axis
    with pytest.raises(DataError, match=r"in the zone UTC, but .* had no zone"):
        steps_of(["2025-03-09 20:00Z"], axis)
    for written in ("2025-03-09 20:00Z", "2025-03-10 05:00"):
        assert steps_of([written], axis, TableFormat(timezone="Asia/Tokyo")) == [5]


def test_numbers_that_look_like_dates_stay_numbers_where_the_log_had_numbers():
    axis = new_log(rows_at([0, 100_000]), 1000, None).axis
    assert steps_of([40_000], axis) == [40]  # alone, it could be a spreadsheet's date


def test_large_times_fall_into_the_snapshots_of_small_ones():
    tenths = np.arange(50)
    assert new_log(rows_at(1e9 + tenths / 10), 0.1, None).step.tolist() == tenths.tolist()


def test_labels_are_read_in_the_zone_of_their_data():
    label = pd.DataFrame({"node": "a", "time": ["2025-03-12 23:00", "2025-03-13 23:00"], "label": ["x", "y"]})
    log = new_log(rows_at(DAYS.tz_localize("Asia/Tokyo")), "1d", None)
    assert LabelFile(label, AS_FOUND).on_snapshots(log).step.tolist() == [2, 3]  # as UTC, they would read their own day
    series = read_series(pd.DataFrame({"time": DAYS, "a": 1.0}))
    with pytest.raises(DataError, match="had no zone"):
        LabelFile(label.assign(time=label["time"] + "+09:00"), AS_FOUND).on_series(series)
    with pytest.warns(UserWarning, match='label of node "a" has a time far outside'):
        LabelFile(label.assign(time=["2025-03-12", "2052-03-13"]), AS_FOUND).on_series(series)


@pytest.mark.parametrize("year", [1970, 2026, 2205])
def test_training_names_an_event_that_lies_far_from_the_others(year):
    with pytest.warns(UserWarning, match=f'from "a" to "b" at {year}-03-15 .* from 2025-03-10 .* to 2025-04-18'):
        new_log(rows_at(DAYS.insert(7, pd.Timestamp(year, 3, 15))), "7d", None)


def test_only_a_gap_longer_than_the_whole_history_is_named_in_prediction():
    axis = new_log(rows_at(DAYS), "1d", None).axis
    assert "2205-03-15" in long_pause(rows_at(DAYS.insert(7, pd.Timestamp("2205-03-15"))), axis, None)
    later = DAYS + pd.Timedelta(days=400)
    assert "2026-04-14" in long_pause(rows_at(later), axis, axis.span[1])
    assert long_pause(rows_at(later[:2]), axis, None) is None  # a recent log alone has no gap
    assert long_pause(rows_at(DAYS[[0, 30]]), axis, None) is None  # nor has what training covered
