"""Nodes that a model was not trained on: new sensors, and places without one."""

import torch

from data_pipelines.errors import DataError
from data_pipelines.series.edges import no_edges
from data_pipelines.series.series import Edges, Places
from graphmamba.tasks.series.impute.building import both_ways, with_nearest
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.sensors import Sensors


def linked(sensors: Sensors, metadata: ImputeMetadata, given: Edges, places: Places | None) -> Sensors:
    """``sensors`` with the further nodes of ``metadata``. Edges only lead into those, so no other estimate changes.

    ``given`` and ``places`` are of all nodes, the new ones last. A new node without given edges gets its nearest.
    """
    old, nodes = len(sensors.scale), len(metadata.nodes)
    edges = both_ways(given, nodes) if len(given.weight) else no_edges()
    among = edges.index[:, (edges.index < old).all(0)]
    if (unknown := ~torch.isin(*(x[0] * nodes + x[1] for x in (among, sensors.edge_index)))).any():
        source, target = (metadata.nodes[x] for x in among[:, unknown][:, 0])
        raise DataError(
            f'The edges link "{source}" and "{target}", which were not linked in training. The model keeps the edges '
            "between its own nodes: give only those of new nodes, or train again with these."
        )
    if old == nodes:
        return sensors
    edges = Edges(edges.index[:, edges.index[1] >= old], edges.weight[edges.index[1] >= old])
    if places is not None and places.coordinates is not None:
        points, on_earth = places.coordinates.clone(), places.on_earth
        if metadata.coordinates and on_earth != metadata.on_earth:
            wanted = "latitude and longitude" if metadata.on_earth else "x and y"
            raise DataError(f"{places.source} has other coordinates than the model's nodes. Give {wanted}.")
        if metadata.coordinates:
            points[:old] = torch.tensor([x or [torch.nan] * 2 for x in metadata.coordinates], dtype=torch.float64)
        new = torch.arange(nodes) >= old
        sensed = torch.cat([sensors.familiar, torch.zeros(nodes - old, dtype=torch.bool)])
        edges = with_nearest(edges, Places(places.source, places.features, points, on_earth), sensed, new)
    return sensors.with_nodes(nodes - old, edges)
