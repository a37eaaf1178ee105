"""Ways of training a node classifier that need no labels, and work with any model."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.devices import to_device
from graphmamba.nn.cells import Inputs
from graphmamba.tasks.graphs.node.model import NodeSettings

MOMENTUM = 0.8
RAMP_STEPS = 200


def drop_nodes(inputs: Inputs, rate: float) -> Inputs:
    """Zeroes the features of a random share of the nodes, and rescales the rest (Feng et al., 2020)."""
    x = inputs.x
    values = x if isinstance(x, Tensor) else x.values
    scale = (torch.rand(x.shape[0], device=values.device) >= rate) / (1 - rate)
    if isinstance(x, Tensor):
        return replace(inputs, x=x * scale.view(-1, *[1] * (x.dim() - 1)))
    return replace(inputs, x=replace(x, values=values * scale.index_select(0, x.pattern.rows)))


def kept_edges(edge_index: Tensor, nodes: int, rate: float) -> Tensor:
    """DropEdge (Rong et al., 2020): which edges stay. Both directions of a link stay or go together."""
    owner = (edge_index.amin(0) * nodes + edge_index.amax(0)).unique(return_inverse=True)[1]
    return (torch.rand(len(owner)) >= rate)[owner]


class Consistency(nn.Module):
    """The distance from every node's noisy prediction to a sharpened mean of its earlier ones.

    It is GRAND's idea (Feng et al., 2020), with the mean taken over steps (Laine and Aila, 2017), so a step needs one
    pass and not several. The weight rises over the first steps, while the predictions are still guesses. With
    ``balanced``, the targets are first divided by each class's mean, so that no class can draw in the others.
    """

    mean: Tensor
    steps: Tensor

    def __init__(self, nodes: int, classes: int, settings: NodeSettings) -> None:
        super().__init__()
        self.weight, self.temperature = settings.consistency or 0.0, settings.temperature
        self.balanced, self.squared = settings.balanced, settings.distance == "squared"
        self.register_buffer("mean", torch.full((nodes, classes), 1 / classes))
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, logits: Tensor) -> Tensor:
        logits = logits.float()
        with torch.no_grad():
            self.mean.lerp_(logits.softmax(1), 1 - MOMENTUM)
            self.steps += 1
            mean = self.mean / self.mean.mean(0) if self.balanced else self.mean
            target = (mean.log() / self.temperature).softmax(1)
        loss = (logits.softmax(1) - target).square().sum(1).mean() if self.squared else F.cross_entropy(logits, target)
        return self.weight * (self.steps / RAMP_STEPS).clamp(max=1) * loss


class DeCorr(nn.Module):
    """Keeps each layer's channels uncorrelated, and informative about the input (Jin et al., 2022).

    The first term is ``‖C / ‖C‖ − I / √d‖`` for the covariance ``C`` of each layer's output on ``√nodes`` nodes. The
    second, at every fifth layer, is the loss of a bilinear judge that tells a node's own features from another's.
    """

    def __init__(self, in_channels: int, channels: int, weight: float) -> None:
        super().__init__()
        self.judge, self.weight = nn.Linear(in_channels, channels, bias=False), weight

    def forward(self, x: Tensor, layers: list[Tensor]) -> Tensor:
        sample = torch.randperm(len(x))[: max(math.isqrt(len(x)), 2)]
        features, sample = to_device((x[sample], sample), layers[0].device)
        own = self.judge(features)
        h = torch.stack([layer[sample] for layer in layers]).float()  # [layers, sample, channels]
        centred = h - h.mean(1, keepdim=True)
        covariance = F.normalize((centred.mT @ centred).flatten(1))
        identity = torch.eye(h.shape[2], device=h.device).flatten() / math.sqrt(h.shape[2])
        judged = h[4::5]
        information = F.softplus(-(judged * own).sum(2)) + F.softplus((judged * own.roll(1, 0)).sum(2))
        return self.weight * ((covariance - identity).norm(dim=1).sum() + information.mean(1).sum())
