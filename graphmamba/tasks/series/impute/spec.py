"""``task=impute``"""

from data_pipelines.series.benchmarks import aqi36
from graphmamba.tasks.metrics import Metric
from graphmamba.tasks.series.datasets import (
    SENSOR_NETWORKS,
    USERS_SERIES,
    inherited_reading,
    users_series_with_unsensed,
    with_further_tables,
)
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.predictor import ImputePredictor
from graphmamba.tasks.series.impute.settings import ImputeSettings
from graphmamba.tasks.series.settings import FORECAST_KEYS, Protocol
from graphmamba.tasks.spec import TaskSpec

SPEC = TaskSpec(
    settings=ImputeSettings,
    datasets={
        **dict.fromkeys(USERS_SERIES, (users_series_with_unsensed, with_further_tables)),
        **SENSOR_NETWORKS,
        "aqi36": aqi36,
    },
    dataset_keys=(*Protocol.model_fields, *FORECAST_KEYS),
    metadata=ImputeMetadata,
    model=Imputer,
    training="graphmamba.tasks.series.impute.pretrained_training:impute_task",
    predictor=ImputePredictor,
    metrics=[
        *(Metric(name, False) for name in ("mae", "rmse", "mre", "mae_left_out")),
        Metric("coverage", None),
        *(Metric(name, False, printed=False) for name in ("mse", "width")),
    ],
    several_devices=True,
    refit=True,
    inherited=inherited_reading,
    pictures=("filled.png",),
)
