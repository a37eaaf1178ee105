"""Between a user's tables and a trained forecaster's order of nodes and variables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.series import Series
from data_pipelines.series.times import future_times, grid_steps
from data_pipelines.tables.table import fold
from graphmamba.models.forecaster import SeriesFacts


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
    if len(facts.variables) == len(given) == 1 and "value" in (*given, *facts.variables):
        given = {fold(facts.variables[0]): 0}  # a wide table does not name its variable
    for index, variable in enumerate(facts.variables):
        if fold(variable) in given:
            values[:, places, index] = series.values[:, :, given[fold(variable)]]
        elif facts.past_targets or index >= facts.num_targets:
            hint = did_you_mean(variable, series.variables)
            raise DataError(f'{name} lacks the variable "{variable}", which the model reads.{hint}')
    edges = replace(series.edges, index=torch.from_numpy(places)[series.edges.index])
    nodes, variables = tuple(facts.nodes), tuple(facts.variables)
    return Series(values, nodes, variables, facts.num_targets, series.times, series.period, edges, facts.past_targets)


def forecast_table(facts: SeriesFacts, series: Series, forecast: Tensor) -> pd.DataFrame:
    """``forecast`` ``[horizon, nodes, targets]``, which follows the last step of ``series``, as a long table."""
    levels = {
        "time": future_times(series.times[-1], facts.clock.period, facts.horizon),
        "node": facts.nodes,
        "variable": facts.variables[: facts.num_targets],
    }
    table = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(index=False)
    table["forecast"] = np.ravel(forecast.numpy())
    return table if facts.num_targets > 1 else table.drop(columns="variable")
