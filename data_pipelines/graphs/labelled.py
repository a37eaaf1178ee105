"""The one form that every static graph is brought into."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from data_pipelines.graphs.encoding import DEGREES, Encoding
from data_pipelines.graphs.scaling import Column
from data_pipelines.graphs.split_record import SplitRecord


@dataclass(frozen=True)
class LabelledGraph:
    """One graph whose nodes are to be labelled.

    Attributes:
        x: ``[nodes, channels]`` float32, as published, or ``[nodes, steps, channels]``.
        edge_index: ``[2, edges]``, sources then targets.
        y: ``[nodes]``, classes from 0; -1 where it is not known. For regression, ``[nodes, targets]`` float64.
        num_classes: The number of classes, or of targets.
        parts: The nodes of ``train``, ``val`` and ``test``.
        unit_rows: Whether a model should scale each row of features to sum to 1, as is usual for word counts.
        edge_weight: ``[edges]``, above 0; None where all are 1.
        names: What a user's files call the nodes, and ``classes`` the classes or targets; None for numbers.
        columns: How ``x`` was made from the columns of a user's table.
        encoding: How it was made from a PyG ``Data``. ``columns`` is empty if ``x`` holds the degrees.
        edge_attr: ``[edges, channels]`` float32.
        owner: ``[nodes]``, ascending: each node's graph, if this is the union of many.
        record: The split, as a saved model keeps it. For ``task=link``, that of the model which training starts from.
    """

    x: Tensor
    edge_index: Tensor
    y: Tensor
    num_classes: int
    parts: dict[str, Tensor]
    unit_rows: bool = False
    edge_weight: Tensor | None = None
    names: tuple[str, ...] | None = None
    classes: tuple[str, ...] | tuple[int, ...] | None = None
    columns: tuple[Column, ...] | None = None
    encoding: Encoding = field(default_factory=Encoding)
    edge_attr: Tensor | None = None
    owner: Tensor | None = None
    record: SplitRecord | None = None

    @property
    def has_degrees(self) -> bool:
        """Whether ``x`` starts with ``structural_features``."""
        return self.columns == () or self.encoding.channels == () or DEGREES in self.encoding.attributes

    def scaled_features(self) -> Tensor:
        """``x`` as a model reads it, with ``unit_rows`` applied."""
        return self.x / self.x.abs().sum(-1, keepdim=True).clamp(min=1e-12) if self.unit_rows else self.x

    def without_held_out_features(self) -> Self:
        """The missing-features protocol: validation and test nodes have zeros for features."""
        return replace(self, x=self.x.index_fill(0, torch.cat([self.parts["val"], self.parts["test"]]), 0))


def structural_features(edge_index: Tensor, nodes: int) -> Tensor:
    """For a graph that has no features: 1, and the logarithms of each node's degrees out and in."""
    degrees = torch.stack([ends.bincount(minlength=nodes) for ends in edge_index], 1)
    return torch.cat([torch.ones(nodes, 1), degrees.log1p()], 1)
