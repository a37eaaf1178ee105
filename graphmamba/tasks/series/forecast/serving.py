"""The one way in which a forecaster runs over a series: for scores, ``predict``, streams and backtests alike."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.series.edges import no_edges
from data_pipelines.series.series import Series
from graphmamba.nn.mamba import State
from graphmamba.tasks.series.forecast import intervals
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.rules import Rule, rule_forecasts
from graphmamba.tasks.series.forecast.windows import Batch, Windows
from graphmamba.tasks.series.metadata import steps_up_to


class Outputs(NamedTuple):
    """What ``Forecaster.forward`` gives for a batch, whose ``origins`` are ``[batch, outputs]``."""

    output: Tensor
    batch: Batch
    origins: Tensor


def windows_of(model: Forecaster, series: Series) -> Windows:
    """Over a series that is in the model's order. A model with fixed edges holds those itself."""
    metadata = model.metadata
    series = series if metadata.num_edges is None else replace(series, edges=no_edges())
    return Windows(series, metadata.clock, metadata.lookback, metadata.horizon, model.reader)


def outputs(
    model: Forecaster,
    windows: Windows,
    origins: Tensor,
    share: slice = slice(None),
    actual: Windows | None = None,
    brief: bool = False,
    state: State | None = None,
    start: int = 0,
    ahead: int | None = None,
    afresh: bool = False,
) -> Iterator[Outputs]:
    """The model's outputs from rising ``origins``, batch by batch. A model that carries its state reads every step.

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
        afresh: Carries no state, so that each forecast reads one look-back.
    """

    def cut(ends: Tensor, steps: int, outputs: int) -> Batch:
        chosen = None
        if ahead is not None:
            chosen = (ends[:, None] + torch.arange(ahead) * windows.horizon // ahead) % windows.horizon
        batch = windows.batch(ends, steps, outputs, chosen=chosen)
        if actual is not None:
            batch = replace(batch, targets=actual.batch(ends, 1, outputs, chosen=chosen).targets)
        return batch.to(model.mean.device)

    if afresh or not model.carries_state:
        for some in origins.split(model.serving_size)[share]:
            batch = cut(some, model.steps, 1)
            yield _blended(model, windows.series, Outputs(model(batch)[0], batch, some[:, None]))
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
            yield _blended(model, windows.series, Outputs(forecast, batch, chunk[None]))


def by_rules(
    model: Forecaster, series: Series, batch: Batch, origins: Tensor, rules: dict[str, Rule]
) -> dict[str, Tensor]:
    """The forecasts of ``rules`` and of the model's own references. One without a reading takes the last value."""
    found, metadata = model.references(batch), model.metadata
    blocks = rule_forecasts(series, metadata.clock, list(rules.values()), origins.flatten(), metadata.horizon)
    for name, parts in zip(rules, zip(*blocks, strict=True), strict=True):
        forecast = _by_node(torch.cat(parts).transpose(1, 2), origins).to(model.mean.device)
        found[name] = forecast.where(forecast.isfinite(), found["last_value"])
    return found


def _blended(model: Forecaster, series: Series, found: Outputs) -> Outputs:
    if not (blends := model.metadata.blends):
        return found
    point = own = model.point(found.output)
    simple = by_rules(model, series, found.batch, found.origins, {x.name: x.rule for x in blends if x.rule})
    for blend in blends:
        difference = simple[blend.name] - own
        if blend.reach is not None:
            new = (0, 0, 0, own.shape[1] - len(blend.reach))
            reach = F.pad(own.new_tensor(blend.reach), new, value=torch.inf if blend.new_nodes else 0)[:, None, None]
            difference = difference.clamp(-reach, reach)
        point = point + blend.share * difference
    return found._replace(output=torch.cat([point, found.output[..., point.shape[-1] :]], -1))


def _by_node(x: Tensor, origins: Tensor) -> Tensor:
    """From ``[origins, nodes, ...]`` to ``[batch, nodes, outputs, ...]``."""
    return x.unflatten(0, origins.shape).transpose(1, 2)


def signed(model: Forecaster, windows: Windows, origins: Tensor) -> Tensor:
    """What ``Bounds`` takes, for forecasts from ``origins`` ``[batch, outputs]``."""
    flags = windows.signed(origins.flatten(), model.forecast_steps)
    return _by_node(flags, origins)[:, :, :, None].to(model.mean.device)


def bounded(model: Forecaster, windows: Windows, found: Outputs) -> Tensor:
    """The output with its forecasts within the model's bounds."""
    point = model.bounds(model.point(found.output), signed(model, windows, found.origins))
    return torch.cat([point, found.output[..., point.shape[-1] :]], -1)


class RecentErrors:
    """Repeats the forecasts from earlier origins, to see how well their intervals have held.

    Forecasts that the model was trained on do not count, nor do those whose known values are not at hand.
    """

    def __init__(self, model: Forecaster, windows: Windows) -> None:
        self._model, self._windows = model, windows
        metadata = model.metadata
        self._first = max(steps_up_to(windows.series.times, metadata.trained_until), metadata.lookback) - 1
        self._needed: dict[int, Tensor] = {}

    @torch.no_grad()
    def stretch(self, origins: Tensor) -> Tensor:
        """For ``Quantiles``, from ``origins`` ``[batch, outputs]`` that rise from call to call."""
        model, horizon = self._model, self._model.metadata.horizon
        assert model.quantiles is not None
        lags = intervals.lags(horizon)
        earlier = origins.flatten() - lags[:, None]
        self._needed = {origin: x for origin, x in self._needed.items() if origin >= int(earlier.min())}
        lacking = [x for x in earlier.unique().tolist() if x >= self._first and x not in self._needed]
        for found in outputs(model, self._windows, torch.tensor(lacking), afresh=True) if lacking else ():
            targets = found.batch.targets
            if (known := found.batch.known) is not None:
                targets = targets.masked_fill(known[:, :, None, -horizon:].isnan().any(4, keepdim=True), torch.nan)
            errors = model.quantiles.scaled_errors(bounded(model, self._windows, found), targets)
            needed = model.quantiles.needed_stretch(errors).float().unflatten(0, targets.shape[:2])
            self._needed |= zip(found.origins[:, 0].tolist(), needed, strict=True)

        unknown = torch.full(
            (len(model.trained), horizon, model.metadata.num_targets, 2), torch.nan, device=model.mean.device
        )
        needed = torch.stack([self._needed.get(x, unknown) for x in earlier.flatten().tolist()])
        is_future = (torch.arange(1, horizon + 1) > lags[:, None])[:, None, None, :, None, None].to(needed.device)
        needed = needed.unflatten(0, earlier.shape).masked_fill(is_future, torch.nan)
        factor = intervals.stretch(needed, model.quantiles.outside, model.settings.adaptation)
        return _by_node(factor, origins)[:, :, :, None]


def forecasts(model: Forecaster, windows: Windows, origins: Tensor, **options: Any) -> Iterator[tuple[Tensor, Batch]]:
    """``[batch, nodes, outputs, horizon, targets, 1 + quantiles]`` as served. ``options`` are those of ``outputs``."""
    recent = RecentErrors(model, windows) if model.adapts else None
    for found in outputs(model, windows, origins, **options):
        stretch = None if recent is None else recent.stretch(found.origins)
        yield model.columns(found.output, signed(model, windows, found.origins), stretch), found.batch


@torch.no_grad()
def forecast_after(model: Forecaster, series: Series, state: State | None = None, start: int = 0) -> Tensor:
    """``[horizon, nodes, targets, 1 + quantiles]`` after the last step. The rest is as in ``outputs``."""
    last = torch.tensor([len(series.times) - 1])
    ((columns, _),) = forecasts(model, windows_of(model, series), last, state=state, start=start)
    return columns[0, :, -1].transpose(0, 1).cpu()
