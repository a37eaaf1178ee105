"""A saved link predictor, as users call it."""

from typing import Any

import pandas as pd
import torch

from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.series.user_edges import read_pairs
from data_pipelines.tables.reading import Source
from graphmamba.tasks.graphs.link.links import linked_pairs, with_links
from graphmamba.tasks.graphs.link.model import Linker
from graphmamba.tasks.graphs.predictor import OneGraphPredictor
from graphmamba.tasks.objective.outputs import numbered
from graphmamba.tasks.serving.partners import best_partners, partner_table


class LinkPredictor(OneGraphPredictor):
    """``task=link``."""

    model: Linker
    options = "nodes", "edges", "embedding", "pairs", "top"

    def messages(self, graph: LabelledGraph) -> LabelledGraph:
        return with_links(graph, *linked_pairs(graph.edge_index, graph.edge_weight, len(graph.x)))

    @torch.no_grad()
    def predict(
        self, graph: Any, edges: Source | None = None, *, top: int = 10, pairs: Source | None = None, **reading: Any
    ) -> pd.DataFrame:
        """``source, target, rank, score`` for each node's ``top`` likeliest links that the graph lacks.

        With ``pairs``, a table of ``source,target``, it gives ``source, target, score`` for those.
        """
        batcher, nodes = self.read(graph, edges, reading)
        embeddings = self.model.embeddings(batcher)
        if pairs is not None:
            ends = read_pairs(pairs, nodes.astype(str).tolist(), self.table_format(reading), "the graph")
            scores = self.model.logits(embeddings, ends.to(self.device)).cpu().numpy()
            return pd.DataFrame({"source": nodes[ends[0].numpy()], "target": nodes[ends[1].numpy()], "score": scores})
        left, right = self.model.factors(embeddings)
        linked, everyone = batcher.data.edge_index, torch.arange(len(nodes))
        best = best_partners(lambda some: left[some] @ right.T, everyone, len(nodes), linked, top)
        return self.by_name(partner_table(nodes, best), batcher)

    @torch.no_grad()
    def embed(self, graph: Any, edges: Source | None = None, **reading: Any) -> pd.DataFrame:
        """A row per node: ``node`` and ``embedding_<channel>``. Nodes that should link have a large dot product."""
        batcher, nodes = self.read(graph, edges, reading)
        columns = {"node": nodes} | numbered("embedding", self.model.embeddings(batcher)[:, :-1])
        return self.by_name(pd.DataFrame(columns), batcher)
