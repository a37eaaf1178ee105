"""A saved classifier of whole graphs, as users call it."""

from typing import Any

import pandas as pd
import torch

from data_pipelines.graphs.collection import Graphs
from data_pipelines.graphs.pyg import graphs_like
from graphmamba.tasks.graphs.graph.model import GraphClassifier, ridge_features
from graphmamba.tasks.graphs.predictor import training_data
from graphmamba.tasks.objective.outputs import label_table
from graphmamba.tasks.serving.predictor import Predictor, Request


class GraphPredictor(Predictor):
    """``task=graph``."""

    model: GraphClassifier

    @torch.no_grad()
    def predict(self, graphs: Any) -> pd.DataFrame:
        """A row for each of a list of PyG ``Data``: ``graph`` and ``probability_<class>``.

        Where a graph has one class, ``prediction`` names it. Regression gives ``prediction`` alone, or for
        several targets ``prediction_<target>``.
        """
        model = self.model
        if not isinstance(graphs, Graphs):
            graphs = graphs.to_data_list() if hasattr(graphs, "to_data_list") else graphs
            graphs = graphs_like([graphs] if hasattr(graphs, "to_dict") else list(graphs), model.metadata.encoding)
        model.metadata.check_channels(graphs.x)
        members = torch.arange(len(graphs))
        table = label_table(model.logits(graphs, members), model.metadata, lambda: ridge_features(graphs))
        return pd.DataFrame({"graph": members}).join(table)

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        table = self.predict(training_data(request)[0].graphs)
        return table, f"{len(table):,} rows"
