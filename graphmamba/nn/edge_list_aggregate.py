"""Makes an aggregator of a user's own layer, or of any of PyG's convolutions."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.nn.graph import Graph

EDGE_WIDTHS = ("edge_dim", "in_edge_channels", "dim")


def _is_pygs(function: Callable[..., Any]) -> bool:
    return function.__module__.startswith("torch_geometric.")


def build_convolution(
    kind: type[nn.Module], channels: int, edge_dim: int | None, options: dict[str, Any]
) -> "EdgeListAggregate":
    """A user's class is built as ``kind(channels, **options)``, and PyG's from the names of its arguments."""
    parameters = inspect.signature(kind.__init__).parameters
    given: list[int] = []
    if _is_pygs(kind.__init__) or {"in_channels", "out_channels"} <= parameters.keys() - options.keys():
        heads = options.get("heads", 1) if options.get("concat", True) and "concat" in parameters else 1
        if channels % heads:
            raise SettingError(f"aggr_options.heads={heads} must divide hidden_channels={channels}.")
        known = {"channels": channels, "in_channels": channels, "out_channels": channels // heads}
        known |= dict.fromkeys(EDGE_WIDTHS, edge_dim) if edge_dim else {}
        options = {key: x for key, x in known.items() if key in parameters} | options
        if "nn" in parameters and "nn" not in options:
            widths = {"EdgeConv": (2 * channels, channels), "NNConv": (edge_dim or 1, channels**2)}
            first, last = widths.get(kind.__name__, (channels, channels))
            options["nn"] = nn.Sequential(nn.Linear(first, channels), nn.SiLU(), nn.Linear(channels, last))
    else:
        given = [channels]
        options = ({"edge_dim": edge_dim} if edge_dim and "edge_dim" in parameters else {}) | options
    try:
        inspect.signature(kind.__init__).bind(None, *given, **options)
    except TypeError as error:
        raise SettingError(f"{kind.__name__} cannot be built: {error}. Its arguments go in aggr_options.") from error
    return EdgeListAggregate(kind(*given, **options), edge_dim)


class EdgeListAggregate(nn.Module):
    """Calls ``module(x, edge_index, ...)`` with each step as its own graph, and what else its ``forward`` names.

    A user's ``forward`` gets the weights as its third argument, whatever it calls that, unless it is ``edge_attr``
    and there are edge features. One of PyG's that needs edge features gets the weights if there are none.
    ``batch`` numbers each step of each graph, in ascending order.
    """

    def __init__(self, module: nn.Module, edge_dim: int | None = None) -> None:
        super().__init__()
        self.module, self._warned, self._by_name = module, False, _is_pygs(module.forward)
        parameters = dict(list(inspect.signature(module.forward).parameters.items())[1:])
        needed = {name for name, x in parameters.items() if x.default is x.empty}
        self.takes_batch, self.needs_batch = parameters.pop("batch", None) is not None, "batch" in needed
        self.named = {"edge_weight", "edge_type", "x_0"} & parameters.keys()
        self.named |= {"edge_attr"} & parameters.keys() if edge_dim else set()
        self.weights_as = "edge_weight" if "edge_weight" in self.named else None
        if self._by_name:
            is_needed = "edge_attr" in needed or getattr(module, "edge_dim", None) == 1
            if "edge_attr" in parameters and not edge_dim and (is_needed or type(module).__name__ == "NNConv"):
                self.weights_as = "edge_attr"
            if "edge_type" in self.named and (edge_dim or 0) < getattr(module, "num_relations", 1):
                raise SettingError(
                    f"{type(module).__name__} reads an edge's type from the first num_relations channels of edge_attr. "
                    "Give it a HeteroData, or such flags."
                )
        else:
            self.named &= {"edge_attr"}
            third = [name for name in list(inspect.signature(module.forward).parameters)[2:3] if name != "batch"]
            self.weights_as = "third" if third and third[0] not in self.named else self.weights_as

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        steps = len(x) // max(graph.num_sources, 1)
        index, weight = graph.over_steps(steps)
        attr = None if graph.edge_attr is None else graph.edge_attr.repeat_interleave(steps, 0)
        back, batch = None, {}
        if self.takes_batch and (graph.batch is not None or self.needs_batch):
            # Layers such as GPSConv need each graph's rows to follow one another.
            owner = index.new_zeros(graph.num_sources) if graph.batch is None else graph.batch
            groups, order = (owner[:, None] * steps + torch.arange(steps, device=x.device)).flatten().sort(stable=True)
            back = order.argsort()
            x, index, batch = x[order], back[index], {"batch": groups}
        named = {name: self._argument(name, x, weight, attr) for name in sorted(self.named)} | batch
        if self.weights_as in ("edge_weight", "edge_attr"):
            named[self.weights_as] = weight[:, None] if self.weights_as == "edge_attr" else weight
        named |= {"edge_index": index} if self._by_name else {}
        given = (x, index, weight)[: 1 if self._by_name else 3 if self.weights_as == "third" else 2]
        if masks := self._masks(steps):
            y = torch.func.functional_call(self.module, masks, given, named)
        else:
            self._warn_of_unread_weights(graph)
            y = self.module(*given, **named)
        if y.shape != x.shape:
            raise SettingError(f"{type(self.module).__name__} must return {list(x.shape)}, not {list(y.shape)}.")
        return y if back is None else y[back]

    def _argument(self, name: str, x: Tensor, weight: Tensor, attr: Tensor | None) -> Tensor | None:
        if name == "edge_type" and attr is not None:
            return attr[:, : getattr(self.module, "num_relations", None)].argmax(1)
        return {"x_0": x, "edge_weight": weight, "edge_attr": attr}[name]

    def _masks(self, steps: int) -> dict[str, Tensor]:
        """The edge masks that PyG's ``Explainer`` has set, repeated for every step. Weights hold them already."""
        masks = {}
        for name, part in self.module.named_modules():
            if getattr(part, "explain", None) is True:
                mask, is_edge, squashed = (getattr(part, key) for key in ("_edge_mask", "_loop_mask", "_apply_sigmoid"))
                mask = mask if self.weights_as is None else torch.full_like(mask, torch.inf if squashed else 1)
                masks[f"{name}._edge_mask".lstrip(".")] = mask.repeat_interleave(steps)
                masks[f"{name}._loop_mask".lstrip(".")] = is_edge.repeat_interleave(steps)
        return masks

    def _warn_of_unread_weights(self, graph: Graph) -> None:
        if self.weights_as is None and not (self._warned or torch.compiler.is_compiling()):
            self._warned = bool((graph.edge_weight != 1).any())
            if self._warned:
                warnings.warn(f"{type(self.module).__name__} takes no weights, so each edge counts once.", stacklevel=1)
