"""Pretrains a network on generated series. With no option, this is the recipe of the shipped weights.

    python -m graphmamba.pretraining runs/pretraining

The same command goes on after a stop. The result is weights.safetensors in that folder, for model.weights=.
"""

from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from graphmamba.models.pretrained.network import Architecture
from graphmamba.models.pretrained.weights import write_weights
from graphmamba.ops.backends import choose_device
from graphmamba.pretraining.command import command
from graphmamba.pretraining.training import Recipe, pretrain
from graphmamba.validation import Settings


class Place(Settings):
    device: str = Field("auto", description="cpu, gpu, or auto, which is a GPU if there is one")


def work(folder: Path, report: Callable[[str], None], place: Place, size: Architecture, recipe: Recipe) -> None:
    network = pretrain(size, recipe, folder, choose_device(place.device), report)
    write_weights(folder / "weights.safetensors", network, recipe.model_dump())


if __name__ == "__main__":
    command(__doc__, work, Place, Architecture, Recipe)
