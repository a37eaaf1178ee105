import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.time_columns import find_times
from data_pipelines.tables.times import read_times


@pytest.fixture
def read(table_of):
    def read(cells, **options):
        table = table_of("time,a\n" + "".join(f'"{cell}",1\n' for cell in cells))
        codes, times = read_times(table, ["time"], TableFormat(**options))
        return [str(time) for time in times[codes]]

    return read


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2024-02-13T18:00", {}),
        ("2024/2/13 18:00:00", {}),
        ("13.02.2024 18:00", {}),
        ("13/02/24, 18:00", {}),
        ("2/13/2024 6:00\u202fPM", {}),
        ("13-Feb-24 18:00", {}),
        ("Tuesday, February 13, 2024 6:00 PM", {}),
        ("2024021318", {}),
        ("202402131800", {}),
        ("45335.7499999", {"date_format": "excel"}),
        ("24|13|02 18h", {"date_format": "%y|%d|%m %Hh"}),
    ],
)
def test_spellings_of_one_time(read, cell, options):
    assert read([cell], **options) == ["2024-02-13 18:00:00"]


@pytest.mark.parametrize(
    "cell", ["2024-02", "02/2024", "Feb 2024", "202402", "20240201", "2024M02", "2024 Feb", "2024-M2", "Feb2024"]
)
def test_spellings_of_a_month(read, cell):
    assert read([cell]) == ["2024-02-01 00:00:00"]


@pytest.mark.parametrize(
    ("cells", "start"),
    [
        (["1998 Q2", "1998Q2", "Q2 1998", "1998-Q2", "q2/1998", "2Q98", "Q2'98", "2nd quarter 1998"], "1998-04-01"),
        (["2024-W05", "2024W5", "Week 5, 2024", "KW 05/2024", "2024-01-29/2024-02-04"], "2024-01-29"),
        (["2020-W53"], "2020-12-28"),
        (["2025-W01", "2025-W01-1"], "2024-12-30"),
        (["2024 H2", "H2 2024", "2024-S2", "2H2024"], "2024-07-01"),
    ],
)
def test_a_period_is_the_day_on_which_it_starts(read, table_of, cells, start):
    assert read(cells) == [f"{start} 00:00:00"] * len(cells)
    assert find_times(table_of(f"a,when\n1,{cells[0]}\n"), TableFormat()) == ["when"]


def test_the_number_beside_a_month_is_the_year_if_it_changes_less_often(read):
    assert read(["Nov-23", "Dec-23", "Jan-24"])[::2] == ["2023-11-01 00:00:00", "2024-01-01 00:00:00"]
    with pytest.raises(DataError, match="not a date"):
        read(["Jan-30", "Jan-31", "Feb-01"])


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("Year,Quarter\n2024,3", "2024-07-01"),
        ("year,qtr\n2024,Q3", "2024-07-01"),
        ("year,period\n2024,M07", "2024-07-01"),
        ("year,half\n2024,2", "2024-07-01"),
        ("year,quarter,month\n2024,3,8", "2024-08-01"),
        ("year,month,week\n2024,7,27", "2024-07-01"),
    ],
)
def test_a_year_and_its_period_in_two_columns(table_of, text, start):
    table, format = table_of(text), TableFormat()
    assert read_times(table, find_times(table, format), format)[1][0] == pd.Timestamp(start)


def test_large_whole_numbers_stay_exact(read):
    assert read([1700000000123456789, 1700000000123456790]) == ["1700000000123456789", "1700000000123456790"]


@pytest.mark.parametrize(
    "zone", ["Europe/Madrid", "Europe/Lisbon", "America/Toronto", "Australia/Hobart", "Asia/Beirut"]
)
def test_offsets_across_a_clock_change_keep_the_local_clock(read, zone):
    times = pd.date_range("2024-02-01", "2024-11-20", freq="7h", tz=zone)
    assert read([time.isoformat() for time in times]) == list(map(str, times))


def test_one_date_or_the_option_settles_the_order_of_the_whole_column(read):
    assert read(["01/02/2024", "13/02/2024"])[0] == "2024-02-01 00:00:00"
    assert read(["01/02/2024", "02/13/2024"])[0] == "2024-01-02 00:00:00"
    assert read(["01/02/2024"], day_first=True) == ["2024-02-01 00:00:00"]
    assert read(["2024-01-02"], day_first=True) == ["2024-01-02 00:00:00"]


def test_offsets_give_instants_in_a_zone_that_has_them_or_else_in_the_latest(read):
    cells = ["2024-10-27 02:00 GMT+1", "2024-10-27T02:00+02:00"]
    assert read(cells) == ["2024-10-27 02:00:00+01:00", "2024-10-27 02:00:00+02:00"]
    assert read(["2024-01-01T09:00+09:00", "2024-01-01T09:00-05:00"])[0] == "2023-12-31 19:00:00-05:00"
    assert read(cells, timezone="Europe/Berlin")[1] == "2024-10-27 02:00:00+02:00"
    assert read([86_400], date_format="unix") == ["1970-01-02 00:00:00+00:00"]


def test_a_date_and_a_time_of_day_in_two_columns_are_joined(table_of):
    table = table_of("Time,Date,a\n18:00,13.02.2024,1\n")
    times = read_times(table, find_times(table, TableFormat()), TableFormat())[1]
    assert str(times[0]) == "2024-02-13 18:00:00"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "day or the month first"),
        (["13/02/2024", "02/14/2024"], "not a date with the day first"),
        (["2024-01-01", "24-01-15"], "start or end with its year"),
        (["2024-01-01", "2024-13-01"], "not a date"),
        (["2024-01-01", "2024-02-30"], "not a date"),
        (["2024-01-01", "10:00"], "not a date"),
        (["2024-01-01", "Jan-24"], "not a date"),
        (["2024 Q4", "2024 Q5"], "not a date"),
        (["2024-W52", "2024-W53"], "not a date"),
        (["2024-01-01", "Total"], "not a date"),
        (["2024-01-01", ""], "time is empty"),
        (["2024-01-01 00:00", "2024-01-01 01:00Z"], "offset"),
        (["1", "Total"], "not a number"),
        (["1", "NaN"], "not a time"),
    ],
)
def test_doubtful_times_are_refused_at_their_line(read, cells, message):
    with pytest.raises(DataError, match=f"line 4: .*{message}"):
        read([cells[0], *cells])
