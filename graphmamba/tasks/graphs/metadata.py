"""What a model keeps of the static graph that it was trained on."""

from typing import Any, Self

from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.scaling import Column
from graphmamba.tasks.graphs.inputs import Encoded
from graphmamba.tasks.objective.outputs import Target


class GraphMetadata(Encoded):
    """What a model keeps of the one graph that it was trained on. Most fields are those of ``LabelledGraph``.

    Unless that graph was ``weighted``, no other's weights are read.
    """

    num_nodes: int
    num_classes: int
    unit_rows: bool
    weighted: bool = False
    many_graphs: bool = False
    names: tuple[str, ...] | None = None
    classes: tuple[str, ...] | tuple[int, ...] | None = None
    columns: tuple[Column, ...] | None = None
    targets: tuple[Target, ...] | None = None

    @classmethod
    def of(cls, data: LabelledGraph, targets: tuple[Target, ...] | None = None) -> Self:
        keys = "num_classes", "unit_rows", "names", "classes", "columns"
        kept: dict[str, Any] = {key: getattr(data, key) for key in keys} | vars(data.encoding) | {"targets": targets}
        kept |= {"split": data.record, "many_graphs": data.owner is not None}
        return cls(
            num_nodes=data.x.shape[0], in_channels=data.x.shape[-1], weighted=data.edge_weight is not None, **kept
        )
