"""Takes graphs that are handed in as PyG's ``Data``, or as anything with its attributes."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs, LabelledGraphs, offsets_from
from data_pipelines.graphs.columns import MAX_CLASSES
from data_pipelines.graphs.labelled import LabelledGraph, structural_features
from data_pipelines.graphs.scaling import Column, fit_channels, scaled
from data_pipelines.graphs.splits import PARTS, strata, stratified_split

Channels = tuple[Column, ...] | None
OR_QUANTITIES = "If it holds quantities, set task.objective=regression."
LEFT_OUT = "They count as unlabelled, and are left out. If they are a class, number the classes from 0."


def graph_like(data: Any, channels: Channels) -> LabelledGraph:
    """A graph without labels, whose features are scaled as ``channels`` says."""
    graph = _unscaled(data)
    return replace(graph, x=_scaled(graph.x, channels, _has_features([data]), "Node {}".format), channels=channels)


def graphs_like(members: Sequence[Any], channels: Channels) -> Graphs:
    """The same for a list of graphs."""
    return _scaled_graphs(_collected(members), channels, _has_features(members))


def _has_features(members: Sequence[Any]) -> bool:
    return any(getattr(data, "x", None) is not None for data in members)


def _scaled(x: Tensor, channels: Channels, has_features: bool, describe: Callable[[int], str]) -> Tensor:
    if channels is not None and bool(channels) != has_features:
        raise DataError(
            "The model was trained without x, on the nodes' degrees. Leave x out."
            if has_features
            else f"The model reads an x of {len(channels)} channels, and there is none."
        )
    if channels and x.shape[1] != len(channels):
        raise DataError(f"x must be [nodes, {len(channels)}] finite numbers; it is {list(x.shape)}.")
    x = scaled(x, channels, describe) if channels else x.float()
    if not x.isfinite().all():
        raise DataError("x holds numbers that are too large for float32. Correct them.")
    return x


def _scaled_graphs(graphs: Graphs, channels: Channels, has_features: bool) -> Graphs:
    def describe(row: int) -> str:
        graph = int((graphs.node_offsets <= row).sum()) - 1
        return f"Node {row - int(graphs.node_offsets[graph])} of graph {graph}"

    return replace(graphs, x=_scaled(graphs.x, channels, has_features, describe))


def _unscaled(data: Any, name: str = "The graph") -> LabelledGraph:
    """Reads ``x``, ``edge_index`` and ``edge_weight``. Without ``x``, the degrees are the features."""
    x, index, weight = (getattr(data, key, None) for key in ("x", "edge_index", "edge_weight"))
    if not isinstance(index, Tensor) or index.dim() != 2 or len(index) != 2 or index.is_floating_point():
        raise DataError(f"{name} needs an edge_index of [2, edges] integers.")
    index, nodes = index.cpu().long(), data.num_nodes if x is None else len(x)
    if not nodes:
        raise DataError(f"{name} has no nodes.")
    if len(outside := index[(index < 0) | (index >= nodes)]):
        raise DataError(f"{name}'s edge_index names node {int(outside[0])}, but there are {nodes} nodes.")
    x = structural_features(index, nodes) if x is None else x.detach().cpu().to_dense()
    x = x.double() if x.dtype in (torch.float64, torch.int32, torch.int64) else x.float()  # no digit is lost yet
    x = x[:, None] if x.dim() == 1 else x
    if x.dim() != 2 or not x.isfinite().all():
        raise DataError(f"{name}'s x must be [nodes, channels] finite numbers; it is {list(x.shape)}.")
    if weight is not None:
        weight = weight.detach().cpu().float()
        if weight.shape != index.shape[1:] or not (weight.isfinite() & (weight >= 0)).all():
            raise DataError(f"{name}'s edge_weight must be a finite number for each edge, and not negative.")
    return LabelledGraph(x, index, torch.full((nodes,), -1), 0, {}, edge_weight=weight)


def from_data(
    data: Any, split: int, needs_labels: bool, robust: bool = False, regression: bool = False
) -> LabelledGraph:
    """Labels are whole numbers, as ``_classes`` reads them. Of several masks, ``split`` picks one.

    With ``robust``, features of an unusual size are standardised, and wild ones are bounded.
    """
    graph = graph_like(data, _fitted(_unscaled(data).x, [data]) if robust else None)
    _warn_of_edge_features(data)
    if not needs_labels:
        return graph
    y, classes = (_quantities if regression else _classes)(getattr(data, "y", None), len(graph.x), "node")
    graph, y = replace(graph, y=y, num_classes=_outputs(y), classes=classes), strata(y)
    masks = {part: getattr(data, f"{part}_mask", None) for part in PARTS}
    if all(mask is None for mask in masks.values()):
        return replace(graph, parts=stratified_split(y, split, "The graph"))

    parts, left_out = {}, 0
    for part, mask in masks.items():
        if mask is None or len(mask) != len(y) or mask.dim() > 2:
            raise DataError(f"The graph needs a {part}_mask with a flag for each node, or no masks at all.")
        if mask.dim() == 2 and not 0 <= split < mask.shape[1]:
            raise DataError(f"The graph has the splits 0 to {mask.shape[1] - 1}, not {split}.")
        marked = (mask[:, split] if mask.dim() == 2 else mask).cpu().bool()
        parts[part] = (marked & (y >= 0)).nonzero()[:, 0]
        left_out += int(marked.sum()) - len(parts[part])
        if not len(parts[part]):
            raise DataError(f"The graph's {part}_mask marks no labelled node.")
    if torch.cat(list(parts.values())).bincount().max() > 1:
        raise DataError("The graph's masks overlap, so a score would be taken on nodes that were trained or chosen on.")
    if left_out:
        warnings.warn(f"The masks mark {left_out:,} nodes whose y is negative or NaN. {LEFT_OUT}", stacklevel=2)
    return replace(graph, parts=parts)


def _fitted(x: Tensor, members: Sequence[Any]) -> Channels:
    return fit_channels(x) if _has_features(members) else ()


def _collected(members: Sequence[Any]) -> Graphs:
    graphs = [_unscaled(data, f"Graph {place}") for place, data in enumerate(members)]
    if len({graph.x.shape[1] for graph in graphs}) != 1:
        raise DataError("There must be one graph at least, and all must have the same number of features.")
    weights = [torch.ones(x.edge_index.shape[1]) if x.edge_weight is None else x.edge_weight for x in graphs]
    return Graphs(
        torch.cat([graph.x for graph in graphs]),
        torch.cat([graph.edge_index for graph in graphs], 1),
        offsets_from(torch.tensor([len(graph.x) for graph in graphs])),
        offsets_from(torch.tensor(list(map(len, weights)))),
        torch.cat(weights),
    )


def from_graphs(members: Sequence[Any], split: int, robust: bool = False, regression: bool = False) -> LabelledGraphs:
    """Each ``y`` is a class, a row of flags, or quantities. ``robust`` scales by the training graphs."""
    graphs, given = _collected(members), [getattr(data, "y", None) for data in members]
    _warn_of_edge_features(members[0])
    labels = [torch.as_tensor(y).detach().cpu().flatten().double() for y in given if y is not None]
    if len(labels) < len(graphs) or len(set(map(len, labels))) != 1:
        raise DataError("Every graph needs a y: one class, or as many numbers as the others have.")
    y, classes = torch.stack(labels), None
    if regression or y.shape[1] == 1:
        y, classes = (_quantities if regression else _classes)(y, len(y), "graph")
    elif not (((y := y.float()) == 0) | (y == 1)).all():
        raise DataError(f"A graph's y of several numbers must be flags: 0 or 1. {OR_QUANTITIES}")
    parts = stratified_split(strata(y), split, "The list of graphs")
    trained = torch.isin(torch.repeat_interleave(graphs.node_offsets.diff()), parts["train"])
    channels = _fitted(graphs.x[trained], members) if robust else None
    graphs = _scaled_graphs(graphs, channels, _has_features(members))
    return LabelledGraphs(graphs, y, _outputs(y), parts, classes, channels)


def _outputs(y: Tensor) -> int:
    return int(y.max()) + 1 if y.dim() == 1 else y.shape[1]


def _quantities(y: Tensor | None, count: int, owner: str) -> tuple[Tensor, tuple[int, ...] | None]:
    """``[count, targets]`` in float64, and the targets' numbers. NaN is no label."""
    if y is None or y.dim() not in (1, 2) or len(y) != count or not y.numel() or y.is_complex() or y.isinf().any():
        found = None if y is None else list(y.shape)
        raise DataError(f"y must hold finite numbers or NaN, as [{owner}s] or [{owner}s, targets]; it is {found}.")
    y = y.detach().cpu().double().reshape(count, -1)
    return y, tuple(range(y.shape[1]))


