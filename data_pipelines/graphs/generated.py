"""Built-in graphs that need no download."""

import torch

from data_pipelines.errors import DataError
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.splits import stratified_split

MAX_NODES, MAX_EDGES = 20_000_000, 200_000_000
HOMOPHILY = 0.7
SIGNAL = 0.2
NOISE = 0.1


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


def far_labels(distance: int = 8, paths: int = 600, classes: int = 4, channels: int = 4) -> LabelledGraph:
    """Paths of ``distance`` edges. One end is labelled with the class that the other end shows, one-hot.

    No other node says anything of it, and all have ``channels`` of noise. A model that sees fewer than ``distance``
    hops is therefore at chance. Paths are split 60 / 20 / 20 %.
    """
    nodes = paths * (distance + 1)
    if distance < 1 or classes < 2 or channels < 0 or paths < 5 * classes or nodes > MAX_NODES:
        raise DataError(
            "dataset=far_labels needs a distance of 1 or more, 2 classes or more, 5 paths per class or more, "
            f"and no more than {MAX_NODES:,} nodes."
        )
    path = torch.arange(nodes).view(paths, distance + 1)
    label = torch.arange(paths) % classes
    y, shown = torch.full((nodes,), -1), torch.zeros(nodes, classes)
    y[path[:, 0]], shown[path[:, -1], label] = label, 1
    noise = NOISE * torch.randn(nodes, channels, generator=torch.Generator().manual_seed(0))
    edges = torch.stack([path[:, :-1].flatten(), path[:, 1:].flatten()])
    parts = stratified_split(y, 0, "dataset=far_labels")
    return LabelledGraph(torch.cat([shown, noise], 1), torch.cat([edges, edges.flip(0)], 1), y, classes, parts)
