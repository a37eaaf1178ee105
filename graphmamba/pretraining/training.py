"""Pretrains the network that forecasts and fills, on generated lessons."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from graphmamba.devices import to_device
from graphmamba.models.pretrained.inputs import Inputs
from graphmamba.models.pretrained.loss import estimate_loss
from graphmamba.models.pretrained.network import Architecture, PretrainedNetwork
from graphmamba.pretraining.lessons import Lesson, draw
from graphmamba.pretraining.optimising import Schedule, optimise

SEASONAL_WEIGHT = 0.03


class Recipe(Schedule):
    lessons: int = Field(3, ge=1, description="in an update")
    cells: int = Field(5000, ge=1, description="nodes × steps in a lesson")
    fill_every: int = Field(5, ge=1, description="one of so many lessons has gaps, and the rest forecasts")


def lesson_losses(network: PretrainedNetwork, lessons: Sequence[Lesson]) -> Tensor:
    inputs = []
    for lesson in lessons:
        inputs.append(first := Inputs.of(lesson.windows[0]))
        inputs += [Inputs.of(window, first.scale) for window in lesson.windows[1:]]
    encoded, losses = zip(inputs, network(inputs), strict=True), []
    for lesson in lessons:
        read, onwards = next(encoded)
        if lesson.patches is None:
            estimate = network.fill(onwards, next(encoded)[1])
        else:
            estimate = network.forecast(onwards, lesson.patches)
        # A row that has no readings could be in any units.
        actual = read.scale.standard(lesson.truth).masked_fill(read.scale.readings == 0, torch.nan)
        # Every reading teaches the scans along the seasons, which read only earlier cycles.
        misses = (onwards.expected[..., : len(read.cycles)] - read.z[..., None]).abs()
        seasonal = (misses.sum(2) * read.present).mean()
        losses.append(estimate_loss(estimate, actual.clamp(-1e3, 1e3)) + SEASONAL_WEIGHT * seasonal)
    return torch.stack(losses)


def pretrain(
    size: Architecture, recipe: Recipe, folder: Path, device: torch.device, report: Callable[[str], None] = print
) -> PretrainedNetwork:
    torch.manual_seed(recipe.seed)
    network = PretrainedNetwork(size).to(device)

    def loss_of(update: int) -> Tensor:
        numbers = range(update * recipe.lessons, (update + 1) * recipe.lessons)
        lessons = [draw(recipe.seed, number, recipe.cells, number % recipe.fill_every == 0) for number in numbers]
        return lesson_losses(network, [Lesson(*to_device(x, device)) for x in lessons]).mean()

    optimise(network, size.model_dump(), loss_of, recipe, folder, report)
    return network
