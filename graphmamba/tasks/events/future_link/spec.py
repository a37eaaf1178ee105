"""``task=future_link``"""

from data_pipelines.events.benchmarks import bitcoin_otc, collegemsg
from data_pipelines.events.generated import friendships, tastes
from graphmamba.tasks.events.datasets import in_snapshots, users_events
from graphmamba.tasks.events.future_link.head import FutureLinkSettings
from graphmamba.tasks.events.future_link.model import FutureLinker
from graphmamba.tasks.events.future_link.predictor import FutureLinkPredictor
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.metrics import Metric
from graphmamba.tasks.spec import TaskSpec

SPEC = TaskSpec(
    settings=FutureLinkSettings,
    datasets={
        "events": (users_events, in_snapshots),
        "generated_events": friendships,
        "generated_tastes": tastes,
        "collegemsg": collegemsg,
        "bitcoin_otc": bitcoin_otc,
    },
    metadata=EventMetadata,
    model=FutureLinker,
    training="graphmamba.tasks.events.future_link.training:FutureLinkTask",
    predictor=FutureLinkPredictor,
    metrics=[
        *(Metric(name, True) for name in ("mrr", "mrr_new", "mrr_repeated")),
        Metric("hits_at_10", True, printed=False),
        Metric("coverage_at_10", None, printed=False),
    ],
    several_devices=True,
)
