"""Between a user's tables and a trained forecaster's order of nodes and variables."""

import warnings

import pandas as pd
from torch import Tensor

from data_pipelines.errors import did_you_mean
from data_pipelines.series.covariates import check_horizon
from data_pipelines.series.series import Series
from data_pipelines.series.times import future_times
from data_pipelines.tables.table import listed
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.new_nodes import with_nodes
from graphmamba.tasks.series.tables import long_table


def with_new_nodes(model: Forecaster, series: Series, name: str) -> Forecaster:
    """The model with those nodes of ``series`` that it lacks."""
    nodes, given = set(model.metadata.nodes), set(series.nodes)
    if not (new := [node for node in series.nodes if node not in nodes]):
        return model
    hint = did_you_mean(new[0], nodes - given)
    warnings.warn(
        f"{name} has {listed(new)}, which the model was not trained on.{hint} A new node is forecast as a typical one, "
        "scaled to its own readings.",
        stacklevel=4,
    )
    return with_nodes(model, new)


def check_known(series: Series, model: Forecaster, reporting: Tensor) -> None:
    """The known values must reach through the horizon. Nodes that are silent or new may lack theirs."""
    if series.known is None:
        return
    check_horizon(series, model.metadata.horizon, reporting & model.trained.cpu())
    lacking = series.known.values[: len(series.times)].isnan().all(1).any(1)
    wanted = model.input_steps if model.metadata.seasons else model.steps
    if lacking[-1]:
        warnings.warn(
            f"The known values do not cover {series.times[-1]}, the last step of the readings, so the forecast is "
            f"poorer than it could be. Give them from {wanted:,} steps before the horizon.",
            stacklevel=4,
        )
    elif model.metadata.seasons and lacking[-wanted:].float().mean() > 0.5:
        warnings.warn(
            "The known values cover under half of the earlier steps that the model compares the horizon with, so the "
            f"forecast is poorer than it could be. Give them from {wanted:,} steps before the horizon.",
            stacklevel=4,
        )


def warn_of_doubts(series: Series, model: Forecaster, since: int) -> None:
    """Of far or stuck readings from step ``since`` on."""
    for message in doubts(series, model.metadata, since):
        warnings.warn(message, stacklevel=4)


def forecast_table(model: Forecaster, series: Series, forecast: Tensor) -> pd.DataFrame:
    """``forecast`` ``[horizon, nodes, targets, 1 + quantiles]``, which follows the last step of ``series``."""
    times = future_times(series.times[-1], model.metadata.clock.period, model.metadata.horizon)
    return long_table(model.metadata, times, forecast, model.column_names)
