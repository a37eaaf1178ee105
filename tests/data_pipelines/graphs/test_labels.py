import warnings
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from data_pipelines.errors import DataError
from data_pipelines.graphs.pyg import labelled_graphs, labelled_nodes
from tests.graphs import from_tables, options

EDGE = torch.tensor([[0], [0]])


def nodes_labelled(labels, missing=None, **masks):
    y = torch.tensor(labels).repeat(5)
    return labelled_nodes(
        SimpleNamespace(x=torch.ones(len(y), 1), edge_index=EDGE, y=y, **masks), options(missing_labels=missing)
    )


def graphs_labelled(labels):
    return labelled_graphs([SimpleNamespace(x=torch.ones(1, 1), edge_index=EDGE, y=y) for y in labels * 5], options())


@pytest.mark.parametrize("read", [nodes_labelled, graphs_labelled])
def test_minus_one_and_one_are_two_classes_and_one_class_is_refused(read):
    data = read([1, -1, torch.nan])
    assert (data.y[:3].tolist(), data.classes, data.num_classes) == ([1, 0, -1], (-1, 1), 2)
    with pytest.raises(DataError, match="two classes or more"):
        read([1, torch.nan])


@pytest.mark.parametrize("read", [nodes_labelled, graphs_labelled])
@pytest.mark.parametrize("labels", [[1, 2], [0, 5, 9], [10_115, 80_331], [-2, -1, 0, 1]])
def test_classes_keep_their_numbers(read, labels):
    data = read(labels)
    assert (data.y[: len(labels)].tolist(), data.classes) == ([*range(len(labels))], tuple(labels))


def test_one_negative_number_marks_a_node_without_a_label_unless_the_user_says_otherwise():
    assert graphs_labelled([-1, 0, 1]).classes == (-1, 0, 1)
    masks = {f"{part}_mask": torch.arange(15) // 5 == k for k, part in enumerate(("train", "val", "test"))}
    with pytest.warns(UserWarning, match="masks mark 5 nodes"):
        nodes_labelled([-1, 0, 1], **masks)
    with warnings.catch_warnings(action="error"):
        assert nodes_labelled([-1, 0, 1]).y[:3].tolist() == [-1, 0, 1]
    assert nodes_labelled([-1, 0, 1], []).classes == (-1, 0, 1)
    assert nodes_labelled([99, 0, 1], [99]).y[:3].tolist() == [-1, 0, 1]


def test_a_label_such_as_na_is_reported_and_can_be_declared_a_class():
    nodes = pd.DataFrame({"node": range(30), "label": ["EU", "NA", "None", "null", "?", ""] * 5})
    edges = pd.DataFrame({"source": [0], "target": [1]})
    with pytest.warns(UserWarning, match='"NA", "null" in column "label" is read as no label, in 10 rows'):
        assert from_tables(nodes, edges).classes == ("?", "EU", "None")
    with warnings.catch_warnings(action="error"):
        graph = from_tables(nodes, edges, missing_labels=["?"])
    assert (graph.classes, int((graph.y < 0).sum())) == (("EU", "NA", "None", "null"), 10)
