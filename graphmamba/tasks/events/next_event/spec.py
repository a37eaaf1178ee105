"""``task=next_event``"""

from functools import partial

from data_pipelines.events.benchmarks import ENRON, UCI, WIKIPEDIA, bitcoin_otc, dyglib, tgb
from data_pipelines.events.generated import friendships, tastes
from data_pipelines.events.log import UNCUT
from data_pipelines.events.splits import split_log
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata
from graphmamba.tasks.events.datasets import in_continuous_time, users_events
from graphmamba.tasks.events.next_event.model import NextEventModel, NextEventSettings
from graphmamba.tasks.events.next_event.predictor import NextEventPredictor
from graphmamba.tasks.metrics import AVERAGE_PRECISION, Metric
from graphmamba.tasks.spec import TaskSpec

SPEC = TaskSpec(
    settings=NextEventSettings,
    datasets={
        "events": (users_events, in_continuous_time),
        "generated_events": (friendships, lambda data: split_log(data)),
        "generated_tastes": (tastes, lambda data: split_log(data)),
        "bitcoin_otc": lambda: split_log(bitcoin_otc(*UNCUT)),
        "uci": partial(dyglib, UCI),
        "enron": partial(dyglib, ENRON),
        "wikipedia": partial(dyglib, WIKIPEDIA),
        "tgb": tgb,
    },
    dataset_keys=("period",),  # the config of Bitcoin-OTC has one for the tasks on snapshots
    metadata=ContinuousMetadata,
    model=NextEventModel,
    training="graphmamba.tasks.events.next_event.training:NextEventTask",
    predictor=NextEventPredictor,
    metrics=[
        AVERAGE_PRECISION,
        *(Metric(name, True) for name in ("mrr", "mrr_new")),
        *(Metric(name, True, printed=False) for name in ("auroc", "hits_at_10")),
        Metric("coverage_at_10", None, printed=False),
    ],
    several_devices=True,
)
