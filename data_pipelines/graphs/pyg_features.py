"""Reads the features and the edges of one PyG ``Data`` or ``HeteroData``. A ``Data`` has the one type None."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.graphs.collection import offsets_from
from data_pipelines.graphs.encoding import DEGREES, Attribute, Types
from data_pipelines.graphs.labelled import structural_features

Features = Literal["auto"] | list[str] | None
CATEGORIES = ("node_type", "edge_type", "z")
LABEL = re.compile(r"(.*_)?(y|labels?|targets?)(_.*)?")
NO_FEATURE = re.compile(r"x|y|edge_(index|weight|attr)|adj(_t)?|batch|ptr|(.*_)?(mask|id|idx)")


class EdgeList(NamedTuple):
    """``attr`` is ``[edges, channels]``, and may have no channels."""

    ends: Tensor
    weight: Tensor | None
    attr: Tensor


class TypedGraph(NamedTuple):
    """The checked features of each type of node, and the edges of each type. Nothing is scaled yet."""

    nodes: dict[Any, Tensor]
    edges: dict[Any, EdgeList]


def is_hetero(data: Any) -> bool:
    return hasattr(data, "node_types") and hasattr(data, "edge_types")


def has_x(data: Any) -> bool:
    """Without one, the degrees take its place. A ``HeteroData`` always has its types."""
    return is_hetero(data) or getattr(data, "x", None) is not None


def node_count(store: Any) -> int:
    return (getattr(store, "num_nodes", None) or 0) if getattr(store, "x", None) is None else len(store.x)


def _node_stores(data: Any) -> dict[str | None, Any]:
    return {kind: data[kind] for kind in data.node_types} if is_hetero(data) else {None: data}


def _tensors(store: Any) -> dict[str, Tensor]:
    found = store.to_dict() if hasattr(store, "to_dict") else vars(store)
    return {key: x for key, x in found.items() if isinstance(x, Tensor) and not NO_FEATURE.fullmatch(key)}


def attributes_of(members: Sequence[Any], features: Features, edge_features: bool) -> tuple[Attribute, ...]:
    """What is read beside ``x`` and ``edge_attr``.

    ``auto`` takes types, and every matrix of floats with a row for each node that is not named like a label.
    """
    if features is None:
        return ()
    found: dict[tuple[str | None, str], list[Tensor]] = {}
    unusable = set()
    for kind, store in (item for data in members for item in _node_stores(data).items()):
        for key, x in _tensors(store).items():
            fits = x.dim() in (1, 2) and len(x) == node_count(store) and not key.startswith("edge_")
            fits = edge_features and kind is None if key == "edge_type" else fits
            is_usual = key in CATEGORIES or (x.dim() == 2 and x.is_floating_point() and not LABEL.fullmatch(key))
            found.setdefault((kind, key), []).append(x)
            if not (fits and (is_usual if features == "auto" else key in features)):
                unusable.add((kind, key))
    attributes = [_attribute(*place, found[place]) for place in sorted(found.keys() - unusable, key=str)]
    if features != "auto" and (unknown := [key for key in features if key not in ("x", *(x.name for x in attributes))]):
        raise DataError(
            f'dataset.features names "{unknown[0]}", which is no tensor with a row for each node.'
            + did_you_mean(unknown[0], {key for _, key in found} - {unknown[0]})
        )
    follow_degrees = not any(map(has_x, members)) and any(not x.of_edges for x in attributes)
    return (*[DEGREES] * follow_degrees, *attributes)


def _attribute(kind: str | None, key: str, given: list[Tensor]) -> Attribute:
    if key in CATEGORIES and given[0].dim() == 1 and not given[0].is_floating_point():
        categories = tuple(torch.cat(given).unique().tolist())
        return Attribute(key, len(categories), kind, categories)
    return Attribute(key, given[0].shape[1] if given[0].dim() == 2 else 1, kind)


def warn_of_unread(members: Sequence[Any], attributes: Sequence[Attribute]) -> None:
    stores = (store for data in members for store in (data.stores if is_hetero(data) else [data]))
    if unread := sorted({key for store in stores for key in _tensors(store)} - {x.name for x in attributes}):
        warnings.warn(
            f"The model does not read {', '.join(unread)}. List all the nodes' attributes that it is to read in "
            "dataset.features, as in [x,pos], and put those of edges into edge_attr.",
            stacklevel=2,
        )


def typed_graph(data: Any, attributes: Sequence[Attribute], edge_features: bool, name: str) -> TypedGraph:
    """The ``attributes`` of nodes follow their ``x``, and those of edges come before their ``edge_attr``."""

    def within(kind: Any) -> Callable[[str], str]:
        return lambda key: f"{name}'s {key}" + f" of type {kind!r}" * (kind is not None)

    stores, graph = _node_stores(data), TypedGraph({}, {})
    counts = {kind: node_count(store) for kind, store in stores.items()}
    if not any(counts.values()):
        raise DataError(f"{name} has no nodes. Give it an x, or num_nodes.")
    for kind, store in {kind: data[kind] for kind in data.edge_types}.items() if is_hetero(data) else [(None, data)]:
        sizes = [counts.get(end, 0) for end in (kind[::2] if kind else (None, None))]
        ends, weight, attr = _edges(store, sizes, edge_features or kind is not None, within(kind))
        flags = [_channels(store, x, ends.shape[1], within(kind)) for x in attributes if x.of_edges]
        graph.edges[kind] = EdgeList(ends, weight, torch.cat([*flags, attr], 1))
    for kind, store in stores.items():
        count, what = counts[kind], within(kind)
        if getattr(store, "x", None) is not None:
            x = _numbers(store.x)
        elif kind is None:
            x = structural_features(graph.edges[None].ends, count)
        elif store.num_nodes is None:
            raise DataError(f"{name}'s type {kind!r} needs an x, or num_nodes.")
        else:
            x = torch.zeros(count, 0)
        own = [a for a in attributes if a.node_type == kind and not a.of_edges and a != DEGREES]
        others = [_channels(store, attribute, count, what) for attribute in own]
        if x.dim() == 3:  # the others are the same at each step
            others = [other[:, None].expand(-1, x.shape[1], -1) for other in others]
        x = graph.nodes[kind] = torch.cat([x, *others], -1) if others and x.dim() <= 3 else x
        if not (x.dim() == 2 if kind else x.dim() <= 3 and x.numel()) or not x.isfinite().all():
            steps = ", or [nodes, steps, channels]" * (kind is None)
            raise DataError(f"{what('x')} must be [nodes, channels] finite numbers{steps}; it is {list(x.shape)}.")
    return graph


def _numbers(x: Tensor) -> Tensor:
    x = x.detach().cpu().to_dense()
    x = x.double() if x.dtype in (torch.float64, torch.int32, torch.int64) else x.float()  # no digit is lost yet
    return x[:, None] if x.dim() == 1 else x


def _channels(store: Any, attribute: Attribute, rows: int, what: Callable[[str], str]) -> Tensor:
    x = getattr(store, attribute.name, None)
    shape = [rows] if attribute.categories is not None else [rows, attribute.width]
    if not isinstance(x, Tensor) or list(x.shape) not in (shape, [rows] * (attribute.width == 1) or shape):
        found = list(x.shape) if isinstance(x, Tensor) else None
        raise DataError(f"{what(attribute.name)} must be {shape}, since the model reads it; it is {found}.")
    if not (numbers := _numbers(x)).isfinite().all():
        raise DataError(f"{what(attribute.name)} must be finite numbers.")
    if attribute.categories is None:
        return numbers
    flags = x.cpu()[:, None] == torch.tensor(attribute.categories)
    if len(new := numbers[~flags.any(1)]):
        warnings.warn(f"{attribute.name}={int(new[0])} was not seen in training, and counts as empty.", stacklevel=2)
    return flags.float()


def _edges(store: Any, sizes: Sequence[int], reads_attr: bool, what: Callable[[str], str]) -> EdgeList:
    """``sizes`` are the numbers of nodes that can be sources, and targets."""
    index, weight, attr = (getattr(store, key, None) for key in ("edge_index", "edge_weight", "edge_attr"))
    matrices = [key for key in ("adj_t", "adj") if getattr(store, key, None) is not None]
    if index is None and matrices:
        index, values = _entries(getattr(store, matrices[0]), what(matrices[0]))
        index = index.flip(0) if matrices[0] == "adj_t" else index  # whose rows are targets
        if values is not None and values.dim() > 1:
            attr = values
        elif values is not None and (values != 1).any():
            weight = values
    if not isinstance(index, Tensor) or index.dim() != 2 or len(index) != 2 or index.is_floating_point():
        raise DataError(f"{what('edge_index')} must be [2, edges] integers, unless there is an adj_t.")
    index, count = index.cpu().long().as_subclass(Tensor), index.shape[1]
    for ends, size in zip(index, sizes, strict=True):
        if len(outside := ends[(ends < 0) | (ends >= size)]):
            raise DataError(f"{what('edge_index')} names node {int(outside[0])}, but there are {size} nodes.")
    if weight is not None:
        weight = weight.detach().cpu().float()
        if weight.shape != (count,) or not (weight.isfinite() & (weight >= 0)).all():
            raise DataError(f"{what('edge_weight')} must be a finite number for each edge, and not negative.")
    attr = _numbers(attr) if attr is not None and reads_attr else torch.zeros(count, 0)
    if attr.dim() != 2 or len(attr) != count or not attr.isfinite().all():
        raise DataError(f"{what('edge_attr')} must be [edges, channels] finite numbers; it is {list(attr.shape)}.")
    return EdgeList(index, weight, attr)


def _entries(matrix: Any, what: str) -> tuple[Tensor, Tensor | None]:
    """The places and the values of a matrix. They come row by row, like ``edge_attr``."""
    if isinstance(matrix, Tensor) and matrix.dim() in (2, 3):
        matrix = matrix.detach().cpu()
        matrix = (matrix.to_sparse(2) if matrix.layout == torch.strided else matrix.to_sparse_coo()).coalesce()
        return matrix.indices(), matrix.values()
    if not hasattr(matrix, "coo"):  # torch_sparse's has
        raise DataError(f"{what} must be a matrix with a row and a column for each node.")
    rows, columns, values = matrix.coo()
    return torch.stack([rows, columns]), values


def types_of(graphs: Sequence[TypedGraph], first: str | None) -> Types | None:
    nodes = {kind: x.shape[1] for graph in graphs for kind, x in graph.nodes.items()}
    edges = {kind: x.attr.shape[1] for graph in graphs for kind, x in graph.edges.items()}
    if None in nodes:
        return None
    return Types(tuple(sorted(nodes.items(), key=lambda x: (x[0] != first, x[0]))), tuple(sorted(edges.items())))


def untyped(graph: TypedGraph, types: Types | None, name: str) -> tuple[Tensor, EdgeList]:
    """One ``x`` and one list of edges, type after type, in which the types are features."""
    if (None in graph.nodes) != (types is None):
        raise DataError(f"{name} must be a {'HeteroData' if types else 'Data'}, like the others that the model reads.")
    if types is None:
        return graph.nodes[None], graph.edges[None]
    nodes, edges = dict(types.nodes), dict(types.edges)
    if new := [kind for kind in (*graph.nodes, *graph.edges) if kind not in nodes and kind not in edges]:
        raise DataError(f"{name} has the type {new[0]!r}, which the model was not trained on.")
    starts = dict(zip(nodes, offsets_from(torch.tensor([len(graph.nodes.get(x, ())) for x in nodes])), strict=False))
    index, weight = [torch.zeros(2, 0, dtype=torch.long)], [torch.zeros(0)]
    for kind in (kind for kind in edges if kind in graph.edges):
        own = graph.edges[kind]
        index.append(own.ends + torch.tensor([[starts.get(end, 0)] for end in kind[::2]]))
        weight.append(torch.ones(len(own.attr)) if own.weight is None else own.weight)
    attr = _blocks({kind: x.attr for kind, x in graph.edges.items()}, edges, f"{name}'s edge_attr")
    return _blocks(graph.nodes, nodes, f"{name}'s x"), EdgeList(torch.cat(index, 1), torch.cat(weight), attr)


def _blocks(features: Mapping[Any, Tensor], widths: Mapping[Any, int], what: str) -> Tensor:
    """A flag for each type, and channels for each, so that the first linear layer acts as one for each type.

    In the rows of other types those channels hold NaN, which scaling passes over and turns to 0.
    """
    total, before = sum(widths.values()), 0
    rows = [torch.zeros(0, len(widths) + total)]
    for place, (kind, width) in enumerate(widths.items()):
        x = features.get(kind, torch.zeros(0, width))
        if x.shape[1] != width:
            raise DataError(f"{what} of type {kind!r} must be {[len(x), width]} finite numbers; it is {list(x.shape)}.")
        own = F.pad(x, (before, total - before - width), value=torch.nan)
        rows.append(torch.cat([torch.eye(len(widths))[place].expand(len(x), -1), own], 1))
        before += width
    return torch.cat(rows)
