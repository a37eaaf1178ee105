"""What ``init_from`` has learned from is never scored, and the nodes' names decide nothing."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import graphmamba
from data_pipelines.errors import DataError
from data_pipelines.graphs.pyg import labelled_graphs, labelled_nodes
from graphmamba.tasks.graphs.earlier_split import with_earlier_split
from graphmamba.tasks.graphs.link.links import pair_keys, split_links
from tests.graphs import from_tables, options, task_of

RANDOM = torch.Generator().manual_seed(1)
X, EDGES = torch.randn(100, 3, generator=RANDOM), torch.randint(100, (2, 400), generator=RANDOM)
WHOLE = Data(X, EDGES, y=torch.arange(100) % 2, n_id=torch.arange(100))


def nodes_after(earlier, data, seed=0, **given):
    start = earlier and SimpleNamespace(split=earlier.record)
    return with_earlier_split(labelled_nodes(data, options(seed, **given)), start)


def members(graph, data):
    return {part: set(data.n_id[rows].tolist()) for part, rows in graph.parts.items()}


@pytest.mark.parametrize("change", ["grown", "shuffled", "other features", "no features"])
def test_nodes_keep_their_parts_as_the_graph_changes(change):
    whole = Data(**WHOLE.to_dict() | {"x": None, "num_nodes": 100}) if change == "no features" else WHOLE
    small, later = whole.subgraph(torch.arange(80)), whole.clone()
    if change == "shuffled":
        later = whole.subgraph(torch.randperm(100))
    if change == "other features":
        later.x = X + 1
    first = nodes_after(None, small)
    before, after = members(first, small), members(nodes_after(first, later, seed=1), later)
    assert all(before[part] <= after[part] for part in before) and sum(map(len, after.values())) == 100


def test_a_chain_of_runs_remembers_nodes_that_were_absent_in_between():
    first = nodes_after(None, WHOLE)
    second = nodes_after(first, WHOLE.subgraph(torch.arange(50, 100)), seed=1)
    assert members(nodes_after(second, WHOLE, seed=2), WHOLE) == members(first, WHOLE)


def test_a_given_split_yields_only_where_it_would_leak():
    first = nodes_after(None, WHOLE, splits=(range(40), range(40, 60), range(60, 100)))
    with pytest.warns(UserWarning, match="10 nodes stay in the part that init_from had them in"):
        later = nodes_after(first, WHOLE, splits=([*range(30), *range(60, 80)], range(40, 60), [*range(30, 40), 99]))
    assert members(later, WHOLE) == {"train": {*range(40), *range(60, 80)}, "val": {*range(40, 60)}, "test": {99}}
    with pytest.raises(DataError, match="none is left for test"):
        nodes_after(first, WHOLE, splits=(range(60, 100), range(40, 60), range(40)))
    other = Data(torch.randn(100, 3), torch.randint(100, (2, 400)), y=WHOLE.y)
    assert nodes_after(first, other, splits=(range(60, 100), range(40, 60), range(40))).parts["test"].tolist() == [
        *range(40)
    ]


def test_graphs_keep_their_parts_in_a_shuffled_list():
    graphs = [Data(torch.randn(3, 2), torch.tensor([[0], [1]]), y=k % 2) for k in range(50)]
    first, order = with_earlier_split(labelled_graphs(graphs[:40], options())), torch.randperm(50)
    later = with_earlier_split(
        labelled_graphs([graphs[k] for k in order], options()), SimpleNamespace(split=first.record)
    )
    assert all({*rows.tolist()} <= {*order[later.parts[part]].tolist()} for part, rows in first.parts.items())


def test_a_model_without_a_record_may_have_met_whatever_has_no_name():
    start = SimpleNamespace(split=None, names=None)
    graphs = [Data(torch.randn(3, 2), torch.tensor([[0], [1]]), y=k % 2) for k in range(100)]
    for read, data in ((labelled_nodes, WHOLE), (labelled_graphs, graphs)):
        with pytest.raises(DataError, match="Give a split of your own"):
            with_earlier_split(read(data, options()), start)
        with pytest.warns(UserWarning, match="Make sure that val and test hold none"):
            own = with_earlier_split(read(data, options(splits=(range(60), range(60, 80), range(80, 100)))), start)
        assert own.parts["test"].tolist() == [*range(80, 100)]


@pytest.mark.parametrize("task", ["node", "link"])
def test_a_model_without_a_record_is_scored_only_beyond_the_nodes_that_it_names(task, tmp_path):
    def built(count, *words):
        nodes = pd.DataFrame({"node": range(count), "size": X[:count, 0], "label": WHOLE.y[:count]})
        edges = pd.DataFrame(EDGES[:, (count > EDGES).all(0)].T, columns=["source", "target"])
        return graphmamba.build(nodes, "dataset=graph_csv", f"task={task}", "model=mlp", *words, edges=edges)

    first = built(45)
    graphmamba.save(first, tmp_path / "model")
    described = json.loads((tmp_path / "model/model.json").read_text())
    described["data"]["split"] = None
    (tmp_path / "model/model.json").write_text(json.dumps(described))

    later = built(100, f"init_from={tmp_path}/model")
    is_new = torch.tensor([int(name) >= 45 for name in later.data.names])
    for part in ("val", "test"):
        members = later.links.joined[part] if task == "link" else later.data.parts[part][None]
        assert members.numel() and is_new[members].any(0).all()
    with pytest.raises(DataError, match="too few are sure to be new"):
        built(50, f"init_from={tmp_path}/model")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("featureless", [True, False])
def test_renamed_nodes_give_the_same_tensors_and_the_same_split(seed, featureless):
    random = np.random.default_rng(seed)
    ends, columns = random.integers(40, size=(2, 50)), {"label": np.array(["a", "b"])[np.arange(40) % 2]}
    columns |= {} if featureless else {"size": random.integers(5, size=40) / 2}

    def read(names):
        nodes, edges = {"node": names} | columns, {"source": names[ends[0]], "target": names[ends[1]]}
        return from_tables(pd.DataFrame(nodes), pd.DataFrame(edges), node_order="content")

    one, other = (read(random.permutation([f"n{k}" for k in range(40)])) for _ in range(2))
    assert all(map(torch.equal, (one.x, one.y, *one.parts.values()), (other.x, other.y, *other.parts.values())))
    if one.edge_index[0].bincount().min() > 1:  # twins, such as the ends of a lone link, may change places
        assert torch.equal(one.edge_index, other.edge_index)


def test_test_links_reach_neither_the_degrees_nor_the_negatives_of_validation():
    """Moving a link's target to the next node keeps the links' order, and so the split."""
    pairs = 2 * (torch.rand(30, 30) < 0.9).triu(1).nonzero().T
    tested = torch.isin(pair_keys(pairs, 60), pair_keys(split_links(pairs, None, 60, 0).joined["test"], 60))
    graphs = (Data(edge_index=torch.stack([pairs[0], pairs[1] + k * tested]), num_nodes=60) for k in (0, 1))
    y = torch.arange(60) % 2
    data = (replace(labelled_nodes(Data(**graph.to_dict(), y=y), options()), parts={}) for graph in graphs)
    one, other = (task_of("dataset=pyg", "task=link", "model=mlp", data=x) for x in data)
    assert torch.equal(one.graph.x, other.graph.x) and torch.equal(one.links.apart["val"], other.links.apart["val"])
    assert not torch.equal(one.data.x, other.data.x)
