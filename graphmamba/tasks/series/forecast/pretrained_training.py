"""Fine-tunes ``model=pretrained`` to forecast."""

from torch import Tensor

from data_pipelines.series.series import Series
from graphmamba.tasks.series.fine_tuning import LEAST_BLOCKS
from graphmamba.tasks.series.forecast.pretrained import PretrainedForecaster
from graphmamba.tasks.series.forecast.training import ForecastTask
from graphmamba.tasks.training.task import Setup

SHORT_MARGIN = 1 / 3  # a smaller lead of a rule over the network, in a few horizons, is likely chance
MIN_BATCHES, MAX_BATCHES = 4, 50  # in an epoch


class PretrainedForecastTask(ForecastTask):
    model: PretrainedForecaster

    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup)
        self.note_pretrained()
        if self.settings.blend is None:
            self._may_blend, self._blend_margin = True, SHORT_MARGIN * (self._val_horizons < LEAST_BLOCKS)

    @property
    def _val_horizons(self) -> float:
        return len(self.parts["val"]) / self.protocol.horizon

    def _batches_per_epoch(self) -> int:
        """An origin brings the horizons of many before it."""
        return min(max(len(self.origins["train"]) // (8 * self.model.batch_size), MIN_BATCHES), MAX_BATCHES)

    def fit_closed_forms(self) -> bool:
        is_in_vain = self._pretrained and self._val_horizons < LEAST_BLOCKS  # no gain could be shown
        return not is_in_vain and super().fit_closed_forms()

    def loss(self, step: int) -> Tensor:
        part, contexts = self.part(self.model.batch_size), self.rolling.windows.contexts
        assert contexts is not None
        return part.weighted(self.model.fine_tuning_loss(contexts, self._any_origins()[part.rows], self.train_end))

    def validation_losses(self) -> tuple[Tensor, float]:
        return self._evaluation.quick_losses("val"), self._val_horizons


def forecast_task(series: Series, setup: Setup) -> ForecastTask:
    return (PretrainedForecastTask if setup.model["name"] == "pretrained" else ForecastTask)(series, setup)
