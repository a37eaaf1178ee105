"""``task=forecast``"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from data_pipelines.series import benchmarks
from data_pipelines.series.generated import delayed_copy, recall
from graphmamba.tasks.metrics import Metric
from graphmamba.tasks.series.datasets import (
    SENSOR_NETWORKS,
    USERS_SERIES,
    inherited_reading,
    users_series,
    with_further_tables,
)
from graphmamba.tasks.series.forecast.building import new_forecaster
from graphmamba.tasks.series.forecast.metadata import ForecastMetadata
from graphmamba.tasks.series.forecast.predictor import ForecastPredictor
from graphmamba.tasks.series.forecast.settings import ForecastProtocol, ForecastSettings
from graphmamba.tasks.spec import TaskSpec


def _inherited(saved: Mapping[str, Any], reads_tables: bool) -> dict[str, Any]:
    return {key: saved["data"][key] for key in ("lookback", "horizon")} | inherited_reading(saved, reads_tables)


SPEC = TaskSpec(
    settings=ForecastSettings,
    datasets={
        **dict.fromkeys(USERS_SERIES, (users_series, with_further_tables)),
        **SENSOR_NETWORKS,
        "control_memory": partial(recall, remember=True),
        "control_no_memory": partial(recall, remember=False),
        "delayed_copy": delayed_copy,
        "chickenpox": benchmarks.chickenpox,
        "pedalme": benchmarks.pedalme,
        "england_covid": benchmarks.england_covid,
        "twitter_tennis": benchmarks.twitter_tennis,
    },
    dataset_keys=tuple(ForecastProtocol.model_fields),
    metadata=ForecastMetadata,
    model=new_forecaster,
    training="graphmamba.tasks.series.forecast.pretrained_training:forecast_task",
    predictor=ForecastPredictor,
    metrics=[
        *(Metric(name, False) for name in ("mae", "rmse", "mse", "mape", "wape")),
        Metric("coverage", None),
        *(Metric(name, False, printed=False) for name in ("mase", "width", "pinball")),
    ],
    several_devices=True,
    refit=True,
    inherited=_inherited,
    pictures=("forecast.png", "coverage.png"),
)
