"""``task=link``"""

from graphmamba.tasks.link.model import Linker, LinkSettings
from graphmamba.tasks.link.predictor import LinkPredictor
from graphmamba.tasks.metrics import CLASSIFICATION
from graphmamba.tasks.sources.graphs import graph_loaders
from graphmamba.tasks.spec import TaskSpec
from graphmamba.tasks.static.metadata import GraphMetadata

SPEC = TaskSpec(
    settings=LinkSettings,
    datasets=graph_loaders(labelled=False),
    metadata=GraphMetadata,
    model=Linker,
    training="graphmamba.tasks.link.training:LinkTask",
    predictor=LinkPredictor,
    metrics=CLASSIFICATION,
    several_devices=lambda settings: settings.batch_size is not None,
)
