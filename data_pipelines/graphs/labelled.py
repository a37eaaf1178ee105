"""The one form that every static graph is brought into."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class LabelledGraph:
    """One graph whose nodes are to be classified.

    Attributes:
        x: ``[nodes, channels]`` float32, as published.
        edge_index: ``[2, edges]``, sources then targets.
        y: ``[nodes]``, classes from 0.
        num_classes: The number of classes.
        parts: The nodes of ``train``, ``val`` and ``test``.
        unit_rows: Whether a model should scale each row of features to sum to 1, as is usual for word counts.
    """

    x: Tensor
    edge_index: Tensor
    y: Tensor
    num_classes: int
    parts: dict[str, Tensor]
    unit_rows: bool = False
