"""Tests whether a network with a user's own module in it reads the future, before it is trained.

A model is trained, and under ``task.serving=state`` scored, on all steps of a chunk at once. One that reads later steps
thus reads its own targets. The test changes later inputs, and looks whether earlier outputs move.
"""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError, describe
from graphmamba.models.network import Network
from graphmamba.nn.cells import Cells, Edges, Inputs
from graphmamba.nn.graph import Graph
from graphmamba.ops.packing import Packing

TOLERANCE = 1e-4  # of the largest output; above the rounding of a causal convolution by FFT


@dataclass(frozen=True)
class Probe:
    """How to test one network, on a batch of rings with made-up features.

    Attributes:
        name: What messages call the user's modules.
        build: Makes a second network like it, so that the one to be trained caches nothing of the test.
        as_cells: Whether the input is given as events are, through ``Network.run_cells``.
    """

    name: str
    build: Callable[[], Network]
    nodes: int
    steps: int
    channels: int
    as_cells: bool

    def outputs(self, network: Network, x: Tensor) -> Tensor:
        """From ``[graphs, nodes, steps, channels]`` to the same, or to one step if the network gives only the last."""
        node = torch.arange(len(x) * self.nodes).view(len(x), self.nodes)
        ring, sequences = torch.stack([node, node.roll(1, 1)]).flatten(1), node.numel()
        if not self.as_cells:
            edges = Edges(Graph(ring, sequences, torch.ones(sequences)))
            out = network.run(Inputs(x.flatten(0, 1), edges, node_id=node.flatten() % self.nodes))[0]
            return out.unflatten(0, node.shape)
        step, cells = torch.arange(self.steps), sequences * self.steps
        edge_dim = getattr(network, "edge_dim", None)
        index = (ring[:, :, None] * self.steps + step).flatten(1)
        graph = Graph(index, cells, None, torch.ones(cells, edge_dim) if edge_dim else None)
        packing = Packing(torch.arange(0, cells + 1, self.steps), None, torch.ones(cells))
        rows = Cells(x.flatten(0, 2), 1, graph, (cells,), None, ragged=packing)
        return network.run_cells(rows, step.repeat(sequences), {})[0].unflatten(0, x.shape[:3])


def require_causal(module: nn.Module, batch_size: int | None) -> None:
    """Runs the probe of each network in ``module`` that has one. Torch's random numbers do not move."""
    for network in module.modules():
        if not isinstance(probe := getattr(network, "causality_probe", None), Probe):
            continue
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                fault = _fault(probe, graphs=1 if probe.as_cells or batch_size == 1 else 2)
        except SettingError:
            raise
        except Exception as error:  # the module may need a GPU, or more than this input offers
            cause = describe(error)
            warnings.warn(f"Could not test that {probe.name} is causal, so make sure of it: {cause}", stacklevel=2)
            continue
        if fault:
            raise SettingError(f"{probe.name} is not causal: {fault}")


def _fault(probe: Probe, graphs: int) -> str | None:
    network = probe.build().eval()
    x, other = torch.randn(2, graphs, probe.nodes, probe.steps, probe.channels)
    probe.outputs(network, x.clone())  # lazy layers get their weights
    for weight in network.parameters():
        if not weight.any():  # an output that starts at zero would hide the leak until it is trained
            weight.normal_(std=0.3)
    weights = copy.deepcopy(network.state_dict())

    def outputs(x: Tensor) -> Tensor:
        network.load_state_dict(weights)
        torch.default_generator.manual_seed(0)
        return probe.outputs(network, x.clone())

    before = outputs(x)
    # A module may draw random numbers from elsewhere than torch.
    noise = max(TOLERANCE * float(before.abs().max()), 10 * float((outputs(x) - before).abs().max()))
    for cut in {1, probe.steps - 1} if before.shape[2] > 1 else ():
        after = outputs(torch.cat([x[:, :, :cut], 3 * other[:, :, cut:] + 1], 2))
        if (after - before)[:, :, :cut].abs().max() > noise:
            return (
                "its output at one step changes with later steps, so it would read what it is to predict. Let it "
                "read in one direction, pad convolutions on the left only, and pool nothing over steps or cells."
            )
    if graphs > 1 and (outputs(torch.cat([x[:1], 3 * other[1:] + 1])) - before)[0].abs().max() > noise:
        return (
            "it mixes the graphs of a batch, and the others are of later times. Let nodes meet only along edges or "
            "within their own graph, or set task.batch_size=1."
        )
    return None
