"""Takes graphs that are handed in as PyG's ``Data`` or ``HeteroData``, or as anything with their attributes.

Where ``data`` may be one graph or a list, one is read as a list of one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs, LabelledGraphs, offsets_from, owners
from data_pipelines.graphs.encoding import Encoding, Trained, Types
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.pyg_features import (
    Features,
    TypedGraph,
    attributes_of,
    has_x,
    is_hetero,
    node_count,
    typed_graph,
    types_of,
    untyped,
    warn_of_unread,
)
from data_pipelines.graphs.pyg_labels import graph_labels, labelled_type, masks_of, node_labels, output_count
from data_pipelines.graphs.quantities import wants_quantities
from data_pipelines.graphs.scaling import fit_channels, scaled
from data_pipelines.graphs.splits import chosen_split, masked_parts, strata


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read training data.

    Attributes:
        split: The seed of the split, or the number of a fold, of a column of the masks, or of one of ``splits``.
        robust: Whether features of an unusual size are standardised, and the influence of far ones is bounded.
        edge_features: Whether ``edge_attr`` is read.
        features: The attributes that are read beside ``x``, as ``attributes_of`` takes them.
        folds: The number of folds for cross-validation.
        splits: The user's own, as ``chosen_split`` takes them.
        missing_labels: The values of ``y`` that mean no label, beside NaN.
        regression: Whether ``y`` holds quantities; None leaves it to ``start``, or else to the labels.
        start: The model that training starts from, whose encoding is kept.
    """

    split: int
    robust: bool
    edge_features: bool
    features: Features
    folds: Annotated[int, Field(ge=2)] | None = None
    splits: Any = None
    missing_labels: list[float] | None = None
    regression: bool | None = None
    start: Trained | None = None

    @property
    def own_split(self) -> bool:
        return self.folds is not None or self.splits is not None

    def parts(self, groups: Tensor, name: str) -> dict[str, Tensor]:
        return chosen_split(groups, name, self.split, self.folds, self.splits)


def is_list(data: Any) -> bool:
    """Whether it is a list or a ``Dataset`` of graphs."""
    return hasattr(data, "__getitem__") and not hasattr(data, "to_dict")


def graphs_like(data: Any, encoding: Encoding) -> Graphs:
    """The graphs, with features that are made as ``encoding`` says."""
    given, edge_features = _Given(data), bool(encoding.edge_channels)
    is_known = encoding.channels is not None or any(not x.of_edges for x in encoding.attributes)
    if is_known and given.members and encoding.has_degrees == given.has_x:
        raise DataError(
            "The model was trained without x, on the nodes' degrees. Leave x out."
            if given.has_x
            else "The model reads an x, and there is none."
        )
    typed = given.typed(encoding, edge_features)
    return given.scaled(given.collected(typed, encoding.types, edge_features), encoding)


def graph_like(data: Any, encoding: Encoding) -> LabelledGraph:
    """The same as one graph without labels. A list gives its union."""
    return _union(graphs_like(data, encoding), encoding, is_list(data))


def without_labels(data: Any, options: Options, train_edges: Callable[[Graphs], Tensor]) -> LabelledGraph:
    """One graph. ``train_edges`` marks the edges by which the features of all edges are scaled."""
    return _union(*encoded(data, options, torch.tensor([0]), train_edges=train_edges), many=False)


def labelled_nodes(data: Any, options: Options) -> LabelledGraph:
    """One graph, or the union of a list, each of which is whole in one part unless they have masks.

    The scaling is fitted on all nodes of the graphs that are trained on, which a model reads anyway.
    """
    many, kind = is_list(data), labelled_type(data) if is_hetero(data) else None
    stores = list(data) if many else [data[kind] if kind else data]
    y, classes = node_labels(stores, wants_quantities(options.regression, options.start), options.missing_labels)
    groups, owner = strata(y), torch.repeat_interleave(torch.tensor(list(map(node_count, stores))))
    if masks := {} if options.own_split else masks_of(stores, options.split):
        parts = masked_parts(masks, groups, options.split)
    elif many:
        whole = options.parts(torch.full((len(stores),), -1).index_fill(0, owner[groups >= 0], 0), "The list of graphs")
        parts = {part: (torch.isin(owner, rows) & (groups >= 0)).nonzero()[:, 0] for part, rows in whole.items()}
    else:
        parts = options.parts(groups, "The graph")
    graph = _union(*encoded(data, options, owner[parts["train"]].unique(), kind), many)
    if (types := graph.encoding.types) and kind != types.nodes[0][0]:
        raise DataError(f"The model labels nodes of type {types.nodes[0][0]!r}, and not of type {kind!r}.")
    is_drawn = not (masks or options.own_split)
    return replace(graph, y=y, num_classes=output_count(y), classes=classes, parts=parts, is_drawn=is_drawn)


def labelled_graphs(members: Sequence[Any], options: Options) -> LabelledGraphs:
    """Graphs with a label each. The scaling is fitted on those of training."""
    if not members:
        raise DataError("There must be one graph at least.")
    y, classes = graph_labels(members, wants_quantities(options.regression, options.start), options.missing_labels)
    parts = options.parts(strata(y), "The list of graphs")
    graphs, encoding = encoded(members, options, parts["train"])
    return LabelledGraphs(graphs, y, output_count(y), parts, classes, encoding, not options.own_split)


