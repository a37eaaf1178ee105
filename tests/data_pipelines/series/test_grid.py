import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from data_pipelines.errors import DataError
from data_pipelines.events.labels import LabelFile
from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.period import parse_period
from data_pipelines.series.steps import future_times
from data_pipelines.series.user_files import Trained, read_series, read_series_for
from data_pipelines.tables.format import AS_FOUND
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.forecast.cycles import CycleReader
from graphmamba.tasks.series.seasons import Season

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*cover only a part")

HOURS = pd.date_range("2024-01-01", periods=24 * 70, freq="h")  # ten weeks from a Monday
OFFICE = HOURS[(HOURS.hour >= 9) & (HOURS.hour <= 17) & (HOURS.day_of_week < 5)]


def counted(times):
    return pd.DataFrame({"time": times, "a": np.arange(len(times), dtype=float)})


def late(times, least, most, seed=0):
    return times + pd.to_timedelta(np.random.default_rng(seed).integers(least, most + 1, len(times)), "s")


def read(table, period=None, missing=(), **options):
    reader = read_series if period is None else partial(read_series_for, Trained(period))
    return reader(table, format=replace(AS_FOUND, **options), missing_values=missing)


@pytest.mark.parametrize(
    ("times", "least", "most", "period"),
    [
        (HOURS[:60], 0, 20, "h"),
        (HOURS[:60], -90, 90, "h"),
        (HOURS[:60] + pd.Timedelta("53min"), 0, 20, "h +53min"),
        (pd.date_range("2024-01-01", periods=60, freq="min"), 0, 15, "min"),
        (pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Berlin"), -5, 20, "h"),
        (pd.date_range("2024-03-01 08:00", periods=60, freq="D", tz="Europe/Berlin"), -900, 900, "D +8h"),
        (pd.date_range("2024-01-01", periods=60, freq="7D"), 0, 20, "7D"),
        (OFFICE[:200], -5, 20, "h open Mon-Fri 09:00-17:00"),
    ],
)
def test_late_stamps_give_the_series_of_punctual_ones(times, least, most, period):
    table = pd.concat(counted(late(times, least, most, node)).assign(node=node) for node in range(12))
    series = read(table)
    assert series.period == period and list(series.times) == list(times)
    assert series.values[:, :, 0].T.tolist() == [list(range(len(times)))] * 12
    # The period alone puts a single later row on the same grid.
    assert list(read(table[-1:], period).times) == [times[-1]]


def test_the_tables_beside_a_series_are_moved_as_it_is():
    series = read(counted(HOURS[:30]))
    beside = counted(late(HOURS[:31], 1, 20)).rename(columns={"a": "rain"})
    assert with_known(series, beside, 1, AS_FOUND).known.values.flatten().tolist() == list(range(31))
    assert with_past(series, beside, AS_FOUND).values[:, 0, 1].tolist() == list(range(30))
    edges = pd.DataFrame({"source": "a", "target": "a", "time": late(HOURS[[3, 7]], 1, 20)})
    assert read_series(counted(HOURS[:30]), edges).edges.step.tolist() == [3, 7]


@pytest.mark.parametrize("period", [None, "h"])
def test_a_reading_between_steps_counts_to_the_step_that_it_lies_in_or_is_about_to_begin(period):
    strays = HOURS[[20, 30]] + pd.to_timedelta([37, 50], "min")
    table = counted(HOURS[:200].append(strays)).drop(31)
    with pytest.warns(UserWarning, match=r"row 200: 2024-01-01 20:37:00 lies between two steps.*2 such"):
        values = read(table, period).values.flatten().tolist()
    assert values == [*range(20), (20 + 200) / 2, *range(21, 31), 201, *range(32, 200)]


@pytest.mark.parametrize("period", ["7D", "MS", "3MS day 15", "ME", 2.5])
def test_a_model_of_any_step_takes_a_reading_between_two(period):
    times = future_times(0 if period == 2.5 else pd.Timestamp("2024-01-01"), period, 9)
    strays = pd.Index([time + (times[1] - times[0]) * share for time, share in ((times[0], -0.6), (times[4], 0.4))])
    with pytest.warns(UserWarning, match="between two steps"):
        series = read(counted(times.append(strays)), period)
    assert list(series.times[1:]) == list(times)
    assert series.values.flatten().tolist() == [9, 0, 1, 2, 3, (4 + 10) / 2, 5, 6, 7, 8]


@pytest.mark.parametrize("rule", ["mean", "sum", "last"])
@pytest.mark.parametrize(("step", "rows", "frequency"), [("1h", "10min", "h"), ("1d", "3h", "D"), ("1mo", "D", "MS")])
def test_a_stated_step_combines_rows_as_pandas_resamples_them(rule, step, rows, frequency):
    starts = pd.date_range("2024-03-01", periods=33, freq=frequency, tz="Europe/Berlin")
    table = counted(pd.date_range(starts[0], starts[-1], freq=rows, inclusive="left")).set_index("time")
    table.iloc[[5, 11]] = np.nan
    expected = table.resample(frequency).agg(rule)
    if rule == "sum":  # One that lacks a row is missing.
        expected = expected.mask(table.isna().resample(frequency).sum() > 0)
    shuffled = table.fillna(-999).sample(frac=1, random_state=0)
    for period in (None, frequency):
        series = read(shuffled, period, [-999], step=step, step_rule=rule)
        assert series.period == frequency and list(series.times) == list(expected.index)
        np.testing.assert_allclose(series.values[:, 0], expected, rtol=1e-6)


def test_a_stated_step_for_numbers_and_for_early_stamps():
    series = read(counted([0, 30, 65, 90, 120, 150]), step=60, step_rule="sum")
    assert (series.times.tolist(), series.values.flatten().tolist()) == ([0, 60, 120], [1, 5, 9])
    assert list(read(counted(late(HOURS[:20], -9, 9)), step="1h").times) == list(HOURS[:20])


def test_finer_covariates_are_averaged_over_a_stated_step():
    format = replace(AS_FOUND, step="1d", step_rule="sum")
    series = read_series(counted(HOURS[:48]), format=format)
    assert with_known(series, counted(HOURS[:72]), 1, format).known.values.flatten().tolist() == [11.5, 35.5, 59.5]


def test_a_label_sees_no_step_that_holds_later_rows():
    format = replace(AS_FOUND, step="1d")
    labels = pd.DataFrame({"node": "a", "time": HOURS[[30, 48]], "label": ["low", "high"]})
    assert LabelFile(labels, format).on_series(read_series(counted(HOURS[:96]), format=format)).step.tolist() == [1, 2]


def test_a_model_takes_finer_rows_if_the_step_is_stated():
    rows = counted(pd.date_range("2024-01-01 00:30", periods=6, freq="30min"))
    assert read(rows, "h +30min", step="1h").values.flatten().tolist() == [0.5, 2.5, 4.5]
    with pytest.raises(DataError, match="not the step that the model was trained on"):
        read(rows, "h", step="2h")


def test_without_a_rule_exact_repeats_are_one_row():
    twice = pd.concat([counted(HOURS[:24]), counted(HOURS[:24])[-5:]], ignore_index=True)
    assert read(twice).values.flatten().tolist() == list(range(24))


QUARTERS = pd.date_range("2016-02-29", periods=96 * 35, freq="15min")
SHOP = HOURS[HOURS.hour.isin([9, 10, 11, 14, 15]) & (HOURS.day_of_week < 5 + (HOURS.hour < 12))]
DAYS = HOURS[::24]
SPRING = pd.date_range("2024-02-26", periods=24 * 70, freq="h", tz="Europe/Berlin")


@pytest.mark.parametrize(
    ("times", "period", "day", "week"),
    [
        (OFFICE, "h open Mon-Fri 09:00-17:00", 9, 45),
        (QUARTERS[(QUARTERS.hour >= 5) & (QUARTERS.hour < 23) & (QUARTERS.day_of_week < 5)], None, 72, 360),
        (SHOP, "h open Mon-Fri 09:00-11:00,14:00-15:00; Sat 09:00-11:00", None, 28),
        (HOURS[HOURS.day_of_week < 6], "h open Mon-Sat", 24, 144),
        (SPRING[~SPRING.hour.isin([1, 2, 3, 4])], "h open Mon-Sun 00:00,05:00-23:00", 20, 140),
        (HOURS[HOURS.hour.isin([8, 17])], "3h +2h open Mon-Sun 08:00,17:00", 2, 14),
        ((HOURS[::12] + pd.Timedelta(days=7)).tz_localize("America/Chicago"), "h open Mon-Sun 00:00,12:00", 2, 14),
        (SPRING[SPRING.hour % 2 == 0], None, 12, 84),
        (DAYS[DAYS.day_of_week < 6], "D open Mon-Sat", 1, 6),
        (DAYS[DAYS.day_of_week.isin([0, 3])], "D open Mon; Thu", 1, 2),
        (DAYS[DAYS.day_of_week < 5], "B", 1, 5),
        (HOURS, "h", 24, 168),
        (pd.date_range("2020-01-01", periods=30, freq="MS") + pd.Timedelta(days=14), "MS day 15", None, None),
        (pd.DatetimeIndex([pd.Timestamp("2020-01-30") + pd.DateOffset(months=n) for n in range(30)]), None, None, None),
    ],
)
def test_closed_hours_are_neither_holes_nor_forecast(times, period, day, week):
    series = read(counted(times[:-3]))
    assert period in (None, series.period) and str(parse_period(series.period)) == series.period
    assert list(series.times) == list(times[:-3])
    assert list(future_times(times[1], series.period, len(times) - 2)) == list(times[2:])
    clock = Clock.of(series.times, series.period, 9)
    assert (clock.even, clock.steps_per_day, clock.steps_per_week) == (True, day, week)
    assert list(read(counted(times[[5, 6, 8]]), series.period).times) == list(times[5:9])


def test_empty_rows_and_sentinels_show_closed_hours_and_a_holiday_stays_a_hole():
    is_open = HOURS.isin(OFFICE) & (HOURS.normalize() != "2024-01-15")
    for blank, listed in ((np.nan, []), (0, [0])):
        series = read_series(counted(HOURS).assign(a=np.where(is_open, 5, blank)), missing_values=listed)
        assert list(series.times) == list(OFFICE) and series.values.isnan().sum() == 9
    assert read(counted(OFFICE), service_calendar=False).period == "h"


@pytest.mark.parametrize("missing", [0.02, 0.15, 0.3])
@pytest.mark.parametrize("days", [5, 21, 35, 70])
def test_random_holes_are_not_taken_for_closed_hours(missing, days):
    kept = np.random.default_rng([days, int(100 * missing)]).random(24 * days) > missing
    assert read(counted(HOURS[: 24 * days][kept])).period == "h"


@pytest.mark.parametrize("trained", [None, "h open Mon-Fri 09:00-17:00"])
@pytest.mark.parametrize(
    ("new", "hours"),
    [
        (pd.to_datetime(["2024-03-02 10:00", "2024-02-29 03:00"]), "Mon-Fri 09:00-17:00"),
        (pd.date_range("2024-01-20 09:00", periods=9, freq="h"), "Mon-Fri 09:00-17:00"),
        (
            HOURS[-14 * 24 :][(HOURS[:336].day_of_week == 5) & HOURS[:336].hour.isin([9, 10])],
            "Mon-Fri 09:00-17:00; Sat 09:00-10:00",
        ),
        (pd.date_range("2024-03-06 18:00", periods=3), "Mon-Fri 09:00-18:00"),
        (
            pd.date_range("2024-02-29 18:00", periods=2, freq="7D"),
            "Mon-Wed 09:00-17:00; Thu 09:00-18:00; Fri 09:00-17:00",
        ),
    ],
)
def test_a_reading_in_closed_hours_is_a_step_and_opens_them_once_it_recurs(trained, new, hours):
    table = counted(OFFICE.union(new))
    series = read(table, trained)
    assert series.period == f"h open {hours}" and Clock.of(series.times, series.period, 9).even
    assert pd.Series(series.values.flatten(), series.times).dropna().to_dict() == table.set_index("time").a.to_dict()


def test_working_days_gain_a_saturday_and_a_day_that_has_begun_goes_on():
    days = DAYS[(DAYS.day_of_week < 5) | ((DAYS.day_of_week == 5) & (DAYS > "2024-03"))]
    assert read(counted(days)).period == read(counted(days), "B").period == "D open Mon-Sat"
    assert list(read(counted(days[:-1]), "B").times) == list(days[:-1])
    series = read(counted(OFFICE.union([pd.Timestamp("2024-03-09 09:00")])), "h open Mon-Fri 09:00-17:00")
    assert future_times(series.times[-1], series.period, 1)[0] == pd.Timestamp("2024-03-09 10:00")
    with pytest.warns(UserWarning, match="Check the time zone"):
        assert read(counted(OFFICE + pd.Timedelta("8h")), "h open Mon-Fri 09:00-17:00").values.isfinite().sum() == 450


def test_a_step_in_closed_hours_leaves_earlier_cycles_in_phase():
    times = OFFICE.union([pd.Timestamp("2024-03-02 10:00")])
    series = read(counted(times).assign(a=100.0 * times.day_of_week + times.hour))
    reader = CycleReader(Clock.of(times, series.period, 9), [Season(45, 3)], 4, 1)
    cycles = reader.read(series, torch.tensor([len(times) - 2]), torch.zeros(1, 1).long(), None, None).seasons[0]
    assert cycles.values[0, :, 4].flatten().tolist() == [417] * 3


def test_monthly_covariates_hold_to_the_end_of_each_month():
    months = counted(pd.date_range("2024-01-01", periods=3, freq="MS"))
    known = with_known(read(counted(DAYS)), months, 1, AS_FOUND).known
    assert known.values.flatten().tolist() == [0] * 31 + [1] * 29 + [2] * 11


@pytest.mark.parametrize("split", [{}, {"val_start": "2024-01-03"}])
def test_the_period_of_uneven_times_is_the_median_gap_of_the_training_rows(split):
    gaps = np.random.default_rng(0).integers(600, 6600, 200)
    for slower in (1, 5):
        times = HOURS[0] + pd.to_timedelta((gaps * np.where(np.arange(200) < 140, 1, slower)).cumsum(), "s")
        rows = (times < "2024-01-03").sum() if split else 140
        expected = np.quantile(gaps[1:rows], 0.5, method="lower")
        assert pd.Timedelta(read_series(counted(times), **split).period).total_seconds() == expected


def test_loggers_that_do_not_write_together_get_a_warning():
    table = pd.concat(counted(HOURS[:99] + pd.Timedelta(minutes=minute)).assign(node=minute) for minute in (0, 7, 31))
    with pytest.warns(UserWarning, match="about 0 days 01:00:00 apart, but keep to no grid"):
        assert len(read(table).times) == 297


@pytest.mark.parametrize("typo", ["1024-01-13", "9999-12-31"])
def test_a_mistyped_year_is_named(typo):
    with pytest.raises(DataError, match="row 301: nothing lies between"):
        read(counted([*late(HOURS[:300], 0, 20).astype(str), typo]))


def test_how_long_a_known_value_holds_does_not_depend_on_later_rows():
    series, early = read(counted(HOURS[:100])), HOURS[:70:3]
    for later in (HOURS[72:102:3], HOURS[72:400]):
        assert with_known(series, counted(early.append(later)), 1, AS_FOUND).known.columns[0].hold == 3 * 3600


def test_later_rows_of_a_shorter_step_are_refused():
    with pytest.raises(DataError, match=r"row 102: .*between two steps.*dataset.step"):
        read(counted(HOURS[:100].append(pd.date_range(HOURS[100], periods=20, freq="30min"))))


@pytest.mark.parametrize(
    ("rows", "frequency", "period"),
    [(2, "D", "h"), (3, "2h", "h"), (3, "30min", "h"), (40, "5min", "h"), (3, "MS", "D"), (3, "h", "D")],
)
def test_a_model_refuses_rows_of_another_step_length(rows, frequency, period):
    with pytest.raises(DataError, match=f"a step every {frequency}, not every {period}"):
        read(counted(pd.date_range("2024-01-01", periods=rows, freq=frequency)), period)


def test_a_model_of_month_ends_does_not_take_each_first_day_for_the_month_before():
    with pytest.raises(DataError, match="so do most times"):
        read(counted(pd.date_range("2024-01-01", periods=6, freq="MS")), "ME")


def test_a_model_of_uneven_steps_refuses_far_longer_ones():
    with pytest.raises(DataError, match="a step every D, not every 7min"):
        read_series_for(Trained("7min", even=False), counted(DAYS))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": "1m"}, "dataset.step=1m is not"),
        ({"step": 60}, "dataset.step=60 is not"),
        ({"step": "1min"}, "a step every h, not every min. Give a longer dataset.step"),
        ({"step_rule": "sum"}, "needs the length of a step"),
    ],
)
def test_a_wrong_step_is_refused(options, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(counted(HOURS[:20]), **options)
