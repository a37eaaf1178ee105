import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables.format import AS_FOUND
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.reading import read_table


@pytest.fixture
def read(table_of):
    def read(cells, separator, decimal=None):
        table = table_of(f"time{separator}a\n" + "".join(f'0{separator}"{cell}"\n' for cell in cells))
        return read_numbers(table, "a", find_decimal(table, ["a"], decimal), np.float64)

    return read


@pytest.mark.parametrize(
    ("cells", "separator", "decimal", "expected"),
    [
        (["1.234", " +2 ", "1E3"], ",", None, [1.234, 2, 1000]),
        (["1,234", "1,234.5", "−2"], ",", None, [1234, 1234.5, -2]),
        (["1.234", "0,5", "1,5E-1"], ";", None, [1234, 0.5, 0.15]),
        (["1\u202f234,5", "1'000"], ";", None, [1234.5, 1000]),
        (["1.234", "0.125"], ";", None, [1.234, 0.125]),
        (["1.234"], ";", ",", [1234]),
        (["", "NA", "#N/A", "null", "-"], ",", None, [np.nan] * 5),
        (["$1,409.50", "-$3", "$-4.5", "($2)", "7", "$ 0.25"], ",", None, [1409.5, -3, -4.5, -2, 7, 0.25]),
        (["1.409,50 €", "3,00-\xa0€", "", "12€"], ";", None, [1409.5, -3, np.nan, 12]),
        (["CHF 1'200.50", "CHF 3"], ";", None, [1200.5, 3]),
        (["₹12,34,567.5"], ",", None, [1234567.5]),
        (["12.5%", "-50 %", "0"], ",", None, [0.125, -0.5, 0]),
        (["(43.58)", "43.58-", "\uff13\uff0e\uff18"], ",", None, [-43.58, -43.58, 3.8]),
        (["12 km/h", "3.5km/h", "n/a"], ",", None, [12, 3.5, np.nan]),
        (["1 room", "3 rooms"], ",", None, [1, 3]),
        (["TRUE", "false", ""], ",", None, [1, 0, np.nan]),
        (["47.55", "1.234"], ",", ",", [47.55, 1.234]),
    ],
)
def test_spellings_of_numbers(read, cells, separator, decimal, expected):
    np.testing.assert_array_equal(read(cells, separator, decimal), expected)


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["1", "1.234"], ";", "decimals or thousands.*dataset.decimal"),
        (["1", "1,234"], ",", "decimals or thousands"),
        (["1,5", "2.5"], ";", "not a number with the decimal mark ','"),
        (["1", "12 km"], ",", '"12 km" in column "a" is not a number'),
        (["5%", "0.05"], ",", "not a number in the unit of the others"),
        (["$5", "€5"], ",", 'such as "\\$5"'),
        (["2 kg", "900 g"], ",", "in one unit"),
        (["1", "(2"], ",", "not a number"),
        (["1", "-2-"], ",", "not a number"),
        (["1", "10²"], ",", "not a number"),
        (["1", "true"], ",", "not a number"),
        (["1", "1 2"], ",", "not a number"),
        (["1", "inf"], ",", "too large"),
    ],
)
def test_doubtful_numbers_are_refused_at_their_line(read, cells, separator, message):
    with pytest.raises(DataError, match=f"line 3: .*{message}"):
        read(cells, separator)


@pytest.fixture
def read_together(tmp_path):
    def read_together(*files, decimal=None):
        sources = []
        for number, file in enumerate(files):
            if isinstance(file, str):
                (tmp_path / f"{number}.csv").write_text(file)
            sources.append(tmp_path / f"{number}.csv" if isinstance(file, str) else file)
        table = read_table(sources, AS_FOUND, "series")
        return read_numbers(table, "a", find_decimal(table, ["a"], decimal)).tolist()

    return read_together


def test_each_file_has_its_own_decimal_mark(read_together):
    comma, point, frame = "t;a\n0;47,55\n", "t,a\n1,47.550\n", pd.DataFrame({"t": [2], "a": [1.125]})
    assert read_together(comma, point, frame) == [47.55, 47.55, 1.125]
    assert read_together(frame, comma, decimal=",") == [1.125, 47.55]
    assert read_together(comma, "t;a\n1;47,551\n") == [47.55, 47.551]
    with pytest.raises(DataError, match=r'line 2 of .*1\.csv: the mark in "47.550" could'):
        read_together(comma, "t;a\n1;47.550\n")
    with pytest.raises(DataError, match="is in mi, and in an earlier file in km"):
        read_together("t,a\n0,5 km\n", "t,a\n1,5 mi\n")


def test_random_prices_read_the_same_in_every_style(read_together):
    prices = (np.random.default_rng(0).lognormal(5, 3, 60) * np.resize([1, -1], 60)).round(2)
    american = [f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})" for x in prices]
    german = [f"{x:,.2f} $".translate(str.maketrans(",.", ".,")) for x in prices]
    files = ("t\ta\n" + "".join(f"0\t{cell}\n" for cell in cells) for cells in (american, german))
    assert read_together(*files) == [*prices, *prices]
