import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.steps import fill_grid, find_period, future_times, grid_steps, step_ends
from data_pipelines.tables.times import parse_time

BERLIN = "Europe/Berlin"


def dates(start, period, zone=None):
    return pd.date_range(start, periods=12, freq=period, tz=zone), period


@pytest.mark.parametrize(
    ("grid", "period"),
    [
        dates("2024-01-01", "5min"),
        dates("2024-01-01", "100ms"),
        dates("2024-10-27", "h", BERLIN),
        dates("2024-03-27", "D", BERLIN),
        dates("2024-01-01", "7D"),
        dates("2024-01-01 09:00", "B"),
        dates("2024-01-01", "MS"),
        dates("2024-01-01", "3MS"),
        dates("2024-01-31", "ME"),
        dates("2024-01-31", "BME"),
        (pd.Index(np.arange(12) * 5 + 3), 5.0),
        (pd.Index(np.arange(12) / 4), 0.25),
    ],
)
def test_a_grid_is_recovered_from_its_holes_and_continued(grid, period):
    kept = [0, 1, 3, 4, 5, 6, 9]
    assert find_period(grid[kept]) == period
    steps = grid_steps(grid[kept], period)
    assert steps.tolist() == kept
    assert list(fill_grid(grid[kept], steps, period)) == list(grid[:10])
    assert list(future_times(grid[1], period, 10)) == list(grid[2:])


def test_rounded_fractions_are_still_a_grid():
    times = pd.Index(np.round(np.array([0, 1, 2, 4]) / 24, 6))
    assert grid_steps(times, find_period(times)).tolist() == [0, 1, 2, 4]


def test_uneven_dates_have_their_median_gap_and_no_grid():
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 7, 17, 29], unit="min")
    assert (find_period(times), grid_steps(times, "10min")) == ("10min", None)


def test_a_streamed_time_takes_the_zone_and_follows_the_last_one():
    last = pd.Timestamp("2024-10-27 01:00", tz=BERLIN)
    first = parse_time("27.10.2024 02:00", last)
    second = parse_time("2024-10-27 02:00", first)
    assert (str(first), str(second)) == ("2024-10-27 02:00:00+02:00", "2024-10-27 02:00:00+01:00")
    assert str(parse_time(pd.Timestamp("2024-10-27 02:00Z"), second)) == "2024-10-27 03:00:00+01:00"
    assert parse_time("8", 7) == 8


@pytest.mark.parametrize(
    ("value", "like", "message"),
    [
        (3, pd.Timestamp("2024-01-01"), "same kind"),
        ("2024-01-01 01:00Z", pd.Timestamp("2024-01-01"), "has an offset"),
        ("2024-03-31 02:30", pd.Timestamp("2024-01-01", tz=BERLIN), "skipped"),
        ("soon", pd.Timestamp("2024-01-01"), "not a date"),
    ],
)
def test_a_streamed_time_that_does_not_fit_is_refused(value, like, message):
    with pytest.raises(DataError, match=message):
        parse_time(value, like)


def test_a_day_is_over_at_midnight_however_long_it_was():
    days = pd.date_range("2024-10-26", periods=4, tz=BERLIN)  # The second has 25 hours.
    for period in ("D", "D open Sat-Sun"):
        assert step_ends(days[:2], period).tolist() == [day.timestamp() for day in days[1:3]]
