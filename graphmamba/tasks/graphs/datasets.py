"""The data sets of one static graph."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from data_pipelines.graphs.attributes import Features
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.columns import MissingLabels
from data_pipelines.graphs.generated import communities, far_labels
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.node_order import in_content_order
from data_pipelines.graphs.npz import npz_graph
from data_pipelines.graphs.planetoid import planetoid
from data_pipelines.graphs.pyg import Options, for_links, from_data, from_node_labels
from data_pipelines.graphs.split_record import UNUSED, places_in
from data_pipelines.graphs.splits import drawn_parts, strata
from data_pipelines.graphs.user_files import read_graph
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError
from graphmamba.tasks.graphs.kept_split import with_kept_split
from graphmamba.tasks.graphs.unrecorded_split import earlier_graphs, earlier_links, earlier_nodes
from graphmamba.tasks.loading import Stage

USERS_GRAPHS = ("graph_csv", "pyg")
NodeOrder = Literal["content", "name"]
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
    robust: bool,
    missing_labels: MissingLabels = None,
    missing_values: list[float] | None = None,
    regression: bool | None = False,
    start: Any = None,
) -> LabelledGraph:
    regression = _inherited(regression, start)
    if start is not None and start.columns is None:
        raise SettingError("The model of init_from was not trained on tables, so it knows no columns.")
    options = directed, split, format, labelled, missing_labels, robust, regression, start and start.columns
    return read_graph(nodes, edges, label, features, ignore, *options, missing_values or ())


def _inherited(regression: bool | None, start: Any) -> bool | None:
    """Unless the user says otherwise, labels are what they were to the model that training starts from."""
    return start.targets is not None if regression is None and start is not None else regression


def pyg_options(
    split: int,
    robust: bool,
    edge_features: bool,
    folds: Annotated[int, Field(ge=2)] | None = None,
    splits: Any = None,
    features: Features = None,
    missing_labels: list[float] | None = None,
    regression: bool | None = False,
    start: Any = None,
) -> Options:
    if getattr(start, "columns", None) is not None:
        raise SettingError("The model of init_from was trained on tables. Give it tables, with dataset=graph_csv.")
    regression, encoding = _inherited(regression, start), start and start.encoding
    return Options(split, robust, edge_features, regression, folds, splits, encoding, features, missing_labels)


def _pyg(labelled: bool, data: Options, seed: int, graph: Any = None, graphs: Any = None) -> LabelledGraph:
    if graph is None and graphs is None:
        raise SettingError(NOT_FROM_PYTHON)
    if labelled:
        return from_node_labels(graphs, data) if graph is None else from_data(graph, data)
    if graph is None:
        raise SettingError("This task takes one graph, and not a list of them.")
    if data.own_split:
        raise SettingError("task=link draws its split by the seed, and has no use for splits or dataset.folds.")
    return for_links(graph, data, seed)


def _is_drawn(data: LabelledGraph | LabelledGraphs, seed: int) -> bool:
    """Whether the parts are those of ``dataset.split``, and not the user's own."""
    owner = getattr(data, "owner", None)
    groups, parts = strata(data.y), data.parts
    if owner is not None:
        groups = torch.full((int(owner[-1]) + 1,), -1).index_fill(0, owner[groups >= 0], 0)
        parts = {part: owner[rows].unique() for part, rows in parts.items()}
    return all(torch.equal(rows, parts[part]) for part, rows in drawn_parts(groups, seed).items())


def users_nodes(
    data: LabelledGraph, split: int, node_order: NodeOrder = "name", start: Any = None, init_from: Any = None
) -> LabelledGraph:
    """Orders a table's nodes by their content, and keeps the split of the model that training starts from."""
    is_drawn, earlier = _is_drawn(data, split), start and start.split
    if start is not None and earlier is None:
        earlier = earlier_nodes(data, start, init_from, is_drawn)
    if data.names is not None and node_order == "content":
        labels = data.y.reshape(len(data.y), -1).nan_to_num(-torch.inf).unique(dim=0, return_inverse=True)[1]
        if not is_drawn:  # the order must not tell held-out labels
            places = places_in(data.parts, len(labels))
            labels = UNUSED * labels.where(places == 0, -2) + places
        data = in_content_order(data, labels)
        data = replace(data, parts=drawn_parts(strata(data.y), split)) if is_drawn else data
    return with_kept_split(data, earlier, is_drawn)


def users_links(
    data: LabelledGraph, node_order: NodeOrder = "name", start: Any = None, init_from: Any = None
) -> LabelledGraph:
    """The same for ``task=link``, which draws its split itself."""
    earlier = None if start is None else start.split or earlier_links(data, start, init_from)
    if data.names is not None and node_order == "content":
        data = in_content_order(data)
    return replace(data, record=earlier)


def users_graphs(data: LabelledGraphs, start: Any = None, init_from: Any = None) -> LabelledGraphs:
    """The same for a list of graphs."""
    earlier = None if start is None else start.split or earlier_graphs(data, init_from, not data.own_split)
    return with_kept_split(data, earlier, not data.own_split)


def published_split(data: Any, start: Any = None) -> Any:
    return with_kept_split(data, start and start.split, is_drawn=False)


def graph_loaders(labelled: bool) -> dict[str, tuple[Stage, ...]]:
    """``labelled`` says whether a user's graph must have labels."""
    benchmarks: dict[str, Stage] = {
        "generated": communities,
        "far_labels": far_labels,
        **{name.lower(): partial(planetoid, name) for name in ("Cora", "CiteSeer", "PubMed")},
        **{name: partial(npz_graph, name) for name in ("coauthor_cs", "cora_full")},
        **{name: partial(heterophilous, name) for name in ("minesweeper", "tolokers")},
    }
    users, published = (users_nodes, published_split) if labelled else (users_links, users_links)
    return {
        "graph_csv": (partial(_tables, labelled), users),
        **{name: (loader, published) for name, loader in benchmarks.items()},
        "pyg": (pyg_options, partial(_pyg, labelled), users),
    }


def users_split(data: object, dataset: str) -> list[Any]:
    """A benchmark's split follows from the settings. A user's split and names are data, which a fingerprint covers."""
    if isinstance(data, LabelledGraph) and dataset in USERS_GRAPHS:
        return [*data.parts.values(), repr((data.names, data.classes, data.columns))]
    return list(data.parts.values()) if isinstance(data, LabelledGraphs) and data.own_split else []
