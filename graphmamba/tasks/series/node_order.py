"""Orders a table's nodes by what training sees of them.

A node's place decides the random numbers that it gets, and which of two equally near nodes is its neighbour. With the
places taken from the names, renaming a node would change every result.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from data_pipelines.series.series import Series


def order_by_readings(series: Series, seen: Tensor) -> Tensor:
    """``[nodes]``, from the values ``seen``. Nodes without readings go by their places, and then by their edges."""
    ramp = torch.arange(len(seen))[:, None, None]
    keys = [seen.double().nanmean(0), (seen.double() * ramp).nansum(0)]
    if (places := series.places) is not None:
        keys += [x.double() for x in (places.coordinates, places.features) if x is not None]
    own, index = keys[0][:, 0].nan_to_num(0), series.edges.index
    for start, end in (index, index.flip(0)):
        keys.append(torch.zeros_like(own).index_add(0, end, own[start] * series.edges.weight)[:, None])
    return torch.from_numpy(np.lexsort(torch.cat(keys, 1).flip(1).T.numpy()))


def reordered(series: Series, order: Tensor) -> Series:
    known, places = series.known, series.places
    if known is not None and known.values.shape[1] > 1:
        known = replace(known, values=known.values[:, order])
    if places is not None:
        coordinates = None if places.coordinates is None else places.coordinates[order]
        places = replace(places, features=places.features[order], coordinates=coordinates)
    edges = replace(series.edges, index=order.argsort()[series.edges.index])
    nodes = tuple(series.nodes[place] for place in order.tolist())
    return replace(series, values=series.values[:, order], nodes=nodes, edges=edges, known=known, places=places)
