"""Scans the evidence on each row, and so adds up what no single reading shows."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphmamba.files import read_tensors, save_tensors
from graphmamba.models.detector.evidence import CHANNELS
from graphmamba.models.graph_mamba import GraphMamba
from graphmamba.nn.block import State

SHIPPED = Path(__file__).with_name("weights.safetensors")
KINDS = ("sensor", "area")


class Detector(nn.Module):
    """``[rows, steps, CHANNELS]`` to ``[rows, steps, 3]``: the logits of a sound reading and of each of ``KINDS``."""

    def __init__(self, update: str = "mamba", channels: int = 32, layers: int = 2) -> None:
        super().__init__()
        self.options = {"update": update, "channels": channels, "layers": layers}
        self.encoder = nn.Sequential(nn.Linear(CHANNELS, 2 * channels), nn.SiLU())
        self.stack = GraphMamba(
            2 * channels, channels, layers, 1 + len(KINDS), history="time", update=update, aggr="none", residual="res",
            feed_forward=2, block="convex", d_state=4, d_conv=2, expand=1, memory=(1, 48),
        )  # fmt: skip

    @classmethod
    @torch.random.fork_rng(devices=[])
    def of(cls, weights: Mapping[str, Tensor], options: Mapping[str, Any]) -> Self:
        detector = cls(**options)
        detector.load_state_dict(weights)
        return detector.eval()

    @classmethod
    def read(cls, path: Path = SHIPPED) -> Self:
        weights, notes = read_tensors(path)
        return cls.of(weights, json.loads(notes["options"]))

    def write(self, path: Path, recipe: Mapping[str, Any]) -> None:
        save_tensors(path, self.state_dict(), {"options": json.dumps(self.options), "recipe": json.dumps(recipe)})

    def forward(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        no_edges = torch.zeros(2, 0, dtype=torch.long)
        if state is None:
            return self.stack(self.encoder(x), no_edges), {}
        return self.stack.scan(self.encoder(x), no_edges, state=state)


def log_odds(logits: Tensor) -> Tensor:
    """``[..., KINDS]``: of each kind against the rest."""
    sound, sensor, area = logits.unbind(-1)
    return torch.stack([sensor - sound.logaddexp(area), area - sound.logaddexp(sensor)], -1)
