import pandas as pd
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.user_edges import read_edges

NODES = ("007", "7", "A-17")
HOURS = pd.date_range("2024-01-01", periods=3, freq="h")
MATRIX = [[0, 0.5, 0], [0, 0, 0], [2, 0, 0]]


@pytest.fixture
def read(tmp_path):
    def read(edges, times=HOURS):
        if isinstance(edges, str):
            (tmp_path / "roads.csv").write_text(edges)
            edges = tmp_path / "roads.csv"
        return read_edges(edges, NODES, times, series_name="speeds.csv")

    return read


@pytest.mark.parametrize(
    "edges",
    [
        "source,target,weight\n007,7,0.5\nA-17,007,2\n",
        "Roads\nWeight;To;From;note\n2;007;A-17;new\n0;7;7;closed\n0,5;7;007;\n",
        ",007,7,A-17\n007,0,0.5,0\n7,0,0,0\nA-17,2,0,0\n",
        "node,A-17,7,007\nA-17,,,2\n007,,0.5,\n7,,,\n",
        "7,node,007,A-17,note\n0.5,007,0,0,new\n0,7,0,0,\n0,A-17,2,0,\n",
        "007,7,A-17\n0,0.5,0\n0,0,0\n2,0,0\n",
        pd.DataFrame(MATRIX, NODES, NODES).iloc[::-1],
        pd.DataFrame(MATRIX, columns=NODES),
        pd.DataFrame(MATRIX, NODES, NODES).reset_index(names="node"),
        pd.DataFrame({"source": ["A-17", "007"], "target": ["007", 7], "weight": [2, 0.5]}),
    ],
)
def test_every_form_gives_the_same_directed_edges(read, edges):
    edges = read(edges)
    assert (edges.index.tolist(), edges.weight.tolist(), edges.step) == ([[0, 2], [1, 0]], [0.5, 2], None)


def test_a_list_may_be_empty(read):
    assert read("source,target\n").index.shape == (2, 0)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_timed_edges_join_their_step_and_those_outside_the_series_are_left_out(read, zone):
    rows = ["7,007,2024-01-01 02:00", "7,7,2024-01-01 03:00", "A-17,7,2024-01-01 00:00", "7,7,2023-12-31"]
    edges = read("\n".join(["source,target,time", *rows]), HOURS.tz_localize(zone))
    assert (edges.index.tolist(), edges.step.tolist()) == ([[2, 1], [1, 0]], [0, 2])
    assert edges.weight.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\n7,007\n\n7,A17\n", 'line 4: node "A17" is not in speeds.csv. Did you mean "A-17"'),
        ("source,target,weight\n7,007,-1\n", "line 2: the weight -1 .* is negative"),
        ("source,target,weight\n7,007,1\n7,7,\n", "line 3: the weight is empty"),
        ("source,target,km\n7,007,1\n", 'column "km" is not one of'),
        ("source,target,time\n7,007,2024-01-01 00:30\n", "line 2: .* between two steps"),
        ("source,target,time\n7,007,2025-01-01\n", "has no edges from"),
        ("source,target,time\n7,007,1\n", "line 2: 1 is not written like"),
        ("u,v\n7,007\n", "Edges are a list"),
        (",7,B\n7,0,1\nB,1,0\n", 'headings: node "B" is not in'),
        (",7,007\n7,0,1\n7,1,0\n", 'line 3: node "7" has two rows'),
    ],
)
def test_wrong_edges_get_the_file_the_place_and_the_cause(read, text, message):
    with pytest.raises(DataError, match=rf"roads\.csv.*{message}"):
        read(text)
