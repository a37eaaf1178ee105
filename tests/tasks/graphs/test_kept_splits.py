"""What ``init_from`` has learned from is never scored, and the nodes' names decide nothing."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from data_pipelines.errors import DataError
from data_pipelines.graphs.links import pair_keys, split_links
from data_pipelines.graphs.pyg import Options, from_data, from_graphs
from data_pipelines.graphs.user_files import read_graph
from data_pipelines.tables.format import AS_FOUND
from graphmamba.runs.fingerprints import fingerprint
from graphmamba.tasks.graphs.datasets import users_graphs, users_links, users_nodes, users_split
from tests.tasks.graphs.test_static import task_of

RANDOM = torch.Generator().manual_seed(1)
X, EDGES = torch.randn(100, 3, generator=RANDOM), torch.randint(100, (2, 400), generator=RANDOM)
WHOLE = Data(X, EDGES, y=torch.arange(100) % 2, n_id=torch.arange(100))


def nodes_after(earlier, data, seed=0, **options):
    start = earlier and SimpleNamespace(split=earlier.record)
    return users_nodes(from_data(data, Options(seed, **options)), seed, AS_FOUND, start)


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
    first, order = users_graphs(from_graphs(graphs[:40], Options())), torch.randperm(50)
    later = users_graphs(from_graphs([graphs[k] for k in order], Options()), SimpleNamespace(split=first.record))
    assert all({*rows.tolist()} <= {*order[later.parts[part]].tolist()} for part, rows in first.parts.items())


def written_as_before(folder, protocol, **settings):
    (folder / "run.json").write_text(json.dumps({"format": 3, "protocol": protocol, "settings": settings}))


def test_the_split_of_a_model_without_a_record_is_drawn_again_or_refused(tmp_path):
    old, now = from_data(WHOLE.subgraph(torch.arange(90)), Options(3)), from_data(WHOLE, Options())
    written_as_before(tmp_path, fingerprint(old.y, "3", *users_split(old, "pyg")), **{"dataset.split": 3})
    start = SimpleNamespace(split=None, num_nodes=90, names=None, classes=None, columns=None)
    later = users_nodes(now, 0, AS_FOUND, start, tmp_path)
    assert all(torch.equal(rows[rows < 90], old.parts[part]) for part, rows in later.parts.items())
    with pytest.raises(DataError, match="init_from does not say which nodes"):
        users_nodes(from_data(Data(X, EDGES, y=WHOLE.y.flip(0)), Options()), 0, AS_FOUND, start, tmp_path)

    graphs = [Data(torch.randn(3, 2), torch.tensor([[0], [1]]), y=k % 2) for k in range(50)]
    old = from_graphs(graphs[:41], Options())
    written_as_before(tmp_path, fingerprint(old.y, "graph None 0"), **{"dataset.split": 0})
    later = users_graphs(from_graphs(graphs, Options()), start, tmp_path)
    assert all(torch.equal(rows[rows < 41], old.parts[part]) for part, rows in later.parts.items())

    edges = EDGES[:, (EDGES < 90).all(0)]
    written_as_before(tmp_path, fingerprint(edges, "link"), seed=5)
    links = task_of("dataset=pyg", "task=link", "model=mlp", data=users_links(now, AS_FOUND, start, tmp_path)).links
    for part, pairs in split_links(edges, None, 90, 5).joined.items():
        assert torch.isin(pair_keys(pairs, 100), pair_keys(links.joined[part], 100)).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("featureless", [True, False])
def test_renamed_nodes_give_the_same_tensors_and_the_same_split(seed, featureless):
    random = np.random.default_rng(seed)
    ends, columns = random.integers(40, size=(2, 50)), {"label": np.array(["a", "b"])[np.arange(40) % 2]}
    columns |= {} if featureless else {"size": random.integers(5, size=40) / 2}

    def read(names):
        nodes, edges = {"node": names} | columns, {"source": names[ends[0]], "target": names[ends[1]]}
        return users_nodes(read_graph(pd.DataFrame(nodes), pd.DataFrame(edges)), 0, AS_FOUND)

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
    data = (replace(from_data(Data(**graph.to_dict(), y=y), Options()), parts={}) for graph in graphs)
    one, other = (task_of("dataset=pyg", "task=link", "model=mlp", data=x) for x in data)
    assert torch.equal(one.shown.x, other.shown.x) and torch.equal(one.links.apart["val"], other.links.apart["val"])
    assert not torch.equal(one.data.x, other.data.x)
