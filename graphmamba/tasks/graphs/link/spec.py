"""``task=link``"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.collection import Graphs
from data_pipelines.graphs.content_hashes import identities
from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.pyg import Options, without_labels
from data_pipelines.graphs.pyg_features import is_hetero
from data_pipelines.graphs.split_record import SplitRecord
from data_pipelines.graphs.user_files import read_graph
from graphmamba.errors import SettingError
from graphmamba.tasks.graphs.datasets import BENCHMARKS, from_python
from graphmamba.tasks.graphs.link.links import edges_along, split_links
from graphmamba.tasks.graphs.link.model import Linker, LinkSettings
from graphmamba.tasks.graphs.link.predictor import LinkPredictor
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.graphs.redrawn_split import known_nodes, run_of
from graphmamba.tasks.metrics import CLASSIFICATION
from graphmamba.tasks.sources.fingerprints import fingerprint
from graphmamba.tasks.spec import TaskSpec

STRUCTURAL = re.compile(r"(.*_)?[ps]e|rw[ps]e")  # the names of positional and structural encodings


def _pyg(data: Options, seed: int, graph: Any = None, graphs: Any = None) -> LabelledGraph:
    if from_python(graph, graphs) is graphs:
        raise SettingError("This task takes one graph, and not a list of them.")
    if data.own_split:
        raise SettingError("task=link draws its split by the seed, and has no use for splits or dataset.folds.")
    if is_hetero(graph):
        raise DataError("task=link draws pairs of any two nodes, and so takes no HeteroData. Give it a Data.")

    def train_edges(one: Graphs) -> Tensor:
        trained = split_links(one.edge_index, one.edge_weight, len(one.x), seed).joined["train"]
        return edges_along(one.edge_index, trained, len(one.x))

    read = without_labels(graph, data, train_edges)
    leaks = [x.name for x in read.encoding.attributes if STRUCTURAL.fullmatch(x.name)]
    if leaks and data.features == "auto":
        raise DataError(
            f"{leaks[0]} was computed from all edges, so it would give away those that task=link holds out. Leave it "
            "out with dataset.features=[x]."
        )
    return read


def _with_redrawn_links(data: LabelledGraph, start: Any = None, init_from: str | int | None = None) -> LabelledGraph:
    """Gives ``data`` the record of a model that keeps none, if the links among its nodes are still those of its run."""
    if start is None or start.split is not None:
        return data
    run, known = run_of(init_from), known_nodes(data, start)
    position = torch.full((len(data.x),), -1).index_copy(0, known, torch.arange(len(known)))
    edges = position[data.edge_index]
    edges = edges[:, (edges >= 0).all(0)]
    for listed in edges, edges.unique(dim=1):
        if fingerprint(listed, "link") == run["protocol"]:
            joined = split_links(listed, None, len(known), run["seed"]).joined
            record, rows = SplitRecord().extended(identities(data), by_position=True)
            return replace(data, record=record.with_links(rows, {part: known[x] for part, x in joined.items()}))
    return data


SPEC = TaskSpec(
    settings=LinkSettings,
    datasets={
        "graph_csv": (partial(read_graph, False), _with_redrawn_links),
        **{name: (load, _with_redrawn_links) for name, load in BENCHMARKS.items()},
        "pyg": (Options, _pyg, _with_redrawn_links),
    },
    metadata=GraphMetadata,
    model=Linker,
    training="graphmamba.tasks.graphs.link.training:LinkTask",
    predictor=LinkPredictor,
    metrics=CLASSIFICATION,
    several_devices=lambda settings: settings.batch_size is not None,
)
