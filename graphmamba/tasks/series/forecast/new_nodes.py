"""Nodes that a forecaster was not trained on, and the moving of weights between two sets of nodes."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

from graphmamba.nn.gates import TableGate
from graphmamba.tasks.series.forecast.model import Forecaster

OF_THE_DATA = ("edge_index", "edge_weight", "static", "seasonal.mean")


def places_in(old: Forecaster, nodes: Sequence[str]) -> Tensor:
    """Where ``old`` has each of ``nodes``; -1 for one that it has learned nothing of."""
    places = pd.Index(old.metadata.nodes).get_indexer(pd.Index(nodes))
    places[pd.Index(nodes).isin(old.metadata.unseen)] = -1
    return torch.from_numpy(places)


@torch.no_grad()
def copy_weights(old: Forecaster, new: Forecaster) -> None:
    """Nodes are matched by name. A new one gets the mean embedding, and its gates' starting values."""
    places, theirs = places_in(old, new.metadata.nodes).to(old.mean.device), old.state_dict()
    tables = tuple(f"{name}.tables." for name, part in old.named_modules() if isinstance(part, TableGate))
    weights = new.state_dict()
    for name in weights.keys() - OF_THE_DATA:
        weights[name] = theirs[name]
        if name == "node_embedding":
            weights[name] = theirs[name][places].where(places[:, None] >= 0, theirs[name][old.trained].mean(0))
        elif name.startswith(tables):
            weights[name] = theirs[name][:, places] * (places >= 0)
    new.load_state_dict(weights)


@torch.no_grad()
def with_nodes(old: Forecaster, names: Sequence[str]) -> Forecaster:
    """``old`` with further nodes after its own. They have no edges, and change no other node's forecast."""
    more, device = len(names), old.mean.device
    with torch.random.fork_rng(devices=[]):
        new = type(old)(old.metadata.with_nodes(names), old.settings, old.options).eval().to(device)
    copy_weights(old, new)
    new.edge_index.copy_(old.edge_index)
    new.edge_weight.copy_(old.edge_weight)
    new.static[:-more], new.seasonal.mean[:, :-more] = old.static, old.seasonal.mean
    if old.node_embedding is not None and new.node_embedding is not None:
        new.node_embedding[:-more] = old.node_embedding
    new.make_unseen_typical()
    return new
