"""Takes graphs that are handed in as PyG's ``Data`` or ``HeteroData``, or as anything with their attributes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.attributes import STRUCTURAL, Features, attributes_of, gathered, warn_of_unread
from data_pipelines.graphs.collection import Graphs, LabelledGraphs, offsets_from
from data_pipelines.graphs.encoding import Attribute, Channels, Encoding, Types
from data_pipelines.graphs.hetero import homogeneous, is_hetero, labelled_type, types_of
from data_pipelines.graphs.labelled import LabelledGraph, structural_features
from data_pipelines.graphs.links import edges_along, split_links
from data_pipelines.graphs.pyg_labels import Missing, graph_labels, masked_parts, masks_of, node_labels, output_count
from data_pipelines.graphs.scaling import fit_channels, scaled
from data_pipelines.graphs.splits import chosen_split, strata

G = TypeVar("G", LabelledGraph, Graphs)


@dataclass(frozen=True)
class Options:
    """How to read training data.

    Attributes:
        split: The seed of the split, or the number of a fold, of a column of the masks, or of one of ``splits``.
        robust: Whether features of an unusual size are standardised, and the influence of far ones is bounded.
        edge_features: Whether ``edge_attr`` is read.
        regression: Whether ``y`` holds quantities; None leaves it to the labels.
        folds: The number of folds for cross-validation.
        splits: The user's own, as ``chosen_split`` takes them.
        encoding: That of a model which training starts from. Without it, one is fitted.
        features: The attributes that are read beside ``x``, as ``attributes_of`` takes them.
        missing_labels: The values of ``y`` that mean no label, beside NaN.
    """

    split: int = 0
    robust: bool = False
    edge_features: bool = False
    regression: bool | None = False
    folds: int | None = None
    splits: Any = None
    encoding: Encoding | None = None
    features: Features = None
    missing_labels: Missing = None

    @property
    def own_split(self) -> bool:
        return self.folds is not None or self.splits is not None


def graph_like(data: Any, encoding: Encoding) -> LabelledGraph:
    """A graph without labels, whose features are made as ``encoding`` says. A list of graphs gives their union."""
    if is_list(data):
        return _union(graphs_like(list(data), encoding), encoding)
    data = gathered(data, encoding.attributes, "The graph")
    graph = _unscaled(data, encoding.types, bool(encoding.edge_channels))
    return replace(_encoded(graph, encoding, [data]), encoding=encoding)


def graphs_like(members: Sequence[Any], encoding: Encoding) -> Graphs:
    """The same for a list of graphs."""
    members = _all_gathered(members, encoding.attributes)
    return _encoded(_collected(members, encoding.types, bool(encoding.edge_channels)), encoding, members)


def is_list(data: Any) -> bool:
    """Whether it is a list or a ``Dataset`` of graphs."""
    return hasattr(data, "__getitem__") and not hasattr(data, "to_dict")


def for_links(data: Any, options: Options, seed: int) -> LabelledGraph:
    """One graph without labels. The features of its edges are scaled by those that ``seed`` leaves to train on."""
    if is_hetero(data):
        raise DataError("task=link draws pairs of any two nodes, and so takes no HeteroData. Give it a Data.")
    attributes = _attributes([data], options)
    if options.features == "auto" and (leaks := [x.name for x in attributes if STRUCTURAL.fullmatch(x.name)]):
        raise DataError(
            f"{leaks[0]} was computed from all edges, so it would give away those that task=link holds out. Leave it "
            "out with dataset.features=[x]."
        )
    if (encoding := options.encoding) is None:
        whole = gathered(data, attributes, "The graph")
        graph = _unscaled(whole, None, options.edge_features)
        if (attr := graph.edge_attr) is not None:
            trained = split_links(graph.edge_index, graph.edge_weight, len(graph.x), seed).joined["train"]
            attr = attr[edges_along(graph.edge_index, trained, len(graph.x))]
        encoding = _fitted(graph.x, attr, None, options.robust, [whole], attributes)
    return graph_like(data, encoding)


def from_data(data: Any, options: Options) -> LabelledGraph:
    """One graph. The scaling is fitted on all its nodes, which a model reads anyway."""
    kind, attributes = labelled_type(data) if is_hetero(data) else None, _attributes([data], options)
    if (encoding := options.encoding) is None:
        whole = gathered(data, attributes, "The graph")
        types = types_of([whole], kind) if kind else None
        graph = _unscaled(whole, types, options.edge_features)
        encoding = _fitted(graph.x, graph.edge_attr, types, options.robust, [whole], attributes)
    graph = graph_like(data, encoding)
    if kind and encoding.types and kind != encoding.types.nodes[0][0]:
        raise DataError(f"The model labels nodes of type {encoding.types.nodes[0][0]!r}, and not of type {kind!r}.")
    labelled, count = (data[kind], data[kind].num_nodes) if kind else (data, len(graph.x))
    y, classes = node_labels(getattr(labelled, "y", None), count, options.regression, options.missing_labels)
    if not options.own_split and (masks := masks_of(labelled, count, options.split)):
        parts = masked_parts(masks, strata(y), options.split)
    else:
        parts = chosen_split(strata(y), "The graph", options.split, options.folds, options.splits)
    return replace(graph, y=y, num_classes=output_count(y), classes=classes, parts=parts)


def from_graphs(members: Sequence[Any], options: Options) -> LabelledGraphs:
    """A list of graphs. The scaling is fitted on those of training."""
    if not members:
        raise DataError("There must be one graph at least.")
    y, classes = graph_labels(members, options.regression, options.missing_labels)
    parts = chosen_split(strata(y), "The list of graphs", options.split, options.folds, options.splits)
    graphs, encoding = _scaled_by(parts["train"], members, options)
    return LabelledGraphs(graphs, y, output_count(y), parts, classes, encoding, options.own_split)


def from_node_labels(members: Sequence[Any], options: Options) -> LabelledGraph:
    """The union of graphs with a label on each node. Unless all have masks, each is whole in one part."""
    if any(map(is_hetero, members)):
        raise DataError("Labels on the nodes of many HeteroData are not read. Join them with Batch.from_data_list.")
    labels = [getattr(data, "y", None) for data in members]
    shapes = {None if y is None else y.shape[1:] for y in labels}
    if (
        None in shapes
        or len(shapes) != 1
        or any(len(data.y.shape) == 0 or len(data.y) != data.num_nodes for data in members)
    ):
        raise DataError("For task=node, each graph needs a y with a row for each node. One y a graph is task=graph.")
    owner = torch.repeat_interleave(torch.tensor([data.num_nodes for data in members]))
    given = torch.cat([torch.as_tensor(y).cpu().double() for y in labels])
    y, classes = node_labels(given, len(owner), options.regression, options.missing_labels)
    known, masks = (
        strata(y) >= 0,
        [{} if options.own_split else masks_of(x, x.num_nodes, options.split) for x in members],
    )
    if any(masks):
        if len({tuple(each) for each in masks}) > 1:
            raise DataError("Some graphs have masks that others lack. Give all the same, or none.")
        parts = masked_parts({x: torch.cat([each[x] for each in masks]) for x in masks[0]}, strata(y), options.split)
    else:
        groups = torch.full((len(members),), -1).index_fill(0, owner[known], 0)
        whole = chosen_split(groups, "The list of graphs", options.split, options.folds, options.splits)
        parts = {part: (torch.isin(owner, rows) & known).nonzero()[:, 0] for part, rows in whole.items()}
    graph = _union(*_scaled_by(owner[parts["train"]].unique(), members, options))
    return replace(graph, y=y, num_classes=output_count(y), classes=classes, parts=parts)


def _union(graphs: Graphs, encoding: Encoding) -> LabelledGraph:
    whole = graphs.batch(torch.arange(len(graphs)))
    weight = None if whole.edge_weight is None or (whole.edge_weight == 1).all() else whole.edge_weight
    graph = LabelledGraph(whole.x, whole.edge_index, torch.full_like(whole.owner, -1), 0, {}, encoding=encoding)
    return replace(graph, edge_weight=weight, edge_attr=whole.edge_attr, owner=whole.owner)


def _attributes(members: Sequence[Any], options: Options) -> tuple[Attribute, ...]:
    if options.encoding is not None:
        attributes = options.encoding.attributes
    else:
        attributes = attributes_of(members, options.features, options.edge_features)
    if options.features == "auto":
        warn_of_unread(members, attributes)
    return attributes


def _all_gathered(members: Sequence[Any], attributes: Sequence[Attribute]) -> list[Any]:
    return [gathered(data, attributes, f"Graph {place}") for place, data in enumerate(members)]


def _scaled_by(train: Tensor, members: Sequence[Any], options: Options) -> tuple[Graphs, Encoding]:
    """All graphs, with the encoding of ``options``, or else one that is fitted on those of ``train``."""
    if options.encoding is not None:
        _attributes(members, options)
        return graphs_like(members, options.encoding), options.encoding
    attributes = _attributes([members[place] for place in train.tolist()], options)
    members = _all_gathered(members, attributes)
    types = types_of(members) if all(map(is_hetero, members)) else None
    graphs = _collected(members, types, options.edge_features)
    nodes, edges = (
        torch.isin(torch.repeat_interleave(offsets.diff()), train)
        for offsets in (graphs.node_offsets, graphs.edge_offsets)
    )
    attr = None if graphs.edge_attr is None else graphs.edge_attr[edges]
    encoding = _fitted(graphs.x[nodes], attr, types, options.robust, members, attributes)
    return _encoded(graphs, encoding, members), encoding


def _has_features(members: Sequence[Any]) -> bool:
    return any(is_hetero(data) or getattr(data, "x", None) is not None for data in members)


def _fitted(
    x: Tensor,
    attr: Tensor | None,
    types: Types | None,
    robust: bool,
    members: Sequence[Any],
    attributes: tuple[Attribute, ...],
) -> Encoding:
    channels: Channels = None if _has_features(members) else ()
    if channels is None and (robust or types):
        channels = fit_channels(x.flatten(0, -2))
    edge_channels = None if attr is None else fit_channels(attr, "edge_attr")
    return Encoding(channels, edge_channels, x.shape[1] if x.dim() == 3 else None, types, attributes)


def _encoded(graph: G, encoding: Encoding, members: Sequence[Any]) -> G:
    x, attr, channels = graph.x, graph.edge_attr, encoding.channels
    steps: list[int] = [] if encoding.steps is None else [encoding.steps]
    if channels is not None and bool(channels) != _has_features(members):
        raise DataError(
            f"The model reads an x of {len(channels)} channels, and there is none."
            if channels
            else "The model was trained without x, on the nodes' degrees. Leave x out."
        )
    shape = [*steps, len(channels) if channels else x.shape[-1]]
    if list(x.shape[1:]) != shape:
        raise DataError(f"x must be [nodes, {', '.join(map(str, shape))}] finite numbers; it is {list(x.shape)}.")
    node = _namer("Node", getattr(graph, "node_offsets", None))
    if channels:
        x = scaled(x.flatten(0, -2), channels, lambda row: node(row // (encoding.steps or 1))).view(x.shape)
    if not x.float().isfinite().all():
        raise DataError("x holds numbers that are too large for float32. Correct them.")
    if encoding.edge_channels:
        attr = attr if graph.edge_index.numel() else torch.zeros(0, len(encoding.edge_channels))
        if attr is None or attr.shape[1] != len(encoding.edge_channels):
            found = None if attr is None else list(attr.shape)
            raise DataError(f"The model reads an edge_attr of [edges, {len(encoding.edge_channels)}]; it is {found}.")
        edge = _namer("Edge", getattr(graph, "edge_offsets", None))
        attr = scaled(attr, encoding.edge_channels, edge) if len(attr) else attr.float()
    return replace(graph, x=x.float(), edge_attr=attr)


def _namer(kind: str, offsets: Tensor | None) -> Callable[[int], str]:
    def describe(row: int) -> str:
        if offsets is None:
            return f"{kind} {row}"
        graph = int((offsets <= row).sum()) - 1
        return f"{kind} {row - int(offsets[graph])} of graph {graph}"

    return describe


def _numbers(x: Tensor) -> Tensor:
    x = x.detach().cpu().to_dense()
    x = x.double() if x.dtype in (torch.float64, torch.int32, torch.int64) else x.float()  # no digit is lost yet
    return x[:, None] if x.dim() == 1 else x


def _unscaled(data: Any, types: Types | None, edge_features: bool, name: str = "The graph") -> LabelledGraph:
    """Without ``x``, the degrees are the features."""
    if is_hetero(data) != (types is not None):
        raise DataError(f"{name} must be a {'HeteroData' if types else 'Data'}, like the others that the model reads.")
    data = data if types is None else homogeneous(data, types, name)
    x, index, weight, attr = (getattr(data, key, None) for key in ("x", "edge_index", "edge_weight", "edge_attr"))
    if not isinstance(index, Tensor) or index.dim() != 2 or len(index) != 2 or index.is_floating_point():
        raise DataError(f"{name} needs an edge_index of [2, edges] integers, or an adj_t.")
    index, nodes = index.cpu().long().as_subclass(Tensor), data.num_nodes if x is None else len(x)
    if not nodes:
        raise DataError(f"{name} has no nodes.")
    if len(outside := index[(index < 0) | (index >= nodes)]):
        raise DataError(f"{name}'s edge_index names node {int(outside[0])}, but there are {nodes} nodes.")
    x = structural_features(index, nodes) if x is None else _numbers(x)
    if x.dim() > 3 or not x.numel() or not (types or x.isfinite().all()):
        raise DataError(
            f"{name}'s x must be [nodes, channels] finite numbers, or [nodes, steps, channels]; it is {list(x.shape)}."
        )
    if weight is not None:
        weight = weight.detach().cpu().float()
        if weight.shape != index.shape[1:] or not (weight.isfinite() & (weight >= 0)).all():
            raise DataError(f"{name}'s edge_weight must be a finite number for each edge, and not negative.")
    attr = _numbers(attr) if attr is not None and edge_features else None
    if attr is not None and (attr.dim() != 2 or len(attr) != index.shape[1] or not (types or attr.isfinite().all())):
        raise DataError(f"{name}'s edge_attr must be [edges, channels] finite numbers; it is {list(attr.shape)}.")
    attr = attr if attr is not None and attr.shape[1] else None
    return LabelledGraph(x, index, torch.full((nodes,), -1), 0, {}, edge_weight=weight, edge_attr=attr)


def _collected(members: Sequence[Any], types: Types | None, edge_features: bool) -> Graphs:
    graphs = [_unscaled(data, types, edge_features, f"Graph {place}") for place, data in enumerate(members)]
    if len({graph.x.shape[1:] for graph in graphs}) != 1:
        raise DataError("There must be one graph at least, and all must have the same number of features.")
    # A graph without edges, such as a single atom, often has no edge_attr, or one without channels.
    attrs = [graph.edge_attr for graph in graphs if graph.edge_index.numel()] or [graphs[0].edge_attr]
    if len({None if attr is None else attr.shape[1] for attr in attrs}) > 1:
        raise DataError("All graphs must have an edge_attr of the same width. dataset.edge_features=false reads none.")
    given = [attr for attr in attrs if attr is not None]
    weights = [torch.ones(x.edge_index.shape[1]) if x.edge_weight is None else x.edge_weight for x in graphs]
    return Graphs(
        torch.cat([graph.x for graph in graphs]),
        torch.cat([graph.edge_index for graph in graphs], 1),
        offsets_from(torch.tensor([len(graph.x) for graph in graphs])),
        offsets_from(torch.tensor(list(map(len, weights)))),
        torch.cat(weights),
        torch.cat(given) if given else None,
    )
