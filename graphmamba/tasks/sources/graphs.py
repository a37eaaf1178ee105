"""The data sets of one static graph."""

from functools import partial
from typing import Any

from data_pipelines.graphs.columns import MissingLabels
from data_pipelines.graphs.generated import communities, far_labels
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.npz import npz_graph
from data_pipelines.graphs.planetoid import planetoid
from data_pipelines.graphs.pyg import from_data
from data_pipelines.graphs.user_files import read_graph
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError
from graphmamba.tasks.sources.loading import Stage

NOT_FROM_PYTHON = "dataset=pyg is for graphmamba.fit. Use dataset=graph_csv for files."


def _tables(
    labelled: bool,
    format: TableFormat,
    nodes: list[str] | str | None,
    edges: list[str] | str | None,
    label: list[str] | str | None,
    features: list[str] | str | None,
    ignore: list[str] | str | None,
    directed: bool,
    split: int,
    missing_labels: MissingLabels = None,
    robust: bool | None = None,
    regression: bool = False,
) -> LabelledGraph:
    options = directed, split, format, labelled, missing_labels, bool(robust), regression
    return read_graph(nodes, edges, label, features, ignore, *options)


def _pyg(
    labelled: bool,
    split: int,
    robust: bool | None = None,
    graph: Any = None,
    graphs: Any = None,
    regression: bool = False,
) -> LabelledGraph:
    if graph is None:
        raise SettingError(NOT_FROM_PYTHON if graphs is None else "This task takes one graph, and not a list of them.")
    return from_data(graph, split, labelled, bool(robust), regression)


def graph_loaders(labelled: bool) -> dict[str, Stage]:
    """``labelled`` says whether a user's graph must have labels."""
    return {
        "graph_csv": partial(_tables, labelled),
        "pyg": partial(_pyg, labelled),
        "generated": communities,
        "far_labels": far_labels,
        **{name.lower(): partial(planetoid, name) for name in ("Cora", "CiteSeer", "PubMed")},
        **{name: partial(npz_graph, name) for name in ("coauthor_cs", "cora_full")},
        **{name: partial(heterophilous, name) for name in ("minesweeper", "tolokers")},
    }


def users_split(data: object, dataset: str) -> list[Any]:
    """A benchmark's split follows from the settings. A user's split and names are data, which a fingerprint covers."""
    if isinstance(data, LabelledGraph) and dataset in ("graph_csv", "pyg"):
        return [*data.parts.values(), repr((data.names, data.classes, data.columns))]
    return []
