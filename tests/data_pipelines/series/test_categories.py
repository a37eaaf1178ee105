from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.user_files import read_series
from data_pipelines.tables.format import AS_FOUND

DAYS = pd.date_range("2024-01-01", periods=20)
SKY = ["Dry", "light rain", "dry", None] * 5
FLAGS = [[1, 0], [0, 1], [1, 0], [-1, -1]] * 5
NAMES = ("sky=dry", "sky=lightrain")


def shown(values):
    return values.nan_to_num(-1).tolist()


@pytest.fixture
def series():
    return read_series(pd.DataFrame(1.0, DAYS[:19], ["a"]))


def test_known_words_become_a_flag_for_each_category(series):
    with pytest.warns(UserWarning, match="lacks"):
        known = with_known(series, pd.DataFrame({"date": DAYS, "sky": SKY}), 1, AS_FOUND).known
    assert tuple(column.name for column in known.columns) == NAMES and shown(known.values[:, 0]) == FLAGS
    # A later table need not show them all, and may have a new one.
    later = pd.DataFrame({"date": DAYS[-2:], "Sky": ["Light_Rain", "hail"]})
    with pytest.warns(UserWarning, match='row 2: "hail" in column "Sky" did not occur in the training period'):
        again = with_known(series, later, 1, AS_FOUND, trained=known.columns).known
    assert shown(again.values[-2:, 0]) == [[0, 1], [0, 0]]


def test_past_words_take_their_categories_from_the_training_period(series):
    table = pd.DataFrame({"date": DAYS, "sky": [*SKY[:18], "hail", "hail"]})
    with pytest.warns(UserWarning, match='"hail"'):
        found = with_past(series, table, AS_FOUND)
    assert found.variables[1:] == NAMES and shown(found.values[:, 0, 1:]) == [*FLAGS[:18], [0, 0]]
    assert shown(with_past(series, table[:1], AS_FOUND, inputs=NAMES).values[0, 0]) == [1, 1, 0]


def test_words_of_a_long_table_are_inputs_unless_they_only_describe_a_node():
    table = pd.concat(
        pd.DataFrame({"date": DAYS, "node": node, "load": 2.0, "sky": SKY, "town": f"near {node}"}) for node in "ab"
    )
    with pytest.warns(UserWarning, match='left out "town"'):
        series = read_series(table)
    assert (series.variables, series.num_targets) == (("load", *NAMES), 1)
    assert shown(series.values[:, 1, 1:]) == FLAGS
    later = read_series(table[:1].drop(columns="town"), period="D", inputs=NAMES)
    assert (later.variables, shown(later.values[0, 0])) == (series.variables, [2, 1, 0])
    with pytest.warns(UserWarning, match='left out "sky, town"'):
        assert read_series(table, format=replace(AS_FOUND, reader_version=None)).variables == ("load",)


def test_grades_that_differ_in_a_sign_stay_apart(series):
    known = with_known(series, pd.DataFrame({"date": DAYS, "grade": ["A", "A-"] * 10}), 1, AS_FOUND).known
    np.testing.assert_array_equal(known.values[:2, 0], np.eye(2))


def test_named_runs_of_holidays_stay_one_flag(series):
    days = DAYS[:4].append(DAYS[9:13]).append(DAYS[:4] + pd.Timedelta(days=100))
    known = with_known(series, pd.DataFrame({"date": days, "name": np.repeat(list("xyz"), 4)}), 1, AS_FOUND).known
    assert [column.name for column in known.columns] == ["holiday"] and known.values.sum() == 8
