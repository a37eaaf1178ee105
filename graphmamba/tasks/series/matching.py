"""The check of new data against the series that a model was trained on."""

from dataclasses import replace

import pandas as pd
import torch

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.series import Series
from data_pipelines.series.times import grid_steps
from data_pipelines.tables.table import fold
from graphmamba.tasks.series.metadata import SeriesMetadata


def aligned(series: Series, metadata: SeriesMetadata, name: str) -> Series:
    """``series`` with the model's nodes and variables, matched by name. An absent node has missing readings."""
    places = pd.Index(metadata.nodes).get_indexer(pd.Index(series.nodes))
    if (places < 0).any():
        node = series.nodes[int(places.argmin())]
        raise DataError(
            f'{name} has node "{node}", which the model was not trained on.{did_you_mean(node, metadata.nodes)}'
        )
    if metadata.clock.even and grid_steps(series.times, metadata.clock.period) is None:
        raise DataError(f"{name} has times that are not a whole number of steps of {metadata.clock.period} apart.")
    if metadata.clock.timezone is None and getattr(series.times, "tz", None) is not None:
        raise DataError(
            f"{name} has times with a zone or an offset, and the training table had none. Give local times."
        )
    if metadata.num_edges is None and series.edges.step is None:
        raise DataError("This model's edges change with time. Give edges=<file> with source, target and time.")

    values = torch.full((len(series.times), len(metadata.nodes), len(metadata.variables)), torch.nan)
    given = {fold(variable): index for index, variable in enumerate(series.variables)}
    spare = given.keys() - set(map(fold, metadata.variables))
    if fold(metadata.variables[0]) not in given and len(spare) == 1 and "value" in (*spare, metadata.variables[0]):
        given[fold(metadata.variables[0])] = given[spare.pop()]  # a wide table does not name its variable
    for index, variable in enumerate(metadata.variables):
        if fold(variable) in given:
            values[:, places, index] = series.values[:, :, given[fold(variable)]]
        elif metadata.past_targets or index >= metadata.num_targets:
            hint, way = did_you_mean(variable, series.variables), " Add it there, or give it with past=<file>."
            raise DataError(f'{name} lacks the variable "{variable}", which the model reads.{hint or way}')
    edges = replace(series.edges, index=torch.from_numpy(places)[series.edges.index])
    nodes, variables = tuple(metadata.nodes), tuple(metadata.variables)
    return Series(
        values, nodes, variables, metadata.num_targets, series.times, series.period, edges, metadata.past_targets
    )
