"""Builds a network from the ``model`` section of a config."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.models.baselines.conv_stack import ConvStack
from graphmamba.models.baselines.dyngesn import DynGESN
from graphmamba.models.baselines.gesn import GESN
from graphmamba.models.baselines.ggsnn import GGSNN
from graphmamba.models.baselines.pagerank import APPNP, GCNII
from graphmamba.models.baselines.recurrent import DCRNN, TGCN, EvolveGCN
from graphmamba.models.baselines.stid import STID
from graphmamba.models.graph_mamba import GraphMamba
from graphmamba.models.network import Network
from graphmamba.nn.cells import Inputs
from graphmamba.nn.choices import is_own, own_class
from graphmamba.nn.graph import Graph
from graphmamba.nn.mamba import State
from graphmamba.validation import call_with

STATIC: dict[str, Callable[..., Network]] = {
    "graphmamba": GraphMamba,
    "original": GraphMamba,
    "appnp": APPNP,
    "gcnii": GCNII,
    "ggsnn": GGSNN,
    "mlp": partial(ConvStack, conv="linear"),
    **{name: partial(ConvStack, conv=name) for name in ("gcn", "gat", "gatv2", "gin")},
}
NETWORKS: dict[str, dict[str, Callable[..., Network]]] = {
    "node": STATIC | {"gesn": GESN},
    "link": STATIC,
    "graph": STATIC,
    "events": {name: STATIC[name] for name in ("graphmamba", "gcn", "gat", "mlp")} | {"evolvegcn": EvolveGCN},
    "forecast": {
        "graphmamba": GraphMamba,
        "original": GraphMamba,
        "stid": STID,
        "dyngesn": DynGESN,
        "dcrnn": DCRNN,
        "tgcn": TGCN,
        "evolvegcn": EvolveGCN,
    },
}


class OwnNetwork(Network):
    """Calls a user's model as ``model(x, edge_index, edge_weight)``, and passes ``edge_step`` if edges change."""

    def __init__(self, module: nn.Module, out_channels: int) -> None:
        super().__init__()
        self.module, self.out_channels = module, out_channels

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        x, edges = inputs.x, inputs.edges
        if isinstance(edges.index, Graph):
            out = self.module(x, edges.index.edge_index, edges.index.edge_weight)
        else:
            out = self.module(x, edges.index, edges.weight, edge_step=edges.step)
        shapes = [
            [*x.shape[:-1], self.out_channels],
            [x.shape[0], *[1] * (len(x.shape) - 2), self.out_channels],
        ]
        if list(out.shape) not in shapes:
            raise SettingError(f"{type(self.module).__name__} must return {shapes[0]}, not {list(out.shape)}.")
        return out[:, -1:] if last_only else out, {}


def outside_code(model: Mapping[str, Any]) -> list[str]:
    """The import paths that building this model would follow."""
    return [model[key] for key in ("name", "update", "aggr") if is_own(model.get(key))]


def build_network(task: str, model: Mapping[str, Any], also: tuple[str, ...] = (), **sizes: Any) -> Network:
    """``sizes`` come from the data. ``also`` names the task's other models, for the message."""
    options = dict(model)
    name = options.pop("name")
    if task in ("node", "link", "graph") and options.get("history") == "time":
        raise SettingError("model.history=time has no meaning on a static graph. Use hops, depth or single.")
    if is_own(name):
        return OwnNetwork(call_with(own_class("model", name), options, "model", **sizes), sizes["out_channels"])
    if name not in NETWORKS[task]:
        choices = ", ".join(sorted([*NETWORKS[task], *also]))
        work = "follow nodes in time" if task == "events" else f"do task={task}"
        raise SettingError(f"model={name} cannot {work}. Choose from: {choices}.")
    return call_with(NETWORKS[task][name], options, "model", **sizes)
