"""``task=next_event``"""

from graphmamba.tasks.events.continuous.metadata import LogMetadata
from graphmamba.tasks.events.next_event.datasets import DATASETS
from graphmamba.tasks.events.next_event.model import NextEventModel
from graphmamba.tasks.events.next_event.predictor import NextEventPredictor
from graphmamba.tasks.events.next_event.settings import NextEventSettings
from graphmamba.tasks.metrics import AVERAGE_PRECISION, Metric
from graphmamba.tasks.spec import TaskSpec

SPEC = TaskSpec(
    settings=NextEventSettings,
    datasets=DATASETS,
    metadata=LogMetadata,
    model=NextEventModel,
    training="graphmamba.tasks.events.next_event.training:NextEventTask",
    predictor=NextEventPredictor,
    metrics=[
        AVERAGE_PRECISION,
        *(Metric(name, True) for name in ("mrr", "mrr_new")),
        *(Metric(name, True, printed=False) for name in ("auroc", "hits_at_10")),
    ],
    several_devices=True,
)
