"""``task=temporal_node``"""

from data_pipelines.events.benchmarks import bitcoin_otc_distrust
from data_pipelines.events.labels import Labelled, label_events, label_series
from data_pipelines.events.log import EventLog
from data_pipelines.graphs.columns import MissingLabels
from data_pipelines.series.series import Series
from data_pipelines.tables.format import TableFormat
from graphmamba.errors import SettingError
from graphmamba.tasks.metrics import CLASSIFICATION
from graphmamba.tasks.sources.events import users_events
from graphmamba.tasks.sources.series import USERS_SERIES, users_series, without_split_dates
from graphmamba.tasks.spec import TaskSpec
from graphmamba.tasks.temporal_node.model import Labeller, LabellerMetadata, TemporalNodeSettings
from graphmamba.tasks.temporal_node.predictor import TemporalNodePredictor


def _with_labels(
    data: EventLog | Series, format: TableFormat, labels: list[str] | str | None, missing_labels: MissingLabels = None
) -> Labelled:
    if labels is None:
        raise SettingError("task=temporal_node needs dataset.labels=<a table of node,time,label>.")
    if isinstance(data, EventLog):
        return label_events(data, labels, format, missing_labels)
    return label_series(data, labels, format, missing_labels)


SPEC = TaskSpec(
    settings=TemporalNodeSettings,
    datasets={
        "events": (users_events, _with_labels),
        "bitcoin_otc": bitcoin_otc_distrust,
        **dict.fromkeys(USERS_SERIES, (users_series, without_split_dates, _with_labels)),
    },
    dataset_keys=("lookback", "horizon", "mape"),  # the config of a series always has these
    metadata=LabellerMetadata,
    model=Labeller,
    training="graphmamba.tasks.temporal_node.training:TemporalNodeTask",
    predictor=TemporalNodePredictor,
    metrics=CLASSIFICATION,
)
