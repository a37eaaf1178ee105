"""Saved models of static graphs, as users call them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.links import both_ways, linked_pairs
from data_pipelines.graphs.pyg import collected, unlabelled
from data_pipelines.graphs.user_files import read_graph_like
from data_pipelines.series.user_edges import read_pairs
from data_pipelines.tables.reading import Source
from data_pipelines.tables.table import quote
from graphmamba.errors import SettingError
from graphmamba.models.classifier import NodeClassifier
from graphmamba.models.graph_classifier import GraphClassifier
from graphmamba.models.graph_reader import GraphReader
from graphmamba.models.linker import Linker
from graphmamba.nn.gates import TableGate
from graphmamba.runs.trained.partners import best_partners, partner_table
from graphmamba.runs.trained.reading import table_format

CPU = torch.device("cpu")


def _numbered(prefix: str, values: Tensor, names: Sequence[object] | None = None) -> dict[str, np.ndarray]:
    return {f"{prefix}_{name}": x for name, x in zip(names or range(values.shape[1]), values.numpy().T, strict=True)}


def class_table(nodes: pd.Index, probabilities: Tensor, classes: Sequence[str] | None) -> pd.DataFrame:
    prediction = pd.Index(classes or range(probabilities.shape[1]))[probabilities.argmax(1).numpy()]
    return pd.DataFrame({"node": nodes, "prediction": prediction} | _numbered("probability", probabilities, classes))


class _OnOneGraph:
    """A graph is a PyG ``Data``, or a table of nodes with a table of ``edges``, each a file or a DataFrame."""

    def __init__(self, model: NodeClassifier | Linker, reading: dict[str, Any]) -> None:
        self._model: Any = model
        self._reading = dict(reading)
        self._directed = bool(self._reading.pop("directed", False))

    def _read(self, graph: Any, edges: Source | None, reading: dict[str, Any]) -> tuple[GraphReader, pd.Index]:
        facts = self._model.facts
        if isinstance(graph, str | Path | pd.DataFrame):
            if facts.columns is None:
                raise DataError("This model was not trained on tables, so it knows no columns. Give it a PyG Data.")
            if edges is None:
                raise DataError("A table of nodes needs its table of edges too.")
            graph = read_graph_like(graph, edges, facts.columns, self._directed, table_format(self._reading, reading))
        elif edges is not None:
            raise DataError("A PyG Data has its own edges. Leave edges out.")
        elif not isinstance(graph, LabelledGraph):
            graph = unlabelled(graph)
        if graph.x.shape[1] != facts.in_channels:
            raise DataError(f"x must be [nodes, {facts.in_channels}] finite numbers; it is {list(graph.x.shape)}.")
        index, weight = graph.edge_index, graph.edge_weight if facts.weighted else None
        if isinstance(self._model, Linker):
            index, weight = both_ways(*linked_pairs(index, weight, len(graph.x)))
        graph = replace(graph, edge_index=index, edge_weight=weight, unit_rows=facts.unit_rows)
        reader = self._model.reader(graph, CPU, self._places(graph))
        return reader, pd.Index(graph.names or range(len(graph.x)))

    def _places(self, graph: LabelledGraph) -> Tensor | None:
        """Where a gate's table holds each node."""
        facts, way = self._model.facts, "Train with model.gate=encoder for new graphs."
        if not any(isinstance(part, TableGate) for part in self._model.modules()):
            return None
        if graph.names is None or facts.names is None:
            if len(graph.x) != facts.num_nodes:
                raise DataError(
                    f"The model's gate is a table for its {facts.num_nodes} training nodes, and this graph has "
                    f"{len(graph.x)}. {way}"
                )
            return None
        places = pd.Index(facts.names).get_indexer(pd.Index(graph.names))
        if (places < 0).any():
            new = quote(graph.names[(places < 0).argmax()])
            raise DataError(f"The model's gate is a table for its training nodes, and {new} is not one. {way}")
        return torch.from_numpy(places)


class TrainedClassifier(_OnOneGraph):
    @torch.no_grad()
    def predict(self, graph: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """A row per node: ``node``, ``prediction`` and ``probability_<class>``.

        ``reading`` holds options such as ``decimal``, where they differ from those of training.
        """
        reader, nodes = self._read(graph, edges, reading)
        logits = [self._model(inputs)[rows] for inputs, rows in reader.read_all(torch.arange(len(nodes)))]
        return class_table(nodes, torch.cat(logits).softmax(1), self._model.facts.classes)

    @torch.no_grad()
    def embed(self, graph: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """A row per node: ``node`` and ``embedding_<channel>``, which is what the classifier's last layer reads."""
        if (head := getattr(self._model.network, "head", None)) is None:
            raise SettingError("A model of your own has no embedding that graphmamba could find.")
        reader, nodes = self._read(graph, edges, reading)
        read: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, arguments: read.append(arguments[0])):
            for inputs, rows in reader.read_all(torch.arange(len(nodes))):
                self._model(inputs)
                read[-1] = read[-1][rows]
        return pd.DataFrame({"node": nodes} | _numbered("embedding", torch.cat(read)))


class TrainedLinker(_OnOneGraph):
    @torch.no_grad()
    def predict(
        self, graph: Any, edges: Source | None = None, *, top: int = 10, pairs: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """``source, target, rank, score`` for each node's ``top`` likeliest links that the graph lacks.

        With ``pairs``, a table of ``source,target``, it gives ``source, target, score`` for those.
        """
        reader, nodes = self._read(graph, edges, reading)
        embeddings = self._model(reader.whole)
        if pairs is not None:
            ends = read_pairs(pairs, nodes.astype(str).tolist(), table_format(self._reading, reading), "the graph")
            scores = self._model.logits(embeddings, ends).numpy()
            return pd.DataFrame({"source": nodes[ends[0].numpy()], "target": nodes[ends[1].numpy()], "score": scores})
        left, right = self._model.factors(embeddings)
        linked, everyone = reader.data.edge_index, torch.arange(len(nodes))
        return partner_table(nodes, best_partners(lambda some: left[some] @ right.T, everyone, len(nodes), linked, top))

    @torch.no_grad()
    def embed(self, graph: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """A row per node: ``node`` and ``embedding_<channel>``. Nodes that should link have a large dot product."""
        reader, nodes = self._read(graph, edges, reading)
        return pd.DataFrame({"node": nodes} | _numbered("embedding", self._model(reader.whole)[:, :-1]))


class TrainedGraphClassifier:
    def __init__(self, model: GraphClassifier, reading: dict[str, Any]) -> None:
        self._model = model

    @torch.no_grad()
    def predict(self, graphs: Any) -> pd.DataFrame:
        """A row for each of a list of PyG ``Data``: ``graph`` and ``probability_<class>``.

        Where a graph has one class, ``prediction`` is the likeliest.
        """
        model = self._model
        if not isinstance(graphs, Graphs):
            graphs = collected([graphs] if hasattr(graphs, "to_dict") else list(graphs))
        if graphs.x.shape[1] != model.facts.in_channels:
            raise DataError(f"x must be [nodes, {model.facts.in_channels}], and has {graphs.x.shape[1]} channels.")
        members = torch.arange(len(graphs))
        logits = torch.cat([model(graphs.batch(some, CPU)) for some in members.split(model.settings.batch_size)])
        if model.facts.several:
            return pd.DataFrame({"graph": members} | _numbered("probability", logits.sigmoid()))
        columns = {"graph": members, "prediction": logits.argmax(1)}
        return pd.DataFrame(columns | _numbered("probability", logits.softmax(1)))