def _classes(y: Tensor | None, count: int, owner: str) -> tuple[Tensor, tuple[int, ...] | None]:
    """Classes from 0, with -1 for a negative label or NaN. Labels of -1 and +1 alone are two classes of those names."""
    if y is None or y.numel() != count:
        found = None if y is None else list(y.shape)
        raise DataError(f"y must hold one class for each {owner}; it is {found}." + f" {OR_QUANTITIES}" * bool(found))
    y = y.detach().cpu().flatten().double()
    labels = y[~y.isnan()].unique()
    if labels.tolist() == [-1, 1]:
        return ((y + 1) / 2).nan_to_num(-1).long(), (-1, 1)
    if (labels != labels.round()).any() or (labels >= 0).sum() < 2 or labels.max() >= MAX_CLASSES:
        raise DataError(
            f"y must hold two classes or more, as whole numbers from 0 to {MAX_CLASSES - 1}. {OR_QUANTITIES}"
        )
    # One negative number is the usual mark of a node without a label.
    if (labels < 0).sum() > (owner == "node"):
        warnings.warn(f"{int((y < 0).sum()):,} {owner}s have a negative y. {LEFT_OUT}", stacklevel=3)
    return y.nan_to_num(-1).clamp(min=-1).long(), None


def _warn_of_edge_features(data: Any) -> None:
    if getattr(data, "edge_attr", None) is not None:
        warnings.warn("edge_attr is not read. Give a link's strength as edge_weight.", stacklevel=4)
