"""``ablate_edges``, and what a run records of where its errors lie."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, strategies as st
from torch_geometric.data import Data

import graphmamba
from data_pipelines.graphs.collection import Graphs, LabelledGraphs
from data_pipelines.graphs.rewiring import rewired
from data_pipelines.series.edges import edges_by_step, edges_from_index
from data_pipelines.series.generated import ring
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import RunSettings
from graphmamba.studies.reports.records import read_run
from graphmamba.tasks.ablated_data import ablated_data
from graphmamba.tasks.objective.breakdown import label_breakdown
from graphmamba.tasks.objective.classes import Classes
from graphmamba.tasks.objective.outputs import UNCALIBRATED
from graphmamba.tasks.sources.fingerprints import fingerprint
from graphmamba.tasks.training.ablation import Ablation
from graphmamba.validation import parse
from tests.commands import refusal, train

RING = torch.stack([torch.arange(12), torch.arange(12).roll(1)])


def pairs(index):
    return list(map(tuple, index.T.tolist()))


def built(data, kind, *words):
    return build_task(parse(RunSettings, compose_training([*words, f"ablate_edges={kind}"]), ""), data)


@given(st.sets(st.tuples(st.integers(0, 2), *[st.integers(0, 7)] * 2), min_size=1), st.booleans(), st.integers(0, 9))
def test_rewiring_keeps_degrees_symmetry_loops_and_graphs_and_repeats_no_edge(edges, undirected, seed):
    edges = {(8 * graph + a, 8 * graph + b) for graph, a, b in edges}
    edges |= {(b, a) for a, b in edges if undirected}
    before = torch.tensor(sorted(edges)).T
    after = rewired(before, seed, torch.arange(24) // 8)
    assert all(Counter(x.tolist()) == Counter(y.tolist()) for x, y in zip(before, after, strict=True))
    assert torch.equal(before // 8, after // 8) and torch.equal(before[0] == before[1], after[0] == after[1])
    assert len(set(pairs(after))) == len(edges)
    assert not undirected or set(pairs(after)) == set(pairs(after.flip(0)))


def test_a_shuffle_says_what_it_left_as_it_was():
    def unchanged(edges):
        (ablation := Ablation("shuffle")).of_series(edges)
        return ablation.unchanged

    complete = (1 - torch.eye(12)).nonzero().T
    assert unchanged(edges_from_index([range(500), range(1, 501)])) < 0.02
    assert unchanged(edges_from_index(complete.tolist())) == 1
    assert unchanged(edges_from_index(complete.tolist(), range(132))) < 0.05


def test_a_pair_that_lasts_is_moved_to_one_pair_at_all_steps():
    edges = Ablation("shuffle").of_series(edges_by_step([edges_from_index(RING.tolist())] * 2))
    assert pairs(edges.index[:, :12]) == pairs(edges.index[:, 12:]) != pairs(RING)


@pytest.mark.parametrize("shared", [True, False])
def test_a_graph_that_all_share_gets_one_shuffle_and_others_each_their_own(shared):
    index, offsets = torch.cat([RING, RING, RING if shared else RING.flip(0)], 1), 12 * torch.arange(4)
    data = LabelledGraphs(Graphs(torch.ones(36, 1), index, offsets, offsets), torch.arange(3), 3, {})
    first, second, _ = map(pairs, ablated_data(data, "graph", Ablation("shuffle")).graphs.edge_index.chunk(3, 1))
    assert (first == second) == shared and set(first) != set(pairs(RING))
    assert ablated_data(data, "graph", Ablation("remove")).graphs.batch(torch.arange(3)).edge_index.shape == (2, 0)


def test_degrees_that_stand_in_for_features_go_with_the_edges():
    star = torch.stack([torch.zeros(39).long(), torch.arange(1, 40)])
    data = graphmamba.build(Data(edge_index=star, y=torch.arange(40) % 2, num_nodes=40)).data
    assert len(data.x.unique(dim=0)) == 2
    assert len(ablated_data(data, "node", Ablation("remove")).x.unique(dim=0)) == 1


@pytest.mark.parametrize("words", [["model=pretrained"], ["task=impute", "model=neighbours"]])
@pytest.mark.parametrize("derived", [False, True])
def test_the_arms_of_a_series_differ_in_the_edges_alone_and_none_makes_up_its_own(words, derived):
    series, words = ring(12, 60), ["dataset=python", *words, *["dataset.correlation=0.3"] * derived]
    series = replace(series, edges=edges_from_index([[], []])) if derived else series
    true, none, shuffled = (built(series, kind, *words) for kind in ("null", "remove", "shuffle"))
    assert len({fingerprint(*task.scored_on()) for task in (true, none, shuffled)}) == 1
    ours, theirs = (pairs(task.model.edge_index) for task in (true, shuffled))
    assert none.model.edge_index.shape == (2, 0) and len(ours) == len(theirs) and set(ours) != set(theirs)


def test_edges_that_change_are_removed_from_what_the_model_reads():
    series = replace(ring(12, 60), edges=edges_by_step([edges_from_index(RING.tolist())] * 60))
    assert built(series, "remove", "dataset=python", "model=tgcn").batch().edges.index.shape == (2, 0)


def test_a_model_that_has_seen_the_edges_is_refused():
    saved = Path(__file__).parents[1] / "formats/5/cases/node/run"
    assert "has learned from the true edges" in refusal("train", f"init_from={saved}", "ablate_edges=remove")


def test_forecast_errors_by_node_step_and_block_equal_those_of_the_table(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)) * [3, 1, 2], columns=["b", "007", "a"])
    table.rename_axis("time").to_csv(tmp_path / "s.csv")
    words = "dataset=csv", f"dataset.series={tmp_path}/s.csv", "dataset.horizon=2", "model=last_value", "plot=false"
    train(tmp_path / "run", *words)
    found = read_run(tmp_path / "run").breakdown("test")
    errors = np.stack([(table.shift(-ahead) - table).abs()[159:198] for ahead in (1, 2)])  # [ahead, origins, nodes]
    for source in ("model", "last_value"):
        by_name = dict(zip(found.nodes, found.by_node[source]["mae"], strict=True))
        assert by_name == pytest.approx(dict(zip(table, errors.mean((0, 1)), strict=True)), rel=1e-5)
    assert found.by_step["last_value"]["rmse"] == pytest.approx(np.sqrt((errors**2).mean((1, 2))), rel=1e-5)
    without = found.without_block["mae"]  # 39 origins make 9 blocks, of which the first has 5 and the last 4
    assert (len(without), without[0], without[-1]) == pytest.approx((9, errors[:, 5:].mean(), errors[:, :-4].mean()))


def test_the_errors_of_filled_gaps_go_to_the_nodes_that_made_them(tmp_path):
    table = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=300), "line": np.arange(300.0)})
    table.rename_axis("time").to_csv(tmp_path / "s.csv")
    words = "dataset=csv", f"dataset.series={tmp_path}/s.csv", "task=impute", "model=interpolation", "plot=false"
    result = train(tmp_path / "run", *words)
    found = read_run(tmp_path / "run").breakdown("val")
    by_name = dict(zip(found.nodes, found.by_node["model"]["mae"], strict=True))
    assert by_name["line"] < result["val"]["mae"] < by_name["noise"]
    assert min(found.without_block["mae"]) < result["val"]["mae"] < max(found.without_block["mae"])


def test_labels_of_one_group_are_left_out_together_and_the_confusion_is_by_true_class():
    y, predicted = torch.tensor([0, 1, 0, 0, 1, 1, 1]), torch.tensor([0, 1, 1, 1, 1])
    objective = Classes(y, {"train": torch.arange(2), "val": torch.arange(2), "test": torch.arange(2, 7)}, "ab")
    groups = torch.tensor([0, 1, 7, 7, 8, 8, 9])
    found = label_breakdown(objective, "test", torch.eye(2)[predicted], UNCALIBRATED, groups)
    assert sorted(found.without_block["accuracy"]) == pytest.approx([2 / 3, 3 / 4, 1])
    assert (found.classes, found.confusion) == (["a", "b"], [[1, 1], [0, 3]])
