"""The edges of a model's nodes, and of those that it was not trained on: new sensors, and places without one."""

from dataclasses import replace

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.edges import no_edges
from data_pipelines.series.series import Edges, Places, Series
from graphmamba.tasks.series.edges import edges_by_correlation, edges_by_distance, edges_from_nearest, edges_of
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.node_statistics import NodeStatistics
from graphmamba.tasks.series.settings import Protocol

NEIGHBOURS = 8  # of each node, where the config asks for no edges
MIN_CORRELATION = 0.1
UNLINKED = "no readings, and neither edges nor coordinates, so filled with the mean of all nodes"


def graph_of(seen: Series, protocol: Protocol) -> Edges:
    """Fixed edges without self-loops: as given or asked for, or else by distance, or else by correlation."""
    sensed, places = ~seen.values[:, :, : seen.num_targets].isnan().all(2).all(0), seen.places
    if len(seen.edges.weight):
        seen = replace(seen, edges=_both_ways(seen.edges, len(seen.nodes)))
    placed = 0
    if places is not None and places.coordinates is not None:
        # A place without readings has nothing to tell its neighbours.
        points = places.coordinates.where(sensed[:, None], torch.nan)
        seen, placed = replace(seen, places=replace(places, coordinates=points)), int(points.isfinite().all(1).sum())
    edges = edges_of(seen, protocol)
    if not (len(edges.weight) or protocol.derives_edges):
        if placed > 1:
            edges = edges_by_distance(seen.places, NEIGHBOURS, None)
        else:
            edges = edges_by_correlation(seen.values[:, :, 0], MIN_CORRELATION, NEIGHBOURS)
    return edges if places is None else _with_nearest(edges, places, sensed, ~sensed)


def with_new_nodes(
    statistics: NodeStatistics, metadata: ImputeMetadata, given: Edges, places: Places | None
) -> NodeStatistics:
    """With the further nodes of ``metadata``. Edges only lead into those, so no other estimate changes.

    ``given`` and ``places`` are of all nodes, the new ones last. A new node without given edges gets its nearest.
    """
    old, nodes = len(statistics.scale), len(metadata.nodes)
    edges = _both_ways(given, nodes) if len(given.weight) else no_edges()
    among = edges.index[:, (edges.index < old).all(0)]
    if (unknown := ~torch.isin(*(x[0] * nodes + x[1] for x in (among, statistics.edge_index)))).any():
        source, target = (metadata.nodes[x] for x in among[:, unknown][:, 0])
        raise DataError(
            f'The edges link "{source}" and "{target}", which were not linked in training. The model keeps the edges '
            "between its own nodes: give only those of new nodes, or train again with these."
        )
    if old == nodes:
        return statistics
    edges = Edges(edges.index[:, edges.index[1] >= old], edges.weight[edges.index[1] >= old])
    if places is not None and places.coordinates is not None:
        points, on_earth = places.coordinates.clone(), places.on_earth
        if metadata.coordinates and on_earth != metadata.on_earth:
            wanted = "latitude and longitude" if metadata.on_earth else "x and y"
            raise DataError(f"{places.source} has other coordinates than the model's nodes. Give {wanted}.")
        if metadata.coordinates:
            points[:old] = torch.tensor([x or [torch.nan] * 2 for x in metadata.coordinates], dtype=torch.float64)
        new = torch.arange(nodes) >= old
        sensed = torch.cat([statistics.familiar, torch.zeros(nodes - old, dtype=torch.bool)])
        edges = _with_nearest(edges, Places(places.source, places.features, points, on_earth), sensed, new)
    return statistics.with_nodes(nodes - old, edges)


def _with_nearest(edges: Edges, places: Places, sensed: Tensor, others: Tensor) -> Edges:
    """Each of ``others`` ``[nodes]`` that has a place and no edges gets some from the nearest of ``sensed``."""
    more = edges_from_nearest(places, sensed, others.index_fill(0, edges.index[1], False), NEIGHBOURS)
    return Edges(torch.cat([edges.index, more.index], 1), torch.cat([edges.weight, more.weight]))


def _both_ways(edges: Edges, nodes: int) -> Edges:
    """A reading tells as much of the node upstream as of the one downstream. Changing edges get their mean weight."""
    steps = 1 if edges.step is None else len(edges.step.unique())
    index, weight = torch.cat([edges.index, edges.index.flip(0)], 1), edges.weight.repeat(2) / (2 * steps)
    kept = (index[0] != index[1]) & (weight > 0)
    matrix = torch.sparse_coo_tensor(index[:, kept], weight[kept], (nodes, nodes), check_invariants=True).coalesce()
    return Edges(matrix.indices(), matrix.values())
