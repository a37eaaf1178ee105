"""What the specs of forecasts and of gaps share."""

from collections.abc import Mapping
from typing import Any

from data_pipelines.series import benchmarks
from data_pipelines.series.generated import ring
from data_pipelines.tables.time_zones import named_zone
from graphmamba.tasks.loading import Loader

SENSOR_NETWORKS: dict[str, Loader] = {
    "generated_series": ring,
    "melbourne": benchmarks.melbourne,
    "beijing_metro": benchmarks.beijing_metro,
    "losloop": benchmarks.losloop,
    "montevideo_bus": benchmarks.montevideo_bus,
    "metr_la": benchmarks.metr_la,
    "pems_bay": benchmarks.pems_bay,
}


def inherited_reading(saved: Mapping[str, Any], reads_tables: bool) -> dict[str, Any]:
    """The ``dataset`` keys with which the saved model's tables were read."""
    if not reads_tables:
        return {}
    dataset = {key: value for key, value in saved["reading"].items() if value is not None}
    dataset["timezone"] = dataset.get("timezone") or named_zone(saved["data"]["clock"]["timezone"])
    return dataset | {"targets": saved["data"]["variables"][: saved["data"]["num_targets"]]}
