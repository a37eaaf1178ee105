"""Makes a forecaster for a series: its split, its edges, its scalers and seasons, and where its weights start."""

import warnings
from typing import Any

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.tables.table import listed
from graphmamba.errors import SettingError
from graphmamba.tasks.series.forecast.choice import new_forecaster, with_history
from graphmamba.tasks.series.forecast.metadata import ForecastMetadata
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.new_nodes import copy_weights, places_in
from graphmamba.tasks.series.forecast.settings import ForecastSettings, Protocol
from graphmamba.tasks.series.inheritance import require_same_inputs
from graphmamba.tasks.series.metadata import as_time
from graphmamba.tasks.series.statistics import seasonal_means
from graphmamba.tasks.training.task import Setup

INTERMITTENT = 1 / 3  # the share of zeros, each weighted by the seasonal mean


def describe_series(
    series: Series, protocol: Protocol, settings: ForecastSettings, ends: tuple[int, int], start: Forecaster | None
) -> ForecastMetadata:
    """``ends`` are those of training and of validation."""
    sizes = protocol.lookback, protocol.horizon
    metadata = ForecastMetadata.of(series, *ends, *sizes, settings.scale == "node", settings.robust)
    if metadata.known and not metadata.clock.even:
        raise DataError("dataset.known needs a series with even steps, or the times of the horizon are not known.")
    last = series.times[ends[0] - 1]
    until = last.isoformat() if isinstance(last, pd.Timestamp) else float(last)
    metadata = metadata.model_copy(update={"trained_until": until})
    return metadata if start is None else _inherited(metadata, start)


def build_forecaster(
    series: Series, metadata: ForecastMetadata, setup: Setup, train_end: int, places: Tensor
) -> Forecaster:
    """The weights are those of ``init_from``, or are drawn. Each node then gets those at its ``places``."""
    targets, start = series.num_targets, setup.init_from
    if metadata.num_edges is not None:  # they may have been derived since
        metadata = metadata.model_copy(update={"num_edges": len(series.edges.weight)})
    seen, mean = series.values[:train_end, :, :targets].double(), metadata.scaler()[0][:, :targets]
    means = seasonal_means(seen, series.times[:train_end], metadata.clock, mean)
    if setup.task.loss == "auto":
        expected = means[0][metadata.clock.season(series.times[:train_end])]
        metadata = metadata.model_copy(update={"intermittent": _intermittent(seen, expected)})
    if start is None:
        metadata = with_history(metadata, series, setup.task, setup.model)
    model = new_forecaster(metadata, setup.task, setup.model)
    if model.node_embedding is not None:
        model.node_embedding.data = model.node_embedding.data[places]
    if metadata.num_edges is not None:
        model.edge_index.copy_(series.edges.index)
        model.edge_weight.copy_(series.edges.weight)
    if series.places is not None:
        model.static.copy_(series.places.features)
    model.seasonal.mean, model.seasonal.without_fold = means
    if start is not None:
        _go_on_from(start, model, seen.isnan().all(2).all(0) | (train_end < (start.metadata.train_steps or 0)))
    model.make_unseen_typical()
    return model


def _intermittent(seen: Tensor, expected: Tensor) -> list[list[bool]]:
    """Which series are often zero when their seasonal mean is not. Their median would foretell next to nothing.

    Zeros that the season explains, such as a solar panel's nights, do not count.
    """
    missed, volume = ((expected * x).sum(0) for x in (seen == 0, seen.isfinite()))
    flags = (missed > INTERMITTENT * volume) & ~(seen < 0).any(0)
    return flags.tolist() if flags.any() else []


def _inherited(metadata: ForecastMetadata, start: Forecaster) -> ForecastMetadata:
    """The weights depend on the calendar and the scalers, so those stay for the nodes that ``start`` knows."""
    old = start.metadata
    require_same_inputs(old, metadata)
    places = places_in(start, metadata.nodes).tolist()
    if max(places) < 0:
        warnings.warn(f"The model of init_from knows none of the nodes. It has {listed(old.nodes)}.", stacklevel=2)
    changes: dict[str, Any] = {
        key: [
            getattr(old, key)[place] if place >= 0 else own
            for place, own in zip(places, getattr(metadata, key), strict=True)
        ]
        for key in ("mean", "deviation")
    }
    known = {node for node, place in zip(metadata.nodes, places, strict=True) if place >= 0}
    changes |= {
        key: getattr(old, key) for key in ("clock", "known_mean", "known_deviation", "seasons", "multiplicative")
    }
    changes["day_first"] = old.day_first if metadata.day_first is None else metadata.day_first
    changes["unseen"] = [node for node in metadata.unseen if node not in known]
    changes["train_steps"] = max(metadata.train_steps or 0, old.train_steps or 0)
    for key in ("seen_until", "trained_until"):
        changes[key] = max(filter(None, (getattr(metadata, key), getattr(old, key))), key=as_time, default=0.0)
    return metadata.model_copy(update=changes)


def _go_on_from(start: Forecaster, model: Forecaster, keeps_seasons: Tensor) -> None:
    """A node keeps its old seasonal means if the new training period is shorter, or has none of its readings."""
    try:
        copy_weights(start, model)
    except (KeyError, RuntimeError) as error:
        raise SettingError(
            "The model of init_from has another shape. Leave out the model.* and task.* settings that change it."
        ) from error
    places = places_in(start, model.metadata.nodes)
    kept = keeps_seasons & (places >= 0)
    model.seasonal.mean[:, kept] = model.seasonal.without_fold[:, :, kept] = start.seasonal.mean[:, places[kept]]
