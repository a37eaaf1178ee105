"""How a user's tables or PyG objects became a model's inputs, so that later ones are read alike."""

from dataclasses import dataclass
from typing import Any, Protocol

from data_pipelines.graphs.featurizers import Featurizer
from data_pipelines.graphs.scaling import Column

Columns = tuple[Column, ...] | None


@dataclass(frozen=True)
class Types:
    """The types of a ``HeteroData``, each with the width of its own features. That of the labelled nodes is first."""

    nodes: tuple[tuple[str, int], ...]
    edges: tuple[tuple[tuple[str, str, str], int], ...]


@dataclass(frozen=True)
class Attribute:
    """A tensor that is read beside ``x`` or ``edge_attr``. One of ``categories`` becomes a flag for each."""

    name: str
    width: int
    node_type: str | None = None
    categories: tuple[int, ...] | None = None

    @property
    def of_edges(self) -> bool:
        return self.name == "edge_type"


DEGREES = Attribute("degrees", 3)  # in place of a missing x


@dataclass(frozen=True)
class Encoding:
    """What a saved model keeps of it.

    Attributes:
        channels: How ``x`` is scaled. Empty if the degrees take its place; None if it is read as it is.
        edge_channels: How ``edge_attr`` is scaled; None if it is not read.
        steps: The length of the time axis of ``x``, if it has one.
        types: None unless the graphs are ``HeteroData``.
        attributes: Those whose channels follow ``x``, or come before ``edge_attr``.
        columns: Those of a table of nodes, in place of all the others. Empty if the degrees take their place.
        featurizer: What is read of atoms and bonds, if the graphs are made from SMILES.
    """

    channels: Columns = None
    edge_channels: Columns = None
    steps: int | None = None
    types: Types | None = None
    attributes: tuple[Attribute, ...] = ()
    columns: Columns = None
    featurizer: Featurizer | None = None

    @property
    def has_degrees(self) -> bool:
        """Whether ``x`` starts with ``structural_features``."""
        return self.columns == () or self.channels == () or DEGREES in self.attributes


class Trained(Protocol):
    """What a reader asks of the model that training starts from. ``targets`` is None unless it predicts quantities."""

    targets: Any

    @property
    def encoding(self) -> Encoding: ...