def encoded(
    data: Any,
    options: Options,
    train: Tensor,
    labelled_type: str | None = None,
    train_edges: Callable[[Graphs], Tensor] | None = None,
) -> tuple[Graphs, Encoding]:
    """All graphs, with the encoding of ``options.start``, or else one that is fitted on the graphs ``train``."""
    given, start = _Given(data), options.start
    trained = [given.members[place] for place in train.tolist()]
    if start is None:
        encoding = Encoding(attributes=attributes_of(trained, options.features, options.edge_features))
    elif (encoding := start.encoding).columns is not None:
        raise DataError("The model of init_from was trained on tables. Give it tables, with dataset=graph_csv.")
    if options.features == "auto":
        warn_of_unread(trained if start is None else given.members, encoding.attributes)
    if start is not None:
        return graphs_like(data, encoding), encoding

    typed = given.typed(encoding, options.edge_features)
    encoding = replace(encoding, types=types_of(typed, labelled_type))
    graphs = given.collected(typed, encoding.types, options.edge_features)
    if not (given.has_x or encoding.has_degrees):
        encoding = replace(encoding, channels=())
    elif options.robust or encoding.types:
        x = graphs.x[torch.isin(owners(graphs.node_offsets), train)] if given.many else graphs.x
        encoding = replace(encoding, channels=fit_channels(x.flatten(0, -2)))
    if graphs.edge_attr is not None:
        edges = torch.isin(owners(graphs.edge_offsets), train) if train_edges is None else train_edges(graphs)
        encoding = replace(encoding, edge_channels=fit_channels(graphs.edge_attr[edges], "edge_attr"))
    encoding = replace(encoding, steps=graphs.x.shape[1] if graphs.x.dim() == 3 else None)
    return given.scaled(graphs, encoding), encoding


def _union(graphs: Graphs, encoding: Encoding, many: bool) -> LabelledGraph:
    index, weight, owner = graphs.edge_index, graphs.edge_weight, None
    if many:
        index, owner = graphs.joined_edges(), owners(graphs.node_offsets)
        weight = None if weight is None or (weight == 1).all() else weight
    own: dict[str, Any] = {"edge_weight": weight, "edge_attr": graphs.edge_attr, "owner": owner}
    return LabelledGraph.without_labels(graphs.x, index, encoding=encoding, **own)


class _Given:
    """The steps from a graph, or a list of them, to tensors. Messages name a graph by its place in the list."""

    def __init__(self, data: Any) -> None:
        self.many = is_list(data)
        self.members = list(data) if self.many else [data]
        self.names = [f"Graph {place}" for place in range(len(self.members))] if self.many else ["The graph"]
        self.has_x = any(map(has_x, self.members))

    def typed(self, encoding: Encoding, edge_features: bool) -> list[TypedGraph]:
        pairs = zip(self.members, self.names, strict=True)
        return [typed_graph(data, encoding.attributes, edge_features, name) for data, name in pairs]

    def collected(self, typed: Sequence[TypedGraph], types: Types | None, edge_features: bool) -> Graphs:
        graphs = [untyped(graph, types, name) for graph, name in zip(typed, self.names, strict=True)]
        if len({x.shape[1:] for x, _ in graphs}) != 1:
            raise DataError("There must be one graph at least, and all must have the same number of features.")
        xs, edges = zip(*graphs, strict=True)
        # A graph without edges, such as a single atom, often has no edge_attr, or one without channels.
        attrs = [x.attr for x in edges if len(x.attr)] or [edges[0].attr]
        if len({attr.shape[1] for attr in attrs}) > 1:
            raise DataError(
                "All graphs must have an edge_attr of the same width. dataset.edge_features=false reads none."
            )
        weights = [torch.ones(len(x.attr)) if x.weight is None else x.weight for x in edges]
        return Graphs(
            torch.cat(xs) if self.many else xs[0],
            torch.cat([x.ends for x in edges], 1),
            offsets_from(torch.tensor(list(map(len, xs)))),
            offsets_from(torch.tensor(list(map(len, weights)))),
            torch.cat(weights) if self.many else edges[0].weight,
            torch.cat(attrs) if edge_features and attrs[0].shape[1] else None,
        )

    def scaled(self, graphs: Graphs, encoding: Encoding) -> Graphs:
        x, attr, channels, steps = graphs.x, graphs.edge_attr, encoding.channels, encoding.steps
        shape = [*filter(None, [steps]), len(channels) if channels else x.shape[-1]]
        if list(x.shape[1:]) != shape:
            raise DataError(f"x must be [nodes, {', '.join(map(str, shape))}] finite numbers; it is {list(x.shape)}.")
        if channels:
            rows = x.flatten(0, -2)
            x = scaled(rows, channels, lambda row: self._name("Node", row // (steps or 1), graphs.node_offsets))
        if not (x := x.float().view(graphs.x.shape)).isfinite().all():
            raise DataError("x holds numbers that are too large for float32. Correct them.")
        if (channels := encoding.edge_channels) and not graphs.edge_index.numel():
            attr = torch.zeros(0, len(channels))
        elif channels:
            if attr is None or attr.shape[1] != len(channels):
                found = None if attr is None else list(attr.shape)
                raise DataError(f"The model reads an edge_attr of [edges, {len(channels)}]; it is {found}.")
            attr = scaled(attr, channels, lambda row: self._name("Edge", row, graphs.edge_offsets))
        return replace(graphs, x=x, edge_attr=attr)

    def _name(self, kind: str, row: int, offsets: Tensor) -> str:
        graph = int((offsets <= row).sum()) - 1
        return f"{kind} {row - int(offsets[graph])}" + f" of graph {graph}" * self.many
