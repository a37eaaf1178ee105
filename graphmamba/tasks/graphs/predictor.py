"""What the saved models of one static graph share."""

import warnings
from dataclasses import replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, quote
from data_pipelines.graphs.content_hashes import in_content_order
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.pyg import graph_like, is_list
from data_pipelines.graphs.user_files import read_graph_like
from data_pipelines.tables.reading import Source, is_table
from graphmamba.errors import SettingError
from graphmamba.nn.gates import TableGate
from graphmamba.tasks.graphs.batching import GraphBatcher
from graphmamba.tasks.registry import task_spec
from graphmamba.tasks.serving.predictor import Predictor, Request


class OneGraphPredictor(Predictor):
    """A graph is a PyG ``Data``, or a table of nodes with a table of ``edges``, each a file or a DataFrame."""

    takes_lists = False

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        call = self.embed if request.embedding else self.predict
        table = call(*graph_of(request), **request.link_options, **request.dataset)
        return table, f"{len(table):,} rows"

    def messages(self, graph: LabelledGraph) -> LabelledGraph:
        """The graph with the edges along which the model sends messages."""
        return graph

    def read(self, graph: Any, edges: Source | None, reading: dict[str, Any]) -> tuple[GraphBatcher, pd.Index]:
        """The batcher, and the nodes to answer for: of a ``HeteroData``, those of the labelled type."""
        metadata, given = self.model.metadata, graph
        if is_table(graph):
            if metadata.columns is None:
                raise DataError("This model was not trained on tables, so it knows no columns. Give it a PyG Data.")
            if edges is None:
                raise DataError("A table of nodes needs its table of edges too.")
            directed = bool(self.reading.get("directed"))
            graph = read_graph_like(graph, edges, metadata.columns, directed, self.table_format(reading))
        elif edges is not None:
            raise DataError("A PyG Data has its own edges. Leave edges out.")
        elif not isinstance(graph, LabelledGraph):
            if is_list(graph) and (metadata.types or not self.takes_lists):
                raise DataError("This model takes one graph, and not a list of them.")
            graph = self._from_pyg(graph)
        metadata.check_channels(graph.x)
        weight = graph.edge_weight if metadata.weighted else None
        graph = self.messages(replace(graph, edge_weight=weight, unit_rows=metadata.unit_rows))
        if self._reorders(graph):
            graph = in_content_order(graph)
        batcher = self.model.batcher(graph, self.device, self._places(graph))
        count = given[metadata.types.nodes[0][0]].num_nodes if metadata.types else len(graph.x)
        return batcher, pd.Index(graph.names or range(count))

    def _reorders(self, graph: LabelledGraph) -> bool:
        """Sampled neighbourhoods follow the order of the nodes, which then must not be that of their names."""
        return graph.names is not None and self.model.settings.batch_size is not None

    def by_name(self, table: pd.DataFrame, batcher: GraphBatcher) -> pd.DataFrame:
        """A table whose first column holds nodes, in the order of their names, or by graph if there are many."""
        if (owner := batcher.data.owner) is not None:
            table = table.assign(node=(torch.arange(len(owner)) - torch.searchsorted(owner, owner)).numpy())
            return pd.concat([pd.DataFrame({"graph": owner.numpy()}), table], axis=1)
        if self._reorders(batcher.data):
            return table.sort_values(table.columns[0], key=lambda x: x.astype(str), kind="stable", ignore_index=True)
        return table

    def _from_pyg(self, data: Any) -> LabelledGraph:
        metadata = self.model.metadata
        graph, messages = graph_like(data, metadata.encoding), []
        if metadata.columns:
            messages += ["The model was trained on tables, so x is taken as already scaled. Give it tables."]
        elif metadata.columns is None and metadata.weighted != (graph.edge_weight is not None):
            messages += [
                "The model was trained with edge_weight, and this graph has none, so every edge weighs 1."
                if metadata.weighted
                else "The model was trained without edge_weight, so that of this graph is not read."
            ]
        for message in messages:
            warnings.warn(message, stacklevel=5)
        return graph

    def _places(self, graph: LabelledGraph) -> Tensor | None:
        """Where a gate's table holds each node."""
        metadata, way = self.model.metadata, "Train with model.gate=encoder for new graphs."
        if not any(isinstance(part, TableGate) for part in self.model.modules()):
            return None
        if graph.names is None or metadata.names is None:
            if len(graph.x) != metadata.num_nodes:
                raise DataError(
                    f"The model's gate is a table for its {metadata.num_nodes} training nodes, and this graph has "
                    f"{len(graph.x)}. {way}"
                )
            return None
        places = pd.Index(metadata.names).get_indexer(pd.Index(graph.names))
        if (places < 0).any():
            new = quote(graph.names[(places < 0).argmax()])
            raise DataError(f"The model's gate is a table for its training nodes, and {new} is not one. {way}")
        return torch.from_numpy(places)


def graph_of(request: Request) -> tuple[Any, str | list[str] | None]:
    return (request.nodes, request.edges) if request.nodes else training_data(request)


def training_data(request: Request) -> tuple[Any, str | list[str] | None]:
    """The data of the run, and its table of edges. A user's tables are read as they are now."""
    config = request.training or {"dataset": {"name": "pyg"}}
    dataset = config["dataset"]
    if dataset["name"] == "graph_csv" and dataset["nodes"]:
        return dataset["nodes"], request.edges or dataset["edges"]
    if dataset["name"] in ("pyg", "graph_csv"):
        raise SettingError(
            f"{request.run_dir} does not say where its data are. Give nodes=<file> and edges=<file>, or use "
            "graphmamba.load(...).predict from Python."
        )
    if request.edges:
        raise SettingError("edges= goes with nodes=.")
    return task_spec(config["task"]["name"]).load_data(config), None
