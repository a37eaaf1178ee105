"""Starts a new model from the weights of a saved one of the same task."""

import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch
from torch import nn

from graphmamba.errors import SettingError
from graphmamba.nn.gates import TableGate

# Fields of a model's metadata, at any depth.
INPUTS = ("in_channels", "columns", "variables", "bipartite", "steps", "types")
OUTPUTS = ("classes", "num_classes")
NODES = ("names", "num_nodes")
GRAPH = ("edge_index", "edge_weight")  # buffers that hold data


def warm_start(model: Any, saved: Any) -> None:
    """Copies all weights, but for an output layer of another size and for new nodes in a gate's table."""
    now, then = (dict(_described(each.metadata.model_dump(), "")) for each in (model, saved))
    differing = {key.rpartition(".")[2]: key for key in now | then if now.get(key) != then.get(key)}
    if inputs := [differing[name] for name in INPUTS if name in differing]:
        was, now_is = (str(each.get(inputs[0]))[:100] for each in (then, now))
        raise SettingError(f"The model of init_from reads other inputs: {inputs[0]} was {was}, and is {now_is} now.")
    new, old = model.state_dict(), saved.state_dict()
    own = {key for key in new if key in GRAPH}
    if differing.keys() & set(NODES):
        own |= {key for key in new if _is_in(model, key, TableGate)}
        if now.get("names") and then.get("names"):
            places = torch.from_numpy(pd.Index(then["names"]).get_indexer(pd.Index(now["names"])))
            for key in (key for key in own - set(GRAPH) if key in old and len(old[key]) == len(new[key])):
                new[key] = old[key][:, places].where(places >= 0, new[key])
    misfits = [key for key in new | old if key not in own and _shape(new, key) != _shape(old, key)]
    if misfits and not (differing.keys() & set(OUTPUTS) and len({key.rpartition(".")[0] for key in misfits}) == 1):
        raise SettingError(
            f"The weights of init_from do not fit this model, first at {misfits[0]}. Leave out the settings that "
            "change a model's size."
        )
    if misfits:
        warnings.warn("The labels differ from those of init_from, so the output layer starts anew.", stacklevel=2)
    model.load_state_dict(new | {key: old[key] for key in new if key not in own and key not in misfits})


def _described(metadata: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in metadata.items():
        if key in (*INPUTS, *OUTPUTS, *NODES):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _described(value, f"{prefix}{key}.")


def _shape(weights: dict[str, Any], key: str) -> Any:
    return weights[key].shape if key in weights else None


def _is_in(model: nn.Module, key: str, kind: type) -> bool:
    return any(key.startswith(f"{name}.") for name, part in model.named_modules() if isinstance(part, kind))
