"""Pretrains the detector of wrong readings on generated networks.

    python -m graphmamba.pretraining.detector runs/detector

With no option, this is the recipe of the shipped weights. The same command goes on after a stop.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from graphmamba.models.detector.network import KINDS, Detector, log_odds
from graphmamba.pretraining.command import command
from graphmamba.pretraining.incidents import draw
from graphmamba.pretraining.optimising import Schedule, optimise

AT_ONCE = 30  # networks that are generated together
KIND_WEIGHTS = 1.0, 0.5
STEP_WEIGHT = 0.05


class DetectorRecipe(Schedule):
    update: Literal["mamba", "mamba_reset", "gru"] = Field("mamba", description="the scan")
    updates: int = Field(2500, ge=1, description="steps of the optimiser")
    lr: float = Field(0.008, gt=0, description="Muon's highest rate")
    networks: int = Field(900, ge=1, description="that are generated")
    rows: int = Field(24, ge=1, description="sensors in an update")


def incident_loss(odds: Tensor, labels: Tensor, spans: Tensor) -> Tensor:
    """Of log-odds ``[rows, steps, KINDS]``, for the rest of ``Incidents``.

    One alert is enough for an incident, and one too many for a sound span. So each span is judged by a soft maximum of
    its steps. A small loss on each step keeps the odds high while a fault lasts.
    """
    spans, wanted = spans[..., None].expand_as(odds), F.one_hot(labels, 1 + len(KINDS))[..., 1:].float()
    none, weights = odds.new_zeros(len(odds), int(spans.max()) + 1, len(KINDS)), odds.new_tensor(KIND_WEIGHTS)
    highest = (none.scatter_add(1, spans, odds.clamp(max=30).exp()) + 1e-12).log()[:, 1:]
    by_span = highest, none.scatter_reduce(1, spans, wanted, "amax")[:, 1:], weights
    by_step = odds, wanted, STEP_WEIGHT * weights * (spans > 0)
    loss = partial(F.binary_cross_entropy_with_logits, reduction="sum")
    return (loss(*by_span) + loss(*by_step)) / len(odds) / 10


@lru_cache(1)
def _stock(seed: int, networks: int) -> tuple[Tensor, ...]:
    """The ``Incidents`` of so many networks, in half precision. Generating takes as long as learning."""
    drawn = (draw(seed, first, min(AT_ONCE, networks - first)) for first in range(0, networks, AT_ONCE))
    return tuple(map(torch.cat, zip(*([torch.from_numpy(x).half() for x in each] for each in drawn), strict=True)))


def pretrain_detector(folder: Path, report: Callable[[str], None], recipe: DetectorRecipe) -> None:
    torch.manual_seed(recipe.seed)
    detector, (inputs, labels, spans) = Detector(recipe.update), _stock(recipe.seed, recipe.networks)

    def loss_of(update: int) -> Tensor:
        rows = np.random.default_rng([recipe.seed, update]).integers(len(inputs), size=recipe.rows)
        return incident_loss(log_odds(detector(inputs[rows].float())[0]), labels[rows].long(), spans[rows].long())

    optimise(detector, detector.options, loss_of, recipe, folder, report)
    detector.write(folder / "weights.safetensors", recipe.model_dump())


if __name__ == "__main__":
    command(__doc__, pretrain_detector, DetectorRecipe)
