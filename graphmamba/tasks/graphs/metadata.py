"""What a saved model keeps of the static graphs that it was trained on."""

from dataclasses import fields
from typing import Any, Self

from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.encoding import Attribute, Columns, Encoding, Types
from data_pipelines.graphs.featurizers import Featurizer
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.split_record import SplitRecord
from graphmamba.tasks.objective.outputs import UNCALIBRATED, Calibration, Target
from graphmamba.validation import Settings


class StaticMetadata(Settings):
    """Most fields are those of the data and of its ``Encoding``. ``split`` is the data's ``record``."""

    in_channels: int
    channels: Columns
    edge_channels: Columns
    steps: int | None
    types: Types | None
    attributes: tuple[Attribute, ...]
    split: SplitRecord | None
    num_classes: int
    classes: tuple[str, ...] | tuple[int, ...] | None
    targets: tuple[Target, ...] | None
    serving: Calibration

    @classmethod
    def of(cls, data: LabelledGraph | LabelledGraphs, targets: tuple[Target, ...] | None, **more: Any) -> Self:
        known: dict[str, Any] = vars(data) | vars(data.encoding) | more
        known |= {"split": data.record, "targets": targets, "serving": UNCALIBRATED}
        known["several"] = data.y.dim() == 2 and targets is None
        if isinstance(data, LabelledGraphs):
            known |= {"in_channels": data.graphs.x.shape[-1]}
        else:
            known |= {"in_channels": data.x.shape[-1], "num_nodes": len(data.x)}
            known |= {"weighted": data.edge_weight is not None, "many_graphs": data.owner is not None}
        return cls(**{name: known[name] for name in cls.model_fields})

    @property
    def encoding(self) -> Encoding:
        return Encoding(**{x.name: vars(self)[x.name] for x in fields(Encoding) if x.name in vars(self)})

    def check_channels(self, x: Tensor) -> None:
        if x.shape[-1] != self.in_channels:
            raise DataError(f"x must be [nodes, {self.in_channels}] finite numbers; it is {list(x.shape)}.")


class GraphMetadata(StaticMetadata):
    """Of one graph, or of the union of ``many_graphs``. Unless it was ``weighted``, no other's weights are read.

    With ``several``, a node can have any number of the classes.
    """

    num_nodes: int
    unit_rows: bool
    weighted: bool
    many_graphs: bool
    names: tuple[str, ...] | None
    columns: Columns
    several: bool


class CollectionMetadata(StaticMetadata):
    """Of graphs with a label each. With ``several``, a graph can have any number of the classes."""

    several: bool
    featurizer: Featurizer | None
