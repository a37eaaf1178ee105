"""Runs a forecaster over a series in the way that it is served, for scoring and for prediction alike."""

from collections.abc import Iterator

import torch
from torch import Tensor

from data_pipelines.series.windows import Batch, Windows
from graphmamba.nn.mamba import State
from graphmamba.tasks.forecast.model import Forecaster


def forecasts(
    model: Forecaster, windows: Windows, origins: Tensor, share: slice = slice(None)
) -> Iterator[tuple[Tensor, Batch]]:
    """The forecasts from rising ``origins``, batch by batch. ``share`` picks one process's batches.

    A model that carries its state needs consecutive origins, and starts one look-back before the first.
    """
    if not model.carries_state:
        for some in origins.split(model.settings.batch_size)[share]:
            batch = windows.batch(some, model.steps).to(model.mean.device)
            yield model(batch)[0], batch
        return
    first = int(origins[0])
    state = scan(model, windows, range(max(first + 1 - windows.lookback, 0), first), {})[1]
    chunks = origins.split(model.steps * model.settings.batch_size)
    for index, chunk in enumerate(chunks):
        batch = windows.batch(chunk[-1:], len(chunk), len(chunk)).to(model.mean.device)
        forecast, state = model(batch, state)
        if index in range(len(chunks))[share]:
            yield forecast, batch


def scan(model: Forecaster, windows: Windows, steps: range, state: State) -> tuple[Tensor | None, State]:
    """Carries ``state`` through ``steps``. Returns the forecast from the last of them, and the new state."""
    forecast, length = None, model.steps * model.settings.batch_size
    for start in steps[::length]:
        stop = min(start + length, steps.stop)
        batch = windows.batch(torch.tensor([stop - 1]), stop - start).to(model.mean.device)
        forecast, state = model(batch, state)
    return forecast, state
