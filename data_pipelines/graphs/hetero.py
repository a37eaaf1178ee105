"""Makes one graph of a ``HeteroData``, in which types are features of the nodes and the edges.

A row starts with a flag for each type. Then each type's own features have channels of their own, so the first linear
layer acts as one for each type. In the rows of other types those hold NaN, which scaling passes over and turns to 0.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.encoding import Types


def is_hetero(data: Any) -> bool:
    return hasattr(data, "node_types") and hasattr(data, "edge_types")


def labelled_type(data: Any) -> str:
    """The type of node that has a ``y``, and of several the one with masks."""
    found = [name for name in data.node_types if "y" in data[name]]
    if len(found) > 1:
        found = [name for name in found if "train_mask" in data[name]]
    if len(found) != 1:
        raise DataError("One type of node must have a y. If several have, give masks to the one to predict.")
    return found[0]


def types_of(members: Sequence[Any], first: str | None = None) -> Types:
    nodes = {name: _rows(data[name], "x", 0).shape[1] for data in members for name in data.node_types}
    edges = {name: _rows(data[name], "edge_attr", 0).shape[1] for data in members for name in data.edge_types}
    return Types(tuple(sorted(nodes.items(), key=lambda x: (x[0] != first, x[0]))), tuple(sorted(edges.items())))


def homogeneous(data: Any, types: Types, name: str) -> Any:
    """Has the ``x``, ``edge_index``, ``edge_weight`` and ``edge_attr`` of all types, in the order of ``types``."""
    nodes, edges = dict(types.nodes), dict(types.edges)
    if new := [kind for kind in (*data.node_types, *data.edge_types) if kind not in nodes and kind not in edges]:
        raise DataError(f"{name} has the type {new[0]!r}, which the model was not trained on.")
    counts = {kind: data[kind].num_nodes if kind in data.node_types else 0 for kind in nodes}
    starts = dict(zip(nodes, F.pad(torch.tensor([x or 0 for x in counts.values()]).cumsum(0), (1, -1)), strict=True))
    x = [_block(data[kind], "x", counts[kind], nodes, kind, name) for kind in nodes if kind in data.node_types]
    index, weight, attr = [torch.zeros(2, 0, dtype=torch.long)], [torch.zeros(0)], []
    for kind in (kind for kind in edges if kind in data.edge_types):
        store, ends = data[kind], (kind[0], kind[2])
        own = store.get("edge_index")
        if not isinstance(own, Tensor) or own.dim() != 2 or len(own) != 2 or own.is_floating_point():
            raise DataError(f"{name}'s edges of type {kind!r} need an edge_index of [2, edges] integers.")
        for row, end in zip(own, ends, strict=True):
            if end not in nodes or ((row < 0) | (row >= counts[end])).any():
                raise DataError(f"{name}'s edges of type {kind!r} name a node that the type {end!r} does not have.")
        index.append(own.cpu().long() + torch.stack([starts[end] for end in ends])[:, None])
        weight.append(store.get("edge_weight", torch.ones(own.shape[1])).detach().cpu().float())
        attr.append(_block(store, "edge_attr", own.shape[1], edges, kind, name))
    no_edges = torch.zeros(0, len(edges) + sum(edges.values()), dtype=torch.float64)
    return SimpleNamespace(
        x=torch.cat(x),
        edge_index=torch.cat(index, 1),
        edge_weight=torch.cat(weight),
        edge_attr=torch.cat([no_edges, *attr]) if edges else None,
    )


def _rows(store: Any, key: str, count: int) -> Tensor:
    given = store.get(key)
    if given is None:
        return torch.zeros(count, 0, dtype=torch.float64)
    return (given[:, None] if given.dim() == 1 else given).detach().cpu().to_dense().double()


def _block(store: Any, key: str, count: int | None, widths: dict[Any, int], kind: Any, name: str) -> Tensor:
    if count is None:
        raise DataError(f"{name}'s type {kind!r} needs an x, or num_nodes.")
    own, place = _rows(store, key, count), list(widths).index(kind)
    if own.shape != (count, widths[kind]) or not own.isfinite().all():
        raise DataError(
            f"{name}'s {key} of type {kind!r} must be {[count, widths[kind]]} finite numbers; it is {list(own.shape)}."
        )
    before = sum(list(widths.values())[:place])
    flags = F.one_hot(torch.full((count,), place), len(widths))
    return torch.cat([flags, F.pad(own, (before, sum(widths.values()) - before - own.shape[1]), value=torch.nan)], 1)
