"""Between a user's tables and a trained forecaster's order of nodes and variables."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.covariates import Sources, check_horizon, with_known
from data_pipelines.series.series import Series
from data_pipelines.series.times import future_times, grid_steps
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import fold, listed
from graphmamba.models.forecast.facts import SeriesFacts
from graphmamba.models.forecast.forecaster import Forecaster
from graphmamba.models.forecast.newcomers import with_nodes


def welcoming(model: Forecaster, series: Series, name: str) -> Forecaster:
    """The model with those nodes of ``series`` that it lacks."""
    nodes, given = set(model.facts.nodes), set(series.nodes)
    if not (new := [node for node in series.nodes if node not in nodes]):
        return model
    hint = did_you_mean(new[0], nodes - given)
    if len(new) == len(given) > 1:
        raise DataError(f'{name} has none of the nodes that the model was trained on, but "{new[0]}".{hint}')
    warnings.warn(
        f"{name} has {listed(new)}, which the model was not trained on.{hint} A new node is forecast as a typical one, "
        "scaled to its own readings.",
        stacklevel=4,
    )
    return with_nodes(model, new)


def knowing(
    series: Series,
    model: Forecaster,
    known: Sources | None,
    format: TableFormat,
    sentinels: Sequence[float],
    heard: Tensor,
) -> Series:
    """``series`` with the known values that the model reads. Nodes that are silent or new may lack theirs."""
    facts = model.facts
    if not facts.known:
        if known is not None:
            raise DataError("This model was trained without known values. Leave known out.")
        return series
    if known is None:
        names = listed([column.name for column in facts.known])
        raise DataError(f"This model reads known values: {names}. Give them through the horizon, with known=<file>.")
    series = with_known(series, known, facts.horizon, format, sentinels, facts.known)
    check_horizon(series, facts.horizon, heard & model.trained)
    if series.known is not None and series.known.values[-facts.horizon - 1].isnan().all(0).any():
        warnings.warn(
            f"The known values do not cover {series.times[-1]}, the last step of the readings, so the forecast is "
            f"poorer than it could be. Give them from {model.steps} steps before the horizon.",
            stacklevel=4,
        )
    return series


def aligned(series: Series, facts: SeriesFacts, name: str) -> Series:
    """``series`` with the model's nodes and variables, matched by name. An absent node has missing readings."""
    places = pd.Index(facts.nodes).get_indexer(pd.Index(series.nodes))
    if (places < 0).any():
        node = series.nodes[int(places.argmin())]
        raise DataError(
            f'{name} has node "{node}", which the model was not trained on.{did_you_mean(node, facts.nodes)}'
        )
    if facts.clock.even and grid_steps(series.times, facts.clock.period) is None:
        raise DataError(f"{name} has times that are not a whole number of steps of {facts.clock.period} apart.")
    if facts.clock.timezone is None and getattr(series.times, "tz", None) is not None:
        raise DataError(
            f"{name} has times with a zone or an offset, and the training table had none. Give local times."
        )
    if facts.num_edges is None and series.edges.step is None:
        raise DataError("This model's edges change with time. Give edges=<file> with source, target and time.")

    values = torch.full((len(series.times), len(facts.nodes), len(facts.variables)), torch.nan)
    given = {fold(variable): index for index, variable in enumerate(series.variables)}
    spare = given.keys() - set(map(fold, facts.variables))
    if fold(facts.variables[0]) not in given and len(spare) == 1 and "value" in (*spare, facts.variables[0]):
        given[fold(facts.variables[0])] = given[spare.pop()]  # a wide table does not name its variable
    for index, variable in enumerate(facts.variables):
        if fold(variable) in given:
            values[:, places, index] = series.values[:, :, given[fold(variable)]]
        elif facts.past_targets or index >= facts.num_targets:
            hint, way = did_you_mean(variable, series.variables), " Add it there, or give it with past=<file>."
            raise DataError(f'{name} lacks the variable "{variable}", which the model reads.{hint or way}')
    edges = replace(series.edges, index=torch.from_numpy(places)[series.edges.index])
    nodes, variables = tuple(facts.nodes), tuple(facts.variables)
    return Series(values, nodes, variables, facts.num_targets, series.times, series.period, edges, facts.past_targets)


def forecast_table(model: Forecaster, series: Series, forecast: Tensor) -> pd.DataFrame:
    """``forecast`` ``[horizon, nodes, targets, 1 + quantiles]``, which follows the last step of ``series``."""
    times = future_times(series.times[-1], model.facts.clock.period, model.facts.horizon)
    return long_table(model.facts, times, forecast, model.column_names)


def long_table(facts: SeriesFacts, times: pd.Index, values: Tensor, names: Sequence[str]) -> pd.DataFrame:
    """``values`` ``[times, nodes, targets, names]`` as a row for each time, node and variable."""
    levels = {"time": times, "node": facts.nodes, "variable": facts.variables[: facts.num_targets]}
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    table[list(names)] = values.flatten(0, 2).numpy()
    return table if facts.num_targets > 1 else table.drop(columns="variable")
