import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.covariates import with_known, with_past
from data_pipelines.series.user_files import Trained, read_series, read_series_for
from data_pipelines.tables.format import AS_FOUND

DAYS = pd.date_range("2024-01-01", periods=20)
SKY = ["Dry", "light rain", "dry", None] + ["dry", "light rain"] * 8
FLAGS = [[1, 0], [0, 1], [1, 0], [-1, -1]] + [[1, 0], [0, 1]] * 8
NAMES = ("sky=dry", "sky=lightrain")


def shown(values):
    return values.nan_to_num(-1).tolist()


@pytest.fixture
def series():
    return read_series(pd.DataFrame(1.0, DAYS[:19], ["a"]))


def test_known_words_become_a_flag_for_each_category(series):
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
    later = read_series_for(Trained("D", inputs=NAMES), table[:1].drop(columns="town"))
    assert (later.variables, shown(later.values[0, 0])) == (series.variables, [2, 1, 0])


def test_grades_that_differ_in_a_sign_stay_apart(series):
    known = with_known(series, pd.DataFrame({"date": DAYS, "grade": ["A", "A-"] * 10}), 1, AS_FOUND).known
    np.testing.assert_array_equal(known.values[:2, 0], np.eye(2))


def test_named_runs_of_holidays_stay_one_flag(series):
    days = DAYS[:4].append(DAYS[9:13]).append(DAYS[:4] + pd.Timedelta(days=100))
    known = with_known(series, pd.DataFrame({"date": days, "name": np.repeat(list("xyz"), 4)}), 1, AS_FOUND).known
    assert [column.name for column in known.columns] == ["holiday"] and known.values.sum() == 8


@pytest.mark.parametrize("marks", [["x"] * 4, [1] * 4, ["New Year", "Fair", "Carnival", "Easter"]])
def test_a_calendar_marks_only_the_days_that_have_a_word(series, marks):
    marked = np.isin(range(20), [0, 4, 9, 19])
    calendar = pd.DataFrame({"date": DAYS, "holiday": pd.Series(marks, np.flatnonzero(marked)).reindex(range(20))})
    known = with_known(series, calendar.assign(wind=range(20)), 1, AS_FOUND).known
    assert [column.name for column in known.columns] == ["holiday=*", "wind"]
    assert known.values[:, 0, 0].tolist() == marked.tolist()
    for none in (None, 0):
        quiet = with_known(series, calendar.assign(holiday=none, wind=1), 1, AS_FOUND, trained=known.columns).known
        assert quiet.values[:, 0, 0].tolist() == [0] * 20
    # A model that was trained on a list of dates takes the calendar too, and so does one that saw no holiday.
    listed = with_known(series, calendar[marked][["date"]], 1, AS_FOUND).known
    assert with_known(series, calendar, 1, AS_FOUND, trained=listed.columns).known.values.equal(listed.values)
    assert with_known(series, calendar, 1, AS_FOUND, train_steps=1).known.values.equal(listed.values)


def test_words_beside_many_blanks_keep_their_own_flags(series):
    table = pd.DataFrame({"date": DAYS, "offer": ["", "half", "", "free"] * 5})
    table.loc[4, "offer"] = "once"
    known = with_known(series, table, 1, AS_FOUND).known
    assert [column.name for column in known.columns] == ["offer=*", "offer=free", "offer=half"]
    assert known.values[:5, 0].tolist() == [[0, 0, 0], [1, 0, 1], [0, 0, 0], [1, 1, 0], [1, 0, 0]]


def test_a_covariate_keeps_the_type_that_it_had_in_training(series):
    table = pd.DataFrame({"date": DAYS, "lane": ["3", "shut", "shut", "shut"] * 5, "wind": range(20)})
    trained = with_known(series, table, 1, AS_FOUND).known.columns
    assert with_known(series, table.assign(lane=3.0), 1, AS_FOUND, trained=trained).known.values[1, 0].tolist() == [
        1,
        0,
        1,
    ]
    with pytest.raises(DataError, match='"calm" in column "wind" is not a number'):
        with_known(series, table.assign(wind="calm"), 1, AS_FOUND, trained=trained)
