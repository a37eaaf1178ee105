"""The data sets of one static graph."""

from functools import partial

from data_pipelines.graphs.generated import communities, far_labels
from data_pipelines.graphs.heterophilous import heterophilous
from data_pipelines.graphs.npz import npz_graph
from data_pipelines.graphs.planetoid import planetoid
from graphmamba.tasks.loading import Stage

NOT_FROM_PYTHON = "dataset=pyg is for graphmamba.fit. Use dataset=graph_csv for files."
BENCHMARKS: dict[str, Stage] = {
    "generated": communities,
    "far_labels": far_labels,
    **{name.lower(): partial(planetoid, name) for name in ("Cora", "CiteSeer", "PubMed")},
    **{name: partial(npz_graph, name) for name in ("coauthor_cs", "cora_full")},
    **{name: partial(heterophilous, name) for name in ("minesweeper", "tolokers")},
}
