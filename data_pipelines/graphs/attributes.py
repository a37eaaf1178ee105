"""Gathers what PyG's objects hold under other names into ``x``, ``edge_index``, ``edge_weight`` and ``edge_attr``."""

import copy
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.graphs.encoding import DEGREES, Attribute
from data_pipelines.graphs.hetero import is_hetero
from data_pipelines.graphs.labelled import structural_features

Features = Literal["auto"] | list[str] | None
CATEGORIES = ("node_type", "edge_type", "z")
STRUCTURAL = re.compile(r"(.*_)?[ps]e|rw[ps]e")
LABEL = re.compile(r"(.*_)?(y|labels?|targets?)(_.*)?")
NO_FEATURE = re.compile(r"x|y|edge_(index|weight|attr)|adj(_t)?|batch|ptr|(.*_)?(mask|id|idx)")


def _node_stores(data: Any) -> dict[str | None, Any]:
    return {kind: data[kind] for kind in data.node_types} if is_hetero(data) else {None: data}


def _tensors(store: Any) -> dict[str, Tensor]:
    found = store.to_dict() if hasattr(store, "to_dict") else vars(store)
    return {key: x for key, x in found.items() if isinstance(x, Tensor) and not NO_FEATURE.fullmatch(key)}


def _count(store: Any) -> int | None:
    return getattr(store, "num_nodes", None) if getattr(store, "x", None) is None else len(store.x)


def attributes_of(members: Sequence[Any], features: Features, edge_features: bool) -> tuple[Attribute, ...]:
    """What is read beside ``x`` and ``edge_attr``.

    ``auto`` takes types, and every matrix of floats with a row for each node that is not named like a label.
    """
    if features is None:
        return ()
    found: dict[tuple[str | None, str], list[Tensor | None]] = {}
    for kind, store in (item for data in members for item in _node_stores(data).items()):
        for key, x in _tensors(store).items():
            fits = x.dim() in (1, 2) and len(x) == _count(store) and not key.startswith("edge_")
            is_wanted = key in CATEGORIES or (x.dim() == 2 and x.is_floating_point() and not LABEL.fullmatch(key))
            fits = edge_features and kind is None if key == "edge_type" else fits
            found.setdefault((kind, key), []).append(x if fits and (is_wanted or features != "auto") else None)
    usable = {place: xs for place, xs in found.items() if all(x is not None for x in xs)}
    names = {key for _, key in usable}
    if features != "auto" and (unknown := [key for key in features if key not in {"x", *names}]):
        raise DataError(
            f'dataset.features names "{unknown[0]}", which is no tensor with a row for each node.'
            + did_you_mean(unknown[0], names)
        )
    chosen = sorted((place for place in usable if features == "auto" or place[1] in features), key=str)
    attributes = [_attribute(*place, usable[place]) for place in chosen]  # type: ignore[arg-type]
    is_bare = not any(is_hetero(data) or getattr(data, "x", None) is not None for data in members)
    return (*[DEGREES] * (is_bare and any(not x.of_edges for x in attributes)), *attributes)


def _attribute(kind: str | None, key: str, given: list[Tensor]) -> Attribute:
    if key in CATEGORIES and given[0].dim() == 1 and not given[0].is_floating_point():
        categories = tuple(torch.cat(given).unique().tolist())
        return Attribute(key, len(categories), kind, categories)
    return Attribute(key, given[0].shape[1] if given[0].dim() == 2 else 1, kind)


def warn_of_unread(members: Sequence[Any], attributes: Sequence[Attribute]) -> None:
    def stores(data: Any) -> Iterator[Any]:
        return iter(data.stores if is_hetero(data) else [data])

    held = {key for data in members for store in stores(data) for key in _tensors(store)}
    if unread := sorted(held - {attribute.name for attribute in attributes}):
        warnings.warn(
            f"The model does not read {', '.join(unread)}. List all the nodes' attributes that it is to read in "
            "dataset.features, as in [x,pos], and put those of edges into edge_attr.",
            stacklevel=2,
        )


