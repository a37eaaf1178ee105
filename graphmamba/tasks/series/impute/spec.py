"""``task=impute``"""

from data_pipelines.series import benchmarks
from data_pipelines.series.generated import ring
from graphmamba.tasks.metrics import Metric
from graphmamba.tasks.series.datasets import USERS_SERIES, users_series_with_unsensed, with_further_tables
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.model import Imputer
from graphmamba.tasks.series.impute.predictor import ImputePredictor
from graphmamba.tasks.series.impute.settings import ImputeSettings, Protocol
from graphmamba.tasks.series.inheritance import inherited_reading
from graphmamba.tasks.spec import TaskSpec

BENCHMARKS = ("aqi36", "melbourne", "beijing_metro", "losloop", "montevideo_bus", "metr_la", "pems_bay")

SPEC = TaskSpec(
    settings=ImputeSettings,
    datasets={
        **dict.fromkeys(USERS_SERIES, (users_series_with_unsensed, with_further_tables)),
        "generated_series": ring,
        **{name: getattr(benchmarks, name) for name in BENCHMARKS},
    },
    dataset_keys=tuple(Protocol.model_fields),
    metadata=ImputeMetadata,
    model=Imputer,
    training="graphmamba.tasks.series.impute.training:ImputeTask",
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
