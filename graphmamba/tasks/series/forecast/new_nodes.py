"""Nodes that a forecaster was not trained on, and the moving of weights between two sets of nodes."""

import warnings
from collections.abc import Sequence

import torch

from graphmamba.nn.gates import TableGate
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.reader import NewSeries

OF_THE_DATA = ("edge_index", "edge_weight", "static", "seasonal.mean")


@torch.no_grad()
def copy_weights(old: Forecaster, new: Forecaster) -> None:
    """Nodes are matched by name. A new one gets the mean embedding, and its gates' starting values."""
    places, needed = (
        old.metadata.learned_places(new.metadata.nodes).to(old.device),
        new.state_dict().keys() - OF_THE_DATA,
    )
    tables = tuple(f"{name}.tables." for name, part in old.named_modules() if isinstance(part, TableGate))
    weights = {name: x for name, x in old.state_dict().items() if name in needed}
    for name, x in weights.items():
        if name == "node_embedding":
            weights[name] = x[places].where(places[:, None] >= 0, x[old.trained].mean(0))
        elif name.startswith(tables):
            weights[name] = x[:, places] * (places >= 0)
    new.inherit(weights, needed)


@torch.no_grad()
def with_nodes(old: Forecaster, names: Sequence[str]) -> Forecaster:
    """``old`` with further nodes after its own. They have no edges, and change no other node's forecast."""
    if not (more := len(names)):
        return old
    with torch.random.fork_rng(devices=[]):
        new = type(old)(old.metadata.with_nodes(names), old.settings, old.options).eval().to(old.device)
    copy_weights(old, new)
    new.edge_index, new.edge_weight = old.edge_index, old.edge_weight
    new.static[:-more], new.seasonal.mean[:, :-more] = old.static, old.seasonal.mean
    if old.node_embedding is not None and new.node_embedding is not None:
        new.node_embedding[:-more] = old.node_embedding
    new.make_unseen_typical()
    return new


def with_new_nodes(model: Forecaster, new: NewSeries) -> Forecaster:
    """The model with those nodes of the series that it lacks."""
    if names := new.new_nodes(model.metadata):
        note = new.note_on_new_nodes(model.metadata)
        warnings.warn(f"{note} A new node is forecast as a typical one, scaled to its own readings.", stacklevel=4)
    return with_nodes(model, names)
