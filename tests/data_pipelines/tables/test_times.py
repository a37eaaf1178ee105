import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.times import find_times, read_times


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


@pytest.mark.parametrize("cell", ["2024-02", "02/2024", "Feb 2024", "202402", "20240201"])
def test_spellings_of_a_month(read, cell):
    assert read([cell]) == ["2024-02-01 00:00:00"]


def test_one_date_or_the_option_settles_the_order_of_the_whole_column(read):
    assert read(["01/02/2024", "13/02/2024"])[0] == "2024-02-01 00:00:00"
    assert read(["01/02/2024", "02/13/2024"])[0] == "2024-01-02 00:00:00"
    assert read(["01/02/2024"], day_first=True) == ["2024-02-01 00:00:00"]
    assert read(["2024-01-02"], day_first=True) == ["2024-01-02 00:00:00"]


def test_offsets_give_instants_in_the_latest_offset_or_the_named_zone(read):
    cells = ["2024-10-27 02:00 GMT+1", "2024-10-27T02:00+02:00"]
    assert read(cells) == ["2024-10-27 02:00:00+01:00", "2024-10-27 01:00:00+01:00"]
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
