"""Applies ``ablate_edges`` to loaded data, so that all which a task computes from the edges follows them."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from data_pipelines.events.labels import NodeLabels
from data_pipelines.graphs.collection import Graphs, LabelledGraphs, owners
from data_pipelines.graphs.labelled import LabelledGraph, structural_features
from data_pipelines.series.series import Series
from graphmamba.errors import SettingError
from graphmamba.tasks.registry import TASKS
from graphmamba.tasks.training.ablation import Ablation, first


def ablated_data(data: Any, task: str, ablation: Ablation) -> Any:
    """A series comes back as it is. Its edges may yet be derived from its training period, so its task ablates them."""
    if ablation.kind is None or task in ("forecast", "impute"):
        return data
    if task not in TASKS:
        raise SettingError(f"The edges of task={task} cannot be removed or shuffled: only its own code knows them.")
    if isinstance(data, LabelledGraph) and task != "link":
        return _of_graph(data, ablation)
    if isinstance(data, LabelledGraphs):
        return replace(data, graphs=_of_graphs(data.graphs, data.encoding.has_degrees, ablation))
    if isinstance(data, NodeLabels) and isinstance(series := data.history, Series):
        return replace(data, history=replace(series, edges=ablation.of_series(series.edges)))
    raise SettingError(
        f"With task={task}, the edges are {'what is predicted' if task == 'link' else 'the events themselves'}, so "
        "they cannot be removed or shuffled. That takes a series with edges, or labels of nodes, graphs or recordings."
    )


def _of_graph(graph: LabelledGraph, ablation: Ablation) -> LabelledGraph:
    index = ablation.of_index(graph.edge_index, graph.edge_weight, owner=graph.owner)
    return _with_edges(graph, index, _with_degrees(graph.x, index) if graph.encoding.has_degrees else graph.x)


def _of_graphs(graphs: Graphs, has_degrees: bool, ablation: Ablation) -> Graphs:
    """A graph that all members share, such as a skeleton, is shuffled once. Otherwise each is shuffled apart."""
    count = int(graphs.edge_offsets[1])
    if _is_shared(graphs):
        index = ablation.of_index(graphs.edge_index[:, :count], first(graphs.edge_weight, count)).repeat(1, len(graphs))
    else:
        joined = ablation.of_index(graphs.joined_edges(), graphs.edge_weight, owner=owners(graphs.node_offsets))
        index = (joined - graphs.node_offsets[owners(graphs.edge_offsets)][: joined.shape[1]]).to(graphs.edge_index)
    graphs = replace(_with_edges(graphs, index, graphs.x), edge_offsets=graphs.edge_offsets.clamp(max=index.shape[1]))
    return replace(graphs, x=_with_degrees(graphs.x, graphs.joined_edges())) if has_degrees else graphs


def _is_shared(graphs: Graphs) -> bool:
    if len(graphs.edge_offsets.diff().unique()) > 1:
        return False
    by_member = graphs.edge_index.unflatten(1, (len(graphs), int(graphs.edge_offsets[1])))
    return bool((by_member == by_member[:, :1]).all())


def _with_edges(graph: Any, index: Tensor, x: Tensor) -> Any:
    weight, attr = (first(rows, index.shape[1]) for rows in (graph.edge_weight, graph.edge_attr))
    return replace(graph, x=x, edge_index=index, edge_weight=weight, edge_attr=attr)


def _with_degrees(x: Tensor, index: Tensor) -> Tensor:
    degrees = structural_features(index, len(x))
    return torch.cat([degrees, x[:, degrees.shape[1] :]], 1)
