"""The data sets of one static graph."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field

from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.columns import MissingLabels
from data_pipelines.graphs.generated import communities, far_labels
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.npz import npz_graph
from data_pipelines.graphs.planetoid import planetoid
from data_pipelines.graphs.pyg import Options, from_data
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
    start: Any = None,
) -> LabelledGraph:
    if start is not None and start.columns is None:
        raise SettingError("The model of init_from was not trained on tables, so it knows no columns.")
    options = directed, split, format, labelled, missing_labels, bool(robust), regression, start and start.columns
    return read_graph(nodes, edges, label, features, ignore, *options)


def pyg_options(
    split: int,
    robust: bool | None = None,
    edge_features: bool | None = None,
    folds: Annotated[int, Field(ge=2)] | None = None,
    splits: Any = None,
    regression: bool = False,
    start: Any = None,
) -> Options:
    if getattr(start, "columns", None) is not None:
        raise SettingError("The model of init_from was trained on tables. Give it tables, with dataset=graph_csv.")
    return Options(split, bool(robust), bool(edge_features), regression, folds, splits, start and start.encoding)


def _pyg(labelled: bool, data: Options, graph: Any = None, graphs: Any = None) -> LabelledGraph:
    if graph is None:
        raise SettingError(NOT_FROM_PYTHON if graphs is None else "This task takes one graph, and not a list of them.")
    if not labelled and (data.folds is not None or data.splits is not None):
        raise SettingError("task=link draws its split by the seed, and has no use for splits or dataset.folds.")
    return from_data(graph, data, labelled)


def graph_loaders(labelled: bool) -> dict[str, tuple[Stage, ...]]:
    """``labelled`` says whether a user's graph must have labels."""
    loaders: dict[str, Stage] = {
        "graph_csv": partial(_tables, labelled),
        "generated": communities,
        "far_labels": far_labels,
        **{name.lower(): partial(planetoid, name) for name in ("Cora", "CiteSeer", "PubMed")},
        **{name: partial(npz_graph, name) for name in ("coauthor_cs", "cora_full")},
        **{name: partial(heterophilous, name) for name in ("minesweeper", "tolokers")},
    }
    return {name: (loader,) for name, loader in loaders.items()} | {"pyg": (pyg_options, partial(_pyg, labelled))}


def users_split(data: object, dataset: str) -> list[Any]:
    """A benchmark's split follows from the settings. A user's split and names are data, which a fingerprint covers."""
    if isinstance(data, LabelledGraph) and dataset in ("graph_csv", "pyg"):
        return [*data.parts.values(), repr((data.names, data.classes, data.columns))]
    return list(data.parts.values()) if isinstance(data, LabelledGraphs) and data.own_split else []
