"""A built-in graph that needs no download."""

import torch

from data_pipelines.errors import DataError
from data_pipelines.graphs.labelled import LabelledGraph

MAX_NODES, MAX_EDGES = 20_000_000, 200_000_000
HOMOPHILY = 0.7
SIGNAL = 0.2


def communities(nodes: int = 1000, edges: int = 6000, classes: int = 4, channels: int = 32) -> LabelledGraph:
    """Noisy features and edges that mostly stay within a class, so neighbours tell more than a node alone.

    The graph is the same for every seed. Nodes are split 10 / 20 / 70 %.
    """
    if classes < 2 or channels < 1 or not 10 * classes <= nodes <= MAX_NODES or not 0 <= edges <= MAX_EDGES:
        raise DataError(
            f"A generated graph needs 2 classes or more, 1 channel or more, from 10 nodes per class to "
            f"{MAX_NODES:,} nodes, and from 0 to {MAX_EDGES:,} edges."
        )
    random = torch.Generator().manual_seed(0)
    y = torch.arange(nodes) % classes
    x = torch.randn(nodes, channels, generator=random) + SIGNAL * torch.randn(classes, channels, generator=random)[y]

    sources, anywhere = torch.randint(nodes, (2, edges // 2), generator=random)
    same_class = y[sources] + classes * torch.randint(nodes // classes, sources.shape, generator=random)
    targets = same_class.where(torch.rand(sources.shape, generator=random) < HOMOPHILY, anywhere)
    edge_index = torch.stack([torch.cat([sources, targets]), torch.cat([targets, sources])])

    train, val, test = torch.randperm(nodes, generator=random).tensor_split([nodes // 10, nodes * 3 // 10])
    return LabelledGraph(x, edge_index, y, classes, {"train": train, "val": val, "test": test})
