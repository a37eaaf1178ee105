"""``task=link``"""

from graphmamba.tasks.graphs.datasets import graph_loaders
from graphmamba.tasks.graphs.link.model import Linker, LinkSettings
from graphmamba.tasks.graphs.link.predictor import LinkPredictor
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.metrics import CLASSIFICATION
from graphmamba.tasks.spec import TaskSpec

SPEC = TaskSpec(
    settings=LinkSettings,
    datasets=graph_loaders(labelled=False),
    metadata=GraphMetadata,
    model=Linker,
    training="graphmamba.tasks.graphs.link.training:LinkTask",
    predictor=LinkPredictor,
    metrics=CLASSIFICATION,
    several_devices=lambda settings: settings.batch_size is not None,
)
