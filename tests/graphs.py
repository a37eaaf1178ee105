"""Reads graphs with the plainest options, and builds their tasks."""

from data_pipelines.graphs.pyg import Options
from data_pipelines.graphs.user_files import read_graph
from data_pipelines.tables.format import AS_FOUND
from graphmamba.runs.building import build_task
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import RunSettings


def options(split=0, **changes):
    return Options(**{"split": split, "robust": False, "edge_features": False, "features": None} | changes)


def from_tables(nodes, edges, needs_labels=True, **changes):
    plain = {"directed": False, "split": 0, "robust": False, "node_order": "name", "format": AS_FOUND}
    return read_graph(needs_labels, nodes=nodes, edges=edges, **plain | changes)


def task_of(*words, data=None):
    return build_task(RunSettings(**compose_training(words)), data)
