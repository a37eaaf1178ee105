"""Makes a forecaster for a series: its split, its edges, its scalers and seasons, and where its weights start."""

import warnings
from typing import Any

import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.series.statistics import seasonal_means
from data_pipelines.tables.table import listed
from graphmamba.errors import SettingError
from graphmamba.tasks.forecast.choice import new_forecaster, with_history
from graphmamba.tasks.forecast.model import Forecaster
from graphmamba.tasks.forecast.new_nodes import copy_weights, places_in
from graphmamba.tasks.forecast.settings import ForecastSettings, Protocol
from graphmamba.tasks.series.inheritance import require_same_inputs
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.training import Setup


def describe_series(
    series: Series, protocol: Protocol, settings: ForecastSettings, ends: tuple[int, int], start: Forecaster | None
) -> SeriesMetadata:
    """``ends`` are those of training and of validation."""
    sizes = protocol.lookback, protocol.horizon
    metadata = SeriesMetadata.of(series, *ends, *sizes, settings.scale == "node", bool(settings.robust))
    if metadata.known and not metadata.clock.even:
        raise DataError("dataset.known needs a series with even steps, or the times of the horizon are not known.")
    return metadata if start is None else _inherited(metadata, start)


def build_forecaster(series: Series, metadata: SeriesMetadata, setup: Setup, train_end: int) -> Forecaster:
    """The weights are drawn, or are those of ``init_from``."""
    targets, start = series.num_targets, setup.init_from
    if metadata.num_edges is not None:  # they may have been derived since
        metadata = metadata.model_copy(update={"num_edges": len(series.edges.weight)})
    if start is None:
        metadata = with_history(metadata, series, setup.task, setup.model)
    model = new_forecaster(metadata, setup.task, setup.model)
    if metadata.num_edges is not None:
        model.edge_index.copy_(series.edges.index)
        model.edge_weight.copy_(series.edges.weight)
    if series.places is not None:
        model.static.copy_(series.places.features)
    seen, mean = series.values[:train_end, :, :targets].double(), metadata.scaler()[0][:, :targets]
    model.seasonal.mean, model.seasonal.without_fold = seasonal_means(
        seen, series.times[:train_end], metadata.clock, mean
    )
    if start is not None:
        _go_on_from(start, model, seen.isnan().all(2).all(0) | (train_end < (start.metadata.train_steps or 0)))
    model.make_unseen_typical()
    return model


def _inherited(metadata: SeriesMetadata, start: Forecaster) -> SeriesMetadata:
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
    changes["seen_until"] = max(filter(None, (metadata.seen_until, old.seen_until)), key=as_time, default=0.0)
    return metadata.model_copy(update=changes)


def as_time(time: Any) -> Any:
    """A time of a series, or one that was saved as text, in a form that compares with the other."""
    return pd.to_datetime(time, utc=True) if isinstance(time, str | pd.Timestamp) else time


def _go_on_from(start: Forecaster, model: Forecaster, keeps_seasons: torch.Tensor) -> None:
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
