from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.events.times import TimeStyle
from data_pipelines.events.user_files import read_events
from data_pipelines.graphs.user_files import read_graph_like
from data_pipelines.tables.format import AS_FOUND
from data_pipelines.tables.kinds import kind_of, read_days
from data_pipelines.tables.reading import read_table
from tests.graphs import from_tables

pytestmark = pytest.mark.filterwarnings("error")
NO_EDGES = pd.DataFrame({"source": [], "target": []})


def column_of(cells):
    return read_table(pd.DataFrame({"a": cells}), AS_FOUND, "nodes")


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("number", ["1|2,5|NA", "$9.50|$1,409.50", "5 %|7%", "12 kg|3 kg|900 g", "1|2|oops", "|", "(3)|4-"]),
        ("number", ["|".join(["trace"] * 40 + [f"0.{x}" for x in range(11)])]),
        ("date", ["2024-01-31|2024-02-01|", "31.01.2024|01.02.2024", "3 Feb 2024|4 Feb 2024", "08:30|17:05"]),
        ("category", ["dry|rain|dry", "1 low|2 high|1 low", "18-25|26-35|18-25", "4G|5G|4G", "1st|2nd|4th|4th"]),
        ("category", ["1|studio|studio", "x||", "A1|A2|A1", "2019-2020|2020-2021", "1.2.3|1.2.4", "true|false"]),
        ("text", ["Ann|Bob|Eve", "|".join([f"word {x}" for x in range(201)] * 2)]),
    ],
)
def test_kinds(kind, columns):
    assert {cells: kind_of(column_of(cells.split("|")), "a") for cells in columns} == dict.fromkeys(columns, kind)


@pytest.mark.parametrize(
    "cells",
    [
        ["1970-01-14", "", "1970-01-02 12:00"],
        ["14.01.1970", "n/a", "02.01.1970 12:00"],
        pd.to_datetime([13 * 24, None, 36], unit="h"),
        pd.to_timedelta([13 * 24, None, 36], unit="h"),
        ["312:00", "", "36:00:00"],
    ],
)
def test_dates_and_durations_count_days(cells):
    table = column_of(cells)
    assert kind_of(table, "a") == "date"
    np.testing.assert_array_equal(read_days(table, "a", AS_FOUND), [13, np.nan, 1.5])


def test_a_table_of_nodes_is_read_later_by_the_types_of_training():
    nodes = pd.DataFrame({"node": list("abcd"), "price": ["$1,000.00", "$3,000.00"] * 2})
    nodes = nodes.assign(joined=["11/03/2024", "13/03/2024"] * 2, rooms=["2", "loft", "loft", "loft"])
    graph = from_tables(nodes, NO_EDGES, needs_labels=False)
    assert graph.x[:2].tolist() == [[-1, -1, 1, 0], [1, 1, 0, 1]]

    def later(**changes):
        row = pd.DataFrame({"node": ["e"], "price": 4000, "joined": "09/03/2024", "rooms": "2.0"} | changes)
        return read_graph_like(row, NO_EDGES, graph.encoding.columns, False, AS_FOUND).x.tolist()

    assert later() == later(rooms=2, joined=pd.Timestamp("2024-03-09")) == [[-3, 2, 1, 0]]
    with pytest.raises(DataError, match='"dear" in column "price" is not a number'):
        later(price="dear")
    with pytest.raises(DataError, match='"45360" in column "joined" is a number, and the column needs dates'):
        later(joined=45360)


@pytest.mark.parametrize(
    ("labels", "are_quantities"),
    [
        ([231.7, 199.2, 305.0], True),
        (["$200", "$310", "$95"], True),
        (["1,5", "2,25", "?", "3"], True),
        (["0.0", "1.0", "2.0"], False),
        (["007", "0.5", "1.5"], False),
        (["low", "mid", "high"], False),
    ],
)
def test_labels_are_quantities_or_classes_by_their_values(labels, are_quantities):
    nodes = pd.DataFrame({"label": labels * 6}).rename_axis("node")
    graph = from_tables(nodes, NO_EDGES, regression=None, missing_labels=["?"])
    assert graph.y.is_floating_point() == are_quantities


def test_a_log_takes_words_and_dates_and_is_read_later_by_the_names_of_its_features():
    log = pd.DataFrame({"source": "a", "target": "b", "time": range(10), "paid": "$2", "due": "1970-01-03"})
    log = log.assign(via=["web", "7", "Web", "web"] * 2 + ["web", "post"], note=["", "late"] + [""] * 8)
    with pytest.warns(UserWarning, match='"post" in column "via" did not occur in the training period'):
        rows = read_events(log, None, None, ["paid", "via", "note", "due"], AS_FOUND)
    assert rows.columns == ("paid", "via=7", "via=web", "note=*", "due=(date)")
    assert rows.features[[0, 1, 9]].tolist() == [[2, 0, 1, 0, 2], [2, 1, 0, 1, 2], [2, 0, 0, 0, 2]]
    np.testing.assert_array_equal(rows.without([0, 2]).features[0], [np.nan, 0, 1, 0, 2])
    assert "via=post" in read_events(log, None, None, ["via"], AS_FOUND, split=[9, 9]).columns

    def later(**changes):
        return read_events(log[:1].assign(**changes), None, None, rows.columns, AS_FOUND, TimeStyle(False))

    assert later(via=7, note="lost").features.tolist() == [[2, 1, 0, 1, 2]]
    with pytest.raises(DataError, match='"free" in column "paid" is not a number'):
        later(paid="free")
    with pytest.raises(DataError, match='column "note" is a name or a note'):
        read_events(log.assign(note=list("abcdefghij")), None, None, ["note"], AS_FOUND)


def test_nodes_and_edges_may_be_named_by_several_columns():
    nodes = pd.DataFrame({"store": ["n", "n", "s"], "item": ["tea", "milk", "tea"], "size": [1, 2, 3]})
    edges = pd.DataFrame({"source_store": ["n"], "source_item": "tea", "target_store": "s", "target_item": "tea"})
    format = replace(AS_FOUND, node_column=["store", "item"])
    graph = from_tables(nodes, edges, directed=True, format=format, needs_labels=False)
    assert (graph.names, graph.edge_index.tolist()) == (("n/milk", "n/tea", "s/tea"), [[1], [2]])
