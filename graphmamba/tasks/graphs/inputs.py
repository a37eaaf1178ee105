"""Builds a network for the features of static graphs, which may have a time axis and features on their edges."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor

from data_pipelines.graphs.encoding import Attribute, Channels, Encoding, Types
from data_pipelines.graphs.split_record import SplitRecord
from graphmamba.errors import SettingError
from graphmamba.models.network import Network
from graphmamba.models.networks import OwnNetwork, build_network
from graphmamba.nn.cells import Inputs
from graphmamba.tasks.objective.outputs import UNCALIBRATED, Calibration
from graphmamba.validation import Settings


class Encoded(Settings):
    """The fields of an ``Encoding``, in a model's metadata, with its ``split`` and what it serves."""

    in_channels: int
    channels: Channels = None
    edge_channels: Channels = None
    steps: int | None = None
    types: Types | None = None
    attributes: tuple[Attribute, ...] = ()
    serving: Calibration = UNCALIBRATED
    split: SplitRecord | None = None

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.channels, self.edge_channels, self.steps, self.types, self.attributes)


def static_network(
    model: Mapping[str, Any], choices: Mapping[str, Callable[..., Network]], job: str, metadata: Encoded, **sizes: Any
) -> Network:
    """Unless its history is ``time``, it reads the steps of the features side by side."""
    scans = model.get("history") == "time" and metadata.steps is not None
    if metadata.edge_channels and model.get("aggr") != "none":
        sizes["edge_dim"] = len(metadata.edge_channels)
    sizes |= {"window": metadata.steps} if scans else {}
    sizes["in_channels"] = metadata.in_channels * (1 if scans else metadata.steps or 1)
    network = build_network(model, choices, job, **sizes)
    if isinstance(network, OwnNetwork) and network.takes_edge_attr:
        network.edge_dim = sizes.get("edge_dim")
    return network


def require_separate_graphs(model: Mapping[str, Any]) -> None:
    if "pair" in (model.get("norm"), model.get("aggr_norm")):
        raise SettingError("The norm pair would mix the graphs of a batch. Use layer or batch for many graphs.")


def attribute_remarks(metadata: Encoded) -> list[str]:
    names = dict.fromkeys(attribute.name for attribute in metadata.attributes)
    return [f"The features include {', '.join(names)}."] * bool(names)


def flat(inputs: Inputs) -> Inputs:
    return replace(inputs, x=inputs.x.flatten(1)) if isinstance(inputs.x, Tensor) else inputs


def outputs_of(network: Network, inputs: Inputs) -> Tensor:
    """``[nodes, channels]``: of a scan along the steps, the last."""
    if network.carries_state:
        return network.run(inputs, last_only=True)[0][:, 0]
    return network.run(flat(inputs))[0]


def unread_edge_features(network: Network, metadata: Encoded) -> list[str]:
    what = "the types of the edges" if metadata.types else "edge_attr"
    message = f"This model does not read {what}. GraphMamba does, unless model.aggr=none."
    return [message] * bool(metadata.edge_channels and not network.edge_dim)
