"""Turns a PyG Temporal signal into a ``Series``, without importing that package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.edges import edges_by_step, edges_from_index, no_edges
from data_pipelines.series.series import READINGS, Edges, Series


def from_signal(signal: Any, past_targets: bool = False) -> Series:
    """Lays a signal's T snapshots out as T + 1 steps, so that horizon 1 from step t predicts target t.

    Snapshot t's features and edges belong to step t, and its target to step t + 1. Both are flattened per
    node. What is None is missing. Nodes and steps are numbered from 0.

    Args:
        signal: A ``StaticGraphTemporalSignal``, ``DynamicGraphTemporalSignal`` or
            ``DynamicGraphStaticSignal``.
        past_targets: Whether a model may read earlier targets. Leave it off if a target reaches more than
            one snapshot ahead, since the last one then holds most of the answer.
    """
    kind = type(signal).__name__
    if hasattr(signal, "target_dicts"):
        raise DataError(f"{kind} is heterogeneous. Give a signal with one kind of node and one kind of edge.")
    if not hasattr(signal, "targets") or not (hasattr(signal, "features") or hasattr(signal, "feature")):
        raise DataError(f"{kind} is not a PyG Temporal signal. Give what a loader's get_dataset() returns.")

    snapshots = len(signal.targets)
    features = signal.features if hasattr(signal, "features") else [signal.feature] * snapshots
    nodes, num_targets = _shape(signal.targets, "target")
    if not nodes * num_targets:
        raise DataError("The signal has no targets, so there is nothing to forecast.")
    feature_rows, num_features = _shape(features, "features")
    if num_features and feature_rows != nodes:
        raise DataError(
            f"The signal has features for {feature_rows} nodes and targets for {nodes}. Give both one row per node."
        )

    values = np.full((snapshots + 1, nodes, num_targets + num_features), np.nan)
    for step, (feature, target) in enumerate(zip(features, signal.targets, strict=True)):
        if feature is not None:
            values[step, :, num_targets:] = np.asarray(feature).reshape(nodes, num_features)
        if target is not None:
            values[step + 1, :, :num_targets] = np.asarray(target).reshape(nodes, num_targets)
        if np.isinf(values[step : step + 2]).any():
            raise DataError(f"Snapshot {step} holds an infinite value. Use NaN for a missing reading.")

    if hasattr(signal, "edge_indices"):
        graphs = enumerate(zip(signal.edge_indices, signal.edge_weights, strict=True))
        edges = edges_by_step([_edges(*graph, nodes, f"Snapshot {step}") for step, graph in graphs])
    else:
        edges = _edges(signal.edge_index, signal.edge_weight, nodes, "The signal")
    return Series(
        values=torch.from_numpy(values).to(READINGS),
        nodes=tuple(map(str, range(nodes))),
        variables=(*(f"y{i}" for i in range(num_targets)), *(f"x{i}" for i in range(num_features))),
        num_targets=num_targets,
        times=pd.RangeIndex(snapshots + 1),
        period=1.0,
        edges=edges,
        past_targets=past_targets,
    )


def _shape(arrays: Sequence[Any], what: str) -> tuple[int, int]:
    """The nodes and the values per node that all snapshots share; zeros if every one is None."""
    shapes = {step: tuple(np.shape(array)) or (1,) for step, array in enumerate(arrays) if array is not None}
    first = next(iter(shapes.values()), (0, 0))
    for step, shape in shapes.items():
        if shape != first:
            raise DataError(
                f"Snapshot {step}: the shape of its {what} is {shape}, after {first} in earlier ones. "
                "Give every snapshot the same nodes, with NaN for those that are absent."
            )
    return first[0], int(np.prod(first[1:]))


def _edges(index: Any, weight: Any, nodes: int, place: str) -> Edges:
    if index is None or not np.asarray(index).size:
        return no_edges()
    if np.ndim(index) != 2 or len(index) != 2:
        raise DataError(f"{place} has an edge index of shape {tuple(np.shape(index))}. It must be [2, edges].")
    edges = edges_from_index(np.asarray(index), None if weight is None else np.asarray(weight))
    if edges.index.min() < 0 or edges.index.max() >= nodes:
        raise DataError(f"{place} has an edge to a node outside 0 to {nodes - 1}, the rows of the targets.")
    if len(edges.weight) != edges.index.shape[1] or not (edges.weight.isfinite() & (edges.weight >= 0)).all():
        raise DataError(f"{place} needs one finite weight, not below 0, for each edge; or None for all.")
    return edges
