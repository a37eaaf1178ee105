"""The one way in which a forecaster runs over a series: for scores, ``predict``, streams and backtests alike."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from data_pipelines.series.edges import no_edges
from data_pipelines.series.series import Series
from data_pipelines.series.windows import Batch, Windows
from graphmamba.nn.mamba import State
from graphmamba.tasks.forecast.model import Forecaster


def windows_of(model: Forecaster, series: Series) -> Windows:
    """Over a series that is in the model's order. A model with fixed edges holds those itself."""
    metadata = model.metadata
    series = series if metadata.num_edges is None else replace(series, edges=no_edges())
    return Windows(series, metadata.clock, metadata.lookback, metadata.horizon, model.reader)


def forecasts(
    model: Forecaster,
    windows: Windows,
    origins: Tensor,
    share: slice = slice(None),
    actual: Windows | None = None,
    brief: bool = False,
    state: State | None = None,
    start: int = 0,
    ahead: int | None = None,
) -> Iterator[tuple[Tensor, Batch]]:
    """The forecasts from rising ``origins``, batch by batch. A model that carries its state reads every step.

    Args:
        model: The forecaster.
        windows: Its inputs.
        origins: The last steps that the forecasts read. Under a carried state they are consecutive.
        share: Picks one process's batches.
        actual: Gives the batches' targets, if those are not the model's inputs.
        brief: Starts a carried state one look-back before the first origin, which is cheaper but not exact.
        state: The state before step ``start``. It is updated in place.
        start: The first step that a carried state has not read.
        ahead: For a model that reads by season, only so many steps of each horizon, spaced from a varying start.
    """

    def cut(ends: Tensor, steps: int, outputs: int) -> Batch:
        chosen = None
        if ahead is not None:
            chosen = (ends[:, None] + torch.arange(ahead) * windows.horizon // ahead) % windows.horizon
        batch = windows.batch(ends, steps, outputs, chosen=chosen)
        batch = batch if actual is None else replace(batch, targets=actual.batch(ends, 1, outputs).targets)
        return batch.to(model.mean.device)

    if not model.carries_state:
        for some in origins.split(model.batch_size)[share]:
            batch = cut(some, model.steps, 1)
            yield model(batch)[0], batch
        return
    first, length, state = int(origins[0]), model.steps * model.batch_size, {} if state is None else state
    for begin in range(max(first + 1 - windows.lookback, 0) if brief else start, first, length):
        end = min(begin + length, first)
        state |= model(cut(torch.tensor([end - 1]), end - begin, 1), state)[1]
    chunks = origins.split(length)
    for index, chunk in enumerate(chunks):
        batch = cut(chunk[-1:], len(chunk), len(chunk))
        forecast, after = model(batch, state)
        state |= after
        if index in range(len(chunks))[share]:
            yield forecast, batch


@torch.no_grad()
def forecast_after(model: Forecaster, series: Series, state: State | None = None, start: int = 0) -> Tensor:
    """``[horizon, nodes, targets, 1 + quantiles]`` after the last step. The rest is as in ``forecasts``."""
    last = torch.tensor([len(series.times) - 1])
    ((output, _),) = forecasts(model, windows_of(model, series), last, state=state, start=start)
    return model.columns(output)[0, :, -1].transpose(0, 1).cpu()
