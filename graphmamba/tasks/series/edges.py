"""Edges for a series that comes without a table of them."""

import warnings
from dataclasses import replace

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from data_pipelines.series.node_order import reordered
from data_pipelines.series.series import Edges, Series
from graphmamba.errors import SettingError
from graphmamba.tasks.series.derived_edges import edges_by_correlation, edges_by_distance
from graphmamba.validation import Settings


class EdgeRules(Settings):
    """The keys of a data set's config that say how edges are made."""

    neighbours: PositiveInt | None = None
    radius: PositiveFloat | None = None
    correlation: float | None = Field(default=None, gt=0, le=1)


def with_derived_edges(series: Series, protocol: EdgeRules, train_end: int, order: Tensor | None = None) -> Series:
    """``order`` ranks the nodes, to decide between those that are equally near or alike."""
    if not (protocol.neighbours or protocol.radius or protocol.correlation):
        return series
    if len(series.edges.weight) or (protocol.radius and protocol.correlation):
        raise SettingError("Edges come from a table, from distances, or from dataset.correlation. Choose one.")
    if order is not None:
        edges = with_derived_edges(reordered(series, order), protocol, train_end).edges
        index = order[edges.index]
        by_target = (index[1] * len(order) + index[0]).argsort()
        return replace(series, edges=Edges(index[:, by_target], edges.weight[by_target]))
    if protocol.correlation:
        edges = edges_by_correlation(series.values[:train_end, :, 0], protocol.correlation, protocol.neighbours)
    else:
        edges = edges_by_distance(series.places, protocol.neighbours, protocol.radius)
    if not len(edges.weight):
        warnings.warn("No two nodes are near or alike enough for an edge, so each is read alone.", stacklevel=2)
    return replace(series, edges=edges)
