from dataclasses import replace

import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.events.user_files import read_events
from data_pipelines.tables.format import AS_FOUND

ROWS = "6,2,4,10.5\n6,5,-2,11\n"


@pytest.fixture
def read(tmp_path):
    def read(log, source=1, target=2, time=4, features=(3,)):
        if isinstance(log, str):
            (tmp_path / "log.txt").write_text(log)
        log = tmp_path / "log.txt" if isinstance(log, str) else log
        rows = read_events(log, source, target, features, replace(AS_FOUND, time_column=time))
        return *rows.ends.tolist(), rows.time.tolist(), rows.features.flatten().tolist()

    return read


@pytest.mark.parametrize(
    "log",
    [
        ROWS,
        "\ufeff" + ROWS,
        "% directed, signed\n\n" + ROWS.replace(",", " "),
        "# From\tTo\tRating\tTime\n" + ROWS.replace(",", "\t"),
        "rater,rated,stars,when\n" + ROWS,
        pd.DataFrame([[6, 2, 4, 10.5], [6, 5, -2, 11]]),
        [pd.DataFrame([[6, 2, 4, 10.5]]), pd.DataFrame([[6, 5, -2, 11]])],
    ],
)
def test_columns_by_position(read, log):
    assert read(log) == (["6", "6"], ["2", "5"], [10.5, 11], [4, -2])


def test_the_usual_headings_serve_a_model_that_was_trained_by_position(read):
    for log in ("time,source,target\n3,a,b\n", pd.DataFrame({"time": [3], "source": "a", "target": "b"})):
        assert read(log, features=()) == (["a"], ["b"], [3], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": None, "target": None, "time": None}, "without headings, give positions"),
        ({"source": 0}, "source_column=0 is none of them: they are counted from 1"),
        ({"time": 5}, "has 4 columns"),
    ],
)
def test_wrong_positions_are_refused(read, options, message):
    with pytest.raises(DataError, match=message):
        read(ROWS, **options)


def test_a_name_typed_in_two_ways_gets_a_warning(read):
    with pytest.warns(UserWarning, match='"BOB" and "bob" are read as two nodes'):
        read("BOB,ann,0,1\nann,bob,0,2\n")