def gathered(data: Any, attributes: Sequence[Attribute], name: str) -> Any:
    """``data``, or a copy whose edges are listed and whose ``x`` and ``edge_attr`` hold the ``attributes`` too."""
    if not attributes and not any(map(_matrix_key, data.edge_stores if is_hetero(data) else [data])):
        return data
    data = copy.copy(data)
    for store in data.edge_stores if is_hetero(data) else [data]:
        if key := _matrix_key(store):
            _list_edges(store, key, name)
    for kind, store in _node_stores(data).items():
        own, x = [a for a in attributes if a.node_type == kind and not a.of_edges], getattr(store, "x", None)
        if own and own[0] == DEGREES:
            if x is not None:
                raise DataError("The model was trained without x, on the nodes' degrees. Leave x out.")
            own, x = own[1:], structural_features(store.edge_index.cpu(), store.num_nodes)
        if own:
            store.x = _side_by_side([x, *(_channels(store, a, _count(store), name) for a in own)])
    for attribute in (a for a in attributes if a.of_edges):
        flags = _channels(data, attribute, data.edge_index.shape[1], name)
        data.edge_attr = _side_by_side([flags, getattr(data, "edge_attr", None)])
    return data


def _channels(store: Any, attribute: Attribute, rows: int | None, name: str) -> Tensor:
    x = getattr(store, attribute.name, None)
    shape = [rows] if attribute.categories is not None else [rows, attribute.width]
    if not isinstance(x, Tensor) or list(x.shape) not in (shape, [rows] * (attribute.width == 1) or shape):
        found = list(x.shape) if isinstance(x, Tensor) else None
        raise DataError(f"{name}'s {attribute.name} must be {shape}, since the model reads it; it is {found}.")
    if not x.isfinite().all():
        raise DataError(f"{name}'s {attribute.name} must be finite numbers.")
    if attribute.categories is None:
        return x
    flags = x.cpu()[:, None] == torch.tensor(attribute.categories)
    if len(new := x.cpu()[~flags.any(1)]):
        warnings.warn(f"{attribute.name}={int(new[0])} was not seen in training, and counts as empty.", stacklevel=2)
    return flags


def _side_by_side(given: list[Tensor | None]) -> Tensor:
    """Where the first has steps, the others are the same at each."""
    blocks = [x.detach().cpu().to_dense() for x in given if x is not None]
    exact = any(x.dtype in (torch.float64, torch.int32, torch.int64) for x in blocks)
    blocks = [(x[:, None] if x.dim() == 1 else x).to(torch.float64 if exact else torch.float32) for x in blocks]
    if blocks[0].dim() == 3:
        blocks[1:] = [x[:, None].expand(-1, blocks[0].shape[1], -1) for x in blocks[1:]]
    return torch.cat(blocks, -1)


def _matrix_key(store: Any) -> str | None:
    if getattr(store, "edge_index", None) is not None:
        return None
    return next((key for key in ("adj_t", "adj") if getattr(store, key, None) is not None), None)


def _list_edges(store: Any, key: str, name: str) -> None:
    """A row of ``adj_t`` is a target, and one of ``adj`` a source. Edges come row by row, like ``edge_attr``."""
    matrix = getattr(store, key)
    if isinstance(matrix, Tensor) and matrix.dim() in (2, 3):
        matrix = matrix.detach().cpu()
        matrix = (matrix.to_sparse(2) if matrix.layout == torch.strided else matrix.to_sparse_coo()).coalesce()
        index, values = matrix.indices(), matrix.values()
    elif hasattr(matrix, "coo"):  # torch_sparse's
        rows, columns, values = matrix.coo()
        index = torch.stack([rows, columns])
    else:
        raise DataError(f"{name}'s {key} must be a matrix with a row and a column for each node.")
    store.edge_index = index.flip(0) if key == "adj_t" else index
    if values is not None and values.dim() > 1:
        store.edge_attr = values
    elif values is not None and (values != 1).any():
        store.edge_weight = values
