"""The loop that pretrains a network. A run is seeded, and goes on from its folder."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.files import replacing
from graphmamba.tasks.training.muon import Muon, weight_matrices
from graphmamba.validation import Settings

WARM_UP, DECAY = 0.02, 0.7  # shares of a run
SAVE_EVERY = 250  # updates


class Schedule(Settings):
    updates: int = Field(13_000, ge=1, description="steps of the optimiser")
    minutes: float | None = Field(None, gt=0, description="of CPU time, which end the run in place of updates")
    seed: int = Field(0, ge=0, description="of the weights and the lessons")
    lr: float = Field(0.0035, gt=0, description="Muon's highest rate")
    weight_decay: float = Field(0.07, ge=0, description="of the matrices")


def optimise(
    network: nn.Module,
    size: dict[str, Any],
    loss_of: Callable[[int], Tensor],
    recipe: Schedule,
    folder: Path,
    report: Callable[[str], None],
) -> None:
    """``size`` describes the network, and ``loss_of`` gives the loss of the update with that number."""
    matrices = weight_matrices(network)
    groups = [
        {"params": [x for x in network.parameters() if (x in matrices) == flag], "orthogonal": flag}
        | {"weight_decay": recipe.weight_decay * flag}
        for flag in (True, False)
    ]
    optimizer, path, settings = Muon(groups), folder / "checkpoint.pt", size | recipe.model_dump()
    update, seconds = 0, 0.0
    if path.exists():
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if saved["settings"] != settings:
            raise SettingError(f"{folder} holds a pretraining with other settings: {saved['settings']}. Name another.")
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        update, seconds = saved["update"], saved["seconds"]
    folder.mkdir(parents=True, exist_ok=True)

    def progress() -> float:
        return update / recipe.updates if recipe.minutes is None else seconds / 60 / recipe.minutes

    recent = []
    while progress() < 1:
        started = time.process_time()
        for group in optimizer.param_groups:
            group["lr"] = recipe.lr * min(0.05 + progress() / WARM_UP, 1, (1 - progress()) / DECAY)
        loss = loss_of(update)
        optimizer.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5).isfinite():
            optimizer.step()
        recent.append(loss.item())
        seconds += (time.process_time() - started) * (update > 0)  # the first one compiles kernels
        update += 1
        if update % SAVE_EVERY == 0 or progress() >= 1:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "settings": settings}
            with replacing(path) as draft:
                torch.save(state | {"update": update, "seconds": seconds}, draft)
            report(f"update {update:,}: loss {np.mean(recent):.4f} after {seconds / 60:.1f} CPU minutes")
            recent.clear()
    network.eval()
