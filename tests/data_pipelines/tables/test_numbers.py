import numpy as np
import pytest

from data_pipelines.errors import DataError
from data_pipelines.tables.numbers import find_decimal, read_numbers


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
        (["1", "1 2"], ",", "not a number"),
        (["1", "inf"], ",", "too large"),
    ],
)
def test_doubtful_numbers_are_refused_at_their_line(read, cells, separator, message):
    with pytest.raises(DataError, match=f"line 3: .*{message}"):
        read(cells, separator)
