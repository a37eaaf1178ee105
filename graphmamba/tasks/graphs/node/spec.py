"""``task=node``"""

from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.tasks.graphs.datasets import graph_loaders
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.graphs.node.model import NodeClassifier, NodeSettings
from graphmamba.tasks.graphs.node.predictor import NodePredictor
from graphmamba.tasks.metrics import CLASSIFICATION, REGRESSION
from graphmamba.tasks.spec import TaskSpec


def _hide_features(data: LabelledGraph, missing_features: bool | None = None) -> LabelledGraph:
    return data.without_held_out_features() if missing_features else data


SPEC = TaskSpec(
    settings=NodeSettings,
    datasets={name: (*stages, _hide_features) for name, stages in graph_loaders(labelled=True).items()},
    metadata=GraphMetadata,
    model=NodeClassifier,
    training="graphmamba.tasks.graphs.node.training:NodeTask",
    predictor=NodePredictor,
    metrics=CLASSIFICATION + REGRESSION,
    several_devices=lambda settings: settings.batch_size is not None,
)
