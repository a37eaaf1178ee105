"""Tells the user of readings that lie far outside those of training, or seem stuck. All are used as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.faults import continues, is_far, is_wild, repeats
from data_pipelines.series.series import Series
from data_pipelines.series.times import future_times
from data_pipelines.tables.table import quote
from graphmamba.tasks.series.metadata import SeriesMetadata

NAMED = 3  # faults in one warning


def doubts(series: Series, metadata: SeriesMetadata, since: int = 0) -> list[str]:
    """Warnings about the readings and the known values from step ``since`` on."""
    (ordinary, known_ordinary), since = metadata.ordinary_ranges(), max(since, 0)
    values, times = series.values[since:], series.times[since:]
    messages = _far(values, ordinary, times, series.nodes, series.variables)
    if (known := series.known) is not None:
        times = times.append(future_times(series.times[-1], series.period, len(known.values) - len(series.times)))
        nodes = series.nodes if known.values.shape[1] > 1 else ()
        messages += _far(known.values[since:], known_ordinary, times, nodes, [x.name for x in known.columns])
    return messages + _stuck(series, metadata.longest_repeat, since)


def _far(values: Tensor, ordinary: Tensor, times: pd.Index, nodes: Sequence[str], names: Sequence[str]) -> list[str]:
    if not len(places := is_far(values, ordinary).nonzero()):
        return []
    latest = pd.DataFrame(places.numpy()).drop_duplicates([1, 2], keep="last").to_numpy()[::-1]
    shown = [
        f"{quote(nodes[node]) if nodes else 'the known values'} at {times[step]}: "
        f"{f'{names[variable]} ' * (len(names) > 1 or not nodes)}{float(values[step, node, variable]):.10g}"
        for step, node, variable in latest[:NAMED]
    ]
    more = f" and {len(places) - len(shown):,} more" * (len(places) > len(shown))
    return [
        f"Values far outside those of training: {'; '.join(shown)}{more}. They are used as they are. If one marks a "
        "gap, name it in dataset.missing_values."
    ]


def screened(
    series: Series, metadata: SeriesMetadata, robust: bool, train_end: int = 0, since: int = 0
) -> tuple[Series, list[str]]:
    """The series, with ``robust`` without its wild values; and warnings about the faults from step ``since`` on.

    A negative count is wild too. From ``train_end`` on, a value that continues the one before it is believed however
    far out it lies, so a forecast follows growth and a new level. No later step has a say in that.
    """
    (ordinary, known_ordinary), values = metadata.ordinary_ranges(), series.values
    negative = (values < 0) & torch.tensor(metadata.counts or [False])
    wild = is_wild(values, ordinary) | negative
    for node in wild.any(2).any(0).nonzero()[:, 0]:
        edges = ordinary[:, node].where(~negative[:, node, None], 0).transpose(0, 1)  # [2, steps, variables]
        wild[train_end:, node] &= ~continues(values[:, node], edges)[train_end:]
    messages = _wild(values, wild, series.times, series.nodes, series.variables, robust, since)
    messages += _stuck(series, metadata.longest_repeat, since)
    if robust and wild.any():
        series = replace(series, values=values.masked_fill(wild, torch.nan))
    if (known := series.known) is not None:
        wild = is_wild(known.values, known_ordinary) & ~continues(known.values, known_ordinary)
        times = series.times.append(future_times(series.times[-1], series.period, len(wild) - len(series.times)))
        nodes = series.nodes if wild.shape[1] > 1 else ()
        messages += _wild(known.values, wild, times, nodes, [x.name for x in known.columns], robust, since)
        if robust and wild.any():
            series = replace(series, known=replace(known, values=known.values.masked_fill(wild, torch.nan)))
    return series, messages


def _wild(
    values: Tensor, wild: Tensor, times: pd.Index, nodes: Sequence[str], names: Sequence[str], hidden: bool, since: int
) -> list[str]:
    places = wild[since:].nonzero() + torch.tensor([since, 0, 0])
    if not len(places):
        return []
    latest = pd.DataFrame(places.numpy()).drop_duplicates([1, 2], keep="last").to_numpy()[::-1]
    shown = [
        f"{quote(nodes[node]) if nodes else 'the known values'} at {times[step]}: "
        f"{f'{names[variable]} ' * (len(names) > 1 or not nodes)}{float(values[step, node, variable]):.10g}"
        for step, node, variable in latest[:NAMED]
    ]
    more = f" and {len(places) - len(shown):,} more" * (len(places) > len(shown))
    fate = "The model reads them as missing." if hidden else "The model reads them as they are."
    return [
        f"Values far outside those of training: {'; '.join(shown)}{more}. {fate} If one marks a gap, name it in "
        "dataset.missing_values, which keeps it out of the scores too."
    ]


def _stuck(series: Series, longest: Sequence[int], since: int) -> list[str]:
    found = []
    for node, column, limit in zip(series.nodes, series.values[:, :, 0].numpy().T, longest, strict=False):
        starts, lengths = repeats(column)
        if len(runs := np.flatnonzero((lengths > limit) & (starts + lengths > since))):
            start, length = starts[runs[-1]], lengths[runs[-1]]
            found.append(f"{quote(node)} reads {column[start]:.10g} for {length:,} steps from {series.times[start]}")
    more = f", and so do {len(found) - NAMED:,} other nodes" * (len(found) > NAMED)
    return [f"A sensor may be stuck: {'; '.join(found[:NAMED])}{more}. Its readings are used as they are."] * bool(
        found
    )
